//! What each change of the clock does, and what it says when it cannot be made.

use std::time::{Duration, UNIX_EPOCH};

use e2e::{assert_says, sh};
use harness::{Command, ErrorKind, Process, Result, Scenario, Signal};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const IN_2040: Duration = Duration::from_secs(2_208_988_800);

/// Prints the date for each line.
fn calendar(s: &Scenario) -> Command {
    sh(s, "while read line; do date -u +%F; done")
}

async fn date_of(calendar: &Process) -> Result<String> {
    calendar.write_stdin("\n").await?;
    Ok(calendar.wait_for_line("-").await?)
}

/// Prints a line after each pause of so many seconds.
fn ticker(s: &Scenario, seconds: &str) -> Command {
    let script = "trap 'kill $!; exit' TERM; while :; do sleep $1 & wait; echo tick; done";
    sh(s, script).arg(seconds).name("ticker").on_clock(&s.clock())
}

fn spinner(s: &Scenario, first: &str) -> Command {
    sh(s, &format!("{first}; while :; do :; done")).name("spinner")
}

#[harness::e2e(snapshot = "../../../../snapshots")]
async fn the_evidence_has_each_change_but_no_date(s: Scenario) -> Result {
    let clock = s.clock();
    clock.set(std::time::SystemTime::now() + 24 * HOUR).await?;
    let node = calendar(&s).name("node").on_clock(&clock).start().await?;
    clock.jump(HOUR).await?;
    clock.advance(MINUTE).await?;
    clock.advance_in_steps(HOUR, MINUTE).await?;
    clock.skew(&node, -1.5).await?;
    date_of(&node).await?;

    s.assert_order("clock.set", "node.start")?;
    s.assert_order("clock.jump", "clock.skew")?;
    Ok(())
}

#[harness::e2e]
async fn a_skew_is_one_processes_own_and_lasts_over_its_restarts(s: Scenario) -> Result {
    s.clock().set(UNIX_EPOCH + IN_2040).await?;
    let command = calendar(&s).on_clock(&s.clock());
    let (mut late, punctual) = (command.clone().start().await?, command.start().await?);

    s.clock().skew(&late, -86_400).await?;

    assert_eq!(date_of(&punctual).await?, "2040-01-01");
    assert_eq!(date_of(&late).await?, "2039-12-31");
    late.restart(Signal::Term).await?;
    assert_eq!(date_of(&late).await?, "2039-12-31");
    late.restart_with(Signal::Term, calendar(&s)).await?;
    assert_eq!(date_of(&late).await?, "2039-12-31");
    s.clock().skew(&late, 0).await?;
    assert_eq!(date_of(&late).await?, "2040-01-01");
    Ok(())
}

#[harness::e2e]
async fn a_timer_fires_once_a_leap_once_a_step_or_each_time(s: Scenario) -> Result {
    let (clock, ticker) = (s.clock(), ticker(&s, "600").start().await?);
    let ticks = || ticker.stdout().lines().count();

    clock.jump(HOUR).await?;
    assert_eq!(ticks(), 1);
    clock.advance_in_steps(HOUR, 20 * MINUTE).await?;
    assert_eq!(ticks(), 1 + 3);
    clock.advance(HOUR).await?;
    assert_eq!(ticks(), 1 + 3 + 6);
    Ok(())
}

#[harness::e2e]
async fn an_advance_keeps_the_order_of_the_deadlines_of_several_programs(s: Scenario) -> Result {
    let script = "for pause; do sleep $pause; echo $pause >> order; done";
    for pauses in [["100", "300", "301"], ["200", "302", "303"]] {
        sh(&s, script).args(pauses).on_clock(&s.clock()).start().await?;
    }

    s.clock().advance(HOUR).await?;

    assert_eq!(s.read("order")?, "100\n200\n300\n302\n301\n303\n");
    Ok(())
}

#[harness::e2e]
async fn a_jump_waits_for_the_answer_of_a_program_that_keeps_real_time(s: Scenario) -> Result {
    sh(&s, "mkfifo question answer").run().await?;
    let work = "read x < question; seq 20000 | sort -n | tail -1 > answer";
    sh(&s, work).off_clock().start().await?;
    let asker = sh(&s, "sleep 3600; echo > question; cat answer");
    let asker = asker.on_clock(&s.clock()).start().await?;

    s.clock().jump(HOUR).await?;

    assert_eq!(asker.stdout(), "20000\n");
    Ok(())
}

#[harness::e2e]
async fn a_jump_does_not_wait_for_good_for_a_program_that_keeps_real_time(s: Scenario) -> Result {
    spinner(&s, ":").off_clock().start().await?;
    let sleeper = s.command("sleep").arg("3600").on_clock(&s.clock()).start().await?;

    s.clock().jump(HOUR).await?;

    assert!(!sleeper.is_running());
    Ok(())
}

