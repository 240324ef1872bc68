//! An invariant, checked over and over on a thread of its own.

use std::future::Future;
use std::panic::Location;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use crate::base::error::{Error, Result};
use crate::base::mutex::lock;
use crate::base::runtime::{self, BoxFuture};
use crate::base::text;
use crate::base::wait::Watched;
use crate::evidence::report::{Findings, Report};
use crate::scenario::{Fixture, Probe, Scenario, Slot};

const PERIOD: Duration = Duration::from_millis(10);

/// An invariant that [`Scenario::always`] is watching. Dropping this does not stop the watch.
#[derive(Clone)]
pub struct Invariant(Slot);

struct Watch {
    label: String,
    scenario: Scenario,
    stop: Watched<bool>,
    ended: Watched<bool>,
    /// The findings, and how many checks have ended.
    seen: Mutex<(Findings, u64)>,
}

impl Scenario {
    /// Checks an invariant in the background: at once, every 10 ms, and once more when the body ends.
    ///
    /// `Ok(false)` or a panic is `Violated`, and an `Err` is `Unproven`; either fails the test.
    /// This samples, so it can miss a breach between two checks. To prove that a file was never
    /// written, use `deny_writes`.
    #[track_caller]
    pub fn always<F>(&self, label: &str, mut check: impl FnMut() -> F + Send + 'static) -> Invariant
    where
        F: Future<Output = Result<bool>>,
    {
        let watch = Arc::new(Watch {
            label: label.into(),
            scenario: self.clone(),
            stop: Watched::default(),
            ended: Watched::default(),
            seen: Mutex::default(),
        });
        let slot = self.adopt(watch.clone(), Location::caller());
        self.add_invariant(slot.clone());
        let watcher = watch.clone();
        let spawned = std::thread::Builder::new().name("harness-always".into()).spawn(move || {
            runtime::fakes().block_on(watcher.repeat(&mut check));
            watcher.ended.set(true);
        });
        if let Err(error) = spawned {
            lock(&watch.seen)
                .0
                .add("harness-fault", Error::fault(format!("cannot start a thread: {error}")));
            watch.ended.set(true);
        }
        Invariant(slot)
    }
}

impl Invariant {
    /// Stops watching, after one last check, and hands the report to the test to judge.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        self.0.clone().finish()
    }
}

impl std::fmt::Debug for Invariant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Invariant").finish_non_exhaustive()
    }
}

impl Watch {
    async fn repeat<F: Future<Output = Result<bool>>>(&self, check: &mut impl FnMut() -> F) {
        let (label, probe) = (&self.label, Probe::new(&self.scenario));
        loop {
            let last = *self.stop.lock();
            let finding = match runtime::catch(probe.round(&mut *check)).await {
                Ok(Ok(true)) => None,
                Ok(Ok(false)) => {
                    Some(("broken", Error::violated(format!("the invariant `{label}` was broken"))))
                }
                Err(panic) => Some((
                    "broken",
                    Error::violated(format!("the invariant `{label}` was broken: {panic}")),
                )),
                Ok(Err(failure)) => {
                    let message = format!("the invariant `{label}` could not be checked");
                    Some((
                        "check-failed",
                        Error::unproven(message).note("cause", failure.to_string()),
                    ))
                }
            };
            lock(&self.seen).1 += 1;
            if let Some((code, error)) = finding {
                self.scenario.event(label, code);
                return lock(&self.seen).0.add(code, probe.explain(error));
            }
            if last {
                return;
            }
            runtime::timeout(PERIOD, self.stop.until_it_is(true)).await;
        }
    }
}

impl Fixture for Watch {
    fn kind(&self) -> &'static str {
        "always"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            self.stop.set(true);
            let limit = self.scenario.wait_limit();
            self.scenario.allow(limit);
            if runtime::timeout(limit, self.ended.until_it_is(true)).await.is_none() {
                let message = format!(
                    "a check of `{}` did not end within {}",
                    self.label,
                    text::duration(limit)
                );
                lock(&self.seen).0.add("check-hung", Error::unproven(message));
            }
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let (findings, checks) = lock(&self.seen).clone();
        findings
            .report(json!({ "name": self.label }), json!({ "name": self.label, "checks": checks }))
    }
}
