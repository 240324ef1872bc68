//! The files of a recorded folder, and the steps that say how each has changed.

mod mapped;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use harness_base::protocol::observe::recording::{
    ABOVE, Access, MAX_BYTES, MAX_STEPS, Node, Step, Synced, Time,
};
use harness_base::protocol::observe::{Data, Spool};
use harness_base::text;
use harness_sys::{self as sys, FileId, Place, Written};
use walkdir::WalkDir;

use super::super::actions;
use super::bytes::read;
use super::outside::Outside;
use mapped::Mapped;

pub(super) struct Nodes {
    spool: Spool,
    steps: usize,
    /// Steps are left out: for good, or while a start is scanned that the body has already.
    is_stopped: bool,
    is_quiet: bool,
    /// The folder above the recorded one, and the name that this has there.
    above: (Option<FileId>, OsString),
    known: HashMap<FileId, Node>,
    /// The files that have no name left, until their inodes are seen to be used again.
    deleted: HashMap<FileId, Node>,
    last: Node,
    outside: Outside,
    /// For each place that a symbolic link in it has led to, that link.
    links: BTreeMap<PathBuf, PathBuf>,
    mapped: Vec<Mapped>,
}

fn modified(file: &Metadata) -> Time {
    (file.mtime(), file.mtime_nsec())
}

fn access(file: &Metadata) -> Access {
    Access { mode: file.mode(), owner: (file.uid(), file.gid()) }
}

impl Nodes {
    pub(super) fn of(spool: Spool, folder: &Path, is_quiet: bool) -> Self {
        let above =
            (folder.parent().and_then(FileId::at), folder.file_name().unwrap_or_default().into());
        let (known, outside, links, mapped) = Default::default();
        let mut nodes = Self {
            spool,
            steps: 0,
            is_stopped: false,
            is_quiet,
            above,
            known,
            deleted: HashMap::new(),
            last: ABOVE,
            outside,
            links,
            mapped,
        };
        match nodes.meet(folder) {
            Ok(Some(top)) => nodes.push(Step::Entry(ABOVE, nodes.above.1.clone().into(), top)),
            Ok(None) => {}
            Err(error) => nodes.cannot("read the folder", &error),
        }
        nodes.is_quiet = false;
        nodes.push(Step::Begin);
        nodes
    }

    pub(super) fn push(&mut self, step: Step) {
        if self.steps >= MAX_STEPS || self.spool.size() > MAX_BYTES {
            self.stop(Step::Full(String::new()));
        } else if !self.is_stopped && !self.is_quiet {
            self.steps += 1;
            self.spool.push_step(step);
        }
    }

    /// Ends the recording, for the reason that `step` gives.
    pub(super) fn stop(&mut self, step: Step) {
        if !std::mem::replace(&mut self.is_stopped, true) {
            self.spool.push_step(step);
        }
        // So that no call is held up for nothing.
        (self.known, self.deleted, self.mapped, self.above.0) = Default::default();
    }

    pub(super) fn cannot(&mut self, what: &str, error: &io::Error) {
        self.stop(match error.kind() {
            io::ErrorKind::FileTooLarge => {
                Step::Full(error.get_ref().map_or(what.into(), ToString::to_string))
            }
            _ => Step::Blind(format!("cannot {what}: {error}")),
        });
    }

    pub(super) fn finish(mut self) {
        self.read_mapped();
        self.spool.push_step(Step::End);
        self.spool.flush();
    }

    pub(super) fn at(&self, place: &Place) -> Option<Node> {
        self.known.get(&place.id()?).copied()
    }

    /// The node that has the name of `place`, or would have.
    pub(super) fn folder_of(&self, place: &Place) -> Option<Node> {
        let is_top = place.parent == self.above.0 && place.path.file_name() == Some(&self.above.1);
        self.known.get(&place.parent?).copied().or(is_top.then_some(ABOVE))
    }

    pub(super) fn to_sync(&self, id: FileId) -> Option<Node> {
        self.known
            .get(&id)
            .or(self.deleted.get(&id))
            .copied()
            .or((Some(id) == self.above.0).then_some(ABOVE))
    }

