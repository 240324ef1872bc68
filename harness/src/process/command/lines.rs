//! Finds the next whole line of a stream that contains a text, as written or as a terminal shows it.

use std::collections::VecDeque;

use super::first_seen::FirstSeen;
use crate::base::Tail;
use crate::sys;

const ESCAPE: &[u8] = b"\x1b";
/// No UTF-8 text has this byte.
const PADDING: u8 = 0xff;
const MAX_TURNS: usize = 100_000;
const LONGEST_LINE: usize = 1 << 20;
const OVERLAP: usize = 64 << 10;

#[derive(Debug, Default)]
pub(super) struct Lines {
    /// Where the last whole line ends, and how far it is known that no other does.
    whole: u64,
    scanned: u64,
    /// From the first escape sequence on, the lines without theirs. Each is padded in front to its
    /// old length, so one offset serves both.
    plain: Option<Tail>,
    /// Each offset at which this stream took over from the other, with the number of that turn.
    turns: VecDeque<(u64, u64)>,
    first_seen: FirstSeen,
}

pub(super) struct Line {
    pub(super) text: String,
    /// Where the search for the next one begins.
    pub(super) next: u64,
    /// Orders it against a line of the other stream.
    pub(super) turn: u64,
}

impl Lines {
    pub(super) fn begin_turn(&mut self, offset: u64, turn: u64) {
        self.turns.drain(..self.turns.len().saturating_sub(MAX_TURNS));
        self.turns.push_back((offset, turn));
    }

    /// The first such line from `cursor` on. The cursor moves up to it, or past all that has none.
    ///
    /// Once the stream is `closed`, its last line needs no line feed.
    pub(super) fn peek(
        &mut self,
        raw: &Tail,
        closed: bool,
        text: &str,
        cursor: &mut u64,
    ) -> Option<Line> {
        self.catch_up(raw, closed);
        let (needle, whole) = (text.as_bytes(), self.whole);
        if *cursor == 0 {
            let copies: Vec<&Tail> = [raw].into_iter().chain(&self.plain).collect();
            *cursor = self.first_seen.earliest(needle, &copies, whole);
        }
        let plain = self.plain.as_ref().filter(|_| !text.contains('\x1b'));
        let shown = plain.and_then(|plain| find_line(plain, needle, *cursor, whole));
        let until = shown.as_ref().map_or(whole, |(_, end, _)| whole.min(end + 1));
        let found = find_line(raw, needle, *cursor, until).or(shown);
        self.first_seen
            .count_search(found.as_ref().map_or(whole, |it| it.0).saturating_sub(*cursor));
        let Some((at, end, line)) = found else {
            *cursor = (*cursor).max(whole.saturating_sub(needle.len().saturating_sub(1) as u64));
            return None;
        };
        *cursor = at;
        let before = self.turns.partition_point(|(offset, _)| *offset <= end);
        let turn = before.checked_sub(1).map_or(0, |index| self.turns[index].1);
        Some(Line { text: line, next: end + 1, turn })
    }

    /// Whether `text` is in a last line that has no line feed yet.
    pub(super) fn is_unfinished(&self, raw: &Tail, text: &str) -> bool {
        let rest = raw.since(self.whole).1;
        !rest.is_empty()
            && [rest, &strip(rest)].iter().any(|it| sys::find(it, text.as_bytes()).is_some())
    }

    fn catch_up(&mut self, raw: &Tail, closed: bool) {
        let (start, fresh) = raw.since(self.scanned);
        self.scanned = raw.total();
        let last_feed = sys::find(fresh, b"\n").map(|_| start + line_start(fresh) as u64);
        let Some(end) = closed.then_some(raw.total()).or(last_feed) else { return };
        let (from, mut rest) = raw.between(std::mem::replace(&mut self.whole, end), end);
        if self.plain.as_ref().is_none_or(|plain| plain.total() != from) {
            self.plain = sys::find(rest, ESCAPE).map(|_| Tail::starting_at(from, raw.limit()));
        }
        let Some(plain) = &mut self.plain else { return };
        let mut stripped = Vec::with_capacity(rest.len());
        while let Some(escape) = sys::find(rest, ESCAPE) {
            let start = line_start(&rest[..escape]);
            let end = sys::find(&rest[escape..], b"\n").map_or(rest.len(), |feed| escape + feed);
            let shown = strip(&rest[start..end]);
            stripped.extend_from_slice(&rest[..start]);
            stripped.resize(stripped.len() + end - start - shown.len(), PADDING);
            stripped.extend_from_slice(&shown);
            rest = &rest[end..];
        }
        stripped.extend_from_slice(rest);
        plain.push(&stripped);
    }
}

