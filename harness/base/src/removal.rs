//! Removes a folder and all below it, and nothing else.
//!
//! It follows no link and enters no mount, not even one of the same device. It holds one folder
//! open at a time and works by names within it, so neither depth nor a long path stops it.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use harness_sys as sys;
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat, fstat, fstatat};
use nix::unistd::{UnlinkatFlags, unlinkat};

/// What to do with a mount that is in the way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mounts {
    Detach,
    Leave,
}

/// What a removal met. It goes on past each of these, and removes all that it can.
#[derive(Default)]
pub struct Obstacles {
    /// Each mount, and whether it was detached.
    pub mounts: Vec<(PathBuf, io::Result<()>)>,
    /// The first other thing that would not go.
    pub stuck: Option<(PathBuf, io::Error)>,
}

struct Removal {
    /// The innermost of `levels`, and its path.
    folder: OwnedFd,
    path: PathBuf,
    levels: Vec<Level>,
    /// The mount that everything to be removed is on.
    mount: u64,
    mounts: Mounts,
    obstacles: Obstacles,
}

struct Level {
    inode: libc::ino_t,
    names: Vec<PathBuf>,
}

/// Removes whatever is at `path`, read-only folders included.
pub fn remove(path: &Path, mounts: Mounts) -> Obstacles {
    let remove = || {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
        let folder = open(parent, sys::SEARCH, Mode::empty())?;
        let mut removal = Removal {
            levels: vec![Level { inode: fstat(&folder)?.st_ino, names: vec![name.into()] }],
            mount: sys::mount_of(folder.as_fd(), ".".as_ref())?,
            folder,
            path: parent.into(),
            mounts,
            obstacles: Obstacles::default(),
        };
        removal.run()?;
        io::Result::Ok(removal.obstacles)
    };
    remove().unwrap_or_else(|error| {
        let stuck = (error.kind() != io::ErrorKind::NotFound).then(|| (path.into(), error));
        Obstacles { stuck, ..Obstacles::default() }
    })
}

impl Removal {
    fn run(&mut self) -> io::Result<()> {
        while let Some(level) = self.levels.last_mut() {
            let (name, removed) = if let Some(name) = level.names.pop() {
                let taken = self.remove_or_enter(&name);
                (name, taken)
            } else {
                self.levels.pop();
                let Some(above) = self.levels.last() else { break };
                self.folder = openat(&self.folder, "..", sys::SEARCH, Mode::empty())?;
                if fstat(&self.folder)?.st_ino != above.inode {
                    return Err(io::Error::other("a folder was moved while it was being removed"));
                }
                let name = PathBuf::from(self.path.file_name().unwrap_or_default());
                self.path.pop();
                let removed = unlinkat(&self.folder, &name, UnlinkatFlags::RemoveDir);
                (name, removed.map_err(Into::into))
            };
            if let Some(error) = removed.err().filter(|it| it.kind() != io::ErrorKind::NotFound) {
                self.obstacles.stuck.get_or_insert_with(|| (self.path.join(name), error));
            }
        }
        Ok(())
    }

    fn remove_or_enter(&mut self, name: &Path) -> io::Result<()> {
        // Neither of these can remove a mount, or anything through a link.
        let refusal = loop {
            let unlink = |how| unlinkat(&self.folder, name, how);
            let Err(refusal) = unlink(UnlinkatFlags::NoRemoveDir) else { return Ok(()) };
            if unlink(UnlinkatFlags::RemoveDir).is_ok() {
                return Ok(());
            } else if sys::mount_of(self.folder.as_fd(), name)? == self.mount {
                break refusal;
            }
            let detached = match self.mounts {
                Mounts::Detach => sys::detach(self.folder.as_fd(), name),
                Mounts::Leave => Err(Errno::EBUSY.into()),
            };
            let stays = detached.is_err();
            self.obstacles.mounts.push((self.path.join(name), detached));
            if stays {
                return Ok(());
            }
        };
        let file = fstatat(&self.folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)?;
        if file.st_mode & libc::S_IFMT != libc::S_IFDIR {
            return Err(refusal.into());
        }
        if file.st_mode & 0o700 != 0o700 {
            let _ = fchmodat(&self.folder, name, Mode::S_IRWXU, FchmodatFlags::FollowSymlink);
        }
        let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let inside = openat(&self.folder, name, flags, Mode::empty())?;
        let mut names = Vec::new();
        for entry in Dir::from_fd(inside.try_clone()?)?.iter() {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                names.push(name.into());
            }
        }
        self.levels.push(Level { inode: file.st_ino, names });
        self.folder = inside;
        self.path.push(name);
        Ok(())
    }
}
