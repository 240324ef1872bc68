//! A test's deadline, which counts only the time that is the test's own.

use std::time::{Duration, Instant};

use harness_sys::{self as sys, Pid, RunState};

/// How often to see whether the runner is stopped.
const CHECK_EVERY: Duration = Duration::from_millis(100);

/// The runner's process, as a warden can see it.
pub(super) enum Runner {
    Beside(Pid),
    #[cfg(feature = "isolated")]
    Outside(sys::Outsider),
}

impl Runner {
    fn is_stopped(&self) -> bool {
        match self {
            Self::Beside(pid) => {
                sys::inspect(*pid).is_some_and(|row| row.state == RunState::Stopped)
            }
            #[cfg(feature = "isolated")]
            Self::Outside(runner) => runner.is_stopped(),
        }
    }
}

pub(super) struct Deadline {
    own: Instant,
    /// During the teardown: when that began, and until when its current step may last.
    teardown: Option<(Instant, Instant)>,
    runner: Option<Runner>,
    checked: Instant,
}

impl Deadline {
    pub(super) fn new(timeout: Duration, runner: Option<Runner>) -> Self {
        let now = Instant::now();
        Self { own: now + timeout, teardown: None, runner, checked: now }
    }

    /// Allows at least `time` from now, for a step of the teardown.
    pub(super) fn extend(&mut self, time: Duration) {
        let now = Instant::now();
        let (_, until) = self.teardown.get_or_insert((now, now));
        *until = (*until).max(now + time);
    }

    /// Goes back to the test's own deadline, which has stood still during the teardown.
    pub(super) fn resume(&mut self) {
        self.own += self.teardown.take().map_or(Duration::ZERO, |(began, _)| began.elapsed());
    }

    /// A stopped runner, as after Ctrl-Z, reads no output, so a test that prints has to wait for it.
    pub(super) fn has_passed(&mut self) -> bool {
        let now = Instant::now();
        if now >= self.next_check() {
            if self.runner.as_ref().is_some_and(Runner::is_stopped) {
                let lost = now - self.checked;
                self.own += lost;
                self.teardown.iter_mut().for_each(|(_, until)| *until += lost);
            }
            self.checked = now;
        }
        now >= self.end()
    }

    /// When to call [`has_passed`](Self::has_passed) again.
    pub(super) fn next_check(&self) -> Instant {
        self.end().min(self.checked + CHECK_EVERY)
    }

    fn end(&self) -> Instant {
        self.teardown.map_or(self.own, |(_, until)| until.max(self.own))
    }
}
