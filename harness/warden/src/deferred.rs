//! Runs a command that the test has deferred to its warden.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use harness_base::protocol::{DeferredCommand, GRACE, ProgramSpec};
use harness_base::{Error, Tail, scaled, text};
use harness_sys as sys;

use super::reaper::Reaper;

/// How much of the end of its output a failure shows.
const QUOTED: usize = 2000;

/// Returns its failure. Nothing that it has started is left.
pub(super) fn run(reaper: &mut Reaper, command: DeferredCommand) -> Option<Error> {
    let DeferredCommand { program, limit, line, place } = command;
    let mut output = Tail::new(QUOTED);
    let status = until_exit(reaper, &program, Instant::now() + limit, &mut output);
    let survivors = reaper.sweep(None, program.stop_signal, scaled(GRACE));
    let failure = match status {
        _ if !survivors.is_empty() => Error::unproven("left a process that survived SIGKILL"),
        Ok(Some(0)) => return None,
        Ok(Some(status)) => Error::violated(text::ending(status)),
        Ok(None) => Error::timed_out(format!("did not end within {}", text::duration(limit))),
        Err(error) => Error::unproven(format!("cannot be run: {error}")),
    };
    let output = text::whole_lines(output.bytes(), output.is_truncated());
    let failure = failure.context("a deferred command").note("command", line);
    Some(failure.note("output", output).at_place(place))
}

/// Its wait status, or `None` at the deadline.
fn until_exit(
    reaper: &mut Reaper,
    program: &ProgramSpec,
    deadline: Instant,
    output: &mut Tail,
) -> io::Result<Option<i32>> {
    // Our own copy of the writer keeps the pipe from ending, so it is readable only with output.
    let (reader, writer) = io::pipe()?;
    let (stdout, stderr) = (writer.try_clone()?.into(), writer.try_clone()?.into());
    let pid = program.spawn([File::open("/dev/null")?.into(), stdout, stderr])?;
    reaper.watch(pid);
    loop {
        reaper.reap();
        if sys::is_readable(reader.as_fd()) {
            output.read(reader.as_fd())?;
        }
        match reaper.status(pid) {
            None if Instant::now() < deadline => reaper.wait(&[reader.as_fd()], Some(deadline)),
            status => return Ok(status.map(|(status, _)| status)),
        }
    }
}
