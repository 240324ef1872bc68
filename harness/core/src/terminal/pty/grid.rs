//! The cells of one screen, with its scrollback and its cursor. Rows and columns count from 0.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::style::{Colour, Style};

#[derive(Clone)]
pub(super) struct Cell {
    /// A tab stays in the cell where it began.
    pub(super) character: char,
    /// The accents and other characters without width that follow it.
    pub(super) marks: Option<Arc<String>>,
    pub(super) style: Style,
    pub(super) link: Option<Arc<String>>,
    pub(super) part: Part,
    pub(super) is_echo: bool,
    /// The line goes on in the next row. Only a row's last cell has this, so erasing that ends the line.
    pub(super) wraps: bool,
}

/// What a cell has of its character.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Whole,
    Left,
    Right,
    /// The cell is at the end of a row, and the next character was too wide for it.
    Gap,
}

impl Cell {
    pub(super) fn blank(background: Colour) -> Self {
        Self {
            character: ' ',
            marks: None,
            style: Style { background, ..Style::PLAIN },
            link: None,
            part: Part::Whole,
            is_echo: false,
            wraps: false,
        }
    }

    /// Whether it only takes up room for a wide character.
    pub(super) fn is_padding(&self) -> bool {
        matches!(self.part, Part::Right | Part::Gap)
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!((self.character, self.part, &self.marks), (' ' | '\t', Part::Whole, None))
            && !self.wraps
            && !self.style.shows_on_a_space()
    }

    /// What is left of a wide character that has lost its right half.
    fn halve(&mut self) {
        (self.character, self.marks, self.part) = (' ', None, Part::Whole);
    }

    pub(super) fn marks(&self) -> &str {
        self.marks.as_ref().map_or("", |marks| marks)
    }
}

#[derive(Default)]
pub(super) struct Row {
    pub(super) cells: Vec<Cell>,
    /// The cells from here on are blank and all alike, so that clearing a short line is quick.
    used: usize,
}

impl Row {
    /// Cuts or pads the cells to the width.
    pub(super) fn new(mut cells: Vec<Cell>, columns: usize) -> Self {
        let used = cells.len().min(columns);
        cells.resize(columns, Cell::blank(Colour::Default));
        Self { cells, used }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.cells.iter().all(Cell::is_empty)
    }

    pub(super) fn clear(&mut self, background: Colour) {
        let cells = &mut *self.cells;
        let is_alike = cells[cells.len() - 1].style.background == background;
        let mut end = if is_alike { self.used } else { cells.len() };
        while end > 0 {
            end -= 1;
            cells[end] = Cell::blank(background);
        }
        self.used = 0;
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    pub(super) row: usize,
    pub(super) column: usize,
    /// A character in the last column leaves the cursor there, and the next one wraps.
    pub(super) is_about_to_wrap: bool,
}

pub(super) struct Grid {
    pub(super) rows: Vec<Row>,
    pub(super) columns: usize,
    pub(super) cursor: Cursor,
    /// The oldest row is first.
    pub(super) scrollback: VecDeque<Row>,
    pub(super) max_scrollback: usize,
}

impl Grid {
    pub(super) fn new(columns: usize, rows: usize, max_scrollback: usize) -> Self {
        let (cursor, scrollback) = (Cursor::default(), VecDeque::new());
        let mut grid = Self { rows: Vec::new(), columns, cursor, scrollback, max_scrollback };
        grid.set_height(rows);
        grid
    }

    /// The cells of a row. Those of the scrollback have negative numbers.
    pub(super) fn line(&self, row: i32) -> &[Cell] {
        match row {
            0.. => &self.rows[row as usize].cells,
            _ => &self.scrollback[self.scrollback.len() - row.unsigned_abs() as usize].cells,
        }
    }

    /// The cells of a row, to change those before the column `end`.
    pub(super) fn cells(&mut self, row: usize, end: usize) -> &mut [Cell] {
        let row = &mut (*self.rows)[row];
        if row.used < end {
            row.used = end;
        }
        &mut row.cells
    }

    /// Puts a cell in the cursor's row, and blanks the rest of a wide character that was there.
    pub(super) fn put(&mut self, column: usize, cell: Cell) {
        let row = self.cursor.row;
        let old = std::mem::replace(&mut self.cells(row, column + 1)[column], cell);
        let cells = match old.part {
            Part::Whole | Part::Gap => return,
            Part::Left | Part::Right => &mut self.rows[row].cells,
        };
        match old.part {
            Part::Right if column > 0 => cells[column - 1].halve(),
            Part::Left if column + 1 < cells.len() => cells[column + 1].part = Part::Whole,
            _ => {}
        }
        let above = if row > 0 { self.rows.get_mut(row - 1) } else { self.scrollback.back_mut() };
        if let Some(last) = above.and_then(|above| above.cells.last_mut())
            && matches!((last.part, column), (Part::Gap, 0 | 1))
        {
            last.part = Part::Whole;
        }
    }

    /// Blanks a wide character that has one half on each side of the place before `column`.
    pub(super) fn divide(&mut self, row: usize, column: usize) {
        let cells = &mut self.rows[row].cells;
        if column > 0 && column < cells.len() && matches!(cells[column].part, Part::Right) {
            cells[column].part = Part::Whole;
            cells[column - 1].halve();
        }
    }

    pub(super) fn erase(&mut self, row: usize, columns: Range<usize>, background: Colour) {
        self.divide(row, columns.start);
        self.divide(row, columns.end);
        self.cells(row, columns.end)[columns].fill(Cell::blank(background));
    }

    /// Moves the rows from `top` to `bottom` up by one. The screen's first row goes to the scrollback.
    pub(super) fn scroll_up(&mut self, top: usize, bottom: usize, background: Colour) {
        let mut row = self.rows.remove(top);
        if top == 0 {
            row = self.remember(row).unwrap_or_else(|| Row::new(Vec::new(), self.columns));
        }
        row.clear(background);
        self.rows.insert(bottom, row);
    }

    pub(super) fn scroll_down(&mut self, top: usize, bottom: usize, background: Colour) {
        let mut row = self.rows.remove(bottom);
        row.clear(background);
        self.rows.insert(top, row);
    }

    /// Adds a row to the scrollback, and gives back the one for which there is then no room.
    pub(super) fn remember(&mut self, row: Row) -> Option<Row> {
        self.scrollback.push_back(row);
        if self.scrollback.len() > self.max_scrollback { self.scrollback.pop_front() } else { None }
    }

    /// Moves the text into the scrollback. An empty scrollback gets at least one row.
    pub(super) fn clear(&mut self, background: Colour) {
        let last = self.rows.iter().rposition(|row| !row.is_empty());
        for _ in 0..last.map_or(usize::from(self.scrollback.is_empty()), |last| last + 1) {
            self.scroll_up(0, self.rows.len() - 1, background);
        }
        for row in &mut self.rows {
            row.clear(background);
        }
    }

    /// New rows come from the scrollback while it has any. Rows go from below the cursor first.
    pub(super) fn set_height(&mut self, height: usize) {
        while self.rows.len() < height {
            match self.scrollback.pop_back() {
                Some(row) => {
                    self.rows.insert(0, row);
                    self.cursor.row += 1;
                }
                None => self.rows.push(Row::new(Vec::new(), self.columns)),
            }
        }
        while self.cursor.row >= height {
            self.scroll_up(0, self.rows.len() - 1, Colour::Default);
            self.cursor.row -= 1;
        }
        self.rows.truncate(height);
    }
}
