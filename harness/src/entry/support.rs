//! What the macros expand into. None of it is public API.

use std::any::Any;
use std::fmt::Debug;
use std::path::PathBuf;

use super::{body, role, runner};
use crate::base::{Error, Failure, backtrace};
use crate::scenario::Scenario;

pub use harness_macros::e2e_case;
pub use {insta, rstest};

pub use crate::base::test::{Ended, Test, TestBody, at};

/// Runs a test: as its runner, or as its body when libtest has led the forked body back here.
pub fn run(test: &'static Test) {
    match role::take_body() {
        Some((link, setup)) => body::run_and_exit(test, link, setup),
        None => runner::run(test),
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

fn describe(error: &dyn Any, debug: &dyn Debug) -> Error {
    let ours = error.downcast_ref::<Failure>().map(|failure| &failure.0).or(error.downcast_ref());
    ours.cloned().unwrap_or_else(|| Error::violated(backtrace::trim(&format!("{debug:?}"))))
}

/// Finds the binary for [`bin!`](crate::bin).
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
        scenario.placeholders().path(&path, &format!("bin:{name}"));
    }
    path
}
