//! Plays the rounds of a soak, and writes down each observation as soon as it is made.

use std::time::Duration;

use harness_base::evidence::{Finding, Reason, Topic};
use harness_base::{
    Error, ErrorKind, FAST, Result, Signal, VecSet, lock, poll_until, runtime, scaled, text,
};
use harness_core::process::command::Process;
use harness_core::process::view::{OwnedProcess, Select};
use harness_core::scenario::rest;
use serde_json::Value;

use super::case::{Bystander, Case, ProcessSet, Try};
use super::{Soak, SoakAction};
use crate::dialogue::{Asker, Dialogue};

const MAX_ROUNDS: usize = 10_000;
/// How long an old host or helper outside the command's tree has to notice the restart and exit.
const LINGER: Duration = Duration::from_secs(5);

/// One of the driver's.
#[derive(Clone, Copy)]
pub(super) enum Method {
    Observe,
    /// With the oldest handle that has not been used.
    Act,
    State,
}

pub(super) enum Reply {
    Observed,
    Acted(SoakAction),
    State(Value),
}

/// From the outside in: whether the call ran out of time, whether it panicked, and what it returned.
type Answer = Result<Result<Result<Reply>, String>, Error>;
type Driver = Asker<(Method, Process), Answer>;

impl Method {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Observe => "the driver's `observe`",
            Self::Act => "the driver's `act`",
            Self::State => "the driver's `state`",
        }
    }
}

