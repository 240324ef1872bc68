//! A link's handle, and its verdict.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use harness_base::evidence::Report;
use harness_base::{At, BoxFuture, Caller, Error, Result, VecMap, caller, debug, lock, runtime};
use harness_checks::outage::{FaultSteps, Fired, delay_within_limits, milliseconds};
use harness_checks::unawaited::must_await;
use harness_core::host::Host;
use harness_core::rng;
use harness_core::scenario::{Fixture, Reporter, Scenario, Slot};
use harness_sys as sys;
use serde_json::json;

use super::lane::{Chance, Change};
use super::network::Network;
use super::switch::{Switch, Way};

/// The way from one host to another, whose packets the test can harm. It is cheap to clone.
///
/// [Network faults](../manual/network/index.html) is the guide.
///
/// A fault is in force when its future returns, until [`heal`](Self::heal). It applies to TCP and
/// UDP, to broadcasts and multicasts, and to the packets that a delay is holding. Different faults
/// add up, and a second one of the same kind replaces the first. Faults stay in force while the
/// test's programs are stopped.
///
/// To drop the future of a fault or of `heal` without awaiting it fails the test.
///
/// # When a fault has fired
///
/// A fault or a partition must fire before it is healed, or before the test's function ends. Otherwise
/// the test is `Unproven`, with the reason `unfired-fault`.
///
/// | What it has touched | Has it fired? |
/// |---|---|
/// | A new connection, or bytes that have not arrived yet | Yes |
/// | An acknowledgement, while more bytes are waiting to be sent | Yes |
/// | A datagram for the host, or a broadcast or multicast for which the host has a socket | Yes |
/// | Any open connection, if the fault is `cut` | Yes |
/// | Only the news that a connection has ended or timed out, or that a port is closed | Yes if the test heals it, and otherwise no |
/// | Only keep-alives, other acknowledgements, bytes that TCP sends again though they have arrived, or broadcasts that nobody there listens to | No |
///
/// The end of a connection needs the heal because every test closes its sockets when it returns, which
/// proves nothing about a fault that is still in force.
///
/// # Limits
///
/// TCP waits longer and longer before it sends again, so it may go on some time after a heal. That
/// is at most a second from Linux 6.15 on, and otherwise about as long as the fault has lasted. With
/// that limit, TCP gives up on a silent connection after four minutes, and not after fifteen.
///
/// Delays, losses, duplicates and broadcasts are the work of a thread, for which up to 8,192 packets
/// can wait. All delays together hold up to 128 MiB. If a packet is lost beyond those limits, the
/// test is `Unproven`.
///
/// # Evidence
///
/// A link is called after its hosts, as in `app->db`. Its entry has that `name`, and `steps` such as
/// `cut` or `loss 5% both ways`. It has no counts of packets. Each step is a named event with the
/// method's name, such as `app->db.cut` and `app->db.heal`.
#[derive(Clone)]
pub struct Link {
    ends: Arc<Ends>,
    slot: Slot,
    is_both_ways: bool,
}

struct Ends {
    from: Host,
    to: Host,
    steps: FaultSteps,
}

#[derive(Clone, Copy)]
enum Step {
    Blackhole,
    Cut,
    Delay(Duration),
    Loss(f64),
    Duplicate(f64),
    Heal,
}

#[track_caller]
pub fn link(scenario: &Scenario, from: &Host, to: &Host) -> Link {
    let (caller, way) = (caller(), Way::between(from, to));
    let mut links = lock(scenario.extension::<Mutex<VecMap<Way, Link>>>());
    if let Some(link) = links.get(&way).filter(|link| !link.ends.steps.reporter.is_closed()) {
        return link.clone();
    }
    let name = format!("{}->{}", from.name(), to.name());
    let steps = FaultSteps::new("link", name, Arc::new(Reporter::new(scenario, caller)));
    let ends = Arc::new(Ends { from: from.clone(), to: to.clone(), steps });
    let slot = scenario.adopt(ends.clone(), caller);
    scenario.judge_before_teardown(slot.clone());
    let link = Link { ends, slot, is_both_ways: false };
    links.insert(way, link.clone());
    link
}

