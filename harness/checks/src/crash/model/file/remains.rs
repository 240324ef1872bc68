//! What a power cut can leave of one file.

use harness_base::VecSet;
use harness_base::protocol::observe::recording::PAGE;

use super::{Contents, File, Version};

/// The least that a disk writes at once.
const SECTOR: usize = 512;

/// Which lengths can be on the disk without their data.
#[derive(Clone, Copy)]
pub(in crate::crash::model) struct Lengths {
    /// Those that were set before this point.
    pub(in crate::crash::model) before: usize,
    /// Of those that appending has set, only the ones from before this sync.
    pub(in crate::crash::model) appended_before: usize,
}

/// What is left of a file.
#[derive(Clone)]
pub(in crate::crash::model) struct Remains<'a> {
    pub(in crate::crash::model) contents: Contents,
    pub(in crate::crash::model) lost: Part,
    /// The first call whose work is lost.
    pub(in crate::crash::model) call: &'a str,
}

/// What a file has lost.
#[derive(Clone, Copy)]
pub(in crate::crash::model) enum Part {
    /// Its unsynced writes, or only the later ones. It may have zeros in their place, from this byte on.
    Writes { are_all: bool, zeros: Option<usize> },
    /// All from this byte on.
    End(usize),
    /// What was written to these bytes.
    Bytes(usize, usize),
    /// What a write had not copied yet when its process was killed.
    RestOfWrite { written: usize, of: usize },
}

impl<'a> File<'a> {
    pub(super) fn remains(&self, data: usize, contents: Contents) -> Remains<'a> {
        let had = self.versions[data].contents.length();
        let lost =
            Part::Writes { are_all: data == 0, zeros: (had < contents.length()).then_some(had) };
        Remains { contents, lost, call: self.first_call_after(data) }
    }

    fn first_call_after(&self, version: usize) -> &'a str {
        let later = &self.versions[(version + 1).min(self.versions.len() - 1)..];
        later.iter().find(|it| !it.is_resized).unwrap_or(&later[0]).made.call
    }

    pub(in crate::crash::model) fn as_synced(&self) -> Remains<'a> {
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
    pub(in crate::crash::model) fn with_only_lengths(&self, lengths: Lengths) -> Remains<'a> {
        let latest = (1..self.versions.len()).rfind(|it| self.has_own_length(*it, lengths));
        self.remains(0, self.with_length_of(0, latest.unwrap_or(0)))
    }

    /// Everything that can be left, short of the whole file, if each version's data is written whole.
    pub(in crate::crash::model) fn every_remains(&self, lengths: Lengths) -> Vec<Remains<'a>> {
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
    pub(in crate::crash::model) fn without_a_part(
        &self,
        is_torn: bool,
    ) -> impl Iterator<Item = Remains<'a>> {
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
pub(in crate::crash::model) fn outermost_boundaries(start: usize, end: usize) -> Vec<usize> {
    let mut all = (start / PAGE + 1..end.div_ceil(PAGE)).map(|index| index * PAGE);
    all.next().into_iter().chain(all.next_back()).collect()
}
