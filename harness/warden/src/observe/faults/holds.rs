//! The threads that wait at a slow or hung call.
//!
//! Each sleeps in place of its call. When anything wakes it, it is set back and comes to the call again,
//! where it either sleeps once more or goes on.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use harness_sys::{Pid, Postponed, Tracee};

#[derive(Default)]
pub(in crate::observe) struct Holds {
    held: HashMap<Pid, Hold>,
    /// The threads whose present call has had its wait.
    waited: HashSet<Pid>,
}

struct Hold {
    call: Postponed,
    /// The set that its fault belongs to.
    set: usize,
    until: Option<Instant>,
    is_asleep: bool,
    is_over: bool,
}

impl Holds {
    pub(super) fn begin(
        &mut self,
        thread: Pid,
        tracee: &mut Tracee,
        set: usize,
        until: Option<Instant>,
    ) {
        let call = tracee.postpone();
        self.held.insert(thread, Hold { call, set, until, is_asleep: true, is_over: false });
    }

    pub(super) fn has(&self, thread: Pid) -> bool {
        self.held.contains_key(&thread)
    }

    /// Sets the thread back, if the call that has returned was its sleep.
    pub(super) fn rewinds(&mut self, thread: Pid) -> bool {
        let Some(hold) = self.held.get_mut(&thread).filter(|hold| hold.is_asleep) else {
            return false;
        };
        hold.is_asleep = false;
        hold.call.rewind();
        true
    }

    /// Has the thread sleep again, if it has come back to a call whose wait is not over.
    pub(in crate::observe) fn keeps(&mut self, thread: Pid, tracee: &mut Tracee) -> bool {
        let Some(hold) = self.held.get_mut(&thread).filter(|hold| hold.call.is(tracee)) else {
            return false;
        };
        if !hold.is_over {
            hold.is_asleep = true;
            tracee.sleep();
            return true;
        }
        hold.call.end();
        self.held.remove(&thread);
        self.waited.insert(thread);
        false
    }

    /// Whether the thread's present call has had its wait. It says so once.
    pub(in crate::observe) fn has_waited(&mut self, thread: Pid) -> bool {
        self.waited.remove(&thread)
    }

    /// Ends the waits of one set, or of all.
    pub(super) fn end(&mut self, set: Option<usize>) {
        self.end_where(|hold| set.is_none_or(|set| set == hold.set));
    }

    pub(super) fn end_delays(&mut self) {
        self.end_where(|hold| hold.until.is_some_and(|until| until <= Instant::now()));
    }

    fn end_where(&mut self, is_over: impl Fn(&Hold) -> bool) {
        for (&thread, hold) in &mut self.held {
            if !hold.is_over && is_over(hold) {
                hold.is_over = true;
                if hold.is_asleep {
                    Tracee::interrupt(thread);
                }
            }
        }
    }

    /// The threads whose wait ends without the test's doing anything more.
    pub(in crate::observe) fn passing(&self) -> impl Iterator<Item = Pid> {
        let passing = self.held.iter().filter(|(_, hold)| hold.is_over || hold.until.is_some());
        passing.map(|(thread, _)| *thread)
    }

    /// When the next delay is over.
    pub(in crate::observe) fn next_end(&self) -> Option<Instant> {
        self.held.values().filter(|hold| !hold.is_over).filter_map(|hold| hold.until).min()
    }

    pub(super) fn forget(&mut self, thread: Pid) {
        self.held.remove(&thread);
        self.waited.remove(&thread);
    }
}
