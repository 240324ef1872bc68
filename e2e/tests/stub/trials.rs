//! Long runs.

use harness::{Result, Scenario};

use crate::sh;

#[harness::e2e]
async fn a_thousand_calls_are_all_served_in_order(s: Scenario) -> Result {
    s.stub("step")?.on_any().times(1000).stdout(".");

    let script = "i=0; while [ $i -lt 1000 ]; do step $i; i=$((i+1)); done";

    assert_eq!(sh(&s, script).run().await?.stdout().len(), 1000);
    assert!(s.stub_calls().iter().enumerate().all(|(i, call)| call.args() == [i.to_string()]));
    Ok(())
}

#[harness::e2e(timeout = "300s")]
async fn a_hundred_thousand_writes_arrive_in_order(s: Scenario) -> Result {
    s.stub("count")?.on_any().handle(|stub| async move {
        for number in 0..100_000 {
            stub.write_stdout(format!("{number}\n")).await?;
        }
        Ok(())
    });

    let output = s.command("count").run().await?;

    assert!(output.stdout().lines().map(|line| line.parse().ok()).eq((0..100_000).map(Some)));
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn overfull(s: Scenario) -> Result {
    s.stub("sink")?.on_any().read_stdin().times(130);
    s.write("input", vec![b'x'; 1 << 20])?;
    sh(&s, "i=0; while [ $i -lt 130 ]; do sink <input; i=$((i+1)); done").run().await?;
    Ok(())
}

#[harness::e2e]
async fn a_full_journal_fails_the_test_and_the_stubs_go_on(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "trials::overfull").await?;

    assert!(report.contains("the journal of stub calls is full after 128 calls"), "{report}");
    assert!(!report.contains("\nthen "), "{report}");
    Ok(())
}
