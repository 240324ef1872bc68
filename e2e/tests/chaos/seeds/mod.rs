//! One test with many seeds, judged from outside.

#[cfg(feature = "programs")]
mod nextest;
pub mod subjects;

use std::os::unix::process::ExitStatusExt;

use e2e::{assert_says, inner};
use harness::{Command, Result, Scenario, Signal};

const PLANNED: &str = "follows_the_plan";

fn subject(s: &Scenario, name: &str) -> Command {
    inner(s, &format!("seeds::subjects::{name}")).env("LOG", s.dir().join("log"))
}

fn sweep(s: &Scenario, name: &str, seeds: &str) -> Command {
    subject(s, name).env("HARNESS_SEEDS", seeds)
}

/// The lines that the runs have logged since the last call.
fn take_log(s: &Scenario) -> Result<Vec<String>> {
    let log = s.read("log")?;
    s.remove("log")?;
    Ok(log.lines().map(String::from).collect())
}

fn take_seeds(s: &Scenario) -> Result<Vec<String>> {
    Ok(take_log(s)?.iter().flat_map(|line| line.split(' ').next()).map(String::from).collect())
}

#[harness::e2e]
#[case::a_count("3", ["0", "1", "2"])]
#[case::a_range("10..13", ["10", "11", "12"])]
#[case::with_its_end("10..=12", ["10", "11", "12"])]
async fn each_seed_runs_once_in_a_new_folder(
    s: Scenario,
    #[case] given: &str,
    #[case] seeds: [&str; 3],
) -> Result {
    let output = sweep(&s, PLANNED, given).run().await?;

    assert_eq!(take_seeds(&s)?, seeds);
    assert_says(output.stderr(), "follows_the_plan: 1 of 3 seeds passed");
    assert_says(output.stderr(), "follows_the_plan: 3 of 3 seeds passed");
    Ok(())
}

#[harness::e2e]
async fn the_first_failure_ends_it_and_its_rerun_draws_the_same(s: Scenario) -> Result {
    let output = sweep(&s, PLANNED, "100").env("PLAN", "fail 2, fail 4").fails(101).await?;

    let (log, report) = (take_log(&s)?, output.stdout());
    assert_eq!(log.len(), 3);
    assert_says(output.stderr(), "seed 2 failed, after 2 of 100 had passed");
    assert_says(report, "rerun     HARNESS_SEED=2 cargo test");
    assert!(
        report.contains("output of seed 2.") && !report.contains("output of seed 1."),
        "{report}"
    );
    assert!(!report.contains("SHRINK"), "{report}");
    assert_says(
        s.read(format!("artifacts/chaos/seeds.subjects.{PLANNED}/report.html"))?,
        "HARNESS_SEED=2",
    );

    subject(&s, PLANNED).env("HARNESS_SEED", "2").run().await?;
    assert_eq!(take_log(&s)?, log[2..]);
    Ok(())
}

#[harness::e2e]
async fn each_seed_has_the_whole_deadline(s: Scenario) -> Result {
    sweep(&s, "is_slow", "11").run().await?;

    assert_eq!(take_log(&s)?.len(), 11);
    Ok(())
}

#[harness::e2e]
async fn a_test_that_draws_nothing_runs_once(s: Scenario) -> Result {
    let output = sweep(&s, "draws_nothing", "1000").run().await?;

    assert_eq!(take_log(&s)?, ["once"]);
    assert_says(output.stderr(), "ran once, since it draws nothing from its seed");
    Ok(())
}

#[harness::e2e]
async fn a_bad_setting_fails_every_test(s: Scenario) -> Result {
    let refusal = |seeds| sweep(&s, "draws_nothing", seeds);
    for seeds in ["0", "5..5", "9..3"] {
        assert_says(
            refusal(seeds).fails(101).await?,
            &format!("HARNESS_SEEDS={seeds} gives no seeds"),
        );
    }
    for seeds in ["many", "-1", "3..", "=3", "1,2", "0..=18446744073709551615"] {
        assert_says(refusal(seeds).fails(101).await?, "is neither a count nor a range");
    }
    assert_says(refusal("3").env("HARNESS_SEED", "7").fails(101).await?, "asks for one seed");
    assert_says(refusal("3").env("HARNESS_IN_PROCESS", "1").fails(101).await?, "runs a test once");
    assert_says(
        refusal("").env("HARNESS_SHRINK", "yes").fails(101).await?,
        "HARNESS_SHRINK must be",
    );
    assert!(!s.dir().join("log").exists());
    Ok(())
}

#[harness::e2e]
async fn random_seeds_are_new_each_time(s: Scenario) -> Result {
    for _ in 0..2 {
        sweep(&s, PLANNED, "2").env("HARNESS_SEED", "random").run().await?;
    }

    assert_eq!(std::collections::BTreeSet::from_iter(take_log(&s)?).len(), 4);
    Ok(())
}

