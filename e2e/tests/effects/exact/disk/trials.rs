//! Real servers that lose power under load, and a real file system that fills up.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use e2e::sh;
use harness::disk::Disk;
use harness::{Command, Port, Ready, Result, Scenario, Signal};

use super::capacity::{FILLED, FILLING, refusals};

const CUTS: usize = if cfg!(feature = "slow") { 20 } else { 3 };

/// Increments a counter until the connection breaks, and returns the last count that was acknowledged.
fn count_up(port: Port, on_progress: std::sync::mpsc::Sender<()>) -> Result<u64> {
    let (mut stream, mut last) = (BufReader::new(TcpStream::connect(port.addr())?), 0);
    for round in 0.. {
        let mut line = String::new();
        let answered =
            stream.get_mut().write_all(b"INCR n\r\n").and_then(|()| stream.read_line(&mut line));
        let Some(count) = line.strip_suffix("\r\n").filter(|_| answered.is_ok()) else { break };
        last = count.trim_start_matches(':').parse()?;
        if round == 50 {
            on_progress.send(())?;
        }
    }
    Ok(last)
}

#[harness::e2e(requires = "redis-server", timeout = "5m")]
#[case::always("always", false)]
#[case::no("no", true)]
async fn redis(s: Scenario, #[case] policy: &str, #[case] loses: bool) -> Result {
    let (disk, port) = (s.disk("data")?, s.port()?);
    let redis =
        s.command("redis-server").args(["--bind", "127.0.0.1", "--dir", "data", "--save", ""]);
    let redis =
        redis.args(["--port", &port.to_string(), "--appendonly", "yes", "--appendfsync", policy]);
    let mut redis = redis.on_disk(&disk).ready(Ready::line("Ready to accept")).start().await?;
    for _ in 0..CUTS {
        let (progress, has_progressed) = std::sync::mpsc::channel();
        let client =
            std::thread::spawn(move || count_up(port, progress).map_err(|it| it.to_string()));
        has_progressed.recv()?;

        disk.power_cut().await?;

        let acknowledged = client.join().expect("no panic")?;
        redis.restart(Signal::Kill).await?;
        let count = s.command("redis-cli").args(["-p", &port.to_string(), "incrby", "n", "0"]);
        let kept: u64 = count.run().await?.stdout().trim().parse()?;
        assert_eq!(kept < acknowledged, loses, "{kept} are left of {acknowledged}");
    }
    Ok(())
}

/// Cuts the power once `load` has printed a few numbers, and returns the last that it has printed.
async fn cut_under(s: &Scenario, disk: &Disk, load: Command, lines: usize) -> Result<u64> {
    let load = load.start().await?;
    let lines = lines + s.rng().below(lines as u64) as usize;
    s.eventually("the load has got going", || async { Ok(load.stdout().lines().count() >= lines) })
        .await?;
    disk.power_cut().keep_some().await?;
    let output = load.wait().await?;
    output.status();
    Ok(output.stdout().lines().last().ok_or("no line")?.parse()?)
}

#[harness::e2e(requires = "sqlite3", timeout = "5m")]
#[case::journal("DELETE", "EXTRA")]
#[case::wal("WAL", "FULL")]
async fn sqlite(s: Scenario, #[case] journal: &str, #[case] sync: &str) -> Result {
    let disk = s.disk("data")?;
    let sqlite = || s.command("sqlite3").args(["-bail", "data/bank.db"]);
    let tables = "create table a(n); create table log(pad); insert into a values(0)";
    sqlite().arg(format!("pragma journal_mode={journal}; {tables}")).run().await?;
    let transfer = "begin; update a set n=n+1; insert into log values(randomblob(3000)); commit; select n from a;";
    let script = format!(
        "(echo 'pragma synchronous={sync};'; yes '{transfer}') | sqlite3 -bail data/bank.db"
    );
    for _ in 0..2 * CUTS {
        let acknowledged = cut_under(&s, &disk, sh(&s, &script).on_disk(&disk), 5).await?;

        let look =
            "pragma integrity_check; select n - (select count(*) from log) from a; select n from a";
        let output = sqlite().arg(look).on_disk(&disk).run().await?;
        let kept: u64 =
            output.stdout().strip_prefix("ok\n0\n").ok_or("it is corrupt")?.trim().parse()?;
        assert!(kept >= acknowledged, "{kept} are left of {acknowledged}");
    }
    Ok(())
}

