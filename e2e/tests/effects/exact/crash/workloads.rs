//! Crash tests whose workload is Rust: a server, its clients, and the promises that they note.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use e2e::{assert_says, sh};
use harness::Verdict::Unproven;
use harness::crash::{Promises, State};
use harness::{Command, Port, Ready, Result, Scenario, Signal};

use super::super::assert_reasons;
use super::worst;

fn ledger(s: &Scenario, port: Port, steps: &str) -> Command {
    let server = s.command(harness::bin!("ledger")).args(["serve", &port.to_string()]);
    server.args(steps.split(' ')).ready(Ready::port(port))
}

/// It blocks until the server has replied. False if that has closed the connection instead.
fn add(port: Port, line: &str) -> Result<bool> {
    let mut server = TcpStream::connect(format!("127.0.0.1:{port}"))?;
    server.write_all(format!("{line}\n").as_bytes())?;
    Ok(BufReader::new(server).read_line(&mut String::new())? > 0)
}

fn add_and_note(port: Port, line: &str, promises: &Promises) -> Result {
    assert!(add(port, line)?, "no reply");
    promises.note(line);
    Ok(())
}

fn has_all_promised(s: &Scenario, state: &State) -> Result {
    let log = s.read("data/log")?;
    for promise in state.promises() {
        assert!(log.lines().any(|line| line == promise), "{promise} is gone");
    }
    Ok(())
}

/// With a single request, nothing but the date of that one promise can give the server away.
#[harness::e2e]
#[case::careful("write sync reply", "held")]
#[case::careful_with_a_log("log write log sync reply log", "held")]
#[case::replies_before_its_sync("write reply sync", "lost")]
#[case::and_then_logs("write reply sync log", "lost")]
#[case::replies_before_its_write("reply write sync", "lost")]
async fn a_promise_dates_from_the_reply(
    s: Scenario,
    #[case] steps: &str,
    #[case] expected: &str,
    #[values("code", "command")] client: &str,
) -> Result {
    let (port, _) = (s.port()?, s.write("data/log", "")?);

    let test = s.crash_test_with("data", async |promises| {
        let _server = ledger(&s, port, steps).start().await?;
        if client == "code" {
            return add_and_note(port, "one", &promises);
        }
        s.command(harness::bin!("ledger")).args(["add", &port.to_string(), "one"]).run().await?;
        promises.note("one");
        Ok(())
    });

    let report = test.power_loss().check(async |state| has_all_promised(&s, &state)).await;
    assert_eq!(worst(&report), expected, "{report}");
    Ok(())
}

#[harness::e2e]
#[case::careful("write sync reply log", "held")]
#[case::logs_after_its_sync("write reply sync log", "lost")]
#[case::says_more_after_its_sync("write reply sync reply", "lost")]
async fn a_client_command_may_be_slow_to_exit(
    s: Scenario,
    #[case] steps: &str,
    #[case] expected: &str,
) -> Result {
    let (port, _) = (s.port()?, s.write("data/log", "")?);
    let client =
        sh(&s, &format!("\"$1\" add {port} one && sleep 0.2")).arg(harness::bin!("ledger"));

    let test = s.crash_test_with("data", async |promises| {
        let _server = ledger(&s, port, steps).start().await?;
        client.clone().run().await?;
        promises.note("one");
        Ok(())
    });

    let report = test.power_loss().check(async |state| has_all_promised(&s, &state)).await;
    assert_eq!(worst(&report), expected, "{report}");
    Ok(())
}

#[harness::e2e]
#[case::note(false, "lost")]
#[case::note_now(true, "held")]
async fn a_note_may_come_long_after_the_sync(
    s: Scenario,
    #[case] is_now: bool,
    #[case] expected: &str,
) -> Result {
    let (port, _) = (s.port()?, s.write("data/log", "")?);

    let test = s.crash_test_with("data", async |promises| {
        let _server = ledger(&s, port, "write reply sync close").start().await?;
        let mut server = TcpStream::connect(format!("127.0.0.1:{port}"))?;
        server.write_all(b"one\n")?;
        assert_eq!(std::io::read_to_string(server)?, "ok\n");
        if is_now {
            promises.note_now("one");
        } else {
            promises.note("one");
        }
        Ok(())
    });

    let report = test.power_loss().check(async |state| has_all_promised(&s, &state)).await;
    assert_eq!(worst(&report), expected, "{report}");
    Ok(())
}

#[harness::e2e]
async fn a_server_that_answers_by_closing_is_not_accused(s: Scenario) -> Result {
    let (port, _) = (s.port()?, s.write("data/log", "")?);

    let test = s.crash_test_with("data", async |promises| {
        let _server = ledger(&s, port, "log write sync close").start().await?;
        assert!(!add(port, "one")?);
        promises.note("one");
        Ok(())
    });

    Ok(test.power_loss().check(async |state| has_all_promised(&s, &state)).await.held()?)
}