#[harness::e2e]
async fn the_option_gives_the_seed_unless_a_variable_does(s: Scenario) -> Result {
    subject(&s, "has_its_own_seed").run().await?;
    sweep(&s, "has_its_own_seed", "7..9").run().await?;

    let log = take_log(&s)?;
    let numbers = Vec::from_iter(log.iter().flat_map(|line| line.rsplit(' ').next()));
    assert!(numbers[0] == numbers[1] && numbers[0] != numbers[2], "{log:?}");
    Ok(())
}

#[harness::e2e]
async fn each_case_has_all_the_seeds(s: Scenario) -> Result {
    let runner = e2e::runner(&s).args(["subjects::has_cases", "--test-threads=1"]);
    runner.env("LOG", s.dir().join("log")).env("HARNESS_SEEDS", "2").run().await?;

    assert_eq!(take_seeds(&s)?, ["a0", "a1", "b0", "b1"]);
    Ok(())
}

#[harness::e2e]
async fn should_panic_holds_for_each_seed(s: Scenario) -> Result {
    let output = sweep(&s, "panics_but_for_2", "5").fails(101).await?;

    assert_says(output.stdout(), "the test did not panic");
    assert_eq!(take_seeds(&s)?, ["0", "1", "2"]);
    Ok(())
}

#[harness::e2e]
async fn it_is_skipped_only_if_every_seed_is(s: Scenario) -> Result {
    let skipping =
        |plan| sweep(&s, PLANNED, "3").env("HARNESS_SKIP_MISSING", "1").env("PLAN", plan);

    let some = skipping("skip 0, skip 2").run().await?;
    assert_says(some.stderr(), "1 of 3 seeds passed, 2 skipped");
    assert!(!some.stderr().contains("SKIPPED"), "{some}");
    assert_says(skipping("skip 0, skip 1, skip 2").run().await?.stderr(), "SKIPPED");
    Ok(())
}

#[harness::e2e]
async fn each_seed_is_compared_with_the_snapshot_and_none_replaces_it(s: Scenario) -> Result {
    let runner = subject(&s, "records_whether_it_is_2").env("INSTA_WORKSPACE_ROOT", s.dir());
    let runner = runner.env("INSTA_UPDATE", "always").env("INSTA_FORCE_PASS", "1");
    runner.clone().run().await?;

    let output = runner.clone().env("HARNESS_SEEDS", "5").fails(101).await?;

    assert_says(output.stderr(), "seed 2 failed");
    assert_says(output.stdout(), "compares each seed with the one stored snapshot");
    runner.env("HARNESS_SEEDS", "2").run().await?;
    Ok(())
}

#[harness::e2e]
async fn a_set_up_runs_once_and_is_the_same_in_a_rerun(s: Scenario) -> Result {
    sweep(&s, "uses_a_set_up", "3").run().await?;
    let log = take_log(&s)?;
    subject(&s, "uses_a_set_up").env("HARNESS_SEED", "2").run().await?;

    assert_eq!(log.len(), 4);
    assert_eq!(take_log(&s)?, [&*log[0], &*log[3]]);
    Ok(())
}

#[harness::e2e]
async fn only_the_last_folder_is_kept(s: Scenario) -> Result {
    let temp = e2e::temp_folder(&s)?;
    sweep(&s, PLANNED, "3").env("HARNESS_KEEP", "1").env("TMPDIR", &temp).run().await?;

    let mut marks = Vec::new();
    for folder in std::fs::read_dir(temp)? {
        marks.extend(std::fs::read_to_string(folder?.path().join("work/mark")));
    }
    assert_eq!(marks, ["2"]);
    Ok(())
}

#[harness::e2e]
async fn ctrl_c_ends_it_and_its_programs(
    s: Scenario,
    #[values(false, true)] as_under_nextest: bool,
) -> Result {
    let mut runner =
        sweep(&s, PLANNED, "100").env("PLAN", "hang 1").env("PID", s.dir().join("pid"));
    if as_under_nextest {
        runner = runner.arg("--nocapture").env("NEXTEST", "1");
    }
    let runner = runner.start().await?;
    let pid = s.eventually("it hangs", || s.read("pid").ok()?.trim().parse::<u32>().ok()).await?;

    runner.signal_group(Signal::Int).await?;

    assert_eq!(runner.wait().await?.status().signal(), Some(Signal::Int.number()));
    s.eventually("its program ends", || !e2e::is_alive(pid)).await?;
    assert_eq!(take_seeds(&s)?, ["0", "1"]);
    Ok(())
}
