//! The undo log of a disk: all that its programs have done to the folder and have not synced.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use harness_base::file_clock;
use harness_base::protocol::observe::disk::BLOCK;
use harness_base::protocol::observe::recording::{ABOVE, Access, Node};
use harness_base::unsynced::{Edit, Entry, Number, Unsynced};
use harness_sys::{self as sys, FileEdit, FileId, Place};

use super::attic::{Attic, Kept};
use super::outside::Outside;
use super::store::Store;
use super::too_large;
use super::tree::{Differences, Item, Stamp, Tree, access, blocks_of};
use super::versions::{Era, Now, Versions, WHOLE, whole_pages};

const MAX_STORED: u64 = 1 << 30;
const MAX_CHANGES: usize = 200_000;

pub(super) struct Ledger {
    pub(super) tree: Tree,
    pub(super) names: Unsynced<Change>,
    /// The files that the disk may not have as they are.
    pub(super) files: HashMap<Node, Versions>,
    pub(super) outside: Outside,
    store: Store,
    /// A folder of ours on the same file system.
    beside: PathBuf,
    era: Era,
}

/// What one call has done to names or to a mode.
pub(super) struct Change {
    pub(super) call: String,
    pub(super) entries: Vec<Entry>,
    /// How that node was before.
    pub(super) access: Option<(Node, Access)>,
}

/// What a sync is about.
#[derive(PartialEq, Eq)]
pub(super) enum Scope {
    Everything,
    /// Only `fsync` covers the `access` of a file.
    File {
        id: FileId,
        bytes: Range<u64>,
        access: bool,
    },
}

/// A sync that is under way.
pub(super) struct Begun {
    pub(super) scope: Scope,
    era: Era,
    next_change: Number,
    /// The files that had something to sync, each with its length.
    files: Vec<(Node, u64)>,
}

impl Ledger {
    /// It keeps what it must in `private`, a path of ours on the same file system.
    pub(super) fn new(folder: &Path, private: PathBuf) -> Self {
        let beside = private.parent().unwrap_or(&private).to_owned();
        let (outside, store) = (Outside::new(&beside), Store::new(&beside, MAX_STORED));
        let (names, files) = Default::default();
        Self {
            tree: Tree::new(folder, Attic::new(private)),
            names,
            files,
            outside,
            store,
            beside,
            era: 0,
        }
    }

    /// Takes all that the test has done to the folder, while no program ran, to be on the disk.
    /// Returns the paths that have changed, if the folder was known before.
    pub(super) fn wake(&mut self) -> io::Result<Vec<PathBuf>> {
        self.outside.wake();
        let was_known = self.tree.get(ABOVE).is_some();
        let found = self.tree.survey()?;
        for node in std::mem::take(&mut self.tree.arrivals) {
            self.tree.get(node).inspect(|item| self.outside.forget(item.id));
        }
        for node in &found.contents {
            self.files.remove(node);
        }
        if !self.names.is_empty() {
            let safe = self.names.settle(self.changes_under(&found));
            self.release(safe);
        }
        found.entries.iter().filter_map(|it| it.before).for_each(|node| self.tree.review(node));
        self.forget_dropped();
        Ok(if was_known { found.paths } else { Vec::new() })
    }

    /// The changes that could not be lost without taking some of the test's own along.
    fn changes_under(&self, found: &Differences) -> Vec<Number> {
        let (mut changed, mut displaced) = (HashSet::new(), HashSet::new());
        changed.extend(found.contents.iter().chain(&found.modes));
        changed.extend(found.entries.iter().filter_map(|entry| entry.after));
        let mut below = Vec::from_iter(found.entries.iter().filter_map(|entry| entry.before));
        while let Some(node) = below.pop() {
            if let Some(item) = self.tree.get(node).filter(|_| displaced.insert(node)) {
                below.extend(item.entries.values());
            }
        }
        let mut above = Vec::from_iter(found.entries.iter().map(|entry| entry.folder));
        above.extend(&changed);
        let mut on_the_way = displaced.clone();
        while let Some(node) = above.pop() {
            if on_the_way.insert(node) || displaced.contains(&node) {
                above.extend(self.tree.name_of(node).map(|(folder, _)| *folder));
            }
        }
        let names = HashSet::<_>::from_iter(found.entries.iter().map(|it| (it.folder, &it.name)));
        let is_needed = |entry: &Entry| {
            names.contains(&(entry.folder, &entry.name))
                || displaced.contains(&entry.folder)
                || [entry.before, entry.after].iter().flatten().any(|it| on_the_way.contains(it))
        };
        let is_under = |change: &Change| {
            change.entries.iter().any(is_needed)
                || change.access.is_some_and(|(node, _)| changed.contains(&node))
        };
        self.names.numbers().filter(|it| self.names.get(*it).is_some_and(is_under)).collect()
    }

