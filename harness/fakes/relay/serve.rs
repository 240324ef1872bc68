//! Carries out the body's frames.
//!
//! The first thread waits for nothing but the socket, so the socket's end always ends the relay.
//! Output, input, signals and each child get a thread when they are first needed.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::sync::{Condvar, Mutex, OnceLock};

use crate::messages as kind;
use crate::system::{self, STDERR, STDIN, STDOUT};
use crate::wire::{self, Frame, Inbox};

/// A stream that is writable takes this much without waiting.
const SMALL_WRITE: usize = 512;

/// Why a `WRITE_REPLY` has failed, if one has.
static LOST_REPLY: OnceLock<String> = OnceLock::new();

/// Returns when the body hangs up. `words` is the relay's own command line.
pub(crate) fn serve(socket: UnixStream, words: Vec<OsString>) -> io::Result<()> {
    let body: &Body =
        Box::leak(Box::new(Body { socket, sending: Mutex::new(()), reading: Mutex::new(()) }));
    let mut relay =
        Relay { body, words, output: None, input: None, cancel: None, has_signals: false };
    let (mut inbox, mut chunk) = (Inbox::default(), vec![0; kind::MAX_READ]);
    loop {
        match (&body.socket).read(&mut chunk) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return Ok(()),
            Ok(count) => inbox.buffer().extend_from_slice(&chunk[..count]),
        }
        let mut frames = Vec::new();
        while let Some(frame) = inbox.next_frame() {
            frames.push(frame);
        }
        let is_last = frames.last().is_some_and(|it| matches!(it.kind, kind::EXIT | kind::DIE));
        for frame in frames {
            relay.take(frame, is_last)?;
        }
    }
}

struct Body {
    socket: UnixStream,
    sending: Mutex<()>,
    /// Held from the moment that stdin has something until that has been sent.
    reading: Mutex<()>,
}

impl Body {
    fn send(&self, kind: u8, number: u32, payload: &[u8]) {
        let mut frame = Vec::new();
        wire::encode(&mut frame, kind, number, payload);
        let _turn = self.sending.lock();
        if (&self.socket).write_all(&frame).is_err() {
            system::exit(crate::ABANDONED);
        }
    }

    fn answer(&self, request: u32, result: io::Result<()>) {
        match result {
            Ok(()) => self.send(kind::DONE, request, &[]),
            Err(error) => {
                let errno = error.raw_os_error().unwrap_or(system::EINVAL);
                self.send(kind::FAILED, request, &errno.to_le_bytes());
            }
        }
    }
}

fn thread(work: Box<dyn FnOnce() + Send>) -> io::Result<()> {
    std::thread::Builder::new().spawn(work).map(drop)
}

/// Frames that a thread of their own takes in order. The body bounds how many can be waiting.
#[derive(Default)]
struct Queue {
    frames: Mutex<VecDeque<Frame>>,
    added: Condvar,
}

impl Queue {
    fn start(take: Box<dyn Fn(Frame) + Send>) -> io::Result<&'static Self> {
        let queue: &Self = Box::leak(Box::default());
        thread(Box::new(move || {
            while let Some(frame) = queue.next() {
                take(frame);
            }
        }))?;
        Ok(queue)
    }

    fn push(&self, frame: Frame) {
        if let Ok(mut frames) = self.frames.lock() {
            frames.push_back(frame);
        }
        self.added.notify_one();
    }

    fn next(&self) -> Option<Frame> {
        self.added.wait_while(self.frames.lock().ok()?, |it| it.is_empty()).ok()?.pop_front()
    }
}

struct Relay {
    body: &'static Body,
    words: Vec<OsString>,
    output: Option<&'static Queue>,
    input: Option<&'static Queue>,
    /// Dropping it cancels a read of stdin.
    cancel: Option<PipeWriter>,
    has_signals: bool,
}

impl Relay {
    /// `is_last` says that the order to end has come with this frame.
    fn take(&mut self, frame: Frame, is_last: bool) -> io::Result<()> {
        let body = self.body;
        match frame.kind {
            kind::SUBSCRIBE => body.answer(frame.number, self.subscribe(frame.value())),
            kind::HAS_INPUT => {
                let idle = body.reading.try_lock();
                let has_input = idle.is_err() || system::is_readable(STDIN);
                body.send(kind::DONE, frame.number, &[has_input.into()]);
            }
            kind::SPAWN => spawn(body, &frame)?,
            kind::EXECUTE => body.answer(frame.number, Err(execute(&frame, &mut self.words))),
            kind::READ | kind::READ_LINE | kind::CLOSE_STDIN => {
                if frame.kind == kind::CLOSE_STDIN {
                    self.input()?;
                    self.cancel = None;
                }
                self.input()?.push(frame);
            }
            // Most calls are a line and an exit, and a thread would be much of their cost.
            // Only a failure is worth waking the body for.
            _ if is_last && self.output.is_none() && goes_at_once(&frame) => {
                if let Err(error) = output(&frame) {
                    body.answer(frame.number, Err(error));
                }
            }
            _ => self.output()?.push(frame),
        }
        Ok(())
    }

