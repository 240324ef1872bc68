//! The date on the test's clock, for the crates that do not know the clock's own.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use super::Scenario;

pub trait Calendar: Send + Sync {
    fn now(&self) -> SystemTime;

    /// In seconds, by the number that a command has on the clock.
    fn skew(&self, command: usize) -> f64;

    /// How much time all jumps have added.
    fn passed(&self) -> Duration;

    /// When the first of the test's delays ends, with that time in it.
    fn stop_at(&self, due: Option<Instant>);

    /// The date that programs are shown for a file's time. One that the test has chosen stays as it is.
    fn file_date(&self, modified: SystemTime, is_chosen: bool) -> SystemTime;
}

impl Scenario {
    /// `None` if the test has no clock. No program's skew is in it.
    pub fn clock_time(&self) -> Option<SystemTime> {
        self.calendar().get().map(|calendar| calendar.now())
    }

    pub fn calendar(&self) -> &OnceLock<Arc<dyn Calendar>> {
        self.extension()
    }
}
