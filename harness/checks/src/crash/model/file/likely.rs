//! The data and the lengths that ext4 and btrfs are known to leave. `.ci/disks` compares them with the real thing.

use harness_base::protocol::observe::recording::PAGE;

use super::{File, Lengths, Remains};

const FEW_VERSIONS: usize = 8;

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

impl<'a> File<'a> {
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
    pub(in crate::crash::model) fn likely_remains(
        &self,
        point: usize,
        is_ext4: bool,
    ) -> Vec<Remains<'a>> {
        let all = [Flushed::Nothing, Flushed::Replacing, Flushed::Rewritten, Flushed::Closed];
        let mut remains = Vec::from(all.map(|what| {
            let [data, latest] = [point, usize::MAX].map(|it| self.flushed_before(it, what));
            self.after_commit(point, data, latest, is_ext4)
        }));
        if is_ext4 {
            // Its last page can be on its way to the disk while the program writes to it again.
            let mut contents = remains[0].contents.clone();
            let end = contents.length();
            contents.take_from(self.now(), end.saturating_sub(1) / PAGE * PAGE..end);
            remains.push(self.remains(0, contents));
        } else {
            remains.extend(self.at_partial_sync.clone().map(|contents| self.remains(0, contents)));
            remains[3] =
                self.with_length_logged_at(self.flushed_before(usize::MAX, Flushed::Rewritten));
            remains
                .push(self.with_only_lengths(Lengths { before: usize::MAX, appended_before: 0 }));
            // It may log the length of a file that has shrunk, and keep the old blocks.
            let mut contents = self.synced().clone();
            contents.resize(contents.length().min(self.now().length()));
            remains.push(self.remains(0, contents));
            // It writes a file that it truncates.
            let resized =
                self.versions.iter().rposition(|it| it.is_resized && it.made.point < point);
            remains.extend(resized.map(|it| self.remains(it, self.versions[it].contents.clone())));
        }
        remains
    }

    /// The same if the file can have been closed, and so written, after any of its few writes.
    pub(in crate::crash::model) fn remains_after_any_close(
        &self,
        point: usize,
        is_ext4: bool,
    ) -> Vec<Remains<'a>> {
        let mut remains = Vec::new();
        for (index, version) in
            self.versions.iter().enumerate().filter(|_| self.versions.len() <= FEW_VERSIONS)
        {
            let data = if version.made.point < point { index } else { 0 };
            remains.push(self.after_commit(point, data, index, is_ext4));
            if !is_ext4 {
                remains.push(self.with_length_logged_at(index));
            }
        }
        remains
    }

    /// When btrfs logs only that a file exists, it may log the length of data that it leaves out.
    fn with_length_logged_at(&self, version: usize) -> Remains<'a> {
        let mut contents = self.synced().clone();
        contents.resize(self.versions[version].contents.length());
        self.remains(0, contents)
    }

    /// What is left if the file system's last commit came just before that point. ext4 commits a
    /// new length at once if an append lands in a block that the file has.
    ///
    /// The version `data` was written before that commit, and the version `latest` since.
    fn after_commit(&self, point: usize, data: usize, latest: usize, is_ext4: bool) -> Remains<'a> {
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
            } else if is_ext4 && before < length && version.offset.max(before) < in_blocks {
                contents.resize(length.min(in_blocks));
            }
            let end = length.min(before);
            if is_ext4 && (version.is_resized || version.offset > before) && end <= in_blocks {
                last_page =
                    Some((end / PAGE * PAGE..end.next_multiple_of(PAGE), version.made.syncs));
            }
            if let Some((page, _)) = last_page.as_ref().filter(|it| it.1 == version.made.syncs) {
                contents.take_from(&version.contents, page.clone());
            }
            committed = index;
        }
        // ext4 overwrites the blocks that a file has, with no commit.
        if is_ext4 && latest > data {
            let since =
                self.versions[committed.min(latest)..=latest].iter().map(|it| it.contents.length());
            let end = in_blocks.min(since.min().unwrap_or_default().next_multiple_of(PAGE));
            contents.take_from(&self.versions[latest].contents, 0..end);
        }
        self.remains(data, contents)
    }
}
