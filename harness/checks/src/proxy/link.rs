//! A proxy's handle, and its verdict.

use std::sync::Arc;
use std::time::Duration;

use harness_base::evidence::{Reason, Report};
use harness_base::{At, BoxFuture, Caller, Error, Result, caller, debug, runtime};
use harness_core::scenario::port::Port;
use harness_core::scenario::{Fixture, Reporter, Scenario, Slot};
use harness_sys as sys;
use serde_json::json;

use super::faults::{Change, TO_CLIENT, TO_SERVER};
use super::network::Network;
use super::switch::Control;
use crate::outage::{FaultSteps, Fired, delay_within_limits};
use crate::unawaited::must_await;

/// A TCP proxy whose connections the test can break. It runs until the test ends, and is cheap to
/// clone.
///
/// [Network faults](../manual/network/index.html) is the guide.
///
/// A fault is in force when its future returns, for open connections and new ones, until
/// [`heal`](Self::heal). Different faults add up, and a second one of the same kind replaces the
/// first. Faults stay in force while the test's programs are stopped. To drop the future of a
/// fault or of `heal` without awaiting it fails the test.
///
/// A fault is `Unproven` unless it has touched a connection or a byte by the time that it is healed,
/// or that the test's function ends. Holding up the end of a stream is enough only for a fault that the
/// test heals, because every test ends its streams when it returns.
///
/// Without a fault, half-closes, resets and back-pressure pass through. If the server is down, the
/// client is reset, and the report of a failed test says so. Except during a delay, the proxy holds
/// at most 256 KiB for each direction of a connection, and then the sender has to wait.
///
/// # Evidence
///
/// Proxies are called `proxy`, `proxy-2` and so on. The entry has the proxy's `port`, its `target`
/// if that has a placeholder, and `steps` such as `cut` or `delay 80ms to client`. It has no counts
/// of bytes or connections. Each step is a named event with the method's name, such as `proxy.cut`
/// and `proxy.heal`.
#[derive(Clone)]
pub struct Proxy {
    link: Arc<Link>,
    slot: Slot,
    /// The one direction that this handle's faults apply to.
    only: Option<usize>,
}

struct Link {
    port: Port,
    target: u16,
    control: Arc<Control>,
    steps: FaultSteps,
}

#[track_caller]
pub fn proxy(scenario: &Scenario, target: u16) -> BoxFuture<'static, Result<Proxy, Error>> {
    let (scenario, caller) = (scenario.clone(), caller());
    runtime::boxed(async move {
        Proxy::start(&scenario, target, caller).map_err(|error| error.blame(caller))
    })
}

impl Proxy {
    fn start(scenario: &Scenario, target: u16, caller: Caller) -> Result<Self, Error> {
        scenario.ensure_unfinished(caller)?;
        if target == 0 {
            return Err(Error::refused("a proxy needs its server's port, and 0 is none"));
        }
        sys::remember_own_calls();
        let (port, reporter) = (scenario.port()?, Arc::new(Reporter::new(scenario, caller)));
        scenario.serve_on_every_host(port.number())?;
        let control = {
            let (mut network, reporter) = (Network::of(scenario), reporter.clone());
            let server = network.server_behind(target);
            let report = move |failure| reporter.add(Reason::HarnessFault, failure);
            let control = Control::start(
                scenario,
                [port.number(), target, server],
                network.partitions.clone(),
                report,
            );
            let control = Arc::new(control?);
            network.proxies.push((control.clone(), port.number(), server));
            control
        };
        let steps = FaultSteps::new("proxy", scenario.next_name("proxy"), reporter);
        scenario.describe_lane(&steps.name, 0, &format!("to port {target}"));
        let link = Arc::new(Link { port, target, control, steps });
        let slot = scenario.adopt(link.clone(), caller);
        scenario.judge_before_teardown(slot.clone());
        Ok(Self { link, slot, only: None })
    }

    /// The port for clients to connect to, on `127.0.0.1`.
    pub fn port(&self) -> Port {
        self.link.port
    }

    /// This proxy, with faults and `heal` that apply only to what clients send.
    #[must_use = "the direction applies only to the proxy that is returned"]
    pub fn to_server(&self) -> Self {
        Self { only: Some(TO_SERVER), ..self.clone() }
    }

    /// This proxy, with faults and `heal` that apply only to what the server sends.
    #[must_use = "the direction applies only to the proxy that is returned"]
    pub fn to_client(&self) -> Self {
        Self { only: Some(TO_CLIENT), ..self.clone() }
    }

