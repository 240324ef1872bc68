//! The lanes of the page: what each is, and which faults are in force when.

use harness_base::evidence::page::LaneNote;
use harness_base::evidence::{Span, SpanKind};
use harness_base::protocol::FromBody;
use harness_sys as sys;

use super::Scenario;

/// The page has room for half as many.
const MAX_LANES: usize = 400;

impl Scenario {
    /// Says what tells a lane from its like. The page also shows the statement that the test has reached.
    pub fn describe_lane(&self, source: &str, instance: usize, remark: &str) {
        self.describe_process(source, instance, remark, String::new());
    }

    /// The same, with a command line.
    pub(crate) fn describe_process(
        &self,
        source: &str,
        instance: usize,
        remark: &str,
        command: String,
    ) {
        let (place, lanes) = (self.test().statement().unwrap_or_default(), &mut self.state().lanes);
        if lanes.len() < MAX_LANES {
            let (source, remark) = (source.into(), remark.into());
            lanes.push(LaneNote { source, instance, remark, command, place, code: String::new() });
        }
    }

    /// The notes on the lanes, with their code.
    pub(super) fn lane_notes(&self) -> Vec<LaneNote> {
        let mut lanes = self.state().lanes.clone();
        for lane in &mut lanes {
            if let Some((source, line)) = self.test().read_source(&lane.place) {
                lane.code = source.lines().nth(line - 1).unwrap_or_default().trim().into();
            }
        }
        lanes
    }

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
