//! An invariant, checked over and over on a thread of its own.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use harness_base::evidence::{Reason, Report, Topic};
use harness_base::{BoxFuture, Caller, Error, Result, Watched, caller, debug, runtime, text};
use serde_json::json;

use crate::scenario::{Fixture, Probe, Reporter, Scenario, Slot};

const PERIOD: Duration = Duration::from_millis(10);

/// An invariant that [`Scenario::always`](struct.Scenario.html#method.always) is watching. Dropping this does not stop the watch.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// let invariant = s.always("never true", || async { Ok(false) });
/// assert_eq!(invariant.finish().await.reasons(), ["broken"]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Invariant(Slot);

struct Watch {
    label: String,
    reporter: Reporter,
    stop: Watched<bool>,
    ended: Watched<bool>,
    /// How many checks have ended.
    checks: AtomicU64,
}

/// The test's own check, whatever its type.
trait Check: Send {
    fn once(&mut self) -> Pin<Box<dyn Future<Output = Result<bool>> + '_>>;
}

impl<C: FnMut() -> F + Send, F: Future<Output = Result<bool>>> Check for C {
    fn once(&mut self) -> Pin<Box<dyn Future<Output = Result<bool>> + '_>> {
        Box::pin(async move { self().await })
    }
}

impl Scenario {
    #[track_caller]
    pub fn always<F>(&self, label: &str, check: impl FnMut() -> F + Send + 'static) -> Invariant
    where
        F: Future<Output = Result<bool>>,
    {
        self.watch_invariant(label, Box::new(check), caller())
    }

    fn watch_invariant(&self, label: &str, mut check: Box<dyn Check>, caller: Caller) -> Invariant {
        let watch = Arc::new(Watch {
            label: label.into(),
            reporter: Reporter::new(self, caller),
            stop: Watched::default(),
            ended: Watched::default(),
            checks: AtomicU64::new(0),
        });
        let slot = self.adopt(watch.clone(), caller);
        self.judge_before_teardown(slot.clone());
        let watcher = watch.clone();
        let spawned = runtime::spawn_thread("always", move || {
            runtime::fakes().block_on(watcher.repeat(&mut *check));
            watcher.ended.set(true);
        });
        if let Err(error) = spawned {
            watch.reporter.add(Reason::HarnessFault, error);
            watch.ended.set(true);
        }
        Invariant(slot)
    }
}

impl Invariant {
    /// Stops watching, after one last check, and hands the report to the test to judge.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        runtime::boxed(self.0.clone().finish())
    }
}

debug!(Invariant, |_it| []);

impl Watch {
    async fn repeat(&self, check: &mut dyn Check) {
        let (label, probe) = (&self.label, Probe::new(&self.reporter.scenario));
        loop {
            let last = *self.stop.lock();
            let broken = |why: &str| {
                let failure = Error::violated(format!("the invariant `{label}` was broken{why}"));
                Some((Reason::Broken, failure))
            };
            let finding = match runtime::catch(probe.round(|| check.once())).await {
                Ok(Ok(true)) => None,
                Ok(Ok(false)) => broken(""),
                Err(panic) => broken(&format!(": {panic}")),
                Ok(Err(cause)) => {
                    let failure =
                        Error::unproven(format!("the invariant `{label}` could not be checked"));
                    Some((Reason::CheckFailed, failure.note("cause", cause.to_string())))
                }
            };
            self.checks.fetch_add(1, SeqCst);
            if let Some((code, error)) = finding {
                self.reporter.scenario.event(label, Topic::Fault, code.code());
                return self.reporter.add(code, probe.explain(error));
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
            let limit = self.reporter.scenario.wait_limit();
            self.reporter.scenario.extend_deadline(limit);
            if runtime::timeout(limit, self.ended.until_it_is(true)).await.is_none() {
                let (label, limit) = (&self.label, text::duration(limit));
                let message = format!("a check of `{label}` did not end within {limit}");
                self.reporter.add(Reason::CheckHung, Error::unproven(message));
            }
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let details = json!({ "name": self.label, "checks": self.checks.load(SeqCst) });
        self.reporter.findings().report(json!({ "name": self.label }), details)
    }
}
