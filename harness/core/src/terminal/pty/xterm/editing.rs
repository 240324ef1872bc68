//! Printing, and moving the cursor and the text, within the margins. Rows and columns count from 0.

use std::ops::Range;
use std::sync::Arc;

use unicode_width::UnicodeWidthChar;

use super::super::grid::{Cell, Cursor, Part};
use super::super::style::Colour;
use super::{Margins, Xterm};

/// How many accents one character can have.
const MAX_MARKS: usize = 64;
/// What the characters from `_` to `~` stand for in DEC's special graphics.
const LINE_DRAWING: &str = " ◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·";

impl Xterm {
    pub(super) fn row(&self) -> usize {
        self.grid.cursor.row
    }

    pub(super) fn column(&self) -> usize {
        self.grid.cursor.column
    }

    /// What a program's positions are relative to.
    fn frame(&self) -> Margins {
        if self.is_on(6) { self.margins } else { self.edges() }
    }

    /// The cursor's row and column, as a program gives them.
    pub(super) fn position(&self) -> (usize, usize) {
        let frame = self.frame();
        (self.row().saturating_sub(frame.top), self.column().saturating_sub(frame.left))
    }

    pub(super) fn go_to(&mut self, row: usize, column: usize) {
        let frame = self.frame();
        self.place((frame.top + row).min(frame.bottom), (frame.left + column).min(frame.right));
    }

    pub(super) fn place(&mut self, row: usize, column: usize) {
        self.grid.cursor = Cursor { row, column, is_about_to_wrap: false };
    }

    fn is_about_to_wrap(&self) -> bool {
        self.grid.cursor.is_about_to_wrap
    }

    fn stay(&mut self) {
        self.grid.cursor.is_about_to_wrap = false;
    }

    /// Where the cursor stops. A margin stops it only from the inside.
    fn limits(&self) -> Margins {
        let (margins, edges) = (self.margins, self.edges());
        Margins {
            top: if self.row() < margins.top { 0 } else { margins.top },
            bottom: if self.row() > margins.bottom { edges.bottom } else { margins.bottom },
            left: if self.column() < margins.left { 0 } else { margins.left },
            right: self.right_limit(),
        }
    }

    fn right_limit(&self) -> usize {
        if self.column() > self.margins.right { self.grid.columns - 1 } else { self.margins.right }
    }

    fn has_side_margins(&self) -> bool {
        self.margins.left > 0 || self.margins.right + 1 < self.grid.columns
    }

    fn is_between_sides(&self) -> bool {
        self.margins.left <= self.column() && self.column() <= self.margins.right
    }

    pub(super) fn move_up(&mut self, count: usize) {
        self.place(self.row().saturating_sub(count).max(self.limits().top), self.column());
    }

    pub(super) fn move_down(&mut self, count: usize) {
        self.place((self.row() + count).min(self.limits().bottom), self.column());
    }

    pub(super) fn move_left(&mut self, count: usize) {
        let left = self.limits().left;
        if self.is_on(45) && (self.column() < left + count || self.is_about_to_wrap()) {
            self.cannot_show("wrapping backwards");
        }
        self.place(self.row(), self.column().saturating_sub(count).max(left));
    }

    pub(super) fn move_right(&mut self, count: usize) {
        self.place(self.row(), (self.column() + count).min(self.right_limit()));
    }

    pub(super) fn carriage_return(&mut self) {
        self.place(self.row(), self.limits().left.max(self.frame().left));
    }

    pub(super) fn tab(&mut self) {
        let Cursor { row, column, is_about_to_wrap: false } = self.grid.cursor else { return };
        // The tab stays in its first cell, so that a guard can read it as it was written.
        let cell = &mut self.grid.cells(row, column + 1)[column];
        if cell.character == ' ' {
            cell.character = '\t';
        }
        self.tab_forward(1);
    }

    pub(super) fn tab_forward(&mut self, mut count: usize) {
        let mut column = self.column();
        while count > 0 && column < self.margins.right {
            column += 1;
            count -= usize::from(self.is_tab_stop(column));
        }
        self.grid.cursor.column = column.min(self.margins.right);
    }

    pub(super) fn tab_back(&mut self, mut count: usize) {
        while count > 0 && self.column() > self.frame().left {
            self.grid.cursor.column -= 1;
            count -= usize::from(self.is_tab_stop(self.column()));
        }
    }

