//! Ending large trees.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use bench::{median, row};
use harness::{Process, Ready, Result, Scenario, Signal};

const ROUNDS: usize = 11;

fn script(size: usize) -> String {
    format!(
        "i=1; while [ $i -lt {size} ]; do sleep 300 & i=$((i + 1)); done; sleep 0.3; echo up; wait"
    )
}

async fn tree(s: &Scenario, size: usize) -> Result<Process> {
    let shell = s.command("sh").args(["-c", &script(size)]).stop_signal(Signal::Kill);
    Ok(shell.ready(Ready::line("up")).start().await?)
}

async fn ours(s: &Scenario, size: usize) -> Result<Duration> {
    let tree = tree(s, size).await?;
    let began = Instant::now();
    tree.stop().await?;
    Ok(began.elapsed())
}

#[expect(clippy::zombie_processes, reason = "the whole group is reaped with `waitpid`")]
fn bare(size: usize) -> Duration {
    let mut shell = Command::new("sh");
    let shell =
        shell.args(["-c", &script(size)]).process_group(0).stdout(Stdio::piped()).spawn().unwrap();
    let group = shell.id() as i32;
    BufReader::new(shell.stdout.unwrap()).read_line(&mut String::new()).unwrap();
    let began = Instant::now();
    // SAFETY: neither call is given memory, and the group's leader is our unreaped child.
    unsafe {
        libc::killpg(group, libc::SIGKILL);
        while libc::waitpid(-group, std::ptr::null_mut(), 0) > 0 {}
    }
    began.elapsed()
}

#[harness::e2e(timeout = "10m")]
async fn ending(s: Scenario) -> Result {
    // SAFETY: this `prctl` takes no pointers.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
    // All five take turns, so that a slow moment hits them alike.
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let (thousand, hundred, plain) = (ours(&s, 1000).await?, ours(&s, 100).await?, bare(1000));
        let bystanders = tree(&s, 1000).await?;
        rounds.push([thousand, hundred, plain, ours(&s, 1000).await?, bare(1000)]);
        bystanders.stop().await?;
    }
    let [thousand, hundred, bare, crowded, bare_crowded] =
        std::array::from_fn(|index| median(rounds.iter().map(|round| round[index]).collect()));
    row(
        "ending a tree of 1,000 processes",
        thousand,
        "a bare group kill and reap",
        bare,
        "at most 3",
    );
    row("the same", thousand, "ten trees of 100", hundred * 10, "about 1");
    row("the same, beside 1,000 bystanders", crowded, "alone", thousand, "about 1");
    row(
        "the same, beside 1,000 bystanders",
        crowded,
        "the bare kill beside them",
        bare_crowded,
        "at most 3",
    );
    Ok(())
}
