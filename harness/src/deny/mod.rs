//! Proof that a path was never written.
