//! The test as libtest sees it: starts a warden, shows the output, and passes on the verdict.

mod page;
pub(super) mod report;
mod test_output;

use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use harness_base::evidence::Artifacts;
#[cfg(feature = "shared")]
use harness_base::protocol::shared::SetUpRequest;
use harness_base::protocol::{self, Outcome, Role, TestSpec, ToBody, ToRunner};
use harness_base::{Error, Secrets, Test, files, scaled, scratch, secret, settings, text};
use harness_sys::{self as sys, Channel, Helper, Root};

#[cfg(feature = "shared")]
use crate::shared::run::{Run, remember_environment};
use crate::{body, snapshot};
use test_output::TestOutput;

pub(crate) fn run(test: &'static Test) {
    secret::leave_to_each_test();
    let outcome = match check_tools(test) {
        Ok(()) => supervise(test),
        Err(outcome) => Ok((*outcome, Secrets::default())),
    };
    let (outcome, secrets) = outcome.unwrap_or_else(|failure| (failure.into(), Secrets::default()));
    if let Some(first) = outcome.failures.first() {
        eprintln!("{}", report::render(test, &outcome, &secrets));
        // Unlike `panic!`, this fails the test without adding a message and a backtrace of ours.
        std::panic::resume_unwind(Box::new(secrets.hide(first.message()).into_owned()));
    }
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

pub(super) fn full_name(test: &Test) -> String {
    format!("{}::{}", test.binary(), test.name())
}

pub(super) fn spec(test: &Test, in_process: bool) -> TestSpec {
    TestSpec {
        test: full_name(test),
        entry: test.entry(),
        timeout: scaled(test.timeout),
        serial: test.serial.map(String::from),
        trace: test.trace && !in_process,
        isolated: test.isolated.is_some(),
        in_process,
        set_up: None,
        artifacts: Artifacts::of(test),
        env: snapshot::environment(test),
        #[cfg(feature = "chaos")]
        trial: None,
    }
}

fn supervise(test: &'static Test) -> Result<(Outcome, Secrets), Error> {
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
    let internal = |error| Error::internal(format!("cannot start the test's warden: {error}"));
    let spec = spec(test, in_process);
    let opened = (!in_process).then(TestOutput::open).transpose().map_err(internal)?;
    let (output, pipes) = opened.map_or_else(Default::default, |(it, pipes)| (it, Some(pipes)));
    let (link, theirs) = Channel::pair().map_err(internal)?;
    let warden = Helper::start(&Role::Warden, &spec.entry, theirs, pipes).map_err(internal)?;
    // A warden that cannot be sent its test has died, which `collect` reports.
    if in_process {
        let (mut ours, theirs) = Channel::pair().map_err(internal)?;
        let _ = link.send_with(&spec, &[theirs.as_raw_fd()]);
        drop(theirs);
        if let Some(ToBody::Setup(setup)) = ours.receive(None) {
            #[cfg(feature = "shared")]
            remember_environment();
            body::adopt_environment(&setup);
            body::run(test, ours, *setup);
        }
    } else {
        let _ = link.send(&spec);
    }
    Ok(collect(test, warden, link, output))
}

/// Waits for the warden's outcome, never for the end of its output, which a survivor could hold.
fn collect(
    test: &'static Test,
    warden: Helper,
    mut link: Channel,
    mut output: TestOutput,
) -> (Outcome, Secrets) {
    let mut folders = Vec::new();
    #[cfg(feature = "shared")]
    let mut set_ups = Vec::new();
    let outcome = loop {
        match link.try_receive() {
            Some(ToRunner::Scratch(scratch)) => {
                static SEARCHED: Once = Once::new();
                SEARCHED.call_once(|| scratch.remove_abandoned());
                folders.extend([scratch.root(), scratch.side()].map(PathBuf::from));
            }
            Some(ToRunner::Secret(secret)) => drop(output.secrets.learn(&secret)),
            #[cfg(feature = "shared")]
            Some(ToRunner::SetUpRequest(request)) => {
                if let (SetUpRequest::Need(set_up), Some(channel)) = (request, link.take_fd()) {
                    set_ups.extend(Run::of_runner().introduce(test, None, set_up, channel));
                }
            }
            #[cfg(not(feature = "shared"))]
            Some(ToRunner::SetUpRequest(_)) => {}
            Some(ToRunner::Outcome(outcome)) => break Some(*outcome),
            None if link.is_closed() => break None,
            // A secret is on the link before the test can print it, and the link is now empty.
            None => {
                output.pass_on();
                output.wait(link.as_fd());
            }
        }
    };
    let outcome = release(test, warden, outcome, &folders);
    output.finish();
    page::complete(test, &outcome, &output);
    (outcome, std::mem::take(&mut output.secrets))
}

/// Has a warden reaped. If it was killed before it had an outcome, this cleans up in its place.
pub(super) fn release(
    test: &Test,
    warden: Helper,
    outcome: Option<Outcome>,
    folders: &[PathBuf],
) -> Outcome {
    if outcome.is_none() {
        end_remains(&warden, folders);
    }
    warden.release();
    outcome.unwrap_or_else(|| {
        let cleanup = match test.isolated {
            Some(_) => "all of the test's processes ended with it",
            None => "its session was ended; a process that had left the session may remain",
        };
        Error::unproven("the test's warden was killed").note("cleanup", cleanup).into()
    })
}

/// Ends what a dead warden left in its session. It is not reaped yet, so that id is still its own.
fn end_remains(warden: &Helper, folders: &[PathBuf]) {
    let deadline = Instant::now() + scaled(protocol::KILL_LIMIT);
    loop {
        let remains = Root::remains(warden.pid());
        if remains.is_empty() || Instant::now() >= deadline {
            break;
        }
        for row in remains {
            let _ = sys::signal(row.id, &[libc::SIGKILL]);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    for folder in folders {
        scratch::remove(folder);
    }
}
