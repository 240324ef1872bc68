//! A disk that fills up.

use harness::disk::Disk;
use harness::{Ready, Result, Scenario};

use super::{calls, listing};

/// Calls on a disk of four blocks, with `-` before those that must fail for want of space.
pub(super) const FILLING: &str = "open a wc; write x 4096; open b wc; truncate 1000000; pwrite 409600 y 1; \
    open c wc; -write z 10000; -write z 1; -allocate 20000; pwrite 0 w 8192; \
    open b w; pwrite 409601 y 100; -pwrite 0 y 1; truncate 2000000; rename b moved; \
    open c w; truncate 4096; pwrite 4096 v 4096; -pwrite 8192 v 1; \
    punch 0 4096; allocate 8192; -pwrite 8192 v 1; \
    unlink a; pwrite 8192 u 4096; -pwrite 12288 u 1";
pub(super) const FILLED: &str = "c=_*4096v*4096u*4096 moved=_*409600y*101_*1590299";

/// What `calls` prints if just those calls of `script` fail that begin with `-`.
pub(super) fn refusals(script: &str) -> String {
    let failing = script.split("; ").filter(|call| call.starts_with('-'));
    failing.map(|call| format!("{call}: No space left on device (os error 28)\n")).collect()
}

async fn assert_refusals(s: &Scenario, disk: &Disk, script: &str) -> Result {
    assert_eq!(calls(s, disk, script).run().await?.stderr(), refusals(script));
    Ok(())
}

#[harness::e2e]
async fn data_needs_space_and_holes_and_overwriting_need_none(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    disk.capacity(4 * 4096);
    assert_refusals(&s, &disk, FILLING).await?;
    assert_eq!(listing(disk.path())?, FILLED);
    Ok(())
}

#[harness::e2e]
async fn nothing_can_be_made_on_a_full_disk(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    s.write("data/old", "old")?;
    disk.capacity(8192);
    let script = "mkdir last; -mkdir more; -open new wc; -link old new; -symlink old new; -bind ./socket; \
        open . wn; -write x 1; open ../out wc; write x 1; -rename ../out new; \
        rmdir last; rename ../out new";
    assert_refusals(&s, &disk, script).await?;
    assert_refusals(&s, &disk, "open new wa; -write x 4096; open old wt; write y 4096").await
}

#[harness::e2e]
async fn the_capacity_changes_under_a_running_program_and_a_cut_frees_what_is_lost(
    s: Scenario,
) -> Result {
    let disk = s.disk("data")?;
    let script =
        "open log wc; print 1; wait; -write x 1; print 2; wait; write y 8192; print 3; wait";
    let writer = calls(&s, &disk, script).ready(Ready::line("1")).start().await?;
    for (capacity, line) in [(0, "2"), (8192, "3")] {
        disk.capacity(capacity);
        writer.write_stdin("\n").await?;
        writer.wait_for_line(line).await?;
    }
    assert_eq!(listing(disk.path())?, "log=y*8192");

    disk.power_cut().await?;

    assert_refusals(&s, &disk, "open log wc; write z 8192; -write z 1").await?;
    disk.capacity(u64::MAX);
    assert_refusals(&s, &disk, "open log wa; write z 1").await
}

#[harness::e2e]
async fn statvfs_tells_of_the_capacity(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    disk.capacity(10 * 4096);
    let script =
        "open a wc; write x 5000; mkdir sub; space .; space sub; unlink a; space .; space ..";
    let output = calls(&s, &disk, script).run().await?;
    let lines = Vec::from_iter(output.stdout().lines());
    assert_eq!(lines[..3], ["28672 of 40960", "28672 of 40960", "36864 of 40960"]);
    assert!(!lines[3].ends_with(" of 40960"));
    Ok(())
}

#[harness::e2e]
async fn at_a_capacity_of_0_no_file_grows_even_within_its_block(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    s.write("data/log", "old")?;
    disk.capacity(0);
    assert_refusals(&s, &disk, "open log w; pwrite 0 x 3; -pwrite 3 y 1; -allocate 4").await
}
