//! Reads the headers of an IPv4 packet, and makes the packets with which a cut answers.

use std::net::{Ipv4Addr, SocketAddrV4};

use harness_sys::{Frame, OFFLOAD_HEADER};

/// Where a frame has the MAC address of its receiver, and where its packet begins.
const RECEIVER: usize = OFFLOAD_HEADER;
const IP: usize = OFFLOAD_HEADER + 14;
/// The size of a header of IP or TCP that has no options.
const HEADER: usize = 20;

const ICMP: u8 = 1;
const IGMP: u8 = 2;
const TCP: u8 = 6;
const UDP: u8 = 17;

const FIN: u8 = 0x01;
const SYN: u8 = 0x02;
const RESET: u8 = 0x04;
const ACK: u8 = 0x10;

const UNREACHABLE: u8 = 3;
const PORT_UNREACHABLE: u8 = 3;
const ECHO_REQUEST: u8 = 8;

#[derive(Clone)]
pub(super) struct Packet(Frame);

pub(super) enum Content {
    /// Of a TCP connection that has been made.
    Segment {
        from: SocketAddrV4,
        to: SocketAddrV4,
        has_data: bool,
        is_last: bool,
        is_reset: bool,
    },
    /// For this port of UDP.
    Datagram(u16),
    Notice,
    LaterFragment,
    /// Such as the start of a connection, or a ping.
    Other,
}

#[derive(Clone, Copy)]
struct Segment {
    from: SocketAddrV4,
    to: SocketAddrV4,
    sequence: u32,
    acknowledged: u32,
    flags: u8,
}

