//! Tells from the step that failed, and from the machine's settings, why namespaces are refused.

use std::{fs, io};

use super::stat::labelled;
use crate::Refusal;

const APPARMOR: &str = "kernel.apparmor_restrict_unprivileged_userns";
const DEBIAN: &str = "kernel.unprivileged_userns_clone";
/// One line for all three, since each would be refused in its turn.
const CONTAINER: &str = "docker run --security-opt seccomp=unconfined \
                         --security-opt apparmor=unconfined --security-opt systempaths=unconfined";
const PRIVILEGED: &str = "docker run --privileged";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Create,
    MapUsers,
    Unshare,
    Proc,
    Sys,
    SharedMemory,
    Network,
    Capabilities,
}

impl Step {
    fn action(self) -> &'static str {
        match self {
            Self::Create => "make namespaces",
            Self::MapUsers => "map the user into a namespace",
            Self::Unshare => "make the mounts private",
            Self::Proc => "mount /proc",
            Self::Sys => "mount /sys",
            Self::SharedMemory => "mount /dev/shm",
            Self::Network => "set up loopback",
            Self::Capabilities => "give up capabilities",
        }
    }
}

impl Refusal {
    /// `has_users` says whether a user namespace was among those wanted.
    pub(super) fn of(step: Step, has_users: bool, error: io::Error) -> Self {
        let mut failure = format!("cannot {}: {error}", step.action());
        let (cause, cure) = match error.raw_os_error() {
            // Its own words would speak of a full disk.
            Some(libc::ENOSPC) if step == Step::Create => {
                failure = "the kernel allows no more namespaces".into();
                Some(limit(has_users))
            }
            Some(libc::EPERM | libc::EACCES | libc::EROFS | libc::ENOSYS) => {
                Some(denial(step, has_users))
            }
            Some(libc::EINVAL) if step == Step::Create => {
                return Self::without_cure(failure, "this kernel or emulator has no namespaces");
            }
            _ => None,
        }
        .unzip();
        Self { failure, cause, cure }
    }
}

/// The cause and the cure where the kernel has found no room for a namespace.
fn limit(has_users: bool) -> (String, String) {
    let kinds = &["user", "net", "mnt", "ipc", "pid"][usize::from(!has_users)..];
    let mut names = kinds.iter().map(|kind| format!("user.max_{kind}_namespaces"));
    if let Some(name) = names.clone().find(|name| setting(name) == Some(0)) {
        return (format!("{name} is 0"), format!("sudo sysctl -w {name}=65536"));
    }
    let first = names.next().unwrap_or_default();
    let all = names.fold(format!("{first}=65536"), |all, name| format!("{all} {name}=65536"));
    ("a limit on the number of namespaces has been reached".into(), format!("sudo sysctl -w {all}"))
}

/// The cause and the cure where a step was forbidden.
fn denial(step: Step, has_users: bool) -> (String, String) {
    let status = fs::read("/proc/self/status").unwrap_or_default();
    let is_filtered = labelled(&status, "\nSeccomp:", 10).is_some_and(|mode| mode != 0);
    let (cause, cure) = match step {
        Step::Create if has_users && setting(DEBIAN) == Some(0) => {
            return (format!("{DEBIAN} is 0"), format!("sudo sysctl -w {DEBIAN}=1"));
        }
        Step::Create if is_filtered => {
            ("a seccomp filter forbids it, as Docker's default profile does", CONTAINER)
        }
        Step::Proc | Step::Sys => ("a part of it is covered, as in a container", CONTAINER),
        _ if has_users && setting(APPARMOR) == Some(1) => {
            let cause = "AppArmor restricts user namespaces, as it does since Ubuntu 24.04";
            return (cause.into(), format!("sudo sysctl -w {APPARMOR}=0"));
        }
        Step::Unshare => ("a security profile forbids it, as Docker's default one does", CONTAINER),
        _ => ("a container, a chroot or a security policy forbids it", PRIVILEGED),
    };
    (cause.into(), cure.into())
}

fn setting(name: &str) -> Option<u64> {
    fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()?.trim().parse().ok()
}
