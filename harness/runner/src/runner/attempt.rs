//! One run of a test, under a warden of its own.

use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::sync::Once;
use std::time::{Duration, Instant};

use harness_base::evidence::Artifacts;
#[cfg(feature = "shared")]
use harness_base::protocol::shared::SetUpRequest;
use harness_base::protocol::{self, Outcome, Role, TestSpec, ToBody, ToRunner};
use harness_base::{Error, Test, scaled, scratch};
use harness_sys::{self as sys, Channel, Helper, Root};

use super::test_output::TestOutput;
#[cfg(feature = "shared")]
use crate::shared::run::{Run, remember_environment};
use crate::{body, snapshot};

/// A run that is over. Unless its output was shown as it came, none has been shown yet.
#[derive(Default)]
pub(super) struct Attempt {
    pub(super) outcome: Outcome,
    pub(super) output: TestOutput,
    /// Its scratch folders.
    #[cfg(feature = "rng")]
    folders: Vec<PathBuf>,
}

impl Attempt {
    pub(super) fn run(test: &'static Test, spec: &TestSpec) -> Self {
        supervise(test, spec).unwrap_or_else(|failure| Self::unbegun(failure.into()))
    }

    pub(super) fn unbegun(outcome: Outcome) -> Self {
        Self { outcome, ..Self::default() }
    }

    /// For a run that nobody will hear of: it must not leave what `HARNESS_KEEP` has kept.
    #[cfg(feature = "rng")]
    pub(super) fn discard(mut self) -> Outcome {
        self.output.discard();
        if self.outcome.kept.is_some() {
            for folder in &self.folders {
                scratch::remove(folder);
            }
        }
        self.outcome
    }
}

pub(crate) fn full_name(test: &Test) -> String {
    format!("{}::{}", test.binary(), test.name())
}

pub(crate) fn spec(test: &Test, in_process: bool) -> TestSpec {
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

/// The spec of one of a test's many runs. None of those may store a snapshot or rewrite a script,
/// since the next would then be compared with that.
#[cfg(feature = "rng")]
pub(super) fn repeated_spec(test: &Test, seed: Option<u64>) -> TestSpec {
    let mut spec = spec(test, false);
    let mut set = |name: &str, value: &str| spec.env.push((name.into(), value.into()));
    set("INSTA_UPDATE", "no");
    set("INSTA_FORCE_PASS", "0");
    set("HARNESS_UPDATE", "0");
    if let Some(seed) = seed {
        set("HARNESS_SEED", &seed.to_string());
    }
    spec
}

fn supervise(test: &'static Test, spec: &TestSpec) -> Result<Attempt, Error> {
    let internal = |error| Error::internal(format!("cannot start the test's warden: {error}"));
    let in_process = spec.in_process;
    let opened = (!in_process).then(TestOutput::open).transpose().map_err(internal)?;
    let (output, pipes) = opened.map_or_else(Default::default, |(it, pipes)| (it, Some(pipes)));
    let (link, theirs) = Channel::pair().map_err(internal)?;
    let warden = Helper::start(&Role::Warden, &spec.entry, theirs, pipes).map_err(internal)?;
    // A warden that cannot be sent its test has died, which `collect` reports.
    if in_process {
        let (mut ours, theirs) = Channel::pair().map_err(internal)?;
        let _ = link.send_with(spec, &[theirs.as_raw_fd()]);
        drop(theirs);
        if let Some(ToBody::Setup(setup)) = ours.receive(None) {
            #[cfg(feature = "shared")]
            remember_environment();
            body::adopt_environment(&setup);
            body::run(test, ours, *setup);
        }
    } else {
        let _ = link.send(spec);
    }
    Ok(collect(test, warden, link, output))
}

/// Waits for the warden's outcome, never for the end of its output, which a survivor could hold.
fn collect(
    test: &'static Test,
    warden: Helper,
    mut link: Channel,
    mut output: TestOutput,
) -> Attempt {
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
    Attempt {
        outcome,
        output,
        #[cfg(feature = "rng")]
        folders,
    }
}

/// Has a warden reaped. If it was killed before it had an outcome, this cleans up in its place.
pub(crate) fn release(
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
