//! The lines that a terminal shows, for a guard or a watch: each as it stands when the program leaves it.
//!
//! A program may draw a line in parts, or change one word of it, so its output need not have the
//! text that a person reads.

use std::sync::Weak;

use harness_base::text;

use super::watch::Sighting;
use super::{CursorLine, Emulator};
use crate::process::command::output::guard::Guard;

/// Each of these takes the cursor back, or to another row.
const LEAVING: [u8; 5] = *b"\r\n\x08\x0b\x0c";
/// The last bytes of the sequences that change the text of a line.
const EDITING: &[u8] = b"@KPXb";

#[derive(Default)]
pub(crate) struct ShownLines {
    finished: Vec<String>,
    /// How many bytes have changed the cursor's line since it was last taken.
    changes: usize,
    editor: Option<EditedLine>,
    pub(super) watches: Vec<Weak<Sighting>>,
}

/// A line editor prints what is typed itself. That is the test's text, and not the program's.
struct EditedLine {
    prompt: String,
    /// With the prompt.
    whole: String,
}

impl ShownLines {
    /// Gives the emulator one of the [`text::pieces`] of a program's output.
    pub(crate) fn feed(&mut self, emulator: &mut dyn Emulator, piece: &[u8], is_sequence: bool) {
        if text::is_colour(piece) {
            emulator.feed(piece);
        } else if is_sequence {
            let before = (self.changes > 0).then(|| emulator.cursor_line());
            emulator.feed(piece);
            if let Some(line) = before.filter(|line| !line.goes_on_in(&emulator.cursor_line())) {
                self.take(line.text);
            }
            self.changes += usize::from(piece.last().is_some_and(|last| EDITING.contains(last)));
        } else {
            for part in piece.split_inclusive(|byte| LEAVING.contains(byte)) {
                let ends_in_control = part.last().is_some_and(|last| LEAVING.contains(last));
                let (text, control) = part.split_at(part.len() - usize::from(ends_in_control));
                self.write(emulator, text);
                if ends_in_control {
                    self.finish(emulator);
                    self.editor.take_if(|_| control == b"\n");
                    emulator.feed(control);
                }
            }
        }
    }

    /// A long line is taken in overlapping parts, before its start can scroll away.
    fn write(&mut self, emulator: &mut dyn Emulator, mut text: &[u8]) {
        let longest = emulator.capacity() / 3 + 1;
        while let Some(part) = text.split_off(..text.len().min(longest)).filter(|it| !it.is_empty())
        {
            if self.changes >= longest {
                self.finish(emulator);
            }
            emulator.feed(part);
            self.changes += part.len();
        }
    }

    /// Takes the cursor's line, if it has changed.
    pub(crate) fn finish(&mut self, emulator: &dyn Emulator) {
        if self.changes > 0 {
            self.take(emulator.cursor_line().text);
        }
    }

    pub(crate) fn pass_to(&mut self, guard: &mut Guard) {
        self.watches.retain(|watch| watch.strong_count() > 0);
        for line in self.finished.drain(..) {
            guard.judge_shown(&line);
            for watch in &self.watches {
                watch.upgrade().inspect(|watch| watch.judge(&line));
            }
        }
    }

    fn take(&mut self, line: String) {
        let editor = self.editor.as_ref().filter(|editor| editor.shows(&line));
        self.finished.push(editor.map_or(line, |editor| editor.prompt.clone()));
        self.changes = 0;
    }

    /// `typed` goes to a program that reads single keys, while the cursor is in `line`.
    pub(crate) fn note_typed(&mut self, line: &CursorLine, typed: &str) {
        let (before, typed) = (line.before_cursor(), typed.split(char::is_control).next());
        let earlier = self.editor.take().filter(|editor| editor.shows(before));
        let prompt = earlier.map_or(before.into(), |editor| editor.prompt);
        self.editor = Some(EditedLine { prompt, whole: [before, typed.unwrap_or("")].concat() });
    }
}

impl EditedLine {
    /// Whether `line` has the prompt, and then nothing but what was typed.
    fn shows(&self, line: &str) -> bool {
        line.starts_with(&self.prompt) && self.whole.starts_with(line.trim_end())
    }
}
