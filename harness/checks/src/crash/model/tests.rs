//! The model against a plain one, which copies everything, on random recordings.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

use harness_base::protocol::observe::recording::ABOVE;

use super::*;

type Tree = BTreeMap<PathBuf, (Node, Vec<u8>)>;

const POWER: Losses = Losses { unsynced: true, torn_writes: false, unordered_folders: false };
const WORST: Losses = Losses { unsynced: true, torn_writes: true, unordered_folders: true };
const TOP: Node = 1;

/// One folder of files, and a random run on it.
struct Plain {
    steps: Vec<Step>,
    names: BTreeMap<String, Node>,
    /// For each node: as it is, and as it was when it was last synced.
    files: Vec<[Vec<u8>; 2]>,
    /// The names since the last sync of anything, after each change.
    history: Vec<BTreeMap<String, Node>>,
    /// At each point and at the end: what a kill leaves, and all that losing whole files and names can.
    expected: Vec<(Tree, HashSet<Tree>)>,
}

impl Plain {
    fn random(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let (steps, names, files, history, expected) = Default::default();
        let mut plain = Self { steps, names, files, history, expected };
        plain.files.push(Default::default());
        plain.add(FOLDER, Vec::new());
        plain.steps.push(Step::Entry(ABOVE, "top".into(), TOP));
        for name in ["a", "b", "still"] {
            let node = plain.add(0o100_000, vec![7; rng.random_range(0..9000)]);
            plain.steps.push(Step::Entry(TOP, name.into(), node));
            plain.names.insert(name.into(), node);
        }
        plain.steps.push(Step::Begin);
        plain.history.push(plain.names.clone());
        for _ in 0..rng.random_range(1..10) {
            plain.call(&mut rng);
        }
        plain.expect();
        plain
    }

    fn add(&mut self, kind: u32, bytes: Vec<u8>) -> Node {
        let access = Access { mode: kind, owner: (0, 0) };
        self.steps.push(Step::Node { access, modified: (0, 0), data: bytes[..].into() });
        self.files.push([bytes.clone(), bytes]);
        self.files.len() - 1
    }

    fn call(&mut self, rng: &mut StdRng) {
        self.expect();
        let touched = self.names.iter().filter(|(name, _)| *name != "still");
        let chosen = touched.map(|(name, node)| (name.clone(), *node)).choose(rng);
        let (other, modified) = (["a", "b", "c"][rng.random_range(0..3)].to_owned(), (0, 0));
        let kind = rng.random_range(0..9);
        let syncs = chosen.as_ref().map(|(_, node)| *node).filter(|_| kind == 4);
        self.steps.push(Step::Point { call: format!("call {}", self.expected.len()), syncs });
        match (chosen, kind) {
            (Some((_, node)), 0..3) => {
                let (offset, bytes) = (
                    rng.random_range(0..9000),
                    vec![rng.random_range(0..3); rng.random_range(1..6000)],
                );
                let now = &mut self.files[node][0];
                now.resize(now.len().max(offset + bytes.len()), 0);
                now[offset..][..bytes.len()].copy_from_slice(&bytes);
                self.steps.push(Step::Write {
                    node,
                    offset: offset as u64,
                    modified,
                    can_be_cut: false,
                    bytes: bytes.into(),
                });
            }
            (Some((_, node)), 3) => {
                let length = [0, 4096, rng.random_range(0..9000)][rng.random_range(0..3)];
                self.files[node][0].resize(length, 0);
                self.steps.push(Step::Resize { node, length: length as u64, modified });
            }
            (Some((_, node)), 4) => {
                (self.files[node][1], self.history) =
                    (self.files[node][0].clone(), vec![self.names.clone()]);
                self.steps.push(Step::Sync(node, Synced::All));
            }
            (Some((name, node)), 5) if name != other => {
                self.rename(vec![(other, Some(node)), (name, None)])
            }
            (Some((_, node)), 6) => self.rename(vec![(other, Some(node))]),
            (Some((name, _)), 7) => self.rename(vec![(name, None)]),
            _ => {
                let node = self.add(0o100_000, Vec::new());
                self.rename(vec![(other, Some(node))]);
            }
        }
    }

    fn rename(&mut self, names: Vec<(String, Option<Node>)>) {
        for (name, node) in &names {
            self.names.remove(name);
            self.names.extend(node.map(|node| (name.clone(), node)));
        }
        self.history.push(self.names.clone());
        let entries = names.into_iter().map(|(name, node)| (TOP, name.into(), node)).collect();
        self.steps.push(Step::Names {
            entries,
            creates: matches!(self.steps.last(), Some(Step::Node { .. })),
        });
    }

    fn expect(&mut self) {
        let tree = |names: &BTreeMap<String, Node>, is_lost: &dyn Fn(Node) -> bool| -> Tree {
            let file = |node: Node| (node, self.files[node][usize::from(is_lost(node))].clone());
            names.iter().map(|(name, node)| (Path::new("top").join(name), file(*node))).collect()
        };
        let mut all = HashSet::new();
        for names in &self.history {
            // Node 0 is no file, so it stands for none and for all.
            for one in names.values().chain([&0]) {
                all.extend([tree(names, &|node| node == *one), tree(names, &|node| node != *one)]);
            }
        }
        self.expected.push((tree(&self.names, &|_| false), all));
    }
}

fn tree(disk: &Disk<'_>) -> Tree {
    let files = disk.paths(Path::new("")).into_iter().skip(1);
    files.map(|(path, node)| (path, (node, disk.contents(node).to_vec()))).collect()
}

