//! A process that is on the clock: its memory, and the time that it sees.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;

use libc::clockid_t;
use nix::errno::Errno;

use super::layout;
use super::patch::Image;
use super::time::{Deadline, Unit, real};
use crate::platform::identity::open_pidfd;
use crate::platform::look_into;
use crate::{Base, Offsets, Pid};

pub(super) struct Program {
    pub(super) pid: Pid,
    command: usize,
    /// It stays usable when the program changes its user, or hides its memory.
    memory: File,
    /// The kernel's part of its vDSO. The patch follows it.
    pub(super) vdso: Range<u64>,
    /// By [`Base`].
    offsets: [i64; 2],
    /// See [`layout::REPORTED`].
    pub(super) reported: u32,
    pub(super) has_waited: bool,
}

impl Program {
    /// Patches a process that has just executed a program, or else finds the patch that it has inherited.
    pub(super) fn open(pid: Pid, command: usize, is_new: bool) -> io::Result<Self> {
        let unsupported = |why| io::Error::new(io::ErrorKind::Unsupported, why);
        let path = format!("/proc/{pid}/mem");
        let memory = look_into(pid, || File::options().read(true).write(true).open(&path))?;
        let vector = look_into(pid, || fs::read(format!("/proc/{pid}/auxv")))?;
        let words = Vec::from_iter(vector.as_chunks().0.iter().map(|it| u64::from_ne_bytes(*it)));
        let start = match words.as_chunks().0.iter().find(|[key, _]| *key == libc::AT_SYSINFO_EHDR)
        {
            Some([_, start]) => *start,
            None if words.is_empty() => return Err(Errno::ESRCH.into()),
            None => return Err(unsupported("it is a 32-bit program, or has no vDSO")),
        };
        let mut image = Image::read(&memory, start)?;
        if is_new && image.patch().is_some() {
            image.write(&memory)?;
        } else if !image.is_patched() {
            return Err(unsupported("its vDSO cannot be patched"));
        }
        let vdso = start..start + image.place();
        Ok(Self { pid, command, memory, vdso, offsets: [0; 2], reported: 0, has_waited: false })
    }

    /// The address of a part of its patch.
    pub(super) fn address(&self, part: u64) -> u64 {
        self.vdso.end + part
    }

    pub(super) fn offset(&self, base: Base) -> i64 {
        self.offsets[base as usize]
    }

    /// What its offsets are to be, by [`Base`].
    pub(super) fn share_of(&self, offsets: &Offsets) -> [i64; 2] {
        [offsets.wall + offsets.skews.get(&self.command).unwrap_or(&0), offsets.steady]
    }

    /// Has it see these offsets. `generation` is one more than last time, unless it is held.
    pub(super) fn publish(&mut self, offsets: &Offsets, generation: i64) -> io::Result<()> {
        self.offsets = self.share_of(offsets);
        let table = self.address(layout::TABLES) + 32 * (generation as u64 & 1);
        self.write(table, self.offsets.map(|it| Unit::Nano.split(it)).as_flattened())?;
        self.write(self.address(layout::GENERATION), &[generation])
    }

    /// Has it tell the tracer of each read of these clocks.
    pub(super) fn report(&mut self, clocks: u32) {
        self.reported = clocks;
        let _ = self.write(self.address(layout::REPORTED), &[clocks.into()]);
    }

    /// What a clock that follows ours reads for it.
    pub(super) fn now(&self, clock: clockid_t) -> Option<i64> {
        Some(real(clock)? + self.offset(Base::of(clock)?))
    }

    pub(super) fn left_until(&self, deadline: Deadline) -> i64 {
        deadline.at.saturating_sub(self.now(deadline.base.clock()).unwrap_or(0))
    }

    pub(super) fn deadline_in(&self, time: i64) -> Deadline {
        let now = self.now(libc::CLOCK_MONOTONIC).unwrap_or(0);
        Deadline { base: Base::Steady, at: now.saturating_add(time) }
    }

    pub(super) fn deadline_at(&self, clock: clockid_t, time: i64) -> Option<Deadline> {
        let base = Base::of(clock)?;
        if clock == base.clock() {
            return Some(Deadline { base, at: time });
        }
        // In this order, the moment between the two reads makes it later, and not earlier.
        let left = time.saturating_sub(self.now(clock)?);
        Some(Deadline { base, at: self.now(base.clock())?.saturating_add(left) })
    }

    pub(super) fn read<const N: usize>(&self, address: u64) -> Option<[i64; N]> {
        let mut bytes = [[0; 8]; N];
        self.memory.read_exact_at(bytes.as_flattened_mut(), address).ok()?;
        Some(bytes.map(i64::from_ne_bytes))
    }

    pub(super) fn read_int(&self, address: u64) -> Option<i32> {
        let mut bytes = [0; 4];
        self.memory.read_exact_at(&mut bytes, address).ok()?;
        Some(i32::from_ne_bytes(bytes))
    }

    pub(super) fn write(&self, address: u64, words: &[i64]) -> io::Result<()> {
        let bytes = Vec::from_iter(words.iter().map(|word| word.to_ne_bytes()));
        self.memory.write_all_at(bytes.as_flattened(), address)
    }

    /// A copy of one of its descriptors. Drop it soon: it keeps a closed file in the program's epoll sets.
    pub(super) fn borrow(&self, fd: RawFd) -> io::Result<OwnedFd> {
        let process = open_pidfd(self.pid).ok_or_else(Errno::last)?;
        // SAFETY: `pidfd_getfd` takes no pointers.
        let copy = unsafe { libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), fd, 0) };
        let copy = Errno::result(copy)? as RawFd;
        // SAFETY: the result is a new descriptor that nothing else owns.
        Ok(unsafe { OwnedFd::from_raw_fd(copy) })
    }
}
