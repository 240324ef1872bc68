//! Raw IP sockets, which get a copy of each packet of one protocol that their network receives.
//!
//! Unlike a packet socket, one of these closes without waiting for the kernel's other work.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{
    self, ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, sockopt,
};

use super::{Instruction, Received};

/// Without privilege, the kernel gives no more than `net.core.rmem_max`.
const BUFFER: usize = 4 << 20;

/// It never blocks. What it receives begins with the IP header in IPv4, and after that in IPv6.
pub fn open(is_ipv6: bool, protocol: u8) -> io::Result<OwnedFd> {
    let family = if is_ipv6 { libc::AF_INET6 } else { libc::AF_INET };
    let kind = libc::SOCK_RAW | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the call takes no pointer.
    let number = Errno::result(unsafe { libc::socket(family, kind, protocol.into()) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    let socket = unsafe { OwnedFd::from_raw_fd(number) };
    if is_ipv6 {
        socket::setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?;
    }
    Ok(socket)
}

/// Lets a socket of any kind hold as many packets as we may.
pub fn enlarge_buffer(socket: BorrowedFd<'_>) -> io::Result<()> {
    let forced = socket::setsockopt(&socket, sockopt::RcvBufForce, &BUFFER);
    Ok(forced.or_else(|_| socket::setsockopt(&socket, sockopt::RcvBuf, &BUFFER))?)
}

/// How many packets a socket of any kind has had no room for.
pub fn drops(socket: BorrowedFd<'_>) -> io::Result<u32> {
    const SO_MEMINFO: i32 = 55;
    const DROPS: usize = 8;
    let mut figures = [0_u32; DROPS + 1];
    let mut size = size_of_val(&figures) as libc::socklen_t;
    let (socket, place) = (socket.as_raw_fd(), figures.as_mut_ptr().cast());
    // SAFETY: at most `size` bytes are written to `figures`.
    Errno::result(unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, SO_MEMINFO, place, &mut size)
    })?;
    Ok(figures[DROPS])
}

/// Takes one packet, and keeps as much of its start as `buffer` holds.
pub fn receive(socket: BorrowedFd<'_>, buffer: &mut [u8]) -> io::Result<Received> {
    let (mut parts, mut control) = ([IoSliceMut::new(buffer)], nix::cmsg_space!(libc::in6_pktinfo));
    let message = socket::recvmsg::<SockaddrStorage>(
        socket.as_raw_fd(),
        &mut parts,
        Some(&mut control),
        MsgFlags::empty(),
    )?;
    let source = message.address.and_then(|address| Some(address.as_sockaddr_in6()?.ip()));
    let mut received = Received { length: message.bytes, ipv6_ends: None };
    for control in message.cmsgs()? {
        if let (Some(source), ControlMessageOwned::Ipv6PacketInfo(about)) = (source, control) {
            received.ipv6_ends = Some([source, Ipv6Addr::from(about.ipi6_addr.s6_addr)]);
        }
    }
    Ok(received)
}

/// Sends what follows an IP header, from an address that a `local` route covers.
pub fn send(socket: BorrowedFd<'_>, bytes: &[u8], from: IpAddr, to: IpAddr) -> io::Result<()> {
    let (to, parts) = (SockaddrStorage::from(SocketAddr::new(to, 0)), [IoSlice::new(bytes)]);
    let send = |from: ControlMessage<'_>| {
        socket::sendmsg(socket.as_raw_fd(), &parts, &[from], MsgFlags::empty(), Some(&to))
    };
    match from {
        IpAddr::V4(from) => send(ControlMessage::Ipv4PacketInfo(&libc::in_pktinfo {
            ipi_ifindex: 0,
            ipi_spec_dst: libc::in_addr { s_addr: from.to_bits().to_be() },
            ipi_addr: libc::in_addr { s_addr: 0 },
        }))?,
        IpAddr::V6(from) => {
            set_option(socket, libc::SOL_IPV6, libc::IPV6_FREEBIND, &1_i32)?;
            send(ControlMessage::Ipv6PacketInfo(&libc::in6_pktinfo {
                ipi6_addr: libc::in6_addr { s6_addr: from.octets() },
                ipi6_ifindex: 0,
            }))?
        }
    };
    Ok(())
}

/// From now on, the socket gets only the packets that this program accepts.
pub fn filter(socket: BorrowedFd<'_>, program: &[Instruction]) -> io::Result<()> {
    let len = u16::try_from(program.len()).map_err(|_| Errno::E2BIG)?;
    let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut().cast() };
    set_option(socket, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, &program)
}

pub(super) fn set_option<T>(
    socket: BorrowedFd<'_>,
    level: i32,
    name: i32,
    value: &T,
) -> io::Result<()> {
    let (place, size) = (std::ptr::from_ref(value).cast(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel only reads `value`, and the instructions that it may point to.
    Errno::result(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, place, size) })?;
    Ok(())
}
