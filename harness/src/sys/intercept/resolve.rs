//! Follows a path as the kernel is about to, one part at a time.
//!
//! Handing the whole path to the kernel would make `/proc/self`, and so `/dev/stdout`, mean the tracer.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat, openat2, readlinkat};
use nix::sys::stat::Mode;
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};

use super::Tracee;
use crate::sys::platform::look_into;
use crate::sys::{self, FileId, Pid, Place};

const MAX_LINKS: usize = 40;
const HANDLE: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

/// Where `path` leads for this process. `follow` is for a link as its last part.
pub(crate) fn locate(path: &Path, follow: bool) -> io::Result<Place> {
    let us = Tracee::of(std::process::id() as Pid);
    us.resolve(libc::AT_FDCWD, path.as_os_str().as_bytes(), follow, false)
}

/// Where the file of `place` is by now, and how it is.
pub(crate) fn relocate(place: &Place) -> io::Result<Place> {
    Place::of(place.handle.as_ref().ok_or(io::ErrorKind::NotFound)?.try_clone()?)
}

/// Opens the file of `place` for reading, whatever its name is by now.
pub(crate) fn reopen(place: &Place) -> io::Result<File> {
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
        let (mut path, file) = (name_of(&handle)?, handle.metadata()?);
        let former = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
        let former = former.filter(|_| FileId::at(&path) != Some(FileId::of(&file)));
        let is_unnamed = former.is_some();
        if let Some(former) = former {
            path = OsStr::from_bytes(former).into();
        }
        Ok(Self { path, file: Some(file), is_unnamed, handle: Some(handle), ..Self::default() })
    }
}

/// The folder of `path` and its last part, in one call, if there is no link or `..` on the way.
fn shortcut<'a>(from: &File, path: &'a [u8]) -> Option<(File, &'a [u8])> {
    let path = Path::new(OsStr::from_bytes(path));
    let (folder, name) = (path.parent()?.as_os_str().as_bytes(), path.file_name()?);
    let folder = folder.strip_prefix(b"/").unwrap_or(folder);
    if folder.is_empty() || folder[0] == b'/' || sys::find(folder, b"..").is_some() {
        return None;
    }
    let how = OpenHow::new().flags(HANDLE).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    Some((openat2(from, folder, how).ok()?.into(), name.as_bytes()))
}

/// Adds the parts of `path` to those that are left, of which the last is the next.
fn push_parts(rest: &mut Vec<Vec<u8>>, path: &[u8]) {
    let parts = Path::new(OsStr::from_bytes(path)).components().rev();
    let parts = parts.filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    rest.extend(parts.map(|part| part.as_os_str().as_bytes().to_vec()));
}

impl Tracee {
    /// Where `path` leads from the descriptor `folder`, which with `is_root` also stands for `/`.
    pub(super) fn resolve(
        &self,
        folder: RawFd,
        path: &[u8],
        follow: bool,
        is_root: bool,
    ) -> io::Result<Place> {
        let start = || match folder {
            libc::AT_FDCWD => self.link("cwd"),
            fd => self.link(&format!("fd/{fd}")),
        };
        let root = || if is_root { start() } else { self.link("root") };
        let follow = follow || path.ends_with(b"/") || path.ends_with(b"/.");
        let mut at = if path.starts_with(b"/") { root()? } else { start()? };
        let (mut rest, mut via) = (Vec::new(), Vec::new());
        match shortcut(&at, path) {
            Some((folder, name)) => (at, rest) = (folder, vec![name.to_vec()]),
            None => push_parts(&mut rest, path),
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
                    let mut path = name_of(&at)?.join(name);
                    for part in rest.iter().rev() {
                        if part == b".." {
                            _ = path.pop()
                        } else {
                            path.push(OsStr::from_bytes(part))
                        }
                    }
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