    pub(super) fn index(&mut self) {
        if self.row() != self.margins.bottom {
            self.move_down(1);
        } else if self.is_between_sides() {
            self.scroll_up(1);
        }
        self.stay();
    }

    pub(super) fn reverse_index(&mut self) {
        if self.row() != self.margins.top {
            self.move_up(1);
        } else if self.is_between_sides() {
            self.scroll_down(1);
        }
        self.stay();
    }

    pub(super) fn write(&mut self, mut character: char) {
        let width = match character.width() {
            None => return,
            Some(0) => return self.add_mark(character),
            Some(1) => 1,
            Some(_) => 2,
        };
        let has_room = self.column() + width <= self.right_limit() + 1;
        if (self.is_about_to_wrap() || !has_room) && self.is_on(7) {
            self.wrap();
        } else if !has_room {
            self.grid.cursor.is_about_to_wrap |= !self.state.inserts && !self.has_side_margins();
            return;
        }
        if self.state.inserts {
            self.insert_characters(width);
        }
        if self.state.pen.draws_lines() && matches!(character, '_'..='~') {
            character = LINE_DRAWING.chars().nth(character as usize - '_' as usize).unwrap_or(' ');
        }
        let (column, right) = (self.column(), self.right_limit());
        if width == 1 {
            self.put(column, character, Part::Whole);
        } else {
            self.put(column, character, Part::Left);
            self.put(column + 1, ' ', Part::Right);
        }
        let is_full = column + width > right;
        self.grid.cursor.column = if is_full { right } else { column + width };
        self.grid.cursor.is_about_to_wrap |= is_full;
    }

    fn put(&mut self, column: usize, character: char, part: Part) {
        let (style, link, is_echo) =
            (self.state.pen.style, self.state.pen.link.clone(), self.is_echoing);
        let cell = Cell { character, marks: None, style, link, part, is_echo, wraps: false };
        self.grid.put(column, cell);
    }

    /// Goes on in the next row. Between side margins, that begins a line of its own.
    fn wrap(&mut self) {
        let Cursor { row, column, is_about_to_wrap } = self.grid.cursor;
        if !self.has_side_margins() {
            if !is_about_to_wrap && !self.state.inserts {
                self.put(column, ' ', Part::Gap);
            }
            self.grid.cells(row, column + 1)[column].wraps = true;
        }
        self.index();
        self.place(self.row(), self.margins.left);
    }

    /// Adds it to the character before the cursor.
    fn add_mark(&mut self, mark: char) {
        let Cursor { row, column, is_about_to_wrap } = self.grid.cursor;
        let cells = self.grid.cells(row, column + 1);
        let mut column = column.saturating_sub(usize::from(!is_about_to_wrap));
        if matches!(cells[column].part, Part::Right) {
            column = column.saturating_sub(1);
        }
        if cells[column].marks().chars().count() < MAX_MARKS {
            Arc::make_mut(cells[column].marks.get_or_insert_default()).push(mark);
        }
    }

    pub(super) fn set_rows(&mut self, first: u16, last: u16) {
        if let Some((top, bottom)) = span(first, last, self.edges().bottom) {
            (self.margins.top, self.margins.bottom) = (top, bottom);
            self.state.is_memory_locked = false;
            self.go_to(0, 0);
        }
    }

    pub(super) fn set_columns(&mut self, first: u16, last: u16) {
        if let Some(span) = span(first, last, self.edges().right) {
            (self.margins.left, self.margins.right) = span;
            self.go_to(0, 0);
        }
    }

    pub(super) fn clear_margins(&mut self) {
        self.margins = self.edges();
        self.state.is_memory_locked = false;
    }

    pub(super) fn fill_for_alignment(&mut self) {
        let letter = Cell { character: 'E', ..Cell::blank(Colour::Default) };
        for row in 0..self.grid.rows.len() {
            self.cells(row).fill(letter.clone());
        }
        self.clear_margins();
        self.switch(6, false);
    }

    pub(super) fn scroll_up(&mut self, count: usize) {
        self.scroll(self.margins.top, count, true);
    }

    pub(super) fn scroll_down(&mut self, count: usize) {
        self.scroll(self.margins.top, count, false);
    }

    pub(super) fn insert_rows(&mut self, count: usize) {
        self.edit_rows(count, false);
    }

    pub(super) fn delete_rows(&mut self, count: usize) {
        self.edit_rows(count, true);
    }

