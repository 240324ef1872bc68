//! 300 ordinary tests, for libtest and nextest.

include!("shared/plain.rs");
