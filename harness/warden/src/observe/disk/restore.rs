//! Makes the real folder what a power cut leaves of it. It touches only what is lost.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use harness_base::protocol::observe::recording::{ABOVE, Access, Node};
use harness_base::removal::{self, Mounts};
use harness_base::{sort, text};
use harness_sys as sys;
use nix::sys::stat::{Mode, SFlag, mknod};

use super::dice::Dice;
use super::ledger::Ledger;
use super::tree::{Item, access};
use super::versions::Fate;

struct Restoration<'a> {
    ledger: &'a mut Ledger,
    /// For each folder, the entries that go back to what they were.
    entries: HashMap<Node, BTreeMap<OsString, Option<Node>>>,
    /// The modes and owners to be set in the end.
    access: HashMap<Node, Access>,
    /// The files that are to change and have a name outside the folder too. A copy takes their place.
    shared: HashSet<Node>,
    /// Where things wait between their old name and their new one.
    stage: PathBuf,
}

/// A name that the folder is to have.
struct Wanted {
    path: PathBuf,
    node: Node,
    /// The real folder has it, or will once the folders above it are back.
    is_in_place: bool,
}

/// What kind of state a cut leaves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Plan {
    AllLost,
    /// Every change of names is kept, and no data.
    OnlyNames,
    /// The same, with the files' lengths.
    OnlyLengths,
    /// All is kept but one overwritten page of one file.
    PageLost,
    /// The dice decide each change and each file by itself.
    Mix,
}

impl Plan {
    /// A mix seldom loses just what does harm, so those states have their own turns.
    fn choose(ledger: &Ledger, dice: &mut Dice) -> Self {
        let mut plans = vec![Self::Mix, Self::Mix];
        let is_resized = |node: &Node| {
            let lengths = ledger.size_of(*node).zip(ledger.files[node].synced_length());
            lengths.is_some_and(|(size, synced)| size != synced)
        };
        let has_names_and_data = !ledger.names.is_empty() && !ledger.files.is_empty();
        plans.extend(has_names_and_data.then_some(Self::OnlyNames));
        plans.extend(ledger.files.keys().any(is_resized).then_some(Self::OnlyLengths));
        let has_pages = ledger.files.keys().any(|node| ledger.is_overwritten(*node));
        plans.extend(has_pages.then_some(Self::PageLost));
        plans[dice.below(plans.len() as u64) as usize]
    }
}

/// With no `seed`, all that is unsynced is lost. Returns the losses in words.
pub(super) fn roll_back(ledger: &mut Ledger, seed: Option<u64>) -> io::Result<Vec<String>> {
    ledger.ensure_no_doubt()?;
    let dice = &mut Dice(seed.unwrap_or(0));
    let plan = if seed.is_some() { Plan::choose(ledger, dice) } else { Plan::AllLost };
    let stage = ledger.tree.attic.new_path()?;
    fs::create_dir(&stage)?;
    let (entries, access, shared) = Default::default();
    let mut restoration = Restoration { ledger, entries, access, shared, stage };
    let calls = restoration.choose_names(plan, dice);
    restoration.find_shared()?;
    let wanted = restoration.wanted();
    restoration.open_folders(&wanted)?;
    restoration.stage_files(&wanted)?;
    restoration.take_names()?;
    restoration.give_names(&wanted)?;
    let mut losses = restoration.roll_back_files(&wanted, plan, dice)?;
    restoration.set_access(&wanted)?;
    removal::remove(&restoration.stage, Mounts::Leave);
    losses.extend(calls.iter().map(|call| format!("the unsynced `{call}`")));
    Ok(losses)
}

