//! Nothing outlives a test: every kind of leftover against every way of ending, seen from outside.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use harness::{Command, Process, Ready, Result, Scenario, Signal};
use nix::sys::signal::{self, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};

/// Far less than the minute that a leftover lives. The benchmark has the real times.
const PATIENCE: Duration = Duration::from_secs(20);

fn variable(name: &str) -> String {
    std::env::var(name).unwrap()
}

/// Starts a leftover behind the harness's back, and waits until it is in place.
#[expect(clippy::zombie_processes, reason = "leaving it behind is the point")]
fn plant(kind: &str) {
    let mut command = std::process::Command::new(harness::bin!("leftover"));
    let child = command.args([kind, &variable("WITNESS")]).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.unwrap()).read_line(&mut String::new()).unwrap();
}

fn block() -> ! {
    loop {
        std::thread::park();
    }
}

fn overflow(depth: u64) -> u64 {
    if std::hint::black_box(depth) == u64::MAX {
        0
    } else {
        overflow(depth + 1) + std::hint::black_box([depth; 64])[9]
    }
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn subject() {
    leave_and_end();
}

fn leave_and_end() {
    plant(&variable("LEFTOVER"));
    let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a live `rlimit`.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &no_core) };
    match variable("ENDING").as_str() {
        "pass" => {}
        "panic" => panic!("on purpose"),
        "exit" => std::process::exit(0),
        "abort" => std::process::abort(),
        "kill_body" => signal::raise(signal::SIGKILL).unwrap(),
        "overflow" => drop(overflow(0)),
        _ => block(),
    }
}

#[harness::e2e(timeout = "5s")]
#[ignore = "fails on purpose; another test runs it"]
fn blocking_subject() {
    plant(&variable("LEFTOVER"));
    block();
}

#[harness::e2e]
#[ignore = "its name comes first, so that the next test is not its runner's first"]
fn an_earlier_test() {}

/// A runner executes its first test's warden, and has the later ones forked.
#[derive(Clone, Copy)]
enum Warden {
    Executed,
    Forked,
    /// It is process 1 of the test's own namespaces.
    #[cfg(target_os = "linux")]
    Isolated,
}

impl Warden {
    fn inner(self, s: &Scenario, test: &str) -> Command {
        match self {
            Self::Executed => e2e::inner(s, test),
            Self::Forked => e2e::inner(s, test).args(["an_earlier_test", "--test-threads=1"]),
            #[cfg(target_os = "linux")]
            Self::Isolated => e2e::inner(s, &format!("isolated::{test}")),
        }
    }
}

/// What sees the leftovers from outside: a socket that they hold, and the folder that they use.
struct Witness {
    listener: UnixListener,
    socket: PathBuf,
    temp: PathBuf,
}

impl Witness {
    fn new(s: &Scenario) -> Result<Self> {
        let (socket, temp) = (s.socket_path("witness"), e2e::temp_folder(s)?);
        Ok(Self { listener: UnixListener::bind(&socket)?, socket, temp })
    }

    fn watch(&self, runner: Command) -> Command {
        runner.env("WITNESS", &self.socket).env("TMPDIR", &self.temp).timeout(PATIENCE)
    }

    async fn leftover(&self) -> Result<UnixStream> {
        let (mut leftover, _) = self.listener.accept().await?;
        leftover.read_exact(&mut [0; "ready\n".len()]).await?;
        Ok(leftover)
    }
}

