//! The least change to an expected text that makes an actual one fit it. What still fits stays as it
//! was written, elisions included.

use std::ops::Range;

use crate::elisions::{self, ANY_TEXT, Line, is_any_lines};

/// The most pairs that are weighed at once. A larger text is divided.
const MAX_PAIRS: usize = 100_000;
/// The cost of a piece that is added or removed. Changing one costs less, and the less the more stays of it.
const GAP: u32 = 20;

#[derive(Clone, Copy)]
enum Piece {
    /// This expected piece stays.
    Kept(usize),
    /// This expected piece becomes that actual one.
    Changed(usize, usize),
    /// This actual piece is new.
    Added(usize),
}

/// Two lists to be aligned: of lines, or of the words of one line.
struct Lists<'a> {
    expected: &'a [&'a str],
    actual: &'a [&'a str],
    is_elision: &'a dyn Fn(&str) -> bool,
    fits: &'a dyn Fn(usize, usize) -> bool,
}

pub(crate) fn merge(expected: &str, actual: &[Line<'_>]) -> String {
    let expected: Vec<&str> = expected.split_inclusive('\n').collect();
    let shown: Vec<&str> = actual.iter().map(|line| line.shown).collect();
    let fits = |old: usize, new: usize| actual[new].fits(expected[old]);
    let lists =
        Lists { expected: &expected, actual: &shown, is_elision: &is_any_lines, fits: &fits };
    let (mut merged, mut pieces) = (String::new(), Vec::new());
    lists.align(0..expected.len(), 0..shown.len(), &mut pieces);
    for piece in pieces {
        // The last expected line may end in an elision, which has stood for the line feed too.
        if !merged.is_empty() && !merged.ends_with('\n') {
            merged.push('\n');
        }
        match piece {
            Piece::Kept(old) => merged += expected[old],
            // Or it would stand for any lines from then on.
            Piece::Changed(_, new) | Piece::Added(new) if is_any_lines(shown[new]) => {
                merged += &shown[new].replace("...", "..[..]");
            }
            Piece::Changed(old, new) => merged += &merge_line(expected[old], &actual[new]),
            Piece::Added(new) => merged += shown[new],
        }
    }
    // Nothing but `...` would fit any text from then on.
    let has_a_line = !merged.split_inclusive('\n').all(is_any_lines);
    if has_a_line && elisions::fits(&merged, actual) { merged } else { shown.concat() }
}

/// The new line, with the old one's elisions if it is still much the same line.
fn merge_line(expected: &str, actual: &Line<'_>) -> String {
    if !expected.contains(ANY_TEXT) {
        return actual.shown.into();
    }
    let (old, new) = (words(expected), words(actual.shown));
    let (is_elision, fits) = (|word: &str| word == ANY_TEXT, |a: usize, b: usize| old[a] == new[b]);
    let lists = Lists { expected: &old, actual: &new, is_elision: &is_elision, fits: &fits };
    let (mut merged, mut pieces, mut kept) = (String::new(), Vec::new(), 0);
    lists.align(0..old.len(), 0..new.len(), &mut pieces);
    let weight = |word: &str| if is_elision(word) { 0 } else { word.trim().len() };
    for piece in pieces {
        match piece {
            Piece::Kept(index) => {
                merged += old[index];
                kept += weight(old[index]);
            }
            Piece::Changed(_, index) | Piece::Added(index) => merged += new[index],
        }
    }
    let is_alike = 2 * kept >= old.iter().map(|word| weight(word)).sum::<usize>();
    if is_alike && actual.fits(&merged) { merged } else { actual.shown.into() }
}

/// Runs of letters, runs of digits, elisions, and each other character.
fn words(mut line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = line.chars().next() {
        let rest = match first {
            _ if line.starts_with(ANY_TEXT) => &line[ANY_TEXT.len()..],
            _ if first.is_alphabetic() => line.trim_start_matches(char::is_alphabetic),
            _ if first.is_numeric() => line.trim_start_matches(char::is_numeric),
            _ => &line[first.len_utf8()..],
        };
        words.push(&line[..line.len() - rest.len()]);
        line = rest;
    }
    words
}

impl Lists<'_> {
    fn is_elision_at(&self, old: usize) -> bool {
        (self.is_elision)(self.expected[old])
    }

    fn align(&self, mut old: Range<usize>, mut new: Range<usize>, pieces: &mut Vec<Piece>) {
        while !old.is_empty()
            && !new.is_empty()
            && !self.is_elision_at(old.start)
            && (self.fits)(old.start, new.start)
        {
            pieces.push(Piece::Kept(old.start));
            (old.start, new.start) = (old.start + 1, new.start + 1);
        }
        if old.len() < 8 || old.len() * new.len() <= MAX_PAIRS {
            return self.align_exactly(old, new, pieces);
        }
        let (old_middle, new_middle) = self.middle(&old, &new);
        self.align(old.start..old_middle, new.start..new_middle, pieces);
        self.align(old_middle..old.end, new_middle..new.end, pieces);
    }

    /// Where to divide both lists: at a piece that fits in one place only, if there is one near the middle.
    fn middle(&self, old: &Range<usize>, new: &Range<usize>) -> (usize, usize) {
        let middle = old.start + old.len() / 2;
        for index in middle..old.end.min(middle + 10) {
            let mut places = new.clone().filter(|place| (self.fits)(index, *place));
            if let (false, Some(place), None) =
                (self.is_elision_at(index), places.next(), places.next())
            {
                return (index, place);
            }
        }
        (middle, new.start + new.len() / 2)
    }

    fn align_exactly(&self, old: Range<usize>, new: Range<usize>, pieces: &mut Vec<Piece>) {
        // For each pair of places: the least cost of all that follows, and the first step of that way.
        let width = new.len() + 1;
        let mut best = vec![(0, (0u8, 0u8)); (old.len() + 1) * width];
        let cell = |a: usize, b: usize| (a - old.start) * width + b - new.start;
        for a in (old.start..=old.end).rev() {
            let is_elision = a < old.end && self.is_elision_at(a);
            for b in (new.start..=new.end).rev() {
                let (here, gap) = (cell(a, b), if is_elision { 0 } else { GAP });
                let mut choice = (u32::MAX, (0, 0));
                if a < old.end && b < new.end && !is_elision {
                    choice = (best[here + width + 1].0 + self.cost(a, b), (1, 1));
                }
                if a < old.end && best[here + width].0 + gap < choice.0 {
                    choice = (best[here + width].0 + gap, (1, 0));
                }
                if b < new.end && best[here + 1].0 + gap < choice.0 {
                    choice = (best[here + 1].0 + gap, (0, 1));
                }
                if choice.0 != u32::MAX {
                    best[here] = choice;
                }
            }
        }
        let (mut a, mut b) = (old.start, new.start);
        while a < old.end || b < new.end {
            let is_elision = a < old.end && self.is_elision_at(a);
            let step = best[cell(a, b)].1;
            match step {
                (1, 1) if (self.fits)(a, b) => pieces.push(Piece::Kept(a)),
                (1, 1) => pieces.push(Piece::Changed(a, b)),
                (1, 0) if is_elision => pieces.push(Piece::Kept(a)),
                (0, 1) if !is_elision => pieces.push(Piece::Added(b)),
                _ => {}
            }
            (a, b) = (a + usize::from(step.0), b + usize::from(step.1));
        }
    }

    /// Changing a piece is cheaper than removing it, or an elision beside it would swallow the new one.
    fn cost(&self, old: usize, new: usize) -> u32 {
        if (self.fits)(old, new) {
            return 0;
        }
        let (old, new) = (self.expected[old].as_bytes(), self.actual[new].as_bytes());
        let shorter = old.len().min(new.len()).min(GAP as usize);
        let (mut start, mut end) = (0, 0);
        while start < shorter && old[start] == new[start] {
            start += 1;
        }
        while end < shorter && old[old.len() - 1 - end] == new[new.len() - 1 - end] {
            end += 1;
        }
        GAP - 1 - (start + end).min(GAP as usize / 2) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(expected: &str, actual: &str) -> String {
        merge(expected, &elisions::lines(actual, actual, true))
    }

    #[test]
    fn only_what_differs_changes() {
        for [expected, actual, wanted] in [
            ["a\n...\nz\n", "A\nb\nc\nz\n", "A\n...\nz\n"],
            ["a\n...\nz\n", "a\nb\nc\nZ\n", "a\n...\nZ\n"],
            ["...\ntotal: 3\n...\n", "a\nb\ntotal: 4\nc\n", "...\ntotal: 4\n...\n"],
            ["pid [..]\nend\n", "new\npid 7\nend\n", "new\npid [..]\nend\n"],
            ["gone\npid [..]\n", "pid 7\n", "pid [..]\n"],
            ["took [..]ms, 3 files\n", "took 12ms, 4 files\n", "took [..]ms, 4 files\n"],
            ["[..] INFO up\n", "12:00:01 INFO ready\n", "[..] INFO ready\n"],
            ["version [..]\n", "error: no such thing\n", "error: no such thing\n"],
            ["a [..]", "a 1\nb\n", "a [..]\nb\n"],
            ["a", "a\n", "a\n"],
            ["", "...\n", "..[..]\n"],
            ["a\n", "", ""],
            ["usage\n...\n", "", ""],
        ] {
            assert_eq!(merged(expected, actual), wanted, "{expected:?} and {actual:?}");
        }
    }

    #[test]
    fn a_long_text_keeps_its_elisions() {
        let lines =
            |value: &str| String::from_iter((0..3000).map(|n| format!("row {n}: {value}\n")));
        let (expected, actual) = (lines("[..]") + "old\n", format!("first\n{}new\n", lines("7")));
        assert_eq!(merged(&expected, &actual), format!("first\n{}new\n", lines("[..]")));
    }
}
