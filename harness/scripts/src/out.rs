//! Compares the files that a script has left with its `.out` folder. As in trycmd, a file that is
//! not in that folder is not looked at.

use std::fs::Metadata;
use std::path::Path;

use harness_base::{Error, Result, settings};
use harness_core::scenario::files::walk;

use crate::checks::Checks;
use crate::folder::MAX_ENTRIES;
use crate::script::Text;
use crate::source;

pub(crate) fn compare(checks: &mut Checks, expected: &Path) -> Result<(), Error> {
    let is_input = checks.folder.base.as_deref() == Some(expected);
    for (path, wanted) in walk(expected, MAX_ENTRIES, &|path, _| path.ends_with(".keep"))? {
        let (old, new) = (expected.join(&path), checks.folder.root.join(&path));
        let (what, found) = (format!("`{}`", path.display()), new.symlink_metadata().ok());
        let kinds = [describe(&old, Some(&wanted)), describe(&new, found.as_ref())];
        let compared = if kinds[0] != kinds[1] {
            let failure =
                Error::violated(format!("{what} is {}, but should be {}", kinds[1], kinds[0]));
            Err(failure.note("expected", source::shown(&old, &checks.workspace)))
        } else if wanted.is_file() {
            compare_file(checks, &what, &old, &new)
        } else {
            Ok(())
        };
        // Each is a failure of its own, so that one run shows them all.
        if let Err(failure) = compared {
            checks.scenario.fail(failure.at(harness_base::caller()));
        }
    }
    let has_changes = checks.changed_texts.iter().any(|it| it.path.starts_with(expected))
        || checks.changed_data.iter().any(|(path, _)| path.starts_with(expected));
    if settings::update() && is_input && has_changes {
        let message = "the script has changed its files, and its `.out` folder is its input too";
        return Err(Error::violated(message).note("help", "give it an `.out` folder of its own"));
    }
    Ok(())
}

fn compare_file(checks: &mut Checks, what: &str, old: &Path, new: &Path) -> Result<(), Error> {
    let (expected, actual) =
        (source::read(old, &checks.workspace)?, source::read(new, &checks.folder.root)?);
    let is_text = |bytes: &[u8]| !bytes.contains(&0) && str::from_utf8(bytes).is_ok();
    if expected == actual {
        Ok(())
    } else if is_text(&expected) && is_text(&actual) {
        checks.compare(what, &Text::Made(old.into()), &actual)
    } else {
        checks.compare_data(what, &Text::Made(old.into()), &actual)
    }
}

fn describe(path: &Path, found: Option<&Metadata>) -> String {
    match found {
        None => "missing".into(),
        Some(found) if found.is_file() => "a file".into(),
        Some(found) if found.is_dir() => "a folder".into(),
        Some(_) => match path.read_link() {
            Ok(target) => format!("a link to {}", target.display()),
            Err(_) => "a special file".into(),
        },
    }
}
