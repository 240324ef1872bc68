//! The rules of a route that the conformance cases leave out.

use std::sync::{Arc, Mutex, mpsc};

use fixtures::duplex::EndReason::*;
use fixtures::duplex::{CallError, Error, OpenRequest, Outcome, Phase};
use harness::{Directive, Fault, Frame, Gate, Result, Scenario, json};

use crate::rig::{Rig, a, bind, data, exit, ms, scripted};

#[harness::e2e(snapshot = "../../../snapshots")]
async fn kill_neither_ends_the_route_nor_settles_it(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&[]), |_| ()).await?;

    rig.channel.kill();

    let stop = rig.worker.wait_for_call("duplexChannelStop");
    rig.round_trip().await?;
    assert_eq!(stop.await?.params(), &json!({ "workerSessionId": "ws-A" }));
    assert_eq!(rig.channel.snapshot().outcome, None);
    rig.closes().await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_route_goes_on_after_a_failing_exit(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&[]).exit_code(3).echo_input(), |_| ()).await?;
    assert_eq!(rig.channel.wait().await?, Outcome::Exited(Some(3)));

    rig.round_trip().await?;

    assert!(matches!(rig.host.begin_open(&OpenRequest::new("")), Err(Error::RouteBusy)));
    rig.exits(3, &["echo:"]).await?;
    assert_eq!(rig.channel.wait().await?, Outcome::Exited(Some(3)));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn only_the_first_exit_with_the_right_id_counts(s: Scenario) -> Result {
    let frames = [bind(), exit("ws-EVIL", 1), exit((), 2), exit("ws-1", "3"), exit("ws-1", 4)];
    let rig = Rig::answered(&s, frames, |_| ()).await?;
    rig.channel.wait_open().await?;

    rig.round_trip().await?;

    let route = rig.channel.snapshot();
    assert_eq!(route.outcome, Some(Outcome::Exited(None)));
    assert_eq!((route.ignored_exits, route.protocol_errors), (2, 0));
    rig.closes().await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_chunk_that_is_not_text_is_a_protocol_error(s: Scenario) -> Result {
    let directive = a(&[""]).data(7).data_without_chunk().data(" ").exit_code(0);
    let rig = Rig::open(&s, directive, |_| ()).await?;

    rig.exits(0, &[" "]).await?;

    assert_eq!(rig.channel.snapshot().protocol_errors, 3);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_held_frame_is_checked_when_the_route_binds(s: Scenario) -> Result {
    let frames = [data("ws-EVIL", "x"), data("ws-1", "ok"), data("ws-1", "long"), bind()];
    let rig = Rig::answered(&s, frames, |it| it.limits.max_chunk_units = 2).await?;

    rig.channel.wait_open().await?;

    rig.listen();
    assert_eq!(rig.heard(), ["ok"]);
    rig.ends(ChunkTooLong).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn an_ended_route_takes_nothing_and_sends_nothing(s: Scenario) -> Result {
    let directive = a(&["too long", "ok"]).exit_code(0);
    let rig = Rig::open(&s, directive, |it| it.limits.max_chunk_units = 2).await?;
    rig.channel.wait_end().await?;

    rig.channel.write("late");
    rig.channel.kill();
    rig.channel.close().await;

    rig.ends(ChunkTooLong).await?;
    rig.listen();
    assert_eq!((rig.heard().len(), rig.host.snapshot().ignored_notifications), (0, 2));
    let calls = rig.worker.calls();
    let methods: Vec<_> = calls.iter().filter_map(|call| call.method()).collect();
    assert_eq!(methods, ["initialize", "duplexChannelOpen", "duplexChannelClose", "shutdown"]);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn an_open_reply_after_the_close_binds_nothing(s: Scenario) -> Result {
    let gate = Gate::new();
    let fake = s.duplex_worker()?.fault("duplexChannelOpen", Fault::Hold(gate.clone()));
    fake.worker().after("duplexChannelOpen").notify("log", "answered");
    let rig = Rig::begin(&s, fake.worker(), a(&[]), |_| ()).await?;
    rig.channel.write("too early");
    rig.channel.close().await;

    gate.open();

    rig.host.wait_until(|host| host.log.contains("answered")).await?;
    assert_eq!(rig.channel.snapshot().phase, Phase::Closed);
    assert!(matches!(rig.channel.wait_open().await, Err(Error::OpenFailed)));
    rig.ends(Closed).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_refused_open_fails_with_the_workers_error(s: Scenario) -> Result {
    let fake = s.duplex_worker()?.fault("duplexChannelOpen", Fault::refuse("no sandbox"));
    let rig = Rig::begin(&s, fake.worker(), a(&[]), |_| ()).await?;

    let error = rig.channel.wait_open().await.unwrap_err();

    assert!(error.to_string().contains("no sandbox"), "{error}");
    let error = json!({ "code": -32000, "message": "no sandbox" });
    rig.ends(OpenCall(CallError::Rejected(error))).await
}

#[harness::e2e]
async fn an_ended_route_lets_go_of_its_listener(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&[]), |_| ()).await?;
    let token = Arc::new(());
    let listen = |token: Arc<()>| rig.channel.on_data(move |_| drop(token.clone()));

    listen(token.clone());
    assert_eq!(Arc::strong_count(&token), 2);
    rig.closes().await?;
    assert_eq!(Arc::strong_count(&token), 1);
    listen(token.clone());

    assert_eq!(Arc::strong_count(&token), 1);
    Ok(())
}

#[harness::e2e(flavor = "multi_thread", worker_threads = 2)]
async fn a_live_chunk_does_not_overtake_the_buffer(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&["one", "two"]).echo_input(), |_| ()).await?;
    rig.channel.wait_until(|route| route.buffered_frames == 2).await?;
    let (heard, channel) = (Arc::new(Mutex::new(Vec::new())), rig.channel.clone());
    let (overtook, overtaken) = mpsc::channel();
    let (sink, overtaken) = (heard.clone(), Mutex::new(overtaken));

    rig.channel.on_data(move |chunk| {
        sink.lock().unwrap().push(chunk.to_owned());
        if chunk == "one" {
            channel.write("live");
            // Gives the echo its chance. With a correct host, the order is the same either way.
            let _ = overtaken.lock().unwrap().recv_timeout(ms(100));
        } else {
            let _ = overtook.send(());
        }
    });

    rig.channel.wait_until(|route| route.delivered_frames == 3).await?;
    assert_eq!(*heard.lock().unwrap(), ["one", "two", "echo:live"]);
    rig.closes().await
}

#[harness::e2e(flavor = "multi_thread", worker_threads = 2)]
async fn the_outcome_waits_for_a_listener_that_is_running(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&[]).echo_input(), |it| it.limits.max_write_units = 1).await?;
    let ((entered, inside), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = Mutex::new(released);
    rig.channel.on_data(move |_| {
        entered.send(()).unwrap();
        let _ = released.lock().unwrap().recv();
    });
    rig.channel.write("x");
    inside.recv()?;

    rig.channel.write("too long");

    tokio::select! {
        biased;
        outcome = rig.channel.wait() => panic!("{outcome:?} came before its last chunk"),
        () = async {} => drop(release),
    }
    rig.ends(WriteTooLong).await
}

#[harness::e2e]
async fn a_late_frame_of_an_old_route_counts_against_the_next(s: Scenario) -> Result {
    let worker = scripted(&s, |worker| {
        let rebind = Frame::reply(json!({ "workerSessionId": "ws-2" }));
        worker.on("duplexChannelOpen").send([bind()]).then().send([data("ws-1", "late"), rebind]);
    });
    let mut rig = Rig::begin(&s, &worker, Directive::new(), |_| ()).await?;
    rig.channel.close().await;

    rig.channel = rig.host.open(&OpenRequest::new("")).await?;

    assert_eq!(rig.channel.snapshot().protocol_errors, 1);
    rig.closes().await
}