    /// The last program has ended. Returns a path that something else has changed meanwhile.
    pub(super) fn rest(&mut self) -> io::Result<Option<PathBuf>> {
        if let Some(path) = self.tree.survey()?.paths.into_iter().next() {
            return Ok(Some(path));
        }
        self.outside.rest();
        for (node, versions) in self.files.iter_mut().filter(|(_, it)| it.is_mapped) {
            versions.unmap(&self.tree.open(*node)?)?;
        }
        if !self.files.is_empty() {
            // So that whatever the test writes from now on gets another time.
            file_clock::let_pass(&self.beside, SystemTime::now())?;
        }
        Ok(None)
    }

    /// The length of a file in the folder, as the last survey has found it.
    pub(super) fn size_of(&self, node: Node) -> Option<u64> {
        Some(self.tree.get(node).filter(|item| item.is_present)?.stamp?.size)
    }

    pub(super) fn is_overwritten(&self, node: Node) -> bool {
        let file = self.files.get(&node).zip(self.size_of(node));
        file.is_some_and(|(versions, size)| versions.is_overwritten(size))
    }

    /// Fails if a roll-back could not give what a real cut leaves.
    pub(super) fn ensure_no_doubt(&self) -> io::Result<()> {
        let behind_link = |path| Some((path, self.tree.link_over(path)?));
        if let Some((path, link)) = self.outside.unsynced().filter_map(behind_link).min() {
            let (path, link) = (path.display(), link.display());
            return Err(io::Error::other(format!(
                "{path} has unsynced data outside the folder, where the link {link} leads"
            )));
        }
        let in_doubt = self.files.iter().filter(|(_, versions)| versions.is_in_doubt());
        if let Some(path) = in_doubt.filter_map(|(node, _)| self.tree.path_of(*node).ok()).min() {
            return Err(io::Error::other(format!(
                "the mapped file {} was synced again after a failed sync; that saves its bytes only \
                 if the program has stored them again, and a store of the same bytes cannot be seen",
                path.display()
            )));
        }
        Ok(())
    }

    /// Whether the file at `place` is as the last call has left it.
    pub(super) fn is_as_left(&self, node: Node, place: &Place) -> bool {
        let stamps = self.tree.get(node).and_then(|item| item.stamp).zip(place.file.as_ref());
        stamps.is_none_or(|(stamp, file)| stamp == Stamp::of(file))
    }

    pub(super) fn has_no_synced_data(&self, node: Node, place: &Place) -> bool {
        let synced = self.files.get(&node).and_then(Versions::synced_length);
        synced.or(place.file.as_ref().map(|file| file.len())) == Some(0)
    }

    /// With no `edit`, only the file's time is about to change.
    pub(super) fn before_edit(
        &mut self,
        node: Node,
        place: &Place,
        edit: Option<&FileEdit>,
    ) -> io::Result<()> {
        let Some(file) = &place.file else { return Ok(()) };
        let now = Now { era: self.era, file, open: &|| sys::reopen(place), store: &mut self.store };
        let bytes = edit.map_or(0..0, |edit| edit.changed(file.len()));
        self.files.entry(node).or_default().before_edit(now, &bytes)
    }

