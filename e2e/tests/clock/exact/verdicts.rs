//! When the clock has proved nothing.

use std::time::{Duration, UNIX_EPOCH};

use e2e::{assert_says, failure_of, sh};
use harness::{Command, Result, Scenario};

const HOUR: Duration = Duration::from_secs(3600);

fn sleeper(s: &Scenario) -> Command {
    s.command("sleep").arg("7200").on_clock(&s.clock())
}

fn date(s: &Scenario) -> Command {
    s.command("date").on_clock(&s.clock())
}

/// Fails unless the clock's report has that one reason, and says `why`.
async fn assert_unproven(s: &Scenario, reason: &str, why: &str) -> Result {
    let report = s.clock().finish().await;
    assert_eq!(report.reasons(), [reason], "{report}");
    assert_says(report, why);
    Ok(())
}

#[harness::e2e]
async fn a_clock_with_no_program(s: Scenario) -> Result {
    s.clock().jump(HOUR).await?;
    s.command("date").run().await?;

    assert_unproven(&s, "nothing-observed", "no command has run on the clock").await
}

#[harness::e2e]
async fn a_clock_that_no_program_has_read(s: Scenario) -> Result {
    s.command("true").on_clock(&s.clock()).run().await?;

    assert_unproven(&s, "nothing-observed", "no program on the clock read it").await
}

#[harness::e2e]
async fn a_jump_that_leaves_a_wait_unfinished_is_seen(s: Scenario) -> Result {
    let sleeper = sleeper(&s).start().await?;

    s.clock().jump(HOUR).await?;

    assert!(sleeper.is_running());
    Ok(s.clock().finish().await.held()?)
}

#[harness::e2e]
async fn a_jump_with_no_program_running_is_seen_by_a_later_read(s: Scenario) -> Result {
    date(&s).run().await?;
    s.clock().jump(HOUR).await?;

    date(&s).start().await?;

    Ok(s.clock().finish().await.held()?)
}

#[harness::e2e]
async fn a_jump_before_any_program_has_run(s: Scenario) -> Result {
    s.clock().jump(HOUR).await?;

    date(&s).run().await?;

    assert_unproven(&s, "unseen-jump", "use `set` for a starting date").await
}

#[harness::e2e]
async fn a_jump_before_the_wait_begins(s: Scenario) -> Result {
    date(&s).run().await?;
    s.clock().jump(HOUR).await?;

    sleeper(&s).start().await?;

    assert_unproven(&s, "unseen-jump", "no program saw the clock's jump 3600s").await
}

#[harness::e2e]
async fn a_jump_after_the_last_read(s: Scenario) -> Result {
    sh(&s, "date; read line").on_clock(&s.clock()).start().await?;

    s.clock().advance(HOUR).await?;

    assert_unproven(&s, "unseen-jump", "advance 3600s").await
}

#[harness::e2e]
async fn a_jump_that_is_given_up_before_it_is_made(s: Scenario) -> Result {
    let spinner = sh(&s, "date; while :; do :; done").on_clock(&s.clock()).start().await?;
    spinner.wait_for_line(":").await?;

    assert!(tokio::time::timeout(Duration::from_millis(20), s.clock().jump(HOUR)).await.is_err());
    spinner.stop().await?;

    assert_unproven(&s, "unseen-jump", "jump 3600s").await
}

#[harness::e2e]
async fn a_date_that_only_meets_a_wait_for_a_length_of_time(s: Scenario) -> Result {
    sleeper(&s).start().await?;

    s.clock().set(UNIX_EPOCH + Duration::from_secs(951_825_599)).await?;

    assert_unproven(&s, "unseen-jump", "set to 2000-02-29 11:59:59 UTC").await
}

#[harness::e2e]
async fn a_date_that_is_replaced_before_it_is_read(s: Scenario) -> Result {
    s.clock().set(UNIX_EPOCH + HOUR).await?;
    s.clock().set(UNIX_EPOCH + 2 * HOUR).await?;

    date(&s).run().await?;

    assert_unproven(&s, "unseen-jump", "set to 1970-01-01 01:00:00 UTC").await
}

#[harness::e2e]
async fn a_skew_that_only_another_program_could_have_read(s: Scenario) -> Result {
    let sleeper = sleeper(&s).start().await?;
    s.clock().skew(&sleeper, 60).await?;

    date(&s).run().await?;

    assert_unproven(&s, "unseen-jump", "skew sleep by 60s").await
}

