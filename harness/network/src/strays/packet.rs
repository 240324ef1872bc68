//! The start of a packet that has come to the gateway, and the refusal of a ping.

use std::net::{IpAddr, Ipv4Addr};

use harness_sys::Received;

pub(super) const TCP: u8 = 6;
pub(super) const UDP: u8 = 17;
pub(super) const ICMP: u8 = 1;
pub(super) const ICMPV6: u8 = 58;

/// An ICMP message's type and code, in IPv4 and in IPv6.
const ECHO: [[u8; 2]; 2] = [[8, 0], [128, 0]];
const PROHIBITED: [[u8; 2]; 2] = [[3, 13], [1, 1]];

pub(super) struct Packet<'a> {
    pub(super) source: IpAddr,
    pub(super) destination: IpAddr,
    /// Empty in IPv6.
    ip_header: &'a [u8],
    /// The start of what follows it. That is enough to tell the sender which of its packets is meant.
    start: [u8; 8],
}

impl<'a> Packet<'a> {
    pub(super) fn parse(buffer: &'a [u8], received: &Received) -> Option<Self> {
        let bytes = buffer.get(..received.length)?;
        if let Some([source, destination]) = received.ipv6_ends {
            let (source, destination) = (source.into(), destination.into());
            return Some(Self {
                source,
                destination,
                ip_header: &[],
                start: *bytes.first_chunk()?,
            });
        }
        let (ip_header, rest) = bytes.split_at_checked(usize::from(bytes.first()? & 0xf) * 4)?;
        let address =
            |at: usize| Some(Ipv4Addr::from(*ip_header.get(at..)?.first_chunk::<4>()?).into());
        Some(Self {
            source: address(12)?,
            destination: address(16)?,
            ip_header,
            start: *rest.first_chunk()?,
        })
    }

    /// Where a packet of TCP or UDP is going.
    pub(super) fn port(&self) -> u16 {
        u16::from_be_bytes([self.start[2], self.start[3]])
    }

    /// Whether a packet of ICMP is a ping.
    pub(super) fn is_ping(&self) -> bool {
        self.start.starts_with(&ECHO[usize::from(self.source.is_ipv6())])
    }

    /// The ICMP message that tells the sender of a ping that it is prohibited.
    pub(super) fn refusal(&self) -> Vec<u8> {
        let mut message = PROHIBITED[usize::from(self.source.is_ipv6())].to_vec();
        message.extend_from_slice(&[0; 6]);
        if let (IpAddr::V6(source), IpAddr::V6(destination)) = (self.source, self.destination) {
            // The version, the length, the protocol and the hop limit. The kernel makes the checksum.
            let header = [0x60, 0, 0, 0, 0, self.start.len() as u8, ICMPV6, 64];
            return [&message[..], &header, &source.octets(), &destination.octets(), &self.start]
                .concat();
        }
        let mut message = [&message, self.ip_header, &self.start].concat();
        let checksum = checksum(&message);
        message[2..4].copy_from_slice(&checksum.to_be_bytes());
        message
    }
}

/// That of RFC 1071, for an even number of bytes.
fn checksum(bytes: &[u8]) -> u16 {
    let mut sum = 0_u16;
    for pair in bytes.as_chunks().0 {
        let (total, has_carry) = sum.overflowing_add(u16::from_be_bytes(*pair));
        sum = total + u16::from(has_carry);
    }
    !sum
}
