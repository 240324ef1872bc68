//! A command that the subject must wait for.
