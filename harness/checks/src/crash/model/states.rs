//! Which states a crash at one point can leave. The docs of `CrashTest::power_loss` say this in words.
//!
//! There are too many mixes of losses to try in a long run. So each point gets the simplest, and
//! those that ext4 and btrfs are known to leave. The mixes only grow until the next sync, so just
//! before each, and at the end, all are tried if they are few.

use std::collections::HashSet;
use std::iter::once;

use harness_base::protocol::observe::recording::{Node, Step};
use harness_base::unsynced::Number;
use harness_base::{VecMap, VecSet};

use super::Model;
use super::disk::Disk;
use super::file::{File, Lengths, Part, Remains, outermost_boundaries};

/// How many states a run may spend on trying every mix. Its syncs and its end share them evenly.
const MIXES: usize = 1000;
/// Before the end, only so many of the latest changes of names are lost out of order.
const RECENT: usize = 8;
/// At how many of the latest syncs ext4 may have made its last commit, and in the end at how many points.
const COMMITS_AT_SYNCS: usize = 4;
const COMMITS_AT_POINTS: usize = 32;
/// In how many ways at most the files can be left differently by one commit.
const LIKELY_MIXES: usize = 16;

/// How much there is to try.
#[derive(Clone, Copy)]
pub(in crate::crash) struct Count {
    /// The distinct pairs of a state and a promise.
    pub(in crate::crash) states: usize,
    /// The entries of all their folders together, each of which has to be compared with the real one.
    pub(in crate::crash) files: usize,
}

type States<'d> = Box<dyn Iterator<Item = Disk<'d>> + Send + 'd>;

