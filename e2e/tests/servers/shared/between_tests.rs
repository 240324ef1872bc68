//! What passes between tests through a set-up, and what holds them up.

use std::time::Duration;

use e2e::{assert_says, sh};
use harness::{Result, Scenario};

use super::{front, server};
use crate::{case, outside, told};

const SECRET: &str = "k3y/of+one=test";

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn first_gives_a_secret(s: Scenario) -> Result {
    let is_early = case() == "early=1";
    is_early.then(|| s.secret(SECRET));
    let orders = if case() == "through=front" { front(&s).await? } else { server(&s).await? };
    (!is_early).then(|| s.secret(SECRET));
    std::fs::write(orders, format!("echo got {SECRET} | tee log; : > \"$OUTSIDE/done\"\n"))?;
    Ok(s.wait_for_file(outside("done")).await.map(drop)?)
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn second_fails(s: Scenario) -> Result {
    let orders = if case() == "reads=front" { front(&s).await? } else { server(&s).await? };
    let log = sh(&s, r#"tee copy < "$1""#).arg(orders.with_file_name("log")).run().await?;
    s.record("log", log.stdout());
    if case() == "crash=1" {
        std::fs::write(orders, "echo PANIC; : > \"$OUTSIDE/crashed\"\n")?;
        s.wait_for_file(outside("crashed")).await?;
    }
    Err(format!("the log has {}", log.stdout()).into())
}

#[harness::e2e]
#[case::declared_after_the_call("")]
#[case::declared_before_it("early=1")]
#[case::given_through_another_set_up("through=front")]
#[case::read_through_another_set_up("reads=front")]
#[case::when_the_set_up_fails("crash=1")]
async fn one_tests_secret_is_hidden_in_the_failure_of_another(
    s: Scenario,
    #[case] case: &str,
) -> Result {
    let tests = ["--test-threads=1", "between_tests::first_", "between_tests::second_"];

    let output = told(&s, e2e::runner(&s), case).args(tests).fails(101).await?;

    assert_says(output.stdout(), " 1 passed; 1 failed");
    assert_says(output.stdout(), "the log has got [token]");
    assert!(!output.to_string().contains("of+one"), "{output}");
    assert_eq!(sh(&s, "grep -rl of+one artifacts; test -d artifacts").run().await?.stdout(), "");
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn third_has_the_same_text(s: Scenario) -> Result {
    server(&s).await?;
    s.record("text", SECRET);
    assert_eq!(s.finish().await?.stable()["records"]["text"], SECRET);
    Ok(())
}

#[harness::e2e]
async fn the_evidence_of_a_test_does_not_depend_on_the_secrets_of_another(s: Scenario) -> Result {
    let tests = ["--test-threads=1", "between_tests::first_", "between_tests::third_"];
    assert_says(told(&s, e2e::runner(&s), "").args(tests).run().await?.stdout(), " 2 passed");
    Ok(())
}

/// Its task blocks the thread once a test has its value.
#[harness::shared(timeout = "20s")]
async fn blocked() -> Result {
    tokio::spawn(async {
        while !outside("block").exists() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        std::fs::write(outside("blocked"), "").expect("the folder is there");
        loop {
            std::thread::park();
        }
    });
    Ok(())
}

#[harness::e2e(timeout = "1h")]
#[ignore = "fails on purpose; another test runs it"]
async fn waits_for_a_blocked_one(s: Scenario) -> Result {
    blocked(&s).await?;
    std::fs::write(outside("block"), "")?;
    Ok(s.wait_for_file(outside("blocked")).await.map(drop)?)
}

#[harness::e2e]
async fn a_set_up_whose_thread_is_blocked_times_out(s: Scenario) -> Result {
    let runner = told(&s, e2e::inner(&s, "shared::between_tests::waits_for_a_blocked_one"), "");

    let output = runner.env("HARNESS_TIME_SCALE", "0.25").fails(101).await?;

    assert_says(output.stdout(), "the shared set-up `blocked` failed after it was up");
    assert_says(output.stdout(), "stop blocking its thread");
    Ok(())
}
