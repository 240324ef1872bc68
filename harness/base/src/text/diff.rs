//! Which lines differ between two texts.

use std::fmt::Write;
use std::ops::Range;

use similar::DiffOp;
use similar::algorithms::{Capture, Compact, Replace, myers};

use super::count;
use super::escapes::{NO_NEWLINE, with_all_visible};
use crate::secret;

/// The unchanged lines that [`diff`] shows on each side of a change.
const CONTEXT: usize = 3;
/// How many lines of each text it compares at a time, since comparing takes up to quadratic time.
const WINDOW: usize = 400;
/// The most that it shows: of changes, of lines in a row with one mark, of a line's characters, and
/// of bytes in all. The last leaves room in an error's message.
const MAX_CHANGES: usize = 30;
const MAX_RUN: usize = 25;
const MAX_WIDTH: usize = 200;
const MAX_BYTES: usize = 6000;
const MORE: &str = "... and more differences";

/// Lines of the old text, and those of the new one that stand in their place.
struct Change {
    old: Range<usize>,
    new: Range<usize>,
}

/// Changes that are close together, with the unchanged lines around and between them.
pub struct Hunk<'a> {
    pub old: Range<usize>,
    pub new: Range<usize>,
    /// Each after its mark: `-`, `+` or a space.
    pub lines: Vec<(char, &'a str)>,
}

