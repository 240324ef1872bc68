//! A thread that is held at a system call: its memory, its descriptors, and what becomes of the call.

use std::fs::{self, File};
use std::io::{self, IoSliceMut};
use std::os::fd::RawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use libc::c_long;
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};

use super::arch;
use crate::platform::{Resume, labelled, look_into, resume};
use crate::{self as sys, Pid, Place, Writing, Written};

/// Stands for any call of another processor's.
pub(super) const FOREIGN: c_long = -2;
const GET_SYSCALL_INFO: isize = 0x420e;
/// `PTRACE_SYSCALL_INFO_ENTRY`.
const AT_ENTRY: u8 = 1;
/// The kernel's own codes for a call that a signal has interrupted, and that it may begin again.
const INTERRUPTED: std::ops::RangeInclusive<i32> = 512..=516;
/// The smallest page.
pub(super) const PAGE: u64 = 4096;

#[derive(Clone)]
pub struct Tracee {
    pub(super) thread: Pid,
    pub(super) number: c_long,
    pub(super) arguments: [u64; 6],
    /// Its next instruction and its stack, which tell this call from one in a signal handler.
    pub(super) pointers: [u64; 2],
    /// Its registers have other arguments, which the program must not find there afterwards.
    is_altered: bool,
    /// The address of a word in its memory that has been changed likewise, and what was there.
    altered_word: Option<(u64, u64)>,
    /// The most that it has been told to write.
    pub(super) limit: u64,
}

/// `ptrace_syscall_info`, which libc has for glibc alone.
#[derive(Default)]
#[repr(C)]
struct Info {
    stop: u32,
    arch: u32,
    pointers: [u64; 2],
    /// The call's number before it, and its result after.
    value: i64,
    arguments: [u64; 6],
}

fn info(thread: Pid) -> io::Result<Info> {
    let (mut info, size) = (Info::default(), size_of::<Info>());
    // SAFETY: the request writes at most `size` bytes, and any bytes are an `Info`.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_ptrace, GET_SYSCALL_INFO, thread, size, &raw mut info)
    })?;
    Ok(info)
}

/// The process that `thread` belongs to.
pub fn process_of(thread: Pid) -> Option<Pid> {
    labelled(&fs::read(format!("/proc/{thread}/status")).ok()?, "\nTgid:", 10).map(|it| it as Pid)
}

impl Tracee {
    pub fn before_call(thread: Pid) -> io::Result<Self> {
        Ok(Self::entering(thread, &info(thread)?))
    }

    /// The call that a [stepped](Self::set_stepped) thread is held before, or `None` if it is held after one.
    pub fn at_step(thread: Pid) -> Option<Self> {
        let info = info(thread).ok().filter(|info| info.stop as u8 == AT_ENTRY)?;
        Some(Self::entering(thread, &info))
    }

    fn entering(thread: Pid, info: &Info) -> Self {
        let is_foreign = info.arch != arch::NATIVE || info.value >= arch::FIRST_FOREIGN.into();
        let number = if is_foreign { FOREIGN } else { info.value };
        Self { number, arguments: info.arguments, pointers: info.pointers, ..Self::of(thread) }
    }

    /// For looking at a process that is not held.
    pub(super) fn of(thread: Pid) -> Self {
        Self {
            thread,
            number: -1,
            arguments: [0; 6],
            pointers: [0; 2],
            is_altered: false,
            altered_word: None,
            limit: u64::MAX,
        }
    }

    /// Lets a held thread go on.
    pub fn release(thread: Pid) {
        resume(thread, Resume::Continue, 0);
    }

    /// Lets the call go ahead, and holds the thread again for its result.
    pub fn follow(&self) {
        resume(self.thread, Resume::ToResult, 0);
    }

    /// Lets the thread go on as if the call had failed with `errno`.
    pub fn fail(&self, errno: i32) {
        let _ = self.restore();
        let _ =
            arch::set_number(self.thread, -1).and(arch::set_result(self.thread, (-errno).into()));
        Self::release(self.thread);
    }

