//! What a tap and a look at our own sockets take and give, on every platform.

use std::net::{Ipv4Addr, SocketAddr};

use crate::FileId;

/// The size of `virtio_net_hdr`, which says what work on a frame, such as its checksum, is still to
/// be done. All zeros say that there is none.
pub const OFFLOAD_HEADER: usize = 10;

pub struct TapSpec {
    /// It receives what comes to this device.
    pub device: u32,
    /// It also receives, from every device, what is sent to this address, to all, or to a group.
    pub broadcast: Option<Ipv4Addr>,
    /// How many frames it can hold. Together they must fill a multiple of 64 KiB.
    pub slots: usize,
    /// A power of two. It keeps about 80 bytes less of each frame.
    pub slot_size: usize,
}

#[derive(Clone)]
pub struct Frame {
    /// The offload header, and then the Ethernet frame.
    pub bytes: Vec<u8>,
    /// Its end has not been cut off.
    pub is_whole: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct OwnSocket {
    /// As [`NetNamespace::id`](super::NetNamespace::id) has it.
    pub network: FileId,
    pub local: SocketAddr,
    pub remote: Option<SocketAddr>,
}

/// How far one end of a TCP connection has got.
#[derive(Clone, Copy)]
pub struct TcpProgress {
    /// The bytes that it has sent at least once.
    pub sent: u64,
    /// The bytes that its program has written, and that it has not sent yet.
    pub unsent: u64,
    /// The bytes that have come in order. The end of the stream counts as one.
    pub received: u64,
    /// A program has it, or can still accept it.
    pub is_held: bool,
    /// Its program has ended its stream, and no acknowledgement of that has come.
    pub is_ending: bool,
    /// The end of the other's stream has not come.
    pub is_receiving: bool,
}
