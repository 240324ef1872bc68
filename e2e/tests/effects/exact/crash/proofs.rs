//! Crash tests in which no state could have failed, and their near neighbours in which one could.

use std::cell::Cell;

use e2e::{assert_says, sh};
use harness::Verdict::{Held, Unproven, Violated};
use harness::{Result, Scenario};

use super::super::assert_reasons;
use super::calls;

#[harness::e2e]
#[case::flushed("write a 1; print ok; write a 1; print ok; write a 1; print ok", "")]
#[case::one_message("write a 3; print ok\nok\nok", "")]
#[case::a_summary("write a 1; write a 1; write a 1; print saved\nbye", "")]
#[case::buffered("write a 1; write a 1; write a 1; print-at-once ok\nok\nok", "buffered-promises")]
#[case::group_commit("write a 1; write a 1; write a 1; fsync; print ok\nok\nok", "")]
#[case::two_commits("write a 1; fsync; write a 1; fsync; print ok\nok", "buffered-promises")]
#[case::with_a_heading("write a 1; write a 1; print-at-once hi\nok\nok", "buffered-promises")]
#[case::never_printed("write a 1; write a 1", "nothing-promised")]
async fn acknowledgements_must_be_written_as_they_are_made(
    s: Scenario,
    #[case] script: &str,
    #[case] reason: &str,
) -> Result {
    s.write("log", "")?;
    let script = format!("open log wa; {script}").replace("print ", "print-at-once ");

    let report = s.crash_test("log", calls(&s, &script)).check(async |state| {
        let promised =
            state.stdout().matches("ok").count() + 3 * state.stdout().matches("saved").count();
        assert!(s.read("log")?.len() >= promised);
        Ok(())
    });

    match reason {
        "" => report.await.held()?,
        _ => assert_says(assert_reasons(&report.await, Unproven, &[reason]), "flush"),
    }
    Ok(())
}

/// The check wants `data/job` between the words `added` and `done`.
#[harness::e2e]
#[case::the_right_word("mkdir data/job; echo added", Held)]
#[case::work_that_undoes_itself("mkdir data/job; echo added; echo done; rmdir data/job", Held)]
#[case::another_word("mkdir data/job; echo Added", Unproven)]
#[case::another_stream("mkdir data/job; echo added >&2", Unproven)]
async fn the_check_must_heed_some_promise(
    s: Scenario,
    #[case] script: &str,
    #[case] verdict: harness::Verdict,
    #[values("stdout", "notes")] kind: &str,
) -> Result {
    s.write("data/id", "")?;
    let check = |said: String, exited: bool| {
        s.read("data/id")?;
        let is_due = said.contains("added") && !said.contains("done") && !exited;
        assert!(!is_due || s.dir().join("data/job").exists());
        Ok(())
    };

    let report = if kind == "stdout" {
        let test = s.crash_test("data", sh(&s, script));
        test.check(async |state| check(state.stdout().into(), state.exited())).await
    } else {
        let test = s.crash_test_with("data", async |promises| {
            for step in script.split(';') {
                sh(&s, step).run().await?.stdout().lines().for_each(|line| promises.note(line));
            }
            Ok(())
        });
        test.check(async |state| check(state.promises().concat(), state.exited())).await
    };

    assert_reasons(&report, verdict, if verdict == Held { &[] } else { &["nothing-promised"] });
    Ok(())
}

#[harness::e2e]
async fn stdout_may_matter_only_after_the_exit(s: Scenario) -> Result {
    s.write("data/id", "")?;

    let report = s.crash_test("data", sh(&s, "mkdir data/7; echo 7")).check(async |state| {
        let made = s.dir().join("data").join(state.stdout().trim());
        assert!(made.exists() || !state.exited());
        Ok(())
    });

    Ok(report.await.held()?)
}

#[harness::e2e]
#[case::does_nothing("true", Unproven)]
#[case::reads_another_folder("cat other/file", Unproven)]
#[case::ignores_what_it_reads("cat data/file; true", Unproven)]
#[case::keeps_its_own_backup(
    "grep -q new data/file && cp data/file spare; grep -q new spare",
    Unproven
)]
#[case::reads_it_if_it_is_there("[ ! -e data/file ] || grep -q -e old -e new data/file", Held)]
#[case::looks_only_at_names("[ ! -e data/b ] || [ -e data/a ]", Held)]
#[case::looks_for_litter("[ -z \"$(ls data | grep tmp)\" ]", Held)]
#[case::crashes_on_a_ruin("ulimit -c 0; [ -e data/file ] || kill -SEGV $$", Held)]
#[case::hangs_on_a_ruin("[ -e data/file ] || exec sleep 600", Held)]
async fn the_check_must_fail_on_some_ruin(
    s: Scenario,
    #[case] check: &str,
    #[case] verdict: harness::Verdict,
) -> Result {
    s.write("data/file", "old")?;
    s.write("other/file", "")?;
    let save = calls(&s, "mkdir data/a; mkdir data/b; open data/file w; write new 1");

    let report =
        s.crash_test("data", save).check(async |_| Ok(sh(&s, check).run().await.map(drop)?));

    let reasons: &[&str] = if verdict == Held { &[] } else { &["check-blind"] };
    let said = assert_reasons(&report.await, verdict, reasons);
    assert!(verdict == Held || said.contains("`allow_ruin()`"), "{said}");
    assert_eq!(s.read("data/file")?, "new");
    Ok(())
}

#[harness::e2e]
async fn a_ruin_harms_no_file_that_is_linked_from_outside(s: Scenario) -> Result {
    sh(
        &s,
        "mkdir data real; echo kept > real/file; ln real/file data/hard; ln -s ../real data/soft",
    )
    .run()
    .await?;

    let report = s.crash_test("data", sh(&s, "mkdir data/a")).check(async |_| Ok(())).await;

    assert_reasons(&report, Unproven, &["check-blind"]);
    assert_eq!(s.read("real/file")?, "kept\n");
    Ok(())
}

