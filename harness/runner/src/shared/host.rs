//! A shared set-up's body, once its function has returned: it answers for its health until the end.

use std::sync::Arc;
use std::time::Duration;

use harness_base::protocol::FromBody;
use harness_base::protocol::shared::{Offer, SetUpRequest, ToHost};
use harness_base::test::Ended;
use harness_base::{Caller, Error, SLOW, Watched, runtime, scaled, secret};
use harness_core::process::command::{self, Commands, Endings};
use harness_core::scenario::Scenario;
use harness_sys::{self as sys, Channel};
use serde::Serialize;
use tokio::io::unix::AsyncFd;

use super::{bridge, client, value};

/// How often its thread shows the warden that it is not blocked.
const BEAT: Duration = Duration::from_millis(250);

/// What the keeper wants.
#[derive(Default)]
struct Wanted {
    check: bool,
    end: bool,
}

/// Returns when the run is over, or when something has gone wrong. The teardown then says what.
pub(crate) fn serve(
    scenario: Scenario,
    name: &'static str,
    value: impl Serialize,
    caller: Caller,
) -> impl Future<Output = Ended> {
    let value = value::encode(&value);
    async move {
        let value = value.map_err(|error| {
            Error::unproven(format!("its value cannot be turned into JSON: {error}"))
        })?;
        let _timeless = scenario.pause_deadline();
        let thread = "a task of the set-up to stop blocking its thread; use `spawn_blocking` there";
        let _waiting = scenario.waiting(thread, caller);
        runtime::race(beat(&scenario), answer(&scenario, name, value)).await
    }
}

/// Keeps the warden's deadline one timeout away, for as long as it is polled.
async fn beat(scenario: &Scenario) -> Ended {
    loop {
        let patience = scenario.timeout().max(scaled(client::LEAST_PATIENCE));
        scenario.send(&FromBody::ExtendDeadline(patience));
        runtime::sleep(BEAT).await;
    }
}

async fn answer(scenario: &Scenario, name: &str, value: String) -> Ended {
    // What comes later depends on the tests that have run, so it must not shape a test's evidence.
    let (secrets, placeholders) = (secret::all(), scenario.placeholders().export(name));
    let (scratch, addresses) = (scenario.scratch().clone(), bridge::addresses(scenario));
    let mut offer =
        Offer { value, scratch, addresses, placeholders, secrets, last_lines: String::new() };
    command::judge_unread(scenario);
    if !is_sound(scenario).await {
        return Ok(());
    }
    let wanted = Arc::new(Watched::<Wanted>::default());
    let open = || {
        let (_core, (ours, theirs)) = (runtime::core().enter(), Channel::pair()?);
        runtime::spawn(listen(sys::readable(ours.share())?, wanted.clone()));
        std::io::Result::Ok((ours, theirs))
    };
    let (keeper, theirs) =
        open().map_err(|error| Error::internal(format!("cannot reach the tests: {error}")))?;
    scenario.send_with(&FromBody::SetUpRequest(SetUpRequest::Serve), vec![theirs]);
    loop {
        let next = wanted.until(|it| (it.check || it.end).then_some(it.end));
        match runtime::timeout(2 * SLOW, next).await {
            None if !has_failed(scenario) => {}
            Some(false) if is_sound(scenario).await => {
                wanted.lock().check = false;
                offer.last_lines =
                    Commands::of(scenario).last_lines().into_iter().map(|it| it.1).collect();
                // The keeper must have their secrets first.
                scenario.warden_is_done().await;
                keeper.send(&offer).map_err(|error| {
                    Error::unproven(format!("cannot hand out its value: {error}"))
                })?;
            }
            _ => return Ok(()),
        }
    }
}

/// Not on the set-up's own thread, so that it learns secrets when that is blocked or in the teardown.
async fn listen(mut keeper: AsyncFd<Channel>, wanted: Arc<Watched<Wanted>>) {
    while let Some(message) = runtime::receive(&mut keeper).await {
        match message {
            ToHost::Check => wanted.update(|it| it.check = true),
            ToHost::Secrets(secrets) => client::learn(&secrets),
        }
    }
    wanted.update(|it| it.end = true);
}

fn has_failed(scenario: &Scenario) -> bool {
    scenario.has_failed() || Endings::of(scenario).has_bad_one()
}

/// Whether all is well, counting everything that has happened by the time of the call.
async fn is_sound(scenario: &Scenario) -> bool {
    client::check_all(scenario).await;
    command::stopping::catch_up(scenario).await;
    !has_failed(scenario) && !scenario.has_findings()
}
