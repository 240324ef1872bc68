//! Running programs, reading their output and seeing their trees. This runs in the body.

pub(crate) mod command;
pub(crate) mod view;
