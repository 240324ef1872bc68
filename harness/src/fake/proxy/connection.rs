//! One client's connection, and the one to the server that stands for it.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpStream};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::socket::{SockaddrIn, connect, setsockopt, sockopt};

use super::faults::{Faults, Fired, TO_CLIENT, TO_SERVER};
use super::lane::{Halt, Lane};
use super::sides::{Crossing, Sides};

pub(super) struct Connection {
    /// The client's socket, and the server's once it has been called. `None` again after a reset.
    pub(super) ends: [Option<TcpStream>; 2],
    pub(super) client_port: u16,
    dial: Dial,
    pub(super) lanes: [Lane; 2],
    halts: [Halt; 2],
    /// What each partition in force makes of it.
    pub(super) crossings: Vec<(Arc<Sides>, Crossing)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dial {
    /// Through a silence, the server does not hear of it.
    NotYet,
    Ringing,
    Answered,
}

impl Connection {
    pub(super) fn new(client: TcpStream, client_port: u16) -> io::Result<Self> {
        client.set_nonblocking(true)?;
        let _ = client.set_nodelay(true);
        let (ends, halts, (lanes, crossings)) =
            ([Some(client), None], [Halt::Idle; 2], Default::default());
        Ok(Self { ends, client_port, dial: Dial::NotYet, lanes, halts, crossings })
    }

    /// What to wait for at one end.
    pub(super) fn interest(&self, end: usize) -> PollFlags {
        if end == TO_CLIENT && self.dial == Dial::Ringing {
            return PollFlags::POLLOUT;
        }
        let reads = if self.lanes[end].has_room() { libc::POLLIN } else { 0 };
        let writes = if matches!(self.halts[1 - end], Halt::Full) { libc::POLLOUT } else { 0 };
        PollFlags::from_bits_retain(reads | writes)
    }

    /// When a delay or a throttle next lets something pass.
    pub(super) fn due(&self) -> Option<Instant> {
        match self.halts {
            [Halt::Until(one), Halt::Until(other)] => Some(one.min(other)),
            [Halt::Until(due), _] | [_, Halt::Until(due)] => Some(due),
            _ => None,
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.lanes[TO_SERVER].is_done() && self.lanes[TO_CLIENT].is_done()
    }

    /// Reads once from an end at which something has happened.
    pub(super) fn read(&mut self, end: usize, buffer: &mut [u8], now: Instant) {
        let Some(socket) = &self.ends[end] else { return };
        if end == TO_CLIENT && self.dial == Dial::Ringing {
            // A reset is for a later read to find, after what the server has sent before it.
            match socket.peer_addr().is_ok() || socket.peek(&mut [0]).is_ok() {
                true => self.dial = Dial::Answered,
                false => self.reset(now),
            }
        } else if self.lanes[end].has_room() {
            self.lanes[end].read(socket, buffer, now);
        }
    }

    /// Passes on what may pass. An error is the machine's, and not the server's.
    pub(super) fn forward(
        &mut self,
        faults: &[Faults; 2],
        target: u16,
        now: Instant,
    ) -> io::Result<()> {
        if let [Faults { cut: Some(one), .. }, Faults { cut: Some(other), .. }] = faults {
            [one, other].into_iter().for_each(Fired::set);
            self.reset(now);
            return Ok(());
        }
        let is_parted = !self.crossings.is_empty() && self.is_parted(now);
        for direction in [TO_SERVER, TO_CLIENT] {
            let (faults, is_calling) =
                (&faults[direction], direction == TO_SERVER && self.dial == Dial::NotYet);
            self.halts[direction] = Halt::Idle;
            if is_parted || self.is_over() {
                continue;
            } else if let Some(fired) = faults.cut.as_ref().filter(|_| self.dial == Dial::Answered)
            {
                fired.set();
                self.lanes[direction].sever(self.ends[1 - direction].as_ref());
            } else if let Some(fired) = &faults.silence {
                let lane = &self.lanes[direction];
                if is_calling || lane.has_traffic() {
                    fired.hold(is_calling || lane.has_bytes());
                }
            } else if is_calling {
                self.call(target, now).inspect_err(|_| self.reset(now))?;
            } else if self.dial == Dial::Answered {
                self.write(direction, faults, now);
            }
        }
        Ok(())
    }

    fn write(&mut self, direction: usize, faults: &Faults, now: Instant) {
        let Some(receiver) = &self.ends[1 - direction] else { return };
        match self.lanes[direction].write(receiver, faults, now) {
            Halt::Reset => self.reset(now),
            // A reset could overtake the last bytes, so their receiver gets an ordinary end.
            Halt::Spent => {
                self.lanes[direction].sever(Some(receiver));
                self.lanes[direction].close(now);
                self.lanes[1 - direction].sever(None);
                self.ends[direction].take().into_iter().for_each(reset);
                self.halts = [Halt::Idle; 2];
            }
            halt => self.halts[direction] = halt,
        }
    }

    /// Whether a partition holds it up, which is then that partition's doing.
    fn is_parted(&mut self, now: Instant) -> bool {
        let is_new = self.dial == Dial::NotYet;
        let [sent, answered] = self.lanes.each_ref().map(Lane::has_bytes);
        let (mut is_parted, mut is_refused) = (false, false);
        for (sides, crossing) in &mut self.crossings {
            match *crossing {
                Crossing::Across => {
                    is_parted = true;
                    if is_new || self.lanes.iter().any(Lane::has_traffic) {
                        sides.fired.hold(is_new || sent || answered);
                    }
                }
                // A server that began to listen now would get a connection that was never judged.
                Crossing::NoServer => is_refused |= is_new,
                Crossing::Hidden if sent || answered => sides.report_unknown(crossing),
                Crossing::CallerGone if sent => sides.report_unknown(crossing),
                Crossing::Hidden | Crossing::CallerGone | Crossing::Within => {}
            }
        }
        if is_refused {
            self.reset(now);
        }
        is_parted
    }

    fn call(&mut self, target: u16, now: Instant) -> io::Result<()> {
        // It does not block, so a server with a full backlog holds up no other connection.
        let server =
            TcpStream::from(tokio::net::TcpSocket::new_v4()?.as_fd().try_clone_to_owned()?);
        let _ = server.set_nodelay(true);
        let address = SockaddrIn::from(SocketAddrV4::new(Ipv4Addr::LOCALHOST, target));
        match connect(server.as_raw_fd(), &address) {
            Ok(()) | Err(Errno::EINPROGRESS) => {
                (self.ends[TO_CLIENT], self.dial) = (Some(server), Dial::Ringing);
            }
            Err(Errno::ECONNREFUSED) => self.reset(now),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn reset(&mut self, now: Instant) {
        self.ends.iter_mut().filter_map(Option::take).for_each(reset);
        for lane in &mut self.lanes {
            lane.sever(None);
            lane.close(now);
        }
    }
}

fn reset(socket: TcpStream) {
    let _ = setsockopt(&socket, sockopt::Linger, &libc::linger { l_onoff: 1, l_linger: 0 });
}
