//! Starts a test's warden.
//!
//! The first is this binary, executed again. Loading a large binary is the slowest part of a test,
//! so a runner that goes on to more tests has their wardens forked by a fork server.

use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::lock;
use crate::entry::role::this_binary;
use crate::protocol::{self, ToForkServer};
use crate::sys::{self, Arguments, Channel, Pid};

static FORK_SERVER: Mutex<Option<(Child, Channel)>> = Mutex::new(None);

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
            if let Some(pid) = fork([link.as_raw_fd(), stdout, stderr])? {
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

    /// Has a warden that has sent its outcome reaped.
    pub(crate) fn release(self) {
        match self {
            Self::Executed(mut child) => drop(child.wait()),
            Self::Forked(pid) => drop(
                lock(&FORK_SERVER)
                    .as_ref()
                    .map(|(_, orders)| orders.send(&ToForkServer::Reap(pid))),
            ),
        }
    }
}

/// `None` if the fork server has died, or cannot fork.
fn fork(streams: [i32; 3]) -> io::Result<Option<Pid>> {
    let mut fork_server = lock(&FORK_SERVER);
    let (_, orders) = match &mut *fork_server {
        Some(started) => started,
        none => {
            let (orders, theirs) = Channel::pair()?;
            let child = this_binary(protocol::FORK_SERVER, "(a test)", theirs)?
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            sys::at_exit(close);
            none.insert((child, orders))
        }
    };
    let sent = orders.send_with(&ToForkServer::Fork, &streams);
    Ok(sent.ok().and_then(|()| orders.receive(None).flatten()))
}

/// Lets the runner outlast its fork server.
extern "C" fn close() {
    if let Some((mut child, orders)) =
        FORK_SERVER.try_lock().ok().and_then(|mut fork_server| fork_server.take())
    {
        drop(orders);
        let _ = child.wait();
    }
}
