//! What a test's warden starts.

use std::os::fd::OwnedFd;

use harness_base::Scratch;
use harness_base::protocol::Setup;

/// The role of a helper that a test's warden starts, with its open files.
pub(crate) enum Member {
    Body(Box<Setup>, OwnedFd),
    /// With its control socket, and its program's standard streams.
    Command(Scratch, [OwnedFd; 4]),
}
