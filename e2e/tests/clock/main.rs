//! A clock for unmodified programs.
