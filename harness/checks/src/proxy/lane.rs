//! One direction of one connection: what has been read, and is not yet written.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use mio::net::TcpStream;

use super::faults::Faults;

/// Past this, nothing more is read, so that the sender has to wait.
pub(super) const MAX_HELD: usize = 256 << 10;
/// The same while the first byte waits out a delay, which must not work as a throttle.
const MAX_DELAYED: usize = 64 << 20;
/// What a chunk takes beside its bytes.
const CHUNK_COST: usize = 64;
/// A throttled lane writes this often, and saves up for at most this long.
const PACE: Duration = Duration::from_millis(10);
const LONGEST_BURST: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Lane {
    /// Each with when it arrived.
    chunks: VecDeque<(Instant, Vec<u8>)>,
    /// How much of the first has been written, and how much of all has not.
    written: usize,
    held: usize,
    /// When the sender's stream ended, and whether by a reset.
    end: Option<(Instant, bool)>,
    /// The receiver gets nothing more, and what the sender writes is dropped.
    is_severed: bool,
    /// The time up to which a throttle's allowance has been used.
    paced_until: Option<Instant>,
    /// How far the test's clock was ahead when the throttle began to hold it up.
    first_lead: Duration,
    /// Nothing but a delay holds it up.
    pub(super) is_delayed: bool,
    /// How many bytes have passed since `cut_after` was set.
    pub(super) passed: u64,
}

/// Why a lane has stopped writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Halt {
    /// It has nothing to write, or the receiver has no room.
    Idle,
    Until(Instant),
    /// The sender's reset is due.
    Reset,
    /// The bytes of `cut_after` have passed.
    Spent,
}

impl Lane {
    pub(super) fn has_room(&self) -> bool {
        let limit = if self.is_delayed { MAX_DELAYED } else { MAX_HELD };
        self.end.is_none() && self.held + CHUNK_COST * self.chunks.len() < limit
    }

    pub(super) fn has_bytes(&self) -> bool {
        self.held > 0
    }

    /// Whether bytes, or the end of the stream, are waiting.
    pub(super) fn has_traffic(&self) -> bool {
        self.held > 0 || (self.end.is_some() && !self.is_severed)
    }

    pub(super) fn is_done(&self) -> bool {
        self.is_severed && self.end.is_some()
    }

    /// Reads once, and says whether there may be more.
    pub(super) fn read(&mut self, mut sender: &TcpStream, buffer: &mut [u8], now: Instant) -> bool {
        let room = if self.is_delayed { MAX_HELD } else { MAX_HELD - self.held };
        match sender.read(&mut buffer[..room]) {
            Ok(0) => self.end = Some((now, false)),
            Ok(_) if self.is_severed => {}
            Ok(count) => {
                self.held += count;
                self.chunks.push_back((now, buffer[..count].to_vec()));
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
            Err(_) => self.end = Some((now, true)),
        }
        true
    }

    /// Drops what is held, and has the receiver see the end of the stream.
    pub(super) fn sever(&mut self, receiver: Option<&TcpStream>) {
        if !std::mem::replace(&mut self.is_severed, true) {
            (self.chunks, self.written, self.held) = Default::default();
            receiver.inspect(|receiver| drop(receiver.shutdown(Shutdown::Write)));
        }
    }

    /// Reads no more.
    pub(super) fn close(&mut self, now: Instant) {
        self.end.get_or_insert((now, false));
    }

    /// Writes all that the faults allow by now.
    pub(super) fn write(
        &mut self,
        mut receiver: &TcpStream,
        faults: &Faults,
        now: Instant,
    ) -> Halt {
        while self.has_traffic() {
            let arrived = self.chunks.front().map(|it| it.0).or(self.end.map(|it| it.0));
            if let Some((delay, fired)) = &faults.delay {
                fired.hold(self.has_bytes());
                if let Some(due) = arrived.map(|at| at + *delay).filter(|due| *due > now) {
                    self.is_delayed = true;
                    return Halt::Until(due);
                }
            }
            let Some(mut count) = self.chunks.front().map(|it| it.1.len() - self.written) else {
                if matches!(self.end, Some((_, true))) {
                    return Halt::Reset;
                }
                self.sever(Some(receiver));
                break;
            };
            if let Some((limit, _)) = &faults.cut_after {
                count = count.min(usize::try_from(limit - self.passed).unwrap_or(usize::MAX));
            }
            if let Some((rate, fired)) = &faults.rate {
                fired.set();
                match self.allowance(count, *rate, now) {
                    Ok(allowed) => count = allowed,
                    Err(due) => return Halt::Until(due),
                }
            }
            match receiver.write(&self.chunks[0].1[self.written..][..count]) {
                Ok(count) => self.advance(count, faults),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Halt::Idle,
                // The receiver is gone. The other lane passes on what it has sent, and then its end.
                Err(_) => {
                    self.sever(None);
                    self.close(now);
                }
            }
            if let Some((_, fired)) = faults.cut_after.as_ref().filter(|it| it.0 == self.passed) {
                fired.set();
                return Halt::Spent;
            }
        }
        self.paced_until = None;
        Halt::Idle
    }

    /// How many of the `wanted` bytes a throttle allows now, or when to ask again.
    fn allowance(&mut self, wanted: usize, rate: u64, now: Instant) -> Result<usize, Instant> {
        let time_of = |bytes: usize| Duration::from_secs_f64(bytes as f64 / rate as f64);
        let lead = now.saturating_duration_since(Instant::now());
        if self.paced_until.is_none() {
            self.first_lead = lead;
        }
        // Time that the clock has skipped is saved up in full.
        let longest = LONGEST_BURST + time_of(1) + lead.saturating_sub(self.first_lead);
        let oldest = now.checked_sub(longest).unwrap_or(now);
        let since = *self.paced_until.insert(self.paced_until.unwrap_or(now).max(oldest));
        let due = since + time_of(wanted).min(PACE.max(time_of(1)));
        let saved = ((now - since).as_secs_f64() * rate as f64) as usize;
        if due > now { Err(due) } else { Ok(wanted.min(saved.max(1))) }
    }

    fn advance(&mut self, count: usize, faults: &Faults) {
        self.written += count;
        self.held -= count;
        self.passed += count as u64;
        self.paced_until = (self.paced_until.zip(faults.rate.as_ref()))
            .map(|(until, (rate, _))| until + Duration::from_secs_f64(count as f64 / *rate as f64));
        if self.written == self.chunks[0].1.len() {
            self.written = 0;
            self.chunks.pop_front();
        }
    }
}
