//! The files that a test gives its subject, and those that it gets back.

mod arrange;
mod changes;
mod copy;
mod globs;
mod json;
mod owner;
mod place;
mod tree;
mod walk;
mod write;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use harness_base::{BoxFuture, Error, Result, caller, sort};
use harness_sys as sys;

use super::{Scenario, rest};

pub use changes::Changes;
pub use tree::Tree;
pub use walk::walk;

const MAX_READ: u64 = 64 << 20;

impl Scenario {
    #[track_caller]
    pub fn read(&self, path: &Path) -> Result<String, Error> {
        let (path, caller) = (self.dir().join(path), caller());
        let text = read_bytes(&path).and_then(|bytes| {
            String::from_utf8(bytes)
                .map_err(|error| io::Error::other(format!("it is not text: {error}")))
        });
        text.map_err(|error| cannot("read", &path, error).note("nearby", nearby(&path)).at(caller))
    }

    #[track_caller]
    pub fn wait_for_file(&self, path: &Path) -> BoxFuture<'static, Result<PathBuf, Error>> {
        let (scenario, label, caller) =
            (self.clone(), format!("the file {}", path.display()), caller());
        let path = self.dir().join(path);
        Box::pin(async move {
            let mut exists = || path.exists();
            let waited = scenario.bounded(&label, caller, scenario.until_file(&path, &mut exists));
            waited.await.map_err(|timeout| timeout.note("nearby", nearby(&path)))?;
            rest::after_brief_work(|| scenario.possible_writers(&path)).await;
            Ok(path)
        })
    }

    /// None if the file has contents and has been closed, and otherwise the test's processes.
    pub(super) fn possible_writers(&self, path: &Path) -> Vec<sys::Proc> {
        let is_open = || std::fs::File::open(path).is_ok_and(|it| sys::is_open_for_writing(&it));
        if !path.metadata().is_ok_and(|it| it.is_file() && (it.len() == 0 || is_open())) {
            return Vec::new();
        }
        let mut members = sys::Tree::new(self.root()).members();
        members.retain(|row| row.id.pid as u32 != std::process::id());
        members
    }
}

/// All of a regular file.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    match std::fs::File::open(path)?.take(MAX_READ + 1).read_to_end(&mut bytes)? as u64 {
        ..=MAX_READ => Ok(bytes),
        _ => Err(io::Error::other("it is larger than 64 MiB")),
    }
}

pub(super) fn cannot(verb: &str, path: &Path, why: impl std::fmt::Display) -> Error {
    Error::unproven(format!("cannot {verb} {}: {why}", path.display()))
}

/// For a path at which there is nothing: what the nearest folder above it has.
fn nearby(path: &Path) -> String {
    let listing = |folder: &Path| {
        let entries = folder.read_dir().ok()?.flatten().take(1000);
        let mut names: Vec<_> = entries.map(|it| it.file_name().display().to_string()).collect();
        sort::ascending(&mut names);
        let names = if names.is_empty() { "nothing".into() } else { names.join(", ") };
        Some(format!("{} has {}", folder.display(), harness_base::text::excerpt(&names, 300)))
    };
    let mut above = path.ancestors().skip(1).filter(|_| !path.exists());
    above.find_map(listing).unwrap_or_default()
}
