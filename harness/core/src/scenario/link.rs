//! The body's line to its warden.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, OnceLock};

use harness_base::protocol::trace::{Cursor, Trace};
use harness_base::protocol::watch::Watch;
use harness_base::protocol::{FromBody, ToBody};
use harness_base::{Backlog, Error, lock, runtime, secret};
use harness_sys::{self as sys, Channel};
use tokio::sync::oneshot;

use super::Scenario;

pub(super) struct Link {
    channel: Arc<Backlog<Channel>>,
    /// Those who wait for an answer, in the order they asked; `None` once the warden is gone.
    askers: Mutex<Option<VecDeque<oneshot::Sender<ToBody>>>>,
}

impl Link {
    pub(super) fn new(channel: Channel) -> Self {
        let channel = Backlog::new(channel);
        let to_warden = channel.clone();
        secret::listen(move |secret| {
            if let Ok(bytes) = sys::frame(&FromBody::Secret(secret.clone())) {
                to_warden.push(bytes, Vec::new());
            }
        });
        Self { channel, askers: Mutex::new(Some(VecDeque::new())) }
    }
}

impl Scenario {
    /// Sends a message that needs no answer. If the warden is gone, the runner reports that.
    pub fn send(&self, message: &FromBody) {
        self.send_with(message, Vec::new());
    }

    /// Has the warden give this control socket and these streams to a command's warden.
    pub(crate) fn request_launch(&self, fds: [OwnedFd; 4], watch: Watch) {
        self.send_with(&FromBody::Launch(watch), fds.into());
    }

    /// It never waits, since the warden reads nothing while it sweeps.
    pub fn send_with(&self, message: &FromBody, fds: Vec<OwnedFd>) {
        let channel = &self.shared.link.channel;
        let is_droppable = matches!(message, FromBody::Event(_) | FromBody::Panic(_));
        if let Some(bytes) =
            sys::frame(message).ok().filter(|_| !is_droppable || !channel.is_full())
        {
            channel.push(bytes, fds);
        }
    }

    /// Says that the test has reached its end, and waits until that has been sent.
    pub fn send_done(&self) {
        self.send(&FromBody::Done);
        self.shared.link.channel.flush();
    }

    /// Blocks until the warden has dealt with all that was sent.
    pub fn await_warden(&self) {
        let (scenario, done) = (self.clone(), Arc::new(OnceLock::new()));
        let told = done.clone();
        runtime::core().spawn(async move {
            let _however_it_ends = harness_base::OnDrop::new(move || _ = told.set(()));
            scenario.warden_is_done().await;
        });
        done.wait();
    }

    /// The same without blocking.
    pub async fn warden_is_done(&self) {
        let _ = self.ask(&FromBody::Ping).await;
    }

    /// The exact journal from `cursor` on, which moves to its end. It is empty without `trace`.
    pub async fn trace_since(&self, cursor: &mut Cursor) -> Result<Trace, Error> {
        let page_at = |from| async move {
            match self.ask(&FromBody::Trace(from)).await? {
                ToBody::Trace(page) => Ok(page),
                _ => Err(Error::internal("the warden answered another question")),
            }
        };
        Trace::read(cursor, page_at).await
    }

    pub(crate) async fn ask(&self, question: &FromBody) -> Result<ToBody, Error> {
        let (asker, answer) = oneshot::channel();
        if let Some(askers) = lock(&self.shared.link.askers).as_mut() {
            askers.push_back(asker);
            self.send(question);
        } else {
            drop(asker);
        }
        answer.await.map_err(|_| Error::unproven("the test's warden is gone"))
    }

    pub(super) async fn listen_to_warden(self, on_timeout: fn(&Self)) {
        let channel = self.shared.link.channel.sink().share();
        if let Ok(mut channel) = sys::readable(channel) {
            while let Some(message) = runtime::receive(&mut channel).await {
                if let ToBody::TimedOut = message {
                    on_timeout(&self);
                } else if let Some(asker) =
                    lock(&self.shared.link.askers).as_mut().and_then(VecDeque::pop_front)
                {
                    let _ = asker.send(message);
                }
            }
        }
        *lock(&self.shared.link.askers) = None;
    }
}
