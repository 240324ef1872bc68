//! What xterm sends for the mouse, and for pasted text.

use harness_base::{Error, Result};

use super::emulator::Emulator;
use super::xterm::CELL;

/// A column and a row, from 0.
pub(super) type Place = (u16, u16);

pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 2;
const NO_BUTTON: usize = 3;
const MOVING: usize = 32;
const WHEEL: usize = 64;
/// How many rows one step of the wheel stands for.
const ROWS_A_STEP: usize = 5;

#[derive(Clone, Copy)]
pub(super) enum Gesture {
    Click { button: usize, at: Place },
    Drag { from: Place, to: Place },
    Hover { at: Place },
    Wheel { is_down: bool, at: Place },
}

impl Gesture {
    /// How it reads in the evidence.
    pub(super) fn step(self) -> String {
        let (name, (column, row)) = match self {
            Self::Click { button: LEFT, at } => ("click".into(), at),
            Self::Click { at, .. } => ("right-click".into(), at),
            Self::Drag { from, to } => (format!("drag {},{} to", from.0, from.1), to),
            Self::Hover { at } => ("hover".into(), at),
            Self::Wheel { is_down, at } => {
                (if is_down { "wheel-down" } else { "wheel-up" }.into(), at)
            }
        };
        format!("{name} {column},{row}")
    }

    /// The reports that the program has asked for.
    pub(super) fn reports(self, emulator: &Emulator) -> Result<Vec<u8>, Error> {
        let xterm = &emulator.xterm;
        let events = xterm.mouse_events();
        let mut bytes = Vec::new();
        let mut report = |code, at, is_release| {
            encode(emulator, code, at, is_release).map(|report| bytes.extend_from_slice(&report))
        };
        match (self, events) {
            (Self::Wheel { is_down, at }, None) if xterm.is_on(1007) && xterm.is_alternate() => {
                check_place(emulator, at)?;
                let key =
                    [0x1b, if xterm.is_on(1) { b'O' } else { b'[' }, b'A' + u8::from(is_down)];
                return Ok(key.repeat(ROWS_A_STEP));
            }
            (_, None) => {
                let help = "if it does so later, first wait for what it then shows";
                return Err(
                    Error::violated("the program has not turned on the mouse").note("help", help)
                );
            }
            (Self::Click { button, at }, Some(events)) => {
                report(button, at, false)?;
                if events != 9 {
                    report(button, at, true)?;
                }
            }
            (Self::Drag { from, to }, Some(events @ 1000..)) => {
                check_place(emulator, to)?;
                report(LEFT, from, false)?;
                let steps = if events == 1000 {
                    0
                } else {
                    from.0.abs_diff(to.0).max(from.1.abs_diff(to.1))
                };
                for step in 1..=i32::from(steps) {
                    let between = |from: u16, to: u16| {
                        (i32::from(from)
                            + (i32::from(to) - i32::from(from)) * step / i32::from(steps))
                            as u16
                    };
                    report(LEFT + MOVING, (between(from.0, to.0), between(from.1, to.1)), false)?;
                }
                report(LEFT, to, true)?;
            }
            (Self::Hover { at }, Some(1003)) => report(NO_BUTTON + MOVING, at, false)?,
            (Self::Wheel { is_down, at }, Some(1000..)) => {
                report(WHEEL + usize::from(is_down), at, false)?
            }
            (_, Some(events)) => {
                let message = format!("the program has turned on the mouse in mode {events}");
                return Err(Error::violated(
                    message + ", in which a terminal does not report that",
                ));
            }
        }
        Ok(bytes)
    }
}

fn check_place(emulator: &Emulator, (column, row): Place) -> Result<(), Error> {
    let (columns, rows) = emulator.size();
    if column < columns && row < rows {
        return Ok(());
    }
    let message = format!("column {column} and row {row} are outside a screen of {columns}x{rows}");
    Err(Error::refused(message).note("help", "both count from 0"))
}

fn encode(emulator: &Emulator, code: usize, at: Place, is_release: bool) -> Result<Vec<u8>, Error> {
    check_place(emulator, at)?;
    let (xterm, x, y) = (&emulator.xterm, usize::from(at.0) + 1, usize::from(at.1) + 1);
    let last = if is_release { 'm' } else { 'M' };
    // The older encodings do not say which button is released.
    let old_code = 32 + if is_release { NO_BUTTON } else { code };
    let report = if xterm.is_on(1006) {
        format!("\x1b[<{code};{x};{y}{last}")
    } else if xterm.is_on(1016) {
        format!("\x1b[<{code};{};{}{last}", x * CELL.0 - CELL.0 / 2, y * CELL.1 - CELL.1 / 2)
    } else if xterm.is_on(1015) {
        format!("\x1b[{old_code};{x};{y}M")
    } else if xterm.is_on(1005) {
        let character = |number: usize| char::from_u32(number as u32).unwrap_or_default();
        format!("\x1b[M{}{}{}", character(old_code), character(32 + x), character(32 + y))
    } else if let (Ok(x), Ok(y)) = (u8::try_from(32 + x), u8::try_from(32 + y)) {
        return Ok(vec![0x1b, b'[', b'M', old_code as u8, x, y]);
    } else {
        let message =
            "the program has left the mouse in an encoding that ends at column and row 222";
        return Err(Error::violated(message));
    };
    Ok(report.into())
}

pub(super) fn pasted(text: &str, emulator: &Emulator) -> Result<Vec<u8>, Error> {
    if text.contains(|it: char| it.is_control() && !matches!(it, '\t' | '\n' | '\r')) {
        let refusal = Error::refused("pasted text can have no controls but tabs and ends of lines");
        return Err(refusal.note("help", "terminals filter the others; `send_text` types any byte"));
    }
    let text = text.replace('\n', "\r");
    Ok(if emulator.xterm.is_on(2004) { format!("\x1b[200~{text}\x1b[201~") } else { text }.into())
}
