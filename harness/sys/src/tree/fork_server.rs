//! A copy of the test binary that stays before `main`, and forks helpers for the process that started it.
//!
//! It leaves each helper unreaped until that process has finished with its PID.

use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

use super::{BeforeMain, Channel, Pid, at_exit, exit_now, fork};
use crate::{Message, encode, redirect};

static SERVER: Mutex<Option<(Child, Channel)>> = Mutex::new(None);

enum Order {
    /// Fork a helper with this role, whose standard streams come with this. Answered by its PID.
    Fork(Arc<[u8]>),
    Reap(Pid),
}

crate::message! { enum Order { Fork(role), Reap(pid) } }

/// Has a helper forked; `None` if the server has died, or cannot fork. The first call starts the
/// server with what `command` makes of its link.
pub(super) fn request(
    command: &dyn Fn(OwnedFd) -> io::Result<Command>,
    role: &dyn Message,
    streams: [RawFd; 3],
) -> io::Result<Option<Pid>> {
    let mut server = SERVER.lock().unwrap_or_else(PoisonError::into_inner);
    let (_, orders) = match &mut *server {
        Some(started) => started,
        none => {
            let (orders, theirs) = Channel::pair()?;
            let child = command(theirs)?.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            at_exit(close);
            none.insert((child, orders))
        }
    };
    let sent = orders.send_with(&Order::Fork(encode(role).into()), &streams);
    Ok(sent.ok().and_then(|()| orders.receive(None).flatten()))
}

pub(super) fn release(helper: Pid) {
    if let Some((_, orders)) = &*SERVER.lock().unwrap_or_else(PoisonError::into_inner) {
        let _ = orders.send(&Order::Reap(helper));
    }
}

/// Lets this process outlast its server.
extern "C" fn close() {
    if let Ok(mut server) = SERVER.try_lock()
        && let Some((mut child, orders)) = server.take()
    {
        drop(orders);
        let _ = child.wait();
    }
}

/// Acts as the server. Returns only in a forked helper, set up as if it had been executed, with its role.
pub(super) fn serve(early: BeforeMain) -> Vec<u8> {
    let mut released = Vec::new();
    if let Ok(mut orders) = io::stdin().as_fd().try_clone_to_owned().map(Channel::new) {
        while let Some(order) = orders.receive(None) {
            match order {
                Order::Reap(pid) => released.push(pid),
                Order::Fork(role) => {
                    let streams = orders.take_fds::<3>();
                    let forked = streams.as_ref().and_then(|_| fork::fork(early).ok());
                    if let (Some(None), Some(streams)) = (forked, &streams) {
                        adopt_streams(streams);
                        return role.to_vec();
                    }
                    let _ = orders.send(&forked.flatten());
                }
            }
            released.retain(|&pid| !reap(pid, Some(WaitPidFlag::WNOHANG)));
        }
    }
    for pid in released {
        reap(pid, None);
    }
    exit_now(0)
}

fn adopt_streams(streams: &[OwnedFd; 3]) {
    for stream in 0..3 {
        if redirect(stream, streams[stream as usize].as_fd()).is_err() {
            exit_now(1);
        }
    }
}

fn reap(pid: Pid, how: Option<WaitPidFlag>) -> bool {
    waitpid(nix::unistd::Pid::from_raw(pid), how) != Ok(WaitStatus::StillAlive)
}
