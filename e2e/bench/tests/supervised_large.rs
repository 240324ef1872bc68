//! 300 supervised tests in a large binary.

bench::ballast!();
include!("shared/supervised.rs");
