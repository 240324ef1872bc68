//! The relay as an attached command's client.
//!
//! Its first argument is the socket to call, and its request holds the other arguments and nothing
//! else. From then on it is a relay like any other.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use super::connection::Relay;
use super::messages::{Hello, MAX_READ};
use crate::base::runtime;
use crate::protocol::wire::Inbox;
use crate::sys::{self, Id};

pub(crate) const MAX_REQUEST: usize = 1024;

/// Why a connection brought no request.
pub(crate) enum BadRequest {
    Silent,
    Oversized,
    Malformed,
}

/// Reads the first frame that a relay sends, of at most `limit` bytes. `None` if it hangs up first.
pub(super) async fn read_hello(
    socket: &mut UnixStream,
    inbox: &mut Inbox,
    limit: usize,
) -> Option<Result<Hello, BadRequest>> {
    loop {
        inbox.buffer().reserve(MAX_READ / 4);
        socket.read_buf(inbox.buffer()).await.ok().filter(|count| *count > 0)?;
        if inbox.buffer().len() > limit {
            return Some(Err(BadRequest::Oversized));
        } else if let Some(frame) = inbox.next() {
            return Some(
                Hello::decode(&frame).filter(|_| inbox.is_empty()).ok_or(BadRequest::Malformed),
            );
        }
    }
}

/// Reads the request of `peer`, which has `limit` in which to make it.
pub(crate) async fn read_request(
    mut socket: UnixStream,
    peer: Id,
    limit: Duration,
) -> Result<Relay, BadRequest> {
    let (mut inbox, arrived) = (Inbox::default(), sys::now());
    let read = read_hello(&mut socket, &mut inbox, MAX_REQUEST);
    match runtime::timeout(limit, read).await.flatten() {
        Some(hello) => Ok(Relay::new(socket, peer, hello?, arrived)),
        None if inbox.is_empty() => Err(BadRequest::Silent),
        None => Err(BadRequest::Malformed),
    }
}
