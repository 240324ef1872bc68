//! Proxies and partitions.

use crate::proxy::{Partition, Proxy};
use crate::{Error, Process, Result, Scenario};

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

    /// Silences every [proxied](Self::proxy) connection between the two sides, open or new, whichever
    /// side has made it. All other connections go on, and the partition is `Unproven` if the sides
    /// also talk directly.
    ///
    /// A side with no process, or a process on both, is [`Refused`](crate::ErrorKind::Refused). On the
    /// portable back end, the error is `Unproven`. [`Partition`] has the limits.
    #[track_caller]
    pub fn partition<'a, 'b, A, B>(
        &self,
        one: A,
        other: B,
    ) -> impl Future<Output = Result<Partition, Error>> + Send + use<A, B>
    where
        A: IntoIterator<Item = &'a Process>,
        B: IntoIterator<Item = &'b Process>,
    {
        let sides = [one.into_iter().cloned().collect(), other.into_iter().cloned().collect()];
        harness_checks::proxy::partition(&self.0, sides)
    }
}
