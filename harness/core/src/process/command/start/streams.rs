//! A start's stdin, stdout and stderr: making them, and reading the last two.

use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use harness_base::{Error, Result, runtime};
use harness_sys as sys;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::io::unix::{AsyncFd, AsyncFdReadyGuard};
use tokio::net::unix::pipe;

use super::input::{self, Input, Stdin};
use crate::process::command::logs::bytes::MAX_READS;
use crate::process::command::tty::Tty;
use crate::process::command::{Command, Launch, Stdout};

/// Enough reads to empty the largest pipe that a user may make, or a terminal.
const READS_TO_EMPTY: usize = 17;

type Reader = Option<Arc<AsyncFd<OwnedFd>>>;
/// Our ends of stdout and stderr, which never block. A stderr that goes where stdout does has none,
/// and nor has a stdout that goes elsewhere.
pub(crate) type Readers = [Reader; 2];

pub(crate) struct Streams {
    pub(crate) theirs: [OwnedFd; 3],
    /// Our end, if the test is to write to it.
    pub(crate) stdin: Option<pipe::Sender>,
    /// The command has its whole input.
    pub(crate) is_given: bool,
    pub(crate) readers: Readers,
    pub(crate) tty: Option<Tty>,
}

impl Command {
    pub(crate) fn cannot_start(&self, error: &io::Error) -> Error {
        Error::internal(format!("cannot start `{}`: {error}", self.name))
    }
}

impl Streams {
    /// `stays` is for a program that the test may write to later.
    pub(crate) fn open(command: &Command, input: Input, stays: bool) -> Result<Self, Error> {
        let file = match &input {
            Some(Stdin::File(path)) => Some(input::open(path).map_err(|error| {
                let (name, path) = (&command.name, path.display());
                Error::unproven(format!("cannot run `{name}` with {path} as its stdin: {error}"))
            })?),
            _ => None,
        };
        let elsewhere = command.open_stdout_elsewhere()?;
        Self::make(command, input, file, elsewhere, stays).map_err(|it| command.cannot_start(&it))
    }

    fn make(
        command: &Command,
        input: Input,
        file: Option<File>,
        elsewhere: Option<OwnedFd>,
        stays: bool,
    ) -> io::Result<Self> {
        let (_core, is_given) = (runtime::core().enter(), input.is_some());
        let is_guarded = !command.output_rules.is_empty();
        let opened =
            command.terminal.as_ref().map(|spec| Tty::open(spec, is_guarded)).transpose()?;
        let (tty, terminal_ends) = opened.unzip();
        let (stderr, their_stderr) = terminal_ends.map_or_else(output_pipe, Ok)?;
        let is_merged = command.stdout == Stdout::Usual && (tty.is_some() || command.merges_stderr);
        let (stdout, stderr, their_stdout) = match elsewhere {
            Some(theirs) => (None, Some(stderr), theirs),
            None if is_merged => (Some(stderr), None, their_stderr.try_clone()?),
            None => output_pipe().map(|(ours, theirs)| (Some(ours), Some(stderr), theirs))?,
        };
        let is_piped = file.is_none() && (is_given || stays);
        let (stdin, their_stdin) = match (file, input) {
            (Some(file), _) => (None, file.into()),
            (None, Some(Stdin::Bytes(bytes))) => {
                let (mut ours, theirs) = input_pipe()?;
                // A program is free to leave its input unread.
                runtime::spawn(async move { _ = input::write_all(&mut ours, &bytes).await });
                (None, theirs)
            }
            _ if tty.is_some() => (None, their_stderr.try_clone()?),
            _ if stays => input_pipe().map(|(ours, theirs)| (Some(ours), theirs))?,
            _ => (None, File::open("/dev/null")?.into()),
        };
        // A program that opens `/dev/stderr` or its terminal opens these anew, which takes their owner.
        if let Some(user) = command.user {
            let own_stdin = is_piped.then_some(&their_stdin);
            // Any other may be `/dev/null`, which is not ours to give.
            let own_stdout = stdout.is_some().then_some(&their_stdout);
            for end in [own_stdin, own_stdout, Some(&their_stderr)].into_iter().flatten() {
                let _ = std::os::unix::fs::fchown(end, Some(user.uid), None);
            }
        }
        let register = |fd| sys::readable(fd).map(Arc::new);
        let readers = [stdout.map(register).transpose()?, stderr.map(register).transpose()?];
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

/// Waits until one of the `open` streams has something, and returns its index and its readiness.
/// Log files give no such sign, so with a `pause` for them, stderr has its turn after that at the latest.
pub(crate) async fn until_readable(
    readers: &Readers,
    open: [bool; 2],
    pause: Option<Duration>,
) -> (usize, Option<AsyncFdReadyGuard<'_, OwnedFd>>) {
    let mut timer = pause.map(runtime::Timer::new);
    poll_fn(|context| {
        for (index, reader) in readers.iter().enumerate() {
            if let Some(reader) = reader
                && open[index]
                && let Poll::Ready(ready) = reader.poll_read_ready(context)
            {
                return Poll::Ready((index, ready.ok()));
            }
        }
        match timer.as_mut().is_some_and(|timer| timer.has_run_out(context)) {
            true => Poll::Ready((1, None)),
            false => Poll::Pending,
        }
    })
    .await
}

impl Launch {
    /// Takes what the streams hold now, on any thread. It is bounded, since a writer may go on.
    pub(crate) fn read_now(&self) {
        self.read(0, READS_TO_EMPTY);
        // A timeout must not wait for the backlog of a program that has been given up.
        if !self.command.log_files.is_empty() && !self.state().exits.given_up {
            self.state.update(|state| {
                (0..MAX_READS).all(|_| state.output.read_log_files());
                state.output.end_round();
                self.copy_logs(&mut state.output, false);
            });
            self.report_output();
        }
    }

    /// Takes the unfinished last lines, once nothing is left to finish them.
    pub(crate) fn read_last(&self) {
        self.state().output.finish();
        self.copy_logs(&mut self.state().output, false);
        self.close_log_files();
        self.report_denied();
    }

    /// Reads both streams in turn, `first` first, up to `rounds` times; true if there may be more.
    pub(crate) fn read(&self, first: usize, rounds: usize) -> bool {
        let more = self.state.update(|state| {
            let more = (0..rounds).all(|_| {
                let more = state.output.read(first)
                    | state.output.read(1 - first)
                    | state.output.read_log_files();
                if self.kind.is_process() {
                    state.output.end_round();
                }
                more
            });
            self.copy_logs(&mut state.output, more);
            more
        });
        self.report_output();
        more
    }

    /// Acts on what the output that has just been read has shown.
    pub(crate) fn report_output(&self) {
        self.report_denied();
        self.report_overload();
        self.note_panic();
    }
}