    fn input(&mut self) -> io::Result<&'static Queue> {
        if let Some(queue) = self.input {
            return Ok(queue);
        }
        let (body, (cancelled, cancel)) = (self.body, io::pipe()?);
        self.cancel = Some(cancel);
        let queue = Queue::start(Box::new(move |frame| input(body, &frame, &cancelled)))?;
        Ok(self.input.insert(queue))
    }

    fn output(&mut self) -> io::Result<&'static Queue> {
        if let Some(queue) = self.output {
            return Ok(queue);
        }
        let body = self.body;
        Ok(self.output.insert(Queue::start(Box::new(move |frame| {
            body.answer(frame.number, output(&frame))
        }))?))
    }

    fn subscribe(&mut self, signal: i32) -> io::Result<()> {
        if !self.has_signals {
            let (body, mut caught) = (self.body, system::caught_signals()?);
            thread(Box::new(move || {
                let mut signal = [0];
                while caught.read_exact(&mut signal).is_ok() {
                    body.send(kind::SIGNAL, signal[0].into(), &[]);
                }
            }))?;
            self.has_signals = true;
        }
        system::catch(signal)
    }
}

fn spawn(body: &'static Body, frame: &Frame) -> io::Result<()> {
    let request = frame.number;
    // Were SIGCHLD inherited as ignored, no child's status could be had.
    system::default_action(frame.value());
    let mut words = wire::split(&frame.payload[size_of::<i32>()..]);
    let mut command = std::process::Command::new(words.next().unwrap_or_default());
    let mut child = match command.args(words).spawn() {
        Ok(child) => child,
        Err(error) => {
            body.answer(request, Err(error));
            return Ok(());
        }
    };
    body.send(kind::DONE, request, &child.id().to_le_bytes());
    thread(Box::new(move || {
        if let Ok(status) = child.wait() {
            body.send(kind::REAPED, request, &status.into_raw().to_le_bytes());
        }
    }))
}

/// Becomes the first of the frame's files that this user may run, as a search of `PATH` does.
fn execute(frame: &Frame, words: &mut [OsString]) -> io::Error {
    let mut error = io::ErrorKind::NotFound.into();
    for file in wire::split(&frame.payload) {
        // A program may find its own files by this path, which must not be the fake's.
        if let Some(name) = words.first_mut().filter(|it| it.as_encoded_bytes().contains(&b'/')) {
            *name = file.into();
        }
        error = system::execute(file, words);
        if error.kind() != io::ErrorKind::PermissionDenied {
            break;
        }
    }
    error
}

/// Whether [`output`] would not have to wait for the launcher to read.
fn goes_at_once(frame: &Frame) -> bool {
    match frame.kind {
        kind::WRITE_STDOUT | kind::WRITE_REPLY => {
            frame.payload.len() <= SMALL_WRITE && system::is_writable(STDOUT)
        }
        kind::WRITE_STDERR => frame.payload.len() <= SMALL_WRITE && system::is_writable(STDERR),
        _ => true,
    }
}

fn output(frame: &Frame) -> io::Result<()> {
    match frame.kind {
        kind::WRITE_STDOUT => write(STDOUT, &frame.payload),
        kind::WRITE_REPLY => {
            write(STDOUT, &frame.payload).inspect_err(|error| _ = LOST_REPLY.set(error.to_string()))
        }
        kind::WRITE_STDERR => write(STDERR, &frame.payload),
        kind::CLOSE_STDOUT => system::close(STDOUT),
        kind::CLOSE_STDERR => system::close(STDERR),
        kind::DIE => system::die_by(frame.number as i32),
        _ => exit(frame.number as i32),
    }
}

/// Like a real program, it does not claim success if its output was lost.
fn exit(code: i32) -> ! {
    let Some(why) = LOST_REPLY.get().filter(|_| code == 0) else { system::exit(code) };
    let name = crate::own_path().file_name().unwrap_or_default().to_owned();
    let _ = write(STDERR, format!("{}: write error: {why}\n", name.display()).as_bytes());
    system::exit(1)
}

/// One `write`, unless the kernel takes only a part.
fn write(stream: RawFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match system::stream(stream).write(bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            // The launcher may have made the stream non-blocking, as Node does.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                system::wait_writable(stream)
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn input(body: &Body, frame: &Frame, cancelled: &PipeReader) {
    use io::ErrorKind::{Interrupted, WouldBlock};
    if frame.kind == kind::CLOSE_STDIN {
        return body.answer(frame.number, system::close(STDIN));
    }
    // A line is read a byte at a time, as a shell does, to leave the rest for the next reader.
    let by_line = frame.kind == kind::READ_LINE;
    let (mut bytes, mut filled, mut reading) = (vec![0; frame.number as usize], 0, None);
    while filled < bytes.len() {
        match system::wait_readable([STDIN, cancelled.as_raw_fd()]) {
            [_, true] => break,
            [true, _] => _ = reading.get_or_insert_with(|| body.reading.lock()),
            _ => continue,
        }
        let end = if by_line { filled + 1 } else { bytes.len() };
        let count = match system::stream(STDIN).read(&mut bytes[filled..end]) {
            Err(error) if matches!(error.kind(), Interrupted | WouldBlock) => continue,
            read => read.unwrap_or(0),
        };
        filled += count;
        if count == 0 || !by_line || bytes[filled - 1] == b'\n' {
            break;
        }
    }
    body.send(kind::INPUT, 0, &bytes[..filled]);
}
