//! AArch64: its registers. It has none of the older calls.

use std::io;

use libc::{c_int, c_long};
use nix::errno::Errno;

use crate::Pid;

/// `AUDIT_ARCH_AARCH64`.
pub(super) const NATIVE: u32 = 0xc000_00b7;
pub(super) const FIRST_FOREIGN: u32 = u32::MAX;
pub(super) const OLDER: &[c_long] = &[];
#[cfg(feature = "clock")]
pub(super) const IO_PGETEVENTS: c_long = 292;

const NT_ARM_SYSTEM_CALL: c_int = 0x404;

pub(super) fn modernize(number: c_long, arguments: [u64; 6]) -> (c_long, [u64; 6]) {
    (number, arguments)
}

/// Reads or writes a set of registers. `T` is a plain number, or an array of them.
fn transfer<T>(request: isize, thread: Pid, set: c_int, registers: &mut T) -> io::Result<()> {
    let iov_base = std::ptr::from_mut(registers).cast();
    let mut vector = libc::iovec { iov_base, iov_len: size_of::<T>() };
    // SAFETY: the kernel uses at most `iov_len` bytes of `registers`, which outlives the call.
    let done =
        unsafe { libc::syscall(libc::SYS_ptrace, request, thread, set as usize, &raw mut vector) };
    Errno::result(done)?;
    Ok(())
}

/// Changes x0 to x30, which the stack pointer, the program counter and the flags follow.
fn change(thread: Pid, change: impl FnOnce(&mut [u64; 34])) -> io::Result<()> {
    let mut registers = [0; 34];
    transfer(libc::PTRACE_GETREGSET as isize, thread, libc::NT_PRSTATUS, &mut registers)?;
    change(&mut registers);
    transfer(libc::PTRACE_SETREGSET as isize, thread, libc::NT_PRSTATUS, &mut registers)
}

pub(super) fn set_number(thread: Pid, number: c_long) -> io::Result<()> {
    transfer(libc::PTRACE_SETREGSET as isize, thread, NT_ARM_SYSTEM_CALL, &mut (number as c_int))
}

/// What is in the register for a call's result.
#[cfg(feature = "clock")]
pub(super) fn result(thread: Pid) -> io::Result<i64> {
    let mut registers = [0_i64; 34];
    transfer(libc::PTRACE_GETREGSET as isize, thread, libc::NT_PRSTATUS, &mut registers)?;
    Ok(registers[0])
}

pub(super) fn set_result(thread: Pid, result: i64) -> io::Result<()> {
    change(thread, |registers| registers[0] = result as u64)
}

/// Sets all but the first, whose register also takes the result.
pub(super) fn set_arguments(thread: Pid, arguments: [u64; 6]) -> io::Result<()> {
    change(thread, |registers| registers[1..6].copy_from_slice(&arguments[1..]))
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
    change(thread, |registers| {
        registers[..6].copy_from_slice(&arguments);
        registers[8] = number as u64;
        registers[32] = next - 4;
    })
}
