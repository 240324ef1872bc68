//! Reading a terminal's grid as screens, lines and links.

use std::ops::Range;

use harness_base::text;
use vte::{Parser, Perform};

use super::grid::{Cell, Part};
use super::screen::{Link, Row, Screen};
use super::style::{self, Style};
use super::xterm::Xterm;
use crate::process::command::tty;
use crate::terminal::keys::KeyModes;

const SCROLLBACK: usize = 2000;

// What the page's `screen.js` reads. They pass for colours, so that a secret is found across them.
const CELL_END: &str = "\x1b[1000m";
const NARROW_CELL: &str = "\x1b[1001m";
const WIDE_CELL: &str = "\x1b[1002m";
const CURSOR: &str = "\x1b[1003m";
const TOP: &str = "\x1b[1004m";

pub(super) struct Emulator {
    pub(super) xterm: Xterm,
    /// Its buffer for a title or a link has a fixed size, which is enough since `feed` takes those past it.
    parser: Parser,
}

/// Which part of what the terminal holds is wanted, and in which form.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum View {
    Plain,
    /// With tags.
    Styled,
    /// With escape sequences, for its colours and for what the page needs to know of its grid.
    Coloured,
    WithScrollback,
    /// The same with a NUL for each byte of the echo, spaces aside.
    WithoutEcho,
}

impl Emulator {
    pub(super) fn new(size: (u16, u16)) -> Self {
        // One more row shows that the start is missing.
        Self { xterm: Xterm::new(size, SCROLLBACK + 1), parser: Parser::new() }
    }

    pub(super) fn size(&self) -> (u16, u16) {
        (self.xterm.grid.columns as u16, self.xterm.grid.rows.len() as u16)
    }

    pub(super) fn key_modes(&self) -> KeyModes {
        KeyModes {
            application_cursor: self.xterm.is_on(1),
            application_keypad: self.xterm.is_on(66),
            modify_others: self.xterm.state.modify_other_keys,
            backspace_is_ctrl_h: self.xterm.is_on(67),
            enter_adds_line_feed: self.xterm.state.new_line,
        }
    }

    /// Those of the scrollback and the screen. One that the terminal has wrapped is whole.
    pub(super) fn links(&self) -> Vec<Link> {
        let grid = &self.xterm.grid;
        let (mut links, mut is_open) = (Vec::<Link>::new(), false);
        for line in self.rows() {
            for cell in grid.line(line).iter().filter(|it| !it.is_padding()) {
                if let Some(url) = cell.link.as_deref() {
                    if !is_open || links.last().is_none_or(|last| last.url != *url) {
                        links.push(Link { text: String::new(), url: url.into() });
                    }
                    let last = links.len() - 1;
                    push_character(cell, &mut links[last].text);
                }
                is_open = cell.link.is_some();
            }
            is_open &= self.wraps(line);
        }
        links
    }

    pub(super) fn screen(&self, view: View) -> Screen {
        let grid = &self.xterm.grid;
        let Range { start: oldest, end } = self.rows();
        let top = if matches!(view, View::WithScrollback | View::WithoutEcho) { oldest } else { 0 };
        // Back to the beginning of a line that has scrolled off in part.
        let first = (oldest..top).rev().take_while(|&line| self.wraps(line)).last().unwrap_or(top);
        let (mut marker, mut pen) = (style::Marker::default(), style::Pen::default());
        let rows = (first..end).map(|line| {
            let (mut text, wraps) = (String::new(), self.wraps(line));
            for (column, cell) in grid.line(line).iter().enumerate() {
                match view {
                    _ if cell.is_padding() => continue,
                    View::Styled => marker.switch_to(cell.style, &mut text),
                    View::Coloured => {
                        pen.switch_to(cell.style, &mut text);
                        self.push_cell(cell, line, column, &mut text);
                        continue;
                    }
                    View::WithoutEcho if cell.is_echo && cell.character > ' ' => {
                        let start = text.len();
                        push_character(cell, &mut text);
                        text.replace_range(start.., &"\0".repeat(text.len() - start));
                        continue;
                    }
                    _ => {}
                }
                push_character(cell, &mut text);
            }
            if !wraps {
                marker.switch_to(Style::PLAIN, &mut text);
                pen.switch_to(Style::PLAIN, &mut text);
            }
            Row { text, wraps, is_shown: line >= top }
        });
        let (cursor, mut rows) = (grid.cursor, Vec::from_iter(rows));
        if view == View::Styled {
            rows.split_inclusive_mut(|row| !row.wraps).for_each(style::write_tags);
        }
        Screen::new(rows, (cursor.column as u16, cursor.row as u16))
    }