impl Restoration<'_> {
    fn item(&self, node: Node) -> io::Result<&Item> {
        self.ledger.tree.get(node).ok_or_else(|| io::Error::other("a file has been forgotten"))
    }

    fn staged(&self, node: Node) -> PathBuf {
        self.stage.join(node.to_string())
    }

    /// Returns the calls that are lost.
    fn choose_names(&mut self, plan: Plan, dice: &mut Dice) -> Vec<String> {
        let names = &self.ledger.names;
        let lost = match plan {
            Plan::AllLost => names.lose(&mut |_| true),
            Plan::OnlyNames | Plan::OnlyLengths | Plan::PageLost => return Vec::new(),
            Plan::Mix => {
                // A loss takes all that needs it along, so among many changes few must be picked.
                let odds = [2, 4, names.len() as u64 + 1][dice.below(3) as usize];
                names.lose(&mut |_| dice.below(odds) == 0)
            }
        };
        let lost = Vec::from_iter(lost.iter().filter_map(|number| names.get(*number)));
        for change in lost.iter().rev() {
            for entry in &change.entries {
                self.entries
                    .entry(entry.folder)
                    .or_default()
                    .insert(entry.name.clone(), entry.before);
            }
            self.access.extend(change.access);
        }
        lost.iter().map(|change| change.call.clone()).collect()
    }

    fn find_shared(&mut self) -> io::Result<()> {
        let tree = &self.ledger.tree;
        let is_present = |node| tree.get(node).is_some_and(|item| item.is_present);
        for &node in self.ledger.files.keys().chain(self.access.keys()) {
            let Some(item) = tree.get(node).filter(|it| it.is_present && !it.kind.is_dir()) else {
                continue;
            };
            let names = Vec::from_iter(item.names.iter().filter(|(folder, _)| is_present(*folder)));
            if tree.path_of(node)?.symlink_metadata()?.nlink() > names.len() as u64 {
                self.shared.insert(node);
                for (folder, name) in names {
                    let entries = self.entries.entry(*folder).or_default();
                    entries.entry(name.clone()).or_insert(Some(node));
                }
            }
        }
        Ok(())
    }

    /// Every name, and a folder before its entries.
    fn wanted(&self) -> Vec<Wanted> {
        let tree = &self.ledger.tree;
        let (mut wanted, mut folders) = (Vec::new(), HashSet::new());
        let mut rest = vec![(ABOVE, tree.above.clone())];
        while let Some((number, path)) = rest.pop() {
            let Some(folder) = tree.get(number) else { continue };
            let mut entries = folder.entries.clone();
            for (name, before) in self.entries.get(&number).into_iter().flatten() {
                match before {
                    Some(node) => entries.insert(name.clone(), *node),
                    None => entries.remove(name),
                };
            }
            for (name, node) in entries {
                let path = path.join(&name);
                if tree.get(node).is_some_and(|item| item.kind.is_dir()) {
                    if !folders.insert(node) {
                        continue;
                    }
                    rest.push((node, path.clone()));
                }
                let is_in_place = folder.is_present
                    && folder.entries.get(&name) == Some(&node)
                    && !self.shared.contains(&node);
                wanted.push(Wanted { path, node, is_in_place });
            }
        }
        wanted
    }

    /// Makes the folders writable whose entries change, or which move.
    fn open_folders(&mut self, wanted: &[Wanted]) -> io::Result<()> {
        let mut nodes = Vec::from_iter(self.entries.keys().copied());
        nodes.extend(wanted.iter().filter(|it| !it.is_in_place).map(|it| it.node));
        nodes.extend(self.displaced());
        for node in nodes.into_iter().filter(|node| *node != ABOVE) {
            if let Some(item) = self.ledger.tree.get(node)
                && item.is_present
                && item.kind.is_dir()
                && item.access.mode & 0o200 == 0
            {
                self.access.entry(node).or_insert(item.access);
                set_mode(&self.ledger.tree.path_of(node)?, item.access.mode | 0o700)?;
            }
        }
        Ok(())
    }

    /// The names of the real folder that are to stand for something else, or for nothing.
    fn taken_names(&self) -> Vec<(Node, &OsString, Node)> {
        let mut taken = Vec::new();
        for (number, entries) in &self.entries {
            let Some(folder) = self.ledger.tree.get(*number).filter(|it| it.is_present) else {
                continue;
            };
            for (name, before) in entries {
                let goes = |now: &&Node| Some(**now) != *before || self.shared.contains(now);
                if let Some(node) = folder.entries.get(name).filter(goes) {
                    taken.push((*number, name, *node));
                }
            }
        }
        taken
    }

    fn displaced(&self) -> Vec<Node> {
        self.taken_names().into_iter().map(|(_, _, node)| node).collect()
    }

    /// Puts all that needs a name on the stage, except for the folders that are present.
    fn stage_files(&mut self, wanted: &[Wanted]) -> io::Result<()> {
        let mut staged = HashSet::new();
        for &Wanted { node, .. } in wanted.iter().filter(|it| !it.is_in_place) {
            let (item, path) = (self.item(node)?, self.staged(node));
            if !staged.insert(node) {
                continue;
            } else if !item.is_present || self.shared.contains(&node) {
                let access = item.access;
                self.revive(node, &path)?;
                self.access.entry(node).or_insert(access);
            } else if !item.kind.is_dir() {
                fs::hard_link(self.ledger.tree.path_of(node)?, path)?;
            }
        }
        Ok(())
    }

    /// Makes a copy of what has been removed, or has a name outside and so is not ours to change.
    fn revive(&self, node: Node, path: &Path) -> io::Result<()> {
        let item = self.item(node)?;
        if item.kind.is_dir() {
            return fs::create_dir(path);
        } else if item.is_blank() {
            return File::create_new(path).map(drop);
        } else if item.kind.is_symlink() {
            return symlink(&item.target, path);
        } else if !item.kind.is_file() {
            let kind = SFlag::from_bits_truncate(item.access.mode as libc::mode_t & libc::S_IFMT);
            return Ok(mknod(path, kind, Mode::S_IRWXU, 0)?);
        }
        let (mut source, mut copy) = (self.ledger.tree.open(node)?, File::create_new(path)?);
        let file = source.metadata()?;
        for part in sys::data_within(&source, 0..file.len())? {
            source.seek(SeekFrom::Start(part.start))?;
            copy.seek(SeekFrom::Start(part.start))?;
            io::copy(&mut (&source).take(part.end - part.start), &mut copy)?;
        }
        copy.set_len(file.len())?;
        copy.set_modified(file.modified()?)
    }

    fn take_names(&self) -> io::Result<()> {
        let mut taken = Vec::new();
        for (folder, name, node) in self.taken_names() {
            taken.push((self.ledger.tree.path_of(folder)?.join(name), node));
        }
        // A folder's entries go before it does.
        sort::by(&mut taken, &|a, b| b.0.cmp(&a.0));
        for (path, node) in taken {
            match self.item(node)?.kind.is_dir() {
                true => fs::rename(path, self.staged(node))?,
                false => fs::remove_file(path)?,
            }
        }
        Ok(())
    }

    fn give_names(&self, wanted: &[Wanted]) -> io::Result<()> {
        for Wanted { path, node, .. } in wanted.iter().filter(|it| !it.is_in_place) {
            match self.item(*node)?.kind.is_dir() {
                true => fs::rename(self.staged(*node), path)?,
                false => fs::hard_link(self.staged(*node), path)?,
            }
        }
        Ok(())
    }

    fn roll_back_files(
        &mut self,
        wanted: &[Wanted],
        plan: Plan,
        dice: &mut Dice,
    ) -> io::Result<Vec<String>> {
        let (mut losses, mut torn) = (Vec::new(), None);
        if plan == Plan::PageLost {
            let nodes = wanted.iter().map(|it| it.node);
            let nodes = Vec::from_iter(nodes.filter(|node| self.ledger.is_overwritten(*node)));
            torn = nodes.get(dice.below(nodes.len().max(1) as u64) as usize).copied();
        }
        for Wanted { path, node, .. } in wanted {
            let Some(versions) = self.ledger.files.remove(node) else { continue };
            let before = path.symlink_metadata()?;
            if before.mode() & 0o600 != 0o600 {
                self.access.entry(*node).or_insert(access(&before));
                set_mode(path, before.mode() | 0o600)?;
            }
            let mut options = File::options();
            let file = options.read(true).write(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
            let fate = match plan {
                Plan::AllLost | Plan::OnlyNames => Fate::Lost,
                Plan::OnlyLengths => Fate::OnlyLength,
                Plan::PageLost if torn == Some(*node) => Fate::PageLost(dice),
                Plan::PageLost => Fate::Kept,
                Plan::Mix => Fate::Any(dice),
            };
            if versions.roll_back(&file, fate)? {
                let (length, whole) = (file.metadata()?.len(), before.len());
                let mut loss = format!("unsynced writes to {}", text::lossless(path.as_os_str()));
                if length != whole {
                    loss += &format!(", which has {length} bytes in place of {whole}");
                }
                losses.push(loss);
            }
        }
        Ok(losses)
    }

    fn set_access(&self, wanted: &[Wanted]) -> io::Result<()> {
        for Wanted { path, node, .. } in wanted.iter().rev() {
            let Some(Access { mode, owner }) = self.access.get(node) else { continue };
            let file = path.symlink_metadata()?;
            if access(&file).owner != *owner {
                lchown(path, Some(owner.0), Some(owner.1))?;
            }
            if !file.is_symlink() {
                set_mode(path, *mode)?;
            }
        }
        Ok(())
    }
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode & 0o7777))
}
