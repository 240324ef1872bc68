//! Writes one file into a test's folders.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use harness_base::scratch::inside;
use harness_base::{Error, Result, caller, file_clock, files, secret};
use nix::fcntl::OFlag;

use super::place::cannot_write;
use crate::scenario::Scenario;

/// How many actions the test had taken by the end of its last write.
#[derive(Default)]
#[allow(dead_code, reason = "Rust 1.88 does not see that `Default` makes one")]
struct LastWrite(AtomicU64);

impl Scenario {
    #[track_caller]
    pub fn write(&self, path: &Path, contents: &[u8]) -> Result<PathBuf, Error> {
        let (path, caller) = (self.dir().join(path), caller());
        secret::notice_text(contents);
        match self.write_file(&path, contents) {
            Ok(real) => Ok(if path.exists() { path } else { real }),
            Err(error) => Err(cannot_write("write", &path, error).at(caller)),
        }
    }

    /// Returns the real path.
    fn write_file(&self, path: &Path, contents: &[u8]) -> io::Result<PathBuf> {
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let real = inside::resolve(path)?;
        let place =
            self.place(if self.scratch().top_of(&real).is_some() { &real } else { path })?;
        let old = place.found()?;

        // A run of new files waits for one tick, and not for one each.
        let (LastWrite(last), actions) = (self.extension(), self.actions());
        if last.swap(actions + 1, SeqCst) != actions || old.is_some() {
            file_clock::let_pass(self.scratch().root(), SystemTime::now())?;
        }
        self.note_action();
        if old.as_ref().is_some_and(|old| self.reaches_out(old)) {
            place.remove()?;
        }
        let old = old.filter(|old| old.is_file());
        let mode = old.as_ref().map_or(0o666, |old| old.mode() & 0o777);
        let mut file = place.open(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC, mode)?;
        file.write_all(contents)?;
        if contents.starts_with(b"#!") {
            file.set_permissions(Permissions::from_mode(0o755))?;
        }
        // It was dated in the future.
        if let Some(old) = old
            && old.modified()? >= file.metadata()?.modified()?
        {
            file.set_modified(old.modified()? + Duration::from_millis(1))?;
        }
        drop(file);
        if contents.starts_with(b"\x7fELF") || files::is_executable(&place.path) {
            files::await_executable(&place.path);
        }
        self.give_file(&place.path).map(|()| place.path)
    }
}