impl Link {
    /// This link, with faults and `heal` that also apply to the way back. Such a fault has fired once
    /// it has touched a packet in either direction.
    #[must_use = "both ways apply only to the link that is returned"]
    pub fn both_ways(&self) -> Self {
        Self { is_both_ways: true, ..self.clone() }
    }

    /// Drops every packet, and tells nobody. A `connect` hangs, and open connections stall.
    ///
    /// After [`heal`](Self::heal), TCP sends again what was dropped. Datagrams are gone.
    #[track_caller]
    pub fn blackhole(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.take(Step::Blackhole, caller())
    }

    /// Refuses every packet. Open connections are reset, even idle ones, and new ones fail at once.
    /// The sender of a datagram is told that its port is unreachable.
    ///
    /// TCP needs both directions, so that applies to connections from either host. Datagrams still
    /// go the other way.
    #[track_caller]
    pub fn cut(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.take(Step::Cut, caller())
    }

    /// Holds every packet for `time`, and keeps their order. Both ways, a round trip takes twice that.
    #[track_caller]
    pub fn delay(&self, time: Duration) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.take(Step::Delay(delay_within_limits(time)), caller())
    }

    /// Drops this share of the packets, as `0.05` does one in twenty. A packet has at most 1,500 bytes.
    ///
    /// The test's [seed](../struct.Scenario.html#method.rng) decides which, so the same packets in the
    /// same order meet the same fate. The fault has fired only once it has dropped one.
    #[track_caller]
    pub fn loss(&self, share: f64) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.take(Step::Loss(share), caller())
    }

    /// Delivers this share of the packets twice. They are chosen as for [`loss`](Self::loss).
    ///
    /// TCP hides that from its programs, and UDP does not.
    #[track_caller]
    pub fn duplicate(&self, share: f64) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.take(Step::Duplicate(share), caller())
    }

    /// Ends every fault of the link, but no partition. A connection that was cut stays so.
    ///
    /// What a delay is holding arrives at once, in order. Only a packet that is sent during this very
    /// call may be overtaken.
    ///
    /// It is [`Refused`](../enum.ErrorKind.html#variant.Refused) if this link has no fault and the way
    /// back has one, since the hosts have then probably been swapped.
    #[track_caller]
    pub fn heal(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.take(Step::Heal, caller())
    }

    /// Hands the report to the test to judge. Its faults stay in force, but it takes no new one.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        runtime::boxed(self.slot.clone().finish())
    }

    fn take(&self, step: Step, caller: Caller) -> BoxFuture<'static, Result<(), Error>> {
        let link = self.clone();
        let future = runtime::boxed(async move {
            let (steps, fired) = (&link.ends.steps, Fired::default());
            let text = step.text() + if link.is_both_ways { " both ways" } else { "" };
            if let Some(why) = link.flaw(step) {
                return Err(FaultSteps::refusal(&text, why, caller));
            }
            match step {
                Step::Heal => link.ensure_right_way(caller).await?,
                _ => steps.expect(&text, &fired, caller)?,
            }
            steps.reporter.scenario.note_action();
            let began = sys::now();
            link.put_into_force(step, fired).await.at(caller)?;
            steps.draw(&steps.name, 0, step.method(), &step.text(), began);
            if link.is_both_ways {
                let back = format!("{}->{}", link.ends.to.name(), link.ends.from.name());
                steps.draw(&back, 0, step.method(), &step.text(), began);
            }
            steps.record(step.method(), text, began);
            Ok(())
        });
        must_await(&self.ends.steps.reporter.scenario, step.method(), caller, future)
    }

    /// Refuses a heal that would miss the faults, which are on the way back.
    async fn ensure_right_way(&self, caller: Caller) -> Result<(), Error> {
        let Ends { from, to, steps } = &*self.ends;
        let (way, control) =
            (Way::between(from, to), &Network::of(&steps.reporter.scenario).control);
        let is_swapped =
            move |switch: &mut Switch| Ok(!switch.has_faults(way) && switch.has_faults(way.back()));
        if self.is_both_ways || !control.order(is_swapped).await.at(caller)? {
            return Ok(());
        }
        let back = format!("{}->{}", to.name(), from.name());
        let refusal = format!("cannot heal `{}`: it has no fault, but `{back}` has", steps.name);
        let help = "swap the hosts, or heal both directions with `both_ways().heal()`";
        Err(Error::refused(refusal).note("help", help).at(caller))
    }

    fn flaw(&self, step: Step) -> Option<&'static str> {
        match step {
            _ if self.ends.from.address() == self.ends.to.address() => {
                Some("a link needs two different hosts")
            }
            Step::Delay(Duration::ZERO) => Some("to end a delay, use `heal()`"),
            Step::Loss(share) | Step::Duplicate(share) if !(share > 0.0 && share <= 1.0) => {
                Some("the share must be above 0 and at most 1, as 0.05 is for one packet in twenty")
            }
            _ => None,
        }
    }

    async fn put_into_force(&self, step: Step, fired: Fired) -> Result<(), Error> {
        let Ends { from, to, steps } = &*self.ends;
        let (scenario, mut directions) =
            (&steps.reporter.scenario, vec![(from.clone(), to.clone())]);
        if self.is_both_ways {
            directions.push((to.clone(), from.clone()));
        }
        let mut changes = Vec::new();
        for (from, to) in &directions {
            let stream = format!("{} {}->{}", step.method(), from.name(), to.name());
            let chance = |share| Chance { share, rng: rng::stream(scenario, &stream) };
            let change = match step {
                Step::Blackhole => Change::Blackhole,
                Step::Cut => Change::Cut,
                Step::Delay(time) => Change::Delay(time),
                Step::Loss(share) => Change::Loss(chance(share)),
                Step::Duplicate(share) => Change::Duplicate(chance(share)),
                Step::Heal => Change::Heal,
            };
            changes.push((Way::between(from, to), change));
        }
        let work = move |switch: &mut Switch| {
            switch.change(changes, &fired)?;
            if let Step::Cut = step {
                for (from, to) in &directions {
                    switch.reset_connections(from, to, &fired)?;
                }
            }
            Ok(())
        };
        Network::of(scenario).control.order(work).await
    }
}

