//! What to look for in text, and what was found.

use std::fmt;
use std::ops::{Index, Range};

use harness_sys as sys;
use regex::{Regex, RegexBuilder};

use super::{Error, Result};

/// How far back a search resumes for a regular expression, once more text has come.
const LONGEST_MATCH: usize = 64 << 10;

/// Text to look for: a string, which stands for itself, or a [`regex()`].
#[derive(Clone)]
pub struct Pattern(Kind);

#[derive(Clone)]
enum Kind {
    Text(String),
    Regex(Regex),
}

/// A regular expression, in the syntax of the `regex` crate. `^` and `$` match at the ends of lines.
///
/// # Panics
///
/// If `source` is not valid.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// let server = s.command("sh").args(["-c", "echo serving 3 sites; exec cat"]).start().await?;
/// assert_eq!(&server.expect(harness::regex(r"serving (\d+) sites")).await?[1], "3");
/// # Ok(()) }
/// ```
#[track_caller]
pub fn regex(source: impl AsRef<str>) -> Pattern {
    match Pattern::from(source.as_ref()).into_regex() {
        Ok(pattern) => pattern,
        Err(error) => panic!("{error}"),
    }
}

impl Pattern {
    /// Reads a string as a regular expression.
    #[doc(hidden)]
    pub fn into_regex(self) -> Result<Self, Error> {
        self.compiled().map(|regex| Self(Kind::Regex(regex)))
    }

    pub(crate) fn compiled(self) -> Result<Regex, Error> {
        let source = match self.0 {
            Kind::Text(source) => source,
            Kind::Regex(regex) => return Ok(regex),
        };
        RegexBuilder::new(&source).multi_line(true).crlf(true).build().map_err(|error| {
            Error::refused("that is not a regular expression").note("why", error.to_string())
        })
    }

    /// Refuses a pattern that would be found in any text.
    #[doc(hidden)]
    pub fn not_empty(self) -> Result<Self, Error> {
        match self.find("", 0) {
            Some(_) => Err(Error::refused(format!("{self:?} matches even where there is no text"))),
            None => Ok(self),
        }
    }

    /// The string, unless it is a regular expression.
    #[doc(hidden)]
    pub fn literal(&self) -> Option<&str> {
        if let Kind::Text(text) = &self.0 { Some(text) } else { None }
    }

    /// The string, or the regular expression as it was written.
    #[doc(hidden)]
    pub fn source(&self) -> &str {
        match &self.0 {
            Kind::Text(text) => text,
            Kind::Regex(regex) => regex.as_str(),
        }
    }

    /// How far before the end of searched text a match can begin that later text completes.
    #[doc(hidden)]
    pub fn reach(&self) -> usize {
        self.literal().map_or(LONGEST_MATCH, str::len)
    }

    /// The first match from the offset `from` on. Anchors see the text before that.
    #[doc(hidden)]
    pub fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        match &self.0 {
            Kind::Text(wanted) => sys::find(&text.as_bytes()[from..], wanted.as_bytes())
                .map(|at| from + at..from + at + wanted.len()),
            Kind::Regex(regex) => regex.find_at(text, from).map(|found| found.range()),
        }
    }

    /// False only if none of the `lines`, taken alone, has a match.
    #[doc(hidden)]
    pub fn may_match_one_of(&self, lines: &str) -> bool {
        let sees_ends =
            |regex: &Regex| [r"\A", r"\z", "(?"].iter().any(|it| regex.as_str().contains(it));
        matches!(&self.0, Kind::Regex(regex) if sees_ends(regex)) || self.find(lines, 0).is_some()
    }

    /// The groups of a match that [`find`](Self::find) gave, and the text between `from` and it.
    #[doc(hidden)]
    pub fn captures(&self, text: &str, from: usize, found: Range<usize>) -> Captures {
        let mut groups = Vec::new();
        match &self.0 {
            Kind::Text(wanted) => groups.push((None, Some(wanted.clone()))),
            Kind::Regex(regex) => {
                if let Some(captures) = regex.captures_at(text, found.start) {
                    for name in regex.capture_names() {
                        let text =
                            captures.get(groups.len()).map(|group| group.as_str().to_owned());
                        groups.push((name.map(str::to_owned), text));
                    }
                }
            }
        }
        Captures { before: text[from..found.start].into(), groups }
    }
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        Self(Kind::Text(text))
    }
}

impl From<&str> for Pattern {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Pattern {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<char> for Pattern {
    fn from(character: char) -> Self {
        character.to_string().into()
    }
}

impl From<&Pattern> for Pattern {
    fn from(pattern: &Pattern) -> Self {
        pattern.clone()
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Text(text) => write!(f, "{text:?}"),
            Kind::Regex(regex) => write!(f, "/{regex}/"),
        }
    }
}

/// What [`expect`](struct.Process.html#method.expect) found: `[0]` is the whole match, and `[1]` or `["name"]`
/// a group of a [`regex()`]. Indexing panics if there is no such group, or if it took no part.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// let job = s.command("echo").arg("done: 7 rows").start().await?;
/// let found = job.expect(harness::regex(r"(?<count>\d+) rows( skipped)?")).await?;
/// assert_eq!((&found[0], &found["count"], found.get(2)), ("7 rows", "7", None));
/// assert_eq!(found.before(), "done: ");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Captures {
    before: String,
    /// The name and the text of each.
    groups: Vec<(Option<String>, Option<String>)>,
}

impl Captures {
    /// The text of a group, if it took part in the match.
    pub fn get(&self, group: usize) -> Option<&str> {
        self.groups.get(group)?.1.as_deref()
    }

    /// The unread text that came before the match on the same stream, such as a REPL's answer
    /// before its next prompt.
    pub fn before(&self) -> &str {
        &self.before
    }
}

impl Index<usize> for Captures {
    type Output = str;

    #[track_caller]
    fn index(&self, group: usize) -> &str {
        let Some(text) = self.get(group) else { panic!("the match has no group {group}") };
        text
    }
}

impl Index<&str> for Captures {
    type Output = str;

    #[track_caller]
    fn index(&self, name: &str) -> &str {
        let group = self.groups.iter().position(|(known, _)| known.as_deref() == Some(name));
        let text = group.and_then(|group| self.get(group));
        let Some(text) = text else { panic!("the match has no group {name:?}") };
        text
    }
}
