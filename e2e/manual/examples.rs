//! Every Rust example of the README, the manual and the API docs, as `build.rs` gathered them.

include!(concat!(env!("OUT_DIR"), "/examples.rs"));
