//! The test as libtest sees it: has it run, shows the output, and passes on the verdict.

mod attempt;
mod index;
mod page;
#[cfg(feature = "rng")]
mod progress;
pub(super) mod report;
#[cfg(feature = "rng")]
pub(super) mod seeds;
#[cfg(feature = "chaos")]
mod shrink;
mod test_output;

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use harness_base::protocol::Outcome;
use harness_base::{Error, Test, files, secret, settings, text};
use harness_sys as sys;

use attempt::Attempt;
pub(super) use attempt::full_name;
#[cfg(feature = "shared")]
pub(super) use attempt::{release, spec};

pub(crate) fn run(test: &'static Test) {
    secret::leave_to_each_test();
    index::note_test(test);
    let Attempt { outcome, mut output, .. } = match check_tools(test) {
        Ok(()) => carry_out(test).unwrap_or_else(|failure| Attempt::unbegun(failure.into())),
        Err(outcome) => Attempt::unbegun(*outcome),
    };
    output.finish();
    page::complete(test, &outcome, &output);
    let secrets = std::mem::take(&mut output.secrets);
    drop(output);
    if let Some(first) = outcome.failures.first() {
        index::note_failure(test, &outcome, &secrets);
        eprintln!("{}", report::render(test, &outcome, &secrets));
        #[cfg(feature = "chaos")]
        shrink::follow_up(test, &outcome, &secrets);
        // Unlike `panic!`, this fails the test without adding a message and a backtrace of ours.
        std::panic::resume_unwind(Box::new(secrets.hide(first.message()).into_owned()));
    }
    index::note_test(test);
    let (name, kept) = (test.name(), || report::file_notes(test, &outcome));
    let notice = match &outcome.skipped {
        Some(reason) => {
            format!("SKIPPED {name}: {}{}", text::printable(&secrets.hide(reason)), kept())
        }
        None if outcome.kept.is_some() => format!("{name} passed{}", kept()),
        None => return,
    };
    // Past libtest's capture, which would hide it from a passing test.
    let _ = writeln!(io::stderr(), "{notice}");
}

/// The outcome of a test that requires a program which is missing.
pub(super) fn check_tools(test: &Test) -> Result<(), Box<Outcome>> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let missing = test.requires.iter().find(|tool| files::which(tool.as_ref(), &path).is_none());
    let Some(tool) = missing else { return Ok(()) };
    Err(Box::new(match settings::skip_missing() {
        true => Outcome { skipped: Some(format!("`{tool}` is not on PATH")), ..Outcome::default() },
        false => Error::unproven(format!("this test requires `{tool}`, which is not on PATH"))
            .note("help", "install it, or set HARNESS_SKIP_MISSING=1 to skip such tests")
            .into(),
    }))
}

/// Runs the test as often as the settings ask, and returns the run to report.
fn carry_out(test: &'static Test) -> Result<Attempt, Error> {
    check_settings(test)?;
    #[cfg(feature = "chaos")]
    shrink::check()?;
    #[cfg(feature = "rng")]
    if let Some(last) = seeds::sweep(test)? {
        return Ok(last);
    }
    #[cfg(feature = "chaos")]
    if let Some(last) = shrink::provoke(test) {
        return Ok(last);
    }
    Ok(Attempt::run(test, &attempt::spec(test, settings::in_process())))
}

fn check_settings(test: &Test) -> Result<(), Error> {
    static RAN_IN_PROCESS: AtomicBool = AtomicBool::new(false);
    settings::check().map_err(Error::unproven)?;
    if sys::has_missed_role() {
        return Err(Error::internal(
            "its constructor did not run before `main`; did the linker drop it?",
        ));
    }
    let in_process = settings::in_process();
    if in_process && test.isolated.is_some() {
        let failure = Error::unproven("HARNESS_IN_PROCESS=1 cannot run an isolated test");
        return Err(failure
            .note("why", "the runner cannot move into namespaces, since it has threads")
            .note("help", "attach the debugger to `harness-body`, or take out `isolated`"));
    }
    if in_process && RAN_IN_PROCESS.swap(true, Ordering::SeqCst) {
        return Err(Error::unproven(
            "HARNESS_IN_PROCESS=1 runs one test; choose it with `--exact`",
        ));
    }
    Ok(())
}
