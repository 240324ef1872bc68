//! Proxies.

use crate::proxy::Proxy;
use crate::{Error, Result, Scenario};

impl Scenario {
    /// Starts a TCP proxy on a leased port, in front of the port `target` on `127.0.0.1`, or else on `::1`.
    ///
    /// The server need not be up yet. [`Proxy`] has the faults and the limits.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// # use std::{io::Read, net::{TcpListener, TcpStream}};
    /// let port = s.port()?;
    /// let _server = TcpListener::bind(port.addr())?;
    /// let link = s.proxy(port).await?;
    /// let mut client = TcpStream::connect(link.port().addr())?;
    /// link.cut().await?;
    /// assert!(client.read(&mut [0]).is_err());
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn proxy<P: Into<u16>>(
        &self,
        target: P,
    ) -> impl Future<Output = Result<Proxy, Error>> + Send + use<P> {
        harness_checks::proxy::proxy(&self.0, target.into())
    }
}
