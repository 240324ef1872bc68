//! Finding the faults that a failure needs, judged from outside.

mod subjects;

use e2e::{assert_says, inner};
use harness::{Command, Output, Result, Scenario, Signal};

const FILES: &str = "artifacts/chaos/shrinking.subjects.hurts";

fn subject(s: &Scenario, name: &str) -> Command {
    inner(s, &format!("shrinking::subjects::{name}")).env("LOG", s.dir().join("log"))
}

fn shrinking(s: &Scenario, case: &str) -> Command {
    subject(s, "hurts").env("CASE", case).env("HARNESS_SEED", "7").env("HARNESS_SHRINK", "1")
}

fn runs(s: &Scenario) -> Result<usize> {
    Ok(s.read("log")?.lines().count())
}

/// The lines within each `.replay(&[..])` of a report.
fn replays(output: &Output) -> Vec<Vec<String>> {
    let lines = |rest: &str| {
        let list = rest.split("])").next().unwrap_or_default().trim().trim_end_matches(',');
        serde_json::from_str(&format!("[{list}]")).expect("a list of strings")
    };
    output.stdout().split(".replay(&[").skip(1).map(lines).collect()
}

/// The kinds of their faults, sorted within each.
fn kinds(output: &Output) -> Vec<String> {
    let kinds = |lines: Vec<String>| {
        let mut kinds = Vec::from_iter(lines.iter().flat_map(|line| line.rsplit(' ').nth(1)));
        kinds.sort();
        kinds.join(" ")
    };
    replays(output).into_iter().map(kinds).collect()
}

#[harness::e2e]
async fn an_ordinary_failure_only_gives_the_command(s: Scenario) -> Result {
    let plain = subject(&s, "hurts").env("HARNESS_SEED", "7");
    let unwilling = subject(&s, "hurts").env("HARNESS_SEEDS", "7..9").env("HARNESS_SHRINK", "0");

    for runner in [plain, unwilling] {
        let command = "shrink    HARNESS_SHRINK=1 HARNESS_SEED=7 cargo test -p e2e --test chaos";
        assert_says(runner.fails(101).await?.stdout(), command);
    }
    assert_eq!(runs(&s)?, 2);
    Ok(())
}

#[harness::e2e]
async fn a_sweep_shrinks_its_failure_to_what_replays_it(s: Scenario) -> Result {
    let output = subject(&s, "hurts").env("HARNESS_SEEDS", "7..99").fails(101).await?;

    let (report, log) = (output.stdout(), s.read("log")?);
    assert_eq!(kinds(&output), ["salt wound"], "{output}");
    assert_says(report, "shrunk    to 2 of 6 faults\n            that failed again in 5 of 5 runs");
    assert_says(report, "`seed = 7`");
    assert!(log.lines().all(|number| log.starts_with(number)), "the seed has changed:\n{log}");

    // All else is of the first run.
    assert_says(report, "it hurts in run 1\n");
    assert_eq!(report.matches("output of run").count(), 1, "{report}");
    assert_says(s.read(format!("{FILES}/report.html"))?, "output of run 1.");
    assert_says(s.read(format!("{FILES}/evidence.json"))?, "it hurts in run 1\"");
    assert_eq!(s.read(format!("{FILES}/work/run"))?, "1");
    assert!(s.dir().join(FILES).join("shrunk/report.html").exists());
    assert!(!s.dir().join(FILES).join("rerun").exists());

    let lines = replays(&output).concat();
    let replay = |lines: &str| subject(&s, "hurts").env("REPLAY", lines);
    assert_says(replay(&lines.join("\n")).fails(101).await?, "it hurts");
    for line in &lines {
        replay(line).run().await?;
    }
    Ok(())
}

