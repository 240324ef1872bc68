//! A partition's handle, and its verdict.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use harness_base::evidence::{Event, Reason, Report, Topic};
use harness_base::{At, BoxFuture, Caller, Error, Result, caller, debug};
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
pub fn partition<'a, 'b, A, B>(
    scenario: &Scenario,
    one: A,
    other: B,
) -> impl Future<Output = Result<Partition, Error>> + Send + use<A, B>
where
    A: IntoIterator<Item = &'a Process>,
    B: IntoIterator<Item = &'b Process>,
{
    let sides = [one.into_iter().cloned().collect(), other.into_iter().cloned().collect()];
    let (scenario, caller) = (scenario.clone(), caller());
    async move { Partition::start(&scenario, sides, caller).await.at(caller) }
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
            control.order(|switch| switch.add_partition(sides)).await?;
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
        self.split.lookout.bypasses.allow(Way::Port(port.into()));
    }

    /// Ends the silence. What was sent during it arrives, in order.
    #[track_caller]
    pub fn heal(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (split, caller) = (self.split.clone(), caller());
        async move {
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
                control.order(move |switch| switch.remove_partition(&sides)).await.at(caller)?;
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
        }
    }

    /// Hands the report to the test to judge. It does not heal the partition.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        self.slot.clone().finish()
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
                let _ = control.order(|_| {}).await;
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
