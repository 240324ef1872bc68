//! Programs in tmux panes, and programs that call tmux.
#![cfg(feature = "programs")]

use harness::{Result, Scenario};

use crate::{assert_says, case, fails, inner, passes, report, sh};

#[harness::e2e(requires = "tmux")]
async fn plain_tmux_reaches_the_tests_first_server(s: Scenario) -> Result {
    let (first, _second) = (s.tmux(), s.tmux());

    sh(&s, "tmux new-session -d -s theirs cat").run().await?;

    first.session("theirs").await?;
    assert!(
        std::process::Command::new("tmux")
            .args(["has-session", "-t", "theirs"])
            .status()?
            .success()
    );
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn with_no_server_plain_tmux_still_has_a_private_socket(s: Scenario) -> Result {
    let socket =
        sh(&s, "tmux new-session -d cat - && tmux display -p '#{socket_path}' && tmux kill-server");
    s.record("socket", socket.run().await?.stdout());
    assert_says(&s.finish().await?.stable()["records"]["socket"], "[scratch]/tmux-");
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn a_pane_lacks_the_variables_that_were_removed(s: Scenario) -> Result {
    let env = sh(&s, "echo ${TERM-no} ${TMUX-no} ${TMUX_PANE+pane}")
        .env_remove("TERM")
        .env_remove("TMUX");
    let session = s.tmux().new_session("env", env).start().await?;
    session.wait_for_exit().await?;
    assert_eq!(session.screen().await?, "no no pane");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn types_a_line(s: Scenario) -> Result {
    let command = sh(&s, &case()).arg(harness::bin!("crasher"));
    let command = if std::env::var("MAY_CRASH").is_ok() { command.may_crash() } else { command };
    let session = s.tmux().new_session("work", command).start().await?;
    session.wait_for_text("up").await?;
    let process = session.process().await?;
    session.send_text("panic\n").await?;
    if !case().contains("stays") {
        s.eventually("its exit", || async { Ok(!process.state().is_alive()) }).await?;
    }
    Ok(())
}

#[harness::e2e(requires = "tmux")]
#[case::segv("echo up; read x; kill -SEGV $$", "a shell's code for SIGSEGV")]
#[case::panic(r#"exec "$0""#, "the ledger does not balance")]
async fn a_crash_in_a_pane_fails_the_test(
    s: Scenario,
    #[case] script: &str,
    #[case] says: &str,
) -> Result {
    let runner = inner(&s, "terminals::types_a_line", script);
    let report = report(&fails(runner.clone()).await?);
    assert_says(&report, "the tmux session `work`");
    assert_says(&report, says);
    passes(runner.env("MAY_CRASH", "1")).await.map(drop)
}

#[harness::e2e(requires = "tmux")]
async fn a_panes_crash_may_be_declared_and_waited_for(s: Scenario) -> Result {
    let session = s.tmux().new_session("work", sh(&s, "kill -SEGV $$").may_crash()).start().await?;
    assert_eq!(session.wait_for_exit().await?, 128 + libc::SIGSEGV);
    Ok(())
}

#[harness::e2e(requires = "tmux")]
#[case::error("echo up; read x; exit 3", "`work` exited with code 3")]
#[case::leak("trap '' HUP; sleep 600 & trap - HUP; echo up; exec cat # stays", "sleep 600")]
async fn a_pane_fails_the_test_for(
    s: Scenario,
    #[case] script: &str,
    #[case] says: &str,
) -> Result {
    assert_says(report(&fails(inner(&s, "terminals::types_a_line", script)).await?), says);
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn a_pane_may_end_with_success(s: Scenario) -> Result {
    passes(inner(&s, "terminals::types_a_line", "echo up; read x")).await.map(drop)
}

mod exact {
    use super::*;

    #[harness::e2e(requires = "tmux")]
    async fn a_crash_at_the_hangup_fails_the_test(s: Scenario) -> Result {
        let script = "trap 'kill -SEGV $$' HUP; echo up; while :; do read x; done # stays";
        let runner = inner(&s, "terminals::types_a_line", script);
        assert_says(report(&fails(runner.clone()).await?), "was killed by SIGSEGV");
        passes(runner.env("MAY_CRASH", "1")).await.map(drop)
    }
}
