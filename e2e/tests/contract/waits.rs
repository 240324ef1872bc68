//! Waiting for calls, and for their work.

use std::time::Duration;

use harness::{ErrorKind, Fault, Gate, Result, Scenario};

use crate::{Fake, Kind};

/// Whether a wait is still waiting after it has looked once.
async fn is_pending(wait: impl Future) -> bool {
    tokio::select! {
        biased;
        _ = wait => false,
        () = async {} => true,
    }
}

#[harness::e2e]
async fn a_wait_for_calls_ends_with_the_last_of_them(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on_any();
    fake.call("a").await?;
    let mut both = Box::pin(fake.wait_for_calls(2));
    assert!(is_pending(&mut both).await);

    fake.call("b").await?;

    assert_eq!(both.await?, 2);
    Ok(())
}

#[harness::e2e]
async fn each_wait_for_a_call_takes_the_next(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on_any();
    fake.call("work").await?;
    fake.call("rest").await?;
    assert_eq!(fake.wait_for_call("rest").await?, "rest");
    assert_eq!(fake.wait_for_call("work").await?, "work");
    let mut next = Box::pin(fake.wait_for_call("work"));
    assert!(is_pending(&mut next).await);

    fake.call("work").await?;

    assert_eq!(next.await?, "work");
    Ok(())
}

#[harness::e2e]
async fn a_held_call_has_not_run(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    let gate = Gate::new();
    let work = fake.on("work").answer("ok").fault(Fault::Hold(gate.clone()));
    let call = fake.begin("work").await?;
    gate.wait_for_call().await?;
    let mut run = Box::pin(work.wait_for_runs(1));
    assert!(is_pending(&mut run).await);

    gate.open();

    run.await?;
    assert_eq!(call.reply().await?, "ok");
    Ok(())
}

#[harness::e2e]
async fn a_wait_that_gives_up_says_what_it_wanted(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s.within(Duration::from_millis(50)), kind).await?.called_through(&s);
    let work = fake.on("work");
    fake.call("work").await?;

    let waits =
        tokio::join!(fake.wait_for_calls(2), fake.wait_for_call("rest"), work.wait_for_runs(2));

    let errors = [waits.0.unwrap_err(), waits.1.unwrap_err(), waits.2.unwrap_err()];
    for (error, wanted) in errors.iter().zip(["2 calls to the ", "rest`", "2 runs of "]) {
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert!(error.to_string().contains(wanted), "{error}");
    }
    Ok(())
}
