//! Tests of real programs, with no options, as a user's own crate has them. `.ci/downstream` runs them.

use harness::{Ready, Result, Scenario, Signal};

#[harness::e2e]
async fn git_commits_and_refuses_an_unknown_branch(s: Scenario) -> Result {
    let git =
        s.command("git").args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]);
    s.write("notes", "one\n")?;
    git.clone().arg("init").run().await?;
    git.clone().args(["add", "notes"]).run().await?;
    git.clone().args(["commit", "-m", "first"]).run().await?;

    assert_eq!(git.clone().args(["log", "--format=%s"]).run().await?.stdout(), "first\n");
    assert!(git.args(["switch", "nowhere"]).fails(128).await?.stderr().contains("nowhere"));
    Ok(())
}

#[harness::e2e]
async fn redis_keeps_a_key_through_a_kill(s: Scenario) -> Result {
    let port = s.port()?;
    let server =
        s.command("redis-server").args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
    let server = server.args(["--appendonly", "yes", "--appendfsync", "always"]);
    let mut redis =
        server.ready(Ready::line("Ready to accept")).ready(Ready::port(port)).start().await?;
    let cli = s.command("redis-cli").args(["-p", &port.to_string()]);

    cli.clone().args(["set", "k", "v"]).run().await?;
    redis.restart(Signal::Kill).await?;

    assert_eq!(cli.args(["get", "k"]).run().await?.stdout(), "v\n");
    Ok(())
}

#[harness::e2e]
async fn python_serves_a_file(s: Scenario) -> Result {
    let port = s.port()?;
    s.write("index.html", "hello")?;
    let server =
        s.command("python3").args(["-m", "http.server", "--bind", "127.0.0.1", &port.to_string()]);
    let server = server.ready(Ready::port(port)).start().await?;

    let page = s.command("curl").args(["-fsS", &format!("http://127.0.0.1:{port}/")]).run().await?;

    assert_eq!(page.stdout(), "hello");
    server.wait_for_line("\"GET / HTTP/1.1\" 200").await?;
    Ok(())
}

#[harness::e2e]
async fn just_runs_a_recipe_and_refuses_an_unknown_one(s: Scenario) -> Result {
    s.write("justfile", "release:\n    git tag v1\n    @echo tagged\n")?;
    s.stub("git")?.on(["tag", "v1"]);

    assert_eq!(s.command("just").arg("release").run().await?.stdout(), "tagged\n");
    assert!(s.command("just").arg("relase").fails(1).await?.stderr().contains("Did you mean"));
    Ok(())
}
