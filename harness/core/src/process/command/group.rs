//! The commands that some work has started, so that they can be ended together.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;

use harness_base::OnDrop;

use crate::process::command::Commands;
use crate::scenario::Scenario;

thread_local!(static CURRENT: Cell<Option<CommandGroup>> = const { Cell::new(None) });

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CommandGroup(usize);

impl CommandGroup {
    pub fn new(scenario: &Scenario) -> Self {
        Self(scenario.next_number("group"))
    }

    pub(super) fn current() -> Option<Self> {
        CURRENT.get()
    }

    /// Runs `work`, and takes in each command that it starts.
    pub async fn gather<F: Future>(self, work: F) -> F::Output {
        let mut work = pin!(work);
        poll_fn(|context| {
            let outer = CURRENT.replace(Some(self));
            let _inside = OnDrop::new(move || CURRENT.set(outer));
            work.as_mut().poll(context)
        })
        .await
    }

    /// Ends all that is left of them, newest first. The wardens bound the wait.
    pub async fn end(self, scenario: &Scenario) {
        let live = Commands::of(scenario).live();
        let ours = live.iter().filter(|it| it.entry.group == Some(self) && !it.command.is_tool);
        for launch in ours.rev() {
            launch.sweep().await;
        }
    }
}
