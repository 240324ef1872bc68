//! Paths and arguments in the messages between our processes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// An `OsString` on the wire: text where it can be, since lists of numbers are slow to parse.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum OsText {
    Text(String),
    Bytes(Vec<u8>),
}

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
