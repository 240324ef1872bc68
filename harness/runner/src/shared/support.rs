//! What `#[harness::shared]` expands into.

use std::fmt::Debug;

use harness_base::{Error, caller};
use harness_core::scenario::Scenario;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{client, host};
use crate::support::{Ended, Test, describe};

/// What a shared set-up may return.
#[diagnostic::on_unimplemented(
    message = "a `#[harness::shared]` set-up cannot return `{Self}`",
    label = "return `harness::Result<T>`, or any `Result<T, E>` where `E: Debug`"
)]
pub trait SetUpResult {
    /// What each test gets.
    type Value;

    /// Turns an error into a failure of the set-up.
    fn value(self) -> Result<Self::Value, Error>;
}

impl<T, E: Debug + 'static> SetUpResult for Result<T, E> {
    type Value = T;

    fn value(self) -> Result<T, Error> {
        self.map_err(|error| describe(&error, &error))
    }
}

/// The rest of a set-up's body, after its function.
#[track_caller]
pub fn serve(
    name: &'static str,
    returned: impl SetUpResult<Value: Serialize>,
) -> impl Future<Output = Ended> {
    let (value, caller) = (returned.value(), caller());
    async move { host::serve(harness_core::scenario::default(), name, value?, caller).await }
}

/// A test's call of a set-up.
#[track_caller]
pub fn shared<T: DeserializeOwned>(
    scenario: &Scenario,
    set_up: &'static Test,
) -> impl Future<Output = Result<T, Error>> + Send + use<T> {
    client::value(scenario.clone(), set_up, caller())
}
