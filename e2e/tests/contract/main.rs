//! What the stub, the worker and the service have in common. Each case runs against all three.

mod fakes;
mod faults;
mod handlers;
mod journal;
mod jsonrpc;
mod rules;
mod waits;

use harness::{Result, Scenario, Verdict};

use fakes::{Fake, Kind};

/// Finishes a fake that must have exactly this finding, and returns its explanation.
async fn finding(fake: &Fake, verdict: Verdict, reason: &str) -> String {
    let report = fake.finish().await;
    assert_eq!((report.verdict(), report.reasons()), (verdict, vec![reason]), "{report}");
    report.to_string()
}

/// Runs an inner test against one kind of fake, and returns the report of its failure.
async fn failure_of(s: &Scenario, test: &str, kind: Kind) -> Result<String> {
    let output = e2e::inner(s, test).env("KIND", format!("{kind:?}")).fails(101).await?;
    assert!(output.stdout().contains(" 0 passed; 1 failed;"), "{}", output.stdout());
    Ok(output.stdout().into())
}

/// The fake that [`failure_of`] asks an inner test to use.
async fn inner_fake(s: &Scenario) -> Result<Fake> {
    let wanted = std::env::var("KIND")?;
    let mut kinds = [Kind::Stub, Kind::Worker, Kind::Service].into_iter();
    Fake::new(s, kinds.find(|kind| format!("{kind:?}") == wanted).ok_or("no such kind")?).await
}
