//! A partition's handle, and its verdict.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use harness_base::evidence::{Event, Reason, Report, Span, SpanKind, Topic};
use harness_base::{At, BoxFuture, Error, Result, caller, debug, runtime};
#[cfg(feature = "isolated")]
use harness_core::host::Host;
use harness_core::process::command::Process;
use harness_core::scenario::{Fixture, Reporter, Slot};
use harness_sys as sys;
use serde_json::json;

use super::Fired;
use crate::unawaited::must_await;

/// A silence between two sets of hosts or programs. It lasts until it is healed, even if this is
/// dropped.
///
/// [Network faults](../manual/network/index.html) is the guide.
///
/// It is `Unproven` unless it [fires](../network/struct.Link.html#when-a-fault-has-fired) before it
/// is healed, or before the test's function ends.
/// Several partitions can be in force at once, and each is healed alone.
///
/// # Between hosts
///
/// It drops every packet between the sides, as [`blackhole`](../network/struct.Link.html#method.blackhole)
/// does on each link between them. Healing a link does not end it.
///
/// Hosts share their files, so a Unix socket with a path leads round it. The partition is `Unproven`,
/// with the reason `bypassed`, if the sides are connected by one when it starts or ends. It does not
/// see a connection that comes and goes in between. Nor does it see files, pipes, shared memory, or
/// what a program on neither side passes on, such as one on the test's own host.
///
/// # Ways round the proxies
///
/// The rest is about programs that are on no host. Their partition covers all of the test's proxies,
/// including those that are made later.
///
/// Until it is healed, a partition watches the sockets of both sides. Each of these makes it
/// `Unproven`, with the reason `bypassed`:
///
/// - A TCP, UDP or Unix socket of one side is connected to a socket of the other, even if nothing
///   is sent.
/// - A TCP connection came to a port of a side, and was closed before its caller could be seen.
/// - A caller that could not be seen used a side's unconnected UDP socket, or a Unix socket that
///   anyone can call.
/// - The system does not show whether such a socket was used. That is so for an abstract name, on a
///   file system with `noatime`, and for a UDP socket that has been closed or asks for timestamps.
///   It is also so for one that the test may not trace, as under Yama's `ptrace_scope` 1.
/// - Both sides have sockets of some other protocol.
///
/// An unseen caller is in order if it was the test's own process. It is also in order while a `run`
/// or an `output` is under way that has the port or socket in an argument or a variable, such as
/// `redis-cli -p PORT`. Give any other client that is on neither side the port of a proxy.
///
/// # Limits of that watch
///
/// The kernel does not say whose a closed socket was. So a partition looks at the sides every 25
/// ms, or less often if that would take more than a twentieth of a core. It misses these:
///
/// - A side briefly calls an address at the same moment as a command that was given this address.
///   Through a proxy, such a call is passed on.
/// - A side sends a datagram or makes a brief Unix connection between the same two looks as another
///   caller of the same socket.
/// - A socket is opened, called and hung up on between two looks.
///
/// Files, pipes, shared memory, and whatever a program on neither side passes on, do not count as
/// traffic between the sides.
///
/// To know the test's own calls, a test binary with the feature `proxy` has its own `connect` and
/// `sendto`, which pass each call on to the C library's. A raw system call of the test's counts as
/// an unseen caller.
///
/// # Evidence
///
/// Partitions are called `partition`, `partition-2` and so on. The entry has the names of the hosts
/// or else the commands on the two `sides`, and the `steps`. The named events are `partition.start`
/// and `partition.heal`.
#[derive(Clone)]
pub struct Partition {
    split: Arc<Split>,
    slot: Slot,
}

struct Split {
    name: String,
    barrier: Box<dyn Barrier>,
    is_healed: AtomicBool,
}

/// What a side of a [`Partition`] is a list of: hosts, or processes.
pub trait Side {
    #[doc(hidden)]
    fn member(&self) -> Member;
}

pub enum Member {
    Process(Process),
    #[cfg(feature = "isolated")]
    Host(Host),
}

impl Side for Process {
    fn member(&self) -> Member {
        #[cfg(feature = "isolated")]
        if let Some(host) = self.host() {
            return Member::Host(host);
        }
        Member::Process(self.clone())
    }
}

#[cfg(feature = "isolated")]
impl Side for Host {
    fn member(&self) -> Member {
        Member::Host(self.clone())
    }
}

