//! Proves that a subject waits for a command that it launched.
//!
//! The proof is causal, not timed. The client cannot exit until the fixture lets it, and the
//! fixture checks the launcher just before it does.

mod admit;
mod judge;
mod run;
mod state;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use harness_base::evidence::{Event, Report};
use harness_base::{Error, ErrorKind, Result, VecSet, caller, debug, lock, runtime, text};
use harness_core::scenario::{Scenario, Slot};

use state::AttachedCore;

const DELAY: Duration = Duration::from_millis(100);
/// More than the last check of the subject can take, whatever limit the test has set for waits.
const LAST_CHECK_LIMIT: Duration = Duration::from_secs(30);
const MAX_DELAY: Duration = Duration::from_secs(600);

/// Describes a command for the subject to run, which shows whether the subject waits for it.
#[derive(Clone, Debug)]
#[must_use = "an attached command does nothing until `start`"]
pub struct AttachedCommand {
    scenario: Scenario,
    delay: Option<Duration>,
    gated: bool,
    marker: Option<PathBuf>,
}

/// An attached command that is ready for its one run. It is judged even if this is dropped.
///
/// [Fake programs](manual/fakes/index.html) is the guide.
///
/// # The run
///
/// The command line starts a *client*, which calls the test. The run then has four steps.
///
/// - `request`: The client sends a random nonce to a Unix socket in a 0700 folder. The kernel names the peer,
///   which must be the client's own executable, in a process that the test owns. The request selects no
///   program, argument or path.
/// - `child-exit`: The test starts a child of its own, which stands for the work. It reaps that child after the
///   delay or the release.
/// - `marker`: The test creates the marker exclusively, with a random secret in it.
/// - `client-exit`: The test checks that the client is alive, that the program of the `Command` that launched
///   it is still running, and that the client still descends from that program. Then it lets the client exit
///   with 0.
///
/// The verdict is `Held` if these steps happened once, both processes are gone, and the program under test
/// collected the client's exit status. No time limit decides it, so a correct program cannot be too quick.
/// Findings are listed in order, and a later success never removes one. A client that is refused, or whose run
/// is cut short, exits with 125.
///
/// # Evidence
///
/// Its stable entry has `"kind": "attached_command"`, `name`, `verdict`, `reasons`, `gated`, the `steps` that
/// happened and the `child`'s status. The full entry adds `command`, `sha256`, `connections`, `client_pid`,
/// `child_pid` and the time of each step. Neither has the secret. The values that it hands out read
/// `[attached-command]`, `[attached-sha256]`, `[attached-nonce]`, `[attached-marker]` and `[attached-secret]`.
///
/// Each step is a named event, such as `attached.marker`. `attached.client-exit` is logged just before the
/// client may exit, so whatever that exit causes comes later. A test's second attached command is called
/// `attached-2`.
///
/// # Limits
///
/// - The launcher is the `Command`'s own program, so run a daemon in the foreground. If the test's own code
///   launches the command, the test is the launcher.
/// - The portable back end cannot always see that a program exited without collecting the client. Use
///   [`gated`](AttachedCommand::gated) there, since a program that does not wait is sure to be caught only if
///   it exits before the release.
/// - Each attached command keeps three file descriptors until the test ends.
/// - `TMPDIR` must be UTF-8.
/// - The client is made as a stub is, and has the same limits.
#[derive(Clone)]
pub struct Attached {
    shared: Arc<AttachedCore>,
    slot: Slot,
}

pub fn attached_command(scenario: &Scenario) -> AttachedCommand {
    AttachedCommand { scenario: scenario.clone(), delay: None, gated: false, marker: None }
}

impl AttachedCommand {
    /// Has the command's work take this long, in place of 100 ms. The most is 10 minutes.
    ///
    /// With [`gated`](Self::gated), the delay follows the release.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay: Some(delay), ..self }
    }

    /// Has the command's work last until [`Attached::release`], and then for any [`delay`](Self::delay).
    pub fn gated(self) -> Self {
        Self { gated: true, ..self }
    }

    /// Has the marker created at `path`, for a subject that looks for it in a place of its own.
    ///
    /// A relative path is under [`dir`](struct.Scenario.html#method.dir). It must be inside the test's own folders, with
    /// nothing there yet. The folders above it are made at the start.
    pub fn marker(self, path: impl AsRef<Path>) -> Self {
        Self { marker: Some(self.scenario.dir().join(path)), ..self }
    }

    /// Makes the command, and listens for its run.
    #[track_caller]
    pub fn start(self) -> impl Future<Output = Result<Attached, Error>> + Send + use<> {
        let (Self { scenario, delay, gated, marker }, caller) = (self, caller());
        runtime::boxed(async move {
            scenario.ensure_unfinished(caller)?;
            let refuse = |why: &dyn fmt::Display| {
                Error::unproven(format!("cannot make an attached command: {why}")).at(caller)
            };
            if let Some(delay) = delay.filter(|delay| *delay > MAX_DELAY) {
                let why = format!("a delay of {} is over 10 minutes", text::duration(delay));
                return Err(refuse(&why).of_kind(ErrorKind::Refused).note("help", "use `gated()`"));
            }
            let delay = delay.unwrap_or(if gated { Duration::ZERO } else { DELAY });
            let marker = marker.map(|path| reserve(&scenario, &path)).transpose();
            let marker = marker.map_err(|why| refuse(&why).of_kind(ErrorKind::Refused))?;
            let shared = AttachedCore::new(&scenario, (delay, gated), marker, caller)
                .map_err(|error| refuse(&error))?;
            let acceptor = admit::listen(&shared).map_err(|error| refuse(&error))?;
            let slot = scenario
                .adopt(Arc::new(judge::AttachedFixture(shared.clone(), acceptor.clone())), caller);
            // What the teardown does is not the subject's doing, so check once more before it.
            let last = shared.clone();
            scenario.within(LAST_CHECK_LIMIT).defer(async move {
                last.catch_up(&acceptor).await;
                Ok(())
            });
            Ok(Attached { shared, slot })
        })
    }
}

