//! File operations that several modules share: private writes, digests, search.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use harness_sys::{self as sys, FileId, message};
use nix::sys::stat::Mode;
use sha2::{Digest, Sha256};

use super::scratch::{folder, inside};
use super::settings::scaled;
use crate::text::floor_boundary;

/// How long a child that another thread has forked may hold our descriptors.
pub const FORK_LIMIT: Duration = Duration::from_secs(5);

/// Enough of a file's metadata to tell that it was replaced or rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub file: FileId,
    size: u64,
    changed: (i64, i64),
}

message!(Stamp { file, size, changed });

impl Stamp {
    /// Changes with anything about the file.
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::of_metadata)
    }

    pub fn of_metadata(file: &fs::Metadata) -> Self {
        Self {
            file: FileId::of(file),
            size: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    /// Changes with a write, but not with a new link or mode.
    pub fn of_contents(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self { changed: (file.mtime(), file.mtime_nsec()), ..Self::of_metadata(&file) })
    }
}

/// Creates a folder and its missing parents; the folder itself gets mode 0700.
///
/// Within a test's folders, where a subject may have left anything, it fails at a link or a mount.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    if let Some(top) = folder::above(path) {
        return inside::open_folder(top, path, Mode::S_IRWXU).map(drop);
    }
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Writes a file with mode 0600, so that a reader sees all of it or none.
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

/// At most `length` bytes of a file, from `offset` on.
pub fn read_part(path: &Path, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut contents) = (fs::File::open(path)?, Vec::new());
    file.seek(io::SeekFrom::Start(offset))?;
    file.take(length).read_to_end(&mut contents).map(|_| contents)
}

/// Waits until a file that this process has just written can be executed.
///
/// A child that another thread forked meanwhile has the file open for writing until it executes
/// its own program, and for so long the kernel answers "Text file busy".
pub fn await_executable(path: &Path) {
    let Ok(file) = fs::File::open(path) else { return };
    let deadline = Instant::now() + scaled(FORK_LIMIT);
    while sys::is_open_for_writing(&file) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Where processes meet that know nothing of each other. It is not `TMPDIR`, which runners and
/// sandboxes set differently for each.
pub fn common_temp() -> PathBuf {
    if Path::new("/tmp").is_dir() { "/tmp".into() } else { std::env::temp_dir() }
}

/// Whether a process of another user can get through every folder on the way to `folder`.
pub fn is_open_to_others(folder: &Path) -> bool {
    folder.ancestors().all(|it| it.metadata().is_ok_and(|it| it.mode() & 0o001 != 0))
}

/// The SHA-256 of all that `source` holds, in lower-case hexadecimal.
pub fn sha256(mut source: impl Read) -> io::Result<String> {
    sha256_of(&mut source)
}

fn sha256_of(source: &mut dyn Read) -> io::Result<String> {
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

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && nix::unistd::access(path, nix::unistd::AccessFlags::X_OK).is_ok()
}

/// Where a shell in `dir` would look for `program`, given this `PATH`.
pub fn candidates(program: &OsStr, path: &OsStr, dir: &Path) -> Vec<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return vec![dir.join(program)];
    }
    std::env::split_paths(path).map(|folder| dir.join(folder).join(program)).collect()
}

/// The executable that `program` names on this `PATH`.
pub fn which(program: &OsStr, path: &OsStr) -> Option<PathBuf> {
    candidates(program, path, Path::new("")).into_iter().find(|file| is_executable(file))
}

/// `text` as one short, portable file name.
pub fn file_name(text: &str) -> String {
    let safe = |c: char| if c.is_alphanumeric() || "_-.".contains(c) { c } else { '_' };
    let name: String = text.chars().map(safe).collect();
    if name.len() <= 150 {
        return name;
    }
    format!("{}-{}", &name[..floor_boundary(&name, 130)], digest(text))
}

/// Twelve characters that stand for `text`.
pub fn digest(text: &str) -> String {
    format!("{:.12}", sha256(text.as_bytes()).unwrap_or_default())
}
