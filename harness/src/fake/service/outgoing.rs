//! Puts a response on the wire, spoiled as its fault says.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::body::{Bytes, Frame, SizeHint};
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::exchange::Exchange;
use super::response::Content;
use super::socket::Socket;
use super::{Feed, Request, Response};
use crate::base::text;
use crate::fake::fault::Fault;

/// Spaces, so that padded JSON or text still parses and only its size and digest change.
static PADDING: [u8; 16 << 10] = [b' '; 16 << 10];

/// A body on its way.
pub(super) struct Outgoing {
    whole: Bytes,
    /// With the index of its next chunk.
    feed: Option<(Feed, usize)>,
    padding: usize,
    /// How many more bytes may go before the connection is cut.
    allowance: Option<usize>,
    socket: Socket,
}

/// The response for hyper to send. An error makes it close the connection with none.
pub(super) fn prepare(
    exchange: &Exchange,
    response: Response,
    fault: Option<Fault>,
    head: Arc<Parts>,
) -> io::Result<hyper::Response<Outgoing>> {
    let Response { status, mut headers, body, .. } = response;
    let (whole, feed) = match body.content {
        Content::Whole(bytes) => (bytes, None),
        Content::Fed(feed) => (Bytes::new(), Some((feed, 0))),
    };
    if feed.is_some() || !whole.is_empty() {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(body.media_type));
    }
    let socket = exchange.socket.clone();
    let mut body = Outgoing { whole, feed, padding: 0, allowance: None, socket };
    let hang_up = || Err(io::ErrorKind::ConnectionAborted.into());
    let is_head = head.method == Method::HEAD;
    let no_effect =
        |fault, why: &str| exchange.no_effect(fault, &Request::new(head, Bytes::new(), None), why);
    match &fault {
        Some(fault @ (Fault::Truncate(_) | Fault::Pad(_)))
            if is_head || matches!(status, 204 | 304) =>
        {
            no_effect(fault, "the response has no body");
        }
        Some(fault @ Fault::Truncate(bytes))
            if body.feed.is_none() && *bytes >= body.whole.len() =>
        {
            let size = text::count(body.whole.len(), "byte");
            no_effect(fault, &format!("the body has only {size}"));
        }
        Some(Fault::Truncate(bytes)) => body.allowance = Some(*bytes),
        Some(Fault::Pad(bytes)) => body.padding = *bytes,
        Some(Fault::Duplicate) => {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
            exchange.socket.wire().echo = true;
        }
        Some(Fault::Garbage) => {
            exchange.socket.wire().last_words = Fault::GARBAGE.into();
            return hang_up();
        }
        Some(Fault::DropReply) => return hang_up(),
        _ => {}
    }
    let mut response = hyper::Response::new(body);
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    *response.headers_mut() = headers;
    Ok(response)
}

impl Outgoing {
    fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        if !self.whole.is_empty() {
            return Poll::Ready(Some(std::mem::take(&mut self.whole)));
        }
        if let Some((feed, next)) = &mut self.feed {
            let chunk = std::task::ready!(feed.poll_chunk(*next, context));
            if chunk.is_some() {
                *next += 1;
                return Poll::Ready(chunk);
            }
        }
        let count = self.padding.min(PADDING.len());
        self.padding -= count;
        Poll::Ready((count > 0).then(|| Bytes::from_static(&PADDING[..count])))
    }
}

impl hyper::body::Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let chunk = match self.allowance {
            Some(0) => Poll::Ready(None),
            _ => self.poll_chunk(context),
        };
        match chunk {
            Poll::Ready(Some(mut chunk)) => {
                if let Some(allowance) = &mut self.allowance {
                    chunk.truncate(*allowance);
                    *allowance -= chunk.len();
                }
                return Poll::Ready(Some(Ok(Frame::data(chunk))));
            }
            Poll::Ready(None) if self.allowance.is_none() => return Poll::Ready(None),
            Poll::Pending if self.socket.poll_gone(context).is_pending() => return Poll::Pending,
            _ => {}
        }
        // An error here would make hyper discard what it has not written yet. It flushes next.
        self.socket.wire().cut = true;
        Poll::Pending
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0) && self.allowance.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.feed {
            // hyper keeps the greatest lengths for markers of its own.
            None => {
                SizeHint::with_exact((self.whole.len() + self.padding.min(usize::MAX / 2)) as u64)
            }
            Some(_) => SizeHint::default(),
        }
    }
}
