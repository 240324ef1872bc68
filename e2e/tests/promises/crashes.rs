//! A program that crashes fails the test, however the test learns of it, unless it has `may_crash`.

use std::os::unix::process::ExitStatusExt;

use harness::{Command, Ready, Result, Scenario, Signal};

use crate::{assert_says, case, fails, gone, inner, report, sh, up};

const SEGV: &str = "echo up; read x; kill -SEGV $$";
const GO: &str = r"printf 'panic: index out of range\n\ngoroutine 1 [running]:\nmain.main()\n\t/a/main.go:8 +0x1d\n' >&2";
const ASAN: &str = r#"echo "==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x1" >&2"#;

/// Sends the line and ends at once, so the crash races with the teardown.
#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn sends_a_line(s: Scenario) -> Result {
    let server = sh(&s, &case()).arg(harness::bin!("crasher")).name("server");
    Ok(up(server.env("RUST_BACKTRACE", "1")).await?.write_stdin("panic\n").await?)
}

#[harness::e2e]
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
#[case::go(&format!("echo up; read x; {GO}; exit 2"), "index out of range")]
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

#[harness::e2e]
#[case::an_error("echo up; read x; exit 1")]
#[case::code_101_with_no_panic("echo up; read x; exit 101")]
#[case::another_sanitizer("echo up; read x; echo 'HtmlSanitizer: no rules' >&2; exit 1")]
#[case::a_usage_error("echo up; read x; echo 'panic: no such flag' >&2; exit 2")]
async fn another_ending_is_no_crash(s: Scenario, #[case] script: &str) -> Result {
    let report = report(&fails(inner(&s, "crashes::sends_a_line", script)).await?);
    assert_says(&report, "the test did not ask it to end");
    assert!(!report.contains("crash;"), "{report}");
    Ok(())
}

/// Has a program crash, and learns of it in the way that `how` names.
async fn meet_a_crash(s: &Scenario, how: &str, allow: fn(Command) -> Command) -> Result {
    let doomed = allow(sh(s, "kill -SEGV $$"));
    match how {
        "run" => assert!(doomed.run().await.is_err()),
        "output" => assert!(!doomed.output().await?.status().success()),
        "fails" => assert!(doomed.fails(1).await.is_err()),
        "start" => assert_says(doomed.ready(Ready::line("up")).start().await.unwrap_err(), "SEGV"),
        "eventually" => {
            let flaky = allow(sh(s, "echo >> tries; [ $(wc -l < tries) -gt 8 ] || kill -SEGV $$"));
            s.eventually("it works", || async { Ok(flaky.clone().run().await.is_ok()) }).await?;
        }
        "stop at once" => {
            let server = up(allow(sh(s, SEGV))).await?;
            server.write_stdin("\n").await?;
            assert_eq!(server.stop().await?.status().signal(), Some(libc::SIGSEGV));
        }
        _ => {
            let mut server = up(allow(sh(s, SEGV))).await?;
            let process = server.processes().find("sh").await?;
            server.write_stdin("\n").await?;
            gone(s, &server).await?;
            match how {
                "wait" => assert_eq!(server.wait().await?.status().signal(), Some(libc::SIGSEGV)),
                "stop" => assert_eq!(server.stop().await?.status().signal(), Some(libc::SIGSEGV)),
                "wait_for_exit" => process.wait_for_exit().await?,
                "expect" => assert_says(server.expect("never").await.unwrap_err(), "SIGSEGV"),
                "restart" => drop(server.restart(Signal::Kill).await?),
                _ => {}
            }
        }
    }
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn meets_it(s: Scenario) -> Result {
    meet_a_crash(&s, &case(), |command| command).await?;
    assert_says(s.finish().await.unwrap_err(), "SIGSEGV");
    println!("the body reached its end");
    Ok(())
}

#[harness::e2e]
async fn only_may_crash_excuses_a_crash(
    s: Scenario,
    #[values(
        "run",
        "output",
        "fails",
        "start",
        "eventually",
        "stop at once",
        "wait",
        "stop",
        "wait_for_exit",
        "expect",
        "restart",
        "never"
    )]
    how: &str,
) -> Result {
    let printed = fails(inner(&s, "crashes::meets_it", how)).await?;
    assert_says(&printed, "the body reached its end");
    let report = report(&printed);
    assert_says(&report, "was killed by SIGSEGV");
    assert_says(&report, "declare `may_crash()`");
    assert!(!report.contains("\nthen "), "{report}");

    meet_a_crash(&s, how, Command::may_crash).await
}

#[harness::e2e(allow_leaks)]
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

#[cfg(feature = "programs")]
mod exceptions {
    use super::*;

    #[harness::e2e]
    #[ignore = "needs variables; another test runs it"]
    async fn expects_code_1(s: Scenario) -> Result {
        Ok(sh(&s, &case()).fails(1).await.map(drop)?)
    }

    #[harness::e2e(requires = ["python3", "node"])]
    #[case::python(r#"python3 -c '{}["port"]'"#, "KeyError")]
    #[case::node("node -e 'null.port'", "that is a crash")]
    #[case::thread(
        "python3 -c 'import threading as t; t.Thread(target=lambda: 1/0).start()'; exit 1",
        "ZeroDivisionError"
    )]
    async fn an_uncaught_one_is_a_crash(
        s: Scenario,
        #[case] script: &str,
        #[case] says: &str,
    ) -> Result {
        let report =
            report(&fails(inner(&s, "crashes::exceptions::expects_code_1", script)).await?);
        assert_says(&report, says);
        assert_says(&report, "declare `may_crash()`");
        Ok(())
    }

    #[harness::e2e(requires = ["python3", "node"])]
    async fn a_refusal_or_a_failed_test_is_none(s: Scenario) -> Result {
        s.write(
            "test_a.py",
            "import unittest\nclass A(unittest.TestCase):\n def test(self): 1/0\n",
        )?;
        sh(&s, "python3 -m unittest").fails(1).await?;
        sh(&s, r#"python3 -c 'raise SystemExit("no port")'"#).fails(1).await?;
        sh(&s, "node -e 'console.error(new Error(`no port`)); process.exit(1)'").fails(1).await?;
        Ok(())
    }
}

