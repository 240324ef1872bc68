//! The target's path: which ones can be denied, and putting one into a template.

use std::path::{Component, Path, PathBuf};

use harness_base::{Error, Result, text};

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

pub(super) fn render(path: &Path, template: &str, placeholder: &str) -> Result<String, Error> {
    fill_in(path, template, placeholder).map_err(|why| {
        Error::refused(format!("cannot put the denied path into the template: {why}"))
            .note("template", text::excerpt(template, 300))
    })
}

fn fill_in(path: &Path, template: &str, placeholder: &str) -> Result<String, String> {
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
