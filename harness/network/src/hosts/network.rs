//! Makes hosts, and judges whether the switch between them has done only what the test asked for.

use std::io;
use std::sync::{Arc, Mutex, OnceLock};

use harness_base::evidence::{Event, Reason, Report};
use harness_base::{At, BoxFuture, Caller, Error, Result, caller, lock, text};
use harness_core::host::Host;
use harness_core::scenario::port::ServedPorts;
use harness_core::scenario::{Fixture, Reporter, Scenario};
use harness_sys::NetNamespace;
use serde_json::json;

use super::control::Control;
use super::routes;
use super::switch::{Losses, MAX_HELD, MAX_WAITING, Switch};
use crate::gateway::Gateway;

const MAX_HOSTS: usize = 250;
const LONGEST_HOSTNAME: usize = 64;

pub(super) struct Network {
    pub(super) control: Control,
    reporter: Arc<Reporter>,
    /// As they were at the last verdict.
    losses: Mutex<Losses>,
}

/// The test's network, from its first host on.
#[derive(Default)]
struct Started {
    network: OnceLock<Arc<Network>>,
    /// Held while a host or a fake's port is added, so that each port comes to each host.
    turn: Mutex<()>,
}

#[track_caller]
pub fn host(scenario: &Scenario, name: &str) -> Result<Host, Error> {
    let caller = caller();
    add_host(scenario, name, caller).at(caller)
}

fn add_host(scenario: &Scenario, name: &str, caller: Caller) -> Result<Host, Error> {
    scenario.ensure_unfinished(caller)?;
    let (gateway, started) = (Gateway::of(scenario, "`host`")?, scenario.extension::<Started>());
    let _turn = lock(&started.turn);
    let count = Host::all(scenario).len();
    if count >= MAX_HOSTS {
        return Err(Error::refused(format!("a test may have at most {MAX_HOSTS} hosts")));
    } else if name.len() > LONGEST_HOSTNAME {
        let why = format!("a hostname has at most {LONGEST_HOSTNAME} characters");
        return Err(Error::refused(format!("cannot make the host {name:?}: {why}")));
    }
    let cannot = |error| Error::unproven(format!("cannot make the host `{name}`: {error}"));
    let (address, namespace) =
        (routes::address_of(count + 1), NetNamespace::create().map_err(cannot)?);
    let plug = gateway.plug_in(&namespace, name, address)?;
    let network = match started.network.get() {
        Some(network) => network,
        None => {
            let network = Network::start(scenario, gateway, caller)?;
            started.network.get_or_init(|| network)
        }
    };
    let fakes = lock(&scenario.extension::<ServedPorts>().ports).clone();
    let prepare = || routes::prepare_host(address).and_then(|()| routes::lead_to_fakes(&fakes));
    namespace.enter(prepare).map_err(cannot)?.map_err(cannot)?;
    let host = Host::new(name, address, namespace, &network.reporter);
    network.control.add_host(host.clone(), plug)?;
    scenario.log(Event::new("network", &format!("host {name} at {address}")));
    Ok(host)
}

/// Leads the port of a new fake to the hosts that there are.
fn route_port(scenario: &Scenario, port: u16) -> Result<(), Error> {
    let _turn = lock(&scenario.extension::<Started>().turn);
    let cannot = |error| Error::unproven(format!("cannot lead port {port} to the hosts: {error}"));
    let (here, hosts) = (NetNamespace::current().map_err(cannot)?.id(), Host::all(scenario));
    if let Some(host) = hosts.iter().find(|host| host.network().id() == here) {
        let refusal = format!(
            "a fake, a proxy or a shared set-up cannot be made on the host `{}`",
            host.name()
        );
        return Err(
            Error::refused(refusal).note("help", "make it outside `run`; every host reaches it")
        );
    }
    for host in hosts {
        host.network().enter(|| routes::lead_to_fakes(&[port])).map_err(cannot)?.map_err(cannot)?;
    }
    Ok(())
}

impl Network {
    fn start(scenario: &Scenario, gateway: &Gateway, caller: Caller) -> Result<Arc<Self>, Error> {
        let cannot = |error: io::Error| Error::unproven(format!("cannot connect hosts: {error}"));
        routes::prepare_own_host().map_err(cannot)?;
        let control = Control::start(scenario, gateway.namespace(), gateway.own_plug())?;
        let reporter = Arc::new(Reporter::new(scenario, caller));
        let network = Arc::new(Self { control, reporter, losses: Mutex::default() });
        scenario.judge_before_teardown(scenario.adopt(network.clone(), caller));
        let _ = scenario.extension::<ServedPorts>().route.set(route_port);
        Ok(network)
    }

    /// For a test that has a host.
    pub(super) fn of(scenario: &Scenario) -> &Self {
        scenario.extension::<Started>().network.get().expect("a host has a network")
    }

    /// Returns once every fault has seen the packets that have come by now.
    pub(super) async fn catch_up(&self) -> Result<(), Error> {
        *lock(&self.losses) = self.control.order(Switch::review).await?;
        Ok(())
    }

    /// What to do about a fault that has touched nothing, unless the switch may have missed its packets.
    pub(super) fn help_unless_flooded(&self, help: &'static str) -> &'static str {
        match lock(&self.losses).unseen {
            0 => help,
            _ => "a flood on a stopped link has hidden some packets from the faults; send fewer",
        }
    }

    fn report_losses(&self) {
        let losses = *lock(&self.losses);
        let overrun =
            format!("over {MAX_WAITING} were waiting to be delayed, chosen from or broadcast");
        let unheld = format!("the delays were holding {} MiB", MAX_HELD >> 20);
        let failed =
            "the kernel did not hand them over whole, or did not take them back".to_owned();
        for (count, why) in
            [(losses.overrun, overrun), (losses.unheld, unheld), (losses.failed, failed)]
        {
            if count > 0 {
                let packets = text::count(count as usize, "packet");
                let message = format!("the network has lost {packets} that no fault was to drop");
                let help = "have the programs send less at a time while a link has faults";
                let failure = Error::unproven(message).note("why", why).note("help", help);
                self.reporter.add(Reason::HarnessFault, failure);
            }
        }
    }
}

impl Fixture for Network {
    fn kind(&self) -> &'static str {
        "network"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            match self.catch_up().await {
                Ok(()) => self.report_losses(),
                Err(failure) => self.reporter.add(Reason::HarnessFault, failure),
            }
            self.reporter.close();
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let hosts = Host::all(&self.reporter.scenario);
        let stable = json!({ "hosts": Vec::from_iter(hosts.iter().map(Host::name)) });
        let mut details = stable.clone();
        for host in &hosts {
            details["addresses"][host.name()] = host.address().to_string().into();
        }
        self.reporter.findings().report(stable, details)
    }
}
