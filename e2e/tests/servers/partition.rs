//! Partitions among nodes that each have one proxy.

use harness::{Port, Process, Ready, Result, Scenario};

struct Node {
    process: Process,
    /// That of its proxy.
    port: Port,
}

async fn node(s: &Scenario, name: &str) -> Result<Node> {
    let port = s.port()?;
    let peer = s.command(harness::bin!("peer")).name(name).arg(port.to_string());
    Ok(Node {
        process: peer.ready(Ready::port(port)).start().await?,
        port: s.proxy(port).await?.port(),
    })
}

#[harness::e2e]
async fn sides_that_make_no_sense_are_refused(s: Scenario) -> Result {
    let (a, b) = (node(&s, "a").await?.process, node(&s, "b").await?.process);

    assert_eq!(s.partition([&a], []).await.unwrap_err().kind(), harness::ErrorKind::Refused);
    e2e::assert_says(
        s.partition([&a], [&b, &a.clone()]).await.unwrap_err(),
        "`a` is on both sides",
    );
    if e2e::is_portable() {
        assert_eq!(
            s.partition([&a], [&b]).await.unwrap_err().verdict(),
            harness::Verdict::Unproven
        );
    }
    Ok(())
}

mod exact {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use harness::{Signal, Verdict};

    use super::*;

    impl Node {
        async fn tell(&self, line: &str, answer: &str) -> Result {
            self.process.write_stdin(format!("{line}\n")).await?;
            self.process.wait_for_line(answer).await?;
            Ok(())
        }

        async fn dial(&self, other: &Self) -> Result {
            self.tell(&format!("dial {}", other.port), "dialled").await
        }

        async fn send(&self, word: &str) -> Result {
            self.tell(word, &format!("sent {word}")).await
        }

        async fn exchange(&self, word: &str) -> Result {
            self.tell(word, &format!("back {word}")).await
        }

        /// Whether it has been given `word`, once a later call of the test's own has got through.
        async fn has(&self, word: &str) -> Result<bool> {
            let mut client = TcpStream::connect(self.port.addr())?;
            client.write_all(b"test\n")?;
            client.read_exact(&mut [0; 5])?;
            self.process.wait_for_line("got test").await?;
            Ok(self.process.stdout().contains(&format!("got {word}")))
        }
    }

    #[harness::e2e(snapshot = "../../../snapshots")]
    async fn only_connections_between_the_sides_fall_silent(s: Scenario) -> Result {
        let (a, b, c) = (node(&s, "a").await?, node(&s, "b").await?, node(&s, "c").await?);
        a.dial(&b).await?;
        a.exchange("before").await?;
        c.dial(&b).await?;

        let split = s.partition([&a.process], [&b.process, &c.process]).await?;
        a.send("open").await?;
        b.dial(&a).await?;
        b.send("new").await?;
        c.exchange("within").await?;

        assert!(!b.has("open").await? && !a.has("new").await?);
        split.heal().await?;
        a.process.wait_for_line("back open").await?;
        b.process.wait_for_line("back new").await?;
        Ok(s.assert_order("partition.start", "partition.heal")?)
    }

    #[harness::e2e]
    async fn it_holds_for_a_restarted_node_and_a_later_chain_of_proxies(s: Scenario) -> Result {
        let (mut a, mut b) = (node(&s, "a").await?, node(&s, "b").await?);
        let split = s.partition([&a.process], [&b.process]).await?;
        a.process.restart(Signal::Kill).await?;
        b.process.restart(Signal::Kill).await?;
        b.port = s.proxy(b.port).await?.port();

        a.dial(&b).await?;
        a.send("held").await?;

        assert!(!b.has("held").await?);
        split.heal().await?;
        Ok(b.process.wait_for_line("got held").await.map(drop)?)
    }

    #[harness::e2e]
    async fn a_partition_that_holds_nothing_up_is_unfired(s: Scenario) -> Result {
        let (a, b, c) = (node(&s, "a").await?, node(&s, "b").await?, node(&s, "c").await?);
        let split = s.partition([&a.process], [&b.process]).await?;
        c.dial(&b).await?;
        c.exchange("from neither side").await?;

        assert_eq!(split.finish().await.reasons(), ["unfired-fault"]);
        Ok(())
    }

    #[harness::e2e]
    async fn a_caller_that_cannot_be_identified_is_unproven(s: Scenario) -> Result {
        let (a, b) = (node(&s, "a").await?, node(&s, "b").await?);
        let slow = s.proxy(b.port).await?;
        slow.blackhole().await?;
        a.tell(&format!("toss {}", slow.port()), "tossed").await?;

        let report = s.partition([&a.process], [&b.process]).await?.finish().await;

        assert_eq!(report.verdict(), Verdict::Unproven);
        assert!(report.reasons().contains(&"unknown-caller"), "{report}");
        Ok(())
    }
}
