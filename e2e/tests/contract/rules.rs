//! Which rule serves a call, how often, and with which answer.

use harness::{Fault, Result, Scenario, Verdict};

use crate::{Fake, Kind, failure_of, finding, inner_fake};

#[harness::e2e]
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

#[harness::e2e]
async fn a_sequence_ends_by_repeating_its_last_answer(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("work").answer("1").then().answer("2").then().answer("3");

    assert_eq!(fake.calls_of("work", 4).await?, ["1", "2", "3", "3"]);
    Ok(())
}

#[harness::e2e]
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

#[harness::e2e]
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

#[harness::e2e]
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

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn adds_a_rule_late(s: Scenario) -> Result {
    let fake = inner_fake(&s).await?;
    fake.finish().await.held()?;
    fake.on("work");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn adds_a_fault_late(s: Scenario) -> Result {
    let fake = inner_fake(&s).await?;
    let rule = fake.on("work").optional();
    fake.finish().await.held()?;
    rule.fault(Fault::Crash);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn raises_a_count_late(s: Scenario) -> Result {
    let fake = inner_fake(&s).await?;
    let rule = fake.on("work");
    fake.call("work").await?;
    fake.finish().await.held()?;
    rule.times(2);
    Ok(())
}

#[harness::e2e]
async fn nothing_that_would_go_unchecked_can_be_added_after_finish(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
    #[values("adds_a_rule_late", "adds_a_fault_late", "raises_a_count_late")] test: &str,
) -> Result {
    let report = failure_of(&s, &format!("rules::{test}"), kind).await?;

    assert!(report.contains("has finished"), "{report}");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn misbehaves_late(s: Scenario) -> Result {
    let fake = inner_fake(&s).await?;
    fake.on("work").optional().answer("done");
    fake.finish().await.held()?;
    assert_eq!(fake.call("work").await?, "done");
    fake.call("stray").await.map(drop)
}

#[harness::e2e]
async fn a_finished_fake_serves_on_and_still_fails_the_test(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let report = failure_of(&s, "rules::misbehaves_late", kind).await?;

    assert!(report.contains("stray") && report.contains("nearest"), "{report}");
    Ok(())
}

#[harness::e2e(timeout = "1s")]
#[ignore = "fails on purpose; another test runs it"]
async fn overruns_after_finish(s: Scenario) -> Result {
    inner_fake(&s).await?.finish().await.held()?;
    s.command("sleep").arg("20").run().await?;
    Ok(())
}

#[harness::e2e]
async fn finishing_a_fake_leaves_the_timeout_in_force(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let report = failure_of(&s, "rules::overruns_after_finish", kind).await?;

    assert!(report.contains("timed out after"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn an_answer_can_be_repeated(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("work").answer("1").repeat(2).then().answer("2").then().answer("3");

    assert_eq!(fake.calls_of("work", 5).await?, ["1", "1", "2", "3", "3"]);
    Ok(())
}

#[harness::e2e]
async fn a_closure_picks_some_calls_and_a_catch_all_takes_the_rest(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on_match(|word| word.len() == 3).answer("short");
    fake.on_any().answer("other");

    assert_eq!([fake.call("run").await?, fake.call("work").await?], ["short", "other"]);
    Ok(())
}

#[harness::e2e]
async fn a_closure_that_panics_is_a_violation(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on_match(|word| panic!("what is {word}?")).optional();

    fake.call("work").await?;

    let report = finding(&fake, Verdict::Violated, "handler-failed").await;
    assert!(report.contains("what is work?"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn runs_count_the_work_and_not_the_calls(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    let work = fake.on("work").answer("ok").fault(Fault::refuse("no")).fault(Fault::DropReply);

    let mut runs = Vec::new();
    for _ in 0..3 {
        fake.call("work").await?;
        runs.push(work.runs());
    }

    assert_eq!(runs, [0, 1, 2]);
    Ok(())
}

#[harness::e2e]
async fn a_named_rule_has_events(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("work").answer("ok").name("job");

    s.mark("before");
    fake.call("work").await?;
    s.mark("after");

    for [first, second] in
        [["before", "job.request"], ["job.request", "job.done"], ["job.done", "after"]]
    {
        s.assert_order(first, second)?;
        assert_eq!(s.assert_order(second, first).unwrap_err().verdict(), Verdict::Violated);
    }
    Ok(())
}

#[harness::e2e]
async fn an_unused_rule_names_the_rule_that_hides_it(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
    #[values(false, true)] has_closure: bool,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("rest");
    let (_, line) = (fake.on_any(), line!());
    let _ = if has_closure { fake.on_match(|_| unreachable!()) } else { fake.on("work") };

    for word in ["rest", "work", "rest"] {
        fake.call(word).await?;
    }

    let report = finding(&fake, Verdict::Violated, "unused-rule").await;
    assert!(report.contains(&format!("contract/rules.rs:{line}")), "{report}");
    assert!(report.contains("narrower rule first") && !report.contains("optional"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn an_answer_that_no_call_comes_to_is_unused(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("work").answer("busy").then().answer("done");
    fake.on("play").answer("busy").then().answer("done").optional();

    fake.call("work").await?;
    fake.call("play").await?;

    let report = finding(&fake, Verdict::Violated, "unused-rule").await;
    assert!(report.contains("only 1 of the 2 answers") && !report.contains("play"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn no_wider_rule_serves_a_forbidden_call(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("retry").times(0);
    fake.on("retry").answer("again");
    fake.on("drop").times(0);
    fake.on_match(|word| word.starts_with('d')).optional().answer("fine");
    fake.on_any().answer("fine");
    fake.on_match(|word| word == "wipe").times(0);

    assert_eq!([fake.call("retry").await?, fake.call("work").await?], ["again", "fine"]);
    for word in ["drop", "wipe"] {
        assert_ne!(fake.call(word).await?, "fine");
    }

    let report = finding(&fake, Verdict::Violated, fake.unexpected()).await;
    assert!(report.contains("drop`") && report.contains("wipe`"), "{report}");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn sets_things_twice(s: Scenario) -> Result {
    let fake = inner_fake(&s).await?;
    fake.on("a").optional().answer("1").answer("2");
    fake.on("b").optional().handle(|| async { Ok("1") }).handle(|| async { Ok("2") });
    fake.on("c").optional().repeat(1).repeat(2);
    let rule = fake.on("d");
    fake.calls_of("d", 2).await?;
    rule.times(1);
    Ok(())
}

#[harness::e2e]
async fn setting_a_thing_twice_fails_the_test(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let report = failure_of(&s, "rules::sets_things_twice", kind).await?;

    for word in ["a", "b", "c", "d"] {
        let is_about = |line: &str| line.contains(&format!("{word}` ")) && line.contains("already");
        assert!(report.lines().any(is_about), "{word}: {report}");
    }
    Ok(())
}

#[harness::e2e]
async fn finish_judges_a_call_that_is_still_on_its_way(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;

    let call = fake.begin("stray").await?;

    finding(&fake, Verdict::Violated, fake.unexpected()).await;
    call.rest_after_input().await.map(drop)
}
