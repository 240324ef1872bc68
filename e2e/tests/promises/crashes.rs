//! A started program that crashes fails the test, unless the test has taken that ending.

use std::os::unix::process::ExitStatusExt;

use harness::{Ready, Result, Scenario, Signal};

use crate::{assert_says, case, fails, gone, inner, passes, report, sh, up};

const SEGV: &str = "echo up; read x; kill -SEGV $$";
const ASAN: &str = r#"echo "==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x1" >&2"#;

/// Sends the line and ends at once, so the crash races with the teardown.
#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn sends_a_line(s: Scenario) -> Result {
    let server = sh(&s, &case()).arg(harness::bin!("crasher")).name("server");
    Ok(up(server.env("RUST_BACKTRACE", "1")).await?.write_stdin("panic\n").await?)
}

#[harness::e2e(strict)]
#[case::segv(SEGV, "`server` was killed by SIGSEGV")]
#[case::bus("echo up; read x; kill -BUS $$", "SIGBUS")]
#[case::ill("echo up; read x; kill -ILL $$", "SIGILL")]
#[case::fpe("echo up; read x; kill -FPE $$", "SIGFPE")]
#[case::abort("echo up; read x; kill -ABRT $$", "SIGABRT")]
#[case::sys("echo up; read x; kill -SYS $$", "SIGSYS")]
#[case::trap("echo up; read x; kill -TRAP $$", "SIGTRAP")]
#[case::wrapped(&format!("sh -c '{SEGV}'; exit $?"), "code 139 (a shell's code for SIGSEGV)")]
#[case::panic(r#"exec "$0""#, "the ledger does not balance")]
#[case::panic_on_stdout(r#"exec "$0" 2>&1"#, "the ledger does not balance")]
#[case::panic_on_another_thread(r#"exec "$0" --panicking-thread"#, "the index is torn")]
#[case::sanitizer(&format!("echo up; read x; {ASAN}; exit 1"), "heap-use-after-free")]
#[case::sanitizer_with_success(&format!("echo up; read x; {ASAN}"), "heap-use-after-free")]
#[case::in_teardown(
    "trap 'kill -SEGV $$' TERM; echo up; read x; read x",
    "being stopped with SIGTERM"
)]
#[case::sanitizer_in_teardown(&format!("trap '{ASAN}; exit 1' TERM; echo up; read x; read x"), "heap-use")]
async fn a_crash_fails_the_test(s: Scenario, #[case] script: &str, #[case] says: &str) -> Result {
    let report = report(&fails(inner(&s, "crashes::sends_a_line", script)).await?);
    assert_says(&report, says);
    assert_says(&report, "that is a crash");
    Ok(())
}

