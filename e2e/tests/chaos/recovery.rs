//! Nodes that are broken after a fault, and tests that could not have seen that.

use harness::history::{History, Register, Set};
use harness::{Process, Result, Scenario, Signal};
use tokio::time::{sleep, timeout};

use crate::nodes::{ask, clients, member, ms, single};

const KILL: [&str; 1] = ["at 0s for 10ms: kill a"];

async fn answer(question: &str) -> Option<u64> {
    sleep(ms(5)).await;
    timeout(ms(200), ask("localhost", question)).await.ok()?.ok()
}

async fn write(history: &History<Register>, value: u64) -> bool {
    let write = history.begin(0, Register::write("x", value));
    answer(&format!("set {value}")).await.map(|_| write.ok(())).is_some()
}

async fn read(history: &History<Register>) -> bool {
    let read = history.begin(0, Register::read("x"));
    answer("get").await.map(|value| read.ok((value > 0).then_some(value))).is_some()
}

/// A history in which a read has seen a write.
async fn begun_history(s: &Scenario) -> History<Register> {
    let history = s.history(Register);
    while !write(&history, 1).await {}
    while !read(&history).await {}
    history
}

/// A test that is to fail need not wait long for an answer.
fn patient_if(passes: bool, s: &Scenario) -> Scenario {
    if passes { s.clone() } else { s.within(ms(300)) }
}

mod exact {
    use super::*;
    use e2e::assert_says;

    #[harness::e2e(isolated)]
    #[case::hangs("wedges")]
    #[case::accepts_nothing("deaf")]
    async fn a_node_that_takes_connections_has_not_answered(
        s: Scenario,
        #[case] option: &str,
    ) -> Result {
        let chaos = s.within(ms(300)).chaos([&single(&s, &[option]).await?]);
        let chaos = chaos.replay(&["at 0s for 10ms: pause a", "at 150ms for 10ms: kill a"]);

        chaos.during(ms(160), clients(&["localhost"])).await?;

        let report = chaos.finish().await;
        assert_eq!(report.reasons(), ["no-fresh-success"]);
        assert_says(&report, "no node answered a client after the last fault");
        assert_says(&report, "at 150ms for 10ms: kill a");
        Ok(())
    }

