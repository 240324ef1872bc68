//! What shows that the clock and each change have mattered. It is kept where the body can read it.

use std::fs::File;

use harness_base::protocol::observe::clock::{Change, ClockState};
use harness_base::text;
use harness_sys::{Base, ClockNews, Due, Offsets};

use crate::observe::members::{Member, Members};

const MAX_UNSEEN: usize = 200;
const MAX_NOTES: usize = 10;

#[derive(Default)]
pub(super) struct Proof {
    pub(super) file: Option<File>,
    state: ClockState,
    /// The unseen changes that are still in force, by their numbers.
    awaited: Vec<(usize, Change)>,
}

/// Whether a program that goes by this time is affected by `change`. A fake's relay is no program.
fn shows(change: Change, member: &Member, base: Base) -> bool {
    !member.is_fake
        && match change {
            Change::Pass { .. } => true,
            Change::Set(_) => base == Base::Wall,
            Change::Skew(to, _) => base == Base::Wall && member.watch.clock.number() == Some(to),
        }
}

impl Proof {
    pub(super) fn note_use(&mut self) {
        if !std::mem::replace(&mut self.state.was_used, true) {
            self.save();
        }
    }

    pub(super) fn note_offsets(&mut self, offsets: &Offsets) {
        (self.state.wall, self.state.steady) = (offsets.wall, offsets.steady);
        self.save();
    }

    /// It has been asked for, and is unseen if it is never made.
    pub(super) fn note_request(&mut self, number: usize, change: Change) {
        let is_idle = matches!(change, Change::Skew(_, 0) | Change::Pass { time: 0, .. });
        if !is_idle && self.state.unseen.len() < MAX_UNSEEN {
            self.state.unseen.push(number);
            self.save();
        }
    }

    /// `change` is about to be made, while these deadlines are pending.
    pub(super) fn expect(
        &mut self,
        number: usize,
        change: Change,
        deadlines: &[Due],
        members: &Members,
    ) {
        self.awaited.retain(|(_, earlier)| match (*earlier, change) {
            (Change::Set(_), Change::Set(_)) => false,
            (Change::Skew(one, _), Change::Skew(other, _)) => one != other,
            _ => true,
        });
        let meets = |due: &Due| match members.get(due.process) {
            Some(member) => shows(change, member, due.base),
            // It is the body's, for a delay.
            None => matches!(change, Change::Pass { .. }),
        };
        if deadlines.iter().any(meets) {
            self.state.unseen.retain(|it| *it != number);
        } else if self.state.unseen.contains(&number) {
            // A later read shows the new date, but no program can tell that time has passed.
            match change {
                Change::Pass { .. } if !self.state.was_used => self.state.premature.push(number),
                _ => self.awaited.push((number, change)),
            }
        }
    }

    pub(super) fn hear(&mut self, member: &Member, news: ClockNews) {
        let add = |notes: &mut Vec<String>, note: String| {
            let note = text::excerpt(&note, 200);
            if notes.len() < MAX_NOTES && !notes.contains(&note) {
                notes.push(note);
            }
        };
        match news {
            ClockNews::Blind(why) => {
                add(&mut self.state.blind_spots, format!("`{}` {why}", member.name));
            }
            ClockNews::Uses(what) => {
                let note = format!("`{}` uses {what}, whose timeouts keep real time", member.name);
                add(&mut self.state.real_waits, note);
            }
            ClockNews::Waited => self.state.was_consulted |= !member.is_fake,
            ClockNews::Read(base) => {
                let is_seen = |(_, change): &mut (_, _)| shows(*change, member, base);
                for (seen, _) in self.awaited.extract_if(.., is_seen) {
                    self.state.unseen.retain(|number| *number != seen);
                }
                self.state.was_consulted |= !member.is_fake;
            }
        }
        self.save();
    }

    fn save(&self) {
        self.file.as_ref().inspect(|file| self.state.write_to(file));
    }
}
