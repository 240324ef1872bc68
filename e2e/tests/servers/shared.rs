//! Shared set-ups: used by this suite's own tests, and judged from outside in runs of their own.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;

use e2e::{assert_says, sh};
use harness::{Blocking, Command, Port, Ready, Result, Scenario, Signal};

use crate::{case, outside, told};

mod between_tests;
mod nextest;
mod values;

#[harness::shared]
async fn echo(s: Scenario) -> Result<(Port, PathBuf)> {
    let port = s.port()?;
    s.secret("hunter2-shared");
    s.command(harness::bin!("peer")).arg(port.to_string()).ready(Ready::port(port)).start().await?;
    Ok((port, s.write("template/config", "hunter2-shared")?))
}

#[harness::shared]
fn template(s: Scenario) -> Result<PathBuf> {
    let (_, config) = echo(&s).blocking()?;
    Ok(s.copy(config, "project/")?.parent().ok_or("no parent")?.into())
}

#[harness::shared]
async fn api(s: Scenario) -> Result<String> {
    let service = s.service().await?;
    service.on("GET", "/health").reply(204, "");
    Ok(service.port().addr().to_string())
}

fn ask(address: impl std::net::ToSocketAddrs, request: &str, length: usize) -> Result<String> {
    let (mut client, mut answer) = (TcpStream::connect(address)?, String::new());
    client.write_all(request.as_bytes())?;
    client.take(length as u64).read_to_string(&mut answer)?;
    Ok(answer)
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn its_ports_paths_and_secrets_have_placeholders(s: Scenario) -> Result {
    let (port, config) = echo(&s).await?;

    assert_eq!(ask(s.proxy(port).await?.port().addr(), "ping\n", 5)?, "ping\n");
    s.command("cat").arg(config).record_output().run().await?;
    assert_eq!(echo(&s).await?.0, port);
    Ok(())
}

#[harness::e2e]
fn each_test_changes_its_own_copy_of_a_template(s: Scenario, #[values(1, 2)] number: u8) -> Result {
    let template = template(&s)?;
    s.copy(&template, ".")?;

    assert_eq!(s.read("config")?, "hunter2-shared");
    assert_eq!(s.normalize(template.to_string_lossy()), "[template:dir]/project");
    s.write("config", [number])?;
    Ok(())
}

#[harness::e2e]
async fn its_fakes_answer_every_test(s: Scenario) -> Result {
    let request = "GET /health HTTP/1.1\r\nhost: api\r\n\r\n";
    assert_eq!(ask(api(&s).await?, request, 12)?, "HTTP/1.1 204");
    Ok(())
}

/// Its program is a shell that runs what the tests write to a FIFO.
#[harness::shared(timeout = "20s")]
async fn server(s: Scenario) -> Result<PathBuf> {
    writeln!(
        File::options().create(true).append(true).open(outside("runs"))?,
        "{}",
        s.dir().display()
    )?;
    let script = r#"mkfifo orders; eval "$1"; echo up; while :; do read order <> orders; eval "$order"; done"#;
    let shell = sh(&s, script).arg(case()).env("OUTSIDE", outside("")).name("server");
    shell.deny_output("PANIC").ready(Ready::line("up")).start().await?;
    s.defer_command(sh(&s, r#"echo server >> "$1""#).arg(outside("ended")))?;
    Ok(s.dir().join("orders"))
}

#[harness::shared]
async fn front(s: Scenario) -> Result<PathBuf> {
    s.defer_command(sh(&s, r#"echo front >> "$1""#).arg(outside("ended")))?;
    if case() == "slow=1" {
        s.defer(std::future::pending());
    }
    Ok(server(&s).await?)
}

#[harness::shared]
async fn hen(s: Scenario) -> Result {
    Ok(egg(&s).await?)
}

#[harness::shared]
async fn egg(s: Scenario) -> Result {
    Ok(hen(&s).await?)
}

#[harness::shared(requires = "no-such-tool")]
fn needs_a_tool() -> Result {
    Ok(())
}

/// Tests that other tests run, in a runner of their own.
mod inner {
    use super::*;

    /// Its limit is shorter than the wait for a set-up that times out.
    #[harness::e2e(timeout = "15s")]
    #[ignore = "needs variables; another test runs it"]
    async fn uses(s: Scenario, #[values(1, 2, 3, 4)] number: u8) -> Result {
        let orders = if number < 3 { server(&s).await } else { front(&s).await };
        // Not even a test that ignores the error may pass.
        assert!(orders.ok().is_none_or(|orders| orders.exists()));
        Ok(())
    }

    #[harness::e2e]
    #[ignore = "needs variables; another test runs it"]
    async fn orders(s: Scenario) -> Result {
        let order = format!("exec 3> \"$OUTSIDE/done\"; {}\n", std::env::var("ORDER")?);
        std::fs::write(front(&s).await?, order)?;
        Ok(s.wait_for_file(outside("done")).await.map(drop)?)
    }

    #[harness::e2e]
    #[ignore = "needs variables; another test runs it"]
    async fn hangs(s: Scenario) -> Result {
        front(&s).await?;
        File::create(outside("hanging"))?;
        std::future::pending().await
    }

    #[harness::e2e]
    #[ignore = "fails on purpose; another test runs it"]
    async fn circles(s: Scenario, #[values(false, true)] from_egg: bool) -> Result {
        Ok(if from_egg { egg(&s).await } else { hen(&s).await }?)
    }

    #[harness::e2e]
    #[ignore = "fails on purpose; another test runs it"]
    fn lacks_a_tool(s: Scenario) -> Result {
        Ok(needs_a_tool(&s)?)
    }
}

fn run(s: &Scenario, case: &str, tests: &[&str]) -> Command {
    told(s, e2e::runner(s), case).args(tests.iter().map(|test| format!("shared::inner::{test}")))
}

/// Runs each test in a runner of its own, all at once, as the children of a shell of nextest's name.
fn like_nextest(s: &Scenario, case: &str, then: &str) -> Result<Command> {
    let nextest = s.dir().join("cargo-nextest");
    std::os::unix::fs::symlink("/bin/sh", &nextest)?;
    let script = format!(
        r#"for n in 1 2 3 4; do "$0" --ignored shared::inner::uses::number_$n 2>&1 | cat & done; wait; {then}"#
    );
    let runner = e2e::inner_under(s, s.command(nextest).args(["-c", &script]), "");
    Ok(told(s, runner, case).env("NEXTEST_RUN_ID", "1"))
}

/// Fails unless the server has been set up so many times, and its folders are gone.
fn assert_runs(s: &Scenario, count: usize) -> Result {
    let runs = s.read("runs")?;
    assert_eq!(runs.lines().count(), count);
    assert!(runs.lines().all(|folder| !PathBuf::from(folder).exists()));
    Ok(())
}

fn has_run_folder(runner: u32) -> bool {
    let name = format!("harness-run-{}-{runner}-", nix::unistd::geteuid());
    let mut all = std::fs::read_dir("/tmp").into_iter().flatten().flatten();
    all.any(|entry| entry.file_name().to_string_lossy().starts_with(&name))
}

#[harness::e2e]
async fn it_runs_once_a_run_and_ends_after_those_that_use_it(s: Scenario) -> Result {
    let runner = || run(&s, "", &["uses"]).arg("--test-threads=4").run();
    assert_says(runner().await?.stdout(), " 4 passed");
    assert_runs(&s, 1)?;
    assert_eq!(s.read("ended")?, "front\nserver\n");

    tokio::try_join!(runner(), runner())?;

    assert_runs(&s, 3)
}

#[harness::e2e]
async fn a_test_in_the_runners_own_process_can_use_it(s: Scenario) -> Result {
    run(&s, "", &["uses::number_3"]).env("HARNESS_IN_PROCESS", "1").run().await?;
    assert_runs(&s, 1)
}

#[harness::e2e]
#[case::exits("echo bad flag >&2; exit 2", "stderr    bad flag")]
#[case::hangs("exec cat", "timed out after")]
#[case::prints_a_denied_line("echo PANIC", "which is denied")]
async fn if_it_fails_each_test_has_its_report_and_it_is_not_run_again(
    s: Scenario,
    #[case] case: &str,
    #[case] says: &str,
) -> Result {
    let runner = run(&s, case, &["uses"]).arg("--test-threads=2");
    let output = runner.envs(crate::hurried(case == "exec cat")).fails(101).await?;

    assert_says(output.stdout(), " 0 passed; 4 failed");
    let reports: Vec<_> = output.stdout().split("---- shared::inner::").skip(1).collect();
    for report in &reports {
        assert_says(report, "the shared set-up `server` failed:");
        assert_says(report, says);
    }
    assert_eq!((reports.len(), output.stderr().contains("shared set-up")), (4, false));
    assert_runs(&s, 1)
}

#[harness::e2e]
#[case::crash("ulimit -c 0; kill -SEGV $$", "SIGSEGV")]
#[case::exit("exit 0", "exited with code 0")]
#[case::denied_line("echo PANIC: no space", "PANIC: no space")]
async fn its_failure_reaches_the_test_that_is_using_it_and_all_later_ones(
    s: Scenario,
    #[case] order: &str,
    #[case] says: &str,
) -> Result {
    let runner = run(&s, "", &["orders", "uses"]).arg("--test-threads=1");

    let output = runner.env("ORDER", order).fails(101).await?;

    assert_says(output.stdout(), " 0 passed; 5 failed");
    for report in output.stdout().split("---- shared::inner::").skip(1) {
        assert_says(report, "the shared set-up `server` failed after it was up:");
        assert_says(report, says);
    }
    assert_runs(&s, 1)
}

const BAD_SHUTDOWN: &str = "trap 'echo PANIC: cannot flush; exit' TERM";

#[harness::e2e]
async fn a_failure_in_its_teardown_fails_the_run(s: Scenario) -> Result {
    let output = run(&s, BAD_SHUTDOWN, &["uses"]).output().await?;

    assert_says(output.stdout(), " 4 passed");
    assert_eq!(output.status().code(), Some(101));
    assert_says(output.stderr(), "error: the shared set-up `server` failed after it was up:");
    assert_says(output.stderr(), "line      PANIC: cannot flush");
    Ok(())
}

#[harness::e2e]
#[case::killed(Signal::Kill, "")]
#[case::interrupted(Signal::Int, "")]
#[case::with_a_deaf_server(Signal::Kill, "trap '' TERM")]
#[case::while_it_is_starting(Signal::Kill, r#": > "$OUTSIDE/hanging"; exec cat"#)]
async fn nothing_outlives_a_runner(
    s: Scenario,
    #[case] signal: Signal,
    #[case] case: &str,
) -> Result {
    let runner = run(&s, case, &["hangs"]).ready(Ready::file("hanging")).start().await?;
    assert!(has_run_folder(runner.pid()));

    runner.signal_group(signal).await?;
    runner.wait().await?;

    assert!(!has_run_folder(runner.pid()));
    assert_runs(&s, 1)
}

#[harness::e2e]
async fn a_cycle_is_an_error(s: Scenario) -> Result {
    let output = run(&s, "", &["circles"]).arg("--test-threads=2").fails(101).await?;

    assert_says(output.stdout(), " 0 passed; 2 failed");
    let cycles = ["`hen` needs `egg`, which needs `hen`", "`egg` needs `hen`, which needs `egg`"];
    assert!(cycles.iter().any(|cycle| output.stdout().contains(cycle)), "{output}");
    Ok(())
}

#[harness::e2e]
async fn a_missing_tool_fails_its_tests_or_skips_them(s: Scenario) -> Result {
    let runner = run(&s, "", &["lacks_a_tool"]);

    assert_says(runner.clone().fails(101).await?.stdout(), "requires `no-such-tool`");
    let skipped = runner.env("HARNESS_SKIP_MISSING", "1").run().await?;
    assert_says(
        skipped.stderr(),
        "SKIPPED shared::inner::lacks_a_tool: the shared set-up `needs_a_tool`",
    );
    Ok(())
}

mod exact {
    use super::*;

    #[harness::shared]
    fn guarded(s: Scenario) -> Result<PathBuf> {
        s.always("true", || async { Ok(true) });
        Ok(s.deny_writes("template")?.path().into())
    }

    #[harness::e2e]
    #[ignore = "needs variables; another test runs it"]
    fn may_write_to_it(s: Scenario) -> Result {
        let template = guarded(&s)?;
        Ok(if case() == "writes" { std::fs::write(template, "") } else { Ok(()) }?)
    }

    #[harness::e2e]
    async fn its_own_checks_count(s: Scenario) -> Result {
        let runner = |case| told(&s, e2e::inner(&s, "shared::exact::may_write_to_it"), case);
        runner("").run().await?;

        let output = runner("writes").output().await?;

        assert_eq!(output.status().code(), Some(101));
        assert_says(output, "the shared set-up `guarded` failed after it was up");
        Ok(())
    }

    #[harness::e2e]
    #[case::at_its_end("")]
    #[case::when_it_is_killed("kill -KILL $$")]
    async fn the_runners_of_nextest_share_one_which_ends_with_it(
        s: Scenario,
        #[case] then: &str,
    ) -> Result {
        // So that a loaded machine does not cut the teardown short.
        let nextest = like_nextest(&s, BAD_SHUTDOWN, then)?.env("HARNESS_TIME_SCALE", "20");
        let nextest = nextest.start().await?;

        let output = nextest.wait().await?;

        assert_eq!(output.status().success(), then.is_empty());
        assert_eq!(output.stdout().matches(" 1 passed").count(), 4);
        assert_says(output.stderr(), "line      PANIC: cannot flush");
        assert!(!has_run_folder(nextest.pid()));
        assert_runs(&s, 1)
    }

    #[harness::e2e]
    async fn a_teardown_that_nobody_waits_for_is_cut_short(s: Scenario) -> Result {
        let output = like_nextest(&s, "slow=1", "")?.start().await?.wait().await?;

        assert_says(output.stderr(), "the teardown of the shared set-up `front` was cut short");
        assert!(output.status().success() && !output.stderr().contains("failed"), "{output}");
        assert_runs(&s, 1)
    }

    #[harness::e2e]
    async fn its_tests_fail_if_its_keeper_is_killed(s: Scenario) -> Result {
        let keeper = "p=$$; for _ in 1 2 3; do p=$(cut -d' ' -f4 /proc/$p/stat); done";
        let runner = run(&s, "", &["orders", "uses"]).arg("--test-threads=1");
        let runner = runner
            .env("ORDER", format!("{keeper}; kill -KILL $p; while :; do :; done"))
            .start()
            .await?;

        let output = runner.wait().await?;

        assert_eq!(output.status().code(), Some(101));
        assert_says(output.stdout(), "`server`: the process that kept it was killed");
        assert!(!has_run_folder(runner.pid()));
        assert_runs(&s, 1)
    }
}
