//! Command-line programs: their output, their files, and talking to them through pipes.

mod arrange;
mod blocking;
mod cargo;
mod comparing;
mod env;
mod expect;
mod files;
mod filters;
mod output;
mod parity;
mod quiet;
mod ready;
mod rng;
mod scripts;
mod stdout;
mod views;

use std::time::Duration;

/// The limit of a wait that is meant to time out.
const BRIEF: Duration = Duration::from_millis(100);
