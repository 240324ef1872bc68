//! What passes, and each way in which a test could pass wrongly.

use std::future::pending;

use e2e::assert_says;
use harness::chaos::Chaos;
use harness::{Process, Ready, Result, Scenario, Verdict};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::nodes::{PORT, ask, ask_on, clients, cluster, member, ms, single};

const HERE: [&str; 1] = ["localhost"];

/// It gives a missing client little time to come back.
fn impatient(s: &Scenario, nodes: &[Process]) -> Chaos {
    s.within(ms(300)).chaos(nodes)
}

/// The report's text, which must have only this reason.
async fn report(chaos: &Chaos, reason: &str) -> String {
    let report = chaos.finish().await;
    assert_eq!(report.reasons(), [reason], "{report}");
    report.to_string()
}

async fn until_paused(node: &Process) {
    while e2e::process(node.pid()).is_none_or(|(state, _)| state != 'T') {
        sleep(ms(2)).await;
    }
}

mod exact {
    use super::*;

    #[harness::e2e(isolated)]
    async fn a_workload_that_does_nothing_is_unproven_however_busy_the_nodes(
        s: Scenario,
    ) -> Result {
        let nodes = cluster(&s, &["a", "b"], &["calls"]).await?;
        let chaos = impatient(&s, &nodes).partitions().kills();

        chaos.during(ms(400), pending()).await?;

        assert_says(report(&chaos, "no-fresh-success").await, "no node answered a client");
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn so_is_one_that_talks_to_another_program(s: Scenario) -> Result {
        let node = single(&s, &[]).await?;
        let _idle = TcpStream::connect(("localhost", PORT)).await?;
        member(&s, "other").on_host(&s.host("other")?).start().await?;
        let chaos = impatient(&s, &[node]).pauses();

        chaos.during(ms(300), clients(&["other"])).await?;

        report(&chaos, "no-fresh-success").await;
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_check_of_readiness_is_no_client(s: Scenario) -> Result {
        let check = Ready::when(|| async { Ok(ask("localhost", "pid").await.is_ok()) });
        let chaos = impatient(&s, &[member(&s, "a").ready(check).start().await?]).kills();

        chaos.during(ms(300), pending()).await?;

        report(&chaos, "no-fresh-success").await;
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_client_that_never_comes_back_is_not_enough(s: Scenario) -> Result {
        let chaos = impatient(&s, &[single(&s, &[]).await?]).kills();
        let mut stream = TcpStream::connect(("localhost", PORT)).await?;
        let client = async {
            while ask_on(&mut stream, "pid").await.is_ok() {
                sleep(ms(2)).await;
            }
            pending().await
        };

        chaos.during(ms(300), client).await?;

        report(&chaos, "no-fresh-success").await;
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_client_is_seen_on_an_old_connection_and_on_a_nodes_host(s: Scenario) -> Result {
        let host = s.host("a")?;
        let node = member(&s, "a").on_host(&host).start().await?;
        let mut stream = TcpStream::connect(("a", PORT)).await?;
        let client = async {
            loop {
                ask_on(&mut stream, "pid").await?;
                sleep(ms(5)).await;
            }
        };
        s.chaos([&node]).pauses().during(ms(100), client).await?;
        s.chaos([&node]).pauses().during(ms(100), host.run(clients(&HERE))).await?;

        assert_eq!(s.finish().await?.stable()["fixtures"][1]["verdict"], "held");
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_kind_that_touches_nothing_is_named(s: Scenario) -> Result {
        let mut nodes = Vec::new();
        for name in ["a", "b"] {
            nodes.push(member(&s, name).on_host(&s.host(name)?).start().await?);
        }
        let chaos = s.chaos(&nodes).partitions().pauses();

        chaos.during(ms(200), clients(&["a", "b"])).await?;

        let says = "the faults `partitions` touched nothing: no traffic between the nodes met them";
        assert_says(report(&chaos, "unfired-fault").await, says);
        let lines = ["at 0s for 10ms: partition a | b", "at 20ms for 10ms: pause a"];
        let replay = s.chaos(&nodes).replay(&lines);
        replay.during(ms(50), clients(&["a", "b"])).await?;
        assert_eq!(replay.finish().await.verdict(), Verdict::Held);
        let empty = s.chaos(&nodes).replay(&[]);
        empty.during(ms(10), clients(&["a"])).await?;
        assert_says(report(&empty, "idle-schedule").await, "none began");
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_workload_that_ends_early_has_not_been_tested(s: Scenario) -> Result {
        let chaos = s.chaos([&single(&s, &[]).await?]).replay(&["at 30s for 1s: kill a"]);

        let ended = chaos.during(ms(40_000), async { ask("localhost", "pid").await.map(drop) });

        assert_says(ended.await.unwrap_err(), "the workload ended after 0 of 1 fault");
        report(&chaos, "unfinished").await;
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_workloads_error_heals_all_and_names_the_faults(s: Scenario) -> Result {
        let node = single(&s, &[]).await?;
        let chaos = s.chaos([&node]).replay(&["at 0s for 30s: pause a"]);
        let workload = async {
            until_paused(&node).await;
            Err("a wrong answer")?
        };

        let error = chaos.during(ms(40_000), workload).await.unwrap_err();

        assert_says(error, "a wrong answer\n  in force  at 0ms for 30s: pause a");
        ask("localhost", "pid").await?;
        report(&chaos, "driver-failed").await;
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn an_error_of_any_client_ends_them_all(s: Scenario) -> Result {
        let node = &single(&s, &[]).await?;
        let [chaos, empty] = [(); 2].map(|()| s.chaos([node]).replay(&["at 10s for 1s: pause a"]));
        let client = |number| async move {
            match number {
                0 => Ok(()),
                1 => pending().await,
                _ => Err(format!("pid {}", ask("localhost", "pid").await?))?,
            }
        };

        let error = chaos.during_all(ms(40_000), (0..3).map(client)).await.unwrap_err();

        assert_says(error, &format!("pid {}", node.pid()));
        report(&chaos, "driver-failed").await;
        assert!(empty.during_all(ms(40_000), (0..0).map(client)).await.is_err());
        report(&empty, "unfinished").await;
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_during_that_is_dropped_heals_all_and_is_unproven(s: Scenario) -> Result {
        let node = single(&s, &[]).await?;
        let chaos = s.chaos([&node]).replay(&["at 0s for 30s: pause a"]);

        tokio::select! {
            _ = chaos.during(ms(40_000), clients(&HERE)) => panic!("it has ended"),
            () = until_paused(&node) => {}
        }

        ask("localhost", "pid").await?;
        assert_says(report(&chaos, "unfinished").await, "`during` was dropped after 1 of 1 fault");
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_during_that_is_forgotten_or_never_awaited_is_unproven(s: Scenario) -> Result {
        let node = single(&s, &[]).await?;
        let [forgotten, unawaited] = [(); 2].map(|()| s.chaos([&node]).pauses());

        drop(unawaited.during(ms(100), clients(&HERE)));
        let mut begun = Box::pin(forgotten.during(ms(40_000), clients(&HERE)));
        assert!(timeout(ms(1), &mut begun).await.is_err());
        std::mem::forget(begun);

        report(&unawaited, "never-run").await;
        report(&forgotten, "unfinished").await;
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_node_that_ends_by_itself_is_not_saved_by_a_later_restart(s: Scenario) -> Result {
        let nodes = cluster(&s, &["a", "b"], &[]).await?;
        let chaos = s.chaos(&nodes).replay(&["at 0s for 20s: pause a", "at 30s for 1s: kill b"]);
        let workload = async {
            until_paused(&nodes[0]).await;
            let _ = ask("b", "quit").await;
            pending().await
        };

        let error = chaos.during(ms(40_000), workload).await.unwrap_err();

        assert_says(&error, "a node ended by itself: `b` exited with code 0");
        assert_says(&error, "in force  at 0ms for 20s: pause a");
        report(&chaos, "crashed").await;
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_node_that_does_not_come_back_is_blamed_on_its_fault(s: Scenario) -> Result {
        let chaos = s.chaos([&single(&s, &["once"]).await?]).replay(&["at 0s for 10ms: kill a"]);

        let error = chaos.during(ms(40_000), clients(&HERE)).await.unwrap_err();

        assert_says(&error, "a node did not come back: `a` (start 2) exited with code 1");
        assert_says(&error, "the log is damaged");
        assert_says(&error, "fault     at 0ms for 10ms: kill a");
        report(&chaos, "restart-failed").await;
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_way_round_a_partition_is_unproven(s: Scenario) -> Result {
        use std::os::unix::net::{UnixListener, UnixStream};

        let (a, b, path) = (s.host("a")?, s.host("b")?, s.socket_path("round"));
        let one = member(&s, "a").arg("peer=b").on_host(&a).start().await?;
        let other = member(&s, "b").arg("peer=a").on_host(&b).start().await?;
        let listener = a.run_blocking(|| UnixListener::bind(&path))?;
        let _ends = (b.run_blocking(|| UnixStream::connect(&path))?, listener.accept()?);
        let lines = ["at 0s for 10ms: partition a | b", "at 0s for 10ms: pause a"];
        let chaos = s.chaos([&one, &other]).replay(&lines);

        chaos.during(ms(10), clients(&["a"])).await?;

        assert_says(report(&chaos, "bypassed").await, "`b` is connected to the Unix socket");
        Ok(())
    }

    #[harness::e2e]
    async fn brief_commands_are_seen_as_clients_without_isolation(s: Scenario) -> Result {
        let port = s.port()?;
        s.write("data/log", "")?;
        let ledger =
            |verb: &str| s.command(harness::bin!("ledger")).args([verb, &port.to_string()]);
        let server = ledger("serve").args(["write", "reply"]).ready(Ready::port(port));
        let chaos = s.chaos([&server.start().await?]).kills();
        let client = async {
            loop {
                ledger("add").arg("line").output().await?.status();
                sleep(ms(50)).await;
            }
        };

        chaos.during(ms(100), client).await?;

        assert_eq!(chaos.finish().await.verdict(), Verdict::Held);
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_users_fault_that_fails_or_leaves_its_node_dead_fails(s: Scenario) -> Result {
        let node = single(&s, &[]).await?;
        let nothing = |_| async { Ok(()) };
        let failing = s.chaos([&node]).fault("flood", |_| async { Err("no water")? }, nothing);
        let stop = |node: Process| async move {
            node.stop().await?;
            Ok(())
        };
        let deadly = s.chaos([&node]).fault("shutdown", stop, nothing);

        assert!(failing.during(ms(100), clients(&HERE)).await.is_err());
        assert!(deadly.during(ms(100), clients(&HERE)).await.is_err());

        assert_says(
            report(&failing, "fault-failed").await,
            "start of `flood` on `a` failed: no water",
        );
        let says = "the undo of `shutdown` on `a` has not brought it back";
        assert_says(report(&deadly, "fault-failed").await, says);
        Ok(())
    }

    #[harness::e2e(isolated)]
    #[ignore = "fails on purpose; another test runs it"]
    async fn ignores_a_crash(s: Scenario) -> Result {
        let nodes = cluster(&s, &["a", "b"], &[]).await?;
        let chaos = s.chaos(&nodes).replay(&[
            "at 0s for 10ms: kill b",
            "at 20ms for 20s: pause a",
            "at 30s for 1s: kill a",
        ]);
        let workload = async {
            until_paused(&nodes[0]).await;
            let _ = ask("b", "abort").await;
            pending().await
        };
        let _ = chaos.during(ms(40_000), workload).await;
        Ok(())
    }

    #[harness::e2e(isolated)]
    #[ignore = "fails on purpose; another test runs it"]
    async fn panics_in_its_workload(s: Scenario) -> Result {
        let node = single(&s, &[]).await?;
        let workload = async {
            until_paused(&node).await;
            panic!("a wrong answer");
        };
        Ok(s.chaos([&node])
            .replay(&["at 0s for 30s: pause a"])
            .during(ms(40_000), workload)
            .await?)
    }

    #[harness::e2e(isolated)]
    async fn a_failures_report_shows_the_schedule(s: Scenario) -> Result {
        let crash = e2e::failure_of(&s, "verdicts::exact::ignores_a_crash").await?;
        assert_says(&crash, "a node ended by itself: `b` (start 2) was killed by SIGABRT");
        assert_says(&crash, "at 30s for 1s: kill a     # never began");

        let panic = e2e::failure_of(&s, "verdicts::exact::panics_in_its_workload").await?;
        assert_says(&panic, "a wrong answer");
        let line = panic.lines().find(|line| line.contains("at 0ms for 30s: pause a  # "));
        assert_says(line.unwrap_or(&panic), "IN FORCE");
        Ok(())
    }
}

#[cfg(feature = "slow")]
mod trials {
    use super::*;

    #[harness::e2e(isolated)]
    async fn a_node_that_hangs_at_its_restart_is_given_up(s: Scenario) -> Result {
        let nodes = cluster(&s.within(ms(5000)), &["a", "b"], &["hangs"]).await?;
        let chaos = s.chaos(&nodes).replay(&["at 0s for 10ms: kill a"]);

        let error = chaos.during(ms(10), clients(&["b"])).await.unwrap_err();

        assert_says(&error, "gave up waiting for `a` (start 2) to listen on port 7000");
        report(&chaos, "restart-failed").await;
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_node_that_is_cut_off_for_longer_than_its_limit_is_waited_for(s: Scenario) -> Result {
        let nodes = cluster(&s.within(ms(5000)), &["a", "b"], &["quorum"]).await?;
        let lines = ["at 0s for 7s: partition a | b", "at 500ms for 10ms: kill a"];
        let chaos = s.chaos(&nodes).replay(&lines);

        chaos.during(ms(7000), clients(&["b"])).await?;

        let kill = &chaos.finish().await.details()["schedule"][1].clone();
        assert!(kill["to"].as_f64() > Some(7.0), "{kill}");
        Ok(())
    }
}
