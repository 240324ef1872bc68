//! Tells a disk's ledger of each call, before and after it.
//!
//! Calls that could get in each other's way take turns: those on one file, and those on names. A
//! sync waits for its turn only to begin, and nothing waits for a sync.

use std::io;
use std::os::unix::fs::MetadataExt;

use harness_base::protocol::observe::disk::DiskNote;
use harness_base::protocol::observe::recording::Node;
use harness_sys::{Call, FileEdit, Pid, Place, Property, Tracee};

use super::super::recorder::{describe, written_file};
use super::super::{actions, rules};
use super::attic::Kept;
use super::ledger::{Begun, Scope};
use super::space::Fit;
use super::tree::Item;
use super::versions::WHOLE;
use super::{Course, Disk};

/// A call whose result is awaited.
pub(super) struct Running {
    claim: Claim,
    work: Work,
}

/// What a call needs to itself.
#[derive(Clone, Copy, Default)]
struct Claim {
    names: bool,
    file: Option<Node>,
}

enum Work {
    /// With what is to be kept of the file that is to lose its last name.
    Names(Option<Kept>),
    /// With no `edit`, it sets the file's time. A write `was_cut` to the space that is left.
    Edit {
        node: Node,
        edit: Option<FileEdit>,
        was_cut: bool,
    },
    /// A rename that concerns no name in the folder.
    MoveOutside,
    Access,
    Sync(Begun),
    Space,
    /// If it succeeds, it has done what these words say, which cannot be undone.
    Blind(String),
}

