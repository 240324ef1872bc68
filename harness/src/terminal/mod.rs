//! Programs that need a terminal.
//!
//! With the feature `terminal`, which is on by default, `Command::terminal` gives a program a
//! pseudo-terminal, and needs no import from here. [`Tmux`](crate::Tmux) is for programs that use
//! tmux themselves.

mod keys;
#[cfg(feature = "terminal")]
mod pty;
mod sight;
pub(crate) mod tmux;

#[cfg(feature = "terminal")]
pub use pty::{NewTerminal, Screen, Terminal};
