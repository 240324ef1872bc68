//! What a handler can have its process do.

use std::future::pending;
use std::os::unix::process::ExitStatusExt;

use e2e::failure_of;
use harness::{Gate, Ready, Result, Scenario, Signal, StubProcess};

use crate::{is_alive, sh};

#[harness::e2e]
async fn a_handler_converses_line_by_line(s: Scenario) -> Result {
    s.stub("upper")?.on_any().stdout("ready\n").handle(|stub| async move {
        while let Some(line) = stub.read_line().await? {
            stub.write_stdout(format!("{}:{}\n", stub.call().args()[0], line.to_uppercase()))
                .await?;
        }
        stub.write_stderr("bye").await?;
        stub.set_exit_code(4);
        Ok(())
    });
    let upper = s.command("upper").arg("up").ready(Ready::line("ready")).start().await?;

    upper.write_stdin("one\n").await?;
    upper.wait_for_line("up:ONE").await?;
    upper.write_stdin("\ntwo").await?;
    upper.close_stdin();
    let output = upper.wait().await?;

    assert_eq!(output.stdout(), "ready\nup:ONE\nup:\nup:TWO\n");
    assert_eq!((output.stderr(), output.status().code()), ("bye", Some(4)));
    Ok(())
}

#[harness::e2e]
async fn a_stub_takes_only_the_input_that_it_asks_for(s: Scenario) -> Result {
    s.stub("deaf")?.on_any();
    s.stub("one")?.on_any().handle(|stub| async move {
        stub.read_line().await?;
        Ok(())
    });

    let script = "while read line; do deaf; one; echo $line; done";
    let output = sh(&s, script).stdin("a\nb\nc\nd\n").run().await?;

    assert_eq!(output.stdout(), "a\nc\n");
    assert_eq!(s.stub("one")?.calls()[1].stdin(), b"d\n");
    Ok(())
}

#[harness::e2e]
async fn megabytes_pass_through_unchanged(s: Scenario) -> Result {
    s.stub("copy")?
        .on_any()
        .handle(|stub| async move { Ok(stub.write_stdout(stub.read_stdin().await?).await?) });
    let input = (0..=250).collect::<Vec<u8>>().repeat(12_000);

    let output = s.command("copy").stdin(&input).run().await?;

    assert!(output.stdout_bytes() == input);
    Ok(())
}

async fn flood(stub: StubProcess) -> Result {
    loop {
        stub.write_stdout("y\n".repeat(4096)).await?;
    }
}

#[harness::e2e]
#[case::usual("")]
#[case::ignored_by_the_launcher("trap '' PIPE;")]
async fn a_flood_ends_by_sigpipe_when_its_reader_leaves(s: Scenario, #[case] trap: &str) -> Result {
    s.stub("flood")?.on_any().handle(flood);

    let output = sh(&s, &format!("{trap} (flood; kill -l $? >&2) | head -n 1")).run().await?;

    assert_eq!((output.stdout(), output.stderr()), ("y\n", "PIPE\n"));
    Ok(())
}