/// Holds back the unfinished last line of a stream.
#[derive(Debug, Default)]
pub(super) struct WholeLines(Vec<u8>);

impl WholeLines {
    /// The lines that `bytes` finish. At the stream's end, or past a limit, a line is finished as it is.
    pub(super) fn after(&mut self, bytes: &[u8], is_last: bool) -> Vec<u8> {
        let whole = sys::find(bytes, b"\n").map(|_| self.0.len() + line_start(bytes));
        self.0.extend_from_slice(bytes);
        if is_last || (whole.is_none() && self.0.len() > LONGEST_LINE) {
            let mut lines = std::mem::take(&mut self.0);
            // The next part begins with this one's end, so that no text is lost in the cut.
            self.0.extend_from_slice(if is_last { &[] } else { &lines[lines.len() - OVERLAP..] });
            lines.extend(lines.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
            return lines;
        }
        let rest = self.0.split_off(whole.unwrap_or(0));
        std::mem::replace(&mut self.0, rest)
    }
}

/// Where the last line of `bytes` begins.
pub(super) fn line_start(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |feed| feed + 1)
}

pub(super) fn strip(line: &[u8]) -> Vec<u8> {
    let mut shown = Vec::with_capacity(line.len());
    for chunk in line.utf8_chunks() {
        shown.extend_from_slice(console::strip_ansi_codes(chunk.valid()).as_bytes());
        shown.extend_from_slice(chunk.invalid());
    }
    shown
}

/// The first `needle` between two offsets: where it is, where its line ends, and that line.
fn find_line(stream: &Tail, needle: &[u8], from: u64, until: u64) -> Option<(u64, u64, String)> {
    let (start, fresh) = stream.between(from, until);
    let found = sys::find(fresh, needle).filter(|_| !fresh.is_empty())?;
    let at = start + found as u64;
    let end = sys::find(&fresh[found..], b"\n").map_or(until, |feed| at + feed as u64);
    let (first, held) = stream.between(0, end);
    let line = &held[line_start(&held[..(at - first) as usize])..];
    let padding = line.iter().take_while(|&&byte| byte == PADDING).count();
    Some((at, end, String::from_utf8_lossy(&line[padding..]).trim_end_matches('\r').into()))
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn every_search_finds_what_reading_all_the_lines_would() {
        let mut rng = StdRng::seed_from_u64(11);
        let (mut raw, mut lines, mut written) = (Tail::new(1 << 20), Lines::default(), Vec::new());
        for _ in 0..1500 {
            let colour = ["", "", "\x1b[1m"].choose(&mut rng).unwrap();
            let number = rng.random_range(0..2000);
            let line = format!("job {colour}{number} done\n");
            let (start, end) = line.split_at(rng.random_range(0..line.len()));
            raw.push(start.as_bytes());
            lines.peek(&raw, false, "never", &mut 0);
            raw.push(end.as_bytes());
            written.push(format!("job {number} done"));

            let wanted = format!("job {} done", rng.random_range(0..2000));
            let wanted = &wanted[rng.random_range(0..4)..rng.random_range(5..wanted.len())];
            lines.first_seen.count_search(1 << 30);
            let found = lines.peek(&raw, false, wanted, &mut 0);

            let found = found.map(|line| line.text.replace("\x1b[1m", ""));
            assert_eq!(found.as_ref(), written.iter().find(|line| line.contains(wanted)));
        }
    }
}
