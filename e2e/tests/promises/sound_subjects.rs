//! Subjects and tests that do nothing wrong, in settings that could make them fail.

use std::net::{Ipv6Addr, TcpListener, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use harness::{Blocking, Ready, Result, Scenario, Signal, Value, json};

use crate::{assert_says, case, fails, gone, inner, passes, sh, up};

/// Runs `work` while two threads keep starting programs.
fn beside_forks(work: impl FnOnce() -> Result) -> Result {
    let done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        for _ in 0..2 {
            threads.spawn(|| {
                for _ in (0..20_000).take_while(|_| !done.load(SeqCst)) {
                    std::process::Command::new("true").status().unwrap();
                }
            });
        }
        let worked = work();
        done.store(true, SeqCst);
        worked
    })
}

#[harness::e2e(timeout = "5m")]
fn a_script_can_be_run_as_soon_as_it_is_written(s: Scenario) -> Result {
    beside_forks(|| {
        for round in 0..500 {
            let script = s.write(format!("script-{round}"), "#!/bin/sh\n")?;
            assert!(std::process::Command::new(script).status()?.success());
        }
        Ok(())
    })
}

#[harness::e2e(timeout = "5m")]
fn a_port_can_be_bound_as_soon_as_it_is_leased(s: Scenario) -> Result {
    beside_forks(|| (0..150).try_for_each(|_| Ok(UdpSocket::bind(s.port()?.addr()).map(drop)?)))
}

#[harness::e2e]
async fn a_line_matches_through_its_colours(s: Scenario) -> Result {
    let script = r"printf '\033[2mserving on \033[0m\033[1m8080\033[0m\n%.0s' 1 2; read x";
    let server = sh(&s, script).ready(Ready::line("serving on 8080")).start().await?;

    assert_eq!(server.wait_for_line("on 8080").await?, "serving on 8080");
    Ok(())
}

#[harness::e2e]
async fn lines_come_in_order_of_arrival_over_both_streams(s: Scenario) -> Result {
    let server = sh(&s, "echo step 1 >&2; read x; echo step 2; read x; echo step 3 >&2; exec cat")
        .start()
        .await?;
    for step in ["1", "2", "3"] {
        let has_it = || async { Ok((server.stdout() + &server.stderr()).contains(step)) };
        s.eventually("the step", has_it).await?;
        server.write_stdin("\n").await?;
    }

    for step in ["step 1", "step 2", "step 3"] {
        assert_eq!(server.wait_for_line("step").await?, step);
    }
    Ok(())
}

/// The test squats on 150 of the 23,000 or so ports, which 1,200 blind leases would meet about 8 times.
#[harness::e2e]
async fn a_leased_port_is_free_for(
    s: Scenario,
    #[values("tcp6", "udp4", "udp6")] kind: &str,
) -> Result {
    if kind != "udp4" && TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_err() {
        s.skip("this machine has no IPv6");
    }
    let mut squatted = Vec::new();
    let ports = passes(inner(&s, "sound_subjects::leases", "150").arg("--show-output")).await?;
    for port in ports.lines().filter_map(|line| line.strip_prefix("port ")?.parse::<u16>().ok()) {
        let socket: std::io::Result<std::os::fd::OwnedFd> = match kind {
            "tcp6" => TcpListener::bind((Ipv6Addr::LOCALHOST, port)).map(Into::into),
            "udp6" => UdpSocket::bind((Ipv6Addr::LOCALHOST, port)).map(Into::into),
            _ => UdpSocket::bind(("127.0.0.1", port)).map(Into::into),
        };
        squatted.extend(socket.map(|socket| (format!("port {port}\n"), socket)));
    }
    for _ in 0..6 {
        let leased =
            passes(inner(&s, "sound_subjects::leases", "200").arg("--show-output")).await?;
        assert!(!squatted.iter().any(|(port, _)| leased.contains(port)));
    }
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
fn leases(s: Scenario) -> Result {
    (0..case().parse()?).try_for_each(|_: u32| Ok(s.port().map(|port| println!("port {port}"))?))
}

#[harness::e2e(snapshot)]
#[ignore = "needs variables; another test runs it"]
fn has_a_name_that_is_far_too_long_for_a_file_once_the_values_are_added(
    s: Scenario,
    #[values("the first value is a sentence, as test data often is, of many words")] first: &str,
    #[values("the second value is another sentence, and is no shorter than that")] second: &str,
    #[values(
        "the third value is the only one to differ, in its very last word: a",
        "the third value is the only one to differ, in its very last word: b"
    )]
    third: &str,
) {
    s.record("values", [first, second, third]);
    insta::assert_snapshot!(third);
}

#[harness::e2e]
async fn a_long_case_gets_a_shorter_snapshot_name(s: Scenario) -> Result {
    let runner = e2e::runner(&s).arg("far_too_long").env("INSTA_WORKSPACE_ROOT", s.dir());
    for update in ["always", "no"] {
        assert_says(runner.clone().env("INSTA_UPDATE", update).run().await?.stdout(), " 2 passed");
    }
    assert_eq!(s.dir().join("e2e/tests/promises/snapshots").read_dir()?.count(), 4);
    Ok(())
}

#[harness::e2e]
async fn a_server_behind_a_start_script_gets_its_whole_grace(s: Scenario) -> Result {
    // Its shutdown takes longer than the default grace, without using the processor.
    s.write("server", "#!/bin/sh\ntrap 'sleep 2; touch flushed; exit 0' TERM; echo up; read x")?;
    let server = up(sh(&s, "./server; true").grace(Duration::from_secs(600))).await?;
    assert_eq!(server.stop().await?.abandoned().len(), 1);
    assert!(s.dir().join("flushed").exists());
    Ok(())
}

