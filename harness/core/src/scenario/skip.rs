//! Ending a test that finds, once it runs, that it cannot.

use std::fmt::Display;

use harness_base::protocol::FromBody;
use harness_base::{Error, caller, settings, text};
use harness_sys as sys;

use super::Scenario;

impl Scenario {
    #[track_caller]
    pub fn skip(&self, reason: &dyn Display) -> ! {
        let reason = text::excerpt(&reason.to_string(), 500);
        if settings::skip_missing() {
            self.send(&FromBody::Skipped(reason.clone()));
        } else {
            let failure = Error::unproven(format!("this test cannot run here: {reason}"));
            let failure = failure.note("help", "set HARNESS_SKIP_MISSING=1 to skip such tests");
            self.fail(failure.at(caller()));
        }
        self.state().skipped.get_or_insert(sys::now());
        std::panic::resume_unwind(Box::new(format!("skipped: {reason}")))
    }

    /// When the test called [`skip`](Self::skip), if it has.
    pub fn skipped_at(&self) -> Option<u64> {
        self.state().skipped
    }
}
