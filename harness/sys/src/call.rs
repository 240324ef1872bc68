//! A system call of an observed program, as far as it concerns files and addresses.

use std::fmt;
use std::fs::{File, Metadata};
use std::net::SocketAddr;
use std::ops::Range;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use super::FileId;

/// Where a path or a descriptor leads, just before the call.
#[derive(Debug, Default)]
pub struct Place {
    /// Absolute and free of links, unless it is something like `pipe:[7]`. The caller's own folder
    /// in `/proc` is `/proc/self`.
    pub path: PathBuf,
    /// What is there.
    pub file: Option<Metadata>,
    /// The folder that has its name, or would have. A descriptor does not tell.
    pub parent: Option<FileId>,
    /// The symbolic links on the way.
    pub via: Vec<PathBuf>,
    /// The file is open, and `path` is a name that it no longer has, or never had.
    pub is_unnamed: bool,
    /// Refers to the file without having opened it.
    pub handle: Option<File>,
}

impl Place {
    pub fn id(&self) -> Option<FileId> {
        self.file.as_ref().map(FileId::of)
    }

    pub fn is_file(&self) -> bool {
        self.file.as_ref().is_some_and(Metadata::is_file)
    }
}

/// Whether `path` is the root, or among the kernel's own files.
pub fn is_the_systems(path: &Path) -> bool {
    let is_kernels = ["/proc", "/sys", "/dev"].iter().any(|top| path.starts_with(top));
    path.parent().is_none() || (is_kernels && !path.starts_with("/dev/shm"))
}

/// Whether `end`, which a `link` in `folder` leads to, counts among what that folder keeps.
/// A folder above it does not, nor does `/dev/null`.
pub fn is_kept_by(folder: &Path, link: &Path, end: &Path) -> bool {
    end.is_absolute() && !(folder.starts_with(end) || link.starts_with(end) || is_the_systems(end))
}

#[derive(Debug)]
pub enum Call {
    /// An open that creates nothing.
    Open {
        place: Place,
        reads: bool,
        writes: bool,
        truncates: bool,
    },
    /// It fails if something is there already.
    Create {
        place: Place,
        made: Made,
    },
    Link {
        from: Place,
        to: Place,
    },
    Rename {
        from: Place,
        to: Place,
        swaps: bool,
    },
    Remove(Place),
    Write(Place, Writing),
    Resize(Place),
    /// `fallocate`, which with some modes also zeroes or moves data.
    Allocate {
        place: Place,
        keeps_data: bool,
    },
    /// A copy that shares the other file's blocks, as few file systems can.
    Reflink(Place),
    /// A shared mapping of a file that is open for writing.
    Map {
        place: Place,
        is_writable: bool,
    },
    /// These addresses become writable.
    Unprotect(Range<u64>),
    Change(Place, Property),
    /// With whether it covers the mode and the owner too, as `fsync` does and `fdatasync` does not.
    Sync(Place, bool),
    SyncMapped(Mapping),
    /// Of every file system, or of the one that this file is on.
    SyncAll(Option<FileId>),
    /// Asks how much room the file system of this file has.
    Space(Place),
    /// With the socket if it is one of UDP, for which connecting sends nothing.
    Connect(Peer, Option<FileId>),
    /// A write to a pipe, a terminal or a socket, with the addresses that it names.
    Send(FileId, Vec<Peer>),
    /// With the place of a Unix socket's file.
    Bind(Peer, Option<Place>),
    /// If it succeeds, files can change unseen. The text says how.
    Unseen(&'static str),
}

/// What a call creates.
#[derive(Clone, Copy, Debug)]
pub enum Made {
    /// A file, which it also opens.
    Open,
    Folder,
    /// A symbolic link, a FIFO or a device.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    Mode,
    Owner,
    Times {
        to_now: bool,
    },
    /// An access control list, which also sets the mode.
    Access,
    /// Any other extended attribute, or a flag.
    Extended,
}

#[derive(Clone, Copy, Debug)]
pub struct Writing {
    pub(super) fd: RawFd,
    /// `None` for the descriptor's own position.
    pub(super) offset: Option<u64>,
    pub(super) appends: bool,
    pub(super) syncs: bool,
    /// Its data comes from a pipe or a socket, perhaps much later.
    pub may_block: bool,
}

/// A part of a file that a process has mapped shared.
#[derive(Debug)]
pub struct Mapping {
    pub place: Place,
    /// Without the device, which on a layered file system is not the one that `stat` gives.
    pub inode: u64,
    pub bytes: Range<u64>,
}

#[derive(Clone, Debug)]
pub enum Peer {
    Internet(SocketAddr),
    Unix(PathBuf),
    /// An abstract Unix socket, or an address of another family, in words.
    Other(String),
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Internet(address) => address.fmt(f),
            Self::Unix(path) => path.display().fmt(f),
            Self::Other(words) => words.fmt(f),
        }
    }
}

/// How a call could reach another host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    None,
    /// If its descriptor is a connected socket.
    Connected,
    /// It may name an address.
    Anywhere,
    /// It is another processor's.
    Unknown,
}

/// The two moments at which a call is held for the tracer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallStop {
    Before,
    After,
}

/// Where a write has gone.
pub struct Written {
    pub offset: u64,
    /// It is on the disk already, as with `O_SYNC`.
    pub is_synced: bool,
    /// It went through the page cache, where SIGKILL can end it after any page.
    pub can_be_cut: bool,
}
