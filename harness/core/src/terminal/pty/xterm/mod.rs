//! What xterm does with a program's output, on Alacritty's grid.
//!
//! `TERM` promises an xterm. Alacritty prints, scrolls and reflows, but it reads many sequences in its
//! own way, or not at all. So they are interpreted here:
//!
//! | File | Has |
//! |---|---|
//! | `controls` | which function each control and sequence stands for |
//! | `editing` | moving the cursor and the text, within the margins |
//! | `resizing` | wrapping the text anew |
//! | `switches` | modes, tab stops, the two screens, and resets |
//! | `colours` | attributes and the palette |

mod colours;
mod controls;
mod editing;
mod resizing;
mod switches;

use alacritty_terminal::event::VoidListener;
use alacritty_terminal::grid::{Cursor, Dimensions, Grid};
use alacritty_terminal::term::cell::Cell;
use alacritty_terminal::term::{Config, Term};
use alacritty_terminal::vte::ansi::CharsetIndex;

pub(super) use colours::BLINK;

/// The size of a cell in pixels.
pub(super) const CELL: (usize, usize) = (8, 16);

pub(super) struct Xterm {
    pub(super) term: Term<VoidListener>,
    pub(super) state: State,
    pub(super) margins: Margins,
    pub(super) title: Option<String>,
    earlier_titles: Vec<Option<String>>,
    /// The replies to queries that the program has yet to be sent.
    pub(super) answers: String,
}

/// All that a full reset clears, apart from the grid.
#[derive(Default)]
pub(super) struct State {
    /// The private modes that are not as they were at first.
    switched: Vec<u16>,
    /// The same when the program last saved each.
    saved_switches: Vec<u16>,
    pub(super) inserts: bool,
    pub(super) is_keyboard_locked: bool,
    /// In the first row, that leaves the margins as they are.
    pub(super) is_memory_locked: bool,
    /// The columns that have gained or lost a tab stop.
    switched_tabs: Vec<u16>,
    /// A line feed also returns the cursor, and Enter sends both.
    pub(super) new_line: bool,
    pub(super) modify_other_keys: u16,
    pub(super) cursor_shape: u16,
    pub(super) charset: CharsetIndex,
    /// The colours that the program has changed, by their index; `None` for one that it gave by name.
    pub(super) palette: Vec<(usize, Option<[u8; 3]>)>,
    /// The first thing that it did which xterm would show and we cannot.
    pub(super) unsupported: Option<&'static str>,
    last_printed: Option<char>,
    /// One for the main screen and one for the alternate.
    saved_cursors: [SavedCursor; 2],
    /// What the alternate screen has while it is not shown.
    alternate: Option<Grid<Cell>>,
    /// The size has changed while the main screen was not shown.
    has_reflowed: bool,
}

#[derive(Clone, Default)]
struct SavedCursor {
    cursor: Cursor<Cell>,
    charset: CharsetIndex,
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
    pub(super) fn new(size: (u16, u16), history: usize) -> Self {
        let config = Config { scrolling_history: history, ..Config::default() };
        Self {
            term: Term::new(config, &Size(size), VoidListener),
            state: State::default(),
            margins: Margins::around(&Size(size)),
            title: None,
            earlier_titles: Vec::new(),
            answers: String::new(),
        }
    }

    /// The margins of the whole screen.
    pub(super) fn edges(&self) -> Margins {
        Margins::around(&self.term)
    }

    fn cannot_show(&mut self, what: &'static str) {
        self.state.unsupported.get_or_insert(what);
    }
}

impl Margins {
    fn around(size: &impl Dimensions) -> Self {
        Self { top: 0, bottom: size.screen_lines() - 1, left: 0, right: size.columns() - 1 }
    }
}

/// Columns and rows.
struct Size((u16, u16));

impl Dimensions for Size {
    fn total_lines(&self) -> usize {
        self.screen_lines()
    }

    fn screen_lines(&self) -> usize {
        self.0.1.into()
    }

    fn columns(&self) -> usize {
        self.0.0.into()
    }
}
