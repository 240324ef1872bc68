//! Observed commands with the harness's other features.

use std::time::Duration;

use e2e::{assert_says, sh};
use harness::Verdict::Violated;
use harness::{ErrorKind, ProcessState, Result, Scenario, Select, Signal};

use super::{calls, finding};

#[harness::e2e(trace)]
async fn with_trace(s: Scenario) -> Result {
    let effects = s.effects();
    effects.deny_writes("b");

    sh(&s, "mkdir a b; true").observed_by(&effects).run().await?;

    s.processes().never_ran(Select::name("rm")).await.held()?;
    assert!(s.processes().journal().await?.iter().any(|it| it.name() == "mkdir"));
    assert_eq!(effects.summary(), ["create [dir]/a", "forbidden create [dir]/b"]);
    finding(&effects, Violated, "forbidden-write").await;
    Ok(())
}

#[harness::e2e]
async fn in_a_terminal(s: Scenario) -> Result {
    let effects = s.effects();
    effects.writes_only(["name"]);
    let script = "printf 'Name: ' > /dev/tty; stty -echo; read name; echo $name > name; echo saved";
    let wizard = sh(&s, script).observed_by(&effects).terminal().start().await?;

    wizard.expect("Name:").await?;
    wizard.send_text("hidden\n").await?;

    assert!(wizard.wait().await?.status().success());
    assert!(!wizard.screen().contains("hidden"));
    assert_eq!(effects.summary(), ["create [dir]/name"]);
    Ok(())
}

#[harness::e2e]
#[ignore = "other tests run it"]
async fn as_an_unprivileged_user(s: Scenario) -> Result {
    s.stub("git")?.on(["version"]).stdout("new");
    s.write("data/file", "old")?;
    let effects = s.effects();
    effects.writes_only(["data"]).deny_reads("secret");
    let script = "git version > data/new; mv data/new data/file; cat /proc/self/cwd/secret; true";

    let save = sh(&s, script).unprivileged().observed_by(&effects);
    let crashes = s.crash_test("data", save).check(async |_| {
        sh(&s, "[ -s data/file ] && echo >> data/file && mkdir data/x")
            .unprivileged()
            .run()
            .await?;
        Ok(())
    });

    crashes.await.held()?;
    assert_eq!(effects.summary(), ["forbidden read [dir]/secret", "replace [dir]/data/file"]);
    finding(&effects, Violated, "forbidden-read").await;
    Ok(())
}

#[harness::e2e]
async fn unprivileged(s: Scenario) -> Result {
    let inner = e2e::inner(&s, "exact::together::as_an_unprivileged_user").env("TMPDIR", "/tmp");
    assert_says(inner.run().await?.stdout(), " 1 passed;");
    Ok(())
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "setpriv")]
async fn unprivileged_with_the_rights_of_root_in_a_container(s: Scenario) -> Result {
    if !nix::unistd::geteuid().is_root() {
        s.skip("it needs root");
    }
    let fewer =
        s.command("setpriv").args(["--bounding-set", "-sys_ptrace,-sys_admin,-dac_read_search"]);
    let inner = e2e::inner_under(&s, fewer, "exact::together::as_an_unprivileged_user");
    assert_says(inner.env("TMPDIR", "/tmp").run().await?.stdout(), " 1 passed;");
    Ok(())
}

#[harness::e2e]
async fn over_restarts_and_the_shutdown(s: Scenario) -> Result {
    let effects = s.effects();
    let server = |name: &str| {
        sh(&s, "trap 'mkdir $1-stopped; exit 0' TERM; echo up; read line")
            .arg(name)
            .ready(harness::Ready::line("up"))
    };
    let mut process = server("old").observed_by(&effects).start().await?;
    process.restart_with(Signal::Term, server("new")).await?;

    let expected = harness::json!(["create [dir]/new-stopped", "create [dir]/old-stopped"]);
    assert_eq!(s.finish().await?.stable()["fixtures"][0]["effects"], expected);
    Ok(())
}

/// The shell sleeps while each child runs, and the tracer hears of the child's exit before the shell does.
#[harness::e2e(timeout = "5m")]
async fn a_shutdown_that_waits_for_the_tracer_is_not_cut_short(s: Scenario) -> Result {
    let effects = s.effects();
    for round in 0..10 {
        let server =
            sh(&s, "trap 'mkdir $1; mkdir $1/a; rmdir $1/a; exit 0' TERM; echo up; read line");
        let server = server.arg(round.to_string()).grace(Duration::ZERO).observed_by(&effects);
        let stopped = server.ready(harness::Ready::line("up")).start().await?.stop().await?;
        assert_eq!(stopped.status().code(), Some(0), "in round {round}");
    }
    Ok(())
}

#[harness::e2e]
async fn a_busy_program_reads_as_running_until_it_is_paused(s: Scenario) -> Result {
    let effects = s.effects();
    let writer = calls(&s, "append-at-once 1 99999999 log").observed_by(&effects).start().await?;
    s.wait_for_file("log").await?;
    let process = writer.processes().wait_for(Select::name("calls")).await?;
    let size = || s.dir().join("log").metadata().map(|it| it.len());

    for _ in 0..20 {
        assert_eq!(process.state(), ProcessState::Running);
        writer.pause().await?;
        let paused_at = size()?;
        assert_eq!(process.state(), ProcessState::Stopped);
        effects.journal();
        assert_eq!(size()?, paused_at);
        writer.resume().await?;
        s.eventually("it writes again", || async { Ok(size()? > paused_at) }).await?;
    }
    Ok(())
}

#[harness::e2e]
async fn a_deferred_command_cannot_be_observed(s: Scenario) -> Result {
    let effects = s.effects();
    let command = s.command("true").observed_by(&effects);
    assert_eq!(s.defer_command(command.clone()).unwrap_err().kind(), ErrorKind::Refused);
    command.run().await?;
    Ok(())
}

#[harness::e2e(timeout = "1s")]
#[ignore = "fails on purpose; another test runs it"]
async fn hangs_after_a_breach(s: Scenario) -> Result {
    let effects = s.effects();
    effects.deny_writes("file");
    let program = calls(&s, "-open file wc; print tried; append-at-once 4 99999999 log");
    let program = program.observed_by(&effects).start().await?;
    program.expect("tried").await?;
    program.wait().await?;
    Ok(())
}

#[harness::e2e]
async fn a_flood_of_calls_does_not_put_off_the_timeout(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "exact::together::hangs_after_a_breach").await?;
    assert_says(&report, "timed out after");
    assert_says(&report, "none left");
    Ok(())
}
