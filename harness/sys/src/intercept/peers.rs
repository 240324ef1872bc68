//! The addresses in calls on sockets.

use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, RawFd};

use super::Tracee;
use super::tracee::FOREIGN;
use crate::platform::protocol_at;
use crate::{self as sys, Call, FileId, Peer, Place, Reach};

/// The size of an `mmsghdr` in words. It begins as a `msghdr` does, with an address and its length.
const MESSAGE: usize = 8;
/// The longest query that every name server takes.
const DATAGRAM: u64 = 512;

/// Empty if it is no socket.
fn protocol(socket: &File) -> String {
    protocol_at(format!("/proc/self/fd/{}", socket.as_raw_fd())).unwrap_or_default()
}

/// The family that a socket takes an address of none for, when it sends.
fn implied_family(socket: &File) -> i32 {
    match protocol(socket).as_str() {
        "UDP" | "UDP-Lite" | "RAW" => libc::AF_INET,
        "RAWv6" => libc::AF_INET6,
        _ => libc::AF_UNSPEC,
    }
}

impl Tracee {
    /// It needs no look into the process, so it is cheap and never fails.
    pub fn reach(&self) -> Reach {
        match self.number {
            libc::SYS_sendto if self.arguments[4] == 0 => Reach::Connected,
            libc::SYS_connect | libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => {
                Reach::Anywhere
            }
            libc::SYS_write
            | libc::SYS_writev
            | libc::SYS_pwritev2
            | libc::SYS_sendfile
            | libc::SYS_splice => Reach::Connected,
            FOREIGN => Reach::Unknown,
            _ => Reach::None,
        }
    }

    /// The start of what the call sends, as far as its first buffer has it.
    pub fn datagram(&self) -> io::Result<Vec<u8>> {
        let [_, data, length, ..] = self.arguments;
        let buffer = match self.number {
            libc::SYS_write | libc::SYS_sendto => vec![data, length],
            libc::SYS_sendmsg | libc::SYS_sendmmsg => self.words(self.words(data, 3)?[2], 2)?,
            libc::SYS_writev | libc::SYS_pwritev2 => self.words(data, 2)?,
            _ => return Ok(Vec::new()),
        };
        let mut bytes = vec![0; buffer[1].min(DATAGRAM) as usize];
        self.read(buffer[0], &mut bytes).map(|()| bytes)
    }

    pub(super) fn connect(&self, fd: RawFd, address: u64, length: u64) -> io::Result<Option<Call>> {
        let Some((peer, _)) = self.peer(address, length, true, None)? else { return Ok(None) };
        let socket = self.link(&format!("fd/{fd}"))?;
        let is_udp = protocol(&socket).starts_with("UDP");
        Ok(Some(Call::Connect(peer, is_udp.then_some(FileId::of(&socket.metadata()?)))))
    }

    pub(super) fn bind(&self, address: u64, length: u64) -> io::Result<Option<Call>> {
        Ok(self.peer(address, length, false, None)?.map(|(peer, place)| Call::Bind(peer, place)))
    }

    pub(super) fn send(
        &self,
        fd: RawFd,
        to: impl IntoIterator<Item = (u64, u64)>,
    ) -> io::Result<Call> {
        let (socket, mut peers) = (self.link(&format!("fd/{fd}"))?, Vec::new());
        for (address, length) in to {
            peers.extend(self.peer(address, length, true, Some(&socket))?.map(|(peer, _)| peer));
        }
        Ok(Call::Send(FileId::of(&socket.metadata()?), peers))
    }

    /// The address of each of `count` messages, with its length.
    pub(super) fn addressees(&self, messages: u64, count: u32) -> io::Result<Vec<(u64, u64)>> {
        let words = (MESSAGE * count.min(1024) as usize).saturating_sub(MESSAGE - 2);
        Ok(self.words(messages, words)?.chunks(MESSAGE).map(|it| (it[0], it[1])).collect())
    }

    /// `None` for no address, and for the kernel's own.
    fn peer(
        &self,
        address: u64,
        length: u64,
        follow: bool,
        sender: Option<&File>,
    ) -> io::Result<Option<(Peer, Option<Place>)>> {
        let (mut bytes, length) =
            ([0; size_of::<libc::sockaddr_storage>()], length as u32 as usize);
        if address == 0 || !(3..=bytes.len()).contains(&length) {
            return Ok(None);
        }
        self.read(address, &mut bytes[..length])?;
        let port = u16::from_be_bytes([bytes[2], bytes[3]]);
        let internet = |host: IpAddr| Peer::Internet(SocketAddr::new(host.to_canonical(), port));
        let family = match (u16::from_ne_bytes([bytes[0], bytes[1]]).into(), sender) {
            (libc::AF_UNSPEC, Some(socket)) => implied_family(socket),
            (family, _) => family,
        };
        let peer = match family {
            libc::AF_UNSPEC | libc::AF_NETLINK | libc::AF_ALG => return Ok(None),
            libc::AF_INET => internet(std::array::from_fn::<u8, 4, _>(|at| bytes[4 + at]).into()),
            libc::AF_INET6 => internet(std::array::from_fn::<u8, 16, _>(|at| bytes[8 + at]).into()),
            libc::AF_UNIX if bytes[2] == 0 => Peer::Other(format!(
                "@{}",
                String::from_utf8_lossy(&bytes[3..length]).trim_end_matches('\0')
            )),
            libc::AF_UNIX => {
                let path = &bytes[2..length];
                let path = &path[..sys::find(path, b"\0").unwrap_or(path.len())];
                let place = self.resolve(libc::AT_FDCWD, path, follow, false)?;
                return Ok(Some((Peer::Unix(place.path.clone()), Some(place))));
            }
            family => Peer::Other(format!("an address of family {family}")),
        };
        Ok(Some((peer, None)))
    }
}