    /// The node at `path`, if anything is there. One that is new is recorded with all below it.
    fn meet(&mut self, path: &Path) -> io::Result<Option<Node>> {
        let Ok(top) = path.symlink_metadata() else { return Ok(None) };
        if let Some(node) = self.known.get(&FileId::of(&top)).copied() {
            self.note_link(path, &top);
            return Ok(Some(node));
        }
        let (first, mut folders) = (self.last + 1, Vec::new());
        for entry in WalkDir::new(path).follow_root_links(false).sort_by_file_name() {
            let entry = entry?;
            let file = entry.metadata()?;
            if self.is_stopped {
                return Ok(None);
            } else if file.is_dir() && self.above.0.is_some_and(|above| above.device != file.dev())
            {
                return Err(io::Error::other(format!("{} is a mount", entry.path().display())));
            }
            let node = match self.known.get(&FileId::of(&file)) {
                Some(node) => *node,
                None => self.add(entry.path(), &file)?,
            };
            self.note_link(entry.path(), &file);
            folders.truncate(entry.depth());
            if let Some(&folder) = folders.last() {
                self.push(Step::Entry(folder, entry.file_name().into(), node));
            }
            folders.push(node);
        }
        Ok(Some(first))
    }

    fn note_link(&mut self, path: &Path, file: &Metadata) {
        if let Some(Ok(target)) = file.is_symlink().then(|| sys::locate(path, true)) {
            self.links.insert(target.path, path.into());
        }
    }

    /// A link in the folder by which `place`, which is outside, can be reached.
    pub(super) fn link_to(&self, place: &Place) -> Option<&Path> {
        let is_outside = self.at(place).or(self.folder_of(place)).is_none() && !self.is_stopped;
        let mut links =
            place.path.ancestors().filter(|_| is_outside).filter_map(|it| self.links.get(it));
        links.next().map(PathBuf::as_path)
    }

    fn add(&mut self, path: &Path, file: &Metadata) -> io::Result<Node> {
        let (id, modified) = (FileId::of(file), modified(file));
        let data = match file.file_type() {
            _ if self.is_quiet => Data::default(),
            kind if kind.is_symlink() => fs::read_link(path)?.as_os_str().as_bytes().into(),
            kind if kind.is_file() && file.size() > 0 => {
                Data::read(&File::open(path)?).map_err(|error| match error.kind() {
                    kind @ io::ErrorKind::FileTooLarge => {
                        io::Error::new(kind, format!("read {}", path.display()))
                    }
                    _ => error,
                })?
            }
            _ => Data::default(),
        };
        self.last += 1;
        self.known.insert(id, self.last);
        self.deleted.remove(&id);
        self.reset_map(id, &data);
        let (node, access) = (self.last, access(file));
        match self.outside.take(id, &data)? {
            None => self.push(Step::Node { access, modified, data }),
            Some(on_disk) => {
                self.push(Step::Node { access, modified, data: on_disk });
                self.push(Step::Rewrite { node, modified, data });
            }
        }
        Ok(node)
    }

    fn forget(&mut self, id: FileId) {
        self.known.remove(&id);
        self.deleted.remove(&id);
        self.outside.forget(id);
        self.mapped.retain(|it| it.id != id);
    }

    pub(super) fn created(&mut self, place: &Place) -> io::Result<()> {
        // Its inode may have been another's.
        if let Ok(file) = place.path.symlink_metadata()
            && !self.known.contains_key(&FileId::of(&file))
        {
            self.forget(FileId::of(&file));
        }
        self.note_names(&[place], true)
    }

    /// Records what these names stand for now.
    pub(super) fn renamed(&mut self, places: &[&Place]) -> io::Result<()> {
        self.note_names(places, false)
    }

    fn note_names(&mut self, places: &[&Place], creates: bool) -> io::Result<()> {
        let mut names = Vec::new();
        for place in places {
            if let Some(folder) = self.folder_of(place) {
                names.push((
                    folder,
                    place.path.file_name().unwrap_or_default().into(),
                    self.meet(&place.path)?,
                ));
            }
        }
        if !names.is_empty() {
            self.push(Step::Names { entries: names, creates });
        }
        // The inode of a file with no name left will be used again.
        for file in places.iter().filter_map(|place| sys::relocate(place).ok()?.file) {
            if file.nlink() == 0 {
                let (id, node) = (FileId::of(&file), self.known.get(&FileId::of(&file)).copied());
                self.forget(id);
                self.deleted.extend(node.map(|node| (id, node)));
            }
        }
        Ok(())
    }

