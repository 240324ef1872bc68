//! How started programs end, and which endings fail the test.
//!
//! An ending is judged when the test ends, since until then the test may still take it: see it for
//! itself, through a wait or a stop. A crash cannot be taken. One that was not asked for goes to the
//! warden at once, to lead the report of any failure.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, MutexGuard};

use harness_base::protocol::trace::CRASH_SIGNALS;
use harness_base::protocol::{EndingKey, Exit, FromBody};
use harness_base::{Error, VecMap, VecSet, lock, text};
use harness_sys::{Backend, Id, Pid};

use crate::scenario::Scenario;

/// With these, a test asks a program to end, however it then does.
const ENDING_SIGNALS: [i32; 5] =
    [libc::SIGTERM, libc::SIGINT, libc::SIGQUIT, libc::SIGKILL, libc::SIGABRT];
pub const MAY_CRASH: &str = "that is a crash; if it is meant, declare `may_crash()`";
const MAX_ENDINGS: usize = 1000;

/// The endings of one scenario's programs.
#[derive(Clone, Copy)]
pub struct Endings<'a>(&'a Scenario);

#[derive(Default)]
struct Known {
    open: VecMap<EndingKey, Open>,
    /// What the test has sent to single processes, and what their ancestors may pass on as `128 + n`.
    sent: VecSet<(Pid, i32)>,
    passed_on: VecSet<(Pid, i32)>,
    /// The processes whose exits the test has waited for, and their parents.
    awaited: VecSet<Pid>,
    awaited_parents: VecSet<Pid>,
    /// Programs that may crash with all below them, where the exit does not show whose it is.
    may_crash: VecSet<Pid>,
    /// Under `trace`, the crashes that have been judged.
    crashed: VecSet<Pid>,
}

/// An ending that the test has not taken.
struct Open {
    status: i32,
    failure: Option<Error>,
    is_crash: bool,
    /// The warden has it.
    is_sent: bool,
}

/// One process's exit, and what is known around it.
pub struct Ending<'a> {
    /// Tells one start from another.
    pub serial: usize,
    pub exit: Exit,
    /// Its output has a panic or a sanitizer's report that fits this exit.
    pub shows_crash: bool,
    /// The signals that the test has sent to its command.
    pub sent: &'a [i32],
    /// The signal that stops its command.
    pub stop_signal: i32,
    pub input_closed: bool,
    /// Its tree had to be ended with SIGKILL.
    pub killed: bool,
    pub may_crash: bool,
    /// It listens for clients, so even a successful exit leaves them stranded.
    pub is_server: bool,
    /// Nothing but a crash is of interest, as with a helper whose program lives on.
    pub only_crash: bool,
    /// The test began by waiting for it, as with `run`.
    pub is_awaited: bool,
    pub taken: &'a Arc<AtomicBool>,
}

/// What an ending turned out to be.
#[derive(Clone, Copy, Default)]
pub struct Nature {
    pub(crate) is_crash: bool,
    pub(crate) is_unasked: bool,
    /// It died of a signal that the test sent, which is no fault of its own.
    pub(crate) by_test: bool,
    /// It was asked to end, and did so badly.
    pub(crate) is_unclean: bool,
    /// It fails the test, unless that takes it.
    pub(crate) fails: bool,
}

/// The signal that ended a process, by its wait status or as a shell passes one on.
pub(super) fn signal_of(status: i32) -> Option<i32> {
    match libc::WIFEXITED(status) {
        true => Some(libc::WEXITSTATUS(status) - 128).filter(|signal| (1..32).contains(signal)),
        false => Some(libc::WTERMSIG(status)),
    }
}

/// A wait status as part of a sentence, with the crash that an exit code stands for.
pub fn how_it_ended(status: i32) -> String {
    match signal_of(status).filter(|it| libc::WIFEXITED(status) && CRASH_SIGNALS.contains(it)) {
        Some(signal) => {
            format!("{} (a shell's code for {})", text::ending(status), text::signal(signal))
        }
        None => text::ending(status),
    }
}

