//! Starts a process with a network, mounts, IPC and a process table of its own.
//!
//! Its starter stays outside all of them, since only from there can more than one user be mapped.
//! A user namespace is made only for want of privilege, because root's files lose their owner in it.

use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{getegid, geteuid};

use super::capabilities::Capabilities;
use super::refusal::Step;
use super::stat::Stat;
use super::{capabilities, mounts};
use crate::{BeforeMain, Pid, Refusal, Start, exit_now, kill_child};

/// Starts the first process of new namespaces, which must call [`Inside::furnish`] at once.
///
/// When that process ends, the kernel ends all the others there.
pub fn start_isolated(_: BeforeMain) -> Result<Start<Inside>, Refusal> {
    let had = Capabilities::own();
    let has_users = !had.can_isolate();
    let inside = Inside { had, has_users, starter: std::process::id() };
    let refused = |step, error| Refusal::of(step, has_users, error);
    let (mut held, mut release) = io::pipe().map_err(|error| refused(Step::Create, error))?;
    let Some(first) = fork_into_namespaces(has_users).map_err(|it| refused(Step::Create, it))?
    else {
        drop(release);
        if has_users && held.read_exact(&mut [0]).is_err() {
            exit_now(1);
        }
        return Ok(Start::ThisProcess(inside));
    };
    if has_users && let Err(error) = map_users(first, had).and_then(|()| release.write_all(b"!")) {
        kill_child(first, libc::SIGKILL);
        let _ = nix::sys::wait::waitpid(nix::unistd::Pid::from_raw(first), None);
        return Err(refused(Step::MapUsers, error));
    }
    Ok(Start::Started(first))
}

/// Returns the child's PID in the parent.
fn fork_into_namespaces(has_users: bool) -> io::Result<Option<Pid>> {
    let users = if has_users { libc::CLONE_NEWUSER } else { 0 };
    let others = libc::CLONE_NEWNET | libc::CLONE_NEWNS | libc::CLONE_NEWIPC | libc::CLONE_NEWPID;
    let flags = (users | others | libc::SIGCHLD) as usize;
    // SAFETY: with no stack and no pointers this is a fork. The caller has one thread, so the child
    // inherits no held lock.
    let pid = unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) };
    let pid = Errno::result(pid)? as Pid;
    Ok((pid != 0).then_some(pid))
}

/// Gives each user and group the number that it has here: all of them if we may, or else our own.
fn map_users(first: Pid, had: Capabilities) -> io::Result<()> {
    let write = |file: &str, text: &str| fs::write(format!("/proc/{first}/{file}"), text);
    if had.can_change_user() {
        write("uid_map", &all_of("/proc/self/uid_map")?)?;
        return write("gid_map", &all_of("/proc/self/gid_map")?);
    }
    let (user, group) = (geteuid(), getegid());
    write("uid_map", &format!("{user} {user} 1"))?;
    write("setgroups", "deny")?;
    write("gid_map", &format!("{group} {group} 1"))
}

/// A map that leads each number in our own `map` to itself.
fn all_of(map: &str) -> io::Result<String> {
    let mut same = String::new();
    for range in fs::read_to_string(map)?.lines() {
        if let [first, _, count] = Vec::from_iter(range.split_ascii_whitespace())[..] {
            same += &format!("{first} {first} {count}\n");
        }
    }
    Ok(same)
}

/// The first process of new namespaces, which are still bare.
pub struct Inside {
    /// What its starter may do.
    had: Capabilities,
    /// Whether there is a new user namespace among them.
    has_users: bool,
    starter: u32,
}

impl Inside {
    /// Makes them fit for a test, and asks for SIGTERM when the starter dies. What is at the paths
    /// `in_use` stays in sight, even if it is in `/dev/shm`.
    ///
    /// This process and its forks can still configure networks and mount. A program that they
    /// execute gains nothing.
    pub fn furnish(self, in_use: &[PathBuf]) -> Result<(), Refusal> {
        let check = |step, result: io::Result<()>| {
            result.map_err(|error| Refusal::of(step, self.has_users, error))
        };
        check(Step::Unshare, mounts::make_private())?;
        check(Step::Proc, mounts::renew_proc())?;
        check(Step::Sys, mounts::renew_sys())?;
        check(Step::SharedMemory, mounts::renew_shared_memory(in_use))?;
        check(Step::Network, open_network())?;
        if self.has_users {
            check(Step::Capabilities, capabilities::limit_to(self.had))?;
        }
        spread_pids(self.starter);
        let _ = prctl::set_pdeathsig(Signal::SIGTERM);
        Ok(())
    }
}

/// Readies the new network that this thread is in: loopback is up, and any user may bind a low port
/// and ping.
pub fn open_network() -> io::Result<()> {
    let any = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: zeros are a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK) as libc::c_short;
    // SAFETY: this request reads one `ifreq`.
    Errno::result(unsafe { libc::ioctl(any.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })?;
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")?;
    // Both ends of the range must be groups that this user namespace has.
    let allow_pings = |groups: &str| fs::write("/proc/sys/net/ipv4/ping_group_range", groups);
    let _ = allow_pings("0 2147483647").or_else(|_| allow_pings(&format!("{0} {0}", getegid())));
    Ok(())
}

/// Has the PIDs here begin at a number that follows from the starter's, where the kernel lets us.
///
/// Otherwise every test's would be 2, 3 and so on. Tests that run side by side would then choose
/// the same names for their files in `/tmp`, and a PID would look like any other small number.
fn spread_pids(starter: u32) {
    const LOWEST: u64 = 1000;
    /// A prime, and more than most tests use.
    const STRIDE: u64 = 499;
    let limit = fs::read_to_string("/proc/sys/kernel/pid_max").unwrap_or_default();
    let limit = limit.trim().parse().unwrap_or(0_u64).max(4 * LOWEST);
    let last = LOWEST + u64::from(starter) * STRIDE % (limit - 2 * LOWEST);
    let _ = fs::write("/proc/sys/kernel/ns_last_pid", last.to_string());
}

/// A process that stays outside, where it will have no PID that we can use.
pub struct Outsider(fs::File);

impl Outsider {
    pub fn of(pid: Pid) -> Option<Self> {
        fs::File::open(format!("/proc/{pid}/stat")).ok().map(Self)
    }

    pub fn is_stopped(&self) -> bool {
        Stat::read(&self.0).is_some_and(|stat| matches!(stat.state, b'T' | b't'))
    }
}
