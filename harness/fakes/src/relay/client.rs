//! The relay as an attached command's client.
//!
//! Its first argument is the socket to call, and its request holds the other arguments and nothing
//! else. From then on it is a relay like any other.

use std::io::ErrorKind::WouldBlock;
use std::os::fd::AsFd;
use std::time::Duration;

use harness_base::protocol::wire::Inbox;
use harness_base::runtime;
use harness_sys::{self as sys, Id};
use tokio::io::Interest;
use tokio::net::UnixStream;

use super::connection::Relay;
use super::messages::{Hello, MAX_READ};

pub(crate) const MAX_REQUEST: usize = 1024;

/// Why a connection brought no request.
pub(crate) enum BadRequest {
    Silent,
    Oversized,
    Malformed,
}

/// Reads the first frame that a relay sends, of at most `limit` bytes. `None` if it hangs up first.
pub(super) async fn read_hello(
    socket: &UnixStream,
    inbox: &mut Inbox,
    limit: usize,
) -> Option<Result<Hello, BadRequest>> {
    loop {
        let mut read = || sys::read_into(socket.as_fd(), inbox.buffer(), MAX_READ / 4);
        // It has mostly come by now, which the runtime would take a turn to find out.
        let mut count = read();
        while count.as_ref().is_err_and(|error| error.kind() == WouldBlock) {
            socket.readable().await.ok()?;
            count = socket.try_io(Interest::READABLE, &mut read);
        }
        count.ok().filter(|count| *count > 0)?;
        if inbox.buffer().len() > limit {
            return Some(Err(BadRequest::Oversized));
        } else if let Some(frame) = inbox.next_frame() {
            return Some(
                Hello::decode(&frame).filter(|_| inbox.is_empty()).ok_or(BadRequest::Malformed),
            );
        }
    }
}

/// Reads the request of `peer`, which has `limit` in which to make it.
pub(crate) async fn read_request(
    socket: UnixStream,
    peer: Id,
    limit: Duration,
) -> Result<Relay, BadRequest> {
    let (mut inbox, arrived) = (Inbox::default(), sys::now());
    let read = read_hello(&socket, &mut inbox, MAX_REQUEST);
    match runtime::timeout(limit, read).await.flatten() {
        Some(hello) => {
            let (relay, pump) = Relay::new(socket, peer, hello?, arrived);
            runtime::fakes().spawn(pump);
            Ok(relay)
        }
        None if inbox.is_empty() => Err(BadRequest::Silent),
        None => Err(BadRequest::Malformed),
    }
}
