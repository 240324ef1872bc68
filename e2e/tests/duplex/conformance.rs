//! The 22 conformance cases of the baseline. Each also asserts why its route ended.

use fixtures::duplex::EndReason::*;
use fixtures::duplex::{
    CallError, CloseReply, Error, ExitCause, OpenRequest, Outcome, Phase, Status,
};
use harness::{CloseMode, Directive, OpenMode, Result, Scenario};
use nix::sys::signal::Signal;

use crate::rig::{Clock, Rig, a, ms};

const TOO_LARGE: &str = "this-one-chunk-is-too-large";

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c01_a_chunk_with_a_foreign_id_is_dropped(s: Scenario) -> Result {
    let directive = a(&["good-1"]).data_from("ws-EVIL", "forged").data("good-2").exit_code(0);
    let rig = Rig::open(&s, directive, |_| ()).await?;

    rig.exits(0, &["good-1", "good-2"]).await?;

    assert_eq!(rig.channel.snapshot().protocol_errors, 1);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c02_a_write_is_echoed(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&[]).echo_input(), |_| ()).await?;
    rig.listen();

    rig.channel.write("callback-payload");

    rig.channel.wait_until(|route| route.delivered_frames == 1).await?;
    assert_eq!(rig.heard(), ["echo:callback-payload"]);
    rig.closes().await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c03_early_chunks_wait_for_a_listener(s: Scenario) -> Result {
    let directive = Directive::new().data("one").data("two").data("three");
    let rig = Rig::open(&s, directive, |_| ()).await?;
    rig.channel.wait_until(|route| route.buffered_frames == 3).await?;

    rig.listen();

    assert_eq!(rig.heard(), ["one", "two", "three"]);
    rig.closes().await
}

