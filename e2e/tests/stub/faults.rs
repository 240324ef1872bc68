//! How each fault looks on a stub.

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use harness::{Fault, Gate, Result, Scenario, Signal, Verdict};

use crate::sh;

const KILLED: i32 = libc::SIGKILL;

#[harness::e2e]
#[case::refuse(Fault::refuse("busy"), b"", "busy\n", 1 << 8, 0)]
#[case::delay(Fault::Delay(Duration::from_millis(5)), b"abcd", "log", 0, 1)]
#[case::drop_reply(Fault::DropReply, b"", "", KILLED, 1)]
#[case::truncate(Fault::Truncate(3), b"abc", "log", 0, 1)]
#[case::pad(Fault::Pad(2), b"abcd  ", "log", 0, 1)]
#[case::duplicate(Fault::Duplicate, b"abcdabcd", "log", 0, 1)]
#[case::garbage(Fault::Garbage, b"\xff\xfe\x00garbage{{\x80\n", "log", 0, 1)]
#[case::crash(Fault::Crash, b"", "", KILLED, 0)]
async fn a_fault_applies_once(
    s: Scenario,
    #[case] fault: Fault,
    #[case] stdout: &[u8],
    #[case] stderr: &str,
    #[case] status: i32,
    #[case] work: usize,
) -> Result {
    let done = Arc::new(AtomicUsize::new(0));
    let count = done.clone();
    s.stub("tool")?.on_any().stdout("ab").stderr("log").fault(fault).handle(move |stub| {
        count.fetch_add(1, SeqCst);
        async move { Ok(stub.write_stdout("cd").await?) }
    });

    let output = s.command("tool").output().await?;

    assert_eq!((output.stdout_bytes(), output.stderr()), (stdout, stderr));
    assert_eq!((output.status().into_raw(), done.load(SeqCst)), (status, work));
    assert_eq!(s.command("tool").run().await?.stdout(), "abcd");
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn faults_queue_in_order_and_can_be_armed_in_mid_test(s: Scenario) -> Result {
    let rule = s.stub("tool")?.on_any().stdout("one").then().stdout("two");
    rule.fault(Fault::refuse("busy").times(2)).fault(Fault::Truncate(1));
    let calls = |script| sh(&s, script).output();

    assert_eq!(calls("tool; tool; tool; tool").await?.stdout(), "otwo");
    rule.fault(Fault::Duplicate.after(1).always());
    assert_eq!(calls("tool; echo; tool; echo; tool").await?.stdout(), "two\ntwotwo\ntwotwo");
    Ok(())
}

#[harness::e2e]
async fn a_gate_holds_a_call_until_the_test_opens_it(s: Scenario) -> Result {
    let gate = Gate::new();
    s.stub("tool")?.on_any().stdout("done").fault(Fault::Hold(gate.clone()));
    let tool = s.command("tool").start().await?;

    gate.wait_for_call().await?;
    assert_eq!(s.command("tool").run().await?.stdout(), "done");
    assert!(tool.is_running() && tool.stdout().is_empty());
    gate.open();

    assert_eq!(tool.wait().await?.stdout(), "done");
    Ok(())
}

#[harness::e2e]
async fn a_delay_ends_with_its_caller_and_no_work_is_done(s: Scenario) -> Result {
    let stub = s.stub("tool")?;
    let hour = Fault::Delay(Duration::from_secs(3600));
    stub.on_any().fault(hour).handle(|_| async { Err("the work was done".into()) });
    let tool = s.command("tool").start().await?;
    stub.wait_for_calls(1).await?;

    tool.signal(Signal::Term).await?;

    assert_eq!(tool.wait().await?.status().signal(), Some(libc::SIGTERM));
    Ok(stub.finish().await.held()?)
}

#[harness::e2e]
async fn a_fault_that_never_fired_is_unproven(s: Scenario) -> Result {
    let stub = s.stub("tool")?;
    stub.on_any().fault(Fault::Crash.after(1));

    s.command("tool").run().await?;

    let report = stub.finish().await;
    assert_eq!((report.verdict(), report.reasons()), (Verdict::Unproven, vec!["unfired-fault"]));
    Ok(())
}
