//! What a power cut leaves of the folder.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

use e2e::sh;
use harness::disk::{Call, Errno};
use harness::{Ready, Result, Scenario};

use super::{FURNISHED, calls, furnish, listing};

/// Scripts, each with what it leaves besides `sub`, if that is not just `old=old`.
const CASES: &[(&str, &str)] = &[
    ("open old wa; write x 5000", ""),
    ("open old wa; write x 3; fdatasync; write y 3", "old=oldx*3"),
    ("open old w; pwrite 1 x 1; pwrite 9000 y 1", ""),
    ("open old wt; write x 1", ""),
    ("open old w; truncate 1; truncate 9; fsync; truncate 0", "old=o_*8"),
    ("open old w; punch 0 2", ""),
    ("open old w; allocate 9000", ""),
    ("open old was; write x 1; open old wa; write y 1", "old=oldx"),
    ("open old wa; write x 1; open old was; write y 1", "old=oldxy"),
    ("open old wa; write x 5000; open old was; write y 1", "old=old_*4093x*907y"),
    ("open old w; append-synced x y", "old=oldxy"),
    ("open old r; copy new", ""),
    ("open old rw; map 3 w; store x", ""),
    ("open old rw; map 3 w; store x; msync; store y", "old=x*3"),
    ("open old rw; map 3 r; unprotect; store x; fsync; store y", "old=x*3"),
    ("open old rw; map 3 w; truncate 9000; pwrite 8000 x 1; store y", ""),
    ("open new wc; write x 1", ""),
    ("open new wc; write x 1; fsync", "new=x old=old"),
    ("open new wc; write x 1; fsync .", "new= old=old"),
    ("open new wc; write x 1; sync", "new=x old=old"),
    ("open new wc; write x 1; syncfs sub; write y 1", "new=x old=old"),
    ("open new wc; write x 1; fsync; rename new old", "new=x old=old"),
    ("open new wc; write x 1; rename new old; fsync .", "old="),
    ("open new wc; write x 1; fsync; rename new old; fsync .", "old=x"),
    ("open old wa; unlink old; write x 1", ""),
    ("unlink old; symlink sub old", ""),
    ("symlink old new; fsync .; unlink new", "new->old old=old"),
    ("link old new; unlink old; open new wa; write x 1", ""),
    ("unlink sub/in; rmdir sub; open sub wc", ""),
    ("mkdir new; rename sub new/sub; rename old new/sub/in", ""),
    ("swap old sub", ""),
    ("chmod old 400; chmod sub 500", ""),
    ("open old w; fchmod 600; fdatasync", ""),
    ("open old w; fchmod 600; fsync", "old(600)=old"),
    ("open old wa; fchmod 400; fsync; write x 1", "old(400)=old"),
    ("bind ./socket", ""),
    ("open . wn; write x 1; link new; fsync .", "new= old=old"),
    ("open . wn; write x 1; fsync; write y 1; link new; fsync .", "new=x old=old"),
    (
        "open . rwn; truncate 2; map 2 w; store x; msync; store y; link new; fsync .",
        "new=xx old=old",
    ),
    ("open ../out wct; write x 1; rename ../out old; fsync .", "old="),
    ("open ../out wct; write x 1; fsync; rename ../out old; fsync .", "old=x"),
    ("open ../out wct; write x 1; fsync; rename ../out old", ""),
    ("mkdir ../in; open ../in/f wc; write x 1; rename ../in new; fsync .", "new/ new/f= old=old"),
    ("open old wa; write x 1; rename old ../gone; rename sub ../moved", ""),
];

#[harness::e2e]
async fn all_that_is_unsynced_is_lost_and_nothing_else(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    for (script, left) in CASES {
        s.remove("data")?;
        furnish(&s, "data")?;
        calls(&s, &disk, script).run().await?;
        let before = listing(disk.path())?;

        let losses = disk.power_cut().await?;

        let (left, now) = (if left.is_empty() { "old=old" } else { left }, listing(disk.path())?);
        assert_eq!(now, format!("{left} sub/ sub/in=in"), "after `{script}`");
        assert_eq!(losses.is_empty(), now == before, "after `{script}`: {losses}");
    }
    assert_eq!(s.read("gone")?, "oldx", "what has left the folder is not touched");
    Ok(())
}

