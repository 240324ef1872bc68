//! A test's use of a shared set-up: getting its value, and sharing its fate.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use harness_base::evidence::{Findings, Reason, Report, Topic};
use harness_base::protocol::FromBody;
use harness_base::protocol::shared::{Answer, Offer, SetUpRequest, ToKeeper};
use harness_base::secret::{self, Secret};
use harness_base::{
    At, BoxFuture, Caller, Error, Result, Test, Watched, echo, lock, runtime, scaled, text,
};
use harness_core::scenario::{Fixture, Scenario};
use harness_sys::{self as sys, Channel};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::io::unix::AsyncFd;

use super::bridge;
use super::run::{self, Run};
use crate::role;

/// How long its start may take beyond the set-up's own timeout, for the set-ups that it waits for
/// and for the teardown after a failure. Their wardens end all that long before.
const START_LIMIT: Duration = Duration::from_secs(30 * 60);
/// The least time that a set-up which is up may take to answer, however short the timeouts are.
pub(super) const LEAST_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Clients(Vec<Arc<Client>>);

struct Client {
    set_up: &'static Test,
    scenario: Scenario,
    caller: Caller,
    keeper: Mutex<Channel>,
    state: Watched<Heard>,
}

#[derive(Default)]
struct Heard {
    is_up: bool,
    /// Those of other tests. They are learnt only once this test has failed, since its stable
    /// evidence must not depend on which others have run.
    secrets: Vec<Secret>,
    asked: usize,
    answered: usize,
    offer: Option<Box<Offer>>,
    failure: Option<Error>,
    skipped: Option<String>,
    has_ended: bool,
    /// The test's last check has been answered, so what happens later is not its concern.
    is_over: bool,
}

impl Heard {
    fn is_gone(&self) -> bool {
        self.has_ended || self.failure.is_some() || self.skipped.is_some()
    }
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
    client.until_up().await;
    client.check().await;
    let heard = client.state.lock();
    if let Some(reason) = heard.skipped.clone() {
        drop(heard);
        scenario
            .skip(&format_args!("the shared set-up `{}` was skipped: {reason}", set_up.function));
    }
    let ended = heard.has_ended.then(|| run::unusable(set_up, "the run is over").at(caller));
    heard.failure.clone().or(ended).map_or(Ok(()), Err)?;
    let value = heard.offer.as_ref().map(|offer| offer.value.clone()).unwrap_or_default();
    drop(heard);
    // The test may print them from now on.
    scenario.await_warden();
    serde_json::from_str(&value)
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
        client.learn_secrets();
    }
}

pub(super) fn learn(secrets: &[Secret]) {
    secrets.iter().for_each(|it| _ = secret::learn(it));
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
        let answers = sys::readable(keeper.share())?;
        let wanted = role::offset_of(set_up);
        match scenario.is_in_process() {
            true => drop(Run::of_runner().introduce(scenario.test(), None, wanted, theirs)),
            false => scenario
                .send_with(&FromBody::SetUpRequest(SetUpRequest::Need(wanted)), vec![theirs]),
        }
        let client = Arc::new(Self {
            set_up,
            scenario: scenario.clone(),
            caller,
            keeper: Mutex::new(keeper),
            state: Watched::default(),
        });
        // The keeper must have each before the test can give it to a server.
        let told = client.clone();
        secret::listen(move |it| told.tell(&ToKeeper::Secrets(vec![it.clone()])));
        client.tell(&ToKeeper::Secrets(secret::all()));
        scenario.adopt(client.clone(), caller);
        runtime::spawn(client.clone().listen(answers));
        clients.push(client.clone());
        Ok(client)
    }

    fn tell(&self, message: &ToKeeper) {
        let _ = lock(&self.keeper).send(message);
    }

    fn learn_secrets(&self) {
        let secrets = std::mem::take(&mut self.state.lock().secrets);
        learn(&secrets);
    }

    async fn listen(self: Arc<Self>, mut answers: AsyncFd<Channel>) {
        loop {
            match runtime::receive(&mut answers).await {
                Some(Answer::Up) => self.state.update(|it| it.is_up = true),
                Some(Answer::Secrets(secrets)) => self.state.lock().secrets.extend(secrets),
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
        if self.state.lock().offer.is_none() {
            learn(&offer.secrets);
            self.scenario.placeholders().import(std::mem::take(&mut offer.placeholders));
            self.scenario.borrow_folders(offer.scratch.clone());
            let opened = bridge::open(&self.scenario, &offer.addresses, &lock(&self.keeper));
            if let Err(why) = opened {
                return self.fail_alone(run::unusable(self.set_up, why));
            }
            self.scenario.event(self.set_up.function, Topic::Ready, "shared set-up is up");
        }
        echo::write(output);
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
                self.tell(&ToKeeper::Heard);
            }
        });
    }

    /// The same for what is no fault of the set-up's, so that the keeper is not told.
    fn fail_alone(&self, failure: Error) {
        let failure = failure.at(self.caller);
        self.scenario.fail(failure.clone());
        self.state.update(|heard| heard.failure = Some(failure));
    }

    /// Waits for the set-up's function, while the test's own deadline stands still.
    async fn until_up(&self) {
        let _paused = self.scenario.pause_deadline();
        self.scenario.extend_deadline(self.start_limit());
        self.wait(self.start_limit(), &|heard| heard.is_up).await;
    }

    /// Returns once the set-up has been found sound since the call, or has ended.
    async fn check(&self) {
        let number = self.state.update(|heard| {
            heard.asked += 1;
            heard.asked
        });
        self.tell(&ToKeeper::Check);
        self.wait(self.answer_limit(), &|heard| heard.answered >= number).await;
    }

    fn start_limit(&self) -> Duration {
        scaled(self.set_up.timeout.saturating_add(START_LIMIT))
    }

    /// A set-up that gave up would fail all of its tests, however patient they are.
    fn answer_limit(&self) -> Duration {
        match self.scenario.is_shared() {
            true => self.start_limit(),
            false => self.scenario.timeout().max(scaled(LEAST_PATIENCE)),
        }
    }

    async fn wait(&self, limit: Duration, is_done: &(dyn Fn(&Heard) -> bool + Sync)) {
        let done = self.state.until(|heard| (heard.is_gone() || is_done(heard)).then_some(()));
        if runtime::timeout(limit, done).await.is_none() {
            let why = format!("it has not answered in {}", text::duration(limit));
            let help = "if one of its tasks blocks its thread, use `spawn_blocking` there";
            self.fail(run::unusable(self.set_up, why).note("help", help), "");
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
                self.scenario.extend_deadline(self.answer_limit());
                self.check().await;
            }
            self.state.lock().is_over = true;
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let (mut findings, entry) = (Findings::default(), json!({ "name": self.set_up.function }));
        self.state
            .lock()
            .failure
            .iter()
            .for_each(|it| findings.add(Reason::SetUpFailed, it.clone()));
        findings.report(entry.clone(), entry)
    }

    fn diagnostics(&self) -> String {
        self.learn_secrets();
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
