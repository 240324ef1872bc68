//! The two ways to wait: for a change to state of our own, and by polling for anything else.
//!
//! Neither has a limit. Wrap them in `runtime::timeout`, or in `Scenario::bounded` for a test's wait.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;

use super::mutex::lock;

/// A value behind a mutex, whose changes can be waited for.
#[derive(Debug, Default)]
pub(crate) struct Watched<T> {
    value: Mutex<T>,
    changed: Notify,
}

impl<T> Watched<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changed: Notify::new() }
    }

    /// For reading, and for changes that nothing waits for.
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.value)
    }

    /// Changes the value, and wakes every wait.
    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.lock());
        self.notify();
        result
    }

    /// Wakes every wait.
    pub(crate) fn notify(&self) {
        self.changed.notify_waiters();
    }

    /// Ends at the first change after this call, even one that comes before the first poll.
    pub(crate) fn changed(&self) -> impl Future<Output = ()> + Send {
        self.changed.notified()
    }

    /// Runs `check` now and after each change, until it returns something.
    pub(crate) async fn until<R>(&self, mut check: impl FnMut(&mut T) -> Option<R>) -> R {
        loop {
            let changed = self.changed();
            if let Some(found) = check(&mut self.lock()) {
                return found;
            }
            changed.await;
        }
    }
}

impl Watched<bool> {
    pub(crate) fn set(&self, value: bool) {
        self.update(|flag| *flag = value);
    }

    pub(crate) async fn until_it_is(&self, wanted: bool) {
        self.until(|flag| (*flag == wanted).then_some(())).await;
    }
}

/// The longest pause of a poll that reads the process table.
pub(crate) const FAST: Duration = Duration::from_millis(10);
/// The same for one that may have to run a program.
pub(crate) const SLOW: Duration = Duration::from_millis(25);

/// A future that evaluates `$check` until it is `Some`. The pauses begin at 1 ms and grow to
/// `$longest`. `$check` may await, and `return` ends one evaluation.
///
/// It is a macro because the compiler cannot prove `Send` through an async closure that borrows.
macro_rules! poll_until {
    ($longest:expr, $check:expr) => {
        async {
            let mut pause = std::time::Duration::from_millis(1);
            loop {
                let check = async { $check };
                if let Some(found) = check.await {
                    break found;
                }
                $crate::base::runtime::sleep(pause).await;
                pause = (pause * 3 / 2).min($longest);
            }
        }
    };
}
pub(crate) use poll_until;
