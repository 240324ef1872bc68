//! Starts helpers, and tells each its role.
//!
//! One that is executed finds its role in a variable, and its link to its starter as stdin.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use nix::sys::stat::{Mode, umask};

use super::{BeforeMain, Channel, Pid, exit_now, fork, fork_server, kill_child};
use crate::{Message, decode, encode, platform, redirect, reset_signals};

/// Holds a role in hexadecimal, or [`FORK_SERVER`]. A helper removes it at once.
const ROLE: &str = "__HARNESS_WARDEN";
const FORK_SERVER: &str = "fork-server";

/// An earlier constructor has started a thread, which a fork would lack.
static HAS_THREADS: AtomicBool = AtomicBool::new(false);

/// Whether this helper may have a second thread, which only the C library's own fork can cope with.
#[cfg(feature = "isolated")]
pub fn may_have_threads() -> bool {
    HAS_THREADS.load(SeqCst)
}

/// A helper, whose PID stays its own until it is [released](Self::release).
pub struct Helper(Origin);

enum Origin {
    Executed(Child),
    Forked(Pid),
}

impl Helper {
    /// Starts one that may go on to `test`. Without `output`, it shares our stdout and stderr.
    ///
    /// Loading a large binary is the slowest part of a test, so all but the first come from a fork server.
    pub fn start(
        role: &dyn Message,
        test: &str,
        link: OwnedFd,
        output: Option<[PipeWriter; 2]>,
    ) -> io::Result<Self> {
        static STARTED_ONE: AtomicBool = AtomicBool::new(false);
        if BeforeMain::HAS_ARGUMENTS && STARTED_ONE.swap(true, SeqCst) {
            let streams = match &output {
                Some([stdout, stderr]) => {
                    [link.as_raw_fd(), stdout.as_raw_fd(), stderr.as_raw_fd()]
                }
                None => [link.as_raw_fd(), 1, 2],
            };
            let server = |orders| this_binary(FORK_SERVER, "(a test)", orders);
            if let Some(pid) = fork_server::request(&server, role, streams)? {
                return Ok(Self(Origin::Forked(pid)));
            }
        }
        let mut command = helper_command(role, test, link)?;
        if let Some([stdout, stderr]) = output {
            command.stdout(stdout).stderr(stderr);
        }
        Ok(Self(Origin::Executed(command.spawn()?)))
    }

    pub fn pid(&self) -> Pid {
        match &self.0 {
            Origin::Executed(child) => child.id() as Pid,
            Origin::Forked(pid) => *pid,
        }
    }

    /// Has one that is about to exit reaped.
    pub fn release(self) {
        match self.0 {
            Origin::Executed(mut child) => drop(child.wait()),
            Origin::Forked(pid) => fork_server::release(pid),
        }
    }
}

/// The command for a helper that may go on to `test`.
pub fn helper_command(role: &dyn Message, test: &str, link: OwnedFd) -> io::Result<Command> {
    let mut digits = String::new();
    for byte in encode(role) {
        let _ = write!(digits, "{byte:02x}");
    }
    this_binary(&digits, test, link)
}

/// Gives a [helper](helper_command) these variables in place of ours.
pub fn replace_helper_env(helper: &mut Command, variables: &[(OsString, OsString)]) {
    let role = helper.get_envs().find(|(name, _)| *name == ROLE).and_then(|(_, role)| role);
    let role = role.unwrap_or_default().to_owned();
    helper.env_clear();
    for (name, value) in variables {
        helper.env(name, value);
    }
    helper.env(ROLE, role);
}

/// The arguments make libtest run `test` alone, once a helper has gone on to `main`.
fn this_binary(role: &str, test: &str, link: OwnedFd) -> io::Result<Command> {
    let mut command = Command::new(platform::own_executable()?);
    command.arg0(std::env::current_exe()?).env(ROLE, role).stdin(link);
    command.args([test, "--exact", "--nocapture", "--include-ignored", "--test-threads=1"]);
    Ok(command)
}

