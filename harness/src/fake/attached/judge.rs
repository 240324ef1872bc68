//! The verdict: one whole run, an untouched marker, and a client that the subject collected.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::run::Run;
use super::state::{Shared, Step};
use crate::base::error::Error;
use crate::base::runtime::{self, BoxFuture};
use crate::base::settings::scaled;
use crate::base::text;
use crate::evidence::report::Report;
use crate::scenario::{Fixture, Pace};
use crate::sys::{self, Id, Tree};

/// How long a client that may have been launched, by a subject that did not wait, has to call.
const ON_ITS_WAY: Duration = Duration::from_secs(1);
/// How long a run that is called off has to end its child.
const WIND_DOWN: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(10);

pub(super) struct Judge(pub(super) Arc<Shared>);

impl Shared {
    /// Takes in all that the subject has done by now, without waiting for the run to move on.
    pub(super) async fn catch_up(self: &Arc<Self>) {
        let body = std::process::id() as sys::Pid;
        let called = async {
            let (mut pace, mut tree) = (Pace::up_to(LOOK_EVERY), Tree::new(self.scenario.root()));
            while self.state().connections == 0
                && !self.state().judged
                && tree.members().iter().any(|row| row.id.pid != body && row.is_alive())
            {
                pace.pause().await;
            }
        };
        runtime::timeout(scaled(ON_ITS_WAY).min(self.scenario.wait_limit()), called).await;
        self.admit_waiting();
        // Each connection is refused or has begun its run within a limit of its own.
        self.until(|state| {
            let running =
                state.child.is_some() && !state.called_off && !state.has(Step::ClientExit);
            (state.busy <= usize::from(running)).then_some(())
        })
        .await;
        self.look().await;
    }

    /// Ends a run in progress, and waits for its child to be reaped.
    async fn call_off(&self) {
        self.change(|state| state.called_off = true);
        let idle = self.until(|state| (state.busy == 0).then_some(()));
        runtime::timeout(scaled(WIND_DOWN), idle).await;
    }

    async fn conclude(self: &Arc<Self>) {
        let limit = self.scenario.wait_limit().saturating_add(self.delay);
        if self.is_closing() {
            self.admit_waiting();
        } else {
            self.catch_up().await;
            let over = self
                .until(|state| (state.busy == 0 || (self.gated && !state.released)).then_some(()));
            let _waiting = self.scenario.waiting("the attached command to end", self.caller);
            runtime::timeout(limit, over).await;
        }
        self.call_off().await;
        let (run, connections, marked, exited) = {
            let state = self.state();
            let (marked, exited) = (state.has(Step::Marker), state.has(Step::ClientExit));
            (state.run.clone(), state.connections, marked, exited)
        };
        let findings = [self.check_client().err(), self.check_marker(marked)];
        findings.into_iter().flatten().for_each(|(code, failure)| self.find(code, failure));
        if connections == 0 {
            let failure = Error::unproven("the attached command was never run");
            return self.find("never-run", failure);
        }
        let collected = match &run {
            Some(run) if exited => self.was_collected(run).await,
            _ => false,
        };
        // The rest are gaps in the proof, which a finding has explained if there is one.
        if self.state().findings.errors().next().is_some() {
            return;
        }
        let who = run.as_ref().and_then(|run| run.launcher.as_ref()).map(|it| it.label());
        let who = who.unwrap_or("the test".into());
        if self.state().detached {
            let message = format!("the attached command was detached, so {who} cannot collect it");
            self.find("detached", Error::unproven(message));
        } else if !exited {
            let gated = self.gated && !self.state().released;
            let failure = Error::unproven("the attached command had not ended when it was judged");
            let help = if gated { "call `release()`" } else { "wait for the subject first" };
            self.find("unfinished", failure.note("help", help));
        } else if !collected {
            let message = format!(
                "{who} never collected the attached command's exit status, so nothing shows that \
                 it waited"
            );
            self.find("not-collected", Error::unproven(message));
        }
    }

    fn check_marker(&self, created: bool) -> Option<(&'static str, Error)> {
        let file = self.marker.symlink_metadata();
        if !created {
            return file.is_ok().then(|| self.forged());
        }
        let intact = file
            .is_ok_and(|file| file.is_file() && file.len() == self.secret.len() as u64)
            && std::fs::read(&self.marker).is_ok_and(|bytes| bytes == self.secret.as_bytes());
        let failure = || Error::violated("the attached command's marker was changed or removed");
        (!intact).then(|| ("marker-altered", failure()))
    }

    /// Whether the client is gone, and was not left for a warden to collect.
    async fn was_collected(&self, run: &Run) -> bool {
        let is_there = |id: &Id| id.row().is_some();
        let pids: Vec<_> = run.to_collect.iter().map(|id| id.pid).collect();
        let look = || {
            let lives = || run.launcher.as_ref().is_none_or(|it| it.program.is_alive());
            // Each half of the proof needs the launcher's state on its own side of this look.
            let lived = lives();
            let gone = !run.to_collect.iter().any(is_there) && !run.client.is_alive();
            match &run.launcher {
                Some(launcher) if !lived => {
                    launcher.orphaned(&pids, run.relay.arrived()).map(|left| gone && !left)
                }
                // The test's own code has ended, and will collect nothing more.
                None if self.is_closing() => Some(gone),
                _ => (gone && lives()).then_some(true),
            }
        };
        let known = async {
            let mut pace = Pace::up_to(LOOK_EVERY);
            loop {
                match look() {
                    Some(collected) => return collected,
                    None => pace.pause().await,
                }
            }
        };
        let _waiting = self.scenario.waiting("the attached command to be collected", self.caller);
        runtime::timeout(self.scenario.wait_limit(), known).await.unwrap_or(false)
    }
}

impl Fixture for Judge {
    fn kind(&self) -> &'static str {
        "attached_command"
    }

    fn quiesce(&self) -> BoxFuture<'_> {
        Box::pin(async {
            self.0.call_off().await;
            let run = self.0.state().run.clone();
            if let Some(run) = run {
                run.relay.kill().await;
            }
        })
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            self.0.conclude().await;
            self.0.change(|state| state.judged = true);
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let (shared, state) = (&self.0, self.0.state());
        let mut stable = json!({ "name": shared.name });
        if shared.gated {
            stable["gated"] = true.into();
        }
        if !state.steps.is_empty() {
            stable["steps"] = state.steps.iter().map(|(step, _)| step.name()).collect();
        }
        if let Some(status) = state.child_status {
            stable["child"] = text::status(status).into();
        }
        let mut details = stable.clone();
        let time = |(step, at): &(Step, u64)| (step.name(), shared.scenario.seconds(*at));
        details["times"] = state.steps.iter().map(time).collect::<Value>();
        details["command"] = shared.command.clone().into();
        details["sha256"] = shared.sha256.clone().into();
        details["connections"] = state.connections.into();
        details["client_pid"] = json!(state.run.as_ref().map(|run| run.client.pid));
        details["child_pid"] = json!(state.child.map(|child| child.pid));
        state.findings.clone().report(stable, details)
    }
}
