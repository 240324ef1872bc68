//! Names, keys and sizes, as arguments in which tmux finds nothing more than was meant.

use harness_base::{Error, Result};
use harness_core::terminal::keys::Key;
use harness_core::terminal::screen_checks;

const MAX_NAME: usize = 200;

/// The argument that gives a session this name, wherever tmux would keep it.
///
/// tmux makes `_` of `.` and `:`, which would give two sessions one name. They become octal escapes,
/// which no other name can have, since tmux doubles a backslash.
pub(super) fn session_name(name: &str) -> Result<String, Error> {
    if name.is_empty() || name.len() > MAX_NAME || name.contains('\0') {
        let why = format!("a session's name must have 1 to {MAX_NAME} bytes, and no NUL");
        return Err(Error::refused(why));
    }
    let mut word = String::new();
    for (at, character) in name.char_indices() {
        match character {
            '.' | ':' | '\\' => word += &format!("\\{:03o}", u32::from(character)),
            // The name is a format, in which only what leads up to a style is left as it is.
            '#' if !name[at..].trim_start_matches('#').starts_with('[') => word += "##",
            ';' if at + 1 == name.len() => word += r"\;",
            _ => word.push(character),
        }
    }
    Ok(word)
}

pub(super) fn size(size: (u16, u16)) -> Result<[String; 2], Error> {
    screen_checks::check_size(size).map(|(columns, rows)| [columns.to_string(), rows.to_string()])
}

/// The argument for one key. tmux would type out a name that it does not know or cannot send.
pub(super) fn key(key: &Key) -> String {
    key.tmux_name().replace(';', r"\;")
}
