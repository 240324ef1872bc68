//! One connection's socket, shared by hyper and the faults that go behind its back.
//!
//! Only the connection's own task polls it, so its wakers never compete.

use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{self, MsgFlags, sockopt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest, ReadBuf};
use tokio::net::TcpStream;

use crate::base::{lock, runtime};
use crate::sys;

/// How long a client may go on sending after the service has said its last.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Socket(Arc<Mutex<Wire>>);

pub(super) struct Wire {
    stream: TcpStream,
    /// The test is ending: what has arrived is still read, and nothing is waited for.
    pub(super) closing: bool,
    /// The connection ends once hyper has written all that it holds.
    pub(super) cut: bool,
    /// The connection ends with a reset.
    pub(super) reset: bool,
    /// What hyper writes is added to `trailer`.
    pub(super) echo: bool,
    /// Sent when hyper is done.
    pub(super) trailer: Vec<u8>,
}

impl Wire {
    /// Tokio's own vectored write would raise SIGPIPE.
    fn poll_send(
        &self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let fd = self.stream.as_raw_fd();
        let send = || Ok(socket::sendmsg::<()>(fd, slices, &[], sys::NO_SIGPIPE, None)?);
        loop {
            ready!(self.stream.poll_write_ready(context))?;
            match self.stream.try_io(Interest::WRITABLE, send) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                sent => return Poll::Ready(sent),
            }
        }
    }
}

impl Socket {
    pub(super) fn new(stream: TcpStream) -> Self {
        let (closing, cut, reset, echo) = Default::default();
        let wire = Wire { stream, closing, cut, reset, echo, trailer: Vec::new() };
        Self(Arc::new(Mutex::new(wire)))
    }

    pub(super) fn wire(&self) -> MutexGuard<'_, Wire> {
        lock(&self.0)
    }

    /// Ready when the client has closed its end, or the test is ending.
    pub(super) fn poll_gone(&self, context: &mut Context<'_>) -> Poll<()> {
        let wire = self.wire();
        if wire.closing {
            return Poll::Ready(());
        }
        match ready!(wire.stream.poll_peek(context, &mut ReadBuf::new(&mut [0]))) {
            Ok(1..) => Poll::Pending,
            _ => Poll::Ready(()),
        }
    }

    /// Ends the connection. Unless that is a reset, what the client still sends is read away,
    /// since closing on unread bytes would destroy an answer that it has yet to read.
    pub(super) async fn part(mut self) {
        let trailer = {
            let mut wire = self.wire();
            if wire.reset {
                let at_once = libc::linger { l_onoff: 1, l_linger: 0 };
                let _ = socket::setsockopt(&wire.stream, sockopt::Linger, &at_once);
                return;
            }
            wire.echo = false;
            std::mem::take(&mut wire.trailer)
        };
        let _ = self.write_all(&trailer).await;
        let _ = socket::shutdown(self.wire().stream.as_raw_fd(), socket::Shutdown::Write);
        let mut waste = vec![0; 16 << 10];
        let drain = async { while let Ok(1..) = self.read(&mut waste).await {} };
        runtime::timeout(LINGER, drain).await;
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut wire = self.wire();
        if !wire.closing {
            return Pin::new(&mut wire.stream).poll_read(context, buffer);
        }
        // The kernel is asked, since the runtime may not know yet what has arrived.
        let fd = wire.stream.as_raw_fd();
        Poll::Ready(match socket::recv(fd, buffer.initialize_unfilled(), MsgFlags::empty()) {
            Ok(count) => {
                buffer.advance(count);
                Ok(())
            }
            Err(Errno::EAGAIN) => Ok(()),
            Err(error) => Err(error.into()),
        })
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut wire = self.wire();
        let written = match wire.poll_send(context, slices) {
            Poll::Pending if wire.closing => Err(io::ErrorKind::TimedOut.into()),
            polled => ready!(polled),
        };
        if let (true, Ok(count)) = (wire.echo, &written) {
            wire.trailer.extend(slices.iter().flat_map(|slice| slice.iter()).take(*count));
        }
        Poll::Ready(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(if self.wire().cut { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) })
    }

    /// Left to [`Socket::part`].
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
