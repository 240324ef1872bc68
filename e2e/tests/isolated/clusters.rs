//! Real clusters on hosts, with their stock ports and no proxies.

use harness::network::Host;
use harness::{Command, Ready, Result, Scenario, Signal};

fn three_hosts(s: &Scenario) -> Result<[Host; 3]> {
    Ok([s.host("a")?, s.host("b")?, s.host("c")?])
}

/// What a client prints, if it succeeds.
async fn answer(client: Command) -> Result<Option<String>> {
    let output = client.output().await?;
    Ok(output.status().success().then(|| output.stdout().into()))
}

mod etcd {
    use super::*;

    fn member(s: &Scenario, host: &Host) -> Command {
        let name = host.name();
        let etcd = s.command("etcd").name(name).args(["--name", name, "--pre-vote"]);
        etcd.args(["--listen-client-urls", "http://0.0.0.0:2379"])
            .args(["--listen-peer-urls", "http://0.0.0.0:2380"])
            .args(["--advertise-client-urls", &format!("http://{name}:2379")])
            .args(["--initial-advertise-peer-urls", &format!("http://{name}:2380")])
            .args(["--initial-cluster", "a=http://a:2380,b=http://b:2380,c=http://c:2380"])
            .on_host(host)
            .stop_signal(Signal::Kill)
            .ready(Ready::port(2379_u16))
    }

    async fn ask(s: &Scenario, host: &Host, words: &[&str]) -> Result<Option<String>> {
        answer(s.command("etcdctl").args(words).arg("--command-timeout=1s").on_host(host)).await
    }

    async fn leader_among<'a>(s: &Scenario, hosts: &[&'a Host]) -> Result<Option<&'a Host>> {
        for host in hosts {
            let status = ask(s, host, &["endpoint", "status"]).await?.unwrap_or_default();
            if status.split(", ").nth(4) == Some("true") {
                return Ok(Some(host));
            }
        }
        Ok(None)
    }

    #[harness::e2e(isolated, requires = ["etcd", "etcdctl"], timeout = "2m")]
    async fn a_leader_that_cannot_be_heard_is_replaced(s: Scenario) -> Result {
        let hosts = three_hosts(&s)?;
        for host in &hosts {
            member(&s, host).start().await?;
        }
        let all = hosts.each_ref();
        let old = s.eventually("a leader", || leader_among(&s, &all)).await?;
        let rest = Vec::from_iter(hosts.iter().filter(|host| host.name() != old.name()));

        for host in &rest {
            s.link(old, host).blackhole().await?;
        }
        let new = s.eventually("another leader", || leader_among(&s, &rest)).await?;
        s.eventually("the majority writes", || ask(&s, new, &["put", "key", "majority"])).await?;
        for host in &rest {
            s.link(old, host).heal().await?;
        }

        let value = s.eventually("the old leader reads", || ask(&s, old, &["get", "key"])).await?;
        assert_eq!(value, "key\nmajority\n");
        Ok(())
    }
}

#[cfg(feature = "slow")]
mod sentinel {
    use super::*;

    async fn redis(s: &Scenario, host: &Host, words: &str) -> Result<String> {
        let client = s.command("redis-cli").args(words.split(' ')).on_host(host);
        Ok(client.run().await?.stdout().trim().into())
    }