#[harness::e2e]
async fn a_started_program_that_lacks_on_clock(
    s: Scenario,
    #[values(true, false)] is_first: bool,
) -> Result {
    let server = s.command("sleep").arg("60").name("server");
    sleeper(&s).start().await?;

    if is_first {
        server.start().await?;
        s.clock().jump(HOUR).await?;
    } else {
        s.clock().jump(HOUR).await?;
        server.start().await?;
    }

    assert_unproven(&s, "not-on-clock", "`server` kept real time while the clock moved").await
}

#[harness::e2e]
async fn a_later_run_of_a_program_that_has_been_on_the_clock(s: Scenario) -> Result {
    s.clock().set(UNIX_EPOCH + HOUR).await?;

    s.command("date").name("check").run().await?;
    date(&s).run().await?;

    assert_unproven(&s, "not-on-clock", "`check` kept real time").await
}

#[harness::e2e]
async fn a_run_that_is_under_way_at_a_jump(s: Scenario) -> Result {
    sleeper(&s).start().await?;
    sh(&s, "mkfifo begun gate").run().await?;

    let (job, jump) = tokio::join!(sh(&s, "echo > begun; cat gate").name("job").run(), async {
        s.command("cat").arg("begun").run().await?;
        s.clock().jump(HOUR).await?;
        s.command("tee").arg("gate").run().await
    });
    job.and(jump)?;

    assert_unproven(&s, "not-on-clock", "`job` kept real time").await
}

#[harness::e2e]
async fn a_program_that_has_ended_or_is_meant_to_keep_real_time_is_no_doubt(s: Scenario) -> Result {
    s.command("cat").start().await?.stop().await?;
    let mut helper = s.command("cat").off_clock().start().await?;
    sleeper(&s).start().await?;

    s.clock().jump(HOUR).await?;
    s.command("true").run().await?;
    helper.restart_with(harness::Signal::Term, s.command("cat")).await?;

    Ok(s.clock().finish().await.held()?)
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "python3")]
async fn a_wait_in_an_io_uring(s: Scenario) -> Result {
    let script = "import ctypes, time; call = ctypes.CDLL(None).syscall; time.time()
ring = call(425, 1, ctypes.create_string_buffer(120))
print('up', ring > 0, flush=True); call(426, ring, 0, 1, 1, None, 0)";
    let python = s.command("python3").args(["-c", script]).on_clock(&s.clock()).start().await?;
    if python.wait_for_line("up").await? != "up True" {
        s.skip("io_uring is turned off here");
    }

    s.clock().jump(HOUR).await?;

    assert_unproven(&s, "blind-spot", "was waiting in an io_uring").await
}

#[cfg(all(feature = "programs", target_arch = "x86_64"))]
#[harness::e2e(requires = "gcc")]
async fn a_32_bit_program(s: Scenario) -> Result {
    s.write("old.s", ".globl _start\n_start: mov $1, %eax; xor %ebx, %ebx; int $0x80\n")?;
    s.command("gcc").args(["-m32", "-nostdlib", "-static", "-o", "old", "old.s"]).run().await?;
    if std::process::Command::new(s.dir().join("old")).status().is_err() {
        s.skip("this kernel runs no 32-bit program");
    }

    s.command("./old").on_clock(&s.clock()).run().await?;

    assert_unproven(&s, "blind-spot", "`old` cannot be given the clock: it is a 32-bit").await
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn forgets_three_things(s: Scenario) -> Result {
    sleeper(&s).start().await?;
    s.command("cat").name("server").start().await?;
    s.clock().jump(HOUR).await?;
    let _ = s.clock().jump(Duration::MAX).await;
    drop(s.clock().advance(HOUR));
    Ok(())
}

#[harness::e2e]
async fn a_test_fails_for_what_it_forgot(s: Scenario) -> Result {
    let report = failure_of(&s, "exact::verdicts::forgets_three_things").await?;

    assert_says(&report, "`advance` was never awaited");
    assert_says(&report, "the test dropped this error");
    assert_says(&report, "or `.off_clock()` if that is meant");
    assert_says(&report, "clock: jump 3600s");
    Ok(())
}
