//! The processes that own what a test starts, and end it however the test ends.
//!
//! Each test has a warden, which starts the body. Each command has a further warden, so that it owns
//! exactly its own tree. All of this happens before `main`.
//!
//! There is no async runtime here, and a warden has exactly one thread, as [`sys::start_member`] requires.

mod command;
mod deadline;
mod deferred;
#[cfg(feature = "isolated")]
mod isolation;
mod leaks;
mod member;
#[cfg_attr(not(feature = "observe"), path = "no_observe.rs")]
mod observe;
mod reaper;
mod record;
mod serial;
mod test;

use harness_base::protocol::Setup;
use harness_sys::{self as sys, BeforeMain, Channel};

use member::Member;
pub use test::Wire;

/// Acts as a test's warden. Returns only in a process that is to be the body, with its link to the warden.
pub fn run(early: BeforeMain, runner: Channel, wire: Wire) -> (Box<Setup>, Channel) {
    match test::supervise(early, runner, wire) {
        Some(Member::Body(setup, link)) => return (setup, Channel::new(link)),
        Some(Member::Command(scratch, fds)) => command::serve(early, fds, scratch),
        None => {}
    }
    // Other crates' constructors have not run here, so neither must their exit handlers.
    sys::exit_now(0)
}
