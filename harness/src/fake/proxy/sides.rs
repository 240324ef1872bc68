//! Which side of a partition each end of a connection is on, by who holds its socket.

use std::cell::OnceCell;
use std::time::{Duration, Instant};

use super::faults::Fired;
use crate::base::{Error, scaled};
use crate::process::command::Process;
use crate::scenario::Reporter;
use crate::sys::{self, Listeners, TcpTable};

/// How long a warden's message that its program has started may take.
const START_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Sides {
    pub(super) processes: [Vec<Process>; 2],
    pub(super) fired: Fired,
    pub(super) reporter: Reporter,
}

#[derive(Clone, Copy)]
pub(super) enum Crossing {
    Across,
    /// Both ends are on one side, or one is on neither.
    Within,
    NoServer,
    /// The caller had closed its socket before it could be seen.
    CallerGone,
    /// An end may belong to a process that hides its descriptors.
    Hidden,
}

#[derive(Clone, Copy)]
enum Place {
    Side(usize),
    Outside,
    Gone,
    Hidden,
}

/// The sockets that each side holds.
struct Holdings([Option<Listeners>; 2]);

impl Holdings {
    fn of(sides: &Sides) -> Self {
        let deadline = Instant::now() + scaled(START_LIMIT);
        let members = |process: &Process| loop {
            match process.members() {
                None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(1)),
                members => break members,
            }
        };
        let held = |side: &Vec<Process>| {
            Listeners::of(&side.iter().map(members).collect::<Option<Vec<_>>>()?.concat())
        };
        Self(sides.processes.each_ref().map(held))
    }

    fn place(&self, inodes: &[u64]) -> Place {
        match self.0.each_ref().map(|side| side.as_ref()?.has_any(inodes)) {
            _ if inodes.is_empty() => Place::Gone,
            [Some(true), _] => Place::Side(0),
            [_, Some(true)] => Place::Side(1),
            [Some(false), Some(false)] => Place::Outside,
            _ => Place::Hidden,
        }
    }
}

impl Sides {
    /// Judges connections by their clients' ports. They came to the port `proxy`, and go to `server`.
    pub(super) fn judge(&self, proxy: u16, server: u16) -> impl Fn(u16) -> Crossing {
        let (holdings, looks): (OnceCell<Holdings>, [OnceCell<_>; 3]) = Default::default();
        let place = move |local, remote| {
            // A caller may soon give up, and on a loaded machine reading the table takes longer.
            let glance = sys::loopback_socket(local, remote)
                .map(|inode| holdings.get_or_init(|| Holdings::of(self)).place(&[inode]));
            let mut places = looks.iter().map(|look| {
                let (table, holdings) = look.get_or_init(|| (TcpTable::read(), Holdings::of(self)));
                holdings.place(&table.sockets(local, remote))
            });
            // Neither the table nor a tree is read in one instant, so only a find counts the first time.
            let is_side = |place: &Place| matches!(place, Place::Side(_));
            let first = glance.filter(is_side).or_else(|| places.next().filter(is_side));
            let second =
                || places.next().filter(|it| matches!(it, Place::Side(_) | Place::Outside));
            first.or_else(second).or_else(|| places.next()).unwrap_or(Place::Gone)
        };
        move |client| match place(server, None) {
            Place::Gone => Crossing::NoServer,
            Place::Outside => Crossing::Within,
            callee => match (place(client, Some(proxy)), callee) {
                (Place::Side(one), Place::Side(other)) if one != other => Crossing::Across,
                (Place::Side(_), Place::Side(_)) | (Place::Outside, _) => Crossing::Within,
                (Place::Gone, _) => Crossing::CallerGone,
                _ => Crossing::Hidden,
            },
        }
    }

    /// Bytes are passing that the partition might have had to hold. That is said once.
    pub(super) fn report_unknown(&self, crossing: &mut Crossing) {
        let why = match std::mem::replace(crossing, Crossing::Within) {
            Crossing::CallerGone => "the caller had closed its socket before the proxy could look",
            _ => "a process of one side hides its descriptors, as a setuid program does",
        };
        let failure = Error::unproven("the partition cannot tell whether a connection crosses it");
        let help = "give each pair of programs a proxy of its own, and `blackhole()` those";
        if !self.reporter.is_closed() {
            self.reporter.add("unknown-caller", failure.note("why", why).note("help", help));
        }
    }
}