debug!(Link, |it| "Link({})", it.ends.steps.name);

impl Step {
    /// Its name, which is also that of its event.
    fn method(self) -> &'static str {
        match self {
            Self::Blackhole => "blackhole",
            Self::Cut => "cut",
            Self::Delay(_) => "delay",
            Self::Loss(_) => "loss",
            Self::Duplicate(_) => "duplicate",
            Self::Heal => "heal",
        }
    }

    /// How the stable evidence has it.
    fn text(self) -> String {
        match self {
            Self::Delay(time) => format!("delay {}", milliseconds(time)),
            Self::Loss(share) | Self::Duplicate(share) => {
                format!("{} {}%", self.method(), (share * 1e8).round() / 1e6)
            }
            Self::Blackhole | Self::Cut | Self::Heal => self.method().into(),
        }
    }
}

impl Fixture for Ends {
    fn kind(&self) -> &'static str {
        "link"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            let network = Network::of(&self.steps.reporter.scenario);
            // The network's own verdict tells of a failure.
            let _ = network.catch_up().await;
            self.steps.judge(&|step| match step.contains('%') {
                true => "send enough packets over the link for that share to include one, before `heal()`",
                false => network.help_unless_flooded(
                    "have the first host send to the second by its name or address, and wait for\n\
                    the fault's effect before `heal()`",
                ),
            });
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let mut entry = json!({ "name": self.steps.name });
        self.steps.write_to(&mut entry);
        self.steps.reporter.findings().report(entry.clone(), entry)
    }
}
