//! An inotify instance, with a barrier.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;
use std::{fs, io};

use nix::errno::Errno;
pub use nix::sys::inotify::WatchDescriptor as Watch;
use nix::sys::inotify::{self, AddWatchFlags, InitFlags};

use super::table::{descriptors, live_thread};
use super::user::look_into;
use crate::Pid;
use crate::inotify::Notice;

/// An instance, with its queue of events. Closing one blocks for milliseconds.
pub struct Inotify(inotify::Inotify);

impl Inotify {
    pub fn new() -> io::Result<Self> {
        Ok(Self(inotify::Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?))
    }

    /// Adds `mask` to what is reported for the inode at `path`. A link is not followed.
    pub fn watch(&self, path: &Path, mask: u32) -> io::Result<Watch> {
        let mask = AddWatchFlags::from_bits_retain(mask | libc::IN_MASK_ADD | libc::IN_DONT_FOLLOW);
        Ok(self.0.add_watch(path, mask)?)
    }

    pub fn unwatch(&self, watch: Watch) {
        let _ = self.0.rm_watch(watch);
    }

    /// Takes at least all that is queued now, which covers every system call that has returned.
    ///
    /// It asks for the size first, since under a flood, reading until the queue is empty never ends.
    pub fn take_queued(&self) -> io::Result<Vec<Notice>> {
        let (fd, mut size, mut events) = (self.fd().as_raw_fd(), 0 as libc::c_int, Vec::new());
        // SAFETY: FIONREAD writes one `int` through the pointer, which is valid for that.
        Errno::result(unsafe { libc::ioctl(fd, libc::FIONREAD, &raw mut size) })?;
        while events.len() * size_of::<libc::inotify_event>() < size as usize {
            let read = match self.0.read_events() {
                Err(Errno::EAGAIN) => break,
                read => read?,
            };
            for event in read {
                events.push(Notice { watch: event.wd, mask: event.mask.bits(), name: event.name });
            }
        }
        Ok(events)
    }

    /// The events for which any of `pids` watches the inode at `path`.
    ///
    /// The kernel lists watches by numbers that differ from `stat`'s on btrfs and overlayfs, so this
    /// instance, which must have no other watch, makes one to learn them.
    pub fn watched_by(&self, pids: &[Pid], path: &Path) -> io::Result<u32> {
        let watch = self.0.add_watch(path, AddWatchFlags::IN_DELETE_SELF)?;
        let ours = watches(&format!("/proc/self/fdinfo/{}", self.fd().as_raw_fd()));
        self.unwatch(watch);
        let mut all = 0;
        for &pid in pids {
            let thread = live_thread(pid);
            for (inode, events) in &look_into(thread, || watches_of(thread)).unwrap_or_default() {
                if ours.iter().any(|(known, _)| known == inode) {
                    all |= events;
                }
            }
        }
        Ok(all)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn watches_of(thread: Pid) -> io::Result<Vec<(String, u32)>> {
    let mut all = Vec::new();
    for (fd, target) in &descriptors(thread)? {
        if target.as_os_str() == "anon_inode:inotify" {
            all.append(&mut watches(&format!("/proc/{thread}/fdinfo/{fd}")));
        }
    }
    Ok(all)
}

/// The inode and the mask in each line such as `inotify wd:1 ino:2a sdev:800001 mask:fc6 ..`.
fn watches(fdinfo: &str) -> Vec<(String, u32)> {
    let watch = |line: &str| {
        let (inode, rest) =
            line.strip_prefix("inotify ")?.split_once(' ')?.1.split_once(" mask:")?;
        Some((inode.into(), u32::from_str_radix(rest.split(' ').next()?, 16).ok()?))
    };
    fs::read_to_string(fdinfo).unwrap_or_default().lines().filter_map(watch).collect()
}
