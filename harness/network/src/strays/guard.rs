//! Reads the gateway's sockets into the log, and has it judged when no program is left.

use std::future::poll_fn;
use std::io;
use std::net::{SocketAddr, SocketAddrV4};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};

use harness_base::evidence::{Reason, Report};
use harness_base::{BoxFuture, Error, lock, runtime, text};
use harness_core::scenario::{Fixture, Scenario};
use harness_sys::{self as sys, Listeners, Tree};
use serde_json::json;
use tokio::io::unix::AsyncFd;

use super::attempt::{Attempt, Way};
use super::log::Log;
use super::packet::{ICMP, ICMPV6, Packet, TCP, UDP};
use super::tap::{Flow, Tap};
use crate::names::{self, Asker, LookUp, NAME_SERVER, NameServer, Names};

/// How many packets are read from a socket before other tasks get their turn.
const ROUND: usize = 64;
/// More than any socket holds.
const ALL_WAITING: usize = 100_000;
/// Room for the longest IPv4 header, and for what we read after it.
const READ_OF_PACKET: usize = 68;

pub(crate) struct Guard {
    this: Weak<Self>,
    pub(super) log: Arc<Log>,
    names: Arc<Names>,
    name_server: Arc<NameServer>,
    taps: Vec<Tap>,
    /// Held while packets are read, so that none is between its socket and the log.
    reading: Mutex<()>,
}

/// Judges what the test's own code tries after `Scenario::finish`.
struct Afterwards {
    guard: Arc<Guard>,
    since: u64,
}

impl Guard {
    /// Watches the network that this thread is in.
    pub(crate) fn start(scenario: &Scenario, names: Arc<Names>) -> io::Result<Arc<Self>> {
        let _core = runtime::core().enter();
        let log = Arc::new(Log::new(scenario, names.clone()));
        let (shared_log, shared_names) = (log.clone(), names.clone());
        let report = move |look_up, asker| note_look_up(&shared_log, &shared_names, look_up, asker);
        let name_server = NameServer::start(names.clone(), Box::new(report))?;
        let mut taps = Vec::new();
        for (is_ipv6, protocols) in [(false, [TCP, UDP, ICMP]), (true, [TCP, UDP, ICMPV6])] {
            for protocol in protocols {
                match Tap::open(is_ipv6, protocol) {
                    Err(error) if is_ipv6 && error.raw_os_error() == Some(libc::EAFNOSUPPORT) => {}
                    tap => taps.push(tap?),
                }
            }
        }
        let reading = Mutex::default();
        let guard = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            log,
            names,
            name_server,
            taps,
            reading,
        });
        let watching = guard.clone();
        runtime::spawn(poll_fn(move |context| watching.watch(context)));
        scenario.adopt(guard.clone(), scenario.test().caller());
        Ok(guard)
    }

    pub(crate) fn scenario(&self) -> &Scenario {
        &self.log.scenario
    }

    /// From now on, connections to `address` are a fake's business.
    pub(crate) fn pass_over(&self, address: SocketAddrV4) -> io::Result<()> {
        let flow = Flow { source: None, destination: address.into() };
        let mut taps = self.taps.iter().filter(|tap| tap.protocol == TCP && !tap.is_ipv6);
        taps.try_for_each(|tap| tap.ignore(flow))
    }

    /// Takes in all that has been sent by now.
    pub(crate) fn catch_up(&self) {
        self.read(ALL_WAITING, &|| self.name_server.answer_one());
        for tap in &self.taps {
            self.read(ALL_WAITING, &|| self.take_packet(tap));
        }
    }

    fn watch(&self, context: &mut Context<'_>) -> Poll<()> {
        self.read_ready(&self.name_server.socket, context, &|| self.name_server.answer_one());
        for tap in &self.taps {
            self.read_ready(&tap.socket, context, &|| self.take_packet(tap));
        }
        Poll::Pending
    }

    fn read_ready(
        &self,
        socket: &AsyncFd<impl AsRawFd>,
        context: &mut Context<'_>,
        take_one: &dyn Fn() -> io::Result<()>,
    ) {
        while let Poll::Ready(Ok(mut ready)) = socket.poll_read_ready(context) {
            if !self.read(ROUND, take_one) {
                return context.waker().wake_by_ref();
            }
            ready.clear_ready();
        }
    }

    /// Takes up to `limit` packets, and says whether that was all.
    fn read(&self, limit: usize, take_one: &dyn Fn() -> io::Result<()>) -> bool {
        let _reading = lock(&self.reading);
        for _ in 0..limit {
            match take_one() {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return true,
                Err(error) => {
                    let failure = Error::internal(format!("cannot read a stray packet: {error}"));
                    self.log.doubt(Reason::HarnessFault, failure);
                    return true;
                }
            }
        }
        false
    }

    fn take_packet(&self, tap: &Tap) -> io::Result<()> {
        let mut buffer = [0; READ_OF_PACKET];
        let received = sys::raw::receive(tap.socket.as_fd(), &mut buffer)?;
        let Some(packet) = Packet::parse(&buffer, &received) else { return Ok(()) };
        let (source, destination) =
            (packet.source, SocketAddr::new(packet.destination, packet.port()));
        let (way, is_ours) = match tap.protocol {
            TCP => (
                Way::Tcp(packet.port()),
                destination == NAME_SERVER.into() || self.names.is_served(destination),
            ),
            UDP => (Way::Udp(packet.port()), destination == NAME_SERVER.into()),
            _ if packet.is_ping() && !names::stays_near(packet.destination) => (Way::Ping, false),
            _ => return Ok(()),
        };
        let (is_ping, host) = (way == Way::Ping, self.names.name_of(packet.destination));
        let attempt = Attempt { host, from: self.names.other_host_at(source), way };
        let is_news =
            !is_ours && !names::stays_near(packet.destination) && self.log.add(attempt, &|| None);
        // If either fails, the attempt is still known, and an overflow would be too.
        if is_ping {
            let _ =
                sys::raw::send(tap.socket.as_fd(), &packet.refusal(), packet.destination, source);
        } else if !is_news {
            let _ = tap.ignore(Flow { source: Some(source), destination });
        }
        Ok(())
    }

    /// Catches up, and notes each reason why an attempt may have been missed.
    fn take_stock(&self) {
        self.catch_up();
        let taps = self.taps.iter().map(|tap| tap.socket.as_fd());
        if taps
            .chain([self.name_server.socket.as_fd()])
            .any(|it| sys::raw::drops(it).ok() != Some(0))
        {
            let failure = Error::unproven("packets for the outside came too fast to be read")
                .note("why", "an attempt may have been missed")
                .note("help", "`sudo sysctl -w net.core.rmem_max=4194304` gives them more room");
            self.log.doubt(Reason::Overflow, failure);
        }
        if !self.names.files.lead_to_our_server() {
            let failure = Error::unproven("/etc/resolv.conf was replaced while the test ran")
                .note("why", "look-ups have not come to the test's name server since then");
            self.log.doubt(Reason::WatchLost, failure);
        }
    }
}

