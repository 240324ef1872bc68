//! Each kind of fault happens, as the nodes and their clients see it.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use harness::{Blocking, Process, Result, Scenario, Signal};
use rstest::rstest;

use crate::nodes::{PORT, ask, clients, cluster, member, ms, single};

const ABC: [&str; 3] = ["a", "b", "c"];

/// Waits until each node has heard from each other again.
async fn catch_up(s: &Scenario) -> Result {
    for (from, to) in directions() {
        let question = format!("last {from}");
        let last = ask(to, &question).await?;
        s.eventually("a datagram", || async { Ok(ask(to, &question).await? > last) }).await?;
    }
    Ok(())
}

fn directions() -> impl Iterator<Item = (&'static str, &'static str)> {
    ABC.into_iter().flat_map(|from| ABC.map(|to| (from, to))).filter(|(from, to)| from != to)
}

/// The directions, such as `ab`, for which the receiver's count of `what` is at least `least`.
async fn harmed(what: &str, least: u64) -> Result<String> {
    let mut found = Vec::new();
    for (from, to) in directions() {
        if ask(to, &format!("{what} {from}")).await? >= least {
            found.push(format!("{from}{to}"));
        }
    }
    Ok(found.join(" "))
}

mod exact {
    use super::*;

    #[rstest]
    #[case::one_node("partition a | b, c", "lost", "ab ac ba ca")]
    #[case::one_way("partition a -> b, c", "lost", "ab ac")]
    #[case::overlapping("partition a | c", "lost", "ac ca")]
    #[case::loss("loss 90% b", "lost", "ab ba bc cb")]
    #[case::duplicate("duplicate 100% c", "twice", "ac bc ca cb")]
    #[case::cut("cut a", "lost", "ab ac ba ca")]
    #[test_attr(harness::e2e(isolated))]
    async fn a_fault_of_the_network_harms_only_its_directions(
        #[case] fault: &str,
        #[case] count: &str,
        #[case] wanted: &str,
    ) -> Result {
        let s = harness::scenario();
        let nodes = cluster(&s, &ABC, &["quorum"]).await?;
        let chaos = s.chaos(&nodes).replay(&[&format!("at 0s for 400ms: {fault}")]);

        chaos.during(ms(400), clients(&ABC)).await?;

        catch_up(&s).await?;
        assert_eq!(harmed(count, 1).await?, wanted);
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_delay_holds_packets_and_leaves_a_links_own_fault(s: Scenario) -> Result {
        let (a, b, c) = (s.host("a")?, s.host("b")?, s.host("c")?);
        let mut nodes = Vec::new();
        for (host, peer) in [(&b, "peer=a"), (&c, "peer=a"), (&a, "peer=b")] {
            nodes.push(member(&s, host.name()).arg(peer).on_host(host).start().await?);
        }
        s.link(&c, &a).duplicate(1.0).await?;
        let chaos = s.chaos(&nodes).replay(&["at 0s for 600ms: delay 200ms a"]);

        chaos.during(ms(600), clients(&ABC)).await?;

        assert!(ask("a", "delay b").await? >= 200);
        let twice = ask("a", "twice c").await?;
        s.eventually("duplicates", || async { Ok(ask("a", "twice c").await? > twice + 2) }).await?;
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_pause_freezes_a_node_and_a_kill_replaces_it(s: Scenario) -> Result {
        let node = single(&s, &[]).await?;
        let chaos =
            s.chaos([&node]).replay(&["at 0s for 400ms: pause a", "at 400ms for 400ms: kill a"]);
        let (first, mut states) = (node.pid(), Vec::new());
        let watcher = async {
            loop {
                states.push(e2e::process(first).map(|(state, _)| state));
                let _ = tokio::time::timeout(ms(10), ask("localhost", "pid")).await;
                tokio::time::sleep(ms(5)).await;
            }
        };

        chaos.during(ms(800), watcher).await?;

        assert!(states.contains(&Some('T')) && states.last() == Some(&None), "{states:?}");
        assert_eq!(ask("localhost", "pid").await?, u64::from(node.pid()));
        assert_ne!(node.pid(), first);
        Ok(())
    }

    #[rstest]
    #[case::a_kill_loses_nothing("kill", "", 3)]
    #[case::a_cut_loses_what_is_unsynced("power-cut", "", 0)]
    #[case::a_cut_keeps_what_is_synced("power-cut", "sync", 3)]
    #[case::so_does_a_partial_one("partial-power-cut", "sync", 3)]
    #[test_attr(harness::e2e(isolated))]
    async fn writes(#[case] fault: &str, #[case] option: &str, #[case] kept: u64) -> Result {
        let s = harness::scenario();
        s.write("a/log", "")?;
        let node = member(&s, "a").arg(option).on_disk(&s.disk("a")?).start().await?;
        for _ in 0..3 {
            ask("localhost", "add").await?;
        }
        let chaos = s.chaos([&node]).replay(&[&format!("at 0s for 10ms: {fault} a")]);

        chaos.during(ms(20), clients(&["localhost"])).await?;

        assert_eq!(ask("localhost", "length").await?, kept);
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_jump_stays_and_a_skew_of_one_node_ends(s: Scenario) -> Result {
        const HOUR: f64 = 3_600_000.0;
        let mut nodes = Vec::new();
        for name in ["a", "b"] {
            nodes
                .push(member(&s, name).on_host(&s.host(name)?).on_clock(&s.clock()).start().await?);
        }
        let start = ask("a", "date").await? as f64;
        let hours = async |name| -> Result<f64> {
            Ok(((ask(name, "date").await? as f64 - start) / HOUR).round())
        };
        let lines = ["at 0s: clock-jump 5h", "at 10ms for 20s: clock-skew -2h b"];
        let chaos = s.chaos(&nodes).replay(&lines);
        let workload = async {
            while hours("b").await? != 3.0 {
                tokio::time::sleep(ms(5)).await;
            }
            assert_eq!(hours("a").await?, 5.0);
            Ok(())
        };

        chaos.during(ms(30_000), workload).await?;

        assert_eq!([hours("a").await?, hours("b").await?], [5.0, 5.0]);
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_fault_of_the_users_is_started_and_undone_on_one_node(s: Scenario) -> Result {
        let nodes = cluster(&s, &ABC, &[]).await?;
        let (pids, calls) =
            (Vec::from_iter(nodes.iter().map(Process::pid)), Arc::new(Mutex::new(0)));
        let counter = calls.clone();
        let stop = move |node: Process| {
            *counter.lock().unwrap() += 1;
            async move {
                node.stop().await?;
                Ok(())
            }
        };
        let start = |mut node: Process| async move {
            node.restart(Signal::Term).await?;
            Ok(())
        };
        let chaos = s.chaos(&nodes).fault("shutdown", stop, start);
        let lines = chaos.schedule(ms(300))?;

        chaos.during(ms(300), clients(&ABC)).await?;

        assert_eq!(*calls.lock().unwrap(), lines.len());
        for (name, pid) in ABC.into_iter().zip(pids) {
            let was_chosen = lines.iter().any(|line| line.ends_with(&format!("shutdown {name}")));
            assert_eq!(ask(name, "pid").await? != u64::from(pid), was_chosen, "{lines:?}");
        }
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn slow_restarts_do_not_break_the_limit(s: Scenario) -> Result {
        let names = ["a", "b", "c", "d", "e"];
        let nodes = cluster(&s, &names, &["slow"]).await?;
        let chaos = s.chaos(&nodes).replay(&[
            "at 0s for 100ms: kill a, b",
            "at 100ms for 100ms: kill c",
            "at 150ms for 200ms: pause d",
            "at 200ms for 100ms: kill e",
        ]);
        let mut most = 0;
        let counter = async {
            loop {
                let is_down = |(name, node): &(&str, &Process)| {
                    e2e::process(node.pid()).is_some_and(|(state, _)| state == 'T')
                        || std::net::TcpStream::connect((*name, PORT)).is_err()
                };
                let began = Instant::now();
                let down = Vec::from_iter(names.into_iter().zip(&nodes).filter(is_down));
                // Those that are down at two looks were down together, if no fault fits in between.
                let together = down.into_iter().filter(is_down).count();
                most = most.max(if began.elapsed() < ms(100) { together } else { 0 });
                let _ = tokio::time::timeout(ms(50), ask("a", "pid")).await;
                tokio::time::sleep(ms(10)).await;
            }
        };

        chaos.during(ms(350), counter).await?;

        assert!(most <= 2, "{most} were down at once");
        let report = chaos.finish().await;
        let time = |fault: usize, end| report.details()["schedule"][fault][end].as_f64().unwrap();
        assert!(time(0, "from") + 0.25 <= time(0, "to") && time(0, "to") <= time(1, "from"));
        assert!(time(1, "to") <= time(3, "from"));
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn nodes_that_need_each_other_to_be_ready_come_back(s: Scenario) -> Result {
        let nodes = cluster(&s, &ABC, &["quorum"]).await?;
        let chaos = s.chaos(&nodes).at_most_down(2).replay(&[
            "at 0s for 500ms: partition a | b, c",
            "at 50ms for 50ms: kill a",
            "at 60ms for 200ms: kill b",
            "at 100ms for 50ms: kill c",
        ]);

        chaos.during(ms(500), clients(&ABC)).await?;

        catch_up(&s).await
    }

    #[harness::e2e(isolated)]
    fn the_faults_go_on_while_a_workload_blocks(s: Scenario) -> Result {
        let node = member(&s, "a").start().blocking()?;
        let (chaos, first) = (s.chaos([&node]).kills(), node.pid());
        let workload = async {
            while !chaos.is_over() {
                let server = std::net::TcpStream::connect(("localhost", PORT));
                let _ = server.and_then(|mut server| server.write_all(b"pid\n"));
                std::thread::sleep(ms(5));
            }
            Ok(())
        };

        chaos.during(ms(200), workload).blocking()?;

        assert!(node.is_running() && node.pid() != first);
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_drawn_schedule_adds_nothing_of_its_seed_to_the_stable_evidence(
        s: Scenario,
    ) -> Result {
        let (hosts, mut nodes) = ([s.host("a")?, s.host("b")?], Vec::new());
        for (host, peer) in hosts.iter().zip(["peer=b", "peer=a"]) {
            let name = host.name();
            s.write(format!("{name}/log"), "")?;
            let node = member(&s, name).arg(peer).on_host(host).on_disk(&s.disk(name)?);
            nodes.push(node.start().await?);
            ask(name, "add").await?;
        }
        let chaos = s.chaos(&nodes).partitions().packet_faults().pauses().kills().power_cuts();
        let chaos = chaos.lasting(ms(250)..=ms(300)).calm(ms(10)..=ms(20));

        chaos.during(ms(1600), clients(&["a", "b"])).await?;

        let evidence = s.finish().await?;
        let stable = evidence.stable();
        assert_eq!(stable["commands"][0]["steps"], harness::json!(["start", "ready"]));
        let of_kind = |kind| stable["fixtures"].as_array()?.iter().find(|it| it["kind"] == kind);
        assert_eq!(of_kind("disk").unwrap().get("steps"), None);
        let faults = ["partitions", "packet faults", "pauses", "kills", "power cuts"];
        let wanted = harness::json!({
            "kind": "chaos", "name": "chaos", "nodes": ["a", "b"], "faults": faults, "verdict": "held",
        });
        assert_eq!(of_kind("chaos"), Some(&wanted));
        Ok(())
    }
}

#[cfg(feature = "slow")]
mod trials {
    use super::*;

    #[harness::e2e(isolated, timeout = "3m")]
    async fn every_kind_at_a_high_pace_leaves_a_whole_cluster(s: Scenario) -> Result {
        let (names, mut nodes) = (["a", "b", "c", "d", "e"], Vec::new());
        let hosts = names.map(|name| s.host(name).unwrap());
        for (name, host) in names.into_iter().zip(&hosts) {
            s.write(format!("{name}/log"), "")?;
            let peers = names.iter().filter(|it| **it != name).map(|it| format!("peer={it}"));
            let node = member(&s, name)
                .on_clock(&s.clock())
                .args(peers)
                .arg("sync")
                .args((name == "a").then_some("calls"))
                .on_host(host);
            nodes.push(node.on_disk(&s.disk(name)?).start().await?);
            ask(name, "add").await?;
        }
        let chaos = s.chaos(&nodes).partitions().packet_faults().pauses().kills().power_cuts();
        let chaos = chaos
            .partial_power_cuts()
            .clock_jumps()
            .clock_skews()
            .lasting(ms(20)..=ms(200))
            .calm(ms(10)..=ms(50));

        chaos.during(ms(10_000), clients(&names)).await?;

        catch_up(&s).await?;
        for name in names {
            assert_eq!(ask(name, "length").await?, 1);
        }
        Ok(())
    }
}
