//! Lines that a program must not print, judged as they come.

use std::borrow::Cow;

use harness_base::evidence::Topic;
use harness_base::text::floor_boundary;
use harness_base::{At, Caller, Error, Pattern, Result, caller, secret, text};
use harness_sys as sys;

use super::whole_lines::WholeLines;
use crate::process::command::{Command, Launch};

const BOM: &str = "\u{feff}";

#[derive(Clone, Default)]
pub(crate) struct OutputRules {
    denied: Vec<(Pattern, Caller)>,
    allowed: Vec<Pattern>,
}

/// Applies the rules to one start.
#[derive(Default)]
pub struct Guard {
    /// Less the denials that have been broken, since each is reported once.
    rules: OutputRules,
    streams: [WholeLines; 2],
    /// Each pattern that has been found and not yet reported, with its line.
    found: Vec<(Pattern, Caller, String)>,
}

impl Command {
    /// Fails the test if a line of the program's output has this text or [`regex`](harness_base::regex).
    ///
    /// Every line counts: on either stream or in a [log file](Self::log_file), in every start, during
    /// the shutdown, and however much output follows. A last line needs no newline, and one of more than
    /// 1 MiB is judged in overlapping parts. The report quotes the first line for each pattern in each start.
    ///
    /// A line is judged as a person reads it, without colours, NULs or a byte order mark. A carriage return
    /// or a move to another row begins a new line, so an allowed text does not excuse what it overwrites. The
    /// pattern is also tried on the bytes as they were written, so it can name an escape sequence or a title.
    ///
    /// In a terminal, a line of the screen is judged each time that the program leaves it or goes back in it.
    /// So a word that is redrawn in place is read with the rest of its row. What the test has typed does not
    /// count, whether the kernel or a line editor shows it.
    ///
    /// The start is [`Refused`](harness_base::ErrorKind::Refused) if the pattern has a line feed or matches an
    /// empty line, or if the command runs in a tmux session.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let server = s.command("sh").args(["-c", "echo ERROR: no such user; exec cat"]);
    /// server.deny_output("ERROR").allow_output("no such user").start().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn deny_output(self, pattern: impl Into<Pattern>) -> Self {
        self.with_denied(pattern.into(), caller())
    }

    fn with_denied(mut self, pattern: Pattern, caller: Caller) -> Self {
        match for_a_line(pattern).at(caller) {
            Ok(pattern) => self.output_rules.denied.push((pattern, caller)),
            Err(refusal) => self.refusal = Some(refusal),
        }
        self
    }

    /// Exempts the lines that have this text or [`regex`](harness_base::regex) from every
    /// [`deny_output`](Self::deny_output) of the command. Such a line need not come.
    #[track_caller]
    pub fn allow_output(self, pattern: impl Into<Pattern>) -> Self {
        self.with_allowed(pattern.into(), caller())
    }

    fn with_allowed(mut self, pattern: Pattern, caller: Caller) -> Self {
        match for_a_line(pattern).at(caller) {
            Ok(pattern) => self.output_rules.allowed.push(pattern),
            Err(refusal) => self.refusal = Some(refusal),
        }
        self
    }
}

fn for_a_line(pattern: Pattern) -> Result<Pattern, Error> {
    if pattern.source().contains('\n')
        || (pattern.literal().is_none() && has_line_feed(pattern.source()))
    {
        let why = "has a line feed, and each line is judged alone, without one";
        return Err(Error::refused(format!("{pattern:?} {why}")));
    }
    pattern.not_empty()
}

