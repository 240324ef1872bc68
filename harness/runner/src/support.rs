//! What the macros expand into. None of it is public API.

use std::any::Any;
use std::fmt::Debug;
use std::path::PathBuf;
use std::pin::Pin;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::shared::{client, host, keeper};
use super::{body, role, runner};
use crate::base::{Error, Failure, backtrace, caller};
use crate::scenario::Scenario;
use crate::sys;

pub use crate::base::test::{Ended, Test, TestBody, at};

/// Runs a test as its runner, unless libtest has led a process with another role back here.
pub fn run(test: &'static Test) {
    if let Some((link, setup)) = role::take_body() {
        role::enter(test);
        let own = setup.spec.set_up.map_or(test, |set_up| sys::at_distance(test, set_up));
        body::run_and_exit(own, link, setup)
    } else if let Some(charge) = role::take_charge() {
        keeper::run_and_exit(test, charge)
    }
    runner::run(test);
}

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
    async move { host::serve(crate::scenario::default(), name, value?, caller).await }
}

/// A test's call of a set-up.
#[track_caller]
pub fn shared<T: DeserializeOwned>(
    scenario: &Scenario,
    set_up: &'static Test,
) -> impl Future<Output = Result<T, Error>> + Send + use<T> {
    client::value(scenario.clone(), set_up, caller())
}

/// What a test may return.
#[diagnostic::on_unimplemented(
    message = "a `#[harness::e2e]` test cannot return `{Self}`",
    label = "return `()`, `harness::Result`, or any `Result<(), E>` where `E: Debug`"
)]
pub trait TestResult {
    /// Turns an error into a failure of the test.
    fn ended(self) -> Ended;
}

impl TestResult for () {
    fn ended(self) -> Ended {
        Ok(())
    }
}

impl<T: TestResult, E: Debug + 'static> TestResult for Result<T, E> {
    fn ended(self) -> Ended {
        self.map_err(|error| describe(&error, &error))?.ended()
    }
}

/// Awaits an async test. It is compiled once for each type of result, and not once for each test.
pub fn ended<R: TestResult + 'static>(
    test: Pin<Box<dyn Future<Output = R>>>,
) -> Pin<Box<dyn Future<Output = Ended>>> {
    Box::pin(async { test.await.ended() })
}

fn describe(error: &dyn Any, debug: &dyn Debug) -> Error {
    let ours = error.downcast_ref::<Failure>().map(|failure| &failure.0).or(error.downcast_ref());
    ours.cloned().unwrap_or_else(|| Error::violated(backtrace::trim(&format!("{debug:?}"))))
}

/// Finds the binary for `bin!`.
pub fn bin(name: &str, built: &str) -> PathBuf {
    let variables = [
        format!("NEXTEST_BIN_EXE_{name}"),
        format!("NEXTEST_BIN_EXE_{}", name.replace('-', "_")),
        format!("CARGO_BIN_EXE_{name}"),
    ];
    let announced = variables.iter().filter_map(std::env::var_os).map(PathBuf::from);
    let moved_with_us =
        std::env::current_exe().ok().and_then(|exe| Some(exe.parent()?.parent()?.join(name)));
    let path =
        announced.chain(moved_with_us).find(|path| path.is_file()).unwrap_or_else(|| built.into());
    if let Some(scenario) = Scenario::current() {
        scenario.note_binary(&path, name);
    }
    path
}
