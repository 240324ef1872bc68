//! The folders that the harness makes among other people's, and how it knows them again.
//!
//! Each holds a marker that names this boot of the machine, and is locked for as long as its maker
//! lives. So one that has the marker and no lock is provably abandoned.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use harness_sys as sys;

const PREFIX: &str = "harness.";
const RANDOM: usize = 8;
/// The length of a folder's whole path. It is the same on every machine, since programs pad and wrap
/// what they print around it.
const LENGTH: usize = 40;
const PADDING: &str = "x";
const MARKER: &str = ".harness";
/// How many entries of a temporary folder are searched for abandoned folders.
const MAX_SEARCHED: usize = 10_000;

/// Keeps a folder from counting as abandoned, until every process that has it has dropped it.
pub struct Lock {
    _folder: File,
}

/// How much a name in `parent` lacks of the usual length. `None` if there is no room for one.
pub(super) fn padding(parent: &Path) -> Option<usize> {
    LENGTH.checked_sub(parent.join(PREFIX).as_os_str().len() + RANDOM)
}

/// Makes a new private folder in `parent`.
pub fn create(parent: &Path) -> io::Result<(PathBuf, Lock)> {
    let (padding, private) =
        (PADDING.repeat(padding(parent).unwrap_or(0)), Permissions::from_mode(0o700));
    let mut builder = tempfile::Builder::new();
    builder.prefix(PREFIX).rand_bytes(RANDOM).suffix(&padding).permissions(private.clone());
    let folder = builder.tempdir_in(parent)?;
    // Or every folder below would inherit the set-group-id bit of `parent`.
    let _ = fs::set_permissions(&folder, private);
    let file = File::open(&folder)?;
    let boot = sys::try_lock(&file).unwrap_or(false).then(sys::identity::boot_id).flatten();
    symlink(boot.as_deref().unwrap_or("unlocked"), folder.path().join(MARKER))?;
    Ok((folder.keep(), Lock { _folder: file }))
}

/// Exempts a folder from removal by later runs.
pub(super) fn keep(folder: &Path) {
    let _ = fs::remove_file(folder.join(MARKER));
}

/// Whether `folder` has our marker.
pub(crate) fn is_marked(folder: &Path) -> bool {
    folder.join(MARKER).is_symlink()
}

/// Whether `folder` is named as ours are.
pub(crate) fn has_our_name(folder: &Path) -> bool {
    let rest = folder.file_name().and_then(|name| name.to_str()?.strip_prefix(PREFIX));
    rest.and_then(|rest| rest.split_at_checked(RANDOM)).is_some_and(|(random, padding)| {
        random.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && padding.trim_start_matches(PADDING).is_empty()
    })
}

/// The nearest folder of ours that `path` is in, even if something else has taken its place.
pub(crate) fn above(path: &Path) -> Option<&Path> {
    path.ancestors()
        .find(|it| has_our_name(it) && (it.as_os_str().len() == LENGTH || is_marked(it)))
}

/// This user's folders in `parent` whose makers have died, each with its lock.
pub(super) fn abandoned(parent: &Path) -> impl Iterator<Item = (PathBuf, Lock)> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten().take(MAX_SEARCHED);
    entries.map(|entry| entry.path()).filter(|path| has_our_name(path)).filter_map(|path| {
        // A lock says nothing of another machine that shares the folder.
        (path.join(MARKER).read_link().ok()? == Path::new(&sys::identity::boot_id()?))
            .then_some(())?;
        let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
        let folder = File::options().read(true).custom_flags(flags).open(&path).ok()?;
        (folder.metadata().ok()?.uid() == nix::unistd::geteuid().as_raw()).then_some(())?;
        sys::try_lock(&folder).ok()?.then_some(())?;
        // Its maker may have decided to keep it, and gone, since the marker was read.
        is_marked(&path).then_some((path, Lock { _folder: folder }))
    })
}
