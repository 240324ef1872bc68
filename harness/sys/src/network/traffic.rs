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

pub struct OwnSocket {
    /// As [`NetNamespace::id`](super::NetNamespace::id) has it.
    pub network: FileId,
    pub local: SocketAddr,
    pub remote: Option<SocketAddr>,
    /// Of TCP, with data in them.
    pub segments_sent: u32,
}
