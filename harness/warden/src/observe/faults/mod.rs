//! The disk faults that are in force, and which calls they apply to.
//!
//! A call meets them twice: [`Faults::holds`] may make it wait, and [`Faults::harm`] may then fail it.

mod holds;
mod reads;

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Instant;

use harness_base::protocol::observe::Spool;
use harness_base::protocol::observe::faults::{ALWAYS, Call as Kind, FaultSpec, Harm, Note, Order};
use harness_sys::{Call, FileId, Made, Pid, Place, Tracee};

use super::blindness;
use super::members::Member;
use super::region::real;
use holds::Holds;

#[derive(Default)]
pub(super) struct Faults {
    sets: BTreeMap<usize, Set>,
    pub(super) holds: Holds,
    /// For each thread whose read is to fail once it has returned, the read and the `errno`.
    failing_reads: HashMap<Pid, (Tracee, i32)>,
}

/// The faults of one fixture, by their numbers.
struct Set {
    spool: Spool,
    faults: BTreeMap<usize, Fault>,
}

struct Fault {
    /// Its counts go down as calls come.
    spec: FaultSpec,
    real_path: PathBuf,
    has_fired: bool,
    is_blind: bool,
    /// The teardown has begun since it was set.
    is_late: bool,
}

/// A call, with the file that it reads, which is looked up only if a fault asks.
struct Attempt<'a> {
    /// `None` for a plain read.
    call: Option<&'a Call>,
    source: OnceCell<Result<Option<Place>, Option<String>>>,
}

/// What a fault has done to a call.
struct Fired {
    set: usize,
    harm: Harm,
}

impl Faults {
    fn serve(&mut self, number: usize, order: Order, file: impl FnOnce() -> Option<OwnedFd>) {
        match (order, self.sets.get_mut(&number)) {
            (Order::Begin, _) => {
                self.sets
                    .insert(number, Set { spool: Spool::new(file()), faults: BTreeMap::new() });
            }
            (Order::Set(index, spec), Some(set)) => {
                let real_path = real(spec.path.as_path());
                set.faults.insert(
                    index,
                    Fault { spec, real_path, has_fired: false, is_blind: false, is_late: false },
                );
            }
            (Order::Heal, Some(set)) => {
                set.faults.clear();
                self.holds.end(Some(number));
            }
            (Order::Finish, Some(set)) => {
                Note::End.write(&mut set.spool);
                set.spool.flush();
                self.sets.remove(&number);
                self.holds.end(Some(number));
            }
            (Order::Release, _) => self.release(),
            (_, None) => {}
        }
    }

    /// Has no call wait any more.
    pub(super) fn release(&mut self) {
        for set in self.sets.values_mut() {
            set.faults.retain(|_, fault| !fault.spec.harm.is_hold());
            set.faults.values_mut().for_each(|fault| fault.is_late = true);
        }
        self.holds.end(None);
    }

    /// Takes in the links that the test may have made since.
    pub(super) fn refresh(&mut self) {
        for fault in self.sets.values_mut().flat_map(|set| set.faults.values_mut()) {
            fault.real_path = real(fault.spec.path.as_path());
        }
    }

    /// Writes the notes, and ends the delays that are over.
    pub(super) fn flush(&mut self) {
        self.sets.values_mut().for_each(|set| set.spool.flush());
        self.holds.end_delays();
    }

