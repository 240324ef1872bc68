//! Modes, tab stops, the two screens, and resets. A private mode goes by its number in "XTerm Control Sequences".

use super::super::grid::Grid;
use super::{Pen, SavedCursor, State, Xterm};

/// Wrapping, and showing the cursor.
const ON_AT_FIRST: [u16; 2] = [7, 25];
/// Of each group, one mode at most is on.
const MOUSE_EVENTS: [u16; 4] = [9, 1000, 1002, 1003];
const MOUSE_ENCODINGS: [u16; 4] = [1005, 1006, 1015, 1016];
const TAB_WIDTH: usize = 8;
const OTHERS: [u16; 16] = [1, 5, 6, 7, 12, 25, 40, 45, 66, 67, 69, 1004, 1007, 1042, 2004, 2026];

impl Xterm {
    pub(in super::super) fn is_on(&self, mode: u16) -> bool {
        self.state.switched.contains(&mode) != ON_AT_FIRST.contains(&mode)
    }

    pub(in super::super) fn is_alternate(&self) -> bool {
        self.state.is_alternate
    }

    /// The mode that says which events of the mouse are reported, if any are.
    pub(in super::super) fn mouse_events(&self) -> Option<u16> {
        MOUSE_EVENTS.into_iter().find(|mode| self.is_on(*mode))
    }

    pub(super) fn switch_standard(&mut self, mode: u16, is_on: bool) {
        match mode {
            2 => self.state.is_keyboard_locked = is_on,
            4 => self.state.inserts = is_on,
            12 if !is_on => self.cannot_show("the terminal's own echo"),
            20 => self.state.new_line = is_on,
            _ => {}
        }
    }

    pub(super) fn switch(&mut self, mode: u16, is_on: bool) {
        if MOUSE_EVENTS.contains(&mode) {
            self.state.switched.retain(|it| !MOUSE_EVENTS.contains(it));
        } else if MOUSE_ENCODINGS.contains(&mode) && is_on {
            self.state.switched.retain(|it| !MOUSE_ENCODINGS.contains(it));
        }
        if is_kept(mode) {
            put(&mut self.state.switched, mode, is_on != ON_AT_FIRST.contains(&mode));
        }
        match (mode, is_on) {
            (2, false) => self.cannot_show("the mode of a VT52"),
            // Unless it has been allowed, xterm ignores this, and `tput init` sends it.
            (3, _) if self.is_on(40) => self.cannot_show("a switch between 80 and 132 columns"),
            (6, _) => self.go_to(0, 0),
            (38, true) => self.cannot_show("the mode of a Tektronix"),
            (69, false) => (self.margins.left, self.margins.right) = (0, self.edges().right),
            (47, _) | (1047, true) => self.show_alternate(is_on),
            (1047, false) if self.is_alternate() => {
                self.erase_in_screen(2);
                self.show_alternate(false);
            }
            (1048, true) => self.save_cursor(),
            (1048, false) => self.restore_cursor(),
            (1049, true) => {
                self.save_cursor();
                self.show_alternate(true);
                self.erase_in_screen(2);
            }
            (1049, false) => {
                self.show_alternate(false);
                self.restore_cursor();
            }
            _ => {}
        }
    }

    pub(super) fn save_switch(&mut self, mode: u16) {
        let is_switched = self.state.switched.contains(&mode);
        put(&mut self.state.saved_switches, mode, is_switched);
    }

    pub(super) fn restore_switch(&mut self, mode: u16) {
        if is_kept(mode) {
            self.switch(
                mode,
                self.state.saved_switches.contains(&mode) != ON_AT_FIRST.contains(&mode),
            );
        }
    }

    /// 1 for a mode that is on, 2 for one that is off, and 0 for one that there is not.
    pub(super) fn report(&self, mode: u16) -> u8 {
        match mode {
            47 | 1047 | 1049 => 2 - u8::from(self.is_alternate()),
            _ if is_kept(mode) => 2 - u8::from(self.is_on(mode)),
            _ => 0,
        }
    }

