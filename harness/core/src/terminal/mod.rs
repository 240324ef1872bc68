//! The pseudo-terminal, and the keys and screen checks that it shares with tmux.

pub mod keys;
#[cfg(feature = "terminal")]
mod pty;
pub mod screen_checks;

pub use crate::process::command::tty::{line::TypedLine, password};
#[cfg(feature = "terminal")]
pub use pty::{Link, Mode, NewTerminal, Screen, Terminal};
