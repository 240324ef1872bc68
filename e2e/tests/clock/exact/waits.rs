//! Each way to read a clock and to wait that Linux has, beside what its kernel answers off the clock.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use harness::clock::Clock;
use harness::{Command, Process, Ready, Result, Scenario};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const IN_2000: Duration = Duration::from_secs(946_684_800);
const IN_2040: Duration = Duration::from_secs(2_208_988_800);

/// How each wait has ended, by its name.
type Outcomes = BTreeMap<String, String>;

fn waiter(s: &Scenario, words: &str) -> Command {
    s.command(harness::bin!("waiter")).args(words.split_whitespace()).ready(Ready::line("ready"))
}

/// Makes every wait that has one of the `prefixes`, and returns once all have begun.
async fn waits(s: &Scenario, clock: Option<&Clock>, time: &str, prefixes: &str) -> Result<Process> {
    // SAFETY: neither call takes a pointer.
    let id = unsafe { libc::semget(libc::IPC_PRIVATE, 1, 0o600) };
    s.defer_after_stop(async move {
        assert_eq!(unsafe { libc::semctl(id, 0, libc::IPC_RMID) }, 0);
        Ok(())
    });
    let command = waiter(s, &format!("wait {time} {prefixes}")).env("SEMAPHORE", id.to_string());
    Ok(match clock {
        Some(clock) => command.on_clock(clock).name("on-clock").start().await?,
        None => command.off_clock().name("off-clock").start().await?,
    })
}

async fn year(s: &Scenario) -> Result<String> {
    Ok(s.command("date").args(["-u", "+%Y"]).on_clock(&s.clock()).run().await?.stdout().into())
}

fn outcomes(waiter: &Process) -> Outcomes {
    let printed = waiter.stdout();
    printed
        .lines()
        .filter_map(|it| it.split_once(": "))
        .map(|(a, b)| (a.into(), b.into()))
        .collect()
}

async fn once_done(waiter: &Process) -> Result<Outcomes> {
    waiter.wait_for_line("done").await?;
    Ok(outcomes(waiter))
}

/// How the waits end when their second is really up.
async fn timeouts(s: &Scenario, prefixes: &str) -> Result<Outcomes> {
    let real = once_done(&waits(s, None, "1 0", prefixes).await?).await?;
    assert!(real.len() >= if prefixes.is_empty() { 40 } else { 1 }, "{real:#?}");
    assert!(!real.values().any(|it| it.contains("early") || it.contains("error")), "{real:#?}");
    Ok(real)
}

/// Does `action` while every wait is blocked, and returns once they have reacted.
async fn disturb(waiter: &Process, action: &str) -> Result {
    waiter.settle().await?;
    if action == "pause" {
        waiter.pause().await?;
        waiter.resume().await?;
    } else {
        waiter.write_stdin(format!("{action}\n")).await?;
    }
    Ok(waiter.settle().await?)
}

#[track_caller]
fn assert_ended(waiter: &Process, expected: &Outcomes) {
    let seen = outcomes(waiter);
    let names = BTreeMap::from_iter(seen.iter().chain(expected)).into_keys();
    let differences = names.filter(|name| seen.get(*name) != expected.get(*name)).map(|name| {
        format!("{name}: {:?} on the clock, for {:?}\n", seen.get(name), expected.get(name))
    });
    let differences = String::from_iter(differences);
    assert!(differences.is_empty(), "these differ:\n{differences}");
}

fn only(outcomes: &Outcomes, has_ended: impl Fn(&str) -> bool) -> Outcomes {
    outcomes.clone().into_iter().filter(|(name, _)| has_ended(name)).collect()
}

/// The seconds of each clock, by its kind and the way to read it.
async fn read(reader: &Process) -> Result<BTreeMap<String, i64>> {
    let known = reader.stdout().len();
    reader.write_stdin("\n").await?;
    reader.expect("done\n").await?;
    let printed = reader.stdout();
    let lines = printed[known..].lines().filter_map(|line| line.rsplit_once(' '));
    lines.map(|(name, seconds)| Ok((name.into(), seconds.parse()?))).collect()
}

