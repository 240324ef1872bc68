//! A shared set-up's body, once its function has returned: it answers for its health until the end.

use std::time::Duration;

use serde::Serialize;

use super::client;
use crate::base::test::Ended;
use crate::base::{Error, SLOW, runtime, scaled, secret};
use crate::protocol::FromBody;
use crate::protocol::shared::{CheckYourself, Errand, Offer};
use crate::scenario::Scenario;
use crate::sys::{self, Channel};

/// Returns when the run is over, or when something has gone wrong. The teardown then says what.
pub(crate) fn serve(
    scenario: Scenario,
    name: &'static str,
    value: impl Serialize,
) -> impl Future<Output = Ended> {
    let value = serde_json::to_value(value)
        .map_err(|error| Error::unproven(format!("its value cannot be turned into JSON: {error}")));
    async move {
        let value = value?;
        if !is_sound(&scenario).await {
            return Ok(());
        }
        let open = || {
            let (_core, (ours, theirs)) = (runtime::core().enter(), Channel::pair()?);
            std::io::Result::Ok((sys::readable(ours)?, theirs))
        };
        let (mut keeper, theirs) =
            open().map_err(|error| Error::internal(format!("cannot reach the tests: {error}")))?;
        let _timeless = scenario.pause_deadline();
        scenario.extend_deadline(scaled(Duration::MAX));
        scenario.send_with(&FromBody::Errand(Errand::Serve), vec![theirs]);
        loop {
            match runtime::timeout(2 * SLOW, runtime::receive(&mut keeper)).await {
                None if !has_failed(&scenario) => {}
                Some(Some(CheckYourself)) if is_sound(&scenario).await => {
                    let last_lines =
                        scenario.commands().last_lines().into_iter().map(|it| it.1).collect();
                    let placeholders = scenario.placeholders().export(name);
                    let (value, scratch, secrets) =
                        (value.clone(), scenario.scratch().clone(), secret::all());
                    let offer = Offer { value, scratch, placeholders, secrets, last_lines };
                    let sent = keeper.get_ref().send(&offer);
                    sent.map_err(|error| {
                        Error::unproven(format!("cannot hand out its value: {error}"))
                    })?;
                }
                _ => return Ok(()),
            }
        }
    }
}

fn has_failed(scenario: &Scenario) -> bool {
    scenario.has_failed() || scenario.has_bad_ending()
}

/// Whether all is well, counting everything that has happened by the time of the call.
async fn is_sound(scenario: &Scenario) -> bool {
    client::check_all(scenario).await;
    scenario.catch_up_with_programs().await;
    !has_failed(scenario) && !scenario.has_findings()
}
