//! The function of each control and sequence, as "XTerm Control Sequences" lists them.
//!
//! One that is not here leaves xterm's screen as it is.

use std::sync::Arc;

use vte::{Params, Perform};

use super::{CELL, Xterm};

/// How many titles xterm keeps for a program to return to.
const MAX_TITLES: usize = 10;

impl Perform for Xterm {
    fn print(&mut self, character: char) {
        self.state.last_printed = Some(character);
        self.write(character);
    }

    fn execute(&mut self, control: u8) {
        match control {
            0x08 => self.move_left(1),
            b'\t' => self.tab(),
            b'\n' | 0x0b | 0x0c => {
                self.index();
                if self.state.new_line {
                    self.carriage_return();
                }
            }
            b'\r' => self.carriage_return(),
            0x0e => self.state.pen.charset = 1,
            0x0f => self.state.pen.charset = 0,
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, last: u8) {
        match (intermediates, last) {
            ([], b'7') => self.save_cursor(),
            ([], b'8') => self.restore_cursor(),
            ([], b'=' | b'>') => self.switch(66, last == b'='),
            ([], b'D') => self.index(),
            ([], b'E') => {
                self.index();
                self.carriage_return();
            }
            ([], b'H') => self.switch_tab_stop(true),
            ([], b'M') => self.reverse_index(),
            ([], b'Z') => self.answers += "\x1b[?6c",
            ([], b'c') => self.reset(),
            ([], b'l') if self.row() < self.margins.bottom => {
                (self.margins.top, self.state.is_memory_locked) = (self.row(), true);
            }
            ([], b'm') => (self.margins.top, self.state.is_memory_locked) = (0, false),
            ([], b'n') => self.state.pen.charset = 2,
            ([], b'o') => self.state.pen.charset = 3,
            ([b'#'], b'8') => self.fill_for_alignment(),
            ([slot @ b'('..=b'+'], b'0' | b'B') => {
                self.state.pen.line_drawing[usize::from(slot - b'(')] = last == b'0';
            }
            (
                [b'('..=b'+'],
                b'4' | b'5' | b'6' | b'7' | b'<' | b'=' | b'>' | b'A' | b'C' | b'E',
            )
            | ([b'('..=b'+'], b'H' | b'K' | b'Q' | b'R' | b'Y' | b'Z') => {
                self.cannot_show("a national character set");
            }
            ([], b'N' | b'O') if self.state.pen.line_drawing[usize::from(last - b'L')] => {
                self.cannot_show("a single shift of the character set");
            }
            ([], b'6' | b'9') => self.cannot_show("scrolling sideways"),
            ([], b'V') => self.cannot_show("protected text"),
            ([b'#'], b'3' | b'4' | b'6') => self.cannot_show("a line of double size"),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, all: &Params, intermediates: &[u8], is_cut: bool, last: char) {
        let mut numbers = Vec::new();
        for parameter in all {
            numbers.push(parameter[0]);
        }
        let first = numbers.first().copied().unwrap_or(0);
        let second = numbers.get(1).copied().unwrap_or(0);
        let count = usize::from(first.max(1));
        match (intermediates, last) {
            _ if is_cut && last != 'm' => {}
            ([], 'm') => self.set_attributes(all),
            ([], 'A') => self.move_up(count),
            ([], 'B') => self.move_down(count),
            ([], 'C') => self.move_right(count),
            ([], 'D') => self.move_left(count),
            ([], 'E' | 'F') => {
                if last == 'E' {
                    self.move_down(count)
                } else {
                    self.move_up(count)
                }
                self.carriage_return();
            }
            ([], 'H' | 'f') => self.go_to(count - 1, usize::from(second.max(1)) - 1),
            ([], 'G' | '`') => self.go_to(self.position().0, count - 1),
            ([], 'a') => self.go_to(self.position().0, self.position().1 + count),
            ([], 'd') => self.go_to(count - 1, self.position().1),
            ([], 'e') => self.go_to(self.position().0 + count, self.position().1),
            ([], 'I') => self.tab_forward(count),
            ([], 'Z') => self.tab_back(count),
            ([], 'g') if first == 0 => self.switch_tab_stop(false),
            ([], 'g') if first == 3 => self.clear_tab_stops(),
            ([] | [b'?'], 'J') => self.erase_in_screen(first),
            ([] | [b'?'], 'K') => self.erase_in_row(first),
            ([], 'X') => self.erase_characters(count),
            ([], '@') => self.insert_characters(count),
            ([], 'P') => self.delete_characters(count),
            ([], 'L') => self.insert_rows(count),
            ([], 'M') => self.delete_rows(count),
            ([], 'S') => self.scroll_up(count),
            ([], 'T' | '^') if numbers.len() == 1 => self.scroll_down(count),
            ([], 'b') => {
                let Some(character) = self.state.last_printed else { return };
                for _ in 0..count {
                    self.write(character);
                }
            }
            ([], 'r') => self.set_rows(first, second),
            ([], 's') if self.is_on(69) => self.set_columns(first, second),
            ([], 's') => self.save_cursor(),
            ([], 'u') => self.restore_cursor(),
            ([] | [b'?'], 'h' | 'l') | ([b'?'], 'r' | 's') => {
                for mode in numbers {
                    match last {
                        'r' => self.restore_switch(mode),
                        's' => self.save_switch(mode),
                        _ if intermediates.is_empty() => self.switch_standard(mode, last == 'h'),
                        _ => self.switch(mode, last == 'h'),
                    }
                }
            }
            ([b'!'], 'p') => self.reset_softly(),
            ([b' '], 'q') if first <= 6 => self.state.cursor_shape = first,
            ([b'>'], 'm') if first == 4 || first == 0 => self.state.modify_other_keys = second,
            ([b'>'], 'n') if first == 4 => self.state.modify_other_keys = 0,
            ([], 't') if first == 22 && second != 1 => {
                self.earlier_titles
                    .drain(..self.earlier_titles.len().saturating_sub(MAX_TITLES - 1));
                self.earlier_titles.push(self.title.clone());
            }
            ([], 't') if first == 23 && second != 1 => {
                self.title = self.earlier_titles.pop().unwrap_or(self.title.take());
            }
            ([b' '], '@' | 'A') | ([b'\''], '}' | '~') => self.cannot_show("scrolling sideways"),
            ([b'$'], 'r' | 't' | 'v' | 'x' | 'z' | '{') => self.cannot_show("editing a rectangle"),
            ([b'"'], 'q') if first == 1 => self.cannot_show("protected text"),
            // xterm shows such output only if it has no printer.
            ([], 'i') if first == 5 => self.cannot_show("a printer"),
            ([b'#'], '{' | 'p') => self.cannot_show("a stack of attributes"),
            _ => {
                let answer = self.answer(intermediates, last, first).unwrap_or_default();
                self.answers += &answer;
            }
        }
    }

    fn osc_dispatch(&mut self, parts: &[&[u8]], ends_in_bell: bool) {
        let joined = parts.join(&b';');
        let text = String::from_utf8_lossy(&joined);
        let (command, rest) = text.split_once(';').unwrap_or((&text, ""));
        match command.parse() {
            Ok(0 | 2) => self.title = Some(rest.into()),
            Ok(8) => {
                let uri = rest.split_once(';').unwrap_or_default().1.to_owned();
                self.state.pen.link = (!uri.is_empty()).then(|| Arc::new(uri));
            }
            Ok(command) => {
                self.use_palette(command, rest, if ends_in_bell { "\x07" } else { "\x1b\\" })
            }
            Err(_) => {}
        }
    }
}

impl Xterm {
    /// The reply to a sequence, if it is a query.
    fn answer(&self, intermediates: &[u8], last: char, number: u16) -> Option<String> {
        let (rows, columns) = (self.grid.rows.len(), self.grid.columns);
        let (row, column) = self.position();
        Some(match (intermediates, last, number) {
            // A VT102, so that programs count on no more than `TERM` promises.
            ([], 'c', 0) => "\x1b[?6c".into(),
            ([b'>'], 'c', 0) => "\x1b[>0;2600;1c".into(),
            ([], 'n', 5) => "\x1b[0n".into(),
            ([], 'n', 6) => format!("\x1b[{};{}R", row + 1, column + 1),
            ([b'?'], 'n', 6) => format!("\x1b[?{};{};1R", row + 1, column + 1),
            ([b'?'], 'm', 4) => format!("\x1b[>4;{}m", self.state.modify_other_keys),
            ([], 't', 14) => format!("\x1b[4;{};{}t", rows * CELL.1, columns * CELL.0),
            ([], 't', 16) => format!("\x1b[6;{};{}t", CELL.1, CELL.0),
            ([], 't', 18) => format!("\x1b[8;{rows};{columns}t"),
            ([b'$'], 'p', _) => format!("\x1b[{number};{}$y", self.report_standard(number)),
            ([b'?', b'$'], 'p', _) => format!("\x1b[?{number};{}$y", self.report(number)),
            _ => return None,
        })
    }
}
