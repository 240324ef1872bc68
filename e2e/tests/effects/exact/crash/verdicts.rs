//! What a crash test reports, and when it proves nothing.

use e2e::{assert_says, sh};
use harness::Verdict::Unproven;
use harness::{Result, Scenario};

use super::super::assert_reasons;
use super::{calls, is_replaced, replacing};

#[harness::e2e(snapshot = "../../../../../snapshots", timeout = "5m")]
async fn the_evidence_has_no_counts_and_none_of_the_checks_commands(s: Scenario) -> Result {
    s.write("data/file", "old")?;
    let save = calls(&s, "open data/t wc; write new 1; fsync; rename data/t data/file; fsync data");

    let report = s.crash_test("data", save).power_loss().disk_errors().check(|state| {
        let s = s.clone();
        async move {
            let text = s.command("cat").arg("data/file").run().await?;
            assert!(text.stdout() == "new" || (text.stdout() == "old" && !state.exited()));
            Ok(())
        }
    });

    let report = report.await;
    assert_eq!((&report.details()["points"], &report.details()["runs"]), (&5.into(), &20.into()));
    Ok(report.held()?)
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn forgets_to_sync(s: Scenario) -> Result {
    s.secret("nnnnnnnn");
    let save = calls(
        &s,
        "open data/t wc; write n 10240; print saving; rename data/t data/file; fsync data",
    );
    Ok(is_replaced(&s, replacing(&s, save)?.power_loss()).await.held()?)
}

#[harness::e2e]
async fn the_report_tells_the_first_bad_state_and_keeps_a_copy(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "exact::crash::verdicts::forgets_to_sync").await?;

    for part in [
        "a power cut before `sync [dir]/data` can leave [dir]/data corrupt\n",
        "lost      the unsynced writes to [dir]/data/file, which has 0 bytes in place of 10240\n",
        "printed   saving\n",
        "check     e2e/tests/effects/exact/crash/mod.rs:",
        "found     in state 10, at point 4 of 4\n",
    ] {
        assert_says(&report, part);
    }
    assert!(!report.contains("panicked"), "{report}");
    let copy =
        report.lines().find_map(|line| line.trim().strip_prefix("state     ")).ok_or("no copy")?;
    assert_eq!(s.read(format!("{copy}/data/file"))?, "");
    Ok(())
}

#[harness::e2e]
#[case::nothing_changes(
    "data",
    "cat data/file; mkdir -p data; mkdir other",
    "changed-nothing",
    "`sh` changed nothing in [dir]/data"
)]
#[case::the_run_fails("data", "mkdir data/a; echo no way >&2; exit 3", "run-failed", "no way")]
#[case::the_run_fails_and_leaves_its_server(
    "data",
    "mkdir data/a; sleep 600 & exit 3",
    "run-failed",
    "code 3"
)]
#[case::a_link_leads_out(
    "data",
    "mkdir data/a real; ln -s ../real data/l; echo > data/l/f",
    "blind-spot",
    "/data/l leads"
)]
#[case::the_check_never_passes("data", "rm data/file", "fails-undamaged", "with no crash")]
#[case::too_many_states(
    "data",
    "cd data; mkdir a b c d e f",
    "too-many-states",
    "gave up after 5 states"
)]
#[case::too_large(
    "data",
    "dd if=/dev/zero of=data/big bs=270000000 count=1",
    "too-large",
    "/data/big"
)]
#[case::not_the_tests_own("/", "true", "invalid", "not inside the test's own folders")]
#[case::not_its_own_by_a_link("up", "true", "invalid", "not inside the test's own folders")]
async fn it_proves_nothing(
    s: Scenario,
    #[case] folder: &str,
    #[case] script: &str,
    #[case] reason: &str,
    #[case] said: &str,
) -> Result {
    s.write("data/file", "")?;
    std::os::unix::fs::symlink("..", s.dir().join("up"))?;

    let report = s
        .crash_test(folder, sh(&s, script))
        .max_states(5)
        .check(async |_| Ok(s.read("data/file").map(drop)?));

    assert_says(assert_reasons(&report.await, Unproven, &[reason]), said);
    Ok(())
}

#[harness::e2e]
async fn a_change_by_another_process_is_a_blind_spot(s: Scenario) -> Result {
    sh(&s, "mkdir data; mkfifo go done").run().await?;
    let _other = sh(&s, "read x < go; echo > data/unseen; echo > done; exec cat").start().await?;

    let report = s
        .crash_test("data", sh(&s, "mkdir data/a; echo > go; read x < done"))
        .check(async |_| Ok(()));

    assert_says(
        assert_reasons(&report.await, Unproven, &["blind-spot"]),
        "[dir]/data/unseen has changed",
    );
    Ok(())
}

#[harness::e2e]
async fn a_check_that_hangs_is_unproven(s: Scenario) -> Result {
    let launcher = sh(&s, "exec mkdir data");
    let brief = s.within(std::time::Duration::from_millis(50));

    let report = brief.crash_test("data", launcher).check(|_| std::future::pending());

    assert_says(
        assert_reasons(&report.await, Unproven, &["check-hung"]),
        "the check, after no crash",
    );
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn is_not_looked_at(s: Scenario) -> Result {
    let _ = s.crash_test("never", s.command("true"));
    let _ = is_replaced(&s, replacing(&s, s.command("cp").args(["new", "data/file"]))?).await;
    Ok(())
}

#[harness::e2e]
async fn one_that_is_dropped_or_never_run_fails_the_test(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "exact::crash::verdicts::is_not_looked_at").await?;
    assert_says(&report, "a kill before `write [dir]/data/file` can leave [dir]/data corrupt");
    assert_says(&report, "the crash test was never run");
    assert_says(&report, "[crash test] violated after 3 states, at ");
    Ok(())
}

#[harness::e2e]
async fn corruption_comes_before_a_loss_that_was_found_first(s: Scenario) -> Result {
    s.write("file", "old")?;

    let report =
        s.crash_test("file", sh(&s, "echo saved; printf new > file")).check(async |state| {
            let text = s.read("file")?;
            assert!(text == "new" || (text == "old" && state.stdout().is_empty()));
            Ok(())
        });

    let report = report.await;
    assert_eq!(report.reasons(), ["corrupt", "lost"]);
    assert_says(report.held().unwrap_err(), "corrupt");
    Ok(())
}
