//! The relay's own side, which runs before `main` and never returns to it.
//!
//! The first thread waits for nothing but the socket, so the socket's end always ends the relay.
//! Output, input, signals and each child get a thread when they are first needed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

use crate::base::lock;
use crate::protocol::fake_paths;
use crate::protocol::wire::{self, Frame, Hello, Inbox, Variables};
use crate::sys;

/// The exit code of a relay whose test is gone or has hung up on it.
const ABANDONED: i32 = 125;

/// If this process was started as a fake executable, acts as it and never returns.
///
/// Where it lies decides, so that neither a cleared environment nor a missing scratch folder can
/// make a fake run the test suite.
pub fn run_if_fake() {
    let Ok(mut path) = std::env::current_exe() else { return };
    // Linux has resolved it already, and macOS has not.
    if path.is_symlink() {
        path = path.canonicalize().unwrap_or(path);
    }
    let path = path.as_os_str().as_bytes();
    let path = Path::new(OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)));
    let Some((folder, fake)) = fake_paths::identify(path) else { return };
    if let Err(error) = serve(folder, fake) {
        let name = fake.file_name().unwrap_or_default().display();
        let message = format!("harness: `{name}` is a fake, and cannot reach its test: {error}\n");
        let _ = io::stderr().write_all(message.as_bytes());
    }
    sys::exit_now(ABANDONED)
}

fn serve(folder: &Path, fake: &Path) -> io::Result<()> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if arguments.is_empty() {
        // Not every C library hands the arguments to constructors.
        arguments = sys::arguments(std::process::id() as sys::Pid);
    }
    let mut arguments = arguments.into_iter().skip(1);
    let (socket, hello) = if fake.ends_with(fake_paths::CLIENT) {
        let socket = arguments.next().unwrap_or_default().into();
        (socket, Hello { arguments: arguments.collect(), ..Hello::default() })
    } else {
        let hello = Hello {
            fake: fake.into(),
            dir: std::env::current_dir().unwrap_or_default(),
            arguments: arguments.collect(),
            env: Variables::of_this_process(),
        };
        (fake_paths::socket(folder), hello)
    };
    let socket = connect(&socket)?;
    (&socket).write_all(&hello.encode())?;
    let body = Arc::new(Connection { socket, sending: Mutex::new(()), reading: Mutex::new(()) });
    Relay { body, output: None, input: None, signals: None }.obey()
}

fn connect(path: &Path) -> io::Result<UnixStream> {
    // A standard stream that the launcher closed must not become one of our descriptors. This
    // stand-in is open the wrong way round, so using it fails as it would have.
    for stream in [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()] {
        if fcntl(stream, FcntlArg::F_GETFD).is_err() {
            let is_input = stream.as_raw_fd() == 0;
            std::mem::forget(File::options().read(!is_input).write(is_input).open("/dev/null")?);
        }
    }
    UnixStream::connect(path)
}

struct Connection {
    socket: UnixStream,
    sending: Mutex<()>,
    /// Held from the moment that stdin has something until that has been sent.
    reading: Mutex<()>,
}

impl Connection {
    fn send(&self, kind: u8, number: u32, payload: &[u8]) {
        let mut frame = Vec::with_capacity(payload.len() + 16);
        wire::encode(&mut frame, kind, number, payload);
        let _turn = lock(&self.sending);
        if (&self.socket).write_all(&frame).is_err() {
            sys::exit_now(ABANDONED);
        }
    }

    fn answer(&self, request: u32, result: io::Result<Vec<u8>>) {
        match result {
            Ok(payload) => self.send(wire::DONE, request, &payload),
            Err(error) => {
                let errno = error.raw_os_error().unwrap_or(libc::EINVAL);
                self.send(wire::FAILED, request, &errno.to_le_bytes());
            }
        }
    }

    fn thread(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) -> io::Result<()> {
        let body = self.clone();
        std::thread::Builder::new().spawn(move || work(&body)).map(drop)
    }

    /// A thread that takes frames in order. The body bounds how many can be waiting.
    fn queue(
        self: &Arc<Self>,
        mut take: impl FnMut(&Self, Frame) + Send + 'static,
    ) -> io::Result<mpsc::Sender<Frame>> {
        let (queue, frames) = mpsc::channel();
        self.thread(move |body| frames.into_iter().for_each(|frame| take(body, frame)))?;
        Ok(queue)
    }
}

struct Relay {
    body: Arc<Connection>,
    output: Option<mpsc::Sender<Frame>>,
    /// With the pipe whose end cancels a read.
    input: Option<(mpsc::Sender<Frame>, Option<PipeWriter>)>,
    signals: Option<PipeWriter>,
}

