//! Signalling exactly one descendant.

use harness::{ErrorKind, ProcessState, Result, Scenario, Select, Signal};

use crate::{resting, shell};

#[harness::e2e(allow_leaks, snapshot = "../../../snapshots")]
async fn stop_continue_and_kill_reach_one_descendant_once(s: Scenario) -> Result {
    let app = resting(shell(&s, r#""$0" rest a & "$0" rest b & wait"#)).await?;
    let view = app.processes();
    let (a, b) = (view.wait_for(Select::arg("a")).await?, view.wait_for(Select::arg("b")).await?);

    a.signal(Signal::Stop).await?;
    assert_eq!((a.state(), b.state()), (ProcessState::Stopped, ProcessState::Running));
    a.signal(Signal::Cont).await?;
    assert_eq!(a.state(), ProcessState::Running);
    s.mark("resumed");
    let receipt = a.signal(Signal::Kill).await?;

    assert_eq!((receipt.process(), receipt.signal()), (&a, Signal::Kill));
    assert!(!a.state().is_alive() && b.state().is_alive() && app.is_running());
    assert_eq!(a.signal(Signal::Kill).await.unwrap_err().kind(), ErrorKind::NoSuchProcess);
    s.assert_order("resumed", "family.SIGKILL")?;
    Ok(())
}

#[harness::e2e]
async fn a_process_that_has_become_another_program_is_not_signalled(s: Scenario) -> Result {
    let app = resting(shell(&s, r#"echo resting; read _; exec "$0" rest"#)).await?;
    let selected = app.processes().find("sh").await?;
    app.write_stdin("go\n").await?;
    let now = app.processes().wait_for(Select::args(["rest"])).await?;

    let error = selected.signal(Signal::Kill).await.unwrap_err();

    assert!(error.to_string().contains("its arguments have changed"), "{error}");
    assert_eq!((&now, now.state()), (&selected, ProcessState::Running));
    Ok(())
}