    fn edit_rows(&mut self, count: usize, is_upward: bool) {
        let Margins { top, bottom, left, .. } = self.margins;
        if (top..=bottom).contains(&self.row()) && self.is_between_sides() {
            self.scroll(self.row(), count, is_upward);
            self.place(self.row(), left);
        }
    }

    /// Scrolls what is within the margins, from the row `top` down.
    fn scroll(&mut self, top: usize, count: usize, is_upward: bool) {
        if self.has_side_margins() {
            return self.scroll_between_sides(top, count, is_upward);
        }
        let (bottom, background) = (self.margins.bottom, self.state.pen.style.background);
        for _ in 0..count.min(bottom + 1 - top) {
            match is_upward {
                true => self.grid.scroll_up(top, bottom, background),
                false => self.grid.scroll_down(top, bottom, background),
            }
        }
    }

    fn scroll_between_sides(&mut self, top: usize, count: usize, is_upward: bool) {
        let Margins { bottom, left, right, .. } = self.margins;
        for row in top..=bottom {
            self.grid.divide(row, left);
            self.grid.divide(row, right + 1);
        }
        for step in 0..=bottom - top {
            let row = if is_upward { top + step } else { bottom - step };
            if step + count > bottom - top {
                self.erase(row, left..right + 1);
                continue;
            }
            let source = if is_upward { row + count } else { row - count };
            for column in left..=right {
                let cell = self.cells(source)[column].clone();
                self.cells(row)[column] = cell;
            }
        }
    }

    pub(super) fn insert_characters(&mut self, count: usize) {
        let Some((row, start, end)) = self.rest_of_row() else { return };
        let count = count.min(end - start);
        self.erase(row, end - count..end);
        self.cells(row)[start..end].rotate_right(count);
    }

    pub(super) fn delete_characters(&mut self, count: usize) {
        let Some((row, start, end)) = self.rest_of_row() else { return };
        let count = count.min(end - start);
        self.erase(row, start..start + count);
        self.cells(row)[start..end].rotate_left(count);
    }

    /// Makes the cells from the cursor to the right margin ready to be moved, and says which they are.
    fn rest_of_row(&mut self) -> Option<(usize, usize, usize)> {
        let (row, start, end) = (self.row(), self.column(), self.margins.right + 1);
        self.is_between_sides().then_some(())?;
        self.stay();
        self.grid.divide(row, start);
        self.grid.divide(row, end);
        let last = &mut self.cells(row)[end - 1];
        last.wraps = false;
        if matches!(last.part, Part::Gap) {
            last.part = Part::Whole;
        }
        Some((row, start, end))
    }

    pub(super) fn erase_characters(&mut self, count: usize) {
        let (start, end) = (self.column(), self.edges().right + 1);
        self.erase(self.row(), start..end.min(start + count));
        self.stay();
    }

    pub(super) fn erase_in_row(&mut self, part: u16) {
        let (column, end) = (self.column(), self.edges().right + 1);
        let columns = match part {
            // Here xterm erases the character that has just been written, which other terminals keep.
            // Colouring as `grep` does would lose it whenever a path happened to end in that column.
            0 if self.is_about_to_wrap() => return,
            0 => column..end,
            1 => 0..column + 1,
            2 => 0..end,
            _ => return,
        };
        self.erase(self.row(), columns);
        self.stay();
    }

    pub(super) fn erase_in_screen(&mut self, part: u16) {
        let (edges, background) = (self.edges(), self.state.pen.style.background);
        let rows = match part {
            0 => self.row() + 1..edges.bottom + 1,
            1 => 0..self.row(),
            2 => {
                self.grid.clear(background);
                return self.stay();
            }
            3 => return self.grid.scrollback.clear(),
            _ => return,
        };
        self.stay();
        self.erase_in_row(part);
        for row in rows {
            self.grid.rows[row].clear(background);
        }
    }

    fn erase(&mut self, row: usize, columns: Range<usize>) {
        self.grid.erase(row, columns, self.state.pen.style.background);
    }

    fn cells(&mut self, row: usize) -> &mut [Cell] {
        self.grid.cells(row, self.grid.columns)
    }
}

/// A program's pair of margins, which count from 1 and have 0 for the edge.
fn span(first: u16, last: u16, edge: usize) -> Option<(usize, usize)> {
    let first = usize::from(first.max(1)) - 1;
    let last = if last == 0 { edge } else { edge.min(usize::from(last) - 1) };
    (first < last).then_some((first, last))
}
