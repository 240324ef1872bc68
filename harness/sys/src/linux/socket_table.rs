//! Lists every socket of this thread's network.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use super::diag::{ask, inet_sockets, unix_socket};
use crate::{InetSocket, SocketTable, UnixSocket};

/// Every state of TCP but half-open, `TIME_WAIT` and closed.
const IN_USE: u32 = 0b1111_0011_0110;

impl SocketTable {
    /// Only TCP is essential. A kernel may lack the modules for the others.
    #[cfg(feature = "proxy")]
    pub fn read() -> io::Result<Self> {
        let mut table = Self { tcp: Self::read_tcp()?, ..Self::default() };
        table.protocols.extend(["TCP", "MPTCP", "NETLINK", "ALG"]);
        if let Ok(udp) = inet_sockets(libc::IPPROTO_UDP, u32::MAX).or_else(|_| listed_udp()) {
            table.udp = udp;
            table.protocols.push("UDP");
        }
        if let Ok(unix) = Self::read_unix() {
            table.unix = unix;
            table.protocols.push("UNIX");
        }
        Ok(table)
    }

    pub fn read_tcp() -> io::Result<Vec<InetSocket>> {
        inet_sockets(libc::IPPROTO_TCP, IN_USE)
    }

    pub fn read_unix() -> io::Result<Vec<UnixSocket>> {
        let names_and_peers = 0b101_u32.to_ne_bytes();
        let request: &[&[u8]] =
            &[&[libc::AF_UNIX as u8, 0, 0, 0], &[0xff; 4], &[0; 4], &names_and_peers, &[0xff; 8]];
        let mut all = Vec::new();
        ask(&request.concat(), true, &mut |message| all.extend(unix_socket(message)))?;
        Ok(all)
    }
}

/// The UDP sockets from `/proc`, for a kernel without `udp_diag`.
#[cfg(feature = "proxy")]
fn listed_udp() -> io::Result<Vec<InetSocket>> {
    let mut rows = procfs::net::udp().map_err(io::Error::other)?;
    match procfs::net::udp6() {
        Err(procfs::ProcError::NotFound(_)) => {}
        more => rows.extend(more.map_err(io::Error::other)?),
    }
    let canonical = |at: SocketAddr| SocketAddr::new(at.ip().to_canonical(), at.port());
    let socket = |row: procfs::net::UdpNetEntry| InetSocket {
        inode: Some(row.inode).filter(|&inode| inode != 0),
        local: canonical(row.local_address),
        remote: Some(canonical(row.remote_address)).filter(|remote| remote.port() != 0),
        idle: Duration::ZERO,
        sent: 0,
    };
    Ok(rows.into_iter().map(socket).collect())
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;

    use super::listed_udp;

    #[test]
    fn the_list_of_udp_sockets_has_both_ends() {
        let [server, client] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        client.connect(server.local_addr().unwrap()).unwrap();

        let all = listed_udp().unwrap();

        for socket in [server, client] {
            let inode = nix::sys::stat::fstat(&socket).unwrap().st_ino;
            let found = all.iter().find(|found| found.inode == Some(inode)).unwrap();
            assert_eq!(found.local, socket.local_addr().unwrap());
            assert_eq!(found.remote, socket.peer_addr().ok());
        }
    }
}
