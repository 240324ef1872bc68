//! Delays where the clock's feature is off, so that only real time passes.

use std::time::{Duration, Instant};

use harness_base::runtime;

use super::Scenario;

pub struct Alarm(());

impl Scenario {
    pub fn alarm(&self, _ring: impl Fn() + Send + Sync + 'static) -> Alarm {
        Alarm(())
    }

    pub fn delay(&self, time: Duration) -> tokio::time::Sleep {
        runtime::sleep(time)
    }
}

impl Alarm {
    #[inline]
    pub fn now(&self) -> Instant {
        Instant::now()
    }

    #[inline]
    pub fn set(&mut self, due: Option<Instant>) -> Option<Duration> {
        Some(due?.saturating_duration_since(self.now()))
    }
}