/// The markers that the test has chosen.
#[derive(Default)]
struct Markers(Mutex<VecSet<PathBuf>>);

/// Makes the folders for a marker at `path`, and returns its real path.
fn reserve(scenario: &Scenario, path: &Path) -> Result<PathBuf, String> {
    let refuse = |why: &dyn fmt::Display| format!("its marker cannot be {}: {why}", path.display());
    let (folder, name) =
        path.parent().zip(path.file_name()).ok_or_else(|| refuse(&"it has no name"))?;
    let marker = scenario.make_own_folder(folder).map_err(|why| refuse(&why))?.join(name);
    let is_new = lock(&scenario.extension::<Markers>().0).insert(marker.clone());
    match is_new && marker.symlink_metadata().is_err() {
        true => Ok(marker),
        false => Err(refuse(&"that path is taken")),
    }
}

impl Attached {
    /// The command line to give the subject, quoted for a POSIX shell. It needs no environment.
    pub fn shell_command(&self) -> &str {
        &self.shared.command
    }

    /// The SHA-256 of [`shell_command`](Self::shell_command), in lower-case hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.shared.sha256
    }

    /// The socket that the command's client calls.
    pub fn socket_path(&self) -> &Path {
        &self.shared.socket
    }

    /// The file that is created when the work is done, before the command exits.
    pub fn marker_path(&self) -> &Path {
        &self.shared.marker
    }

    /// What the marker will hold: a secret that the subject can learn only by reading it then.
    pub fn marker_contents(&self) -> &str {
        &self.shared.secret
    }

    /// The process that the subject launched, once its request has been accepted.
    pub fn client_pid(&self) -> Option<u32> {
        self.shared.state.lock().run.as_ref().map(|run| run.client.pid as u32)
    }

    /// The fixture's own child, which stands for the work, once it has started.
    pub fn child_pid(&self) -> Option<u32> {
        self.shared.state.lock().child.map(|child| child.pid as u32)
    }

    /// Waits until the subject has run the command and its work has begun.
    ///
    /// It fails at once if the request was refused.
    #[track_caller]
    pub fn wait_for_start(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (shared, caller) = (self.shared.clone(), caller());
        runtime::boxed(async move {
            let started = shared.state.until(|state| match state.child {
                Some(_) => Some(Ok(())),
                None if state.busy > 0 => None,
                None => shared.reporter.findings().errors().next().cloned().map(Err),
            });
            let waited =
                shared.scenario().bounded("the attached command to be run", caller, started);
            waited.await?.map_err(|finding| finding.context("the attached command did not start"))
        })
    }

    /// Lets a gated command's work end. It works once, and only while the child is alive.
    ///
    /// It is the named event `attached.release`, for [`assert_order`](struct.Scenario.html#method.assert_order).
    #[track_caller]
    pub fn release(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (shared, caller) = (self.shared.clone(), caller());
        runtime::boxed(async move {
            // Whatever is already so must be seen before the run can move on.
            shared.check_run().await;
            let refusal = shared.state.update(|state| match state.child {
                _ if !shared.gated => Some("it is not gated"),
                _ if state.released => Some("it has been released already"),
                None => Some("it has not started; call `wait_for_start` first"),
                Some(child) if state.is_lost() || !child.is_alive() => {
                    Some("its child is no longer alive")
                }
                Some(_) => {
                    // On record before the run can see it, so that whatever follows from it is later.
                    shared.scenario().log(Event::new(&shared.name, "release").named("release"));
                    state.released = true;
                    None
                }
            });
            if let Some(why) = refusal {
                let message = format!("cannot release the attached command: {why}");
                return Err(Error::refused(message).at(caller));
            }
            Ok(())
        })
    }

    /// Hands the report to the test to judge. Whatever goes wrong later fails the test.
    ///
    /// A run that can end by itself is waited for. One that is still gated is ended.
    ///
    /// It waits only one second for a client to connect. If the program may have detached the client, call
    /// [`wait_for_start`](Self::wait_for_start) first.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        self.slot.clone().finish()
    }
}

debug!(Attached, |it| "Attached({})", it.shared.name);
