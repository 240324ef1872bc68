//! Crash tests of small programs, whose right answers are known.

mod crashes;
mod faults;
mod losses;
mod proofs;
mod real;
mod states;
mod verdicts;
mod workloads;

use harness::crash::CrashTest;
use harness::{Command, Report, Result, Scenario};

use super::calls;

const SIZE: usize = 10_240;

/// Describes a crash test of a command that replaces `data/file`, for which `new` is at hand.
pub(super) fn replacing(s: &Scenario, command: Command) -> Result<CrashTest> {
    s.write("data/file", "o".repeat(SIZE))?;
    s.write("new", "n".repeat(SIZE))?;
    Ok(s.crash_test("data", command))
}

/// The file is wholly old or wholly new, and new after a successful exit.
pub(super) async fn is_replaced(s: &Scenario, test: CrashTest) -> Report {
    let check = test.check(async |state| {
        let text = s.read("data/file")?;
        assert!(
            text == "n".repeat(SIZE) || (text == "o".repeat(SIZE) && !state.exited()),
            "{} bytes",
            text.len()
        );
        Ok(())
    });
    check.await
}

/// `corrupt`, `lost` or `held`.
pub(super) fn worst(report: &Report) -> &str {
    assert_ne!(report.verdict(), harness::Verdict::Unproven, "{report}");
    report.reasons().first().unwrap_or(&"held")
}

#[harness::e2e]
#[case::in_place("open data/file wt; write n 10240; fsync", ["corrupt", "corrupt", "corrupt"])]
#[case::in_place_at_once("open data/file w; write n 10240; fsync", ["corrupt"; 3])]
#[case::rename("open data/t wc; write n 10240; rename data/t data/file", ["held", "corrupt", "corrupt"])]
#[case::sync_rename("open data/t wc; write n 10240; fsync; rename data/t data/file", ["held", "lost", "lost"])]
#[case::sync_rename_sync("open data/t wc; write n 10240; fsync; rename data/t data/file; fsync data", ["held"; 3])]
#[case::rename_sync("open data/t wc; write n 10240; rename data/t data/file; fsync; fsync data", ["held", "corrupt", "corrupt"])]
#[case::syncs_the_file_for_the_folder("open data/t wc; write n 10240; fsync; rename data/t data/file; fsync", ["held", "lost", "lost"])]
#[case::syncs_another_file("open data/t wc; write n 10240; fsync; rename data/t data/file; open data/log wc; write x 1; fdatasync", ["held", "lost", "lost"])]
#[case::syncs_the_old_folder("mkdir data/d; open data/d/t wc; write n 10240; fsync; rename data/d/t data/file; fsync data/d", ["held", "lost", "lost"])]
#[case::syncs_both_folders("mkdir data/d; open data/d/t wc; write n 10240; fsync; rename data/d/t data/file; fsync data/d; fsync data", ["held"; 3])]
#[case::syncs_another_folder("mkdir data/d; open data/t wc; write n 10240; fsync; rename data/t data/file; fsync data/d", ["held", "lost", "lost"])]
#[case::links_and_unlinks("open data/t wc; write n 10240; fsync; link data/t data/u; unlink data/t; rename data/u data/file; fsync data", ["held"; 3])]
#[case::o_sync_outside_over_a_longer_file("open t wc; write x 20000; fsync; open t wts; write n 10240; rename t data/file; fsync data", ["held"; 3])]
#[case::moved_out_and_back("open data/t wc; write n 5000; fsync; rename data/t t; write n 5240; fsync; rename t data/file; fsync data", ["held"; 3])]
#[case::msync_of_a_page("open data/t rwc; truncate 10240; map 10240 w; store n; msync 8194; rename data/t data/file; fsync data", ["held"; 3])]
#[case::after_a_scratch_file("open s wc; write x 10; unlink s; write x 10; open data/t wc; unlink data/t; open data/t wc; write n 10240; fsync; rename data/t data/file; fsync data", ["held"; 3])]
#[case::o_sync("open data/t wcs; write n 10240; rename data/t data/file; fsync data", ["held"; 3])]
#[case::msync("open data/t rwc; truncate 10240; map 10240 w; store n; msync; rename data/t data/file; fsync data", ["held"; 3])]
#[case::no_msync("open data/t rwc; truncate 10240; map 10240 w; store n; rename data/t data/file; fsync data", ["held", "corrupt", "corrupt"])]
#[case::o_tmpfile("open data wn; write n 10240; fsync; link data/t; rename data/t data/file; fsync data", ["held"; 3])]
#[case::o_tmpfile_unsynced("open data wn; write n 10240; link data/t; rename data/t data/file; fsync data", ["held", "corrupt", "corrupt"])]
#[case::from_outside("open t wc; write n 10240; fsync; rename t data/file; fsync data", ["held"; 3])]
#[case::from_outside_unsynced("open t wc; write n 10240; rename t data/file; fsync data", ["held", "corrupt", "corrupt"])]
#[case::overwritten_outside("open t wc; write x 10240; fsync; pwrite 0 n 10240; rename t data/file; fsync data", ["held", "corrupt", "corrupt"])]
#[case::overwritten_outside_and_synced("open t wc; write x 10240; fsync; open t ws; write n 10240; rename t data/file; fsync data", ["held"; 3])]
#[case::mapped_outside("open t rwc; truncate 10240; map 10240 w; msync; store n; rename t data/file; fsync data", ["held", "corrupt", "corrupt"])]
#[case::mapped_outside_and_synced("open t rwc; truncate 10240; fsync; map 10240 w; store n; msync; rename t data/file; fsync data", ["held"; 3])]
#[case::syncfs("open data/t wc; write n 10240; syncfs .; rename data/t data/file; syncfs data/file", ["held"; 3])]
#[case::syncfs_elsewhere("open data/t wc; write n 10240; syncfs /proc; rename data/t data/file; syncfs /proc", ["held", "corrupt", "corrupt"])]
#[case::remove_first("open data/t wc; write n 10240; fsync; unlink data/file; rename data/t data/file", ["corrupt"; 3])]
#[case::the_whole_folder("mkdir d; open d/file wc; write n 10240; fsync; fsync d; swap d data; fsync .", ["held"; 3])]
async fn ways_to_replace_a_file(
    s: Scenario,
    #[case] script: &str,
    #[case] expected: [&str; 3],
) -> Result {
    let models: [fn(CrashTest) -> CrashTest; 3] =
        [|it| it, CrashTest::power_loss, |it| it.torn_writes().unordered_folders()];
    for (model, expected) in models.into_iter().zip(expected) {
        e2e::sh(&s, "rm -rf data d").run().await?;
        let report = is_replaced(&s, model(replacing(&s, calls(&s, script))?)).await;
        assert_eq!(worst(&report), expected, "{report}");
    }
    Ok(())
}