#[cfg(target_os = "linux")]
#[harness::e2e]
async fn a_shutdown_that_is_running_on_any_thread_is_not_cut_short(s: Scenario) -> Result {
    let server = s.command(harness::bin!("crasher")).arg("--busy-thread");
    let server = up(server.grace(Duration::from_millis(5))).await?;
    assert_eq!(server.stop().await?.status().code(), Some(0));
    Ok(())
}

#[harness::e2e]
async fn a_program_may_signal_its_parent(
    s: Scenario,
    #[values("USR1", "USR2", "HUP", "INT", "TERM", "QUIT", "ALRM", "TSTP")] signal: &str,
) -> Result {
    let server = up(sh(&s, &format!("kill -{signal} $PPID; echo up; read x; echo $x"))).await?;
    server.signal(Signal::Cont).await?;
    server.write_stdin("unharmed\n").await?;
    assert_eq!(server.wait().await?.stdout(), "up\nunharmed\n");
    Ok(())
}

#[harness::e2e(timeout = "4s")]
#[ignore = "needs variables; another test runs it"]
async fn prints_a_lot(s: Scenario) -> Result {
    std::fs::write(case() + ".began", "true")?;
    s.wait_for_json(case()).await?;
    for _ in 0..3 {
        sh(&s, "i=0; while [ $i -lt 700 ]; do printf '%099d\\n' 0; i=$((i + 1)); done")
            .run()
            .await?;
    }
    std::fs::write(case() + ".ran", "true")?;
    println!("{}", "x".repeat(200_000));
    Ok(())
}

#[harness::e2e]
async fn time_for_which_the_runner_is_stopped_does_not_count(s: Scenario) -> Result {
    let runner = inner(&s, "sound_subjects::prints_a_lot", s.dir().join("go")).start().await?;
    s.wait_for_json("go.began").await?;

    runner.signal(Signal::Stop).await?;
    s.write("go", "true")?;
    s.wait_for_json("go.ran").await?;
    // The passing of the inner test's timeout is the event.
    tokio::time::sleep(Duration::from_secs(5)).await;
    runner.signal(Signal::Cont).await?;

    assert_says(runner.wait().await?.stdout(), " 1 passed");
    Ok(())
}

#[harness::e2e(timeout = "5s")]
#[ignore = "needs variables; another test runs it"]
fn records_deeply(s: Scenario) -> Result {
    s.record(
        "deep",
        (0..case().parse()?).fold(json!(1), |inner, _: u32| Value::Array(vec![inner])),
    );
    while std::env::var("HANG").is_ok() {
        std::thread::park();
    }
    Ok(())
}

#[harness::e2e]
async fn a_deep_record_works_up_to_a_stated_limit(s: Scenario) -> Result {
    let runner = |depth| inner(&s, "sound_subjects::records_deeply", depth);
    passes(runner("256").env("HARNESS_KEEP", "1").env("TMPDIR", e2e::temp_folder(&s)?)).await?;
    assert_says(fails(runner("2000")).await?, "nested more than 256 deep");
    assert_says(fails(runner("256").env("HANG", "1")).await?, "the test's own code");
    Ok(())
}

#[harness::e2e]
fn the_test_may_hold_stderr_while_a_command_prints(s: Scenario) -> Result {
    let _held = std::io::stderr().lock();
    assert_eq!(sh(&s, "echo one; echo two >&2").run().blocking()?.stdout(), "one\n");
    Ok(())
}

#[harness::e2e]
async fn the_test_may_give_sigpipe_its_default_action(s: Scenario) -> Result {
    // SAFETY: the default action runs no code.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let deaf = up(sh(&s, "exec <&-; echo up; exec sleep 600")).await?;
    assert_says(deaf.write_stdin("x").await.unwrap_err(), "cannot write");
    s.command("true").stdin(vec![0; 1 << 20]).run().await?;
    for _ in 0..100 {
        assert!(s.command("true").start().await?.stop().await?.status().code() != Some(1));
    }
    Ok(())
}

#[harness::e2e]
async fn events_do_not_wait_for_a_warden_that_is_busy(s: Scenario) -> Result {
    let warden = nix::unistd::getppid();
    nix::sys::signal::kill(warden, nix::sys::signal::SIGSTOP)?;
    (0..5000).for_each(|number| s.mark(&format!("mark {number}")));
    nix::sys::signal::kill(warden, nix::sys::signal::SIGCONT)?;

    let cat = s.command("cat").start().await?;
    cat.close_stdin();
    gone(&s, &cat).await
}

#[harness::e2e]
#[case::beside("harness.worktree/tool")]
#[case::built("harness.worktree/target/debug/tool")]
#[case::installed("harness.worktree/bin/tool")]
async fn a_program_in_a_folder_named_like_ours_is_no_fake(
    s: Scenario,
    #[case] path: &str,
) -> Result {
    s.write("harness.worktree/Cargo.toml", "")?;
    let script = r#"mkdir -p "${1%/*}" && { ln "$0" "$1" || cp "$0" "$1"; }"#;
    sh(&s, script).arg(std::env::current_exe()?).arg(path).run().await?;
    assert_says(s.command(path).arg("--list").run().await?.stdout(), "is_no_fake");
    Ok(())
}
