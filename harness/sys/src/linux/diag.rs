//! Asks the kernel about sockets through `sock_diag`, which is far quicker than the tables in `/proc`.

use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};

use crate::{InetSocket, UnixSocket};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// The sizes of `nlmsghdr`, `inet_diag_msg` and `unix_diag_msg`.
pub(super) const HEADER: usize = 16;
const INET_MESSAGE: usize = 72;
const UNIX_MESSAGE: usize = 16;
/// The types of attributes.
const TCP_INFO: u16 = 2;
const UNIX_NAME: u16 = 0;
const UNIX_PEER: u16 = 2;
pub(super) const LISTENING: u8 = 10;

/// The TCP socket that is connected from `local` to `remote`, or with no `remote` listens there.
pub fn tcp_socket(local: SocketAddr, remote: Option<SocketAddr>) -> Option<InetSocket> {
    let socket = inet_socket(&tcp_message(local, remote)?)?;
    // For a connection that is gone, it names a listener on that port if there is one.
    (socket.remote == remote).then_some(socket)
}

/// `None` unless the end at `local` of that connection is open or closing. It needs Linux 4.19.
#[cfg(feature = "isolated")]
pub fn tcp_progress(local: SocketAddr, remote: SocketAddr) -> Option<crate::TcpProgress> {
    const ESTABLISHED: u8 = 1;
    const FIN_WAIT_1: u8 = 4;
    const FIN_WAIT_2: u8 = 5;
    const CLOSE_WAIT: u8 = 8;
    const LAST_ACK: u8 = 9;
    const CLOSING: u8 = 11;
    /// Where `tcp_info` has these.
    const BYTES_RECEIVED: usize = 128;
    const BYTES_NOT_SENT: usize = 144;

    let message = tcp_message(local, Some(remote))?;
    let socket = inet_socket(&message).filter(|socket| socket.remote == Some(remote))?;
    let (state, info) = (message[1], attribute(&message[INET_MESSAGE..], TCP_INFO)?);
    let is_ending = matches!(state, FIN_WAIT_1 | LAST_ACK | CLOSING);
    Some(crate::TcpProgress {
        sent: bytes_sent(info)?,
        // The kernel counts the end of the stream as a byte.
        unsent: number(info, BYTES_NOT_SENT)?.saturating_sub(is_ending.into()).into(),
        is_ending,
        received: count(info, BYTES_RECEIVED)?,
        is_held: socket.inode.is_some() || matches!(state, ESTABLISHED | CLOSE_WAIT),
        is_receiving: matches!(state, ESTABLISHED | FIN_WAIT_1 | FIN_WAIT_2),
    })
}

fn tcp_message(local: SocketAddr, remote: Option<SocketAddr>) -> Option<Vec<u8>> {
    let octets = |address: SocketAddr| match address.ip() {
        IpAddr::V4(host) => [&host.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(host) => host.octets().to_vec(),
    };
    let family = if local.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let peer = remote.unwrap_or(SocketAddr::new(local.ip(), 0));
    let request: &[&[u8]] = &[
        &[family as u8, libc::IPPROTO_TCP as u8, 1 << (TCP_INFO - 1), 0],
        &[0xff; 4], // any state
        &local.port().to_be_bytes(),
        &peer.port().to_be_bytes(),
        &octets(local),
        &octets(peer),
        &[0; 4],    // any interface
        &[0xff; 8], // no cookie
    ];
    let mut found = None;
    ask(&request.concat(), false, &mut |message| found = Some(message.to_vec())).ok()?;
    found
}

/// Every socket of a protocol whose state is in the mask `states`.
pub(super) fn inet_sockets(protocol: i32, states: u32) -> io::Result<Vec<InetSocket>> {
    let mut all = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        let request: &[&[u8]] =
            &[&[family as u8, protocol as u8, 0, 0], &states.to_ne_bytes(), &[0; 48]];
        ask(&request.concat(), true, &mut |message| all.extend(inet_socket(message)))?;
    }
    Ok(all)
}

pub(super) fn open() -> io::Result<OwnedFd> {
    let (family, protocol) = (AddressFamily::Netlink, SockProtocol::NetlinkSockDiag);
    Ok(socket::socket(family, SockType::Raw, SockFlag::SOCK_CLOEXEC, protocol)?)
}

