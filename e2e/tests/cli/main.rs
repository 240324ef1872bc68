//! Command-line programs: their output, their files, and talking to them through pipes.

mod blocking;
mod cargo;
mod expect;
mod files;
mod output;
mod parity;
mod quiet;
mod ready;
mod stdout;

use std::time::Duration;

/// The limit of a wait that is meant to time out.
const BRIEF: Duration = Duration::from_millis(100);
