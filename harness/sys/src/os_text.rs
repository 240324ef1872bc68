//! Paths and arguments in the messages between our processes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// An `OsString` on the wire: text where it can be, since a list of bytes passes one by one.
#[derive(Clone, Debug)]
pub enum OsText {
    Text(String),
    Bytes(Vec<u8>),
}

crate::message! { enum OsText { Text(text), Bytes(list) } }

impl<T: Into<OsString>> From<T> for OsText {
    fn from(word: T) -> Self {
        word.into().into_string().map_or_else(|raw| Self::Bytes(raw.into_vec()), Self::Text)
    }
}

impl OsText {
    pub fn as_path(&self) -> &Path {
        match self {
            Self::Text(text) => text.as_ref(),
            Self::Bytes(bytes) => OsStr::from_bytes(bytes).as_ref(),
        }
    }

    pub fn as_os_str(&self) -> &OsStr {
        self.as_path().as_os_str()
    }

    pub fn to_os(&self) -> OsString {
        self.as_path().into()
    }
}
