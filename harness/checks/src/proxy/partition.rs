//! A partition's handle, and its verdict.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use harness_base::evidence::{Event, Reason, Report, Topic};
use harness_base::{At, BoxFuture, Caller, Error, Result, caller, debug, runtime};
use harness_core::process::command::Process;
use harness_core::scenario::{Fixture, Reporter, Scenario, Slot};
use harness_sys::{self as sys, Backend};
use serde_json::json;

use super::bypass::Way;
use super::lookout::Lookout;
use super::network::Network;
use super::sides::Sides;

/// A silence between two sets of programs. It lasts until it is healed, even if this is dropped.
///
/// [Network faults](../manual/network/index.html) is the guide.
///
/// It covers all of the test's proxies, including those that are made later. It is `Unproven` if it
/// has held up nothing when it is healed, or when the test's function ends.
///
/// # Ways round the proxies
///
/// Until it is healed, a partition watches the sockets of both sides. Each of these makes it
/// `Unproven`, with the reason `bypassed`:
///
/// - A TCP, UDP or Unix socket of one side is connected to a socket of the other, even if nothing
///   is sent.
/// - A TCP connection came to a port of a side, and was closed before its caller could be seen.
/// - A caller that could not be seen used a side's unconnected UDP socket, or a Unix socket that
///   anyone can call.
/// - The system does not show whether such a socket was used. That is so for an abstract name, on a
///   file system with `noatime`, and for a UDP socket that has been closed or asks for timestamps.
///   It is also so for one that the test may not trace, as under Yama's `ptrace_scope` 1.
/// - Both sides have sockets of some other protocol.
///
/// An unseen caller is in order if it was the test's own process. It is also in order while a `run`
/// or an `output` is under way that has the port or socket in an argument or a variable, such as
/// `redis-cli -p PORT`. Give any other client that is on neither side the port of a proxy.
///
/// # Limits
///
/// The kernel does not say whose a closed socket was. So a partition looks at the sides every 25
/// ms, or less often if that would take more than a twentieth of a core. It misses these:
///
/// - A side briefly calls an address at the same moment as a command that was given this address.
///   Through a proxy, such a call is passed on.
/// - A side sends a datagram or makes a brief Unix connection between the same two looks as another
///   caller of the same socket.
/// - A socket is opened, called and hung up on between two looks.
///
/// Files, pipes, shared memory, and whatever a program on neither side passes on, do not count as
/// traffic between the sides.
///
/// To know the test's own calls, a test binary with the feature `proxy` has its own `connect` and
/// `sendto`, which pass each call on to the C library's. A raw system call of the test's counts as
/// an unseen caller.
///
/// # Evidence
///
/// Partitions are called `partition`, `partition-2` and so on. The entry has the names of the
/// commands on the two `sides`, and the `steps`. The named events are `partition.start` and
/// `partition.heal`.
#[derive(Clone)]
pub struct Partition {
    split: Arc<Split>,
    slot: Slot,
}

struct Split {
    name: String,
    sides: Arc<Sides>,
    lookout: Arc<Lookout>,
    is_healed: AtomicBool,
}

#[track_caller]
pub fn partition(
    scenario: &Scenario,
    sides: [Vec<Process>; 2],
) -> BoxFuture<'static, Result<Partition, Error>> {
    let (scenario, caller) = (scenario.clone(), caller());
    runtime::boxed(async move { Partition::start(&scenario, sides, caller).await.at(caller) })
}

