//! The processes that a test owns.