async fn gone(mut leftover: UnixStream) -> Result {
    assert_eq!(tokio::time::timeout(PATIENCE, leftover.read(&mut [0])).await??, 0);
    Ok(())
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn signal_group(runner: &Process, signal: signal::Signal) -> Result {
    Ok(killpg(Pid::from_raw(runner.pid() as i32), signal)?)
}

async fn cell(s: Scenario, warden: Warden, leftover: &str, ending: &str) -> Result {
    let witness = Witness::new(&s)?;
    let bystander = s.command("cat").start().await?;
    let inner = warden.inner(&s, if ending == "timeout" { "blocking_subject" } else { "subject" });
    let runner =
        witness.watch(inner).env("LEFTOVER", leftover).env("ENDING", ending).start().await?;
    let connection = witness.leftover().await?;

    let began = Instant::now();
    match ending {
        "ctrl_c" => signal_group(&runner, signal::SIGINT)?,
        "term_group" => signal_group(&runner, signal::SIGTERM)?,
        "kill_group" => signal_group(&runner, signal::SIGKILL)?,
        "kill_runner" => runner.signal(Signal::Kill).await?,
        _ => {}
    }
    gone(connection).await?;
    // This returns when the runner's whole tree, its warden included, is gone by itself.
    let output = runner.wait().await?;

    println!(
        "clean after {} ms",
        began.elapsed().as_millis().saturating_sub(if ending == "timeout" { 5000 } else { 0 })
    );
    assert_eq!(entries(&witness.temp), [] as [PathBuf; 0]);
    let says = match (ending, leftover) {
        ("pass", "files") => "test result: ok.",
        ("pass", _) => "the test leaked",
        ("panic", _) => "on purpose",
        ("timeout", _) => "timed out after",
        ("exit", _) => "exited with code 0 before the test reached its end",
        ("abort" | "overflow", _) => "was killed by SIGABRT before the test reached its end",
        ("kill_body", _) => "was killed by SIGKILL before the test reached its end",
        _ => "",
    };
    assert!(output.stdout().contains(says), "{}", output.stdout());
    let runners_signal = match ending {
        "ctrl_c" => Some(libc::SIGINT),
        "term_group" => Some(libc::SIGTERM),
        "kill_group" | "kill_runner" => Some(libc::SIGKILL),
        _ => None,
    };
    assert_eq!(output.status().signal(), runners_signal);
    assert_eq!(output.status().success(), (ending, leftover) == ("pass", "files"));
    bystander.write_stdin("unharmed\n").await?;
    bystander.wait_for_line("unharmed").await?;
    Ok(())
}

/// Each of these leftovers against every ending.
macro_rules! matrix {
    ($name:ident, $warden:expr, $($leftover:literal),+) => {
        matrix! { [] cell, $name, $warden, $($leftover),+ }
    };
    ([$($option:tt)*] $cell:ident, $name:ident, $warden:expr, $($leftover:literal),+) => {
        #[harness::e2e($($option)*)]
        async fn $name(
            s: Scenario,
            #[values($($leftover),+)] leftover: &str,
            #[values(
                "pass", "panic", "timeout", "exit", "abort", "overflow", "kill_body",
                "ctrl_c", "term_group", "kill_runner", "kill_group"
            )]
            ending: &str,
        ) -> Result {
            $cell(s, $warden, leftover, ending).await
        }
    };
}

matrix! { matrix, Warden::Executed, "child", "grandchild", "orphan", "session", "daemon", "deaf", "stopped", "files" }

mod exact {
    use super::*;

    // The last row: a process that keeps forking into a new session and exiting.
    matrix! { matrix_forker, Warden::Executed, "forker" }

    #[harness::e2e]
    #[ignore = "fails on purpose; another test runs it"]
    async fn kills_its_warden(s: Scenario) -> Result {
        plant("child");
        s.command(harness::bin!("leftover"))
            .args(["daemon", &variable("WITNESS")])
            .ready(Ready::line("ready"))
            .start()
            .await?;
        signal::kill(nix::unistd::getppid(), signal::SIGKILL)?;
        block()
    }

    #[harness::e2e]
    #[case::first_test(Warden::Executed)]
    #[case::later_test(Warden::Forked)]
    async fn a_killed_warden_fails_the_test_and_the_rest_is_ended(
        s: Scenario,
        #[case] warden: Warden,
    ) -> Result {
        let witness = Witness::new(&s)?;
        let runner = witness.watch(warden.inner(&s, "exact::kills_its_warden")).start().await?;
        let (child, daemon) = (witness.leftover().await?, witness.leftover().await?);

        gone(child).await?;
        gone(daemon).await?;

        let output = runner.wait().await?;
        assert_eq!(output.code(), Some(101));
        assert!(output.stdout().contains("the test's warden was killed"), "{}", output.stdout());
        assert_eq!(entries(&witness.temp), [] as [PathBuf; 0]);
        Ok(())
    }

    #[harness::e2e]
    #[ignore = "fails on purpose; another test runs it"]
    async fn ignores_a_killed_command_warden(s: Scenario) {
        s.command("sh").args(["-c", "kill -9 $PPID; exec sleep 60"]).output().await.unwrap_err();
    }

    #[harness::e2e]
    async fn a_command_that_kills_its_warden_fails_the_test(s: Scenario) -> Result {
        let report = e2e::failure_of(&s, "exact::ignores_a_killed_command_warden").await?;
        assert!(report.contains("the warden of `sh` was killed"), "{report}");
        Ok(())
    }
}

/// The tests that watch are isolated too, so what they look at is not the machine's own memory.
#[cfg(target_os = "linux")]
mod isolated {
    use std::fs;

    use super::*;

    /// Nothing has either attached, so only the end of their namespaces removes them.
    fn share_memory() {
        fs::write("/dev/shm/leftover", "left").unwrap();
        // SAFETY: this takes no pointers.
        assert!(unsafe { libc::shmget(libc::IPC_PRIVATE, 4096, 0o600) } >= 0);
    }

