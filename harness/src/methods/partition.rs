//! Partitions, of hosts or of programs behind proxies.

use harness_base::{BoxFuture, caller};
use harness_checks::outage::{Member, Partition, Side};
use harness_checks::unawaited::must_await;

use crate::{Error, Result, Scenario};

impl Scenario {
    /// Silences all traffic between two sides, in both directions, until the partition is healed.
    /// All other traffic goes on.
    ///
    /// A side is a list of [hosts](Self::host), or of processes. A process that is on a host stands
    /// for that whole host. Processes on no host are split at the test's [proxies](Self::proxy):
    /// that silences every proxied connection between them, open or new, whichever side has made it,
    /// and the partition is `Unproven` if they also talk directly.
    ///
    /// These are [`Refused`](crate::ErrorKind::Refused): an empty side, a host or process on both
    /// sides, and processes of which only some are on hosts. With proxies on the portable back end,
    /// the error is `Unproven`. [`Partition`] has the limits.
    #[track_caller]
    pub fn partition<'a, 'b, A, B, T>(
        &self,
        one: A,
        other: B,
    ) -> impl Future<Output = Result<Partition, Error>> + Send + use<A, B, T>
    where
        A: IntoIterator<Item = &'a T>,
        B: IntoIterator<Item = &'b T>,
        T: Side + 'static,
    {
        let one = one.into_iter().map(T::member).collect();
        let start = self.split([one, other.into_iter().map(T::member).collect()]);
        must_await(&self.0, "partition", caller(), start)
    }

    #[track_caller]
    fn split(&self, sides: [Vec<Member>; 2]) -> BoxFuture<'static, Result<Partition, Error>> {
        #[cfg(feature = "proxy")]
        if let [Some(one), Some(other)] = sides.each_ref().map(|side| Member::on_no_host(side)) {
            return harness_checks::proxy::partition(&self.0, [one, other]);
        }
        #[cfg(feature = "isolated")]
        return harness_network::partition(&self.0, sides);
        #[cfg(not(feature = "isolated"))]
        unreachable!("only an isolated test has hosts")
    }
}
