//! The test's deadline, which its warden keeps.

use std::time::Duration;

use harness_base::protocol::FromBody;
use harness_base::{OnDrop, scaled};

use super::Scenario;

/// What the warden allows for a step of the teardown, beyond the step's own limit.
const STEP_LIMIT: Duration = Duration::from_secs(45);

impl Scenario {
    /// Until the result is dropped, the test's deadline stands still, and [`Self::extend_deadline`] applies.
    pub fn pause_deadline(&self) -> OnDrop {
        self.state().pauses += 1;
        let scenario = self.clone();
        OnDrop::new(move || {
            let mut state = scenario.state();
            state.pauses -= 1;
            if state.pauses == 0 {
                scenario.send(&FromBody::Resume);
            }
        })
    }

    /// Tells the warden that a step of the teardown, with this limit, is about to begin. Outside the
    /// teardown, as in a fixture's own `finish()`, the test's deadline stands.
    pub fn extend_deadline(&self, limit: Duration) {
        let state = self.state();
        if state.pauses > 0 {
            self.send(&FromBody::ExtendDeadline(limit.saturating_add(scaled(STEP_LIMIT))));
        }
    }
}
