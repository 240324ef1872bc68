//! Programs that a stock ext4 or btrfs can harm, each beside its safe twin; and folders of awkward shapes.

use e2e::{assert_says, sh};
use harness::Verdict::Unproven;
use harness::crash::CrashTest;
use harness::{Result, Scenario};

use super::super::assert_reasons;
use super::{calls, worst};

#[harness::e2e]
#[case::synced_at_once("write r 10; fsync; fsync data", "held", "")]
#[case::after_another_sync(
    "write r 10; fsync data; fsync",
    "corrupt",
    "has zeros in bytes 3 to 13"
)]
#[case::never_synced("write r 10", "corrupt", "has zeros in bytes 3 to 13")]
async fn an_append_can_leave_zeros(
    s: Scenario,
    #[case] script: &str,
    #[case] expected: &str,
    #[case] said: &str,
) -> Result {
    s.write("data/log", "rrr")?;
    let test = s.crash_test("data", calls(&s, &format!("open data/log wa; {script}")));

    let report = test.power_loss().check(async |_| {
        let log = s.read("data/log")?;
        assert!(log.len() >= 3 && log.bytes().all(|byte| byte == b'r'));
        Ok(())
    });

    let report = report.await;
    assert_eq!(worst(&report), expected);
    assert_says(report, said);
    Ok(())
}

/// The program keeps a backup until it has rewritten the file.
#[harness::e2e]
#[case::synced_first("fsync; unlink data/backup; fsync data", "held")]
#[case::not_synced("unlink data/backup; fsync data", "corrupt")]
async fn a_truncation_can_be_kept_without_the_write_after_it(
    s: Scenario,
    #[case] script: &str,
    #[case] expected: &str,
) -> Result {
    s.write("data/file", "old")?;
    s.write("data/backup", "old")?;
    let test =
        s.crash_test("data", calls(&s, &format!("open data/file wt; write new 1; {script}")));

    let report = test.power_loss().check(async |_| {
        let text = s.read("data/backup").or_else(|_| s.read("data/file"))?;
        assert!(text == "old" || text == "new");
        Ok(())
    });

    assert_eq!(worst(&report.await), expected);
    Ok(())
}

/// A job must not be both queued and done, nor neither.
#[harness::e2e]
#[case::removed_first("unlink data/job; fsync data; open data/done wc; fsync", "held")]
#[case::removed("unlink data/job; open data/done wc; fsync", "corrupt")]
#[case::in_order_until_the_sync("unlink data/job; open data/done wc; fsync data", "held")]
#[case::renamed("rename data/job data/old; open data/done wc; fsync", "corrupt")]
#[case::moved_and_both_synced("rename data/job data/d/job; fsync data; fsync data/d", "held")]
#[case::moved("rename data/job data/d/job; fsync data/d", "corrupt")]
async fn a_later_name_can_be_kept_without_an_earlier_one(
    s: Scenario,
    #[case] script: &str,
    #[case] expected: &str,
) -> Result {
    s.write("data/job", "work")?;
    s.write("data/d/other", "work")?;

    let report = s.crash_test("data", calls(&s, script)).power_loss().check(async |_| {
        let has = |name| s.dir().join("data").join(name).exists();
        assert!(has("d/other") && !(has("job") && (has("done") || has("d/job"))));
        Ok(())
    });

    assert_eq!(worst(&report.await), expected);
    Ok(())
}

#[harness::e2e]
#[case::one("open file w; pwrite 500 n 10; fsync", "held")]
#[case::two("open file w; pwrite 510 n 10; fsync", "corrupt")]
#[case::two_with_o_sync("open file ws; pwrite 510 n 10", "corrupt")]
async fn a_write_tears_between_sectors(
    s: Scenario,
    #[case] script: &str,
    #[case] expected: &str,
) -> Result {
    s.write("file", "o".repeat(4096))?;
    let test = s.crash_test("file", calls(&s, script));

    let report = test.torn_writes().check(async |_| {
        assert!([4096, 4086].contains(&s.read("file")?.matches('o').count()));
        Ok(())
    });

    assert_eq!(worst(&report.await), expected);
    Ok(())
}

#[harness::e2e]
#[ignore = "another test runs it, on tmpfs too"]
async fn repairs_through_a_map(s: Scenario) -> Result {
    s.write("data/file", "o")?;
    s.set_modified("data/file", std::time::UNIX_EPOCH + std::time::Duration::from_nanos(1))?;

    let report = s.crash_test("data", sh(&s, "mkdir data/a data/b")).check(async |_| {
        assert_eq!(s.read("data/file")?, "o");
        calls(&s, "open data/file rw; map 1 w; load; store n").run().await?;
        Ok(())
    });
    Ok(report.await.held()?)
}

#[harness::e2e]
async fn what_a_check_has_stored_to_a_map_is_undone_on_any_file_system(s: Scenario) -> Result {
    for folder in [s.dir().to_owned(), "/dev/shm".into()] {
        let inner = e2e::inner(&s, "exact::crash::losses::repairs_through_a_map");
        assert_says(inner.env("TMPDIR", folder).run().await?.stdout(), " 1 passed;");
    }
    Ok(())
}

#[harness::e2e]
async fn holes_are_free(s: Scenario) -> Result {
    calls(&s, "mkdir data; open data/old wc; pwrite 3000000000 o 1").run().await?;
    let script = "open data/map rwc; truncate 1073741824; map 4096 w; store n; msync; punch 8192 4096; \
                  open data/old w; pwrite 3000000000 n 1; fsync";

    let report = s.crash_test("data", calls(&s, script)).power_loss().check(async |state| {
        let mut byte = [0];
        let old = std::fs::File::open(s.dir().join("data/old"))?;
        std::os::unix::fs::FileExt::read_exact_at(&old, &mut byte, 3_000_000_000)?;
        assert!(byte == *b"n" || (byte == *b"o" && !state.exited()));
        Ok(())
    });
    Ok(report.await.held()?)
}

#[harness::e2e]
async fn a_deep_folder_is_put_back_too(s: Scenario) -> Result {
    let file = s.write(format!("data/{}file", "d/".repeat(600)), "old")?;

    let report = s.crash_test("data", sh(&s, "mkdir data/a")).check(async |_| {
        assert_eq!(s.read(&file)?, "old");
        Ok(std::fs::remove_file(&file)?)
    });
    Ok(report.await.held()?)
}

#[harness::e2e]
#[case::kills(|test| test, "files each, too many for its timeout of")]
#[case::power_cuts(CrashTest::power_loss, "more states than its limit of 10000")]
async fn thousands_of_files_are_refused_in_time(
    s: Scenario,
    #[case] model: fn(CrashTest) -> CrashTest,
    #[case] said: &str,
) -> Result {
    let test = s.crash_test("data", calls(&s, "mkdir data; fill data 4000"));

    let report = model(test).check(async |_| Ok(())).await;

    assert_says(assert_reasons(&report, Unproven, &["too-many-states"]), said);
    Ok(())
}