impl Soak<'_> {
    pub(super) fn begin(&mut self) -> Dialogue<'_, (Method, Process), Answer> {
        Dialogue::new(|driver| {
            runtime::boxed(async move {
                let obstacle = self.rounds(&driver).await.err();
                lock(&self.log).obstacle = obstacle;
            })
        })
    }

    async fn rounds(&mut self, driver: &Driver) -> Result<(), Finding> {
        let rounds = lock(&self.log).rounds;
        if !(1..=MAX_ROUNDS).contains(&rounds) || self.helpers.iter().any(|(_, count)| *count == 0)
        {
            let message =
                format!("it needs 1 to {MAX_ROUNDS} rounds, and no count of helpers of 0");
            return Err((Reason::Invalid, Error::refused(message)));
        }
        let mut bystanders = Vec::new();
        for (name, select) in &self.bystanders {
            let found = self.scenario.processes().wait_for_at(select.clone(), self.caller).await;
            bystanders.push((name.clone(), found.map_err(|why| (Reason::BystanderMissing, why))?));
        }
        for number in 1..=rounds {
            self.scenario.event("soak", Topic::Other, &format!("round {number}"));
            lock(&self.log).cases.push(Case::default());
            self.round(driver, &bystanders).await?;
            let found = self.note(|case| case.judge(&VecSet::new()));
            if found.iter().any(|(code, _)| *code != Reason::Sampled) {
                break;
            }
        }
        Ok(())
    }

    async fn round(
        &mut self,
        driver: &Driver,
        bystanders: &[(String, OwnedProcess)],
    ) -> Result<(), Finding> {
        let played = self.restart_and_try(driver).await;
        // Also when the round was cut short, since a lost bystander may be the reason.
        let check = |(name, process): &(String, OwnedProcess)| Bystander {
            name: name.clone(),
            process: process.seen(),
            alive: process.state().is_alive(),
        };
        self.note(|case| case.bystanders = Some(bystanders.iter().map(check).collect()));
        played
    }

    async fn restart_and_try(&mut self, driver: &Driver) -> Result<(), Finding> {
        self.ask(driver, Method::Observe).await?;
        let (processes, old) = self.processes().await?;
        self.note(|case| case.old = Some(processes));

        let old_tree = self.app.processes();
        let restarted = self.app.restart(self.signal).await;
        let output = restarted.map_err(|why| (Reason::RestartFailed, why.blame(self.caller)))?;
        if self.signal != Signal::Kill {
            self.note(|case| case.abandoned = output.abandoned().to_vec());
        }
        let remains = old_tree.remains().await;
        self.note(|case| case.old_tree = Some(remains));
        let exits = async {
            for process in &old {
                process.exit().await;
            }
        };
        runtime::timeout(scaled(LINGER).min(self.scenario.wait_limit()), exits).await;
        let alive = old.iter().filter(|process| process.state().is_alive());
        self.note(|case| case.survivors = alive.map(|process| process.seen().id).collect());

        // The fresh handle comes first: a program that numbers its handles from 1 in each start
        // takes the stale one for its own only once it has handed that number out again.
        self.ask(driver, Method::Observe).await?;
        let (processes, _) = self.processes().await?;
        self.note(|case| case.new = Some(processes));
        let state = self.state(driver).await?;
        let state = self.attempt(driver, state, |case| &mut case.stale).await?;
        self.attempt(driver, state, |case| &mut case.fresh).await.map(drop)
    }

    /// Acts through the oldest handle, and returns the state after that.
    async fn attempt(
        &self,
        driver: &Driver,
        before: Value,
        field: fn(&mut Case) -> &mut Option<Try>,
    ) -> Result<Value, Finding> {
        let action = match self.ask(driver, Method::Act).await? {
            Reply::Acted(SoakAction::Refused(why)) => SoakAction::Refused(text::excerpt(&why, 300)),
            Reply::Acted(done) => done,
            _ => unreachable!("`act` gives an action"),
        };
        // An accepted handle is a finding even if the state can no longer be read.
        let tried = Try { action, change: None, is_unread: true };
        self.note(|case| *field(case) = Some(tried.clone()));
        // The program may have answered first, and be acting now.
        rest::after_brief_work(|| self.app.members().unwrap_or_default()).await;
        let after = self.state(driver).await?;
        let short = |state: &Value| text::excerpt(&state.to_string(), 1000);
        let change = (before != after).then(|| [short(&before), short(&after)]);
        self.note(|case| *field(case) = Some(Try { change, is_unread: false, ..tried }));
        Ok(after)
    }

    async fn state(&self, driver: &Driver) -> Result<Value, Finding> {
        match self.ask(driver, Method::State).await? {
            Reply::State(state) => Ok(state),
            _ => unreachable!("`state` gives a state"),
        }
    }

    /// Waits for one call of the driver.
    async fn ask(&self, driver: &Driver, method: Method) -> Result<Reply, Finding> {
        let what = method.words();
        let failure = match driver.ask((method, self.app.clone())).await {
            Ok(Ok(Ok(answer))) => return Ok(answer),
            Ok(Ok(Err(failure))) => {
                Error::unproven(format!("{what} failed")).note("cause", failure.to_string())
            }
            Ok(Err(panic)) => {
                let failure = Error::violated(format!("{what} panicked: {panic}"));
                return Err((Reason::DriverPanicked, failure));
            }
            Err(timeout) => timeout,
        };
        Err((Reason::DriverFailed, failure))
    }

    /// The host and the helpers of the current start.
    async fn processes(&self) -> Result<(ProcessSet, Vec<OwnedProcess>), Finding> {
        let host = match &self.host {
            Some(select) => {
                self.scenario.processes().wait_for_at(select.clone(), self.caller).await
            }
            None => self.app.processes().living().await.and_then(|alive| {
                let program = alive.iter().find(|process| process.pid() == self.app.pid());
                let exited = || Error::violated("it has exited").of_kind(ErrorKind::Exited);
                program.or(alive.first()).cloned().ok_or_else(exited)
            }),
        };
        let mut all = vec![host.map_err(|why| (Reason::HostMissing, why))?];
        for (select, count) in &self.helpers {
            let found = self.find_helpers(select, *count, &all[0]).await;
            all.extend(found.map_err(|why| (Reason::HelperMissing, why))?);
        }
        let helpers = all[1..].iter().map(OwnedProcess::seen).collect();
        Ok((ProcessSet { host: all[0].seen(), helpers }, all))
    }

    async fn find_helpers(
        &self,
        select: &Select,
        count: usize,
        host: &OwnedProcess,
    ) -> Result<Vec<OwnedProcess>, Error> {
        let view = self.scenario.processes();
        let search = poll_until!(
            FAST,
            match view.matching(select).await {
                Ok(mut found) => {
                    found.retain(|process| process != host);
                    (found.len() >= count).then_some(Ok(found))
                }
                failed => Some(failed),
            }
        );
        let what = format!("{} with {select}", text::count(count, "helper"));
        match self.scenario.bounded(&what, self.caller, search).await {
            Ok(found) => found,
            Err(timeout) => Err(timeout.note("alive", view.tree().await.unwrap_or_default())),
        }
    }

    /// Works on the round under way.
    fn note<T>(&self, write: impl FnOnce(&mut Case) -> T) -> T {
        write(lock(&self.log).cases.last_mut().expect("a round is under way"))
    }
}
