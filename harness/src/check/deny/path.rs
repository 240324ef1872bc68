//! The target's path: which ones can be denied, and putting one into a template.

use std::path::{Component, Path, PathBuf};

use crate::base::{Error, Result};

/// The full path of the target, with no `.` and no trailing slash.
pub(super) fn resolve(dir: &Path, given: &Path) -> Result<PathBuf, Error> {
    let mut names = given.as_os_str().as_encoded_bytes().rsplit(|&byte| byte == b'/');
    match names.find(|name| !name.is_empty()) {
        None => Err(Error::refused("its name is empty")),
        Some(b".") => Err(Error::refused("`.` is not a name")
            .note("help", "name the folder itself; the whole work folder is `s.dir()`")),
        _ if given.as_os_str().as_encoded_bytes().contains(&0) => {
            Err(Error::refused("it has a NUL byte"))
        }
        _ if given.components().any(|part| part == Component::ParentDir) => {
            Err(Error::refused("it has `..` in it").note("help", "give the path without `..`"))
        }
        _ => Ok(dir.join(given).components().collect()),
    }
}

/// Refuses what looks like a glob, unless a file has that very name.
pub(super) fn ensure_literal(dir: &Path, given: &Path) -> Result<(), Error> {
    let is_glob = |part: &Path| {
        let name = part.file_name().unwrap_or_default().as_encoded_bytes();
        name.iter().any(|byte| b"*?".contains(byte)) && dir.join(part).symlink_metadata().is_err()
    };
    if given.ancestors().any(is_glob) {
        return Err(Error::refused("there is no such path, and globs are not expanded")
            .note("help", "deny the folder, which covers all below it"));
    }
    Ok(())
}

pub(super) fn render(path: &Path, template: &str, placeholder: &str) -> Result<String, String> {
    let path = path.to_str().ok_or("the path is not UTF-8")?;
    // Searching from both ends also finds two that overlap.
    match (template.find(placeholder), template.rfind(placeholder)) {
        _ if placeholder.is_empty() => Err("the placeholder is empty".into()),
        (None, _) => Err(format!("it must have `{placeholder}` exactly once, and has none")),
        (first, last) if first != last => {
            Err(format!("it must have `{placeholder}` exactly once, and has more"))
        }
        _ => Ok(template.replacen(placeholder, path, 1)),
    }
}