#[cfg(target_arch = "x86_64")]
#[harness::e2e]
async fn a_terminals_own_timeout_follows(s: Scenario) -> Result {
    let (clock, script) = (s.clock(), "stty -icanon min 0 time 250; echo up; cat; echo locked");
    let session = sh(&s, script).on_clock(&clock).terminal().start().await?;
    session.expect("up").await?;

    clock.jump(Duration::from_secs(5)).await?;
    assert!(!session.screen().contains("locked"));
    clock.jump(Duration::from_secs(20)).await?;

    assert_says(session.screen(), "locked");
    assert!(session.wait().await?.status().success());
    Ok(())
}

#[harness::e2e]
async fn a_program_that_never_rests_is_named_and_the_clock_stays(s: Scenario) -> Result {
    let clock = s.within(Duration::from_millis(300)).clock();
    let script = "date; echo up";
    spinner(&s, script).on_clock(&clock).ready(harness::Ready::line("up")).start().await?;
    let before = clock.now();

    let error = clock.jump(HOUR).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert_says(&error, "`sh` did not come to rest within");
    assert_says(&error, "so `jump` has not changed the clock");
    assert!(clock.now() < before + HOUR);
    Ok(())
}

#[harness::e2e]
async fn an_advance_that_runs_out_of_time_says_how_far_it_got(s: Scenario) -> Result {
    let clock = s.within(Duration::from_secs(2)).clock();
    ticker(&s, "1").start().await?;

    let error = clock.advance(1000 * HOUR).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert_says(&error, "`advance 3600000s` had let only ");
    assert_says(&error, "`sleep` has one about every ");
    assert_says(&error, "`advance_in_steps`");
    Ok(())
}

#[harness::e2e]
async fn dropping_an_advance_ends_it(s: Scenario) -> Result {
    let (clock, ticker) = (s.clock(), ticker(&s, "600").start().await?);

    tokio::select! {
        _ = clock.advance(100_000 * HOUR) => panic!("that was too quick"),
        tick = ticker.wait_for_line("tick") => drop(tick?),
    }

    clock.jump(Duration::ZERO).await?;
    let ticks = ticker.stdout().lines().count();
    clock.jump(HOUR).await?;
    assert_eq!(ticker.stdout().lines().count(), ticks + 1);
    Ok(())
}

#[harness::e2e]
async fn what_cannot_be_done_is_refused(s: Scenario) -> Result {
    let (clock, year) = (s.clock(), 24 * 366 * HOUR);
    let node = calendar(&s).on_clock(&clock).start().await?;
    let other = calendar(&s).name("other").start().await?;
    date_of(&node).await?;
    let refused = |result: Result<(), harness::Error>, why| {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert_says(error, why);
    };

    refused(clock.set(UNIX_EPOCH - MINUTE).await, "from 1970 to 2200");
    refused(clock.set(UNIX_EPOCH + 231 * year).await, "from 1970 to 2200");
    refused(clock.jump(200 * year).await, "from 1970 to 2200");
    refused(clock.advance(Duration::MAX).await, "from 1970 to 2200");
    refused(clock.skew(&node, f64::NAN).await, "at most 50 years");
    refused(clock.skew(&other, 1).await, "`other` is not on it");
    refused(s.defer_command(s.command("date").on_clock(&clock)), "only while the test runs");
    clock.finish().await.held()?;
    refused(clock.jump(HOUR).await, "judged already");
    Ok(())
}

#[cfg(feature = "programs")]
mod python {
    use harness::Ready;

    use super::*;

    async fn start(s: &Scenario, script: &str) -> Result<Process> {
        let imports = "import ctypes, os, select, signal, socket, struct, sys, threading, time";
        let python = s.command("python3").args(["-uc", &format!("{imports}\n{script}")]);
        Ok(python.on_clock(&s.clock()).ready(Ready::line("up")).start().await?)
    }

    async fn ends_in_an_hour(s: &Scenario, process: &Process, last: &str) -> Result {
        s.clock().jump(59 * MINUTE).await?;
        assert_eq!(process.stdout(), "up\n");
        s.clock().jump(MINUTE).await?;
        assert_eq!(process.stdout(), format!("up\n{last}\n"));
        Ok(())
    }

    #[harness::e2e(requires = "python3")]
    #[case::receiving("SO_RCVTIMEO", "near.recv(1)")]
    #[case::sending("SO_SNDTIMEO", "near.send(b'x')")]
    async fn a_sockets_own_timeout_follows(
        s: Scenario,
        #[case] option: &str,
        #[case] call: &str,
    ) -> Result {
        let script = format!(
            "near, far = socket.socketpair()
near.setsockopt(socket.SOL_SOCKET, socket.{option}, struct.pack('ll', 3600, 0))
near.send(bytes(1 << 24), socket.MSG_DONTWAIT)
print('up')
try: {call}
except BlockingIOError: print('timed out')"
        );
        ends_in_an_hour(&s, &start(&s, &script).await?, "timed out").await
    }

    #[harness::e2e(requires = "python3")]
    async fn a_sockets_timeout_begins_anew_with_each_call(s: Scenario) -> Result {
        let script = "near, far = socket.socketpair()
near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack('ll', 2400, 0))
threading.Timer(1200, far.send, [b'x']).start()
print('up')
try: near.recv(1), near.recv(1)
except BlockingIOError: print('timed out')";
        let reader = start(&s, script).await?;

