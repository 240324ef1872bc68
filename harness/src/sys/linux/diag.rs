//! Asks the kernel for one TCP socket, through `sock_diag`. That is far quicker than reading its table.

use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;

use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// Of an `nlmsghdr` with an `inet_diag_req_v2`.
const REQUEST_SIZE: u32 = 72;
/// Where an `nlmsghdr` with an `inet_diag_msg` has its type, the peer's port and the inode.
const TYPE_AT: usize = 4;
const PEER_AT: usize = 22;
const INODE_AT: usize = 84;

/// The inode of the socket on 127.0.0.1 that is connected from the port `local` to `remote`, or
/// with no `remote` listens there. Not every kernel answers, so `None` proves nothing.
pub(crate) fn loopback_socket(local: u16, remote: Option<u16>) -> Option<u64> {
    let (address, peer) = (Ipv4Addr::LOCALHOST.octets(), remote.unwrap_or(0).to_be_bytes());
    let request: &[&[u8]] = &[
        &REQUEST_SIZE.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8], // sequence and sender
        &[libc::AF_INET as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &[0xff; 4], // any state
        &local.to_be_bytes(),
        &peer,
        &address,
        &[0; 12],
        &address,
        &[0; 12],
        &[0; 4],    // any interface
        &[0xff; 8], // no cookie
    ];
    let (family, protocol) = (AddressFamily::Netlink, SockProtocol::NetlinkSockDiag);
    let kernel = socket::socket(family, SockType::Raw, SockFlag::SOCK_CLOEXEC, protocol).ok()?;
    socket::send(kernel.as_raw_fd(), &request.concat(), MsgFlags::empty()).ok()?;
    // The kernel has answered within `send`.
    let mut reply = [0; INODE_AT + 4];
    socket::recv(kernel.as_raw_fd(), &mut reply, MsgFlags::MSG_DONTWAIT).ok()?;
    let inode = u32::from_ne_bytes(*reply.last_chunk()?);
    // For a connection that is gone, it names a listener on that port if there is one.
    let is_found = reply[TYPE_AT..].starts_with(&SOCK_DIAG_BY_FAMILY.to_ne_bytes())
        && reply[PEER_AT..].starts_with(&peer);
    (is_found && inode != 0).then_some(inode.into())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsFd;

    use super::loopback_socket;

    #[test]
    fn it_finds_a_listener_and_a_caller_and_mistakes_neither_for_the_other() {
        let inode = |socket: &dyn AsFd| Some(nix::sys::stat::fstat(socket.as_fd()).unwrap().st_ino);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let caller = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (server, client) =
            (listener.local_addr().unwrap().port(), caller.local_addr().unwrap().port());

        let found = [loopback_socket(server, None), loopback_socket(client, Some(server))];

        assert_eq!(found, [inode(&listener), inode(&caller)]);
        assert_eq!(loopback_socket(server, Some(1)), None);
        assert_eq!(loopback_socket(client, Some(1)), None);
    }
}
