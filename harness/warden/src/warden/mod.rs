//! The processes that own what a test starts, and end it however the test ends.
//!
//! Each test has a warden, which forks the body. Each command has a further warden, so that it owns
//! exactly its own tree. All of this happens before `main`.

mod command;
mod deadline;
mod deferred;
mod leaks;
#[cfg_attr(not(feature = "observe"), path = "no_observe.rs")]
mod observe;
mod reaper;
mod record;
mod serial;
mod test;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use crate::base::Scratch;
use crate::protocol::Setup;
use crate::sys::{self, BeforeMain, Channel};

/// What a process that began as a test's warden has become.
enum Became {
    Finished,
    Body(Box<(Channel, Setup)>),
    Command([OwnedFd; 4], Scratch),
}

/// Acts as the warden. Returns only in the forked body, with its link to the warden.
pub fn run(early: BeforeMain) -> (Channel, Setup) {
    match take_stdin().map(|runner| test::supervise(early, runner)) {
        Ok(Became::Body(given)) => return *given,
        Ok(Became::Command(fds, scratch)) => command::serve(early, fds, scratch),
        Ok(Became::Finished) => {}
        Err(error) => eprintln!("harness: the warden has no link to its runner: {error}"),
    }
    // Other crates' constructors have not run here, so neither must their exit handlers.
    sys::exit_now(0)
}

/// The link to the process above arrives as stdin, which nothing below us may inherit.
pub fn take_stdin() -> io::Result<Channel> {
    let link = io::stdin().as_fd().try_clone_to_owned()?;
    sys::redirect(0, File::open("/dev/null")?.as_fd())?;
    Ok(Channel::new(link))
}
