//! What every process of the harness may use. Nothing here knows of a scenario or starts a process.

pub(crate) mod backlog;
pub(crate) mod backtrace;
pub(crate) mod bounded;
pub(crate) mod echo;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod mutex;
pub(crate) mod removal;
pub(crate) mod runtime;
pub(crate) mod scratch;
pub(crate) mod secret;
pub(crate) mod settings;
pub(crate) mod signal;
pub(crate) mod tail;
pub(crate) mod test;
pub(crate) mod text;
pub(crate) mod wait;
