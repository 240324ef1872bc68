//! The leak check: what is still running at the end of a test, and who started it.

use std::time::Duration;

use harness_base::protocol::ProcessLabel;
use harness_base::{Error, sort, text};
use harness_sys::{self as sys, Pid, Proc};

use super::reaper::Reaper;

/// How long a process may outlast the body's cleanups.
const SETTLE: Duration = Duration::from_millis(500);

/// Waits until nothing is left but the child `except`, or says what has leaked.
///
/// `commands` has the warden of each command, and how to name that command.
pub(super) fn find(
    reaper: &mut Reaper,
    except: Option<Pid>,
    commands: &[(Pid, String)],
) -> Option<Error> {
    reaper
        .wait_until_empty(except, SETTLE)
        .map(|left| describe(&left.members, left.certain, commands))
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
