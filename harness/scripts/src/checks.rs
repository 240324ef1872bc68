//! Compares what a step has produced with what its script expects. Under `HARNESS_UPDATE=1`, a
//! difference becomes a change of the script, which is saved only if the test has no other fault.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use harness_base::{Error, Result, secret, settings, text};
use harness_core::process::command::Output;
use harness_core::scenario::Scenario;

use crate::folder::Folder;
use crate::script::{Status, StatusPlace, Step, Text};
use crate::source::{self, Source, with_line_feeds, without_bom};
use crate::{elisions, markdown, merge, toml};

const UPDATE: &str = "if the new text is right, run the test again with HARNESS_UPDATE=1";

pub(crate) struct Checks {
    pub(crate) scenario: Scenario,
    pub(crate) source: Source,
    pub(crate) folder: Folder,
    /// The folder from which reports name files.
    pub(crate) workspace: PathBuf,
    pub(crate) has_words: bool,
    /// Each `[PORT]` that the script has used, with its number.
    pub(crate) ports: Vec<(String, String)>,
    /// The files other than the script that are to change.
    pub(crate) changed_texts: Vec<Source>,
    pub(crate) changed_data: Vec<(PathBuf, Vec<u8>)>,
}

impl Checks {
    /// The lines below a step, ending in one line feed unless there are none.
    pub(crate) fn lines_below(&self, step: &Step) -> String {
        let Some(Text::Below(range, _)) = &step.text else { return String::new() };
        whole_lines(&self.source.text[range.clone()])
    }

    /// The same, to be given to a program.
    pub(crate) fn input_below(&mut self, step: &Step) -> Result<String, Error> {
        self.filled(&self.lines_below(step))
    }

    /// `text`, with the folder for each `[CWD]` or `[ROOT]`, and a leased port for each `[PORT]`, `[PORT2]` or
    /// `[PORT_ADMIN]`. trycmd would leave them as they are.
    pub(crate) fn filled(&mut self, text: &str) -> Result<String, Error> {
        if !self.has_words {
            return Ok(text.into());
        }
        let mut filled = text.to_owned();
        for (folder, name) in self.folders() {
            filled = filled.replace(name, &folder.to_string_lossy());
        }
        for (start, _) in text.match_indices("[PORT") {
            let is_inside = |it: char| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '_';
            let Some(rest) = text[start + 1..].trim_start_matches(is_inside).strip_prefix(']')
            else {
                continue;
            };
            let name = &text[start..text.len() - rest.len()];
            if name.as_bytes()[5].is_ascii_uppercase() {
                continue;
            }
            if !self.ports.iter().any(|(known, _)| known == name) {
                self.ports.push((name.into(), self.scenario.port()?.to_string()));
            }
        }
        for (name, number) in &self.ports {
            filled = filled.replace(name, number);
        }
        Ok(filled)
    }

    fn folders(&self) -> [(&Path, &str); 2] {
        [(&self.folder.cwd, "[CWD]"), (&self.folder.root, "[ROOT]")]
    }

    /// `text` as an expected one spells it: with line feeds, and names for the folders and ports.
    fn with_names(&self, text: &str) -> String {
        let mut text = with_line_feeds(text);
        for (folder, name) in self.folders() {
            text = text.replace(&*folder.to_string_lossy(), name);
        }
        for (name, number) in &self.ports {
            let (mut named, mut done) = (String::new(), 0);
            for (at, _) in text.match_indices(number) {
                let (before, after) = (&text[..at], &text[at + number.len()..]);
                if !before.ends_with(char::is_numeric) && !after.starts_with(char::is_numeric) {
                    named.extend([&text[done..at], name]);
                    done = at + number.len();
                }
            }
            text = named + &text[done..];
        }
        text
    }

    fn lines<'a>(&self, shown: &'a str, plain: &'a str) -> Vec<elisions::Line<'a>> {
        elisions::lines(shown, plain, self.folder.root == self.folder.cwd)
    }

