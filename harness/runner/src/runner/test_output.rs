//! Passes a test's output on to libtest, less its secrets and whatever a terminal would act on.

use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::LazyLock;

use harness_base::{Secrets, Tail, text};
use harness_sys::{self as sys, FileId};

/// How much of each stream is kept, where it is shown only at the end.
const LIMIT: usize = 1 << 20;
/// How long an escape sequence that has no end yet may get.
const LONGEST_ESCAPE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// libtest captures it.
    Captured,
    /// It is shown as it comes.
    Live,
    /// nextest captures it. Nobody is watching, so it can wait until every secret is known.
    Held,
}

fn mode() -> Mode {
    static MODE: LazyLock<Mode> = LazyLock::new(|| {
        let uncaptured = std::env::args_os().any(|it| it == "--nocapture" || it == "--no-capture")
            || std::env::var_os("RUST_TEST_NOCAPTURE").is_some_and(|value| value != "0");
        // With its own `--no-capture`, nextest hands us its stdout.
        let is_watched = || {
            let parents = sys::open_file(nix::unistd::getppid().as_raw(), 1);
            io::stdout().is_terminal() || parents.is_some() && parents == own_stream(1)
        };
        match uncaptured {
            false => Mode::Captured,
            true if std::env::var_os("NEXTEST").is_some() && !is_watched() => Mode::Held,
            true => Mode::Live,
        }
    });
    *MODE
}

/// Whether what is printed stays unseen until the test is over, and is lost if it is interrupted.
#[cfg(feature = "chaos")]
pub(super) fn is_captured() -> bool {
    mode() == Mode::Captured
}

fn own_stream(number: i32) -> Option<FileId> {
    sys::open_file(std::process::id() as sys::Pid, number)
}

#[derive(Default)]
pub(crate) struct TestOutput {
    streams: Vec<OutputStream>,
    /// Where output is held, this brings the signal with which nextest ends a test.
    ended: Option<(PipeReader, PipeWriter)>,
    pub(crate) secrets: Secrets,
}

struct OutputStream {
    pipe: Option<PipeReader>,
    is_stderr: bool,
    tail: Tail,
    /// How much has been passed on.
    shown: u64,
}

impl TestOutput {
    /// Also returns the test's stdout and stderr. They are one pipe, and so keep their order,
    /// unless they have different places to go.
    pub(crate) fn open() -> io::Result<(Self, [PipeWriter; 2])> {
        let mut output = Self::default();
        let mut add = |is_stderr| {
            let (pipe, writer) = io::pipe()?;
            let stream =
                OutputStream { pipe: Some(pipe), is_stderr, tail: Tail::new(LIMIT), shown: 0 };
            output.streams.push(stream);
            io::Result::Ok(writer)
        };
        let stdout = add(false)?;
        let is_one =
            mode() == Mode::Captured || own_stream(1).is_some_and(|it| Some(it) == own_stream(2));
        let stderr = if is_one { stdout.try_clone()? } else { add(true)? };
        if mode() == Mode::Held {
            let (_, writer) = output.ended.insert(io::pipe()?);
            ENDING.into_iter().try_for_each(|it| sys::forward_signal(it, writer.as_fd()))?;
        }
        Ok((output, [stdout, stderr]))
    }

    /// Reads what comes, until there is something to show or `link` can be read.
    pub(crate) fn wait(&mut self, link: BorrowedFd<'_>) {
        let pipes = self.streams.iter().flat_map(|stream| &stream.pipe);
        let pipes = pipes.chain(self.ended.iter().map(|(signals, _)| signals)).map(AsFd::as_fd);
        sys::wait_readable(&pipes.chain([link]).collect::<Vec<_>>(), None);
        for stream in &mut self.streams {
            stream.read();
        }
    }

