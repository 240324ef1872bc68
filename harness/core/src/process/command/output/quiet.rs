//! Waiting for a program to do nothing: to come to rest, or to leave something unprinted.

use std::time::Duration;

use harness_base::{Caller, Error, FAST, Pattern, Result, caller, runtime, secret, text};
use harness_sys::{self as sys, Id};

use super::cursor::{Offsets, Wanted};
use crate::process::command::start::launch::LaunchState;
use crate::process::command::{Launch, Process};
use crate::scenario::rest;

/// A tree with a quick timer never sleeps from one look to the next, so this many silent looks will do.
const SILENT_LOOKS: usize = 10;

impl Process {
    /// Waits until the program's whole tree is at rest, and all that it has printed has arrived.
    ///
    /// Use it to check that an action has had no effect, or no further one. A tree is at rest when all its
    /// threads are asleep or gone, and for 10 ms it has printed nothing and started no process. A program
    /// that waits for a timer or for another program is asleep too, so use [`expect`](Self::expect) or
    /// [`expect_no`](Self::expect_no) for what comes after a delay.
    ///
    /// A tree that stays busy gives [`TimedOut`](harness_base::ErrorKind::TimedOut) after 30 seconds or
    /// the [`Command::timeout`](crate::process::command::Command::timeout), and a [paused](Self::pause) one
    /// gives [`Refused`](harness_base::ErrorKind::Refused). The test fails if it drops such an error unread.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let filter = s.command("sh").args(["-c", "while read n; do [ $n -gt 9 ] && echo $n; done"]);
    /// let filter = filter.start().await?;
    /// filter.write_stdin("12\n3\n").await?;
    /// filter.settle().await?;
    /// assert_eq!(filter.stdout(), "12\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn settle(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (start, caller) = (self.current(), caller());
        runtime::boxed(async move {
            let (launch, mut unrest) = (&start.launch, "");
            let what = format!("{} to come to rest", launch.label());
            let settled = launch.until_settled(&mut unrest);
            let settled = launch.command.scenario.bounded(&what, caller, settled).await;
            let settled = settled
                .map_err(|timeout| timeout.note("why", unrest).note("alive", launch.list_alive()));
            settled
                .unwrap_or_else(Err)
                .map_err(|failure| launch.to_be_read(launch.explain(failure), caller))
        })
    }

    /// Watches the output for `time`, and fails as soon as it matches a text or a [`regex`](harness_base::regex).
    ///
    /// It searches all that [`expect`](Self::expect) would, so unread text from before the call counts too;
    /// [`skip_output`](Self::skip_output) leaves that out. It does not move the cursor. `HARNESS_TIME_SCALE`
    /// does not stretch `time`, since the program's own timers keep their pace. Instead, a program that is
    /// busy when the time is up may first finish. Text that the program keeps in a buffer is not seen.
    ///
    /// Silence proves nothing if the program could not speak, or was not heard. So it is also an error if the
    /// program ends ([`Exited`](harness_base::ErrorKind::Exited)), is paused at any moment, writes more than its
    /// [`output_limit`](crate::process::command::Command::output_limit) between two searches, or has a
    /// [`log_file`](crate::process::command::Command::log_file) that cannot be read. The test fails if it drops
    /// any error of this method unread.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let script = "while read file; do case $file in *.rs) echo rebuilding;; esac; done";
    /// let watcher = s.command("sh").args(["-c", script]).start().await?;
    /// watcher.write_stdin("notes.txt\n").await?;
    /// watcher.expect_no("rebuilding", std::time::Duration::from_millis(50)).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn expect_no<P: Into<Pattern>>(
        &self,
        pattern: P,
        time: Duration,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<P> {
        self.no_match(pattern.into(), time, caller())
    }

    fn no_match(
        &self,
        pattern: Pattern,
        time: Duration,
        caller: Caller,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let start = self.current();
        runtime::boxed(async move {
            let launch = &start.launch;
            let watched = launch.watch_for_no(pattern, time, caller).await;
            watched.map_err(|failure| launch.to_be_read(failure, caller))
        })
    }
}

/// A sleeping tree at one moment.
struct Look {
    members: Vec<Id>,
    written: Offsets,
    /// How often its processes have gone to sleep.
    sleeps: u64,
}

/// One `expect_no`. It keeps its own place, since another wait may move the cursor meanwhile.
struct Vigil {
    pattern: Pattern,
    from: Offsets,
    searched: Offsets,
    /// How often the tree had been paused when it began.
    pauses: usize,
}

/// What ends an `expect_no` early.
enum Breach {
    /// `may_grow` is for a match that the rest of its line could undo.
    Printed {
        line: String,
        may_grow: bool,
    },
    Dropped,
    Ended,
    Paused,
}

impl Vigil {
    fn look(&mut self, state: &mut LaunchState, has_terminal: bool) -> Option<Breach> {
        let (transcript, mut has_lost) = (state.output.transcript(), false);
        for (index, plain) in transcript.plain.iter().enumerate() {
            let (from, searched) = (self.from[index], self.searched[index]);
            let resumed = searched.saturating_sub(self.pattern.reach() as u64);
            if let Some(found) = plain.find(&self.pattern, from.max(resumed)) {
                let may_grow = found.end == plain.end() && self.pattern.literal().is_none();
                let end = plain.end_of_line(&found).unwrap_or(plain.end());
                let line = text::excerpt(&secret::hide(plain.line(&(found.start..end))), 1000);
                return Some(Breach::Printed { line, may_grow });
            }
            has_lost |= plain.start() > searched || transcript.gaps[index] >= Some(from);
            self.searched[index] = plain.end();
        }
        // A daemon's launcher succeeds and goes.
        let has_exited = state.exits.of_program.is_some_and(|it| it.status != 0 || has_terminal);
        if has_lost {
            Some(Breach::Dropped)
        } else if has_exited || state.over.is_some() {
            Some(Breach::Ended)
        } else {
            (state.pauses != self.pauses).then_some(Breach::Paused)
        }
    }
}

