//! Programs on a clock, beside native ones and libfaketime.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use bench::{median, row};
use harness::{Command, Ready, Result, Scenario, Signal};

const ROUNDS: usize = 7;
const HOUR: Duration = Duration::from_secs(3600);
const READS: u32 = 20_000_000;

/// Each way puts the program an hour ahead, except the native one.
#[derive(Clone, Copy)]
enum Way {
    Clock,
    Native,
    Faketime,
}

impl Way {
    fn apply(self, s: &Scenario, command: Command) -> Command {
        match self {
            Self::Clock => command.on_clock(&s.clock()),
            Self::Native => command.off_clock(),
            Self::Faketime => command
                .off_clock()
                .envs([("LD_PRELOAD", "/usr/$LIB/faketime/libfaketime.so.1"), ("FAKETIME", "+1h")]),
        }
    }
}

async fn compile(s: &Scenario, main: &str) -> Result<PathBuf> {
    let headers = "#include <stdio.h>\n#include <time.h>\n#include <unistd.h>\n";
    s.write("main.c", format!("{headers}int main(void) {{ {main} }}"))?;
    s.command("gcc").args(["-O2", "main.c"]).run().await?;
    Ok(s.dir().join("a.out"))
}

#[harness::e2e(requires = "faketime", timeout = "10m")]
async fn reads(s: Scenario) -> Result {
    let reads = format!("for (int n = 0; n < {READS}; n++) clock_gettime(CLOCK_REALTIME, &now);");
    let main = format!(r#"struct timespec now; {reads} printf("%ld", now.tv_sec);"#);
    let (reader, mut times) = (compile(&s, &main).await?, <[Vec<Duration>; 3]>::default());
    s.clock().set(SystemTime::now() + HOUR).await?;
    for _ in 0..ROUNDS {
        for (times, way) in times.iter_mut().zip([Way::Clock, Way::Native, Way::Faketime]) {
            let began = Instant::now();
            let read: u64 = way.apply(&s, s.command(&reader)).run().await?.stdout().parse()?;
            times.push(began.elapsed() / (READS / 1000));
            let is_ahead = read > std::time::UNIX_EPOCH.elapsed()?.as_secs() + 3000;
            assert_eq!(is_ahead, !matches!(way, Way::Native));
        }
    }
    let [ours, native, faketime] = times.map(median);
    row("1,000 reads of the clock", ours, "native", native, "at most 1.5");
    row("the same", ours, "libfaketime", faketime, "");
    Ok(())
}

/// The time of 100,000 writes from 20 clients, or `None` if Redis is not ready within 5 seconds.
async fn writes(s: &Scenario, way: Way) -> Result<Option<Duration>> {
    let port = s.port()?.to_string();
    let redis = s.command("redis-server").args(["--bind", "127.0.0.1", "--port", &port]);
    let redis = way.apply(s, redis.args(["--save", ""]).stop_signal(Signal::Kill));
    let redis = redis.start().await?;
    let is_ready = || Ok(redis.stdout().contains("Ready to accept"));
    let mut time = None;
    if s.within(Duration::from_secs(5)).eventually("it is ready", is_ready).await.is_ok() {
        let began = Instant::now();
        let load = ["-p", &port, "-t", "set", "-n", "100000", "-c", "20", "-r", "10000", "-q"];
        s.command("redis-benchmark").args(load).run().await?;
        time = Some(began.elapsed());
    }
    redis.stop().await?;
    // libfaketime removes these only at an orderly exit.
    for name in ["faketime_shm", "sem.faketime_sem"] {
        _ = std::fs::remove_file(format!("/dev/shm/{name}_{}", redis.pid()));
    }
    Ok(time)
}

#[harness::e2e(requires = "faketime", timeout = "10m")]
async fn redis(s: Scenario) -> Result {
    s.clock().set(SystemTime::now() + HOUR).await?;
    let mut times: [Vec<Duration>; 2] = Default::default();
    for _ in 0..ROUNDS {
        for (times, way) in times.iter_mut().zip([Way::Clock, Way::Native]) {
            times.push(writes(&s, way).await?.ok_or("Redis is not ready")?);
        }
    }
    let [ours, native] = times.map(median);
    let kept = 100.0 * native.div_duration_f64(ours);
    let work = format!("100,000 writes to Redis from 20 clients ({kept:.0}% of the throughput)");
    row(&work, ours, "native", native, "at most 1.43 (70%)");
    match writes(&s, Way::Faketime).await? {
        Some(faketime) => row("the same", ours, "libfaketime", faketime, ""),
        None => println!("| the same | {ours:.2?} | libfaketime: Redis hangs at its start | | |"),
    }
    Ok(())
}

#[harness::e2e(timeout = "10m")]
async fn advance(s: Scenario, #[values("C", "Node")] language: &str) -> Result {
    let ticker = match language {
        "C" => s.command(compile(&s, r#"for (;;) { write(1, ".\n", 2); sleep(1); }"#).await?),
        _ => {
            s.command("node").args(["-e", "console.log('.'); setInterval(console.log, 1000, '.')"])
        }
    };
    let (clock, mut times) = (s.within(HOUR).clock(), Vec::new());
    let ticker = ticker.on_clock(&clock).ready(Ready::line(".")).start().await?;
    for _ in 0..3 {
        let (before, began) = (ticker.stdout().lines().count(), Instant::now());
        clock.advance(HOUR).await?;
        times.push(began.elapsed());
        let ticks = ticker.stdout().lines().count() - before;
        assert!(ticks >= 3570, "{ticks} ticks");
    }
    let time = median(times);
    let speed = HOUR.div_duration_f64(time);
    let work = format!(
        "`advance` by an hour, with a tick each second in {language} ({speed:.0} times as fast)"
    );
    row(&work, time, "the aim of 500 times", HOUR / 500, "at most 1");
    Ok(())
}
