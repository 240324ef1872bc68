//! Every fault, as its caller sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use harness::{Fault, Gate, Result, Scenario, Verdict};

use crate::{Fake, Kind, finding};

#[harness::e2e]
#[case::refuse(Fault::refuse("busy"), 0, |seen: &str| seen == "busy")]
#[case::crash(Fault::Crash, 0, str::is_empty)]
#[case::drop_reply(Fault::DropReply, 1, str::is_empty)]
#[case::truncate(Fault::Truncate(2), 1, |seen: &str| seen == "wx")]
#[case::pad(Fault::Pad(3), 1, |seen: &str| seen == "wxyz   ")]
#[case::duplicate(Fault::Duplicate, 1, |seen: &str| seen.matches("wxyz").count() == 2)]
#[case::garbage(Fault::Garbage, 1, |seen: &str| seen.contains('\u{fffd}') && !seen.contains("wxyz"))]
async fn a_fault_hits_one_call(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
    #[case] fault: Fault,
    #[case] work_done: usize,
    #[case] is_right: fn(&str) -> bool,
) -> Result {
    let (fake, runs) = (Fake::new(&s, kind).await?, Arc::new(AtomicUsize::new(0)));
    let counter = runs.clone();
    fake.on("work").fault(fault).handle(move || {
        counter.fetch_add(1, SeqCst);
        async { Ok("wxyz") }
    });

    let seen = fake.call("work").await?;

    assert!(is_right(&seen), "{seen:?}");
    assert_eq!(runs.load(SeqCst), work_done);
    assert_eq!(fake.call("work").await?, "wxyz");
    Ok(())
}

#[harness::e2e]
async fn a_delayed_call_is_answered_late(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let (fake, delay) = (Fake::new(&s, kind).await?, Duration::from_millis(200));
    fake.on("work").answer("done").fault(Fault::Delay(delay));
    let began = Instant::now();

    assert_eq!(fake.begin("work").await?.reply().await?, "done");

    assert!(began.elapsed() >= delay);
    Ok(())
}

#[harness::e2e]
async fn a_held_call_is_overtaken(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let (fake, gate) = (Fake::new(&s, kind).await?, Gate::new());
    fake.on("work").answer("1").then().answer("2").fault(Fault::Hold(gate.clone()));

    let held = fake.begin("work").await?;
    gate.wait_for_call().await?;
    let later = fake.call("work").await?;
    gate.open();

    // A service takes the next answer when the work begins; the others, when the call arrives.
    let expected = if kind == Kind::Service { ["2", "1"] } else { ["1", "2"] };
    assert_eq!([held.reply().await?, later], expected);
    Ok(())
}

#[harness::e2e]
async fn faults_queue_in_order(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    let rule = fake.on("work").answer("done");
    rule.fault(Fault::refuse("a").after(1).times(2)).fault(Fault::refuse("b").always());

    assert_eq!(fake.calls_of("work", 5).await?, ["done", "a", "a", "b", "b"]);
    Ok(())
}

#[harness::e2e]
async fn a_call_that_does_no_work_is_counted_and_takes_no_answer(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    let rule = fake.on("work").times(4).answer("1").then().answer("2");
    rule.fault(Fault::refuse("busy")).fault(Fault::Crash);

    assert_eq!(fake.calls_of("work", 4).await?, ["busy", "", "1", "2"]);
    Ok(())
}

#[harness::e2e]
async fn a_fault_that_meets_no_call_is_unproven(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("work").fault(Fault::Crash.after(1));

    fake.call("work").await?;

    let report = finding(&fake, Verdict::Unproven, "unfired-fault").await;
    assert!(report.contains("never fired"), "{report}");
    Ok(())
}

#[harness::e2e]
#[case::truncate(Fault::Truncate(1000))]
#[case::pad(Fault::Pad(0))]
async fn a_fault_that_changes_nothing_is_unproven(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
    #[case] fault: Fault,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("work").answer("done").fault(fault);

    assert_eq!(fake.call("work").await?, "done");

    finding(&fake, Verdict::Unproven, "unfired-fault").await;
    Ok(())
}

/// A service always has a head to send twice.
#[harness::e2e]
async fn no_reply_cannot_be_sent_twice(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("work").fault(Fault::Duplicate);

    assert_eq!(fake.call("work").await?, "");

    finding(&fake, Verdict::Unproven, "unfired-fault").await;
    Ok(())
}

/// A service's handler runs to its end whatever the client does.
#[harness::e2e]
async fn a_fault_whose_call_ends_before_its_reply_is_unproven(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker)] kind: Kind,
) -> Result {
    let (fake, gate) = (Fake::new(&s, kind).await?, Gate::new());
    let closed = gate.clone();
    fake.on("work").fault(Fault::Garbage).handle(move || {
        let closed = closed.clone();
        async move {
            closed.pass().await;
            Ok("done")
        }
    });

    let call = fake.begin("work").await?;
    gate.wait_for_call().await?;
    call.abandon().await?;

    finding(&fake, Verdict::Unproven, "unfired-fault").await;
    Ok(())
}

#[harness::e2e]
#[case::refused(Fault::refuse("busy"), "busy")]
#[case::cut(Fault::Truncate(2), "wx")]
async fn a_call_can_wait_and_then_meet_another_fault(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
    #[case] next: Fault,
    #[case] seen: &str,
) -> Result {
    let (fake, gate) = (Fake::new(&s, kind).await?, Gate::new());
    gate.open();
    let rule = fake.on("work").answer("wxyz");
    rule.fault(Fault::Hold(gate.clone()).followed_by(next));

    assert_eq!(fake.calls_of("work", 2).await?, [seen, "wxyz"]);

    Ok(gate.wait_for_call().await?)
}

#[harness::e2e]
#[case::at_once(Fault::refuse("busy").into())]
#[case::on_the_reply(Fault::Garbage.into())]
#[case::after_a_wait(Fault::Delay(Duration::from_millis(1)).followed_by(Fault::refuse("busy")))]
async fn a_fault_must_fire_as_often_as_planned(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
    #[case] plan: harness::FaultPlan,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("once").answer("ok").fault(plan.clone().times(3));
    fake.on("twice").answer("ok").fault(plan.clone().times(2));
    fake.on("ever").answer("ok").fault(plan.always());

    for word in ["once", "twice", "twice", "ever"] {
        fake.begin(word).await?.reply().await?;
    }

    let report = finding(&fake, Verdict::Unproven, "unfired-fault").await;
    assert!(report.contains("fired 1 of 3 times") && report.contains("`always()`"), "{report}");
    assert!(report.contains("1 call came") && report.contains("may not have retried"), "{report}");
    assert!(!report.contains("twice") && !report.contains("ever`"), "{report}");
    Ok(())
}
