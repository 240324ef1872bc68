//! Real programs.

mod answers;
mod witness;
