//! How values read in reports and evidence, and how users' text stays text in shells and terminals.
//!
//! This file cuts text down. `escapes` spells out any bytes, `sequences` finds a terminal's escape
//! sequences, `styles` writes colours as tags, `diff` compares lines, `shell` quotes words, and
//! `phrases` words numbers.

mod diff;
mod escapes;
mod phrases;
mod sequences;
mod shell;
mod styles;

pub use diff::*;
pub use escapes::*;
pub use phrases::*;
pub use sequences::*;
pub use shell::*;
pub use styles::*;

/// `bytes` from the first that is not a NUL. A long run of them takes little time.
pub fn after_nuls(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.strip_prefix(&[0; 256]) {
        bytes = rest;
    }
    &bytes[bytes.iter().take_while(|&&byte| byte == 0).count()..]
}

/// The last place between two characters that is not after `at`. `str` has this from Rust 1.91 on.
pub fn floor_boundary(text: &str, at: usize) -> usize {
    let mut at = at.min(text.len());
    while !text.is_char_boundary(at) {
        at -= 1;
    }
    at
}

/// The first place between two characters that is not before `at`, or the end.
pub fn ceil_boundary(text: &str, at: usize) -> usize {
    let mut at = at.min(text.len());
    while !text.is_char_boundary(at) {
        at += 1;
    }
    at
}

/// `text` as the contents of an HTML element.
pub fn html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

/// At most `limit` characters of `text`, with an ellipsis if it was cut. Secrets are hidden first,
/// so that the cut leaves no part of one.
pub fn excerpt(text: &str, limit: usize) -> String {
    let text = crate::secret::hide(text);
    match text.char_indices().nth(limit) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.into(),
    }
}

/// Without the spaces at the end of each line, and the empty lines at the end, which no reader sees.
pub fn tidy(text: &str) -> String {
    let lines = text.trim_end_matches([' ', '\n']).lines().map(|line| line.trim_end_matches(' '));
    lines.collect::<Vec<_>>().join("\n")
}

/// The last 50 lines of a screen, for a report.
pub fn end_of_screen(screen: &str) -> String {
    let start = screen.rmatch_indices('\n').nth(49).map_or(0, |(newline, _)| newline + 1);
    if screen.is_empty() { "(empty)".into() } else { screen[start..].into() }
}

pub fn hex(bytes: &[u8]) -> String {
    let mut digits = String::new();
    for byte in bytes {
        digits += &format!("{byte:02x}");
    }
    digits
}