impl Member {
    /// The processes of a side, unless it has a host.
    pub fn on_no_host(side: &[Self]) -> Option<Vec<Process>> {
        let mut processes = Vec::new();
        for member in side {
            match member {
                Self::Process(process) => processes.push(process.clone()),
                #[cfg(feature = "isolated")]
                Self::Host(_) => return None,
            }
        }
        Some(processes)
    }
}

/// What keeps the two sides of a partition apart.
pub trait Barrier: Send + Sync {
    fn reporter(&self) -> &Reporter;
    fn fired(&self) -> &Fired;
    fn names(&self) -> [Vec<String>; 2];

    fn raise(&self) -> BoxFuture<'_, Result<(), Error>>;
    /// It may be asked for again.
    fn lift(&self) -> BoxFuture<'_, Result<(), Error>>;
    /// Returns once all the traffic so far has been counted, for the verdict.
    fn catch_up(&self) -> BoxFuture<'_>;

    fn help_if_unfired(&self) -> &'static str;
    fn allow_port(&self, port: u16) -> Result<(), Error>;
    /// The ways round it that have been found.
    fn bypasses(&self) -> Vec<Error>;
}

impl Partition {
    #[doc(hidden)]
    pub async fn start(barrier: Box<dyn Barrier>) -> Result<Self, Error> {
        let (scenario, began) = (barrier.reporter().scenario.clone(), sys::now());
        let (name, caller) = (scenario.next_name("partition"), barrier.reporter().caller);
        let split = Arc::new(Split { name, barrier, is_healed: AtomicBool::new(false) });
        let slot = scenario.adopt(split.clone(), caller);
        scenario.judge_before_teardown(slot.clone());
        scenario.note_action();
        split.barrier.raise().await?;
        let [one, other] = split.barrier.names().map(|names| names.join(", "));
        let sides = format!("{one} | {other}");
        let span = Span::new(SpanKind::Partition, &split.name, &sides).since(began);
        scenario.begin_span(&split.name, span);
        scenario
            .log(Event::new(&split.name, &sides).about(Topic::Outage).named("start").since(began));
        Ok(Self { split, slot })
    }

    /// Says that the sides are meant to reach this TCP or UDP port directly, from the partition's start.
    ///
    /// That is for programs behind proxies. Between hosts, it fails the test.
    #[track_caller]
    pub fn allow_port(&self, port: impl Into<u16>) {
        self.allow(port.into());
    }

    #[track_caller]
    fn allow(&self, port: u16) {
        let (barrier, caller) = (&self.split.barrier, caller());
        if let Err(refusal) = barrier.allow_port(port) {
            barrier.reporter().scenario.fail(refusal.at(caller));
        }
    }

    /// Ends the silence. What was sent by TCP during it arrives, in order.
    #[track_caller]
    pub fn heal(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (split, caller) = (self.split.clone(), caller());
        let future = runtime::boxed(async move {
            let (scenario, began) = (&split.barrier.reporter().scenario, sys::now());
            scenario.note_action();
            split.barrier.lift().await.at(caller)?;
            if !split.is_healed.swap(true, SeqCst) {
                scenario.end_span(&split.name);
                let event = Event::new(&split.name, "heal");
                scenario.log(event.about(Topic::Recovery).named("heal").since(began));
            }
            Ok(())
        });
        must_await(&self.split.barrier.reporter().scenario, "heal", caller, future)
    }

    /// Hands the report to the test to judge. It does not heal the partition.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        runtime::boxed(self.slot.clone().finish())
    }
}

debug!(Partition, |it| [("sides", it.split.barrier.names())]);

impl Fixture for Split {
    fn kind(&self) -> &'static str {
        "partition"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            let reporter = self.barrier.reporter();
            self.barrier.catch_up().await;
            if !self.barrier.fired().get() {
                let failure = Error::unproven("the partition touched no traffic");
                let help = self.barrier.help_if_unfired();
                reporter.add(Reason::UnfiredFault, failure.note("help", help));
            }
            reporter.close();
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let steps = ["start"].into_iter().chain(self.is_healed.load(SeqCst).then_some("heal"));
        let (sides, reporter) = (self.barrier.names(), self.barrier.reporter());
        let entry = json!({ "name": self.name, "sides": sides, "steps": Vec::from_iter(steps) });
        let mut findings = reporter.findings();
        for failure in self.barrier.bypasses() {
            findings.add(Reason::Bypassed, failure.at(reporter.caller));
        }
        findings.report(entry.clone(), entry)
    }
}
