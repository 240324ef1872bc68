//! Moving the cursor and the text, within the margins. Rows and columns count from 0.

use std::ops::Range;

use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::{Column, Line, Point};
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::{ClearMode, Handler};
use unicode_width::UnicodeWidthChar;

use super::{Margins, Xterm};

impl Xterm {
    pub(super) fn row(&self) -> usize {
        self.term.grid().cursor.point.line.0 as usize
    }

    pub(super) fn column(&self) -> usize {
        self.term.grid().cursor.point.column.0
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
        let cursor = &mut self.term.grid_mut().cursor;
        cursor.point = Point::new(Line(row as i32), Column(column));
        cursor.input_needs_wrap = false;
    }

    /// A character in the last column leaves the cursor there, and the next one wraps.
    fn is_about_to_wrap(&self) -> bool {
        self.term.grid().cursor.input_needs_wrap
    }

    fn stay(&mut self) {
        self.term.grid_mut().cursor.input_needs_wrap = false;
    }

    /// Where the cursor stops. A margin stops it only from the inside.
    fn limits(&self) -> Margins {
        let (margins, edges) = (self.margins, self.edges());
        Margins {
            top: if self.row() < margins.top { 0 } else { margins.top },
            bottom: if self.row() > margins.bottom { edges.bottom } else { margins.bottom },
            left: if self.column() < margins.left { 0 } else { margins.left },
            right: if self.column() > margins.right { edges.right } else { margins.right },
        }
    }

    fn has_side_margins(&self) -> bool {
        self.margins.left > 0 || self.margins.right + 1 < self.term.columns()
    }

    fn is_between_sides(&self) -> bool {
        (self.margins.left..=self.margins.right).contains(&self.column())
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
        self.place(self.row(), (self.column() + count).min(self.limits().right));
    }

    pub(super) fn carriage_return(&mut self) {
        self.place(self.row(), self.limits().left.max(self.frame().left));
    }

    pub(super) fn tab(&mut self) {
        // This leaves the tab in its first cell, so that a guard can read it as it was written.
        if !self.is_about_to_wrap() {
            self.term.put_tab(1);
            self.stop_at_right_margin();
        }
    }

    pub(super) fn tab_forward(&mut self, count: u16) {
        self.term.move_forward_tabs(count);
        self.stop_at_right_margin();
    }

    fn stop_at_right_margin(&mut self) {
        self.term.grid_mut().cursor.point.column.0 = self.column().min(self.margins.right);
    }