#[harness::e2e(strict)]
#[case::an_error("echo up; read x; exit 1")]
#[case::code_101_with_no_panic("echo up; read x; exit 101")]
#[case::another_sanitizer("echo up; read x; echo 'HtmlSanitizer: no rules' >&2; exit 1")]
#[case::a_panic_that_it_survives(r#"echo panic | "$0"; read x; read x"#)]
async fn another_ending_is_no_crash(s: Scenario, #[case] script: &str) -> Result {
    passes(inner(&s, "crashes::sends_a_line", script)).await.map(drop)
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn overlooks_it(s: Scenario) -> Result {
    let mut server = up(sh(&s, SEGV)).await?;
    server.write_stdin("\n").await?;
    gone(&s, &server).await?;
    match case().as_str() {
        "restart" => drop(server.restart(Signal::Kill).await?),
        "finish" => assert_says(s.finish().await.unwrap_err(), "SIGSEGV"),
        _ => drop(server.wait()),
    }
    println!("the body reached its end");
    Ok(())
}

#[harness::e2e(strict)]
async fn a_crash_is_not_taken_by(
    s: Scenario,
    #[values("restart", "finish", "a dropped wait")] how: &str,
) -> Result {
    let printed = fails(inner(&s, "crashes::overlooks_it", how)).await?;
    assert_says(&printed, "the body reached its end");
    assert_says(report(&printed), "was killed by SIGSEGV");
    Ok(())
}

#[harness::e2e(strict)]
async fn a_crash_is_taken_by(
    s: Scenario,
    #[values("wait", "stop", "wait_for_exit", "wait_for_line", "may_crash")] how: &str,
) -> Result {
    let server = sh(&s, SEGV);
    let server = up(if how == "may_crash" { server.may_crash() } else { server }).await?;
    let process = server.processes().find("sh").await?;
    server.write_stdin("\n").await?;
    gone(&s, &server).await?;
    match how {
        "wait" => assert_eq!(server.wait().await?.status().signal(), Some(libc::SIGSEGV)),
        "stop" => assert_eq!(server.stop().await?.status().signal(), Some(libc::SIGSEGV)),
        "wait_for_exit" => process.wait_for_exit().await?,
        "wait_for_line" => assert_says(server.wait_for_line("never").await.unwrap_err(), "SIGSEGV"),
        _ => {}
    }
    Ok(())
}

#[harness::e2e(strict)]
async fn a_crash_before_readiness_is_the_error_of_start(s: Scenario) {
    let server = sh(&s, "kill -SEGV $$").ready(Ready::line("up"));
    assert_says(server.start().await.unwrap_err(), "was killed by SIGSEGV");
}

#[harness::e2e(strict)]
async fn a_signal_that_the_test_sent_is_no_crash(s: Scenario) -> Result {
    let server = sh(&s, "ulimit -c 0; echo up; cat; exit $?");
    let direct = up(server.clone()).await?;
    direct.signal_group(Signal::Abort).await?;
    gone(&s, &direct).await?;

    let wrapped = up(server.clone()).await?;
    wrapped.processes().wait_for("cat").await?.signal(Signal::Abort).await?;
    gone(&s, &wrapped).await?;

    up(server.clone()).await?.restart(Signal::Abort).await?;
    up(server.stop_signal(Signal::Abort)).await.map(drop)
}

mod exact {
    use super::*;

    #[harness::e2e]
    #[ignore = "fails on purpose; another test runs it"]
    async fn has_a_daemon(s: Scenario) -> Result {
        let daemon = up(s.command(harness::bin!("crasher")).arg("--daemon")).await?;
        Ok(daemon.write_stdin(case() + "\n").await?)
    }

    #[harness::e2e(strict)]
    #[case::segv("segv", "was killed by SIGSEGV")]
    #[case::panic("panic", "the ledger does not balance")]
    async fn a_daemons_crash_fails_the_test(
        s: Scenario,
        #[case] order: &str,
        #[case] says: &str,
    ) -> Result {
        let report = report(&fails(inner(&s, "crashes::exact::has_a_daemon", order)).await?);
        assert_says(&report, "a process that `crasher` left");
        assert_says(&report, says);
        Ok(())
    }

    #[harness::e2e(strict)]
    async fn a_crash_in_teardown_is_seen_behind_a_start_script(s: Scenario) -> Result {
        let script = r#"sh -c 'trap "kill -SEGV $$" TERM; echo up; read x; read x'; true"#;
        let printed = fails(inner(&s, "crashes::sends_a_line", script)).await?;
        assert_says(report(&printed), "was killed by SIGSEGV");
        Ok(())
    }

    #[harness::e2e(strict)]
    async fn the_launchers_success_does_not_hide_its_daemons_crash(s: Scenario) -> Result {
        let daemon = up(s.command(harness::bin!("crasher")).arg("--daemon")).await?;
        daemon.write_stdin("segv\n").await?;
        assert_eq!(daemon.wait().await?.status().signal(), Some(libc::SIGSEGV));
        Ok(())
    }

    #[cfg(feature = "programs")]
    mod redis {
        use super::*;

        #[harness::e2e]
        #[ignore = "fails on purpose; another test runs it"]
        async fn is_made_to_crash(s: Scenario) -> Result {
            let port = s.port()?;
            let redis =
                s.command("redis-server").args(["--daemonize", "yes", "--bind", "127.0.0.1"]);
            let redis = redis.args([
                "--pidfile",
                "pid",
                "--enable-debug-command",
                "yes",
                "--port",
                &port.to_string(),
            ]);
            let redis = redis.ready(Ready::port(port)).start().await?;
            s.command("redis-cli")
                .args(["-p", &port.to_string(), "debug", "segfault"])
                .output()
                .await?;
            gone(&s, &redis).await
        }

        #[harness::e2e(strict, requires = "redis-server")]
        async fn a_real_daemons_crash_fails_the_test(s: Scenario) -> Result {
            let printed = fails(inner(&s, "crashes::exact::redis::is_made_to_crash", "")).await?;
            assert_says(report(&printed), "was killed by SIGSEGV");
            Ok(())
        }
    }
}
