//! A clock for unmodified programs.

mod exact {
    mod changes;
    #[cfg(feature = "programs")]
    mod delays;
    #[cfg(feature = "programs")]
    mod fakes;
    #[cfg(feature = "programs")]
    mod programs;
    mod stamps;
    mod together;
    mod verdicts;
    mod waits;
}
