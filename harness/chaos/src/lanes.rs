//! Which of a history's operations the page of a failure shows.

use harness_base::evidence::{Span, SpanKind};
use harness_base::text;

/// A history up to this long is shown whole.
const MAX_SHOWN: usize = 10_000;
/// How many are kept at each end of a longer one.
const ENDS: usize = 1000;
/// Beyond this many offenders, only the first and the last are sure of a place.
const MAX_OFFENDERS: usize = 1000;

/// The spans of `count` operations, which are in the order of their starts. The `offenders` are marked, and
/// keep their neighbours. Each run of operations that is left out has one span in its place.
pub(crate) fn abridge(
    count: usize,
    offenders: &[usize],
    span_of: &dyn Fn(usize) -> Span,
) -> Vec<Span> {
    let mut offenders = offenders.to_vec();
    harness_base::sort::ascending(&mut offenders);
    offenders.dedup();
    let is_shown = choose(count, &offenders);
    let (mut spans, mut first) = (Vec::new(), 0);
    for run in is_shown.chunk_by(|a, b| a == b) {
        let end = first + run.len();
        if run[0] {
            for index in first..end {
                spans.push(span_of(index).marked(offenders.binary_search(&index).is_ok()));
            }
        } else {
            let (earliest, latest) = (span_of(first), span_of(end - 1));
            let text = format!("{} left out", text::count(run.len(), "operation"));
            let gap = Span::new(SpanKind::Omitted, "", &text).of_instance(earliest.instance);
            spans.push(gap.since(earliest.from).until(latest.from));
        }
        first = end;
    }
    spans
}

fn choose(count: usize, offenders: &[usize]) -> Vec<bool> {
    let mut is_shown = vec![count <= MAX_SHOWN; count];
    let mut show = |from: usize, to: usize| is_shown[from.min(count)..to.min(count)].fill(true);
    show(0, ENDS);
    show(count.saturating_sub(ENDS), count);
    let mut sure = offenders.to_vec();
    if sure.len() > MAX_OFFENDERS {
        sure.drain(MAX_OFFENDERS / 2..sure.len() - MAX_OFFENDERS / 2);
    }
    let reach = (MAX_SHOWN - 2 * ENDS) / sure.len().max(1) / 2;
    for index in sure {
        show(index.saturating_sub(reach), index + reach);
    }
    is_shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operation_is_shown_or_counted_and_offenders_keep_their_neighbours() {
        let span_of = |index: usize| Span::new(SpanKind::Ok, "client", "read").since(index as u64);
        let many = Vec::from_iter((0..100_000).step_by(7));
        for (count, offenders) in
            [(0, &[][..]), (10_000, &[3]), (100_000, &[70_000, 30_000]), (100_000, &many)]
        {
            let spans = abridge(count, offenders, &span_of);

            let (gaps, shown): (Vec<_>, Vec<_>) =
                spans.iter().partition(|span| span.kind == SpanKind::Omitted);
            let left_out: u64 = gaps.iter().map(|gap| gap.to - gap.from + 1).sum();
            assert_eq!(shown.len() + left_out as usize, count);
            assert!(shown.len() <= MAX_SHOWN && gaps.is_empty() == (count <= MAX_SHOWN));
            let at = |index: usize| shown.iter().find(|span| span.from == index as u64).unwrap();
            for &index in offenders.first().into_iter().chain(offenders.last()) {
                assert!(at(index).is_marked && !at(index + 1).is_marked);
            }
        }
    }
}
