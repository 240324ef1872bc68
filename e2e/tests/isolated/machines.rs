//! Other users and other machines, as an inner runner meets them.
//!
//! With `MACHINE` set, this binary changes its own process before `main`, and starts again. Whatever
//! it mounts or sets, it does in namespaces that it has just made.

use std::os::unix::process::CommandExt;
use std::{env, fs, io, ptr};

use harness::{Command, Result, Scenario};
use nix::unistd::{self, Gid, Uid};

const NOBODY: u32 = 65534;
const CAP_SYS_ADMIN: libc::c_ulong = 21;

/// A runner for one ignored test, on that machine.
pub fn inner_on(s: &Scenario, machine: &str, test: &str) -> Command {
    e2e::inner(s, test).env("MACHINE", machine).env("TMPDIR", "/tmp").current_dir("/")
}

/// Skips the test on a machine that lets only root make namespaces.
pub async fn need_user_namespaces(s: &Scenario) -> Result {
    let output = inner_on(s, "ordinary user", "refusals::speaks").output().await?;
    if !output.status().success() && output.stdout().contains("cannot be isolated here") {
        s.skip(format!("an ordinary user is refused namespaces:\n{}", output.stdout()));
    }
    Ok(())
}

/// It comes before the harness's own.
#[used]
#[unsafe(link_section = ".init_array.00100")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn start() {
        if let Ok(machine) = env::var("MACHINE") {
            arrange(&machine).expect("the machine can be arranged");
            let mut again = std::process::Command::new("/proc/self/exe");
            let arguments = fs::read_to_string("/proc/self/cmdline").expect("its own arguments");
            panic!(
                "{}",
                again.args(arguments.split_terminator('\0').skip(1)).env_remove("MACHINE").exec()
            );
        }
        if env::var_os("EARLY_THREAD").is_some() {
            std::thread::spawn(|| {
                loop {
                    std::thread::park();
                }
            });
        }
    }
    start
};

fn arrange(machine: &str) -> io::Result<()> {
    let is_root = unistd::geteuid().is_root();
    match machine {
        "as it is" => Ok(()),
        "ordinary user" | "root in a container" if !is_root => Ok(()),
        "ordinary user" => {
            unistd::setgroups(&[])?;
            unistd::setgid(Gid::from_raw(NOBODY))?;
            Ok(unistd::setuid(Uid::from_raw(NOBODY))?)
        }
        // SAFETY: this takes no pointers.
        "root in a container" => {
            check(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, CAP_SYS_ADMIN) })
        }
        "no user namespaces" => {
            enter_namespaces()?;
            // Each user namespace has limits of its own.
            fs::write("/proc/sys/user/max_user_namespaces", "0")
        }
        "docker's seccomp" => {
            enter_namespaces()?;
            refuse(libc::SYS_clone, libc::CLONE_NEWNET as u32, libc::EPERM)
        }
        "docker's proc" => {
            enter_namespaces()?;
            cover(c"/proc/sys/vm")
        }
        "apparmor" => {
            enter_namespaces()?;
            cover(c"/proc/sys/kernel")?;
            fs::write("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n")?;
            refuse(libc::SYS_mount, 0, libc::EACCES)
        }
        "short of memory" => refuse(libc::SYS_clone, libc::CLONE_NEWNET as u32, libc::ENOMEM),
        other => Err(io::Error::other(format!("no machine is called {other}"))),
    }
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// New user and mount namespaces, in which we are an ordinary user once we have started again.
fn enter_namespaces() -> io::Result<()> {
    let (user, group) = (unistd::geteuid(), unistd::getegid());
    // SAFETY: this takes no pointers.
    check(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) })?;
    fs::write("/proc/self/uid_map", format!("1000 {user} 1"))?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/gid_map", format!("1000 {group} 1"))
}

fn cover(folder: &std::ffi::CStr) -> io::Result<()> {
    let tmpfs = c"tmpfs".as_ptr();
    // SAFETY: the strings are terminated, and there are no options.
    check(unsafe { libc::mount(tmpfs, folder.as_ptr(), tmpfs, 0, ptr::null()) })
}

/// Has `call` fail with `errno` if its first argument has all of `flags`.
fn refuse(call: libc::c_long, flags: u32, errno: i32) -> io::Result<()> {
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0);
    let unless = |value, skipped| step(libc::BPF_JMP | libc::BPF_JEQ, value, skipped);
    let mut steps = [
        load(0),
        unless(call as u32, 4),
        load(16),
        step(libc::BPF_ALU | libc::BPF_AND, flags, 0),
        unless(flags, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    nix::sys::prctl::set_no_new_privs()?;
    // SAFETY: the kernel copies the program, which lives until then.
    check(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) })
}