    /// Has the call that has just failed return 0 instead.
    pub fn pretend_success(&self) {
        let _ = arch::set_result(self.thread, 0);
    }

    /// Has a read take nothing, and holds the thread again for [`Self::pretend_failure`]. A call that is
    /// skipped before the filters have seen it would reach the program's own as a bad number.
    pub fn read_nothing(&mut self) {
        let mut arguments = self.arguments;
        arguments[2] = 0;
        self.alter(self.number, arguments);
        self.follow();
    }

    /// Has the call that has just returned fail with `errno` instead.
    pub fn pretend_failure(&self, errno: i32) {
        if self.result().is_some() {
            let _ = arch::set_result(self.thread, (-errno).into());
        }
    }

    /// Has a write take at most `limit` bytes. False if it asks for no more than that.
    pub fn shorten(&mut self, limit: u64) -> bool {
        self.limit = limit;
        let count = match self.number {
            libc::SYS_write | libc::SYS_pwrite64 => 2,
            libc::SYS_sendfile => 3,
            libc::SYS_splice | libc::SYS_copy_file_range => 4,
            _ => return self.shorten_list(limit),
        };
        let mut arguments = self.arguments;
        arguments[count] = limit;
        self.arguments[count] > limit && self.alter(self.number, arguments)
    }

    /// The same for a call with a list of buffers, which then writes from the first alone.
    fn shorten_list(&mut self, limit: u64) -> bool {
        let mut arguments = self.arguments;
        let [_, list, count, offset, _, flags] = arguments;
        let words = self.words(list, 2 * count.min(1024) as usize).unwrap_or_default();
        let buffers = words.as_chunks::<2>().0;
        let total = buffers.iter().fold(0_u64, |sum, [_, length]| sum.saturating_add(*length));
        let first = buffers.iter().position(|[_, length]| *length > 0);
        let Some(first) = first.filter(|_| total > limit) else { return false };
        let [start, length] = buffers[first];
        if self.number != libc::SYS_pwritev2 || flags as i32 == 0 {
            // The list is the program's, so this becomes a call that needs none.
            let has_offset = self.number != libc::SYS_writev && offset as i64 != -1;
            (arguments[1], arguments[2]) = (start, length.min(limit));
            return self
                .alter(if has_offset { libc::SYS_pwrite64 } else { libc::SYS_write }, arguments);
        }
        // No other call takes these flags, so the list is changed until this one returns.
        let entry = list + (first * size_of::<libc::iovec>()) as u64;
        if length > limit {
            if self.write_word(entry + 8, limit).is_err() {
                return false;
            }
            self.altered_word.get_or_insert((entry + 8, length));
        }
        (arguments[1], arguments[2]) = (entry, 1);
        self.alter(self.number, arguments)
    }

    /// Puts another call in its place. False if the thread has been killed.
    pub(super) fn alter(&mut self, number: c_long, arguments: [u64; 6]) -> bool {
        self.is_altered = true;
        arch::set_number(self.thread, number)
            .and(arch::set_arguments(self.thread, arguments))
            .is_ok()
    }

