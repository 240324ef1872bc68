//! Finds the scripts that are there now. `scripts!` finds those at the time of the build, by the same rule.

use std::path::{Path, PathBuf};

use harness_base::{Error, Result};
use harness_core::scenario::files::walk;

use crate::folder::MAX_ENTRIES;

/// The scripts in and below `folder`, by their paths from there. With an `ending`, they are the
/// files in the folder itself whose names end so.
pub fn list(folder: &Path, ending: Option<&str>) -> Result<Vec<PathBuf>, Error> {
    let is_left_out = |path: &Path, is_folder: bool| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        name.starts_with('.')
            || match (is_folder, ending) {
                (true, Some(_)) => true,
                (true, None) => extension == "in" || extension == "out",
                (false, _) if !name.ends_with(ending.unwrap_or_default()) => true,
                (false, _) => extension != "md" && extension != "trycmd" && extension != "toml",
            }
    };
    let mut scripts = Vec::new();
    for (path, entry) in walk(folder, MAX_ENTRIES, &is_left_out)? {
        if path.to_str().is_none() {
            let path = folder.join(path);
            return Err(Error::unproven(format!("the name of {} is not UTF-8", path.display())));
        } else if !entry.is_dir() {
            scripts.push(path);
        }
    }
    Ok(scripts)
}
