//! Tells whether anyone has used a socket of another process's that is open to all.

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::statvfs::{FsFlags, fstatvfs};

use super::identity::open_pidfd;
use super::user::look_into;
use crate::{HeldSocket, MeterReading};

const SIOCGSTAMPNS: libc::c_long = 0x8907;

pub enum Meter {
    /// A UDP socket has the time of the last datagram that was read from it.
    Udp(HeldSocket),
    /// The file of a Unix socket counts as accessed whenever someone connects or sends to it.
    Unix(File),
}

impl Meter {
    pub fn of_udp(socket: HeldSocket) -> Option<Self> {
        Some(Self::Udp(socket))
    }

    /// `None` for an abstract name, and where files have no times of access.
    pub fn of_unix(socket: HeldSocket, name: &Path) -> Option<Self> {
        let path = Path::new(&format!("/proc/{}/cwd", socket.thread)).join(name);
        let open = || File::options().read(true).custom_flags(libc::O_PATH).open(&path);
        let file = look_into(socket.thread, open).ok()?;
        let has_times = !fstatvfs(&file).ok()?.flags().contains(FsFlags::ST_NOATIME);
        (has_times && file.metadata().ok()?.file_type().is_socket()).then_some(Self::Unix(file))
    }

    /// `None` if it cannot be read.
    pub fn read(&self) -> Option<MeterReading> {
        let nanos = |seconds: i64, nanos: i64| i128::from(seconds) * 1_000_000_000 + nanos as i128;
        match self {
            Self::Udp(socket) => {
                let (waiting, [seconds, rest]) = last_datagram(&borrow(socket)?)?;
                Some(MeterReading { mark: nanos(seconds, rest), has_unread: waiting > 0 })
            }
            Self::Unix(file) => {
                let now = file.metadata().ok()?;
                let accessed = nanos(now.atime(), now.atime_nsec());
                // Under `relatime`, an access is noted only if the file has changed since the last.
                if accessed > nanos(now.ctime(), now.ctime_nsec()) {
                    nix::unistd::fchownat(file, "", None, None, AtFlags::AT_EMPTY_PATH).ok()?;
                }
                let mark = accessed - nanos(now.mtime(), now.mtime_nsec());
                Some(MeterReading { mark, has_unread: false })
            }
        }
    }
}

/// A copy of the descriptor, which takes the right to trace its process. It keeps the port taken.
fn borrow(socket: &HeldSocket) -> Option<OwnedFd> {
    let process = open_pidfd(socket.pid)?;
    // SAFETY: `pidfd_getfd` takes no pointers.
    let fd = unsafe { libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), socket.fd, 0) };
    // SAFETY: the result is a new descriptor that nothing else owns.
    let copy = unsafe { OwnedFd::from_raw_fd(Errno::result(fd).ok()? as RawFd) };
    (nix::sys::stat::fstat(&copy).ok()?.st_ino == socket.inode).then_some(copy)
}

/// The size of the first datagram that waits, and the time of the last that was read.
fn last_datagram(socket: &OwnedFd) -> Option<(c_int, [i64; 2])> {
    let (fd, mut waiting, mut time) = (socket.as_raw_fd(), 0, [0_i64; 2]);
    // A program that asks for the times gets them, and the socket then keeps none.
    for option in [libc::SO_TIMESTAMP, libc::SO_TIMESTAMPNS, libc::SO_TIMESTAMPING] {
        let (mut value, mut size) = (0 as c_int, size_of::<c_int>() as libc::socklen_t);
        // SAFETY: at most `size` bytes are written to `value`.
        unsafe {
            libc::getsockopt(fd, libc::SOL_SOCKET, option, (&raw mut value).cast(), &mut size)
        };
        (value == 0).then_some(())?;
    }
    // SAFETY: the first writes an `int`, and the second a `timespec`, which is no larger than `time`.
    let asked = Errno::result(unsafe {
        libc::ioctl(fd, libc::FIONREAD, &raw mut waiting);
        libc::syscall(libc::SYS_ioctl, fd, SIOCGSTAMPNS, &raw mut time)
    });
    matches!(asked, Ok(_) | Err(Errno::ENOENT)).then_some((waiting, time))
}
