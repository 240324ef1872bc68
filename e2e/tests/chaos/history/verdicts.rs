//! Unknown outcomes, and histories that prove nothing.

use e2e::{assert_says, failure_of};
use harness::history::{Model, Register, Set};
use harness::{Result, Scenario, Value, Verdict, json};

use super::simulation::{Request, Store};

#[harness::e2e(snapshot = "../../../../snapshots")]
async fn a_history_that_held_leaves_only_its_model_in_the_evidence(s: Scenario) {
    let (register, set, store) = (s.history(Register), s.history(Set), s.history(Store));
    let value = u64::from(std::process::id());
    register.begin(value, Register::write(value, value)).ok(());
    register.begin(value, Register::read(value)).ok(value);
    set.begin(value, Set::add(value)).ok(());
    set.begin(value, Set::read()).ok([value]);
    store.begin(value, (0, Request::Add(value))).ok(());
    store.begin(value, (0, Request::Take)).ok(value);
}

#[harness::e2e]
async fn a_handle_that_is_dropped_forgotten_or_open_is_unknown(s: Scenario) -> Result {
    let history = s.history(Register);
    drop(history.begin(0, Register::write("x", 1)));
    std::mem::forget(history.begin(1, Register::write("x", 2)));
    let open = history.begin(2, Register::write("x", 3));
    history.begin(3, Register::write("x", 4)).ok(());
    for value in [4, 3, 1, 2] {
        history.begin(3, Register::read("x")).ok(value);
    }

    let report = history.finish().await;
    open.fail();

    report.held()?;
    assert_eq!(report.details()["unknown"], 3);
    assert_eq!(history.finish().await, report);
    Ok(())
}

#[harness::e2e]
async fn an_unknown_write_takes_effect_only_once_and_not_before_it_began(s: Scenario) {
    let twice = s.history(Register);
    drop(twice.begin(0, Register::write("x", 1)));
    twice.begin(1, Register::read("x")).ok(1);
    twice.begin(1, Register::write("x", 2)).ok(());
    twice.begin(1, Register::read("x")).ok(1);
    let early = s.history(Register);
    early.begin(1, Register::read("x")).ok(1);
    drop(early.begin(0, Register::write("x", 1)));

    assert_eq!(twice.finish().await.reasons(), ["not-linearizable"]);
    assert_eq!(early.finish().await.reasons(), ["not-linearizable"]);
}

#[harness::e2e]
async fn of_two_equal_operations_the_first_may_have_changed_nothing(s: Scenario) -> Result {
    let history = s.history(Store);
    let first = history.begin(0, (0, Request::Halve));
    history.begin(2, (0, Request::Write(4))).ok(());
    let second = history.begin(1, (0, Request::Halve));
    history.begin(2, (0, Request::Read)).ok(2);
    first.ok(());
    second.ok(());
    history.begin(2, (0, Request::Read)).ok(2);

    Ok(history.finish().await.held()?)
}

#[harness::e2e]
async fn a_whole_number_is_one_value_however_it_is_written(s: Scenario) {
    let (register, set, store) = (s.history(Register), s.history(Set), s.history(Store));
    register.begin(0, Register::write("x", json!({ "n": [1.0, -0.0] }))).ok(());
    register.begin(0, Register::swap("x", json!({ "n": [1, 0.0] }), -2)).ok(true);
    register.begin(0, Register::read("x")).ok(-2.0);
    for element in [1.0, 1.5, 1e300, 2e300] {
        set.begin(0, Set::add(element)).ok(());
    }
    set.begin(0, Set::read()).ok(json!([1, 1.5, 1e300, 2e300]));
    store.begin(0, (0, Request::Write(1))).ok(());
    store.begin(0, (0, Request::Read)).ok(1.0);

    let history = s.history(Register);
    history.begin(0, Register::write("x", 1.5)).ok(());
    history.begin(0, Register::read("x")).ok(1);
    assert_eq!(history.finish().await.reasons(), ["not-linearizable"]);
}

