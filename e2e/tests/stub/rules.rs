//! Which rule serves a call, and what fails the test.

use e2e::failure_of;
use harness::{Result, Scenario, Verdict};

use crate::sh;

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_rule_answers_with_output_and_an_exit_code(s: Scenario) -> Result {
    s.stub("git")?.on(["rev-parse", "HEAD"]).stdout("abc123\n");
    s.stub("git")?.on(["push"]).stdout(b"\xff\0").stderr("rejected\n").exit(3);

    assert_eq!(s.command("git").args(["rev-parse", "HEAD"]).run().await?.stdout(), "abc123\n");
    let push = s.command("git").arg("push").output().await?;

    assert_eq!(push.stdout_bytes(), b"\xff\0");
    assert_eq!((push.stderr(), push.status().code()), ("rejected\n", Some(3)));
    Ok(())
}

#[harness::e2e]
async fn the_first_matching_rule_that_is_still_open_serves(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on([""; 0]).stdout("none ");
    git.on(["push"]).times(2).stdout("exact ");
    git.on_match("forced", |call| call.env("FORCE") == Some("1")).stdout("closure ");
    git.on_prefix(["push"]).stdout("prefix ");
    git.on_any().stdout("any ");

    let script = "git; git push x; git push; git push; git push; FORCE=1 git push; git pushed";
    let output = sh(&s, script).run().await?;

    assert_eq!(output.stdout(), "none prefix exact exact prefix closure any ");
    Ok(())
}

#[harness::e2e]
async fn the_last_answer_of_a_sequence_repeats(s: Scenario) -> Result {
    s.stub("probe")?.on_any().stdout("a").exit(1).then().exit(2).then().stdout("c");

    let output = sh(&s, "for i in 1 2 3 4; do probe; echo $?; done").run().await?;

    assert_eq!(output.stdout(), "a1\n2\nc0\nc0\n");
    Ok(())
}

#[harness::e2e]
async fn a_count_holds_under_parallel_calls(s: Scenario) -> Result {
    let lock = s.stub("lock")?;
    lock.on_any().times(3).stdout("won\n");
    lock.on_any().times(17);

    let script = "i=0; while [ $i -lt 20 ]; do lock & i=$((i+1)); done; wait";

    assert_eq!(sh(&s, script).run().await?.stdout(), "won\n".repeat(3));
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn swallowed(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on(["status"]).optional();
    git.on(["push", "origin", "main"]).optional();
    sh(&s, "git push --force origin main || true").run().await?;
    Ok(())
}

#[harness::e2e]
async fn an_unexpected_call_fails_the_test_even_behind_or_true(s: Scenario) -> Result {
    let report = failure_of(&s, "rules::swallowed").await?;

    assert!(report.contains("unexpected call `git push --force origin main`"), "{report}");
    assert!(
        report.contains("nearest   `git push origin main` (e2e/tests/stub/rules.rs:"),
        "{report}"
    );
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_call_past_the_count_is_unexpected(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on(["push"]).times(1);

    let output = sh(&s, "git push; git push").output().await?;
    let report = git.finish().await;

    assert_eq!(output.status().code(), Some(125));
    assert_eq!(output.stderr(), "harness: no rule serves `git push`\n");
    assert_eq!((report.verdict(), report.reasons()), (Verdict::Violated, vec!["unexpected-call"]));
    assert!(report.to_string().contains("used up after 1 call"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn a_stub_with_no_rules_forbids_its_program(s: Scenario) -> Result {
    let (curl, wget) = (s.stub("curl")?, s.stub("wget")?);

    s.command("curl").fails(125).await?;

    let error = curl.finish().await.held().unwrap_err();
    assert!(error.to_string().contains("the stub `curl` has no rules"));
    assert_eq!(wget.finish().await.verdict(), Verdict::Held);
    Ok(())
}

#[harness::e2e]
async fn a_rule_must_be_used_as_declared(s: Scenario) -> Result {
    let [unused, short, lax, idle] =
        ["unused", "short", "lax", "idle"].map(|it| s.stub(it).unwrap());
    unused.on(["a"]);
    unused.on(["b"]);
    short.on_any().times(2);
    lax.on_any().times(2).optional();
    idle.on_any();

    sh(&s, "unused a; short").run().await?;

    assert_eq!(unused.finish().await.reasons(), ["unused-rule"]);
    assert!(short.finish().await.held().unwrap_err().to_string().contains("served 1 call, not 2"));
    assert_eq!(lax.finish().await.verdict(), Verdict::Held);
    assert_eq!(idle.finish().await.reasons(), ["never-called", "unused-rule"]);
    Ok(())
}

#[harness::e2e]
async fn a_matcher_that_panics_is_a_failure(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on_match("first is push", |call| call.args()[0] == "push").optional();

    s.command("git").fails(125).await?;

    assert_eq!(git.finish().await.reasons(), ["handler-failed"]);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn late(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.finish().await.held()?;
    s.command("git").arg("late").output().await?;
    git.on(["later"]);
    Ok(())
}

#[harness::e2e]
async fn what_goes_wrong_after_finish_fails_the_test(s: Scenario) -> Result {
    let report = failure_of(&s, "rules::late").await?;

    assert!(report.contains("unexpected call `git late`"), "{report}");
    assert!(report.contains("the stub `git` has finished"), "{report}");
    Ok(())
}

#[harness::e2e]
fn a_name_must_be_a_plain_file_name(s: Scenario) {
    for name in ["", ".", "..", "/usr/bin/git", "../git", "git/", "a\0b"] {
        let error = s.stub(name).unwrap_err().to_string();
        assert!(error.contains("must be a plain file name"), "{name:?}: {error}");
    }
}

#[harness::e2e]
async fn arguments_written_as_one_string_are_pointed_out(s: Scenario) -> Result {
    let cc = s.stub("cc")?;
    cc.on(["-c src/a.c -o a.o"]);

    sh(&s, "cc -c src/a.c -o a.o").fails(125).await?;

    let report = cc.finish().await;
    assert_eq!(report.reasons(), ["unexpected-call", "unused-rule"]);
    let report = report.to_string();
    assert!(report.contains("split on spaces") && !report.contains(".optional()"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn looking_at_a_clone_takes_the_report(s: Scenario) -> Result {
    let cc = s.stub("cc")?;
    cc.on_any();
    let report = cc.finish().await;

    assert_eq!(report.clone().verdict(), Verdict::Violated);

    drop((report, cc.finish().await));
    Ok(())
}
