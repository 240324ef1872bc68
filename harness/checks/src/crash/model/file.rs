//! One file: each version that it has had since its last sync, and what a power cut can leave of it.
//!
//! A file system writes a file's data when it likes, and its length with the changes of names. So
//! the disk can have the data of one version with the length of another.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;

use harness_base::VecSet;
use harness_base::protocol::observe::recording::{Access, Node, PAGE};

use super::Contents;
use super::btrfs::Name;

/// Beyond so many versions, writes in a row count as one.
const MANY_VERSIONS: usize = 32;
/// The least that a disk writes at once.
const SECTOR: usize = 512;

pub(super) struct File<'a> {
    pub(super) access: Access,
    pub(super) entries: BTreeMap<&'a OsStr, Node>,
    /// The entries that lead to it.
    pub(super) names: Vec<Name<'a>>,
    /// From what the disk is sure to have, to what the program sees.
    versions: Vec<Version<'a>>,
    /// As it was when the recording met it.
    first: Contents,
    /// The pages that a failed sync has marked as written, and that call.
    dropped: (VecSet<usize>, &'a str),
}

#[derive(Clone)]
struct Version<'a> {
    contents: Contents,
    made: Moment<'a>,
    is_resized: bool,
    /// It was written to beyond its end.
    has_gap: bool,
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

/// Which lengths can be on the disk without their data.
#[derive(Clone, Copy)]
pub(super) struct Lengths {
    /// Those that were set before this point.
    pub(super) before: usize,
    /// Of those that appending has set, only the ones from before this sync.
    pub(super) appended_before: usize,
}

/// Which unsynced data a file system has written of its own accord.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flushed {
    Nothing,
    /// That of each file which has replaced another.
    Replacing,
    /// And of each that was closed after a truncation to nothing.
    Rewritten,
    /// And of each that was closed at all, since its truncation may have come before its last sync.
    Closed,
}

/// What is left of a file.
#[derive(Clone)]
pub(super) struct Remains<'a> {
    pub(super) contents: Contents,
    pub(super) lost: Part,
    /// The first call whose work is lost.
    pub(super) call: &'a str,
}

/// What a file has lost.
#[derive(Clone, Copy)]
pub(super) enum Part {
    /// Its unsynced writes, or only the later ones. It may have zeros in their place, from this byte on.
    Writes { are_all: bool, zeros: Option<usize> },
    /// All from this byte on.
    End(usize),
    /// What was written to these bytes.
    Bytes(usize, usize),
    /// What a write had not copied yet when its process was killed.
    RestOfWrite { written: usize, of: usize },
}

impl<'a> Version<'a> {
    fn new(contents: Contents, made: Moment<'a>) -> Self {
        Self { contents, made, is_resized: false, has_gap: false, flushed: None }
    }
}

impl<'a> File<'a> {
    pub(super) fn new(access: Access, contents: Contents) -> Self {
        let (entries, dropped) = Default::default();
        let versions = vec![Version::new(contents.clone(), Moment::default())];
        Self { access, entries, names: Vec::new(), versions, first: contents, dropped }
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
        let has_gap = written.is_some_and(|bytes| bytes.start > last.contents.length());
        let mut next = Version { is_resized, has_gap, ..Version::new(last.contents.clone(), made) };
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

    fn remains(&self, data: usize, contents: Contents) -> Remains<'a> {
        let had = self.versions[data].contents.length();
        let lost =
            Part::Writes { are_all: data == 0, zeros: (had < contents.length()).then_some(had) };
        Remains { contents, lost, call: self.first_call_after(data) }
    }

