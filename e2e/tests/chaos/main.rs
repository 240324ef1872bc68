//! Faults drawn from a seed, and checked histories.

mod seeds;
