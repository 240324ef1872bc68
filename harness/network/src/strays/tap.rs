//! A socket that gets a copy of each packet of one protocol, less those that would tell us nothing new.
//!
//! The kernel drops those for us. Otherwise a large upload to a fake, or a flood on one target, would fill the
//! socket, and another packet could be missed.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;

use harness_base::lock;
use harness_sys::{self as sys, Instruction};
use tokio::io::unix::AsyncFd;

/// A filter has a limit on its size.
const MAX_REPEATED: usize = 32;

/// The instructions of classic BPF that we use.
const LOAD_WORD: u16 = 0x20;
const LOAD_HALF_AFTER_X: u16 = 0x48;
const SET_X_TO_IP_HEADER_LENGTH: u16 = 0xb1;
const SET_X: u16 = 0x01;
const JUMP_IF_EQUAL: u16 = 0x15;
const KEEP_BYTES: u16 = 0x06;
/// Offsets from here on count from the start of the IP header.
const IP_HEADER: u32 = -0x10_0000_i32 as u32;

pub(super) struct Tap {
    pub(super) socket: AsyncFd<OwnedFd>,
    pub(super) protocol: u8,
    pub(super) is_ipv6: bool,
    ignored: Mutex<Vec<Flow>>,
}

/// The packets to one port, from one address or from any.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Flow {
    pub(super) source: Option<IpAddr>,
    pub(super) destination: SocketAddr,
}

impl Tap {
    /// In this thread's network, and on the runtime that it has entered.
    pub(super) fn open(is_ipv6: bool, protocol: u8) -> io::Result<Self> {
        let socket = sys::raw::open(is_ipv6, protocol)?;
        sys::raw::enlarge_buffer(socket.as_fd())?;
        Ok(Self { socket: sys::readable(socket)?, protocol, is_ipv6, ignored: Mutex::default() })
    }

    /// A flow from any address is ignored for good. Of the others, only the latest are.
    pub(super) fn ignore(&self, flow: Flow) -> io::Result<()> {
        let mut ignored = lock(&self.ignored);
        if ignored.contains(&flow) {
            return Ok(());
        }
        let mut flows = ignored.clone();
        let repeated = Vec::from_iter((0..flows.len()).filter(|&it| flows[it].source.is_some()));
        if repeated.len() >= MAX_REPEATED {
            flows.remove(repeated[0]);
        }
        flows.push(flow);
        sys::raw::filter(self.socket.as_fd(), &self.filter_against(&flows))?;
        *ignored = flows;
        Ok(())
    }

    fn filter_against(&self, flows: &[Flow]) -> Vec<Instruction> {
        let step = |code, operand| Instruction { code, if_true: 0, if_false: 0, operand };
        let (source_at, destination_at) = if self.is_ipv6 { (8, 24) } else { (12, 16) };
        let mut program =
            vec![step(if self.is_ipv6 { SET_X } else { SET_X_TO_IP_HEADER_LENGTH }, 0)];
        for flow in flows {
            let mut checks = vec![(step(LOAD_HALF_AFTER_X, 2), flow.destination.port().into())];
            for (address, at) in
                [(flow.source, source_at), (Some(flow.destination.ip()), destination_at)]
            {
                for (index, word) in (0..).zip(address.map(words).unwrap_or_default()) {
                    checks.push((step(LOAD_WORD, IP_HEADER + at + 4 * index), word));
                }
            }
            let mut left = checks.len() as u8;
            for (load, wanted) in checks {
                left -= 1;
                program.push(load);
                program.push(Instruction { if_false: 2 * left + 1, ..step(JUMP_IF_EQUAL, wanted) });
            }
            program.push(step(KEEP_BYTES, 0));
        }
        program.push(step(KEEP_BYTES, u32::MAX));
        program
    }
}

fn words(address: IpAddr) -> Vec<u32> {
    match address {
        IpAddr::V4(address) => vec![address.to_bits()],
        IpAddr::V6(address) => {
            [96, 64, 32, 0].map(|shift| (address.to_bits() >> shift) as u32).into()
        }
    }
}
