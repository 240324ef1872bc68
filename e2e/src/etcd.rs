//! A cluster of the real etcd, whose three nodes reach each other through proxies.

use harness::{Command, Port, Process, Ready, Result, Scenario, Signal};

/// The nodes, named `n0` to `n2`.
pub struct Cluster {
    /// In that order.
    pub nodes: Vec<Process>,
    urls: Vec<String>,
    scenario: Scenario,
}

fn url(port: Port) -> String {
    format!("http://{}", port.addr())
}

impl Cluster {
    /// Starts the nodes, which may not have a leader yet.
    pub async fn start(s: &Scenario) -> Result<Self> {
        Self::start_with(s, |node| node).await
    }

    /// The same, with a change to each node's command.
    pub async fn start_with(s: &Scenario, change: impl Fn(Command) -> Command) -> Result<Self> {
        let (ports, mut links) = ([s.port()?, s.port()?, s.port()?], vec![]);
        for port in ports {
            links.push(s.proxy(port).await?.port());
        }
        let peers = [0, 1, 2].map(|n| format!("n{n}={}", url(links[n]))).join(",");
        let mut cluster = Self { nodes: vec![], urls: vec![], scenario: s.clone() };
        for (n, port) in ports.into_iter().enumerate() {
            let (name, api) = (format!("n{n}"), url(s.port()?));
            let etcd = s.command("etcd").name(&name).args(["--name", &name, "--pre-vote"]);
            let etcd = etcd.args(["--listen-client-urls", &api, "--advertise-client-urls", &api]);
            let etcd = etcd.args(["--listen-peer-urls", &url(port), "--initial-cluster", &peers]);
            let etcd = etcd.args(["--initial-advertise-peer-urls", &url(links[n])]);
            let etcd = etcd.deny_output("panic").stop_signal(Signal::Kill).ready(Ready::port(port));
            cluster.nodes.push(change(etcd).start().await?);
            cluster.urls.push(api);
        }
        Ok(cluster)
    }

    /// What `etcdctl` prints for `words` at one node, if it succeeds.
    pub async fn ask(&self, node: usize, words: &[&str]) -> Result<Option<String>> {
        let etcdctl = self.scenario.command("etcdctl").args(words).arg("--command-timeout=2s");
        let output = etcdctl.args(["--endpoints", &self.urls[node]]).output().await?;
        Ok(output.status().success().then(|| output.stdout().into()))
    }

    /// The first of `candidates` that takes itself for the leader.
    pub async fn leader_among(&self, candidates: &[usize]) -> Result<Option<usize>> {
        for &node in candidates {
            let status = self.ask(node, &["endpoint", "status"]).await?.unwrap_or_default();
            if status.split(", ").nth(4) == Some("true") {
                return Ok(Some(node));
            }
        }
        Ok(None)
    }
}
