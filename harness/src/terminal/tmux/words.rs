//! Names, keys and sizes, as arguments in which tmux finds nothing more than was meant.

use crate::base::{Error, Result};

const MAX_NAME: usize = 200;
const MAX_SIDE: u16 = 1000;
/// Keys that every supported tmux can send with any modifiers.
const SPECIAL: &str = "Up Down Left Right Home End PageUp PageDown Insert Delete \
                       F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 F11 F12";
/// Keys that stand for a character, so that a terminal cannot tell them with `C-` or `S-`.
const PLAIN: &str = "Enter Escape Tab Space BSpace";

/// The name that tmux has for a session: `%XX` for all but letters, digits, `_` and `-`.
pub(super) fn session_name(name: &str) -> Result<String, Error> {
    if name.is_empty() || name.len() > MAX_NAME {
        return Err(Error::refused(format!("a session's name must have 1 to {MAX_NAME} bytes")));
    }
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"_-".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    Ok(name.bytes().map(encode).collect())
}

pub(super) fn size((columns, rows): (u16, u16)) -> Result<[String; 2], Error> {
    if [columns, rows].iter().any(|side| !(2..=MAX_SIDE).contains(side)) {
        return Err(Error::refused(format!(
            "each side of {columns}x{rows} must be 2 to {MAX_SIDE}"
        )));
    }
    Ok([columns.to_string(), rows.to_string()])
}

/// The argument for one key. tmux would type out a name that it does not know or cannot send.
pub(super) fn key(name: &str) -> Result<String, Error> {
    let (mut base, mut modifiers) = (name, String::new());
    while let Some((modifier @ ("C" | "M" | "S"), rest)) = base.split_once('-') {
        modifiers += modifier;
        base = rest;
    }
    let among = |names: &str| names.split(' ').any(|known| known == base);
    let character = matches!(base.as_bytes(), [only] if only.is_ascii_graphic());
    let has_control = base == "Space"
        || (character && base.starts_with(|c: char| c.is_ascii_lowercase() || "\\]^_".contains(c)));
    let is_key = match modifiers.replacen('M', "", 1).as_str() {
        "" => among(SPECIAL) || among(PLAIN) || character || name == "BTab",
        "C" => among(SPECIAL) || has_control,
        "S" | "CS" | "SC" => among(SPECIAL),
        _ => false,
    };
    if !is_key {
        let keys = format!("{PLAIN} BTab {SPECIAL}\nor one ASCII character; as in C-c, M-x, S-Up");
        return Err(Error::refused(format!("{name:?} is not a key that a terminal can send"))
            .note("keys", keys)
            .note("help", "to type text, use `send_text`"));
    }
    Ok(name.replace(';', r"\;"))
}
