//! Rounds of restarts.
