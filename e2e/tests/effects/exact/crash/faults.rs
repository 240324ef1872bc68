//! Going on past the first bad state, accepting a known fault, and crashing the recovery.

use e2e::{assert_says, sh};
use harness::Verdict::{Held, Unproven, Violated};
use harness::crash::CrashTest;
use harness::{Report, Result, Scenario, json};

use super::super::assert_reasons;
use super::{calls, worst};

/// Replaces `a` and then `b` in place, with other work while `a` is empty.
const IN_PLACE: &str =
    "open data/a wt; mkdir data/x; mkdir data/y; write new 1; open data/b wt; write new 1";
/// Replaces each by a rename, and syncs only the folder.
const UNSYNCED: &str = "open data/s wc; write new 1; rename data/s data/a; \
                        open data/t wc; write new 1; rename data/t data/b; fsync data";

fn replacing_two(s: &Scenario, script: &str) -> Result<CrashTest> {
    s.write("data/a", "old")?;
    s.write("data/b", "old")?;
    Ok(s.crash_test("data", calls(s, script)))
}

async fn both_are_whole(s: &Scenario, test: CrashTest) -> Report {
    let report = test.check(async |_| {
        for name in ["data/a", "data/b"] {
            assert!(["old", "new"].contains(&&s.read(name)?[..]), "{name} is damaged");
        }
        Ok(())
    });
    report.await
}

/// The calls of each group under `key`.
fn groups(report: &Report, key: &str) -> Vec<String> {
    let groups = report.details()[key].as_array().cloned().unwrap_or_default();
    groups.iter().map(|group| group["calls"].to_string().replace(['"', '[', ']'], "")).collect()
}

#[harness::e2e]
async fn each_fault_has_a_count_and_one_copy(s: Scenario) -> Result {
    let report = both_are_whole(&s, replacing_two(&s, IN_PLACE)?.keep_going()).await;

    assert_reasons(&report, Violated, &["corrupt"]);
    let first = report.held().unwrap_err();
    assert_says(&first, "faults    3 corrupt states, by `truncate [dir]/data/a`\n");
    assert_says(&first, "1 corrupt state, by `truncate [dir]/data/b`");
    assert_eq!(report.to_string().matches("/crash-").count(), 2, "{report}");

    let report = both_are_whole(&s, replacing_two(&s, UNSYNCED)?.power_loss().keep_going()).await;
    assert_reasons(&report, Violated, &["corrupt"]);
    assert_eq!(groups(&report, "bad"), ["write dir/data/s", "write dir/data/t"], "{report}");
    Ok(())
}

#[harness::e2e]
async fn it_stops_at_twenty_faults(s: Scenario) -> Result {
    s.mkdir("data")?;
    let save = sh(&s, "for n in $(seq 30); do echo whole > data/$n; done");

    let report = s.crash_test("data", save).keep_going().check(async |_| {
        let is_empty = |n| s.read(format!("data/{n}")).is_ok_and(|text| text.is_empty());
        assert!(!(1..=30).any(is_empty));
        Ok(())
    });

    let report = report.await;
    assert_says(
        assert_reasons(&report, Violated, &["corrupt", "unfinished"]),
        "limit of 20 faults",
    );
    assert_eq!(groups(&report, "bad").len(), 20);
    Ok(())
}

#[harness::e2e]
#[case::kills(IN_PLACE, "truncate [dir]/data/a", "truncate [dir]/data/b")]
#[case::power_cuts(UNSYNCED, "write [dir]/data/s", "write [dir]/data/t")]
async fn accepting_one_fault_hides_no_other(
    s: Scenario,
    #[case] script: &str,
    #[case] one: &str,
    #[case] other: &str,
) -> Result {
    let test = || {
        let _ = std::fs::remove_dir_all(s.dir().join("data"));
        replacing_two(&s, script)
            .map(|test| if script == UNSYNCED { test.power_loss() } else { test })
    };
    for (accepted, found) in [(one, other), (other, one)] {
        let report = both_are_whole(&s, test()?.accept(accepted)).await;
        assert_says(
            assert_reasons(&report, Violated, &["corrupt"]),
            &format!("at fault  {found}\n"),
        );
    }

    let report = both_are_whole(&s, test()?.accept(one).accept(other)).await;
    let said = assert_reasons(&report, Held, &[]);
    assert_says(&said, "[accepted] ");
    assert_says(&said, &format!(", by `{other}`"));
    assert_eq!((groups(&report, "accepted").len(), groups(&report, "bad").len()), (2, 0));
    assert_eq!(s.finish().await?.stable()["fixtures"][2]["accepts"], json!([one, other]));
    Ok(())
}

