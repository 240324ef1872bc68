//! A partition of programs that reach each other through proxies.

use std::sync::Arc;

use harness_base::{At, BoxFuture, Caller, Error, Result, caller, runtime};
use harness_core::process::command::Process;
use harness_core::scenario::{Reporter, Scenario};
use harness_sys::{self as sys, Backend};

use super::bypass::Way;
use super::lookout::Lookout;
use super::network::Network;
use super::sides::Sides;
use crate::outage::{Barrier, Fired, Partition};

struct AtProxies {
    sides: Arc<Sides>,
    lookout: Arc<Lookout>,
}

#[track_caller]
pub fn partition(
    scenario: &Scenario,
    sides: [Vec<Process>; 2],
) -> BoxFuture<'static, Result<Partition, Error>> {
    let (scenario, caller) = (scenario.clone(), caller());
    runtime::boxed(async move { start(&scenario, sides, caller).await.at(caller) })
}

async fn start(
    scenario: &Scenario,
    processes: [Vec<Process>; 2],
    caller: Caller,
) -> Result<Partition, Error> {
    scenario.ensure_unfinished(caller)?;
    let [one, other] = &processes;
    if one.is_empty() || other.is_empty() {
        return Err(Error::refused("a partition needs a process on each side"));
    } else if let Some(both) = one.iter().find(|it| other.iter().any(|other| other.is(it))) {
        return Err(Error::refused(format!("`{}` is on both sides of the partition", both.name())));
    } else if Backend::get() == Backend::Portable {
        let help = "give each pair of programs a proxy of its own, and `blackhole()` those";
        let failure =
            Error::unproven("the portable back end cannot tell who is calling through a proxy");
        return Err(failure.note("help", help));
    }
    let reporter = Reporter::new(scenario, caller);
    let sides = Arc::new(Sides { processes, fired: Fired::default(), reporter });
    Partition::start(Box::new(AtProxies { sides, lookout: Arc::default() })).await
}

impl Barrier for AtProxies {
    fn reporter(&self) -> &Reporter {
        &self.sides.reporter
    }

    fn fired(&self) -> &Fired {
        &self.sides.fired
    }

    fn names(&self) -> [Vec<String>; 2] {
        self.sides.processes.each_ref().map(|side| side.iter().map(Process::name).collect())
    }

    fn raise(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            sys::remember_own_calls();
            self.lookout.start(self.sides.clone()).await?;
            let controls = {
                let mut network = Network::of(&self.reporter().scenario);
                network.partitions.push(self.sides.clone());
                network.controls()
            };
            for control in controls {
                let sides = self.sides.clone();
                control.order(Box::new(|switch| switch.add_partition(sides))).await?;
            }
            Ok(())
        })
    }

    fn lift(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            self.lookout.stop().await;
            let controls = {
                let mut network = Network::of(&self.reporter().scenario);
                network.partitions.retain(|known| !Arc::ptr_eq(known, &self.sides));
                network.controls()
            };
            for control in controls {
                let sides = self.sides.clone();
                control.order(Box::new(move |switch| switch.remove_partition(&sides))).await?;
            }
            Ok(())
        })
    }

    fn catch_up(&self) -> BoxFuture<'_> {
        Box::pin(async {
            self.lookout.stop().await;
            let controls = Network::of(&self.reporter().scenario).controls();
            for control in controls {
                let _ = control.order(Box::new(|_| {})).await;
            }
        })
    }

    fn help_if_unfired(&self) -> &'static str {
        "have the two sides reach each other through proxies, and wait for the\n\
        partition's effect before `heal()`"
    }

    fn allow_port(&self, port: u16) -> Result<(), Error> {
        self.lookout.bypasses.allow(Way::Port(port));
        Ok(())
    }

    fn bypasses(&self) -> Vec<Error> {
        self.lookout.bypasses.errors()
    }
}