    /// Adds a cell's character, with its width if a browser's font might give it another.
    fn push_cell(&self, cell: &Cell, row: i32, column: usize, text: &mut String) {
        let (cursor, is_wide) = (self.xterm.grid.cursor, matches!(cell.part, Part::Left));
        let columns = column..=column + usize::from(is_wide);
        if row == 0 && column == 0 {
            *text += TOP;
        }
        if row == cursor.row as i32 && columns.contains(&cursor.column) && self.xterm.is_on(25) {
            *text += CURSOR;
        }
        if cell.character.is_ascii() && cell.marks.is_none() {
            return push_character(cell, text);
        }
        *text += if is_wide { WIDE_CELL } else { NARROW_CELL };
        push_character(cell, text);
        *text += CELL_END;
    }

    /// Whether the line in this row goes on in the next.
    fn wraps(&self, row: i32) -> bool {
        let grid = &self.xterm.grid;
        row + 1 < grid.rows.len() as i32 && grid.line(row)[grid.columns - 1].wraps
    }

    /// The numbers of the rows. Those of the scrollback are negative.
    fn rows(&self) -> Range<i32> {
        let grid = &self.xterm.grid;
        -(grid.scrollback.len().min(SCROLLBACK) as i32)..grid.rows.len() as i32
    }

    fn parse(&mut self, bytes: &[u8]) {
        self.parser.advance(&mut self.xterm, bytes);
    }
}

fn push_character(cell: &Cell, text: &mut String) {
    text.push(if cell.character == '\t' { ' ' } else { cell.character });
    text.push_str(cell.marks());
}

impl tty::Emulator for Emulator {
    fn feed(&mut self, output: &[u8]) {
        match output {
            // The parser would drop all after the 16th semicolon of a title or a link.
            [0x1b, b']', string @ ..] if !matches!(string.last(), Some(0x18 | 0x1a)) => {
                self.parse(tty::CANCEL);
                let mut text = string.to_vec();
                text.retain(|byte| *byte >= b' ');
                self.xterm.osc_dispatch(&[&text], string.ends_with(b"\x07"));
            }
            _ => self.parse(output),
        }
    }

    fn feed_echo(&mut self, echo: &[u8]) {
        self.xterm.is_echoing = true;
        self.parse(echo);
        self.xterm.is_echoing = false;
    }

    fn take_answers(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.xterm.answers).into()
    }

    fn resize(&mut self, size: (u16, u16)) {
        self.xterm.resize(size);
    }

    fn all_text(&self) -> String {
        let mut lines = text::tidy(&self.screen(View::WithScrollback).whole_lines());
        lines.extend((!lines.is_empty()).then_some('\n'));
        let doubt = self.unsupported().map(|what| format!("\\ the terminal cannot show {what}\n"));
        text::whole_lines(lines.as_bytes(), self.xterm.grid.scrollback.len() > SCROLLBACK)
            + &doubt.unwrap_or_default()
    }

    fn with_and_without_echo(&self) -> [String; 2] {
        [View::WithScrollback, View::WithoutEcho].map(|view| self.screen(view).whole_lines())
    }

    fn shown_lines(&self) -> usize {
        (0..self.xterm.grid.rows.len() as i32).filter(|&row| !self.wraps(row)).count()
    }

    fn coloured(&self) -> String {
        self.screen(View::Coloured).whole_lines()
    }

    fn columns(&self) -> u16 {
        self.xterm.grid.columns as u16
    }

    fn capacity(&self) -> usize {
        let history = if self.xterm.is_alternate() { 0 } else { SCROLLBACK };
        self.xterm.grid.columns * (self.xterm.grid.rows.len() + history - 1)
    }

    fn cursor_line(&self) -> tty::CursorLine {
        let (grid, cursor) = (&self.xterm.grid, self.xterm.grid.cursor);
        let (row, column) =
            (cursor.row as i32, cursor.column + usize::from(cursor.is_about_to_wrap));
        let first =
            (-(grid.scrollback.len() as i32)..row).rev().take_while(|&it| self.wraps(it)).last();
        let last = (row..).find(|&it| !self.wraps(it)).unwrap_or(row);
        let (mut text, mut offset) = (String::new(), 0);
        for line in first.unwrap_or(row)..=last {
            let mut in_tab = false;
            for (index, cell) in grid.line(line).iter().enumerate() {
                // A tab reads as it was written, and not as the spaces up to its stop.
                in_tab = in_tab && cell.character == ' ' && index % 8 != 0;
                if cell.is_echo {
                    text.push(' ');
                } else if !in_tab && !cell.is_padding() {
                    text.push(cell.character);
                    text.push_str(cell.marks());
                }
                in_tab |= cell.character == '\t';
                if (line, index) < (row, column) {
                    offset = text.len();
                }
            }
        }
        text.truncate(text.trim_end_matches(' ').len().max(offset));
        tty::CursorLine { text, cursor: offset, row }
    }

    fn unsupported(&self) -> Option<&'static str> {
        self.xterm.state.unsupported
    }
}
