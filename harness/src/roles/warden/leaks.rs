//! Tells a process that stays from one that is on its way out, for the leak check and for each grace.
//!
//! A straggler has a fixed moment to leave. After that it stays once it sleeps, has had its
//! share of the processor, or keeps forking. So a loaded machine, on which a dying process can wait
//! long for a core, makes the check slower and not wrong.

use std::time::{Duration, Instant};

use super::keeper::Keeper;
use crate::base::{Error, scaled, text};
use crate::protocol::{KILL_LIMIT, Seen};
use crate::sys::{self, Pid, Proc, Work};

/// How long a process may outlast the body's cleanups.
const SETTLE: Duration = Duration::from_millis(500);
/// The hundredths of a second that one may then still run for.
const SHARE: u64 = 10;

/// What has outstayed its moment.
pub(super) struct Lingering {
    members: Vec<Proc>,
    /// Something is known to be alive, though a look may have missed it.
    certain: bool,
}

/// Waits until nothing is left but the child `spare`, or says what has leaked.
///
/// `commands` has the warden of each command, and how to name that command.
pub(super) fn find(
    keeper: &mut Keeper,
    spare: Option<Pid>,
    commands: &[(Pid, String)],
) -> Option<Error> {
    outwait(keeper, spare, SETTLE).map(|left| describe(&left.members, left.certain, commands))
}

/// Waits until nothing is left but the child `spare`, or until what is left has had its `moment`.
pub(super) fn outwait(
    keeper: &mut Keeper,
    spare: Option<Pid>,
    moment: Duration,
) -> Option<Lingering> {
    let settled = Instant::now() + scaled(moment);
    let patience = settled + scaled(KILL_LIMIT);
    let mut work = Work::default();
    while !keeper.is_empty(spare) {
        if keeper.pause(settled) {
            continue;
        }
        let mut members = keeper.members(spare);
        members.retain(|row| row.is_alive() || Some(row.parent) != spare);
        let (starved, forking) = (work.goes_on(&members, SHARE), work.keeps_forking());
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

fn describe(leaks: &[Proc], certain: bool, commands: &[(Pid, String)]) -> Error {
    if !certain {
        return Error::unproven(
            "something that the test started has not ended, and cannot be named",
        );
    }
    let count = text::count(leaks.len().max(1), "process");
    let mut origins: Vec<_> = leaks.iter().take(50).map(|leak| origin(leak, commands)).collect();
    origins.sort_unstable();
    origins.dedup();
    Error::violated(format!("the test leaked {count}, still running at its end"))
        .note("leaked", Seen::list(&Seen::all(leaks)))
        .note("left by", origins.join("\n"))
        .note("help", "own it with `start()`, wait for it, or declare `allow_leaks`")
}

/// The command that a process descends from. With no subreaper, only its session may show that.
fn origin<'a>(leak: &Proc, commands: &'a [(Pid, String)]) -> &'a str {
    let line = std::iter::successors(Some(leak.clone()), |row| sys::inspect(row.parent)).take(4096);
    let mut wardens = line.flat_map(|row| [row.parent, row.session]);
    let command = wardens.find_map(|pid| commands.iter().find(|(warden, _)| *warden == pid));
    match (command, sys::Backend::get()) {
        (Some((_, name)), _) => name,
        (None, sys::Backend::Exact) => "the test's own code, not through `s.command`",
        (None, sys::Backend::Portable) => "something that sampling cannot trace",
    }
}
