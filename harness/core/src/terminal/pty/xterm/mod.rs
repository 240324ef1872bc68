//! What xterm does with a program's output, since `TERM` promises an xterm.
//!
//! | File | Has |
//! |---|---|
//! | `controls` | which function each control and sequence stands for |
//! | `editing` | printing, and moving the cursor and the text, within the margins |
//! | `resizing` | wrapping the text anew |
//! | `switches` | modes, tab stops, the two screens, and resets |
//! | `colours` | attributes and the palette |

mod colours;
mod controls;
mod editing;
mod resizing;
mod switches;

use std::sync::Arc;

use super::grid::{Cursor, Grid};
use super::style::Style;

/// The size of a cell in pixels.
pub(super) const CELL: (usize, usize) = (8, 16);

pub(super) struct Xterm {
    /// The screen that is shown, and the other one. That keeps the cursor as it was when it was last shown.
    pub(super) grid: Grid,
    hidden: Grid,
    /// What is now printed is the kernel's echo.
    pub(super) is_echoing: bool,
    pub(super) state: State,
    pub(super) margins: Margins,
    pub(super) title: Option<String>,
    earlier_titles: Vec<Option<String>>,
    /// The replies to queries that the program has yet to be sent.
    pub(super) answers: String,
}

/// All that a full reset clears, apart from the grids.
#[derive(Default)]
pub(super) struct State {
    pub(super) pen: Pen,
    is_alternate: bool,
    /// The private modes that are not as they were at first.
    switched: Vec<u16>,
    /// The same when the program last saved each.
    saved_switches: Vec<u16>,
    pub(super) inserts: bool,
    pub(super) is_keyboard_locked: bool,
    /// In the first row, that leaves the margins as they are.
    pub(super) is_memory_locked: bool,
    /// Whether each of the first columns has gained or lost a tab stop.
    switched_tabs: Vec<bool>,
    /// A line feed also returns the cursor, and Enter sends both.
    pub(super) new_line: bool,
    pub(super) modify_other_keys: u16,
    pub(super) cursor_shape: u16,
    /// The colours that the program has changed, by their index; `None` for one that it gave by name.
    pub(super) palette: Vec<(usize, Option<[u8; 3]>)>,
    /// The first thing that it did which xterm would show and we cannot.
    pub(super) unsupported: Option<&'static str>,
    last_printed: Option<char>,
    /// One for the main screen and one for the alternate.
    saved_cursors: [SavedCursor; 2],
    /// The size has changed while the main screen was not shown.
    has_reflowed: bool,
}

/// How new text is printed.
#[derive(Clone, Default)]
pub(super) struct Pen {
    pub(super) style: Style,
    pub(super) link: Option<Arc<String>>,
    /// Which of the four character sets draw lines, and which one is in use.
    line_drawing: [bool; 4],
    charset: usize,
}

impl Pen {
    pub(super) fn draws_lines(&self) -> bool {
        self.line_drawing[self.charset]
    }
}

#[derive(Clone, Default)]
struct SavedCursor {
    cursor: Cursor,
    pen: Pen,
    is_relative: bool,
}

/// The first and last row and column that scroll.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Margins {
    top: usize,
    bottom: usize,
    left: usize,
    right: usize,
}

impl Xterm {
    pub(super) fn new(size: (u16, u16), scrollback: usize) -> Self {
        let (columns, rows) = (usize::from(size.0), usize::from(size.1));
        Self {
            grid: Grid::new(columns, rows, scrollback),
            hidden: Grid::new(columns, rows, 0),
            is_echoing: false,
            state: State::default(),
            margins: Margins { top: 0, bottom: rows - 1, left: 0, right: columns - 1 },
            title: None,
            earlier_titles: Vec::new(),
            answers: String::new(),
        }
    }

    /// The margins of the whole screen.
    pub(super) fn edges(&self) -> Margins {
        Margins { top: 0, bottom: self.grid.rows.len() - 1, left: 0, right: self.grid.columns - 1 }
    }

    fn cannot_show(&mut self, what: &'static str) {
        self.state.unsupported.get_or_insert(what);
    }
}
