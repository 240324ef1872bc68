//! What the body asks of a disk, which the test's warden keeps, and what it is told.

use harness_sys::{self as sys, OsText, Pid, message};

use super::{Spool, SpoolReader};

/// The unit in which a disk's space is handed out.
pub const BLOCK: u64 = 4096;
/// How many of one cut's losses are put into words.
pub const MAX_LOSSES: usize = 100;

#[derive(Debug)]
pub enum ToDisk {
    /// Begin one, for the folder at this real path. The file for its notes comes with this.
    Begin(OsText),
    Capacity(u64),
    /// For every disk, whatever the number: a program is about to start on none, so what the folder has
    /// by now is not its work.
    Accept,
    /// For every disk: the test itself is about to change what is at this real path.
    OwnWrite(OsText),
    /// The first half of a power cut.
    Kill(Vec<Bystander>),
    /// The second half, once the programs are gone. With a seed, some of what is unsynced is kept.
    RollBack(Option<u64>),
    /// Write the last note, and forget it.
    Finish,
}

message! {
    enum ToDisk {
        Begin(folder), Capacity(bytes), Accept, OwnWrite(path), Kill(list), RollBack(seed), Finish,
    }
}

/// A command that runs during a cut, and is not on that disk.
#[derive(Debug)]
pub struct Bystander {
    pub label: String,
    pub processes: Vec<Pid>,
    /// The test has started it without waiting for its end, and on no disk at all.
    pub is_suspect: bool,
}

message!(Bystander { label, processes, is_suspect });

#[derive(Debug)]
pub enum DiskNote {
    /// A program has run on it.
    Used,
    /// One has tried to change the folder.
    Touched,
    /// A call has met the capacity with this number, from 0.
    Full(usize),
    /// What a cut has lost, and how many more things.
    Lost(Vec<String>, usize),
    /// The words say what it cannot follow. It keeps track of nothing from then on.
    Blind(String),
    /// The same for a limit that has been passed.
    TooLarge(String),
    End,
}

message! {
    enum DiskNote { Used, Touched, Full(number), Lost(list, more), Blind(text), TooLarge(text), End }
}

impl Spool {
    pub fn push_disk_note(&mut self, note: &DiskNote) {
        self.push(0, 0, &sys::encode(note));
    }
}

impl SpoolReader {
    pub fn next_disk_note(&mut self) -> Option<DiskNote> {
        sys::decode(&self.next()?.payload)
    }
}
