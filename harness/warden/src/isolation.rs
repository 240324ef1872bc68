//! Moves the warden of an isolated test into namespaces of its own, where it is process 1.
//!
//! So the kernel ends the whole test with its warden, and no program of the test can kill or stop
//! that. The process that the runner started stays outside as a stand-in: it passes on SIGTERM, and
//! keeps the runner's link open until the namespaces are empty.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;

use harness_base::protocol::{Outcome, TestSpec};
use harness_base::{Error, files, settings};
use harness_sys::{self as sys, BeforeMain, FileId, Pid, Refusal, Signals, Start};

/// Returns in the new warden, or with the test's outcome if there can be none.
pub(super) fn enter(early: BeforeMain, spec: &TestSpec) -> Result<(), Box<Outcome>> {
    let internal = |error| {
        Box::new(Error::internal(format!("cannot start the test's warden: {error}")).into())
    };
    if sys::may_have_threads() {
        let signals = pose_as_warden().map_err(internal)?;
        if let Start::Started(alone) = sys::start_member(early, (), None).map_err(internal)? {
            stand_in(alone, &signals);
        }
    }
    let signals = pose_as_warden().map_err(internal)?;
    match sys::start_isolated(early).map_err(outcome_of)? {
        Start::ThisProcess(inside) => inside.furnish(&paths_in_use(spec)).map_err(outcome_of),
        Start::Started(warden) => stand_in(warden, &signals),
    }
}

/// The handlers come before the new warden does, since process 1 loses a signal that it has none for.
fn pose_as_warden() -> io::Result<Signals> {
    sys::lead_new_session()?;
    sys::set_name(sys::WARDEN_NAME);
    Signals::install(false)
}

/// Where to make the folders of a test that is isolated, or of a set-up that such a test may use.
/// Nothing that is made in the machine's `/dev/shm` itself would show in both.
pub(super) fn temp_folder(spec: &TestSpec) -> PathBuf {
    let temp = std::env::temp_dir();
    let is_shared_memory =
        || FileId::at(&temp).is_some_and(|it| Some(it) == FileId::at("/dev/shm"));
    if (spec.isolated || spec.set_up.is_some()) && is_shared_memory() {
        return files::common_temp();
    }
    temp
}

fn paths_in_use(spec: &TestSpec) -> Vec<PathBuf> {
    let mut paths = vec![spec.artifacts.usual_folder().to_owned(), std::env::temp_dir()];
    paths.extend(std::env::current_exe());
    paths.extend(std::env::current_dir());
    paths
}

fn stand_in(warden: Pid, signals: &Signals) -> ! {
    let mut has_passed_on = false;
    while let Ok(None) = sys::reap_one() {
        if signals.interrupted() && !has_passed_on {
            sys::kill_child(warden, libc::SIGTERM);
            has_passed_on = true;
        }
        sys::wait_readable(&[signals.as_fd()], None);
        signals.clear();
    }
    sys::exit_now(0)
}

fn outcome_of(Refusal { failure, cause, cure }: Refusal) -> Box<Outcome> {
    let Some(cause) = cause else {
        return Box::new(Error::internal(format!("cannot isolate the test: {failure}")).into());
    };
    if settings::skip_missing() {
        let skipped = Some(format!("it cannot be isolated here: {cause}"));
        return Box::new(Outcome { skipped, ..Outcome::default() });
    }
    let failure = Error::unproven(format!("this test cannot be isolated here: {failure}"))
        .note("cause", cause)
        .note("cure", cure.unwrap_or_default())
        .note("help", "set HARNESS_SKIP_MISSING=1 to skip such tests");
    Box::new(failure.into())
}
