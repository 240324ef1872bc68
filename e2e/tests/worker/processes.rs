//! Each launch is a real process.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use fixtures::hosts::Peer;
use harness::{ErrorKind, Fault, Gate, Ready, Result, Scenario, Signal, json};

use crate::{close, launch, result};

#[harness::e2e]
async fn a_killed_worker_gives_eof_at_once(s: Scenario) -> Result {
    let (worker, gate) = (s.worker(), Gate::new());
    worker.on("work").reply(7).fault(Fault::Hold(gate.clone()));
    let mut host = launch(&worker)?;
    host.ask("work", json!(null))?;
    let call = worker.wait_for_call("work").await?;
    assert_eq!(call.pid(), host.child().id());

    host.child().kill()?;

    assert_eq!(host.stdout().read(&mut [0])?, 0);
    assert_eq!(host.child().wait()?.signal(), Some(Signal::Kill.number()));
    worker.finish().await.held()?;
    assert_eq!(call.reply(7).await.unwrap_err().kind(), ErrorKind::Exited);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_signal_has_its_usual_action_unless_a_rule_takes_it(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on_launch().stderr("up\n");
    let command = s.command(worker.path()).ready(Ready::line("up"));
    let plain = command.clone().start().await?.stop().await?;
    assert_eq!(plain.status().signal(), Some(Signal::Term.number()));

    worker.on_signal(Signal::Term).notify("bye", ()).exit(5);
    let graceful = command.start().await?.stop().await?;

    assert_eq!(graceful.status().code(), Some(5));
    assert!(graceful.stdout().contains("bye"));
    Ok(())
}

#[harness::e2e]
async fn a_launch_knows_its_arguments_folder_and_variables(s: Scenario) -> Result {
    let worker = s.worker();
    let mut command = Command::new(worker.path());
    command.args(["--list", "two words"]).current_dir(s.home()).env_clear().env("MODE", "é");
    close(Peer::spawn(&mut command)?);

    let launch = worker.wait_for_launch().await?;

    assert_eq!(launch.args(), ["--list", "two words"]);
    assert_eq!((launch.dir(), launch.launch()), (s.home(), 1));
    assert_eq!((launch.env("MODE"), launch.env("PATH")), (Some("é"), None));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
fn launches_that_overlap_are_sorted_and_others_keep_their_order(s: Scenario) -> Result {
    let (worker, other) = (s.worker(), s.worker());
    worker.on_match(|_| true);
    other.on("who").reply("other");
    let called = |method| {
        let mut host = launch(&worker)?;
        result(&mut host, method).map(|_| host)
    };

    close(called("z")?);
    [called("c")?, called("b")?].into_iter().for_each(close);
    close(called("a")?);

    let mut host = launch(&other)?;
    assert_eq!(result(&mut host, "who")?, "other");
    close(host);
    Ok(())
}

#[harness::e2e]
async fn a_worker_that_stops_reading_takes_no_more(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("hang").handle(|call| async move {
        call.stop_reading();
        Ok(call.reply(()).await?)
    });
    let mut host = launch(&worker)?;
    let request = |method| format!("{}\n", json!({ "jsonrpc": "2.0", "id": 1, "method": method }));

    host.write(request("hang") + &request("unread"))?;

    host.receive()?;
    host.child().kill()?;
    assert_eq!(host.close()?.1, b"");
    worker.finish().await.held()?;
    assert_eq!(worker.calls().len(), 1);
    Ok(())
}

#[harness::e2e]
async fn a_paused_clock_does_not_stall_the_worker(s: Scenario) -> Result {
    tokio::time::pause();
    let worker = s.worker();
    worker.on("work").pause(std::time::Duration::from_millis(1)).reply(7);
    let mut host = launch(&worker)?;

    assert_eq!(result(&mut host, "work")?, 7);
    close(host);
    Ok(())
}

#[harness::e2e]
async fn bytes_that_are_not_utf8_pass_both_ways(s: Scenario) -> Result {
    use std::os::unix::ffi::OsStrExt;
    let odd = std::ffi::OsStr::from_bytes(b"a\xff");
    let worker = s.worker().protocol(harness::Protocol::Text);
    worker.on("go").stderr_bytes(b"\xfe").send([harness::Frame::raw(b"\xfd\n".to_vec())]);
    let process = s.command(worker.path()).arg(odd).env("ODD", odd).stdin("go\n").start().await?;

    let call = worker.wait_for_call("go").await?;
    let output = process.wait().await?;

    assert_eq!((call.args_os(), call.env_os("ODD")), (&[odd.to_owned()][..], Some(odd)));
    assert_eq!((call.message(), call.env_os("ABSENT")), (&"go".into(), None));
    assert_eq!(
        (process.stdout_bytes(), process.stderr_bytes()),
        (b"\xfd\n".into(), b"\xfe".into())
    );
    assert_eq!(output.stderr_bytes(), b"\xfe");
    Ok(())
}

#[harness::e2e]
async fn a_rule_can_take_invalid_frames(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on_invalid().send([harness::Frame::text("pardon?")]);

    let output = s.command(worker.path()).stdin("{oops\n").run().await?;

    assert_eq!(output.stdout(), "pardon?\n");
    Ok(())
}

#[harness::e2e]
async fn finish_judges_what_is_still_in_the_pipe(s: Scenario) -> Result {
    for _ in 0..5 {
        let worker = s.worker();
        worker.on("work").times(300);
        let mut host = launch(&worker)?;

        (0..300).try_for_each(|_| host.notify("work"))?;
        host.notify("stray")?;

        assert_eq!(worker.finish().await.reasons(), ["unexpected-call"]);
        close(host);
    }
    Ok(())
}

#[harness::e2e]
async fn the_teardown_lets_a_worker_read_what_is_in_its_pipe(s: Scenario) -> Result {
    let worker = s.worker().protocol(harness::Protocol::Text);
    worker.on("work").times(300);

    s.command(worker.path()).start().await?.write_stdin("work\n".repeat(300)).await?;

    Ok(())
}
