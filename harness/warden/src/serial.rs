//! The lock behind `serial = "key"`, shared by every test process of one user.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use harness_base::files;

/// The turn of one test. Dropping it does not end it, since a new member drops its copy.
pub(super) struct Turn {
    path: PathBuf,
    _file: File,
}

impl Turn {
    /// `None` while another test has the turn.
    pub(super) fn try_take(key: &str) -> io::Result<Option<Self>> {
        let folder = files::common_temp();
        let digest = files::sha256(key.as_bytes())?;
        let path =
            folder.join(format!("harness-serial-{}-{}", nix::unistd::geteuid(), &digest[..16]));
        let mut options = File::options();
        let file = options
            .create(true)
            .append(true)
            .mode(0o600)
            .custom_flags(libc::O_NOFOLLOW)
            .open(&path)?;
        if !harness_sys::try_lock(&file)? {
            return Ok(None);
        }
        // The last holder removes the file, so a lock on a file with no name is no turn.
        Ok((file.metadata()?.nlink() > 0).then_some(Self { path, _file: file }))
    }

    pub(super) fn end(self) {
        let _ = fs::remove_file(&self.path);
    }
}
