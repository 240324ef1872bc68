//! The times of files follow the clock.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use harness::{Command, Ready, Result, Scenario};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

fn sh(s: &Scenario, script: &str) -> Command {
    e2e::sh(s, script).on_clock(&s.clock())
}

async fn printed(s: &Scenario, script: &str) -> Result<String> {
    Ok(sh(s, script).run().await?.stdout().into())
}

#[harness::e2e]
async fn find_sees_files_grow_old(s: Scenario, #[values(30, 70)] years: u32) -> Result {
    let (clock, old) = (s.clock(), "find . -type f -mmin +60 | sort");
    clock.set(UNIX_EPOCH + years * 365 * 24 * HOUR).await?;
    sh(&s, "date > first").run().await?;
    clock.jump(30 * MINUTE).await?;
    s.write("second", "")?;

    clock.jump(28 * MINUTE).await?;
    assert_eq!(printed(&s, old).await?, "");
    clock.jump(4 * MINUTE).await?;
    assert_eq!(printed(&s, old).await?, "./first\n");
    clock.jump(30 * MINUTE).await?;
    assert_eq!(printed(&s, &format!("touch first; {old}")).await?, "./second\n");
    Ok(())
}

#[harness::e2e]
async fn no_later_change_alters_the_times_of_a_file(s: Scenario) -> Result {
    let (clock, times) =
        (s.clock(), "ls -l --full-time before after; find before after -printf '%A@ %C@ %T@'");
    sh(&s, "date > before").run().await?;
    clock.jump(HOUR).await?;
    s.write("after", "")?;
    let first = printed(&s, times).await?;

    clock.jump(HOUR).await?;
    assert_eq!(printed(&s, times).await?, first);
    clock.set(UNIX_EPOCH + HOUR).await?;
    assert_eq!(printed(&s, times).await?, first);
    Ok(())
}

#[harness::e2e]
async fn a_time_that_is_set_reads_back_as_it_was_set(s: Scenario) -> Result {
    let clock = s.clock();
    sh(&s, "date > began").run().await?;
    clock.jump(HOUR).await?;
    // The kernel could have given these two.
    let [one, other] =
        [0, 1].map(|nanoseconds| SystemTime::now() - Duration::from_nanos(nanoseconds));
    let words = |time: SystemTime| {
        let time = time.duration_since(UNIX_EPOCH).unwrap();
        format!("{}.{:09}", time.as_secs(), time.subsec_nanos())
    };
    s.write("by-test", "")?;
    s.set_modified("by-test", one)?;
    sh(&s, "touch -d @$1 draft; mv draft by-program; date > now").arg(words(other)).run().await?;

    let read = printed(&s, "for file in by-test by-program; do date -r $file +%s.%N; done").await?;
    assert_eq!(read, format!("{}\n{}\n", words(one), words(other)));
    let copied = printed(
        &s,
        "cp -p now copy; for file in now copy; do date -r $file +%s.%N; done | sort -u | wc -l",
    )
    .await?;
    assert_eq!(copied, "1\n");
    Ok(())
}

#[harness::e2e]
async fn a_skewed_program_dates_files_by_its_own_clock(s: Scenario) -> Result {
    s.clock().set(UNIX_EPOCH + 12 * HOUR).await?;
    let script = "echo up; read go; : > log; date -ur log +%F; date > now";
    let node = sh(&s, script).ready(Ready::line("up")).start().await?;
    s.clock().skew(&node, 86_400).await?;

    node.write_stdin("\n").await?;

    assert_eq!(node.wait().await?.stdout(), "up\n1970-01-02\n");
    assert_eq!(printed(&s, "date -ur log +%F; date > now").await?, "1970-01-01\n");
    Ok(())
}

#[harness::e2e]
async fn with_effects_and_a_disk(s: Scenario) -> Result {
    let (effects, disk) = (s.effects(), s.disk("data")?);
    s.clock().set(UNIX_EPOCH + 12 * HOUR).await?;
    let script =
        ": > data/a; touch -d @86400 data/b; date -ur data/a +%F; date -ur data/b +%F; date >&2";

    let output = sh(&s, script).observed_by(&effects).on_disk(&disk).run().await?;

    assert_eq!(output.stdout(), "1970-01-01\n1970-01-02\n");
    assert_eq!(effects.summary(), ["create [dir]/data/a", "create [dir]/data/b"]);
    Ok(())
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "make")]
async fn make_builds_only_what_is_out_of_date(s: Scenario) -> Result {
    s.clock().set(UNIX_EPOCH + HOUR).await?;
    s.write("Makefile", "out: in\n\t@cp in out; echo built\n")?;
    s.write("in", "1")?;
    let make = "make -s 2>&1";
    assert_eq!(printed(&s, make).await?, "built\n");

    s.clock().jump(HOUR).await?;
    assert_eq!(printed(&s, make).await?, "");
    s.write("in", "2")?;
    assert_eq!(printed(&s, make).await?, "built\n");

    s.clock().set(UNIX_EPOCH + HOUR).await?;
    e2e::assert_says(printed(&s, make).await?, "in the future");
    Ok(())
}

/// Several steps fall into one tick of the clock that stamps files.
#[cfg(feature = "programs")]
#[harness::e2e(requires = "python3")]
async fn a_file_has_the_date_of_its_own_step(s: Scenario) -> Result {
    let script = "import os, time
written = []
for step in range(200):
    with open(str(step), 'w') as file:
        written.append(time.time())
        assert abs(os.fstat(file.fileno()).st_mtime - written[-1]) < 1800
    time.sleep(3600)
for step, date in enumerate(written):
    for file in os.stat(str(step)), os.lstat(str(step)):
        assert all(abs(it - date) < 1800 for it in (file.st_atime, file.st_mtime, file.st_ctime))
print('agreed')";
    let writer = s.command("python3").args(["-uSc", script]).on_clock(&s.clock()).start().await?;

    s.clock().advance(201 * HOUR).await?;

    assert_eq!(writer.stdout(), "agreed\n");
    Ok(())
}
