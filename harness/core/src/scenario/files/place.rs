//! A name in the test's own folders. Every write to a path of the test's choice goes through one.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use harness_base::scratch::inside::{self, LEADS_OUT};
use harness_base::{Error, ErrorKind};
use harness_sys::{self as sys, FileId};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::{Mode, UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};

use super::cannot;
use super::walk::walk;
use crate::scenario::Scenario;

/// How many of the test's files are searched for the other names of one.
const MAX_SEARCHED: usize = 100_000;

/// Nothing that is done to it follows a link.
pub(super) struct Place {
    folder: OwnedFd,
    pub(super) path: PathBuf,
}

impl Scenario {
    /// Makes `folder` if need be, and returns its real path. It must be inside the subject's folders.
    pub fn make_own_folder(&self, folder: &Path) -> io::Result<PathBuf> {
        let real = inside::resolve(folder)?;
        if !self.scratch().private().iter().any(|ours| real.starts_with(ours)) {
            return Err(io::Error::new(LEADS_OUT, "it is not inside the test's own folders"));
        }
        #[cfg(feature = "disk")]
        self.tell_disks_of_write(&real);
        self.open_own_folder(&real)?;
        self.give_file(&real).map(|()| real)
    }

    /// Opens a folder by its real path, and makes it if need be.
    pub(super) fn open_own_folder(&self, real: &Path) -> io::Result<OwnedFd> {
        let top = self.scratch().top_of(real).ok_or_else(|| {
            let why = format!("{} is not inside the test's own folders", real.display());
            io::Error::new(LEADS_OUT, why)
        })?;
        inside::open_folder(top, real, Mode::from_bits_truncate(0o777))
    }

    /// The last name of `path`, in the folder that the rest leads to, which is made if need be.
    pub(super) fn place(&self, path: &Path) -> io::Result<Place> {
        let (parent, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        let parent = inside::resolve(parent)?;
        #[cfg(feature = "disk")]
        self.tell_disks_of_write(&parent.join(name));
        Ok(Place { folder: self.open_own_folder(&parent)?, path: parent.join(name) })
    }

    /// Whether a write to what is at a place could show outside the test's folders.
    pub(super) fn reaches_out(&self, found: &Metadata) -> bool {
        let names_inside = || {
            let all = walk(self.scratch().root(), MAX_SEARCHED, &|_, _| false).unwrap_or_default();
            all.iter().filter(|(_, file)| FileId::of(file) == FileId::of(found)).count() as u64
        };
        match found.mode() as libc::mode_t & libc::S_IFMT {
            libc::S_IFREG => found.nlink() > 1 && names_inside() != found.nlink(),
            kind => matches!(kind, libc::S_IFLNK | libc::S_IFCHR | libc::S_IFBLK),
        }
    }
}

impl Place {
    fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    /// What is there now.
    pub(super) fn found(&self) -> io::Result<Option<Metadata>> {
        let Ok(found) = self.path.symlink_metadata() else { return Ok(None) };
        let mount = |name: &OsStr| sys::mount_of(self.folder.as_fd(), name.as_ref()).ok();
        if mount(self.name()).is_some_and(|it| Some(it) != mount(".".as_ref())) {
            return Err(io::Error::new(LEADS_OUT, "it is a mount, whose files may be anyone's"));
        }
        Ok(Some(found))
    }

    pub(super) fn open(&self, flags: OFlag, mode: u32) -> io::Result<File> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        Ok(openat(&self.folder, self.name(), flags, Mode::from_bits_truncate(mode as _))?.into())
    }

    pub(super) fn link_to(&self, target: &Path) -> io::Result<()> {
        Ok(symlinkat(target, &self.folder, self.name())?)
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        Ok(unlinkat(&self.folder, self.name(), UnlinkatFlags::NoRemoveDir)?)
    }

    pub(super) fn set_modified(&self, time: SystemTime) -> io::Result<()> {
        let time = match time.duration_since(UNIX_EPOCH) {
            Ok(after) => TimeSpec::from(after),
            Err(before) => -TimeSpec::from(before.duration()),
        };
        let (kept, flags) = (TimeSpec::UTIME_OMIT, UtimensatFlags::NoFollowSymlink);
        Ok(utimensat(&self.folder, self.name(), &kept, &time, flags)?)
    }
}

/// Why a write has failed. One that would have left the test's folders is refused.
pub(super) fn cannot_write(verb: &str, path: &Path, error: io::Error) -> Error {
    let failure = cannot(verb, path, &error);
    if error.kind() != LEADS_OUT {
        return failure;
    }
    let help = "the harness changes nothing outside the test. If that is meant, use `std::fs`";
    failure.of_kind(ErrorKind::Refused).note("help", help)
}
