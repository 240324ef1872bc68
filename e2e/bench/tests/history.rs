//! Recording and checking a long history.

use std::time::{Duration, Instant};

use bench::{median, row};
use harness::history::{History, Pending, Register};
use harness::rng::SeededRng;
use harness::{Result, Scenario, Value};

const OPERATIONS: u64 = 100_000;
const CLIENTS: usize = 10;

enum Client {
    Idle,
    /// A read, a write or a swap of this key, from one value to another.
    Sent(Pending, u64, usize, Option<u64>, u64),
    Served(Pending, Value),
}

/// Each turn takes one client a stage further, so about two thirds of them are under way at any time.
fn simulate(history: &History<Register>, rng: &mut SeededRng, keys: usize) {
    let (mut store, mut begun) = (vec![None; keys], 0);
    let mut clients = [const { Client::Idle }; CLIENTS];
    while begun < OPERATIONS {
        let id = rng.below(CLIENTS as u64) as usize;
        clients[id] = match std::mem::replace(&mut clients[id], Client::Idle) {
            Client::Idle => {
                let (kind, key) = (rng.below(4), rng.below(keys as u64) as usize);
                begun += 1;
                let operation = match kind {
                    0 => Register::write(key, begun),
                    1 => Register::swap(key, store[key], begun),
                    _ => Register::read(key),
                };
                Client::Sent(history.begin(id, operation), kind, key, store[key], begun)
            }
            Client::Sent(..) | Client::Served(..) if rng.chance(0.025) => Client::Idle,
            Client::Sent(pending, kind, key, old, new) => {
                let result = [Value::Null, (store[key] == old).into()].get(kind as usize).cloned();
                let result = result.unwrap_or(store[key].into());
                if kind == 0 || result == true {
                    store[key] = Some(new);
                }
                Client::Served(pending, result)
            }
            Client::Served(pending, result) => {
                pending.ok(result);
                Client::Idle
            }
        };
    }
}

/// Each round is a test of its own, since a history is kept until its test ends.
async fn measure(s: &Scenario, keys: usize, aim: &str) -> Result {
    let (mut times, mut peak) = (Vec::new(), 0);
    for _ in 0..5 {
        let round = s.command(std::env::current_exe()?).env("KEYS", keys.to_string());
        let output = round.args(["--ignored", "--nocapture", "round"]).run().await?;
        let figures = output.stdout().lines().find_map(|line| line.split_once("figures "));
        let (micros, bytes) = figures.and_then(|it| it.1.split_once(' ')).ok_or("no figures")?;
        times.push(Duration::from_micros(micros.parse()?));
        peak = peak.max(bytes.parse::<u64>()? >> 20);
    }
    let keys = if keys == 1 { "one key".into() } else { format!("{keys} keys") };
    let work = format!("100,000 operations of 10 clients on {keys} (peak memory {peak} MiB)");
    row(&work, median(times), "the aim", Duration::from_secs(5), aim);
    Ok(())
}

#[harness::e2e(timeout = "10m")]
async fn histories(s: Scenario) -> Result {
    measure(&s, 100, "at most 1, under 256 MiB").await?;
    measure(&s, 1, "").await
}

#[harness::e2e]
#[ignore = "`histories` runs it"]
async fn round(s: Scenario) -> Result {
    let (history, began) = (s.history(Register), Instant::now());
    simulate(&history, &mut s.rng(), std::env::var("KEYS")?.parse()?);
    history.finish().await.held()?;
    println!("figures {} {}", began.elapsed().as_micros(), fixtures::peak_memory());
    Ok(())
}
