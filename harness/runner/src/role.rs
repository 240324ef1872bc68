//! Decides, before `main`, what this run of the test binary is for.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Mutex, OnceLock};

use nix::sys::stat::{Mode, umask};

use crate::base::{Test, lock};
use crate::protocol::shared::Charge;
use crate::protocol::{self, Setup};
use crate::roles::{fork_server, warden};
use crate::sys::{self, Channel};

/// What a forked body carries through `main` and libtest to its test, and its real stdout.
static BODY: Mutex<Option<(Channel, Setup, Option<OwnedFd>)>> = Mutex::new(None);

/// What a keeper carries there.
static KEEPER: Mutex<Option<Charge>> = Mutex::new(None);
/// The test to which libtest has led this process, if it runs only one.
static ENTERED: OnceLock<&'static Test> = OnceLock::new();

sys::constructor!(assume);

/// Returns only in a process that should go on to `main`: the runner, a body or a keeper.
fn assume(early: sys::BeforeMain, arguments: sys::Arguments) {
    let Some(role) = std::env::var_os(protocol::ROLE) else {
        #[cfg(feature = "shared")]
        super::shared::nextest::attend();
        return;
    };
    sys::remove_env(early, protocol::ROLE);
    // Neither may differ from one developer's shell to the next.
    sys::seal_inherited(early);
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    // A fork would lack a thread that an earlier constructor has started.
    let has_threads = sys::own_threads() > 1;
    if role == protocol::FORK_SERVER {
        fork_server::serve(early);
    } else if let Some(setup) = role.to_str().and_then(|it| it.strip_prefix(protocol::BODY)) {
        let (Ok(link), Ok(setup)) = (warden::take_stdin(), serde_json::from_str(setup)) else {
            sys::exit_now(1)
        };
        return become_body(link, setup);
    } else if let Some(charge) = role.to_str().and_then(|it| it.strip_prefix(protocol::KEEPER)) {
        // Out of reach of the signals that end one test's process group.
        let (Ok(charge), Ok(())) = (serde_json::from_str(charge), sys::lead_new_session()) else {
            sys::exit_now(1)
        };
        sys::set_name("harness-keeper");
        *lock(&KEEPER) = Some(charge);
        return;
    }
    let (link, setup) = warden::run(early);
    if has_threads {
        eprintln!("harness: cannot execute the test's process: {:?}", execute_body(&link, &setup));
        sys::exit_now(1);
    } else if sys::Arguments::CAN_CHANGE {
        arguments.set_first(setup.spec.entry.clone());
    }
    become_body(link, setup);
}

/// Returns only if it fails.
fn execute_body(link: &Channel, setup: &Setup) -> io::Result<()> {
    let role = format!("{}{}", protocol::BODY, serde_json::to_string(setup)?);
    Err(this_binary(&role, &setup.spec.entry, link.as_fd().try_clone_to_owned()?)?.exec())
}

fn become_body(link: Channel, setup: Setup) {
    sys::set_name("harness-body");
    crate::entry::body::adopt_environment(&setup);
    *lock(&BODY) = Some((link, setup, mute_stdout().ok()));
}

/// Hides libtest's "running 1 test", and returns the real stdout.
fn mute_stdout() -> io::Result<OwnedFd> {
    let stdout = io::stdout().as_fd().try_clone_to_owned()?;
    sys::redirect(1, File::options().write(true).open("/dev/null")?.as_fd())?;
    Ok(stdout)
}

/// If this process is a test's body, what it was given, with stdout restored.
pub(crate) fn take_body() -> Option<(Channel, Setup)> {
    let (link, setup, stdout) = lock(&BODY).take()?;
    let _ = io::stdout().flush();
    stdout.inspect(|stdout| drop(sys::redirect(1, stdout.as_fd())));
    Some((link, setup))
}

/// If this process is a keeper, what it is to keep.
#[cfg(feature = "shared")]
pub(crate) fn take_charge() -> Option<Charge> {
    lock(&KEEPER).take()
}

pub(crate) fn enter(test: &'static Test) {
    let _ = ENTERED.set(test);
}

/// The test by which this body was reached. For a shared set-up, it is the first that asked for one.
#[cfg(feature = "shared")]
pub(crate) fn entered_test() -> &'static Test {
    ENTERED.get().expect("there is a scenario only in a body")
}

/// The arguments make libtest run `test` alone, once a body or a keeper has returned to `main`.
pub(crate) fn this_binary(role: &str, test: &str, link: OwnedFd) -> io::Result<Command> {
    let mut command = Command::new(sys::own_executable()?);
    command.arg0(std::env::current_exe()?).env(protocol::ROLE, role).stdin(link);
    command.args([test, "--exact", "--nocapture", "--include-ignored", "--test-threads=1"]);
    Ok(command)
}
