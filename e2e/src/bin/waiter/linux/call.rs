//! System calls with no library in between, and the times that they take and give.

use std::arch::asm;

use libc::{c_long, clockid_t, timespec};

/// Makes a system call, and gives its result or its negated error. Pointers are cast like any number.
macro_rules! call {
    ($number:expr $(, $argument:expr)*) => {
        $crate::linux::call::call($number, &[$($argument as usize),*])
    };
}

/// Panics unless the registers are as the kernel leaves them.
pub fn call(number: c_long, arguments: &[usize]) -> i64 {
    let mut before = [0x5a5a; 6];
    before[..arguments.len()].copy_from_slice(arguments);
    let mut after = before;
    let result = enter(number, &mut after);
    assert_eq!(after, before, "call {number} changed its registers");
    result
}

/// A function may keep data in the 128 bytes below its stack, so those must stay as they are too.
#[cfg(target_arch = "x86_64")]
fn enter(mut number: c_long, [a, b, c, d, e, f]: &mut [usize; 6]) -> i64 {
    let changed: usize;
    unsafe {
        asm!(
            ".irp at,8,16,24,32,40,48,56,64,72,80,88,96,104,112,120,128",
            "mov qword ptr [rsp - \\at], 0",
            ".endr",
            "syscall",
            "xor ecx, ecx",
            ".irp at,8,16,24,32,40,48,56,64,72,80,88,96,104,112,120,128",
            "or rcx, [rsp - \\at]",
            ".endr",
            inout("rax") number, inout("rdi") *a, inout("rsi") *b, inout("rdx") *c,
            inout("r10") *d, inout("r8") *e, inout("r9") *f, out("rcx") changed, out("r11") _,
        );
    }
    assert_eq!(changed, 0, "a call wrote below the stack");
    number
}

#[cfg(target_arch = "aarch64")]
fn enter(number: c_long, [a, b, c, d, e, f]: &mut [usize; 6]) -> i64 {
    let result;
    unsafe {
        asm!(
            "svc 0",
            in("x8") number, inout("x0") *a => result, inout("x1") *b, inout("x2") *c,
            inout("x3") *d, inout("x4") *e, inout("x5") *f,
        );
    }
    result
}

/// The result of a call that only prepares for another.
#[track_caller]
pub fn must(result: i64) -> i64 {
    assert!(result >= 0, "{}", outcome(result));
    result
}

pub fn outcome(result: i64) -> String {
    match -result as i32 {
        ..=0 => result.to_string(),
        libc::EINTR => "EINTR".into(),
        libc::EINVAL => "EINVAL".into(),
        libc::EAGAIN => "EAGAIN".into(),
        libc::ETIMEDOUT => "ETIMEDOUT".into(),
        libc::ECANCELED => "ECANCELED".into(),
        libc::ENOSYS | libc::EOPNOTSUPP | libc::EPERM => UNSUPPORTED.into(),
        other => format!("error {other}"),
    }
}

/// The outcome of a call that this kernel lacks, or does not allow this user.
pub const UNSUPPORTED: &str = "unsupported";

/// Seconds and nanoseconds, as in a `timespec`, or microseconds, as in a `timeval`. It need not be valid.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
#[repr(C)]
pub struct Time(pub i64, pub i64);

impl Time {
    pub fn now(clock: clockid_t) -> Self {
        let mut now = timespec { tv_sec: 0, tv_nsec: 0 };
        unsafe { libc::clock_gettime(clock, &mut now) };
        Self(now.tv_sec, now.tv_nsec)
    }

    /// What `clock` will read after this long. Invalid nanoseconds stay as they are.
    pub fn after_now(self, clock: clockid_t) -> Self {
        // Without a hardware clock, the alarm clock has timers but cannot be read.
        let now = Self::now(if clock == libc::CLOCK_BOOTTIME_ALARM {
            libc::CLOCK_BOOTTIME
        } else {
            clock
        });
        Self(now.0.saturating_add(self.0), if self.1 < 0 { self.1 } else { now.1 })
    }

    pub fn in_micros(self) -> Self {
        Self(self.0, self.1.div_euclid(1000))
    }

    pub fn millis(self) -> i64 {
        self.0.saturating_mul(1000).clamp(0, i32::MAX.into())
    }

    /// To the nearest minute, so that the real time which a test takes does not show.
    pub fn left(self) -> String {
        match self.0 {
            ..1_000_000 => format!("{} min left", (self.0 + 30) / 60),
            _ => "ages left".into(),
        }
    }

    /// The outcome of a call that is given this time's address, and what it has written there.
    pub fn given_to(self, call: impl FnOnce(*mut Self) -> i64) -> String {
        let mut copy = self;
        let outcome = outcome(call(&raw mut copy));
        if copy == self { outcome } else { format!("{outcome}, {}", copy.left()) }
    }
}