#[harness::e2e]
async fn a_fault_that_outlasts_an_accepted_one_is_found(s: Scenario) -> Result {
    let script =
        "open data/a wt; open data/b wt; open data/a w; write new 1; open data/b w; write new 1";

    let report = replacing_two(&s, script)?.accept("truncate [dir]/data/a").check(async |_| {
        assert!(!s.read("data/a")?.is_empty() && !s.read("data/b")?.is_empty());
        Ok(())
    });

    assert_reasons(&report.await, Violated, &["corrupt"]);
    Ok(())
}

/// `b` is empty only while `a` is.
#[harness::e2e]
async fn a_fault_within_an_accepted_one_is_found(
    s: Scenario,
    #[values("b a", "a b")] order: &str,
    #[values("true", "echo $f is empty >&2")] complaint: &str,
) -> Result {
    let save = "{ printf new > data/b; mkdir data/x; printf new; } > data/a";
    let verify = format!("for f in {order}; do [ -s data/$f ] || {{ {complaint}; exit 1; }}; done");
    let sweep = async |accepted: &[&str]| {
        sh(&s, "rm -rf data; mkdir data; echo old > data/a; echo old > data/b").run().await?;
        let test = accepted.iter().fold(s.crash_test("data", sh(&s, save)), |test, name| {
            test.accept(format!("truncate [dir]/data/{name}"))
        });
        Result::<_>::Ok(test.check(async |_| Ok(sh(&s, &verify).run().await.map(drop)?)).await)
    };

    let report = assert_reasons(&sweep(&["a"]).await?, Violated, &["corrupt"]);
    assert_says(report, "at fault  truncate [dir]/data/b\n");
    Ok(sweep(&["a", "b"]).await?.held()?)
}

#[harness::e2e]
#[case::only_torn("fsync; ", None, &[])]
#[case::also_unsynced("", None, &["lost"])]
#[case::named_and_also_unsynced("", Some("torn"), &["lost"])]
#[case::both_named("", Some("torn|gone"), &[])]
async fn an_accepted_call_is_accepted_for_one_symptom(
    s: Scenario,
    #[case] sync: &str,
    #[case] failure: Option<&str>,
    #[case] reasons: &[&str],
) -> Result {
    s.write("log", "")?;
    let save = calls(&s, &format!("open log wa; write a 5000; {sync}print ok"));
    let test = s.crash_test("log", save).power_loss();
    let test = match failure {
        Some(failure) => test.accept_if("write [dir]/log", harness::regex(failure)),
        None => test.accept("write [dir]/log"),
    };

    let report = test.check(async |state| {
        let log = s.read("log")?;
        assert!(log.is_empty() || log == "a".repeat(5000), "torn");
        assert!(!log.is_empty() || state.stdout().is_empty(), "gone");
        Ok(())
    });

    let said =
        assert_reasons(&report.await, if reasons.is_empty() { Held } else { Violated }, reasons);
    assert_eq!(said.contains("`accept_if(call, failure)`"), !reasons.is_empty(), "{said}");
    Ok(())
}

#[harness::e2e]
#[case::a_file("truncate [dir]/data/a", "corrupt")]
#[case::a_folder("truncate [dir]/data", "held")]
async fn accepted_text_ends_with_a_name(
    s: Scenario,
    #[case] pattern: &str,
    #[case] expected: &str,
) -> Result {
    s.write("data/a.bak", "old")?;
    let script = "open data/a wt; write new 1; open data/a.bak wt; write new 1";

    let report = replacing_two(&s, script)?.accept(pattern).check(async |_| {
        assert!(!s.read("data/a")?.is_empty() && !s.read("data/a.bak")?.is_empty());
        Ok(())
    });

    assert_eq!(worst(&report.await), expected);
    Ok(())
}

#[harness::e2e]
async fn a_state_that_has_also_lost_harmless_calls_is_accepted(s: Scenario) -> Result {
    let script = "open data/junk wc; write x 1; open data/s wc; write new 1; rename data/s data/a";
    let test = replacing_two(&s, script)?.power_loss().accept("write [dir]/data/s");
    Ok(both_are_whole(&s, test).await.held()?)
}

#[harness::e2e]
async fn a_fault_after_a_disk_error_is_accepted_by_itself(s: Scenario) -> Result {
    let script = "open data/a w; write-once new 1; open data/b wt; write new 1";
    let test = || Result::<_>::Ok(replacing_two(&s, script)?.disk_errors().accept("truncate"));

    let report = both_are_whole(&s, test()?.keep_going()).await;
    assert_reasons(&report, Violated, &["corrupt"]);
    assert_eq!(groups(&report, "bad"), ["write (failed) dir/data/b", "write (failed) dir/data/a"]);

    Ok(both_are_whole(&s, test()?.accept("write (failed)")).await.held()?)
}

