//! A packet socket, which receives the IPv4 frames that come to a network and sends frames from it.
//!
//! It receives into a ring, since an ordinary socket's buffer is limited by a setting of the machine.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering};

use nix::errno::Errno;

use super::raw::{self, set_option};
use super::{Frame, Instruction, OFFLOAD_HEADER, TapSpec};

const BLOCK: usize = 64 << 10;
const IPV4: u16 = (libc::ETH_P_IP as u16).to_be();
/// Where a frame has its IPv4 destination.
const DESTINATION: u32 = 30;

pub struct Tap {
    socket: OwnedFd,
    ring: NonNull<u8>,
    slot_size: usize,
    slots: usize,
    next: usize,
}

// SAFETY: the mapping belongs to this value alone.
unsafe impl Send for Tap {}

impl Tap {
    /// Opens it in this thread's network.
    pub fn open(spec: &TapSpec) -> io::Result<Self> {
        let kind = libc::SOCK_RAW | libc::SOCK_CLOEXEC;
        // SAFETY: the call takes no pointer, and its descriptor is nobody else's.
        let socket = unsafe {
            OwnedFd::from_raw_fd(Errno::result(libc::socket(libc::AF_PACKET, kind, IPV4.into()))?)
        };
        raw::filter(socket.as_fd(), &filter(spec))?;
        let version = libc::tpacket_versions::TPACKET_V2 as libc::c_int;
        set_option(socket.as_fd(), libc::SOL_PACKET, libc::PACKET_VERSION, &version)?;
        set_option(socket.as_fd(), libc::SOL_PACKET, libc::PACKET_VNET_HDR, &1)?;
        let size = spec.slots * spec.slot_size;
        let request = libc::tpacket_req {
            tp_block_size: BLOCK as u32,
            tp_block_nr: (size / BLOCK) as u32,
            tp_frame_size: spec.slot_size as u32,
            tp_frame_nr: spec.slots as u32,
        };
        set_option(socket.as_fd(), libc::SOL_PACKET, libc::PACKET_RX_RING, &request)?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: this makes a new mapping, wherever there is room.
        let ring = unsafe {
            libc::mmap(ptr::null_mut(), size, access, libc::MAP_SHARED, socket.as_raw_fd(), 0)
        };
        let ring = NonNull::new(ring.cast()).filter(|_| ring != libc::MAP_FAILED);
        let ring = ring.ok_or_else(io::Error::last_os_error)?;
        Ok(Self { socket, ring, slot_size: spec.slot_size, slots: spec.slots, next: 0 })
    }

    /// The oldest frame that has not been taken.
    pub fn take(&mut self) -> Option<Frame> {
        // SAFETY: the slot lies within the ring and is aligned. The kernel leaves it alone from when
        // it gives it to us until we give it back, and keeps the offsets in its header within it.
        unsafe {
            let slot = self.ring.as_ptr().add(self.next * self.slot_size);
            let status = AtomicU32::from_ptr(slot.cast());
            if status.load(Ordering::Acquire) & libc::TP_STATUS_USER == 0 {
                return None;
            }
            let header = slot.cast::<libc::tpacket2_hdr>().read();
            let start = slot.add(usize::from(header.tp_mac) - OFFLOAD_HEADER);
            let length = OFFLOAD_HEADER + header.tp_snaplen as usize;
            let bytes = std::slice::from_raw_parts(start, length).to_vec();
            status.store(libc::TP_STATUS_KERNEL, Ordering::Release);
            self.next = (self.next + 1) % self.slots;
            Some(Frame { bytes, is_whole: header.tp_snaplen == header.tp_len })
        }
    }

    /// Sends what a [`Frame`] has through a device.
    pub fn send(&self, device: u32, bytes: &[u8]) -> io::Result<()> {
        // SAFETY: zeros are a valid address.
        let mut to: libc::sockaddr_ll = unsafe { std::mem::zeroed() };
        to.sll_family = libc::AF_PACKET as u16;
        to.sll_protocol = IPV4;
        to.sll_ifindex = device as i32;
        let (fd, size) = (self.socket.as_raw_fd(), size_of_val(&to) as u32);
        // SAFETY: each pointer is to as many bytes as the size beside it says.
        let sent = unsafe {
            libc::sendto(fd, bytes.as_ptr().cast(), bytes.len(), 0, (&raw const to).cast(), size)
        };
        Ok(Errno::result(sent).map(drop)?)
    }

    /// How many frames have found the ring full since the last call.
    pub fn take_overflow(&self) -> io::Result<u32> {
        let mut counts = libc::tpacket_stats { tp_packets: 0, tp_drops: 0 };
        let (fd, mut size) = (self.socket.as_raw_fd(), size_of_val(&counts) as u32);
        let (level, name) = (libc::SOL_PACKET, libc::PACKET_STATISTICS);
        // SAFETY: at most `size` bytes are written to `counts`.
        Errno::result(unsafe {
            libc::getsockopt(fd, level, name, (&raw mut counts).cast(), &mut size)
        })?;
        Ok(counts.tp_drops)
    }
}

impl AsFd for Tap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing points into it.
        unsafe { libc::munmap(self.ring.as_ptr().cast(), self.slots * self.slot_size) };
    }
}

/// The kernel runs this on every frame, so that those which we do not want cost next to nothing.
fn filter(spec: &TapSpec) -> Vec<Instruction> {
    let step = |code: u32, if_false, operand| Instruction {
        code: code as u16,
        if_true: 0,
        if_false,
        operand,
    };
    let load = |at| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, at);
    // A test that holds goes on to the next step, and one that fails skips it.
    let when = |test, value| step(libc::BPF_JMP | test | libc::BPF_K, 1, value);
    let keep = |bytes| step(libc::BPF_RET | libc::BPF_K, 0, bytes);
    let device = (libc::SKF_AD_OFF + libc::SKF_AD_IFINDEX) as u32;
    let mut steps = vec![load(device), when(libc::BPF_JEQ, spec.device), keep(u32::MAX)];
    if let Some(broadcast) = spec.broadcast {
        let first_multicast = Ipv4Addr::new(224, 0, 0, 0).to_bits();
        steps.extend([load(DESTINATION), when(libc::BPF_JGE, first_multicast), keep(u32::MAX)]);
        steps.extend([when(libc::BPF_JEQ, broadcast.to_bits()), keep(u32::MAX)]);
    }
    steps.push(keep(0));
    steps
}
