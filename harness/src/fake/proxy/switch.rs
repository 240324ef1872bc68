//! A proxy's thread, which alone touches its sockets. So a change is in force once it has been made.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{Backlog, Shutdown, listen, shutdown};
use tokio::sync::oneshot;

use super::connection::Connection;
use super::faults::{Change, Faults, Fired};
use super::lane::MAX_HELD;
use super::sides::Sides;
use crate::base::{Error, Result, SLOW, runtime};

/// A connection is accepted, then answered, then read, and then written.
const PASSES_TO_CATCH_UP: usize = 4;
const ACCEPTED_AT_ONCE: usize = 256;

type Order = Box<dyn FnOnce(&mut Switch) + Send>;

/// How the test reaches the thread.
pub(super) struct Control {
    orders: mpsc::Sender<Order>,
    bell: UnixStream,
}

pub(super) struct Switch {
    port: u16,
    target: u16,
    /// Where the connections end up, past any further proxies.
    server: u16,
    /// `None` while connections are refused.
    listener: Option<TcpListener>,
    /// After an error, until when none is accepted.
    resting: Option<Instant>,
    connections: Vec<Connection>,
    faults: [Faults; 2],
    partitions: Vec<Arc<Sides>>,
    bell: UnixStream,
    buffer: Vec<u8>,
    report: Box<dyn Fn(Error) + Send>,
}

impl Control {
    pub(super) fn start(
        [port, target, server]: [u16; 3],
        partitions: Vec<Arc<Sides>>,
        report: impl Fn(Error) + Send + 'static,
    ) -> Result<Self, Error> {
        let open = || {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_nonblocking(true)?;
            io::Result::Ok((ours, theirs, bind(port)?))
        };
        let (ours, bell, listener) = open().map_err(|error| cannot("listen", &error))?;
        let (orders, queue) = mpsc::channel::<Order>();
        let mut switch = Switch {
            port,
            target,
            server,
            listener: Some(listener),
            resting: None,
            connections: Vec::new(),
            faults: Default::default(),
            partitions,
            bell,
            buffer: vec![0; MAX_HELD],
            report: Box::new(report),
        };
        runtime::spawn_thread("proxy", move || {
            runtime::block_sigpipe();
            loop {
                if !switch.pass(true) {
                    continue;
                } else if matches!(switch.bell.read(&mut [0; 64]), Ok(0)) {
                    return;
                }
                for order in queue.try_iter() {
                    order(&mut switch);
                }
            }
        })?;
        Ok(Self { orders, bell: ours })
    }

    /// Has `change` made, after the traffic that has arrived by now has met the old conditions.
    pub(super) async fn order(
        &self,
        change: impl FnOnce(&mut Switch) + Send + 'static,
    ) -> Result<(), Error> {
        let (done, wait) = oneshot::channel();
        let _ = self.orders.send(Box::new(move |switch| {
            (0..PASSES_TO_CATCH_UP).for_each(|_| _ = switch.pass(false));
            change(switch);
            switch.forward(|_| true);
            let _ = done.send(());
        }));
        // If it is full, it is ringing already.
        let _ = (&self.bell).write(b"!");
        wait.await.map_err(|_| Error::internal("a proxy's thread has ended"))
    }
}

fn bind(port: u16) -> io::Result<TcpListener> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    listen(&socket, Backlog::MAXCONN)?;
    Ok(socket.as_fd().try_clone_to_owned()?.into())
}

fn cannot(verb: &str, error: &io::Error) -> Error {
    let help = "each connection takes two file descriptors; see `ulimit -n`";
    Error::unproven(format!("the proxy cannot {verb}: {error}"))
        .note("help", if error.raw_os_error() == Some(libc::EMFILE) { help } else { "" })
}

impl Switch {
    pub(super) fn change(&mut self, change: Change, only: Option<usize>, fired: &Fired) {
        for direction in (0..2).filter(|&direction| only.is_none_or(|only| only == direction)) {
            change.apply(&mut self.faults[direction], fired.clone());
            if let Change::CutAfter(_) = change {
                self.connections.iter_mut().for_each(|it| it.lanes[direction].passed = 0);
            }
        }
    }

    pub(super) fn add_partition(&mut self, sides: Arc<Sides>) {
        self.judge(&sides, 0);
        self.partitions.push(sides);
    }