mod exact {
    use super::*;

    #[harness::e2e]
    #[ignore = "fails on purpose; another test runs it"]
    async fn has_a_daemon(s: Scenario) -> Result {
        let daemon = up(s.command(harness::bin!("crasher")).arg("--daemon")).await?;
        Ok(daemon.write_stdin(case() + "\n").await?)
    }

    #[harness::e2e]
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

    #[harness::e2e]
    async fn a_crash_in_teardown_is_seen_behind_a_start_script(s: Scenario) -> Result {
        let script = r#"sh -c 'trap "kill -SEGV $$" TERM; echo up; read x; read x'; true"#;
        let printed = fails(inner(&s, "crashes::sends_a_line", script)).await?;
        assert_says(report(&printed), "was killed by SIGSEGV");
        Ok(())
    }

    #[harness::e2e]
    async fn the_launchers_success_does_not_hide_its_daemons_crash(s: Scenario) -> Result {
        let daemon = up(s.command(harness::bin!("crasher")).arg("--daemon").may_crash()).await?;
        daemon.write_stdin("segv\n").await?;
        assert_eq!(daemon.wait().await?.status().signal(), Some(libc::SIGSEGV));
        Ok(())
    }

    #[harness::e2e]
    async fn the_launchers_success_does_not_hide_its_daemons_failure(s: Scenario) -> Result {
        let daemon = "while kill -0 $0; do :; done; trap 'exit 3' TERM; echo up; read x < pipe";
        let launcher = sh(&s, r#"mkfifo pipe; sh -c "$0" $$ &"#).arg(daemon);
        assert_eq!(up(launcher).await?.stop().await?.code(), Some(3));
        Ok(())
    }

    const SUPERVISOR: &str = "sh -c 'kill -SEGV $$' worker; echo replaced";

    #[harness::e2e(trace)]
    #[ignore = "fails on purpose; another test runs it"]
    async fn has_a_supervisor(s: Scenario) -> Result {
        Ok(sh(&s, SUPERVISOR).run().await.map(drop)?)
    }

    #[harness::e2e]
    async fn under_trace_a_crash_that_its_parent_collects_fails_the_test(s: Scenario) -> Result {
        let report = report(&fails(inner(&s, "crashes::exact::has_a_supervisor", "")).await?);
        assert_says(&report, "worker` (pid ");
        assert_says(&report, "was killed by SIGSEGV");
        assert_says(&report, "declare `may_crash()`");
        Ok(())
    }

    /// Its arguments come to more than the trace holds.
    async fn fill_the_trace(s: &Scenario) -> Result {
        let script =
            "n=0; while [ $n -lt 36 ]; do sh -c : $0 $0 $0 $0 $0 $0 $0 $0; n=$((n + 1)); done";
        sh(s, script).arg("x".repeat(120_000)).run().await?;
        assert!(s.processes().journal().await.is_err(), "the trace is not full");
        Ok(())
    }

    #[harness::e2e(trace)]
    #[ignore = "fails on purpose; another test runs it"]
    async fn has_a_supervisor_and_a_full_trace(s: Scenario) -> Result {
        let early = up(sh(&s, "sh -c 'echo up; read x && kill -SEGV $$' worker; exit 0")).await?;
        fill_the_trace(&s).await?;
        match case().as_str() {
            "born before" => early.write_stdin("crash\n").await?,
            _ => {
                sh(&s, SUPERVISOR).run().await?;
                early.close_stdin();
            }
        }
        Ok(early.wait().await.map(drop)?)
    }

    #[harness::e2e]
    #[case::born_before("born before", "worker` (pid ")]
    #[case::born_after("born after", "whose it was is not known: the trace is full")]
    async fn a_crash_after_the_trace_is_full_fails_the_test(
        s: Scenario,
        #[case] birth: &str,
        #[case] says: &str,
    ) -> Result {
        let test = inner(&s, "crashes::exact::has_a_supervisor_and_a_full_trace", birth);
        let report = report(&fails(test).await?);
        assert_says(&report, "was killed by SIGSEGV");
        assert_says(&report, says);
        Ok(())
    }

    #[harness::e2e(trace)]
    async fn a_meant_crash_of_a_program_passes_after_the_trace_is_full(s: Scenario) -> Result {
        fill_the_trace(&s).await?;
        sh(&s, "ulimit -c 0; kill -SEGV $$").may_crash().output().await?;
        Ok(())
    }

    #[harness::e2e(trace)]
    async fn under_trace_a_meant_crash_passes(s: Scenario) -> Result {
        sh(&s, SUPERVISOR).may_crash().run().await?;
        let server = up(sh(&s, "ulimit -c 0; echo up; cat; exit 0")).await?;
        server.processes().wait_for("cat").await?.signal(Signal::Abort).await?;
        server.wait().await?;
        up(sh(&s, "ulimit -c 0; echo up; read x")).await?.restart(Signal::Abort).await?;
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

        #[harness::e2e(requires = "redis-server")]
        async fn a_real_daemons_crash_fails_the_test(s: Scenario) -> Result {
            let printed = fails(inner(&s, "crashes::exact::redis::is_made_to_crash", "")).await?;
            assert_says(report(&printed), "was killed by SIGSEGV");
            Ok(())
        }
    }
}
