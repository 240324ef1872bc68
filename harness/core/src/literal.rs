//! The path that a test guards. One that only a shell would understand guards nothing.

use std::path::{Path, PathBuf};

use harness_base::{Error, Result};

use crate::scenario::Scenario;

/// `given`, with the test's home in place of `~`. Refuses a glob, a variable or another user's
/// home, unless a file has that very name.
pub fn path(scenario: &Scenario, given: &Path) -> Result<PathBuf, Error> {
    let path = given.strip_prefix("~").map_or(given.into(), |rest| scenario.home().join(rest));
    let is_missing = |part: &&Path| scenario.dir().join(part).symlink_metadata().is_err();
    for part in path.ancestors().take_while(is_missing) {
        let name = part.file_name().unwrap_or_default().to_string_lossy();
        if name.contains(['*', '?']) || (name.contains('{') && name.contains(',')) {
            return Err(Error::refused("there is no such path, and globs are not expanded")
                .note("help", "name the folder, which covers all below it"));
        } else if name.starts_with(['$', '~']) && part.parent() == Some(Path::new("")) {
            return Err(Error::refused(format!("`{name}` is not expanded")).note(
                "help",
                format!("`~/` is the test's `home()`; for a file of that name, write `./{name}`"),
            ));
        }
    }
    Ok(path)
}

/// The full path for a rule or a fault. One that would never match is a finding.
#[cfg(feature = "faults")]
pub fn full_path(
    reporter: &super::scenario::Reporter,
    given: &Path,
    caller: harness_base::Caller,
) -> PathBuf {
    let path = path(&reporter.scenario, given).unwrap_or_else(|why| {
        let failure = why.context(&format!("cannot use {given:?}")).at(caller);
        reporter.add(harness_base::evidence::Reason::Invalid, failure);
        given.into()
    });
    reporter.scenario.dir().join(path).components().collect()
}
