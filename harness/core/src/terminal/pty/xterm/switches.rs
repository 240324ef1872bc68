//! Modes, tab stops, the two screens, and resets. A private mode goes by its number in "XTerm Control Sequences".

use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::term::TermMode;
use alacritty_terminal::vte::ansi::{
    CharsetIndex, ClearMode, Handler, NamedPrivateMode, TabulationClearMode,
};

use super::{SavedCursor, State, Xterm};

/// Wrapping, and showing the cursor.
const ON_AT_FIRST: [u16; 2] = [7, 25];
/// Of each group, one mode at most is on.
const MOUSE_EVENTS: [u16; 4] = [9, 1000, 1002, 1003];
const MOUSE_ENCODINGS: [u16; 4] = [1005, 1006, 1015, 1016];
const TAB_WIDTH: u16 = 8;
const OTHERS: [u16; 16] = [1, 5, 6, 7, 12, 25, 40, 45, 66, 67, 69, 1004, 1007, 1042, 2004, 2026];

impl Xterm {
    pub(in super::super) fn is_on(&self, mode: u16) -> bool {
        self.state.switched.contains(&mode) != ON_AT_FIRST.contains(&mode)
    }

    pub(in super::super) fn is_alternate(&self) -> bool {
        self.term.mode().contains(TermMode::ALT_SCREEN)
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
            (7, true) => self.term.set_private_mode(NamedPrivateMode::LineWrap.into()),
            (7, false) => self.term.unset_private_mode(NamedPrivateMode::LineWrap.into()),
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

    /// Sets or clears the stop in the cursor's column.
    pub(super) fn switch_tab_stop(&mut self, is_set: bool) {
        match is_set {
            true => self.term.set_horizontal_tabstop(),
            false => self.term.clear_tabs(TabulationClearMode::Current),
        }
        let column = self.column() as u16;
        put(&mut self.state.switched_tabs, column, is_set != column.is_multiple_of(TAB_WIDTH));
    }

    pub(super) fn clear_tab_stops(&mut self) {
        self.term.clear_tabs(TabulationClearMode::All);
        self.state.switched_tabs =
            (0..self.term.columns() as u16).step_by(TAB_WIDTH.into()).collect();
    }

    /// A stop in the first or the last column makes no difference.
    pub(in super::super) fn has_other_tab_stops(&self) -> bool {
        self.state
            .switched_tabs
            .iter()
            .any(|&it| (1..self.edges().right).contains(&usize::from(it)))
    }

    /// Each screen keeps its text, and there is one cursor for both.
    fn show_alternate(&mut self, is_wanted: bool) {
        if is_wanted == self.is_alternate() {
            return;
        }
        let cursor = self.term.grid().cursor.clone();
        if is_wanted {
            self.term.swap_alt();
            match self.state.alternate.take() {
                Some(earlier) => *self.term.grid_mut() = earlier,
                None => {
                    self.term.grid_mut().cursor.template = Default::default();
                    self.term.clear_screen(ClearMode::All);
                }
            }
        } else {
            self.state.alternate = Some(self.term.grid().clone());
            self.term.swap_alt();
            if std::mem::take(&mut self.state.has_reflowed) {
                self.state.saved_cursors[0].cursor.point = self.term.grid().cursor.point;
            }
        }
        self.term.grid_mut().cursor = cursor;
    }

    pub(super) fn save_cursor(&mut self) {
        self.state.saved_cursors[usize::from(self.is_alternate())] = SavedCursor {
            cursor: self.term.grid().cursor.clone(),
            charset: self.state.charset,
            is_relative: self.is_on(6),
        };
    }

    pub(super) fn restore_cursor(&mut self) {
        let SavedCursor { mut cursor, charset, is_relative } =
            self.state.saved_cursors[usize::from(self.is_alternate())].clone();
        let limits = if is_relative { self.margins } else { self.edges() };
        cursor.point.line.0 = cursor.point.line.0.min(limits.bottom as i32);
        cursor.point.column.0 = cursor.point.column.0.min(limits.right);
        self.term.grid_mut().cursor = cursor;
        self.use_charset(charset);
        put(&mut self.state.switched, 6, is_relative);
    }

    /// It leaves the text and the cursor where they are.
    pub(super) fn reset_softly(&mut self) {
        self.state.switched.retain(|mode| ![1, 6, 25, 45, 66, 69].contains(mode));
        self.switch(7, true);
        self.clear_margins();
        self.use_charset(CharsetIndex::G0);
        let cursor = &mut self.term.grid_mut().cursor;
        (cursor.template, cursor.charsets) = Default::default();
        self.state.saved_cursors[usize::from(self.is_alternate())] = SavedCursor::default();
        self.state.palette.retain(|(index, _)| *index > 255);
        self.state.inserts = false;
        self.state.is_keyboard_locked = false;
        self.state.modify_other_keys = 0;
        self.state.cursor_shape = 0;
    }

    pub(super) fn reset(&mut self) {
        self.term.reset_state();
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
