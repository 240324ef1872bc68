//! The warden's side of one `Effects`: its rules, and the journal that it writes.

use std::collections::{BTreeSet, HashSet};

use harness_base::protocol::observe::journal::{
    Action, Entry, Image, Kind, MAX_BYTES, MAX_ENTRIES, Note, UNFINISHED,
};
use harness_base::protocol::observe::{self, Spool};
use harness_base::{Scratch, text};
use harness_sys::{self as sys, Call};

use super::members::Member;
use super::rules::Rule;
use super::{actions, blindness};

/// How many breaches are noted even in a full journal, and how many blind spots at all.
const MAX_ALARMS: usize = 100;

pub(super) struct Journal {
    spool: Spool,
    scratch: Scratch,
    rules: Vec<Rule>,
    /// The entries since a name last changed. To repeat one of them says nothing new.
    recent: BTreeSet<Vec<u8>>,
    entries: usize,
    is_full: bool,
    breaches: usize,
    blind_spots: HashSet<(u32, String)>,
    /// The call that is being decided has its entry already.
    is_logged: bool,
}

impl Journal {
    pub(super) fn new(spool: Spool, scratch: &Scratch) -> Self {
        let (rules, recent, blind_spots) = Default::default();
        let (scratch, (entries, breaches, is_full, is_logged)) =
            (scratch.clone(), Default::default());
        Self { spool, scratch, rules, recent, entries, is_full, breaches, blind_spots, is_logged }
    }

    /// Reading a descriptor and storing to a mapping make no call that stops, so a rule that comes
    /// after those were made cannot hold.
    pub(super) fn add_rule<'a>(
        &mut self,
        rule: observe::Rule,
        running: impl Iterator<Item = &'a Member>,
    ) {
        let mut rule = Rule::new(rule, &self.scratch);
        for member in running.filter(|_| !matches!(rule, Rule::ConnectsOnly(_))).collect::<Vec<_>>()
        {
            let why = match sys::held_files(member.pid) {
                Ok(calls) => {
                    calls.iter().find_map(|call| rule.breach(call).ok().flatten()).map(|action| {
                        format!(
                            "had {} open or mapped before the rule against it was made",
                            text::lossless(&action.target)
                        )
                    })
                }
                Err(error) => blindness(&error),
            };
            why.into_iter().for_each(|why| self.note_blind(member, &why));
        }
        self.rules.push(rule);
    }

    /// Takes in what the test itself may have done to the files.
    pub(super) fn refresh(&mut self) {
        self.rules.iter_mut().for_each(Rule::refresh);
    }

    pub(super) fn limits_contacts(&self) -> bool {
        self.rules.iter().any(|rule| matches!(rule, Rule::ConnectsOnly(_)))
    }

    /// Notes it if the call breaks a rule. [`Self::log`] must follow.
    pub(super) fn forbids(&mut self, member: &Member, call: &Call, was_prevented: bool) -> bool {
        for rule in 0..self.rules.len() {
            match self.rules[rule].breach(call) {
                Ok(None) => {}
                Ok(Some(action)) => {
                    self.breaches += 1;
                    if self.breaches <= MAX_ALARMS || self.has_room() {
                        self.spool.push_note(&Note::Forbidden { rule, was_prevented });
                        self.spool.push_entry(&identity(member, action, if was_prevented { libc::EACCES } else { 0 }));
                    }
                    self.is_logged = true;
                    return true;
                }
                Err(_) => self.note_blind(
                    member,
                    "used a file that may have a link in a rule's folder, which is too large to search; name smaller ones",
                ),
            }
        }
        false
    }

    /// `errno` is 0 for success.
    pub(super) fn log(&mut self, member: &Member, call: &Call, errno: i32) {
        let may_have_worked = errno == 0 || errno == UNFINISHED;
        if may_have_worked {
            self.rules.iter_mut().for_each(|rule| rule.follow(call));
        }
        if std::mem::take(&mut self.is_logged) {
            return;
        }
        for action in actions::of(call, !may_have_worked) {
            if may_have_worked && matches!(action.kind, Kind::Create | Kind::Rename | Kind::Remove)
            {
                self.recent.clear();
            }
            let identity = identity(member, action, errno);
            if !self.recent.contains(&identity) && self.has_room() {
                self.spool.push_entry(&identity);
                self.recent.insert(identity);
            }
        }
    }

    pub(super) fn add_image(&mut self, image: &Image) {
        if self.has_room() {
            self.spool.push_note(&Note::Image(image.clone()));
        }
    }

    pub(super) fn note_blind(&mut self, member: &Member, what: &str) {
        if self.blind_spots.len() < MAX_ALARMS
            && self.blind_spots.insert((member.image, what.into()))
        {
            self.spool.push_note(&Note::Blind(member.image, what.into()));
        }
    }

    /// Counts one more record.
    fn has_room(&mut self) -> bool {
        self.entries += 1;
        let has_room = self.entries <= MAX_ENTRIES && self.spool.size() <= MAX_BYTES;
        if !has_room && !std::mem::replace(&mut self.is_full, true) {
            self.spool.push_note(&Note::Full);
        }
        has_room
    }

    pub(super) fn flush(&mut self) {
        self.spool.flush();
    }

    pub(super) fn finish(mut self) {
        self.spool.push_note(&Note::End);
        self.flush();
    }
}

fn identity(member: &Member, action: Action, errno: i32) -> Vec<u8> {
    Entry { at: 0, pid: member.pid, image: member.image, action, errno }.identity()
}
