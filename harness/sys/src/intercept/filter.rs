//! The seccomp filter: which calls stop for the tracer. It lasts for life, and children inherit it.

use std::io;
use std::mem::offset_of;

use libc::{BPF_JEQ, BPF_JGE, BPF_JSET, c_long, seccomp_data as Data, sock_filter as Step};

use super::arch;
use super::when::When;

const STOP: u32 = libc::SECCOMP_RET_TRACE;
const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;

// Too new for libc, and the same on every processor.
pub(super) const FCHMODAT2: c_long = 452;
pub(super) const SETXATTRAT: c_long = 463;
pub(super) const REMOVEXATTRAT: c_long = 466;
pub(super) const FILE_SETATTR: c_long = 469;

pub(super) const FICLONE: u32 = 0x4004_9409;
pub(super) const FICLONERANGE: u32 = 0x4020_940d;
const FS_IOC_SETFLAGS: u32 = 0x4008_6602;
const FS_IOC_FSSETXATTR: u32 = 0x401c_5820;

#[rustfmt::skip]
const ALWAYS: &[c_long] = {
    use libc::*;
    &[
        SYS_openat, SYS_openat2, SYS_mkdirat, SYS_mknodat, SYS_symlinkat, SYS_linkat, SYS_unlinkat,
        SYS_renameat, SYS_renameat2,
        SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_sendfile, SYS_splice,
        SYS_copy_file_range, SYS_truncate, SYS_ftruncate, SYS_fallocate,
        SYS_fsync, SYS_fdatasync, SYS_sync, SYS_syncfs, SYS_msync,
        SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat, FILE_SETATTR,
        SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SETXATTRAT,
        SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, REMOVEXATTRAT,
        SYS_connect, SYS_bind, SYS_sendto, SYS_sendmsg, SYS_sendmmsg,
        SYS_io_uring_enter, SYS_io_submit, SYS_open_by_handle_at, SYS_pidfd_getfd,
        #[cfg(feature = "disk")] SYS_statfs, #[cfg(feature = "disk")] SYS_fstatfs,
        SYS_mount, SYS_move_mount, SYS_pivot_root, SYS_setns,
    ]
};

const SOMETIMES: &[(c_long, When)] = &[
    (libc::SYS_mmap, When::Has(3, libc::MAP_SHARED as u32)),
    (libc::SYS_mprotect, When::Has(2, libc::PROT_WRITE as u32)),
    (libc::SYS_pkey_mprotect, When::Has(2, libc::PROT_WRITE as u32)),
    (libc::SYS_ioctl, When::Is(1, &[FICLONE, FICLONERANGE, FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR])),
    (libc::SYS_seccomp, When::Has(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32)),
];

pub(crate) struct Filter(Vec<Step>);

fn step(code: u32, k: u32, jt: u8, jf: u8) -> Step {
    Step { code: code as u16, jt, jf, k }
}

fn load(offset: usize) -> Step {
    step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0)
}

fn answer(action: u32) -> Step {
    step(libc::BPF_RET, action, 0, 0)
}

fn answer_if(test: u32, value: u32, action: u32) -> [Step; 2] {
    [step(libc::BPF_JMP | test, value, 0, 1), answer(action)]
}

/// The steps that decide a call whose number has matched.
fn decide(when: When) -> Vec<Step> {
    let argument = |index: usize| load(offset_of!(Data, args) + 8 * index);
    let mut steps = Vec::new();
    match when {
        When::Always => return vec![answer(STOP)],
        When::Has(index, flag) => {
            steps.push(argument(index));
            steps.extend(answer_if(BPF_JSET, flag, STOP));
        }
        When::Is(index, values) => {
            steps.push(argument(index));
            steps.extend(values.iter().flat_map(|&value| answer_if(BPF_JEQ, value, STOP)));
        }
        When::Positive(index) => {
            steps.push(argument(index));
            steps.extend(answer_if(BPF_JSET, 1 << 31, ALLOW));
            steps.extend(answer_if(BPF_JGE, 1, STOP));
        }
        When::Points(index) => {
            for half in [0, 4] {
                steps.push(load(offset_of!(Data, args) + 8 * index + half));
                steps.extend(answer_if(BPF_JGE, 1, STOP));
            }
        }
        When::PointsIf { pointer, argument: index, mask, values } => {
            steps.extend([argument(index), step(libc::BPF_ALU | libc::BPF_AND, mask, 0, 0)]);
            for &value in values {
                add_case(&mut steps, value, When::Points(pointer));
            }
        }
    }
    // Only `ioctl` has two cases, which are of this kind.
    steps.push(if let When::Is(..) = when { load(offset_of!(Data, nr)) } else { answer(ALLOW) });
    steps
}

/// Has `when` decide, if what has been loaded is `value`.
fn add_case(steps: &mut Vec<Step>, value: u32, when: When) {
    let case = decide(when);
    steps.push(step(libc::BPF_JMP | BPF_JEQ, value, 0, case.len() as u8));
    steps.extend(case);
}

impl Filter {
    #[cfg_attr(not(feature = "clock"), expect(unused_variables))]
    pub fn new(is_observed: bool, is_on_clock: bool) -> io::Result<Self> {
        let mut steps = vec![
            load(offset_of!(Data, arch)),
            step(libc::BPF_JMP | BPF_JEQ, arch::NATIVE, 1, 0),
            answer(STOP),
            load(offset_of!(Data, nr)),
        ];
        steps.extend(answer_if(BPF_JGE, arch::FIRST_FOREIGN, STOP));
        if is_observed {
            // A ring's operations make no calls. Programs fall back as they do on a kernel without it.
            let missing = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
            steps.extend(answer_if(BPF_JEQ, libc::SYS_io_uring_setup as u32, missing));
            for &number in ALWAYS.iter().chain(arch::OLDER) {
                add_case(&mut steps, number as u32, When::Always);
            }
            for &(number, when) in SOMETIMES {
                add_case(&mut steps, number as u32, when);
            }
        }
        #[cfg(feature = "clock")]
        if is_on_clock {
            for (number, when) in super::clock::stopping() {
                add_case(&mut steps, number as u32, when);
            }
        }
        steps.push(answer(ALLOW));
        Ok(Self(steps))
    }

    /// Leaves the reason in `errno` if it cannot. It only makes system calls.
    pub fn install(&self) -> bool {
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // Without this flag, kernels before 5.16 slow the program down against speculation attacks.
        let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the kernel only reads `program` and the steps, which outlive the call.
        nix::sys::prctl::set_no_new_privs().is_ok()
            && unsafe {
                libc::syscall(
                    libc::SYS_seccomp,
                    libc::SECCOMP_SET_MODE_FILTER,
                    flags,
                    &raw const program,
                ) == 0
            }
    }
}
