//! What the macros expand into. None of it is public API.

use std::any::Any;
use std::fmt::Debug;
use std::path::PathBuf;
use std::pin::Pin;

use harness_base::{Error, Failure, backtrace};
use harness_core::process::command::note_binary;
use harness_core::scenario::Scenario;

use super::{body, role, runner};

#[cfg(feature = "shared")]
pub use crate::shared::support::*;
pub use harness_base::test::{Ended, Test, TestBody, at};

/// Runs a test as its runner, unless libtest has led a process with another role back here.
pub fn run(test: &'static Test) {
    if let Some((link, setup)) = role::take_body() {
        let own = setup.spec.set_up.map_or(test, role::set_up_at);
        body::run_and_exit(own, link, setup)
    }
    #[cfg(feature = "shared")]
    if let Some((spec, socket)) = role::take_keeper() {
        crate::shared::keeper::run_and_exit(test, spec, socket)
    }
    runner::run(test);
}

/// Runs `others`, which libtest can reach only through `test`, or that test itself if there are none.
pub fn run_with(test: &'static Test, others: &[&'static Test]) {
    if let Some(name) = role::given_test() {
        return run(others.iter().find(|other| runner::full_name(other) == name).unwrap_or(&test));
    }
    let mut failure = None;
    for other in others {
        failure = failure.or(std::panic::catch_unwind(|| runner::run(other)).err());
    }
    match failure {
        Some(failure) => std::panic::resume_unwind(failure),
        None if others.is_empty() => runner::run(test),
        None => {}
    }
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

pub(crate) fn describe(error: &dyn Any, debug: &dyn Debug) -> Error {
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
        note_binary(&scenario, &path, name);
    }
    path
}