    #[harness::e2e(isolated)]
    #[case::healthy("", &[])]
    #[case::refuses_writes("read-only", &["no-fresh-success"])]
    async fn only_noted_answers_count_once_there_is_one(
        s: Scenario,
        #[case] option: &str,
        #[case] reasons: &[&str],
    ) -> Result {
        let node = single(&s, &[option]).await?;
        let chaos = patient_if(reasons.is_empty(), &s).chaos([&node]).replay(&KILL);
        chaos.note_answer();
        let client = async {
            loop {
                answer("set 1").await.inspect(|_| chaos.note_answer());
            }
        };

        chaos.during(ms(10), client).await?;

        assert_eq!(chaos.finish().await.reasons(), reasons);
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn an_answer_may_come_after_a_workload_that_has_ended(s: Scenario) -> Result {
        let node = single(&s, &[]).await?;
        let chaos = s.chaos([&node]).replay(&["at 0s for 30s: kill a"]);
        let workload = async {
            while ask("localhost", "pid").await.is_ok() {
                sleep(ms(5)).await;
            }
            Ok(())
        };

        chaos.during(ms(30_000), workload).await?;

        ask("localhost", "pid").await.map(drop)
    }

    #[harness::e2e(isolated)]
    #[case::healthy("", "", "")]
    #[case::forgets("forgets", "", "not-linearizable")]
    #[case::refuses_writes("read-only", "", "no-fresh-success")]
    #[case::hangs("wedges", "no-fresh-success", "no-fresh-success")]
    async fn a_history_needs_a_read_and_a_write_after_the_last_fault(
        s: Scenario,
        #[case] option: &str,
        #[case] of_chaos: &str,
        #[case] of_history: &str,
    ) -> Result {
        let (node, history) = (single(&s, &[option]).await?, begun_history(&s).await);
        let chaos = patient_if(of_history != "no-fresh-success", &s).chaos([&node]).replay(&KILL);
        let first = node.pid();
        let client = async {
            for value in 2.. {
                chaos.note_answer();
                let is_back = node.pid() != first;
                let _ = read(&history).await && is_back && write(&history, value).await;
            }
            Ok(())
        };

        chaos.during(ms(10), client).await?;
        while option == "read-only" && !read(&history).await {}

        assert_eq!(chaos.finish().await.reasons().concat(), of_chaos);
        assert_eq!(history.finish().await.reasons().concat(), of_history);
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_history_from_before_the_faults_says_nothing_of_them(s: Scenario) -> Result {
        let (node, history) = (single(&s, &[]).await?, s.history(Set));
        history.begin(0, Set::add(1)).ok(());
        history.begin(0, Set::read()).ok([1]);

        s.chaos([&node]).pauses().during(ms(50), clients(&["localhost"])).await?;

        let says = "no read of the history succeeded after the last fault of the chaos";
        let report = history.finish().await;
        assert_eq!(report.reasons(), ["no-fresh-success"]);
        assert_says(report, says);
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_kill_or_a_power_cut_by_hand_needs_a_later_read(s: Scenario) -> Result {
        let disk = s.disk("a")?;
        s.write("a/log", "")?;
        let mut node = member(&s, "a").on_disk(&disk).start().await?;
        ask("localhost", "add").await?;
        for (cuts_power, says) in [(false, "`a: killed`"), (true, "power cut")] {
            let (unread, reread) = (begun_history(&s).await, begun_history(&s).await);
            if cuts_power {
                disk.power_cut().await?;
            }
            node.restart(Signal::Kill).await?;
            while !read(&reread).await {}

            let report = unread.finish().await;
            assert_eq!(report.reasons(), ["no-fresh-success"]);
            assert_says(report, says);
            reread.finish().await.held()?;
        }
        Ok(())
    }

    #[harness::e2e(isolated)]
    #[case::always("forgets", usize::MAX, &["nothing-observed"])]
    #[case::twice("", 2, &[])]
    #[case::twice_and_rightly("forgets", 2, &["not-linearizable"])]
    async fn a_kill_is_repeated_while_writes_hide_what_it_loses(
        s: Scenario,
        #[case] option: &str,
        #[case] hidden: usize,
        #[case] reasons: &[&str],
    ) -> Result {
        let (node, history) = (single(&s, &[option]).await?, begun_history(&s).await);
        let chaos = patient_if(hidden == 2, &s).chaos([&node]).replay(&KILL);
        let mut starts = vec![u64::from(node.pid())];
        let client = async {
            drop(history.begin(0, Register::write("other", 1)));
            for value in 2.. {
                let Some(pid) = answer("pid").await else { continue };
                starts.push(pid);
                starts.dedup();
                if starts.len() - 1 > hidden {
                    let _ = read(&history).await && write(&history, value).await;
                } else if write(&history, value).await {
                    let (read, found) =
                        (history.begin(0, Register::read("x")), answer("get").await);
                    if found.is_some() && answer("pid").await == Some(pid) {
                        read.ok(found);
                    }
                }
            }
            Ok(())
        };

        chaos.during(ms(10), client).await?;
        while !(write(&history, 0xffff).await && read(&history).await) {}

        let report = history.finish().await;
        assert_eq!(report.reasons(), reasons, "{report}");
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_fault_of_a_node_that_nothing_uses_touches_nothing(s: Scenario) -> Result {
        let mut nodes = Vec::new();
        for name in ["a", "b"] {
            nodes.push(member(&s, name).on_host(&s.host(name)?).start().await?);
        }
        let chaos = s.within(ms(300)).chaos(&nodes).replay(&KILL);

        chaos.during(ms(10), clients(&["b"])).await?;
        ask("b", "pid").await?;

        let report = chaos.finish().await;
        assert_eq!(report.reasons(), ["idle-schedule"], "{report}");
        assert_says(report, "no client and no other node used their nodes");
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn an_undo_must_not_leave_its_node_paused(s: Scenario) -> Result {
        let node = single(&s, &[]).await?;
        for is_signal in [false, true] {
            let pause = move |node: Process| async move {
                Ok(if is_signal { node.signal(Signal::Stop).await } else { node.pause().await }?)
            };
            let chaos = s.chaos([&node]).fault("nap", pause, |_| async { Ok(()) });

            let error = chaos.during(ms(50), clients(&["localhost"])).await.unwrap_err();

            assert_says(error, "the undo of `nap` on `a` has left it paused");
            assert_eq!(chaos.finish().await.reasons(), ["fault-failed"]);
            ask("localhost", "pid").await?;
        }
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn power_cuts_prove_nothing_of_data_beside_the_disk(s: Scenario) -> Result {
        let disk = s.disk("data")?;
        let node = member(&s, "a").on_disk(&disk).start().await?;
        ask("localhost", "set 1").await?;

        s.chaos([&node]).power_cuts().during(ms(30), clients(&["localhost"])).await?;

        assert_eq!(disk.finish().await.reasons(), ["changed-nothing"]);
        Ok(())
    }
}
