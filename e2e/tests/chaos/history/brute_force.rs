//! The checker against a search of every order, on small histories.

use harness::history::Model;
use harness::rng::SeededRng;
use harness::{Scenario, Value, Verdict};

use super::simulation::{Call, Load, Outcome, Request, Store, check, offenders};

const HISTORIES: usize = if cfg!(feature = "slow") { 20_000 } else { 1000 };

/// Whether the calls that are `left` can follow in some order. One that is not `required` may be skipped.
fn has_order(calls: &[Call], left: u32, required: u32, states: [Option<u64>; 2]) -> bool {
    let left_calls = || (0..calls.len()).filter(|number| left >> number & 1 == 1);
    let is_ok = |number: &usize| matches!(calls[*number].outcome, Outcome::Ok(_));
    if left_calls().filter(is_ok).all(|number| required >> number & 1 == 0) {
        return true;
    }
    left_calls().any(|number| {
        let (call, mut states) = (&calls[number], states);
        let earlier = left_calls().filter(is_ok).filter(|other| calls[*other].ended < call.began);
        let skipped = earlier.fold(0, |set, other| set | 1 << other);
        let result = Store.step(&mut states[call.key], &(call.key, call.request));
        skipped & required == 0
            && [Outcome::Unknown, Outcome::Ok(result)].contains(&call.outcome)
            && has_order(calls, left & !skipped & !(1 << number), required, states)
    })
}

/// Makes one call say something else, which may or may not still be possible.
fn distort(rng: &mut SeededRng, calls: &mut [Call]) {
    let values = calls.len() as u64;
    let call = &mut calls[rng.below(values) as usize];
    call.outcome = match call.request {
        Request::Read | Request::Take if rng.chance(0.2) => Outcome::Ok(Value::Null),
        Request::Read | Request::Take => {
            Outcome::Ok((rng.below(values) / (1 + rng.below(3))).into())
        }
        _ if rng.chance(0.3) => Outcome::Failed,
        Request::Swap(..) => Outcome::Ok(rng.chance(0.5).into()),
        _ => Outcome::Ok(Value::Null),
    };
}

#[harness::e2e(timeout = "20m")]
#[case::reads_and_writes(b"rw", false)]
#[case::swaps(b"rrwss", false)]
#[case::custom_register(b"rrws", true)]
#[case::custom_counter(b"rraawt", true)]
async fn it_agrees_on_every_small_history(
    s: Scenario,
    #[case] mix: &'static [u8],
    #[case] is_custom: bool,
) {
    let (mut rng, mut violations) = (s.rng(), 0);
    for _ in 0..HISTORIES {
        let load = Load {
            calls: 3 + rng.below(7) as usize,
            clients: 1 + rng.below(5) as usize,
            keys: *rng.pick(&[1, 1, 1, 2]),
            values: *rng.pick(&[None, Some(2), Some(3)]),
            trouble: *rng.pick(&[0.0, 0.15, 0.35]),
            mix,
        };
        let mut calls = load.simulate(&mut rng);
        (0..rng.below(4)).for_each(|_| distort(&mut rng, &mut calls));
        let all = (1 << calls.len()) - 1;

        let report = check(&s, &calls, is_custom).await;

        let is_violated = report.verdict() == Verdict::Violated;
        assert_eq!(is_violated, !has_order(&calls, all, all, [None; 2]), "{report}\n{calls:#?}");
        assert!(!report.reasons().contains(&"too-many-states"), "{report}\n{calls:#?}");
        if is_violated {
            violations += 1;
            // So they have no order by themselves, and no other call can excuse them.
            let shown = offenders(&report).iter().fold(0, |set, number| set | 1 << number);
            assert!(!has_order(&calls, all, shown, [None; 2]), "{report}\n{calls:#?}");
        }
    }
    assert!((HISTORIES / 5..HISTORIES * 4 / 5).contains(&violations), "{violations}");
}
