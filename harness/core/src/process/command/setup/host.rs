//! The host that a command runs on. Without the feature `isolated`, there is only the test's own.

use std::net::{IpAddr, SocketAddr};

#[cfg(feature = "isolated")]
use harness_base::lock;
use harness_base::protocol::HostSpec;
use harness_base::{Error, Result};

#[cfg(feature = "isolated")]
use crate::host::Host;
use crate::process::command::Command;
#[cfg(feature = "isolated")]
use crate::process::command::Process;
#[cfg(feature = "isolated")]
use crate::scenario::port::ServedPorts;

#[cfg(feature = "isolated")]
impl Command {
    /// Runs the program on a [host](network/struct.Host.html) of an isolated test, with that host's
    /// address, ports and hostname. All that it starts is there too.
    ///
    /// [`Ready`](crate::process::command::Ready) looks for a port on that host. A restart stays
    /// there, even with a new command, unless that names another host. It is refused for a deferred
    /// command and in a tmux session.
    ///
    /// ```
    /// #[harness::e2e(isolated)]
    /// async fn a_program_knows_where_it_is(s: harness::Scenario) -> harness::Result {
    ///     let name = s.command("cat").arg("/proc/sys/kernel/hostname").on_host(&s.host("db")?);
    ///     assert_eq!(name.run().await?.stdout(), "db\n");
    ///     Ok(())
    /// }
    /// ```
    pub fn on_host(mut self, host: &Host) -> Self {
        self.host = Some(host.clone());
        self
    }

    pub(crate) fn host_spec(&self) -> Result<Option<HostSpec>, Error> {
        let Some(host) = &self.host else { return Ok(None) };
        for port in lock(&self.scenario.extension::<ServedPorts>().ports).iter() {
            if self.ready.iter().any(|ready| ready.is_port(*port)) {
                let why = "on every host, 127.0.0.1 has a shared set-up, a fake or a proxy there";
                let refusal = format!("`{}` cannot have port {port}: {why}", self.name);
                return Err(Error::refused(refusal));
            }
        }
        Ok(Some(host.spec()))
    }

    pub(crate) fn host_address(&self) -> Option<IpAddr> {
        self.host.as_ref().map(|host| host.address().into())
    }

    /// Does `work` with this thread in the network that the program has.
    pub(crate) fn in_network<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.host {
            Some(host) => host.enter(work),
            None => work(),
        }
    }
}

#[cfg(feature = "isolated")]
impl Process {
    #[doc(hidden)]
    pub fn host(&self) -> Option<Host> {
        self.launch().command.host.clone()
    }
}

#[cfg(not(feature = "isolated"))]
impl Command {
    pub(crate) fn host_spec(&self) -> Result<Option<HostSpec>, Error> {
        Ok(None)
    }

    pub(crate) fn host_address(&self) -> Option<IpAddr> {
        None
    }

    pub(crate) fn in_network<T>(&self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

impl Command {
    /// Where the program may listen on `port`, as seen from its own network.
    pub(crate) fn addresses(&self, port: u16) -> Vec<SocketAddr> {
        let mut all = vec![([127, 0, 0, 1], port).into(), ([0, 0, 0, 0, 0, 0, 0, 1], port).into()];
        if let Some(address) = self.host_address() {
            all.push((address, port).into());
        }
        all
    }

    /// For a way of starting it that cannot enter a host, such as "in a tmux session".
    pub(crate) fn ensure_on_no_host(&self, how: &str) -> Result<(), Error> {
        match self.host_address() {
            Some(_) => Err(Error::refused(format!("`{}` cannot run on a host {how}", self.name))),
            None => Ok(()),
        }
    }
}
