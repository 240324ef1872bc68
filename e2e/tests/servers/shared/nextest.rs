//! The end of a nextest run, whose part a shell of that name plays.

use e2e::assert_says;
use harness::{Output, Result, Scenario};

use super::{BAD_SHUTDOWN, assert_runs, server};
use crate::told;

/// Runs `script`, in which `t NAME` runs one of the tests below as nextest does.
async fn nextest(s: &Scenario, case: &str, threads: u8, script: &str) -> Result<Output> {
    let nextest = s.dir().join("cargo-nextest");
    std::os::unix::fs::symlink("/bin/sh", &nextest)?;
    let run = r#"NEXTEST_TEST_NAME=$1 "$0" --exact $1 --ignored >&2; echo $?"#;
    let define = format!("t() {{ set -- shared::nextest::$1; {run}; }};");
    let script = format!("{define} {script}");
    let runner = told(s, e2e::inner_under(s, s.command(nextest).args(["-c", &script]), ""), case);
    let runner = runner
        .env("SCRIPT", define)
        .env("NEXTEST_RUN_ID", "1")
        .env("NEXTEST_TEST_THREADS", threads.to_string());
    Ok(runner.start().await?.wait().await?)
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn uses(s: Scenario) -> Result {
    Ok(server(&s).await.map(drop)?)
}

#[test]
#[ignore = "another test runs it"]
fn plain() {}

#[harness::e2e]
#[case::well("", "0\n0\n")]
#[case::badly(BAD_SHUTDOWN, "101\n101\n")]
async fn the_last_test_and_its_retry_answer_for_the_teardown(
    s: Scenario,
    #[case] case: &str,
    #[case] codes: &str,
) -> Result {
    let output = nextest(&s, case, 2, "t uses; t uses").await?;

    assert_eq!(output.stdout(), codes, "{output}");
    assert_eq!(output.stderr().contains("PANIC: cannot flush"), !case.is_empty());
    // One that has ended well starts again for a test that comes after all.
    assert_runs(&s, if case.is_empty() { 2 } else { 1 })
}

#[harness::e2e]
async fn with_one_thread_the_last_is_known_by_its_name(s: Scenario) -> Result {
    let last = r#"set -- $("$0" --list --format terse | sort | sed -n '$s/: test//p')
        NEXTEST_TEST_NAME=$1 "$0" --exact $1 --list >&2; echo $?"#;

    let output = nextest(&s, BAD_SHUTDOWN, 1, &format!("t uses; t plain; t uses; {last}")).await?;

    assert_eq!(output.stdout(), "0\n0\n0\n101\n", "{output}");
    assert_says(output.stderr(), "because it was the last");
    assert_runs(&s, 1)
}

#[harness::e2e]
async fn a_filter_by_name_leaves_the_later_tests_out(s: Scenario) -> Result {
    let again =
        r#"exec ./cargo-nextest -c "$SCRIPT t uses" "$0" run -j 1 --no-capture nextest::uses"#;

    assert_eq!(nextest(&s, BAD_SHUTDOWN, 1, again).await?.stdout(), "101\n");
    Ok(())
}
