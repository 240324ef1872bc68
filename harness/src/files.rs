//! File operations that several modules share: private writes, stubborn removal, digests, search.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Enough of a file's metadata to tell that it was replaced or rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    /// Changes with anything about the file.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        Self::timed(path, |file| (file.ctime(), file.ctime_nsec()))
    }

    /// Changes with a write, but not with a new link, which every fake adds to the test binary.
    pub(crate) fn of_contents(path: &Path) -> Option<Self> {
        Self::timed(path, |file| (file.mtime(), file.mtime_nsec()))
    }

    fn timed(path: &Path, time: fn(&fs::Metadata) -> (i64, i64)) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self { device: file.dev(), inode: file.ino(), size: file.len(), changed: time(&file) })
    }
}

/// Creates a folder and its missing parents; the folder itself gets mode 0700.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Writes a file with mode 0600, so that a reader sees all of it or none.
pub(crate) fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

/// Removes a folder and all below it, read-only folders included. Links are not followed.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let mut folders = vec![path.to_owned()];
            while let Some(folder) = folders.pop() {
                let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
                let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
                let below =
                    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                folders.extend(below.map(|entry| entry.path()));
            }
            fs::remove_dir_all(path)
        }
        other => other,
    }
}

/// The SHA-256 of all that `source` holds, in lower-case hexadecimal.
pub(crate) fn sha256(mut source: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut chunk = vec![0; 64 << 10];
    loop {
        match source.read(&mut chunk) {
            Ok(0) => return Ok(crate::text::hex(&hasher.finalize())),
            Ok(count) => hasher.update(&chunk[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.is_file() && nix::unistd::access(path, nix::unistd::AccessFlags::X_OK).is_ok()
}

/// Where a shell in `dir` would look for `program`, given this `PATH`.
pub(crate) fn candidates(program: &OsStr, path: &OsStr, dir: &Path) -> Vec<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return vec![dir.join(program)];
    }
    std::env::split_paths(path).map(|folder| dir.join(folder).join(program)).collect()
}

/// The executable that `program` names on this `PATH`.
pub(crate) fn which(program: &OsStr, path: &OsStr) -> Option<PathBuf> {
    candidates(program, path, Path::new("")).into_iter().find(|file| is_executable(file))
}
