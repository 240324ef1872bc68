//! Partitions among nodes that each have one proxy.

use harness::{Port, Process, Ready, Result, Scenario};

struct Node {
    process: Process,
    /// That of its proxy.
    port: Port,
    real_port: Port,
}

async fn node(s: &Scenario, name: &str) -> Result<Node> {
    node_with(s, name, &[]).await
}

async fn node_with(s: &Scenario, name: &str, more: &[&str]) -> Result<Node> {
    let port = s.port()?;
    let peer = s.command(harness::bin!("peer")).name(name).arg(port.to_string()).args(more);
    Ok(Node {
        process: peer.ready(Ready::port(port)).start().await?,
        port: s.proxy(port).await?.port(),
        real_port: port,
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
    use std::net::{TcpStream, UdpSocket};
    use std::os::unix::net::UnixStream;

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

        async fn obey(&self, verb: &str, protocol: &str, address: &str) -> Result {
            self.tell(&format!("do {verb} {protocol} {address}"), "did it").await
        }

        /// Has it listen by `protocol`, and returns the address.
        async fn open(&self, s: &Scenario, protocol: &str) -> Result<String> {
            let address = match protocol {
                "tcp" => return Ok(self.real_port.addr().to_string()),
                "udp" => self.real_port.addr().to_string(),
                _ => s.socket_path(&format!("s{}", self.port)).display().to_string(),
            };
            self.obey("listen", protocol, &address).await.map(|()| address)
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

    /// A partition that has fired, since `a` has called `b` through its proxy.
    async fn part(s: &Scenario, a: &Node, b: &Node) -> Result<harness::proxy::Partition> {
        let split = s.partition([&a.process], [&b.process]).await?;
        a.dial(b).await?;
        Ok(split)
    }

    #[harness::e2e]
    async fn a_way_round_the_proxies_is_named(
        s: Scenario,
        #[values(
            "hold tcp",
            "toss tcp",
            "hold udp",
            "toss udp",
            "hold unix",
            "toss unix",
            "toss unixgram"
        )]
        way: &str,
    ) -> Result {
        let (verb, protocol) = way.split_once(' ').ok_or("two words")?;
        let (a, b) = (node(&s, "a").await?, node(&s, "b").await?);
        let address = b.open(&s, protocol).await?;
        let split = part(&s, &a, &b).await?;

        a.obey(verb, protocol, &address).await?;
        if verb == "toss" {
            b.process.wait_for_line("heard").await?;
        }
        split.heal().await?;

        let report = split.finish().await;
        assert_eq!((report.verdict(), report.reasons()), (Verdict::Unproven, vec!["bypassed"]));
        // The test's folders have placeholders in a report.
        let name = address.rsplit('/').next().unwrap_or_default();
        e2e::assert_says(report, &format!("{name} of `b`"));
        Ok(())
    }

    #[harness::e2e]
    async fn a_direct_connection_from_before_counts_unless_it_is_allowed(s: Scenario) -> Result {
        let (a, b) = (node(&s, "a").await?, node(&s, "b").await?);
        a.obey("hold", "tcp", &b.open(&s, "tcp").await?).await?;

        let (split, allowed) = (part(&s, &a, &b).await?, part(&s, &a, &b).await?);
        allowed.allow_port(b.real_port);

        let report = split.finish().await;
        assert_eq!(report.reasons(), ["bypassed"]);
        e2e::assert_says(report, &format!("`a` is connected to TCP {} of `b`", b.real_port.addr()));
        Ok(())
    }

    #[harness::e2e]
    async fn the_test_and_its_commands_may_call_a_side_directly(
        s: Scenario,
        #[values("tcp", "udp", "unix")] protocol: &str,
    ) -> Result {
        let (a, b) = (node(&s, "a").await?, node(&s, "b").await?);
        let (address, _unused) = (b.open(&s, protocol).await?, a.open(&s, protocol).await?);
        // What was over before the partition does not count.
        a.obey("toss", protocol, &address).await?;
        b.process.wait_for_line("heard").await?;
        let by_command = s.command(harness::bin!("peer")).args(["do", "toss", protocol, &address]);

        for is_command in [false, true] {
            let split = part(&s, &a, &b).await?;
            match protocol {
                _ if is_command => by_command.clone().run().await.map(drop)?,
                "tcp" => TcpStream::connect(&address)?.write_all(b"heard\n")?,
                "udp" => UdpSocket::bind("127.0.0.1:0")?.send_to(b"x", &address).map(drop)?,
                _ => UnixStream::connect(&address)?.write_all(b"x")?,
            }
            b.process.wait_for_line("heard").await?;
            split.heal().await?;

            // Not every system shows whether such a socket has been used.
            let report = split.finish().await;
            let is_blind = protocol != "tcp" && report.to_string().contains("used unseen");
            assert!(report.verdict() == Verdict::Held || is_blind, "{report}");
        }
        Ok(())
    }

    #[harness::e2e]
    async fn a_side_and_an_outsider_may_stay_connected_to_a_side(s: Scenario) -> Result {
        let (a, b, c) = (node(&s, "a").await?, node(&s, "b").await?, node(&s, "c").await?);
        let _split = part(&s, &a, &b).await?;
        for protocol in ["tcp", "udp"] {
            let address = b.real_port.addr().to_string();
            b.obey("hold", protocol, &address).await?;
            c.obey("hold", protocol, &address).await?;
        }
        Ok(())
    }

    #[harness::e2e]
    async fn the_test_may_hang_up_at_once(s: Scenario) -> Result {
        let (a, b) = (node(&s, "a").await?, node(&s, "b").await?);
        let _split = part(&s, &a, &b).await?;
        for round in 0..50 {
            TcpStream::connect(b.port.addr())?.write_all(format!("{round}.\n").as_bytes())?;
            b.process.wait_for_line(format!("got {round}.").as_str()).await?;
        }
        let address = b.port.addr().to_string();
        s.command(harness::bin!("peer")).args(["do", "toss", "tcp", &address]).run().await?;
        Ok(b.process.wait_for_line("heard").await.map(drop)?)
    }

    #[harness::e2e]
    async fn nodes_whose_first_threads_have_exited_are_parted(s: Scenario) -> Result {
        let (a, b) =
            (node_with(&s, "a", &["headless"]).await?, node_with(&s, "b", &["headless"]).await?);
        let split = part(&s, &a, &b).await?;

        a.send("held").await?;

        assert!(!b.has("held").await?);
        split.heal().await?;
        Ok(b.process.wait_for_line("got held").await.map(drop)?)
    }
}
