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
    assert_says(&report, "O_SYNC");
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
#[case::link_made_later(
    "mkdir ../new; open ../new/1 wc; write x 1; rename ../new ../v2; symlink ../v2 now; fsync .",
    "[dir]/v2/1 has unsynced data outside the folder, where the link [dir]/data/now leads"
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
async fn a_link_to_synced_data_outside_is_no_blind_spot(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    calls(&s, &disk, "open ../out wc; write x 1; fsync; symlink ../out now").run().await?;
    disk.power_cut().await?;
    Ok(())
}

#[harness::e2e]
async fn a_store_of_the_same_bytes_after_a_failed_sync_is_a_blind_spot(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    furnish(&s, "data")?;
    disk.fail(Call::Sync, "data", Errno::EIO);
    calls(&s, &disk, "open old rw; map 3 w; store x; -msync; store x; msync").run().await?;
    let why = "the mapped file [dir]/data/old was synced again after a failed sync";
    assert_says(disk.power_cut().await.unwrap_err(), why);
    assert_says(unproven(&disk, "blind-spot").await, why);
    Ok(())
}

#[harness::e2e]
#[case::holds_a_file(
    "exec 3>> data/log",
    "is not on the disk, and has [dir]/data/log open for writing"
)]
#[case::has_closed_it("echo x >> data/log", "[dir]/data/log has changed while ")]
async fn a_server_that_lacks_on_disk_is_a_blind_spot(
    s: Scenario,
    #[case] script: &str,
    #[case] why: &str,
    #[values(false, true)] was_cut_before: bool,
) -> Result {
    let disk = s.disk("data")?;
    calls(&s, &disk, "open log wc; fsync .").run().await?;
    let server = sh(&s, &format!("read go; {script}; echo saved; read go")).start().await?;
    if was_cut_before {
        disk.power_cut().await?;
    }
    server.write_stdin("\n").await?;
    server.wait_for_line("saved").await?;
    s.write("data/ours", "")?;

    assert_says(disk.power_cut().await.unwrap_err(), why);
    assert_says(unproven(&disk, "blind-spot").await, "give it `.on_disk(&disk)`");
    Ok(())
}

#[harness::e2e]
async fn readers_and_other_disks_programs_may_run_during_a_cut(s: Scenario) -> Result {
    let (disk, other) = (s.disk("data")?, s.disk("other")?);
    let peer = calls(&s, &other, "open log wc; print up; wait");
    peer.ready(Ready::line("up")).start().await?;
    calls(&s, &disk, "mkdir made").run().await?;
    s.write("data/first", "1")?;
    disk.power_cut().await?;

    sh(&s, "echo 2 > data/second").run().await?;
    sh(&s, "exec 3< data/first; echo up; read go").ready(Ready::line("up")).start().await?;
    disk.power_cut().await?;

    std::fs::write(disk.path().join("third"), "3")?;
    calls(&s, &disk, "mkdir made").run().await?;
    s.write("data/deep/fourth", "4")?;
    s.remove("data/second")?;
    disk.power_cut().await?;
    Ok(())
}

#[harness::e2e]
async fn what_only_the_teardown_meets_has_not_fired(s: Scenario) -> Result {
    let report = failure_of(&s, "exact::disk::verdicts::writes_only_as_it_stops").await?;
    assert_says(&report, "the fault `write [dir]/data/log: EIO` never fired");
    assert_says(&report, "`stop()` the program in the test");
    assert_says(&report, "no call met the capacity of 0");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn writes_only_as_it_stops(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    let script = "trap 'echo >> data/log; true > data/new; exit 0' TERM; : > data/log; echo up; \
        while :; do read line; done";
    sh(&s, script).ready(Ready::line("up")).on_disk(&disk).start().await?;
    disk.fail(Call::Write, "data/log", Errno::EIO);
    disk.capacity(0);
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
