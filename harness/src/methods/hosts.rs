//! Hosts, and the links between them.

use crate::network::{Host, Link};
use crate::{Error, Result, Scenario};

impl Scenario {
    /// Adds a machine to the network of an [isolated](crate::manual::isolation) test. It has an
    /// address of its own, to which `name` resolves on every host.
    ///
    /// Make all the hosts before you start a program that looks for them, since it may remember
    /// the answer that it got before.
    ///
    /// It is [`Refused`](crate::ErrorKind::Refused) in a test that is not isolated, for a name that is
    /// taken or is no host name, and after 250 hosts. [`Host`] has the details.
    ///
    /// ```
    /// #[harness::e2e(isolated)]
    /// fn a_name_leads_to_its_host(s: harness::Scenario) -> harness::Result {
    ///     use std::net::ToSocketAddrs;
    ///
    ///     let db = s.host("db")?;
    ///     assert_eq!("db:5432".to_socket_addrs()?.next(), Some((db.address(), 5432).into()));
    ///     Ok(())
    /// }
    /// ```
    #[track_caller]
    pub fn host(&self, name: &str) -> Result<Host, Error> {
        harness_network::host(&self.0, name)
    }

    /// The way that packets take from one host to another, for setting faults on it. The way back is
    /// another link, and [`both_ways`](Link::both_ways) covers the two.
    ///
    /// Asking again for the same hosts gives the same link. [`Link`] has the faults and the limits.
    ///
    /// ```
    /// #[harness::e2e(isolated)]
    /// async fn a_cut_link_refuses(s: harness::Scenario) -> harness::Result {
    ///     let (app, db) = (s.host("app")?, s.host("db")?);
    ///     let _server = db.run_blocking(|| std::net::TcpListener::bind("0.0.0.0:5432"))?;
    ///     s.link(&app, &db).cut().await?;
    ///     assert!(app.run_blocking(|| std::net::TcpStream::connect("db:5432")).is_err());
    ///     Ok(())
    /// }
    /// ```
    #[track_caller]
    #[must_use = "a link does nothing until it is given a fault"]
    pub fn link(&self, from: &Host, to: &Host) -> Link {
        harness_network::link(&self.0, from, to)
    }
}