    pub(crate) fn fits(&self, expected: &str, actual: &str) -> bool {
        let plain = self.with_names(actual);
        elisions::fits(expected, &self.lines(&plain, &plain))
            || elisions::fits(expected, &self.lines(&self.scenario.normalize(&plain), &plain))
    }

    /// `None` if `actual` fits, and otherwise the nearest text that it would fit.
    fn correction(&self, expected: &str, actual: &str) -> Option<String> {
        if self.fits(expected, actual) {
            return None;
        }
        let plain = self.with_names(actual);
        Some(merge::merge(expected, &self.lines(&self.scenario.normalize(&plain), &plain)))
    }

    /// Compares the bytes that are called `what`, as in "the output of `ls`".
    pub(crate) fn compare(
        &mut self,
        what: &str,
        expected: &Text,
        actual: &[u8],
    ) -> Result<(), Error> {
        let Ok(actual) = str::from_utf8(actual) else {
            let help = "to compare bytes, write a .toml script with `binary = true`";
            let start =
                text::excerpt(&text::lossless_bytes(&actual[..actual.len().min(2000)]), 500);
            return Err(Error::violated(format!("{what} is not UTF-8"))
                .note("start", start)
                .note("help", help));
        };
        match expected {
            Text::Below(range, fence) => {
                let old = markdown::expected_by(&self.source.text[range.clone()]);
                let Some(new) = self.correction(old, actual) else { return Ok(()) };
                let mut failure = differs(what, old, &new, &self.source, range.start);
                if new.strip_suffix('\n') == Some(old) {
                    let why = "it ends with a newline, which a script writes as an empty line below the text";
                    failure = failure.note("why", why);
                }
                unless_updating(failure)?;
                let ending = if new.is_empty() { "" } else { "\n" };
                self.replace_lines(range.clone(), markdown::lines_for(&new, *fence) + ending);
            }
            Text::Quoted(old, range) => {
                let old = with_line_feeds(old);
                let Some(new) = self.correction(&old, actual) else { return Ok(()) };
                let is_long = self.source.text[range.clone()].get(3..4) == Some("\n");
                let start = range.start + if is_long { 4 } else { 0 };
                unless_updating(differs(what, &old, &new, &self.source, start))?;
                self.source.replace(range.clone(), toml::quoted(&new));
            }
            Text::File(path) | Text::Made(path) => {
                let mut file = Source::read(path, &self.workspace)?;
                if matches!(expected, Text::Made(_)) {
                    file.keep_bom();
                }
                let actual = if file.has_bom() { without_bom(actual) } else { actual };
                let Some(new) = self.correction(&file.text, actual) else { return Ok(()) };
                unless_updating(differs(what, &file.text, &new, &file, 0))?;
                file.replace(0..file.text.len(), new);
                self.changed_texts.push(file);
            }
        }
        Ok(())
    }

    /// Compares byte for byte.
    pub(crate) fn compare_data(
        &mut self,
        what: &str,
        expected: &Text,
        actual: &[u8],
    ) -> Result<(), Error> {
        let (old, place) = match expected {
            Text::File(path) | Text::Made(path) => {
                (source::read(path, &self.workspace)?, source::shown(path, &self.workspace))
            }
            Text::Quoted(old, range) => {
                (old.clone().into(), self.source.place(self.source.line_at(range.start)))
            }
            Text::Below(..) => return self.compare(what, expected, actual),
        };
        if old == actual {
            return Ok(());
        }
        let same = old.iter().zip(actual).take_while(|(old, new)| old == new).count();
        let failure = Error::violated(format!("{what} is not as expected, from byte {same} on"));
        let sizes = [old.len(), actual.len()].map(|size| text::count(size, "byte"));
        let failure =
            failure.note("expected", format!("{place} ({})", sizes[0])).note("actual", &sizes[1]);
        match (expected, str::from_utf8(actual)) {
            _ if secret::hide_bytes(actual) != actual => {
                return Err(failure.note("why", "it holds a secret, so it cannot be stored"));
            }
            (Text::File(path) | Text::Made(path), _) => {
                unless_updating(failure)?;
                self.changed_data.push((path.clone(), actual.into()));
            }
            (Text::Quoted(_, range), Ok(text)) => {
                unless_updating(failure)?;
                self.source.replace(range.clone(), toml::quoted(text));
            }
            _ => {
                return Err(
                    failure.note("help", "keep what is not UTF-8 in a file beside the script")
                );
            }
        }
        Ok(())
    }

