//! Attempts to reach anything outside an isolated test.
//!
//! The gateway's kernel refuses them. `tap` gets a copy of each packet that it refuses, and the name server
//! tells of look-ups. `guard` reads both into the `log`, which judges each `attempt` at the end.

mod attempt;
mod guard;
mod log;
mod packet;
mod tap;

use std::sync::Arc;

use harness_base::{Caller, Error, Result, caller, debug, runtime};

use crate::names::Target;
pub(crate) use guard::Guard;
use log::Rule;

/// All that lies beyond the network of an isolated test. Clones are the same.
///
/// [Isolated tests](../manual/isolation/index.html) is the guide.
///
/// Every attempt to reach it is refused at once. Unless the test [allows](Self::allow) or [expects](Self::expect)
/// the attempt, it also fails the test (`unexpected-attempt`), even if the program says nothing of it. That holds
/// for the test's own code too, and until the test's process ends, which is after its started programs have stopped.
///
/// # What counts
///
/// | Attempt | The program gets | The evidence reads |
/// |---|---|---|
/// | a TCP connection | `ECONNREFUSED` | `example.com:443` |
/// | a UDP datagram | `ECONNREFUSED`, if its socket is connected | `192.0.2.1:8125 (udp)` |
/// | a ping | "administratively prohibited" | `192.0.2.1 (ping)` |
/// | a look-up that no connection follows | an address that leads nowhere | `example.com (look-up)` |
/// | a query of another type | no records | `example.com (MX look-up)` |
/// | a look-up of an address's name | no such name | `192.0.2.1 (reverse look-up)` |
///
/// These are no attempts: looking up `localhost`, the machine's own name, a host, a name that a service has, or the
/// address of any of them; connecting a UDP socket that then sends nothing; broadcast and multicast; and trying
/// the name of a host that the test makes later.
///
/// # Evidence
///
/// ```json
/// { "kind": "outside", "attempts": ["192.0.2.1:8125 (udp) from db", "example.com:443"], "verdict": "held" }
/// ```
///
/// Each attempt is listed once, in alphabetical order, with the host that made it unless that is the test's own. A
/// test that makes no attempt has no such entry. The timeline has the first time of each.
///
/// The address that a name is given depends on the order of look-ups, so wherever a program prints it, it reads
/// `[host:example.com]`. To redact a part of that name, call `redact` before the look-up.
///
/// # Limits
///
/// - A packet does not say which program sent it. On the Linux back end, a report names the program that looked
///   the name up.
/// - Past 1,000 different attempts the test is `Unproven` (`journal-full`). So it is if packets come faster than
///   they can be read (`overflow`).
/// - A command of `defer_command` runs after the test's process has ended. It gets nowhere either, but its attempts
///   are not reported. Use `defer` or `defer_after_stop` for a cleanup that should be watched.
/// - Packets of other protocols, such as SCTP, get nowhere either, but are not reported.
/// - A daemon of the machine that is reached by a path, such as Docker's or D-Bus, can still act on a program's
///   behalf. nscd, systemd-resolved and Avahi have their own sockets hidden.
#[derive(Clone)]
pub struct Outside(Arc<Guard>);

impl Outside {
    pub(crate) fn new(guard: Arc<Guard>) -> Self {
        Self(guard)
    }

    /// Lets the test pass in spite of attempts on `target`, earlier ones included. They are still refused.
    ///
    /// | `target` | Covers |
    /// |---|---|
    /// | `example.com`, `192.0.2.1`, `2001:db8::1` | any attempt on that host |
    /// | `example.com:443`, `[2001:db8::1]:53` | TCP and UDP to that port, and a look-up of that name |
    /// | `example.com:443/tcp`, `192.0.2.1/udp` | the same for only one of the two |
    /// | `*.example.com`, `*.example.com:443` | each name below that one, but not itself |
    /// | `*`, `*:123` | any host |
    ///
    /// A wildcard with a port, `/tcp` or `/udp` covers a look-up only if such an attempt follows it. If the program
    /// may stop between the two, spell the name out, or give the wildcard alone.
    ///
    /// Anything else for a target fails the test.
    #[track_caller]
    pub fn allow(&self, target: &str) -> Self {
        self.add_or_fail(target, false, caller())
    }

    /// [Allows](Self::allow) attempts on `target`, and fails the test if none has come by its end (`unused-rule`).
    ///
    /// If `target` has a port, a look-up alone is not enough. A datagram is, unless `target` ends in `/tcp`.
    #[track_caller]
    pub fn expect(&self, target: &str) -> Self {
        self.add_or_fail(target, true, caller())
    }

    /// [Allows](Self::allow) attempts on `target`, and waits for one. One that has come already counts.
    ///
    /// If `target` is only a host, the look-up ends the wait.
    ///
    /// ```rust,programs
    /// #[harness::e2e(isolated)]
    /// async fn it_reports_to_its_maker(s: harness::Scenario) -> harness::Result {
    ///     let script = "curl -s https://eu.metrics.example.invalid; exec sleep 600";
    ///     s.command("sh").args(["-c", script]).start().await?;
    ///     s.outside()?.wait_for_attempt("*.metrics.example.invalid:443").await?;
    ///     Ok(())
    /// }
    /// ```
    #[track_caller]
    pub fn wait_for_attempt(
        &self,
        target: &str,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (guard, caller) = (self.0.clone(), caller());
        let (what, target) = (format!("an attempt on {target}"), self.add(target, false, caller));
        runtime::boxed(async move {
            let (log, target) = (&guard.log, target?);
            let waited = log.scenario.bounded(&what, caller, log.wait_for(&target)).await;
            waited.map_err(|timeout| timeout.note("attempts", log.outline()))
        })
    }

    /// The attempts so far, as the evidence lists them.
    pub fn attempts(&self) -> Vec<String> {
        self.0.catch_up();
        self.0.log.lines()
    }

    fn add_or_fail(&self, target: &str, is_required: bool, caller: Caller) -> Self {
        if let Err(refusal) = self.add(target, is_required, caller) {
            self.0.log.scenario.fail(refusal);
        }
        self.clone()
    }

    fn add(&self, text: &str, is_required: bool, caller: Caller) -> Result<Target, Error> {
        self.0.log.scenario.ensure_unfinished(caller)?;
        let refuse = |why| Error::refused(format!("{text:?} is no target: {why}")).at(caller);
        let target = Target::parse_with_transport(text).map_err(refuse)?;
        self.0.log.add_rule(Rule {
            target: target.clone(),
            text: text.into(),
            is_required,
            caller,
        });
        Ok(target)
    }
}

debug!(Outside, |it| [("attempts", it.0.log.lines())]);