    pub(super) fn write_word(&self, address: u64, word: u64) -> io::Result<()> {
        let request = libc::PTRACE_POKEDATA as isize;
        // SAFETY: the address is in the tracee, and the request uses none of our memory.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_ptrace, request, self.thread, address, word)
        })?;
        Ok(())
    }

    /// Puts back what has been altered.
    fn restore(&self) -> io::Result<()> {
        if let Some((address, word)) = self.altered_word {
            self.write_word(address, word)?;
        }
        if self.is_altered {
            arch::set_number(self.thread, self.number)?;
            arch::set_arguments(self.thread, self.arguments)?;
        }
        Ok(())
    }

    /// What the call has returned, or its `errno`. `None` if the thread has been killed.
    pub fn result(&self) -> Option<Result<u64, i32>> {
        let value = info(self.thread).ok()?.value;
        self.restore().ok()?;
        Some(match value {
            -4095..0 if INTERRUPTED.contains(&(-value as i32)) => Err(libc::EINTR),
            -4095..0 => Err(-value as i32),
            _ => Ok(value as u64),
        })
    }

    /// Fills `buffer` from the thread's memory.
    pub(super) fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (pid, len) = (nix::unistd::Pid::from_raw(self.thread), buffer.len());
        let remote = [RemoteIoVec { base: address as usize, len }];
        let count = match process_vm_readv(pid, &mut [IoSliceMut::new(buffer)], &remote) {
            // That call goes by our real user, which `look_into` does not change.
            Err(Errno::EPERM) => {
                let memory = look_into(self.thread, || File::open(self.entry("mem")))?;
                memory.read_at(buffer, address).unwrap_or(0)
            }
            count => count?,
        };
        if count == len { Ok(()) } else { Err(Errno::EFAULT.into()) }
    }

    pub(super) fn words(&self, address: u64, count: usize) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; 8 * count];
        self.read(address, &mut bytes)?;
        Ok(bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect())
    }

    /// A path or a name, without its NUL.
    pub(super) fn string(&self, address: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < libc::PATH_MAX as usize {
            let at = address.wrapping_add(bytes.len() as u64);
            let mut chunk = [0; 512];
            let chunk = &mut chunk[..(PAGE - at % PAGE).min(512) as usize];
            self.read(at, chunk)?;
            let end = sys::find(chunk, b"\0");
            bytes.extend_from_slice(&chunk[..end.unwrap_or(chunk.len())]);
            if end.is_some() {
                return Ok(bytes);
            }
        }
        // The kernel will not take it either.
        Err(Errno::EFAULT.into())
    }

    pub(super) fn entry(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.thread)
    }

    /// A handle on what `cwd`, `root` or `fd/3` is to this thread.
    pub(super) fn link(&self, name: &str) -> io::Result<File> {
        let path = self.entry(name);
        look_into(self.thread, || File::options().read(true).custom_flags(libc::O_PATH).open(&path))
    }

    pub fn descriptor(&self, fd: RawFd) -> io::Result<Place> {
        Ok(self.as_own(Place::of(self.link(&format!("fd/{fd}"))?)?))
    }

    /// Whether the descriptor leads to `place`, at less cost than [`Self::descriptor`].
    pub fn has_open(&self, fd: RawFd, place: &Place) -> bool {
        let entry = format!("/proc/{}/fd/{fd}", self.thread);
        fs::read_link(entry).is_ok_and(|path| path.as_os_str() == place.path.as_os_str())
    }

    /// The position of a descriptor, and the flags that it was opened with.
    pub(super) fn state_of(&self, fd: RawFd) -> io::Result<(u64, i32)> {
        let text = look_into(self.thread, || fs::read(self.entry(&format!("fdinfo/{fd}"))))?;
        let state = labelled(&text, "pos:", 10).zip(labelled(&text, "flags:", 8));
        state
            .map(|(position, flags)| (position, flags as i32))
            .ok_or(io::ErrorKind::NotFound.into())
    }

    /// Where the `count` bytes went that the call has just written, to a file that now has `size`.
    pub fn written(&self, writing: Writing, count: u64, size: u64) -> io::Result<Written> {
        let (position, flags) = self.state_of(writing.fd)?;
        let offset = match writing.offset {
            _ if writing.appends || flags & libc::O_APPEND != 0 => size.saturating_sub(count),
            Some(offset) => offset,
            None => position.saturating_sub(count),
        };
        let is_synced = writing.syncs || flags & libc::O_DSYNC != 0;
        Ok(Written { offset, is_synced, can_be_cut: flags & libc::O_DIRECT == 0 })
    }
}
