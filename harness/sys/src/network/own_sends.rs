//! Tells which thread of this process sends on which socket, since the kernel counts only by socket.
//!
//! The linker takes these two functions for the C library's. They make the system call
//! themselves, as looking the library's up would not be safe in a signal handler or after a fork.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::OwnSocket;
use super::own_sockets::inspect;

static LISTENER: OnceLock<fn(OwnSocket)> = OnceLock::new();
/// The process that is listening now. One that it forks is not.
static LISTENING: AtomicU32 = AtomicU32::new(0);

/// Until it is given `None`, has each thread call `listener` before it sends on a socket of IPv4 or
/// IPv6 without naming an address. A process has only one listener.
pub fn report_own_sends(listener: Option<fn(OwnSocket)>) {
    if let Some(listener) = listener {
        LISTENER.get_or_init(|| listener);
    }
    LISTENING.store(listener.map_or(0, |_| std::process::id()), SeqCst);
}

fn report(fd: c_int) {
    let process = LISTENING.load(SeqCst);
    if process != 0
        && process == std::process::id()
        && let (Some(listener), Some(socket)) = (LISTENER.get(), inspect(fd))
    {
        listener(socket);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn send(fd: c_int, bytes: *const c_void, size: usize, flags: c_int) -> isize {
    report(fd);
    // SAFETY: these are the caller's own arguments, and no address.
    unsafe { libc::syscall(libc::SYS_sendto, fd, bytes, size, flags, 0_usize, 0_usize) as isize }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn writev(fd: c_int, parts: *const libc::iovec, count: c_int) -> isize {
    report(fd);
    // SAFETY: these are the caller's own arguments.
    unsafe { libc::syscall(libc::SYS_writev, fd, parts, libc::c_long::from(count)) as isize }
}
