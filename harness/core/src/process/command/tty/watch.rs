//! Searching a terminal for what its output does not have in one piece: text that the program puts
//! together in place, and the echo of a password.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use harness_base::{Pattern, lock};

use super::{Tty, password};
use crate::process::command::output::state::OutputState;

/// What a terminal held at one moment.
#[derive(Default)]
struct Picture {
    lines: String,
    without_echo: String,
    /// How many of the lines were on the screen.
    shown: usize,
}

/// How things stood at the last `skip_output`.
#[derive(Default)]
pub(super) struct Skipped {
    picture: Picture,
    /// The ends of the terminal's plain text, and of the pipe beside it.
    text: u64,
    pipe: u64,
}

/// The first line with a pattern that the program has left, as a guard is given those.
pub(super) struct Sighting {
    pattern: Pattern,
    line: OnceLock<String>,
}

/// One `expect_no`. Matches are counted, since the screen keeps showing those that the test has read.
pub(crate) struct ScreenWatch {
    sighting: Arc<Sighting>,
    /// How many matches the program's text may have, and how many the echo.
    excused: [usize; 2],
    /// The screen had no match at first, so any line with one is new.
    was_clear: bool,
}

fn matches(pattern: &Pattern, text: &str) -> Vec<Range<usize>> {
    let (mut all, mut from) = (Vec::new(), 0);
    while let Some(found) = pattern.find(text, from).filter(|found| !found.is_empty()) {
        from = found.end;
        all.push(found);
    }
    all
}

impl Picture {
    fn of(tty: &Tty) -> Self {
        let emulator = lock(&tty.emulator);
        let [lines, without_echo] = emulator.with_and_without_echo();
        Self { lines, without_echo, shown: emulator.shown_lines() }
    }

    /// A line for each match in the program's text on the screen, and for each in a password's echo.
    ///
    /// Not every prompt for a password is recognised, so a match of all that was typed in its line counts too.
    fn search(&self, pattern: &Pattern) -> [Vec<&str>; 2] {
        let (mut drawn, mut echoed) = (Vec::new(), Vec::new());
        let lines = self.lines.lines().rev().zip(self.without_echo.lines().rev());
        for (height, (line, without_echo)) in lines.enumerate() {
            let (echo, line) = (without_echo.find('\0'), line.trim_end_matches(' '));
            if echo.is_none() && height >= self.shown {
                continue;
            }
            for found in matches(pattern, line) {
                if !without_echo[found.clone()].contains('\0') {
                    drawn.extend((height < self.shown).then_some(line));
                } else if echo >= Some(found.start) && without_echo.rfind('\0') < Some(found.end)
                    || password::is_asked_by(&line[..echo.unwrap_or(0)])
                {
                    echoed.push(line);
                }
            }
        }
        [drawn, echoed]
    }
}

impl Sighting {
    pub(super) fn judge(&self, line: &str) {
        if self.pattern.find(line, 0).is_some() {
            let _ = self.line.set(line.into());
        }
    }
}

impl ScreenWatch {
    /// A line with a match that has been shown since it began, and whether the program is still in that line.
    pub(crate) fn sighted(&self, tty: &Tty) -> Option<(String, bool)> {
        if !self.was_clear {
            return None;
        } else if let Some(line) = self.sighting.line.get() {
            return Some((line.clone(), false));
        }
        let line = lock(&tty.emulator).cursor_line().text;
        self.sighting.pattern.find(&line, 0).map(|_| (line, true))
    }

    /// A line with a match that is shown now, and whether the match is an echo.
    pub(crate) fn shown(&self, tty: &Tty) -> Option<(String, bool)> {
        let picture = Picture::of(tty);
        let found = picture.search(&self.sighting.pattern);
        let kind = (0..2).find(|&kind| found[kind].len() > self.excused[kind])?;
        Some((found[kind][0].into(), kind == 1))
    }
}

impl OutputState {
    /// Moves the cursor past all the output, and excuses all that a terminal shows.
    pub(crate) fn skip_all(&mut self) {
        let (stream, pipe) = (self.stderr_stream(), self.streams[0].tail.total());
        self.transcript().skip_all();
        if let Some(tty) = &mut self.tty {
            let text = self.transcript.cursor[stream];
            tty.skipped = Skipped { picture: Picture::of(tty), text, pipe };
        }
    }

    /// If its stdout is a pipe beside a terminal: from where that is unread.
    pub(crate) fn unread_pipe(&self) -> Option<u64> {
        self.tty.as_ref().filter(|_| !self.is_merged).map(|tty| tty.skipped.pipe)
    }

    /// Begins to watch its terminal, if it has one.
    pub(crate) fn watch_screen(&mut self, pattern: &Pattern) -> Option<ScreenWatch> {
        let stream = self.stderr_stream();
        self.transcript();
        let (tty, plain) = (self.tty.as_mut()?, &self.transcript.plain[stream]);
        let since_skip = plain.since(tty.skipped.text);
        let unread = plain.since(self.transcript.cursor[stream]);
        let read = matches(pattern, &since_skip[..since_skip.len() - unread.len()]).len();
        let [drawn, echoed] = tty.skipped.picture.search(pattern).map(|found| found.len());
        let at_first = Picture::of(tty).search(pattern)[0].len();
        // Only the cursor's line keeps the space after a prompt.
        let prompt = lock(&tty.emulator).cursor_line().text;
        let was_clear = at_first == 0 && pattern.find(&prompt, 0).is_none();
        let sighting = Arc::new(Sighting { pattern: pattern.clone(), line: OnceLock::new() });
        tty.shown.get_or_insert_default().watches.push(Arc::downgrade(&sighting));
        let excused = [at_first.min(drawn + read), echoed];
        Some(ScreenWatch { sighting, excused, was_clear })
    }
}
