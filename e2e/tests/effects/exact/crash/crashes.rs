//! A program that crashes in a crash test is neither a refusal nor a pass.

use e2e::{assert_says, sh};
use harness::{Command, Report, Result, Scenario};

const CRASH: &str = "ulimit -c 0; kill -SEGV $$";

/// A sweep in which a program crashes at the place that `case` names.
async fn sweep(s: &Scenario, case: &str, declare: fn(Command) -> Command) -> Result<Report> {
    s.write("data/file", "old")?;
    let save = match case {
        "on a disk error" => format!("mkdir data/a data/b || {{ {CRASH}; }}"),
        "under a script" => format!("mkdir data/a data/b || sh -c '{CRASH}'; true"),
        "on a sound disk" => format!("mkdir data/a data/b; sh -c '{CRASH}'; true"),
        _ => "mkdir data/a data/b".into(),
    };
    let recover = match case {
        "in the check" => format!("[ -d data/a ] || {{ {CRASH}; }}"),
        _ => "true".into(),
    };
    let test = s.crash_test("data", declare(sh(s, &save))).disk_errors().allow_ruin();
    let report = test.check(async |state| {
        let recovery = declare(sh(s, &recover)).output().await?;
        assert!(recovery.status().success() || !state.exited() || case != "in the check");
        Ok(())
    });
    Ok(report.await)
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn reads_its_report(s: Scenario) -> Result {
    let report = sweep(&s, &std::env::var("CASE")?, |command| command).await?;
    println!("{:?} {report}", report.reasons());
    Ok(())
}

#[harness::e2e]
#[case("on a disk error", "crashed, with a full disk (ENOSPC) at `create [dir]/data/a`")]
#[case("under a script", "`sh` > `sh` was killed by SIGSEGV")]
#[case("on a sound disk", r#"["crashed"]"#)]
#[case("in the check", "a kill before `create [dir]/data/a` can leave [dir]/data corrupt")]
async fn it_fails_even_a_test_that_reads_the_report(
    s: Scenario,
    #[case] case: &str,
    #[case] said: &str,
) -> Result {
    let inner = e2e::inner(&s, "exact::crash::crashes::reads_its_report").env("CASE", case);
    let output = inner.fails(101).await?;

    for part in [said, "SIGSEGV", "`may_crash()`"] {
        assert_says(output.stdout(), part);
    }
    Ok(())
}

#[harness::e2e]
async fn unless_it_may_crash(
    s: Scenario,
    #[values("on a disk error", "under a script", "on a sound disk", "in the check")] case: &str,
) -> Result {
    Ok(sweep(&s, case, Command::may_crash).await?.held()?)
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn a_workload_ignores_a_crash(s: Scenario) -> Result {
    let script = std::env::var("SCRIPT")?;
    let test = s.crash_test_with("data", async |promises| {
        sh(&s, &script).output().await?.status();
        promises.note("done");
        Ok(())
    });
    let report = test.disk_errors().allow_ruin().check(async |state| {
        state.promises();
        Ok(())
    });
    println!("{:?}", report.await.reasons());
    Ok(())
}

#[harness::e2e]
#[case::the_program(format!("mkdir data || {{ {CRASH}; }}"))]
#[case::its_child(format!("mkdir data || sh -c '{CRASH}'; true"))]
async fn a_workload_may_fail_on_a_disk_error_but_not_crash(
    s: Scenario,
    #[case] script: String,
) -> Result {
    let inner = e2e::inner(&s, "exact::crash::crashes::a_workload_ignores_a_crash");
    let output = inner.env("SCRIPT", script).fails(101).await?;
    assert_says(output.stdout(), r#"["crashed"]"#);
    assert_says(output.stdout(), "SIGSEGV");
    Ok(())
}
