//! Real programs on a clock. Each test shows that nothing has fired a minute early, and then that it fires.

use std::time::Duration;

use e2e::{assert_says, postgres};
use harness::{Command, Ready, Result, Scenario, Signal};

const MINUTE: Duration = Duration::from_secs(60);

/// `program` prints `ready`, and then each of the `names` as its wait of an hour ends.
async fn waits_an_hour(s: &Scenario, program: Command, names: &[&str]) -> Result {
    let clock = s.clock();
    let process = program.on_clock(&clock).ready(Ready::line("ready")).start().await?;

    clock.jump(59 * MINUTE).await?;
    assert_eq!(process.stdout(), "ready\n");
    clock.jump(MINUTE).await?;

    let printed = process.stdout();
    let mut ended = Vec::from_iter(printed.lines().skip(1));
    ended.sort();
    assert_eq!(ended, names);
    assert!(process.wait().await?.status().success());
    Ok(())
}

#[harness::e2e]
#[case::std("std", &["channel", "condvar", "park", "sleep"])]
#[case::tokio("tokio", &["interval", "sleep", "timeout"])]
async fn rust(s: Scenario, #[case] library: &str, #[case] names: &[&str]) -> Result {
    waits_an_hour(&s, s.command(harness::bin!("waiter")).arg(library), names).await
}

#[harness::e2e(requires = "gcc")]
async fn static_c(s: Scenario) -> Result {
    s.write("waits.c", include_str!("programs/waits.c"))?;
    s.command("gcc").args(["-static", "-pthread", "-o", "waits", "waits.c"]).run().await?;
    waits_an_hour(&s, s.command(s.dir().join("waits")), &["poll", "semaphore", "sleep"]).await
}

#[harness::e2e(requires = "python3")]
async fn python(s: Scenario) -> Result {
    let python = s.command("python3").args(["-c", include_str!("programs/waits.py")]);
    waits_an_hour(&s, python, &["alarm", "asyncio", "event", "sleep", "socket"]).await
}

#[harness::e2e(requires = "node")]
async fn node(s: Scenario) -> Result {
    s.write("waits.cjs", include_str!("programs/waits.cjs"))?;
    waits_an_hour(&s, s.command("node").arg("waits.cjs"), &["atomics", "interval", "timeout"]).await
}

