//! Puts a response on the wire, damaged as its fault says.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use harness_fakes::engine::{ArmedFault, Fault};
use hyper::body::{Bytes, Frame, SizeHint};
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::feed::Feed;
use super::request::Request;
use super::response::{Content, Response};
use super::socket::Socket;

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
    socket: &Socket,
    response: Response,
    fault: Option<Arc<ArmedFault>>,
    head: Arc<Parts>,
) -> io::Result<hyper::Response<Outgoing>> {
    let Response { status, mut headers, body, .. } = response;
    let (whole, feed) = match body.content {
        _ if status == 205 => (Bytes::new(), None),
        Content::Whole(bytes) => (bytes, None),
        Content::Fed(feed) => (Bytes::new(), Some((feed, 0))),
    };
    if feed.is_some() || !whole.is_empty() {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(body.media_type));
    }
    let mut body = Outgoing { whole, feed, padding: 0, allowance: None, socket: socket.clone() };
    let hang_up = || Err(io::ErrorKind::ConnectionAborted.into());
    let is_tunnel = head.method == Method::CONNECT && (200..300).contains(&status);
    let target = head.uri.authority().filter(|_| is_tunnel).map(ToString::to_string);
    let has_body = head.method != Method::HEAD && !matches!(status, 204 | 205 | 304) && !is_tunnel;
    let has_effect = |armed: &Arc<ArmedFault>| {
        let title = Request::new(head, Bytes::new(), None).title();
        match armed.fault {
            Fault::Truncate(_) | Fault::Pad(_) if !has_body => {
                armed.report_no_effect(&title, "the response has no body");
                false
            }
            Fault::Truncate(_) if body.feed.is_none() => armed.changes(body.whole.len(), &title),
            // There is always a head, and a stream that is cut always lacks its last chunk.
            _ => armed.changes(usize::MAX, &title),
        }
    };
    match fault.filter(has_effect).as_ref().map(|armed| &armed.fault) {
        Some(Fault::Truncate(bytes)) => body.allowance = Some(*bytes),
        Some(Fault::Pad(bytes)) => body.padding = *bytes,
        Some(Fault::Duplicate) => {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
            socket.wire().echo = true;
        }
        Some(Fault::Garbage) => {
            socket.wire().trailer = Fault::GARBAGE.into();
            return hang_up();
        }
        Some(Fault::DropReply) => return hang_up(),
        _ => {}
    }
    socket.wire().tunnel = target;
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
