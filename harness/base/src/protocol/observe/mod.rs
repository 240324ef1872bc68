//! What the body asks of the test's warden about observed commands, and what it gets back.
//!
//! The answers are too long for the link, and the warden must never wait for the body. So each
//! journal and recording is a nameless file, which the warden appends to and the body reads.

mod data;
pub mod journal;
pub mod recording;
mod spool;

use std::net::SocketAddr;

use harness_sys::{OsText, message};

pub use data::Data;
pub use spool::{Spool, SpoolReader};

/// Each comes with the number of its journal or recording.
#[derive(Debug)]
pub enum ToObserver {
    /// Begin a journal. Its file comes with this.
    Journal,
    Rule(Rule),
    /// Put this in force, in place of any with the same number.
    Fault(usize, FaultSpec),
    Heal,
    /// Begin a recording, with the folder as it is now. Its file comes with this.
    Record(recording::Request),
    /// Write the last record, and forget it.
    Finish,
}

message! {
    enum ToObserver {
        Journal, Rule(rule), Fault(number, spec), Heal, Record(request), Finish,
    }
}

#[derive(Clone, Debug)]
pub enum Rule {
    DenyReads(OsText),
    DenyWrites(OsText),
    WritesOnly(Vec<OsText>),
    ConnectsOnly(Vec<Allowed>),
}

message! { enum Rule { DenyReads(path), DenyWrites(path), WritesOnly(list), ConnectsOnly(list) } }

#[derive(Clone, Debug)]
pub enum Allowed {
    /// On any loopback address.
    Port(u16),
    Internet(SocketAddr),
    /// A Unix socket, or a folder of them.
    Path(OsText),
}

message! { enum Allowed { Port(port), Internet(addr), Path(path) } }

#[derive(Clone, Debug)]
pub struct FaultSpec {
    pub call: Faulted,
    pub path: OsText,
    pub harm: Harm,
    /// How many calls it lets through, and how many it then applies to.
    pub skip: usize,
    pub calls: usize,
}

message!(FaultSpec { call, path, harm, skip, calls });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Faulted {
    Open,
    Write,
    Sync,
    Rename,
}

message! { enum Faulted { Open, Write, Sync, Rename } }

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    Errno(i32),
    /// Write no more than so many bytes.
    Short(u64),
}

message! { enum Harm { Errno(errno), Short(number) } }