    /// Resets every connection, and refuses new ones. If none is open, the first to come is
    /// accepted and reset, since a refusal could not show that the fault has fired.
    ///
    /// In one direction, the receiver sees the end of the stream and what is sent to it is dropped.
    /// The other direction goes on.
    #[track_caller]
    pub fn cut(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.change(Change::Cut, caller())
    }

    /// Lets nothing through, and closes nothing. A client can still connect, but the server does
    /// not hear of it. After [`heal`](Self::heal), all that was sent arrives in order.
    #[track_caller]
    pub fn blackhole(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.change(Change::Blackhole, caller())
    }

    /// Holds everything for `time`. In both directions, a round trip takes twice that.
    ///
    /// Up to 64 MiB can be under way in each direction of a connection, so the sender is not
    /// slowed.
    #[track_caller]
    pub fn delay(&self, time: Duration) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.change(Change::Delay(delay_within_limits(time)), caller())
    }

    /// Limits each direction of each connection to this many bytes a second.
    #[track_caller]
    pub fn throttle(
        &self,
        bytes_a_second: u64,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.change(Change::Throttle(bytes_a_second), caller())
    }

    /// Cuts each connection once this many more bytes have gone one way. Their receiver gets exactly
    /// those and then the end of the stream, and their sender is reset.
    ///
    /// With 0, that is at the next byte, so `to_client().cut_after(0)` loses a reply.
    ///
    /// The fault counts as fired even if no more bytes were to come. So to damage a reply, give
    /// fewer bytes than it has.
    #[track_caller]
    pub fn cut_after(&self, bytes: u64) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.change(Change::CutAfter(bytes), caller())
    }

    /// Ends every fault. A connection that was cut stays so.
    #[track_caller]
    pub fn heal(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.change(Change::Heal, caller())
    }

    /// Hands the report to the test to judge. Traffic goes on, but no further fault can be set.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        runtime::boxed(self.slot.clone().finish())
    }

    fn change(&self, change: Change, caller: Caller) -> BoxFuture<'static, Result<(), Error>> {
        let (link, only) = (self.link.clone(), self.only);
        let future = runtime::boxed(async move {
            let (step, fired) = (change.step(only), Fired::default());
            let refuse = |why| Err(FaultSteps::refusal(&step, why, caller));
            match change {
                Change::Heal => {}
                Change::Throttle(0) => return refuse("to let nothing through, use `blackhole()`"),
                Change::Delay(Duration::ZERO) => return refuse("to end a delay, use `heal()`"),
                _ => link.steps.expect(&step, &fired, caller)?,
            }
            link.steps.reporter.scenario.note_action();
            let began = sys::now();
            link.control
                .order(Box::new(move |switch| switch.change(change, only, &fired)))
                .await
                .at(caller)?;
            for direction in [TO_SERVER, TO_CLIENT] {
                if only.is_none_or(|only| only == direction) {
                    let text = change.step(Some(direction));
                    link.steps.draw(&link.steps.name, direction, change.name(), &text, began);
                }
            }
            link.steps.record(change.name(), step, began);
            Ok(())
        });
        must_await(&self.link.steps.reporter.scenario, change.name(), caller, future)
    }
}

debug!(Proxy, |it| [("port", it.link.port), ("target", it.link.target)]);

impl Fixture for Link {
    fn kind(&self) -> &'static str {
        "proxy"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            let _ = self.control.order(Box::new(|_| {})).await;
            self.steps.judge(&|step| match step.starts_with("cut_after") {
                true => "no connection carried that many bytes in one direction after the fault was set",
                false => {
                    "have the client use the proxy's `port()`, and wait for the fault's effect before `heal()`"
                }
            });
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let mut stable = json!({ "name": self.steps.name, "port": self.port });
        self.steps.write_to(&mut stable);
        let (mut details, target) = (stable.clone(), self.target.to_string());
        details["target"] = self.target.into();
        // A port that the harness has not handed out may differ from run to run.
        if self.steps.reporter.scenario.placeholders().apply(&target) != target {
            stable["target"] = self.target.into();
        }
        self.steps.reporter.findings().report(stable, details)
    }

    fn diagnostics(&self) -> String {
        if !self.control.was_down() {
            return String::new();
        }
        let (name, target) = (&self.steps.name, self.target);
        format!(
            "[{name}] reset a client, as nothing listened on port {target} of 127.0.0.1 or ::1\n"
        )
    }
}
