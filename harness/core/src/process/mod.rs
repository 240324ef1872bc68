//! Running programs, reading their output and seeing their trees. This runs in the body.

pub mod command;
pub mod view;
