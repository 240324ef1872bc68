//! Which states a crash at one point can leave. The docs of `CrashTest::power_loss` say this in words.

use harness_base::VecSet;
use harness_base::protocol::observe::recording::{Node, PAGE, Step};

use super::disk::{Disk, FileKind, Part};
use super::{Contents, File, Model};

impl Model<'_> {
    /// What a kill leaves.
    pub(in crate::crash) fn intact(&self) -> Disk<'_> {
        Disk::intact(self)
    }

    pub(in crate::crash) fn without_unsynced_data(&self) -> Disk<'_> {
        self.losing(self.intact(), self.unsynced_files(&self.intact()))
    }

    /// The states of this point, of which some may be alike. Those of the last point may be left out.
    pub(in crate::crash) fn states(&self) -> impl Iterator<Item = Disk<'_>> {
        let after_a_power_cut = self.losses.unsynced.then(|| {
            self.names().flat_map(|disk| self.with_lost_files(disk)).chain(self.with_lost_pages())
        });
        let after_a_kill = [self.intact()].into_iter().chain(self.with_a_cut_write());
        after_a_kill.chain(after_a_power_cut.into_iter().flatten())
    }

    /// The write that is about to be made ends at its first page boundary, or at its last.
    fn with_a_cut_write(&self) -> Vec<Disk<'_>> {
        let mut states = Vec::new();
        for step in self.steps.iter().take_while(|step| !matches!(step, Step::Point { .. })) {
            if let Step::Write { node, offset, modified, can_be_cut: true, bytes } = step
                && let Some(file) = self.nodes.get(*node)
            {
                let start = *offset as usize;
                for end in outermost(boundaries(start, start + bytes.len())) {
                    let mut contents = file.now.clone();
                    contents.write(start, &bytes[..end - start]);
                    contents.modified = *modified;
                    let part = Part::RestOfWrite { written: end - start, of: bytes.len() };
                    states.push(self.intact().with(*node, contents, part));
                }
            }
        }
        states
    }

    /// Each way to lose changes of names: the latest so many, or all of one folder, or all.
    fn names(&self) -> impl Iterator<Item = Disk<'_>> {
        let fewest = self.fewest_new.clamp(self.ordered, self.unsynced.len());
        let in_order = (fewest..=self.unsynced.len())
            .rev()
            .map(|kept| self.intact().undo(&self.unsynced[kept..], |_| true));
        let changes = if self.losses.unordered_folders { &self.unsynced[..] } else { &[] };
        let owners = VecSet::from_iter(
            changes.iter().flat_map(|it| &it.undo).map(|(owner, _)| Some(*owner)),
        );
        let chosen = owners.into_iter().chain(changes.first().map(|_| None));
        in_order.chain(
            chosen
                .map(move |it| self.intact().undo(changes, |node| it.is_none_or(|it| it == node))),
        )
    }

    fn unsynced_files(&self, disk: &Disk<'_>) -> VecSet<Node> {
        let is_unsynced =
            |node: &Node| self.nodes[*node].now.version() != self.nodes[*node].synced.version();
        let nodes = disk.walk_active().into_iter().map(|(_, _, node)| node);
        nodes.filter(|node| disk.kind(*node) == FileKind::File).filter(is_unsynced).collect()
    }

    fn losing<'d>(&self, disk: Disk<'d>, files: impl IntoIterator<Item = Node>) -> Disk<'d> {
        files.into_iter().fold(disk, |disk, node| {
            disk.with(node, self.nodes[node].synced.clone(), Part::AllUnsynced)
        })
    }

    /// The unsynced data of no file is lost, of one, of all, or of all but one.
    fn with_lost_files<'d>(&'d self, disk: Disk<'d>) -> impl Iterator<Item = Disk<'d>> {
        let files = self.unsynced_files(&disk);
        let count = files.len();
        // With fewer files, the later choices repeat the earlier ones.
        (0..[1, 2, 4].get(count).copied().unwrap_or(2 * count + 2)).map(move |choice| {
            let is_lost = |index: &usize| match choice {
                0 => false,
                _ if choice <= count => *index == choice - 1,
                _ => Some(*index) != choice.checked_sub(count + 2),
            };
            self.losing(disk.clone(), (0..count).filter(is_lost).map(|index| files[index]))
        })
    }

    /// Part of one file's unsynced data is lost. There is most of that just before its sync, and at the end.
    fn with_lost_pages(&self) -> impl Iterator<Item = Disk<'_>> {
        let is_due = |node: &Node| {
            self.losses.torn_writes || self.call.is_none_or(|(_, syncs)| syncs == Some(*node))
        };
        self.unsynced_files(&self.intact()).into_iter().filter(is_due).flat_map(move |node| {
            let file = &self.nodes[node];
            let parts = file.parts(self.losses.torn_writes).into_iter();
            parts.map(move |part| self.intact().with(node, file.without(part), part))
        })
    }
}

/// Where pages begin, strictly between these two offsets.
fn boundaries(start: usize, end: usize) -> impl DoubleEndedIterator<Item = usize> {
    (start / PAGE + 1..end.div_ceil(PAGE)).map(|index| index * PAGE)
}

fn outermost(mut all: impl DoubleEndedIterator<Item = usize>) -> Vec<usize> {
    all.next().into_iter().chain(all.next_back()).collect()
}

impl File<'_> {
    fn parts(&self, is_torn: bool) -> Vec<Part> {
        let (old, new) = (self.synced.length() as usize, self.now.length() as usize);
        let changed = self.now.pages_unlike(&self.synced);
        // Within space that has only been set aside, one end is as good as another.
        let is_at_data = |end: &usize| {
            [end / PAGE - 1, end / PAGE].iter().any(|it| changed.binary_search(it).is_ok())
        };
        let inner = boundaries(old, if is_torn { new } else { old }).filter(is_at_data);
        let ends = VecSet::from_iter(outermost(boundaries(old, new)).into_iter().chain(inner));
        let mut parts =
            Vec::from_iter((old < new).then_some(old).into_iter().chain(ends).map(Part::End));
        for start in changed.into_iter().map(|index| index * PAGE) {
            let (middle, end) = (start + PAGE / 2, new.min(start + PAGE));
            parts.extend((start < old).then(|| Part::Bytes(start, end.min(old))));
            if is_torn {
                parts.extend(
                    [(start, end), (middle, end)]
                        .iter()
                        .filter(|it| it.0 < end)
                        .map(|it| Part::Bytes(it.0, it.1)),
                );
            }
        }
        parts
    }

    fn without(&self, part: Part) -> Contents {
        let mut contents = self.now.clone();
        match part {
            Part::End(from) => contents.resize(from),
            Part::Bytes(from, to) => contents.take_from(&self.synced, from..to),
            Part::AllUnsynced | Part::RestOfWrite { .. } => contents = self.synced.clone(),
        }
        contents
    }
}
