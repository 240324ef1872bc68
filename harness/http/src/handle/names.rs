//! The test's means to put a service under another host's name.

use std::sync::Arc;

use harness_base::{At, Error, Result, caller, lock};
use harness_network::Gateway;

use super::Service;
use crate::entrance::Entrance;
use crate::served::{self, Site};

impl Service {
    /// Makes `name` lead to this service, for every program of an [isolated](manual/isolation/index.html) test
    /// and for the test's own code. No program needs a proxy or a setting.
    ///
    /// The service speaks HTTP on port 80 of that name and, with the feature `tls`, HTTPS on 443. An
    /// `https_service` has only 443. With `name:port` it has just that port, and speaks whichever of the two the
    /// client begins with. An IPv4 address will do for a name. Any other port of the name is still
    /// [outside](network/struct.Outside.html).
    ///
    /// Each name has an address of its own, which reads `[host:name]` in the stable evidence. So two services can
    /// serve two names on one port, and a program can still listen on that port itself. The evidence has each
    /// request's `scheme`, and its `host` too if the service has several names.
    ///
    /// It is [`Refused`](harness_base::ErrorKind::Refused) in a test that is not isolated, for a name that is a host's,
    /// and for a port of a name that is served already.
    ///
    /// # What fails the test
    ///
    /// | A request that | Code | If it is meant |
    /// |---|---|---|
    /// | takes a guard's credential to port 80 of a name that was served with no port, and so has HTTPS too | `insecure-request` | serve `name:80`, and `name:443` if both are needed |
    /// | comes without TLS once its name has shown a bad [`certificate`](Self::certificate), until the valid one is back | `insecure-request` | expect that code from [`finish`](Self::finish) |
    /// | takes a guard's credential to another name, of this service or of any other | `misdirected-credential` | give that name a rule with the same guard |
    /// | has a `Host` that is neither the name nor its address, and so gets a 400 | `malformed-request` | name that host in a rule, by `with_header("host", ..)` |
    ///
    /// Among one service's names, a credential belongs where [`proxy_for`](Self::proxy_for) says. A fallback to
    /// HTTP cannot be told from another request in the clear, so the second row holds for every client.
    ///
    /// # Trust
    ///
    /// The test's authority is added to the system's bundle, as this test sees it, and later commands get the
    /// variables of [`trust_env`](Self::trust_env) unless the test sets them itself. That is enough for curl, Go,
    /// Node, and Python with or without `requests`. Java has a store of its own, and some programs have their
    /// authorities built in. Give those [`ca_file`](Self::ca_file) in their own way, or they refuse the
    /// certificate and fail the test (`handshake-failed`).
    ///
    /// ```rust,programs
    /// #[harness::e2e(isolated)]
    /// async fn it_asks_the_real_name(s: harness::Scenario) -> harness::Result {
    ///     let service = s.service().await?;
    ///     service.serve_as("api.example.invalid")?;
    ///     service.on("GET", "/user").reply(200, "me");
    ///     let curl = s.command("curl").arg("https://api.example.invalid/user");
    ///     assert_eq!(curl.run().await?.stdout(), "me");
    ///     Ok(())
    /// }
    /// ```
    #[track_caller]
    pub fn serve_as(&self, name: &str) -> Result<Self, Error> {
        let caller = caller();
        self.server.scenario().ensure_unfinished(caller)?;
        self.open_ports_of(name).at(caller)?;
        Ok(self.clone())
    }

    fn open_ports_of(&self, name: &str) -> Result<(), Error> {
        let gateway = Gateway::of(self.server.scenario(), "`serve_as`")?;
        let has_tls = cfg!(feature = "tls");
        if !has_tls && name.ends_with(":443") {
            return Err(Error::refused(format!("cannot serve as `{name}` without TLS"))
                .note("help", "add `tls` to the `features` of `harness` in your Cargo.toml"));
        }
        let usual_ports: &[u16] = match (self.server.is_https, has_tls) {
            (true, _) => &[443],
            (false, true) => &[443, 80],
            (false, false) => &[80],
        };
        let ports = gateway.serve(name, usual_ports)?;
        #[cfg(feature = "tls")]
        self.spread_trust(gateway)?;
        lock(&self.server.names).insert(ports[0].target().into());
        let has_both = ports.len() > 1;
        for port in ports {
            served::sites(self.server.scenario()).push(Site {
                target: port.target().into(),
                address: *port.address().ip(),
                server: Arc::downgrade(&self.server),
                is_beside_https: has_both && port.address().port() == 80,
            });
            self.listener.add(Entrance::Named(port))?;
        }
        Ok(())
    }

    #[cfg(feature = "tls")]
    fn spread_trust(&self, gateway: &Gateway) -> Result<(), Error> {
        let scenario = self.server.scenario();
        gateway.trust(&crate::authority::Authority::of(scenario)?.file)?;
        for (name, value) in self.trust_env() {
            scenario.env_unless_set(name, value);
        }
        Ok(())
    }
}
