//! State that the layers above keep in a scenario.

use std::any::Any;
use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use serde_json::Value;

use super::Scenario;
use crate::base::{BoxFuture, lock};
use crate::evidence::page::Exhibits;
use crate::sys::Pid;

/// One value of each type. It is a list that only grows, so that it can lend them without a lock.
#[derive(Default)]
pub(super) struct Extensions(OnceLock<Box<(Box<dyn Any + Send + Sync>, Extensions)>>);

impl Scenario {
    /// This scenario's one `T`, which is made on first use.
    pub fn extension<T: Any + Default + Send + Sync>(&self) -> &T {
        let mut list = &self.shared.extensions;
        loop {
            let new = || Box::new((Box::new(T::default()) as _, Extensions::default()));
            let (first, rest) = &**list.0.get_or_init(new);
            match first.downcast_ref() {
                Some(value) => return value,
                None => list = rest,
            }
        }
    }

    /// 1 the first time that it is asked for this `kind` of thing, then 2, and so on.
    pub fn next_number(&self, kind: &'static str) -> usize {
        let mut counts = lock(self.extension::<Mutex<HashMap<&str, usize>>>());
        *counts.entry(kind).and_modify(|count| *count += 1).or_insert(1)
    }

    /// `worker`, then `worker-2`, and so on.
    pub fn next_name(&self, kind: &'static str) -> String {
        match self.next_number(kind) {
            1 => kind.into(),
            number => format!("{kind}-{number}"),
        }
    }
}

/// What a scenario needs from the layer that runs its commands.
pub trait CommandHooks: Sync {
    /// Notes which programs are alive now, so that their exits can be ordered after an event.
    fn note_running(&self, scenario: &Scenario);

    /// The same for programs whose wardens have yet to say that they have started.
    fn note_starting(&self, scenario: &Scenario);

    /// For each program that a report should quote: its name in messages, and its last lines.
    fn last_lines(&self, scenario: &Scenario) -> Vec<(String, String)>;

    /// The screens of the latest terminals, as lines to print.
    fn screens(&self, scenario: &Scenario) -> String;

    /// Stops every `Process`, newest first, and returns how many processes that ended.
    fn stop_all<'a>(&self, scenario: &'a Scenario) -> BoxFuture<'a, usize>;

    /// Says that the test's warden is about to sweep, and may kill the commands' wardens. Returns
    /// each of those, with how the report of a leak names its command.
    fn before_sweep(&self, scenario: &Scenario) -> Vec<(Pid, String)>;

    /// Waits for the last message of each command's warden.
    fn after_sweep<'a>(&self, scenario: &'a Scenario) -> BoxFuture<'a>;

    /// Fails the test for each crash, or other ending, that it may not leave unchecked.
    fn judge_endings(&self, scenario: &Scenario);

    /// The commands in the stable and the full evidence.
    fn entries(&self, scenario: &Scenario) -> (Value, Value);

    /// Writes each start's output into the folder `logs`, and adds what the page needs to `exhibits`.
    fn exhibit(&self, scenario: &Scenario, logs: &Path, exhibits: &mut Exhibits) -> io::Result<()>;
}
