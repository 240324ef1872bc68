//! The end of a test: cleanups, stops, the leak check, verdicts, evidence. In that order, so that
//! no fixture is judged while anything could still write.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use harness_base::evidence::Evidence;
use harness_base::evidence::page::Exhibits;
use harness_base::protocol::{FromBody, ToBody};
use harness_base::{At, Error, FAST, OnDrop, Pauses, Result, caller, echo, runtime};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::process::command::{Commands, Endings, stopping};
use crate::scenario::{Phase, Scenario};

#[derive(Default)]
struct Progress {
    /// How many processes the teardown has ended.
    stopped: AtomicUsize,
    /// The warden has the programs' last lines from before the teardown.
    has_quoted: AtomicBool,
    concluded: OnceCell<()>,
    evidence: OnceLock<Evidence>,
}

fn progress(scenario: &Scenario) -> &Progress {
    scenario.extension()
}

impl Scenario {
    #[track_caller]
    pub fn finish(&self) -> impl Future<Output = Result<Evidence, Error>> + Send + use<> {
        let (scenario, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let teardown = begin(&scenario);
            clean_up(&scenario).await;
            // In a task, so that no step is cut short if the test drops this future.
            let concluding = scenario.clone();
            let concluded = runtime::core().run(async move {
                let _teardown = teardown;
                conclude(&concluding).await;
                evidence(&concluding).clone()
            });
            let mut evidence =
                concluded.await.map_err(|error| Error::internal(error.to_string()))?;
            if scenario.is_traced() {
                evidence = scenario.with_trace(evidence).await.at(caller)?;
            }
            scenario.first_failure().map_or(Ok(evidence), |failure| Err(failure.at(caller)))
        })
    }
}

/// Until the result is dropped, each step of the teardown has its own limit, in place of the test's.
pub fn begin(scenario: &Scenario) -> OnDrop {
    if scenario.has_failed() {
        quote_programs(scenario);
    }
    scenario.pause_deadline()
}

/// Gives the warden the programs' last lines, once: later ones would be those of their shutdown.
fn quote_programs(scenario: &Scenario) {
    if !progress(scenario).has_quoted.swap(true, SeqCst) {
        let lines = Commands::of(scenario).last_lines();
        scenario.send(&FromBody::LastLines(lines));
    }
}

/// Runs the cleanups, and waits for any that a `finish()` in another task is running.
pub async fn clean_up_wholly(scenario: &Scenario) {
    let mut pauses = Pauses::up_to(FAST);
    clean_up(scenario).await;
    while scenario.has_cleanups() {
        pauses.pause().await;
        clean_up(scenario).await;
    }
}

async fn clean_up(scenario: &Scenario) {
    scenario.judge_early_checks().await;
    #[cfg(feature = "faults")]
    crate::faults::release_held_calls(scenario);
    scenario.run_cleanups().await;
    while scenario.has_cleanups_after_stop() {
        stop_processes(scenario).await;
        scenario.release_cleanups_after_stop();
        scenario.run_cleanups().await;
    }
}

async fn stop_processes(scenario: &Scenario) {
    scenario.advance_to(Phase::Stopping);
    let stopped = stopping::stop_all(scenario).await;
    progress(scenario).stopped.fetch_add(stopped, SeqCst);
}

/// Goes through the whole end of the test, once.
pub async fn conclude(scenario: &Scenario) {
    let conclude = || async {
        clean_up(scenario).await;
        scenario.advance_to(Phase::Closed);
        stop_processes(scenario).await;
        let fixtures = scenario.fixtures();
        for fixture in fixtures.iter().rev() {
            scenario.extend_deadline(Duration::ZERO);
            fixture.quiesce().await;
        }
        sweep(scenario).await;
        for fixture in &fixtures {
            scenario.extend_deadline(Duration::ZERO);
            fixture.report().await;
        }
        Endings::of(scenario).judge();
        // Gathering turns findings into failures, and finds credentials to hide in the test's output.
        let has_commands = Commands::of(scenario).has_entries();
        if has_commands || scenario.has_fixtures_or_records() {
            evidence(scenario);
        }
    };
    progress(scenario).concluded.get_or_init(conclude).await;
}

/// The evidence of a test that has been [concluded](conclude).
pub fn evidence(scenario: &Scenario) -> &Evidence {
    progress(scenario).evidence.get_or_init(|| gather(scenario))
}

/// Has the warden look for leaks, and end all that is left.
async fn sweep(scenario: &Scenario) {
    scenario.extend_deadline(Duration::ZERO);
    let settle = FromBody::Settle {
        allow_leaks: scenario.allows_leaks(),
        stopped: progress(scenario).stopped.load(SeqCst),
        commands: stopping::before_sweep(scenario),
    };
    let failures = match scenario.ask(&settle).await {
        Ok(ToBody::Settled(failures)) => failures,
        Ok(_) => vec![Error::internal("the warden answered another question")],
        Err(failure) => vec![failure],
    };
    for failure in failures {
        scenario.fail(failure);
    }
    stopping::after_sweep(scenario).await;
}

fn gather(scenario: &Scenario) -> Evidence {
    scenario.gather(&|| Commands::of(scenario).entries())
}

/// Answers a warden whose deadline has passed.
pub fn hand_over_late(scenario: &Scenario) {
    let evidence = progress(scenario).evidence.get().cloned().unwrap_or_else(|| gather(scenario));
    print_diagnostics(scenario);
    hand_over(scenario, evidence.full().clone());
}

/// Prints what the terminals and the fixtures have to show of a failure.
pub fn print_diagnostics(scenario: &Scenario) {
    let screens = Commands::of(scenario).screens();
    echo::write(&screens);
    for fixture in scenario.fixtures() {
        echo::write(&fixture.diagnostics());
    }
}

/// Writes the logs, and gives the warden the rest of what a failed test leaves behind.
pub fn hand_over(scenario: &Scenario, evidence: Value) {
    let mut exhibits = Exhibits::default();
    // If this fails, so will the warden's write to the same folder, which is reported.
    if let Ok(folder) = scenario.failure_folder() {
        let _ = Commands::of(scenario).exhibit(&folder.join("logs"), &mut exhibits);
    }
    quote_programs(scenario);
    scenario.hand_over(evidence, exhibits);
}
