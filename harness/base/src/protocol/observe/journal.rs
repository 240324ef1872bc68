//! The records of a journal of effects.

use std::ffi::OsString;
use std::fmt;

use harness_sys::{self as sys, Pid, message};

use super::{Spool, SpoolReader};
use crate::protocol::wire;

pub const MAX_ENTRIES: usize = 500_000;
pub const MAX_BYTES: usize = 64 << 20;
/// In place of an `errno`: the process was killed in the middle of the call.
pub const UNFINISHED: i32 = -1;

const NOTE: u8 = u8::MAX;

/// What an [`Effect`](../effects/struct.Effect.html) is. It displays as a word, such as `write`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// Opening a file or a folder for reading.
    Read,
    /// Changing a file's contents or length, mapping it to do so, or failing to open it for that.
    Write,
    /// Making a file, a folder or a link.
    Create,
    /// Moving a file or a folder.
    Rename,
    /// Removing a file or a folder.
    Remove,
    /// Changing permissions.
    Mode,
    /// Changing an owner, times or an extended attribute.
    Attributes,
    /// Waiting until a file or a folder is on the disk.
    Sync,
    /// Connecting to an address, or sending a datagram to one.
    Connect,
    /// Binding a socket to an address.
    Bind,
}

impl Kind {
    const ALL: [Self; 10] = {
        use Kind::*;
        [Read, Write, Create, Rename, Remove, Mode, Attributes, Sync, Connect, Bind]
    };
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What a call does, and to what.
#[derive(Clone, Debug)]
pub struct Action {
    pub kind: Kind,
    /// A path, or an address in words. For a rename, the new path.
    pub target: OsString,
    /// The old path of a rename or a hard link, and otherwise empty.
    pub source: OsString,
    pub remark: Remark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remark {
    None,
    /// Plumbing, which the stable evidence leaves out.
    Noise,
    /// A rename onto something that was there.
    Replaces,
    /// A rename that exchanges the two.
    Swaps,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub at: u64,
    pub pid: Pid,
    pub image: u32,
    pub action: Action,
    /// 0 for success.
    pub errno: i32,
}

/// A program as a process has executed it.
#[derive(Clone, Debug)]
pub struct Image {
    pub number: u32,
    /// The one that the process had before, or 0.
    pub parent: u32,
    pub name: String,
    /// A shell's flags, such as `-ec`, and the script that it was given.
    pub script: Option<(String, String)>,
}

message!(Image { number, parent, name, script });

#[derive(Debug)]
pub enum Note {
    Image(Image),
    /// The next entry breaks the rule with this number, and was prevented or not.
    Forbidden {
        rule: usize,
        was_prevented: bool,
    },
    /// This image did what the words say, which hides effects.
    Blind(u32, String),
    Full,
    End,
}

message! {
    enum Note {
        Image(image), Forbidden { rule, was_prevented }, Blind(number, text), Full, End,
    }
}

pub enum Record {
    Entry(Entry),
    Note(Note),
}

/// Entries are many, and the warden tells repeats by their bytes, so they have a compact form of their own.
impl Entry {
    /// All but its time.
    pub fn identity(&self) -> Vec<u8> {
        let Action { kind, target, source, remark } = &self.action;
        let numbers = [self.pid, self.errno, self.image as i32, *kind as i32, *remark as i32];
        [numbers.map(i32::to_le_bytes).as_flattened(), &wire::join([target, source])].concat()
    }

    fn decode(payload: &[u8]) -> Option<Self> {
        let (at, rest) = payload.split_first_chunk()?;
        let (numbers, words) = rest.split_at_checked(20)?;
        let number = |index: usize| i32::from_le_bytes(numbers.as_chunks().0[index]);
        let mut words = wire::split(words);
        let action = Action {
            kind: *Kind::ALL.get(number(3) as usize)?,
            target: words.next()?.into(),
            source: words.next()?.into(),
            remark: *[Remark::None, Remark::Noise, Remark::Replaces, Remark::Swaps]
                .get(number(4) as usize)?,
        };
        Some(Self {
            at: u64::from_le_bytes(*at),
            pid: number(0),
            image: number(2) as u32,
            action,
            errno: number(1),
        })
    }
}

impl Spool {
    /// Adds the entry that has this [identity](Entry::identity).
    pub fn push_entry(&mut self, identity: &[u8]) {
        self.push(0, 0, &[&sys::now().to_le_bytes(), identity].concat());
    }

    pub fn push_note(&mut self, note: &Note) {
        self.push(NOTE, 0, &sys::encode(note));
    }
}

impl SpoolReader {
    pub fn next_record(&mut self) -> Option<Record> {
        let frame = self.next()?;
        match frame.kind {
            NOTE => sys::decode(&frame.payload).map(Record::Note),
            _ => Entry::decode(&frame.payload).map(Record::Entry),
        }
    }
}
