//! Ending a test that finds, once it runs, that it cannot.

use std::fmt::Display;

use super::Scenario;
use crate::base::{Error, caller, settings, text};
use crate::protocol::FromBody;
use crate::sys;

impl Scenario {
    /// Ends the test because this machine lacks something that it needs.
    ///
    /// As with the attribute's `requires`, the test fails with `reason`, unless
    /// `HARNESS_SKIP_MISSING=1` is set: then it prints `SKIPPED` and passes. Cleanups still run and
    /// processes are stopped. What had gone wrong before the call still fails the test, but an
    /// unused rule does not, and no snapshot is compared.
    ///
    /// ```no_run
    /// # fn example(s: harness::Scenario) {
    /// if !std::path::Path::new("/dev/kvm").exists() {
    ///     s.skip("this machine has no KVM");
    /// }
    /// # }
    /// ```
    #[track_caller]
    pub fn skip(&self, reason: impl Display) -> ! {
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
    pub(crate) fn skipped_at(&self) -> Option<u64> {
        self.state().skipped
    }
}
