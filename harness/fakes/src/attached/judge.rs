//! The verdict: one whole run, an untouched marker, and a client that the subject collected.

use std::sync::Arc;
use std::time::Duration;

use harness_base::evidence::{Finding, Reason, Report};
use harness_base::{BoxFuture, Error, FAST, poll_until, runtime, scaled, text};
use harness_core::scenario::Fixture;
use harness_sys::{self as sys, Id, Tree};
use serde_json::{Value, json};

use super::state::{AttachedCore, Run, Step};
use crate::accept::Acceptor;

/// How long a client that may have been launched, by a subject that did not wait, has to call.
const ON_ITS_WAY: Duration = Duration::from_secs(1);
/// How long a run that is cancelled has to end its child.
const WIND_DOWN: Duration = Duration::from_secs(10);

pub(super) struct AttachedFixture(pub(super) Arc<AttachedCore>, pub(super) Arc<Acceptor>);

impl AttachedCore {
    /// Takes in all that the subject has done by now, without waiting for the run to move on.
    pub(super) async fn catch_up(&self, acceptor: &Acceptor) {
        let body = std::process::id() as sys::Pid;
        let mut tree = Tree::new(self.scenario().root());
        let called = poll_until!(FAST, {
            let may_call = self.state.lock().connections == 0
                && !self.reporter.is_closed()
                && tree
                    .members()
                    .iter()
                    .any(|row| row.id.pid != body && row.is_alive() && !row.is_warden());
            (!may_call).then_some(())
        });
        runtime::timeout(scaled(ON_ITS_WAY).min(self.scenario().wait_limit()), called).await;
        acceptor.accept_waiting();
        // Each connection is refused or has begun its run within a limit of its own.
        self.state
            .until(|state| {
                let running =
                    state.child.is_some() && !state.cancelled && !state.has(Step::ClientExit);
                (state.busy <= usize::from(running)).then_some(())
            })
            .await;
        self.check_run().await;
    }

    /// Ends a run in progress, and waits for its child to be reaped.
    async fn cancel(&self) {
        self.state.update(|state| state.cancelled = true);
        let idle = self.state.until(|state| (state.busy == 0).then_some(()));
        runtime::timeout(scaled(WIND_DOWN), idle).await;
    }

    async fn conclude(&self, acceptor: &Acceptor) {
        let limit = self.scenario().wait_limit().saturating_add(self.delay);
        if self.scenario().is_closing() {
            acceptor.accept_waiting();
        } else {
            self.catch_up(acceptor).await;
            let over = self
                .state
                .until(|state| (state.busy == 0 || (self.gated && !state.released)).then_some(()));
            let _waiting =
                self.scenario().waiting("the attached command to end", self.reporter.caller);
            runtime::timeout(limit, over).await;
        }
        self.cancel().await;
        let (run, connections, marked, exited) = {
            let state = self.state.lock();
            let (marked, exited) = (state.has(Step::Marker), state.has(Step::ClientExit));
            (state.run.clone(), state.connections, marked, exited)
        };
        let findings = [self.check_client().err(), self.check_marker(marked)];
        for finding in findings.into_iter().flatten() {
            self.report(finding);
        }
        if connections == 0 {
            let failure = Error::unproven("the attached command was never run");
            return self.report((Reason::NeverRun, failure));
        }
        let collected = match &run {
            Some(run) if exited => self.was_collected(run).await,
            _ => false,
        };
        // The rest are gaps in the proof, which a finding has explained if there is one.
        if !self.reporter.findings().is_empty() {
            return;
        }
        let who = run.as_ref().and_then(|run| run.launcher.as_ref()).map(|it| it.label());
        let who = who.unwrap_or("the test".into());
        if self.state.lock().detached {
            let message = format!("the attached command was detached, so {who} cannot collect it");
            self.report((Reason::Detached, Error::unproven(message)));
        } else if !exited {
            let gated = self.gated && !self.state.lock().released;
            let failure = Error::unproven("the attached command had not ended when it was judged");
            let help = if gated { "call `release()`" } else { "wait for the subject first" };
            self.report((Reason::Unfinished, failure.note("help", help)));
        } else if !collected {
            let message = format!(
                "{who} never collected the attached command's exit status, so nothing shows that \
                 it waited"
            );
            self.report((Reason::NotCollected, Error::unproven(message)));
        }
    }

    fn check_marker(&self, created: bool) -> Option<Finding> {
        let file = self.marker.symlink_metadata();
        if !created {
            return file.is_ok().then(|| self.forged());
        }
        let intact = file
            .is_ok_and(|file| file.is_file() && file.len() == self.secret.len() as u64)
            && std::fs::read(&self.marker).is_ok_and(|bytes| bytes == self.secret.as_bytes());
        let failure = || Error::violated("the attached command's marker was changed or removed");
        (!intact).then(|| (Reason::MarkerAltered, failure()))
    }

    /// Whether the client is gone, and was not left for a warden to collect.
    async fn was_collected(&self, run: &Run) -> bool {
        let is_there = |id: &Id| id.row().is_some();
        let pids: Vec<_> = run.to_collect.iter().map(|id| id.pid).collect();
        let check_run = || {
            let lives = || run.launcher.as_ref().is_none_or(|it| it.program.is_alive());
            // Check the launcher before and after checking the client. If it is alive after, it has
            // reaped the client. If it was dead before, its warden's list of orphans decides.
            let lived = lives();
            let gone = !run.to_collect.iter().any(is_there) && !run.client.is_alive();
            match &run.launcher {
                Some(launcher) if !lived => {
                    launcher.orphaned(&pids, run.relay.arrived()).map(|left| gone && !left)
                }
                // The test's own code has ended, and will collect nothing more.
                None if self.scenario().is_closing() => Some(gone),
                _ => (gone && lives()).then_some(true),
            }
        };
        let known = poll_until!(FAST, check_run());
        let _waiting =
            self.scenario().waiting("the attached command to be collected", self.reporter.caller);
        runtime::timeout(self.scenario().wait_limit(), known).await.unwrap_or(false)
    }
}

impl Fixture for AttachedFixture {
    fn kind(&self) -> &'static str {
        "attached_command"
    }

    fn quiesce(&self) -> BoxFuture<'_> {
        Box::pin(async {
            self.0.cancel().await;
            let run = self.0.state.lock().run.clone();
            if let Some(run) = run {
                run.relay.kill().await;
            }
        })
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            self.0.conclude(&self.1).await;
            self.0.reporter.close();
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let (shared, state) = (&self.0, self.0.state.lock());
        let mut stable = json!({ "name": shared.name });
        if shared.gated {
            stable["gated"] = true.into();
        }
        let (mut steps, mut times) = (Vec::new(), json!({}));
        for (step, at) in &state.steps {
            steps.push(step.name().into());
            times[step.name()] = shared.scenario().seconds(*at).into();
        }
        if !steps.is_empty() {
            stable["steps"] = Value::Array(steps);
        }
        if let Some(status) = state.child_status {
            stable["child"] = text::status(status).into();
        }
        let mut details = stable.clone();
        details["times"] = times;
        details["command"] = shared.command.clone().into();
        details["sha256"] = shared.sha256.clone().into();
        details["connections"] = state.connections.into();
        details["client_pid"] = json!(state.run.as_ref().map(|run| run.client.pid));
        details["child_pid"] = json!(state.child.map(|child| child.pid));
        shared.reporter.findings().report(stable, details)
    }
}
