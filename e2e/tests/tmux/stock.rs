//! To a program, the test's server is like a tmux with no configuration.

use e2e::{assert_says, sh};
use harness::{ErrorKind, Result, Scenario};

#[harness::e2e(requires = "tmux")]
async fn the_tests_own_code_reaches_its_server(s: Scenario) -> Result {
    let tmux = s.tmux();

    let mut bare = std::process::Command::new("tmux");
    assert!(bare.args(["new-session", "-d", "-s", "bare", "cat"]).status()?.success());

    tmux.session("bare").await?;
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn a_programs_session_has_the_options_that_a_stock_server_gives_it(s: Scenario) -> Result {
    let show = r#"tmux "$@" new-session -d -s theirs cat - || exit
        for scope in -s -A -wA -pA; do tmux "$@" show $scope -t theirs: | sed '/exit-empty/d; s,/.*nologin$,/bin/sh,'; done"#;
    s.tmux().new_session("ours", s.command("cat")).start().await?;

    let ours = sh(&s, show).run().await?;
    let stock =
        sh(&s, &format!(r#"{show}; tmux "$@" kill-server"#)).args(["-f", "/dev/null", "-S"]);
    let stock = stock.arg(s.socket_path("stock")).run().await?;

    assert_says(stock.stdout(), "remain-on-exit* off");
    assert_eq!(ours.stdout(), stock.stdout());
    Ok(())
}

#[harness::e2e(requires = "tmux")]
#[case::as_usual("", false)]
#[case::unless_the_program_keeps_it("tmux set -g remain-on-exit on", true)]
async fn a_programs_session_ends_with_its_command_and_the_test_sees_how(
    s: Scenario,
    #[case] then: &str,
    #[case] stays: bool,
) -> Result {
    let tmux = s.tmux();
    sh(&s, "tmux new-session -d -s job 'echo bye; read x; exit 3'").run().await?;
    let job = tmux.session("job").await?;
    job.wait_for_text("bye").await?;
    sh(&s, then).run().await?;

    job.send_keys(["Enter"]).await?;

    assert_eq!(job.wait_for_exit().await?, 3);
    assert_eq!(job.screen().await?, "bye");
    assert_eq!(sh(&s, "tmux has-session -t =job").output().await?.status().success(), stays);
    assert_eq!(job.wait_for_text("more").await.unwrap_err().kind(), ErrorKind::Exited);
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn a_program_finds_the_tests_sessions_by_their_names(s: Scenario) -> Result {
    let tmux = s.tmux();
    let names = ["proj/main", "my work", "100%", "日本", "a+b@c", "#{pid} ##1", "#[x]", "-a;b;"];
    for name in names {
        tmux.new_session(name, s.command("cat")).start().await?;
    }

    sh(&s, "tmux has-session -t proj/main && tmux has-session -t '=my work'").run().await?;
    let listed = sh(&s, "tmux -u list-sessions -F '#{session_id} #S' | sort").run().await?;
    assert!(listed.stdout().lines().map(|line| &line[3..]).eq(names), "{listed}");
    Ok(())
}

#[harness::e2e(requires = "tmux")]
#[ignore = "needs variables; another test runs it"]
async fn ignores_the_hangup(s: Scenario) -> Result {
    let deaf = sh(&s, "trap '' HUP; echo up; exec sleep 600");
    let session = s.tmux().new_session("deaf", deaf).start().await?;
    session.wait_for_text("up").await?;
    if std::env::var_os("KEEP_SESSION").is_none() {
        session.kill().await?;
    }
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn a_command_that_outlives_its_killed_session_is_a_leak(s: Scenario) -> Result {
    let test = "stock::ignores_the_hangup";
    e2e::inner(&s, test).env("KEEP_SESSION", "1").run().await?;

    assert_says(e2e::failure_of(&s, test).await?, "a tmux pane leaked 1 process");
    Ok(())
}
