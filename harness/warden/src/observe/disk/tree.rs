//! The files of a disk's folder by their inodes, with their names and the space that they take.
//!
//! It has no contents. A file that has lost its last name stays while an unsynced change holds it.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, FileType, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use harness_base::protocol::observe::disk::BLOCK;
use harness_base::protocol::observe::recording::{ABOVE, Access, Node};
use harness_base::unsynced::Entry;
use harness_sys::{self as sys, FileId, Place};

use super::attic::{Attic, Kept};
use super::ranges::Ranges;
use super::too_large;

const MAX_FILES: usize = 500_000;

pub(super) struct Tree {
    /// The folder above the disk's, which is the node [`ABOVE`], and the name that this has there.
    pub(super) above: PathBuf,
    top: OsString,
    items: HashMap<Node, Item>,
    known: HashMap<FileId, Node>,
    last: Node,
    /// The blocks of all that is present.
    used: u64,
    /// For each place that a symbolic link in it has led to, that link.
    links: BTreeMap<PathBuf, PathBuf>,
    pub(super) attic: Attic,
    /// The files that it has met, and the nodes that it has forgotten, since these were last taken.
    pub(super) arrivals: Vec<Node>,
    pub(super) dropped: Vec<Node>,
}

pub(super) struct Item {
    pub(super) id: FileId,
    pub(super) kind: FileType,
    pub(super) born: Option<SystemTime>,
    pub(super) access: Access,
    /// How the last observed call has left a file. `None` if it may have changed since with no call.
    pub(super) stamp: Option<Stamp>,
    /// Where a symbolic link leads.
    pub(super) target: PathBuf,
    pub(super) names: Vec<(Node, OsString)>,
    pub(super) entries: BTreeMap<OsString, Node>,
    pub(super) blocks: Ranges<()>,
    /// It has a path in the folder.
    pub(super) is_present: bool,
    /// How many unsynced changes have taken a name from it.
    holds: usize,
    kept: Option<Kept>,
}

/// It leaves out the time of the last change, which a new name or owner sets too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    pub(super) size: u64,
    modified: (i64, i64),
}

/// What a survey has found to be other than it was known.
#[derive(Default)]
pub(super) struct Differences {
    pub(super) entries: Vec<Entry>,
    pub(super) contents: Vec<Node>,
    pub(super) modes: Vec<Node>,
    pub(super) paths: Vec<PathBuf>,
}

