//! Against a cluster of the real etcd.

mod exact {
    use harness::{Port, Process, Ready, Result, Scenario, Signal};

    /// Starts a node, which the others reach through its proxy. Returns its clients' URL too.
    async fn node(s: &Scenario, n: usize, port: Port, links: &[Port]) -> Result<(Process, String)> {
        let url = |port: Port| format!("http://{}", port.addr());
        let peers = [0, 1, 2].map(|n| format!("n{n}={}", url(links[n]))).join(",");
        let (name, api) = (format!("n{n}"), url(s.port()?));
        let etcd = s.command("etcd").name(&name).args(["--name", &name, "--pre-vote"]);
        let etcd = etcd.args(["--listen-client-urls", &api, "--advertise-client-urls", &api]);
        let etcd = etcd.args(["--listen-peer-urls", &url(port), "--initial-cluster", &peers]);
        let etcd = etcd.args(["--initial-advertise-peer-urls", &url(links[n])]);
        let etcd = etcd.deny_output("panic").stop_signal(Signal::Kill).ready(Ready::port(port));
        Ok((etcd.start().await?, api))
    }

    #[harness::e2e(strict, requires = ["etcd", "etcdctl"], timeout = "2m")]
    async fn the_majority_goes_on_without_its_leader(s: Scenario) -> Result {
        let (ports, mut links, mut nodes) = ([s.port()?, s.port()?, s.port()?], vec![], vec![]);
        for port in ports {
            links.push(s.proxy(port).await?.port());
        }
        for (n, port) in ports.into_iter().enumerate() {
            nodes.push(node(&s, n, port, &links).await?);
        }
        let ask = async |n: usize, words: &[&str]| -> Result<Option<String>> {
            let etcdctl = s.command("etcdctl").args(["--command-timeout=2s", "--endpoints"]);
            let output = etcdctl.arg(&nodes[n].1).args(words).output().await?;
            Ok(output.status().success().then(|| output.stdout().into()))
        };
        let leader_among = async |candidates: &[usize]| {
            for &n in candidates {
                let status = ask(n, &["endpoint", "status"]).await?.unwrap_or_default();
                if status.split(", ").nth(4) == Some("true") {
                    return Ok(Some(n));
                }
            }
            Ok(None)
        };
        let old = s.eventually("a leader", || leader_among(&[0, 1, 2])).await?;
        let rest = [(old + 1) % 3, (old + 2) % 3];

        let split = s.partition([&nodes[old].0], rest.map(|n| &nodes[n].0)).await?;
        let new = s.eventually("another leader", || leader_among(&rest)).await?;
        s.eventually("the majority writes", || ask(new, &["put", "key", "majority"])).await?;
        assert_eq!(ask(old, &["put", "key", "minority"]).await?, None);
        split.heal().await?;

        for n in 0..3 {
            let value = s.eventually("each node reads", || ask(n, &["get", "key"])).await?;
            assert_eq!(value, "key\nmajority\n");
        }
        Ok(())
    }
}
