//! Long histories with hundreds of unknown outcomes, and the budget.

use e2e::assert_says;
use harness::history::{Model, Register};
use harness::{Result, Scenario, Value};

use super::simulation::{Call, Load, Outcome, Request, as_register, check, offenders};

const BUSY_KEY: Load =
    Load { calls: 2000, clients: 10, keys: 1, values: None, mix: b"rrws", trouble: 0.15 };

/// Has a late read return what an early one did, and gives its number.
fn make_stale(calls: &mut [Call]) -> usize {
    let is_read = |call: &&mut Call| {
        call.request == Request::Read && matches!(call.outcome, Outcome::Ok(Value::Number(_)))
    };
    let mut reads = Vec::from_iter(calls.iter_mut().filter(is_read));
    let late = reads.len() * 9 / 10;
    reads[late].outcome = reads[late / 2].outcome.clone();
    let began = reads[late].began;
    calls.iter().position(|call| call.began == began).unwrap()
}

#[harness::e2e]
#[case::each_value_once(BUSY_KEY, false)]
#[case::five_values(Load { values: Some(5), ..BUSY_KEY }, false)]
#[case::custom(Load { clients: 5, trouble: 0.02, mix: b"rraa", ..BUSY_KEY }, true)]
async fn a_correct_store_holds(s: Scenario, #[case] load: Load, #[case] is_custom: bool) -> Result {
    let calls = load.simulate(&mut s.rng());
    Ok(check(&s, &calls, is_custom).await.held()?)
}

/// The search of it all cannot try each way to spend the unknown swaps.
#[harness::e2e]
async fn a_violation_is_found_where_the_whole_search_gives_up(s: Scenario) {
    let mut calls = Load { values: Some(5), ..BUSY_KEY }.simulate(&mut s.rng());
    let late = make_stale(&mut calls);
    calls[late].outcome = Outcome::Ok(9.into());

    let report = as_register(s.history(Register).budget(0), &calls).await;

    assert_eq!((report.reasons(), offenders(&report)), (vec!["not-linearizable"], vec![late]));
}

#[harness::e2e]
async fn one_stale_read_is_found_and_shown_with_few_others(s: Scenario) {
    let mut calls = BUSY_KEY.simulate(&mut s.rng());
    let stale = make_stale(&mut calls);

    let report = check(&s, &calls, false).await;

    assert_eq!(report.reasons(), ["not-linearizable"], "{report}");
    let offenders = offenders(&report);
    assert!(offenders.contains(&stale) && offenders.len() <= 6, "{report}");
}

/// Every order of its appends leaves another state.
struct Lists;

impl Model for Lists {
    type State = Vec<u8>;
    type Operation = (&'static str, Option<u8>);

    fn initial(&self) -> Vec<u8> {
        Vec::new()
    }

    fn step(&self, list: &mut Vec<u8>, (_, appended): &Self::Operation) -> Value {
        list.extend(appended);
        if appended.is_some() { Value::Null } else { list.clone().into() }
    }

    fn key(&self, (key, _): &Self::Operation) -> String {
        key.to_string()
    }
}

#[harness::e2e]
async fn a_key_past_the_budget_is_unproven_and_hides_no_violation(s: Scenario) -> Result {
    let hard = |budget| {
        let history = s.history(Lists).budget(budget);
        (0..6).for_each(|number| drop(history.begin(number, ("hard", Some(number)))));
        history.begin(0, ("hard", None)).ok([5, 4, 3, 2, 1, 0]);
        history
    };

    let report = hard(0).finish().await;
    assert_eq!(report.reasons(), ["too-many-states"]);
    assert_says(&report, "the key `hard` could not be checked");
    assert_says(&report, "7 operations, 6 of them unknown");
    assert_says(&report, "more keys");
    assert_says(&report, "keep the state small");
    hard(1_000_000).finish().await.held()?;

    let history = hard(0);
    history.begin(0, ("easy", None)).ok([1]);
    assert_eq!(history.finish().await.reasons(), ["not-linearizable"]);
    Ok(())
}

#[harness::e2e]
#[case::most(128, &[])]
#[case::too_many(129, &["too-many-states"])]
async fn many_operations_at_once(s: Scenario, #[case] count: u8, #[case] reasons: &[&str]) {
    let history = s.history(Register);
    let writes = Vec::from_iter((0..count).map(|n| history.begin(n, Register::write("x", n))));
    writes.into_iter().for_each(|write| write.ok(()));
    history.begin(0, Register::read("x")).ok(7);

    assert_eq!(history.finish().await.reasons(), reasons);
}

#[harness::e2e]
async fn a_full_history_is_checked_as_far_as_it_goes(s: Scenario) {
    for (value, reasons) in [(2, &["journal-full"][..]), (1, &["not-linearizable", "journal-full"])]
    {
        let history = s.history(Register);
        history.begin(0, Register::write("x", 1)).ok(());
        history.begin(0, Register::write("x", 2)).ok(());
        history.begin(0, Register::read("x")).ok(value);
        let read = history.begin(1, Register::read("x"));
        history.begin(0, Register::write("y", "y".repeat(129 << 20))).ok(());
        history.begin(0, Register::write("x", 3)).ok(());
        read.ok(3);

        assert_eq!(history.finish().await.reasons(), reasons);
    }
}
