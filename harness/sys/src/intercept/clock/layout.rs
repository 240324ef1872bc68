//! Where the data and the functions of the [patch](super::patch) are, from its start.

/// Counts the changes. Its lowest bit says which of the two tables is in force, so that a reader never
/// has one that is half written.
pub(super) const GENERATION: u64 = 0;
/// The clocks, as bits, that are to be read with a system call, so that the tracer learns of it.
pub(super) const REPORTED: u64 = 8;
pub(super) const REAL_CLOCK_GETTIME: u64 = 16;
pub(super) const REAL_GETTIMEOFDAY: u64 = 24;
/// A `timespec` that never comes.
pub(super) const NEVER: u64 = 32;
/// Room for an `itimerspec`.
pub(super) const SCRATCH: u64 = 48;
pub(super) const SIGNATURE: u64 = 80;
/// Two tables of 32 bytes. Each has the wall offset and then the steady one, as `timespec`s.
pub(super) const TABLES: u64 = 96;
pub(super) const CLOCK_GETTIME: u64 = 160;
pub(super) const GETTIMEOFDAY: u64 = 384;
pub(super) const TIME: u64 = 512;
pub(super) const SIZE: u64 = 576;
