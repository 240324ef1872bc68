//! The relay as an attached command's client.
//!
//! Its first argument is the socket to call, and its request holds the other arguments and nothing
//! else. From then on it is a relay like any other.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use super::connection::Relay;
use crate::base::runtime;
use crate::protocol::wire::{Hello, Inbox};
use crate::sys::{self, Id};

pub(crate) const MAX_REQUEST: usize = 1024;

/// Why a connection brought no request.
pub(crate) enum BadRequest {
    Silent,
    Oversized,
    Malformed,
}

/// Reads the request of `peer`, which has `limit` in which to make it.
pub(crate) async fn read_request(
    mut socket: UnixStream,
    peer: Id,
    limit: Duration,
) -> Result<Relay, BadRequest> {
    let (mut inbox, arrived) = (Inbox::default(), sys::now());
    let read = async {
        let mut chunk = [0; MAX_REQUEST + 1];
        while let Ok(count @ 1..) = socket.read(&mut chunk).await {
            inbox.buffer().extend_from_slice(&chunk[..count]);
            if inbox.buffer().len() > MAX_REQUEST {
                return Some(Err(BadRequest::Oversized));
            }
            if let Some(frame) = inbox.next() {
                let hello = Hello::decode(&frame).filter(|_| inbox.is_empty());
                return Some(hello.ok_or(BadRequest::Malformed));
            }
        }
        None
    };
    match runtime::timeout(limit, read).await.flatten() {
        Some(hello) => Ok(Relay::new(socket, peer, hello?, arrived)),
        None if inbox.is_empty() => Err(BadRequest::Silent),
        None => Err(BadRequest::Malformed),
    }
}
