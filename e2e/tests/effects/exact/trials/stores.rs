//! Real servers and stores, driven by workloads in Rust.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use harness::{Command, Port, Ready, Result, Scenario};

fn redis(s: &Scenario, port: Port, fsync: &str) -> Command {
    let server =
        s.command("redis-server").args(["--port", &port.to_string(), "--bind", "127.0.0.1"]);
    let server =
        server.args(["--dir", "data", "--save", "", "--appendonly", "yes", "--appendfsync", fsync]);
    server.ready(Ready::line("Ready to accept")).ready(Ready::port(port))
}

/// The first line of the reply.
fn ask_redis(port: Port, request: &str) -> Result<String> {
    let (mut server, mut reply) = (TcpStream::connect(format!("127.0.0.1:{port}"))?, String::new());
    server.write_all(format!("{request}\r\n").as_bytes())?;
    BufReader::new(server).read_line(&mut reply)?;
    Ok(reply.trim_end().into())
}

#[harness::e2e(requires = "redis-server", timeout = "5m")]
#[case::always("always", &[])]
#[case::no("no", &["corrupt", "lost"])]
async fn redis_under_power_loss(
    s: Scenario,
    #[case] fsync: &str,
    #[case] expected: &[&str],
) -> Result {
    let (port, _) = (s.port()?, s.mkdir("data")?);

    let test = s.crash_test_with("data", async |promises| {
        let _server = redis(&s, port, fsync).start().await?;
        for key in ["a", "b", "c"] {
            assert_eq!(ask_redis(port, &format!("SET {key} 1"))?, "+OK");
            promises.note(key);
        }
        Ok(())
    });
    let report = test.power_loss().check(async |state| {
        let _server = redis(&s, port, fsync).start().await?;
        for key in state.promises() {
            assert_eq!(ask_redis(port, &format!("EXISTS {key}"))?, ":1", "{key} is gone");
        }
        Ok(())
    });

    let report = report.await;
    assert_eq!(report.reasons(), expected, "{report}");
    Ok(())
}

#[harness::e2e(requires = "sqlite3")]
async fn sqlites_file_alone_is_a_blind_spot(s: Scenario) -> Result {
    let sqlite = |sql: &str| s.command("sqlite3").args(["-bail", "db", sql]);
    sqlite(
        "create table a(n); create table b(n); insert into a values(1); insert into b values(0)",
    )
    .run()
    .await?;
    let transfer = sqlite("begin; update a set n=0; update b set n=1; commit");

    let report = s.crash_test("db", transfer).check(async |_| {
        assert_eq!(sqlite("select a.n + b.n from a, b").run().await?.stdout(), "1\n");
        Ok(())
    });

    let report = report.await;
    assert_eq!(report.reasons(), ["blind-spot"]);
    e2e::assert_says(report, "also kept [dir]/db-journal");
    Ok(())
}

/// Puts each key of its input, or with no input only lists the keys. The map is a sparse file of 1 GiB.
const LMDB: &str = "
import lmdb, sys
env = lmdb.open('data', map_size=1 << 30, writemap=sys.argv[1] == 'map')
for line in sys.stdin:
    with env.begin(write=True) as transaction:
        transaction.put(line.strip().encode(), b'v' * 100)
    print('put', line.strip(), flush=True)
with env.begin() as transaction:
    for key, value in transaction.cursor():
        print(key.decode(), value == b'v' * 100)
";

#[harness::e2e(requires = "/usr/bin/python3", timeout = "5m")]
#[case::with_writes("writes")]
#[cfg_attr(feature = "slow", case::with_stores("map"))]
async fn lmdb(s: Scenario, #[case] mode: &str) -> Result {
    let lmdb = |mode| s.command("/usr/bin/python3").args(["-c", LMDB, mode]);
    lmdb("map").stdin("first\n").run().await?;
    assert_eq!(s.dir().join("data/data.mdb").metadata()?.len(), 1 << 30);

    let test = s.crash_test_with("data", async |promises| {
        let store = lmdb(mode).start().await?;
        for key in ["a", "b"] {
            store.write_stdin(format!("{key}\n")).await?;
            store.expect(format!("put {key}")).await?;
            promises.note(key);
        }
        Ok(())
    });
    let report = test.power_loss().check(async |state| {
        let keys = lmdb("writes").run().await?;
        for key in state.promises().iter().map(String::as_str).chain(["first"]) {
            assert!(keys.stdout().contains(&format!("{key} True")), "{key} is gone");
        }
        Ok(())
    });

    Ok(report.await.held()?)
}

#[cfg(feature = "slow")]
#[harness::e2e(requires = ["initdb", "postgres", "psql"], timeout = "60m")]
async fn postgres(s: Scenario) -> Result {
    let port = s.port()?.to_string();
    let initdb = s.command("initdb").args(["--no-sync", "--auth=trust", "--username=postgres"]);
    initdb.args(["--wal-segsize=1", "data"]).unprivileged().run().await?;
    // With these, it leaves nothing in /dev/shm when it is killed.
    let settings = ["-c", "dynamic_shared_memory_type=mmap", "-c", "shared_buffers=1MB"];
    let server = s.command("postgres").args(["-D", "data", "-k", "", "-p", &port]).args(settings);
    let server = server.unprivileged().stop_signal(harness::Signal::Int);
    let server = server.ready(Ready::output("ready to accept"));
    let psql =
        s.command("psql").args(["-XqAt", "-h", "127.0.0.1", "-U", "postgres", "-p", &port, "-c"]);
    let first = server.clone().start().await?;
    psql.clone().arg("create table t(n int primary key)").run().await?;
    first.stop().await?;

    let test = s.crash_test_with("data", async |promises| {
        let server = server.clone().start().await?;
        for number in 1..=3 {
            psql.clone().arg(format!("insert into t values({number})")).run().await?;
            promises.note(number);
        }
        server.stop().await?;
        Ok(())
    });
    let report = test.power_loss().check(async |state| {
        // Its old PID may be another process's by now.
        let _ = std::fs::remove_file(s.dir().join("data/postmaster.pid"));
        let server = server.clone().arg("-F").start().await?;
        let rows = psql.clone().arg("select n from t").run().await?;
        server.stop().await?;
        assert!(state.promises().iter().all(|n| rows.stdout().lines().any(|row| row == n)));
        Ok(())
    });

    Ok(report.await.held()?)
}
