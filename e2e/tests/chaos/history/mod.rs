//! Histories: their verdicts and reports, and the checker against brute force.

mod brute_force;
mod large;
mod reports;
mod sets;
mod simulation;
mod verdicts;
