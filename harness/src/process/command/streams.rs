//! A start's stdin, stdout and stderr: making them, and reading the last two.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::io::AsyncWriteExt;
use tokio::io::unix::{AsyncFd, AsyncFdReadyGuard};
use tokio::net::unix::pipe;

use super::input::{self, Input, Stdin};
use super::launch::LaunchState;
use super::tty::Tty;
use super::{Command, Launch};
use crate::base::{Error, Result, runtime};
use crate::sys;

/// Enough reads to empty the largest pipe that a user may make, or a terminal.
const READS_TO_EMPTY: usize = 17;

type Reader = Option<Arc<AsyncFd<OwnedFd>>>;
/// Our ends of stdout and stderr, which never block. A stderr that goes where stdout does has none.
pub(super) type Readers = [Reader; 2];

pub(super) struct Streams {
    pub(super) theirs: [OwnedFd; 3],
    /// Our end, if the test is to write to it.
    pub(super) stdin: Option<pipe::Sender>,
    /// The command has its whole input.
    pub(super) is_given: bool,
    pub(super) readers: Readers,
    pub(super) tty: Option<Tty>,
}

impl Command {
    pub(super) fn cannot_start(&self, error: &io::Error) -> Error {
        Error::internal(format!("cannot start `{}`: {error}", self.name))
    }
}

impl Streams {
    /// `stays` is for a program that the test may write to later.
    pub(super) fn open(command: &Command, input: Input, stays: bool) -> Result<Self, Error> {
        let file = match &input {
            Some(Stdin::File(path)) => Some(input::open(path).map_err(|error| {
                let (name, path) = (&command.name, path.display());
                Error::unproven(format!("cannot run `{name}` with {path} as its stdin: {error}"))
            })?),
            _ => None,
        };
        Self::make(command, input, file, stays).map_err(|error| command.cannot_start(&error))
    }

    fn make(command: &Command, input: Input, file: Option<File>, stays: bool) -> io::Result<Self> {
        let (_core, is_given) = (runtime::core().enter(), input.is_some());
        let opened = command.terminal.as_ref().map(Tty::open).transpose()?;
        let (tty, terminal_ends) = opened.unzip();
        let (stdout, their_stdout) = terminal_ends.map_or_else(output_pipe, Ok)?;
        let (stderr, their_stderr) = match tty.is_some() || command.merges_stderr {
            true => (None, their_stdout.try_clone()?),
            false => output_pipe().map(|(ours, theirs)| (Some(ours), theirs))?,
        };
        let (stdin, their_stdin) = match (file, input) {
            (Some(file), _) => (None, file.into()),
            (None, Some(Stdin::Bytes(bytes))) => {
                let (mut ours, theirs) = input_pipe()?;
                // A program is free to leave its input unread.
                tokio::spawn(async move { ours.write_all(&bytes).await });
                (None, theirs)
            }
            _ if tty.is_some() => (None, their_stdout.try_clone()?),
            _ if stays => input_pipe().map(|(ours, theirs)| (Some(ours), theirs))?,
            _ => (None, File::open("/dev/null")?.into()),
        };
        let register = |fd| sys::readable(fd).map(Arc::new);
        let readers = [Some(register(stdout)?), stderr.map(register).transpose()?];
        Ok(Self {
            theirs: [their_stdin, their_stdout, their_stderr],
            stdin,
            is_given,
            readers,
            tty,
        })
    }
}

fn input_pipe() -> io::Result<(pipe::Sender, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((pipe::Sender::from_owned_fd(writer.into())?, reader.into()))
}

fn output_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok((reader.into(), writer.into()))
}

pub(super) async fn readable(reader: &Reader) -> Option<AsyncFdReadyGuard<'_, OwnedFd>> {
    reader.as_ref()?.readable().await.ok()
}

impl Launch {
    /// Takes what the streams hold now, on any thread. It is bounded, since a writer may go on.
    pub(super) fn read_now(&self) {
        self.read(0, READS_TO_EMPTY);
    }

    /// Reads both streams in turn, `first` first, up to `rounds` times; true if there may be more.
    pub(super) fn read(&self, first: usize, rounds: usize) -> bool {
        self.state.update(|state| {
            (0..rounds).all(|_| {
                let more = state.read(first) | state.read(1 - first);
                if self.number > 0 {
                    state.transcript.end_round(state.streams.each_ref().map(|it| it.tail.total()));
                }
                more
            })
        })
    }
}

impl LaunchState {
    /// Reads one stream once; true if there may be more.
    fn read(&mut self, index: usize) -> bool {
        let stream = &mut self.streams[index];
        let Some(reader) = self.readers[index].as_ref().filter(|_| !stream.closed) else {
            return false;
        };
        let before = stream.tail.total();
        let more = stream.read(reader.as_fd());
        if stream.tail.total() == before {
            return more;
        }
        // Only where stderr goes is scanned as it comes, which keeps a flood of data on stdout quick.
        if index == 1 || self.readers[1].is_none() {
            stream.crash_text();
        }
        self.tty.iter_mut().for_each(|tty| tty.show(stream.tail.since(before).1));
        let (last, turn) = &mut self.turn;
        if last.replace(index) != Some(index) {
            *turn += 1;
            stream.lines.begin_turn(before, *turn);
        }
        more
    }
}
