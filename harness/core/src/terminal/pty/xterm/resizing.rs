//! Changing the size, with the lines of the main screen wrapped anew.

use std::mem::{replace, take};

use super::super::grid::{Cell, Cursor, Grid, Part, Row};
use super::super::style::Colour;
use super::Xterm;

impl Xterm {
    pub(in super::super) fn resize(&mut self, size: (u16, u16)) {
        let (columns, rows) = (usize::from(size.0), usize::from(size.1));
        if (columns, rows) == (self.grid.columns, self.grid.rows.len()) {
            return;
        }
        let (main, alternate) = match self.state.is_alternate {
            true => (&mut self.hidden, &mut self.grid),
            false => (&mut self.grid, &mut self.hidden),
        };
        main.set_height(rows);
        alternate.set_height(rows);
        if columns != main.columns {
            wrap_anew(main, columns);
            cut(alternate, columns);
        }
        self.state.has_reflowed = self.state.is_alternate;
        self.state.switched_tabs.truncate(columns);
        self.clear_margins();
    }
}

fn cut(grid: &mut Grid, columns: usize) {
    for row in &mut grid.rows {
        *row = Row::new(take(&mut row.cells), columns);
    }
    grid.columns = columns;
    grid.cursor.column = grid.cursor.column.min(columns - 1);
}

/// The cursor stays with its text. More rows use up the empty ones at the bottom before any scroll off.
fn wrap_anew(grid: &mut Grid, columns: usize) {
    let (height, old_top, old_cursor) = (grid.rows.len(), grid.scrollback.len(), grid.cursor);
    let mut old = take(&mut grid.scrollback);
    while !grid.rows.is_empty() {
        old.push_back(grid.rows.remove(0));
    }
    let (mut line, mut offset, mut top) = (Vec::new(), None, 0);
    for index in 0..old.len() {
        if index == old_top {
            top = grid.rows.len() + line.len() / columns;
        }
        if index == old_top + old_cursor.row {
            offset =
                Some(line.len() + old_cursor.column + usize::from(old_cursor.is_about_to_wrap));
        }
        // A line reaches into its last row, even if only with spaces.
        let least = line.len() + 1;
        line.append(&mut old[index].cells);
        old[index] = Row::default();
        let last = line.len() - 1;
        if take(&mut line[last].wraps) && index + 1 < old.len() {
            line.truncate(last + usize::from(!matches!(line[last].part, Part::Gap)));
        } else {
            let text = line.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
            add_line(grid, take(&mut line), text.max(least), offset.take(), columns);
        }
    }
    let is_narrower = columns < replace(&mut grid.columns, columns);
    let needed = (top + height).max(grid.cursor.row + 1);
    while is_narrower && grid.rows.len() > needed && grid.rows[grid.rows.len() - 1].is_empty() {
        grid.rows.pop();
    }
    let surplus = grid.rows.len().saturating_sub(height);
    for index in 0..surplus {
        let row = take(&mut grid.rows[index]);
        grid.remember(row);
    }
    grid.rows = grid.rows.split_off(surplus);
    grid.cursor.row = grid.cursor.row.saturating_sub(surplus);
    grid.set_height(height);
}

/// Adds as many rows as the first `text` cells need, and the cursor if it is at an `offset` in this line.
fn add_line(
    grid: &mut Grid,
    mut line: Vec<Cell>,
    text: usize,
    offset: Option<usize>,
    columns: usize,
) {
    let (length, mut row) = (text.max(offset.unwrap_or(0)), Vec::new());
    line.resize(line.len().max(length + 1), Cell::blank(Colour::Default));
    for (index, cell) in line.into_iter().enumerate() {
        if row.len() + 1 == columns && matches!(cell.part, Part::Left) {
            row.push(Cell { part: Part::Gap, ..Cell::blank(Colour::Default) });
        }
        if row.len() == columns && index < length {
            row[columns - 1].wraps = true;
            grid.rows.push(Row::new(take(&mut row), columns));
        }
        let is_full = row.len() == columns;
        if offset == Some(index) {
            let column = row.len().min(columns - 1);
            grid.cursor = Cursor { row: grid.rows.len(), column, is_about_to_wrap: is_full };
        }
        if is_full {
            break;
        }
        row.push(cell);
    }
    grid.rows.push(Row::new(row, columns));
}
