//! Journals of effects, their rules and faults, and crash tests.

mod exact;

use harness::{ErrorKind, Result, Scenario, Verdict};

#[harness::e2e]
async fn without_ptrace_nothing_passes_and_the_error_says_why(s: Scenario) -> Result {
    let inner = e2e::inner(&s, "on_the_portable_back_end").env("HARNESS_BACKEND", "portable");
    e2e::assert_says(inner.run().await?.stdout(), " 1 passed;");
    Ok(())
}

#[harness::e2e]
#[ignore = "needs the portable back end; another test runs it"]
async fn on_the_portable_back_end(s: Scenario) -> Result {
    let effects = s.effects();
    let refused = s.command("true").observed_by(&effects).run().await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Refused);
    e2e::assert_says(refused, "cannot observe `true`: it needs");

    let disk = s.disk("data")?;
    assert_eq!(
        s.command("true").on_disk(&disk).run().await.unwrap_err().kind(),
        ErrorKind::Refused
    );
    assert_eq!(disk.power_cut().await.unwrap_err().kind(), ErrorKind::Refused);

    let crashes = s.crash_test(".", s.command("true")).check(async |_| Ok(())).await;
    for report in [effects.finish().await, disk.finish().await, crashes] {
        assert_eq!((report.verdict(), report.reasons()), (Verdict::Unproven, vec!["unsupported"]));
    }
    Ok(())
}
