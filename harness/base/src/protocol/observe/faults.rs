//! A set of disk faults: what the body asks for, and what the warden says has come of it.

use std::time::Duration;

use harness_sys::{self as sys, OsText, message};

use super::{Spool, SpoolReader};

/// Each comes with the number of its set.
#[derive(Debug)]
pub enum Order {
    /// Begin a set. The file for its notes comes with this.
    Begin,
    /// Put this in force, in place of any with the same number.
    Set(usize, FaultSpec),
    Heal,
    /// The test is ending, so no call of any set is slow or hung from now on.
    Release,
    /// Heal, write the last note, and forget the set.
    Finish,
}

message! { enum Order { Begin, Set(number, spec), Heal, Release, Finish } }

#[derive(Clone, Debug)]
pub struct FaultSpec {
    pub call: Call,
    pub path: OsText,
    pub harm: Harm,
    /// How many calls it lets through, and how many it then applies to.
    pub skip: usize,
    pub calls: usize,
}

message!(FaultSpec { call, path, harm, skip, calls });

/// In place of a number of `calls`.
pub const ALWAYS: usize = usize::MAX;

/// The system calls that a disk fault applies to. Each also goes by its name in lower case, such as `"write"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Call {
    /// Making a new name: `mkdir`, `link`, `symlink`, `mknod`, binding a Unix socket, or an `open` that
    /// creates its file.
    Create,
    /// `unlink` or `rmdir` of something that exists.
    Remove,
    /// `read`, `pread`, `readv` or `preadv` of a regular file, or copying from one with `sendfile`,
    /// `splice` or `copy_file_range`. It also fits a file that was opened before the fault.
    ///
    /// A load from a memory map is no call, and cannot fail. So if a program has such a file mapped while
    /// the fault is in force, the report is `Unproven` with the reason `blind-spot`.
    ///
    /// Until the fault is used up or healed, every system call of the observed commands stops for the
    /// harness. To begin that, each of their threads is interrupted once, as by SIGSTOP and SIGCONT, so
    /// an `epoll_wait` may return EINTR.
    Read,
    /// Opening a file or a folder, whether or not that creates it.
    Open,
    /// Any call that puts data or space into a file, such as `write`, `pwritev`, `copy_file_range` or
    /// `fallocate`. A store to a memory map is no call, and cannot fail.
    Write,
    /// `fsync`, `fdatasync` or `msync`, or a `syncfs` of the file system that the path is on. `sync` has
    /// no result, so it can only be slow or hung. A write to a file that was opened with `O_SYNC` or
    /// `O_DSYNC` is a [`Write`](Self::Write).
    Sync,
    /// A rename from the path or to it.
    Rename,
}

message! { enum Call { Create, Remove, Read, Open, Write, Sync, Rename } }

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    Errno(i32),
    /// Write no more than so many bytes.
    Short(u64),
    Delay(Duration),
    Hang,
}

message! { enum Harm { Errno(errno), Short(number), Delay(time), Hang } }

impl Harm {
    /// Whether it makes the call wait.
    pub fn is_hold(self) -> bool {
        matches!(self, Self::Delay(_) | Self::Hang)
    }
}

#[derive(Debug)]
pub enum Note {
    /// The fault with this number has had an effect. One that lasts says so only once.
    Fired(usize),
    /// The same, during the teardown.
    FiredLate(usize),
    /// A read may have got past the fault with this number, for this reason.
    Blind(usize, String),
    End,
}

message! { enum Note { Fired(fault), FiredLate(fault), Blind(fault, text), End } }

impl Note {
    pub fn write(&self, spool: &mut Spool) {
        spool.push(0, 0, &sys::encode(self));
    }

    pub fn read(reader: &mut SpoolReader) -> Option<Self> {
        sys::decode(&reader.next()?.payload)
    }
}
