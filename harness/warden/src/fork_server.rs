//! A copy of the test binary that stays before `main`, and forks wardens for a runner.
//!
//! It leaves each warden unreaped until the runner has finished with its PID.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

use crate::protocol::ToForkServer;
use crate::sys::{self, Channel};

/// Serves the runner. Returns only in a forked warden, set up as if it had been executed.
pub fn serve(early: sys::BeforeMain) {
    let mut released = Vec::new();
    let reap =
        |pid, how| waitpid(nix::unistd::Pid::from_raw(pid), how) != Ok(WaitStatus::StillAlive);
    if let Ok(mut orders) = io::stdin().as_fd().try_clone_to_owned().map(Channel::new) {
        while let Some(order) = orders.receive(None) {
            match order {
                ToForkServer::Reap(pid) => released.push(pid),
                ToForkServer::Fork => {
                    let streams: Vec<OwnedFd> = std::iter::from_fn(|| orders.take_fd()).collect();
                    let forked = if streams.len() == 3 { sys::fork(early).ok() } else { None };
                    if forked == Some(None) {
                        if (0..)
                            .zip(&streams)
                            .any(|(number, to)| sys::redirect(number, to.as_fd()).is_err())
                        {
                            sys::exit_now(1);
                        }
                        return;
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