    /// How many System V segments, and how many POSIX objects, there are.
    fn shared_memory() -> Result<[usize; 2]> {
        let segments = fs::read_to_string("/proc/sysvipc/shm")?.lines().skip(1).count();
        Ok([segments, entries("/dev/shm".as_ref()).len()])
    }

    #[harness::e2e(isolated)]
    #[ignore = "fails on purpose; another test runs it"]
    fn subject() {
        share_memory();
        leave_and_end();
    }

    #[harness::e2e(isolated, timeout = "5s")]
    #[ignore = "fails on purpose; another test runs it"]
    fn blocking_subject() {
        share_memory();
        plant(&variable("LEFTOVER"));
        block();
    }

    async fn isolated_cell(s: Scenario, warden: Warden, leftover: &str, ending: &str) -> Result {
        cell(s, warden, leftover, ending).await?;
        assert_eq!(shared_memory()?, [0, 0]);
        Ok(())
    }

    matrix! { [isolated] isolated_cell, matrix, Warden::Isolated, "daemon" }

    /// The wardens below a process, the outermost first.
    fn wardens_below(pid: u32) -> Vec<u32> {
        let mut wardens = Vec::new();
        for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            for child in children.split_whitespace().filter_map(|it| it.parse().ok()) {
                if e2e::process(child).is_some_and(|(_, name)| name == "harness-warden") {
                    wardens.push(child);
                    wardens.extend(wardens_below(child));
                }
            }
        }
        wardens
    }

    #[harness::e2e(isolated)]
    #[ignore = "fails on purpose; another test runs it"]
    async fn has_a_command_too(s: Scenario) -> Result {
        share_memory();
        let daemon = s.command(harness::bin!("leftover")).args(["daemon", &variable("WITNESS")]);
        daemon.ready(Ready::line("ready")).start().await?;
        plant(&variable("LEFTOVER"));
        block()
    }

    /// All of `victims` are stopped before any is killed, so none of them gets to clean up.
    async fn massacre(s: Scenario, leftover: &str, victims: &str) -> Result {
        let witness = Witness::new(&s)?;
        let runner = witness.watch(e2e::inner(&s, "isolated::has_a_command_too"));
        let runner = runner.env("LEFTOVER", leftover).may_crash().start().await?;
        let (daemon, planted) = (witness.leftover().await?, witness.leftover().await?);
        let [stand_in, warden, commands] = wardens_below(runner.pid())[..] else {
            return Err("it has other wardens than those three".into());
        };
        let (pids, says) = match victims {
            "all" => (vec![runner.pid(), stand_in, warden, commands], ""),
            "wardens" => (vec![stand_in, warden, commands], "the test's warden was killed"),
            "warden" => (vec![warden], "all of the test's processes ended with it"),
            _ => (vec![stand_in], "the test was interrupted"),
        };

        let began = Instant::now();
        for &pid in &pids {
            signal::kill(Pid::from_raw(pid as i32), signal::SIGSTOP)?;
            let is_stopped = || async move { Ok(e2e::process(pid).is_some_and(|it| it.0 == 'T')) };
            s.eventually("it stops", is_stopped).await?;
        }
        // From the inside out, so that no PID is freed before its turn.
        for &pid in pids.iter().rev() {
            signal::kill(Pid::from_raw(pid as i32), signal::SIGKILL)?;
        }
        gone(daemon).await?;
        gone(planted).await?;
        let output = runner.wait().await?;

        println!("clean after {} ms", began.elapsed().as_millis());
        assert_eq!(shared_memory()?, [0, 0]);
        assert_eq!(output.code(), (victims != "all").then_some(101));
        e2e::assert_says(output.stdout(), says);
        // With nobody left to remove them, the folders wait for the next run.
        assert_eq!(entries(&witness.temp).is_empty(), victims != "all");
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn matrix_of_sigkill_to_the_runner_and_every_warden(
        s: Scenario,
        #[values(
            "child",
            "grandchild",
            "orphan",
            "session",
            "daemon",
            "deaf",
            "stopped",
            "forker"
        )]
        leftover: &str,
    ) -> Result {
        massacre(s, leftover, "all").await
    }

    #[harness::e2e(isolated)]
    async fn matrix_of_sigkill_to_some(
        s: Scenario,
        #[values("wardens", "warden", "stand_in")] victims: &str,
    ) -> Result {
        massacre(s, "daemon", victims).await
    }

    #[harness::e2e]
    #[ignore = "another test runs it"]
    fn shares_memory_in_the_open() {
        // Alone, it would leave that on the machine.
        variable("IS_WATCHED");
        share_memory();
    }

    #[harness::e2e(isolated)]
    async fn without_isolation_that_memory_would_stay(s: Scenario) -> Result {
        e2e::inner(&s, "isolated::shares_memory_in_the_open").env("IS_WATCHED", "1").run().await?;
        assert_eq!(shared_memory()?, [1, 1]);
        Ok(())
    }

    #[cfg(feature = "slow")]
    mod exact {
        use super::*;

        matrix! {
            [isolated] isolated_cell, matrix, Warden::Isolated,
            "child", "grandchild", "orphan", "session", "deaf", "stopped", "files", "forker"
        }
    }
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn owns_a_daemon(s: Scenario, #[values(1, 2)] _copy: u8) -> Result {
    s.command(harness::bin!("leftover")).args(["daemon", &variable("WITNESS")]).start().await?;
    block()
}

