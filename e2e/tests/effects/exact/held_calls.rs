//! Slow and hung calls.

use std::time::{Duration, Instant};

use e2e::{assert_says, failure_of};
use harness::Verdict::Unproven;
use harness::effects::{Call, Effects, Errno};
use harness::{ErrorKind, Process, Result, Scenario, Signal};

use super::{calls, finding};

const BRIEF: Duration = Duration::from_millis(50);
const SAVE: &str = "handle-usr1; open log wc; write x 1; fsync; print saved; wait";

/// A program that hangs in the sync of its log.
async fn hung(s: &Scenario, script: &str) -> Result<(Effects, Process)> {
    let effects = s.effects();
    effects.hang(Call::Sync, "log").always();
    let program = calls(s, script).observed_by(&effects).start().await?;
    effects.wait_for_faults().await?;
    Ok((effects, program))
}

#[harness::e2e]
#[case::fsync(SAVE)]
#[case::syncfs("syncfs .; print saved")]
#[case::in_a_thread("open log wc; thread fsync; print saved")]
async fn a_hung_sync_returns_when_healed(s: Scenario, #[case] script: &str) -> Result {
    let (effects, program) = hung(&s, script).await?;

    program.expect_no("saved", BRIEF).await?;
    effects.heal();

    program.wait_for_line("saved").await?;
    Ok(())
}

#[harness::e2e]
async fn a_hung_sync_of_everything_can_be_killed(s: Scenario) -> Result {
    let (_, program) = hung(&s, "sync; print saved").await?;

    program.signal(Signal::Kill).await?;

    assert_eq!(program.wait().await?.stdout(), "");
    Ok(())
}

#[harness::e2e]
async fn other_threads_and_commands_go_on(s: Scenario) -> Result {
    let script = "open log wc; background fsync; wait; write x 1; print served; wait";
    let (effects, program) = hung(&s, script).await?;

    program.write_stdin("\n").await?;
    program.wait_for_line("served").await?;
    calls(&s, "open other wc; fsync").observed_by(&effects).run().await?;
    effects.heal();

    program.wait_for_line("fsync: done").await?;
    assert_eq!(program.stdout(), "served\nfsync: done\n");
    Ok(())
}

#[harness::e2e]
async fn a_signals_handler_waits_for_the_call(s: Scenario) -> Result {
    let (effects, program) = hung(&s, SAVE).await?;

    program.signal(Signal::Usr1).await?;
    program.expect_no("handled", BRIEF).await?;
    effects.heal();

    program.wait_for_line("saved").await?;
    assert_eq!(program.stdout(), "handled\nsaved\n");
    Ok(())
}

#[harness::e2e]
async fn a_pause_neither_ends_the_wait_nor_counts_the_call_again(s: Scenario) -> Result {
    let effects = s.effects();
    effects.hang(Call::Write, "log");
    let program = calls(&s, SAVE).observed_by(&effects).start().await?;
    effects.wait_for_faults().await?;

    program.pause().await?;
    program.resume().await?;
    program.expect_no("saved", BRIEF).await?;
    program.pause().await?;
    effects.heal();
    assert_eq!(s.read("log")?, "");
    program.resume().await?;

    program.wait_for_line("saved").await?;
    assert_eq!(s.read("log")?, "x");
    Ok(())
}

#[harness::e2e]
async fn a_fatal_signal_ends_it(s: Scenario) -> Result {
    let (_, program) = hung(&s, SAVE).await?;

    let output = program.stop().await?;

    assert_eq!(output.stdout(), "");
    Ok(())
}

#[harness::e2e]
async fn the_teardown_is_not_stuck_behind_it(s: Scenario) -> Result {
    let effects = s.effects();
    effects.hang(Call::Write, "log").always();
    let script = "trap 'echo b >> log; exit 0' TERM; echo a > log; while :; do read line; done";
    let _server = e2e::sh(&s, script).observed_by(&effects).start().await?;
    effects.wait_for_faults().await?;

    s.finish().await?;

    assert_eq!(s.read("log")?, "a\nb\n");
    Ok(())
}

