//! The kernel's notice of each TCP socket that ends, however short its life was. It names no process.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use libc::{BPF_ABS, BPF_H, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, sock_filter, sock_fprog};
use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::socket::{self, MsgFlags, NetlinkAddr, sockopt};
use nix::unistd::Pid;

use super::diag;
use crate::{InetSocket, wait_readable};

/// The groups for TCP over IPv4 and over IPv6.
const GROUPS: u32 = 0b101;
/// The kernel cuts this down to `net.core.rmem_max`.
const QUEUE_SIZE: usize = 16 << 20;
/// A filter for more would not fit, so then every notice comes.
const MAX_FILTERED: usize = 200;
const TAKEN_AT_ONCE: usize = 1 << 16;

pub struct Closings(OwnedFd);

impl Closings {
    /// At first it hears of no connection.
    pub fn open() -> io::Result<Self> {
        let closings = Self(diag::open()?);
        socket::setsockopt(&closings.0, sockopt::RcvBuf, &QUEUE_SIZE)?;
        closings.follow(&[])?;
        socket::bind(closings.0.as_raw_fd(), &NetlinkAddr::new(0, GROUPS))?;
        Ok(closings)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// Hears of the connections to and from `ports`. The rest of the machine's would fill the queue.
    pub fn follow(&self, ports: &[u16]) -> io::Result<()> {
        let step = |code: u32, k: u32, jf| sock_filter { code: code as u16, jt: 0, jf, k };
        let (keep, mut steps) = (step(BPF_RET, u32::MAX, 0), Vec::new());
        for port_at in [diag::HEADER + 4, diag::HEADER + 6] {
            steps.push(step(BPF_LD | BPF_H | BPF_ABS, port_at as u32, 0));
            // The markers of `catch_up` are connected to port 0.
            for &port in ports.iter().take(MAX_FILTERED).chain(&[0]) {
                steps.extend([step(BPF_JMP | BPF_JEQ, port.into(), 1), keep]);
            }
        }
        steps.push(if ports.len() > MAX_FILTERED { keep } else { step(BPF_RET, 0, 0) });
        let filter = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        let (fd, size) = (self.0.as_raw_fd(), size_of::<sock_fprog>() as libc::socklen_t);
        // SAFETY: `filter` has that size, and its steps outlive the call, which copies them.
        Errno::result(unsafe {
            let filter = (&raw const filter).cast();
            libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, filter, size)
        })?;
        Ok(())
    }

    /// The notices that have come. It is an error if any were lost.
    pub fn take(&self) -> io::Result<Vec<InetSocket>> {
        let (mut all, mut buffer) = (Vec::new(), [0; 1024]);
        for _ in 0..TAKEN_AT_ONCE {
            let length = match socket::recv(self.0.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT)
            {
                Err(Errno::EAGAIN) => break,
                length => length?,
            };
            all.extend(buffer.get(diag::HEADER..length).and_then(diag::inet_socket));
        }
        Ok(all)
    }

    /// The notices of all sockets that have ended by now.
    ///
    /// Each core sends its own, later but in order. So this ends a marker on each, and waits for those.
    pub fn catch_up(&self, until: Instant) -> io::Result<Vec<InetSocket>> {
        let (this_thread, mut markers, mut all) = (Pid::from_raw(0), Vec::new(), Vec::new());
        let cores = sched_getaffinity(this_thread)?;
        for core in (0..CpuSet::count()).filter(|&core| cores.is_set(core) == Ok(true)) {
            let mut only = CpuSet::new();
            let _ = only.set(core).and_then(|()| sched_setaffinity(this_thread, &only));
            let marker = tokio::net::TcpSocket::new_v4()?;
            marker.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            markers.push(marker.local_addr()?);
        }
        let _ = sched_setaffinity(this_thread, &cores);
        while !markers.is_empty() {
            if Instant::now() >= until {
                return Err(io::Error::other("the kernel gives no notice of closed sockets"));
            }
            wait_readable(&[self.fd()], Some(until));
            for socket in self.take()? {
                match markers.iter().position(|marker| *marker == socket.local) {
                    Some(at) if socket.remote.is_none() => _ = markers.swap_remove(at),
                    _ => all.push(socket),
                }
            }
        }
        Ok(all)
    }
}