        s.clock().advance(59 * MINUTE).await?;
        assert_eq!(reader.stdout(), "up\n");
        s.clock().advance(MINUTE).await?;
        assert_eq!(reader.stdout(), "up\ntimed out\n");
        Ok(())
    }

    #[harness::e2e(requires = "python3")]
    #[case::receiving("SO_RCVTIMEO", "near.recv(1)")]
    #[case::sending("SO_SNDTIMEO", "near.send(b'x')")]
    #[cfg(target_arch = "x86_64")]
    async fn an_ignored_signal_leaves_a_sockets_deadline_as_it_is(
        s: Scenario,
        #[case] option: &str,
        #[case] call: &str,
        #[values(false, true)] is_observed: bool,
    ) -> Result {
        let script = format!(
            "import os, socket, struct, time
if not os.fork(): time.sleep(1800); os._exit(0)
near, far = socket.socketpair()
near.setsockopt(socket.SOL_SOCKET, socket.{option}, struct.pack('ll', 3600, 0))
near.send(bytes(1 << 24), socket.MSG_DONTWAIT)
print('up')
try: {call}
except BlockingIOError: print('timed out')"
        );
        let mut python = s.command("python3").args(["-uc", &script]).on_clock(&s.clock());
        if is_observed {
            python = python.observed_by(&s.effects());
        }
        ends_in_an_hour(&s, &python.ready(Ready::line("up")).start().await?, "timed out").await
    }

    #[harness::e2e(requires = "python3")]
    async fn the_real_time_of_an_advance_counts(s: Scenario) -> Result {
        let script = "began = time.monotonic()
print('up')
for tick in range(1, 1000):
    time.sleep(max(0, began + 10 * tick - time.monotonic()))
    until = time.monotonic() + 0.1
    while time.monotonic() < until: pass";
        let (clock, _worker) = (s.clock(), start(&s, script).await?);
        clock.jump(Duration::ZERO).await?;
        let (real, date) = (std::time::Instant::now(), clock.now());

        clock.advance(Duration::from_secs(55)).await?;

        // Five turns of work have taken half a second, which the steps have left out.
        let added = clock.now().duration_since(date)? - real.elapsed();
        assert!(added < Duration::from_millis(54_600), "{added:?}");
        assert!(clock.now() >= date + Duration::from_secs(55));
        Ok(())
    }

    #[harness::e2e(requires = "python3")]
    async fn a_program_that_a_thread_executes_is_on_the_clock(s: Scenario) -> Result {
        let script = "print('up')
threading.Timer(0, os.execvp, ['sh', ['sh', '-c', 'sleep 3600; echo woke']]).start()
time.sleep(60)";
        ends_in_an_hour(&s, &start(&s, script).await?, "woke").await
    }

    #[harness::e2e(requires = "python3")]
    async fn a_forked_child_has_the_clock_but_not_its_parents_alarm(s: Scenario) -> Result {
        let script = "signal.alarm(1800)
began = time.monotonic()
if os.fork():
    signal.alarm(0); os.wait()
else:
    print('up'); time.sleep(3600); print(round((time.monotonic() - began) / 3600))";
        ends_in_an_hour(&s, &start(&s, script).await?, "1").await
    }

    #[harness::e2e(requires = "python3")]
    async fn a_timerfd_that_two_processes_share_is_moved_once(s: Scenario) -> Result {
        let script = "libc = ctypes.CDLL(None)
timer = libc.timerfd_create(1, 0)
libc.timerfd_settime(timer, 0, struct.pack('4l', 3600, 0, 3600, 0), None)
os.dup(timer)
if os.fork(): os.wait()
else: print('up'); print(*struct.unpack('l', os.read(timer, 8)))";
        ends_in_an_hour(&s, &start(&s, script).await?, "1").await
    }

    #[harness::e2e(requires = "python3")]
    async fn threads_that_poll_very_fast_do_not_hold_up_a_jump(s: Scenario) -> Result {
        let script = "def poll():
    while True: time.sleep(0.00002)
for _ in range(4): threading.Thread(target=poll, daemon=True).start()
began = time.monotonic()
print('up')
while time.monotonic() < began + 3600: time.sleep(0.001)
print('woke', flush=True); os._exit(0)";
        let poller = start(&s, script).await?;

        s.clock().jump(59 * MINUTE).await?;
        assert_eq!(poller.stdout(), "up\n");
        s.clock().jump(MINUTE).await?;
        assert_eq!(poller.wait().await?.stdout(), "up\nwoke\n");
        Ok(())
    }

    #[harness::e2e(requires = "python3")]
    async fn monotonic_time_never_goes_back_for_a_program_at_work(s: Scenario) -> Result {
        let script = "began = last = time.monotonic_ns()
print('up')
while last < began + 3600e9:
    now = time.monotonic_ns()
    assert now >= last
    last = now";
        let reader = start(&s, script).await?;

        for _ in 0..200 {
            s.clock().jolt(Duration::new(18, 777_777_777)).await?;
        }

        assert!(reader.wait().await?.status().success());
        Ok(())
    }
}
