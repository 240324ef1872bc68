//! Real programs.

mod answers;
mod faults;
mod witness;
