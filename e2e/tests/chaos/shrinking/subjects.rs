//! Tests under six kinds of harmless fault, which fail if both `salt` and `wound` have come.
//! `$CASE` says how, and each run adds a line to the file `$LOG`.

use std::sync::Mutex;
use std::time::Duration;

use harness::chaos::Chaos;
use harness::{Result, Scenario};

use crate::seeds::subjects::log;

const TICK: Duration = Duration::from_millis(10);

/// The faults that have come so far.
static SEEN: Mutex<Vec<&str>> = Mutex::new(Vec::new());

fn has_seen(fault: &str) -> bool {
    SEEN.lock().unwrap().contains(&fault)
}

fn case() -> String {
    std::env::var("CASE").unwrap_or_default()
}

async fn chaos(s: &Scenario, kinds: &[&'static str]) -> Result<Chaos> {
    let node = s.command("cat").name("a").start().await?;
    let mut chaos = s.chaos([&node]).lasting(TICK..=TICK).calm(TICK..=TICK);
    for &kind in kinds {
        let start = move |_| async move {
            SEEN.lock().unwrap().push(kind);
            Ok(())
        };
        chaos = chaos.fault(kind, start, |_| async { Ok(()) });
    }
    Ok(chaos)
}

const KINDS: [&str; 6] = ["dust", "noise", "rain", "salt", "wind", "wound"];

/// Long enough for one fault of each of so many `kinds`.
async fn endure(chaos: Chaos, kinds: u32) -> Result {
    if case() == "idle" {
        return Ok(chaos.during(TICK * 1000, async { Ok(()) }).await?);
    }
    let workload = async {
        while !chaos.is_over() {
            chaos.note_answer();
            tokio::time::sleep(TICK / 2).await;
        }
        Ok(())
    };
    Ok(chaos.during(TICK * (2 * kinds + 1), workload).await?)
}

async fn judge(s: &Scenario) -> Result {
    log(s.rng().below(u64::MAX))?;
    let run = std::fs::read_to_string(std::env::var("LOG")?)?.lines().count();
    println!("output of run {run}.");
    s.write("run", run.to_string())?;
    let hurts = has_seen("salt") && has_seen("wound");
    let fails = match &*case() {
        "always" => true,
        "once" => run == 1,
        "flaky" => hurts && run % 2 == 0,
        "dies" if hurts => std::process::exit(3),
        "coded" if hurts => return Ok(s.stub("git").map(|git| drop(git.on(["push"]).times(1)))?),
        "hangs" if run == 4 => {
            log("hangs")?;
            std::future::pending().await
        }
        "interrupted" if run == 3 => {
            nix::sys::signal::kill(nix::unistd::getppid(), nix::sys::signal::SIGINT)?;
            std::future::pending().await
        }
        "otherwise" if !has_seen("salt") => Err("it is bland")?,
        "otherwise" if !hurts => std::process::exit(3),
        _ => hurts,
    };
    assert!(!fails, "it hurts in run {run}");
    Ok(())
}

/// `$REPLAY` has lines to run in place of a drawn schedule.
#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn hurts(s: Scenario) -> Result {
    let mut chaos = chaos(&s, &KINDS).await?;
    if let Ok(lines) = std::env::var("REPLAY") {
        chaos = chaos.replay(&Vec::from_iter(lines.lines()));
    }
    endure(chaos, 6).await?;
    judge(&s).await
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn hurts_in_stages(s: Scenario) -> Result {
    for kinds in [["salt", "dust"], ["rain", "wind"], ["wound", "noise"]] {
        endure(chaos(&s, &kinds).await?, 2).await?;
    }
    judge(&s).await
}

#[harness::e2e(seed = 7)]
#[ignore = "fails on purpose; another test runs it"]
#[rustfmt::skip]
async fn has_a_report_pasted_in(s: Scenario) -> Result {
    let chaos = chaos(&s, &KINDS).await?
            .replay(&[
                "at 30ms for 10ms: wound a",
                "at 70ms for 10ms: salt a",
            ])
    ;
    endure(chaos, 6).await?;
    judge(&s).await
}