/// The check also needs `data/id`, so it fails on a ruin.
#[harness::e2e]
#[case::rescues(
    "printf new > backup; printf new > data/file",
    "[ -s data/file ] || cp backup data/file",
    false
)]
#[case::in_a_moved_folder(
    "mkdir t; printf new > t/f; mv t old; printf new > data/file",
    "[ -s data/file ] || cp old/f data/file",
    false
)]
#[case::is_not_needed("printf new > backup; printf new 1<> data/file", "cat backup; true", true)]
#[case::says_what_to_expect("echo new > expected; printf new 1<> data/file", "cat expected", true)]
async fn no_state_may_need_a_file_that_the_run_wrote_elsewhere(
    s: Scenario,
    #[case] save: &str,
    #[case] recover: &str,
    #[case] holds: bool,
) -> Result {
    s.write("data/file", "old")?;
    s.write("data/id", "")?;

    let report = s.crash_test("data", sh(&s, save)).check(async |_| {
        sh(&s, recover).run().await?;
        s.read("data/id")?;
        assert!(["old", "new"].contains(&&s.read("data/file")?[..]));
        Ok(())
    });

    match holds {
        true => report.await.held()?,
        false => assert_says(
            assert_reasons(&report.await, Unproven, &["blind-spot"]),
            "outside   [dir]/",
        ),
    }
    sh(&s, "[ -s backup ] || [ -s old/f ] || [ -s expected ]").run().await?;
    Ok(())
}

#[harness::e2e]
#[case::swapped("data", "mkdir v1/a v2; ln -s v2 t; mv -T t data", "changed [dir]/data, by which")]
#[case::made_anew("data", "mkdir v1/a; rm data; ln -s v1 data", "`remove [dir]/data` changed")]
#[case::above_it(
    "data/d",
    "mkdir v1/d/a v2; rm data; ln -s v2 data",
    "changed [dir]/data, by which"
)]
#[case::its_parent("v1/d", "mkdir v1/d/a; mv v1 v2; mv v2 v1", "changed [dir]/v1, by which")]
#[case::inside_it("v1", "mkdir v2; : > v2/f; ln -s ../v2 v1/now", "the link [dir]/v1/now leads")]
#[case::made_by_the_run(
    "fresh",
    "mkdir v2; : > v2/f; ln -s v2 fresh",
    "the link [dir]/fresh leads"
)]
async fn a_link_that_changes_is_a_blind_spot(
    s: Scenario,
    #[case] folder: &str,
    #[case] script: &str,
    #[case] said: &str,
) -> Result {
    s.mkdir("v1/d")?;
    s.symlink("v1", "data")?;

    let report = s.crash_test(folder, sh(&s, script)).allow_ruin().check(async |_| Ok(())).await;

    let report = assert_reasons(&report, Unproven, &["blind-spot"]);
    assert_says(&report, said);
    assert_says(&report, "crash-test ");
    Ok(())
}

#[harness::e2e]
#[case::a_journal(
    "open db-journal wc; write old 1; open db wt; write new 1; unlink db-journal",
    "blind-spot"
)]
#[case::a_synced_one("open wal wc; write old 1; fsync; open db wt; write new 1", "blind-spot")]
#[case::a_log("open db.log wc; write hi 1; open db wt; write new 1", "corrupt")]
#[case::a_file_that_replaces_it("open db.tmp wc; write new 1; rename db.tmp db", "corrupt")]
async fn a_bad_state_proves_nothing_without_the_journal_beside_it(
    s: Scenario,
    #[case] script: &str,
    #[case] reason: &str,
) -> Result {
    s.write("db", "old")?;

    let report = s.crash_test("db", calls(&s, script)).power_loss().check(async |_| {
        assert_ne!(s.read("db")?, "");
        Ok(())
    });

    let report = report.await;
    assert_eq!(report.reasons(), [reason], "{report}");
    Ok(())
}

#[harness::e2e]
#[case::sound(1000, Unproven, "too-many-states")]
#[case::bad_early(10, Violated, "corrupt")]
async fn of_too_many_states_only_the_first_are_tried(
    s: Scenario,
    #[case] bad_length: usize,
    #[case] verdict: harness::Verdict,
    #[case] reason: &str,
) -> Result {
    s.write("log", "")?;
    let (test, checks) = (s.crash_test("log", calls(&s, "append-at-once 1 600 log")), Cell::new(0));

    let report = test.max_states(500).check(async |_| {
        checks.set(checks.get() + 1);
        assert_ne!(s.read("log")?.lines().count(), bad_length);
        Ok(())
    });

    let said = assert_reasons(&report.await, verdict, &[reason]);
    assert!(checks.get() <= 300);
    assert!(verdict == Violated || said.contains("its limit of 500"), "{said}");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn is_cut_short(s: Scenario) -> Result {
    let is_half_way = tokio::sync::Notify::new();
    let report = s.crash_test("data", sh(&s, "mkdir data data/a data/b")).check(async |_| {
        if s.dir().join("data").exists() && !s.dir().join("data/a").exists() {
            is_half_way.notify_one();
            std::future::pending().await
        }
        Ok(())
    });
    tokio::select! {
        report = report => panic!("{report}"),
        () = is_half_way.notified() => Ok(()),
    }
}

#[harness::e2e]
async fn one_that_is_cut_short_says_how_far_it_got(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "exact::crash::proofs::is_cut_short").await?;
    assert_says(report, "3 of 4 states, at 3 points");
    Ok(())
}
