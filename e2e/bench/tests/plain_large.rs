//! 300 ordinary tests in a large binary.

bench::ballast!();
include!("shared/plain.rs");