impl Known {
    fn classify(&self, ending: &Ending<'_>) -> Nature {
        let Exit { pid, status, stopped_with, .. } = ending.exit;
        let was_sent = |signal: &i32| {
            stopped_with == Some(*signal)
                || ending.sent.contains(signal)
                || self.sent.contains(&(pid, *signal))
        };
        let signal = signal_of(status);
        let by_test = signal.is_some_and(|signal| {
            was_sent(&signal)
                || (libc::WIFEXITED(status) && self.passed_on.contains(&(pid, signal)))
        });
        let is_crash = ending.shows_crash
            || (!by_test && signal.is_some_and(|it| CRASH_SIGNALS.contains(&it)));
        // Sampling has only a launcher's status, so it cannot tell which daemon the test has ended.
        let may_be_named =
            Backend::get() == Backend::Portable && self.sent.len() + self.awaited.len() > 0;
        // A signal such as SIGHUP asks for a reload, so dying of that is a failure like any other.
        let asks = |it: &i32| was_sent(it) || (by_test && signal == Some(*it));
        let is_asked = stopped_with.is_some()
            || ENDING_SIGNALS.iter().chain([&ending.stop_signal]).any(asks)
            || (status == 0 && (ending.input_closed || may_be_named));
        let is_error = libc::WIFEXITED(status)
            && status != 0
            && !by_test
            && stopped_with != Some(libc::SIGKILL);
        Nature {
            is_crash,
            by_test,
            is_unasked: !is_asked && !ending.is_awaited && (is_crash || !ending.only_crash),
            is_unclean: is_asked && !is_crash && !ending.only_crash && (ending.killed || is_error),
            fails: false,
        }
    }

    fn is_awaited(&self, pid: Pid, status: i32) -> bool {
        let is_passed_on = libc::WIFEXITED(status) && signal_of(status).is_some();
        self.awaited.contains(&pid) || (is_passed_on && self.awaited_parents.contains(&pid))
    }
}

impl<'a> Endings<'a> {
    pub fn of(scenario: &'a Scenario) -> Self {
        Self(scenario)
    }

