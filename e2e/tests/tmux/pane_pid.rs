//! Programs that look for their agent below the process of a pane.

use e2e::sh;
use harness::{Result, Scenario, Select, Signal};

/// Prints the name of each child of the pane's process.
const FIND: &str =
    r#"pgrep -l -P "$(tmux display-message -p -t agent '#{pane_pid}')" | cut -d ' ' -f 2"#;

#[harness::e2e(requires = ["tmux", "pgrep"])]
async fn a_subject_launches_its_agent_with_bare_tmux_and_finds_it(s: Scenario) -> Result {
    let tmux = s.tmux();

    sh(&s, "tmux new-session -d -s agent sh -c 'cat; true'").run().await?;
    let pane = tmux.session("agent").await?.process().await?;
    pane.processes().wait_for(Select::name("cat")).await?;

    assert_eq!(sh(&s, FIND).run().await?.stdout(), "cat\n");
    Ok(())
}

#[harness::e2e(requires = ["tmux", "pgrep"])]
#[case::as_pane_pid(true, "cat\n")]
#[case::below_the_usual_script(false, "sh\n")]
async fn a_subject_finds_the_agent_in_the_tests_session(
    s: Scenario,
    #[case] is_direct: bool,
    #[case] found: &str,
) -> Result {
    let session = s.tmux().new_session("agent", sh(&s, "cat; true"));
    let session = if is_direct { session.as_pane_pid() } else { session }.start().await?;
    session.process().await?.processes().wait_for(Select::name("cat")).await?;

    assert_eq!(sh(&s, FIND).run().await?.stdout(), found);
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn such_a_command_has_its_variables_and_its_exit_code(s: Scenario) -> Result {
    let tmux = s.tmux();
    let start = |name, script| {
        tmux.new_session(name, sh(&s, script).env("CODE", "3")).as_pane_pid().start()
    };
    let (quick, killed) = (start("quick", "exit $CODE").await?, start("killed", "exec cat").await?);

    killed.process().await?.signal(Signal::Kill).await?;

    assert_eq!([quick.wait_for_exit().await?, killed.wait_for_exit().await?], [3, 137]);
    Ok(())
}

#[harness::e2e(requires = "tmux")]
#[ignore = "fails on purpose; another test runs it"]
async fn crashes(s: Scenario) -> Result {
    let session = s
        .tmux()
        .new_session("agent", sh(&s, "read go; kill -SEGV $$"))
        .as_pane_pid()
        .start()
        .await?;
    let pid = session.process().await?.pid();
    session.send_text("\n").await?;
    s.eventually("it is gone", || async { Ok(!e2e::is_alive(pid)) }).await?;
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn its_crash_fails_the_test(s: Scenario) -> Result {
    e2e::assert_says(e2e::failure_of(&s, "pane_pid::crashes").await?, "SIGSEGV");
    Ok(())
}