impl Model<'_> {
    /// What a kill leaves.
    pub(in crate::crash) fn intact(&self) -> Disk<'_> {
        Disk::intact(self)
    }

    pub(in crate::crash) fn without_unsynced_data(&self) -> Disk<'_> {
        self.without_data(self.intact())
    }

    /// The states of this point, of which some may be alike. Those of the last point may be left out.
    pub(in crate::crash) fn states(&self) -> States<'_> {
        let after_a_kill = once(self.intact()).chain(self.with_a_cut_write());
        if !self.losses.unsynced {
            return Box::new(after_a_kill);
        }
        let after_a_power_cut: [fn(&Self) -> States<'_>; 8] = [
            Self::with_names_in_order,
            Self::with_lost_pages,
            Self::with_names_out_of_order,
            Self::with_half_a_move,
            Self::as_on_ext4,
            Self::as_on_btrfs,
            Self::with_unordered_folders,
            Self::with_every_mix,
        ];
        Box::new(after_a_kill.chain(after_a_power_cut.into_iter().flat_map(|states| states(self))))
    }

    /// Counts the states that are still to come, until there are more than `limit`.
    pub(in crate::crash) fn count_states(mut self, limit: usize) -> Count {
        let (mut seen, mut files) = (HashSet::new(), 0);
        while seen.len() <= limit && self.advance() {
            for disk in self.states() {
                if seen.len() > limit {
                    break;
                } else if seen.insert((disk.fingerprint(), self.promise())) {
                    files += self.entries;
                }
            }
        }
        Count { states: seen.len(), files }
    }

    /// The write that is about to be made ends at its first page boundary, or at its last.
    fn with_a_cut_write(&self) -> Vec<Disk<'_>> {
        let mut states = Vec::new();
        for step in self.next_steps() {
            if let Step::Write { node, offset, modified, can_be_cut: true, bytes } = step
                && let Some(file) = self.nodes.get(*node)
            {
                let (start, call) = (*offset as usize, self.next_call().unwrap_or_default());
                for end in outermost_boundaries(start, start + bytes.len()) {
                    let mut contents = file.now().clone();
                    contents.write(start, &bytes[..end - start]);
                    contents.modified = *modified;
                    let lost = Part::RestOfWrite { written: end - start, of: bytes.len() };
                    states.push(self.intact().with(*node, Remains { contents, lost, call }));
                }
            }
        }
        states
    }

    fn is_at_end(&self) -> bool {
        self.call.is_none()
    }

    /// Whether some states may be possible for the last time.
    fn is_last_chance(&self) -> bool {
        self.is_at_end() || self.is_at_sync()
    }

    fn without_names(&self, lost: &VecSet<Number>) -> Disk<'_> {
        let mut changes = lost.iter().rev().filter_map(|number| self.unsynced.get(*number));
        Disk::undoing(self, &mut changes, &|_| true)
    }

    fn without_names_from(&self, first: Number) -> Disk<'_> {
        let numbers = self.unsynced.numbers().rev().take_while(|number| *number >= first);
        Disk::undoing(self, &mut numbers.filter_map(|number| self.unsynced.get(number)), &|_| true)
    }

    fn unsynced_files(&self, disk: &Disk<'_>) -> Vec<Node> {
        self.dirty.iter().copied().filter(|node| disk.names_of(*node) > 0).collect()
    }

    fn without_data<'d>(&'d self, disk: Disk<'d>) -> Disk<'d> {
        let files = self.unsynced_files(&disk).into_iter();
        files.fold(disk, |disk, node| disk.with(node, self.nodes[node].as_synced()))
    }

    /// The lengths that can be on the disk if the changes of names are, up to that point.
    fn lengths(&self, before: usize) -> Lengths {
        let is_any = self.losses.torn_writes || self.is_at_end();
        Lengths { before, appended_before: if is_any { usize::MAX } else { self.syncs.len() } }
    }

    /// The latest changes of names are lost: any number of those since the last sync, or all.
    fn with_names_in_order(&self) -> States<'_> {
        let oldest = self.fewest_new.max(self.changes_at_sync);
        let recent = self.unsynced.numbers().rev().take_while(move |number| *number >= oldest);
        let firsts = Vec::from_iter(once(Number::MAX).chain(recent)).into_iter();
        let in_order =
            firsts.flat_map(|first| self.with_lost_files(self.without_names_from(first), first));
        let has_older = self.unsynced.numbers().next().is_some_and(|it| it < self.changes_at_sync);
        let none = (has_older && self.fewest_new == 0).then(|| self.without_names_from(0));
        Box::new(
            in_order
                .chain(none.into_iter().flat_map(|disk| [disk.clone(), self.without_data(disk)])),
        )
    }

    /// The unsynced data of no file is lost, of one, of all, or of all but one. Where it is, the
    /// file has its old length, or the one that it had before the change of names `first`.
    fn with_lost_files<'d>(&'d self, disk: Disk<'d>, first: Number) -> States<'d> {
        let files = self.unsynced_files(&disk);
        let old = Vec::from_iter(files.iter().map(|it| self.nodes[*it].as_synced()));
        let lengths = self.lengths(self.unsynced.get(first).map_or(usize::MAX, |it| it.point));
        let new = Vec::from_iter(files.iter().map(|it| self.nodes[*it].with_only_lengths(lengths)));
        let count = files.len();
        // With fewer files, the later choices repeat the earlier ones.
        let choices = 0..[1, 2, 4].get(count).copied().unwrap_or(2 * count + 2);
        Box::new(choices.flat_map(move |choice| {
            let (range, spared) = match choice {
                0 => (0..0, None),
                _ if choice <= count => (choice - 1..choice, None),
                _ => (0..count, choice.checked_sub(count + 2)),
            };
            let lost = Vec::from_iter(range.filter(|index| Some(*index) != spared));
            let losing = |remains: &[Remains<'d>]| {
                lost.iter()
                    .fold(disk.clone(), |disk, it| disk.with(files[*it], remains[*it].clone()))
            };
            let differs = |it: &usize| old[*it].contents.version() != new[*it].contents.version();
            let has_new_lengths = spared.is_none() && lost.iter().any(differs);
            once(losing(&old)).chain(has_new_lengths.then(|| losing(&new)))
        }))
    }

    /// Part of one file's unsynced data is lost. There is most of that just before its sync, and at the end.
    fn with_lost_pages(&self) -> States<'_> {
        let is_torn = self.losses.torn_writes;
        let are_all_due = is_torn || self.next_steps().any(|step| matches!(step, Step::SyncAll));
        let is_due = move |node: &Node| {
            are_all_due || self.call.is_none_or(|(_, syncs)| syncs == Some(*node))
        };
        let files = self.unsynced_files(&self.intact()).into_iter().filter(is_due);
        Box::new(files.flat_map(move |node| {
            self.nodes[node]
                .without_a_part(is_torn)
                .map(move |remains| self.intact().with(node, remains))
        }))
    }

    /// One change of names is lost, with those that need it. At the last chance also: it is lost
    /// with all later ones, or it alone is kept; each with all unsynced data, and with none.
    fn with_names_out_of_order(&self) -> States<'_> {
        let is_thorough = self.is_at_end()
            || (self.is_at_sync() && self.changes_at_sync < self.unsynced.next_number());
        let recent = if is_thorough || self.has_new_orders { RECENT } else { 0 };
        let count = if self.is_at_end() { usize::MAX } else { recent };
        let numbers = Vec::from_iter(self.unsynced.numbers().rev().take(count)).into_iter();
        Box::new(numbers.flat_map(move |number| {
            let mut disks = vec![self.without_names(&self.unsynced.lose(&mut |it| it == number))];
            if is_thorough {
                disks.push(self.without_names_from(number));
                disks.push(self.without_names(&self.unsynced.keep(&|it| it == number)));
                disks.extend(disks.clone().into_iter().map(|disk| self.without_data(disk)));
            }
            disks
        }))
    }

    /// Nothing promises the new name of what has moved, if the run has synced only its old folder.
    fn with_half_a_move(&self) -> States<'_> {
        let moves =
            self.moves.iter().filter(|(_, is_old_synced)| *is_old_synced && self.is_at_end());
        Box::new(moves.map(|(change, _)| {
            Disk::undoing(self, &mut once(change), &|it| it == change.undo[0].0)
        }))
    }

    /// ext4 commits all names and lengths at once: at most syncs, and when its timer runs out.
    fn as_on_ext4(&self) -> States<'_> {
        let syncs = self.syncs.iter().rev().copied().chain([0]);
        let mut commits =
            Vec::from_iter(syncs.take(if self.is_last_chance() { COMMITS_AT_SYNCS } else { 0 }));
        if self.is_at_end() {
            commits.extend((1..=self.points + 1).rev().take(COMMITS_AT_POINTS));
        }
        Box::new(commits.into_iter().flat_map(|point| {
            let is_later =
                |number: &Number| self.unsynced.get(*number).is_some_and(|it| it.point >= point);
            let first = self.unsynced.numbers().rev().take_while(is_later).last();
            self.after_commit(self.without_names_from(first.unwrap_or(Number::MAX)), point, true)
        }))
    }

    fn as_on_btrfs(&self) -> States<'_> {
        let logs = self.logs[..if self.is_last_chance() { 2 } else { 0 }].iter();
        let count = if self.is_at_end() { usize::MAX } else { 1 };
        let views =
            logs.flat_map(move |log| log.replays.iter().take(count).map(|view| (log.began, view)));
        Box::new(
            views.flat_map(|(point, view)| {
                self.after_commit(Disk::replayed(self, view), point, false)
            }),
        )
    }

    /// Gives `disk` the data that it is likely to have if the last commit came just before that point.
    fn after_commit<'d>(&'d self, disk: Disk<'d>, point: usize, is_ext4: bool) -> Vec<Disk<'d>> {
        let mut disks = self.with_mixes_of(&disk, &|file| file.likely_remains(point, is_ext4));
        // In the end, each file in turn was closed at another moment than the usual one.
        let files = self.unsynced_files(&disk);
        if self.is_at_end() && files.len() <= RECENT {
            let usual = VecMap::from_iter(disks.iter().map(|it| (it.fingerprint(), it.clone())));
            for node in files {
                for remains in self.nodes[node].remains_after_any_close(point, is_ext4) {
                    disks.extend(usual.values().map(|it| it.clone().with(node, remains.clone())));
                }
            }
        }
        disks
    }

    /// Each mix of the files' `choices`. If those are too many, all files take the same of the first four.
    fn with_mixes_of<'d>(
        &'d self,
        disk: &Disk<'d>,
        choices: &dyn Fn(&File<'d>) -> Vec<Remains<'d>>,
    ) -> Vec<Disk<'d>> {
        let (mut alike, mut mixed) = (vec![disk.clone(); 4], vec![disk.clone()]);
        for node in self.unsynced_files(disk) {
            let (mut choices, mut seen) = (choices(&self.nodes[node]), VecSet::new());
            alike = alike
                .into_iter()
                .zip(&choices)
                .map(|(disk, it)| disk.with(node, it.clone()))
                .collect();
            choices.retain(|it| seen.insert(it.contents.version()));
            if mixed.len() * choices.len() > LIKELY_MIXES {
                mixed.clear();
            }
            let each = |disk: &Disk<'d>| {
                Vec::from_iter(choices.iter().map(|it| disk.clone().with(node, it.clone())))
            };
            mixed = mixed.iter().flat_map(each).collect();
        }
        if mixed.is_empty() { alike } else { mixed }
    }

    /// All the changes to one folder since its own sync are lost, or those to every folder.
    fn with_unordered_folders(&self) -> States<'_> {
        let changes = &self.since_folder_sync;
        let owners = VecSet::from_iter(
            changes.iter().flat_map(|it| &it.undo).map(|(owner, _)| Some(*owner)),
        );
        let chosen = owners.into_iter().chain(changes.first().map(|_| None));
        Box::new(chosen.flat_map(move |owner| {
            let is_lost = |node| owner.is_none_or(|it| it == node);
            self.with_lost_files(
                Disk::undoing(self, &mut changes.iter().rev(), &is_lost),
                Number::MAX,
            )
        }))
    }

    fn with_every_mix(&self) -> States<'_> {
        let limit = if self.is_last_chance() { MIXES / (self.all_syncs + 1) } else { 0 };
        Box::new(self.every_mix(limit).into_iter().flatten())
    }

    /// `None` if there are more than `limit`.
    fn every_mix(&self, limit: usize) -> Option<Vec<Disk<'_>>> {
        let (mut all, lengths) = (Vec::new(), self.lengths(usize::MAX));
        for lost in self.unsynced.every_loss(limit)?.iter().rev() {
            let mut disks = vec![self.without_names(lost)];
            for node in self.unsynced_files(&disks[0]) {
                let is_within = |choices: usize| all.len() + disks.len() * choices <= limit;
                let file = Some(&self.nodes[node]).filter(|it| is_within(it.versions()))?;
                let choices =
                    Some(file.every_remains(lengths)).filter(|it| is_within(it.len() + 1))?;
                for index in 0..disks.len() {
                    for remains in &choices {
                        disks.push(disks[index].clone().with(node, remains.clone()));
                    }
                }
            }
            all.extend(disks);
        }
        (all.len() <= limit).then_some(all)
    }
}
