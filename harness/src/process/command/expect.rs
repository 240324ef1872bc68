//! Waiting for text that the test has not read yet.

use std::ops::ControlFlow::{Break, Continue};

use super::plain::Plain;
use super::transcript::{Found, Transcript};
use super::{Launch, Process};
use crate::base::{At, Caller, Captures, Error, Pattern, Result, caller, secret, text};
use crate::scenario::rest;

/// How much of the unread text a failure shows.
const SHOWN_LINES: usize = 20;
const SHOWN_BYTES: usize = 4000;
/// How often a program may turn out not to have finished writing.
const MAX_WAKINGS: usize = 8;

impl Process {
    /// Waits until new output, on stdout or stderr, matches a text or a [`regex`](crate::regex).
    ///
    /// One cursor marks how far the test has read, and each match moves it on, so no text is matched
    /// twice. It begins after the output that made the program [ready](crate::Ready), if any did.
    /// The text need not be a whole line. Escape sequences are left out, and `\r\n` and `\r` read `\n`.
    /// [Expecting output](crate::Command#expecting-output) has the details.
    ///
    /// The wait fails with [`Exited`](crate::ErrorKind::Exited) if the whole tree ends first, and with
    /// [`TimedOut`](crate::ErrorKind::TimedOut) after 30 seconds or the
    /// [`Command::timeout`](crate::Command::timeout). Either error shows the unread text.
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
        let (start, pattern, caller) = (self.current(), pattern.into(), caller());
        async move { start.launch.expect(pattern, caller).await }
    }

    /// Moves the cursor of [`expect`](Self::expect) past all that the program has written by now.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let echo = s.command("cat").start().await?;
    /// echo.write_stdin("job 1\n").await?;
    /// echo.wait_for_line("job").await?;
    /// echo.skip_output();
    /// echo.write_stdin("job 2\n").await?;
    /// assert_eq!(&echo.expect(harness::regex(r"job (\d)")).await?[1], "2");
    /// # Ok(()) }
    /// ```
    pub fn skip_output(&self) {
        let launch = self.launch();
        launch.read_now();
        launch.state().transcript().skip_all();
    }
}

/// `pattern` as it is to be found in plain text.
pub(super) fn for_plain_text(pattern: Pattern) -> Result<Pattern, Error> {
    let plain = pattern.literal().map(|text| Plain::of(&format!(".{text}")).split_off(1));
    if pattern.literal().is_some_and(|text| text.contains('\x1b')) {
        return Err(Error::refused(format!(
            "{pattern:?} has an escape sequence, and those are left out"
        ))
        .note("help", "check colours in a terminal's `styled_screen()`, or in `stdout()`"));
    }
    plain.map_or(pattern, Pattern::from).not_empty()
}

impl Launch {
    async fn expect(&self, pattern: Pattern, caller: Caller) -> Result<Captures, Error> {
        let (scenario, pattern) = (&self.command.scenario, for_plain_text(pattern).at(caller)?);
        self.state().transcript.settle_doubt(scenario.actions());
        let found = self.until_match(&pattern, |transcript, found| {
            let captures = transcript.captures(&pattern, &found);
            transcript.pass(&found, scenario.actions());
            captures
        });
        let what = format!("{} to print {pattern:?}", self.label());
        let found = scenario.bounded(&what, caller, found).await;
        let ended = || self.exit_failure(&format!(", before it printed {pattern:?}"));
        found.and_then(|found| found.ok_or_else(ended)).map_err(|failure| {
            let failure = failure.note("command", self.command.line(500));
            let failure = failure.note("log file", self.unread_log_files());
            self.explain_unread(failure, &pattern).at(caller)
        })
    }

    /// Gives the next match to `take`, before any other wait can see it. `None` if the tree ends first.
    pub(super) async fn until_match<T>(
        &self,
        pattern: &Pattern,
        mut take: impl FnMut(&mut Transcript, Found) -> T,
    ) -> Option<T> {
        let (mut searched, mut has_rested) = ([0; 2], pattern.literal().is_some());
        loop {
            let attempt = self.until(|state| {
                let (is_over, transcript) = (state.over.is_some(), state.transcript());
                match transcript.search(pattern, &mut searched) {
                    Some(found) if transcript.is_at_end(&found) && !has_rested && !is_over => {
                        Some(Continue(()))
                    }
                    Some(found) => Some(Break(Some(take(transcript, found)))),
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

    /// Lets the tree finish what it is in the middle of writing, and reads that.
    pub(super) async fn until_written(&self) {
        let total = || self.state().streams.each_ref().map(|stream| stream.tail.total());
        // It also sleeps while its pipe is full, or until its terminal has answered a query.
        for _ in 0..MAX_WAKINGS {
            let mut before = [0; 2];
            let scan = || {
                before = total();
                self.members()
            };
            let is_asleep = rest::after_brief_work(scan).await;
            self.read_now();
            if !is_asleep || total() == before {
                return;
            }
        }
    }

    /// Adds the text after the cursor, and why it may lack a match.
    fn explain_unread(&self, mut failure: Error, pattern: &Pattern) -> Error {
        let (screen, is_one_stream) = (self.screen_note(), self.command.merges_stderr);
        let mut state = self.state();
        let transcript = state.transcript();
        let unread =
            [0, 1].map(|index| last_lines(transcript.plain[index].since(transcript.cursor[index])));
        let was_read = transcript.plain.iter().any(|plain| plain.find(pattern, 0).is_some());
        let hint = match (was_read, transcript.has_skipped_doubtful, transcript.has_lost) {
            (true, true, _) => ORDER_UNKNOWN,
            (true, ..) => {
                "it did print that earlier, but `expect` matches only what comes after its last match"
            }
            (.., true) => {
                "some output was dropped before it was searched; raise the command's `output_limit`"
            }
            _ => "",
        };
        drop(state);
        let labelled =
            ["stdout", "stderr"].iter().zip(&unread).filter(|(_, text)| !text.is_empty());
        let unread: Vec<String> = labelled
            .map(|(stream, text)| match is_one_stream || !screen.is_empty() {
                true => text.clone(),
                false => text.lines().map(|line| format!("[{stream}] {line}\n")).collect(),
            })
            .collect();
        failure = failure
            .note("unread", if unread.is_empty() { "nothing".into() } else { unread.concat() });
        failure
            .note("screen", screen)
            .note("hint", if hint.is_empty() { self.silence_hint() } else { hint })
    }
}

const ORDER_UNKNOWN: &str = "it did print that, but before the test's last action, and no later than the last match as far as\n\
    two pipes can tell. Expect it before acting, or keep the exact order with `merge_stderr()`";

fn last_lines(unread: &str) -> String {
    let start = unread.ceil_char_boundary(unread.len().saturating_sub(SHOWN_BYTES));
    let feeds = unread[start..].trim_end().rmatch_indices('\n');
    let start = start + feeds.map(|(feed, _)| feed + 1).nth(SHOWN_LINES - 1).unwrap_or(0);
    let end = secret::hide_in_end(&unread.as_bytes()[start..], start > 0);
    let skipped =
        if start > 0 { format!("(after {})\n", text::count(start, "byte")) } else { "".into() };
    skipped + &String::from_utf8_lossy(&end)
}