#[harness::e2e]
async fn a_stub_that_catches_sigpipe_sees_its_write_fail(s: Scenario) -> Result {
    s.stub("flood")?.on_any().handle(|stub| async move {
        stub.catch(Signal::Pipe).await?;
        let failure = flood(stub.clone()).await.unwrap_err();
        Ok(stub.write_stderr(failure.to_string()).await?)
    });

    let output = sh(&s, "flood | head -n 1").run().await?;

    assert!(output.stderr().contains("the stub `flood` cannot write"), "{}", output.stderr());
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn sigterm_is_fatal_noticed_or_ignored(s: Scenario) -> Result {
    let server = s.stub("server")?;
    server.on(["plain"]).stdout("ready\n").handle(|_| pending());
    server.on_any().handle(|stub| async move {
        stub.catch(Signal::Term).await?;
        stub.write_stdout("ready\n").await?;
        loop {
            stub.write_stdout(format!("{}\n", stub.wait_for_signal().await?)).await?;
            if stub.call().args() == ["polite"] {
                return Ok(());
            }
        }
    });
    let start = |mode| s.command("server").arg(mode).ready(Ready::line("ready")).start();

    assert_eq!(start("plain").await?.stop().await?.status().signal(), Some(libc::SIGTERM));
    assert_eq!(start("polite").await?.stop().await?.stdout(), "ready\nSIGTERM\n");
    let stubborn = start("stubborn").await?;
    stubborn.signal(Signal::Term).await?;
    stubborn.wait_for_line("SIGTERM").await?;
    stubborn.signal(Signal::Kill).await?;
    assert_eq!(stubborn.wait().await?.status().signal(), Some(libc::SIGKILL));
    Ok(())
}

#[harness::e2e]
async fn a_stub_dies_by_a_signal_that_it_catches(s: Scenario) -> Result {
    s.stub("tool")?.on_any().handle(|stub| async move {
        assert!(stub.wait_for_signal().await.is_err(), "it catches none yet");
        assert!(stub.catch(Signal::Kill).await.is_err());
        stub.catch(Signal::Abort).await?;
        stub.set_exit_signal(Signal::Abort);
        Ok(())
    });

    let output = s.command("tool").may_crash().output().await?;
    assert_eq!(output.status().signal(), Some(libc::SIGABRT));
    assert_eq!(s.stub_calls()[0].status().unwrap().signal(), Some(libc::SIGABRT));
    Ok(())
}

#[harness::e2e]
async fn a_child_is_the_stubs_own_and_shares_its_streams(s: Scenario) -> Result {
    s.stub("tool")?.on_any().handle(|stub| async move {
        assert!(stub.spawn(["no-such-program"]).await.is_err());
        let child = stub.spawn(["sh", "-c", "echo $$ $PPID $WORD; exit 7"]).await?;
        assert_eq!(child.wait().await?.code(), Some(7));
        Ok(stub.write_stdout(format!("{} {} hi\n", child.pid(), stub.call().pid())).await?)
    });

    let output = s.command("tool").env("WORD", "hi").run().await?;

    let lines: Vec<_> = output.stdout().lines().collect();
    assert_eq!(lines, [lines[0]; 2]);
    Ok(())
}

#[harness::e2e]
async fn a_child_outlives_a_stub_that_is_killed_alone(s: Scenario) -> Result {
    s.stub("tool")?.on_any().handle(|stub| async move {
        stub.spawn(["sh", "-c", "echo ready; read never"]).await?.wait().await?;
        Ok(())
    });
    let tool = s.command("tool").ready(Ready::line("ready")).stop_signal(Signal::Kill);

    assert_eq!(tool.start().await?.stop().await?.abandoned().len(), 1);
    Ok(())
}

#[harness::e2e]
async fn streams_close_while_the_stub_runs_on(s: Scenario) -> Result {
    let gate = Gate::new();
    let held = gate.clone();
    s.stub("tool")?.on_any().handle(move |stub| {
        let held = held.clone();
        async move {
            let (input, closed) = tokio::join!(stub.read_stdin(), stub.close_stdin());
            assert_eq!((input?, closed?), (Vec::new(), ()));
            stub.close_stdout().await?;
            stub.close_stderr().await?;
            assert!(stub.write_stdout("late").await.is_err());
            held.pass().await;
            Ok(())
        }
    });
    let pipe = std::process::Stdio::piped;
    let mut tool =
        std::process::Command::new("tool").stdin(pipe()).stdout(pipe()).stderr(pipe()).spawn()?;

    assert_eq!(std::io::read_to_string(tool.stdout.take().unwrap())?, "");
    assert_eq!(std::io::read_to_string(tool.stderr.take().unwrap())?, "");
    assert!(std::io::Write::write(tool.stdin.as_mut().unwrap(), b"x").is_err());
    assert!(is_alive(tool.id()));
    gate.open();
    assert!(tool.wait()?.success());
    Ok(())
}

#[harness::e2e]
async fn a_killed_stubs_handler_is_dropped_and_that_is_no_failure(s: Scenario) -> Result {
    let (keep, mut kept) = tokio::sync::mpsc::unbounded_channel();
    s.stub("tool")?.on_any().handle(move |stub| {
        keep.send(stub.clone()).unwrap();
        async move { panic!("read {:?}", stub.read_stdin().await) }
    });
    let tool = s.command("tool").start().await?;
    let stub = kept.recv().await.unwrap();

    tool.signal(Signal::Kill).await?;
    tool.wait().await?;

    let error = stub.write_stdout("late").await.unwrap_err().to_string();
    assert!(error.contains("its process has ended"), "{error}");
    Ok(())
}

#[harness::e2e(allow_leaks)]
async fn the_teardown_may_end_a_stub_in_mid_call(s: Scenario) -> Result {
    s.stub("tool")?.on_any().stdout("ready\n").handle(|_| pending());
    sh(&s, "tool; true").ready(Ready::line("ready")).start().await?;

    let evidence = s.finish().await?;

    assert_eq!(evidence.stable()["fixtures"][0]["calls"][0]["status"], "unfinished");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn broken(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on(["a"]).handle(|stub| async move {
        assert_eq!(stub.call().env("USER"), Some("alice"), "wrong user");
        Ok(())
    });
    git.on(["b"]).handle(|_| async { Err("no such branch".into()) });
    git.on(["c"]).handle(|_| pending());
    sh(&s, "git a; git b; git c &").run().await?;
    git.wait_for_calls(3).await?;
    Ok(())
}

#[harness::e2e]
async fn a_panic_an_error_and_an_abandoned_stub_each_fail_the_test(s: Scenario) -> Result {
    let report = failure_of(&s, "handlers::broken").await?;

    assert!(report.contains("the handler of `git a` panicked: assertion"), "{report}");
    assert!(report.contains("the handler of `git b` failed: no such branch"), "{report}");
    assert!(report.contains("the test leaked 1 process"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn a_handler_that_blocks_for_ever_is_unproven(s: Scenario) -> Result {
    let stub = s.within(std::time::Duration::from_millis(50)).stub("tool")?;
    let (entered, mut has_entered) = tokio::sync::mpsc::unbounded_channel();
    stub.on_any().handle(move |_| {
        entered.send(()).unwrap();
        async {
            loop {
                std::thread::park();
            }
        }
    });
    let tool = s.command("tool").start().await?;
    has_entered.recv().await;

    tool.stop().await?;

    assert_eq!(stub.finish().await.reasons(), ["handler-hung"]);
    Ok(())
}

#[harness::e2e]
#[case::never_ended(false, false, &["handler-hung"])]
#[case::meant(true, false, &[])]
#[case::ended_on_a_second_try(false, true, &[])]
async fn input_that_never_reached_the_handler_is_unchecked(
    s: Scenario,
    #[case] is_optional: bool,
    #[case] retries: bool,
    #[case] reasons: &[&str],
) -> Result {
    let tool = s.stub("tool")?;
    let rule = tool.on_any().handle(|stub| async move {
        assert_eq!(stub.read_stdin().await?, b"right");
        Ok(())
    });
    is_optional.then(|| rule.optional());

    let call = s.command("tool").start().await?;
    call.write_stdin("wrong").await?;
    let has_read = || async { Ok(tool.calls().iter().any(|it| !it.stdin().is_empty())) };
    s.eventually("it has read", has_read).await?;
    call.signal(Signal::Kill).await?;
    call.wait().await?;
    if retries {
        s.command("tool").stdin("right").run().await?;
    }

    assert_eq!(tool.finish().await.reasons(), reasons);
    Ok(())
}