#[harness::e2e]
#[case::ctrl_c(signal::SIGINT)]
#[case::sigkill(signal::SIGKILL)]
async fn a_signal_to_the_runner_stops_the_daemons_of_every_running_test(
    s: Scenario,
    #[case] signal: signal::Signal,
) -> Result {
    let witness = Witness::new(&s)?;
    let runner =
        witness.watch(e2e::runner(&s)).args(["owns_a_daemon", "--test-threads=2"]).start().await?;
    let (first, second) = (witness.leftover().await?, witness.leftover().await?);

    signal_group(&runner, signal)?;

    gone(first).await?;
    gone(second).await?;
    assert_eq!(runner.wait().await?.status().signal(), Some(signal as i32));
    Ok(())
}

#[harness::e2e]
async fn a_leak_is_named_by_its_command_line(s: Scenario) -> Result {
    let witness = Witness::new(&s)?;
    let inner =
        witness.watch(e2e::inner(&s, "subject")).env("LEFTOVER", "daemon").env("ENDING", "pass");

    let output = inner.fails(101).await?;

    let named = |line: &str| {
        line.starts_with("  leaked ") && line.contains("leftover") && line.contains(" child ")
    };
    assert!(output.stdout().lines().any(named), "{}", output.stdout());
    Ok(())
}

#[harness::e2e(allow_leaks)]
async fn a_declared_leak_is_ended_without_failing(s: Scenario) -> Result {
    let witness = Witness::new(&s)?;
    s.command(harness::bin!("leftover")).arg("daemon").arg(&witness.socket).run().await?;
    let daemon = witness.leftover().await?;

    s.finish().await?;

    gone(daemon).await
}

#[harness::e2e]
async fn a_dropped_handle_is_reaped_before_the_result(s: Scenario) -> Result {
    let pid = s.command("cat").start().await?.pid();

    s.finish().await?;

    assert_eq!(signal::kill(Pid::from_raw(pid as i32), None), Err(nix::errno::Errno::ESRCH));
    Ok(())
}

#[harness::e2e]
async fn a_process_gets_one_sigterm_though_two_wardens_are_above_it(s: Scenario) -> Result {
    let log = s.dir().join("log");

    // The longer grace is for a trap that has to wait for a core.
    e2e::inner(&s, "counts_sigterms")
        .env("LOG", &log)
        .env("HARNESS_TIME_SCALE", "5")
        .fails(101)
        .await?;

    assert_eq!(std::fs::read_to_string(log)?, "TERM\n");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn counts_sigterms(s: Scenario) -> Result {
    let script = r#"mkfifo f; exec 3<>f; trap 'echo TERM >> "$0"' TERM; echo ready; while :; do read _ <&3; done"#;
    s.command("sh")
        .args(["-c", script, &variable("LOG")])
        .ready(Ready::line("ready"))
        .start()
        .await?;
    std::process::exit(0)
}

mod trials {
    use std::io::{ErrorKind, Read};
    use std::os::unix::fs::OpenOptionsExt;

    use super::*;

    mod exact {
        use super::*;

        matrix! {
            matrix_of_later_tests, Warden::Forked,
            "child", "grandchild", "orphan", "session", "daemon", "deaf", "stopped", "files", "forker"
        }
    }

    #[harness::e2e(timeout = "5m")]
    async fn a_shell_that_keeps_starting_sleeps_leaves_none(s: Scenario) -> Result {
        let script = "exec 3> witness; i=0
            while [ $i -lt 50 ]; do sleep 30 & [ $i = 3 ] && echo going; i=$((i + 1)); done; wait";
        // Every sleep holds this pipe, so the kernel says whether one is left, not the harness.
        let pipe = s.dir().join("witness");
        nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU)?;
        let mut witness =
            std::fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(pipe)?;
        for _ in 0..200 {
            let shell =
                s.command("sh").args(["-c", script]).stop_signal(Signal::Kill).start().await?;
            shell.wait_for_line("going").await?;
            assert_eq!(witness.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);

            assert!(!shell.stop().await?.abandoned().is_empty());

            assert_eq!(witness.read(&mut [0])?, 0);
        }
        Ok(())
    }
}