#[harness::e2e(timeout = "5m")]
#[case::careful(
    "open data/t wc; write n 10240; fsync; rename data/t data/file; fsync data",
    "held",
    "held"
)]
#[case::ignores_its_write(
    "open data/t wc; -write n 10240; fsync; rename data/t data/file; fsync data",
    "corrupt",
    "corrupt"
)]
#[case::ignores_its_sync(
    "open data/t wc; write n 10240; -fsync; rename data/t data/file; fsync data",
    "held",
    "corrupt"
)]
#[case::ignores_a_short_write(
    "open data/t wc; write-once n 10240; fsync; rename data/t data/file; fsync data",
    "corrupt",
    "corrupt"
)]
#[case::ignores_its_syncfs(
    "open data/t wc; write n 10240; -syncfs data; rename data/t data/file; syncfs data",
    "held",
    "corrupt"
)]
#[case::ignores_its_rename(
    "open data/t wc; write n 10240; fsync; -rename data/t data/file; fsync data",
    "lost",
    "lost"
)]
#[case::careful_outside(
    "open t wct; write n 10240; fsync; rename t data/file; fsync data",
    "held",
    "held"
)]
#[case::ignores_its_write_outside(
    "open t wct; -write n 10240; fsync; rename t data/file; fsync data",
    "corrupt",
    "corrupt"
)]
#[case::ignores_its_sync_outside(
    "open t wct; write n 10240; -fsync; rename t data/file; fsync data",
    "held",
    "corrupt"
)]
async fn ways_to_meet_a_disk_error(
    s: Scenario,
    #[case] script: &str,
    #[case] alone: &str,
    #[case] with_power_loss: &str,
) -> Result {
    let report = is_replaced(&s, replacing(&s, calls(&s, script))?.disk_errors()).await;
    assert_eq!(worst(&report), alone, "{report}");

    let report =
        is_replaced(&s, replacing(&s, calls(&s, script))?.disk_errors().power_loss()).await;
    assert_eq!(worst(&report), with_power_loss, "{report}");
    Ok(())
}

#[harness::e2e]
#[case::gives_up("exit 1", "held")]
#[case::goes_on_after_half_a_record("continue", "corrupt")]
async fn a_full_disk_can_take_part_of_a_write(
    s: Scenario,
    #[case] on_error: &str,
    #[case] expected: &str,
) -> Result {
    s.write("log", "")?;
    let save = format!("for key in a b; do echo $key >> log || {on_error}; done");

    let report = s.crash_test("log", e2e::sh(&s, &save)).disk_errors().check(async |_| {
        assert!(s.read("log")?.lines().all(|line| line.len() == 1));
        Ok(())
    });

    let report = report.await;
    assert_eq!(worst(&report), expected, "{report}");
    assert_eq!(report.to_string().contains("and then a full disk"), expected != "held");
    Ok(())
}

