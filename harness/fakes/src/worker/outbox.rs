//! What one launch has yet to write, in order.
//!
//! Adding to it never waits, so a handler runs on without letting a later message overtake it.
//! Memory is bounded by [`Outbox::room`], which senders and the reader wait for afterwards.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use harness_base::{BoxFuture, Watched, runtime};
use harness_core::scenario::Scenario;

use crate::relay::{Broken, Relay, Stream, Written};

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
    queue: Arc<Watched<VecDeque<Out>>>,
    added: u64,
    /// How much of that has been taken; `None` once the process can take no more.
    taken: Arc<Watched<Option<u64>>>,
    /// The process has been told to end, or has.
    closed: bool,
}

impl Outbox {
    /// The outbox, and the future that empties it into `relay` until that is gone.
    pub(super) fn new(
        scenario: Scenario,
        relay: Relay,
    ) -> (Self, BoxFuture<'static, Result<(), Broken>>) {
        let queue = Arc::new(Watched::default());
        let taken = Arc::new(Watched::new(Some(0)));
        let outbox = Self { queue: queue.clone(), added: 0, taken: taken.clone(), closed: false };
        let writing = async move {
            let gone = async {
                relay.gone().await;
                Ok(())
            };
            let written = runtime::race(gone, write(&scenario, &relay, &queue, &taken)).await;
            taken.update(|taken| *taken = None);
            *queue.lock() = VecDeque::new();
            written
        };
        (outbox, Box::pin(writing))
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
            if self.taken.lock().is_some() {
                self.queue.update(|queue| queue.push_back(item));
            }
        }
    }

    /// Whether the host is so far behind that the worker reads no more.
    pub(super) fn is_backed_up(&self) -> bool {
        self.taken.lock().is_some_and(|taken| taken + BACKLOG < self.added)
    }

    /// Waits until the backlog of this moment is within bounds; `false` if the process ends first.
    pub(super) fn room(&self) -> impl Future<Output = bool> + Send + use<> {
        let (needed, taken) = (self.added.saturating_sub(BACKLOG), self.taken.clone());
        let has_room = move |taken: &mut Option<u64>| {
            taken.map_or(Some(false), |it| (it >= needed).then_some(true))
        };
        let had_room = needed == 0 || has_room(&mut taken.lock()) == Some(true);
        async move { had_room || taken.until(has_room).await }
    }
}

async fn write(
    scenario: &Scenario,
    relay: &Relay,
    queue: &Watched<VecDeque<Out>>,
    progress: &Watched<Option<u64>>,
) -> Result<(), Broken> {
    let mut last: Option<Written> = None;
    loop {
        let item = queue.until(VecDeque::pop_front).await;
        let cost = item.cost();
        match item {
            Out::Write(stream, bytes) => last = Some(relay.queue(stream, &bytes).await?),
            Out::Pause(time) => {
                if let Some(last) = last.take() {
                    // A stream that cannot be written to is the host's doing.
                    let _ = last.done().await;
                }
                scenario.delay(time).await;
            }
            Out::Exit(code) => relay.exit(code.into()),
            Out::Crash => relay.die(libc::SIGKILL),
        }
        progress.update(|taken| *taken = taken.map(|it| it + cost));
    }
}
