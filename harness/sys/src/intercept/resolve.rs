//! Follows a path as the kernel is about to, one part at a time.
//!
//! Handing the whole path to the kernel would make `/proc/self`, and so `/dev/stdout`, mean the tracer.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat, openat2, readlinkat};
use nix::sys::stat::Mode;
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};

use super::{Tracee, process_of};
use crate::platform::look_into;
use crate::{self as sys, FileId, Pid, Place};

const MAX_LINKS: usize = 40;
const HANDLE: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

/// Where `path` leads for this process. `follow` is for a link as its last part.
pub fn locate(path: &Path, follow: bool) -> io::Result<Place> {
    let us = Tracee::of(std::process::id() as Pid);
    us.resolve(libc::AT_FDCWD, path.as_os_str().as_bytes(), follow, false)
}

/// Where the file of `place` is by now, and how it is.
pub fn relocate(place: &Place) -> io::Result<Place> {
    Place::of(place.handle.as_ref().ok_or(io::ErrorKind::NotFound)?.try_clone()?)
}

/// Opens the file of `place` for reading, whatever its name is by now.
pub fn reopen(place: &Place) -> io::Result<File> {
    File::open(entry_of(place.handle.as_ref().ok_or(io::ErrorKind::NotFound)?))
}

fn entry_of(handle: &File) -> String {
    format!("/proc/self/fd/{}", handle.as_raw_fd())
}

fn name_of(handle: &File) -> io::Result<PathBuf> {
    fs::read_link(entry_of(handle))
}

fn id_of(handle: &File) -> io::Result<FileId> {
    Ok(FileId::of(&handle.metadata()?))
}

impl Place {
    pub(super) fn of(handle: File) -> io::Result<Self> {
        Self::of_known(handle.metadata()?, handle)
    }

    pub(super) fn of_known(file: Metadata, handle: File) -> io::Result<Self> {
        let mut path = name_of(&handle)?;
        let former = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
        let former = former.filter(|_| FileId::at(&path) != Some(FileId::of(&file)));
        let is_unnamed = former.is_some();
        if let Some(former) = former {
            path = OsStr::from_bytes(former).into();
        }
        Ok(Self { path, file: Some(file), is_unnamed, handle: Some(handle), ..Self::default() })
    }
}

/// The folder of `path` and its last part, in one call, if there is no link on the way.
///
/// `from` is the root if `path` is absolute. ENOENT also says that no link comes before what is missing.
fn shortcut<'a>(from: &File, path: &'a [u8]) -> Result<(File, &'a [u8]), Errno> {
    let slash = path.iter().rposition(|byte| *byte == b'/').ok_or(Errno::EINVAL)?;
    let (folder, name) = (&path[..=slash], &path[slash + 1..]);
    if matches!(name, b"" | b"." | b"..") {
        return Err(Errno::EINVAL);
    }
    let bounds =
        if path[0] == b'/' { ResolveFlag::RESOLVE_IN_ROOT } else { ResolveFlag::RESOLVE_BENEATH };
    let how = OpenHow::new().flags(HANDLE).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS | bounds);
    Ok((openat2(from, folder, how)?.into(), name))
}

/// What is not there: the parts that are left, from the folder `at`.
fn missing(at: &File, rest: &[Vec<u8>]) -> io::Result<PathBuf> {
    let mut path = name_of(at)?;
    for part in rest.iter().rev() {
        if part == b".." { _ = path.pop() } else { path.push(OsStr::from_bytes(part)) }
    }
    Ok(path)
}

/// Adds the parts of `path` to those that are left, of which the last is the next.
fn push_parts(rest: &mut Vec<Vec<u8>>, path: &[u8]) {
    let parts = Path::new(OsStr::from_bytes(path)).components().rev();
    let parts = parts.filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    rest.extend(parts.map(|part| part.as_os_str().as_bytes().to_vec()));
}

impl Tracee {
    /// `place`, under `/proc/self` if it is an entry of this thread's process.
    pub(super) fn as_own(&self, place: Place) -> Place {
        let own_path = || {
            let mut parts = Path::new(place.path.to_str()?.strip_prefix("/proc/")?).iter();
            let owner: Pid = parts.next()?.to_str()?.parse().ok()?;
            let is_own = owner == self.thread || process_of(owner)? == process_of(self.thread)?;
            is_own.then(|| Path::new("/proc/self").iter().chain(parts).collect())
        };
        Place { path: own_path().unwrap_or(place.path), ..place }
    }

    /// Where `path` leads from the descriptor `folder`, which with `is_root` also stands for `/`.
    pub(super) fn resolve(
        &self,
        folder: RawFd,
        path: &[u8],
        follow: bool,
        is_root: bool,
    ) -> io::Result<Place> {
        Ok(self.as_own(self.walk(folder, path, follow, is_root)?))
    }

    fn walk(&self, folder: RawFd, path: &[u8], follow: bool, is_root: bool) -> io::Result<Place> {
        let start = || match folder {
            libc::AT_FDCWD => self.link("cwd"),
            fd => self.link(&format!("fd/{fd}")),
        };
        let root = || if is_root { start() } else { self.link("root") };
        let follow = follow || path.ends_with(b"/") || path.ends_with(b"/.");
        let mut at = if path.starts_with(b"/") { root()? } else { start()? };
        let (mut rest, mut via) = (Vec::new(), Vec::new());
        match shortcut(&at, path) {
            Ok((folder, name)) => (at, rest) = (folder, vec![name.to_vec()]),
            Err(errno) => {
                push_parts(&mut rest, path);
                if errno == Errno::ENOENT && sys::find(path, b"..").is_none() {
                    return Ok(Place { path: missing(&at, &rest)?, ..Place::default() });
                }
            }
        }
        while let Some(name) = rest.pop() {
            let name = OsStr::from_bytes(&name);
            if name == ".." && id_of(&at)? == id_of(&root()?)? {
                continue;
            }
            let next = match openat(&at, name, HANDLE | OFlag::O_NOFOLLOW, Mode::empty()) {
                Ok(next) => File::from(next),
                Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES | Errno::ENAMETOOLONG) => {
                    let parent = rest.is_empty().then(|| id_of(&at)).transpose()?;
                    rest.push(name.as_bytes().into());
                    let path = missing(&at, &rest)?;
                    return Ok(Place { path, parent, via, ..Place::default() });
                }
                Err(error) => return Err(error.into()),
            };
            let file = next.metadata()?;
            if file.is_symlink() && (follow || !rest.is_empty()) && via.len() < MAX_LINKS {
                via.push(name_of(&next)?);
                if fstatfs(&at)?.filesystem_type() != PROC_SUPER_MAGIC {
                    let target = readlinkat(&next, "")?.into_vec();
                    push_parts(&mut rest, &target);
                    if target.starts_with(b"/") {
                        at = root()?;
                    }
                } else if name == "self" || name == "thread-self" {
                    rest.push(self.thread.to_string().into());
                } else {
                    // Such a link leads to an open file, whatever its text says.
                    at = look_into(self.thread, || Ok(openat(&at, name, HANDLE, Mode::empty())?))?
                        .into();
                }
            } else if rest.is_empty() && name != ".." {
                let (path, parent) = (name_of(&at)?.join(name), Some(id_of(&at)?));
                let (file, handle) = (Some(file), Some(next));
                return Ok(Place { path, file, parent, via, is_unnamed: false, handle });
            } else {
                at = next;
            }
        }
        Ok(Place { via, ..Place::of(at)? })
    }
}
