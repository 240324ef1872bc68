//! What the calls of `raw` take and give.

use std::net::Ipv6Addr;

/// An instruction of classic BPF, laid out as the kernel's `sock_filter`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Instruction {
    pub code: u16,
    /// How many instructions a comparison skips.
    pub if_true: u8,
    pub if_false: u8,
    pub operand: u32,
}

pub struct Received {
    pub length: usize,
    /// The source and the destination of an IPv6 packet, whose header is not handed over.
    pub ipv6_ends: Option<[Ipv6Addr; 2]>,
}