    fn first_call_after(&self, version: usize) -> &'a str {
        let later = &self.versions[(version + 1).min(self.versions.len() - 1)..];
        later.iter().find(|it| !it.is_resized).unwrap_or(&later[0]).made.call
    }

    pub(super) fn as_synced(&self) -> Remains<'a> {
        self.remains(0, self.synced().clone())
    }

    /// Whether the length of that version can be on the disk without its data.
    fn has_own_length(&self, index: usize, lengths: Lengths) -> bool {
        let Version { contents, made, is_resized, .. } = &self.versions[index];
        let is_appended = self.versions[index - 1].contents.length() < contents.length();
        made.point < lengths.before
            && (*is_resized || (is_appended && made.syncs < lengths.appended_before))
    }

    /// What is left if only the latest of those lengths has reached the disk.
    pub(super) fn with_only_lengths(&self, lengths: Lengths) -> Remains<'a> {
        let latest = (1..self.versions.len()).rfind(|it| self.has_own_length(*it, lengths));
        self.remains(0, self.with_length_of(0, latest.unwrap_or(0)))
    }

    /// The latest version that has been written so, before that point.
    fn flushed_before(&self, point: usize, what: Flushed) -> usize {
        let (mut flushed, mut is_emptied) = (0, false);
        for (index, version) in
            self.versions.iter().enumerate().filter(|_| what != Flushed::Nothing)
        {
            let next = self.versions.get(index + 1).map(|it| it.made.point);
            is_emptied |=
                what == Flushed::Rewritten && version.is_resized && version.contents.length() == 0;
            is_emptied |= what == Flushed::Closed;
            // A close is not recorded, so a call on something else stands for it.
            let is_closed =
                is_emptied && next != Some(version.made.point + 1) && !version.is_resized;
            if version.flushed.is_some_and(|it| it < point)
                || (is_closed && version.made.point < point)
            {
                flushed = index;
            }
            is_emptied &= !is_closed;
        }
        flushed
    }

    /// What ext4, or else btrfs, is known to leave if its last commit came just before that point. The
    /// likeliest come first, and in the same order for every file.
    pub(super) fn likely_remains(&self, point: usize, is_ext4: bool) -> Vec<Remains<'a>> {
        let all = [Flushed::Nothing, Flushed::Replacing, Flushed::Rewritten, Flushed::Closed];
        let mut remains = Vec::from(all.map(|flushed| self.after_commit(point, flushed, is_ext4)));
        if !is_ext4 {
            remains[3] = self.with_logged_length();
            remains
                .push(self.with_only_lengths(Lengths { before: usize::MAX, appended_before: 0 }));
            // btrfs writes a file that it truncates.
            let resized =
                self.versions.iter().rposition(|it| it.is_resized && it.made.point < point);
            remains.extend(resized.map(|it| self.remains(it, self.versions[it].contents.clone())));
        }
        remains
    }

    /// When btrfs logs only that a file exists, it may log the length of data that it leaves out.
    fn with_logged_length(&self) -> Remains<'a> {
        let mut contents = self.synced().clone();
        contents.resize(
            self.versions[self.flushed_before(usize::MAX, Flushed::Rewritten)].contents.length(),
        );
        self.remains(0, contents)
    }

    /// What is left if the file system's last commit came just before that point. ext4 commits a
    /// new length at once if an append lands in a block that the file has.
    fn after_commit(&self, point: usize, flushed: Flushed, is_ext4: bool) -> Remains<'a> {
        let data = self.flushed_before(point, flushed);
        let mut contents = self.versions[data].contents.clone();
        let (mut in_blocks, mut committed) = (contents.length().next_multiple_of(PAGE), data);
        // A resize, or a write beyond the end, makes ext4 write the last page with the next commit.
        let mut last_page = None;
        for (index, version) in self.versions.iter().enumerate().skip(data + 1) {
            let (length, before) =
                (version.contents.length(), self.versions[index - 1].contents.length());
            if version.made.point >= point {
                break;
            } else if version.is_resized {
                contents.resize(length);
                in_blocks = in_blocks.min(length.next_multiple_of(PAGE));
            } else if is_ext4 && before < length && before < in_blocks {
                contents.resize(length.min(in_blocks));
            }
            let end = length.min(before);
            if is_ext4 && (version.is_resized || version.has_gap) && end <= in_blocks {
                last_page =
                    Some((end / PAGE * PAGE..end.next_multiple_of(PAGE), version.made.syncs));
            }
            if let Some((page, _)) = last_page.as_ref().filter(|it| it.1 == version.made.syncs) {
                contents.take_from(&version.contents, page.clone());
            }
            committed = index;
        }
        // ext4 overwrites the blocks that a file has, with no commit.
        let latest = self.flushed_before(usize::MAX, flushed);
        if is_ext4 && latest > data {
            let since =
                self.versions[committed.min(latest)..=latest].iter().map(|it| it.contents.length());
            let end = in_blocks.min(since.min().unwrap_or_default().next_multiple_of(PAGE));
            contents.take_from(&self.versions[latest].contents, 0..end);
        }
        self.remains(data, contents)
    }

    /// Everything that can be left, short of the whole file, if each version's data is written whole.
    pub(super) fn every_remains(&self, lengths: Lengths) -> Vec<Remains<'a>> {
        let (mut all, mut seen) = (Vec::new(), VecSet::from_iter([self.now().version()]));
        for data in 0..self.versions.len() {
            for length in 0..self.versions.len() {
                let contents = self.with_length_of(data, length);
                let mut found = Vec::new();
                if length <= data {
                    found.push(contents);
                } else if self.has_own_length(length, lengths) {
                    // An append can have got as far as the end of the page that it began in.
                    let page_end =
                        self.versions[length - 1].contents.length().next_multiple_of(PAGE);
                    if !self.versions[length].is_resized && page_end < contents.length() {
                        found.push(contents.clone());
                        found[0].resize(page_end);
                    }
                    found.push(contents);
                }
                for contents in found.into_iter().filter(|it| seen.insert(it.version())) {
                    all.push(self.remains(data, contents));
                }
            }
        }
        all
    }

    /// What is left if all is written but one page, or one end of it if writes tear, or the file's end.
    pub(super) fn without_a_part(&self, is_torn: bool) -> impl Iterator<Item = Remains<'a>> {
        self.parts(is_torn).into_iter().map(|lost| {
            let mut contents = self.now().clone();
            match lost {
                Part::End(from) => contents.resize(from),
                Part::Bytes(from, to) => contents.take_from(self.synced(), from..to),
                Part::Writes { .. } | Part::RestOfWrite { .. } => {}
            }
            Remains { contents, lost, call: self.first_call_after(0) }
        })
    }

    fn parts(&self, is_torn: bool) -> Vec<Part> {
        let (old, new) = (self.synced().length(), self.now().length());
        let changed = self.now().pages_unlike(self.synced());
        let mut ends = outermost_boundaries(old, new);
        if is_torn {
            // Within space that has only been set aside, one end is as good as another.
            let at_data = changed.iter().flat_map(|index| [index * PAGE, (index + 1) * PAGE]);
            ends.extend(at_data.filter(|end| old < *end && *end < new));
        }
        ends.extend((old < new).then_some(old));
        let mut parts = Vec::from_iter(VecSet::from(ends).into_iter().map(Part::End));
        for index in changed {
            let (start, end) = (index * PAGE, new.min((index + 1) * PAGE));
            parts.extend((start < old).then(|| Part::Bytes(start, end.min(old))));
            if is_torn {
                parts.push(Part::Bytes(start, end));
                let middle = self.middle_of_changes(index).map(|middle| start + middle);
                parts.extend(
                    middle
                        .into_iter()
                        .flat_map(|it| [Part::Bytes(it, end), Part::Bytes(start, it)]),
                );
            }
        }
        parts
    }

    /// A boundary of sectors in that page which has changes on both sides.
    fn middle_of_changes(&self, page: usize) -> Option<usize> {
        let (old, new) = (self.synced().page(page), self.now().page(page));
        let sectors = (0..PAGE).step_by(SECTOR);
        let changed =
            Vec::from_iter(sectors.filter(|at| old[*at..][..SECTOR] != new[*at..][..SECTOR]));
        (changed.len() > 1).then(|| changed[changed.len() / 2])
    }
}

/// The first and the last place where a page begins, strictly between these two offsets.
pub(super) fn outermost_boundaries(start: usize, end: usize) -> Vec<usize> {
    let mut all = (start / PAGE + 1..end.div_ceil(PAGE)).map(|index| index * PAGE);
    all.next().into_iter().chain(all.next_back()).collect()
}
