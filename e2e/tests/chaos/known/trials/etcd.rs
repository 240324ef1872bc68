use std::time::Duration;

use harness::history::{History, Register};
use harness::{Command, Ready, Result, Scenario, Signal, Value, json};

const NODES: [&str; 3] = ["a", "b", "c"];

fn etcd(s: &Scenario, name: &str) -> Command {
    let etcd = s.command("etcd").name(name).args(["--name", name, "--data-dir", name]);
    etcd.args(["--listen-client-urls", "http://0.0.0.0:2379"])
        .args(["--listen-peer-urls", "http://0.0.0.0:2380"])
        .args(["--advertise-client-urls", &format!("http://{name}:2379")])
        .args(["--initial-advertise-peer-urls", &format!("http://{name}:2380")])
        .args(["--initial-cluster", "a=http://a:2380,b=http://b:2380,c=http://c:2380"])
        .stop_signal(Signal::Kill)
        .ready(Ready::port(2379_u16))
}

async fn client(s: &Scenario, history: &History<Register>, id: usize, stale: bool) -> Result {
    let (mut rng, node) = (s.rng(), NODES[id % 3]);
    let http = reqwest::Client::builder().timeout(Duration::from_millis(500)).build()?;
    let ask = async |method: &str, body: Value| {
        let request = http.post(format!("http://{node}:2379/v3/kv/{method}")).json(&body);
        request.send().await?.error_for_status()?.json::<Value>().await
    };
    for round in 0.. {
        // etcd wants base64, and any four or eight letters and digits are that.
        let (key, value) = (format!("key{}", rng.below(3)), format!("{id}x{round:06}"));
        if rng.chance(0.3) {
            let write = history.begin(id, Register::write(&key, value.as_str()));
            if ask("put", json!({ "key": key, "value": value })).await.is_ok() {
                write.ok(());
            }
        } else {
            let read = history.begin(id, Register::read(&key));
            if let Ok(reply) = ask("range", json!({ "key": key, "serializable": stale })).await {
                read.ok(reply["kvs"][0]["value"].as_str());
            }
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

#[harness::e2e(isolated, requires = "etcd", timeout = "3m")]
async fn etcd_is_linearizable(s: Scenario) -> Result {
    let mut nodes = Vec::new();
    for name in NODES {
        nodes.push(etcd(&s, name).on_host(&s.host(name)?).on_disk(&s.disk(name)?).start().await?);
    }
    let history = s.history(Register);
    let clients = (0..6).map(|id| client(&s, &history, id, false));

    let chaos = s.chaos(&nodes).partitions().pauses().kills().power_cuts();
    chaos.during_all(Duration::from_secs(20), clients).await?;
    Ok(())
}
