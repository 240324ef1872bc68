//! What a test can wait to see on a screen, and the sizes that a screen can have.

use harness_base::text::tidy;
use harness_base::{Error, Result};

const MAX_SIDE: u16 = 1000;

pub const DEFAULT_SIZE: (u16, u16) = (80, 24);
/// What `wait_for_screen` waits for a program to do.
pub const PASS_THE_CHECK: &str = "show a screen that passes the check";

pub fn check_size((columns, rows): (u16, u16)) -> Result<(u16, u16), Error> {
    match [columns, rows].iter().all(|side| (2..=MAX_SIDE).contains(side)) {
        true => Ok((columns, rows)),
        false => {
            Err(Error::refused(format!("each side of {columns}x{rows} must be 2 to {MAX_SIDE}")))
        }
    }
}

/// The check of `wait_for_text`, on lines that still have the spaces at their ends.
pub fn shows(text: &str) -> Result<impl Fn(&str) -> bool, Error> {
    if text.is_empty() {
        return Err(Error::refused("every screen has the empty text"));
    }
    Ok(move |lines: &str| lines.contains(text) || tidy(lines).contains(text))
}