#[harness::e2e]
async fn other_failures_do_not_count_and_the_result_is_rust(s: Scenario) -> Result {
    let lines = "at 0.01s for 0.01s: rain a\nat 0.03s for 0.01s: wound a\n\
        at 0.05s for 0.01s: dust a\nat 0.07s for 0.01s: salt a";
    let output = shrinking(&s, "otherwise").env("REPLAY", lines).fails(101).await?;

    let report = output.stdout();
    let code = &report[report.find(".replay(&[").ok_or(report)?..];
    let code = &code[..code.find("])").ok_or(report)?];
    assert_says(include_str!("subjects.rs"), code);
    assert_says(subject(&s, "has_a_report_pasted_in").fails(101).await?, "it hurts");
    assert_eq!(s.read("log")?.lines().next(), s.read("log")?.lines().last());
    Ok(())
}

#[harness::e2e]
async fn a_flaky_failure_is_provoked_shrunk_and_counted(s: Scenario) -> Result {
    let output = shrinking(&s, "flaky").fails(101).await?;

    assert_says(output.stderr(), "seed 7 has passed 1 of 5 runs");
    assert_eq!(kinds(&output), ["salt wound"], "{output}");
    let says = |count| output.stdout().contains(&format!("failed again in {count} of 5 runs"));
    assert!(says(2) || says(3), "{output}");
    Ok(())
}

#[harness::e2e]
async fn a_failure_that_needs_no_fault_says_so(s: Scenario) -> Result {
    let output = shrinking(&s, "always").fails(101).await?;

    assert_says(output.stdout(), "fails in the same way with no faults at all");
    assert_eq!((replays(&output).len(), runs(&s)?), (0, 7));
    Ok(())
}

#[harness::e2e]
async fn the_test_fails_though_every_rerun_passes(s: Scenario) -> Result {
    let output = shrinking(&s, "once").fails(101).await?;

    assert_says(output.stdout(), "no rerun of its 6 faults failed in the same way");
    assert_says(output.stdout(), "0 of 10 runs");
    Ok(())
}

#[harness::e2e]
#[case::a_body_that_dies("dies", "exited with code 3")]
#[case::a_reason_code("coded", "git")]
async fn more_than_an_assertion_is_shrunk(
    s: Scenario,
    #[case] case: &str,
    #[case] cause: &str,
) -> Result {
    let output = shrinking(&s, case).fails(101).await?;

    assert_says(output.stdout(), cause);
    assert_eq!(kinds(&output), ["salt wound"], "{output}");
    Ok(())
}

#[harness::e2e]
async fn several_schedules_are_shrunk_together(s: Scenario) -> Result {
    let output = subject(&s, "hurts_in_stages").env("HARNESS_SHRINK", "1").fails(101).await?;

    assert_eq!(kinds(&output), ["salt", "", "wound"], "{output}");
    Ok(())
}

#[harness::e2e]
async fn a_schedule_that_was_not_finished_is_not_shrunk(s: Scenario) -> Result {
    let output = shrinking(&s, "idle").fails(101).await?;

    assert_says(output.stdout(), "the workload ended after");
    assert!(!output.to_string().contains("shrunk"), "{output}");
    assert!(!output.stderr().contains("the workload ended"), "{output}");
    Ok(())
}

#[harness::e2e]
#[case::out_of_time("", "100ms", "time ran out")]
#[case::its_warden_is_interrupted("interrupted", "1", "the last was interrupted")]
async fn it_stops_early_and_says_why(
    s: Scenario,
    #[case] case: &str,
    #[case] limit: &str,
    #[case] why: &str,
) -> Result {
    let output = shrinking(&s, case).env("HARNESS_SHRINK", limit).fails(101).await?;

    assert_says(output.stdout(), why);
    assert!(runs(&s)? <= 3);
    Ok(())
}

#[harness::e2e]
async fn ctrl_c_loses_neither_the_report_nor_the_smallest_so_far(s: Scenario) -> Result {
    let runner = shrinking(&s, "hangs").start().await?;
    s.eventually("a rerun hangs", || s.read("log").is_ok_and(|log| log.contains("hangs"))).await?;

    runner.signal_group(Signal::Int).await?;

    let output = runner.wait().await?;
    assert!(!output.status().success());
    assert_says(output.stderr(), "it hurts in run 1\n");
    assert_says(output.stderr(), "HARNESS_SEED=7 cargo test");
    assert_says(s.read(format!("{FILES}/shrunk/replay.txt"))?, "salt a");
    Ok(())
}
