//! A workload that is the test's own code, and the promises that it notes.

use std::fmt::Display;
use std::future::{Ready, ready};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use harness_base::protocol::FromBody;
use harness_base::protocol::observe::ToObserver;
use harness_base::protocol::observe::recording::{Cue, MAX_STEPS};
use harness_base::{OnDrop, Result, debug, lock, runtime};
use harness_core::scenario::Scenario;
use harness_sys::{self as sys, Pid, Proc, Tree};

/// How often the test is looked at, to see whether its clients have come to rest.
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// After so many looks, clients that are still busy are no longer waited for.
const MAX_LOOKS: usize = 40;

/// What a crash test runs besides its check: nothing for a command, or else the test's closure.
#[doc(hidden)]
pub trait Workload {
    type Run: Future<Output = Result>;

    fn run(&mut self, promises: Promises) -> Self::Run;
}

impl Workload for () {
    type Run = Ready<Result>;

    fn run(&mut self, _: Promises) -> Self::Run {
        ready(Ok(()))
    }
}

impl<W: FnMut(Promises) -> F, F: Future<Output = Result>> Workload for W {
    type Run = F;

    fn run(&mut self, promises: Promises) -> F {
        self(promises)
    }
}

/// Where the workload of `Scenario::crash_test_with` notes what its programs have promised.
///
/// The check gets the notes from [`State::promises`](super::State::promises). Clone it for each
/// concurrent client. A note that comes after the workload has returned is ignored.
#[derive(Clone)]
pub struct Promises {
    scenario: Scenario,
    recording: usize,
    /// `None` once the workload has returned.
    notes: Arc<Mutex<Option<Vec<String>>>>,
}

impl Promises {
    /// Notes a promise that a program has just made, as by its reply to a request.
    ///
    /// # The time of a promise
    ///
    /// By the time of your note, a server that replies first and syncs afterwards has synced. So the
    /// promise is dated back to the last thing that a program said before the note. A program says
    /// something when it writes to a socket, a pipe or a file outside the folder, and when it exits.
    /// That covers each command that uses the folder or binds an address, and not a mere client.
    ///
    /// Note a promise straight after its reply, before you send another request such as a read of the same
    /// data. To keep later words from hiding that reply, such as the reply to another client, the program is
    /// held back until your note comes or the test has been idle for about 50 ms. A client command that has
    /// had its reply and is still running gets two seconds more.
    ///
    /// A server, which is a command that binds an address, must reply through a socket. Whatever else it
    /// writes after a reply is its log, and dates no promise. A note for which no reply was seen dates from the
    /// moment at which you make it.
    pub fn note(&self, promise: impl Display) {
        self.add(promise.to_string(), Cue::Acknowledged);
    }

    /// Notes a promise that holds only from this moment on.
    ///
    /// Use it where the promise rests on something other than a reply: on time that has passed, on a connection
    /// that was closed, on a line of a server's log, or on a file that the test has seen.
    pub fn note_now(&self, promise: impl Display) {
        self.add(promise.to_string(), Cue::Promised);
    }

    pub(super) fn new(scenario: &Scenario, recording: usize) -> Self {
        let notes = Arc::new(Mutex::new(Some(Vec::new())));
        Self { scenario: scenario.clone(), recording, notes }
    }

    fn add(&self, promise: String, cue: Cue) {
        // A recording with more is too large in any case.
        if let Some(notes) = lock(&self.notes).as_mut().filter(|notes| notes.len() <= MAX_STEPS) {
            notes.push(promise);
            self.cue(cue);
        }
        // What the test does next, such as a kill, must not count as said before the note.
        self.scenario.await_warden();
    }

    fn cue(&self, cue: Cue) {
        self.scenario.send(&FromBody::Observe(self.recording, ToObserver::Cue(cue)));
    }

    /// Takes the notes. A workload's success is one more promise, which has no words.
    pub(super) async fn close(&self, has_succeeded: bool) -> Vec<String> {
        let notes = lock(&self.notes).take().unwrap_or_default();
        if has_succeeded {
            self.cue(Cue::Acknowledged);
        }
        self.scenario.warden_is_done().await;
        notes
    }

    /// Tells the warden whenever the clients are at rest, until the result is dropped.
    ///
    /// It has a task of its own, since a workload may block its thread while it waits for a reply.
    pub(super) fn report_rests(&self) -> OnDrop {
        let promises = self.clone();
        let task = runtime::spawn(async move {
            loop {
                for _ in 0..MAX_LOOKS {
                    runtime::sleep(LOOK_EVERY).await;
                    if is_at_rest(&promises.scenario) {
                        break;
                    }
                }
                promises.cue(Cue::AtRest);
            }
        });
        OnDrop::new(move || task.abort())
    }
}

debug!(Promises, |it| [("notes", lock(&it.notes))]);

/// Whether every thread of the test's processes sleeps, apart from the one that asks.
fn is_at_rest(scenario: &Scenario) -> bool {
    let is_busy = |row: Proc| row.busy.is_some();
    let mut others = Tree::new(scenario.root()).members();
    // A client that waits for its tracer only seems to be at rest.
    others.extend(scenario.root().id.row());
    others.retain(|row| row.id.pid != std::process::id() as Pid);
    let own_threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let mut own_threads = own_threads
        .filter_map(|entry| entry.file_name().to_str()?.parse::<Pid>().ok())
        .filter(|thread| *thread != sys::thread_id())
        .filter_map(sys::inspect);
    !own_threads.any(is_busy) && !sys::scan_for_work(|| others.clone()).into_iter().any(is_busy)
}
