//! A test's use of a shared set-up: getting its value, and sharing its fate.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::io::unix::AsyncFd;

use super::run::{self, Run};
use crate::base::{
    At, BoxFuture, Caller, Error, Result, Test, Watched, echo, lock, runtime, scaled, text,
};
use crate::entry::role;
use crate::evidence::{Findings, Report, Topic};
use crate::protocol::FromBody;
use crate::protocol::shared::{Answer, Errand, Offer, ToKeeper};
use crate::scenario::{Fixture, Scenario};
use crate::sys::{self, Channel};

/// How long an answer may take beyond the set-up's own timeout, for the set-ups that it waits for
/// and for the teardown after a failure. Their wardens end all that long before.
const ANSWER_LIMIT: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
struct Clients(Vec<Arc<Client>>);

struct Client {
    set_up: &'static Test,
    scenario: Scenario,
    caller: Caller,
    keeper: Channel,
    state: Watched<Heard>,
}

#[derive(Default)]
struct Heard {
    asked: usize,
    answered: usize,
    offer: Option<Box<Offer>>,
    failure: Option<Error>,
    skipped: Option<String>,
    has_ended: bool,
    /// The test's last check has been answered, so what happens later is not its concern.
    is_over: bool,
}

/// The value of `set_up`, which is started if it has not been.
pub(crate) async fn value<T: DeserializeOwned>(
    scenario: Scenario,
    set_up: &'static Test,
    caller: Caller,
) -> Result<T, Error> {
    scenario.ensure_unfinished(caller)?;
    let client =
        Client::of(&scenario, set_up, caller).map_err(|it| run::unusable(set_up, it).at(caller))?;
    let _waiting = scenario.waiting(&format!("the shared set-up `{}`", set_up.function), caller);
    let paused = scenario.pause_deadline();
    client.check().await;
    drop(paused);
    let heard = client.state.lock();
    if let Some(reason) = heard.skipped.clone() {
        drop(heard);
        scenario
            .skip(format_args!("the shared set-up `{}` was skipped: {reason}", set_up.function));
    }
    let ended = heard.has_ended.then(|| run::unusable(set_up, "the run is over").at(caller));
    heard.failure.clone().or(ended).map_or(Ok(()), Err)?;
    let value = heard.offer.as_ref().map(|offer| offer.value.clone()).unwrap_or_default();
    drop(heard);
    // The test may print them from now on.
    scenario.await_warden();
    T::deserialize(value)
        .map_err(|error| {
            run::unusable(set_up, format_args!("its value cannot be read back from JSON: {error}"))
        })
        .at(caller)
}

/// Fails the scenario if a set-up that it uses has failed by now.
pub(super) async fn check_all(scenario: &Scenario) {
    let clients = lock(scenario.extension::<Mutex<Clients>>()).0.clone();
    for client in clients {
        client.check().await;
    }
}

impl Client {
    fn of(
        scenario: &Scenario,
        set_up: &'static Test,
        caller: Caller,
    ) -> std::io::Result<Arc<Self>> {
        let Clients(clients) = &mut *lock(scenario.extension());
        if let Some(known) = clients.iter().find(|client| std::ptr::eq(client.set_up, set_up)) {
            return Ok(known.clone());
        }
        let (_core, (keeper, theirs)) = (runtime::core().enter(), Channel::pair()?);
        let (answers, test) = (sys::readable(keeper.share())?, role::entered_test());
        let wanted = sys::distance(test, set_up);
        match scenario.is_in_process() {
            true => drop(Run::of_runner().introduce(test, None, wanted, theirs)),
            false => scenario.send_with(&FromBody::Errand(Errand::Need(wanted)), vec![theirs]),
        }
        let client = Arc::new(Self {
            set_up,
            scenario: scenario.clone(),
            caller,
            keeper,
            state: Watched::default(),
        });
        scenario.adopt(client.clone(), caller);
        tokio::spawn(client.clone().listen(answers));
        clients.push(client.clone());
        Ok(client)
    }

    async fn listen(self: Arc<Self>, mut answers: AsyncFd<Channel>) {
        loop {
            match runtime::receive(&mut answers).await {
                Some(Answer::Sound(offer, output)) => self.take(offer, &output),
                Some(Answer::Failed(failure, output)) => return self.fail(failure, &output),
                Some(Answer::Skipped(reason)) => {
                    return self.state.update(|it| it.skipped = Some(reason));
                }
                Some(Answer::Ended) => return self.state.update(|it| it.has_ended = true),
                None => return self.fail(run::unusable(self.set_up, run::KILLED), ""),
            }
        }
    }

    fn take(&self, mut offer: Box<Offer>, output: &str) {
        offer.secrets.iter().for_each(|secret| _ = crate::base::secret::learn(secret));
        self.scenario.placeholders().import(std::mem::take(&mut offer.placeholders));
        echo::write(output);
        if self.state.lock().offer.is_none() {
            self.scenario.borrow_folders(offer.scratch.clone());
            self.scenario.event(self.set_up.function, Topic::Ready, "shared set-up is up");
        }
        self.state
            .update(|heard| (heard.offer, heard.answered) = (Some(offer), heard.answered + 1));
    }

    /// It fails the test even if that ignores the error.
    fn fail(&self, failure: Error, output: &str) {
        let failure = failure.at(self.caller);
        self.state.update(|heard| {
            if !heard.is_over && heard.failure.is_none() {
                echo::write(output);
                self.scenario.fail(heard.failure.insert(failure).clone());
                let _ = self.keeper.send(&ToKeeper::Heard);
            }
        });
    }

    /// Returns once the set-up has been found sound since the call, or has ended.
    async fn check(&self) {
        let limit = scaled(self.set_up.timeout.saturating_add(ANSWER_LIMIT));
        self.scenario.extend_deadline(limit);
        let number = self.state.update(|heard| {
            heard.asked += 1;
            let _ = self.keeper.send(&ToKeeper::Check);
            heard.asked
        });
        let answer = self.state.until(|heard| {
            let is_gone = heard.has_ended || heard.failure.is_some() || heard.skipped.is_some();
            (is_gone || heard.answered >= number).then_some(())
        });
        if runtime::timeout(limit, answer).await.is_none() {
            let why = format!("it has not answered in {}", text::duration(limit));
            self.fail(run::unusable(self.set_up, why), "");
        }
    }
}

impl Fixture for Client {
    fn kind(&self) -> &'static str {
        "shared"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            // A test that has stopped waiting for the value has not used it.
            if self.state.lock().offer.is_some() {
                self.check().await;
            }
            self.state.lock().is_over = true;
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let (mut findings, entry) = (Findings::default(), json!({ "name": self.set_up.function }));
        self.state.lock().failure.iter().for_each(|it| findings.add("set-up-failed", it.clone()));
        findings.report(entry.clone(), entry)
    }

    fn diagnostics(&self) -> String {
        let heard = self.state.lock();
        let lines = heard
            .offer
            .iter()
            .filter(|_| heard.failure.is_none())
            .flat_map(|it| it.last_lines.lines());
        lines
            .map(|line| format!("[{}] {}\n", self.set_up.function, text::printable(line)))
            .collect()
    }
}
