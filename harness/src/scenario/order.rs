//! Named events, and whether the observations can order them.
//!
//! An event is known to lie between two readings of one clock. One came before another only if
//! its whole interval did.

use std::collections::BTreeMap;
use std::panic::Location;

use super::Scenario;
use crate::base::error::{Error, Result};
use crate::sys;

const MAX_MOMENTS: usize = 100_000;

#[derive(Default)]
pub(super) struct Moments {
    by_name: BTreeMap<String, Vec<(u64, u64)>>,
    count: usize,
}

impl Moments {
    fn find(&self, name: &str) -> Result<(u64, u64), Error> {
        let numbered = name.rsplit_once('#').and_then(|(name, number)| {
            self.by_name.get(name)?.get(number.parse::<usize>().ok()?.checked_sub(1)?)
        });
        match (self.by_name.get(name).map(Vec::as_slice), numbered) {
            _ if self.count >= MAX_MOMENTS => {
                Err(Error::unproven(format!("the test has more than {MAX_MOMENTS} named events")))
            }
            (Some([only]), _) | (None, Some(only)) => Ok(*only),
            (Some(all), _) => Err(Error::unproven(format!(
                "`{name}` happened {} times; name one of them, as in `{name}#1`",
                all.len()
            ))),
            (None, None) => {
                let known: Vec<&str> = self.by_name.keys().take(40).map(String::as_str).collect();
                Err(Error::unproven(format!("no event called `{name}` has been seen"))
                    .note("seen", known.join(", ")))
            }
        }
    }
}

impl Scenario {
    /// Names this moment, for the timeline and for [`assert_order`](Self::assert_order).
    pub fn mark(&self, name: &str) {
        let now = sys::now();
        self.event("mark", name);
        self.moment(name, now, now);
    }

    /// Proves that the event named `first` came before the one named `second`.
    ///
    /// Events are marks, a command's `name.start`, `name.ready` and `name.exit`, and those that a
    /// fixture's page lists. Choose among repeats with a number: `api.start#2`.
    ///
    /// The error's [verdict](Error::verdict) is `Violated` if they came the other way round, and
    /// `Unproven` if one has not been seen or the observations cannot order them.
    #[track_caller]
    pub fn assert_order(&self, first: &str, second: &str) -> Result<(), Error> {
        let compare = |moments: &Moments| {
            let (a, b) = (moments.find(first)?, moments.find(second)?);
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
        let compared = compare(&self.state().moments);
        let caller = Location::caller();
        compared.map_err(|failure| failure.at(caller))
    }

    /// Names an event that happened between two times on the clock of [`sys::now`].
    pub(crate) fn moment(&self, name: &str, earliest: u64, latest: u64) {
        // A program seen alive now exits after this event, which is what lets the two be ordered.
        self.shared.commands.note_running(self);
        let moments = &mut self.state().moments;
        if moments.count < MAX_MOMENTS {
            moments.count += 1;
            moments.by_name.entry(name.into()).or_default().push((earliest.min(latest), latest));
        }
    }
}
