//! Handlers that err, panic or hang.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use harness::{Fault, Gate, Result, Scenario, Verdict};

use crate::{Fake, Kind, finding};

#[harness::e2e]
async fn a_handler_s_error_is_a_violation(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("work").handle(|| async { Err("no such job")? });

    fake.call("work").await?;

    let report = finding(&fake, Verdict::Violated, "handler-failed").await;
    assert!(report.contains("work`") && report.contains("no such job"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn a_handler_s_panic_is_a_violation_even_behind_a_fault(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("work").fault(Fault::DropReply).handle(|| async { panic!("the wrong job") });
    fake.on("rest").answer("fine");

    fake.call("work").await?;

    assert_eq!(fake.call("rest").await?, "fine");
    let report = finding(&fake, Verdict::Violated, "handler-failed").await;
    assert!(report.contains("panicked: the wrong job"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn a_handler_that_blocks_for_ever_is_unproven(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
    #[values(false, true)] waits_first: bool,
) -> Result {
    let fake = Fake::new(&s.within(Duration::from_secs(1)), kind).await?.called_through(&s);
    let (gate, release) = (Gate::new(), Arc::new(Barrier::new(2)));
    gate.open();
    let (reached, blocker) = (gate.clone(), release.clone());
    fake.on("work").handle(move || {
        let (reached, blocker) = (reached.clone(), blocker.clone());
        async move {
            if waits_first {
                tokio::task::yield_now().await;
            }
            reached.pass().await;
            tokio::task::block_in_place(|| blocker.wait());
            Ok("late")
        }
    });

    let call = fake.begin("work").await?;
    gate.wait_for_call().await?;
    call.abandon().await?;

    finding(&fake, Verdict::Unproven, "handler-hung").await;
    release.wait();
    Ok(())
}
