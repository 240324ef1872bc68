//! Bringing all of a scenario's commands to rest, or to their end.

use std::time::Duration;

use harness_base::evidence::EventKind;
use harness_base::protocol::GRACE;
use harness_base::{Signal, place, runtime, scaled};
use harness_sys::Pid;

use super::{Commands, StartKind, ready};
use crate::scenario::{Probe, Scenario};

/// Lets the started programs finish what they are in the middle of, and takes in all that they
/// have printed, and each exit, by then.
pub async fn catch_up(scenario: &Scenario) {
    let live = Commands::of(scenario).live();
    for launch in live {
        if launch.kind == StartKind::Run {
            continue;
        }
        ready::until_tree_rests(&launch).await;
        // A warden reaps between two requests, and says what it found before it answers.
        for _ in 0..2 {
            launch.signal(0, false).await;
        }
        launch.read_now();
    }
}

/// Kills whatever the commands of a repeated check have left running, and waits until that is gone.
pub async fn end_commands_of(probe: &Probe, scenario: &Scenario) {
    let live = Commands::of(scenario).live();
    for launch in live {
        if launch.command.probe.as_ref().is_some_and(|work| probe.owns(work)) {
            launch.stop(Signal::Kill, Duration::ZERO);
            let _ = launch.until_over().await;
        }
    }
}

/// A check has failed, which tells of the exits of the programs that it has started since `time`.
pub fn take_exits_of(probe: &Probe, scenario: &Scenario, time: u64) {
    let launches = Vec::from_iter(Commands::of(scenario).launches().into_iter().cloned());
    for launch in launches {
        let is_recent = launch.state().started.is_some_and(|started| started.at >= time);
        if is_recent && launch.command.probe.as_ref().is_some_and(|work| probe.owns(work)) {
            launch.take_exits(false);
        }
    }
}

/// Stops every `Process`, newest first, and returns how many processes that ended.
pub(crate) async fn stop_all(scenario: &Scenario) -> usize {
    let (mut live, mut ended) = (Commands::of(scenario).live(), 0);
    while let Some(launch) = live.pop() {
        // A fixture ends its own tool, in `quiesce`.
        if launch.kind == StartKind::Run || launch.command.is_tool {
            continue;
        }
        let signal = launch.command.signal_to_stop();
        let grace = scaled(launch.command.grace.unwrap_or(GRACE));
        // Once for the program, and once for what outlives it.
        scenario.extend_deadline(2 * grace);
        ready::until_tree_rests(&launch).await;
        if launch.command.terminal.is_some() {
            launch.read_now();
            let mut state = launch.state();
            state.output.tty.iter_mut().for_each(|tty| tty.freeze());
            // It was no daemon's launcher, so what it has left is a leak.
            if state.started.is_some_and(|started| !started.program.is_alive()) {
                continue;
            }
        }
        if launch.state().over.is_some() {
            continue;
        }
        launch.log(&format!("teardown {signal}"), |event| event.of_kind(EventKind::Teardown));
        launch.stop(signal, grace);
        ended += launch.until_over().await.unwrap_or(0);
    }
    ended
}

/// Says that the test's warden is about to sweep, and may kill the commands' wardens. Returns
/// each of those, with how the report of a leak names its command.
pub(crate) fn before_sweep(scenario: &Scenario) -> Vec<(Pid, String)> {
    let (live, mut wardens) = (Commands::of(scenario).live(), Vec::new());
    for launch in live {
        let mut state = launch.state();
        state.is_being_swept = true;
        if let Some(started) = state.started {
            let (label, line) = (launch.label(), launch.command.line(200));
            let name = format!("{label} ({}): {line}", place(launch.caller));
            wardens.push((started.root.id.pid, name));
        }
    }
    wardens
}

/// Waits for the last message of each command's warden.
pub(crate) async fn after_sweep(scenario: &Scenario) {
    let live = Commands::of(scenario).live();
    let all = async {
        for launch in live {
            let _ = launch.until_over().await;
        }
    };
    runtime::timeout(scaled(5 * GRACE), all).await;
}
