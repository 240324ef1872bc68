//! Copies checked-in files into a test's folders.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use super::walk::walk;
use super::{cannot, nearby};
use crate::base::{At, Error, Result, caller, files};
use crate::scenario::Scenario;
use crate::sys::FileId;

const MAX_ENTRIES: usize = 100_000;

impl Scenario {
    /// Copies a file, or the contents of a folder, and returns the full path of the copy.
    ///
    /// A relative `from` is under your package's folder, and a relative `to` under
    /// [`dir`](Self::dir). If `to` is a folder already, a file is copied into it. Modes are kept, and
    /// links within a folder stay links. A file or link that is in the way is replaced, never
    /// written through. A folder of more than 100,000 entries is [`Refused`](crate::ErrorKind::Refused).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.copy("Cargo.toml", "project/Cargo.toml")?;
    /// assert!(s.read("project/Cargo.toml")?.contains("[package]"));
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn copy(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<PathBuf, Error> {
        self.note_action();
        let copy = copy(&self.package_dir().join(from), self.dir().join(to)).at(caller())?;
        self.give_file(&copy).map_err(|error| cannot("write", &copy, error)).at(caller())?;
        Ok(copy)
    }
}

fn copy(from: &Path, mut to: PathBuf) -> Result<PathBuf, Error> {
    let failed = |from: &Path, to: &Path, error| {
        cannot("copy", from, error).note("to", to.display().to_string())
    };
    let top =
        from.metadata().map_err(|it| cannot("copy", from, it).note("nearby", nearby(from)))?;
    if !top.is_dir() {
        if to.is_dir() || to.as_os_str().as_encoded_bytes().ends_with(b"/") {
            to.extend(from.file_name());
        }
        let made = to.parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| copy_one(from, &top, &to)).map_err(|it| failed(from, &to, it))?;
        return Ok(to.components().collect());
    }
    let (entries, to): (_, PathBuf) =
        (walk(from, MAX_ENTRIES, |_, _| false)?, to.components().collect());
    // A folder that is there already, such as `dir()`, keeps its mode.
    let mut made = Vec::from_iter((!to.exists()).then(|| (to.clone(), &top)));
    fs::create_dir_all(&to).map_err(|error| failed(from, &to, error))?;
    for (path, metadata) in &entries {
        let (from, to) = (from.join(path), to.join(path));
        if !(metadata.is_dir() && to.symlink_metadata().is_ok_and(|it| it.is_dir())) {
            copy_one(&from, metadata, &to).map_err(|error| failed(&from, &to, error))?;
            made.extend(metadata.is_dir().then_some((to, metadata)));
        }
    }
    // Last, since a folder may be read-only.
    for (folder, source) in made.iter().rev() {
        fs::set_permissions(folder, source.permissions()).map_err(|it| failed(from, folder, it))?;
    }
    Ok(to)
}

fn copy_one(from: &Path, source: &Metadata, to: &Path) -> io::Result<()> {
    if !(source.is_file() || source.is_dir() || source.is_symlink()) {
        return Err(io::Error::other("it is not a file, a folder or a link"));
    }
    if let Ok(existing) = to.symlink_metadata() {
        let ids = [from.symlink_metadata()?, source.clone()].map(|it| FileId::of(&it));
        if ids.contains(&FileId::of(&existing)) {
            return Err(io::Error::other("both are the same file"));
        }
        fs::remove_file(to)?;
    }
    if source.is_dir() {
        return fs::create_dir(to);
    } else if source.is_symlink() {
        return symlink(from.read_link()?, to);
    }
    fs::copy(from, to)?;
    if source.mode() & 0o111 != 0 {
        files::await_executable(to);
    }
    Ok(())
}
