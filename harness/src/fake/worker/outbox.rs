//! What one launch has yet to write, in order.
//!
//! Adding to it never waits, so a handler runs on without letting a later message overtake it.
//! Memory is bounded by [`Outbox::room`], which senders and the reader wait for afterwards.

use std::future::Future;
use std::time::Duration;

use tokio::sync::{mpsc, watch};

use crate::base::runtime;
use crate::fake::relay::{Broken, Relay, Stream, Written};

/// How far the worker may be ahead of a host that is not reading.
const BACKLOG: u64 = 4 << 20;
/// What an item counts for, beyond its bytes.
const OVERHEAD: u64 = 64;

pub(super) enum Out {
    Write(Stream, Vec<u8>),
    /// Begins once all before it has been written.
    Pause(Duration),
    Exit(u8),
    Crash,
}

impl Out {
    fn cost(&self) -> u64 {
        OVERHEAD + if let Self::Write(_, bytes) = self { bytes.len() as u64 } else { 0 }
    }
}

pub(super) struct Outbox {
    queue: mpsc::UnboundedSender<Out>,
    added: u64,
    taken: watch::Receiver<u64>,
    /// The process has been told to end, or has.
    closed: bool,
}

impl Outbox {
    /// The outbox, and the future that empties it into `relay`.
    pub(super) fn new(relay: Relay) -> (Self, impl Future<Output = Result<(), Broken>>) {
        let (queue, items) = mpsc::unbounded_channel();
        let (progress, taken) = watch::channel(0);
        (Self { queue, added: 0, taken, closed: false }, write(relay, items, progress))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
    }

    pub(super) fn add(&mut self, item: Out) {
        if !self.closed {
            self.closed = matches!(item, Out::Exit(_) | Out::Crash);
            self.added += item.cost();
            let _ = self.queue.send(item);
        }
    }

    /// Waits until the backlog of this moment is within bounds; `false` if the process ends first.
    pub(super) fn room(&self) -> impl Future<Output = bool> + Send + use<> {
        let needed = self.added.saturating_sub(BACKLOG);
        let taken = (*self.taken.borrow() < needed).then(|| self.taken.clone());
        async move {
            let Some(mut taken) = taken else { return true };
            taken.wait_for(|taken| *taken >= needed).await.is_ok()
        }
    }
}

async fn write(
    relay: Relay,
    mut items: mpsc::UnboundedReceiver<Out>,
    progress: watch::Sender<u64>,
) -> Result<(), Broken> {
    let mut last: Option<Written> = None;
    while let Some(item) = items.recv().await {
        let cost = item.cost();
        match item {
            Out::Write(stream, bytes) => last = Some(relay.queue(stream, &bytes).await?),
            Out::Pause(time) => {
                if let Some(last) = last.take() {
                    // A stream that cannot be written to is the host's doing.
                    let _ = last.done().await;
                }
                runtime::sleep(time).await;
            }
            Out::Exit(code) => relay.exit(code.into()),
            Out::Crash => relay.die(libc::SIGKILL),
        }
        progress.send_modify(|taken| *taken += cost);
    }
    Ok(())
}