impl Relay {
    fn obey(&mut self) -> io::Result<()> {
        let mut inbox = Inbox::default();
        loop {
            match sys::read_into(self.body.socket.as_fd(), inbox.buffer(), wire::MAX_READ) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => return Ok(()),
                Ok(_) => {}
            }
            while let Some(frame) = inbox.next() {
                self.take(frame)?;
            }
        }
    }

    fn take(&mut self, frame: Frame) -> io::Result<()> {
        match frame.kind {
            wire::SUBSCRIBE => {
                let subscribed = self.subscribe(frame.value());
                self.body.answer(frame.number, subscribed.map(|()| Vec::new()));
            }
            wire::HAS_INPUT => {
                let idle = self.body.reading.try_lock();
                let has_input = idle.is_err() || sys::is_readable(io::stdin().as_fd());
                self.body.answer(frame.number, Ok(vec![has_input.into()]));
            }
            wire::SPAWN => self.spawn(&frame)?,
            wire::READ | wire::READ_LINE | wire::CLOSE_STDIN => {
                if self.input.is_none() {
                    let (cancelled, caller) = io::pipe()?;
                    let queue = self.body.queue(move |body, it| input(body, &it, &cancelled))?;
                    self.input = Some((queue, Some(caller)));
                }
                if let Some((queue, caller)) = &mut self.input {
                    caller.take_if(|_| frame.kind == wire::CLOSE_STDIN);
                    let _ = queue.send(frame);
                }
            }
            wire::EXIT | wire::DIE if self.output.is_none() => output(&self.body, frame),
            _ => {
                let queue = self.output.take().map_or_else(|| self.body.queue(output), Ok)?;
                let _ = self.output.insert(queue).send(frame);
            }
        }
        Ok(())
    }

    fn subscribe(&mut self, signal: i32) -> io::Result<()> {
        let pipe = match self.signals.take() {
            Some(pipe) => pipe,
            None => {
                let (mut caught, pipe) = io::pipe()?;
                self.body.thread(move |body| {
                    let mut signal = [0];
                    while caught.read_exact(&mut signal).is_ok() {
                        body.send(wire::SIGNAL, signal[0].into(), &[]);
                    }
                })?;
                pipe
            }
        };
        sys::forward_signal(signal, self.signals.insert(pipe).as_fd())
    }

    fn spawn(&self, frame: &Frame) -> io::Result<()> {
        let (mut words, request) = (wire::split(&frame.payload), frame.number);
        let mut command = std::process::Command::new(words.next().unwrap_or_default());
        // Were it inherited as ignored, no child's status could be had.
        sys::default_action(libc::SIGCHLD);
        let mut child = match command.args(words).spawn() {
            Ok(child) => child,
            Err(error) => {
                self.body.answer(request, Err(error));
                return Ok(());
            }
        };
        let id = sys::Id::of(child.id() as sys::Pid);
        self.body.answer(request, Ok(serde_json::to_vec(&id)?));
        self.body.thread(move |body| {
            if let Ok(status) = child.wait() {
                body.send(wire::REAPED, request, &status.into_raw().to_le_bytes());
            }
        })
    }
}

fn output(body: &Connection, frame: Frame) {
    let done = match frame.kind {
        wire::WRITE_STDOUT => write(io::stdout().as_fd(), &frame.payload),
        wire::WRITE_STDERR => write(io::stderr().as_fd(), &frame.payload),
        wire::CLOSE_STDOUT => close(1),
        wire::CLOSE_STDERR => close(2),
        wire::DIE => sys::die_by(frame.number as i32),
        _ => sys::exit_now(frame.number as i32),
    };
    body.answer(frame.number, done.map(|()| Vec::new()));
}

/// One `write`, unless the kernel takes only a part.
fn write(stream: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(stream, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EINTR) => {}
            // The launcher may have made the stream non-blocking, as Node does.
            Err(Errno::EAGAIN) => drop(sys::is_writable(stream, true)),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Lets go of a stream, and keeps its number taken.
fn close(stream: i32) -> io::Result<()> {
    sys::redirect(stream, File::open("/dev/null")?.as_fd())
}

fn input(body: &Connection, frame: &Frame, cancelled: &PipeReader) {
    if frame.kind == wire::CLOSE_STDIN {
        return body.answer(frame.number, close(0).map(|()| Vec::new()));
    }
    let (stdin, limit) = (io::stdin(), frame.number as usize);
    // A line is read a byte at a time, as a shell does, to leave the rest for the next reader.
    let by_line = frame.kind == wire::READ_LINE;
    let (mut bytes, mut reading) = (Vec::new(), None);
    loop {
        match sys::wait_readable(&[stdin.as_fd(), cancelled.as_fd()], None) {
            0 => continue,
            1 => _ = reading.get_or_insert_with(|| lock(&body.reading)),
            _ => break,
        }
        match sys::read_into(stdin.as_fd(), &mut bytes, if by_line { 1 } else { limit }) {
            Ok(1) if by_line && bytes.len() < limit && !bytes.ends_with(b"\n") => {}
            Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::EAGAIN)) => {}
            _ => break,
        }
    }
    body.send(wire::INPUT, 0, &bytes);
}
