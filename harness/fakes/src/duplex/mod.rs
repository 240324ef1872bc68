//! The scripted fake worker of the duplex channel protocol, on top of a [`Worker`].

mod directive;
mod routes;

use std::path::PathBuf;
use std::sync::Arc;

use harness_base::evidence::Report;
use harness_base::{Error, Result, caller};
use harness_core::scenario::Scenario;

use crate::engine::FaultPlan;
use crate::worker::{Worker, WorkerRule};
use routes::{METHODS, Routes};

pub use directive::{CloseMode, Directive, OpenMode};

/// Room for a directive with more data than a host buffers by default.
const FRAME_LIMIT: usize = 128 << 20;

/// A fake worker for the duplex channel protocol. Each launch has routes of its own.
///
/// [Fake programs](manual/fakes/index.html) is the guide.
#[derive(Clone, Debug)]
pub struct DuplexWorker {
    worker: Worker,
    rules: Vec<(&'static str, WorkerRule)>,
}

#[track_caller]
pub fn duplex_worker(scenario: &Scenario) -> Result<DuplexWorker, Error> {
    let worker = crate::worker::worker(scenario)
        .frame_limit(FRAME_LIMIT)
        .forbid_invalid()
        .require_launch(true);
    if !worker.path().exists() {
        let failure = Error::unproven("there is no duplex worker, for want of its executable");
        return Err(failure.at(caller()));
    }
    scenario.redact_field("hostRouteId");
    scenario.redact_field("paperclipInvocation");

    let routes = Arc::new(Routes::default());
    let serve = move |call| {
        let routes = routes.clone();
        async move { routes.serve(&call).await }
    };
    let mut rules = Vec::new();
    for method in METHODS {
        rules.push((method, worker.on(method).optional().handle(serve.clone())));
    }
    worker.on_invalid().optional().handle(serve);
    Ok(DuplexWorker { worker, rules })
}

impl DuplexWorker {
    /// The executable, for the host to launch.
    pub fn path(&self) -> PathBuf {
        self.worker.path()
    }

    /// The worker underneath, for its calls and waits, and for `after` and `on_signal` rules.
    ///
    /// A rule from `on` serves a method beyond the protocol's six, which otherwise fails the test.
    pub fn worker(&self) -> &Worker {
        &self.worker
    }

    /// Lets it go unlaunched, which otherwise fails the test (`unused-rule`).
    pub fn optional(&self) -> Self {
        self.worker.require_launch(false);
        self.clone()
    }

    /// Hands the report to the test to judge, as [`Worker::finish`] does.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        self.worker.finish()
    }

    /// Queues a fault on one of the protocol's six requests, for what no directive can do.
    ///
    /// # Panics
    ///
    /// If `method` is not one of them.
    #[track_caller]
    pub fn fault(&self, method: &str, plan: impl Into<FaultPlan>) -> Self {
        let Some((_, rule)) = self.rules.iter().find(|(known, _)| *known == method) else {
            panic!("the duplex protocol has no request `{method}`; it has {}", METHODS.join(", "));
        };
        rule.fault(plan);
        self.clone()
    }
}