#[harness::e2e(requires = "etcd", timeout = "5m")]
async fn etcd(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    let [api, peer] = [s.port()?, s.port()?].map(|port| format!("http://{}", port.addr()));
    let etcd = s.command("etcd").args([
        "--data-dir",
        "data",
        "--heartbeat-interval=10",
        "--election-timeout=50",
    ]);
    let etcd = etcd.args(["--listen-client-urls", &api, "--advertise-client-urls", &api]);
    let etcd = etcd.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
    let etcd = etcd.args(["--initial-cluster", &format!("default={peer}"), "--snapshot-count=10"]);
    let etcd =
        etcd.stop_signal(Signal::Kill).ready(Ready::output("ready to serve client requests"));
    let mut etcd = etcd.on_disk(&disk).start().await?;
    let etcdctl = format!("etcdctl --endpoints {api} --dial-timeout=10s --command-timeout=10s");
    let mut kept = 0;
    for _ in 0..CUTS {
        let script =
            format!("n={kept}; while n=$((n+1)); {etcdctl} put n $n > /dev/null; do echo $n; done");
        // On the disk only so that the cut ends it too.
        let acknowledged = cut_under(&s, &disk, sh(&s, &script).on_disk(&disk), 3).await?;

        etcd.restart(Signal::Kill).await?;
        let output = sh(&s, &format!("{etcdctl} get n --print-value-only")).run().await?;
        kept = output.stdout().trim().parse()?;
        assert!(kept >= acknowledged, "{kept} are left of {acknowledged}");
    }
    Ok(())
}

#[cfg(feature = "slow")]
#[harness::e2e(requires = "postgres", timeout = "10m")]
async fn postgres(s: Scenario) -> Result {
    let (disk, port) = (s.disk("data")?, s.port()?);
    let initdb = s.command("initdb").args(["--auth=trust", "--username=postgres", "data"]);
    initdb.unprivileged().on_disk(&disk).run().await?;
    disk.power_cut().await?;
    let server = s.command("postgres").args(["-D", "data", "-k", "", "-p", &port.to_string()]);
    // With this, it leaves nothing in /dev/shm when it is killed.
    let server = server.args(["-c", "dynamic_shared_memory_type=mmap", "-c", "shared_buffers=1MB"]);
    let server = server.deny_output("PANIC").stop_signal(Signal::Int).unprivileged().on_disk(&disk);
    let mut server = server.ready(Ready::output("ready to accept")).start().await?;
    let psql = format!("psql -XqAt -v ON_ERROR_STOP=1 -h 127.0.0.1 -U postgres -p {port}");
    let sql = async |statement: &str| -> Result<String> {
        Ok(sh(&s, &format!("{psql} -c \"{statement}\"")).run().await?.stdout().trim().into())
    };
    sql("create table a(n int); insert into a values(0); create table log(n int primary key, pad text)").await?;
    let transfer = "with b as (update a set n=n+1 returning n) insert into log select n, repeat(md5(n::text), 50) from b returning n;";
    let script =
        format!("while :; do yes \"{transfer}\" | head -n 40; echo 'checkpoint;'; done | {psql}");
    for _ in 0..CUTS {
        let acknowledged = cut_under(&s, &disk, sh(&s, &script), 60).await?;

        server.restart(Signal::Kill).await?;
        let kept: u64 = sql("select n from a").await?.parse()?;
        assert!(kept >= acknowledged, "{kept} are left of {acknowledged}");
        assert_eq!(sql("select count(pad), max(n) from log").await?, format!("{kept}|{kept}"));
    }
    Ok(())
}

/// It needs root, or user namespaces.
#[harness::e2e(requires = "unshare")]
async fn a_real_file_system_of_that_size_fills_up_alike(s: Scenario) -> Result {
    s.mkdir("small")?;
    let script =
        "mount -t tmpfs -o size=16k,huge=never none small && cd small && \"$@\" && cp -r . ../copy";
    let real = s.command("unshare").args(["--map-root-user", "--mount", "sh", "-c", script, "sh"]);
    let output = real.arg(harness::bin!("calls")).args(FILLING.split("; ")).run().await?;

    assert_eq!(output.stderr(), refusals(FILLING));
    assert_eq!(super::listing(&s.dir().join("copy"))?, FILLED);
    Ok(())
}
