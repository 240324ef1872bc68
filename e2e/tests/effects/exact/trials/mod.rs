//! Real programs.

mod answers;
mod faults;
mod stores;
mod witness;
