//! The switch's thread, which alone touches its state, and how the test reaches it.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};

use harness_base::{Error, Result, runtime};
use harness_core::host::Host;
use harness_core::scenario::Scenario;
use harness_sys::NetNamespace;
use tokio::sync::oneshot;

use super::switch::Switch;
use crate::gateway::Plug;

type Order = Box<dyn FnOnce(&mut Switch) + Send>;

pub(super) struct Control {
    orders: mpsc::Sender<Order>,
    bell: Arc<UnixStream>,
}

impl Control {
    /// The thread runs until this is dropped.
    pub(super) fn start(
        scenario: &Scenario,
        gateway: &NetNamespace,
        own: Plug,
    ) -> Result<Self, Error> {
        let open = || {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_nonblocking(true)?;
            let ours = Arc::new(ours);
            let bell = Arc::downgrade(&ours);
            let clock = scenario.alarm(move || bell.upgrade().iter().for_each(|bell| ring(bell)));
            io::Result::Ok((Switch::open(own, clock)?, ours, theirs))
        };
        let (orders, queue) = mpsc::channel::<Order>();
        let start = || {
            let (mut switch, ours, mut bell) = open().map_err(cannot_switch)?;
            runtime::spawn_thread("switch", move || {
                loop {
                    while !switch.serve(bell.as_fd()) {}
                    if bell.read(&mut [0; 64]).is_ok_and(|count| count == 0) {
                        return;
                    }
                    for order in queue.try_iter() {
                        switch.catch_up();
                        order(&mut switch);
                    }
                }
            })?;
            Ok(Self { orders, bell: ours })
        };
        gateway.enter(start).map_err(cannot_switch)?
    }

    /// Has `work` done, after the packets that have come by now have met the old conditions.
    pub(super) async fn order<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Switch) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (done, outcome) = oneshot::channel();
        self.send(Box::new(move |switch| _ = done.send(work(switch))));
        outcome.await.map_err(|_| has_ended())?.map_err(cannot_switch)
    }

    /// Returns once the host gets what is sent to all.
    pub(super) fn add_host(&self, host: Host, plug: Plug) -> Result<(), Error> {
        let (done, outcome) = mpsc::channel();
        self.send(Box::new(move |switch| {
            switch.add_host(host, plug);
            let _ = done.send(());
        }));
        outcome.recv().map_err(|_| has_ended())
    }

    fn send(&self, order: Order) {
        if self.orders.send(order).is_ok() {
            ring(&self.bell);
        }
    }
}

fn ring(mut bell: &UnixStream) {
    // If it is full, it is ringing already.
    let _ = bell.write(b"!");
}

fn has_ended() -> Error {
    Error::internal("the thread of the switch between the hosts has ended")
}

fn cannot_switch(error: io::Error) -> Error {
    let help = "hosts need a kernel with veth, packet sockets, policy routing and `tcp_diag`";
    Error::unproven(format!("the switch between the hosts has failed: {error}")).note("help", help)
}