#[harness::e2e]
async fn a_history_in_which_nothing_succeeded_is_unproven(s: Scenario) {
    let (empty, history) = (s.history(Set), s.history(Register));
    history.begin(0, Register::write("x", 1)).fail();
    drop(history.begin(0, Register::read("x")));

    let report = history.finish().await;

    assert_eq!(report.verdict(), Verdict::Unproven);
    assert_says(&report, "1 failed, 1 unknown");
    assert_eq!(report.reasons(), ["nothing-succeeded"]);
    assert_eq!(empty.finish().await.reasons(), ["nothing-succeeded"]);
}

#[harness::e2e]
async fn a_history_that_could_not_have_failed_is_unproven(s: Scenario) {
    for (operation, result, reasons) in [
        (Register::write("x", 2), json!(null), &["nothing-observed"][..]),
        (Register::read("y"), json!(null), &["nothing-observed"]),
        (Register::swap("y", (), 1), json!(true), &["nothing-observed"]),
        (Register::swap("x", 5, 6), json!(false), &["nothing-observed"]),
        (Register::swap("x", (), 2), json!(false), &[]),
        (Register::swap("x", 1, 2), json!(true), &[]),
    ] {
        let history = s.history(Register);
        history.begin(0, Register::write("x", 1)).ok(());
        history.begin(0, operation).ok(result);
        assert_eq!(history.finish().await.reasons(), reasons);
    }
    let history = s.history(Store);
    history.begin(0, (0, Request::Read)).ok(());
    history.begin(0, (0, Request::Add(1))).ok(());
    assert_eq!(history.finish().await.reasons(), ["nothing-observed"]);
}

#[harness::e2e]
async fn a_result_of_the_wrong_type_is_named(s: Scenario) {
    for (operation, result, words) in [
        (Register::read("x"), json!("1"), "a string, but each written value is a number"),
        (Register::write("x", 2), json!("OK"), "a string, but the result of a write is `()`"),
        (Register::swap("x", 1, 2), json!(null), "null, but the result of a swap is a bool"),
    ] {
        let history = s.history(Register);
        history.begin(0, Register::write("x", 1)).ok(());
        history.begin(0, operation).ok(result);
        let report = history.finish().await;
        assert_eq!(report.reasons(), ["invalid"]);
        assert_says(report, words);
    }
    let history = s.history(Store);
    history.begin(0, (0, Request::Write(1))).ok(());
    history.begin(0, (0, Request::Read)).ok("1");
    let report = history.finish().await;
    assert_eq!(report.verdict(), Verdict::Violated);
    assert_says(report, "`ok` was given a string, and `step` gives a number");
}

struct Stock;

impl Model for Stock {
    type State = u8;
    type Operation = ();

    fn initial(&self) -> u8 {
        1
    }

    fn step(&self, left: &mut u8, (): &()) -> Value {
        *left = left.checked_sub(1).expect("sold out");
        Value::from(*left)
    }
}

#[harness::e2e]
async fn a_model_that_panics_is_no_pass(s: Scenario) {
    let history = s.history(Stock);
    history.begin(0, ()).ok(0);
    history.begin(0, ()).ok(0);

    let report = history.finish().await;

    assert_eq!(report.reasons(), ["invalid"]);
    assert_says(report, "model panicked: sold out");
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn only_prints_its_report(s: Scenario) {
    let history = s.history(Register);
    history.begin(0, Register::read("x")).ok(1);
    println!("{}", history.finish().await);
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn begins_too_late(s: Scenario) -> Result {
    let history = s.history(Set);
    history.begin(0, Set::add(1)).ok(());
    history.begin(0, Set::read()).ok([1]);
    history.finish().await.held()?;
    history.begin(0, Set::read()).ok([2]);
    Ok(())
}

#[harness::e2e]
#[case::printed("only_prints_its_report", "is not linearizable")]
#[case::late("begins_too_late", "began after the history's `finish()`")]
async fn nothing_slips_past_finish(s: Scenario, #[case] test: &str, #[case] words: &str) -> Result {
    assert_says(failure_of(&s, &format!("history::verdicts::{test}")).await?, words);
    Ok(())
}
