//! The difference between two trees.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};
use similar::{Algorithm, ChangeTag, DiffOp};

use super::tree::{self, Entry, Shown, Tree};
use crate::base::{Result, debug, sort};

/// The unchanged lines that are shown on each side of a change.
const CONTEXT: usize = 2;
/// Longer texts are told apart by their digests, since comparing takes up to quadratic time.
const MAX_COMPARED_LINES: usize = 2000;

/// What was added, removed and changed between two [`Tree`]s, as [`Tree::since`] gives it.
///
/// It displays with the evidence's placeholders, and serializes as the list of those lines.
#[derive(Clone)]
pub struct Changes {
    before: Tree,
    after: Tree,
}

impl Tree {
    /// How this tree differs from an earlier one.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("list", "a\n")?;
    /// let before = s.tree(".")?;
    /// s.command("sh").args(["-c", "echo b >> list; mkdir cache"]).run().await?;
    /// assert_eq!(s.tree(".")?.since(&before).to_string(), "+ cache/\n~ list\n  | a\n  + b\n");
    /// # Ok(()) }
    /// ```
    #[must_use = "snapshot it, record it, or check `is_empty()`"]
    pub fn since(&self, before: &Tree) -> Changes {
        Changes { before: before.clone(), after: self.clone() }
    }
}

impl Changes {
    /// Whether the trees are equal.
    pub fn is_empty(&self) -> bool {
        self.before == self.after
    }

    /// The path of each entry that was added, removed or changed, in order.
    pub fn paths(&self) -> Vec<&Path> {
        let (before, after) = (&self.before.0, &self.after.0);
        let all: BTreeSet<_> = before.keys().chain(after.keys()).map(PathBuf::as_path).collect();
        all.into_iter().filter(|path| before.get(*path) != after.get(*path)).collect()
    }

    fn lines(&self) -> Vec<String> {
        let mut all = Vec::new();
        for path in self.paths() {
            let [old, new] = [&self.before, &self.after]
                .map(|tree| tree.0.get(path).map(|entry| (entry, entry.shown(path))));
            match (old, new) {
                (Some(old), Some(new)) if old.1.kind == new.1.kind => {
                    all.push((PathBuf::from(&new.1.path), 2, changed(&old, &new)));
                }
                (old, new) => {
                    all.extend(old.map(|(_, old)| {
                        (PathBuf::from(&old.path), 0, vec![format!("- {}", old.heading())])
                    }));
                    all.extend(new.map(|(_, new)| {
                        let lines =
                            [format!("+ {}", new.heading())].into_iter().chain(new.contents());
                        (PathBuf::from(&new.path), 1, lines.collect())
                    }));
                }
            }
        }
        sort::ascending(&mut all);
        all.into_iter().flat_map(|(_, _, lines)| lines).collect()
    }
}

fn changed(old: &(&Entry, Shown), new: &(&Entry, Shown)) -> Vec<String> {
    let mut lines = vec![format!("~ {}", new.1.heading())];
    if old.1 == new.1 {
        lines.push("  only in values that have placeholders".into());
    } else if old.1.heading() != new.1.heading() {
        lines.push(format!("  was {}", old.1.heading()));
    }
    let texts = [old.0, new.0].map(|entry| {
        entry.text().map(|it| tree::lines(&it)).filter(|it| it.len() <= MAX_COMPARED_LINES)
    });
    let [Some(old), Some(new)] = texts else {
        lines.extend(new.1.contents().filter(|_| old.1.lines != new.1.lines));
        return lines;
    };
    let steps = similar::capture_diff_slices(Algorithm::Myers, &old, &new);
    for (index, group) in similar::group_diff_ops(steps, CONTEXT).iter().enumerate() {
        lines.extend((index > 0).then(|| "  ...".into()));
        lines.extend(unclear_start(group, &old).map(|start| format!("  at line {}", start + 1)));
        lines.extend(group.iter().flat_map(|step| step.iter_changes(&old, &new)).map(|change| {
            let mark = match change.tag() {
                ChangeTag::Equal => '|',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            tree::indented(mark, &change.value())
        }));
    }
    lines
}

/// Where a group of steps begins, if its lines of the `old` text could as well be elsewhere in it.
fn unclear_start(group: &[DiffOp], old: &[String]) -> Option<usize> {
    let (first, last) = (group.first()?, group.last()?);
    // With less context than the usual, it is at an end of the text.
    let is_context = |step: &DiffOp| matches!(step, DiffOp::Equal { len: CONTEXT, .. });
    let shown = &old[first.old_range().start..last.old_range().end];
    let is_repeated = || old.windows(shown.len()).filter(|lines| *lines == shown).count() > 1;
    (is_context(first) && is_context(last) && is_repeated()).then(|| first.old_range().start)
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return writeln!(f, "(no changes)");
        }
        self.lines().iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl Serialize for Changes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.lines().serialize(serializer)
    }
}

debug!(Changes, |it| "{}", it);
