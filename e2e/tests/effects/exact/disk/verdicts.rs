//! When a disk proves nothing, what it refuses, and what a failure shows of it.

use e2e::{assert_says, failure_of, sh};
use harness::disk::{Call, Disk, Errno};
use harness::{ErrorKind, Ready, Result, Scenario, Verdict};

use super::super::assert_reasons;
use super::{calls, furnish};

async fn unproven(disk: &Disk, reason: &str) -> String {
    assert_reasons(&disk.finish().await, Verdict::Unproven, &[reason])
}

#[harness::e2e]
async fn a_disk_that_met_nothing_is_unproven(s: Scenario) -> Result {
    let unused = s.disk("unused")?;
    unused.power_cut().await?;
    assert_says(unproven(&unused, "nothing-observed").await, "`.on_disk(&disk)`");

    let mistyped = s.disk("dtaa")?;
    sh(&s, "ls dtaa; mkdir data; echo > data/file").on_disk(&mistyped).run().await?;
    mistyped.power_cut().await?;
    assert_says(
        unproven(&mistyped, "changed-nothing").await,
        "[dir]/dtaa never tried to change it",
    );

    let idle = s.disk("idle")?;
    calls(&s, &idle, "mkdir made").run().await?;
    idle.capacity(1 << 20);
    idle.capacity(0);
    idle.fail(Call::Sync, "idle", Errno::EIO);
    let report = unproven(&idle, "unfired-fault").await;
    assert_says(&report, "no call met the capacity of 0");
    assert_says(&report, "the fault `sync [dir]/idle: EIO` never fired");
    Ok(())
}

#[harness::e2e]
async fn a_disk_with_a_fault_may_be_only_read(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    furnish(&s, "data")?;
    disk.fail(Call::Read, "data/old", Errno::EIO);
    assert_says(
        calls(&s, &disk, "open old r; read").fails(1).await?.stderr(),
        "Input/output error",
    );
    Ok(disk.finish().await.held()?)
}

#[harness::e2e]
#[case::written("echo x >> data/old", "data/old")]
#[case::made("mkdir data/sub/new", "data/sub/new")]
#[case::removed("rm data/sub/in", "data/sub/in")]
#[case::closed("chmod 600 data/old", "data/old")]
async fn a_change_by_another_process_is_a_blind_spot(
    s: Scenario,
    #[case] change: &str,
    #[case] path: &str,
) -> Result {
    let disk = s.disk("data")?;
    furnish(&s, "data")?;
    let server =
        calls(&s, &disk, "mkdir made; print up; wait").ready(Ready::line("up")).start().await?;
    sh(&s, change).run().await?;

    let error = disk.power_cut().await.unwrap_err();

    let why = format!("[dir]/{path} was changed by a process that is not on the disk");
    assert_says(error, &why);
    assert_says(unproven(&disk, "blind-spot").await, &why);
    assert!(!server.is_running() && disk.path().join("made").exists());
    Ok(())
}

#[harness::e2e]
async fn a_program_s_own_later_write_does_not_hide_another_s(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    let server = calls(&s, &disk, "open log wca; print up; wait; write x 1");
    let server = server.ready(Ready::line("up")).start().await?;
    sh(&s, "echo >> data/log").run().await?;
    server.write_stdin("\n").await?;
    server.wait().await?;
    assert_says(unproven(&disk, "blind-spot").await, "[dir]/data/log was changed by a process");
    Ok(())
}

#[harness::e2e]
#[case::asynchronous_io("mkdir made; aio", "`calls` used the kernel's asynchronous I/O")]
#[case::link_out(
    "symlink ../wal wal; mkdir ../wal; open wal/1 wc",
    "where the link [dir]/data/wal leads"
)]
async fn what_it_cannot_undo_is_a_blind_spot(
    s: Scenario,
    #[case] script: &str,
    #[case] why: &str,
) -> Result {
    let disk = s.disk("data")?;
    calls(&s, &disk, script).run().await?;
    assert_says(disk.power_cut().await.unwrap_err(), why);
    assert_says(unproven(&disk, "blind-spot").await, why);
    Ok(())
}

#[harness::e2e]
async fn past_a_limit_the_error_names_it(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    s.write("big", vec![1; 65 << 20])?;
    calls(&s, &disk, "open ../big wt; rename ../big big").run().await?;
    assert_says(disk.power_cut().await.unwrap_err(), "over 64 MiB were overwritten");
    unproven(&disk, "too-large").await;
    Ok(())
}

#[harness::e2e]
async fn misuse_is_refused(s: Scenario) -> Result {
    let (disk, other) = (s.disk("top/data")?, s.disk("other")?);
    s.write("file", "")?;
    let folders = [
        ("top", "overlaps"),
        ("top/data/in", "overlaps"),
        ("../..", "not inside"),
        ("file", "irectory"),
        ("da*", "globs"),
    ];
    for (folder, why) in folders {
        let error = s.disk(folder).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert_says(error, why);
    }
    let on_both = s.command("true").on_disk(&disk).on_disk(&other);
    assert_says(on_both.run().await.unwrap_err(), "it is on another already");
    let crashes =
        s.crash_test("top", s.command("true").on_disk(&disk)).check(async |_| Ok(())).await;
    assert_says(crashes.held().unwrap_err(), "both on a disk and in a crash test");

    unproven(&disk, "nothing-observed").await;
    unproven(&other, "nothing-observed").await;
    assert_says(s.command("true").on_disk(&disk).run().await.unwrap_err(), "has been finished");
    assert_eq!(disk.power_cut().await.unwrap_err().kind(), ErrorKind::Refused);
    Ok(())
}

#[harness::e2e]
async fn a_later_failure_shows_what_the_cut_has_lost(s: Scenario) -> Result {
    let report = failure_of(&s, "exact::disk::verdicts::forgets_to_sync").await?;
    assert_says(&report, "[disk] power cut 1 of [dir]/data lost:\n");
    assert_says(&report, "unsynced writes to [dir]/data/log, which has 0 bytes in place of 2");
    assert_says(&report, "power cut of [dir]/data: lost unsynced writes");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn forgets_to_sync(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    let server = calls(&s, &disk, "open log wc; fsync .; write x 2; print saved; wait");
    server.ready(Ready::line("saved")).start().await?;
    disk.power_cut().await?;
    assert_eq!(s.read("data/log")?, "xx");
    Ok(())
}

#[harness::e2e]
async fn a_cut_excuses_no_earlier_death(s: Scenario) -> Result {
    let report = failure_of(&s, "exact::disk::verdicts::dies_before_the_cut").await?;
    assert_says(&report, "exited with code 3");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn dies_before_the_cut(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    let server = sh(&s, "mkdir data/made; exit 3").on_disk(&disk).start().await?;
    s.eventually("it is gone", || async { Ok(!e2e::is_alive(server.pid())) }).await?;
    disk.power_cut().await?;
    Ok(())
}