/// All that differs. This takes up to quadratic time.
pub fn hunks<'a>(old: &[&'a str], new: &[&'a str], context: usize) -> Vec<Hunk<'a>> {
    group(&changes(old, new), old, new, context)
}

/// The hunks of a unified diff, in which `-` marks what was `expected` and `+` what is `actual`.
/// It is empty only if they are equal, and otherwise has no line feed at its end.
///
/// Invisible characters, a space at the end of a line and a missing last line feed are spelled out,
/// and secrets are hidden. Of many differences it has the first, and of a long line the part that differs.
pub fn diff(expected: &str, actual: &str) -> String {
    if expected == actual {
        return String::new();
    }
    // First, since a cut or a mark may divide a secret.
    let (expected, actual) = (secret::hide(expected), secret::hide(actual));
    if expected == actual {
        return "(they differ only in a secret)".into();
    }
    let [old, new] = [&expected, &actual].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let (changes, is_all) = first_changes(&old, &new);
    let mut shown = String::new();
    for hunk in group(&changes, &old, &new, CONTEXT) {
        write_hunk(&mut shown, &hunk);
    }
    if shown.len() > MAX_BYTES {
        let end = shown.as_bytes()[..MAX_BYTES].iter().rposition(|&byte| byte == b'\n');
        shown.truncate(end.map_or(0, |end| end + 1));
    } else if is_all {
        shown.pop();
        return shown;
    }
    shown + MORE
}

/// By Myers' algorithm. `similar::capture_diff` would compile the others too.
fn changes(old: &[&str], new: &[&str]) -> Vec<Change> {
    let mut steps = Compact::new(Replace::new(Capture::new()), old, new);
    let Ok(()) = myers::diff(&mut steps, old, 0..old.len(), new, 0..new.len());
    let (mut changes, mut in_old, mut in_new) = (Vec::new(), 0, 0);
    for step in steps.into_inner().into_inner().into_ops() {
        let old = in_old..in_old + step.old_range().len();
        let new = in_new..in_new + step.new_range().len();
        (in_old, in_new) = (old.end, new.end);
        if !matches!(step, DiffOp::Equal { .. }) {
            changes.push(Change { old, new });
        }
    }
    changes
}

/// The first changes, in linear time, and whether they are all.
fn first_changes(mut old: &[&str], mut new: &[&str]) -> (Vec<Change>, bool) {
    let (mut all, mut in_old, mut in_new) = (Vec::new(), 0, 0);
    loop {
        while in_old < old.len() && old.get(in_old) == new.get(in_new) {
            (in_old, in_new) = (in_old + 1, in_new + 1);
        }
        while in_old < old.len() && in_new < new.len() && old.last() == new.last() {
            (old, new) = (&old[..old.len() - 1], &new[..new.len() - 1]);
        }
        let (old_end, new_end) = (old.len().min(in_old + WINDOW), new.len().min(in_new + WINDOW));
        let mut found = changes(&old[in_old..old_end], &new[in_new..new_end]);
        for Change { old, new } in &mut found {
            *old = in_old + old.start..in_old + old.end;
            *new = in_new + new.start..in_new + new.end;
        }
        let is_last = (old_end, new_end) == (old.len(), new.len());
        let is_at_edge = found.last().is_some_and(|it| it.old.end == old_end);
        (in_old, in_new) = (old_end, new_end);
        // What seems changed at the edge of the window may have its like just beyond that.
        if !is_last
            && is_at_edge
            && let Some(edge) = found.pop()
        {
            if found.is_empty() {
                // Nothing is alike as far as the window reaches, so the rest counts as one change.
                all.push(Change { old: edge.old.start..old.len(), new: edge.new.start..new.len() });
                return (all, true);
            }
            (in_old, in_new) = (edge.old.start, edge.new.start);
        }
        all.append(&mut found);
        if all.len() > MAX_CHANGES {
            all.truncate(MAX_CHANGES);
            return (all, false);
        } else if is_last {
            return (all, true);
        }
    }
}

fn group<'a>(
    changes: &[Change],
    old: &[&'a str],
    new: &[&'a str],
    context: usize,
) -> Vec<Hunk<'a>> {
    let mut hunks = Vec::new();
    for near in changes.chunk_by(|a, b| b.old.start - a.old.end <= 2 * context) {
        let (first, last) = (&near[0], &near[near.len() - 1]);
        let before = context.min(first.old.start);
        // A change that was left out may follow closely.
        let is_alike = |&after: &usize| {
            old.get(last.old.end + after)
                .is_some_and(|it| Some(it) == new.get(last.new.end + after))
        };
        let after = (0..context).take_while(is_alike).count();
        let (mut lines, mut done) = (Vec::new(), first.old.start - before);
        let mut add = |mark, added: &[&'a str]| {
            for line in added {
                lines.push((mark, *line));
            }
        };
        for change in near {
            add(' ', &old[done..change.old.start]);
            add('-', &old[change.old.clone()]);
            add('+', &new[change.new.clone()]);
            done = change.old.end;
        }
        add(' ', &old[done..done + after]);
        let (old, new) = (first.old.start - before, first.new.start - before);
        hunks.push(Hunk { old: old..done + after, new: new..last.new.end + after, lines });
    }
    hunks
}

fn write_hunk(shown: &mut String, Hunk { old, new, lines }: &Hunk<'_>) {
    let [old, new] =
        [old, new].map(|it| format!("{},{}", it.start + usize::from(!it.is_empty()), it.len()));
    let _ = writeln!(shown, "@@ -{old} +{new} @@");
    let runs = Vec::from_iter(lines.chunk_by(|a, b| a.0 == b.0));
    for (index, run) in runs.iter().enumerate() {
        let opposite = match run[0].0 {
            '-' => runs.get(index + 1).filter(|next| next[0].0 == '+'),
            '+' => runs[..index].last().filter(|last| last[0].0 == '-'),
            _ => None,
        };
        for (row, (mark, line)) in run.iter().take(MAX_RUN).enumerate() {
            let other = opposite.and_then(|run| run.get(row)).map_or("", |(_, other)| other);
            let part = telling_part(line.strip_suffix('\n').unwrap_or(line), other);
            let _ = writeln!(shown, "{mark}{}", with_all_visible(&part));
            if !line.ends_with('\n') {
                let _ = writeln!(shown, "{NO_NEWLINE}");
            }
        }
        if run.len() > MAX_RUN {
            let _ = writeln!(shown, "... and {}", count(run.len() - MAX_RUN, "more line"));
        }
    }
}

/// A long line from a little before where it first differs from `other`.
fn telling_part(line: &str, other: &str) -> String {
    let end_of = |text: &str| text.char_indices().nth(MAX_WIDTH).map(|(end, _)| end);
    if end_of(line).or(end_of(other)).is_none() {
        return line.into();
    }
    let (bytes, others, mut alike) = (line.as_bytes(), other.as_bytes(), 0);
    while alike < bytes.len() && alike < others.len() && bytes[alike] == others[alike] {
        alike += 1;
    }
    let start = super::floor_boundary(line, alike.saturating_sub(MAX_WIDTH / 2));
    let (before, rest) = (if start > 0 { "…" } else { "" }, &line[start..]);
    match end_of(rest) {
        Some(end) => format!("{before}{}…", &rest[..end]),
        None => format!("{before}{rest}"),
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn numbers(range: Range<usize>) -> String {
        range.map(|number| format!("{number}\n")).collect()
    }

    #[test]
    fn what_an_eye_would_miss_is_spelled_out() {
        let shown = diff("a\nb\nc\n    d\ne\n", "a\nb \nc\r\n\td\ne");
        let added = "+b\\u{20}\n+c\\r\n+\\td\n+e\n\\ no newline at the end";
        assert_eq!(shown, format!("@@ -1,5 +1,5 @@\n a\n-b\n-c\n-    d\n-e\n{added}"));
        assert_eq!(diff("", "a\n"), "@@ -0,0 +1,1 @@\n+a");
        assert_eq!(diff("a", "a"), "");
    }

    #[test]
    fn invisible_characters_are_spelled_out_and_differ_from_their_spelling() {
        for c in ['\u{a0}', '\u{ad}', '\u{301}', '\u{200b}', '\u{2028}', '\u{3164}', '\u{feff}'] {
            let code = c.escape_unicode();
            let shown = diff(&format!("é{code}語{code}\n"), &format!("é{c}語{c}\n"));
            assert_eq!(shown, format!("@@ -1,1 +1,1 @@\n-é\\{code}語\\{code}\n+é{code}語{code}"));
        }
    }

    #[test]
    fn distant_changes_in_a_huge_text_are_found_exactly() {
        let old = numbers(0..100_000);
        let new = old.replace("\n10\n", "\n10\nnew\n").replace("\n90000\n", "\n");
        let first = "@@ -9,6 +9,7 @@\n 8\n 9\n 10\n+new\n 11\n 12\n 13";
        let second =
            "@@ -89998,7 +89999,6 @@\n 89997\n 89998\n 89999\n-90000\n 90001\n 90002\n 90003";
        assert_eq!(diff(&old, &new), format!("{first}\n{second}"));
    }

    #[test]
    fn texts_with_nothing_alike_show_the_start_of_each() {
        let shown = diff(&numbers(0..50_000), &numbers(50_000..100_000));
        assert!(shown.contains("-24\n... and 49975 more lines\n+50000\n"), "{shown}");
    }

    #[test]
    fn a_long_line_shows_where_it_differs() {
        let filler = "é".repeat(100_000);
        let shown = diff(&format!("{filler}old{filler}\n"), &format!("{filler}new{filler}\n"));
        assert!(
            shown.contains("éoldé") && shown.contains("énewé") && shown.len() < 1000,
            "{shown}"
        );
    }

    #[test]
    fn the_changes_turn_the_old_text_into_the_new() {
        let mut rng = StdRng::seed_from_u64(24);
        for _ in 0..200 {
            let (length, words) = (rng.random_range(0..1500), ["a\n", "b\n", "c\n", "\n"]);
            let old = Vec::from_iter((0..length).map(|_| words[rng.random_range(0..4)]));
            let mut new = old.clone();
            for _ in 0..rng.random_range(0..40) {
                let start = rng.random_range(0..=new.len());
                let end = new.len().min(start + rng.random_range(0..3));
                new.splice(start..end, words[..rng.random_range(0..3)].iter().copied());
            }
            let (changes, is_all) = first_changes(&old, &new);
            let mut patched = old.clone();
            for change in changes.iter().rev() {
                patched.splice(change.old.clone(), new[change.new.clone()].iter().copied());
            }
            assert_eq!(patched == new, is_all);
            assert!(diff(&old.concat(), &new.concat()).len() <= MAX_BYTES + MORE.len());
        }
    }
}
