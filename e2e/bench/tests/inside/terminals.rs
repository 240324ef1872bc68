//! Starting a terminal, talking to a program in it, and a flood through it.

use std::process::Command;
use std::time::Instant;

use bench::{median, row};
use expectrl::{Expect, Session};
use harness::{Blocking, Result, Scenario};

const PROMPTER: [&str; 2] =
    ["-c", r#"while printf 'ask> '; read word; do echo "got $word."; done"#];

fn through_expectrl() -> Result<expectrl::session::OsSession> {
    let mut shell = Command::new("sh");
    shell.args(PROMPTER);
    let mut session = Session::spawn(shell)?;
    session.expect("ask> ")?;
    Ok(session)
}

#[harness::e2e(timeout = "5m")]
fn starting(s: Scenario) -> Result {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..100 {
        let began = Instant::now();
        let terminal = s.command("sh").args(PROMPTER).terminal().start().blocking()?;
        terminal.expect("ask> ").blocking()?;
        ours.push(began.elapsed());
        terminal.process().stop().blocking()?;
        let began = Instant::now();
        let _session = through_expectrl()?;
        theirs.push(began.elapsed());
    }
    row(
        "starting a terminal, up to a shell's prompt",
        median(ours),
        "expectrl",
        median(theirs),
        "",
    );
    Ok(())
}

#[harness::e2e(timeout = "5m")]
fn round_trips(s: Scenario) -> Result {
    let terminal = s.command("sh").args(PROMPTER).terminal().start().blocking()?;
    terminal.expect("ask> ").blocking()?;
    let mut session = through_expectrl()?;
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..15 {
        let began = Instant::now();
        for word in 0..200 {
            terminal.send_text(&format!("{word}\n")).blocking()?;
            terminal.expect(format!("got {word}.\r\nask> ")).blocking()?;
        }
        ours.push(began.elapsed() / 200);
        let began = Instant::now();
        for word in 0..200 {
            session.send(format!("{word}\n"))?;
            session.expect(format!("got {word}.\r\nask> "))?;
        }
        theirs.push(began.elapsed() / 200);
    }
    row("an answer and the next prompt", median(ours), "expectrl", median(theirs), "at most 1");
    Ok(())
}

#[harness::e2e(timeout = "5m")]
async fn a_flood(s: Scenario) -> Result {
    let script = "yes $(printf %079d) | head -c 104857600; echo the end; read key";
    let began = Instant::now();
    let flood = s.command("sh").args(["-c", script]).timeout(std::time::Duration::from_secs(300));
    let terminal = flood.terminal().start().await?;
    terminal.expect("the end").await?;
    let (time, peak) = (began.elapsed(), fixtures::peak_memory() >> 20);
    assert!(terminal.screen().ends_with("0\nthe end"));
    println!(
        "| 100 MiB through a terminal (peak memory {peak} MiB) | {time:.2?} | | | bounded memory |"
    );
    Ok(())
}