impl Disk {
    /// The names in the folder that the call may change, the new one first.
    fn names_of<'a>(&self, call: &'a Call) -> Vec<&'a Place> {
        let places = match call {
            Call::Create { place, .. }
            | Call::Link { to: place, .. }
            | Call::Bind(_, Some(place))
                if place.file.is_none() =>
            {
                vec![place]
            }
            Call::Remove(place) if place.file.is_some() => vec![place],
            Call::Rename { from, to, .. } if from.file.is_some() => vec![to, from],
            _ => return Vec::new(),
        };
        let is_inside = places.iter().any(|place| self.ledger.tree.folder_of(place).is_some());
        if is_inside { places } else { Vec::new() }
    }

    fn scope_of(&self, call: &Call) -> Option<Scope> {
        match call {
            Call::Sync(place, is_fsync) => {
                Some(Scope::File { id: place.id()?, bytes: WHOLE, access: *is_fsync })
            }
            Call::SyncMapped(mapping) => {
                let id = self.ledger.mapped_file(mapping.inode).or(mapping.place.id())?;
                let bytes = mapping.bytes.clone();
                Some(Scope::File { id, bytes, access: false })
            }
            Call::SyncAll(file) => file
                .is_none_or(|it| self.ledger.tree.shares_its_disk(it))
                .then_some(Scope::Everything),
            _ => None,
        }
    }

    fn claim_of(&self, call: &Call) -> Claim {
        let (place, goes_by_name) = match call {
            Call::Open { place, truncates: true, .. }
            | Call::Resize(place)
            | Call::Change(place, _) => (place, true),
            Call::Write(place, _) | Call::Allocate { place, .. } => {
                (place, self.capacity.is_some())
            }
            Call::Map { place, .. } | Call::Sync(place, ..) => (place, false),
            Call::SyncMapped(mapping) => (&mapping.place, true),
            _ => return Claim { names: !rules::changes(call).is_empty(), file: None },
        };
        // A file that is not known may be one that a call has just made, or moved in.
        let file = self.ledger.tree.at(place);
        Claim { names: goes_by_name || file.is_none(), file }
    }

    /// Whether `thread` must wait for its turn.
    pub(super) fn holds_back(&mut self, thread: Pid, call: &Call) -> bool {
        if self.running.is_empty() {
            return false;
        }
        let (wanted, wants_all) = (self.claim_of(call), matches!(call, Call::SyncAll(_)));
        let must_wait = self.running.values().any(|Running { claim, .. }| {
            (claim.names && wanted.names)
                || (claim.file.is_some() && (wants_all || claim.file == wanted.file))
        });
        self.waiting.extend(must_wait.then_some(thread));
        must_wait
    }

    pub(super) fn before(
        &mut self,
        thread: Pid,
        tracee: &mut Tracee,
        call: &Call,
    ) -> io::Result<Course> {
        let work = match self.prepare(thread, tracee, call)? {
            Ok(work) => work,
            Err(course) => return Ok(course),
        };
        let claim = match (&work, call) {
            (_, Call::Write(_, writing)) if writing.may_block => Claim::default(),
            (Work::Names(_) | Work::Edit { .. } | Work::Access, _) => self.claim_of(call),
            _ => Claim::default(),
        };
        self.running.insert(thread, Running { claim, work });
        Ok(Course::Follow)
    }

    /// What is left to do once the call has returned, or else what becomes of it.
    fn prepare(
        &mut self,
        thread: Pid,
        tracee: &mut Tracee,
        call: &Call,
    ) -> io::Result<Result<Work, Course>> {
        if let Some(scope) = self.scope_of(call) {
            let is_ours = self.is_ours(&scope);
            let begun = self.begin_sync(thread, scope, true)?;
            return Ok(if is_ours { Ok(Work::Sync(begun)) } else { Err(Course::Release) });
        } else if let Some(link) = self.link_out(call) {
            let call = describe(call);
            return Ok(Ok(Work::Blind(format!(
                "`{call}` is outside the folder, where the link {link} leads"
            ))));
        } else if !self.names_of(call).is_empty() {
            return self.prepare_names(call);
        } else if let Some(place) = written_file(call).filter(|place| place.is_file()) {
            return self.prepare_edit(tracee, call, place);
        }
        match call {
            Call::Change(place, property) => return self.prepare_change(call, place, *property),
            Call::Map { place, .. } if place.is_file() => {
                if self.ledger.tree.at(place).is_some() {
                    self.note_touched();
                }
                self.ledger.map(place)?;
            }
            Call::Remove(_) | Call::Rename { .. } => {
                deleted_by(call).and_then(Place::id).inspect(|id| self.ledger.outside.forget(*id));
                if matches!(call, Call::Rename { .. }) {
                    return Ok(Ok(Work::MoveOutside));
                }
            }
            Call::Space(place) if self.capacity.is_some() && self.is_below(place) => {
                return Ok(Ok(Work::Space));
            }
            Call::Unseen(_) => return Ok(Err(Course::Follow)),
            _ => {}
        }
        Ok(Err(Course::Release))
    }

    fn is_ours(&self, scope: &Scope) -> bool {
        match scope {
            Scope::Everything => true,
            Scope::File { id, .. } => self.ledger.tree.with_id(*id).is_some(),
        }
    }

    /// A fault is keeping the call waiting. If it is a sync, it has begun for all that.
    pub(super) fn delayed(&mut self, thread: Pid, call: &Call) -> io::Result<()> {
        if let Some(scope) = self.scope_of(call).filter(|scope| self.is_ours(scope)) {
            let begun = self.begin_sync(thread, scope, true)?;
            self.delayed.insert(thread, begun);
        }
        Ok(())
    }

    fn begin_sync(&mut self, thread: Pid, scope: Scope, may_succeed: bool) -> io::Result<Begun> {
        match self.delayed.remove(&thread) {
            Some(begun) if begun.scope == scope => return Ok(begun),
            Some(abandoned) => self.ledger.end_sync(abandoned, None),
            None => {}
        }
        self.ledger.begin_sync(scope, may_succeed)
    }

    fn is_below(&self, place: &Place) -> bool {
        self.ledger.tree.at(place).is_some()
            || (place.is_unnamed && place.path.starts_with(self.ledger.tree.folder()))
    }

    /// A link in the folder that leads to something outside which the call changes.
    fn link_out(&self, call: &Call) -> Option<String> {
        if matches!(call, Call::Open { truncates: false, .. }) {
            return None;
        }
        let changed = rules::changes(call);
        let link = changed.iter().find_map(|(place, _)| {
            self.ledger.tree.link_to(place).filter(|_| !actions::is_plumbing(place))
        });
        link.map(|link| link.display().to_string())
    }

    fn prepare_names(&mut self, call: &Call) -> io::Result<Result<Work, Course>> {
        self.note_touched();
        let tree = &mut self.ledger.tree;
        if let Some(Fit::Nothing) = self.capacity.map(|it| it.fit_name(tree, call)) {
            return Ok(Err(self.refuse_space()));
        }
        let leaving = match call {
            Call::Rename { from, to, .. } if tree.folder_of(to).is_none() => from,
            Call::Rename { from, swaps: true, .. } if tree.folder_of(from).is_some() => {
                return Ok(Ok(Work::Names(None)));
            }
            Call::Remove(place) | Call::Rename { to: place, .. } => place,
            _ => return Ok(Ok(Work::Names(None))),
        };
        let is_last_name = |item: &Item| item.kind.is_file() && item.names.len() == 1;
        let Some(node) = tree.at(leaving).filter(|it| tree.get(*it).is_some_and(is_last_name))
        else {
            return Ok(Ok(Work::Names(None)));
        };
        let is_deleted = deleted_by(call).is_some_and(|place| place.id() == leaving.id());
        let is_blank = is_deleted && self.ledger.has_no_synced_data(node, leaving);
        Ok(Ok(Work::Names(self.ledger.tree.attic.spare(leaving, is_blank)?)))
    }

    fn prepare_edit(
        &mut self,
        tracee: &mut Tracee,
        call: &Call,
        place: &Place,
    ) -> io::Result<Result<Work, Course>> {
        let node = self.ledger.tree.at(place);
        if node.is_some() {
            self.note_touched();
            if matches!(call, Call::Reflink(_)) {
                // As on most file systems. The program then writes.
                return Ok(Err(Course::Fail(libc::EOPNOTSUPP)));
            }
        }
        let Some(mut edit) = tracee.edit(call)? else { return Ok(Err(Course::Release)) };
        let capacity = self.capacity.filter(|_| self.is_below(place));
        let mut was_cut = false;
        match capacity.map(|it| it.fit_edit(&self.ledger.tree, place, &edit)) {
            Some(Fit::Nothing) => return Ok(Err(self.refuse_space())),
            Some(Fit::Part(count)) => {
                was_cut = tracee.shorten(count);
                edit.limit(count);
            }
            Some(Fit::Whole) | None => {}
        }
        let Some(node) = node else {
            self.ledger.edit_outside(place, &edit);
            // The registers of a call that was cut short are put back at its result.
            return Ok(Err(if was_cut { Course::Follow } else { Course::Release }));
        };
        self.ensure_as_left(node, place)?;
        self.ledger.before_edit(node, place, Some(&edit))?;
        Ok(Ok(Work::Edit { node, edit: Some(edit), was_cut }))
    }

    fn prepare_change(
        &mut self,
        call: &Call,
        place: &Place,
        property: Property,
    ) -> io::Result<Result<Work, Course>> {
        let Some(node) = self.ledger.tree.at(place) else { return Ok(Err(Course::Release)) };
        self.note_touched();
        Ok(match property {
            Property::Extended => {
                Ok(Work::Blind(format!("`{}` changed an extended attribute", describe(call))))
            }
            Property::Times { .. } if place.is_file() => {
                self.ensure_as_left(node, place)?;
                self.ledger.before_edit(node, place, None)?;
                Ok(Work::Edit { node, edit: None, was_cut: false })
            }
            Property::Times { .. } => Err(Course::Release),
            Property::Mode | Property::Owner | Property::Access => Ok(Work::Access),
        })
    }

    fn ensure_as_left(&self, node: Node, place: &Place) -> io::Result<()> {
        let is_on_it = |it: &Running| matches!(it.work, Work::Edit { node: of, .. } if of == node);
        match self.ledger.is_as_left(node, place) || self.running.values().any(is_on_it) {
            true => Ok(()),
            false => Err(super::changed_by_another(&place.path)),
        }
    }

    fn refuse_space(&mut self) -> Course {
        self.note_full();
        Course::Fail(libc::ENOSPC)
    }

    /// The call is being made to fail.
    pub(super) fn refused(&mut self, thread: Pid, call: &Call) -> io::Result<()> {
        if let Some(scope) = self.scope_of(call) {
            let begun = self.begin_sync(thread, scope, false)?;
            self.ledger.end_sync(begun, Some(false));
        } else if !self.names_of(call).is_empty()
            || written_file(call).is_some_and(|place| self.is_below(place))
        {
            self.note_touched();
        }
        Ok(())
    }

    /// With no `result`, the thread was killed, and the call may have done any part of its work.
    pub(super) fn after(
        &mut self,
        running: Running,
        tracee: &Tracee,
        call: &Call,
        result: Option<Result<u64, i32>>,
    ) -> io::Result<()> {
        let has_failed = matches!(result, Some(Err(_)));
        match (running.work, call) {
            (Work::Names(mut spare), _) => {
                let creates = matches!(call, Call::Create { .. } | Call::Bind(..));
                let places = if has_failed { Vec::new() } else { self.names_of(call) };
                let outcome = self.ledger.renamed(describe(call), &places, creates, &mut spare);
                self.ledger.tree.attic.discard(spare);
                outcome?;
            }
            (Work::Edit { node, mut edit, was_cut }, _) => {
                let Some((place, _)) = rules::changes(call).pop() else { return Ok(()) };
                if let Some(edit) = &mut edit {
                    match result {
                        Some(Ok(count)) => {
                            if was_cut && edit.changed(0).end - edit.changed(0).start == count {
                                self.note_full();
                            }
                            edit.limit(count);
                        }
                        Some(Err(_)) => {}
                        None => *edit = FileEdit::Shift(0..0),
                    }
                }
                self.ledger.after_edit(node, place, edit.as_ref().filter(|_| !has_failed))?;
            }
            (Work::MoveOutside, Call::Rename { from, to, .. }) if !has_failed => {
                self.ledger.outside.rename(from, &to.path)
            }
            (Work::Access, Call::Change(place, _)) => {
                self.ledger.set_access(describe(call), place)?
            }
            (Work::Sync(begun), _) => {
                let outcome = match result {
                    Some(Ok(_)) => Some(true),
                    Some(Err(libc::EIO | libc::ENOSPC | libc::EDQUOT)) => Some(false),
                    _ => None,
                };
                self.ledger.end_sync(begun, outcome);
            }
            (Work::Space, _) => {
                if let Some(capacity) = self.capacity.filter(|_| matches!(result, Some(Ok(_)))) {
                    tracee.report_space(super::BLOCK, capacity.0, capacity.free(&self.ledger.tree));
                }
            }
            (Work::Blind(why), _) if !has_failed => self.stop(DiskNote::Blind(why)),
            _ => {}
        }
        Ok(())
    }
}

/// The file from which the call takes the only name.
fn deleted_by(call: &Call) -> Option<&Place> {
    let place = match call {
        Call::Remove(place) => place,
        Call::Rename { from, to, swaps: false } if from.id() != to.id() => to,
        _ => return None,
    };
    place.file.as_ref().is_some_and(|file| file.nlink() == 1).then_some(place)
}