/// Whether this process was started as a helper, and has not asked for its [role](given_role).
pub fn has_missed_role() -> bool {
    std::env::var_os(ROLE).is_some()
}

/// If this process was started as a helper: its role, and its link, which nothing that it starts inherits.
pub fn given_role<R: Message>(early: BeforeMain) -> Option<(R, OwnedFd)> {
    let role = encoded_role(early, &std::env::var_os(ROLE)?);
    match (decode(&role), take_stdin()) {
        (Some(role), Ok(link)) => return Some((role, link)),
        (None, _) => eprintln!("harness: {ROLE} is set, and names no role"),
        (_, Err(error)) => eprintln!("harness: a helper has no link to its starter: {error}"),
    }
    exit_now(1)
}

fn encoded_role(early: BeforeMain, variable: &OsStr) -> Vec<u8> {
    fork::remove_env(early, ROLE);
    // Neither may differ from one developer's shell to the next.
    fork::seal_inherited(early);
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    HAS_THREADS.store(platform::own_threads() > 1, SeqCst);
    if variable == FORK_SERVER {
        return fork_server::serve(early);
    }
    let (mut digits, mut role) = (variable.to_str().unwrap_or_default(), Vec::new());
    while let Some((pair, rest)) = digits.split_at_checked(2)
        && let Ok(byte) = u8::from_str_radix(pair, 16)
    {
        role.push(byte);
        digits = rest;
    }
    role
}

fn take_stdin() -> io::Result<OwnedFd> {
    let link = io::stdin().as_fd().try_clone_to_owned()?;
    redirect(0, File::open("/dev/null")?.as_fd())?;
    Ok(link)
}

/// What a call of [`start_member`] has come to.
pub enum Start<R> {
    Started(Pid),
    /// This process is the new one, and has this role. The caller must drop all else that it has,
    /// none of which may remove a file as it goes, and then play that role.
    ThisProcess(R),
}

/// Starts a helper in the tree that this process [owns](super::Tree::own). `role` is a message with
/// any open files. With `attach`, the helper does nothing until that has returned, and is killed if it fails.
pub fn start_member<R>(
    early: BeforeMain,
    role: R,
    attach: Option<&mut dyn FnMut(Pid) -> io::Result<()>>,
) -> io::Result<Start<R>> {
    Ok(match fork_and_attach(early, attach)? {
        Some(pid) => Start::Started(pid),
        None => Start::ThisProcess(role),
    })
}

fn fork_and_attach(
    early: BeforeMain,
    attach: Option<&mut dyn FnMut(Pid) -> io::Result<()>>,
) -> io::Result<Option<Pid>> {
    let Some(attach) = attach else { return fork::fork(early) };
    let (mut held, release) = io::pipe()?;
    let Some(child) = fork::fork(early)? else {
        drop(release);
        if io::copy(&mut held, &mut io::sink()).is_err() {
            exit_now(1);
        }
        return Ok(None);
    };
    attach(child).inspect_err(|_| kill_child(child, libc::SIGKILL))?;
    Ok(Some(child))
}

/// Readies a [member](Start::ThisProcess) to go on through `main` to `test`, as a program would be
/// started: with the default signal handling and a process group of its own, and ending with `warden`.
///
/// It may begin again instead, and be [given](given_role) `role` and `link`.
pub fn prepare_main(
    early: BeforeMain,
    warden: Pid,
    test: &str,
    role: &dyn Message,
    link: &Channel,
) {
    reset_signals();
    platform::die_with_parent(warden);
    fork::lead_new_group();
    if HAS_THREADS.load(SeqCst) {
        let link = link.as_fd().try_clone_to_owned();
        let error = match link.and_then(|link| helper_command(role, test, link)) {
            Ok(mut command) => command.exec(),
            Err(error) => error,
        };
        eprintln!("harness: cannot execute the test's process: {error}");
        exit_now(1);
    } else if BeforeMain::HAS_ARGUMENTS {
        early.set_first_argument(test);
    }
}
