//! Tests in plain files. The formats are trycmd's, with some words of our own.
//!
//! | Part | Holds |
//! |---|---|
//! | `listing` | which files are scripts |
//! | `source` | a file's text, and how to change it in place |
//! | `script` | what a file says: `markdown`, `words` and `toml` read it |
//! | `elisions`, `merge` | whether a text fits what is expected, and the least change that makes it fit |
//! | `folder` | the files that a script starts with |
//! | `checks`, `out` | comparing a text, a status or a folder, or noting how to update it |
//! | `run` | carrying out the steps, through `commands` and `started` |

mod checks;
mod commands;
mod elisions;
mod folder;
mod listing;
mod markdown;
mod merge;
mod out;
mod run;
mod script;
mod source;
mod started;
mod toml;
mod words;

pub use commands::Binaries;
pub use listing::list;
pub use run::run;
