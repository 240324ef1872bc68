//! Tells a process that stays from one that is exiting, for the leak check and each grace period.
//!
//! After the grace period, a process counts as staying once all its threads sleep, it has used some
//! more CPU time, or it keeps forking. So a loaded machine, on which an exiting process can wait long
//! for a core, makes the check slower but not wrong.

use std::time::{Duration, Instant};

use harness_base::protocol::{KILL_LIMIT, ProcessLabel};
use harness_base::{Error, scaled, sort, text};
use harness_sys::{self as sys, Activity, Pid, Proc};

use super::reaper::Reaper;

/// How long a process may outlast the body's cleanups.
const SETTLE: Duration = Duration::from_millis(500);
/// The CPU time, in 10 ms ticks, that a process may use after the grace period.
const EXTRA_CPU_TICKS: u64 = 10;

/// The processes that are still alive after a grace period.
pub(super) struct Lingering {
    members: Vec<Proc>,
    /// Something is known to be alive, though a scan may have missed it.
    certain: bool,
}

/// Waits until nothing is left but the child `except`, or says what has leaked.
///
/// `commands` has the warden of each command, and how to name that command.
pub(super) fn find(
    reaper: &mut Reaper,
    except: Option<Pid>,
    commands: &[(Pid, String)],
) -> Option<Error> {
    wait_until_empty(reaper, except, SETTLE)
        .map(|left| describe(&left.members, left.certain, commands))
}

/// Waits until nothing is left but the child `except`, or returns what is alive after `grace`.
pub(super) fn wait_until_empty(
    reaper: &mut Reaper,
    except: Option<Pid>,
    grace: Duration,
) -> Option<Lingering> {
    let settled = Instant::now() + scaled(grace);
    let give_up_at = settled + scaled(KILL_LIMIT);
    let mut work = Activity::default();
    while !reaper.is_empty(except) {
        if reaper.pause(settled) {
            continue;
        }
        let mut members = sys::scan_for_work(|| reaper.members(except));
        members.retain(|row| row.is_alive() || Some(row.parent) != except);
        let (starved, forking) = (work.goes_on(&members, EXTRA_CPU_TICKS), work.keeps_forking());
        // A starved warden may have yet to pass a signal down, but it is never itself left over.
        members.retain(|row| !row.is_warden());
        // One may have ended while its threads were being looked at.
        members.retain(|row| row.threads <= 1 || row.id.is_alive());
        let alive = members.iter().any(Proc::is_alive);
        if forking || (alive && !starved) || !reaper.pause(give_up_at) {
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
    sort::ascending(&mut origins);
    origins.dedup();
    Error::violated(format!("the test leaked {count}, still running at its end"))
        .note("leaked", ProcessLabel::list(&ProcessLabel::all(leaks)))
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
