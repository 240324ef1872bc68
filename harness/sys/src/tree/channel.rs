//! The private channel between two harness processes: framed messages, with descriptors.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

use super::receipt::{self, Receipt};
use crate::message::{MAX_FRAME, Message, decode, frame, take_frame};

const LEAST_READ: usize = 1024;
/// Makes room for a read. `Vec::resize` would go byte by byte in an unoptimised build.
static ZEROS: [u8; 16 << 10] = [0; 16 << 10];
/// A command's four, and a receipt.
const MAX_FDS: usize = 5;
/// How often a send is tried again, a millisecond apart, when there is no room for its descriptors.
const MAX_RETRIES: usize = 20_000;
/// For every send, since a test may have given SIGPIPE its default action, which is to die.
pub const NO_SIGPIPE: MsgFlags = MsgFlags::from_bits_retain(libc::MSG_NOSIGNAL);

/// One end of a channel. Sending blocks; receiving does not.
#[derive(Debug)]
pub struct Channel {
    socket: Arc<UnixStream>,
    bytes: Vec<u8>,
    consumed: usize,
    fds: VecDeque<OwnedFd>,
    closed: bool,
}

impl Channel {
    pub fn new(socket: impl Into<OwnedFd>) -> Self {
        Self::on(Arc::new(UnixStream::from(socket.into())))
    }

    fn on(socket: Arc<UnixStream>) -> Self {
        Self { socket, bytes: Vec::new(), consumed: 0, fds: VecDeque::new(), closed: false }
    }

    /// A channel and the descriptor of its other end.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        Ok((Self::new(ours), theirs.into()))
    }

    /// A second handle on this end, so that one thread can send while another receives.
    pub fn share(&self) -> Self {
        Self::on(self.socket.clone())
    }

    /// Makes a send fail when the peer has not read for `limit`.
    pub fn limit_sends(&self, limit: Duration) -> io::Result<()> {
        self.socket.set_write_timeout(Some(limit))
    }

    pub fn send(&self, message: &dyn Message) -> io::Result<()> {
        self.send_with(message, &[])
    }

    /// Sends `message`; the peer collects `fds` with [`Self::take_fd`] once it has read it.
    pub fn send_with(&self, message: &dyn Message, fds: &[RawFd]) -> io::Result<()> {
        let frame = frame(message)?;
        let (mut sent, mut retries, mut receipts) = (0, 0..MAX_RETRIES, Vec::new());
        while sent < frame.len() {
            match self.write(&frame[sent..], if sent == 0 { fds } else { &[] }, MsgFlags::empty()) {
                Ok((count, receipt)) => {
                    sent += count;
                    receipts.extend(receipt);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if has_no_room(&error) && retries.next().is_some() => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Err(error) => return Err(error),
            }
        }
        receipts.into_iter().for_each(Receipt::wait);
        Ok(())
    }

    /// Sends as much of a [`frame`] as fits without waiting. It may start a thread.
    pub fn try_write(&self, bytes: &[u8], fds: &[RawFd]) -> io::Result<usize> {
        let written = self.write(bytes, fds, MsgFlags::MSG_DONTWAIT);
        let (count, receipt) = written
            .map_err(|it| if has_no_room(&it) { io::ErrorKind::WouldBlock.into() } else { it })?;
        if let Some(receipt) = receipt {
            let _ =
                std::thread::Builder::new().name("harness-receipt".into()).spawn(|| receipt.wait());
        }
        Ok(count)
    }

    fn write(
        &self,
        bytes: &[u8],
        fds: &[RawFd],
        flags: MsgFlags,
    ) -> io::Result<(usize, Option<Receipt>)> {
        let (receipt, first) = Receipt::for_sending(fds)?.unzip();
        let fds = [first.as_ref().map(AsRawFd::as_raw_fd).as_slice(), fds].concat();
        let rights = [ControlMessage::ScmRights(&fds)];
        let control = if fds.is_empty() { &[] } else { &rights[..] };
        let bytes = [IoSlice::new(bytes)];
        Ok((sendmsg::<()>(self.as_raw_fd(), &bytes, control, flags | NO_SIGPIPE, None)?, receipt))
    }

    /// The next message, if a whole one has arrived. A broken or garbled channel counts as closed.
    pub fn try_receive<T: Message>(&mut self) -> Option<T> {
        let frame = self.next_frame()?;
        let message = decode(&self.bytes[frame]);
        self.closed |= message.is_none();
        message
    }

    /// Where the contents of the next frame are, if a whole one has arrived.
    fn next_frame(&mut self) -> Option<Range<usize>> {
        loop {
            let mut waiting = &self.bytes[self.consumed..];
            if let Some(contents) = take_frame(&mut waiting) {
                self.consumed = self.bytes.len() - waiting.len();
                return Some(self.consumed - contents.len()..self.consumed);
            }
            self.closed |=
                u32::take(&mut waiting).is_some_and(|length| length as usize > MAX_FRAME);
            if self.closed || !self.fill() {
                return None;
            }
        }
    }

    /// Waits for the next message; `None` once the channel is closed or `until` has passed.
    pub fn receive<T: Message>(&mut self, until: Option<Instant>) -> Option<T> {
        loop {
            let message = self.try_receive();
            if message.is_some() || self.closed || until.is_some_and(|at| Instant::now() >= at) {
                return message;
            }
            wait_readable(&[self.as_fd()], until);
        }
    }

    /// Whether a receive has met the end of the channel.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// The oldest descriptor that arrived and has not been taken.
    pub fn take_fd(&mut self) -> Option<OwnedFd> {
        self.fds.pop_front()
    }

    /// The oldest `N`, if so many have arrived.
    pub fn take_fds<const N: usize>(&mut self) -> Option<[OwnedFd; N]> {
        Vec::from_iter(self.fds.drain(..N.min(self.fds.len()))).try_into().ok()
    }

    /// Reads once; false when there was nothing to read.
    fn fill(&mut self) -> bool {
        self.bytes.drain(..self.consumed);
        self.consumed = 0;
        // The room grows with the message, since each page that a new process touches costs a fault.
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&ZEROS[..start.clamp(LEAST_READ, ZEROS.len())]);
        let mut slices = [IoSliceMut::new(&mut self.bytes[start..])];
        let mut control = nix::cmsg_space!([RawFd; MAX_FDS]);
        let fd = self.socket.as_raw_fd();
        let read = match recvmsg::<()>(fd, &mut slices, Some(&mut control), MsgFlags::MSG_DONTWAIT)
        {
            Ok(received) => {
                for message in received.cmsgs().into_iter().flatten() {
                    let ControlMessageOwned::ScmRights(fds) = message else { continue };
                    for (index, fd) in fds.into_iter().enumerate() {
                        // SAFETY: the kernel has just made this descriptor for us; nothing else owns it.
                        let fd = unsafe { OwnedFd::from_raw_fd(fd) };
                        let _ = fcntl(&fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC));
                        self.fds.extend((index > 0 || !receipt::is_used()).then_some(fd));
                    }
                }
                Ok(received.bytes)
            }
            Err(error) => Err(error),
        };
        self.bytes.truncate(start + read.unwrap_or(0));
        match read {
            Ok(1..) | Err(Errno::EINTR) => true,
            Err(Errno::EAGAIN) => false,
            Ok(0) | Err(_) => {
                self.closed = true;
                false
            }
        }
    }
}

