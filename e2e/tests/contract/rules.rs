//! Which rule serves a call, how often, and with which answer.

use harness::{Fault, Result, Scenario, Verdict};

use crate::{Fake, Kind, failure_of, finding, inner_fake};

#[harness::e2e(strict)]
async fn the_first_rule_that_is_not_used_up_serves(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("other").optional();
    fake.on("work").times(2).answer("first");
    fake.on("work").answer("second");
    fake.on("work").optional().answer("third");

    assert_eq!(fake.calls_of("work", 4).await?, ["first", "first", "second", "second"]);
    Ok(())
}

#[harness::e2e(strict)]
async fn a_sequence_ends_by_repeating_its_last_answer(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("work").answer("1").then().answer("2").then().answer("3");

    assert_eq!(fake.calls_of("work", 4).await?, ["1", "2", "3", "3"]);
    Ok(())
}

#[harness::e2e(strict)]
async fn too_few_calls_are_a_violation(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("work").times(2);
    fake.on("rest");
    fake.on("play").times(2).optional();

    fake.call("work").await?;

    let report = finding(&fake, Verdict::Violated, "unused-rule").await;
    assert!(
        report.contains("served 1 call, not 2") && report.contains("was never used"),
        "{report}"
    );
    assert!(!report.contains("play"), "{report}");
    Ok(())
}

#[harness::e2e(strict)]
async fn one_call_too_many_is_unexpected(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("work").times(1).answer("done");

    assert_ne!(fake.calls_of("work", 2).await?[1], "done");

    finding(&fake, Verdict::Violated, fake.unexpected()).await;
    Ok(())
}

#[harness::e2e(strict)]
async fn an_unexpected_call_shows_the_nearest_rule(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("build").optional();
    fake.on("deploy").optional();

    fake.call("deplyo").await?;

    let report = finding(&fake, Verdict::Violated, fake.unexpected()).await;
    let nearest = report.lines().find(|line| line.contains("nearest")).unwrap_or_default();
    assert!(nearest.contains("deploy` (e2e/tests/contract/rules.rs:"), "{report}");
    Ok(())
}

#[harness::e2e(strict)]
#[ignore = "fails on purpose; another test runs it"]
async fn adds_a_rule_late(s: Scenario) -> Result {
    let fake = inner_fake(&s).await?;
    fake.finish().await.held()?;
    fake.on("work");
    Ok(())
}

#[harness::e2e(strict)]
#[ignore = "fails on purpose; another test runs it"]
async fn adds_a_fault_late(s: Scenario) -> Result {
    let fake = inner_fake(&s).await?;
    let rule = fake.on("work").optional();
    fake.finish().await.held()?;
    rule.fault(Fault::Crash);
    Ok(())
}

#[harness::e2e(strict)]
#[ignore = "fails on purpose; another test runs it"]
async fn raises_a_count_late(s: Scenario) -> Result {
    let fake = inner_fake(&s).await?;
    let rule = fake.on("work");
    fake.call("work").await?;
    fake.finish().await.held()?;
    rule.times(2);
    Ok(())
}

#[harness::e2e(strict)]
async fn nothing_that_would_go_unchecked_can_be_added_after_finish(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
    #[values("adds_a_rule_late", "adds_a_fault_late", "raises_a_count_late")] test: &str,
) -> Result {
    let report = failure_of(&s, &format!("rules::{test}"), kind).await?;

    assert!(report.contains("has finished"), "{report}");
    Ok(())
}

#[harness::e2e(strict)]
#[ignore = "fails on purpose; another test runs it"]
async fn misbehaves_late(s: Scenario) -> Result {
    let fake = inner_fake(&s).await?;
    fake.on("work").optional().answer("done");
    fake.finish().await.held()?;
    assert_eq!(fake.call("work").await?, "done");
    fake.call("stray").await.map(drop)
}

#[harness::e2e(strict)]
async fn a_finished_fake_serves_on_and_still_fails_the_test(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let report = failure_of(&s, "rules::misbehaves_late", kind).await?;

    assert!(report.contains("stray") && report.contains("nearest"), "{report}");
    Ok(())
}

#[harness::e2e(strict, timeout = "1s")]
#[ignore = "fails on purpose; another test runs it"]
async fn overruns_after_finish(s: Scenario) -> Result {
    inner_fake(&s).await?.finish().await.held()?;
    s.command("sleep").arg("20").run().await?;
    Ok(())
}

#[harness::e2e(strict)]
async fn finishing_a_fake_leaves_the_timeout_in_force(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let report = failure_of(&s, "rules::overruns_after_finish", kind).await?;

    assert!(report.contains("timed out after"), "{report}");
    Ok(())
}