impl Stamp {
    pub(super) fn of(file: &Metadata) -> Self {
        Self { size: file.size(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

pub(super) fn access(file: &Metadata) -> Access {
    Access { mode: file.mode(), owner: (file.uid(), file.gid()) }
}

impl Item {
    fn new(file: &Metadata) -> Self {
        Self {
            id: FileId::of(file),
            kind: file.file_type(),
            born: file.created().ok(),
            access: access(file),
            stamp: Some(Stamp::of(file)),
            target: PathBuf::new(),
            names: Vec::new(),
            entries: BTreeMap::new(),
            blocks: Ranges::default(),
            is_present: false,
            holds: 0,
            kept: None,
        }
    }

    /// Whether it has been removed, and none of its data is kept.
    pub(super) fn is_blank(&self) -> bool {
        matches!(self.kept, Some(Kept::Blank))
    }

    fn size_in_blocks(&self) -> u64 {
        if self.kind.is_dir() { 1 } else { self.blocks.covered() }
    }
}

/// The blocks that have any of these bytes.
pub(super) fn blocks_of(bytes: &Range<u64>) -> Range<u64> {
    if bytes.is_empty() { 0..0 } else { bytes.start / BLOCK..bytes.end.div_ceil(BLOCK) }
}

fn look_at(path: &Path) -> io::Result<Option<Metadata>> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => file.map(Some),
    }
}

impl Tree {
    /// It knows nothing until its first survey.
    pub(super) fn new(folder: &Path, attic: Attic) -> Self {
        Self {
            above: folder.parent().unwrap_or(folder).into(),
            top: folder.file_name().unwrap_or_default().into(),
            items: HashMap::new(),
            known: HashMap::new(),
            last: ABOVE,
            used: 0,
            links: BTreeMap::new(),
            attic,
            arrivals: Vec::new(),
            dropped: Vec::new(),
        }
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.above.join(&self.top)
    }

    pub(super) fn get(&self, node: Node) -> Option<&Item> {
        self.items.get(&node)
    }

    pub(super) fn get_mut(&mut self, node: Node) -> Option<&mut Item> {
        self.items.get_mut(&node)
    }

    /// The folder above counts, since a sync of it does.
    pub(super) fn with_id(&self, id: FileId) -> Option<Node> {
        self.known.get(&id).copied()
    }

    pub(super) fn at(&self, place: &Place) -> Option<Node> {
        self.with_id(place.id()?).filter(|node| *node != ABOVE)
    }

    /// The node that has the name of `place`, or would have.
    pub(super) fn folder_of(&self, place: &Place) -> Option<Node> {
        let folder = self.with_id(place.parent?)?;
        (folder != ABOVE || place.path.file_name() == Some(&self.top)).then_some(folder)
    }

    /// Whether `file` is on the folder's file system. On a layered one, only folders have its device.
    pub(super) fn shares_its_disk(&self, file: FileId) -> bool {
        self.known.contains_key(&file)
            || self.get(ABOVE).is_some_and(|it| it.id.device == file.device)
    }

    /// A link in the folder by which `place`, which is outside, can be reached.
    pub(super) fn link_to(&self, place: &Place) -> Option<&Path> {
        if self.links.is_empty() || self.at(place).or(self.folder_of(place)).is_some() {
            return None;
        }
        self.link_over(&place.path)
    }

    /// A link in the folder that leads to `path`, or to a folder above it.
    pub(super) fn link_over(&self, path: &Path) -> Option<&Path> {
        path.ancestors().find_map(|it| self.links.get(it)).map(PathBuf::as_path)
    }

    /// The folder itself takes none.
    pub(super) fn used_blocks(&self) -> u64 {
        self.used.saturating_sub(1)
    }

    /// The name by which to reach it: one in the folder, if it has any.
    pub(super) fn name_of(&self, node: Node) -> Option<&(Node, OsString)> {
        let names = &self.get(node)?.names;
        let is_present = |name: &&(Node, _)| self.get(name.0).is_some_and(|it| it.is_present);
        names.iter().find(is_present).or(names.first())
    }

    /// Where it really is, which is elsewhere if it has left the folder.
    pub(super) fn path_of(&self, mut node: Node) -> io::Result<PathBuf> {
        let mut way = Vec::new();
        while let Some((folder, name)) = self.name_of(node) {
            way.push(name);
            node = *folder;
        }
        let mut path = match self.get(node).and_then(|item| item.kept.as_ref()) {
            _ if node == ABOVE => self.above.clone(),
            Some(kept) => kept.path()?,
            None => return Err(io::ErrorKind::NotFound.into()),
        };
        path.extend(way.into_iter().rev());
        Ok(path)
    }

    /// Opens a file for reading.
    pub(super) fn open(&self, node: Node) -> io::Result<File> {
        match self.get(node).and_then(|item| item.kept.as_ref()) {
            Some(kept) => kept.open(),
            None => File::open(self.path_of(node)?),
        }
    }

    /// Looks at every name in the folder, and takes over what it finds.
    ///
    /// The caller [reviews](Self::review) the nodes that have lost a name.
    pub(super) fn survey(&mut self) -> io::Result<Differences> {
        if self.above.canonicalize()? != self.above {
            return Err(io::Error::other("a folder above it has become a link"));
        }
        let file = self.above.metadata()?;
        let above =
            self.items.entry(ABOVE).or_insert(Item { is_present: true, ..Item::new(&file) });
        self.known.remove(&std::mem::replace(&mut above.id, FileId::of(&file)));
        self.known.insert(above.id, ABOVE);
        self.links.clear();
        self.survey_below(ABOVE, self.above.clone())
    }

    fn survey_below(&mut self, top: Node, path: PathBuf) -> io::Result<Differences> {
        let (mut found, mut rest) = (Differences::default(), vec![(top, path)]);
        while let Some((folder, path)) = rest.pop() {
            let mut names = self.items[&folder].entries.clone();
            if folder == ABOVE {
                names.insert(self.top.clone(), ABOVE);
            } else {
                for entry in fs::read_dir(&path)? {
                    names.insert(entry?.file_name(), ABOVE);
                }
            }
            for name in names.into_keys() {
                let (path, mut after) = (path.join(&name), None);
                if let Some(file) = look_at(&path)? {
                    let node = self.identify(&path, &file)?;
                    self.compare(node, &path, &file, &mut found)?;
                    rest.extend(file.is_dir().then(|| (node, path.clone())));
                    after = Some(node);
                }
                if let Some(entry) = self.set_entry(folder, &name, after) {
                    found.entries.push(entry);
                    found.paths.push(path);
                }
            }
        }
        Ok(found)
    }

    fn compare(
        &mut self,
        node: Node,
        path: &Path,
        file: &Metadata,
        found: &mut Differences,
    ) -> io::Result<()> {
        let Some(item) = self.items.get_mut(&node) else { return Ok(()) };
        let has_other_mode = (item.access.mode ^ file.mode()) & 0o777 != 0;
        let has_other_contents =
            file.is_file() && item.stamp.is_some_and(|it| it != Stamp::of(file));
        (item.access, item.stamp) = (access(file), Some(Stamp::of(file)));
        found.modes.extend(has_other_mode.then_some(node));
        if has_other_contents {
            found.contents.push(node);
            self.measure(node, file, &|| File::open(path))?;
        }
        if has_other_mode || has_other_contents {
            found.paths.push(path.into());
        }
        Ok(())
    }

    /// The node of the `file` at `path`, which may be a new one.
    fn identify(&mut self, path: &Path, file: &Metadata) -> io::Result<Node> {
        let is_it = |item: &Item| item.kind == file.file_type() && item.born == file.created().ok();
        let known = self.with_id(FileId::of(file)).filter(|node| is_it(&self.items[node]));
        let node = known.map_or_else(|| self.add(path, file), Ok)?;
        if file.is_symlink() {
            let target = fs::read_link(path)?;
            self.items.entry(node).and_modify(|item| item.target = target);
            if let Ok(end) = sys::locate(path, true)
                && sys::is_kept_by(&self.folder(), path, &end.path)
            {
                self.links.insert(end.path, path.into());
            }
        }
        Ok(node)
    }

    fn add(&mut self, path: &Path, file: &Metadata) -> io::Result<Node> {
        if self.items.len() > MAX_FILES {
            return Err(too_large(format!("it has over {MAX_FILES} files")));
        } else if file.is_dir() && self.items[&ABOVE].id.device != file.dev() {
            return Err(io::Error::other(format!("{} is a mount", path.display())));
        }
        self.last += 1;
        self.items.insert(self.last, Item::new(file));
        self.known.insert(FileId::of(file), self.last);
        if file.is_file() {
            self.arrivals.push(self.last);
            self.measure(self.last, file, &|| File::open(path))?;
        }
        Ok(self.last)
    }

    /// Asks the file system which blocks a file has.
    pub(super) fn measure(
        &mut self,
        node: Node,
        file: &Metadata,
        open: &dyn Fn() -> io::Result<File>,
    ) -> io::Result<()> {
        let whole = 0..file.size();
        let has_holes = file.blocks() * 512 < file.size();
        let parts = if has_holes { sys::data_within(&open()?, whole)? } else { vec![whole] };
        self.change_blocks(node, &|blocks| {
            *blocks = Ranges::default();
            parts.iter().for_each(|part| blocks.fill(&blocks_of(part), &()));
        });
        Ok(())
    }

    pub(super) fn change_blocks(&mut self, node: Node, change: &dyn Fn(&mut Ranges<()>)) {
        let Some(item) = self.items.get_mut(&node) else { return };
        let before = item.blocks.covered();
        change(&mut item.blocks);
        if item.is_present {
            self.used = self.used - before + item.blocks.covered();
        }
    }

    /// Takes over what the name of `place` stands for now. Returns the change, if that is one.
    pub(super) fn look_again(&mut self, place: &Place) -> io::Result<Option<Entry>> {
        let Some(folder) = self.folder_of(place) else { return Ok(None) };
        let (name, mut after) = (place.path.file_name().unwrap_or_default(), None);
        if let Some(file) = look_at(&place.path)? {
            let last = self.last;
            let node = self.identify(&place.path, &file)?;
            if node > last && file.is_dir() {
                self.survey_below(node, place.path.clone())?;
            }
            after = Some(node);
        }
        Ok(self.set_entry(folder, name, after))
    }

    fn set_entry(&mut self, folder: Node, name: &OsStr, after: Option<Node>) -> Option<Entry> {
        let entries = &mut self.items.get_mut(&folder)?.entries;
        let before = entries.get(name).copied();
        match after {
            _ if before == after => return None,
            Some(node) => entries.insert(name.into(), node),
            None => entries.remove(name),
        };
        if let Some(item) = after.and_then(|node| self.items.get_mut(&node)) {
            item.names.push((folder, name.into()));
            self.attic.discard(item.kept.take());
        }
        if let Some(item) = before.and_then(|node| self.items.get_mut(&node)) {
            item.names.retain(|known| known.0 != folder || known.1 != name);
        }
        self.review_presence([before, after].into_iter().flatten().collect());
        Some(Entry { folder, name: name.into(), before, after })
    }

    fn review_presence(&mut self, mut nodes: Vec<Node>) {
        while let Some(node) = nodes.pop() {
            let folder = self.name_of(node).and_then(|name| self.get(name.0));
            let is_present = folder.is_some_and(|folder| folder.is_present);
            let Some(item) = self.items.get_mut(&node) else { continue };
            if std::mem::replace(&mut item.is_present, is_present) != is_present {
                match is_present {
                    true => self.used += item.size_in_blocks(),
                    false => self.used -= item.size_in_blocks(),
                }
                nodes.extend(item.entries.values());
            }
        }
    }

    /// An unsynced change has taken the name of `place` from `node`. `spare` may keep what was there.
    pub(super) fn hold(
        &mut self,
        node: Node,
        place: &Place,
        spare: &mut Option<Kept>,
    ) -> io::Result<()> {
        let Some(item) = self.items.get_mut(&node) else { return Ok(()) };
        item.holds += 1;
        if !item.names.is_empty() {
            return Ok(());
        }
        let now = sys::relocate(place)?;
        let has_moved = now.file.as_ref().is_some_and(|file| file.nlink() > 0);
        if item.kind.is_file() || (item.kind.is_dir() && has_moved) {
            item.kept = Some(spare.take().map_or_else(|| self.attic.hold(now), Ok)?);
        }
        if item.kept.is_none() || item.is_blank() {
            // Its inode will be another's.
            self.known.remove(&item.id);
        }
        Ok(())
    }

    /// One of the changes that held `node` is safe.
    pub(super) fn release(&mut self, node: Node) {
        self.items.entry(node).and_modify(|item| item.holds -= 1);
        self.review(node);
    }

    /// Forgets `node`, with all below it, if nothing can bring it back.
    pub(super) fn review(&mut self, node: Node) {
        let mut nodes = vec![node];
        while let Some(node) = nodes.pop() {
            if self.get(node).is_none_or(|item| item.holds > 0 || !item.names.is_empty()) {
                continue;
            }
            let Some(item) = self.items.remove(&node) else { continue };
            if self.with_id(item.id) == Some(node) {
                self.known.remove(&item.id);
            }
            self.dropped.push(node);
            self.attic.discard(item.kept);
            for child in item.entries.into_values() {
                self.items.entry(child).and_modify(|it| it.names.retain(|name| name.0 != node));
                nodes.push(child);
            }
        }
    }

    /// Forgets everything.
    pub(super) fn clear(&mut self) {
        for (_, item) in self.items.drain() {
            self.attic.discard(item.kept);
        }
        (self.known, self.used, self.links, self.arrivals, self.dropped) = Default::default();
    }
}
