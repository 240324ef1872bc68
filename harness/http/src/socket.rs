//! One connection, above any TLS, shared by hyper and the faults that go behind its back.
//!
//! Only the connection's own task polls it, so its wakers never compete.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use harness_base::{lock, runtime};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::tcp::Tcp;

/// How long a client may go on sending after the service has said its last.
const LINGER: Duration = Duration::from_secs(5);

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Clone)]
pub(super) struct Socket {
    pub(super) tcp: Tcp,
    wire: Arc<Mutex<Wire>>,
}

pub(super) struct Wire {
    stream: Box<dyn Stream>,
    /// What has been taken from the stream and is still to be read, with the next byte last.
    ahead: Vec<u8>,
    /// The connection ends once hyper has written all that it holds.
    pub(super) cut: bool,
    /// The connection ends with a reset.
    pub(super) reset: bool,
    /// What hyper writes is added to `trailer`.
    pub(super) echo: bool,
    /// Sent when hyper is done.
    pub(super) trailer: Vec<u8>,
    /// The target of the `CONNECT` that has just been granted.
    pub(super) tunnel: Option<String>,
}

impl Socket {
    pub(super) fn new(tcp: Tcp) -> Self {
        let (ahead, cut, reset, echo, trailer, tunnel) = Default::default();
        let wire = Wire { stream: Box::new(tcp.clone()), ahead, cut, reset, echo, trailer, tunnel };
        Self { tcp, wire: Arc::new(Mutex::new(wire)) }
    }

    pub(super) fn wire(&self) -> MutexGuard<'_, Wire> {
        lock(&self.wire)
    }

    /// Puts `stream` in the place of what it reads and writes, and returns that.
    #[cfg(feature = "tls")]
    pub(super) fn swap(&self, stream: impl Stream + 'static) -> Box<dyn Stream> {
        let mut wire = self.wire();
        let old = std::mem::replace(&mut wire.stream, Box::new(stream));
        if wire.ahead.is_empty() {
            return old;
        }
        let ahead = io::Cursor::new(Vec::from_iter(wire.ahead.drain(..).rev()));
        let (reader, writer) = tokio::io::split(old);
        Box::new(tokio::io::join(tokio::io::AsyncReadExt::chain(ahead, reader), writer))
    }

    /// Has `bytes` read again.
    pub(super) fn unread(&self, mut bytes: Vec<u8>) {
        bytes.reverse();
        self.wire().ahead.append(&mut bytes);
    }

    /// The next byte, which stays to be read. `None` if the client has closed its end.
    pub(super) fn poll_peek(&self, context: &mut Context<'_>) -> Poll<Option<u8>> {
        let Wire { stream, ahead, .. } = &mut *self.wire();
        if ahead.is_empty() {
            let mut room = [0; 64];
            let mut buffer = ReadBuf::new(&mut room);
            let _ = ready!(Pin::new(stream).poll_read(context, &mut buffer));
            ahead.extend(buffer.filled().iter().rev());
        }
        Poll::Ready(ahead.last().copied())
    }

    /// Ready when the client has closed its end, or the service is closing.
    pub(super) fn poll_gone(&self, context: &mut Context<'_>) -> Poll<()> {
        match self.tcp.is_closing() || ready!(self.poll_peek(context)).is_none() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }

    /// Ends the connection. Unless that is a reset, what the client still sends is read away,
    /// since closing on unread bytes would destroy an answer that it has yet to read.
    pub(super) async fn part(mut self) {
        let trailer = {
            let mut wire = self.wire();
            if wire.reset {
                return self.tcp.reset();
            }
            wire.echo = false;
            std::mem::take(&mut wire.trailer)
        };
        let mut rest = &trailer[..];
        while !rest.is_empty()
            && let Ok(count @ 1..) =
                poll_fn(|context| Pin::new(&mut self.wire().stream).poll_write(context, rest)).await
        {
            rest = &rest[count..];
        }
        let _ = poll_fn(|context| Pin::new(&mut self.wire().stream).poll_shutdown(context)).await;
        let mut waste = vec![0; 16 << 10];
        let drain = poll_fn(|context| {
            loop {
                let mut buffer = ReadBuf::new(&mut waste);
                let read = ready!(Pin::new(&mut self.tcp).poll_read(context, &mut buffer));
                if read.is_err() || buffer.filled().is_empty() {
                    return Poll::Ready(());
                }
            }
        });
        runtime::timeout(LINGER, drain).await;
    }
}

impl hyper::rt::Read for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut cursor: hyper::rt::ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let Wire { stream, ahead, .. } = &mut *self.wire();
        if !ahead.is_empty() {
            let mut next = ahead.split_off(ahead.len().saturating_sub(cursor.remaining()));
            next.reverse();
            cursor.put_slice(&next);
            return Poll::Ready(Ok(()));
        }
        // Only unsafe code can read into the cursor itself.
        let mut room = [const { MaybeUninit::uninit() }; 64 << 10];
        let size = room.len().min(cursor.remaining());
        let mut buffer = ReadBuf::uninit(&mut room[..size]);
        ready!(Pin::new(stream).poll_read(context, &mut buffer))?;
        cursor.put_slice(buffer.filled());
        Poll::Ready(Ok(()))
    }
}

impl hyper::rt::Write for Socket {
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
        let written = ready!(Pin::new(&mut wire.stream).poll_write_vectored(context, slices));
        if let (true, Ok(count)) = (wire.echo, &written) {
            let end = wire.trailer.len() + count;
            for slice in slices {
                let part = slice.len().min(end - wire.trailer.len());
                wire.trailer.extend_from_slice(&slice[..part]);
            }
        }
        Poll::Ready(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut wire = self.wire();
        ready!(Pin::new(&mut wire.stream).poll_flush(context))?;
        Poll::Ready(if wire.cut { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) })
    }

    /// Left to [`Socket::part`].
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
