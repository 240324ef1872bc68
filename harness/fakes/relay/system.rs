//! What the relay needs of the C library beyond `std`. No crate is at hand to declare it.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_short};
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

pub(crate) const STDIN: RawFd = 0;
pub(crate) const STDOUT: RawFd = 1;
pub(crate) const STDERR: RawFd = 2;

pub(crate) const EINVAL: c_int = 22;
const F_GETFD: c_int = 1;
const POLLIN: c_short = 1;
const POLLOUT: c_short = 4;
const RLIMIT_CORE: c_int = 4;
const SIGKILL: c_int = 9;
const SIG_DFL: usize = 0;
const SIG_ERR: usize = usize::MAX;

#[repr(C)]
struct PollFd {
    fd: c_int,
    events: c_short,
    revents: c_short,
}

#[cfg(target_os = "macos")]
type PollCount = std::ffi::c_uint;
#[cfg(not(target_os = "macos"))]
type PollCount = std::ffi::c_ulong;

unsafe extern "C" {
    #[cfg_attr(target_os = "macos", link_name = "__error")]
    safe fn __errno_location() -> *mut c_int;
    safe fn _exit(code: c_int) -> !;
    safe fn raise(signal: c_int) -> c_int;
    /// Unblocks one signal. Unlike `sigprocmask`, it needs nothing that differs between systems.
    safe fn sigrelse(signal: c_int) -> c_int;
    fn dup2(from: c_int, to: c_int) -> c_int;
    fn execvp(file: *const c_char, words: *const *const c_char) -> c_int;
    fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    fn poll(fds: *mut PollFd, count: PollCount, milliseconds: c_int) -> c_int;
    fn setrlimit(resource: c_int, limits: *const [u64; 2]) -> c_int;
    /// In glibc, musl and macOS alike, the handler stays and interrupted calls are restarted.
    fn signal(signal: c_int, handler: usize) -> usize;
    fn write(fd: c_int, bytes: *const u8, count: usize) -> isize;
}

/// Without Rust's start-up, `std::env::args` is empty under musl.
#[unsafe(no_mangle)]
unsafe extern "C" fn main(count: c_int, list: *const *const c_char) -> c_int {
    let mut arguments = Vec::new();
    for index in 0..count as usize {
        // SAFETY: the C library passes `count` terminated strings.
        let argument = unsafe { CStr::from_ptr(*list.add(index)) };
        arguments.push(OsStr::from_bytes(argument.to_bytes()).into());
    }
    crate::run(arguments)
}

pub(crate) fn exit(code: i32) -> ! {
    _exit(code)
}

/// Becomes the program in `file`, and returns only if it cannot. `std`'s way would reset SIGPIPE.
pub(crate) fn execute(file: &OsStr, words: &[OsString]) -> io::Error {
    let terminated = |word: &OsStr| CString::new(word.as_bytes()).unwrap_or_default();
    let (file, words) = (terminated(file), Vec::from_iter(words.iter().map(|it| terminated(it))));
    let list = Vec::from_iter(words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]));
    // SAFETY: each string and the list are terminated, and outlive the call.
    unsafe { execvp(file.as_ptr(), list.as_ptr()) };
    io::Error::last_os_error()
}

/// A standard stream, with no buffer.
pub(crate) fn stream(number: RawFd) -> ManuallyDrop<File> {
    // SAFETY: the standard streams stay open, and this never closes one.
    ManuallyDrop::new(unsafe { File::from_raw_fd(number) })
}

/// A standard stream that the launcher closed must not become one of our descriptors. Its stand-in
/// is open the wrong way round, so using it fails as it would have, and it closes in [`execute`].
pub(crate) fn fill_closed_streams() -> io::Result<()> {
    for stream in [STDIN, STDOUT, STDERR] {
        // SAFETY: this command takes no argument, and changes nothing.
        if unsafe { fcntl(stream, F_GETFD) } < 0 {
            let is_input = stream == STDIN;
            std::mem::forget(File::options().read(!is_input).write(is_input).open("/dev/null")?);
        }
    }
    Ok(())
}

/// Lets go of a standard stream, and keeps its number taken.
pub(crate) fn close(stream: RawFd) -> io::Result<()> {
    let null = File::open("/dev/null")?;
    // SAFETY: no value owns a standard stream.
    let is_done = unsafe { dup2(null.as_raw_fd(), stream) } >= 0;
    if is_done { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Which of `fds` have one of `events`, or an error: now, or as soon as one has.
fn ready<const N: usize>(fds: [RawFd; N], events: c_short, waits: bool) -> [bool; N] {
    let mut polled = fds.map(|fd| PollFd { fd, events, revents: 0 });
    // SAFETY: the pointer is to `N` entries.
    while unsafe { poll(polled.as_mut_ptr(), N as PollCount, if waits { -1 } else { 0 }) } < 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
    polled.map(|fd| fd.revents != 0)
}

pub(crate) fn is_readable(fd: RawFd) -> bool {
    ready([fd], POLLIN, false)[0]
}

pub(crate) fn is_writable(fd: RawFd) -> bool {
    ready([fd], POLLOUT, false)[0]
}

pub(crate) fn wait_readable(fds: [RawFd; 2]) -> [bool; 2] {
    ready(fds, POLLIN, true)
}

pub(crate) fn wait_writable(fd: RawFd) {
    ready([fd], POLLOUT, true);
}

static CAUGHT: AtomicI32 = AtomicI32::new(-1);

extern "C" fn forward(signal: c_int) {
    let (errno, byte) = (__errno_location(), signal as u8);
    // SAFETY: `errno` is this thread's. `write` is async-signal-safe, and reads one byte that outlives it.
    unsafe {
        let before = *errno;
        write(CAUGHT.load(SeqCst), &byte, 1);
        *errno = before;
    }
}

/// Where each signal that is [caught](catch) will come, as one byte. Call it once.
pub(crate) fn caught_signals() -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    writer.set_nonblocking(true)?;
    CAUGHT.store(writer.into_raw_fd(), SeqCst);
    Ok(reader)
}

pub(crate) fn catch(number: i32) -> io::Result<()> {
    let handler: extern "C" fn(c_int) = forward;
    // SAFETY: `forward` touches only an atomic and makes one async-signal-safe call.
    if unsafe { signal(number, handler as usize) } == SIG_ERR || sigrelse(number) < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

pub(crate) fn default_action(number: i32) {
    // SAFETY: the default action runs no code of ours.
    unsafe { signal(number, SIG_DFL) };
}

/// Dies by a signal, with no core file; or by SIGKILL, if that signal does not end a process.
pub(crate) fn die_by(number: i32) -> ! {
    // SAFETY: both limits are zero, whatever their width.
    unsafe { setrlimit(RLIMIT_CORE, &[0, 0]) };
    default_action(number);
    sigrelse(number);
    raise(number);
    raise(SIGKILL);
    exit(128 + number)
}
