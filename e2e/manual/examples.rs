//! Every Rust example of the README and the docs, as `build.rs` gathered them.

include!(concat!(env!("OUT_DIR"), "/examples.rs"));
