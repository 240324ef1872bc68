//! The one run: the child, then the marker, and only then the client's exit.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use harness_base::evidence::{Finding, Reason};
use harness_base::{Error, SLOW, Signal, poll_until, runtime, scaled, text};
use harness_core::process::command::{Process, owner};
use harness_sys::{self as sys, Id};

use super::state::{AttachedCore, Run, Step};
use crate::relay::{Relay, Stream};

/// What the client exits with when the run did not reach its end.
const FAILED: i32 = 125;
/// How long a check waits for the client to show that it lives.
const ANSWER: Duration = Duration::from_secs(2);

pub(super) fn client_killed() -> Finding {
    (
        Reason::ClientKilled,
        Error::violated("the attached command was killed before its work was done"),
    )
}

pub(super) async fn run(shared: &AttachedCore, relay: Relay) {
    let (scenario, client) = (shared.scenario(), relay.peer());
    let line = scenario.lineage(client).unwrap_or_default();
    let launcher = owner::command_of(scenario, client).await;
    let program = launcher.as_ref().map(|launcher| launcher.program);
    let is_wrapper = |id: &Id| {
        matches!(&sys::arguments(id.pid)[..], [.., flag, script]
            if *script == *shared.command && flag.to_string_lossy().starts_with('-'))
    };
    let mut to_collect = Vec::new();
    if Some(client) != program {
        to_collect.push(client);
        for row in line.get(1..).unwrap_or_default() {
            if Some(row.id) == program || !is_wrapper(&row.id) {
                break;
            }
            to_collect.push(row.id);
        }
    }
    let run = Run { relay: relay.clone(), client, launcher, to_collect };
    shared.state.update(|state| state.run = Some(Arc::new(run)));
    shared.step(Step::Request, relay.arrived());
    shared.check_run().await;

    let mut child = None;
    let interrupted = poll_until!(SLOW, {
        shared.check_run().await;
        (shared.state.lock().is_lost() || shared.scenario().is_closing() || relay.is_gone())
            .then_some(Ok(false))
    });
    // Starting is not interrupted, so that the child is always ours to reap.
    let done = match start_child(shared).await {
        Ok(started) => {
            runtime::race(interrupted, work(shared, &relay, child.insert(started))).await
        }
        Err(failure) => Err((Reason::HarnessFault, failure)),
    };
    shared.check_run().await;
    match done {
        Ok(true) if !shared.state.lock().is_lost() && !shared.scenario().is_closing() => {
            // On record before it can have any effect, so whatever follows from it is later.
            shared.step(Step::ClientExit, sys::now());
            return relay.exit(0);
        }
        Err(finding) if !shared.scenario().is_closing() => shared.report(finding),
        _ => {}
    }
    shared.state.update(|state| state.cancelled = true);
    let run = shared.state.lock().run.clone().filter(|_| shared.scenario().is_closing());
    if let Some(run) = run
        && let Some(launcher) = &run.launcher
    {
        launcher.excuse_exit();
    }
    relay.exit(FAILED);
    if let Some(child) = child {
        let _ = child.stop().await;
    }
}

/// The child ends at the first line, or the end, of an input that only the fixture holds.
async fn start_child(shared: &AttachedCore) -> Result<Process, Error> {
    let shell = shared.scenario().command("/bin/sh").args(["-c", "read line"]).current_dir("/");
    let shell = shell.name(&format!("{} child", shared.name)).stop_signal(Signal::Kill);
    let child = shell.unlisted().start().await?;
    let id = Id::of(child.pid() as sys::Pid);
    shared.state.update(|state| state.child = Some(id));
    Ok(child)
}

/// True if all is done but the client's exit, and the client is there to make it.
async fn work(shared: &AttachedCore, relay: &Relay, child: &Process) -> Result<bool, Finding> {
    let mut alive_at = sys::now();
    let end_child = async {
        shared.state.until(|state| (state.released || !shared.gated).then_some(())).await;
        shared.scenario().delay(shared.delay).await;
        alive_at = sys::now();
        let _ = child.write_stdin("\n").await;
        std::future::pending().await
    };
    let exit = async { child.wait().await.map_err(|lost| (Reason::HarnessFault, lost)) };
    let output = runtime::race(exit, end_child).await?;
    let status = output.status().into_raw();
    if status != 0 {
        if !shared.scenario().is_closing() {
            shared.state.update(|state| state.child_status = Some(status));
        }
        let message = format!("the attached command's child {}", text::ending(status));
        return Err((Reason::ChildFailed, Error::unproven(message)));
    }
    shared.state.update(|state| state.child_status = Some(status));
    shared.step(Step::ChildExit, alive_at);

    let before = sys::now();
    // The subject may have put a link to anywhere in the place of a folder.
    let folder = shared.marker.parent().unwrap_or(&shared.marker);
    let created = folder.canonicalize().and_then(|real| match real == folder {
        true => File::options().write(true).create_new(true).mode(0o600).open(&shared.marker),
        false => Err(io::Error::new(io::ErrorKind::NotADirectory, "it has become a link")),
    });
    let written = created.and_then(|mut file| file.write_all(shared.secret.as_bytes()));
    written.and_then(|()| shared.scenario().share_with_subject(&shared.marker)).map_err(
        |error| match error.kind() {
            io::ErrorKind::AlreadyExists => shared.forged(),
            io::ErrorKind::NotFound
            | io::ErrorKind::NotADirectory
            | io::ErrorKind::PermissionDenied => {
                let message =
                    format!("the folder of the attached command's marker is unusable: {error}");
                (Reason::MarkerAltered, Error::violated(message))
            }
            _ => (
                Reason::HarnessFault,
                Error::internal(format!("cannot create the marker: {error}")),
            ),
        },
    )?;
    shared.step(Step::Marker, before);

    Ok(answers(relay).await)
}

/// Whether the client lives. One with SIGKILL pending still looks alive, but it cannot answer.
async fn answers(client: &Relay) -> bool {
    client.write(Stream::Stdout, &[]).await.is_ok()
}

impl AttachedCore {
    /// Reports a run in progress whose client or launcher is not where it should be.
    pub(super) async fn check_run(&self) {
        let in_progress = || {
            let state = self.state.lock();
            state.run.clone().filter(|_| !state.is_lost() && !state.has(Step::ClientExit))
        };
        let Some(run) = in_progress() else { return };
        let line = self.scenario().lineage(run.client);
        let body = std::process::id() as sys::Pid;
        let top = run.launcher.as_ref().map(|launcher| launcher.program);
        let attached = line.is_some_and(|line| {
            line.iter().any(|row| top.map_or(row.parent == body, |top| row.id == top))
        });
        // A process hands its children on just before it counts as dead, so ask in that order.
        let exited = run.launcher.as_ref().filter(|launcher| !launcher.program.is_alive());
        // A client that is stopped does not answer either.
        let killed = runtime::timeout(scaled(ANSWER), answers(&run.relay)).await == Some(false);
        // Only now is it known that all of that was seen before the run, or the test, was ended.
        if in_progress().is_none() || self.scenario().is_closing() {
            return;
        }
        if killed {
            self.report(client_killed());
        } else if let Some(launcher) = exited {
            let message =
                format!("{} exited while the attached command was still running", launcher.label());
            self.report((Reason::LauncherExited, Error::violated(message)));
        } else if !attached {
            self.state.update(|state| state.detached = true);
        }
    }

    pub(super) fn forged(&self) -> Finding {
        let failure = Error::violated("the attached command's marker was created by someone else");
        (Reason::MarkerForged, failure.note("file", self.marker.display().to_string()))
    }
}
