//! What a terminal showed at one moment.

use std::fmt;
use std::ops::Deref;

use harness_base::text::tidy;
use harness_base::{Pattern, debug};
use serde_core::{Serialize, Serializer};

use crate::scenario::Scenario;

/// What a [`Terminal`](super::Terminal) showed at one moment.
///
/// As a `str`, it is the real text: one line a row, without spaces at the ends of rows or empty rows
/// at the bottom. It displays, and serializes as a list of lines, with the evidence's placeholders.
/// A wrapped line that has a placeholder is then shown whole, since where it wraps would vary.
/// A path that the program has itself cut short or padded gets no placeholder.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// let pwd = s.command("pwd").terminal().size(10, 24).start().await?;
/// pwd.wait().await?;
/// assert!(pwd.screen().contains(s.dir().to_str().unwrap()));
/// insta::assert_snapshot!(pwd.screen(), @"[dir]");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Screen {
    text: String,
    rows: Vec<Row>,
    cursor: (u16, u16),
}

/// Text that a program has made a hyperlink, as [`Terminal::links`](super::Terminal::links) lists them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub(super) text: String,
    pub(super) url: String,
}

impl Link {
    /// What a person sees of it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where it leads.
    pub fn url(&self) -> &str {
        &self.url
    }
}

#[derive(Clone)]
pub(super) struct Row {
    pub(super) text: String,
    /// Its line goes on in the next row.
    pub(super) wraps: bool,
    /// If not, it has scrolled off, and is the beginning of a line that has not.
    pub(super) is_shown: bool,
}

/// The shown ones of `rows`, each on a line.
fn as_rows(rows: &[Row]) -> String {
    rows.iter().filter(|row| row.is_shown).flat_map(|row| [row.text.as_str(), "\n"]).collect()
}

fn as_lines(rows: &[Row]) -> String {
    rows.iter().flat_map(|row| [row.text.as_str(), if row.wraps { "" } else { "\n" }]).collect()
}

impl Screen {
    pub(super) fn new(rows: Vec<Row>, cursor: (u16, u16)) -> Self {
        Self { text: tidy(&as_rows(&rows)), rows, cursor }
    }

    /// Whether it has a text or a [`regex`](harness_base::regex), even across the place where a line was wrapped.
    pub fn contains(&self, pattern: impl Into<Pattern>) -> bool {
        let (pattern, lines) = (pattern.into(), self.whole_lines());
        [&self.text, &tidy(&lines), &lines].iter().any(|text| pattern.find(text, 0).is_some())
    }

    /// The cursor's column and row, counted from 0 at the top left.
    pub fn cursor(&self) -> (u16, u16) {
        self.cursor
    }

    /// The text with wrapped lines joined. Each line keeps the spaces at its end.
    pub(super) fn whole_lines(&self) -> String {
        as_lines(&self.rows)
    }

    fn normalized(&self) -> String {
        let show = |rows: &[Row]| {
            let line = as_lines(rows);
            if rows.len() == 1 || Scenario::normalize_current(&line) != line {
                line
            } else {
                as_rows(rows)
            }
        };
        let text: String = self.rows.split_inclusive(|row| !row.wraps).map(show).collect();
        Scenario::normalize_current(&tidy(&text))
    }
}

impl Deref for Screen {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl AsRef<str> for Screen {
    fn as_ref(&self) -> &str {
        self
    }
}

impl<T: AsRef<str> + ?Sized> PartialEq<T> for Screen {
    fn eq(&self, other: &T) -> bool {
        self.text == other.as_ref()
    }
}

impl fmt::Display for Screen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.normalized())
    }
}

impl Serialize for Screen {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.normalized().lines())
    }
}

debug!(Screen, |it| "{:?}", it.text);
