//! The body's line to its warden.

use std::collections::VecDeque;
use std::io;
use std::os::fd::RawFd;
use std::path::Path;
use std::sync::Mutex;

use tokio::sync::oneshot;

use super::Scenario;
use crate::error::Error;
use crate::runtime::{self, lock};
use crate::sys::{self, Channel};
use crate::warden::protocol::{FromBody, ToBody};
use crate::warden::trace::{Cursor, Trace};

pub(super) struct Link {
    channel: Mutex<Channel>,
    /// Those who wait for an answer, in the order they asked; `None` once the warden is gone.
    askers: Mutex<Option<VecDeque<oneshot::Sender<ToBody>>>>,
}

impl Link {
    pub(super) fn new(channel: Channel) -> Self {
        Self { channel: Mutex::new(channel), askers: Mutex::new(Some(VecDeque::new())) }
    }
}

impl Scenario {
    /// Sends a message that needs no answer. If the warden is gone, the runner reports that.
    pub(crate) fn tell(&self, message: &FromBody) {
        let _ = lock(&self.shared.link.channel).send(message);
    }

    /// Has the warden fork a command's warden, with this control socket and these streams.
    pub(crate) fn request_launch(&self, fds: [RawFd; 4]) -> io::Result<()> {
        lock(&self.shared.link.channel).send_with(&FromBody::Launch, &fds)
    }

    /// Has the warden remove a folder outside the scratch folder, however the test ends.
    pub(crate) fn remove_at_end(&self, folder: &Path) {
        self.tell(&FromBody::Remove(folder.into()));
    }

    /// The exact journal from `cursor` on, which moves to its end. It is empty without `trace`.
    pub(crate) async fn trace_since(&self, cursor: &mut Cursor) -> Result<Trace, Error> {
        let page_at = |from| async move {
            match self.ask(&FromBody::Trace { from }).await? {
                ToBody::Trace(page) => Ok(page),
                _ => Err(Error::fault("the warden answered another question")),
            }
        };
        Trace::read(cursor, page_at).await
    }

    pub(super) async fn ask(&self, question: &FromBody) -> Result<ToBody, Error> {
        let (asker, answer) = oneshot::channel();
        if let Some(askers) = lock(&self.shared.link.askers).as_mut() {
            askers.push_back(asker);
            self.tell(question);
        } else {
            drop(asker);
        }
        answer.await.map_err(|_| Error::unproven("the test's warden is gone"))
    }

    /// The descriptor is taken at the call, since by the first poll the body may have used them up.
    pub(super) fn listen_to_warden(self) -> impl Future<Output = ()> {
        let channel = lock(&self.shared.link.channel).try_clone();
        self.listen(channel)
    }

    async fn listen(self, channel: io::Result<Channel>) {
        if let Ok(mut channel) = channel.and_then(sys::readable) {
            while let Some(message) = runtime::receive(&mut channel).await {
                if let ToBody::TimedOut = message {
                    self.say_last_words();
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
