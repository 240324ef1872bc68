//! Changing the size, with the lines of the main screen wrapped anew.

use alacritty_terminal::grid::{Dimensions, Grid};
use alacritty_terminal::index::Line;
use alacritty_terminal::term::cell::Cell;

use super::{Margins, Size, Xterm};

impl Xterm {
    pub(in super::super) fn resize(&mut self, size: (u16, u16)) {
        if Margins::around(&Size(size)) == self.edges() {
            return;
        }
        let is_alternate = self.is_alternate();
        if is_alternate {
            self.state.alternate = Some(self.term.grid().clone());
            self.term.swap_alt();
        }
        self.resize_main(size);
        if let Some(alternate) = &mut self.state.alternate {
            alternate.resize(false, size.1.into(), size.0.into());
        }
        if let Some(alternate) = self.state.alternate.take_if(|_| is_alternate) {
            self.term.swap_alt();
            *self.term.grid_mut() = alternate;
        }
        self.state.has_reflowed = is_alternate;
        self.state.is_memory_locked = false;
        self.margins = self.edges();
    }

    /// Alacritty makes room for each new row at the top, even if the rows at the bottom are empty.
    /// So this brings back as many of the rows that it has pushed off as there is room for.
    fn resize_main(&mut self, size: (u16, u16)) {
        let (columns, rows) = (usize::from(size.0), usize::from(size.1));
        self.term.resize(Size((self.term.columns() as u16, size.1)));
        let narrowing = (columns < self.term.columns()).then(|| narrow(self.term.grid(), columns));
        self.term.resize(Size(size));
        let Some(Narrowing { pushed_off, cursor_row }) = narrowing else { return };
        let grid = self.term.grid_mut();
        let below_cursor = (grid.cursor.point.line.0 + 1..rows as i32).rev();
        let back =
            below_cursor.take_while(|&row| grid[Line(row)].is_clear()).count().min(pushed_off);
        grid.resize(true, rows - back, columns);
        grid.resize(true, rows, columns);
        grid.cursor.point.line = Line((cursor_row + back as i32).clamp(0, rows as i32 - 1));
    }
}

/// What Alacritty does to a screen that gets narrower.
struct Narrowing {
    pushed_off: usize,
    /// It is negative if the cursor's text has been pushed off.
    cursor_row: i32,
}

/// Tries it on a copy that has no scrollback, and empty rows above it for the cursor to move into.
fn narrow(screen: &Grid<Cell>, columns: usize) -> Narrowing {
    let rows = screen.screen_lines();
    let mut copy = Grid::<Cell>::new(2 * rows, screen.columns(), rows);
    for row in 0..rows {
        copy[Line::from(rows + row)] = screen[Line::from(row)].clone();
    }
    copy.cursor = screen.cursor.clone();
    copy.cursor.point.line += rows;
    copy.resize(true, 2 * rows, columns);
    Narrowing {
        pushed_off: copy.history_size(),
        cursor_row: copy.cursor.point.line.0 - rows as i32,
    }
}
