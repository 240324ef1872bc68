//! Lists a folder and all below it.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use harness_base::{Error, Result, sort};
use walkdir::WalkDir;

use super::cannot;

/// What is below `root`, by its path from there, each folder before its contents. Links below the
/// root are not followed. What `is_left_out`, given whether it is a folder, is not entered or counted.
pub fn walk(
    root: &Path,
    limit: usize,
    is_left_out: &dyn Fn(&Path, bool) -> bool,
) -> Result<Vec<(PathBuf, Metadata)>, Error> {
    let below = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    let entries = WalkDir::new(root).min_depth(1).into_iter();
    let mut found = Vec::new();
    for entry in entries.filter_entry(|it| !is_left_out(&below(it.path()), it.file_type().is_dir()))
    {
        let entry = entry.and_then(|entry| Ok((below(entry.path()), entry.metadata()?)));
        found.push(entry.map_err(|error| {
            let why = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
            cannot("read", error.path().unwrap_or(root), why)
        })?);
        if found.len() > limit {
            return Err(Error::refused(format!(
                "{} has more than {limit} entries",
                root.display()
            )));
        }
    }
    sort::by(&mut found, &|a, b| a.0.cmp(&b.0));
    Ok(found)
}