    pub(super) fn report_standard(&self, mode: u16) -> u8 {
        match mode {
            2 => 2 - u8::from(self.state.is_keyboard_locked),
            4 => 2 - u8::from(self.state.inserts),
            20 => 2 - u8::from(self.state.new_line),
            _ => 0,
        }
    }

    pub(super) fn is_tab_stop(&self, column: usize) -> bool {
        let switched = &*self.state.switched_tabs;
        column.is_multiple_of(TAB_WIDTH) != (column < switched.len() && switched[column])
    }

    /// Sets or clears the stop in the cursor's column.
    pub(super) fn switch_tab_stop(&mut self, is_set: bool) {
        let column = self.column();
        self.state.switched_tabs.resize(self.grid.columns, false);
        self.state.switched_tabs[column] = is_set != column.is_multiple_of(TAB_WIDTH);
    }

    pub(super) fn clear_tab_stops(&mut self) {
        self.state.switched_tabs.clear();
        for column in 0..self.grid.columns {
            self.state.switched_tabs.push(column.is_multiple_of(TAB_WIDTH));
        }
    }

    /// A stop in the first or the last column makes no difference.
    pub(in super::super) fn has_other_tab_stops(&self) -> bool {
        (1..self.edges().right).any(|it| self.is_tab_stop(it) != it.is_multiple_of(TAB_WIDTH))
    }

    /// Each screen keeps its text, and there is one cursor for both.
    fn show_alternate(&mut self, is_wanted: bool) {
        if is_wanted == self.is_alternate() {
            return;
        }
        if std::mem::take(&mut self.state.has_reflowed) {
            self.state.saved_cursors[0].cursor = self.hidden.cursor;
        }
        self.hidden.cursor = self.grid.cursor;
        std::mem::swap(&mut self.grid, &mut self.hidden);
        self.state.is_alternate = is_wanted;
    }

    pub(super) fn save_cursor(&mut self) {
        self.state.saved_cursors[usize::from(self.is_alternate())] = SavedCursor {
            cursor: self.grid.cursor,
            pen: self.state.pen.clone(),
            is_relative: self.is_on(6),
        };
    }

    pub(super) fn restore_cursor(&mut self) {
        let SavedCursor { mut cursor, pen, is_relative } =
            self.state.saved_cursors[usize::from(self.is_alternate())].clone();
        let limits = if is_relative { self.margins } else { self.edges() };
        cursor.row = cursor.row.min(limits.bottom);
        cursor.column = cursor.column.min(limits.right);
        (self.grid.cursor, self.state.pen) = (cursor, pen);
        put(&mut self.state.switched, 6, is_relative);
    }

    /// It leaves the text and the cursor where they are.
    pub(super) fn reset_softly(&mut self) {
        self.state.switched.retain(|mode| ![1, 6, 25, 45, 66, 69].contains(mode));
        self.switch(7, true);
        self.clear_margins();
        self.state.pen = Pen::default();
        self.state.saved_cursors[usize::from(self.is_alternate())] = SavedCursor::default();
        self.state.palette.retain(|(index, _)| *index > 255);
        self.state.inserts = false;
        self.state.is_keyboard_locked = false;
        self.state.modify_other_keys = 0;
        self.state.cursor_shape = 0;
    }

    pub(super) fn reset(&mut self) {
        self.show_alternate(false);
        for grid in [&mut self.grid, &mut self.hidden] {
            *grid = Grid::new(grid.columns, grid.rows.len(), grid.max_scrollback);
        }
        self.state = State::default();
        self.margins = self.edges();
    }
}

fn is_kept(mode: u16) -> bool {
    OTHERS.contains(&mode) || MOUSE_EVENTS.contains(&mode) || MOUSE_ENCODINGS.contains(&mode)
}

fn put(modes: &mut Vec<u16>, mode: u16, is_among_them: bool) {
    modes.retain(|it| *it != mode);
    if is_among_them {
        modes.push(mode);
    }
}
