//! Tells a process that stays from one that is on its way out, for the leak check and for each grace.
//!
//! A straggler has a fixed moment to leave. After that it stays once it sleeps, has had its
//! share of the processor, or keeps forking. So a loaded machine, on which a dying process can wait
//! long for a core, makes the check slower and not wrong.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::keeper::{KILL_LIMIT, Keeper};
use super::protocol::Seen;
use crate::error::Error;
use crate::settings::scaled;
use crate::sys::{Pid, Proc};
use crate::text;

/// How long a process may outlast the body's cleanups.
const SETTLE: Duration = Duration::from_millis(500);
/// The hundredths of a second that one may then still run for.
const SHARE: u64 = 10;
/// How many new processes show that something keeps forking, though no look may catch it alive.
const FORKS: usize = 5;

/// What has outstayed its moment.
pub(super) struct Lingering {
    members: Vec<Proc>,
    /// Something is known to be alive, though a look may have missed it.
    certain: bool,
}

/// Waits until nothing is left but the child `spare`, or says what has leaked.
pub(super) fn find(keeper: &mut Keeper, spare: Option<Pid>) -> Option<Error> {
    outwait(keeper, spare, SETTLE).map(|left| describe(&left.members, left.certain))
}

/// Waits until nothing is left but the child `spare`, or until what is left has had its `moment`.
pub(super) fn outwait(
    keeper: &mut Keeper,
    spare: Option<Pid>,
    moment: Duration,
) -> Option<Lingering> {
    let settled = Instant::now() + scaled(moment);
    let patience = settled + scaled(KILL_LIMIT);
    // For each straggler, how long it had run when it was first seen at work.
    let mut seen = HashMap::new();
    let mut at_first = None;
    while !keeper.is_empty(spare) {
        if keeper.pause(settled) {
            continue;
        }
        let mut members = keeper.members(spare);
        members.retain(|row| row.is_alive() || Some(row.parent) != spare);
        let mut starved = false;
        for row in &members {
            let first: &mut Option<u64> = seen.entry(row.id).or_default();
            starved |= row.busy.is_some_and(|ticks| ticks < *first.get_or_insert(ticks) + SHARE);
        }
        let forking = seen.len() >= *at_first.get_or_insert(seen.len()) + FORKS;
        // A starved warden may have yet to pass a signal down, but it is never itself left over.
        members.retain(|row| !row.is_warden());
        let alive = members.iter().any(Proc::is_alive);
        if forking || (alive && !starved) || !keeper.pause(patience) {
            members.retain(|row| row.is_alive() || !alive);
            return Some(Lingering { members, certain: alive || forking });
        }
    }
    None
}

fn describe(leaks: &[Proc], certain: bool) -> Error {
    if !certain {
        return Error::unproven(
            "something that the test started has not ended, and cannot be named",
        );
    }
    let count = text::count(leaks.len().max(1), "process");
    Error::violated(format!("the test leaked {count}, still running at its end"))
        .note("leaked", Seen::list(&Seen::all(leaks)))
        .note("help", "own it with `start()`, wait for it, or declare `allow_leaks`")
}