impl Packet {
    /// `None` for what no program has sent: a runt, or the kernel's word that it has joined a group.
    pub(super) fn of(frame: Frame) -> Option<Self> {
        (frame.bytes.len() >= IP + HEADER && frame.bytes[IP + 9] != IGMP).then_some(Self(frame))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    pub(super) fn is_whole(&self) -> bool {
        self.0.is_whole
    }

    pub(super) fn source(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(long(&self.0.bytes, IP + 12))
    }

    pub(super) fn destination(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(long(&self.0.bytes, IP + 16))
    }

    /// Has the device with this address accept it.
    pub(super) fn address_to(&mut self, mac: [u8; 6]) {
        self.0.bytes[RECEIVER..RECEIVER + 6].copy_from_slice(&mac);
    }

    fn header_size(&self) -> usize {
        4 * usize::from(self.0.bytes[IP] & 0xf)
    }

    /// What follows the IP header, unless this is a later fragment.
    fn payload(&self) -> Option<&[u8]> {
        let is_first = short(&self.0.bytes, IP + 6) & 0x1fff == 0;
        self.0.bytes.get(IP + self.header_size()..).filter(|_| is_first)
    }

    fn segment(&self) -> Option<Segment> {
        let tcp = self.payload().filter(|it| self.0.bytes[IP + 9] == TCP && it.len() >= HEADER)?;
        Some(Segment {
            from: SocketAddrV4::new(self.source(), short(tcp, 0)),
            to: SocketAddrV4::new(self.destination(), short(tcp, 2)),
            sequence: long(tcp, 4),
            acknowledged: long(tcp, 8),
            flags: tcp[13],
        })
    }

    /// An answer of ICMP, such as the word that a port is closed.
    fn is_notice(&self) -> bool {
        let kind = self.payload().and_then(<[u8]>::first);
        self.0.bytes[IP + 9] == ICMP && kind != Some(&ECHO_REQUEST)
    }

    pub(super) fn content(&self) -> Content {
        let (bytes, Some(payload)) = (&self.0.bytes, self.payload()) else {
            return Content::LaterFragment;
        };
        match self.segment() {
            Some(Segment { from, to, flags, .. }) if flags & SYN == 0 => {
                let headers = self.header_size() + 4 * usize::from(payload[12] >> 4);
                let has_data = usize::from(short(bytes, IP + 2)) != headers;
                let (is_last, is_reset) = (flags & FIN != 0, flags & RESET != 0);
                Content::Segment { from, to, has_data, is_last, is_reset }
            }
            _ if self.is_notice() => Content::Notice,
            _ if bytes[IP + 9] == UDP && payload.len() >= 4 => Content::Datagram(short(payload, 2)),
            _ => Content::Other,
        }
    }

    pub(super) fn is_reset(&self) -> bool {
        self.segment().is_some_and(|segment| segment.flags & RESET != 0)
    }

    /// What tells its sender that it was refused. A reset or a notice gets no answer.
    pub(super) fn refusal(&self) -> Option<Self> {
        if let Some(segment) = self.segment() {
            let (from, to) = (segment.to, segment.from);
            let (sequence, acknowledged, flags) = match segment.flags & (ACK | RESET) {
                0 => (0, segment.sequence.wrapping_add(1), RESET | ACK),
                ACK => (segment.acknowledged, 0, RESET),
                _ => return None,
            };
            return Some(Segment { from, to, sequence, acknowledged, flags }.into_packet());
        }
        if self.payload()?.len() < 8 || self.is_notice() {
            return None;
        }
        let quoted = &self.0.bytes[IP..IP + self.header_size() + 8];
        let mut error = [&[UNREACHABLE, PORT_UNREACHABLE, 0, 0, 0, 0, 0, 0], quoted].concat();
        let sum = checksum(&error);
        error[2..4].copy_from_slice(&sum);
        Some(Self::new(self.destination(), self.source(), ICMP, &error))
    }

    /// What resets the receiver's end of its connection, if the receiver has one.
    pub(super) fn reset_in_its_place(&self) -> Option<Self> {
        let segment = self.segment().filter(|segment| segment.flags & ACK != 0)?;
        Some(Segment { flags: RESET | ACK, ..segment }.into_packet())
    }

    /// A SYN in an open connection. It changes nothing, but its receiver answers with the sequence
    /// numbers that a reset needs (RFC 5961).
    pub(super) fn challenge(from: SocketAddrV4, to: SocketAddrV4) -> Self {
        Segment { from, to, sequence: 0, acknowledged: 0, flags: SYN }.into_packet()
    }

    fn new(from: Ipv4Addr, to: Ipv4Addr, protocol: u8, payload: &[u8]) -> Self {
        let [high, low] = ((HEADER + payload.len()) as u16).to_be_bytes();
        let start = [0x45, 0, high, low, 0, 0, 0, 0, 64, protocol, 0, 0];
        let mut header = [&start[..], &from.octets(), &to.octets()].concat();
        let sum = checksum(&header);
        header[10..12].copy_from_slice(&sum);
        let (any_sender, ipv4) = ([2, 0, 0, 0, 0, 0], [8, 0]);
        let bytes = [&[0; RECEIVER + 6][..], &any_sender, &ipv4, &header, payload].concat();
        Self(Frame { bytes, is_whole: true })
    }
}

impl Segment {
    fn into_packet(self) -> Packet {
        let (from, to) = (*self.from.ip(), *self.to.ip());
        let parts: &[&[u8]] = &[
            &self.from.port().to_be_bytes(),
            &self.to.port().to_be_bytes(),
            &self.sequence.to_be_bytes(),
            &self.acknowledged.to_be_bytes(),
            &[(HEADER as u8 / 4) << 4, self.flags],
            &[0; 6], // window, checksum and urgent pointer
        ];
        let mut tcp = parts.concat();
        let covered = [&from.octets()[..], &to.octets(), &[0, TCP, 0, HEADER as u8], &tcp].concat();
        tcp[16..18].copy_from_slice(&checksum(&covered));
        Packet::new(from, to, TCP, &tcp)
    }
}

fn short(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([bytes[at], bytes[at + 1]])
}

fn long(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

/// The Internet checksum of an even number of bytes.
fn checksum(bytes: &[u8]) -> [u8; 2] {
    let mut sum: u32 = bytes.chunks(2).map(|pair| u32::from(short(pair, 0))).sum();
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    (!(sum as u16)).to_be_bytes()
}