#[harness::e2e]
async fn the_losses_are_named_and_a_second_cut_has_none(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    furnish(&s, "data")?;
    let modified = s.dir().join("data/old").metadata()?.modified()?;
    let script = "open old wa; write x 2; open sub/in w; write y 1; rename old new; chmod sub 700";
    calls(&s, &disk, script).run().await?;

    insta::assert_snapshot!(disk.power_cut().await?, @r"
    unsynced writes to [dir]/data/old, which has 3 bytes in place of 5
    unsynced writes to [dir]/data/sub/in
    the unsynced `rename [dir]/data/old -> [dir]/data/new`
    the unsynced `mode [dir]/data/sub`
    ");
    assert_eq!(s.dir().join("data/old").metadata()?.modified()?, modified);
    assert_eq!(disk.power_cut().await?.to_string(), "nothing");
    Ok(())
}

#[harness::e2e]
async fn the_folder_itself_comes_back_with_its_hard_links(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    furnish(&s, "data")?;
    sh(&s, "ln data/old data/twin; mkfifo data/pipe").run().await?;
    sh(&s, "rm -r data; mkdir data; echo > data/new").on_disk(&disk).run().await?;

    disk.power_cut().await?;

    assert_eq!(listing(disk.path())?, "old=old pipe| sub/ sub/in=in twin=old");
    assert_eq!(disk.path().join("twin").metadata()?.nlink(), 2);
    Ok(())
}

#[harness::e2e]
#[case::linked_in("open ../out wc; write x 2; link ../out new; fsync .", "new= old=old")]
#[case::linked_out("open old wa; write x 2; link old ../out", "old=old")]
#[case::renamed("link old ../out; open old wt; rename old new", "old=old")]
#[case::with_twins("link old new; fsync .; link old ../out; open new wt", "new=old old=old")]
#[case::only_its_mode("link old ../out; chmod old 400", "old=old")]
#[case::in_a_folder_that_left(
    "mkdir d; link old d/f; rename d ../d; link old ../out; open old wt",
    "old=old"
)]
async fn a_file_with_a_name_outside_is_not_changed_there(
    s: Scenario,
    #[case] script: &str,
    #[case] left: &str,
) -> Result {
    let (disk, out) = (s.disk("data")?, s.dir().join("out"));
    furnish(&s, "data")?;
    calls(&s, &disk, script).run().await?;
    let look = || -> Result<_> {
        let file = out.metadata()?;
        Ok((s.read(&out)?, file.mode(), file.modified()?))
    };
    let before = look()?;

    disk.power_cut().await?;

    assert_eq!(look()?, before);
    assert_eq!(listing(disk.path())?, format!("{left} sub/ sub/in=in"));
    Ok(())
}

#[harness::e2e]
async fn more_files_can_be_removed_than_a_process_can_hold_open(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    for number in 0..1100 {
        std::fs::write(disk.path().join(number.to_string()), number.to_string())?;
    }
    let before = listing(disk.path())?;
    sh(&s, "rm data/*").on_disk(&disk).run().await?;

    let losses = disk.power_cut().await?;

    assert_eq!(listing(disk.path())?, before);
    assert_eq!(losses.lines().last().map(String::as_str), Some("and 1000 more"));
    assert_eq!(disk.path().join("999").metadata()?.nlink(), 1);
    Ok(())
}

#[harness::e2e]
async fn any_number_of_scratch_files_have_no_name_elsewhere(s: Scenario) -> Result {
    let (disk, effects) = (s.disk("data")?, s.effects());
    effects.writes_only(["data"]);
    let scratch = "open scratch wc; write x 1; unlink scratch; write y 1; ".repeat(100);
    let script = format!("{scratch}open last wc; fsync .; {scratch}write z 1; unlink last");
    calls(&s, &disk, &script).observed_by(&effects).run().await?;

    disk.power_cut().await?;

    assert_eq!(listing(disk.path())?, "last=");
    Ok(())
}

#[harness::e2e]
async fn a_huge_sparse_file_is_neither_read_nor_filled(s: Scenario) -> Result {
    let (disk, length) = (s.disk("data")?, 1 << 40);
    let file = File::create(disk.path().join("big"))?;
    file.write_all_at(b"end", length - 3)?;
    let script = "open big rw; map 4096 w; store x; msync; store y; truncate 0; unlink big";
    calls(&s, &disk, script).run().await?;

    disk.power_cut().await?;

    let (file, mut ends) = (File::open(disk.path().join("big"))?, [[0; 3]; 2]);
    file.read_exact_at(&mut ends[0], 0)?;
    file.read_exact_at(&mut ends[1], length - 3)?;
    assert_eq!(ends, [*b"xxx", *b"end"]);
    assert!(file.metadata()?.blocks() < 10_000);
    Ok(())
}

#[harness::e2e]
async fn what_the_test_writes_between_programs_is_on_the_disk(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    furnish(&s, "data")?;
    let script =
        "mkdir made; mkdir lost; open old wa; write x 1; open sub/in wa; write x 1; open gone wc";
    calls(&s, &disk, script).run().await?;
    sh(&s, "cd data; printf t > made/ours; printf ours > old; rm gone").run().await?;
    calls(&s, &disk, "open old wa; write y 1").run().await?;
    sh(&s, "printf t > data/last").run().await?;

    disk.power_cut().await?;

    assert_eq!(listing(disk.path())?, "last=t made/ made/ours=t old=ours sub/ sub/in=in");
    Ok(())
}

