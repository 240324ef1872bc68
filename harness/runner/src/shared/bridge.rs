//! Lets an isolated test reach a set-up's TCP ports, under their own numbers.
//!
//! The test listens on each in its network, and gives the socket to the keeper, which is outside.
//! So the test holds nothing of the machine's network, and its deferred commands still get through.

use std::io;
use std::net::{self, Ipv4Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex};

use harness_base::protocol::GRACE;
use harness_base::protocol::shared::ToKeeper;
use harness_base::{SLOW, Watched, lock, runtime, scaled};
use harness_core::scenario::Scenario;
use harness_sys::{self as sys, Channel, Tree};
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::{TcpListener, TcpStream};

/// The addresses of the set-ups that a test, or another set-up, has used.
#[derive(Default)]
struct Known(Vec<SocketAddr>);

/// In a set-up: where on loopback it serves. Its value may also hold the address of one that it uses.
pub(super) fn addresses(scenario: &Scenario) -> Vec<SocketAddr> {
    let mut all = sys::loopback_listeners(&Tree::new(scenario.root()).members());
    // Another daemon may listen there on its behalf, as Docker does.
    for port in scenario.leased_ports() {
        all.push((Ipv4Addr::LOCALHOST, port).into());
    }
    all.extend(&lock(scenario.extension::<Mutex<Known>>()).0);
    all
}

/// In whoever uses a set-up: makes its `addresses` work here.
pub(super) fn open(
    scenario: &Scenario,
    addresses: &[SocketAddr],
    keeper: &Channel,
) -> Result<(), String> {
    let Known(known) = &mut *lock(scenario.extension());
    for &address in addresses {
        if known.contains(&address) {
            continue;
        }
        known.push(address);
        if !scenario.is_isolated() {
            continue;
        }
        if address.ip() == Ipv4Addr::LOCALHOST {
            scenario.serve_on_every_host(address.port()).map_err(|error| error.to_string())?;
        }
        let listener = net::TcpListener::bind(address);
        let sent = listener.and_then(|it| keeper.send_with(&ToKeeper::Bridge, &[it.as_raw_fd()]));
        sent.map_err(|error| match error.kind() {
            io::ErrorKind::AddrInUse => format!("it serves on {address}, and so does this test"),
            _ => format!("{address} cannot be opened in this test's network: {error}"),
        })?;
    }
    Ok(())
}

/// In a keeper: the bridges of one test.
#[derive(Clone, Default)]
pub(super) struct Bridges {
    is_over: Arc<Watched<bool>>,
}

impl Bridges {
    /// Leads each connection to `listener` on to the same address in our own network.
    pub(super) fn add(&self, listener: OwnedFd) -> io::Result<()> {
        let (_core, listener) = (runtime::core().enter(), net::TcpListener::from(listener));
        listener.set_nonblocking(true)?;
        let (address, listener) = (listener.local_addr()?, TcpListener::from_std(listener)?);
        let bridges = self.clone();
        runtime::spawn(async move {
            let over = bridges.is_over.until_it_is(true);
            runtime::race(over, bridges.accept(listener, address)).await;
        });
        Ok(())
    }

    pub(super) fn close(&self) {
        self.is_over.set(true);
    }

    async fn accept(&self, listener: TcpListener, address: SocketAddr) {
        loop {
            match listener.accept().await {
                Ok((client, _)) => drop(runtime::spawn(self.clone().carry(client, address))),
                // Out of descriptors, until a connection ends.
                Err(_) => runtime::sleep(SLOW).await,
            }
        }
    }

    async fn carry(self, mut client: TcpStream, address: SocketAddr) {
        let Ok(mut server) = TcpStream::connect(address).await else { return reset(&client) };
        let _ = client.set_nodelay(true).and(server.set_nodelay(true));
        let copied =
            async { tokio::io::copy_bidirectional(&mut client, &mut server).await.is_ok() };
        let given_up = async {
            self.is_over.until_it_is(true).await;
            // For what the test sent last.
            runtime::sleep(scaled(GRACE)).await;
            true
        };
        if !runtime::race(copied, given_up).await {
            reset(&client);
            reset(&server);
        }
    }
}

/// Has a connection end in an error when it is dropped, so that its peer does not see a clean end.
fn reset(stream: &TcpStream) {
    let _ = setsockopt(stream, sockopt::Linger, &libc::linger { l_onoff: 1, l_linger: 0 });
}
