//! A partition's thread, which looks for ways between the sides that lead through no proxy.
//!
//! It samples who holds which socket. What passes between two looks leaves a trace, though with no
//! name on it: `callers.rs` follows that for TCP, and `doors.rs` for UDP and Unix sockets.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use harness_base::evidence::Reason;
use harness_base::{Error, OnDrop, Result, SLOW, Watched, lock, runtime, scaled};
use harness_sys::{self as sys, Closings, SocketTable};
use nix::time::{ClockId, clock_gettime};

use super::bypass::{Bypasses, Look};
use super::callers::Callers;
use super::doors::Doors;
use super::holdings::Holdings;
use super::sides::{Sides, TICK};

/// The pause after a look is at least this many times its cost.
const THRIFT: u32 = 20;
const NOTICE_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Lookout {
    pub(super) bypasses: Bypasses,
    /// The thread ends when this is dropped.
    leash: Mutex<Option<PipeWriter>>,
    has_begun: Watched<bool>,
    is_running: Watched<bool>,
}

struct Rounds<'a> {
    sides: &'a Sides,
    bypasses: &'a Bypasses,
    closings: Closings,
    callers: Callers,
    doors: Doors,
    /// When the last look began.
    looked_at: Option<u64>,
}

impl Lookout {
    /// Returns once it knows how things stand, so that all which comes later counts.
    pub(super) async fn start(self: &Arc<Self>, sides: Arc<Sides>) -> Result<(), Error> {
        let (leash, held) = io::pipe().map_err(|error| Error::internal(error.to_string()))?;
        *lock(&self.leash) = Some(held);
        self.is_running.set(true);
        let (lookout, ended) = (self.clone(), self.clone());
        let end = OnDrop::new(move || {
            ended.has_begun.set(true);
            ended.is_running.set(false);
        });
        runtime::spawn_thread("partition", move || {
            let _end = end;
            if let Err(error) = lookout.watch(&sides, &leash) {
                let message = format!("the partition cannot watch the sides' sockets: {error}");
                let help = "it needs the kernel's `sock_diag`, and room in `net.core.rmem_max`";
                sides
                    .reporter
                    .add(Reason::HarnessFault, Error::unproven(message).note("help", help));
            }
        })?;
        self.has_begun.until_it_is(true).await;
        Ok(())
    }

    /// Returns once all that has happened by now has been looked at.
    pub(super) async fn stop(&self) {
        // A child that another thread is forking holds the pipe too, so closing it is not enough.
        if let Some(mut leash) = lock(&self.leash).take() {
            let _ = io::Write::write(&mut leash, b"!");
        }
        self.is_running.until_it_is(false).await;
    }

    fn watch(&self, sides: &Sides, leash: &PipeReader) -> io::Result<()> {
        runtime::block_sigpipe();
        let (closings, bypasses, (callers, doors)) =
            (Closings::open()?, &self.bypasses, Default::default());
        let mut rounds = Rounds { sides, bypasses, closings, callers, doors, looked_at: None };
        let limit = || Instant::now() + scaled(NOTICE_LIMIT);
        let mut next = rounds.look()?;
        // So that the kernel's coarse times tell what came before from what comes after.
        std::thread::sleep(2 * TICK);
        rounds.closings.catch_up(limit())?;
        self.has_begun.set(true);
        while sys::wait_readable(&[leash.as_fd(), rounds.closings.fd()], Some(next)) & 1 == 0 {
            rounds.callers.hear(&|| rounds.closings.take())?;
            if Instant::now() >= next {
                next = rounds.look()?;
            }
        }
        // What ends during the first look is in the notices, which the second one judges.
        rounds.look()?;
        rounds.callers.hear(&|| rounds.closings.catch_up(limit()))?;
        rounds.look().map(drop)
    }
}

impl Rounds<'_> {
    /// Returns when the next is due.
    fn look(&mut self) -> io::Result<Instant> {
        let cpu = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from);
        let (since, cpu_before) = (self.looked_at.replace(sys::now()), cpu()?);
        // In this order, whatever has used a door is in the table, and a socket has its holder.
        self.doors.read_meters();
        let (table, holdings) = (SocketTable::read()?, Holdings::of(&self.sides.processes));
        let look = Look { sides: self.sides, bypasses: self.bypasses, table, holdings, since };
        if let Some(name) = &look.holdings.hidden {
            let why = format!("a process of `{name}` hides its sockets, as a setuid program does");
            self.sides.doubt("the partition cannot tell whether the sides talk directly", &why);
        }
        look.report_connections();
        self.doors.judge(&look);
        self.callers.judge(&look, &self.closings)?;
        Ok(Instant::now() + SLOW.max(THRIFT * (cpu()? - cpu_before)))
    }
}
