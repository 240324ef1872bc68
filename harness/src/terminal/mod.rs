//! Programs that need a terminal. This runs in the body.

pub(crate) mod tmux;
