//! Both streams of a start, with the one cursor of `expect`, `wait_for_line` and `Ready`.
//!
//! Two pipes do not say which was written first. They are read in rounds, each pipe once, and a read
//! empties its pipe. So text is known to be older than a match only if it came at least two rounds
//! before, and the other stream's text from the rounds beside a match is of doubtful age. That stays
//! readable, so that a test can expect two lines in the order in which they were written, but only
//! until the test next acts, so that it cannot pass for the answer.

use std::collections::VecDeque;
use std::ops::Range;

use harness_base::{Captures, Error, Pattern, Result, Tail};

use super::plain_text::Plain;

/// The oldest of more rounds count as one, which only adds to what is of doubtful age.
const MAX_ROUNDS: usize = 100_000;
/// How much unread text is held at least, and how much read text, for a failure to look into.
const LEAST_HELD: u64 = 1 << 20;
const READ_HELD: u64 = 16 << 10;

/// An offset in stdout and one in stderr.
pub(crate) type Offsets = [u64; 2];

#[derive(Default)]
pub struct Transcript {
    /// Where the raw streams ended after each round that is not in `plain` yet. Nothing is converted
    /// until a test asks, so that a flood of output costs nothing here.
    raw_rounds: VecDeque<Offsets>,
    /// Where they ended after the last round, and whether that read nothing.
    last_round: (Offsets, bool),
    converted: Offsets,
    pub(crate) plain: [Plain; 2],
    /// Where the plain text ended after each round.
    rounds: VecDeque<Offsets>,
    pub cursor: Offsets,
    /// Where the text of doubtful age ends, and how often the test had acted by then.
    doubtful: Option<(Offsets, u64)>,
    /// Whether the cursor has passed over such text, and whether unread text has been dropped.
    pub(crate) has_skipped_doubtful: bool,
    pub(crate) has_lost: bool,
    /// The last place in each plain text, since a skip, at which output is missing.
    pub(crate) gaps: [Option<u64>; 2],
}

/// What a wait looks for.
pub(crate) struct Wanted {
    pub(crate) pattern: Pattern,
    /// A match counts once its line has ended, and reaches to that end.
    pub(crate) is_line: bool,
}

impl Wanted {
    pub fn output(pattern: Pattern) -> Result<Self, Error> {
        Ok(Self { pattern: for_plain_text(pattern)?.not_empty()?, is_line: false })
    }

    pub fn line(text: &str) -> Result<Self, Error> {
        Ok(Self { pattern: for_plain_text(text.into())?, is_line: true })
    }
}

/// `pattern` as it is to be found in plain text.
fn for_plain_text(pattern: Pattern) -> Result<Pattern, Error> {
    let Some(text) = pattern.literal() else { return Ok(pattern) };
    if text.contains('\x1b') {
        let message = format!("{pattern:?} has an escape sequence, and those are left out");
        let help = "check colours in a terminal's `styled_screen()`, or in `stdout()`";
        return Err(Error::refused(message).note("help", help));
    }
    Ok(Plain::of(&format!(".{text}")).split_off(1).into())
}

/// A match, in one of the streams.
pub(crate) struct Found {
    stream: usize,
    range: Range<u64>,
    round: usize,
}

fn push(rounds: &mut VecDeque<Offsets>, ends: Offsets) {
    rounds.drain(..rounds.len().saturating_sub(MAX_ROUNDS));
    rounds.push_back(ends);
}

impl Transcript {
    pub(crate) fn end_round(&mut self, ends: Offsets) {
        let round = (ends, ends == self.last_round.0);
        if std::mem::replace(&mut self.last_round, round) != round {
            push(&mut self.raw_rounds, ends);
        }
    }

