//! System V shared memory, which outlives the process that made it.

use std::ptr::null_mut;
use std::time::{Duration, UNIX_EPOCH};

use super::user::as_user;
use crate::{Id, Pid, User};

/// One segment, with enough to tell it from a later one of the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub number: u64,
    creator: Pid,
    owner: User,
    /// When it was made, or its mode was last set, in seconds since 1970.
    changed: u64,
}

crate::message!(Segment { number, creator, owner, changed });

impl Segment {
    /// Every segment, each with whether a process has it attached.
    fn all() -> Vec<(Self, bool)> {
        let table = std::fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
        table.lines().filter_map(Self::parse).collect()
    }

    /// The columns are `key shmid perms size cpid lpid nattch uid gid cuid cgid atime dtime ctime`.
    fn parse(row: &str) -> Option<(Self, bool)> {
        let column = |index| row.split_ascii_whitespace().nth(index)?.parse::<u64>().ok();
        let owner = User { uid: column(7)? as u32, gid: column(8)? as u32 };
        let (number, creator, changed) = (column(1)?, column(4)? as Pid, column(13)?);
        Some((Self { number, creator, owner, changed }, column(6)? > 0))
    }

    /// The segments that `members` made. They are asked for only if there is a segment at all.
    pub fn made_by(members: impl FnOnce() -> Vec<Id>) -> Vec<Self> {
        let (all, mut made) = (Self::all(), Vec::new());
        let members = if all.is_empty() { Vec::new() } else { members() };
        for (segment, _) in all {
            if members.iter().any(|id| id.pid == segment.creator && segment.is_younger_than(*id)) {
                made.push(segment);
            }
        }
        made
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
        if Self::all().contains(&(self, false)) && remove() != 0 {
            as_user(self.owner, &mut || _ = remove());
        }
    }
}

#[cfg(test)]
mod tests {
    use procfs::{FromRead, SharedMemorySegments};

    use super::*;

    #[test]
    fn a_row_reads_as_in_procfs() {
        let table =
            "  key shmid perms size cpid lpid nattch uid gid cuid cgid atime dtime ctime rss swap
            -5     7   600   56   81   82      2  91  92   93   94   101   102   103   0    0
";
        let row = &SharedMemorySegments::from_read(table.as_bytes()).unwrap().0[0];
        let owner = User { uid: row.uid.into(), gid: row.gid.into() };
        let wanted = Segment { number: row.shmid, creator: row.cpid, owner, changed: row.ctime };
        assert_eq!(Vec::from_iter(table.lines().filter_map(Segment::parse)), [(wanted, true)]);
    }
}
