//! Redis and power cuts.

use std::time::Duration;

use harness::history::{History, Set};
use harness::{Ready, Result, Scenario};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

/// The first line of the reply, if one comes.
async fn ask(mut server: TcpStream, request: &str) -> Option<String> {
    let mut reply = String::new();
    server.write_all(format!("{request}\r\n").as_bytes()).await.ok()?;
    let mut server = BufReader::new(server);
    timeout(Duration::from_secs(1), server.read_line(&mut reply)).await.ok()?.ok()?;
    Some(reply)
}

/// Adds new elements to the set at `address`, for ever.
pub async fn add_elements(history: &History<Set>, client: &str, address: String) -> Result {
    for number in 0.. {
        sleep(Duration::from_millis(10)).await;
        let Ok(server) = TcpStream::connect(&address).await else { continue };
        let element = format!("{client}{number}");
        let add = history.begin(client, Set::add(element.as_str()));
        match ask(server, &format!("SADD set {element}")).await.as_deref() {
            Some(":1\r\n") => add.ok(()),
            Some(error) if error.starts_with("-READONLY") || error.starts_with("-LOADING") => {
                add.fail();
            }
            _ => drop(add),
        }
    }
    Ok(())
}

/// Reads the set, from the server that `options` of `redis-cli` name.
pub async fn read_elements(s: &Scenario, history: &History<Set>, options: [&str; 2]) -> Result {
    let read = history.begin("last", Set::read());
    let output = s.command("redis-cli").args(options).args(["-e", "SMEMBERS", "set"]).run().await?;
    read.ok(Vec::from_iter(output.stdout().split_whitespace()));
    Ok(())
}

mod exact {
    use super::*;

    #[harness::e2e(requires = ["redis-server", "redis-cli"])]
    #[case::always("always", &[])]
    #[case::no("no", &["lost"])]
    async fn only_synced_writes_survive_a_power_cut(
        s: Scenario,
        #[case] appendfsync: &str,
        #[case] reasons: &[&str],
    ) -> Result {
        let (disk, port, history) = (s.disk("data")?, s.port()?, s.history(Set));
        let redis = s.command("redis-server").name("redis").args(["--port", &port.to_string()]);
        let redis = redis.args(["--bind", "127.0.0.1", "--dir", "data", "--save", ""]);
        let redis = redis.args(["--appendonly", "yes", "--appendfsync", appendfsync]);
        let redis = redis.on_disk(&disk).ready(Ready::line("Ready to accept")).start().await?;
        // However busy the machine is, one add comes before the first cut.
        let first = history.begin("first", Set::add("first"));
        assert_eq!(
            ask(TcpStream::connect(port.addr()).await?, "SADD set first").await.unwrap(),
            ":1\r\n"
        );
        first.ok(());

        let clients = ["a", "b"].map(|name| add_elements(&history, name, port.addr().to_string()));
        s.chaos([&redis]).power_cuts().during_all(Duration::from_secs(1), clients).await?;
        read_elements(&s, &history, ["-p", &port.to_string()]).await?;

        let report = history.finish().await;
        assert_eq!(report.reasons(), reasons, "{report}");
        assert!(reasons.is_empty() || report.to_string().contains("power"), "{report}");

        Ok(())
    }
}
