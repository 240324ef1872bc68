//! A private tmux server.
