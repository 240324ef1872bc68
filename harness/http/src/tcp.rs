//! The bottom of a connection, which stops waiting once the service is closing.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use harness_base::lock;
use harness_sys as sys;
use nix::errno::Errno;
use nix::sys::socket::{self, MsgFlags, Shutdown, sockopt};
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

/// Clones are the same socket.
#[derive(Clone)]
pub(super) struct Tcp(Arc<Mutex<Shared>>);

struct Shared {
    stream: TcpStream,
    is_closing: bool,
    /// A read asks the kernel, since the runtime may not know yet what has arrived. So does each while it is closing.
    is_catching_up: bool,
    /// How many bytes it has sent.
    sent: usize,
}

impl Tcp {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self(Arc::new(Mutex::new(Shared {
            stream,
            is_closing: false,
            is_catching_up: false,
            sent: 0,
        })))
    }

    /// From now on, what has arrived is still read, and nothing is waited for.
    pub(super) fn begin_closing(&self) {
        lock(&self.0).is_closing = true;
    }

    pub(super) fn set_catching_up(&self, is_catching_up: bool) {
        lock(&self.0).is_catching_up = is_catching_up;
    }

    pub(super) fn is_closing(&self) -> bool {
        lock(&self.0).is_closing
    }

    #[cfg(feature = "tls")]
    pub(super) fn sent(&self) -> usize {
        lock(&self.0).sent
    }

    /// The client's address, and the one that it has connected to.
    pub(super) fn ends(&self) -> Option<[SocketAddr; 2]> {
        let stream = &lock(&self.0).stream;
        Some([stream.peer_addr().ok()?, stream.local_addr().ok()?])
    }

    /// Has the connection end with a reset.
    pub(super) fn reset(&self) {
        let at_once = libc::linger { l_onoff: 1, l_linger: 0 };
        let _ = socket::setsockopt(&lock(&self.0).stream, sockopt::Linger, &at_once);
    }

    pub(super) fn shut_down(&self, how: Shutdown) {
        let _ = socket::shutdown(lock(&self.0).stream.as_raw_fd(), how);
    }
}

impl AsyncRead for Tcp {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Shared { stream, is_closing, is_catching_up, .. } = &mut *lock(&self.0);
        if !*is_closing && !*is_catching_up {
            return Pin::new(stream).poll_read(context, buffer);
        }
        let read =
            socket::recv(stream.as_raw_fd(), buffer.initialize_unfilled(), MsgFlags::empty());
        Poll::Ready(match read {
            Ok(count) => {
                buffer.advance(count);
                Ok(())
            }
            Err(Errno::EAGAIN) if *is_closing => Ok(()),
            Err(Errno::EAGAIN) => return Pin::new(stream).poll_read(context, buffer),
            Err(error) => Err(error.into()),
        })
    }
}

impl AsyncWrite for Tcp {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    /// Tokio's own would raise SIGPIPE.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Shared { stream, is_closing, sent, .. } = &mut *lock(&self.0);
        let mut send = || {
            let count =
                socket::sendmsg::<()>(stream.as_raw_fd(), slices, &[], sys::NO_SIGPIPE, None)?;
            *sent += count;
            Ok(count)
        };
        if *is_closing {
            let gave_up = |error: io::Error| io::Error::new(io::ErrorKind::TimedOut, error);
            return Poll::Ready(send().map_err(gave_up));
        }
        loop {
            ready!(stream.poll_write_ready(context))?;
            match stream.try_io(Interest::WRITABLE, &mut send) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                sent => return Poll::Ready(sent),
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.shut_down(Shutdown::Write);
        Poll::Ready(Ok(()))
    }
}
