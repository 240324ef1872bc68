//! Redis on a disk, and the time of a power cut.

use std::time::{Duration, Instant};

use bench::{median, row};
use harness::{Ready, Result, Scenario};

const ROUNDS: usize = 5;

#[derive(Clone, Copy)]
enum Watcher {
    Disk,
    Journal,
    None,
}

/// The time of 20,000 writes from 20 clients.
async fn writes(s: &Scenario, policy: &str, watcher: Watcher) -> Result<Duration> {
    s.mkdir("data")?;
    let port = s.port()?.to_string();
    let redis = s.command("redis-server").args(["--bind", "127.0.0.1", "--port", &port]);
    let redis = redis.args(["--dir", "data", "--save", "", "--appendonly", "yes"]);
    let mut redis = redis.args(["--appendfsync", policy]).ready(Ready::line("Ready to accept"));
    let (mut disk, mut effects) = (None, None);
    match watcher {
        Watcher::Disk => redis = redis.on_disk(&*disk.insert(s.disk("data")?)),
        Watcher::Journal => redis = redis.observed_by(effects.insert(s.effects())),
        Watcher::None => {}
    }
    let redis = redis.start().await?;

    let began = Instant::now();
    let load = ["-p", &port, "-t", "set", "-n", "20000", "-c", "20", "-r", "10000", "-q"];
    s.command("redis-benchmark").args(load).run().await?;
    let time = began.elapsed();

    redis.stop().await?;
    if let Some(disk) = disk {
        disk.finish().await.held()?;
    }
    if let Some(effects) = effects {
        effects.finish().await.held()?;
    }
    s.remove("data")?;
    Ok(time)
}

#[harness::e2e(timeout = "10m")]
async fn redis(s: Scenario, #[values("always", "everysec")] policy: &str) -> Result {
    let mut times: [Vec<Duration>; 3] = Default::default();
    for _ in 0..ROUNDS {
        for (times, watcher) in
            times.iter_mut().zip([Watcher::Disk, Watcher::Journal, Watcher::None])
        {
            times.push(writes(&s, policy, watcher).await?);
        }
    }
    let [disk, observed, native] = times.map(median);
    let work = format!("20,000 writes to Redis with `appendfsync {policy}`, on a disk");
    row(&work, disk, "observed", observed, "at most 1.25");
    row("the same", disk, "no harness", native, "");
    Ok(())
}

/// The time of a cut that loses one append, beside 100 files of `size` bytes.
async fn cut(s: &Scenario, size: usize) -> Result<Duration> {
    let (disk, mut times) = (s.disk(size.to_string())?, Vec::new());
    for number in 0..100 {
        s.write(disk.path().join(number.to_string()), vec![7; size])?;
    }
    for _ in 0..3 * ROUNDS {
        let writer = s.command("sh").args(["-c", "echo >> 0; echo up; exec cat"]);
        writer.current_dir(disk.path()).on_disk(&disk).ready(Ready::line("up")).start().await?;
        let began = Instant::now();
        disk.power_cut().await?;
        times.push(began.elapsed());
    }
    Ok(median(times))
}

#[harness::e2e(timeout = "10m")]
async fn cuts(s: Scenario) -> Result {
    let (small, large) = (cut(&s, 50_000).await?, cut(&s, 5_000_000).await?);
    row("a power cut beside 100 files of 500 MB in all", large, "of 5 MB", small, "about 1");
    Ok(())
}
