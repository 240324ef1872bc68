//! The clock with the harness's other features.

use std::time::{Duration, Instant, UNIX_EPOCH};

use e2e::{assert_says, sh};
use harness::disk::Call;
use harness::{Command, Process, Ready, Result, Scenario, Select, Signal};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const IN_2040: Duration = Duration::from_secs(2_208_988_800 + 86_400);

/// A shell on the clock that runs `script`, which prints `up` first.
fn on_clock(s: &Scenario, script: &str) -> Command {
    sh(s, script).on_clock(&s.clock()).ready(Ready::line("up"))
}

/// The last line of `process` becomes `expected` after an hour, and not a minute earlier.
async fn prints_in_an_hour(s: &Scenario, process: &Process, expected: &str) -> Result {
    let before = process.stdout();
    s.clock().jump(59 * MINUTE).await?;
    assert_eq!(process.stdout(), before);
    s.clock().jump(MINUTE).await?;
    assert_eq!(process.stdout().lines().last(), Some(expected));
    Ok(())
}

#[harness::e2e]
async fn with_effects(s: Scenario) -> Result {
    let effects = s.effects();
    effects.writes_only(["backup"]);
    let job = on_clock(&s, "echo up; sleep 3600; mkdir backup; echo saved");
    let job = job.observed_by(&effects).start().await?;

    prints_in_an_hour(&s, &job, "saved").await?;

    assert_eq!(effects.summary(), ["create [dir]/backup"]);
    Ok(())
}

#[harness::e2e]
async fn a_program_keeps_its_date_and_skew_over_a_power_cut(s: Scenario) -> Result {
    let (clock, disk) = (s.clock(), s.disk("data")?);
    clock.set(UNIX_EPOCH + IN_2040).await?;
    let script = "echo up; sleep 3600; date -u +%F > data/log; cat data/log; read line";
    let mut server = on_clock(&s, script).on_disk(&disk).start().await?;
    clock.skew(&server, 86_400).await?;
    prints_in_an_hour(&s, &server, "2040-01-03").await?;

    disk.power_cut().await?;
    assert!(!s.dir().join("data/log").exists());
    clock.jump(24 * HOUR).await?;
    server.restart(Signal::Term).await?;

    prints_in_an_hour(&s, &server, "2040-01-04").await
}

#[harness::e2e]
async fn a_power_cut_ends_the_waits_of_its_programs_only(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    let script = "echo > data/log; echo up; sleep 3600; echo woke";
    let victim = on_clock(&s, script).on_disk(&disk).start().await?;
    let other = on_clock(&s, "echo up; sleep 3600; echo woke").start().await?;

    disk.power_cut().await?;

    prints_in_an_hour(&s, &other, "woke").await?;
    assert_eq!(victim.stdout(), "up\n");
    Ok(())
}

fn saver(s: &Scenario) -> Command {
    let script = r#"echo up; sleep 3600; "$1" "open data/log wc" fsync "print saved""#;
    on_clock(s, script).arg(harness::bin!("calls"))
}

#[harness::e2e]
async fn a_slow_sync_takes_real_time_and_a_jump_waits_for_it(s: Scenario) -> Result {
    let (disk, delay) = (s.disk("data")?, Duration::from_millis(200));
    disk.delay(Call::Sync, "data/log", delay);
    let (saver, began) = (saver(&s).on_disk(&disk).start().await?, Instant::now());

    prints_in_an_hour(&s, &saver, "saved").await?;

    assert!(began.elapsed() >= delay);
    Ok(())
}

#[harness::e2e]
async fn a_hung_sync_outlasts_any_jump(s: Scenario) -> Result {
    let (clock, disk) = (s.clock(), s.disk("data")?);
    disk.hang(Call::Sync, "data/log").always();
    let saver = saver(&s).on_disk(&disk).start().await?;
    let watchdog = on_clock(&s, "echo up; sleep 7200; echo stuck").start().await?;
    clock.jump(HOUR).await?;
    disk.wait_for_faults().await?;

    prints_in_an_hour(&s, &watchdog, "stuck").await?;
    assert_eq!(saver.stdout(), "up\n");
    disk.heal();

    saver.wait_for_line("saved").await?;
    Ok(())
}

#[harness::e2e(trace)]
async fn with_trace(s: Scenario) -> Result {
    let job = on_clock(&s, "echo up; sleep 3600; mkdir backup; echo saved").start().await?;
    let real = sh(&s, "sleep 3600; echo woke").off_clock().start().await?;

    prints_in_an_hour(&s, &job, "saved").await?;

    assert!(s.processes().journal().await?.iter().any(|it| it.name() == "mkdir"));
    s.processes().never_ran(Select::name("rm")).await.held()?;
    assert_eq!(real.stdout(), "");
    real.signal_group(Signal::Kill).await?;
    assert_eq!(real.wait().await?.code(), None);
    Ok(())
}

#[harness::e2e]
async fn in_a_terminal(s: Scenario) -> Result {
    let clock = s.clock();
    let script = "printf 'Name: '; read name; sleep 3600; echo \"Bye, $name\"";
    let session = sh(&s, script).on_clock(&clock).terminal().start().await?;
    session.expect("Name:").await?;
    session.send_text("ann\n").await?;

    clock.jump(59 * MINUTE).await?;
    assert!(!session.screen().contains("Bye"));
    clock.jump(MINUTE).await?;

    assert_says(session.screen(), "Bye, ann");
    assert!(session.wait().await?.status().success());
    Ok(())
}

