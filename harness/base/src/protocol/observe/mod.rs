//! What the body asks of the test's warden about observed commands, and what it gets back.
//!
//! The answers are too long for the link, and the warden must never wait for the body. So each
//! journal and recording is a nameless file, which the warden appends to and the body reads.

#[cfg(feature = "clock")]
pub mod clock;
mod data;
#[cfg(feature = "disk")]
pub mod disk;
pub mod fault_names;
pub mod faults;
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
    Faults(faults::Order),
    #[cfg(feature = "disk")]
    Disk(disk::ToDisk),
    #[cfg(feature = "clock")]
    Clock(clock::ToClock),
    /// Begin a recording, with the folder as it is now. Its file comes with this.
    Record(recording::Request),
    Cue(recording::Cue),
    /// Write the last record, and forget it.
    Finish,
}

message! {
    enum ToObserver {
        Journal, Rule(rule), Faults(order), #[cfg(feature = "disk")] Disk(message), Record(request),
        #[cfg(feature = "clock")] Clock(message), Cue(cue), Finish,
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