#[harness::e2e]
#[case::careful("write sync reply log", "held")]
#[case::hasty("write reply sync log", "lost")]
#[case::syncs_meanwhile("write sync-in-a-thread reply", "lost")]
async fn with_concurrent_clients(
    s: Scenario,
    #[case] steps: &str,
    #[case] expected: &str,
) -> Result {
    let (port, _) = (s.port()?, s.write("data/log", "")?);

    let test = s.crash_test_with("data", async |promises| {
        let _server = ledger(&s, port, steps).start().await?;
        std::thread::scope(|scope| {
            for client in 0..4 {
                let promises = promises.clone();
                scope.spawn(move || {
                    for round in 0..4 {
                        add_and_note(port, &format!("{client}-{round}"), &promises)
                            .expect("a reply");
                    }
                });
            }
        });
        Ok(())
    });

    let report = test.power_loss().check(async |state| has_all_promised(&s, &state)).await;
    assert_eq!(worst(&report), expected, "{report}");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn is_hasty_after_a_restart(s: Scenario) -> Result {
    let (port, _) = (s.port()?, s.write("data/log", "")?);
    let test = s.crash_test_with("data", async |promises| {
        let mut server = ledger(&s, port, "write sync reply").start().await?;
        add_and_note(port, "one", &promises)?;
        server.restart(Signal::Kill).await?;
        add_and_note(port, "two", &promises)?;
        server.restart_with(Signal::Kill, ledger(&s, port, "write reply sync")).await?;
        add_and_note(port, "three", &promises)?;
        server.stop().await?;
        Ok(())
    });
    Ok(test.power_loss().check(async |state| has_all_promised(&s, &state)).await.held()?)
}

#[harness::e2e]
async fn restarts_are_recorded_and_the_report_has_the_promises(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "exact::crash::workloads::is_hasty_after_a_restart").await?;

    assert_says(&report, "can undo work in [dir]/data that had been reported done\n");
    assert_says(&report, "promised  one\n");
    assert_says(&report, "three is gone\n");
    assert_says(&report, "at fault  write [dir]/data/log\n");
    Ok(())
}

#[harness::e2e(timeout = "5m")]
#[case::careful("write sync reply", "")]
#[case::retries_a_failed_sync("write sync-or-retry reply", "sync (failed) [dir]/data/log")]
#[case::ignores_a_short_write("write-once sync reply", "write (failed) [dir]/data/log")]
async fn on_a_disk_error_the_server_may_exit_and_the_workload_fail(
    s: Scenario,
    #[case] steps: &str,
    #[case] at_fault: &str,
) -> Result {
    let (port, _) = (s.port()?, s.write("data/log", "")?);

    let test = s.crash_test_with("data", async |promises| {
        let _server = ledger(&s, port, steps).start().await?;
        add_and_note(port, "one", &promises)?;
        add_and_note(port, "two", &promises)
    });

    let test = test.power_loss().disk_errors();
    let report = test.check(async |state| has_all_promised(&s, &state)).await;
    assert_eq!(worst(&report), if at_fault.is_empty() { "held" } else { "lost" }, "{report}");
    assert_says(&report, at_fault);
    Ok(())
}

#[harness::e2e]
#[case::no_note("no note", "nothing-promised", "the workload noted no promise")]
#[case::ignored_notes("ignored notes", "nothing-promised", "the check never asks")]
#[case::own_write("own write", "blind-spot", "and not its own code")]
#[case::own_file_moved(
    "own file moved",
    "blind-spot",
    "none of its commands has made [dir]/data/t"
)]
#[case::failure("failure", "run-failed", "no luck")]
async fn it_proves_nothing(
    s: Scenario,
    #[case] case: &str,
    #[case] reason: &str,
    #[case] said: &str,
) -> Result {
    s.write("data/log", "")?;

    let test = s.crash_test_with("data", async |promises| {
        sh(&s, "echo one >> data/log").run().await?;
        match case {
            "no note" => return Ok(()),
            "failure" => return Err("no luck".into()),
            "own write" => _ = s.write("data/other", "")?,
            "own file moved" => {
                s.write("data/t", "one\n")?;
                sh(&s, "mv data/t data/log").run().await?;
            }
            _ => {}
        }
        promises.note("one");
        Ok(())
    });
    let report = test.check(async |state| match case {
        "ignored notes" => Ok(s.read("data/log").map(drop)?),
        _ => has_all_promised(&s, &state),
    });

    assert_says(assert_reasons(&report.await, Unproven, &[reason]), said);
    Ok(())
}

#[harness::e2e]
#[case::careful("write sync reply", "held")]
#[case::hasty("write reply sync", "lost")]
async fn its_return_is_a_promise_too(
    s: Scenario,
    #[case] steps: &str,
    #[case] expected: &str,
) -> Result {
    let (port, _) = (s.port()?, s.write("data/log", "")?);

    let test = s.crash_test_with("data", async |_| {
        let _server = ledger(&s, port, steps).start().await?;
        add(port, "one").map(drop)
    });
    let report = test.power_loss().check(async |state| {
        assert!(!state.exited() || s.read("data/log")? == "one\n");
        Ok(())
    });

    assert_eq!(worst(&report.await), expected);
    Ok(())
}

#[harness::e2e]
async fn it_can_be_a_task_and_start_commands_in_tasks_and_waits(s: Scenario) -> Result {
    s.write("data/log", "")?;
    let (for_workload, for_check) = (s.clone(), s.clone());

    let test = s.crash_test_with("data", move |promises| {
        let s = for_workload.clone();
        async move {
            let in_task = s.clone();
            tokio::spawn(async move { sh(&in_task, "echo one >> data/log").run().await }).await??;
            promises.note("one");
            let append = || async { Ok(sh(&s, "echo two >> data/log").run().await.map(Some)?) };
            s.eventually("the second line", append).await?;
            promises.note("two");
            Ok(())
        }
    });

    let report = test.check(move |state| std::future::ready(has_all_promised(&for_check, &state)));
    Ok(tokio::spawn(report).await?.held()?)
}