    fn known(self) -> MutexGuard<'a, Known> {
        lock(self.0.extension())
    }

    /// Fails the test for each ending that it has not taken, and may not leave.
    pub(crate) fn judge(self) {
        let failures: Vec<Error> =
            self.known().open.values().filter_map(|open| open.failure.clone()).collect();
        for failure in failures {
            self.0.fail_unless_told(failure);
        }
    }

    /// Keeps an ending for the end of the test, in place of what was known of it before.
    ///
    /// `describe` gives its error, with words to follow how it ended.
    pub fn note(self, ending: &Ending<'_>, describe: &mut dyn FnMut(&str) -> Error) -> Nature {
        let mut nature = self.known().classify(ending);
        let Exit { pid, status, at, stopped_with } = ending.exit;
        let help = self.how_to_mean(ending, nature);
        nature.fails = help.is_some();
        let is_crash = nature.is_crash && nature.fails;
        if nature.is_crash && self.0.is_traced() {
            self.known().crashed.insert(pid);
        }
        if !(nature.fails || nature.is_unasked) || (ending.taken.load(SeqCst) && !is_crash) {
            return nature;
        }
        let context = match stopped_with.map(text::signal) {
            Some(signal) if ending.killed => format!(", and its grace after {signal} had run out"),
            Some(signal) => format!(", while it was being stopped with {signal}"),
            None => String::new(),
        };
        let error = describe(&context).seen_at(at);
        let failure = help.map(|help| error.clone().note("help", help));
        let (key, endings) = ((ending.serial, pid), &mut self.known());
        let is_taken = ending.taken.load(SeqCst) || endings.is_awaited(pid, status);
        // A wait's check can crash in every round.
        let is_repeat = |(known, open): &(EndingKey, Open)| {
            let place = open.failure.as_ref().map(Error::blamed);
            *known != key && open.is_crash && open.status == status && place == Some(error.blamed())
        };
        let is_repeat = is_crash && ending.is_awaited && endings.open.iter().any(is_repeat);
        if is_repeat || (is_taken && !is_crash) {
            return nature;
        } else if endings.open.len() >= MAX_ENDINGS && !endings.open.contains_key(&key) {
            let limit =
                format!("more than {MAX_ENDINGS} endings were waiting for the test to take them");
            failure.into_iter().for_each(|failure| self.0.fail(failure.note("limit", &limit)));
        } else {
            let is_sent = nature.is_unasked || (is_crash && ending.is_awaited);
            endings.open.insert(key, Open { status, failure, is_crash, is_sent });
            if is_sent {
                let error = if nature.fails { error } else { error.into_aside() };
                self.0.send(&FromBody::Ended(key, error));
            }
        }
        nature
    }

    /// If this ending fails the test: how a test says that it is meant.
    fn how_to_mean(self, ending: &Ending<'_>, nature: Nature) -> Option<&'static str> {
        if nature.is_crash {
            let is_allowed = self.known().may_crash.contains(&ending.exit.pid);
            (!ending.may_crash && !is_allowed).then_some(MAY_CRASH)
        } else if nature.is_unclean {
            Some(
                "a program must stop cleanly; if that is meant, check the `status()` from `stop()`",
            )
        } else if !nature.is_unasked {
            None
        } else if ending.exit.status != 0 {
            Some("the test did not ask it to end; if that is meant, `wait()` for it")
        } else if ending.is_server {
            Some("a server must run until it is stopped; if that is meant, `wait()` for it")
        } else if self.0.is_shared() && !ending.may_crash {
            Some(
                "tests rely on a shared set-up's programs, so none may end unless it waits for that",
            )
        } else {
            None
        }
    }

    /// Lets this program crash, and whatever descends from it.
    pub fn allow_crashes_under(self, program: Pid) {
        self.known().may_crash.insert(program);
    }

    /// Under `trace`: the test is sending `signal` to this program, and perhaps to all below it.
    pub(crate) fn note_signal_under(self, program: Pid, signal: i32) {
        if self.0.is_traced() {
            self.known().sent.insert((program, signal));
        }
    }

    /// Whether an exit that only the trace shows is a crash that fails the test. `line` has the
    /// process, and then those that it descends from.
    pub fn is_unseen_crash(self, line: &[Pid], status: i32) -> bool {
        let endings = &self.known();
        let signal = libc::WTERMSIG(status);
        libc::WIFSIGNALED(status)
            && CRASH_SIGNALS.contains(&signal)
            && !endings.crashed.contains(&line[0])
            && line.iter().all(|&pid| {
                !endings.may_crash.contains(&pid) && !endings.sent.contains(&(pid, signal))
            })
    }

    /// Whether a program has ended in a way that will fail the test, unless it is taken.
    pub fn has_bad_one(self) -> bool {
        self.known().open.values().any(|open| open.failure.is_some())
    }

    /// The failure for a crash that has happened since `time`.
    pub fn crash_since(self, time: u64) -> Option<Error> {
        let endings = &self.known();
        let crashes = endings.open.values().filter(|open| open.is_crash);
        crashes.filter_map(|open| open.failure.as_ref()).find(|it| it.time() >= time).cloned()
    }

    /// The test has seen this ending for itself. Returns the failure that it would have been.
    /// A crash stays a failure.
    pub fn take(self, key: EndingKey, taken: &AtomicBool) -> Option<Error> {
        taken.store(true, SeqCst);
        let open = {
            let open = &mut self.known().open;
            open.get(&key).filter(|open| !open.is_crash)?;
            open.remove(&key)?
        };
        if open.is_sent {
            self.0.send(&FromBody::Taken(key, open.status == 0));
        }
        open.failure
    }

    /// The test is about to send `signal` to this one process.
    pub(crate) fn note_signal(self, process: Id, signal: i32) {
        let above = self.0.lineage(process).unwrap_or_default();
        let endings = &mut self.known();
        endings.sent.insert((process.pid, signal));
        for row in &above {
            endings.passed_on.insert((row.id.pid, signal));
        }
    }

    /// The test has waited for the exit of this process, which takes its ending.
    pub(crate) fn note_awaited(self, process: Pid, parent: Option<Pid>) {
        let keys: Vec<EndingKey> = {
            let endings = &mut self.known();
            endings.awaited.insert(process);
            if let Some(parent) = parent {
                endings.awaited_parents.insert(parent);
            }
            let awaited =
                endings.open.iter().filter(|(key, open)| endings.is_awaited(key.1, open.status));
            awaited.map(|(key, _)| *key).collect()
        };
        for key in keys {
            self.take(key, &AtomicBool::new(true));
        }
    }
}
