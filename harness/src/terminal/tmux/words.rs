//! Names, keys and sizes, as arguments in which tmux finds nothing more than was meant.

use crate::base::{Error, Result};
use crate::terminal::keys::Key;
use crate::terminal::sight;

const MAX_NAME: usize = 200;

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

pub(super) fn size(size: (u16, u16)) -> Result<[String; 2], Error> {
    sight::check_size(size).map(|(columns, rows)| [columns.to_string(), rows.to_string()])
}

/// The argument for one key. tmux would type out a name that it does not know or cannot send.
pub(super) fn key(key: &Key) -> String {
    key.name.replace(';', r"\;")
}
