//! Whether a call fits on a disk of limited capacity.

use std::os::unix::fs::MetadataExt;

use harness_base::protocol::observe::disk::BLOCK;
use harness_sys::{Call, FileEdit, Place};

use super::ranges::Ranges;
use super::tree::{Tree, blocks_of};

/// In blocks.
#[derive(Clone, Copy)]
pub(super) struct Capacity(pub(super) u64);

pub(super) enum Fit {
    Whole,
    /// Only so many bytes of a write do.
    Part(u64),
    Nothing,
}

impl Capacity {
    pub(super) fn free(self, tree: &Tree) -> u64 {
        self.0.saturating_sub(tree.used_blocks())
    }

    /// For a call that changes names in the folder.
    pub(super) fn fit_name(self, tree: &Tree, call: &Call) -> Fit {
        let needed = match call {
            Call::Link { from, .. } | Call::Rename { from, .. } if tree.at(from).is_none() => {
                blocks_taken(from).max(1)
            }
            Call::Create { .. } | Call::Link { .. } | Call::Bind(..) => 1,
            _ => 0,
        };
        if needed <= self.free(tree) { Fit::Whole } else { Fit::Nothing }
    }

    /// For a call on a file that is in the folder, or is open there without a name.
    pub(super) fn fit_edit(self, tree: &Tree, place: &Place, edit: &FileEdit) -> Fit {
        let (FileEdit::Write { bytes, .. } | FileEdit::Allocate(bytes) | FileEdit::Zero(bytes)) =
            edit
        else {
            return Fit::Whole;
        };
        let length = place.file.as_ref().map_or(0, |file| file.len());
        if self.0 == 0 && !bytes.is_empty() && bytes.end > length {
            return Fit::Nothing;
        }
        let (item, mut unknown) =
            (tree.at(place).and_then(|node| tree.get(node)), Ranges::default());
        if item.is_none() {
            unknown.add(0..blocks_taken(place), ());
        }
        let blocks = item.map_or(&unknown, |item| &item.blocks);
        let mut free = self.free(tree);
        // Nothing tells when a file with no name is closed, so its blocks count only against itself.
        if item.is_none_or(|item| !item.is_present) {
            free = free.saturating_sub(blocks.covered());
        }
        for gap in blocks.gaps(&blocks_of(bytes)) {
            if gap.end - gap.start > free {
                let count = ((gap.start + free) * BLOCK).saturating_sub(bytes.start);
                let is_write = matches!(edit, FileEdit::Write { .. });
                return if is_write && count > 0 { Fit::Part(count) } else { Fit::Nothing };
            }
            free -= gap.end - gap.start;
        }
        Fit::Whole
    }
}

fn blocks_taken(place: &Place) -> u64 {
    place.file.as_ref().map_or(0, |file| file.size().min(file.blocks() * 512).div_ceil(BLOCK))
}