    #[harness::e2e(isolated, requires = ["redis-server", "redis-cli"], timeout = "2m")]
    async fn a_split_loses_acknowledged_writes(s: Scenario) -> Result {
        let hosts = three_hosts(&s)?;
        let [a, b, c] = &hosts;
        let (primary, mut sentinels) = (a.address(), Vec::new());
        for host in &hosts {
            let name = host.name();
            let rules = format!(
                "sentinel monitor main {primary} 6379 2\n\
                sentinel down-after-milliseconds main 1000\n\
                sentinel failover-timeout main 3000\n"
            );
            s.write(format!("{name}/sentinel.conf"), rules)?;
            let on_host = s.command("redis-server").current_dir(name).on_host(host);
            let server = on_host.clone().name(&format!("redis-{name}"));
            let server = server.args(["--protected-mode", "no", "--repl-diskless-sync-delay", "0"]);
            let server = match host.address() == primary {
                true => server.ready(Ready::port(6379_u16)),
                false => server
                    .args(["--replicaof", "a", "6379"])
                    .ready(Ready::line("Finished with success")),
            };
            server.start().await?;
            let sentinel = on_host.name(&format!("sentinel-{name}"));
            sentinels
                .push(sentinel.args(["sentinel.conf", "--sentinel"]).ready(Ready::port(26379_u16)));
        }
        for sentinel in sentinels {
            sentinel.start().await?;
        }
        for host in &hosts {
            s.eventually("each sentinel knows the others", || async {
                Ok(redis(&s, host, "-p 26379 info sentinel")
                    .await?
                    .contains("slaves=2,sentinels=3"))
            })
            .await?;
        }

        let split = s.partition([a], [b, c]).await?;
        assert_eq!(redis(&s, a, "set key acknowledged").await?, "OK");
        s.eventually("the majority has a new primary", || async {
            let named = redis(&s, b, "-p 26379 sentinel get-master-addr-by-name main").await?;
            Ok(named.lines().next() != Some(&primary.to_string()))
        })
        .await?;
        assert_eq!(redis(&s, a, "get key").await?, "acknowledged");
        split.heal().await?;

        s.eventually("the old primary follows the new one", || async {
            // It hangs up on its clients when it is demoted.
            let info = answer(s.command("redis-cli").args(["info", "replication"]).on_host(a));
            Ok(info.await?.is_some_and(|info| info.contains("master_link_status:up")))
        })
        .await?;
        for host in &hosts {
            assert_eq!(redis(&s, host, "exists key").await?, "0");
        }
        Ok(())
    }
}

/// Debian has no Consul. Run `micromamba create -p DIR -c conda-forge consul`, and add `DIR/bin` to `PATH`.
#[cfg(feature = "slow")]
mod consul {
    use super::*;

    /// Waits until the agent on `host` takes the member `a` for `state`.
    async fn until_a_is(s: &Scenario, host: &Host, state: &str) -> Result {
        let members = || s.command("consul").args(["members", "-status", state]).on_host(host);
        let has_a = |list: String| list.lines().any(|line| line.starts_with("a "));
        let what = format!("`{}` takes `a` for {state}", host.name());
        Ok(s.eventually(&what, || async { Ok(answer(members()).await?.is_some_and(has_a)) })
            .await?)
    }

    #[harness::e2e(isolated, requires = "consul", timeout = "4m")]
    async fn gossip_notices_a_split_and_its_end(s: Scenario) -> Result {
        // An agent tries a failed member only every 30 seconds.
        let s = s.within(std::time::Duration::from_secs(120));
        let hosts = three_hosts(&s)?;
        let [a, b, c] = &hosts;
        for host in &hosts {
            // It finds its own name and address.
            let agent = s.command("consul").name(host.name()).args(["agent", "-server"]);
            let agent = agent.args(["-bootstrap-expect", "3", "-data-dir", host.name()]);
            let agent =
                agent.args(["-retry-join", "a", "-retry-interval", "1s", "-disable-host-node-id"]);
            let agent =
                agent.args(["-hcl", "disable_update_check = true"]).stop_signal(Signal::Kill);
            agent.on_host(host).ready(Ready::udp(8301_u16)).start().await?;
        }
        for host in [b, c] {
            until_a_is(&s, host, "alive").await?;
        }

        let split = s.partition([a], [b, c]).await?;
        until_a_is(&s, b, "failed").await?;
        let put = || answer(s.command("consul").args(["kv", "put", "key", "majority"]).on_host(b));
        s.eventually("the majority writes", put).await?;
        split.heal().await?;

        until_a_is(&s, b, "alive").await?;
        let get = || answer(s.command("consul").args(["kv", "get", "key"]).on_host(a));
        assert_eq!(s.eventually("the minority reads", get).await?, "majority\n");
        Ok(())
    }
}