#[harness::e2e(allow_panics, snapshot = "../../../snapshots")]
async fn c04_a_listener_that_panics_stays_attached(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&["ok-1", "boom", "ok-2"]).exit_code(0), |_| ()).await?;

    rig.exits(0, &["ok-1", "boom", "ok-2"]).await?;

    assert_eq!(rig.channel.snapshot().listener_panics, 1);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c05_a_panic_does_not_stop_the_drain(s: Scenario) -> Result {
    let directive = Directive::new().data("one").data("boom").data("three");
    let rig = Rig::open(&s, directive, |_| ()).await?;
    rig.channel.wait_until(|route| route.buffered_frames == 3).await?;

    rig.listen();

    assert_eq!(rig.heard(), ["one", "boom", "three"]);
    assert_eq!(rig.channel.snapshot().listener_panics, 1);
    rig.closes().await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c06_a_second_open_reply_is_dropped(s: Scenario) -> Result {
    let directive = a(&["hello"]).mode(OpenMode::DuplicateOpenReply).exit_code(0);
    let rig = Rig::open(&s, directive, |_| ()).await?;

    rig.exits(0, &["hello"]).await?;

    assert_eq!(rig.host.snapshot().unmatched_replies, 1);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c07_a_malformed_open_frees_the_slot(s: Scenario) -> Result {
    let malformed = Directive::new().mode(OpenMode::MalformedOpen);
    let mut rig = Rig::begin(&s, s.duplex_worker()?.worker(), malformed, |_| ()).await?;

    assert_eq!(
        rig.channel.wait_open().await.unwrap_err().to_string(),
        "DUPLEX_CHANNEL_OPEN_FAILED"
    );
    assert_eq!(rig.channel.wait().await?, Outcome::Ended(MalformedOpenReply));

    rig.channel = rig.host.open(&OpenRequest::new(Directive::new().mode(OpenMode::Normal))).await?;
    rig.closes().await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c08_one_route_at_a_time(s: Scenario) -> Result {
    let normal = Directive::new().mode(OpenMode::Normal);
    let mut rig = Rig::open(&s, normal.clone(), |_| ()).await?;
    let request = OpenRequest::new(normal);

    assert_eq!(rig.host.open(&request).await.unwrap_err().to_string(), "DUPLEX_CHANNEL_ROUTE_BUSY");
    rig.channel.close().await;

    rig.channel = rig.host.open(&request).await?;
    rig.closes().await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c09_too_many_buffered_units(s: Scenario) -> Result {
    let directive = Directive::new().data("aaaaa").data("bbbbb").data("ccccc");
    let rig = Rig::open(&s, directive, |it| it.limits.max_buffered_units = 10).await?;

    rig.ends(TooManyBufferedUnits).await?;

    rig.listen();
    assert_eq!(rig.heard(), ["aaaaa", "bbbbb"]);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c10_too_many_buffered_frames(s: Scenario) -> Result {
    let directive = Directive::new().data("a").data("b").data("c");
    let rig = Rig::open(&s, directive, |it| it.limits.max_buffered_frames = 2).await?;

    rig.ends(TooManyBufferedFrames).await?;

    rig.listen();
    assert_eq!(rig.heard(), ["a", "b"]);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c11_too_many_pending_writes(s: Scenario) -> Result {
    let directive = a(&[]).mode(OpenMode::NoWriteReply);
    let rig = Rig::open(&s, directive, |it| it.limits.max_pending_requests = 2).await?;

    rig.channel.write("one");
    rig.channel.write("two");
    assert_eq!(rig.channel.snapshot().phase, Phase::Open);
    rig.channel.write("three");

    rig.ends(TooManyPendingRequests).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c12_a_write_that_is_too_long(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&[]), |it| it.limits.max_write_units = 8).await?;

    rig.channel.write("this-write-is-too-large");

    rig.ends(WriteTooLong).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c13_too_many_protocol_errors(s: Scenario) -> Result {
    let directive = ["e1", "e2", "e3"].iter().fold(a(&[]), |all, it| all.data_from("ws-EVIL", *it));
    let rig = Rig::open(&s, directive, |it| it.limits.max_protocol_errors = 2).await?;

    rig.ends(TooManyProtocolErrors).await?;

    assert_eq!(rig.channel.snapshot().protocol_errors, 3);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c14_too_many_bytes(s: Scenario) -> Result {
    let directive = a(&["aaaaa", "bbbbb", "ccccc"]);
    let rig = Rig::open(&s, directive, |it| it.limits.max_total_bytes = 10).await?;
    rig.listen();

    rig.ends(TooManyBytes).await?;

    assert_eq!(rig.heard(), ["aaaaa", "bbbbb"]);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c15_the_total_counts_bytes(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&["€", "€"]), |it| it.limits.max_total_bytes = 4).await?;
    rig.listen();

    rig.ends(TooManyBytes).await?;

    assert_eq!(rig.heard(), ["€"]);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c16_the_lifetime_ends_a_route(s: Scenario) -> Result {
    let directive = a(&[]).mode(OpenMode::Normal);
    let rig = Rig::open(&s, directive, |it| it.timeouts.lifetime = ms(100)).await?;

    rig.ends(LifetimeExpired).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c17_a_chunk_that_is_too_long(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&[TOO_LARGE]), |it| it.limits.max_chunk_units = 4).await?;

    rig.ends(ChunkTooLong).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c18_a_chunk_that_is_too_long_is_not_delivered(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&[TOO_LARGE]), |it| it.limits.max_chunk_units = 4).await?;
    rig.listen();

    rig.ends(ChunkTooLong).await?;

    assert!(rig.heard().is_empty());
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c19_frames_in_the_write_of_the_open_reply(s: Scenario) -> Result {
    let directive = a(&["batched-one", "batched-two"]).batch_with_open_reply().exit_code(0);
    let rig = Rig::open(&s, directive, |_| ()).await?;

    rig.exits(0, &["batched-one", "batched-two"]).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c20_the_open_succeeds_though_its_batch_ends_the_route(s: Scenario) -> Result {
    let directive = a(&[TOO_LARGE]).batch_with_open_reply();
    let rig = Rig::open(&s, directive, |it| it.limits.max_chunk_units = 4).await?;

    rig.ends(ChunkTooLong).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c21_stopping_the_worker_ends_the_route(s: Scenario) -> Result {
    let rig = Rig::open(&s, Directive::new().mode(OpenMode::Normal), |_| ()).await?;

    let (outcome, exit) = tokio::join!(rig.channel.wait(), rig.host.stop());

    assert_eq!((outcome?, exit?.cause), (Outcome::Ended(WorkerExited), ExitCause::Stopped));
    let close = rig.channel.snapshot().close_reply;
    assert!(matches!(close, Some(CloseReply::Failed(CallError::Exited { .. }))), "{close:?}");
    let host = rig.host.snapshot();
    assert_eq!((host.status, host.retired), (Status::Stopped, false));
    rig.record();
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn c22_a_wrong_close_reply_retires_the_worker(s: Scenario) -> Result {
    let _clock = Clock::freeze();
    let directive = Directive::new().mode(OpenMode::Normal).close_mode(CloseMode::BadAck);
    let rig = Rig::open(&s, directive, |it| it.timeouts.close = ms(200)).await?;

    rig.channel.close().await;

    assert_eq!(rig.channel.wait_end().await?.close, CloseReply::Mismatched);
    assert!(rig.host.snapshot().retired);
    let exit = rig.host.wait_exit().await?;
    assert_eq!((exit.cause, exit.signal), (ExitCause::Retired, Some(Signal::SIGKILL)));
    let again = rig.host.open(&OpenRequest::new(Directive::new())).await;
    assert!(matches!(again, Err(Error::NotRunning(Status::Stopped))), "{again:?}");
    rig.record();
    Ok(())
}
