//! Waiting for a program to do nothing: to come to rest, or to leave something unprinted.

use std::time::Duration;

use harness_base::{Caller, Error, FAST, Pattern, Result, caller, runtime, secret, text};
use harness_sys::{self as sys, Id, Proc, RunState};

use super::cursor::{Offsets, Wanted};
use super::plain_text::Plain;
use crate::process::command::start::launch::LaunchState;
use crate::process::command::tty::Tty;
use crate::process::command::tty::watch::ScreenWatch;
use crate::process::command::{Launch, Process};
use crate::scenario::rest;

/// A tree with a quick timer never sleeps from one look to the next, so this many silent looks will do.
const SILENT_LOOKS: usize = 10;
const OUTPUT_STOPPED: &str = "its terminal's output is stopped, as by `C-s`; `C-q` starts it again";

impl Process {
    /// Waits until the program's whole tree is at rest, and all that it has printed has arrived.
    ///
    /// Use it to check that an action has had no effect, or no further one. A tree is at rest when all its
    /// threads are asleep or gone, and for 10 ms it has printed nothing and started no process. A program
    /// that waits for a timer or for another program is asleep too, so use [`expect`](Self::expect) or
    /// [`expect_no`](Self::expect_no) for what comes after a delay. A program that has exited is at rest too.
    /// So is one at a disk fault's `hang`, but not one at its `delay`.
    ///
    /// A tree that stays busy gives [`TimedOut`](harness_base::ErrorKind::TimedOut) after 30 seconds or
    /// the [`Command::timeout`](crate::process::command::Command::timeout). The error is
    /// [`Refused`](harness_base::ErrorKind::Refused) if the program is [paused](Self::pause) or stopped by a signal,
    /// or if its terminal's output is stopped. The test fails if it drops such an error unread.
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
    /// [`skip_output`](Self::skip_output) leaves that out. It does not move the cursor. Text that an earlier
    /// wait has passed over does not count, so use [`deny_output`](crate::process::command::Command::deny_output)
    /// to check that something is never printed. Text that the program keeps in a buffer is not seen.
    ///
    /// `HARNESS_TIME_SCALE` does not stretch `time`, since the program's own timers keep their pace. Instead, a
    /// program that is busy when the time is up gets 30 ms more of CPU time. To wait for longer work, call
    /// [`settle`](Self::settle) first.
    ///
    /// Silence proves nothing if the program could not speak, or was not heard. So it is also an error if the
    /// program ends ([`Exited`](harness_base::ErrorKind::Exited)), is paused at any moment, has closed all its
    /// streams, writes more than its [`output_limit`](crate::process::command::Command::output_limit) between two
    /// searches, or has a [`log_file`](crate::process::command::Command::log_file) that cannot be read or a terminal
    /// whose output is stopped. The test fails if it drops any error of this method unread.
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
    screen: Option<ScreenWatch>,
    /// A stdout beside a terminal, which no other wait reads; and how much of it has been converted.
    pipe: Option<(Plain, u64)>,
}

/// What ends an `expect_no` early.
enum Breach {
    /// `may_grow` is for a match that the rest of its line could undo.
    Printed {
        line: String,
        may_grow: bool,
    },
    /// The screen has it, in this line.
    Shown {
        line: String,
        is_echo: bool,
    },
    Dropped,
    Ended,
    /// The program could not speak, for this reason.
    Muted(&'static str),
}

const PAUSED: Breach = Breach::Muted("it was paused");

impl Vigil {
    fn look(&mut self, state: &mut LaunchState) -> Option<Breach> {
        let mut has_lost = false;
        if let Some((plain, converted)) = &mut self.pipe {
            let (start, bytes) = state.output.streams[0].tail.since(*converted);
            (has_lost, *converted) = (start > *converted, start + bytes.len() as u64);
            plain.forget_before(self.searched[0].saturating_sub(2 * self.pattern.reach() as u64));
            plain.feed(bytes);
        }
        let transcript = state.output.transcript();
        let stdout = self.pipe.as_ref().map_or(&transcript.plain[0], |(plain, _)| plain);
        for (index, plain) in [stdout, &transcript.plain[1]].into_iter().enumerate() {
            let (from, searched) = (self.from[index], self.searched[index]);
            let resumed = searched.saturating_sub(self.pattern.reach() as u64);
            if let Some(found) = plain.find(&self.pattern, from.max(resumed)) {
                let may_grow = found.end == plain.end() && self.pattern.literal().is_none();
                let end = plain.end_of_line(&found).unwrap_or(plain.end());
                let line = plain.line(&(found.start..end)).into();
                return Some(Breach::Printed { line, may_grow });
            }
            has_lost |= plain.start() > searched || transcript.gaps[index] >= Some(from);
            self.searched[index] = plain.end();
        }
        let watched = self.screen.as_ref().zip(state.output.tty.as_ref());
        if let Some((line, may_grow)) = watched.and_then(|(screen, tty)| screen.sighted(tty)) {
            return Some(Breach::Printed { line, may_grow });
        }
        // A daemon's launcher succeeds and goes.
        let has_exited =
            state.exits.of_program.is_some_and(|it| it.status != 0 || watched.is_some());
        if has_lost {
            Some(Breach::Dropped)
        } else if has_exited || state.over.is_some() {
            Some(Breach::Ended)
        } else {
            (state.pauses != self.pauses).then_some(PAUSED)
        }
    }