    /// The call is over. With no `edit`, it has changed no data.
    pub(super) fn after_edit(
        &mut self,
        node: Node,
        place: &Place,
        edit: Option<&FileEdit>,
    ) -> io::Result<()> {
        let (Some(before), Some(handle)) = (&place.file, &place.handle) else { return Ok(()) };
        let file = handle.metadata()?;
        if self.tree.get(node).is_none() {
            return Ok(());
        }
        let versions = self.files.entry(node).or_default();
        if let Some(item) = self.tree.get_mut(node).filter(|_| !versions.is_mapped) {
            item.stamp = Some(Stamp::of(&file));
        }
        let Some(edit) = edit else { return Ok(()) };
        let is_resized = !matches!(edit, FileEdit::Write { .. }) && file.len() != before.len();
        versions.after_edit(&edit.changed(before.len()), is_resized.then_some(file.len()));
        match edit {
            FileEdit::Write { bytes, .. } | FileEdit::Allocate(bytes) | FileEdit::Zero(bytes) => {
                self.tree.change_blocks(node, &|blocks| blocks.fill(&blocks_of(bytes), &()));
            }
            FileEdit::Resize(length) if *length > before.len() => {}
            FileEdit::Resize(length) => self.free(node, *length..u64::MAX),
            FileEdit::Punch(bytes) => self.free(node, bytes.clone()),
            FileEdit::Shift(_) => self.tree.measure(node, &file, &|| sys::reopen(place))?,
        }
        if let FileEdit::Write { bytes, is_synced: true } = edit {
            let scope =
                Scope::File { id: FileId::of(&file), bytes: whole_pages(bytes), access: false };
            let begun = self.begin_sync(scope, true)?;
            self.end_sync(begun, Some(true));
        }
        Ok(())
    }

    fn free(&mut self, node: Node, bytes: Range<u64>) {
        let whole_blocks = bytes.start.div_ceil(BLOCK)..bytes.end / BLOCK;
        self.tree.change_blocks(node, &|blocks| _ = blocks.remove(&whole_blocks));
    }

    pub(super) fn edit_outside(&mut self, place: &Place, edit: &FileEdit) {
        self.outside.edit(place, edit, self.era);
    }

    /// A program is about to map the file at `place` for writing.
    pub(super) fn map(&mut self, place: &Place) -> io::Result<()> {
        let Some((node, file)) = self.tree.at(place).zip(place.file.as_ref()) else {
            self.outside.map(place, self.era);
            return Ok(());
        };
        self.tree.get_mut(node).into_iter().for_each(|item| item.stamp = None);
        let now = Now { era: self.era, file, open: &|| sys::reopen(place), store: &mut self.store };
        self.files.entry(node).or_default().map(now)
    }

    pub(super) fn mapped_file(&self, inode: u64) -> Option<FileId> {
        let mapped = self.files.iter().filter(|(_, versions)| versions.is_mapped);
        let mut ids = mapped.filter_map(|(node, _)| Some(self.tree.get(*node)?.id));
        ids.find(|id| id.inode == inode).or_else(|| self.outside.mapped_file(inode))
    }

    /// A `call` may have changed what these names stand for.
    pub(super) fn renamed(
        &mut self,
        call: String,
        places: &[&Place],
        creates: bool,
        spare: &mut Option<Kept>,
    ) -> io::Result<()> {
        let (mut entries, mut displaced) = (Vec::new(), Vec::new());
        for place in places {
            if let Some(entry) = self.tree.look_again(place)? {
                displaced.extend(entry.before.map(|node| (node, place)));
                entries.push(entry);
            }
        }
        for (node, place) in displaced {
            self.tree.hold(node, place, spare)?;
            if self.tree.get(node).is_some_and(Item::is_blank) {
                self.files.remove(&node);
            }
        }
        for node in std::mem::take(&mut self.tree.arrivals) {
            let Some(item) = self.tree.get_mut(node) else { continue };
            if creates {
                self.outside.forget(item.id);
            } else if let Some(versions) = self.outside.take(item.id, item.born)? {
                // A write to it may be under way, whose result is not awaited.
                item.stamp = None;
                self.files.insert(node, versions);
            }
        }
        let is_folder = |node| self.tree.get(node).is_some_and(|item| item.kind.is_dir());
        let moves_a_folder = entries.iter().any(|it| it.after.is_some_and(is_folder));
        let edit = match &entries[..] {
            [] => return Ok(()),
            [entry] if creates => Edit::Create(entry),
            entries => Edit::Names { entries, moves_a_folder },
        };
        self.names.push(edit, Change { call, entries: entries.clone(), access: None });
        self.ensure_few_changes()
    }