/// macOS says so, and does not wait, when a socket's buffer cannot take a message's descriptors yet.
fn has_no_room(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EMSGSIZE)
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl AsRawFd for Channel {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

/// Sleeps until one of `fds` can be read, a signal arrives or `until` passes.
///
/// Returns a mask with bit `n` set when `fds[n]` can be read.
pub fn wait_readable(fds: &[BorrowedFd<'_>], until: Option<Instant>) -> u32 {
    let mut polled: Vec<_> = fds.iter().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
    // A program on a clock may be waiting for less than a millisecond.
    #[cfg(target_os = "linux")]
    let limit = until.map(|at| at.saturating_duration_since(Instant::now()).into());
    #[cfg(target_os = "linux")]
    let _ = nix::poll::ppoll(&mut polled, limit, None);
    #[cfg(not(target_os = "linux"))]
    let _ = poll(&mut polled, timeout_until(until));
    polled.iter().rev().fold(0, |mask, fd| mask << 1 | u32::from(fd.any().unwrap_or(true)))
}

/// The limit of a `poll` that is to end at `until`, and not before.
#[cfg_attr(target_os = "linux", allow(dead_code))]
pub(crate) fn timeout_until(until: Option<Instant>) -> PollTimeout {
    until.map_or(PollTimeout::NONE, |at| {
        let millis = at.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
        PollTimeout::try_from(millis).unwrap_or(PollTimeout::MAX)
    })
}

/// Whether a read of `fd` would go ahead at once.
pub fn is_readable(fd: BorrowedFd<'_>) -> bool {
    poll_now(fd).is_some_and(|events| !events.is_empty())
}

/// Whether the other end of a socket has closed.
pub fn has_hung_up(socket: &impl AsFd) -> bool {
    poll_now(socket.as_fd()).is_some_and(|events| events.contains(PollFlags::POLLHUP))
}

fn poll_now(fd: BorrowedFd<'_>) -> Option<PollFlags> {
    let mut polled = [PollFd::new(fd, PollFlags::POLLIN)];
    while poll(&mut polled, PollTimeout::ZERO) == Err(Errno::EINTR) {}
    polled[0].revents()
}

/// Whether a write to `fd` would go ahead, at once or after a wait for as long as it takes.
pub fn is_writable(fd: BorrowedFd<'_>, wait: bool) -> bool {
    let timeout = if wait { PollTimeout::NONE } else { PollTimeout::ZERO };
    poll(&mut [PollFd::new(fd, PollFlags::POLLOUT)], timeout) == Ok(1)
}
