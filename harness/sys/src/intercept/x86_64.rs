//! x86-64: its older calls, and its registers.

use std::io;
use std::mem::offset_of;

use libc::{c_long, user_regs_struct as Registers};
use nix::errno::Errno;

use crate::Pid;

/// `AUDIT_ARCH_X86_64`.
pub(super) const NATIVE: u32 = 0xc000_003e;
/// Calls from this number on are those of x32.
pub(super) const FIRST_FOREIGN: u32 = 0x4000_0000;

#[cfg(feature = "clock")]
pub(super) const IO_PGETEVENTS: c_long = 333;

pub(super) const OLDER: &[c_long] = &[
    libc::SYS_open,
    libc::SYS_creat,
    libc::SYS_mkdir,
    libc::SYS_mknod,
    libc::SYS_rmdir,
    libc::SYS_unlink,
    libc::SYS_rename,
    libc::SYS_link,
    libc::SYS_symlink,
    libc::SYS_chmod,
    libc::SYS_chown,
    libc::SYS_lchown,
    libc::SYS_utime,
    libc::SYS_utimes,
    libc::SYS_futimesat,
];

/// An [older](OLDER) call as the newer one that does the same to the same path.
pub(super) fn modernize(number: c_long, arguments: [u64; 6]) -> (c_long, [u64; 6]) {
    let ([a, b, c, ..], here) = (arguments, libc::AT_FDCWD as u64);
    let (create, no_follow) =
        (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, libc::AT_SYMLINK_NOFOLLOW);
    match number {
        libc::SYS_open => (libc::SYS_openat, [here, a, b, c, 0, 0]),
        libc::SYS_creat => (libc::SYS_openat, [here, a, create as u64, b, 0, 0]),
        libc::SYS_mkdir => (libc::SYS_mkdirat, [here, a, b, 0, 0, 0]),
        libc::SYS_mknod => (libc::SYS_mknodat, [here, a, b, c, 0, 0]),
        libc::SYS_rmdir | libc::SYS_unlink => (libc::SYS_unlinkat, [here, a, 0, 0, 0, 0]),
        libc::SYS_rename => (libc::SYS_renameat2, [here, a, here, b, 0, 0]),
        libc::SYS_link => (libc::SYS_linkat, [here, a, here, b, 0, 0]),
        libc::SYS_symlink => (libc::SYS_symlinkat, [a, here, b, 0, 0, 0]),
        libc::SYS_chmod => (libc::SYS_fchmodat, [here, a, b, 0, 0, 0]),
        libc::SYS_chown => (libc::SYS_fchownat, [here, a, b, c, 0, 0]),
        libc::SYS_lchown => (libc::SYS_fchownat, [here, a, b, c, no_follow as u64, 0]),
        libc::SYS_utime | libc::SYS_utimes => (libc::SYS_utimensat, [here, a, b, 0, 0, 0]),
        libc::SYS_futimesat => (libc::SYS_utimensat, [a, b, c, 0, 0, 0]),
        _ => (number, arguments),
    }
}

fn set(thread: Pid, register: usize, value: u64) -> io::Result<()> {
    let request = libc::PTRACE_POKEUSER as isize;
    // SAFETY: the request takes an offset and a value, and no pointer.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, register, value) })?;
    Ok(())
}

pub(super) fn set_number(thread: Pid, number: c_long) -> io::Result<()> {
    set(thread, offset_of!(Registers, orig_rax), number as u64)
}

/// What is in the register for a call's result.
#[cfg(feature = "clock")]
pub(super) fn result(thread: Pid) -> io::Result<i64> {
    let (request, mut value) = (libc::PTRACE_PEEKUSER as isize, 0_i64);
    let register = offset_of!(Registers, rax);
    // SAFETY: the request writes one word, and `value` outlives the call.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_ptrace, request, thread, register, &raw mut value)
    })?;
    Ok(value)
}

pub(super) fn set_result(thread: Pid, result: i64) -> io::Result<()> {
    set(thread, offset_of!(Registers, rax), result as u64)
}

/// Sets all but the first.
pub(super) fn set_arguments(thread: Pid, arguments: [u64; 6]) -> io::Result<()> {
    let registers = [
        offset_of!(Registers, rsi),
        offset_of!(Registers, rdx),
        offset_of!(Registers, r10),
        offset_of!(Registers, r8),
        offset_of!(Registers, r9),
    ];
    registers.into_iter().zip(&arguments[1..]).try_for_each(|(it, value)| set(thread, it, *value))
}

/// Has a thread that is held after a call make this one, from the instruction before `next`.
pub(super) fn rewind(
    thread: Pid,
    next: u64,
    number: c_long,
    arguments: [u64; 6],
) -> io::Result<()> {
    // So that the kernel does not begin the interrupted call again as well.
    set_number(thread, -1)?;
    set_arguments(thread, arguments)?;
    set(thread, offset_of!(Registers, rax), number as u64)?;
    set(thread, offset_of!(Registers, rip), next - 2)
}
