//! What the processes of an isolated test may do.
//!
//! A new user namespace gives its first process every capability. Ours keep only those that set up
//! networks and mounts, so that a test's own code is refused a file just as it is outside.

use std::io;

use nix::errno::Errno;

const SETGID: u64 = 1 << 6;
const SETUID: u64 = 1 << 7;
const NET_ADMIN: u64 = 1 << 12;
const NET_RAW: u64 = 1 << 13;
const SYS_ADMIN: u64 = 1 << 21;
const FOR_ISOLATION: u64 = NET_ADMIN | NET_RAW | SYS_ADMIN;
/// The version of `capget` and `capset` that has 64 bits, in two halves.
const VERSION: u32 = 0x2008_0522;

/// Those of a thread, as masks.
#[derive(Clone, Copy)]
pub(super) struct Capabilities {
    effective: u64,
    permitted: u64,
    inheritable: u64,
}

impl Capabilities {
    pub(super) fn own() -> Self {
        let (mut header, mut halves) = ([VERSION, 0], [[0_u32; 3]; 2]);
        // SAFETY: these are the header and the two halves that this version reads and writes.
        unsafe { libc::syscall(libc::SYS_capget, header.as_mut_ptr(), halves.as_mut_ptr()) };
        let whole = |set: usize| u64::from(halves[0][set]) | u64::from(halves[1][set]) << 32;
        Self { effective: whole(0), permitted: whole(1), inheritable: whole(2) }
    }

    fn adopt(self) -> io::Result<()> {
        let Self { effective, permitted, inheritable } = self;
        let half = |shift: u32| [effective, permitted, inheritable].map(|it| (it >> shift) as u32);
        let (mut header, halves) = ([VERSION, 0], [half(0), half(32)]);
        // SAFETY: these are the header and the two halves that this version reads.
        let set = unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), halves.as_ptr()) };
        Ok(Errno::result(set).map(drop)?)
    }

    /// Whether namespaces can be made and furnished without a new user namespace. Only root's
    /// capabilities count, since its programs would have had them anyway.
    pub(super) fn can_isolate(self) -> bool {
        self.effective & FOR_ISOLATION == FOR_ISOLATION && nix::unistd::geteuid().is_root()
    }

    pub(super) fn can_change_user(self) -> bool {
        self.effective & (SETUID | SETGID) == SETUID | SETGID
    }
}

fn prctl(option: libc::c_int, first: u64, second: u64) -> io::Result<()> {
    let [first, second, zero] = [first, second, 0].map(|it| it as libc::c_ulong);
    // SAFETY: none of the options used here takes a pointer.
    Ok(Errno::result(unsafe { libc::prctl(option, first, second, zero, zero) }).map(drop)?)
}

fn numbers(mask: u64) -> impl Iterator<Item = u64> {
    (0..64).filter(move |number| mask >> number & 1 == 1)
}

/// In a new user namespace: goes back to what we `had` outside, and what isolation needs.
pub(super) fn limit_to(had: Capabilities) -> io::Result<()> {
    // A program of root's is given all that is in the bounding set, which has been filled again.
    if nix::unistd::geteuid().is_root() {
        for gained in numbers(Capabilities::own().permitted & !had.permitted) {
            prctl(libc::PR_CAPBSET_DROP, gained, 0)?;
        }
    }
    let (effective, permitted) = (had.effective | FOR_ISOLATION, had.permitted | FOR_ISOLATION);
    Capabilities { effective, permitted, inheritable: 0 }.adopt()
}

/// Whether the next program that this process executes keeps what isolation needs. Root's does anyway.
pub fn pass_on_capabilities(is_passed: bool) {
    let inheritable = if is_passed { FOR_ISOLATION } else { 0 };
    if !nix::unistd::geteuid().is_root() {
        // What is not inheritable leaves the ambient set too.
        let _ = Capabilities { inheritable, ..Capabilities::own() }.adopt();
        for number in numbers(inheritable) {
            let _ = prctl(libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_RAISE as u64, number);
        }
    }
}
