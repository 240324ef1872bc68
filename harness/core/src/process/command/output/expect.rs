//! Waiting for text that the test has not read yet.

use std::ops::ControlFlow::{Break, Continue};

use harness_base::text::ceil_boundary;
use harness_base::{At, Caller, Captures, Error, Pattern, Result, caller, runtime, secret, text};

use super::cursor::{Found, Transcript, Wanted};
use crate::process::command::{Launch, Process};
use crate::scenario::rest;

/// How much of the unread text a failure shows.
const SHOWN_LINES: usize = 20;
const SHOWN_BYTES: usize = 4000;
/// How often a program may turn out not to have finished writing.
const MAX_WAKINGS: usize = 8;

impl Process {
    /// Waits until new output, on stdout or stderr, matches a text or a [`regex`](harness_base::regex).
    ///
    /// One cursor marks how far the test has read, and each match moves it on, so no text is matched
    /// twice. It begins after the output that made the program [ready](crate::process::command::Ready), if any did.
    /// The text need not be a whole line. Escape sequences are left out, and `\r\n` and `\r` read `\n`, so
    /// each step of a progress meter is a line.
    ///
    /// A regular expression may match up to 64 KiB. If a match reaches the end of the output so far, the
    /// program may first finish writing, so that `\d+` gets the whole number. If the program pauses in
    /// mid-line, end the pattern with what follows.
    ///
    /// A match lies within one stream. When both are written at almost the same time, two pipes do not show
    /// which came first. You can expect such text in either order until the test next acts, by input, a signal,
    /// `write`, `copy` or running a command to its exit. After that it counts as read.
    /// [`merge_stderr`](crate::process::command::Command::merge_stderr) makes the order exact.
    ///
    /// The wait fails with [`Exited`](harness_base::ErrorKind::Exited) if the whole tree ends first, and with
    /// [`TimedOut`](harness_base::ErrorKind::TimedOut) after 30 seconds or the
    /// [`Command::timeout`](crate::process::command::Command::timeout). Either error shows the unread text.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let script = r#"while printf '> '; read a b; do echo "= $((a + b))"; done"#;
    /// let adder = s.command("sh").args(["-c", script]).start().await?;
    /// adder.expect("> ").await?;
    /// adder.write_stdin("2 3\n").await?;
    /// assert_eq!(&adder.expect(harness::regex(r"= (\d+)")).await?[1], "5");
    /// adder.expect("> ").await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn expect<P: Into<Pattern>>(
        &self,
        pattern: P,
    ) -> impl Future<Output = Result<Captures, Error>> + Send + use<P> {
        self.next_match(pattern.into(), caller())
    }

    fn next_match(
        &self,
        pattern: Pattern,
        caller: Caller,
    ) -> impl Future<Output = Result<Captures, Error>> + Send + use<> {
        let start = self.current();
        runtime::boxed(async move {
            let (launch, wanted) = (&start.launch, Wanted::output(pattern).at(caller)?);
            let mut captures = None;
            let mut read = |transcript: &Transcript, found: &Found| {
                captures = Some(transcript.captures(&wanted.pattern, found));
            };
            let found = launch.read_match(&wanted, &mut read, caller).await;
            found.map_err(|failure| launch.explain_unread(failure, &wanted).at(caller))?;
            Ok(captures.expect("a match has been read"))
        })
    }

    /// Waits for the next whole line that contains `text`, on stdout or stderr, and returns that
    /// line, without its escape sequences.
    ///
    /// It reads on from the cursor of [`expect`](Self::expect), moves that past the line, and fails
    /// in the same ways. So it does not find the line that made the program [ready](crate::process::command::Ready),
    /// nor one that came before an earlier match. [`stdout`](Self::stdout) still has those.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let job = s.command("sh").args(["-c", "echo step 1; echo step 2; exec cat"]).start().await?;
    /// assert_eq!(job.wait_for_line("step").await?, "step 1");
    /// assert_eq!(job.wait_for_line("step").await?, "step 2");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn wait_for_line(
        &self,
        text: &str,
    ) -> impl Future<Output = Result<String, Error>> + Send + use<> {
        let (start, wanted, caller) = (self.current(), Wanted::line(text), caller());
        runtime::boxed(async move {
            let (launch, wanted) = (&start.launch, wanted.at(caller)?);
            let mut line = String::new();
            let mut read = |transcript: &Transcript, found: &Found| line = transcript.line(found);
            let found = launch.read_match(&wanted, &mut read, caller).await;
            found.map_err(|it| launch.explain(it).note("hint", launch.hint(&wanted)).at(caller))?;
            Ok(line)
        })
    }

    /// Moves the cursor of [`expect`](Self::expect) past all that the program has written by now.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let echo = s.command("cat").start().await?;
    /// echo.write_stdin("job 1\n").await?;
    /// s.eventually("the echo", || async { Ok(echo.stdout() == "job 1\n") }).await?;
    /// echo.skip_output();
    /// echo.write_stdin("job 2\n").await?;
    /// assert_eq!(&echo.expect(harness::regex(r"job (\d)")).await?[1], "2");
    /// # Ok(()) }
    /// ```
    pub fn skip_output(&self) {
        let launch = self.launch();
        launch.read_now();
        launch.state().output.skip_all();
    }
}

