//! The way back from a file as it is to each version that the disk may have of it.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use harness_base::protocol::observe::recording::PAGE;

use super::dice::Dice;
use super::ranges::Ranges;
use super::store::{Old, Store};
use super::too_large;

/// Beyond so many versions of a file, every other one is forgotten.
const MAX_VERSIONS: usize = 32;
const MAX_PIECES: usize = 500_000;
pub(super) const WHOLE: Range<u64> = 0..u64::MAX;

/// A write with `O_SYNC` syncs the whole pages of its `bytes`.
pub(super) fn whole_pages(bytes: &Range<u64>) -> Range<u64> {
    let page = PAGE as u64;
    if bytes.is_empty() {
        0..0
    } else {
        bytes.start / page * page..bytes.end.div_ceil(page).saturating_mul(page)
    }
}

/// Counts the syncs that have begun on a disk. A sync covers what was edited in earlier eras.
pub(super) type Era = u64;

#[derive(Default)]
pub(super) struct Versions {
    /// Oldest first.
    spans: Vec<Span>,
    /// How often the spans have been thinned out. Each time doubles the edits that a new one takes.
    thinnings: u32,
    /// What the disk has in place of the bytes whose sync has failed.
    doomed: Ranges<Old>,
    /// The eras in which the syncs began that are under way.
    syncs: Vec<Era>,
    /// A program can store to it, so the spans have all of its bytes.
    pub(super) is_mapped: bool,
    /// Doomed bytes were synced again while it was mapped, perhaps after a store of just the same.
    may_be_stored_again: bool,
}

/// What a power cut does to the unsynced data of a file.
pub(super) enum Fate<'a> {
    Lost,
    /// Its length reaches the disk, and nothing else does.
    OnlyLength,
    /// All is kept but one of the pages that were overwritten.
    PageLost(&'a mut Dice),
    Kept,
    Any(&'a mut Dice),
}

/// Some edits in a row, with how the file was before them.
struct Span {
    era: Era,
    edits: u64,
    length: u64,
    modified: SystemTime,
    old: Ranges<Old>,
    /// What those edits have set the length to, other than by appending.
    resized: Option<Lengths>,
}

#[derive(Clone, Copy)]
struct Lengths {
    shortest: u64,
    last: u64,
}

impl Lengths {
    fn only(length: u64) -> Self {
        Self { shortest: length, last: length }
    }

    fn join(earlier: Option<Self>, later: Option<Self>) -> Option<Self> {
        let Some((earlier, later)) = earlier.zip(later) else { return earlier.or(later) };
        Some(Self { shortest: earlier.shortest.min(later.shortest), last: later.last })
    }
}

/// A file, at the moment before a call.
pub(super) struct Now<'a> {
    pub(super) era: Era,
    pub(super) file: &'a Metadata,
    pub(super) open: &'a dyn Fn() -> io::Result<File>,
    pub(super) store: &'a mut Store,
}

impl Span {
    fn new(now: &Now<'_>) -> io::Result<Self> {
        let (length, modified) = (now.file.len(), now.file.modified()?);
        Ok(Self { era: now.era, edits: 0, length, modified, old: Ranges::default(), resized: None })
    }

    fn absorb(&mut self, later: Self) {
        for (bytes, old) in later.old.all() {
            self.old.fill(&bytes, &old);
        }
        self.edits += later.edits;
        self.resized = Lengths::join(self.resized, later.resized);
    }

    /// Where `file` is no longer as it was, among these of its bytes.
    fn changes(&self, file: &File, within: &Range<u64>) -> io::Result<Ranges<()>> {
        let (size, mut changed) = (file.metadata()?.len(), Ranges::default());
        for (bytes, old) in self.old.within(within) {
            changed.add(bytes.start.max(size)..bytes.end.min(self.length), ());
            old.compare(file, bytes.start..bytes.end.min(size), &mut |page, _| {
                changed.add(page, ());
                Ok(())
            })?;
        }
        Ok(changed)
    }
}