    pub(super) fn tab_back(&mut self, count: usize) {
        for _ in 0..count.min(self.column()) {
            let before = self.column();
            self.term.move_backward_tabs(1);
            let stop = if self.column() == before { 0 } else { self.column() };
            self.term.grid_mut().cursor.point.column.0 = stop.max(self.frame().left);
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

    pub(super) fn write(&mut self, character: char) {
        if !self.state.inserts && !self.has_side_margins() {
            return self.term.input(character);
        }
        let width = character.width().unwrap_or(0);
        if width == 0 {
            return self.term.input(character);
        }
        let has_room = self.column() + width <= self.limits().right + 1;
        if self.is_on(7) && (self.is_about_to_wrap() || !has_room) {
            if !self.has_side_margins() {
                self.term.grid_mut().cursor_cell().flags.insert(Flags::WRAPLINE);
            }
            self.index();
            self.place(self.row(), self.margins.left);
        } else if !has_room {
            return;
        }
        let (end, right) = (self.column() + width, self.limits().right);
        if self.state.inserts {
            self.insert_characters(width);
        }
        self.term.input(character);
        if end > right {
            self.place(self.row(), right);
            self.term.grid_mut().cursor.input_needs_wrap = true;
        }
    }

    pub(super) fn set_rows(&mut self, first: u16, last: u16) {
        if let Some((top, bottom)) = span(first, last, self.edges().bottom) {
            self.margins.bottom = bottom;
            self.move_top_margin(top);
            self.go_to(0, 0);
        }
    }

    pub(super) fn set_columns(&mut self, first: u16, last: u16) {
        if let Some(span) = span(first, last, self.edges().right) {
            (self.margins.left, self.margins.right) = span;
            self.go_to(0, 0);
        }
    }

    pub(super) fn move_top_margin(&mut self, top: usize) {
        let cursor = self.term.grid().cursor.clone();
        self.margins.top = top;
        self.state.is_memory_locked = false;
        self.term.set_scrolling_region(top + 1, Some(self.margins.bottom + 1));
        self.term.grid_mut().cursor = cursor;
    }

    pub(super) fn clear_margins(&mut self) {
        self.margins = self.edges();
        self.move_top_margin(0);
    }

    pub(super) fn fill_for_alignment(&mut self) {
        self.term.decaln();
        self.clear_margins();
        self.switch(6, false);
    }

    pub(super) fn scroll_up(&mut self, count: usize) {
        match self.has_side_margins() {
            true => self.shift_rows(self.margins.top, count, true),
            false => self.term.scroll_up(count),
        }
    }

    pub(super) fn scroll_down(&mut self, count: usize) {
        match self.has_side_margins() {
            true => self.shift_rows(self.margins.top, count, false),
            false => self.term.scroll_down(count),
        }
    }

    pub(super) fn insert_rows(&mut self, count: usize) {
        self.edit_rows(count, false);
    }

    pub(super) fn delete_rows(&mut self, count: usize) {
        self.edit_rows(count, true);
    }

    fn edit_rows(&mut self, count: usize, is_upward: bool) {
        let Margins { top, bottom, left, .. } = self.margins;
        if !(top..=bottom).contains(&self.row()) || !self.is_between_sides() {
            return;
        } else if self.has_side_margins() {
            self.shift_rows(self.row(), count, is_upward);
        } else if is_upward {
            self.term.delete_lines(count);
        } else {
            self.term.insert_blank_lines(count);
        }
        self.place(self.row(), left);
    }

    /// Scrolls what is between the side margins, from the row `top` down.
    fn shift_rows(&mut self, top: usize, count: usize, is_upward: bool) {
        let Margins { bottom, left, right, .. } = self.margins;
        for row in top..=bottom {
            self.divide(row, left);
            self.divide(row, right + 1);
        }
        for step in 0..=bottom - top {
            let row = if is_upward { top + step } else { bottom - step };
            if step + count > bottom - top {
                self.erase(row, left..right + 1);
                continue;
            }
            let source = if is_upward { row + count } else { row - count };
            for column in left..=right {
                let cell = std::mem::take(&mut self.cells(source)[column]);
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
        self.divide(row, start);
        self.divide(row, end);
        self.cells(row)[end - 1].flags.remove(Flags::WRAPLINE | Flags::LEADING_WIDE_CHAR_SPACER);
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
        let edges = self.edges();
        let rows = match part {
            0 => self.row() + 1..edges.bottom + 1,
            1 => 0..self.row(),
            2 => {
                self.term.clear_screen(ClearMode::All);
                return self.stay();
            }
            3 => return self.term.clear_screen(ClearMode::Saved),
            _ => return,
        };
        self.stay();
        self.erase_in_row(part);
        let grid = self.term.grid_mut();
        let template = grid.cursor.template.clone();
        for row in rows {
            grid[Line(row as i32)].reset(&template);
        }
    }

    fn erase(&mut self, row: usize, columns: Range<usize>) {
        self.divide(row, columns.start);
        self.divide(row, columns.end);
        let blank = Cell::from(self.term.grid().cursor.template.bg);
        self.cells(row)[columns].fill(blank);
    }

    /// Blanks a wide character that has one half on each side of the place before `column`.
    fn divide(&mut self, row: usize, column: usize) {
        let cells = self.cells(row);
        if column > 0
            && cells.get(column).is_some_and(|it| it.flags.contains(Flags::WIDE_CHAR_SPACER))
        {
            cells[column].flags.remove(Flags::WIDE_CHAR_SPACER);
            cells[column - 1].clear_wide();
        }
    }

    fn cells(&mut self, row: usize) -> &mut [Cell] {
        &mut self.term.grid_mut()[Line(row as i32)][..]
    }
}

/// A program's pair of margins, which count from 1 and have 0 for the edge.
fn span(first: u16, last: u16, edge: usize) -> Option<(usize, usize)> {
    let first = usize::from(first.max(1)) - 1;
    let last = if last == 0 { edge } else { edge.min(usize::from(last) - 1) };
    (first < last).then_some((first, last))
}
