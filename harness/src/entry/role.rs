//! Decides, before `main`, what this run of the test binary is for.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;

use nix::sys::stat::{Mode, umask};

use crate::base::lock;
use crate::protocol::{self, Setup};
use crate::roles::{fork_server, warden};
use crate::sys::{self, Channel};

/// What a forked body carries through `main` and libtest to its test, and its real stdout.
static BODY: Mutex<Option<(Channel, Setup, Option<OwnedFd>)>> = Mutex::new(None);

sys::constructor!(assume);

/// Returns only in a process that should go on to `main`: the runner, or a test's body.
fn assume(early: sys::BeforeMain, arguments: sys::Arguments) {
    let Some(role) = std::env::var_os(protocol::ROLE) else {
        return crate::roles::relay::run_if_fake();
    };
    sys::remove_env(early, protocol::ROLE);
    // Neither may differ from one developer's shell to the next.
    sys::seal_inherited(early);
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    if role == protocol::FORK_SERVER {
        fork_server::serve(early, arguments);
    }
    let (link, setup) = warden::run(early);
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