    /// `from` gives the first byte that may change, of a file of that size.
    pub(super) fn before_outside_write(&mut self, place: &Place, from: impl FnOnce(u64) -> u64) {
        if let Some(file) =
            place.file.as_ref().filter(|it| it.is_file() && self.at(place).is_none())
        {
            // A file that was made without a name may have the inode of one that is gone.
            if actions::never_had_a_name(place) && file.size() == 0 {
                self.deleted.remove(&FileId::of(file));
                self.outside.forget(FileId::of(file));
            }
            self.outside.before_change(FileId::of(file), file.size(), from(file.size()), || {
                sys::reopen(place)
            });
        }
    }

    pub(super) fn wrote(&mut self, place: &Place, written: Written, count: u64) -> io::Result<()> {
        let (offset, end) = (written.offset, written.offset + count);
        if let Some(node) = self.at(place).filter(|_| count > 0) {
            let file = sys::reopen(place)?;
            let (now, bytes) = (file.metadata()?, read(&file, offset, count)?);
            self.follow_in_map(place, now.size(), offset, &bytes);
            let (modified, bytes) = (modified(&now), bytes.into());
            self.push(Step::Write {
                node,
                offset,
                modified,
                can_be_cut: written.can_be_cut,
                bytes,
            });
            if written.is_synced {
                // The power can fail while the call waits for the disk.
                let call = format!("sync {}", text::lossless(place.path.as_os_str()));
                self.push(Step::Point { call, syncs: Some(node) });
                self.push(Step::Sync(node, Synced::Bytes(offset, end)));
            }
        } else if let Some(&node) = place.id().and_then(|id| self.deleted.get(&id)) {
            if written.is_synced {
                self.push(Step::Sync(node, Synced::Nothing));
            }
        } else if let Some((id, Ok(file))) =
            place.id().filter(|_| written.is_synced).map(|id| (id, sys::reopen(place)))
        {
            self.outside.synced_part(id, (offset, end), &file);
            self.expect_stores();
        }
        Ok(())
    }

    pub(super) fn resized(&mut self, place: &Place) -> io::Result<()> {
        let Some((node, file)) = self.at(place).zip(sys::relocate(place)?.file) else {
            return Ok(());
        };
        self.follow_in_map(place, file.size(), 0, &[]);
        self.push(Step::Resize { node, length: file.size(), modified: modified(&file) });
        Ok(())
    }

    /// For a call that may have changed any part of the file.
    pub(super) fn read_whole(&mut self, place: &Place) -> io::Result<()> {
        let Some((node, id)) = self.at(place).zip(place.id()) else { return Ok(()) };
        let file = sys::reopen(place)?;
        let (modified, data) = (modified(&file.metadata()?), Data::read(&file)?);
        self.reset_map(id, &data);
        self.push(Step::Resize { node, length: data.length, modified });
        self.push(Step::Rewrite { node, modified, data });
        Ok(())
    }

    pub(super) fn changed(&mut self, place: &Place, is_time: bool) -> io::Result<()> {
        if let Some(node) = self.at(place)
            && let Some(file) = sys::relocate(place)?.file
        {
            self.push(if is_time {
                Step::Touch(node, modified(&file))
            } else {
                Step::Access(node, access(&file))
            });
        }
        Ok(())
    }

    pub(super) fn synced(&mut self, id: FileId, synced: Synced) {
        match (synced, self.mapped.iter().find(|it| it.id == id)) {
            (Synced::Bytes(start, end), Some(mapped)) => {
                self.outside.synced_part(id, (start, end), &mapped.file)
            }
            _ => self.outside.forget(id),
        }
        self.expect_stores();
        let synced = if self.deleted.contains_key(&id) { Synced::Nothing } else { synced };
        self.to_sync(id).into_iter().for_each(|node| self.push(Step::Sync(node, synced)));
    }

    /// Whether `file` is on the folder's file system. On a layered one, only folders have its device.
    pub(super) fn shares_its_disk(&self, file: FileId) -> bool {
        self.known.contains_key(&file)
            || self.above.0.is_some_and(|above| above.device == file.device)
    }

    /// A sync has covered the folder's file system, and perhaps every other.
    pub(super) fn synced_all(&mut self) {
        // A file on any other could only be copied into the folder.
        self.outside = Outside::default();
        self.expect_stores();
        self.push(Step::SyncAll);
    }
}
