//! System V shared memory, which outlives the process that made it.

use std::ptr::null_mut;
use std::time::{Duration, UNIX_EPOCH};

use procfs::{Current, SharedMemorySegments};
use serde::{Deserialize, Serialize};

use super::user::as_user;
use crate::{Id, Pid, User};

/// One segment, with enough to tell it from a later one of the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    pub number: u64,
    creator: Pid,
    owner: User,
    /// When it was made, or its mode was last set, in seconds since 1970.
    changed: u64,
}

impl Segment {
    /// Every segment, each with whether a process has it attached.
    fn all() -> impl Iterator<Item = (Self, bool)> {
        let all = SharedMemorySegments::current().into_iter().flat_map(|all| all.0);
        all.map(|row| {
            let owner = User { uid: row.uid.into(), gid: row.gid.into() };
            let (number, creator, changed) = (row.shmid, row.cpid, row.ctime);
            (Self { number, creator, owner, changed }, row.nattch > 0)
        })
    }

    /// The segments that `members` made. They are asked for only if there is a segment at all.
    pub fn made_by(members: impl FnOnce() -> Vec<Id>) -> Vec<Self> {
        let members = std::cell::LazyCell::new(members);
        let made = |segment: &Self| {
            members.iter().any(|id| id.pid == segment.creator && segment.is_younger_than(*id))
        };
        Self::all().map(|(segment, _)| segment).filter(made).collect()
    }

    /// An older one was made by an earlier process with the same PID.
    fn is_younger_than(&self, process: Id) -> bool {
        // The segment's clock counts whole seconds, and lags by up to a tick.
        let started = super::identity::start_time(process) - Duration::from_millis(20);
        started.duration_since(UNIX_EPOCH).is_ok_and(|started| self.changed >= started.as_secs())
    }

    /// Removes it, unless it is gone, has been replaced or is in use.
    pub fn remove(self) {
        // SAFETY: `IPC_RMID` reads no buffer.
        let remove = || unsafe { libc::shmctl(self.number as i32, libc::IPC_RMID, null_mut()) };
        if Self::all().any(|row| row == (self, false)) && remove() != 0 {
            as_user(self.owner, remove);
        }
    }
}
