//! Lines that a program must not print, judged as they come.

use super::lines::{WholeLines, strip};
use super::{Command, Launch};
use crate::base::{At, Caller, Error, Pattern, Result, caller, secret, text};
use crate::evidence::Topic;
use crate::sys;

#[derive(Clone, Default)]
pub(super) struct OutputRules {
    denied: Vec<(Pattern, Caller)>,
    allowed: Vec<Pattern>,
}

/// Applies the rules to one start.
#[derive(Default)]
pub(super) struct Guard {
    /// Less the denials that have been broken, since each is reported once.
    rules: OutputRules,
    streams: [WholeLines; 2],
    /// Each pattern that has been found and not yet reported, with its line.
    found: Vec<(Pattern, Caller, String)>,
}

impl Command {
    /// Fails the test if a line of the program's output has this text or [`regex`](crate::regex).
    ///
    /// Every line counts: on either stream or in a [log file](Self::log_file), in every start, during
    /// the shutdown, and however much output follows. [Logs](crate::manual::logs) has the details.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let server = s.command("sh").args(["-c", "echo ERROR: no such user; exec cat"]);
    /// server.deny_output("ERROR").allow_output("no such user").start().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn deny_output(mut self, pattern: impl Into<Pattern>) -> Self {
        match for_a_line(pattern.into()).at(caller()) {
            Ok(pattern) => self.output_rules.denied.push((pattern, caller())),
            Err(refusal) => self.refusal = Some(refusal),
        }
        self
    }

    /// Exempts the lines that have this text or [`regex`](crate::regex) from every
    /// [`deny_output`](Self::deny_output) of the command. Such a line need not come.
    #[track_caller]
    pub fn allow_output(mut self, pattern: impl Into<Pattern>) -> Self {
        match for_a_line(pattern.into()).at(caller()) {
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
    pub(super) fn is_empty(&self) -> bool {
        self.denied.is_empty()
    }

    /// What is denied here and not in `other` is added to that, with what is allowed.
    pub(super) fn pass_to(&self, other: &mut Self) {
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
    pub(super) fn new(rules: &OutputRules) -> Self {
        Self { rules: rules.clone(), ..Self::default() }
    }

    /// Takes in what is new on a stream.
    pub(super) fn feed(&mut self, stream: usize, bytes: &[u8], is_last: bool) {
        if !self.rules.is_empty() {
            let lines = self.streams[stream].after(bytes, is_last);
            self.judge(&lines);
        }
    }

    /// Judges whole lines, as they were written and without their escape sequences.
    pub(super) fn judge(&mut self, lines: &[u8]) {
        let OutputRules { denied, allowed } = &mut self.rules;
        let written = String::from_utf8_lossy(lines);
        let has_escapes = sys::find(lines, b"\x1b").is_some();
        if !has_escapes && !denied.iter().any(|(pattern, _)| pattern.may_match_one_of(&written)) {
            return;
        }
        for line in written.lines() {
            let plain = has_escapes.then(|| strip(line.as_bytes()));
            let plain = plain.as_deref().map_or(line.into(), String::from_utf8_lossy);
            let has = |pattern: &Pattern| {
                pattern.find(&plain, 0).or_else(|| pattern.find(line, 0).filter(|_| has_escapes))
            };
            let is_broken = |(pattern, _): &mut (Pattern, Caller)| {
                has(pattern).is_some() && allowed.iter().all(|it| has(it).is_none())
            };
            for (pattern, caller) in denied.extract_if(.., is_broken) {
                let start = has(&pattern).map_or(0, |found| found.start.saturating_sub(300));
                let shown = secret::hide_in_end(
                    &plain.as_bytes()[plain.floor_char_boundary(start)..],
                    start > 0,
                );
                self.found.push((
                    pattern,
                    caller,
                    text::excerpt(&String::from_utf8_lossy(&shown), 1000),
                ));
            }
        }
    }
}

impl Launch {
    /// Fails the test for each denied line that has been found since the last call.
    pub(super) fn report_denied(&self) {
        let found = std::mem::take(&mut self.state().guard.found);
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