#[harness::e2e]
#[case::unused("rename", Violated, "unused-rule", "`accept(\"rename\")` has accepted no bad state")]
#[case::empty("", Unproven, "invalid", "cannot accept every fault")]
async fn a_pattern_must_pick_out_a_fault(
    s: Scenario,
    #[case] pattern: &str,
    #[case] verdict: harness::Verdict,
    #[case] reason: &str,
    #[case] said: &str,
) -> Result {
    let test = replacing_two(&s, IN_PLACE)?.accept("truncate").accept(pattern);
    assert_says(assert_reasons(&both_are_whole(&s, test).await, verdict, &[reason]), said);
    Ok(())
}

#[harness::e2e]
async fn a_server_may_exit_on_an_accepted_state(s: Scenario) -> Result {
    let report = replacing_two(&s, IN_PLACE)?.accept("truncate").check(async |_| {
        let script = "read request; [ -s data/a ] || exit 3; : > answered; exec cat";
        let server = sh(&s, script).start().await?;
        server.write_stdin("get\n").await?;
        let has_answered = || std::fs::remove_file(s.dir().join("answered")).is_ok();
        let outcome = || {
            Ok(if has_answered() {
                Some(true)
            } else {
                (!e2e::is_alive(server.pid())).then_some(false)
            })
        };
        assert!(s.eventually("an answer or an exit", async || outcome()).await?);
        Ok(())
    });
    Ok(report.await.held()?)
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn crashes_on_an_accepted_state(s: Scenario) -> Result {
    let report = replacing_two(&s, IN_PLACE)?.accept("truncate").check(async |_| {
        sh(&s, "ulimit -c 0; [ -s data/b ] || kill -SEGV $$; [ -s data/a ]").run().await?;
        Ok(())
    });
    println!("{:?}", report.await.reasons());
    Ok(())
}

#[harness::e2e]
async fn a_programs_crash_is_never_accepted(s: Scenario) -> Result {
    let inner = e2e::inner(&s, "exact::crash::faults::crashes_on_an_accepted_state");
    let output = inner.fails(101).await?;
    assert_says(output.stdout(), r#"["corrupt"]"#);
    assert_says(output.stdout(), "SIGSEGV");
    Ok(())
}

/// The run leaves a journal, and `recover` applies it if it is there.
async fn with_recovery(
    s: &Scenario,
    recover: &str,
    model: fn(CrashTest) -> CrashTest,
) -> Result<Report> {
    sh(s, "rm -rf data; mkdir data; printf old > data/a").run().await?;
    let save = "open data/t wc; write new 1; fsync; rename data/t data/journal; fsync data";
    let report = model(s.crash_test("data", calls(s, save))).check(async |state| {
        if s.dir().join("data/journal").exists() {
            calls(s, recover).run().await?;
        }
        let text = s.read("data/a")?;
        assert!(text == "new" || (text == "old" && !state.exited()), "it has {text:?}");
        Ok(())
    });
    Ok(report.await)
}

#[harness::e2e]
#[case::careful("open data/a wt; write new 1; fsync; unlink data/journal", ["held", "held"])]
#[case::unsynced("open data/a wt; write new 1; unlink data/journal", ["held", "corrupt"])]
#[case::drops_the_journal_first("unlink data/journal; open data/a wt; write new 1; fsync", ["corrupt"; 2])]
async fn a_second_crash_finds_an_unsafe_recovery(
    s: Scenario,
    #[case] recover: &str,
    #[case] expected: [&str; 2],
) -> Result {
    with_recovery(&s, recover, CrashTest::power_loss).await?.held()?;

    let after_kills = with_recovery(&s, recover, CrashTest::crash_recovery).await?;
    let after_cuts = with_recovery(&s, recover, |test| test.power_loss().crash_recovery()).await?;

    assert_eq!([worst(&after_kills), worst(&after_cuts)], expected, "{after_cuts}");
    if expected[0] == "corrupt" {
        let both = "a kill before `sync [dir]/data`, and then in the recovery a kill before `write [dir]/data/a` can leave";
        assert_says(&after_kills, both);
        assert_says(&after_kills, "at fault  truncate (in the recovery) [dir]/data/a\n");
    }
    Ok(())
}

#[harness::e2e]
#[case::none(false, "unfired-fault", "there was no recovery to crash")]
#[case::in_the_checks_own_code(
    true,
    "blind-spot",
    "only the check's commands may change the folder"
)]
async fn the_recovery_must_be_a_command(
    s: Scenario,
    #[case] repairs: bool,
    #[case] reason: &str,
    #[case] said: &str,
) -> Result {
    let test = replacing_two(&s, "open data/lock wc; unlink data/lock")?.crash_recovery();

    let report = test.check(async |_| {
        if repairs {
            let _ = std::fs::remove_file(s.dir().join("data/lock"));
        }
        Ok(s.read("data/a").map(drop)?)
    });

    assert_says(assert_reasons(&report.await, Unproven, &[reason]), said);
    Ok(())
}