impl Launch {
    /// Waits for the next match, shows it to `read`, and moves the cursor past it.
    async fn read_match(
        &self,
        wanted: &Wanted,
        read: &mut (dyn FnMut(&Transcript, &Found) + Send),
        caller: Caller,
    ) -> Result<(), Error> {
        let scenario = &self.command.scenario;
        self.state().output.transcript.settle_doubt(scenario.actions());
        let mut take = |transcript: &mut Transcript, found: &Found| {
            read(transcript, found);
            transcript.pass(found, scenario.actions());
        };
        let found = self.until_match(wanted, &mut take);
        let what = format!("{} to print {:?}", self.label(), wanted.pattern);
        scenario.bounded(&what, caller, found).await?.ok_or_else(|| self.ended_before(wanted))?;
        Ok(())
    }

    pub(crate) fn ended_before(&self, wanted: &Wanted) -> Error {
        self.exit_failure(&format!(", before it printed {:?}", wanted.pattern))
    }

    /// Gives the next match to `take`, before any other wait can see it. `None` if the tree ends first.
    pub(crate) async fn until_match(
        &self,
        wanted: &Wanted,
        take: &mut (dyn FnMut(&mut Transcript, &Found) + Send),
    ) -> Option<Found> {
        let (mut searched, mut has_rested) = ([0; 2], wanted.pattern.literal().is_some());
        loop {
            let attempt = self.until(|state| {
                let (is_over, transcript) = (state.over.is_some(), state.output.transcript());
                match transcript.search(wanted, &mut searched) {
                    Some(found) if transcript.is_at_end(&found) && !has_rested && !is_over => {
                        Some(Continue(()))
                    }
                    Some(found) => {
                        take(transcript, &found);
                        Some(Break(Some(found)))
                    }
                    None => is_over.then_some(Break(None)),
                }
            });
            if let Break(outcome) = attempt.await {
                return outcome;
            }
            // `\d+` must not settle for the first digits of a number that is still being written.
            self.until_written().await;
            has_rested = true;
        }
    }

    /// Lets the tree finish what it is in the middle of writing, and reads that. False if it writes on.
    pub(crate) async fn until_written(&self) -> bool {
        let total = || self.state().output.streams.each_ref().map(|stream| stream.tail.total());
        // It also sleeps while its pipe is full, or until its terminal has answered a query.
        for _ in 0..MAX_WAKINGS {
            let (at_first, mut before) = (total(), [0; 2]);
            let scan = || {
                before = total();
                self.members()
            };
            let is_asleep = rest::after_brief_work(scan).await;
            self.read_now();
            if !is_asleep {
                return total() == at_first;
            } else if total() == before {
                return true;
            }
        }
        false
    }

    /// Why the text after the cursor may lack a match.
    pub(crate) fn hint(&self, wanted: &Wanted) -> &'static str {
        let mut state = self.state();
        let transcript = state.output.transcript();
        let has_match = |from: [u64; 2]| {
            (0..2).any(|index| transcript.plain[index].find(&wanted.pattern, from[index]).is_some())
        };
        if wanted.is_line && has_match(transcript.cursor) {
            UNFINISHED
        } else if has_match([0; 2]) {
            if transcript.has_skipped_doubtful { ORDER_UNKNOWN } else { ALREADY_READ }
        } else if self.command.has_stdout_beside_terminal() {
            "its stdout is not its terminal, and only the terminal is searched"
        } else if transcript.has_lost {
            "some output was dropped before it was searched; raise the command's `output_limit`"
        } else {
            drop(state);
            self.silence_hint()
        }
    }

    /// Adds the text after the cursor, and why it may lack a match.
    fn explain_unread(&self, failure: Error, wanted: &Wanted) -> Error {
        let (screen, is_one_stream) = (self.screen_note(), self.command.merges_stderr);
        let unread = {
            let mut state = self.state();
            let transcript = state.output.transcript();
            [0, 1].map(|index| last_lines(transcript.plain[index].since(transcript.cursor[index])))
        };
        let mut shown = String::new();
        for (stream, text) in ["stdout", "stderr"].iter().zip(&unread) {
            if is_one_stream || !screen.is_empty() {
                shown += text;
                continue;
            }
            for line in text.lines() {
                shown += &format!("[{stream}] {line}\n");
            }
        }
        failure
            .note("command", self.command.line(500))
            .note("log file", self.unread_log_files())
            .note("stdout", self.command.stdout_remark().unwrap_or_default())
            .note("unread", if shown.is_empty() { "nothing".into() } else { shown })
            .note("screen", screen)
            .note("hint", self.hint(wanted))
    }
}

const UNFINISHED: &str = "the text is there, but no newline has followed it, and only a whole line counts;\n\
    `expect` and `Ready::output` need none";
const ALREADY_READ: &str = "it did print that earlier, but an earlier wait has used that output or passed over it: `Ready`,\n\
    `expect` and `wait_for_line` share one cursor. Wait for it before, or read `stdout()` or `stderr()`";
const ORDER_UNKNOWN: &str = "it did print that, but before the test's last action, and no later than the last match as far as\n\
    two pipes can tell. Expect it before acting, or keep the exact order with `merge_stderr()`";

fn last_lines(unread: &str) -> String {
    let start = ceil_boundary(unread, unread.len().saturating_sub(SHOWN_BYTES));
    let feeds = unread[start..].trim_end().rmatch_indices('\n');
    let start = start + feeds.map(|(feed, _)| feed + 1).nth(SHOWN_LINES - 1).unwrap_or(0);
    let end = secret::hide_in_end(&unread.as_bytes()[start..], start > 0);
    let skipped =
        if start > 0 { format!("(after {})\n", text::count(start, "byte")) } else { "".into() };
    skipped + &String::from_utf8_lossy(&end)
}
