//! The gateway: a network namespace that stands for the rest of the world.
//!
//! Each host, the test's own included, has one device, whose far end is in the gateway. There every
//! address but a host's counts as local, so the kernel itself refuses a stray, and no server of the
//! test can accept it. The name server and the ports of `serve_as` are there too, where they take no
//! port from any program.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use harness_base::{At, Error, Result, caller};
use harness_core::scenario::Scenario;
use harness_sys::NetNamespace;
use harness_sys::netlink::Netlink;

pub(crate) use crate::names::OWN_ADDRESS;
use crate::names::{self, Names, Target};
use crate::strays::{Guard, Outside};
use crate::wiring;
pub(crate) use crate::wiring::{HOST_DEVICE, Plug};

pub struct Gateway {
    namespace: Arc<NetNamespace>,
    names: Arc<Names>,
    guard: Arc<Guard>,
}

/// One port of a name that a fake serves.
pub struct ServedPort {
    namespace: Arc<NetNamespace>,
    address: SocketAddrV4,
    target: String,
}

/// Gives an isolated test its gateway, before any of its own code runs.
pub fn set_up(scenario: &Scenario) -> Result<(), Error> {
    let gateway = Gateway::new(scenario).map_err(|error| {
        let help = "the kernel needs the module `veth`, which `sudo modprobe veth` loads";
        Error::unproven(format!("cannot set up the test's network: {error}"))
            .note("help", if error.kind() == io::ErrorKind::Unsupported { help } else { "" })
    })?;
    scenario.extension::<OnceLock<Gateway>>().get_or_init(|| gateway);
    Ok(())
}

#[track_caller]
pub fn outside(scenario: &Scenario) -> Result<Outside, Error> {
    let gateway = Gateway::of(scenario, "`outside`").at(caller())?;
    Ok(Outside::new(gateway.guard.clone()))
}

impl Gateway {
    fn new(scenario: &Scenario) -> io::Result<Self> {
        let namespace = Arc::new(wiring::receive_gateway()?);
        let names = Arc::new(Names::new(scenario.scratch().root())?);
        let guard = namespace.enter(|| Guard::start(scenario, names.clone()))??;
        Ok(Self { namespace, names, guard })
    }

    /// `what` is the method that needs it.
    pub fn of<'a>(scenario: &'a Scenario, what: &str) -> Result<&'a Self, Error> {
        scenario.extension::<OnceLock<Self>>().get().ok_or_else(|| {
            Error::refused(format!("{what} needs an isolated test"))
                .note("help", "declare the test with `#[harness::e2e(isolated)]`")
        })
    }

    pub(crate) fn namespace(&self) -> &NetNamespace {
        &self.namespace
    }

    pub(crate) fn own_plug(&self) -> Plug {
        Plug::of(OWN_ADDRESS)
    }

    /// Gives a new network its device, `address` and routes, and makes `name` lead there.
    pub(crate) fn plug_in(
        &self,
        namespace: &NetNamespace,
        name: &str,
        address: Ipv4Addr,
    ) -> Result<Plug, Error> {
        self.names.add_host(name, address)?;
        let host = namespace.enter(Netlink::open).and_then(|opened| opened);
        host.and_then(|host| wiring::connect(&self.namespace, &host, address))
            .map_err(|error| Error::internal(format!("cannot connect the host `{name}`: {error}")))
    }

    /// Makes `target` a fake's: a name or an address, which has the `usual_ports` unless it names one.
    pub fn serve(&self, target: &str, usual_ports: &[u16]) -> Result<Vec<ServedPort>, Error> {
        let refuse = |why: &str| Error::refused(format!("cannot serve as {target:?}: {why}"));
        let Target { host, port, .. } = Target::parse(target).map_err(refuse)?;
        let ports = port.map_or(usual_ports.to_vec(), |port| vec![port]);
        // What was tried before now was tried outside.
        self.guard.catch_up();
        let address = self.names.add_served(&host, &ports).map_err(|why| refuse(&why))?;
        if host != address.to_string() {
            names::add_placeholder(self.guard.scenario(), address, &host);
        }
        let mut served = Vec::new();
        for port in ports {
            let address = SocketAddrV4::new(address, port);
            self.guard.pass_over(address).map_err(|error| refuse(&error.to_string()))?;
            let (namespace, target) = (self.namespace.clone(), format!("{host}:{port}"));
            served.push(ServedPort { namespace, address, target });
        }
        Ok(served)
    }

    /// Adds the certificate in this file to the system's authorities, as this test sees them.
    pub fn trust(&self, authority: &Path) -> Result<(), Error> {
        self.names.files.trust(authority).map_err(|error| {
            Error::internal(format!("cannot add the test's authority to the system's: {error}"))
        })
    }
}

impl ServedPort {
    pub fn bind(&self) -> io::Result<TcpListener> {
        self.namespace.enter(|| TcpListener::bind(self.address))?
    }

    pub fn address(&self) -> SocketAddrV4 {
        self.address
    }

    /// `name:port`.
    pub fn target(&self) -> &str {
        &self.target
    }
}