#[harness::e2e]
async fn each_way_to_read_a_clock_follows(s: Scenario) -> Result {
    let clock = s.clock();
    let (reader, real) = (waiter(&s, "read").on_clock(&clock), waiter(&s, "read").off_clock());
    let (reader, real) = (reader.start().await?, real.start().await?);
    let assert_ahead = async |wall: i64, steady: i64| -> Result {
        let (before, seen, after) = (read(&real).await?, read(&reader).await?, read(&real).await?);
        assert!(seen.len() >= 25 && seen.keys().eq(before.keys()), "{seen:#?}");
        let wrong = Vec::from_iter(seen.iter().filter(|&(name, seconds)| {
            // The offset of the date is known to within a second.
            let range = match name.split(' ').next() {
                Some("wall") => before[name] + wall - 1..=after[name] + wall + 1,
                Some("steady") => before[name] + steady..=after[name] + steady,
                _ => 0..=10,
            };
            !range.contains(seconds)
        }));
        assert!(wrong.is_empty(), "not {wall} s and {steady} s ahead: {wrong:?} for {before:#?}");
        Ok(())
    };
    let offset = || {
        let seconds = |date: SystemTime| date.duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
        let mut samples = [(); 5].map(|()| seconds(clock.now()) - seconds(SystemTime::now()));
        samples.sort_by(f64::total_cmp);
        samples[2].round() as i64
    };

    assert_ahead(0, 0).await?;
    clock.jump(HOUR).await?;
    assert_ahead(3600, 3600).await?;
    for date in [IN_2040, IN_2000] {
        clock.set(UNIX_EPOCH + date).await?;
        assert!(clock.now().duration_since(UNIX_EPOCH + date)? < MINUTE);
        assert_ahead(offset(), 3600).await?;
    }
    clock.skew(&reader, -300).await?;
    assert_ahead(offset() - 300, 3600).await
}

#[harness::e2e]
#[case::by_a_jump("", false)]
#[case::by_steps("", true)]
#[case::alarm("alarm", false)]
async fn no_wait_ends_a_minute_early_and_then_each_does(
    s: Scenario,
    #[case] prefixes: &str,
    #[case] has_steps: bool,
) -> Result {
    let (clock, expected) = (s.clock(), timeouts(&s, prefixes).await?);
    let pass = async |time| match has_steps {
        true => clock.advance(time).await,
        false => clock.jump(time).await,
    };
    // With offsets from the start, so that no absolute deadline is a real one.
    clock.set(UNIX_EPOCH + IN_2000).await?;
    s.command("true").on_clock(&clock).run().await?;
    clock.jump(24 * HOUR).await?;
    assert_eq!(year(&s).await?, "2000\n");
    let waiter = waits(&s, Some(&clock), "3600 0", prefixes).await?;

    for time in [30 * MINUTE, 29 * MINUTE] {
        pass(time).await?;
        assert_ended(&waiter, &Outcomes::new());
    }
    pass(MINUTE).await?;

    assert_ended(&waiter, &expected);
    Ok(())
}

#[harness::e2e]
async fn real_time_ends_a_wait_at_any_date(
    s: Scenario,
    #[values(IN_2000, IN_2040)] date: Duration,
) -> Result {
    let clock = s.clock();
    clock.set(UNIX_EPOCH + date).await?;
    s.command("true").on_clock(&clock).run().await?;
    clock.jump(HOUR).await?;

    let waiter = waits(&s, Some(&clock), "1 0", "").await?;

    let expected = timeouts(&s, "").await?;
    once_done(&waiter).await?;
    assert_ended(&waiter, &expected);
    Ok(())
}

#[harness::e2e]
async fn real_time_ends_what_a_jump_has_left(s: Scenario) -> Result {
    let clock = s.clock();
    let waiter = waits(&s, Some(&clock), "3601 0", "").await?;

    clock.jump(HOUR).await?;

    let expected = timeouts(&s, "").await?;
    once_done(&waiter).await?;
    assert_ended(&waiter, &expected);
    Ok(())
}

