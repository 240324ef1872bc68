//! Every `Fault`, as a host sees it.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use harness::{Fault, Framing, Gate, Protocol, Result, Scenario, Signal, Verdict, json};

use crate::{close, launch, result};

const REPLY: &str = r#"{"jsonrpc":"2.0","id":1,"result":7}"#;
const BEFORE: &str = "{\"jsonrpc\":\"2.0\",\"method\":\"working\"}\n";

#[harness::e2e(snapshot = "../../../snapshots")]
#[case::delay(Fault::Delay(Duration::ZERO), format!("{REPLY}\n").into())]
#[case::drop_reply(Fault::DropReply, vec![])]
#[case::truncate(Fault::Truncate(9), REPLY[..9].into())]
#[case::pad(Fault::Pad(3), format!("{REPLY}   \n").into())]
#[case::duplicate(Fault::Duplicate, format!("{REPLY}\n{REPLY}\n").into())]
#[case::garbage(Fault::Garbage, b"\xff\xfe\x00garbage{{\x80\n".into())]
fn the_work_is_done_and_only_the_reply_is_bent(
    s: Scenario,
    #[case] fault: Fault,
    #[case] reply: Vec<u8>,
) -> Result {
    let worker = s.worker();
    worker.on("work").notify("working", ()).reply(7).exit(0).fault(fault);
    let mut host = launch(&worker)?;

    host.ask("work", json!(null))?;

    assert_eq!(host.line()?, BEFORE);
    assert_eq!(host.close()?.1, reply);
    Ok(())
}

#[harness::e2e]
#[case::pad(Fault::Pad(2), b"Content-Length: 4\r\n\r\nok  ")]
#[case::truncate(Fault::Truncate(22), b"Content-Length: 2\r\n\r\no")]
#[case::garbage(Fault::Garbage, b"Content-Length: 13\r\n\r\n\xff\xfe\x00garbage{{\x80")]
#[case::refuse(Fault::refuse("no"), b"Content-Length: 2\r\n\r\nno")]
async fn a_fault_respects_the_framing(
    s: Scenario,
    #[case] fault: Fault,
    #[case] expected: &[u8],
) -> Result {
    let worker = s.worker().protocol(Protocol::Text).framing(Framing::ContentLength);
    worker.on("go").reply("ok").fault(fault);

    let output = s.command(worker.path()).stdin("Content-Length: 2\r\n\r\ngo").run().await?;

    assert_eq!(output.stdout_bytes(), expected);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_supervisor_outlasts_a_crash_and_a_refusal(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("work").reply("done").fault(Fault::Crash).fault(Fault::refuse("busy"));

    let output = s.command(harness::bin!("host-supervisor")).arg(worker.path()).run().await?;

    assert_eq!(output.stdout(), "\"done\"\n");
    assert!(output.stderr().contains("SIGKILL"), "{}", output.stderr());
    Ok(())
}

#[harness::e2e]
fn faults_count_calls_and_can_be_armed_midway(s: Scenario) -> Result {
    let worker = s.worker();
    let rule = worker.on("work").reply(7).fault(Fault::refuse("twice").times(2));
    let mut host = launch(&worker)?;
    let mut errors = |count| {
        let replies = (0..count).map(|_| Ok(host.call("work")?["error"]["message"].clone()));
        replies.collect::<std::io::Result<harness::Value>>()
    };

    assert_eq!(errors(3)?, json!(["twice", "twice", null]));
    rule.fault(Fault::refuse("for good").after(1).always());
    assert_eq!(errors(3)?, json!([null, "for good", "for good"]));
    close(host);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_held_call_is_overtaken(s: Scenario) -> Result {
    let (worker, gate) = (s.worker(), Gate::new());
    worker.on("work").reply(7).fault(Fault::Hold(gate.clone()));
    let mut host = launch(&worker)?;

    host.ask("work", json!(null))?;
    gate.wait_for_call().await?;
    assert_eq!(host.call("work")?["id"], 2);
    gate.open();

    assert_eq!(host.receive()?["id"], 1);
    close(host);
    Ok(())
}

#[harness::e2e]
#[case::delay(Fault::Delay(Duration::from_secs(3600)))]
#[case::hold(Fault::Hold(Gate::new()))]
fn a_wait_ends_when_the_host_goes_away(s: Scenario, #[case] fault: Fault) -> Result {
    let worker = s.worker();
    worker.on("work").reply(7).fault(fault);
    let mut host = launch(&worker)?;

    host.ask("work", json!(null))?;

    assert_eq!(host.call("work")?["id"], 2);
    close(host);
    Ok(())
}

#[harness::e2e]
async fn a_launch_can_fail(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on_launch().notify("ready", ()).fault(Fault::refuse("no licence")).fault(Fault::Crash);
    let command = s.command(worker.path()).stdin("");

    let refused = command.clone().output().await?;
    assert_eq!((refused.status().code(), refused.stderr()), (Some(1), "no licence\n"));
    assert_eq!(command.clone().output().await?.status().signal(), Some(Signal::Kill.number()));
    assert!(command.run().await?.stdout().contains("ready"));
    Ok(())
}

#[harness::e2e]
#[case::never_reached("work", Fault::Crash.after(1))]
#[case::nothing_to_cut("work", Fault::Truncate(1000).into())]
#[case::nothing_to_drop("tell", Fault::DropReply.into())]
async fn a_fault_that_changed_nothing_proves_nothing(
    s: Scenario,
    #[case] method: &str,
    #[case] fault: harness::FaultPlan,
) -> Result {
    let worker = s.worker();
    worker.on(method).fault(fault);
    worker.on_match(|_| true).optional();
    let mut host = launch(&worker)?;

    host.notify("tell")?;
    result(&mut host, "work")?;

    let report = worker.finish().await;
    assert_eq!((report.verdict(), report.reasons()), (Verdict::Unproven, vec!["unfired-fault"]));
    close(host);
    Ok(())
}

#[harness::e2e]
async fn a_held_launch_reads_nothing(s: Scenario) -> Result {
    let (worker, gate) = (s.worker(), Gate::new());
    worker.on_launch().notify("ready", ()).fault(Fault::Hold(gate.clone()));
    worker.on("work").reply(7);
    let mut host = launch(&worker)?;
    host.ask("work", json!(null))?;

    worker.wait_for_launch().await?.notify("loading", ()).await?;
    assert_eq!(host.receive()?["method"], "loading");
    assert!(worker.calls().is_empty());
    gate.open();

    assert_eq!(host.receive()?["method"], "ready");
    assert_eq!(host.receive()?["result"], 7);
    close(host);
    Ok(())
}

#[harness::e2e]
fn a_delayed_reply_is_late(s: Scenario) -> Result {
    let (worker, delay) = (s.worker(), Duration::from_millis(100));
    worker.on("work").reply(7).fault(Fault::Delay(delay).after(1));
    let mut host = launch(&worker)?;
    result(&mut host, "work")?;
    let asked = std::time::Instant::now();

    assert_eq!(result(&mut host, "work")?, 7);

    // A lower bound, which load cannot break.
    assert!(asked.elapsed() >= delay);
    close(host);
    Ok(())
}

#[harness::e2e]
async fn nothing_follows_a_refused_call(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("work").fault(Fault::refuse("no"));
    worker.after("work").notify("done", ());
    let mut host = launch(&worker)?;

    assert_eq!(host.call("work")?["error"]["message"], "no");

    close(host);
    assert_eq!(worker.finish().await.reasons(), ["unused-rule"]);
    Ok(())
}
