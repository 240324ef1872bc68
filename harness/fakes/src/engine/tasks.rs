//! The work that a fake has under way, which may yet report a finding.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::base::{Error, OnDrop, Watched, runtime};
use crate::fake::relay::Relay;

/// Words the finding for a handler that is still running.
type Describe = Box<dyn Fn() -> Error + Send>;

#[derive(Clone, Default)]
pub struct Tasks(Arc<Watched<Running>>);

#[derive(Default)]
struct Running {
    begun: u64,
    tasks: BTreeMap<u64, (Option<Relay>, Option<Describe>)>,
}

impl Tasks {
    /// Begins a piece of work, which lasts until the result is dropped.
    ///
    /// Work for a `relay` may go on as long as that process lives, so only then is it waited for.
    pub fn begin(&self, relay: Option<&Relay>, handler: Option<Describe>) -> OnDrop {
        let mut running = self.0.lock();
        running.begun += 1;
        let number = running.begun;
        running.tasks.insert(number, (relay.cloned(), handler));
        let tasks = self.0.clone();
        OnDrop::new(move || drop(tasks.update(|running| running.tasks.remove(&number))))
    }

    /// Waits for the work that has begun and is due to end. If some does not end within `limit`,
    /// returns a finding for each handler among it.
    pub async fn settle(&self, limit: Duration) -> Result<(), Vec<Error>> {
        let last = self.0.lock().begun;
        let is_due = |relay: &Option<Relay>| relay.as_ref().is_none_or(Relay::is_gone);
        let settled = self.0.until(|running| {
            (!running.tasks.range(..=last).any(|(_, (relay, _))| is_due(relay))).then_some(())
        });
        runtime::timeout(limit, settled).await.ok_or_else(|| {
            let tasks = &self.0.lock().tasks;
            let due = tasks.values().filter(|(relay, _)| is_due(relay));
            due.filter_map(|(_, describe)| Some(describe.as_ref()?())).collect()
        })
    }
}
