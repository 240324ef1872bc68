//! Logging events, and whether the observations can order them.
//!
//! An event is known to lie between two readings of one clock. One came before another only if
//! its whole interval did.

use std::sync::MutexGuard;

use harness_base::evidence::{Event, EventKind, EventLog, Topic};
use harness_base::protocol::FromBody;
use harness_base::{At, Error, Result, caller, lock};

use super::Scenario;
use super::liveness::Liveness;

impl Scenario {
    pub fn mark(&self, name: &str) {
        let mut event = Event::new("mark", name);
        event.name = Some(name.into());
        self.log(event);
    }

    #[track_caller]
    pub fn assert_order(&self, first: &str, second: &str) -> Result<(), Error> {
        let compare = |events: &EventLog| {
            let (a, b) = (events.span(first)?, events.span(second)?);
            let span = |(from, to)| {
                format!("between {:.6} and {:.6}", self.seconds(from), self.seconds(to))
            };
            let failure = if a != b && a.1 <= b.0 {
                return Ok(());
            } else if a != b && b.1 <= a.0 {
                Error::violated(format!("`{first}` came after `{second}`, not before it"))
            } else {
                Error::unproven(format!("the observations cannot order `{first}` and `{second}`"))
            };
            Err(failure.note("when", format!("`{first}` {}\n`{second}` {}", span(a), span(b))))
        };
        let compared = compare(&self.state().events);
        let caller = caller();
        compared.at(caller)
    }

    pub(crate) fn liveness(&self) -> MutexGuard<'_, Liveness> {
        lock(self.extension())
    }

    /// Adds a plain line to the timeline.
    pub fn event(&self, source: &str, topic: Topic, text: &str) {
        self.log(Event::new(source, text).about(topic));
    }

    /// Adds an event to the log. The warden gets routine ones only with the evidence of a failure.
    pub fn log(&self, event: Event) {
        if event.name.is_some() {
            // A program seen alive now exits after this event, which lets the two be ordered.
            let mut liveness = self.liveness();
            liveness.check();
            if !matches!(event.topic, Topic::Start | Topic::Ready | Topic::Exit | Topic::Death) {
                liveness.check_unannounced(self.root().id.pid);
            }
        }
        if event.kind != EventKind::Routine && !event.text.is_empty() {
            self.send(&FromBody::Event(event.clone()));
        }
        self.state().events.push(event);
    }
}