    /// Shows what may be shown by now. Call it only when `secrets` is up to date.
    pub(crate) fn pass_on(&mut self) {
        let mut signal = [0];
        if let Some((signals, _)) = &mut self.ended
            && sys::is_readable(signals.as_fd())
            && signals.read_exact(&mut signal).is_ok()
        {
            self.finish();
            sys::die_by(signal[0].into());
        } else if mode() == Mode::Live {
            self.streams.iter_mut().for_each(|stream| stream.show(&self.secrets, false));
        }
    }

    /// Shows the rest. It does not wait for the end of the pipes, which a survivor could hold.
    pub(crate) fn finish(&mut self) {
        for stream in &mut self.streams {
            // A pipe holds at most sixteen of these reads.
            (0..16).all(|_| stream.read());
            stream.show(&self.secrets, true);
        }
    }

    /// For a run that is not reported: shows the rest only if the start has been shown.
    #[cfg(feature = "rng")]
    pub(crate) fn discard(&mut self) {
        if mode() == Mode::Live {
            self.finish();
        }
    }

    /// The end of each stream, for the page.
    pub(crate) fn text(&self) -> String {
        let end = |OutputStream { tail, .. }: &OutputStream| {
            let hidden = self.secrets.hide_in_end(tail.bytes(), tail.is_truncated());
            let notice =
                if tail.is_truncated() { "[harness: only the last MiB of output]\n" } else { "" };
            notice.to_owned() + &text::only_colours(&String::from_utf8_lossy(&hidden))
        };
        self.streams.iter().map(end).collect()
    }
}

const ENDING: [i32; 2] = [libc::SIGTERM, libc::SIGINT];

impl Drop for TestOutput {
    fn drop(&mut self) {
        if self.ended.is_some() {
            ENDING.into_iter().for_each(sys::default_action);
            // A signal that came after the last look must not be lost, since another run may follow.
            self.pass_on();
        }
    }
}

impl OutputStream {
    /// Reads once, if that needs no wait, and says whether anything came.
    fn read(&mut self) -> bool {
        let read = self
            .pipe
            .as_ref()
            .filter(|pipe| sys::is_readable(pipe.as_fd()))
            .map(|it| self.tail.read(it.as_fd()));
        self.pipe.take_if(|_| matches!(read, Some(Ok(0))));
        matches!(read, Some(Ok(1..)))
    }

    fn show(&mut self, secrets: &Secrets, is_last: bool) {
        let oldest = self.tail.total().saturating_sub(LIMIT as u64);
        let (start, mut bytes) = self.tail.since(self.shown.max(oldest));
        let is_cut = start > self.shown;
        if !is_last {
            bytes = &bytes[..bytes.len() - undecided(bytes, secrets)];
        }
        self.shown = start + bytes.len() as u64;
        let hidden = secrets.hide_in_end(bytes, is_cut);
        let mut shown = text::printable_in_colour(&String::from_utf8_lossy(&hidden));
        if is_cut {
            let (kept, total) = (bytes.len(), self.tail.total());
            shown = format!("[harness: only the last {kept} of {total} bytes of output]\n{shown}");
        }
        let _ = match (mode(), self.is_stderr) {
            (Mode::Captured, _) => return print!("{shown}"),
            (_, true) => io::stderr().write_all(shown.as_bytes()),
            (_, false) => {
                io::stdout().write_all(shown.as_bytes()).and_then(|()| io::stdout().flush())
            }
        };
    }
}

/// How many of the last bytes may be the start of a character, an escape sequence, a line's ending
/// or a secret, so that how they read depends on what follows.
fn undecided(bytes: &[u8], secrets: &Secrets) -> usize {
    let Some(last) = bytes.utf8_chunks().last() else { return 0 };
    let text = last.valid();
    let unfinished =
        |rest: &&str| rest.len() < LONGEST_ESCAPE && !rest.contains(char::is_alphabetic);
    let escape =
        text.rfind('\x1b').map(|start| &text[start..]).filter(unfinished).map_or(0, str::len);
    last.invalid().len() + escape.max(secrets.begun(text)).max(usize::from(text.ends_with('\r')))
}
