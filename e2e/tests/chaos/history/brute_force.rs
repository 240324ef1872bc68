//! The checker against a search of every order, on small histories.

use std::collections::HashSet;

use harness::history::Model;
use harness::rng::SeededRng;
use harness::{Scenario, Value, Verdict};

use super::simulation::{Call, Load, Outcome, Request, Store, check, offenders};

const HISTORIES: usize = if cfg!(feature = "slow") { 10_000 } else { 1000 };

/// Tries each order of some calls. Sets of calls are bits.
struct Orders<'a> {
    calls: &'a [Call],
    /// Those that succeeded and are not among these may be skipped too.
    required: u32,
    /// For each call, those that had succeeded before it began.
    earlier: Vec<u32>,
    tried: HashSet<(u32, [Option<u64>; 2])>,
}

impl Orders<'_> {
    fn can_follow(&mut self, left: u32, states: [Option<u64>; 2]) -> bool {
        left & self.required == 0
            || self.tried.insert((left, states))
                && (0..self.calls.len()).any(|number| self.can_be_next(number, left, states))
    }

    fn can_be_next(&mut self, number: usize, left: u32, mut states: [Option<u64>; 2]) -> bool {
        let (call, skipped) = (&self.calls[number], self.earlier[number] & left);
        if left >> number & 1 == 0 || skipped & self.required != 0 {
            return false;
        }
        let result = Store.step(&mut states[call.key], &(call.key, call.request));
        [Outcome::Unknown, Outcome::Ok(result)].contains(&call.outcome)
            && self.can_follow(left & !skipped & !(1 << number), states)
    }
}

fn has_order(calls: &[Call], required: u32) -> bool {
    let succeeded_by = |time| {
        let has = |call: &Call| matches!(call.outcome, Outcome::Ok(_)) && call.ended < time;
        calls.iter().rev().fold(0, |set, call| set << 1 | u32::from(has(call)))
    };
    let earlier = calls.iter().map(|call| succeeded_by(call.began)).collect();
    let required = required & succeeded_by(usize::MAX);
    Orders { calls, required, earlier, tried: HashSet::new() }.can_follow(u32::MAX, [None; 2])
}

/// Makes one call say something else, which may or may not still be possible.
fn distort(rng: &mut SeededRng, calls: &mut [Call], values: u64) {
    let call = &mut calls[rng.below(calls.len() as u64) as usize];
    call.outcome = match call.request {
        Request::Read | Request::Take if rng.chance(0.1) => Outcome::Ok(Value::Null),
        Request::Read | Request::Take => Outcome::Ok(rng.below(values).into()),
        _ if rng.chance(0.3) => Outcome::Failed,
        Request::Swap(..) => Outcome::Ok(rng.chance(0.5).into()),
        _ => Outcome::Ok(Value::Null),
    };
}

#[harness::e2e(timeout = "20m")]
#[case::reads_and_writes(b"rw", false)]
#[case::swaps(b"rrwss", false)]
#[case::mostly_swaps(b"rsss", false)]
#[case::custom_register(b"rrws", true)]
#[case::custom_counter(b"rrraahwt", true)]
async fn it_agrees_on_every_small_history(
    s: Scenario,
    #[case] mix: &'static [u8],
    #[case] is_custom: bool,
) {
    let (mut rng, mut violations) = (s.rng(), 0);
    for _ in 0..HISTORIES {
        let load = Load {
            calls: 4 + rng.below(13) as usize,
            clients: *rng.pick(&[1, 1, 2, 2, 3, 5]),
            keys: *rng.pick(&[1, 1, 1, 1, 1, 2]),
            values: *rng.pick(&[None, Some(2), Some(2), Some(3)]),
            trouble: *rng.pick(&[0.0, 0.2, 0.5, 0.5]),
            mix,
        };
        let mut calls = load.simulate(&mut rng);
        let values = load.values.unwrap_or(load.calls as u64);
        (0..rng.below(4)).for_each(|_| distort(&mut rng, &mut calls, values));

        let report = check(&s, &calls, is_custom).await;

        let is_violated = report.verdict() == Verdict::Violated;
        assert_eq!(is_violated, !has_order(&calls, u32::MAX), "{report}\n{calls:#?}");
        assert!(!report.reasons().contains(&"too-many-states"), "{report}\n{calls:#?}");
        if is_violated {
            violations += 1;
            // So they have no order by themselves, and no other call can excuse them.
            let shown = offenders(&report).iter().fold(0, |set, number| set | 1 << number);
            assert!(!has_order(&calls, shown), "{report}\n{calls:#?}");
        }
    }
    assert!((HISTORIES / 5..HISTORIES * 4 / 5).contains(&violations), "{violations}");
}