    /// The same, and then at the whole screen, which takes too long to do after each read.
    fn look_closely(&mut self, state: &mut LaunchState) -> Option<Breach> {
        self.look(state).or_else(|| {
            let (line, is_echo) = self.screen.as_ref()?.shown(state.output.tty.as_ref()?)?;
            Some(Breach::Shown { line, is_echo })
        })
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
                return Err(self.cannot_finish().note("help", "`resume()` it first"));
            } else if self.state().over.is_some() {
                return self.until_over().await.map(drop);
            }
            #[cfg(feature = "faults")]
            let was_delayed = self.is_delayed().await;
            let now = self.look_when_asleep().await;
            #[cfg(feature = "faults")]
            let now = match was_delayed || self.is_delayed().await {
                true => {
                    *unrest = "one of its calls is waiting for the end of a `delay`";
                    None
                }
                false => now,
            };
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
                        return self.finish_settling();
                    }
                }
            }
            last = now;
            runtime::sleep(FAST).await;
        }
    }

    /// Whether one of its threads sleeps only because a fault makes its call slow.
    #[cfg(feature = "faults")]
    async fn is_delayed(&self) -> bool {
        let delayed = crate::faults::delayed(&self.command.scenario).await;
        !delayed.is_empty()
            && self.members().iter().any(|row| delayed.contains(&row.id.pid))
            && !self.is_stopped()
    }

    fn cannot_finish(&self) -> Error {
        Error::refused(format!("{} cannot finish its work", self.label()))
    }

    /// A tree that is held up looks as if it were at rest.
    fn finish_settling(&self) -> Result<(), Error> {
        if self.is_stopped() {
            let why = "a signal has stopped it; `Signal::Cont` lets it go on";
            return Err(self.cannot_finish().note("why", why));
        } else if self.is_output_stopped() {
            return Err(self.cannot_finish().note("why", OUTPUT_STOPPED));
        }
        self.give_up_frame();
        Ok(())
    }

    fn give_up_frame(&self) {
        self.state.update(|state| state.output.give_up_frame());
        self.report_output();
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
        let violated = |did: &str, line: &str, hint: &str| {
            let failure = format!("{} {did} {pattern:?}, which it must not", self.label());
            let line = text::excerpt(&secret::hide(line), 1000);
            let hint = format!("{hint} counts; `skip_output()` leaves it out");
            Error::violated(failure).note("line", line).note("hint", hint)
        };
        let failure = match self.until_breach(&pattern, time).await {
            None if !self.unread_log_files().is_empty() => unproven("its log was not read"),
            None => return self.unsupported().map_or(Ok(()), |doubt| Err(self.explain(doubt))),
            Some(Breach::Printed { line, .. }) => {
                violated("printed", &line, "unread text from before the call")
            }
            Some(Breach::Shown { line, is_echo: false }) => {
                violated("shows", &line, "text that was drawn before the call")
            }
            Some(Breach::Shown { line, is_echo: true }) => violated(
                "lets its terminal echo",
                &line,
                "the echo of a password, or of a whole line,",
            ),
            Some(Breach::Dropped) => unproven("some output was dropped before it was searched")
                .note("hint", "raise the command's `output_limit`, or call `skip_output()` first"),
            Some(Breach::Ended) => self.exit_failure(&format!(", before it had gone {claim}")),
            Some(Breach::Muted(why)) => unproven(why),
        };
        Err(self.explain(failure))
    }

    async fn until_breach(&self, pattern: &Pattern, time: Duration) -> Option<Breach> {
        let actions = self.command.scenario.actions();
        let mut vigil = {
            let state = &mut *self.state();
            state.output.transcript.settle_doubt(actions);
            let (from, pauses) = (state.output.transcript.cursor, state.pauses);
            let screen = state.output.watch_screen(pattern);
            let pipe = state.output.unread_pipe().map(|start| (Plain::default(), start));
            Vigil { pattern: pattern.clone(), from, searched: from, pauses, screen, pipe }
        };
        if self.is_stopped() {
            return Some(PAUSED);
        }
        let watch = async {
            loop {
                let first = vigil.look_closely(&mut self.state());
                let breach = match first {
                    Some(breach) => breach,
                    None => self.until(|state| vigil.look(state)).await,
                };
                if !matches!(breach, Breach::Printed { may_grow: true, .. } | Breach::Shown { .. })
                {
                    return breach;
                }
                self.until_written().await;
                if let Some(breach) = vigil.look_closely(&mut self.state()) {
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
        self.give_up_frame();
        let breach = vigil.look_closely(&mut self.state());
        breach.or_else(|| self.muted())
    }

    /// Why it cannot print now, if it cannot.
    fn muted(&self) -> Option<Breach> {
        if self.is_stopped() {
            return Some(PAUSED);
        } else if self.is_output_stopped() {
            return Some(Breach::Muted(OUTPUT_STOPPED));
        }
        let output = &self.state().output;
        let is_closed = output.readers.iter().all(Option::is_none) && output.log_files.is_empty();
        is_closed.then_some(Breach::Muted("it has closed its stdout and its stderr"))
    }

    /// Whether it is paused, or a signal has stopped the program or all that it has left.
    /// A shell's suspended job does not count.
    fn is_stopped(&self) -> bool {
        let (members, program) = (self.members(), self.state().started.map(|it| it.program));
        let is_stopped = |row: &Proc| row.state == RunState::Stopped && sys::is_stopped(row);
        self.is_paused()
            || members.iter().any(|row| Some(row.id) == program && is_stopped(row))
            || (!members.is_empty() && members.iter().all(is_stopped))
    }

    fn is_output_stopped(&self) -> bool {
        self.state().output.tty.as_ref().is_some_and(Tty::is_output_stopped)
    }
}