    /// Compares a screen or a tree, whose empty lines at the end mean nothing.
    pub(crate) fn compare_lines(
        &mut self,
        what: &str,
        step: &Step,
        actual: &str,
    ) -> Result<(), Error> {
        let (Some(Text::Below(range, fence)), old) = (&step.text, self.lines_below(step)) else {
            return Ok(());
        };
        let Some(new) = self.correction(&old, &whole_lines(actual)) else { return Ok(()) };
        unless_updating(differs(what, &old, &new, &self.source, range.start))?;
        let end = range.end.min(range.start + old.len());
        self.replace_lines(range.start..end, markdown::lines_for(&new, *fence));
        Ok(())
    }

    pub(crate) fn compare_status(
        &mut self,
        name: &str,
        step: &Step,
        output: &Output,
    ) -> Result<(), Error> {
        let (expected, actual) = (step.status.unwrap_or(Status::Code(0)), output.status());
        if expected.allows(actual) {
            // Only the very code excuses a 126 or 127, by which a shell says that it found no program.
            if matches!(expected, Status::Code(_)) {
                output.code();
            }
            return Ok(());
        }
        let ending = text::ending(actual.into_raw());
        let failure = Error::violated(format!(
            "{name} {ending}, but the script expects {}",
            expected.describe()
        ));
        // Nobody means a signal by accident.
        let Some(code) = actual.code() else { return Err(failure) };
        unless_updating(failure)?;
        match &step.status_place {
            StatusPlace::Line(range)
                if code == 0 && !markdown::joins_the_command(&self.source.text[range.end..]) =>
            {
                self.source.replace(range.clone(), String::new())
            }
            StatusPlace::Line(range) => self.replace_lines(range.clone(), format!("? {code}\n")),
            StatusPlace::Number(range) => self.source.replace(range.clone(), code.to_string()),
            StatusPlace::Value(range) if code == 0 => {
                self.source.replace(range.clone(), "\"success\"".into())
            }
            StatusPlace::Value(range) => {
                self.source.replace(range.clone(), format!("{{ code = {code} }}"))
            }
            StatusPlace::NewKey(at) => {
                self.source.replace(*at..*at, format!("status.code = {code}\n"))
            }
        }
        Ok(())
    }

    fn replace_lines(&mut self, range: std::ops::Range<usize>, lines: String) {
        self.source.end_last_line(range.start);
        self.source.replace(range, lines);
    }

    pub(crate) fn save(self) -> Result<(), Error> {
        self.source.save()?;
        for file in self.changed_texts {
            file.save()?;
        }
        for (path, contents) in self.changed_data {
            source::write(&path, &contents)?;
        }
        Ok(())
    }
}

/// Ending in one line feed, unless it is empty.
pub(crate) fn whole_lines(text: &str) -> String {
    match text.trim_end_matches('\n') {
        "" => String::new(),
        lines => format!("{lines}\n"),
    }
}

fn unless_updating(failure: Error) -> Result<(), Error> {
    if settings::update() { Ok(()) } else { Err(failure.note("help", UPDATE)) }
}

/// `old` stands in `file` from `offset` on.
fn differs(what: &str, old: &str, new: &str, file: &Source, offset: usize) -> Error {
    let pairs = old.split_inclusive('\n').zip(new.split_inclusive('\n'));
    let same = pairs.take_while(|(old, new)| old == new).count() as u32;
    Error::violated(format!("{what} is not as expected"))
        .note("expected", file.place(file.line_at(offset) + same))
        .note("diff", text::diff(old, new))
}
