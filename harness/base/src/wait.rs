//! The two ways to wait: for a change to state of our own, and by polling for anything else.
//!
//! Neither has a limit. Wrap them in `runtime::timeout`, or in `Scenario::bounded` for a test's wait.

use std::pin::Pin;
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio::time::Sleep;

use super::mutex::lock;
use super::runtime;

/// A value behind a mutex, whose changes can be waited for.
#[derive(Debug, Default)]
pub struct Watched<T> {
    value: Mutex<T>,
    changed: Notify,
}

impl<T> Watched<T> {
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changed: Notify::new() }
    }

    /// For reading, and for changes that nothing waits for.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.value)
    }

    /// Changes the value, and wakes every wait.
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.lock());
        self.notify();
        result
    }

    /// Wakes every wait.
    pub fn notify(&self) {
        self.changed.notify_waiters();
    }

    /// Ends at the first change after this call, even one that comes before the first poll.
    pub fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    /// Runs `check` now and after each change, until it returns something.
    pub fn until<R, C: FnMut(&mut T) -> Option<R>>(&self, check: C) -> Until<'_, T, C> {
        Until { value: &self.value, changes: Changes { source: &self.changed, next: None }, check }
    }
}

#[must_use = "a future does nothing until it is awaited"]
pub struct Until<'a, T, C> {
    value: &'a Mutex<T>,
    changes: Changes<'a>,
    check: C,
}

impl<T, C> Unpin for Until<'_, T, C> {}

impl<T, R, C: FnMut(&mut T) -> Option<R>> Future for Until<'_, T, C> {
    type Output = R;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<R> {
        let this = &mut *self;
        while this.changes.is_check_due(context) {
            if let Some(found) = (this.check)(&mut lock(this.value)) {
                return Poll::Ready(found);
            }
        }
        Poll::Pending
    }
}

struct Changes<'a> {
    source: &'a Notify,
    next: Option<Pin<Box<Notified<'a>>>>,
}

impl Changes<'_> {
    /// True at first and after each change. It listens for the next change before it says so.
    fn is_check_due(&mut self, context: &mut Context<'_>) -> bool {
        if let Some(next) = &mut self.next
            && next.as_mut().poll(context).is_pending()
        {
            return false;
        }
        self.next = Some(Box::pin(self.source.notified()));
        true
    }
}

impl Watched<bool> {
    pub fn set(&self, value: bool) {
        self.update(|flag| *flag = value);
    }

    pub async fn until_it_is(&self, wanted: bool) {
        self.until(|flag| (*flag == wanted).then_some(())).await;
    }
}

/// The longest pause of a poll that reads the process table.
pub const FAST: Duration = Duration::from_millis(10);
/// The same for one that may have to run a program.
pub const SLOW: Duration = Duration::from_millis(25);

/// The pauses of a poll. They begin at 1 ms and grow.
pub struct Pauses {
    next: Duration,
    longest: Duration,
}

impl Pauses {
    pub fn up_to(longest: Duration) -> Self {
        Self { next: Duration::from_millis(1), longest }
    }

    pub fn pause(&mut self) -> Sleep {
        let pause = self.next;
        self.next = (pause * 3 / 2).min(self.longest);
        runtime::sleep(pause)
    }
}

/// A future that evaluates `$check` until it is `Some`, with [`Pauses`] of up to `$longest`.
/// `$check` may await, and `return` ends one evaluation.
///
/// It is a macro because the compiler cannot prove `Send` through an async closure that borrows.
#[macro_export]
macro_rules! poll_until {
    ($longest:expr, $check:expr) => {
        async {
            let mut pauses = $crate::Pauses::up_to($longest);
            loop {
                let check = async { $check };
                if let Some(found) = check.await {
                    break found;
                }
                pauses.pause().await;
            }
        }
    };
}