#[harness::e2e(requires = ["java", "javac"], timeout = "3m")]
async fn java(s: Scenario) -> Result {
    s.write("Waits.java", include_str!("programs/Waits.java"))?;
    // With these it starts sooner, and leaves nothing in /tmp.
    let java =
        s.command("java").args(["-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "Waits.java"]);
    waits_an_hour(&s.within(2 * MINUTE), java, &["accept", "date", "latch", "sleep"]).await
}

#[harness::e2e(requires = ["redis-server", "redis-cli"])]
async fn a_key_of_redis_expires(s: Scenario) -> Result {
    let (clock, port) = (s.clock(), s.port()?);
    let redis = s.command("redis-server").args(["--bind", "127.0.0.1", "--save", ""]);
    let redis = redis.args(["--port", &port.to_string()]).ready(Ready::port(port));
    redis.on_clock(&clock).start().await?;
    let ask = async |words: &str| -> Result<String> {
        let client = s.command("redis-cli").args(["-p", &port.to_string()]);
        Ok(client.args(words.split(' ')).run().await?.stdout().trim().into())
    };
    ask("set session ann ex 3600").await?;

    clock.jump(59 * MINUTE).await?;
    assert_eq!(ask("get session").await?, "ann");
    assert!((1..=60).contains(&ask("ttl session").await?.parse::<i32>()?));
    clock.jump(MINUTE).await?;

    assert_eq!(ask("get session").await?, "");
    Ok(())
}

#[harness::e2e(requires = ["etcd", "etcdctl"], timeout = "2m")]
async fn a_lease_of_etcd_expires(s: Scenario) -> Result {
    let (clock, api, peer) = (s.clock(), s.port()?, s.port()?);
    let [url, peer] = [api, peer].map(|port| format!("http://{}", port.addr()));
    let etcd = s.command("etcd").args(["--listen-peer-urls", &peer]);
    let etcd = etcd.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
    let etcd = etcd.ready(Ready::line("ready to serve client requests"));
    etcd.stop_signal(Signal::Kill).on_clock(&clock).start().await?;
    let ask = async |words: &str| -> Result<String> {
        let patience = ["--dial-timeout=1m", "--command-timeout=1m"];
        let client = s.command("etcdctl").args(["--endpoints", &url]).args(patience);
        Ok(client.args(words.split(' ')).run().await?.stdout().into())
    };
    let granted = ask("lease grant 3600").await?;
    let lease = granted.split(' ').nth(1).ok_or("no lease")?;
    ask(&format!("put --lease {lease} leader ann")).await?;

    clock.jump(59 * MINUTE).await?;
    assert_eq!(ask("get leader").await?, "leader\nann\n");
    clock.jump(MINUTE).await?;

    assert_eq!(ask("get leader").await?, "");
    Ok(())
}

#[harness::e2e(requires = ["initdb", "postgres", "psql"], timeout = "2m")]
async fn a_statement_of_postgresql_times_out(s: Scenario) -> Result {
    let (clock, port) = (s.clock(), s.port()?);
    postgres::initdb(&s).run().await?;
    postgres::server(&s, &s.dir().join("data"), port).on_clock(&clock).start().await?;
    let statement = "do $$ begin raise notice 'begun'; perform pg_sleep(7200); end $$";
    let session = postgres::psql(&s, port).off_clock().args(["-c", "set statement_timeout = '1h'"]);
    let session = session.args(["-c", statement]).ready(Ready::line("begun")).start().await?;
    let asleep = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    let asleep = postgres::psql(&s, port).args(["-c", asleep]);

    clock.jump(59 * MINUTE).await?;
    assert_eq!(asleep.clone().run().await?.stdout(), "1\n");
    clock.jump(MINUTE).await?;

    assert_eq!(asleep.run().await?.stdout(), "0\n");
    let output = session.wait().await?;
    assert_eq!(output.code(), Some(1));
    assert_says(output.stderr(), "canceling statement due to statement timeout");
    Ok(())
}

#[cfg(feature = "slow")]
mod trials {
    use e2e::etcd::Cluster;

    use super::*;

    /// A member's log shows each election, and each link to a peer that it has given up on.
    #[harness::e2e(requires = ["etcd", "etcdctl"], timeout = "10m")]
    #[case::from_deadline_to_deadline(MINUTE / 2, None)]
    #[case::in_steps_of_a_heartbeat(5 * MINUTE, Some(Duration::from_millis(100)))]
    async fn three_members_of_etcd_keep_their_leader(
        s: Scenario,
        #[case] time: Duration,
        #[case] step: Option<Duration>,
    ) -> Result {
        let clock = s.within(8 * MINUTE).clock();
        let cluster = Cluster::start_with(&s, |node| node.on_clock(&clock)).await?;
        let leader = s.eventually("a leader", || cluster.leader_among(&[0, 1, 2])).await?;
        let ask = async |node, words: &[&str]| {
            s.eventually("an answer", || cluster.ask(node, words)).await
        };
        let granted = ask(leader, &["lease", "grant", "3600"]).await?;
        let lease = granted.split(' ').nth(1).ok_or("no lease")?;
        for node in 0..3 {
            ask(node, &["get", "key"]).await?;
        }
        let upsets = || {
            let logs = String::from_iter(cluster.nodes.iter().map(|node| node.stderr()));
            ["became", "lost the TCP streaming connection"].map(|it| logs.matches(it).count())
        };
        let before = upsets();

        match step {
            Some(step) => clock.advance_in_steps(time, step).await?,
            None => clock.advance(time).await?,
        }

        assert!(before[0] > 0);
        assert_eq!(upsets(), before);
        assert_eq!(s.eventually("a leader", || cluster.leader_among(&[0, 1, 2])).await?, leader);
        let state = ask(leader, &["lease", "timetolive", lease]).await?;
        let left = state.split_once("remaining(").and_then(|it| it.1.split_once('s'));
        assert!(
            (1..=3600 - time.as_secs()).contains(&left.ok_or("no time")?.0.parse()?),
            "{state}"
        );
        Ok(())
    }
}
