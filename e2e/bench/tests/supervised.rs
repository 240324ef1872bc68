//! 300 supervised tests.

include!("shared/supervised.rs");
