//! Fake executables that answer by rule.