#[harness::e2e]
async fn errors_outside_need_runs_that_are_alike(s: Scenario) -> Result {
    let save = "mkdir lock && cat new > t && mv t data/file && rmdir lock";
    let report = is_replaced(&s, replacing(&s, e2e::sh(&s, save))?.disk_errors()).await;
    assert_eq!(report.reasons(), ["blind-spot"], "{report}");
    Ok(())
}

#[harness::e2e]
#[case::within_a_page(4000, "held")]
#[case::across_two(4090, "corrupt")]
async fn a_kill_can_cut_a_write_between_pages(
    s: Scenario,
    #[case] offset: usize,
    #[case] expected: &str,
) -> Result {
    s.write("file", "o".repeat(8192))?;
    let test = s.crash_test("file", calls(&s, &format!("open file w; pwrite {offset} n 10")));

    let report = test.check(async |_| {
        assert!([0, 10].contains(&s.read("file")?.matches('n').count()));
        Ok(())
    });

    let report = report.await;
    assert_eq!(worst(&report), expected);
    let said = ["a kill in the middle of `write [dir]/file`", "after 6 of its 10 bytes"];
    assert!(
        expected == "held" || said.iter().all(|it| report.to_string().contains(it)),
        "{report}"
    );
    Ok(())
}

/// A header that says whether a record is there, in another page than the record.
#[harness::e2e]
#[case::appended_and_synced_first("pwrite 8192 r 10; fsync; pwrite 0 1 1; fsync", "held")]
#[case::appended("pwrite 8192 r 10; pwrite 0 1 1; fsync", "corrupt")]
#[case::before_a_syncfs(
    "pwrite 8192 - 10; fsync; pwrite 8192 r 10; pwrite 0 1 1; syncfs .",
    "corrupt"
)]
#[case::overwritten("pwrite 8192 - 10; fsync; pwrite 8192 r 10; pwrite 0 1 1; fsync", "corrupt")]
async fn writes_to_one_file_reach_the_disk_in_any_order(
    s: Scenario,
    #[case] script: &str,
    #[case] expected: &str,
) -> Result {
    s.write("log", "0".repeat(8192))?;
    let test = s.crash_test("log", calls(&s, &format!("open log w; {script}"))).power_loss();

    let report = test.check(async |_| {
        let log = s.read("log")?;
        assert!(log.starts_with('0') || log.ends_with("rrrrrrrrrr"));
        Ok(())
    });

    assert_eq!(worst(&report.await), expected);
    Ok(())
}

#[harness::e2e]
#[case::after_its_sync("write a 1; fsync; print ok; write b 1; fsync; print ok", "held")]
#[case::before_its_sync("write a 1; print ok; fsync; write b 1; fsync; print ok", "lost")]
async fn what_was_printed_is_a_promise(
    s: Scenario,
    #[case] script: &str,
    #[case] expected: &str,
) -> Result {
    s.write("log", "")?;
    let test = s.crash_test("log", calls(&s, &format!("open log wa; {script}"))).power_loss();

    let report = test.check(async |state| {
        let (saved, promised) = (s.read("log")?.len(), state.stdout().lines().count());
        assert!(saved == promised || saved == promised + 1);
        Ok(())
    });

    assert_eq!(worst(&report.await), expected);
    Ok(())
}

#[harness::e2e]
#[case::after_it("map 1 w; store n; print ok; msync", "held")]
#[case::before_it("map 1 w; print ok; store n; msync", "lost")]
#[case::before_the_map("print ok; map 1 w; store n", "lost")]
async fn a_kill_can_come_between_a_promise_and_a_store(
    s: Scenario,
    #[case] script: &str,
    #[case] expected: &str,
) -> Result {
    s.write("file", "o")?;

    let report =
        s.crash_test("file", calls(&s, &format!("open file rw; {script}"))).check(async |state| {
            assert!(state.stdout().is_empty() || s.read("file")? == "n");
            Ok(())
        });

    assert_eq!(worst(&report.await), expected);
    Ok(())
}

#[harness::e2e(timeout = "5m")]
async fn exiting_while_a_thread_prints_is_no_blind_spot(s: Scenario) -> Result {
    for round in 0..20 {
        let folder = format!("data-{round}");
        s.crash_test(&folder, calls(&s, &format!("chatter; mkdir {folder}")))
            .allow_ruin()
            .check(async |_| Ok(()))
            .await
            .held()?;
    }
    Ok(())
}

#[harness::e2e]
async fn space_that_is_only_set_aside_adds_few_states(s: Scenario) -> Result {
    let test = s.crash_test("log", calls(&s, "open log wc; truncate 8000000; write x 1; fsync"));
    Ok(test.torn_writes().max_states(20).allow_ruin().check(async |_| Ok(())).await.held()?)
}

#[harness::e2e]
async fn a_crash_test_can_be_a_task_of_its_own(s: Scenario) -> Result {
    let test = replacing(&s, s.command("mv").args(["new", "data/file"]))?;
    Ok(tokio::spawn(test.allow_ruin().check(|_| async { Ok(()) })).await?.held()?)
}
