//! Alacritty's terminal emulator, without a window.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use alacritty_terminal::event::{Event, EventListener, WindowSize};
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::{Column, Line};
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::term::{Config, Osc52, Term, TermMode};
use alacritty_terminal::vte::ansi::{NamedColor, Processor, Rgb, Timeout};

use super::screen::{Row, Screen};
use super::style;
use crate::base::{lock, text};
use crate::process::command::tty;

const SCROLLBACK: usize = 2000;
/// How many accents one character can have.
const MAX_MARKS: usize = 64;

pub(super) struct Emulator {
    term: Term<Answers>,
    parser: Processor<NeverWithhold>,
    answers: Answers,
}

/// Which part of what the terminal holds is wanted, and in which form.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum View {
    Plain,
    /// With tags.
    Styled,
    /// With escape sequences.
    Coloured,
    WithScrollback,
}

impl Emulator {
    pub(super) fn new(size: (u16, u16)) -> Self {
        let config =
            Config { scrolling_history: SCROLLBACK, osc52: Osc52::Disabled, ..Config::default() };
        let answers = Answers::default();
        Self {
            term: Term::new(config, &Size(size), answers.clone()),
            parser: Processor::new(),
            answers,
        }
    }

    pub(super) fn has_application_cursor_keys(&self) -> bool {
        self.term.mode().contains(TermMode::APP_CURSOR)
    }

    pub(super) fn screen(&self, view: View) -> Screen {
        let grid = self.term.grid();
        let wraps =
            |line: i32| grid[Line(line)][grid.last_column()].flags.contains(Flags::WRAPLINE);
        let oldest = grid.topmost_line().0;
        let top = if view == View::WithScrollback { oldest } else { 0 };
        // Back to the beginning of a line that has scrolled off in part.
        let first = (oldest..top).rev().take_while(|&line| wraps(line)).last().unwrap_or(top);
        let (mut marker, mut pen) = (style::Marker::default(), style::Pen::default());
        let rows = (first..=grid.bottommost_line().0).map(|line| {
            let cells = grid[Line(line)][..].iter().filter(|cell| {
                !cell.flags.intersects(Flags::WIDE_CHAR_SPACER | Flags::LEADING_WIDE_CHAR_SPACER)
            });
            let (mut text, wraps) = (String::new(), wraps(line) && line < grid.bottommost_line().0);
            for cell in cells {
                match view {
                    View::Styled => marker.switch_to(cell, &mut text),
                    View::Coloured => pen.switch_to(cell, &mut text),
                    View::Plain | View::WithScrollback => {}
                }
                push_character(cell, &mut text);
            }
            if !wraps {
                marker.end(&mut text);
                pen.switch_to(&Cell::default(), &mut text);
            }
            Row { text, wraps, is_shown: line >= top }
        });
        let cursor = grid.cursor.point;
        Screen::new(rows.collect(), (cursor.column.0 as u16, cursor.line.0 as u16))
    }

    /// The emulator would keep any number of them.
    fn drop_endless_marks(&mut self) {
        let cursor = self.term.grid().cursor.point;
        for column in cursor.column.0.saturating_sub(2)..=cursor.column.0 {
            let cell = &mut self.term.grid_mut()[cursor.line][Column(column)];
            if cell.zerowidth().is_some_and(|marks| marks.len() > MAX_MARKS) {
                cell.extra = None;
            }
        }
    }
}

/// A tab stays in the cell where it began.
fn push_character(cell: &Cell, text: &mut String) {
    text.push(if cell.c == '\t' { ' ' } else { cell.c });
    text.extend(cell.zerowidth().unwrap_or_default());
}

impl tty::Emulator for Emulator {
    fn feed(&mut self, output: &[u8]) -> Vec<u8> {
        self.parser.advance(&mut self.term, output);
        self.drop_endless_marks();
        let (num_cols, num_lines) = (self.term.columns() as u16, self.term.screen_lines() as u16);
        let answer = |event| match event {
            Event::PtyWrite(answer) => answer,
            // White on black, whatever else is asked for.
            Event::ColorRequest(index, answer) => {
                let level = if index == NamedColor::Background as usize { 0 } else { 0xff };
                answer(Rgb { r: level, g: level, b: level })
            }
            Event::TextAreaSizeRequest(answer) => {
                answer(WindowSize { num_cols, num_lines, cell_width: 8, cell_height: 16 })
            }
            _ => String::new(),
        };
        lock(&self.answers.0).drain(..).map(answer).collect::<String>().into()
    }

    fn resize(&mut self, size: (u16, u16)) {
        self.term.resize(Size(size));
    }

    fn all_text(&self) -> String {
        text::tidy(&self.screen(View::WithScrollback).whole_lines())
    }

    fn coloured(&self) -> String {
        self.screen(View::Coloured).whole_lines()
    }

    fn columns(&self) -> u16 {
        self.term.columns() as u16
    }
}

#[derive(Clone, Default)]
struct Answers(Arc<Mutex<Vec<Event>>>);

impl EventListener for Answers {
    fn send_event(&self, event: Event) {
        lock(&self.0).push(event);
    }
}

/// A window holds a frame back until it is complete, or a timer ends. A screen must not depend on timers.
#[derive(Default)]
struct NeverWithhold;

impl Timeout for NeverWithhold {
    fn set_timeout(&mut self, _: Duration) {}

    fn clear_timeout(&mut self) {}

    fn pending_timeout(&self) -> bool {
        false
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