impl Versions {
    /// Whether the disk has the file just as it is.
    pub(super) fn is_empty(&self) -> bool {
        self.spans.is_empty() && self.doomed.is_empty() && self.syncs.is_empty()
    }

    /// The length that the disk is sure to have, unless that is the present one.
    pub(super) fn synced_length(&self) -> Option<u64> {
        self.spans.first().map(|span| span.length)
    }

    /// Whether a file that now has that `size` has had some of its synced bytes changed.
    pub(super) fn is_overwritten(&self, size: u64) -> bool {
        let synced = 0..size.min(self.synced_length().unwrap_or(0));
        self.spans.iter().any(|span| !span.old.within(&synced).is_empty())
    }

    /// Whether nothing tells if the bytes of a failed sync have been saved since.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.may_be_stored_again && !self.doomed.is_empty()
    }

    /// These `bytes` are about to change.
    pub(super) fn before_edit(&mut self, now: Now<'_>, bytes: &Range<u64>) -> io::Result<()> {
        let goes_on = self.spans.last().is_some_and(|last| {
            let is_synced_soon = self.syncs.iter().any(|began| last.era < *began);
            !is_synced_soon && (self.is_mapped || last.edits >> self.thinnings.min(63) == 0)
        });
        if !goes_on {
            if self.spans.len() >= MAX_VERSIONS {
                self.thinnings += 1;
                self.merge(&|index| index % 2 == 1);
            }
            self.spans.push(Span::new(&now)?);
        }
        let Some(last) = self.spans.last_mut() else { return Ok(()) };
        last.edits += 1;
        if last.old.len() > MAX_PIECES {
            let why =
                format!("over {MAX_PIECES} separate parts of a file were written, and not synced");
            return Err(too_large(why));
        }
        now.store.save(&mut last.old, bytes, now.file.len(), now.open)
    }

    /// These bytes have been written, which gives their pages a new chance if their sync had failed.
    /// The file may have been `resized` to some length.
    pub(super) fn after_edit(&mut self, bytes: &Range<u64>, resized: Option<u64>) {
        if let Some(last) = self.spans.last_mut() {
            last.resized = Lengths::join(last.resized, resized.map(Lengths::only));
            let dirty = if resized.is_some() { bytes.clone() } else { whole_pages(bytes) };
            rescue(&mut self.doomed, last, &dirty);
        }
    }

    /// Joins the spans that `is_picked` to those before them, unless a sync comes between the two.
    fn merge(&mut self, is_picked: &dyn Fn(usize) -> bool) {
        for (index, span) in std::mem::take(&mut self.spans).into_iter().enumerate() {
            let divides = |last: &Span, began: &Era| last.era < *began && *began <= span.era;
            match self.spans.last_mut() {
                Some(last)
                    if is_picked(index) && !self.syncs.iter().any(|it| divides(last, it)) =>
                {
                    last.absorb(span);
                }
                _ => self.spans.push(span),
            }
        }
    }

    /// Forgets every version but the one that the disk is sure to have.
    pub(super) fn keep_oldest(&mut self) {
        self.merge(&|_| true);
    }

    pub(super) fn map(&mut self, now: Now<'_>) -> io::Result<()> {
        if !self.is_mapped {
            self.before_edit(now, &WHOLE)?;
            self.is_mapped = true;
        }
        Ok(())
    }

    /// No program is left that could store to the file.
    pub(super) fn unmap(&mut self, file: &File) -> io::Result<()> {
        self.is_mapped = false;
        self.merge(&|_| true);
        self.take_unchanged(file, &WHOLE).map(drop)
    }

    /// Leaves the last span with those of these `bytes` that have changed, and returns the others.
    fn take_unchanged(&mut self, file: &File, bytes: &Range<u64>) -> io::Result<Ranges<Old>> {
        let mut unchanged = Ranges::default();
        let Some(last) = self.spans.last_mut() else { return Ok(unchanged) };
        let changed = last.changes(file, bytes)?;
        for gap in changed.gaps(bytes) {
            last.old.remove(&gap).into_iter().for_each(|(part, old)| unchanged.add(part, old));
        }
        changed.all().iter().for_each(|(part, ())| rescue(&mut self.doomed, last, part));
        Ok(unchanged)
    }

    /// A sync has begun the era `era`.
    pub(super) fn begin_sync(&mut self, era: Era) {
        self.syncs.push(era);
    }

    /// For a mapped file whose sync has begun: takes note of how these `bytes` are now.
    pub(super) fn refresh(&mut self, now: Now<'_>, bytes: &Range<u64>) -> io::Result<()> {
        let old = self.take_unchanged(&(now.open)()?, bytes)?;
        let mut span = Span { old, ..Span::new(&now)? };
        now.store.save(&mut span.old, bytes, span.length, now.open)?;
        self.spans.push(span);
        Ok(())
    }

    /// The sync that began `era`, when the file had that `length`, is over. It may have no outcome.
    pub(super) fn end_sync(
        &mut self,
        era: Era,
        bytes: &Range<u64>,
        length: u64,
        has_succeeded: Option<bool>,
    ) {
        if self.is_mapped && has_succeeded == Some(true) {
            self.may_be_stored_again |= !self.doomed.within(bytes).is_empty();
        }
        match has_succeeded {
            Some(true) if *bytes == WHOLE => {
                self.spans.retain(|span| span.era >= era);
                self.thinnings = 0;
            }
            Some(true) => self.synced_part(era, bytes, length),
            Some(false) => self.sync_failed(era, bytes),
            None => {}
        }
        self.syncs.retain(|began| *began != era);
        if self.is_mapped {
            self.merge(&|_| true);
        }
    }

    /// These `bytes` are on the disk as they were before `era`, when the file had that `length`.
    /// Every truncation so far is safe with them.
    pub(super) fn synced_part(&mut self, era: Era, bytes: &Range<u64>, length: u64) {
        let mut resized = None;
        for span in self.spans.iter_mut().rev().filter(|span| span.era < era) {
            resized = Lengths::join(span.resized.take(), resized);
            if let Some(Lengths { shortest, last }) = resized {
                span.old.remove(&(shortest..span.length));
                span.old.add(shortest..span.length, Old::Zeros);
                span.length = last;
            }
            span.old.remove(bytes);
            span.length = span.length.max(bytes.end.min(length));
        }
        self.spans.retain(|span| span.era >= era || !span.old.is_empty());
    }

    /// What was written to these `bytes` before `era` will never reach the disk.
    fn sync_failed(&mut self, era: Era, bytes: &Range<u64>) {
        for span in &mut self.spans {
            if span.era < era {
                span.old.remove(bytes).iter().for_each(|(part, old)| self.doomed.fill(part, old));
            } else if !self.is_mapped {
                span.old.all().iter().for_each(|(part, _)| rescue(&mut self.doomed, span, part));
            }
        }
    }

    /// Makes `file` what its `fate` leaves. True if that loses anything.
    pub(super) fn roll_back(mut self, file: &File, fate: Fate<'_>) -> io::Result<bool> {
        let before = file.metadata()?;
        let (mut length, mut modified) = (before.len(), before.modified()?);
        let mut has_lost = false;
        let choice = match fate {
            _ if self.spans.is_empty() => Choice::default(),
            Fate::Lost => Choice::default(),
            Fate::OnlyLength => self.only_lengths(0..self.spans.len(), length),
            Fate::PageLost(dice) => {
                has_lost = put_back(file, &self.overwritten_page(length, dice), length)?;
                self.all_kept()
            }
            Fate::Kept => self.all_kept(),
            Fate::Any(dice) => self.choose(length, dice),
        };
        let mut undone = self.spans.split_off(choice.kept).into_iter();
        if let Some(mut first) = undone.next() {
            undone.for_each(|later| first.absorb(later));
            (length, modified) = (first.length, first.modified);
            file.set_len(length)?;
            has_lost |= put_back(file, &first.old, length)?;
        }
        if let Some(Lengths { shortest, last }) = choice.lengths {
            has_lost |= shortest < length;
            file.set_len(shortest.min(length))?;
            file.set_len(last)?;
            length = last;
        }
        has_lost |= put_back(file, &self.doomed, length)?;
        file.set_modified(modified)?;
        Ok(has_lost || length != before.len() || choice.has_zeros)
    }

    fn choose(&self, size: u64, dice: &mut Dice) -> Choice {
        let (count, page) = (self.spans.len(), PAGE as u64);
        let Some(first) = self.spans.first() else { return Choice::default() };
        let kept = dice.below(count as u64) as usize;
        let boundaries = first.length / page + 1..size.div_ceil(page);
        match dice.below(5) {
            0 => Choice::default(),
            1 => Choice { kept, ..Choice::default() },
            2 => {
                let until = kept + 1 + dice.below((count - kept) as u64) as usize;
                self.only_lengths(kept..until, size)
            }
            3 if !boundaries.is_empty() => {
                let last =
                    (boundaries.start + dice.below(boundaries.end - boundaries.start)) * page;
                let lengths = Some(Lengths::only(last));
                Choice { kept: count, lengths, has_zeros: false }
            }
            _ => self.all_kept(),
        }
    }

    fn all_kept(&self) -> Choice {
        Choice { kept: self.spans.len(), ..Choice::default() }
    }

    /// The earlier spans are kept, and the lengths of these. The file now has that `size`.
    fn only_lengths(&self, spans: Range<usize>, size: u64) -> Choice {
        let skipped = &self.spans[spans.clone()];
        let cuts = skipped.iter().filter_map(|span| Some(span.resized?.shortest));
        let shortest = cuts.fold(skipped[0].length, u64::min);
        let last = self.spans.get(spans.end).map_or(size, |span| span.length);
        let has_zeros = skipped.iter().any(|span| !span.old.within(&(shortest..last)).is_empty());
        Choice { kept: spans.start, lengths: Some(Lengths { shortest, last }), has_zeros }
    }

    /// The synced bytes of one of the pages that have been overwritten.
    fn overwritten_page(&mut self, size: u64, dice: &mut Dice) -> Ranges<Old> {
        self.keep_oldest();
        let (first, mut old) = (&self.spans[0], Ranges::default());
        let end = size.min(first.length);
        let parts = first.old.within(&(0..end));
        if !parts.is_empty() {
            let (part, _) = &parts[dice.below(parts.len() as u64) as usize];
            let byte = part.start + dice.below(part.end - part.start);
            let page = whole_pages(&(byte..byte + 1));
            for (bytes, value) in first.old.within(&(page.start..page.end.min(end))) {
                old.add(bytes, value);
            }
        }
        old
    }
}

/// What a power cut leaves of a file.
#[derive(Default)]
struct Choice {
    /// How many spans have reached the disk.
    kept: usize,
    /// The lengths that have reached it without their data.
    lengths: Option<Lengths>,
    has_zeros: bool,
}

/// Has `span` undo these `bytes` to what the disk really has, so that a sync of it saves them.
fn rescue(doomed: &mut Ranges<Old>, span: &mut Span, bytes: &Range<u64>) {
    for (part, old) in doomed.remove(bytes) {
        span.old.remove(&part);
        span.old.add(part, old);
    }
}

/// Writes the `old` bytes to a file of that `length`. True if any was different.
fn put_back(file: &File, old: &Ranges<Old>, length: u64) -> io::Result<bool> {
    let mut has_changed = false;
    for (bytes, old) in old.within(&(0..length)) {
        old.compare(file, bytes, &mut |page, before| {
            has_changed = true;
            file.write_all_at(before, page.start)
        })?;
    }
    Ok(has_changed)
}
