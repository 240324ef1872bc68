//! The pseudo-terminal, and the keys and screen checks that it shares with tmux.

pub mod keys;
#[cfg(feature = "terminal")]
mod pty;
pub mod screen_checks;

#[cfg(feature = "terminal")]
pub use pty::{NewTerminal, Screen, Terminal};