    fn of<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = &'a Fault> {
        let sets = member.watch.faults.iter().filter_map(|number| self.sets.get(number));
        sets.flat_map(|set| set.faults.values())
    }

    pub(super) fn apply_to(&self, member: &Member) -> bool {
        self.of(member).next().is_some()
    }

    /// Whether a read of this process could meet a fault.
    pub(super) fn need_reads_of(&self, member: &Member) -> bool {
        member.image > 0 && !member.is_fake && self.of(member).any(Fault::awaits_reads)
    }

    /// Whether the thread has been made to wait. It then comes to the same call again.
    pub(super) fn holds(
        &mut self,
        thread: Pid,
        member: &Member,
        call: Option<&Call>,
        tracee: &mut Tracee,
    ) -> bool {
        if self.holds.has_waited(thread) || matches!(call, Some(Call::Reflink(_))) {
            return false;
        }
        let Some(Fired { set, harm }) = self.fire(member, call, tracee, true) else { return false };
        let until =
            if let Harm::Delay(time) = harm { Instant::now().checked_add(time) } else { None };
        self.holds.begin(thread, tracee, set, until);
        true
    }

    /// Returns the `errno` if the call is to fail.
    pub(super) fn harm(
        &mut self,
        member: &Member,
        call: Option<&Call>,
        tracee: &mut Tracee,
    ) -> Option<i32> {
        if matches!(call, Some(Call::Reflink(_))) {
            // As on most file systems. The program then copies, and meets the fault there.
            let attempt = Attempt { call, source: OnceCell::new() };
            return self
                .of(member)
                .any(|fault| fault.fits(&attempt, tracee))
                .then_some(libc::EOPNOTSUPP);
        }
        match self.fire(member, call, tracee, false)?.harm {
            Harm::Errno(errno) => Some(errno),
            _ => None,
        }
    }

    /// Counts the call for each fault that fits, of those that hold or of the others. At most one fires.
    fn fire(
        &mut self,
        member: &Member,
        call: Option<&Call>,
        tracee: &mut Tracee,
        is_hold: bool,
    ) -> Option<Fired> {
        let (attempt, mut fired) = (Attempt { call, source: OnceCell::new() }, None);
        for (&set, Set { spool, faults }) in &mut self.sets {
            if !member.watch.faults.contains(&set) {
                continue;
            }
            for (&number, fault) in faults {
                let harm = fault.spec.harm;
                if harm.is_hold() != is_hold
                    || fault.spec.calls == 0
                    || !fault.fits(&attempt, tracee)
                {
                    continue;
                } else if fault.spec.skip > 0 {
                    fault.spec.skip -= 1;
                    continue;
                }
                let takes_effect = fired.is_none()
                    && match harm {
                        Harm::Short(limit) => {
                            matches!(call, Some(Call::Write(..))) && tracee.shorten(limit)
                        }
                        _ => true,
                    };
                if takes_effect {
                    fault.count_firing(number, spool);
                    fired = Some(Fired { set, harm });
                }
            }
        }
        if let Some(Err(Some(why))) = attempt.source.get() {
            self.note_blind(member, |_| Some(why.clone()));
        }
        fired
    }

    /// Notes each fault on reads for which `why` says how this process gets past it.
    fn note_blind(&mut self, member: &Member, why: impl Fn(&Path) -> Option<String>) {
        for set in &member.watch.faults {
            let Some(Set { spool, faults }) = self.sets.get_mut(set) else { continue };
            for (&number, fault) in faults {
                if fault.awaits_reads()
                    && !fault.is_blind
                    && let Some(why) = why(&fault.real_path)
                {
                    Note::Blind(number, format!("`{}` {why}", member.name)).write(spool);
                    fault.is_blind = true;
                }
            }
        }
    }

    pub(super) fn end_thread(&mut self, thread: Pid) {
        self.holds.forget(thread);
        self.failing_reads.remove(&thread);
        Tracee::set_stepped(thread, false);
    }
}

impl Fault {
    fn awaits_reads(&self) -> bool {
        self.spec.call == Kind::Read && self.spec.calls > 0
    }

    fn count_firing(&mut self, number: usize, spool: &mut Spool) {
        let lasts = self.spec.calls == ALWAYS;
        if !(lasts && self.has_fired) {
            let note = if self.is_late { Note::FiredLate(number) } else { Note::Fired(number) };
            note.write(spool);
        }
        self.spec.calls -= usize::from(!lasts);
        self.has_fired = true;
    }

    fn covers(&self, place: &Place) -> bool {
        place.path.starts_with(&self.real_path)
    }

    fn fits(&self, attempt: &Attempt, tracee: &Tracee) -> bool {
        if self.spec.call == Kind::Read {
            let source =
                attempt.source.get_or_init(|| tracee.source().map_err(|error| blindness(&error)));
            return matches!(source, Ok(Some(place)) if self.covers(place));
        }
        let Some(call) = attempt.call else { return false };
        match (self.spec.call, call) {
            (
                Kind::Create,
                Call::Create { place, .. }
                | Call::Link { to: place, .. }
                | Call::Bind(_, Some(place)),
            ) => place.file.is_none() && self.covers(place),
            (Kind::Remove, Call::Remove(place)) => place.file.is_some() && self.covers(place),
            (Kind::Open, Call::Open { place, .. } | Call::Create { place, made: Made::Open })
            | (
                Kind::Write,
                Call::Write(place, _) | Call::Allocate { place, .. } | Call::Reflink(place),
            )
            | (Kind::Sync, Call::Sync(place, ..)) => self.covers(place),
            (Kind::Sync, Call::SyncMapped(mapping)) => self.covers(&mapping.place),
            (Kind::Sync, Call::SyncAll(Some(file))) => {
                let nearest = self.real_path.ancestors().find_map(FileId::at);
                nearest.is_some_and(|nearest| nearest.device == file.device)
            }
            // `sync` cannot fail.
            (Kind::Sync, Call::SyncAll(None)) => self.spec.harm.is_hold(),
            (Kind::Rename, Call::Rename { from, to, .. }) => self.covers(from) || self.covers(to),
            _ => false,
        }
    }
}
