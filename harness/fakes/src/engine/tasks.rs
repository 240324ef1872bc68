//! The work that a fake has under way, which may yet report a finding.

use std::sync::Arc;
use std::time::Duration;

use harness_base::{Error, OnDrop, VecMap, Watched, runtime};

/// Whether a fake's process has ended. Work for one may go on as long as it lives.
pub type IsGone = Box<dyn Fn() -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub struct Tasks(Arc<Watched<Running>>);

#[derive(Default)]
struct Running {
    begun: u64,
    tasks: VecMap<u64, Task>,
}

struct Task {
    is_gone: Option<IsGone>,
    /// Words the finding, if it is a handler and is still running.
    describe: Option<Box<dyn Fn() -> Error + Send>>,
}

impl Task {
    fn is_due(&self) -> bool {
        self.is_gone.as_ref().is_none_or(|is_gone| is_gone())
    }
}

impl Tasks {
    /// Begins a piece of work, which lasts until the result is dropped.
    pub fn begin(&self) -> OnDrop {
        self.begin_handler(None, None)
    }

    /// The same for work that is waited for only once its process is gone.
    pub fn begin_for(&self, is_gone: IsGone) -> OnDrop {
        self.begin_handler(Some(is_gone), None)
    }

    pub(super) fn begin_handler(
        &self,
        is_gone: Option<IsGone>,
        describe: Option<Box<dyn Fn() -> Error + Send>>,
    ) -> OnDrop {
        let mut running = self.0.lock();
        running.begun += 1;
        let number = running.begun;
        running.tasks.insert(number, Task { is_gone, describe });
        let tasks = self.0.clone();
        OnDrop::new(move || drop(tasks.update(|running| running.tasks.remove(&number))))
    }

    /// Waits for the work that has begun and is due to end. If some does not end within `limit`,
    /// returns a finding for each handler among it.
    pub async fn settle(&self, limit: Duration) -> Result<(), Vec<Error>> {
        let last = self.0.lock().begun;
        let settled = self.0.until(|running| {
            for (number, task) in running.tasks.iter() {
                if *number <= last && task.is_due() {
                    return None;
                }
            }
            Some(())
        });
        if runtime::timeout(limit, settled).await.is_some() {
            return Ok(());
        }
        let mut hung = Vec::new();
        for (_, task) in self.0.lock().tasks.iter() {
            if let Some(describe) = task.describe.as_ref().filter(|_| task.is_due()) {
                hung.push(describe());
            }
        }
        Err(hung)
    }
}