#[harness::e2e]
async fn a_slow_call_takes_its_time_and_may_then_fail(s: Scenario) -> Result {
    let (effects, began) = (s.effects(), Instant::now());
    effects.delay(Call::Sync, "log", BRIEF).times(2);
    effects.fail(Call::Sync, "log", Errno::EIO).after(1);

    let script = "open log wc; fsync; print saved; fsync";
    let output = calls(&s, script).observed_by(&effects).fails(1).await?;

    assert!(began.elapsed() >= 2 * BRIEF);
    assert_eq!(output.stdout(), "saved\n");
    assert_says(output.stderr(), "fsync: Input/output error");
    Ok(())
}

#[harness::e2e]
#[case::in_the_main_thread("open log wc; fsync; print saved; wait")]
#[case::in_another("open log wc; thread fsync; print saved; wait")]
async fn settling_waits_for_a_slow_call(s: Scenario, #[case] script: &str) -> Result {
    let effects = s.effects();
    effects.delay(Call::Sync, "log", 4 * BRIEF);
    let program = calls(&s, script).observed_by(&effects).start().await?;
    effects.wait_for_faults().await?;

    program.settle().await?;

    assert_says(program.stdout(), "saved");
    Ok(())
}

#[harness::e2e]
async fn a_program_at_a_hung_call_is_at_rest_until_it_is_healed(s: Scenario) -> Result {
    let (effects, program) = hung(&s, SAVE).await?;
    program.settle().await?;
    assert_eq!(program.stdout(), "");

    effects.heal();
    program.settle().await?;

    assert_eq!(program.stdout(), "saved\n");
    Ok(())
}

#[harness::e2e]
async fn no_call_is_lost_or_repeated_in_a_storm(s: Scenario) -> Result {
    s.write("other", "")?;
    let effects = s.effects();
    effects.delay(Call::Write, "log", Duration::from_millis(1)).times(400);
    let script = "handle-usr1; print up; append-at-once 4 100 log; wait; open other r; -read";
    let program = calls(&s, script).ready(harness::Ready::line("up"));
    let program = program.observed_by(&effects).start().await?;

    for round in 0..20 {
        if round == 10 {
            effects.fail(Call::Read, "other", Errno::EIO);
        }
        program.signal(Signal::Usr1).await?;
        program.signal(Signal::Stop).await?;
        program.signal(Signal::Cont).await?;
    }
    program.write_stdin("\n").await?;

    assert!(program.wait().await?.status().success());
    assert_eq!(s.read("log")?, "line\n".repeat(400));
    Ok(())
}

#[harness::e2e]
async fn a_wait_says_which_fault_has_not_fired(s: Scenario) -> Result {
    let effects = s.within(BRIEF).effects();
    assert_eq!(effects.wait_for_faults().await.unwrap_err().kind(), ErrorKind::Refused);
    effects.delay(Call::Sync, "log", Duration::from_secs(2));
    calls(&s, "open log wc").observed_by(&effects).run().await?;

    let said = "`sync [dir]/log: delay 2s` never fired";
    assert_says(effects.wait_for_faults().await.unwrap_err(), said);
    assert_says(finding(&effects, Unproven, "unfired-fault").await, said);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn promises_before_its_sync(s: Scenario) -> Result {
    let (_, program) = hung(&s, "open log wc; background fsync; print saved; wait").await?;
    program.expect_no("saved", Duration::from_secs(30)).await?;
    Ok(())
}

#[harness::e2e]
async fn a_program_that_does_not_wait_for_its_sync_is_caught(s: Scenario) -> Result {
    let report = failure_of(&s, "exact::held_calls::promises_before_its_sync").await?;

    assert_says(&report, "`calls` printed");
    assert_says(&report, "a call hung at `sync [dir]/log: hang, always`");
    assert_says(&report, "1 process ended, none left");
    Ok(())
}
