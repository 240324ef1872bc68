//! What fails a test even though its body returns `Ok`, and how the report reads.

use std::time::Duration;

use harness::{ErrorKind, Fault, Result, Scenario, Verdict, json};

use crate::{close, launch, result};

#[harness::e2e]
#[case::unexpected("unexpected", &["received `initialise`, which no rule expects", "nearest   `initialize` (e2e/tests/worker/failures.rs:"])]
#[case::unused("unused", &["the rule for `shutdown` on `worker` was never used"])]
#[case::unfired("unfired", &["the fault `crash` on `work` on `worker` never fired"])]
#[case::panicked("panicked", &["the handler for `work` on `worker` panicked", "wrong depth"])]
#[case::erred("erred", &["the handler for `work` on `worker` failed: no depth"])]
#[case::late("late", &["received `late`, which no rule expects"])]
#[case::left_running("left_running", &["worker", "still running"])]
#[case::misnamed("misnamed", &["cannot make a fake `a/b`"])]
async fn the_test_fails(s: Scenario, #[case] test: &str, #[case] expected: &[&str]) -> Result {
    let report = e2e::failure_of(&s, &format!("failures::{test}")).await?;

    assert!(expected.iter().all(|words| report.contains(words)), "{report}");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn unexpected(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("shutdown").optional();
    worker.on("initialize").optional();
    let mut host = launch(&worker)?;
    assert_eq!(host.call("initialise")?["error"]["code"], -32601);
    close(host);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn unused(s: Scenario) {
    s.worker().on("shutdown");
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn unfired(s: Scenario) {
    s.worker().on("work").optional().fault(Fault::Crash);
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn panicked(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("work").handle(|call| async move {
        assert_eq!(call.params()["depth"], 1, "wrong depth");
        Ok(())
    });
    let mut host = launch(&worker)?;
    host.call("work")?;
    close(host);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn erred(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("work").handle(|_| async { Err("no depth".into()) });
    let mut host = launch(&worker)?;
    host.call("work")?;
    close(host);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn late(s: Scenario) -> Result {
    let worker = s.worker();
    let mut host = launch(&worker)?;
    worker.finish().await.held()?;
    host.notify("late")?;
    close(host);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn left_running(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on_end_of_input();
    drop(launch(&worker)?);
    worker.wait_for_launch().await?;
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn misnamed(s: Scenario) {
    s.worker().name("a/b");
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_call_past_a_count_and_a_stray_response_are_unexpected(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("once").times(1);
    let mut host = launch(&worker)?;

    result(&mut host, "once")?;
    host.send(&json!({ "jsonrpc": "2.0", "id": 9, "result": 1 }))?;
    assert_eq!(host.call("once")?["error"]["code"], -32601);

    let report = worker.finish().await;
    assert_eq!((report.verdict(), report.reasons()), (Verdict::Violated, vec!["unexpected-call"]));
    for words in ["which has served all its calls", "a response that no request awaits"] {
        assert!(report.to_string().contains(words), "{report}");
    }
    close(host);
    Ok(())
}

#[harness::e2e]
async fn a_closure_that_panics_does_not_hang_the_host(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on_match(|message| message["params"].as_str().unwrap() == "x").optional();
    let mut host = launch(&worker)?;

    assert_eq!(host.call("work")?["error"]["code"], -32603);

    assert_eq!(worker.finish().await.reasons(), ["handler-failed"]);
    close(host);
    Ok(())
}

#[harness::e2e]
async fn a_wait_that_times_out_says_that_nothing_was_launched(s: Scenario) -> Result {
    let worker = s.within(Duration::from_millis(1)).worker();

    let error = worker.wait_for_call("initialize").await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(error.to_string().contains("it was never launched"), "{error}");
    Ok(())
}