    pub(super) fn catch_up(&mut self, raw: [&Tail; 2]) {
        if self.raw_rounds.is_empty() {
            return;
        }
        // First, so that what is new is searched before any of it goes.
        for ((plain, cursor), raw) in self.plain.iter_mut().zip(self.cursor).zip(raw) {
            let oldest_unread = plain.end().saturating_sub(LEAST_HELD.max(raw.limit() as u64));
            plain.forget_before(cursor.saturating_sub(READ_HELD).max(oldest_unread));
            self.has_lost |= plain.start() > cursor;
        }
        while let Some(ends) = self.raw_rounds.pop_front() {
            for (index, plain) in self.plain.iter_mut().enumerate() {
                let from = std::mem::replace(&mut self.converted[index], ends[index]);
                if from < ends[index] {
                    let (start, bytes) = raw[index].between(from, ends[index]);
                    if start > from {
                        (self.has_lost, self.gaps[index]) = (true, Some(plain.end()));
                    }
                    plain.feed(bytes);
                }
            }
            push(&mut self.rounds, self.plain.each_ref().map(Plain::end));
        }
    }

    /// Leaves out a terminal's echo, which `raw` has just got, but for this many line feeds.
    pub(crate) fn pass_over_echo(&mut self, stream: usize, raw: &Tail, feeds: usize) {
        self.converted[stream] = raw.total();
        self.plain[stream].push(&"\n".repeat(feeds));
    }

    /// Moves the cursor past text of doubtful age, if the test has acted since it came.
    pub(crate) fn settle_doubt(&mut self, actions: u64) {
        if let Some((ends, _)) = self.doubtful.take_if(|(_, then)| *then != actions) {
            self.has_skipped_doubtful |= (0..2).any(|index| self.cursor[index] < ends[index]);
            self.advance(ends);
        }
    }

    /// The earliest match after the cursor. `searched` lets a later call resume where this one ended.
    pub(crate) fn search(&self, wanted: &Wanted, searched: &mut Offsets) -> Option<Found> {
        let in_stream = |stream: usize| {
            let resumed = searched[stream].saturating_sub(wanted.pattern.reach() as u64);
            let plain = &self.plain[stream];
            let Some(mut range) = plain.find(&wanted.pattern, self.cursor[stream].max(resumed))
            else {
                searched[stream] = plain.end();
                return None;
            };
            if wanted.is_line {
                range.end = plain.end_of_line(&range)?;
            }
            Some(Found { stream, round: self.round_of(stream, range.end), range })
        };
        (0..2).filter_map(in_stream).min_by_key(|found| found.round)
    }

    fn round_of(&self, stream: usize, end: u64) -> usize {
        self.rounds.partition_point(|ends| ends[stream] < end)
    }

    /// Whether nothing follows the match yet.
    pub(crate) fn is_at_end(&self, found: &Found) -> bool {
        found.range.end == self.plain[found.stream].end()
    }

    pub fn line(&self, found: &Found) -> String {
        self.plain[found.stream].line(&found.range).into()
    }

    pub fn captures(&self, pattern: &Pattern, found: &Found) -> Captures {
        self.plain[found.stream].captures(pattern, self.cursor[found.stream], &found.range)
    }

    /// Moves the cursor past the match, and past all that is known to be older.
    pub fn pass(&mut self, Found { stream, range, .. }: &Found, actions: u64) {
        let round = self.round_of(*stream, range.end);
        let mut older = round.checked_sub(2).map_or([0; 2], |round| self.rounds[round]);
        let mut doubtful =
            self.rounds.get(round + 1).or(self.rounds.back()).copied().unwrap_or_default();
        (older[*stream], doubtful[*stream]) = (range.end, range.end);
        self.advance(older);
        self.doubtful = Some((doubtful, actions));
    }

    pub(crate) fn skip_all(&mut self) {
        self.advance(self.plain.each_ref().map(Plain::end));
        (self.doubtful, self.has_skipped_doubtful, self.has_lost, self.gaps) = Default::default();
    }

    fn advance(&mut self, to: Offsets) {
        self.cursor = [0, 1].map(|index| self.cursor[index].max(to[index]));
    }
}
