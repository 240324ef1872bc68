//! The test binary, posing as another program.

/// If this process was started as a fake executable, plays it and never returns.
pub(crate) fn run_if_posing() {}