#[harness::e2e]
#[case::zero("0 0")]
#[case::past("-1 0")]
#[case::invalid("0 -1")]
async fn an_odd_timeout_gets_the_kernels_answer(s: Scenario, #[case] time: &str) -> Result {
    let clock = s.clock();
    clock.set(UNIX_EPOCH + IN_2040).await?;
    s.command("true").on_clock(&clock).run().await?;
    clock.jump(HOUR).await?;

    let waiter = waits(&s, Some(&clock), time, "").await?;

    let expected = once_done(&waits(&s, None, time, "").await?).await?;
    once_done(&waiter).await?;
    assert_ended(&waiter, &expected);
    Ok(())
}

#[harness::e2e]
async fn the_longest_timeout_does_not_overflow(
    s: Scenario,
    #[values(IN_2000, IN_2040)] date: Duration,
) -> Result {
    let (clock, longest) = (s.clock(), format!("{} 0", i64::MAX));
    clock.set(UNIX_EPOCH + date).await?;
    let waiter = waits(&s, Some(&clock), &longest, "").await?;
    let real = waits(&s, None, &longest, "").await?;

    clock.jump(24 * HOUR).await?;
    assert_ended(&waiter, &Outcomes::new());

    for waiter in [&waiter, &real] {
        disturb(waiter, "handled").await?;
    }
    assert_ended(&waiter, &outcomes(&real));
    Ok(())
}

/// The waits on the clock are half an hour longer than the real ones, and that half hour is jumped over.
#[harness::e2e]
#[case::a_signal("handled", "")]
#[case::a_signal_to_alarm("handled", "alarm")]
#[case::an_ignored_signal("ignored", "")]
#[case::what_was_awaited("wake", "")]
#[case::a_pause("pause", "")]
async fn an_event_ends_the_same_waits_with_the_same_remainder(
    s: Scenario,
    #[case] action: &str,
    #[case] prefixes: &str,
) -> Result {
    let (clock, timed_out) = (s.clock(), timeouts(&s, prefixes).await?);
    let waiter = waits(&s, Some(&clock), "5400 0", prefixes).await?;
    let real = waits(&s, None, "3600 0", prefixes).await?;
    clock.jump(30 * MINUTE).await?;

    for waiter in [&waiter, &real] {
        disturb(waiter, action).await?;
    }

    let ended = outcomes(&real);
    assert_eq!(ended.is_empty(), action == "ignored");
    assert_ended(&waiter, &ended);
    // The others keep their deadlines.
    if ended.len() < timed_out.len() {
        clock.jump(59 * MINUTE).await?;
        assert_ended(&waiter, &ended);
        clock.jump(MINUTE).await?;
        let last = outcomes(&waiter);
        assert!(last.keys().eq(timed_out.keys()), "{last:#?}");
        assert!(!last.values().any(|it| it.contains("early")), "{last:#?}");
    }
    Ok(())
}

#[harness::e2e]
async fn a_step_of_the_date_moves_only_the_deadlines_that_are_dates(
    s: Scenario,
    #[values("set", "skew")] by: &str,
    #[values(1, -1)] direction: i32,
) -> Result {
    let (clock, expected) = (s.clock(), timeouts(&s, "").await?);
    let waiter = waits(&s, Some(&clock), "3600 0", "").await?;
    let is_date = |name: &str| name.ends_with("date");

    match (by, direction) {
        ("skew", _) => clock.skew(&waiter, direction * 3660).await?,
        (_, 1) => clock.set(clock.now() + 61 * MINUTE).await?,
        _ => clock.set(clock.now() - 61 * MINUTE).await?,
    }
    assert_ended(&waiter, &only(&expected, |name| direction > 0 && is_date(name)));

    clock.jump(HOUR).await?;
    assert_ended(&waiter, &only(&expected, |name| direction > 0 || !is_date(name)));
    if direction < 0 {
        clock.jump(HOUR).await?;
        assert_ended(&waiter, &only(&expected, |name| !is_date(name)));
        clock.jump(MINUTE + MINUTE / 2).await?;
        assert_ended(&waiter, &expected);
    }
    Ok(())
}

