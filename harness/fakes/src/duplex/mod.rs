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

/// A fake worker for the [duplex channel protocol](manual/duplex_protocol/index.html) of Paperclip's plugin
/// host.
///
/// In that protocol, a host asks a worker to open two-way text channels, called *routes*. This fake runs no
/// command. Each route follows a [`Directive`], which the host passes in the `providerLeaseId` of its open
/// request. A host in any language can launch [`path`](Self::path) as often as it likes, with any arguments and
/// environment, and each launch has routes of its own.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// # use harness::{Directive, json};
/// let fake = s.duplex_worker()?;
/// let directive = Directive::new().worker_session_id("ws-A").data("hello").exit_code(0);
/// let params = json!({ "hostRouteId": "route-1", "providerLeaseId": directive.to_string() });
/// let open = json!({ "jsonrpc": "2.0", "id": 1, "method": "duplexChannelOpen", "params": params });
///
/// let output = s.command(fake.path()).stdin(format!("{open}\n")).run().await?;
///
/// let lines: Vec<&str> = output.stdout().lines().collect();
/// assert_eq!(lines[0], r#"{"jsonrpc":"2.0","id":1,"result":{"workerSessionId":"ws-A"}}"#);
/// assert!(lines[1].contains(r#""chunk":"hello""#) && lines[2].contains(r#""exitCode":0"#));
/// # Ok(()) }
/// ```
///
/// Answers to later requests come after a route's scripted frames, so the order of the output is always the
/// same. To send frames before the open reply, or an exit with a wrong id, use a plain [`Worker`].
///
/// # Launching it from Node
///
/// `spawn(path)` works as it is. `fork`, which Paperclip's host uses, runs its argument as a script under
/// `node`. If you can change the options, call `fork(path, [], { execPath: path, stdio: ["pipe", "pipe",
/// "pipe", "ipc"] })`; the worker ignores the IPC channel. If you can only choose the script, give the host
/// this one:
///
/// ```js
/// // worker.cjs
/// const { status } = require("node:child_process").spawnSync("PATH OF THE WORKER", { stdio: "inherit" });
/// process.exit(status ?? 1);
/// ```
///
/// The host's signals then reach `node` and not the worker, which exits at the end of its stdin.
///
/// # Evidence
///
/// Its name, entry, reason codes and named events are those of any [`Worker`]. Every field called `hostRouteId`
/// or `paperclipInvocation` is numbered in the stable evidence, as in `[hostRouteId-1]`.
///
/// A line that is not JSON-RPC 2.0 fails the test (`invalid-frame`). The worker answers such a line if it can,
/// and exits with 1 if the line is not JSON.
///
/// # Limits
///
/// - It works only while its test runs, and only for processes that the test owns.
/// - A line from the host has at most 128 MiB. The other limits of a [`Worker`] apply.
/// - A directive counts as empty if it has half of a surrogate pair in a string, or is nested more than 127
///   deep.
/// - It speaks one version of the protocol. Later versions, with base64 chunks and a route id on every frame,
///   do not work with it.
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
