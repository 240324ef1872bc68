//! Each limit of the host: exactly at it the route survives, and one past it does not.

use fixtures::duplex::EndReason::{self, *};
use fixtures::duplex::{CallError, CloseReply, Error, ExitCause, Limits, Outcome, Phase};
use harness::{CloseMode, Directive, Fault, Gate, OpenMode, Result, Scenario};

use crate::rig::{Clock, Rig, a, bind, data, exit, ms, scripted};

/// Two chunks: 3 characters, 5 UTF-16 units and 11 bytes. The first has 2, 3 and 7.
const CHUNKS: &[&str] = &["€😀", "😀"];

#[harness::e2e(snapshot = "../../../snapshots")]
#[case::chunk_units(|it: &mut Limits| it.max_chunk_units = 3)]
#[case::total_bytes(|it: &mut Limits| it.max_total_bytes = 11)]
#[case::buffered_units(|it: &mut Limits| it.max_buffered_units = 5)]
#[case::buffered_frames(|it: &mut Limits| it.max_buffered_frames = 2)]
#[case::protocol_errors(|it: &mut Limits| it.max_protocol_errors = 1)]
async fn data_at_a_limit_survives(s: Scenario, #[case] limit: fn(&mut Limits)) -> Result {
    let directive = a(CHUNKS).data_from("ws-EVIL", "counts for nothing else").exit_code(0);
    let rig = Rig::open(&s, directive, |it| limit(&mut it.limits)).await?;

    assert_eq!(rig.channel.wait().await?, Outcome::Exited(Some(0)));

    rig.exits(0, CHUNKS).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
#[case::chunk_units(|it: &mut Limits| it.max_chunk_units = 2, ChunkTooLong)]
#[case::total_bytes(|it: &mut Limits| it.max_total_bytes = 10, TooManyBytes)]
#[case::buffered_units(|it: &mut Limits| it.max_buffered_units = 4, TooManyBufferedUnits)]
#[case::zero_frames(|it: &mut Limits| it.max_buffered_frames = 0, TooManyBufferedFrames)]
#[case::zero_errors(|it: &mut Limits| it.max_protocol_errors = 0, TooManyProtocolErrors)]
async fn data_past_a_limit_ends_the_route(
    s: Scenario,
    #[case] limit: fn(&mut Limits),
    #[case] reason: EndReason,
) -> Result {
    let directive = a(CHUNKS).data_from("ws-EVIL", "counts for nothing else").exit_code(0);
    let rig = Rig::open(&s, directive, |it| limit(&mut it.limits)).await?;

    rig.ends(reason).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_write_is_measured_in_units(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&[]), |it| it.limits.max_write_units = 4).await?;

    rig.channel.write("😀😀");
    rig.round_trip().await?;
    rig.channel.write("😀😀!");

    rig.ends(WriteTooLong).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_reply_frees_the_place_of_a_pending_request(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&[]), |it| it.limits.max_pending_requests = 2).await?;

    for _ in 0..2 {
        rig.channel.kill();
        rig.round_trip().await?;
    }

    rig.closes().await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_timeout_frees_the_place_of_a_pending_request(s: Scenario) -> Result {
    let clock = Clock::freeze();
    let directive = a(&[]).mode(OpenMode::NoWriteReply).echo_input();
    let rig = Rig::open(&s, directive, |it| it.limits.max_pending_requests = 1).await?;
    rig.channel.write("unanswered");

    clock.approach(ms(30_000)).await;
    assert_eq!(rig.channel.snapshot().pending_requests, 1);
    clock.pass().await;

    assert_eq!(rig.channel.snapshot().failed_requests, 1);
    rig.channel.write("sent all the same");
    assert_eq!(rig.channel.snapshot().phase, Phase::Open);
    rig.channel.kill();
    rig.ends(TooManyPendingRequests).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn traffic_does_not_extend_the_lifetime(s: Scenario) -> Result {
    let clock = Clock::freeze();
    let rig = Rig::open(&s, a(&[]).echo_input(), |it| it.timeouts.lifetime = ms(100)).await?;

    clock.approach(ms(100)).await;
    rig.round_trip().await?;
    clock.pass().await;

    assert_eq!(rig.channel.snapshot().phase, Phase::Closed);
    rig.ends(LifetimeExpired).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
#[case::open("duplexChannelOpen")]
#[case::close("duplexChannelClose")]
async fn a_reply_at_the_last_moment_is_in_time(s: Scenario, #[case] method: &str) -> Result {
    let (clock, gate) = (Clock::freeze(), Gate::new());
    let fake = s.duplex_worker()?.fault(method, Fault::Hold(gate.clone()));
    let rig = Rig::begin(&s, fake.worker(), a(&[]), |it| {
        (it.timeouts.open, it.timeouts.close) = (ms(200), ms(200));
    })
    .await?;

    let host = async {
        rig.channel.wait_open().await?;
        rig.closes().await
    };
    let worker = async {
        gate.wait_for_call().await?;
        clock.approach(ms(200)).await;
        gate.open();
        Ok(())
    };

    tokio::try_join!(host, worker).map(drop)
}

#[harness::e2e(snapshot = "../../../snapshots")]
#[case::its_own(200, 200)]
#[case::zero_is_the_call_timeout(0, 30_000)]
async fn an_open_with_no_reply_times_out(
    s: Scenario,
    #[case] setting: u64,
    #[case] timeout: u64,
) -> Result {
    let (clock, fake) = (Clock::freeze(), s.duplex_worker()?);
    let directive = a(&["never sent"]).mode(OpenMode::NoOpenReply).batch_with_open_reply();
    let rig = Rig::begin(&s, fake.worker(), directive, |it| it.timeouts.open = ms(setting)).await?;

    clock.approach(ms(timeout)).await;
    assert_eq!(rig.channel.snapshot().phase, Phase::Opening);
    clock.pass().await;

    assert_eq!(rig.channel.snapshot().phase, Phase::Closed);
    let opened = rig.channel.wait_open().await;
    assert!(matches!(&opened, Err(Error::OpenCall(it)) if it.code() == Some(-32003)), "{opened:?}");
    rig.ends(OpenCall(CallError::TimedOut)).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_close_with_no_reply_retires_the_worker(s: Scenario) -> Result {
    let clock = Clock::freeze();
    let directive = a(&[]).close_mode(CloseMode::NoAck);
    let rig = Rig::open(&s, directive, |it| it.timeouts.close = ms(200)).await?;

    let (_, timed_out) = tokio::join!(rig.channel.close(), async {
        rig.worker.wait_for_call("duplexChannelClose").await?;
        clock.approach(ms(200)).await;
        assert!(!rig.host.snapshot().retired);
        clock.pass().await;
        assert!(rig.host.snapshot().retired);
        Result::<()>::Ok(())
    });

    timed_out?;
    assert_eq!(rig.channel.wait_end().await?.close, CloseReply::Failed(CallError::TimedOut));
    assert_eq!(rig.host.wait_exit().await?.cause, ExitCause::Retired);
    rig.record();
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
#[case::at_the_frame_limit(|it: &mut Limits| it.max_buffered_frames = 3, 0)]
#[case::past_the_frame_limit(|it: &mut Limits| it.max_buffered_frames = 2, 1)]
#[case::at_the_byte_limit(|it: &mut Limits| it.max_held_bytes = 14, 0)]
#[case::past_the_byte_limit(|it: &mut Limits| it.max_held_bytes = 13, 1)]
async fn what_overflows_the_hold_is_a_protocol_error(
    s: Scenario,
    #[case] limit: fn(&mut Limits),
    #[case] errors: usize,
) -> Result {
    let frames = [data("ws-1", "a"), data("ws-1", "b"), exit("ws-1", 0), bind()];
    let rig = Rig::answered(&s, frames, |it| limit(&mut it.limits)).await?;

    rig.channel.wait_open().await?;

    let route = rig.channel.snapshot();
    assert_eq!((route.protocol_errors, route.outcome.is_some()), (errors, errors == 0));
    rig.listen();
    assert_eq!(rig.heard(), ["a", "b"]);
    rig.closes().await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn an_overflowing_hold_can_fail_the_open(s: Scenario) -> Result {
    let rig = Rig::answered(&s, [data("ws-1", "a"), bind()], |it| {
        (it.limits.max_buffered_frames, it.limits.max_protocol_errors) = (0, 0);
    })
    .await?;

    assert!(matches!(rig.channel.wait_open().await, Err(Error::OpenFailed)));

    rig.ends(TooManyProtocolErrors).await
}

#[harness::e2e]
async fn a_worker_that_does_not_read_fills_the_queue(s: Scenario) -> Result {
    let worker = scripted(&s, |worker| {
        worker.on("duplexChannelOpen").send([bind()]).handle(|call| async move {
            call.stop_reading();
            Ok(())
        });
    });
    let rig =
        Rig::begin(&s, &worker, Directive::new(), |it| it.limits.max_queued_lines = 2).await?;
    rig.channel.wait_open().await?;

    // The first is more than a pipe holds, so the rest stay in the queue.
    for text in [&"x".repeat(500_000), "x", "x", "x"] {
        rig.channel.write(text);
        tokio::task::yield_now().await;
    }

    let route = rig.channel.snapshot();
    assert_eq!((route.pending_requests, route.failed_requests), (3, 1));
    let channel = rig.channel.clone();
    drop(rig);
    assert_eq!(channel.wait().await?, Outcome::Ended(WorkerExited));
    Ok(())
}

#[harness::e2e]
async fn a_wait_has_a_deadline(s: Scenario) -> Result {
    let clock = Clock::freeze();
    let rig = Rig::open(&s, a(&[]), |it| it.timeouts.wait = ms(50)).await?;

    let waited = tokio::select! {
        biased;
        waited = rig.channel.wait() => Some(waited),
        () = async { clock.approach(ms(60)).await } => None,
    };

    assert!(matches!(waited, Some(Err(Error::WaitTimedOut { .. }))), "{waited:?}");
    rig.closes().await
}
