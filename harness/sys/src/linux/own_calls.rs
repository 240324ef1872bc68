//! Remembers whom this process has called, since the kernel forgets whose a closed socket was.
//!
//! The linker takes these two functions for the C library's, and they pass each call on to it.

use std::collections::HashMap;
use std::ffi::{CStr, c_int, c_void};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};

use libc::{sockaddr, socklen_t};
use nix::errno::Errno;
use nix::sys::socket::{SockType, SockaddrLike, SockaddrStorage, getsockname, getsockopt, sockopt};

use crate::{self as sys, OwnCall};

/// Past this many, the older half is forgotten.
const MAX_CALLS: usize = 1 << 17;

/// The process that remembers. One that it forks does not, and so never takes the lock.
static KEEPER: AtomicU32 = AtomicU32::new(0);
/// The newer half and the older, each call with its last time.
static CALLS: LazyLock<Mutex<[HashMap<OwnCall, u64>; 2]>> = LazyLock::new(Mutex::default);

/// Until this is called, nothing is remembered.
pub fn remember_own_calls() {
    KEEPER.store(std::process::id(), Relaxed);
}

/// Whether this process has made `call` since that time of [`sys::now`].
pub fn has_called(call: &OwnCall, since: u64) -> bool {
    let calls = CALLS.lock().unwrap_or_else(PoisonError::into_inner);
    calls.iter().any(|half| half.get(call).is_some_and(|&time| time >= since))
}

fn remember(call: OwnCall) {
    let [newer, older] = &mut *CALLS.lock().unwrap_or_else(PoisonError::into_inner);
    if newer.len() >= MAX_CALLS / 2 {
        *older = std::mem::take(newer);
    }
    newer.insert(call, sys::now());
}

fn port_of(address: &SockaddrStorage) -> Option<u16> {
    address.as_sockaddr_in().map(|it| it.port()).or(address.as_sockaddr_in6().map(|it| it.port()))
}

fn note(fd: c_int, to: &SockaddrStorage) -> Option<()> {
    let Some(port) = port_of(to) else {
        remember(OwnCall::Unix(to.as_unix_addr()?.path()?.file_name()?.into()));
        return Some(());
    };
    let from = port_of(&getsockname(fd).ok()?)?;
    // SAFETY: the descriptor has just proved to be open, and is the caller's for this call.
    let socket = unsafe { BorrowedFd::borrow_raw(fd) };
    if getsockopt(&socket, sockopt::SockType) == Ok(SockType::Datagram) {
        remember(OwnCall::Udp(port));
    } else {
        remember(OwnCall::Tcp(from, port));
        remember(OwnCall::Socket(nix::sys::stat::fstat(socket).ok()?.st_ino));
    }
    Some(())
}

/// Notes a call before it, as its effect may be seen at once, and after it, when it has a port.
///
/// # Safety
/// `to` is null, or has `length` bytes.
unsafe fn noting<T>(fd: c_int, to: *const sockaddr, length: socklen_t, call: impl Fn() -> T) -> T {
    let keeper = KEEPER.load(Relaxed);
    if keeper == 0 || to.is_null() || keeper != std::process::id() {
        return call();
    }
    // SAFETY: as the caller promises.
    let Some(to) = (unsafe { SockaddrStorage::from_raw(to, Some(length)) }) else { return call() };
    note(fd, &to);
    let (result, errno) = (call(), Errno::last_raw());
    note(fd, &to);
    Errno::set_raw(errno);
    result
}

/// The function that ours has displaced. A static binary has none.
fn displaced(name: &CStr, cache: &AtomicPtr<c_void>) -> Option<*mut c_void> {
    if cache.load(Relaxed).is_null() {
        // SAFETY: the name is terminated.
        cache.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }, Relaxed);
    }
    Some(cache.load(Relaxed)).filter(|function| !function.is_null())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn connect(fd: c_int, to: *const sockaddr, length: socklen_t) -> c_int {
    type Connect = unsafe extern "C" fn(c_int, *const sockaddr, socklen_t) -> c_int;
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: the function of that name has that type, and gets the caller's own arguments.
    unsafe {
        noting(fd, to, length, || match displaced(c"connect", &NEXT) {
            Some(next) => std::mem::transmute::<*mut c_void, Connect>(next)(fd, to, length),
            None => libc::syscall(libc::SYS_connect, fd, to, length) as c_int,
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sendto(
    fd: c_int,
    bytes: *const c_void,
    size: usize,
    flags: c_int,
    to: *const sockaddr,
    length: socklen_t,
) -> isize {
    type SendTo = unsafe extern "C" fn(
        c_int,
        *const c_void,
        usize,
        c_int,
        *const sockaddr,
        socklen_t,
    ) -> isize;
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: the function of that name has that type, and gets the caller's own arguments.
    unsafe {
        noting(fd, to, length, || match displaced(c"sendto", &NEXT) {
            Some(next) => {
                std::mem::transmute::<*mut c_void, SendTo>(next)(fd, bytes, size, flags, to, length)
            }
            None => libc::syscall(libc::SYS_sendto, fd, bytes, size, flags, to, length) as isize,
        })
    }
}
