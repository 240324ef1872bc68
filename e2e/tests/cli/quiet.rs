//! `settle` and `expect_no`.

use std::time::Duration;

use e2e::{assert_says, failure_of, sh};
use harness::{ErrorKind, Ready, Result, Scenario, Signal, Verdict, regex};

use crate::BRIEF;

/// The time of a watch that is meant to end early.
const LONG: Duration = Duration::from_secs(600);

#[harness::e2e]
async fn settle_waits_for_the_work_of_the_whole_tree(s: Scenario) -> Result {
    let count = "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done; echo $i";
    let worker = sh(&s, &format!("read job; ({count}) | cat; exec cat")).start().await?;

    worker.write_stdin("go\n").await?;
    worker.settle().await?;

    assert_eq!(worker.stdout(), "50000\n");
    Ok(())
}

#[harness::e2e]
async fn settle_takes_in_more_than_a_pipe_holds_and_sees_the_end(s: Scenario) -> Result {
    let copier = s.command("cat").stdin(vec![b'x'; 2 << 20]).start().await?;

    copier.settle().await?;

    assert_eq!((copier.stdout().len(), copier.is_running()), (2 << 20, false));
    Ok(())
}

#[harness::e2e]
#[case::spinning("while :; do :; done")]
#[case::printing("exec yes")]
#[case::forking("while :; do env true; done")]
async fn a_tree_that_never_rests_does_not_settle(s: Scenario, #[case] script: &str) -> Result {
    let busy = sh(&s, script).timeout(3 * BRIEF).start().await?;

    let error = busy.settle().await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert_says(&error, "gave up waiting for `sh` to come to rest");
    busy.signal_group(Signal::Kill).await?;
    Ok(())
}

#[harness::e2e]
async fn expect_no_ignores_read_text_and_leaves_the_cursor(s: Scenario) -> Result {
    let watcher = sh(&s, "echo built; echo idle; exec cat").ready(Ready::line("built"));
    let watcher = watcher.start().await?;

    watcher.expect_no("built", BRIEF).await?;

    watcher.expect("idle").await?;
    Ok(())
}

#[harness::e2e]
async fn expect_no_fails_at_once_on_new_or_unread_text(s: Scenario) -> Result {
    let echo = s.command("cat").start().await?;

    let (new, written) =
        tokio::join!(echo.expect_no("built", LONG), echo.write_stdin("it built twice\n"));
    let unread = echo.expect_no(regex("bu.lt"), LONG).await;
    echo.skip_output();
    echo.expect_no("built", Duration::ZERO).await?;

    written?;
    for error in [new.unwrap_err(), unread.unwrap_err()] {
        assert_eq!(error.verdict(), Verdict::Violated);
        assert_says(error, "line      it built twice");
    }
    Ok(())
}

#[harness::e2e]
async fn a_busy_program_may_finish_when_the_time_is_up(s: Scenario) -> Result {
    let echo = sh(&s, "read line; echo $line; exec cat").start().await?;

    echo.write_stdin("late\n").await?;

    assert_says(echo.expect_no("late", Duration::ZERO).await.unwrap_err(), "printed \"late\"");
    Ok(())
}

#[harness::e2e]
async fn the_silence_of_a_program_that_has_ended_proves_nothing(s: Scenario) -> Result {
    let error = s.command("true").start().await?.expect_no("x", LONG).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Exited);
    assert_says(error, "without printing \"x\"");
    Ok(())
}

#[harness::e2e]
async fn a_paused_program_proves_nothing(s: Scenario) -> Result {
    let echo = s.command("cat").start().await?;

    let (meanwhile, paused) = tokio::join!(echo.expect_no("x", LONG), echo.pause());
    let before = echo.expect_no("x", LONG).await;

    paused?;
    for error in [meanwhile.unwrap_err(), before.unwrap_err()] {
        assert_eq!(error.verdict(), Verdict::Unproven);
        assert_says(error, "without printing \"x\": it was paused");
    }
    assert_eq!(echo.settle().await.unwrap_err().kind(), ErrorKind::Refused);
    Ok(())
}

#[harness::e2e]
async fn a_program_that_a_signal_has_stopped_is_not_at_rest(s: Scenario) -> Result {
    let parent = sh(&s, "echo up; cat; true").ready(Ready::line("up")).start().await?;
    parent.settle().await?;

    parent.signal(Signal::Stop).await?;

    assert_says(parent.settle().await.unwrap_err(), "a signal has stopped it");
    parent.signal(Signal::Cont).await?;
    parent.settle().await?;
    parent.close_stdin();
    Ok(parent.wait().await.map(drop)?)
}

#[harness::e2e]
async fn a_program_needs_one_open_stream_to_be_heard(s: Scenario) -> Result {
    let heard = sh(&s, "exec >&-; read line").start().await?;
    let mute = sh(&s, "exec >&- 2>&-; read line").start().await?;

    heard.expect_no("x", Duration::ZERO).await?;
    let error = mute.expect_no("x", Duration::ZERO).await.unwrap_err();

    assert_eq!(error.verdict(), Verdict::Unproven);
    assert_says(error, "it has closed its stdout and its stderr");
    Ok(())
}

#[harness::e2e]
async fn output_that_was_not_searched_proves_nothing(s: Scenario) -> Result {
    let flood = sh(&s, "echo ERROR; seq 1000; exec cat").output_limit(100).start().await?;
    let unlogged = s.command("cat").log_file("missing.log").start().await?;
    flood.settle().await?;

    let dropped = flood.expect_no("ERROR", LONG).await.unwrap_err();
    let missing = unlogged.expect_no("ERROR", Duration::ZERO).await.unwrap_err();

    assert_says(dropped, "dropped before it was searched");
    assert_says(missing, "missing.log does not exist");
    flood.expect("1000").await?;
    flood.expect_no("ERROR", Duration::ZERO).await?;
    Ok(())
}

#[harness::e2e]
async fn a_terminal_has_both_and_its_echo_is_no_output(s: Scenario) -> Result {
    let asker = sh(&s, "read a; read b; echo got $a; read c").terminal().start().await?;

    asker.send_text("word one\n").await?;
    asker.expect_no("word", BRIEF).await?;
    asker.send_text("\n").await?;
    asker.settle().await?;

    assert_says(asker.process().stdout(), "got word");
    assert_says(asker.expect_no("word", LONG).await.unwrap_err(), "line      got word");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn drops_the_error(s: Scenario) -> Result {
    let _ = sh(&s, "echo ERROR; exec cat").start().await?.expect_no("ERROR", LONG).await;
    Ok(())
}

#[harness::e2e]
async fn a_dropped_error_fails_the_test(s: Scenario) -> Result {
    let report = failure_of(&s, "quiet::drops_the_error").await?;

    assert_says(&report, "`sh` printed \"ERROR\"");
    assert_says(&report, "the test dropped this error");
    Ok(())
}