#[harness::e2e]
#[case::retried("write x 2; -fsync; fsync", "old=old__")]
#[case::not_retried("write x 2; -fsync", "old=old")]
#[case::followed_in_its_page("write x 2; -fsync; write y 1; fsync", "old=oldxxy")]
#[case::written_again("write x 2; -fsync; pwrite 3 x 2; fsync", "old=oldxx")]
#[case::written_again_but_not_synced("pwrite 0 x 2; -fsync; fsync; pwrite 0 y 2", "old=old")]
#[case::mapped("map 3 w; store x; -msync", "old=old")]
#[case::stored_again("map 3 w; store x; -msync; store y; msync", "old=y*3")]
async fn a_failed_sync_loses_its_data_for_good(
    s: Scenario,
    #[case] script: &str,
    #[case] left: &str,
) -> Result {
    let disk = s.disk("data")?;
    furnish(&s, "data")?;
    disk.fail(Call::Sync, "data/old", Errno::EIO);
    calls(&s, &disk, &format!("open old rw; read; {script}")).run().await?;

    disk.power_cut().await?;

    assert_eq!(listing(disk.path())?, format!("{left} sub/ sub/in=in"));
    Ok(())
}

#[harness::e2e]
async fn a_cut_during_a_hung_sync_loses_its_data(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    furnish(&s, "data")?;
    disk.hang(Call::Sync, disk.path());
    let script = "open old wa; write x 1; background fsync; write y 1; print went-on; wait";
    let writer = calls(&s, &disk, script).ready(Ready::line("went-on")).start().await?;
    disk.wait_for_faults().await?;

    disk.power_cut().await?;

    assert_eq!(listing(disk.path())?, FURNISHED);
    assert_eq!(writer.stdout(), "went-on\n");
    Ok(())
}

#[harness::e2e]
async fn a_slow_sync_covers_only_what_came_before_it(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    furnish(&s, "data")?;
    disk.hang(Call::Sync, "data").times(2);
    let script = "open old wa; write x 1; mkdir early; background fsync; background fsync .; wait; \
        write y 1; mkdir late; print went-on; wait";
    let writer = calls(&s, &disk, script).start().await?;
    disk.wait_for_faults().await?;
    writer.write_stdin("\n").await?;
    writer.wait_for_line("went-on").await?;
    disk.heal();
    s.eventually("both have returned", || async {
        Ok(writer.stdout().matches("done").count() == 2)
    })
    .await?;

    disk.power_cut().await?;

    assert_eq!(listing(disk.path())?, "early/ old=oldx sub/ sub/in=in");
    Ok(())
}

#[harness::e2e]
async fn threads_that_append_at_once_lose_just_their_own(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    let script = "append-at-once 4 50 log; fsync log; append-at-once 4 50 log";
    calls(&s, &disk, script).run().await?;

    disk.power_cut().await?;

    assert_eq!(s.read("data/log")?, "line\n".repeat(200));
    Ok(())
}

#[harness::e2e]
async fn keeping_some_leaves_versions_that_the_file_had(s: Scenario) -> Result {
    let (disk, mut seen) = (s.disk("data")?, BTreeSet::new());
    let script = "for n in $(seq 100 199); do printf $n 1<> data/count; done";
    for _ in 0..24 {
        s.write("data/count", "099")?;
        sh(&s, script).on_disk(&disk).run().await?;
        disk.power_cut().keep_some().await?;
        seen.insert(s.read("data/count")?.parse::<u8>()?);
    }
    assert!(seen.len() > 2 && seen.iter().all(|count| (99..200).contains(count)), "{seen:?}");
    Ok(())
}

#[harness::e2e]
#[case::a_name_without_its_data("open new wc; write x 3; rename new old", "old=")]
#[case::a_length_without_its_data("open new wc; write x 3; rename new old", "old=_*3")]
#[case::a_header_without_its_body(
    "open old w; truncate 9000; fsync; pwrite 8192 b 1; pwrite 0 h 1",
    "old=hld_*8997"
)]
#[case::half_of_one_write(
    "open old w; truncate 8192; fsync; pwrite 0 n 8192",
    "old=old_*4093n*4096"
)]
async fn keeping_some_soon_finds_what_does_harm(
    s: Scenario,
    #[case] script: &str,
    #[case] left: &str,
) -> Result {
    let disk = s.disk("data")?;
    for _ in 0..60 {
        s.remove("data")?;
        furnish(&s, "data")?;
        calls(&s, &disk, script).run().await?;
        disk.power_cut().keep_some().await?;
        if listing(disk.path())? == format!("{left} sub/ sub/in=in") {
            return Ok(());
        }
    }
    Err(format!("no cut left `{left}`").into())
}

#[harness::e2e]
async fn the_seed_decides_what_is_kept(s: Scenario) -> Result {
    let run = async |seed| -> Result<String> {
        let inner = e2e::inner(&s, "exact::disk::losses::keeps_some").env("HARNESS_SEED", seed);
        let output = inner.arg("--nocapture").run().await?;
        Ok(output.stdout().lines().filter(|line| line.contains("left: ")).collect())
    };
    let first = run("1").await?;
    assert_eq!(run("1").await?, first);
    assert_ne!(run("2").await?, first);
    Ok(())
}

#[harness::e2e]
#[ignore = "another test runs it"]
async fn keeps_some(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    for _ in 0..3 {
        sh(&s, "for n in $(seq 30); do echo $n >> data/$n; done").on_disk(&disk).run().await?;
        disk.power_cut().keep_some().await?;
        println!("left: {}", listing(disk.path())?);
    }
    Ok(())
}
