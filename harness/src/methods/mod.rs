//! The methods of `Scenario`, with their docs. Each leads to the crate that does the work.

mod checks;
mod ending;
mod evidence;
mod fakes;
mod files;
mod programs;
mod waits;
