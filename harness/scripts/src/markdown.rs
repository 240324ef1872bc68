//! Reads the fenced blocks of a `.md` or `.trycmd` file.

use std::iter::Peekable;
use std::str::SplitInclusive;

use harness_base::{Error, Result};

use crate::script::{Script, Status, StatusPlace, Step, Text};
use crate::source::Source;
use crate::words;

struct Lines<'a> {
    rest: Peekable<SplitInclusive<'a, char>>,
    /// Where the next line begins.
    offset: usize,
    /// The number of the last that was taken.
    number: u32,
}

impl<'a> Lines<'a> {
    fn take_if(&mut self, is_wanted: &dyn Fn(&str) -> bool) -> Option<&'a str> {
        let line = self.rest.next_if(|line| is_wanted(line))?;
        self.offset += line.len();
        self.number += 1;
        Some(line)
    }

    fn take(&mut self) -> Option<&'a str> {
        self.take_if(&|_| true)
    }

    /// The rest of the next line, if it begins so.
    fn take_after(&mut self, start: &str) -> Option<&'a str> {
        self.take_if(&|line| line.starts_with(start)).map(|line| line[start.len()..].trim())
    }
}

pub(crate) fn parse(source: &Source) -> Result<Script, Error> {
    let rest = source.text.split_inclusive('\n').peekable();
    let (mut lines, mut script) = (Lines { rest, offset: 0, number: 0 }, Script::default());
    while let Some(line) = lines.take() {
        let (fence, info) = line.split_at(line.len() - line.trim_start_matches('`').len());
        let is_inside = |line: &str| !line.starts_with(fence);
        if fence.len() >= 3 && has_steps(info.trim()) {
            while let Some(line) = lines.take_if(&is_inside) {
                script.steps.push(step(source, line, &mut lines, fence)?);
            }
        } else if looks_like_steps(line) {
            script.passed_over.get_or_insert(lines.number);
        }
        if fence.len() >= 3 {
            while lines.take_if(&is_inside).is_some() {}
            // The block before it was never closed.
            if lines.take().is_some_and(looks_like_steps) {
                script.passed_over.get_or_insert(lines.number);
            }
        }
    }
    words::check_order(source, &script.steps)?;
    Ok(script)
}

fn has_steps(info: &str) -> bool {
    let language = info.split(',').next().unwrap_or_default();
    info.is_empty()
        || (matches!(language, "console" | "trycmd") && !info.split(',').any(|it| it == "ignore"))
}

/// Whether a reader would take the line for the start of a block of steps.
fn looks_like_steps(line: &str) -> bool {
    let line = line.trim_start().to_ascii_lowercase();
    let info = line.trim_start_matches(['`', '~']);
    line.len() - info.len() >= 3
        && ["console", "trycmd"].iter().any(|it| info.trim_start().starts_with(it))
        && !info.contains("ignore")
}

/// The step that begins with `first`, the line that has just been taken.
fn step(source: &Source, first: &str, lines: &mut Lines<'_>, fence: &str) -> Result<Step, Error> {
    let line = lines.number;
    let Some(command) = first.strip_prefix("$ ") else {
        let help = "a block that is no test needs a language, as in ```text";
        return Err(source.mistake(line, "expected `$ ` and a command here").note("help", help));
    };
    let mut command = without_continuation(command.trim()).to_owned();
    while let Some(more) = lines.take_after("> ") {
        command.push('\n');
        command += without_continuation(more);
    }

    let status_start = lines.offset;
    let mut status = None;
    if let Some(word) = lines.take_after("? ") {
        status = Status::named(word).or(word.parse().ok().map(Status::Code));
        if status.is_none() {
            let message = format!(
                "`{word}` is no status; write an exit code, `success`, `failed`, `interrupted` or `skipped`"
            );
            return Err(source.mistake(lines.number, &message));
        }
    }

    let start = lines.offset;
    while lines.take_if(&|line| !line.starts_with("$ ") && !line.starts_with(fence)).is_some() {}
    let has_text = !source.text[start..lines.offset].trim().is_empty();

    let mistake = |message: String| source.mistake(line, &message);
    let (action, target) = words::parse(&command, status, has_text).map_err(mistake)?;
    Ok(Step {
        line,
        action,
        target,
        status,
        status_place: StatusPlace::Line(status_start..start),
        text: Some(Text::Below(start..lines.offset, fence.len())),
        stderr: None,
    })
}

/// A line that goes on in the next may end in a backslash, as in a shell.
fn without_continuation(line: &str) -> &str {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    &line[..line.len() - backslashes % 2]
}

/// The text that the lines below a command stand for. Their last line feed only ends the line, so
/// that output without one can be written down too.
pub(crate) fn expected_by(lines: &str) -> &str {
    lines.strip_suffix('\n').unwrap_or(lines)
}

/// `text` as lines to stand below a step. A character that would end them is elided.
pub(crate) fn lines_for(text: &str, fence: usize) -> String {
    let (mut lines, fence) = (String::new(), "`".repeat(fence));
    for line in text.split_inclusive('\n') {
        let ends_the_step = line.starts_with("$ ") || line.starts_with(&fence);
        if ends_the_step || (lines.is_empty() && joins_the_command(line)) {
            lines += "[..]";
            lines += &line[1..];
        } else {
            lines += line;
        }
    }
    lines
}

/// Whether this text, right below a command, would not be read as its output.
pub(crate) fn joins_the_command(text: &str) -> bool {
    text.starts_with("> ") || text.starts_with("? ")
}
