//! The worker process: its launch, handshake, stop and crash.

use std::path::PathBuf;
use std::time::Duration;

use fixtures::duplex::EndReason::*;
use fixtures::duplex::{CallError, Config, Error, ExitCause, Host, OpenRequest, Outcome, Status};
use harness::{Directive, Fault, Gate, Result, Scenario, Value, json};
use nix::errno::Errno;
use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{Pid, getpgid};

use crate::rig::{Clock, Rig, a, bind, config, data, ms, scripted};

#[harness::e2e(snapshot = "../../../snapshots")]
async fn the_worker_inherits_little(s: Scenario) -> Result {
    let fake = s.duplex_worker()?;
    let host =
        Host::start(config(fake.worker(), |it| it.env.push(("OWN".into(), "1".into())))).await?;

    let launch = fake.worker().wait_for_launch().await?;

    assert_eq!(
        (launch.env("OWN"), launch.env("PAPERCLIP_PLUGIN_ID")),
        (Some("1"), Some("test.plugin"))
    );
    assert!(std::env::var_os("TMPDIR").is_some() && launch.env("TMPDIR").is_none());
    assert_eq!(host.supported_methods().len(), 4);
    host.stop().await?;
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
#[case::zero(json!(0), false)]
#[case::missing(Value::Null, false)]
#[case::text(json!("yes"), true)]
async fn the_handshake_needs_a_truthy_ok(
    s: Scenario,
    #[case] ok: Value,
    #[case] starts: bool,
) -> Result {
    let worker = scripted(&s, |worker| drop(worker.on("initialize").reply(json!({ "ok": ok }))));

    match Host::start(config(&worker, |_| ())).await {
        Ok(host) if starts => drop(host.stop().await?),
        Err(Error::Handshake { cause: None, exit }) if !starts => {
            assert_eq!(exit.signal, Some(SIGKILL))
        }
        other => panic!("{other:?}"),
    }
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_silent_handshake_times_out(s: Scenario) -> Result {
    let clock = Clock::freeze();
    let fake = s.duplex_worker()?.fault("initialize", Fault::DropReply);

    let (started, called) = tokio::join!(Host::start(Config::new(fake.path())), async {
        let called = fake.worker().wait_for_call("initialize").await;
        clock.approach(ms(15_000)).await;
        clock.pass().await;
        called
    });

    called?;
    assert!(matches!(started, Err(Error::Handshake { cause: Some(CallError::TimedOut), .. })));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_worker_that_cannot_start_is_explained(s: Scenario) -> Result {
    let worker = scripted(&s, |worker| drop(worker.on_launch().fault(Fault::refuse("no licence"))));

    let error = Host::start(Config::new(worker.path())).await.unwrap_err();

    assert!(error.to_string().contains("stderr: no licence"), "{error}");
    assert!(matches!(
        Host::start(Config::new(s.dir().join("absent"))).await,
        Err(Error::Spawn { .. })
    ));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_crash_fails_a_pending_open(s: Scenario) -> Result {
    let fake = s.duplex_worker()?.fault("duplexChannelOpen", Fault::Crash);
    let rig = Rig::begin(&s, fake.worker(), a(&[]), |_| ()).await?;

    let opened = rig.channel.wait_open().await;

    assert!(matches!(&opened, Err(Error::OpenCall(it)) if it.code() == Some(-32000)), "{opened:?}");
    assert_eq!(rig.host.stop().await?.cause, ExitCause::Crashed);
    assert_eq!(rig.host.snapshot().status, Status::Crashed);
    rig.record();
    Ok(())
}

/// The reference host never restarts a worker, so its caller does.
#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_new_host_can_replace_one_whose_worker_crashed(s: Scenario) -> Result {
    let fake = s.duplex_worker()?.fault("duplexChannelWrite", Fault::Crash);
    let first = Rig::begin(&s, fake.worker(), a(&[]), |_| ()).await?;
    first.channel.wait_open().await?;
    first.channel.write("fatal");
    assert_eq!(first.channel.wait().await?, Outcome::Ended(WorkerExited));
    let again = first.host.open(&OpenRequest::new("")).await;
    assert!(matches!(again, Err(Error::NotRunning(Status::Crashed))), "{again:?}");

    let second = Rig::begin(&s, fake.worker(), a(&["back"]).exit_code(0), |_| ()).await?;

    second.exits(0, &["back"]).await
}

#[harness::e2e]
async fn all_that_a_dying_worker_wrote_is_read(s: Scenario) -> Result {
    let worker = scripted(&s, |worker| {
        worker.on("duplexChannelOpen").send([bind()]).send(vec![data("ws-1", "x"); 2000]).exit(0);
    });
    let rig = Rig::begin(&s, &worker, Directive::new(), |_| ()).await?;

    assert_eq!(rig.channel.wait().await?, Outcome::Ended(WorkerExited));

    assert_eq!(rig.channel.snapshot().buffered_frames, 2000);
    let exit = rig.host.wait_exit().await?;
    assert_eq!((exit.cause, exit.code), (ExitCause::Crashed, Some(0)));
    Ok(())
}

/// A host whose worker has a child that copies a FIFO to the worker's stdout, and that FIFO.
async fn with_a_descendant(s: &Scenario, drain: Duration) -> Result<(Host, PathBuf)> {
    let (fake, fifo) = (s.duplex_worker()?, s.dir().join("fifo"));
    s.command("mkfifo").arg(&fifo).run().await?;
    let mut config = config(fake.worker(), |it| it.timeouts.drain = drain);
    config.program = s.write("wrapper", "#!/bin/sh\ncat \"$FIFO\" &\nexec \"$WORKER\"\n")?;
    config.env = vec![("FIFO".into(), fifo.clone().into()), ("WORKER".into(), fake.path().into())];
    Ok((Host::start(config).await?, fifo))
}

#[harness::e2e]
async fn a_descendant_that_keeps_the_output_open_does_not_hide_the_exit(s: Scenario) -> Result {
    let (host, fifo) = with_a_descendant(&s, ms(10)).await?;

    let exit = host.stop().await;

    std::fs::write(fifo, "")?;
    assert_eq!(exit?.cause, ExitCause::Stopped);
    Ok(())
}

#[harness::e2e]
async fn output_that_is_read_after_the_exit_still_counts(s: Scenario) -> Result {
    let (host, fifo) = with_a_descendant(&s, ms(30_000)).await?;
    let pid = Pid::from_raw(host.pid().cast_signed());
    let last_words = async {
        s.eventually("the worker to be reaped", || async { Ok(getpgid(Some(pid)).is_err()) })
            .await?;
        std::fs::write(fifo, "{\"jsonrpc\":\"2.0\",\"method\":\"log\",\"params\":\"late\"}\n")?;
        Result::<()>::Ok(())
    };

    let (exit, written) = tokio::join!(host.stop(), last_words);

    written?;
    assert_eq!((exit?.cause, &*host.snapshot().log), (ExitCause::Stopped, "\"late\"\n"));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_worker_that_stays_after_shutdown_gets_sigterm(s: Scenario) -> Result {
    let worker = scripted(&s, |worker| drop(worker.on("shutdown")));
    let host = Host::start(config(&worker, |it| it.timeouts.exit_grace = ms(1))).await?;

    let exit = host.stop().await?;

    assert_eq!((exit.cause, exit.signal), (ExitCause::Stopped, Some(SIGTERM)));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_worker_that_ignores_sigterm_gets_sigkill(s: Scenario) -> Result {
    let gate = Gate::new();
    let worker = scripted(&s, |worker| {
        worker.on("shutdown");
        worker.on_signal(harness::Signal::Term).fault(Fault::Hold(gate.clone()));
    });
    let grace = ms(3_600_000);
    let tune = |it: &mut Config| (it.timeouts.exit_grace, it.timeouts.term_grace) = (ms(1), grace);
    let host = Host::start(config(&worker, tune)).await?;

    let (exit, _clock) = tokio::join!(host.stop(), async {
        gate.wait_for_call().await.expect("SIGTERM comes first");
        let clock = Clock::freeze();
        clock.approach(grace).await;
        clock.pass().await;
        clock
    });

    assert_eq!(exit?.signal, Some(SIGKILL));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn dropping_the_host_kills_the_worker(s: Scenario) -> Result {
    let rig = Rig::open(&s, a(&[]), |_| ()).await?;
    let channel = rig.channel.clone();

    drop(rig);

    assert_eq!(channel.wait().await?, Outcome::Ended(WorkerExited));
    Ok(())
}

#[harness::e2e]
fn dropping_the_runtime_kills_the_worker(s: Scenario) -> Result {
    let worker = scripted(&s, |worker| drop(worker.on_end_of_input().optional()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let host = runtime.block_on(Host::start(Config::new(worker.path())))?;
    let pid = Pid::from_raw(host.pid().cast_signed());

    drop(runtime);

    // Tokio reaps it if it has died by the time that its handle is dropped.
    let status = waitpid(pid, None);
    assert!(
        matches!(status, Ok(WaitStatus::Signaled(_, SIGKILL, _)) | Err(Errno::ECHILD)),
        "{status:?}"
    );
    Ok(())
}

#[harness::e2e]
async fn the_test_can_take_its_report(s: Scenario) -> Result {
    let fake = s.duplex_worker()?.fault("duplexChannelOpen", harness::Fault::Crash);

    let report = fake.finish().await;

    assert_eq!(report.reasons(), ["unfired-fault"]);
    Ok(())
}