impl Partition {
    async fn start(
        scenario: &Scenario,
        processes: [Vec<Process>; 2],
        caller: Caller,
    ) -> Result<Self, Error> {
        scenario.ensure_unfinished(caller)?;
        let [one, other] = &processes;
        if one.is_empty() || other.is_empty() {
            return Err(Error::refused("a partition needs a process on each side"));
        } else if let Some(both) = one.iter().find(|it| other.iter().any(|other| other.is(it))) {
            return Err(Error::refused(format!(
                "`{}` is on both sides of the partition",
                both.name()
            )));
        } else if Backend::get() == Backend::Portable {
            let help = "give each pair of programs a proxy of its own, and `blackhole()` those";
            let failure =
                Error::unproven("the portable back end cannot tell who is calling through a proxy");
            return Err(failure.note("help", help));
        }
        let (reporter, began) = (Reporter::new(scenario, caller), sys::now());
        let sides = Arc::new(Sides { processes, fired: Default::default(), reporter });
        let name = scenario.next_name("partition");
        let (lookout, is_healed) = Default::default();
        let split = Arc::new(Split { name, sides: sides.clone(), lookout, is_healed });
        let slot = scenario.adopt(split.clone(), caller);
        scenario.judge_before_teardown(slot.clone());
        scenario.note_action();
        sys::remember_own_calls();
        split.lookout.start(sides.clone()).await?;
        let controls = {
            let mut network = Network::of(scenario);
            network.partitions.push(sides.clone());
            network.controls()
        };
        for control in controls {
            let sides = sides.clone();
            control.order(Box::new(|switch| switch.add_partition(sides))).await?;
        }
        let [one, other] = split.names().map(|names| names.join(", "));
        scenario.log(
            Event::new(&split.name, &format!("{one} | {other}"))
                .about(Topic::Partition)
                .named("start")
                .since(began),
        );
        Ok(Self { split, slot })
    }

    /// Says that the sides are meant to reach this TCP or UDP port directly, from the partition's start.
    pub fn allow_port(&self, port: impl Into<u16>) {
        self.allow(port.into());
    }

    fn allow(&self, port: u16) {
        self.split.lookout.bypasses.allow(Way::Port(port));
    }

    /// Ends the silence. What was sent during it arrives, in order.
    #[track_caller]
    pub fn heal(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (split, caller) = (self.split.clone(), caller());
        runtime::boxed(async move {
            let (scenario, began) = (&split.sides.reporter.scenario, sys::now());
            scenario.note_action();
            split.lookout.stop().await;
            let controls = {
                let mut network = Network::of(scenario);
                network.partitions.retain(|known| !Arc::ptr_eq(known, &split.sides));
                network.controls()
            };
            for control in controls {
                let sides = split.sides.clone();
                control
                    .order(Box::new(move |switch| switch.remove_partition(&sides)))
                    .await
                    .at(caller)?;
            }
            if !split.is_healed.swap(true, SeqCst) {
                scenario.log(
                    Event::new(&split.name, "heal")
                        .about(Topic::Recovery)
                        .named("heal")
                        .since(began),
                );
            }
            Ok(())
        })
    }

    /// Hands the report to the test to judge. It does not heal the partition.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        runtime::boxed(self.slot.clone().finish())
    }
}

debug!(Partition, |it| [("sides", it.split.names())]);

impl Split {
    fn names(&self) -> [Vec<String>; 2] {
        self.sides.processes.each_ref().map(|side| side.iter().map(Process::name).collect())
    }
}

impl Fixture for Split {
    fn kind(&self) -> &'static str {
        "partition"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            let reporter = &self.sides.reporter;
            self.lookout.stop().await;
            let controls = Network::of(&reporter.scenario).controls();
            for control in controls {
                let _ = control.order(Box::new(|_| {})).await;
            }
            if !self.sides.fired.get() {
                let help = "have the two sides reach each other through proxies, and wait for the\n\
                    partition's effect before `heal()`";
                reporter.add(
                    Reason::UnfiredFault,
                    Error::unproven("the partition touched no traffic").note("help", help),
                );
            }
            reporter.close();
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let steps = ["start"].into_iter().chain(self.is_healed.load(SeqCst).then_some("heal"));
        let entry =
            json!({ "name": self.name, "sides": self.names(), "steps": Vec::from_iter(steps) });
        let mut findings = self.sides.reporter.findings();
        for failure in self.lookout.bypasses.errors() {
            findings.add(Reason::Bypassed, failure.at(self.sides.reporter.caller));
        }
        findings.report(entry.clone(), entry)
    }
}
