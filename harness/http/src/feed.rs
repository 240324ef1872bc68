//! A body that the test releases chunk by chunk.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use harness_base::{Error, caller, lock};
use harness_core::scenario::Scenario;
use hyper::body::Bytes;

const MAX_BYTES: usize = 256 << 20;

/// A streamed body that the test releases chunk by chunk: `route.reply(200, &feed)`.
///
/// The headers go out at once. Each response gets every chunk from the first, whenever it begins,
/// and stays open until [`end`](Self::end). Clones are the same feed, which holds up to 256 MiB.
#[derive(Clone, Default)]
pub struct Feed {
    released: Arc<Mutex<Released>>,
    is_sse: bool,
}

#[derive(Default)]
struct Released {
    chunks: Vec<Bytes>,
    bytes: usize,
    ended: bool,
    readers: Vec<Waker>,
}

impl Feed {
    /// A feed of bytes.
    pub fn new() -> Self {
        Self::default()
    }

    /// A feed of server-sent events, with the content type `text/event-stream`.
    pub fn sse() -> Self {
        Self { is_sse: true, ..Self::default() }
    }

    /// Releases these bytes as they are, as one chunk.
    #[track_caller]
    pub fn send(&self, chunk: impl AsRef<[u8]>) {
        let (chunk, mut released) = (chunk.as_ref(), lock(&self.released));
        if released.ended {
            refuse("it has ended");
        } else if released.bytes + chunk.len() > MAX_BYTES {
            refuse("it holds at most 256 MiB");
        } else if !chunk.is_empty() {
            released.bytes += chunk.len();
            released.chunks.push(Bytes::copy_from_slice(chunk));
            released.readers.drain(..).for_each(Waker::wake);
        }
    }

    /// Releases one server-sent event. `data` may have several lines, and an empty `name` is left out.
    #[track_caller]
    pub fn send_event(&self, name: &str, data: impl fmt::Display) {
        if name.contains(['\r', '\n']) {
            return refuse("an event's name cannot have a line break");
        }
        let name = if name.is_empty() { String::new() } else { format!("event: {name}\n") };
        let data = data.to_string().replace("\r\n", "\n").replace(['\r', '\n'], "\ndata: ");
        self.send(format!("{name}data: {data}\n\n"));
    }

    /// Ends the body.
    pub fn end(&self) {
        let mut released = lock(&self.released);
        released.ended = true;
        released.readers.drain(..).for_each(Waker::wake);
    }

    pub(super) fn media_type(&self) -> &'static str {
        if self.is_sse { "text/event-stream" } else { "application/octet-stream" }
    }

    /// The chunk with this index, or `None` if the feed ended before it.
    pub(super) fn poll_chunk(&self, index: usize, context: &Context<'_>) -> Poll<Option<Bytes>> {
        let mut released = lock(&self.released);
        if index < released.chunks.len() || released.ended {
            return Poll::Ready(released.chunks.get(index).cloned());
        }
        if !released.readers.iter().any(|reader| reader.will_wake(context.waker())) {
            released.readers.push(context.waker().clone());
        }
        Poll::Pending
    }
}

#[track_caller]
fn refuse(why: &str) {
    if let Some(scenario) = Scenario::current() {
        let failure = Error::unproven(format!("cannot send to the feed: {why}"));
        scenario.fail(failure.at(caller()));
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let released = lock(&self.released);
        f.debug_struct("Feed")
            .field("chunks", &released.chunks.len())
            .field("ended", &released.ended)
            .finish_non_exhaustive()
    }
}