/// Whether a regular expression asks for `\n` outside a class.
fn has_line_feed(source: &str) -> bool {
    let (mut characters, mut depth) = (source.chars(), 0_usize);
    while let Some(character) = characters.next() {
        match character {
            '\\' if characters.next() == Some('n') && depth == 0 => return true,
            '[' => depth += 1,
            ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

impl OutputRules {
    pub(crate) fn is_empty(&self) -> bool {
        self.denied.is_empty()
    }

    /// What is denied here and not in `other` is added to that, with what is allowed.
    pub(crate) fn pass_to(&self, other: &mut Self) {
        let is_new = |(pattern, _): &&(Pattern, Caller)| {
            other.denied.iter().all(|(known, _)| known.source() != pattern.source())
        };
        let new: Vec<_> = self.denied.iter().filter(is_new).cloned().collect();
        if !new.is_empty() {
            other.denied.extend(new);
            other.allowed.extend(self.allowed.iter().cloned());
        }
    }
}

impl Guard {
    pub fn new(rules: &OutputRules) -> Self {
        Self { rules: rules.clone(), ..Self::default() }
    }

    /// One that has found nothing yet, and looks for what this one has not found.
    pub(crate) fn with_same_rules(&self) -> Self {
        Self::new(&self.rules)
    }

    pub(crate) fn has_found(&self) -> bool {
        !self.found.is_empty()
    }

    pub(crate) fn looks_beyond_ascii(&self) -> bool {
        self.rules.denied.iter().any(|(pattern, _)| !pattern.source().is_ascii())
    }

    /// Takes in what is new on a stream. Of one that `has_screen`, only what no screen shows is
    /// judged here, such as a title. Its lines come through [`judge_shown`](Self::judge_shown).
    pub fn feed(&mut self, stream: usize, bytes: &[u8], is_last: bool, has_screen: bool) {
        if !self.rules.is_empty() {
            let lines = self.streams[stream].after(bytes, is_last);
            self.judge_lines(&lines, has_screen);
        }
    }

    /// Judges whole lines, as they read and as they were written.
    pub fn judge(&mut self, lines: &[u8]) {
        self.judge_lines(lines, false);
    }

    fn judge_lines(&mut self, lines: &[u8], has_screen: bool) {
        let written = String::from_utf8_lossy(lines);
        let read = as_read(&written);
        let may_match = |(pattern, _): &(Pattern, Caller)| {
            pattern.may_match_one_of(&written)
                || (read != written && pattern.may_match_one_of(&read))
        };
        if !self.rules.denied.iter().any(may_match) {
            return;
        }
        for line in written.lines() {
            let read = as_read(line);
            let rows = || read.split(['\r', '\n']);
            // A pattern may name an escape sequence, or a text that was never seen whole.
            let is_only_written =
                |pattern: &Pattern| has(line, pattern) && !rows().any(|row| has(row, pattern));
            if self.rules.allowed.iter().any(is_only_written) {
                continue;
            }
            rows().filter(|_| !has_screen).for_each(|row| self.judge_shown(row));
            if !self.rules.allowed.iter().any(|pattern| has(&read, pattern)) {
                self.find(line, &is_only_written);
            }
        }
    }

    /// Judges one line as a person sees it.
    pub(crate) fn judge_shown(&mut self, line: &str) {
        if !self.rules.allowed.iter().any(|pattern| has(line, pattern)) {
            self.find(line, &|pattern| has(line, pattern));
        }
    }

    fn find(&mut self, line: &str, is_broken: &dyn Fn(&Pattern) -> bool) {
        for (pattern, caller) in self.rules.denied.extract_if(.., |it| is_broken(&it.0)) {
            let start = pattern.find(line, 0).map_or(0, |found| found.start.saturating_sub(300));
            let end = &line.as_bytes()[floor_boundary(line, start)..];
            let shown = secret::hide_in_end(end, start > 0);
            self.found.push((
                pattern,
                caller,
                text::excerpt(&String::from_utf8_lossy(&shown), 1000),
            ));
        }
    }
}

fn has(line: &str, pattern: &Pattern) -> bool {
    pattern.find(line, 0).is_some()
}

/// `written` without what a person does not see, and with a line feed where a sequence begins a row.
fn as_read(written: &str) -> Cow<'_, str> {
    let contains = |part: &&str| sys::find(written.as_bytes(), part.as_bytes()).is_some();
    if !["\x1b", "\0", "\x08", BOM].iter().any(contains) {
        return written.into();
    }
    let mut read = String::new();
    for (mut piece, is_sequence) in text::text_pieces(written) {
        if is_sequence {
            read.extend(begins_row(piece.as_bytes()).then_some('\n'));
            continue;
        }
        while let Some(nul) = sys::find(piece.as_bytes(), &[0]) {
            // Beside NULs, a byte order mark is not UTF-8.
            read += piece[..nul].trim_start_matches(char::REPLACEMENT_CHARACTER);
            piece = &piece[piece.len() - text::after_nuls(&piece.as_bytes()[nul..]).len()..];
        }
        read += piece;
    }
    let mut parts = read.split('\x08');
    let mut typed_over = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        if !typed_over.ends_with(['\r', '\n']) {
            typed_over.pop();
        }
        typed_over += part;
    }
    if contains(&BOM) { typed_over.replace(BOM, "").into() } else { typed_over.into() }
}

/// Whether a sequence takes the cursor to another row, or to the start of a row or an empty one.
fn begins_row(sequence: &[u8]) -> bool {
    match &sequence[1..] {
        [b'[', .., b'A' | b'B' | b'E' | b'F' | b'H' | b'd' | b'f' | b'u'] => true,
        rest => {
            matches!(rest, b"[G" | b"[0G" | b"[1G" | b"[2K" | b"[2J" | b"8" | b"D" | b"E" | b"M")
        }
    }
}

impl Launch {
    /// Fails the test for each denied line that has been found since the last call.
    pub(crate) fn report_denied(&self) {
        let found = std::mem::take(&mut self.state().output.guard.found);
        for (pattern, caller, line) in found {
            self.event(Topic::Fault, &format!("printed {pattern:?}"));
            self.save_logs();
            let failure = Error::violated(format!(
                "{} printed a line with {pattern:?}, which is denied",
                self.label()
            ));
            let failure = failure.note("line", line).note("command", self.command.line(500));
            let help = "if such a line is expected, name it with `allow_output`";
            self.command.scenario.fail(failure.note("help", help).at(caller));
        }
    }
}
