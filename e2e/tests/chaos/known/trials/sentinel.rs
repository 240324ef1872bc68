//! Redis Sentinel, whose old primary goes on acknowledging writes while it is cut off.

use std::time::Duration;

use harness::history::Set;
use harness::{Ready, Result, Scenario};

use crate::known::redis::{add_elements, read_elements};

const NODES: [&str; 3] = ["a", "b", "c"];

/// Nothing if the server hangs up, as it does when its role changes.
async fn info(s: &Scenario, node: &str, port: &str) -> Result<String> {
    let output = s.command("redis-cli").args(["-h", node, "-p", port, "info"]).output().await?;
    Ok(if output.status().success() { output.stdout().into() } else { String::new() })
}

/// The primary, if both others follow it.
async fn settled_primary(s: &Scenario) -> Result<Option<&'static str>> {
    for node in NODES {
        let info = info(s, node, "6379").await?;
        if info.contains("role:master") && info.matches("state=online").count() == 2 {
            return Ok(Some(node));
        }
    }
    Ok(None)
}

#[harness::e2e(isolated, requires = ["redis-server", "redis-cli"], timeout = "4m")]
async fn partitions_lose_acknowledged_writes(s: Scenario) -> Result {
    let (mut nodes, mut sentinels, mut primary) = (Vec::new(), Vec::new(), None);
    for name in NODES {
        let host = s.host(name)?;
        let primary = primary.get_or_insert(host.address());
        let rules = format!(
            "sentinel monitor main {primary} 6379 2\n\
            sentinel down-after-milliseconds main 500\n\
            sentinel failover-timeout main 1000\n"
        );
        s.write(format!("{name}/sentinel.conf"), rules)?;
        let redis = s.command("redis-server").current_dir(name).on_host(&host);
        let sentinel = redis.clone().name(&format!("sentinel-{name}"));
        sentinels
            .push(sentinel.args(["sentinel.conf", "--sentinel"]).ready(Ready::port(26379_u16)));
        let redis =
            redis.name(name).args(["--protected-mode", "no", "--repl-diskless-sync-delay", "0"]);
        let redis = if name == "a" { redis } else { redis.args(["--replicaof", "a", "6379"]) };
        nodes.push(redis.ready(Ready::port(6379_u16)).start().await?);
    }
    s.eventually("the replicas follow", || settled_primary(&s)).await?;
    for sentinel in sentinels {
        sentinel.start().await?;
    }
    for node in NODES {
        let knows_all =
            || async { Ok(info(&s, node, "26379").await?.contains("slaves=2,sentinels=3")) };
        s.eventually("each sentinel knows the others", knows_all).await?;
    }
    let history = s.history(Set);
    let clients = NODES.map(|node| add_elements(&history, node, format!("{node}:6379")));

    let seconds = Duration::from_secs;
    let chaos = s.chaos(&nodes).partitions().lasting(seconds(4)..=seconds(6));
    chaos.during_all(seconds(45), clients).await?;
    let primary = s.within(seconds(60)).eventually("one primary", || settled_primary(&s)).await?;
    read_elements(&s, &history, ["-h", primary]).await?;

    let report = history.finish().await;
    assert_eq!(report.reasons(), ["lost"], "{report}");

    e2e::assert_says(report, "  partition ");
    Ok(())
}