impl Launch {
    /// These waits return nothing but their error, so a test that drops it has checked nothing.
    fn to_be_read(&self, failure: Error, caller: Caller) -> Error {
        let failure = failure.at(caller);
        self.command.require_reading(&failure, "the test dropped this error; pass it on with `?`");
        failure
    }

    /// `unrest` is kept up to date with why it has not.
    async fn until_settled(&self, unrest: &mut &'static str) -> Result<(), Error> {
        let (mut last, mut silent_looks) = (None::<Look>, 0);
        *unrest = "it keeps running";
        loop {
            if self.is_paused() {
                let failure = format!("{} cannot finish its work", self.label());
                return Err(Error::refused(failure).note("help", "`resume()` it first"));
            } else if self.state().over.is_some() {
                return self.until_over().await.map(drop);
            }
            let now = self.look_when_asleep().await;
            match last.as_ref().zip(now.as_ref()) {
                None => silent_looks = 0,
                Some((last, now)) if last.members != now.members => {
                    (*unrest, silent_looks) = ("its processes keep changing", 0);
                }
                Some((last, now)) if last.written != now.written => {
                    (*unrest, silent_looks) = ("it keeps printing", 0);
                }
                Some((last, now)) => {
                    silent_looks += 1;
                    if last.sleeps == now.sleeps || silent_looks == SILENT_LOOKS {
                        return Ok(());
                    }
                }
            }
            last = now;
            runtime::sleep(FAST).await;
        }
    }

    /// `None` if it stays busy, or is empty and about to be reported as over.
    async fn look_when_asleep(&self) -> Option<Look> {
        let is_asleep = rest::after_brief_work(|| self.members()).await;
        self.read_now();
        let (mut members, mut sleeps) = (Vec::new(), 0);
        for row in self.members() {
            members.push(row.id);
            sleeps += sys::sleeps(row.id.pid).unwrap_or(0);
        }
        let written = self.state().output.streams.each_ref().map(|it| it.tail.total());
        (is_asleep && !members.is_empty()).then_some(Look { members, written, sleeps })
    }

    async fn watch_for_no(
        &self,
        pattern: Pattern,
        time: Duration,
        caller: Caller,
    ) -> Result<(), Error> {
        let pattern = Wanted::output(pattern)?.pattern;
        self.command.ensure_all_is_seen("expect_no")?;
        let claim = format!("{} without printing {pattern:?}", text::duration(time));
        let what = format!("{} to go {claim}", self.label());
        let _waiting = self.command.scenario.waiting(&what, caller);
        let unproven = |why: &str| {
            let label = self.label();
            Error::unproven(format!("cannot prove that {label} goes {claim}: {why}"))
        };
        let failure = match self.until_breach(&pattern, time).await {
            None if self.unread_log_files().is_empty() => return Ok(()),
            None => unproven("its log was not read"),
            Some(Breach::Printed { line, .. }) => {
                let failure = format!("{} printed {pattern:?}, which it must not", self.label());
                let hint = "unread text from before the call counts; `skip_output()` leaves it out";
                Error::violated(failure).note("line", line).note("hint", hint)
            }
            Some(Breach::Dropped) => unproven("some output was dropped before it was searched")
                .note("hint", "raise the command's `output_limit`, or call `skip_output()` first"),
            Some(Breach::Ended) => self.exit_failure(&format!(", before it had gone {claim}")),
            Some(Breach::Paused) => unproven("it was paused"),
        };
        Err(self.explain(failure))
    }

    async fn until_breach(&self, pattern: &Pattern, time: Duration) -> Option<Breach> {
        let (actions, has_terminal) =
            (self.command.scenario.actions(), self.command.terminal.is_some());
        let mut vigil = {
            let state = &mut *self.state();
            state.output.transcript.settle_doubt(actions);
            let from = state.output.transcript.cursor;
            Vigil { pattern: pattern.clone(), from, searched: from, pauses: state.pauses }
        };
        if self.is_stopped() {
            return Some(Breach::Paused);
        }
        let watch = async {
            loop {
                let breach = self.until(|state| vigil.look(state, has_terminal)).await;
                if !matches!(breach, Breach::Printed { may_grow: true, .. }) {
                    return breach;
                }
                self.until_written().await;
                if let Some(breach) = vigil.look(&mut self.state(), has_terminal) {
                    return breach;
                }
            }
        };
        if let Some(breach) = runtime::timeout(time, watch).await {
            return Some(breach);
        }
        // A loaded machine may not have let it run yet.
        self.until_written().await;
        if self.members().is_empty() {
            let _ = runtime::timeout(self.command.scenario.wait_limit(), self.until_over()).await;
        }
        let breach = vigil.look(&mut self.state(), has_terminal);
        breach.or_else(|| self.is_stopped().then_some(Breach::Paused))
    }

    /// Whether it is paused, or a signal has stopped all its processes.
    fn is_stopped(&self) -> bool {
        let members = self.members();
        self.is_paused() || (!members.is_empty() && members.iter().all(sys::is_stopped))
    }
}
