//! Whether a text fits an expected one, in which `[..]` is any part of a line, and a line `...` is any lines.

pub(crate) const ANY_TEXT: &str = "[..]";

/// A line that a program has produced, with its line feed if it has one.
pub(crate) struct Line<'a> {
    /// As it is to be shown and stored: with placeholders, and without secrets.
    pub(crate) shown: &'a str,
    /// As it was. An expected line may spell it either way.
    pub(crate) plain: &'a str,
    /// `[ROOT]` is the same folder as `[CWD]`, which is how the line has it.
    is_one_folder: bool,
}

/// A filter that adds or removes lines leaves only the `shown` ones to go by.
pub(crate) fn lines<'a>(shown: &'a str, plain: &'a str, is_one_folder: bool) -> Vec<Line<'a>> {
    let count = |text: &str| text.split_inclusive('\n').count();
    let plain = if shown == plain || count(shown) == count(plain) { plain } else { shown };
    let mut lines = Vec::new();
    for (shown, plain) in shown.split_inclusive('\n').zip(plain.split_inclusive('\n')) {
        lines.push(Line { shown, plain, is_one_folder });
    }
    lines
}

pub(crate) fn is_any_lines(expected: &str) -> bool {
    expected == "...\n" || expected == "..."
}

impl Line<'_> {
    pub(crate) fn fits(&self, expected: &str) -> bool {
        if expected == self.plain || expected == self.shown {
            return true;
        } else if self.is_one_folder && expected.contains("[ROOT]") {
            return self.fits(&expected.replace("[ROOT]", "[CWD]"));
        }
        // trycmd reads each backslash as a slash, for the sake of Windows' paths.
        fits_text(expected, self.shown)
            || (self.plain != self.shown && fits_text(expected, self.plain))
            || (self.plain.contains('\\') && fits_text(expected, &self.plain.replace('\\', "/")))
    }
}

fn fits_text(expected: &str, actual: &str) -> bool {
    if !expected.contains('[') {
        return expected == actual;
    }
    let expected = expected.replace("[EXE]", std::env::consts::EXE_SUFFIX);
    let Some((first, rest)) = expected.split_once(ANY_TEXT) else { return expected == actual };
    let (middle, last) = rest.rsplit_once(ANY_TEXT).unwrap_or(("", rest));
    let Some(mut actual) = actual.strip_prefix(first).and_then(|it| it.strip_suffix(last)) else {
        return false;
    };
    for part in middle.split(ANY_TEXT) {
        match actual.split_once(part) {
            Some((_, after)) => actual = after,
            None => return false,
        }
    }
    true
}

pub(crate) fn fits(expected: &str, mut actual: &[Line<'_>]) -> bool {
    let expected: Vec<&str> = expected.split_inclusive('\n').collect();
    let runs: Vec<&[&str]> = expected.split(|line| is_any_lines(line)).collect();
    for (index, run) in runs.iter().enumerate() {
        let Some(latest) = actual.len().checked_sub(run.len()) else { return false };
        let earliest = if index + 1 == runs.len() { latest } else { 0 };
        let latest = if index == 0 { 0 } else { latest };
        let is_at =
            |start: &usize| run.iter().zip(&actual[*start..]).all(|(it, line)| line.fits(it));
        match (earliest..=latest).find(is_at) {
            Some(start) => actual = &actual[start + run.len()..],
            None => return false,
        }
    }
    true
}