fn all_states(steps: &[Step], losses: Losses) -> Vec<(u64, Tree)> {
    let (mut model, mut states) = (Model::new(steps, losses), Vec::new());
    while model.advance() {
        states.extend(model.states().map(|disk| (disk.fingerprint(), tree(&disk))));
    }
    states
}

#[test]
fn a_kill_leaves_what_the_program_saw_at_each_point() {
    for seed in 0..100 {
        let plain = Plain::random(seed);
        let found = all_states(&plain.steps, Losses::default()).into_iter().map(|(_, tree)| tree);
        assert!(found.eq(plain.expected.into_iter().map(|(killed, _)| killed)), "seed {seed}");
    }
}

#[test]
fn a_kill_in_a_write_leaves_its_start_up_to_a_page_boundary() {
    let mut cuts = 0;
    for seed in 0..100 {
        let Plain { mut steps, expected, .. } = Plain::random(seed);
        for step in &mut steps {
            if let Step::Write { can_be_cut, .. } = step {
                *can_be_cut = true;
            }
        }
        let mut model = Model::new(&steps, Losses::default());
        for point in expected.windows(2) {
            assert!(model.advance());
            let mut wanted = Vec::new();
            if let Some(Step::Write { node, offset, bytes, .. }) = model.steps.first() {
                let start = *offset as usize;
                for end in (start + 1..start + bytes.len()).filter(|end| end % 4096 == 0) {
                    let mut state = point[0].0.clone();
                    for (_, file) in state.values_mut().filter(|(it, _)| it == node) {
                        file.resize(file.len().max(end), 0);
                        file[start..end].copy_from_slice(&bytes[..end - start]);
                    }
                    wanted.extend((state != point[0].0).then_some(state));
                }
            }
            cuts += wanted.len();
            let found = model.states().filter(|disk| disk.crash() == Crash::KillInWrite);
            assert!(found.map(|disk| tree(&disk)).eq(wanted), "seed {seed}");
        }
    }
    assert!(cuts > 50);
}

#[test]
fn a_power_cut_leaves_each_mix_of_lost_files_and_of_the_latest_names() {
    for seed in 0..60 {
        let plain = Plain::random(seed);
        let (mut model, mut found) = (Model::new(&plain.steps, POWER), HashSet::new());
        for (_, expected) in &plain.expected {
            assert!(model.advance());
            found.extend(model.states().map(|disk| tree(&disk)));
            assert!(expected.is_subset(&found), "seed {seed}");
        }
        assert!(!model.advance());
    }
}

#[test]
fn a_sync_makes_safe_what_it_is_about() {
    for seed in 0..60 {
        let Plain { steps, expected, .. } = Plain::random(seed);
        let last = &expected[expected.len() - 1].0;
        let after = |synced: Node| {
            let steps = [&steps[..], &[Step::Sync(synced, Synced::All)]].concat();
            Vec::from_iter(Model::new(&steps, WORST).finished().states().map(|disk| tree(&disk)))
        };
        let names =
            |tree: &Tree| Vec::from_iter(tree.iter().map(|(path, file)| (path.clone(), file.0)));
        assert!(after(TOP).iter().all(|state| names(state) == names(last)), "seed {seed}");
        let (node, bytes) = last.values().next().expect("one file is never touched");
        let files = after(*node).into_iter().flat_map(Tree::into_values);
        assert!(files.filter(|file| file.0 == *node).all(|file| file.1 == *bytes), "seed {seed}");
    }
}

#[test]
fn states_with_one_fingerprint_are_alike() {
    for seed in 0..40 {
        let (steps, mut known) = (Plain::random(seed).steps, HashMap::new());
        for (fingerprint, tree) in all_states(&steps, WORST) {
            assert!(
                *known.entry(fingerprint).or_insert_with(|| tree.clone()) == tree,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn once_all_is_synced_no_model_loses_anything() {
    for seed in 0..100 {
        let Plain { mut steps, expected, .. } = Plain::random(seed);
        steps.push(Step::SyncAll);
        let end = Model::new(&steps, WORST).finished();
        assert!(
            end.states().all(|disk| tree(&disk) == expected[expected.len() - 1].0),
            "seed {seed}"
        );
    }
}

#[test]
fn the_pages_that_differ_turn_any_version_into_any_other() {
    let mut rng = StdRng::seed_from_u64(5);
    for _ in 0..200 {
        let mut versions =
            vec![Contents::new(vec![1; rng.random_range(0..9000)][..].into(), (0, 0))];
        for _ in 0..4 {
            let mut next = versions[rng.random_range(0..versions.len())].clone();
            match rng.random_range(0..3) {
                0 => next.resize(rng.random_range(0..13_000)),
                1 => next.take_from(
                    &versions[0],
                    rng.random_range(0..5000)..rng.random_range(0..13_000),
                ),
                _ => next.write(
                    rng.random_range(0..9000),
                    &vec![rng.random_range(0..3); rng.random_range(1..5000)],
                ),
            }
            versions.push(next);
        }
        let (from, to) = (&versions[rng.random_range(0..5)], &versions[4]);
        let mut bytes = from.to_vec();
        bytes.resize(to.length(), 0);
        for (offset, page) in to.pages_unlike(from).into_iter().map(|index| to.used_part(index)) {
            bytes[offset as usize..][..page.len()].copy_from_slice(&page);
        }
        assert!(bytes == to.to_vec());
    }
}
