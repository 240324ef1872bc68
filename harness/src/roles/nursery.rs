//! Starts test wardens.
//!
//! The first is this binary, executed again. Loading a large binary is the dearest part of a test,
//! so a runner that goes on to more tests starts a nursery: one more copy, held before `main`, which
//! forks the rest. It leaves each unreaped until the runner has done with its PID.

use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use serde::{Deserialize, Serialize};

use crate::base::runtime::lock;
use crate::entry::role;
use crate::sys::{self, Arguments, Channel, Pid};

/// The value of [`role::WARDEN`] for a nursery.
pub(crate) const ROLE: &str = "nursery";

static NURSERY: Mutex<Option<(Child, Channel)>> = Mutex::new(None);

#[derive(Serialize, Deserialize)]
enum Order {
    /// Fork the warden of this test, whose standard streams come with this. Answered by its PID.
    Fork(String),
    Reap(Pid),
}

/// A test's warden, whose PID stays its own until it is [released](Self::release).
pub(crate) enum Warden {
    Executed(Child),
    Forked(Pid),
}

impl Warden {
    /// Starts the warden of `test`, with `link` as its stdin. Without `output` it shares ours.
    pub(crate) fn start(
        test: String,
        link: OwnedFd,
        output: Option<[PipeWriter; 2]>,
    ) -> io::Result<Self> {
        static STARTED_ONE: AtomicBool = AtomicBool::new(false);
        if Arguments::CAN_CHANGE && STARTED_ONE.swap(true, Ordering::SeqCst) {
            let [stdout, stderr] =
                output.as_ref().map_or([1, 2], |pipes| pipes.each_ref().map(AsRawFd::as_raw_fd));
            if let Some(pid) = fork(&test, [link.as_raw_fd(), stdout, stderr])? {
                return Ok(Self::Forked(pid));
            }
        }
        let mut command = this_binary("warden", &test, link)?;
        if let Some([stdout, stderr]) = output {
            command.stdout(stdout).stderr(stderr);
        }
        command.spawn().map(Self::Executed)
    }

    pub(crate) fn pid(&self) -> Pid {
        match self {
            Self::Executed(child) => child.id() as Pid,
            Self::Forked(pid) => *pid,
        }
    }

    /// Has a warden that has said its last word reaped.
    pub(crate) fn release(self) {
        match self {
            Self::Executed(mut child) => drop(child.wait()),
            Self::Forked(pid) => {
                drop(lock(&NURSERY).as_ref().map(|(_, orders)| orders.send(&Order::Reap(pid))))
            }
        }
    }
}

/// The arguments make libtest run `test` alone, once the body has returned to `main`.
fn this_binary(role: &str, test: &str, link: OwnedFd) -> io::Result<Command> {
    let mut command = Command::new(sys::own_executable()?);
    command.arg0(std::env::current_exe()?).env(role::WARDEN, role).stdin(link);
    command.args([test, "--exact", "--nocapture", "--include-ignored", "--test-threads=1"]);
    Ok(command)
}

/// `None` if the nursery has died, or cannot fork.
fn fork(test: &str, streams: [i32; 3]) -> io::Result<Option<Pid>> {
    let mut nursery = lock(&NURSERY);
    let (_, orders) = match &mut *nursery {
        Some(started) => started,
        none => {
            let (orders, theirs) = Channel::pair()?;
            let child = this_binary(ROLE, "(a test)", theirs)?
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            sys::at_exit(close);
            none.insert((child, orders))
        }
    };
    let sent = orders.send_with(&Order::Fork(test.into()), &streams);
    Ok(sent.ok().and_then(|()| orders.receive(None).flatten()))
}

/// Lets the runner outlast its nursery.
extern "C" fn close() {
    if let Some((mut child, orders)) =
        NURSERY.try_lock().ok().and_then(|mut nursery| nursery.take())
    {
        drop(orders);
        let _ = child.wait();
    }
}

/// Plays the nursery. Returns only in a forked warden, set up as if it had been executed.
pub(crate) fn serve(early: sys::BeforeMain, arguments: Arguments) {
    let mut released = Vec::new();
    let reap =
        |pid, how| waitpid(nix::unistd::Pid::from_raw(pid), how) != Ok(WaitStatus::StillAlive);
    if let Ok(mut orders) = io::stdin().as_fd().try_clone_to_owned().map(Channel::new) {
        while let Some(order) = orders.receive(None) {
            match order {
                Order::Reap(pid) => released.push(pid),
                Order::Fork(test) => {
                    let streams: Vec<OwnedFd> = std::iter::from_fn(|| orders.take_fd()).collect();
                    let forked = if streams.len() == 3 { sys::fork(early).ok() } else { None };
                    if forked == Some(None) {
                        if (0..)
                            .zip(&streams)
                            .any(|(number, to)| sys::redirect(number, to.as_fd()).is_err())
                        {
                            sys::exit_now(1);
                        }
                        return arguments.set_first(test);
                    }
                    let _ = orders.send(&forked.flatten());
                }
            }
            released.retain(|&pid| !reap(pid, Some(WaitPidFlag::WNOHANG)));
        }
    }
    released.retain(|&pid| !reap(pid, None));
    sys::exit_now(0)
}