#[harness::e2e]
async fn a_timerfd_that_a_new_date_should_cancel_is_a_blind_spot(s: Scenario) -> Result {
    let clock = s.clock();
    let waiter = waits(&s, Some(&clock), "3600 0", "cancel").await?;

    clock.advance(30 * MINUTE).await?;
    assert_ended(&waiter, &Outcomes::new());
    clock.set(clock.now() - MINUTE).await?;

    let report = clock.finish().await;
    assert_eq!(report.reasons(), ["blind-spot"]);
    e2e::assert_says(report, "only the real date can cancel it");
    Ok(())
}

/// It has one of its two datagrams when the second jump comes, and an interruption would make it return.
#[harness::e2e]
async fn recvmmsg_keeps_real_time_and_is_not_disturbed(s: Scenario) -> Result {
    let clock = s.clock();
    let short = waits(&s, Some(&clock), "1 0", "recvmmsg").await?;
    assert_eq!(timeouts(&s, "recvmmsg").await?, once_done(&short).await?);
    let waiter = waits(&s, Some(&clock), "3600 0", "recvmmsg").await?;

    clock.jump(HOUR).await?;
    clock.set(UNIX_EPOCH + IN_2040).await?;
    s.command("true").on_clock(&clock).run().await?;
    clock.jump(HOUR).await?;

    assert_eq!(year(&s).await?, "2040\n");
    assert_ended(&waiter, &Outcomes::new());
    disturb(&waiter, "handled").await?;
    e2e::assert_says(waiter.stdout(), "recvmmsg: 1, 60 min left");
    Ok(())
}

#[harness::e2e]
async fn a_timer_that_repeats_keeps_its_beat_and_counts_what_it_missed(s: Scenario) -> Result {
    let clock = s.clock();
    let ticker = waiter(&s, "tick").on_clock(&clock).start().await?;
    let mut known = ticker.stdout().len();
    let mut news = || {
        let printed = ticker.stdout();
        let mut lines = Vec::from_iter(printed[known..].lines().map(String::from));
        known = printed.len();
        lines.sort();
        lines
    };
    let once = ["setitimer", "timer_settime", "timerfd"];
    let once = once.map(|name| format!("{name}: fired, 1 times, 60 min left"));

    clock.advance(3 * HOUR).await?;
    assert_eq!(news(), once.each_ref().map(|line| [line.as_str(); 3]).concat());

    clock.jump(5 * HOUR + 20 * MINUTE).await?;
    let missed = [
        "setitimer: fired, 1 times, 40 min left",
        "timer_settime: fired, 5 times, 40 min left",
        "timerfd: fired, 5 times, 40 min left",
    ];
    assert_eq!(news(), missed);

    clock.jump(39 * MINUTE).await?;
    assert_eq!(news(), [""; 0]);
    clock.jump(MINUTE).await?;
    assert_eq!(news(), once);
    Ok(())
}

#[harness::e2e]
async fn a_blocked_write_is_whole_though_timers_are_moved_meanwhile(s: Scenario) -> Result {
    let clock = s.clock();
    let writer = waiter(&s, "write").on_clock(&clock).start().await?;

    clock.jump(45 * MINUTE).await?;
    clock.set(UNIX_EPOCH + IN_2000).await?;
    assert_eq!(year(&s).await?, "2000\n");
    clock.advance(15 * MINUTE).await?;
    writer.write_stdin("\n").await?;

    let expected = "ready\nwrote 1048576\n\
        setitimer: 60 min left\ntimer_settime: 60 min left\ntimerfd: 60 min left\n\
        setitimer of CPU time: 120 min left\ntimer of CPU time: 120 min left\ndisarmed: 0 min left\n";
    assert_eq!(writer.wait().await?.stdout(), expected);
    Ok(())
}

#[harness::e2e]
async fn timers_outlast_an_exec(s: Scenario) -> Result {
    let clock = s.clock();
    let waiter = waiter(&s, "exec").on_clock(&clock).start().await?;

    clock.jump(59 * MINUTE).await?;
    assert_ended(&waiter, &Outcomes::new());
    clock.jump(MINUTE).await?;

    let fired = ["setitimer", "timerfd"].map(|it| (it.into(), "fired, 1 times, 0 min left".into()));
    assert_ended(&waiter, &fired.into());
    Ok(())
}
