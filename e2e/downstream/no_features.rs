//! What a user has with no features.

use harness::{Ready, Result, Scenario, Select, Signal, Verdict, regex};

harness::scripts!("tests/cases");

#[harness::e2e]
async fn a_word_whose_feature_is_off_names_it(s: Scenario) -> Result {
    s.write("tests/cases/new.md", "```\n$ @stub git\n$ git\n```\n")?;
    let runner = s.command(std::env::current_exe()?).args(["--exact", "cases::added_files"]);
    let runner = runner.pass_env(["CARGO_PKG_NAME"]).env("CARGO_MANIFEST_DIR", s.dir());

    let output = runner.env("HARNESS_ARTIFACTS", s.dir()).fails(101).await?;

    assert!(output.stdout().contains("new.md:2: `@stub` needs harness's feature `stub`"));
    Ok(())
}

#[harness::e2e]
async fn commands_and_files(s: Scenario) -> Result {
    s.write("fruit", "pear\napple\n")?;
    s.command("sort").args(["-o", "sorted", "fruit"]).run().await?;

    assert_eq!(s.read("sorted")?, "apple\npear\n");
    assert!(s.tree(".")?.to_string().contains("sorted"));
    assert_eq!(s.finish().await?.stable()["commands"][0]["status"], "exit 0");
    Ok(())
}

#[harness::e2e]
async fn waits_and_process_views(s: Scenario) -> Result {
    let script = "echo up 7; read line; echo $line > note; exec cat";
    let shell = s.command("sh").args(["-c", script]).ready(Ready::output(regex(r"up \d")));
    let mut shell = shell.start().await?;
    let invariant = s.always("it is true", || async { Ok(true) });

    shell.write_stdin("hello\n").await?;
    s.wait_for_file("note").await?;
    let cat = s.processes().wait_for(Select::name("cat")).await?;

    assert_eq!(cat.pid(), shell.pid());
    assert_eq!(invariant.finish().await.verdict(), Verdict::Held);
    shell.restart(Signal::Kill).await?;
    Ok(())
}

#[harness::e2e(trace)]
async fn a_trace_sees_a_program_that_has_gone(s: Scenario) -> Result {
    s.command("sh").args(["-c", "sort < /dev/null; true"]).run().await?;

    assert!(s.finish().await?.full()["trace"].to_string().contains("sort"));
    Ok(())
}