#[harness::e2e(isolated)]
async fn each_host_has_its_own_skew(s: Scenario) -> Result {
    let (clock, mut nodes) = (s.clock(), Vec::new());
    clock.set(UNIX_EPOCH + IN_2040).await?;
    for name in ["a", "b"] {
        let node = on_clock(&s, "echo up; sleep 3600; echo $(uname -n) $(date -u +%F)");
        nodes.push(node.name(name).on_host(&s.host(name)?).start().await?);
    }
    clock.skew(&nodes[1], -86_400).await?;

    prints_in_an_hour(&s, &nodes[0], "a 2040-01-02").await?;

    assert_eq!(nodes[1].stdout(), "up\nb 2040-01-01\n");
    Ok(())
}

/// The fault sends the datagram through the harness's own switch.
#[cfg(feature = "programs")]
#[harness::e2e(isolated, requires = "python3")]
async fn a_jump_waits_for_what_one_host_sends_to_another(s: Scenario) -> Result {
    let (a, b) = (s.host("a")?, s.host("b")?);
    let python = |script| {
        let begin = "import socket, time; udp = socket.socket(type=socket.SOCK_DGRAM)";
        let script = format!("{begin}; udp.bind(('', 80)); print('up'); {script}");
        s.command("python3").args(["-uc", &script]).on_clock(&s.clock()).ready(Ready::line("up"))
    };
    let hearer = python("print(udp.recv(9), udp.recv(9))").on_host(&b).start().await?;
    python("time.sleep(3600); udp.sendto(b'hi', ('b', 80))").on_host(&a).start().await?;
    s.link(&a, &b).duplicate(1.0).await?;

    prints_in_an_hour(&s, &hearer, "b'hi' b'hi'").await
}

#[harness::e2e]
async fn an_hourly_job_calls_its_stub_each_time(s: Scenario) -> Result {
    s.stub("backup")?.on_any().stdout("saved\n").times(24);
    let script = "echo up; for hour in $(seq 24); do sleep 3600; backup; done";
    let job = on_clock(&s, script).start().await?;

    s.clock().advance(24 * HOUR - MINUTE).await?;
    assert_eq!(s.stub_calls().len(), 23);
    s.clock().advance(MINUTE).await?;

    assert_eq!(job.stdout(), format!("up\n{}", "saved\n".repeat(24)));
    Ok(())
}

#[harness::e2e]
async fn a_worker_answers_before_a_jump_returns(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("ping").reply("pong").times(1);
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    let script = r#"echo up; (sleep 3600; echo "$2") | "$1" | grep -o pong"#;

    let host = on_clock(&s, script).arg(worker.path()).arg(ping).start().await?;

    prints_in_an_hour(&s, &host, "pong").await
}

#[harness::e2e]
async fn as_an_unprivileged_user(s: Scenario) -> Result {
    let clock = s.clock();
    clock.set(UNIX_EPOCH + IN_2040).await?;
    let script = "echo up; sleep 3600; [ $(id -u) != 0 ] && date -u +%F";
    let job = on_clock(&s, script).unprivileged().start().await?;
    let timers = s.command(harness::bin!("waiter")).arg("tick").ready(Ready::line("ready"));
    let timers = timers.unprivileged().on_clock(&clock).start().await?;

    prints_in_an_hour(&s, &job, "2040-01-02").await?;

    assert_eq!(timers.stdout().matches("fired").count(), 3);
    Ok(())
}

#[harness::e2e]
async fn time_passes_for_a_paused_program(s: Scenario) -> Result {
    let clock = s.clock();
    let job =
        on_clock(&s, "echo up; sleep 3600; echo woke; sleep 7200; echo again").start().await?;
    let timers = s.command(harness::bin!("waiter")).arg("tick").ready(Ready::line("ready"));
    let timers = timers.on_clock(&clock).start().await?;
    let ticks = || timers.stdout().matches("fired").count();
    let jump_while_paused = async || -> Result {
        for process in [&job, &timers] {
            process.settle().await?;
            process.pause().await?;
        }
        let before = (job.stdout(), ticks());
        clock.jump(HOUR).await?;
        assert_eq!((job.stdout(), ticks()), before);
        for process in [&job, &timers] {
            assert_eq!(e2e::process(process.pid()).map(|it| it.0.to_ascii_uppercase()), Some('T'));
            process.resume().await?;
            process.settle().await?;
        }
        Ok(())
    };

    jump_while_paused().await?;
    assert_eq!((&*job.stdout(), ticks()), ("up\nwoke\n", 3));
    jump_while_paused().await?;
    assert_eq!((&*job.stdout(), ticks()), ("up\nwoke\n", 6));

    prints_in_an_hour(&s, &job, "again").await
}

#[harness::e2e]
async fn a_crash_test_and_its_checks_run_on_the_clock(s: Scenario) -> Result {
    let clock = s.clock();
    clock.set(UNIX_EPOCH + IN_2040).await?;
    s.write("data/year", "old\n")?;
    let save = sh(&s, "date -u +%Y > data/new; mv data/new data/year").on_clock(&clock);

    let crashes = s.crash_test("data", save).check(async |state| {
        let (year, now) =
            (s.read("data/year")?, sh(&s, "date -u +%Y").on_clock(&clock).run().await?);
        assert_eq!(now.stdout(), "2040\n");
        assert!(year == "2040\n" || (year == "old\n" && !state.exited()), "{year}");
        Ok(())
    });

    Ok(crashes.await.held()?)
}

#[harness::e2e]
async fn a_crash_tests_workload_may_jump(s: Scenario) -> Result {
    s.write("data/file", "old")?;
    let workload = async |_| {
        let job = on_clock(&s, "echo up; sleep 3600; printf new > data/file; echo saved");
        prints_in_an_hour(&s, &job.start().await?, "saved").await
    };

    let report = s.crash_test_with("data", workload).check(async |_| {
        assert_ne!(s.read("data/file")?, "");
        Ok(())
    });

    assert_eq!(report.await.reasons(), ["corrupt"]);
    Ok(())
}
