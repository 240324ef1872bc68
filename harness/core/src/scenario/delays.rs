//! The delays that the test has asked of fakes, proxies and links. They follow its clock, if it has one.
//!
//! The warden is told the earliest end before the body goes to sleep, and changes the clock only once it
//! sleeps. After a change it has the body [ring](Scenario::ring_alarms) all alarms, which is work that
//! the next step waits for.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use harness_base::{BoxFuture, VecMap, lock, runtime};
use tokio::sync::Notify;

use super::Scenario;

/// The clock does not go so far.
const FOR_EVER: Duration = Duration::from_secs(250 * 365 * 86_400);

type Ring = Arc<dyn Fn() + Send + Sync>;

/// The alarms that are set, by when they are due and by their numbers.
type Pending = VecMap<(Instant, usize), Ring>;

#[derive(Default)]
struct Alarms(Mutex<Pending>);

/// A deadline at which an `advance` stops. Its owner does the waiting, in real time.
pub struct Alarm {
    scenario: Scenario,
    number: usize,
    due: Option<Instant>,
    ring: Ring,
}

impl Scenario {
    /// `ring` is called when the clock has moved while the alarm is set, so that it can be set again.
    pub fn alarm(&self, ring: impl Fn() + Send + Sync + 'static) -> Alarm {
        let number = self.next_number("alarm");
        Alarm { scenario: self.clone(), number, due: None, ring: Arc::new(ring) }
    }

    /// Sleeps until `time` has passed, in real time or by jumps.
    pub fn delay(&self, time: Duration) -> BoxFuture<'static> {
        let moved = Arc::new(Notify::new());
        let bell = moved.clone();
        let mut alarm = self.alarm(move || bell.notify_one());
        Box::pin(async move {
            let due = alarm.now() + time.min(FOR_EVER);
            while let Some(left) = alarm.set(Some(due)).filter(|left| !left.is_zero()) {
                runtime::timeout(left, moved.notified()).await;
            }
        })
    }

    pub fn ring_alarms(&self) {
        lock(&self.extension::<Alarms>().0).values().for_each(|ring| ring());
    }

    /// Tells the clock of the earliest alarm, after `change`.
    fn change_alarms(&self, change: &dyn Fn(&mut Pending)) {
        let alarms = &mut *lock(&self.extension::<Alarms>().0);
        change(alarms);
        if let Some(calendar) = self.calendar().get() {
            calendar.stop_at(alarms.keys().next().map(|(due, _)| *due));
        }
    }

    /// For a clock that is younger than an alarm.
    pub fn announce_alarms(&self) {
        self.change_alarms(&|_| {});
    }
}

impl Alarm {
    /// Monotonic time, with all that jumps have added.
    pub fn now(&self) -> Instant {
        let passed = self.scenario.calendar().get().map(|calendar| calendar.passed());
        Instant::now() + passed.unwrap_or_default()
    }

    /// Returns the time that is left. That is read last, so a change is either counted or rings.
    pub fn set(&mut self, due: Option<Instant>) -> Option<Duration> {
        let old = std::mem::replace(&mut self.due, due);
        if old != due {
            self.scenario.change_alarms(&|alarms| {
                if let Some(old) = old {
                    alarms.remove(&(old, self.number));
                }
                if let Some(due) = due {
                    alarms.insert((due, self.number), self.ring.clone());
                }
            });
        }
        Some(due?.saturating_duration_since(self.now()))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.set(None);
    }
}
