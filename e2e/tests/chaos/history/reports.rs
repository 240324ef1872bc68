//! What a violation shows.

use std::collections::VecDeque;

use e2e::{assert_says, failure_of};
use harness::history::{Model, Register, Set};
use harness::{Report, Result, Scenario, Value};

use super::simulation::{Request, Store};

/// Without the test's line, and the times at the start of each operation's.
fn without_times(report: &Report) -> String {
    assert!(report.held().is_err());
    let text = report.to_string();
    let lines = text.lines().skip(1).map(|line| match line.split_once("  client ") {
        Some((_, rest)) => format!("client {rest}"),
        None => {
            line.split_once(".rs:").map_or(line, |it| it.1.split_once(' ').unwrap().1).trim().into()
        }
    });
    Vec::from_iter(lines).join("\n")
}

#[harness::e2e]
async fn a_stale_read_is_shown_with_the_two_writes(s: Scenario) {
    let history = s.history(Register);
    for value in 0..50 {
        history.begin("ann", Register::write("x", value)).ok(());
        drop(history.begin("cy", Register::write("x", 100 + value)));
        history.begin("cy", Register::write("y", value)).ok(());
    }
    history.begin("bob", Register::read("x")).ok(7);

    insta::assert_snapshot!(without_times(&history.finish().await), @r"
    the history of the key `x` is not linearizable
    why       read(x) of client bob found 7, but it began after write(x, 49) of client ann had ended,
    and nothing can have written 7 between the two
    client ann  write(x, 7)   ok
    client ann  write(x, 49)  ok
    client bob  read(x)       ok: 7
    ");
}

#[harness::e2e]
async fn a_stale_read_is_set_against_what_had_ended_before_it(s: Scenario) {
    let history = s.history(Register);
    history.begin(0, Register::write("x", 1)).ok(());
    drop(history.begin(0, Register::write("x", 2)));
    history.begin(1, Register::read("x")).ok(2);
    history.begin(2, Register::read("x")).ok(1);
    assert_says(without_times(&history.finish().await), "after read(x) of client 1 had found 2");

    let history = s.history(Register);
    history.begin(0, Register::write("x", 1)).ok(());
    history.begin(0, Register::write("x", 2)).ok(());
    let stale = history.begin(2, Register::read("x"));
    history.begin(1, Register::read("x")).ok(2);
    stale.ok(1);
    assert_says(without_times(&history.finish().await), "after write(x, 2) of client 0 had ended");
}

#[harness::e2e]
async fn a_value_that_nothing_wrote_is_shown_with_any_attempt(s: Scenario) {
    for (value, words) in
        [(1, "attempts to write that had no effect"), (2, "nothing had written that")]
    {
        let history = s.history(Register);
        history.begin(0, Register::write("x", 1)).fail();
        history.begin(0, Register::read("x")).ok(value);

        let text = without_times(&history.finish().await);

        assert_says(&text, words);
        assert_eq!(text.contains("write(x, 1)  failed"), value == 1, "{text}");
    }
}

#[harness::e2e]
async fn a_custom_model_says_what_it_would_have_returned(s: Scenario) {
    let history = s.history(Store);
    (0..200).for_each(|_| history.begin(0, (0, Request::Add(1))).ok(()));
    drop(history.begin(0, (0, Request::Add(1))));
    history.begin(1, (0, Request::Read)).ok(199);

    let text = without_times(&history.finish().await);

    assert_says(&text, "(0, Read) of client 1 returned 199, but in any order");
    assert_says(&text, "the model returns 200 or 201");
    assert_says(&text, "more that may matter");
    assert!(text.lines().count() < 20, "{text}");
}

struct Queue;

impl Model for Queue {
    type State = VecDeque<u8>;
    /// A push, or a pop.
    type Operation = Option<u8>;

    fn initial(&self) -> VecDeque<u8> {
        VecDeque::new()
    }

    fn step(&self, queue: &mut VecDeque<u8>, pushed: &Option<u8>) -> Value {
        queue.extend(pushed);
        if pushed.is_some() { Value::Null } else { queue.pop_front().into() }
    }
}

#[harness::e2e]
async fn an_early_operation_is_shown_if_it_names_the_expected_result(s: Scenario) {
    let history = s.history(Queue);
    (0..50).for_each(|item| history.begin(0, Some(item)).ok(()));
    history.begin(1, None).ok(49);

    let text = without_times(&history.finish().await);

    assert!(["Some(0)", "Some(49)", "ok: 49"].iter().all(|row| text.contains(row)), "{text}");
}

#[harness::e2e]
async fn long_values_that_begin_alike_can_be_told_apart(s: Scenario) {
    let (history, long) =
        (s.history(Register), |middle| format!("{0}{middle}{0}", "a".repeat(500)));
    history.begin(0, Register::write("x", long(1))).ok(());
    history.begin(0, Register::write("x", long(2))).ok(());
    history.begin(0, Register::read("x")).ok(long(1));

    let text = without_times(&history.finish().await);

    let rows = text.lines().filter(|line| line.starts_with("client"));
    let digests = Vec::from_iter(rows.map(|row| &row.split_once("…#").unwrap().1[..6]));
    assert!(digests[0] == digests[2] && digests[0] != digests[1], "{text}");
}

#[harness::e2e]
async fn secrets_and_control_characters_are_not_shown(s: Scenario) {
    let secret = format!("quote\"{}", "hunter2".repeat(20));
    s.secret(&secret);
    let history = s.history(Register);
    history.begin("\x1b[2J\n", Register::write(&secret, json_with(&secret))).ok(());
    history.begin(&secret, Register::read(&secret)).ok(());

    let text = without_times(&history.finish().await);

    assert!(!text.contains("hunter2") && !text.contains('\x1b'), "{text}");
    assert_says(text, r#"write([token], {"note":"[token]","password":"[token]"})"#);
}

fn json_with(secret: &str) -> Value {
    harness::json!({ "note": secret, "password": "hunter2-hunter2" })
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn loses_an_element_in_a_pause(s: Scenario) -> Result {
    let early = s.command("cat").name("early").start().await?;
    let store = s.command("cat").name("store").start().await?;
    let history = s.history(Set);
    early.pause().await?;
    early.resume().await?;
    history.begin("ann", Set::add(1)).ok(());
    store.pause().await?;
    store.resume().await?;
    history.begin("bob", Set::read()).ok([0; 0]);
    Ok(())
}

#[harness::e2e]
async fn the_end_of_a_test_shows_a_violation_beside_its_faults(s: Scenario) -> Result {
    let test = "history::reports::loses_an_element_in_a_pause";

    let printed = failure_of(&s, test).await?;

    let (_, finding) =
        printed.split_once("the set has lost 1 of its 1 element").ok_or(&*printed)?;
    let mut faults = finding.lines().skip_while(|line| !line.trim_start().starts_with("faults"));
    assert_says(faults.next().ok_or(&*printed)?, "store: pause");
    assert!(!finding.contains("early: paused"), "{printed}");
    let page = s.read(format!("artifacts/chaos/{}/report.html", test.replace("::", ".")))?;
    assert!(page.contains("client ann") && page.contains("add(1)"));
    Ok(())
}