fn note_look_up(log: &Log, names: &Names, look_up: LookUp, asker: Asker) {
    let LookUp { host, kind, new_address } = look_up;
    if let Some(address) = new_address {
        names::add_placeholder(&log.scenario, address, &host);
    }
    let (from, way) =
        (names.other_host_at(asker.address.ip()), kind.map_or(Way::LookUp, Way::Query));
    log.add(Attempt { host, from, way }, &|| program_of(&log.scenario, asker));
}

/// The program that waits for our answer, and so still has the socket that it has asked through.
fn program_of(scenario: &Scenario, asker: Asker) -> Option<String> {
    asker.uses_udp.then_some(())?;
    let pid =
        Listeners::of(&Tree::new(scenario.root()).members())?.udp_sender(asker.address.port())?;
    if pid == std::process::id() as sys::Pid {
        return Some("the test's own code".into());
    }
    let program = sys::arguments(pid).into_iter().next()?;
    Some(format!("`{}`", text::escaped_line(&text::lossless(Path::new(&program).file_name()?))))
}

impl Fixture for Guard {
    fn kind(&self) -> &'static str {
        "outside"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            self.take_stock();
            let (scenario, since) = (&self.log.scenario, sys::now());
            if let Some(guard) = self.this.upgrade() {
                scenario
                    .adopt_check(Arc::new(Afterwards { guard, since }), scenario.test().caller());
            }
            self.log.report(true)
        })
    }

    fn so_far(&self) -> Report {
        self.catch_up();
        self.log.report(false)
    }

    fn is_unused(&self) -> bool {
        self.log.is_unused()
    }
}

impl Fixture for Afterwards {
    fn kind(&self) -> &'static str {
        self.guard.kind()
    }

    fn so_far(&self) -> Report {
        self.guard.catch_up();
        self.guard.log.unexpected(self.since).report(json!({}), json!({}))
    }
}