    pub(super) fn remove_partition(&mut self, sides: &Arc<Sides>) {
        sides.fired.heal();
        self.partitions.retain(|known| !Arc::ptr_eq(known, sides));
        for connection in &mut self.connections {
            connection.crossings.retain(|(known, _)| !Arc::ptr_eq(known, sides));
        }
    }

    /// Has a partition judge the connections from the index `first` on.
    fn judge(&mut self, sides: &Arc<Sides>, first: usize) {
        let judge = sides.judge(self.port, self.server);
        for connection in &mut self.connections[first..] {
            connection.crossings.push((sides.clone(), judge(connection.client_port)));
        }
    }

    /// Deals with what is ready, and says whether the bell has rung.
    fn pass(&mut self, waits: bool) -> bool {
        let mut polled = vec![PollFd::new(self.bell.as_fd(), PollFlags::POLLIN)];
        let listener = self.listener.as_ref().filter(|_| self.resting.is_none());
        polled.extend(listener.map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN)));
        let (first, mut owners, mut due) = (polled.len(), Vec::new(), self.resting);
        for (index, connection) in self.connections.iter().enumerate() {
            if let Some(at) = connection.due() {
                due = Some(due.map_or(at, |due| due.min(at)));
            }
            for end in [0, 1] {
                // A socket that has hung up would end every wait, even with no interest in it.
                let interest = connection.interest(end);
                if let Some(socket) = connection.ends[end].as_ref().filter(|_| !interest.is_empty())
                {
                    polled.push(PollFd::new(socket.as_fd(), interest));
                    owners.push((index, end));
                }
            }
        }
        let _ = poll(
            &mut polled,
            if waits { crate::sys::timeout_until(due) } else { PollTimeout::ZERO },
        );
        let ready: Vec<bool> = polled.iter().map(|fd| fd.any() != Some(false)).collect();
        let (now, mut has_news) = (Instant::now(), vec![false; self.connections.len()]);
        for (at, &(index, end)) in owners.iter().enumerate() {
            if ready[first + at] {
                self.connections[index].read(end, &mut self.buffer, now);
                has_news[index] = true;
            }
        }
        self.resting.take_if(|until| *until <= now);
        if first > 1 && ready[1] {
            self.accept();
        }
        self.forward(|index| index >= has_news.len() || has_news[index]);
        ready[0]
    }

    fn accept(&mut self) {
        let (first, Some(listener)) = (self.connections.len(), &self.listener) else { return };
        for _ in 0..ACCEPTED_AT_ONCE {
            match listener.accept().and_then(|(client, from)| Connection::new(client, from.port()))
            {
                Ok(connection) => self.connections.push(connection),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    (self.report)(cannot("accept a connection", &error));
                    self.resting = Some(Instant::now() + SLOW);
                    break;
                }
            }
        }
        self.partitions.clone().iter().for_each(|sides| self.judge(sides, first));
    }

    /// Moves on the connections that have news, by their index, and those that wait for a time.
    fn forward(&mut self, has_news: impl Fn(usize) -> bool) {
        let (now, mut any_is_over) = (Instant::now(), false);
        for (index, connection) in self.connections.iter_mut().enumerate() {
            if has_news(index) || connection.due().is_some() {
                if let Err(error) = connection.forward(&self.faults, self.target, now) {
                    (self.report)(cannot("call its server", &error));
                }
                any_is_over |= connection.is_over();
            }
        }
        if any_is_over {
            self.connections.retain(|connection| !connection.is_over());
        }
        self.keep_listener();
    }

    /// A refusal cannot be seen from here, so a cut refuses connections only once it has hit one.
    fn keep_listener(&mut self) {
        let has_hit = |faults: &Faults| faults.cut.as_ref().is_some_and(Fired::get);
        if has_hit(&self.faults[0]) && has_hit(&self.faults[1]) {
            // A child that another thread is forking may hold it too, which closing would not end.
            self.listener
                .take()
                .inspect(|listener| _ = shutdown(listener.as_raw_fd(), Shutdown::Both));
        } else if self.listener.is_none() {
            self.listener = bind(self.port).map_err(|it| (self.report)(cannot("listen", &it))).ok();
        }
    }
}
