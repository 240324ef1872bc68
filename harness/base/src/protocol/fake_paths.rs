//! Where fake executables lie.

use std::path::Path;

use crate::scratch::folder;

pub const ON_PATH: &str = "bin";
pub const OFF_PATH: &str = "fakes";

/// Whether `path` is in one of the folders where a scenario keeps its fakes.
pub fn is_fake(path: &Path) -> bool {
    let top = path.ancestors().skip(1).find(|folder| folder::has_our_name(folder));
    let below = top.and_then(|top| path.strip_prefix(top).ok());
    below.is_some_and(|below| below.starts_with(ON_PATH) || below.starts_with(OFF_PATH))
}