    /// A `call` may have changed the mode or the owner of the file at `place`.
    pub(super) fn set_access(&mut self, call: String, place: &Place) -> io::Result<()> {
        let Some((node, before)) = self.tree.at(place).zip(place.file.as_ref().map(access)) else {
            return Ok(());
        };
        let now = sys::relocate(place)?.file.as_ref().map_or(before, access);
        self.tree.get_mut(node).into_iter().for_each(|item| item.access = now);
        if now != before {
            let change = Change { call, entries: Vec::new(), access: Some((node, before)) };
            self.names.push(Edit::Access(node), change);
        }
        self.ensure_few_changes()
    }

    fn ensure_few_changes(&self) -> io::Result<()> {
        match self.names.len() > MAX_CHANGES {
            true => Err(too_large(format!("over {MAX_CHANGES} changes of names were not synced"))),
            false => Ok(()),
        }
    }

    /// Nothing that is done from now on is covered by this sync, which may be bound to fail.
    pub(super) fn begin_sync(&mut self, scope: Scope, may_succeed: bool) -> io::Result<Begun> {
        self.era += 1;
        let (nodes, outsiders, bytes) = match &scope {
            Scope::Everything => (self.files.keys().copied().collect(), self.outside.all(), &WHOLE),
            Scope::File { id, bytes, .. } => {
                (Vec::from_iter(self.tree.with_id(*id)), vec![*id], bytes)
            }
        };
        outsiders.into_iter().for_each(|id| self.outside.sync(id, bytes, self.era, may_succeed));
        let mut files = Vec::new();
        for node in nodes {
            let Some(versions) = self.files.get_mut(&node) else { continue };
            versions.begin_sync(self.era);
            let stamp = self.tree.get(node).and_then(|item| item.stamp);
            let mut length = stamp.map_or(0, |stamp| stamp.size);
            if versions.is_mapped {
                let opened = self.tree.open(node)?;
                let (file, open) = (&opened.metadata()?, &|| opened.try_clone());
                versions
                    .refresh(Now { era: self.era, file, open, store: &mut self.store }, bytes)?;
                length = file.len();
            }
            files.push((node, length));
        }
        Ok(Begun { scope, era: self.era, next_change: self.names.next_number(), files })
    }

    /// A sync that was cut short has neither succeeded nor failed.
    pub(super) fn end_sync(&mut self, begun: Begun, has_succeeded: Option<bool>) {
        let bytes = if let Scope::File { bytes, .. } = &begun.scope { bytes } else { &WHOLE };
        for (node, length) in &begun.files {
            let Some(versions) = self.files.get_mut(node) else { continue };
            versions.end_sync(begun.era, bytes, *length, has_succeeded);
            if versions.is_empty() {
                self.files.remove(node);
            }
        }
        let safe = match begun.scope {
            _ if has_succeeded != Some(true) || self.names.is_empty() => return,
            Scope::Everything => self.names.sync_all(begun.next_change),
            Scope::File { id, access, .. } => match self.tree.with_id(id) {
                Some(node) => self.names.sync(node, access, begun.next_change),
                None => return,
            },
        };
        self.release(safe);
    }

    fn release(&mut self, safe: Vec<Change>) {
        for entry in safe.iter().flat_map(|change| &change.entries) {
            entry.before.inspect(|node| self.tree.release(*node));
        }
        self.forget_dropped();
    }

    fn forget_dropped(&mut self) {
        for node in std::mem::take(&mut self.tree.dropped) {
            self.files.remove(&node);
        }
    }

    /// Forgets everything, so that the next [`wake`](Self::wake) takes the folder as it is.
    pub(super) fn clear(&mut self) {
        self.tree.clear();
        self.outside.clear();
        (self.names, self.files) = Default::default();
    }
}
