//! A partition of hosts.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use harness_base::{At, BoxFuture, Caller, Error, Result, caller, lock, runtime};
use harness_checks::outage::{Barrier, Fired, Member, Partition};
use harness_core::host::Host;
use harness_core::scenario::{Reporter, Scenario};

use super::bypass;
use super::lane::Change;
use super::network::Network;
use super::switch::Way;

struct BetweenHosts {
    sides: [Vec<Host>; 2],
    fired: Fired,
    reporter: Reporter,
    is_lifted: AtomicBool,
    bypasses: Mutex<Vec<Error>>,
}

#[track_caller]
pub fn partition(
    scenario: &Scenario,
    sides: [Vec<Member>; 2],
) -> BoxFuture<'static, Result<Partition, Error>> {
    let (scenario, caller) = (scenario.clone(), caller());
    runtime::boxed(async move { start(&scenario, sides, caller).await.at(caller) })
}

async fn start(
    scenario: &Scenario,
    [one, other]: [Vec<Member>; 2],
    caller: Caller,
) -> Result<Partition, Error> {
    scenario.ensure_unfinished(caller)?;
    let (one, other) = (hosts_of(one)?, hosts_of(other)?);
    if one.is_empty() || other.is_empty() {
        return Err(Error::refused("a partition needs a host on each side"));
    } else if let Some(both) = one.iter().find(|host| is_among(host, &other)) {
        let refusal = format!("the host `{}` is on both sides of the partition", both.name());
        return Err(Error::refused(refusal));
    }
    let (sides, reporter) = ([one, other], Reporter::new(scenario, caller));
    let (fired, is_lifted, bypasses) = Default::default();
    Partition::start(Box::new(BetweenHosts { sides, fired, reporter, is_lifted, bypasses })).await
}

/// Each once.
fn hosts_of(side: Vec<Member>) -> Result<Vec<Host>, Error> {
    let mut hosts = Vec::new();
    for member in side {
        match member {
            Member::Host(host) if is_among(&host, &hosts) => {}
            Member::Host(host) => hosts.push(host),
            Member::Process(process) => {
                let refusal = format!("`{}` is on no host, so it reaches all", process.name());
                let help = "start every process of the partition with `on_host`; or none of them,\n\
                    and have them talk through proxies, which need the feature `proxy`";
                return Err(Error::refused(refusal).note("help", help));
            }
        }
    }
    Ok(hosts)
}

fn is_among(host: &Host, hosts: &[Host]) -> bool {
    hosts.iter().any(|other| other.address() == host.address())
}

impl BetweenHosts {
    fn network(&self) -> &Network {
        Network::of(&self.reporter.scenario)
    }

    fn look_for_bypasses(&self) {
        if self.is_lifted.load(SeqCst) {
            return;
        }
        // A kernel without `unix_diag` shows none, as it shows no other way round.
        let (found, known) =
            (bypass::find(&self.sides).unwrap_or_default(), &mut *lock(&self.bypasses));
        for bypass in found {
            if !known.iter().any(|known| known.to_string() == bypass.to_string()) {
                known.push(bypass);
            }
        }
    }

    fn change(&self, change: fn() -> Change) -> BoxFuture<'_, Result<(), Error>> {
        let (mut changes, fired) = (Vec::new(), self.fired.clone());
        for one in &self.sides[0] {
            for other in &self.sides[1] {
                let way = Way::between(one, other);
                changes.extend([(way, change()), (way.back(), change())]);
            }
        }
        Box::pin(self.network().control.order(move |switch| switch.change(changes, &fired)))
    }
}

impl Barrier for BetweenHosts {
    fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    fn fired(&self) -> &Fired {
        &self.fired
    }

    fn names(&self) -> [Vec<String>; 2] {
        self.sides.each_ref().map(|side| side.iter().map(|host| host.name().into()).collect())
    }

    fn raise(&self) -> BoxFuture<'_, Result<(), Error>> {
        self.look_for_bypasses();
        self.change(|| Change::Partition)
    }

    fn lift(&self) -> BoxFuture<'_, Result<(), Error>> {
        self.look_for_bypasses();
        self.is_lifted.store(true, SeqCst);
        self.change(|| Change::End)
    }

    fn catch_up(&self) -> BoxFuture<'_> {
        self.look_for_bypasses();
        Box::pin(async { _ = self.network().catch_up().await })
    }

    fn help_if_unfired(&self) -> &'static str {
        self.network().help_unless_flooded(
            "have the two sides reach each other by their hosts' names or addresses, and wait\n\
            for the partition's effect before `heal()`",
        )
    }

    fn allow_port(&self, port: u16) -> Result<(), Error> {
        Err(Error::refused(format!("a partition of hosts cannot let port {port} through")))
    }

    fn bypasses(&self) -> Vec<Error> {
        lock(&self.bypasses).clone()
    }
}
