//! Following the line that the kernel collects, which drops in silence what it has no room for.

use harness_base::{Error, Result};
use harness_sys::{Editing, LONGEST_LINE, LineDiscipline};

/// What has been typed since the last end of a line.
#[derive(Clone, Default)]
pub struct TypedLine {
    bytes: Vec<u8>,
    /// The next byte has no special meaning.
    is_quoted: bool,
    /// The kernel has passed it on as single keys, so it is no part of a line that begins later.
    pub(super) is_passed_on: bool,
}

impl TypedLine {
    /// Adds what is typed. If the kernel would drop some of that, it is an error and nothing is added.
    pub fn add(&mut self, discipline: &LineDiscipline, typed: &[u8]) -> Result<(), Error> {
        let Some(editing) = &discipline.editing else {
            let end = typed.iter().rposition(is_line_end);
            if end.is_some() {
                self.bytes.clear();
            }
            self.bytes.extend_from_slice(&typed[end.map_or(0, |at| at + 1)..]);
            self.bytes.truncate(LONGEST_LINE);
            self.is_passed_on = true;
            return Ok(());
        };
        let mut line = if self.is_passed_on { Self::default() } else { self.clone() };
        for &byte in typed {
            line.edit(byte, editing[usize::from(byte)]);
            if line.bytes.len() > LONGEST_LINE {
                let why = format!(
                    "while a program reads whole lines, the kernel cuts each at {LONGEST_LINE} bytes,\n\
                    however many calls have typed it"
                );
                return Err(Error::refused("that line is too long to be typed").note("why", why));
            }
        }
        *self = line;
        Ok(())
    }

    /// Whether `typed` makes it longer than the kernel could collect.
    pub(super) fn overflows_with(&self, typed: &[u8]) -> bool {
        self.bytes.len() + typed.iter().position(is_line_end).unwrap_or(typed.len()) > LONGEST_LINE
    }

    fn edit(&mut self, byte: u8, editing: Editing) {
        let is_in_word =
            |byte: &mut u8| byte.is_ascii_alphanumeric() || *byte == b'_' || *byte > 0x7f;
        match if std::mem::take(&mut self.is_quoted) { Editing::Adds } else { editing } {
            Editing::Adds => self.bytes.push(byte),
            Editing::Nothing => {}
            Editing::Quotes => self.is_quoted = true,
            Editing::EndsLine => self.bytes.clear(),
            Editing::ErasesCharacter => {
                while self.bytes.pop().is_some_and(|it| it & 0xc0 == 0x80) {}
            }
            Editing::ErasesWord => {
                while self.bytes.pop_if(|it| !is_in_word(it)).is_some() {}
                while self.bytes.pop_if(is_in_word).is_some() {}
            }
        }
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}