/// Gives each answer to `take`. The kernel makes them within our own calls, so there is no wait.
pub(super) fn ask(request: &[u8], is_for_all: bool, take: &mut dyn FnMut(&[u8])) -> io::Result<()> {
    let flags = libc::NLM_F_REQUEST | if is_for_all { libc::NLM_F_DUMP } else { 0 };
    let message: &[&[u8]] = &[
        &((HEADER + request.len()) as u32).to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(flags as u16).to_ne_bytes(),
        &[0; 8], // sequence and sender
        request,
    ];
    let (kernel, mut buffer) = (open()?, vec![0; if is_for_all { 32 << 10 } else { 2 << 10 }]);
    socket::send(kernel.as_raw_fd(), &message.concat(), MsgFlags::empty())?;
    loop {
        let length = socket::recv(kernel.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT)?;
        let mut rest = &buffer[..length];
        while let Some(message) = number(rest, 0).and_then(|size| rest.get(HEADER..size as usize)) {
            if !rest[4..].starts_with(&SOCK_DIAG_BY_FAMILY.to_ne_bytes()) {
                // The end of a list and an error both come with a code.
                return match number(message, 0).unwrap_or(0) as i32 {
                    0 => Ok(()),
                    code => Err(Errno::from_raw(-code).into()),
                };
            }
            take(message);
            rest = rest.get((HEADER + message.len()).next_multiple_of(4)..).unwrap_or_default();
        }
        if !is_for_all {
            return Ok(());
        }
    }
}

fn number(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn count(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// From a `tcp_info`, without those that were sent again.
fn bytes_sent(info: &[u8]) -> Option<u64> {
    Some(count(info, 200)?.saturating_sub(count(info, 208)?))
}

fn attribute(mut rest: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let size = usize::from(u16::from_ne_bytes(*rest.first_chunk()?));
        let value = rest.get(4..size)?;
        if rest[2..].starts_with(&wanted.to_ne_bytes()) {
            return Some(value);
        }
        rest = rest.get(size.next_multiple_of(4)..)?;
    }
}

pub(super) fn inet_socket(message: &[u8]) -> Option<InetSocket> {
    let info = attribute(message.get(INET_MESSAGE..)?, TCP_INFO).unwrap_or_default();
    let address = |port: usize, host: usize| {
        let host = match i32::from(message[0]) {
            libc::AF_INET => IpAddr::from(*message[host..].first_chunk::<4>()?),
            _ => IpAddr::from(*message[host..].first_chunk::<16>()?).to_canonical(),
        };
        Some(SocketAddr::new(host, u16::from_be_bytes(*message[port..].first_chunk()?)))
    };
    let [since_sent, since_received] = [44, 52].map(|at| number(info, at).unwrap_or(0));
    Some(InetSocket {
        inode: number(message, 68).filter(|&inode| inode != 0).map(u64::from),
        local: address(4, 8)?,
        remote: address(6, 24).filter(|remote| remote.port() != 0),
        idle: Duration::from_millis(since_sent.min(since_received).into()),
        sent: bytes_sent(info).unwrap_or(0),
    })
}

pub(super) fn unix_socket(message: &[u8]) -> Option<UnixSocket> {
    let attributes = message.get(UNIX_MESSAGE..)?;
    let peer = attribute(attributes, UNIX_PEER).and_then(|peer| number(peer, 0));
    let name = attribute(attributes, UNIX_NAME);
    let takes_datagrams = i32::from(message[1]) == libc::SOCK_DGRAM && peer.is_none();
    // A sender that has asked for no name gets five hexadecimal digits, which only a reply can know.
    let is_sender = matches!(name, Some([0, digits @ ..]) if digits.len() == 5 && digits.iter().all(u8::is_ascii_hexdigit));
    Some(UnixSocket {
        inode: number(message, 4)?.into(),
        peer: peer.filter(|&inode| inode != 0).map(u64::from),
        name: name.map(|name| OsStr::from_bytes(name.strip_suffix(b"\0").unwrap_or(name)).into()),
        is_open: name.is_some() && (message[2] == LISTENING || (takes_datagrams && !is_sender)),
    })
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsFd;

    use super::tcp_socket;

    #[test]
    fn it_finds_a_listener_and_a_caller_and_mistakes_neither_for_the_other() {
        let inode = |socket: &dyn AsFd| Some(nix::sys::stat::fstat(socket.as_fd()).unwrap().st_ino);
        let find = |local, remote| tcp_socket(local, remote)?.inode;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let caller = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (server, client) = (listener.local_addr().unwrap(), caller.local_addr().unwrap());

        let found = [find(server, None), find(client, Some(server))];

        assert_eq!(found, [inode(&listener), inode(&caller)]);
        let nobody = Some("127.0.0.1:1".parse().unwrap());
        assert_eq!([find(server, nobody), find(client, nobody)], [None, None]);
    }
}
