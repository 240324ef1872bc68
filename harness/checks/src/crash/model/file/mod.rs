//! One file, with each version that it has had since its last sync.
//!
//! A file system writes a file's data when it likes, and its length with the changes of names. So
//! the disk can have the data of one version with the length of another. `remains` has all that a
//! power cut can leave of a file, and `likely` what real file systems are known to.

mod likely;
mod remains;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;

use harness_base::VecSet;
use harness_base::protocol::observe::recording::{Access, Node, PAGE};

use super::Contents;
use super::btrfs::Name;

pub(super) use remains::{Lengths, Part, Remains, outermost_boundaries};

/// Beyond so many versions, writes in a row count as one.
const MANY_VERSIONS: usize = 32;

pub(super) struct File<'a> {
    pub(super) access: Access,
    pub(super) entries: BTreeMap<&'a OsStr, Node>,
    /// The entries that lead to it.
    pub(super) names: Vec<Name<'a>>,
    /// From what the disk is sure to have, to what the program sees.
    versions: Vec<Version<'a>>,
    /// As it was when the recording met it.
    first: Contents,
    /// As it was at its last sync, if that was only of a part. btrfs syncs the whole file even so.
    at_partial_sync: Option<Contents>,
    /// The pages that a failed sync has marked as written, and that call.
    dropped: (VecSet<usize>, &'a str),
}

#[derive(Clone)]
struct Version<'a> {
    contents: Contents,
    made: Moment<'a>,
    is_resized: bool,
    /// Where the write began that made it.
    offset: usize,
    /// The point at which the file, with these contents, has replaced another. ext4 and btrfs write it then.
    flushed: Option<usize>,
}

/// When in the run a call was made.
#[derive(Clone, Copy, Default)]
pub(super) struct Moment<'a> {
    pub(super) call: &'a str,
    pub(super) point: usize,
    /// How many syncs came before it.
    pub(super) syncs: usize,
}

impl<'a> Version<'a> {
    fn new(contents: Contents, made: Moment<'a>) -> Self {
        Self { contents, made, is_resized: false, offset: 0, flushed: None }
    }
}

impl<'a> File<'a> {
    pub(super) fn new(access: Access, contents: Contents) -> Self {
        let (entries, dropped) = Default::default();
        let versions = vec![Version::new(contents.clone(), Moment::default())];
        Self {
            access,
            entries,
            names: Vec::new(),
            versions,
            first: contents,
            at_partial_sync: None,
            dropped,
        }
    }

    pub(super) fn now(&self) -> &Contents {
        &self.versions[self.versions.len() - 1].contents
    }

    fn synced(&self) -> &Contents {
        &self.versions[0].contents
    }

    /// How many versions it has had since its last sync, that one included.
    pub(super) fn versions(&self) -> usize {
        self.versions.len()
    }

    /// Returns whether anything has changed. `written` are the bytes that the call has made dirty.
    pub(super) fn edit(
        &mut self,
        made: Moment<'a>,
        written: Option<Range<usize>>,
        edit: &dyn Fn(&mut Contents),
    ) -> bool {
        if let Some(bytes) = &written {
            let pages = bytes.start / PAGE..bytes.end.div_ceil(PAGE);
            self.dropped.0 =
                self.dropped.0.iter().copied().filter(|it| !pages.contains(it)).collect();
        }
        let (count, before) = (self.versions.len(), self.now().version());
        let last = &mut self.versions[count - 1];
        let is_resized = written.is_none();
        let goes_on = !(is_resized || last.is_resized || last.flushed.is_some())
            && last.made.syncs == made.syncs;
        if count >= 4 * MANY_VERSIONS || (count >= MANY_VERSIONS && goes_on) {
            edit(&mut last.contents);
            return last.contents.version() != before;
        }
        let offset = written.map_or(0, |bytes| bytes.start);
        let mut next = Version { is_resized, offset, ..Version::new(last.contents.clone(), made) };
        edit(&mut next.contents);
        if next.contents.version() == before {
            last.contents.modified = next.contents.modified;
            return false;
        }
        self.versions.push(next);
        true
    }

    pub(super) fn note_replacing(&mut self, point: usize) {
        self.versions.last_mut().into_iter().for_each(|last| _ = last.flushed.get_or_insert(point));
    }

    /// When a file with no name is synced, btrfs drops it from the log, with what earlier syncs put there.
    pub(super) fn unsync(&mut self, call: &'a str) {
        if self.synced().version() != self.first.version() {
            self.versions[0].made.call = call;
            self.versions.insert(0, Version::new(self.first.clone(), Moment::default()));
        }
    }

    /// Linux marks the pages as written even so, and a later sync passes them over.
    pub(super) fn fail_sync(&mut self, call: &'a str) {
        self.dropped = (self.now().pages_unlike(self.synced()).into(), call);
    }

    /// The file is on the disk now, or these bytes of it are.
    pub(super) fn sync(&mut self, bytes: Option<Range<usize>>) {
        let (now, mut written) = (self.now().clone(), self.now().clone());
        for page in &self.dropped.0 {
            written.take_from(self.synced(), page * PAGE..(page + 1) * PAGE);
        }
        self.at_partial_sync = bytes.is_some().then(|| written.clone());
        match bytes {
            None => self.versions = vec![Version::new(written, Moment::default())],
            Some(bytes) => self.sync_part(&written, bytes),
        }
        if self.now().version() != now.version() {
            self.versions
                .push(Version::new(now, Moment { call: self.dropped.1, ..Moment::default() }));
        }
    }

    /// Every truncation so far is safe with those bytes.
    fn sync_part(&mut self, written: &Contents, bytes: Range<usize>) {
        // Whole pages are written.
        let bytes = bytes.start / PAGE * PAGE..bytes.end.next_multiple_of(PAGE);
        let last_resize = self.versions.iter().rposition(|it| it.is_resized).unwrap_or(0);
        let mut versions = Vec::<Version<'a>>::new();
        for (index, version) in self.versions.iter().enumerate() {
            let mut contents = self.with_length_of(index, index.max(last_resize));
            contents.resize(contents.length().max(bytes.end.min(written.length())));
            contents.take_from(written, bytes.clone());
            contents.modified = written.modified;
            if versions.last().is_none_or(|last| last.contents.version() != contents.version()) {
                versions.push(Version { contents, is_resized: false, ..version.clone() });
            }
        }
        self.versions = versions;
    }

    /// The data of one version with the length of another. No block survives a truncation between them.
    fn with_length_of(&self, data: usize, length: usize) -> Contents {
        let between = &self.versions[data.min(length)..=data.max(length)];
        let shortest = between.iter().map(|it| it.contents.length()).min().unwrap_or_default();
        let mut contents = between[0].contents.clone();
        if length < data {
            contents.take_from(&self.versions[data].contents, 0..shortest.next_multiple_of(PAGE));
        } else {
            contents.resize(shortest);
            contents.resize(self.versions[length].contents.length());
        }
        contents
    }
}
