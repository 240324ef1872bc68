//! Tests for the others to run with many seeds. Each run adds a line to the file `$LOG`.

use std::fs::File;
use std::io::Write;

use harness::{Result, Scenario};

pub fn log(line: impl std::fmt::Display) -> Result {
    let mut file = File::options().create(true).append(true).open(std::env::var("LOG")?)?;
    Ok(file.write_all(format!("{line}\n").as_bytes())?)
}

/// Logs the seed and a number from it.
fn draw(s: &Scenario) -> Result<String> {
    let seed = std::env::var("HARNESS_SEED").unwrap_or_default();
    log(format!("{seed} {}", s.rng().below(u64::MAX)))?;
    Ok(seed)
}

/// `$PLAN` says what goes wrong for which seed, as in `fail 3, skip 4`.
#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn follows_the_plan(s: Scenario) -> Result {
    let seed = draw(&s)?;
    println!("output of seed {seed}.");
    assert!(!s.dir().join("mark").exists());
    s.write("mark", &seed)?;
    let plan = std::env::var("PLAN").unwrap_or_default();
    match plan.split(", ").find_map(|step| step.strip_suffix(&format!(" {seed}"))) {
        Some("fail") => Err("as planned")?,
        Some("skip") => s.skip("as planned"),
        Some("hang") => Ok(e2e::sh(&s, "echo $$ > \"$1\"; exec sleep 600")
            .arg(std::env::var("PID")?)
            .run()
            .await
            .map(drop)?),
        _ => Ok(()),
    }
}

#[harness::e2e(timeout = "4s")]
#[ignore = "needs variables; another test runs it"]
fn is_slow(s: Scenario) -> Result {
    draw(&s)?;
    std::thread::sleep(std::time::Duration::from_millis(400));
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
fn draws_nothing() -> Result {
    log("once")
}

#[test]
#[ignore = "needs variables; another test runs it"]
fn is_plain() {
    log("plain").unwrap();
}

#[harness::e2e(seed = 7)]
#[ignore = "needs variables; another test runs it"]
fn has_its_own_seed(s: Scenario) -> Result {
    draw(&s).map(drop)
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
fn has_cases(s: Scenario, #[values("a", "b")] case: &str) -> Result {
    log(format!("{case}{} {}", std::env::var("HARNESS_SEED")?, s.rng().below(2)))
}

#[harness::e2e]
#[should_panic(expected = "not 2")]
#[ignore = "needs variables; another test runs it"]
fn panics_but_for_2(s: Scenario) {
    assert!(draw(&s).unwrap() == "2", "not 2");
}

#[harness::e2e(snapshot)]
#[ignore = "needs variables; another test runs it"]
fn records_whether_it_is_2(s: Scenario) -> Result {
    s.record("is 2", draw(&s)? == "2");
    Ok(())
}

#[harness::shared]
async fn number(s: Scenario) -> Result<u64> {
    let number = s.rng().below(u64::MAX);
    log(format!("set-up {number}"))?;
    Ok(number)
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn uses_a_set_up(s: Scenario) -> Result {
    number(&s).await?;
    draw(&s).map(drop)
}
