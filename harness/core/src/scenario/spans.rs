//! Which faults are in force when, for the page and for the reports of checks.

use harness_base::evidence::{Span, SpanKind};
use harness_base::protocol::FromBody;
use harness_sys as sys;

use super::Scenario;

impl Scenario {
    /// Begins a fault's span, in place of any other with that `key`.
    pub fn begin_span(&self, key: &str, span: Span) {
        self.change_span(key, span.from, Some(span));
    }

    /// Ends the span with that `key`, and those with keys below it, as `a/b` is below `a`.
    pub fn end_span(&self, key: &str) {
        self.change_span(key, sys::now(), None);
    }

    fn change_span(&self, key: &str, at: u64, next: Option<Span>) {
        // Sent under the lock, so that the warden's copy has the changes in the same order.
        let spans = &mut self.state().spans;
        if spans.change(key, at, next.clone()) {
            self.send(&FromBody::Span(key.into(), at, next));
        }
    }

    /// The faults that were in force at any moment of that time, in the order of their starts.
    #[inline]
    pub fn faults_between(&self, from: u64, to: u64) -> Vec<Span> {
        let mut faults = self.state().spans.all();
        faults.retain(|span| span.kind != SpanKind::Outline && span.from <= to && from <= span.to);
        faults
    }
}
