//! The difference between two trees.

use std::fmt;
use std::path::{Path, PathBuf};

use harness_base::text::{self, Hunk};
use harness_base::{Result, debug, sort, unequal};
use serde_core::{Serialize, Serializer};

use super::tree::{self, Entry, Shown, Tree};

/// The unchanged lines that are shown on each side of a change.
const CONTEXT: usize = 2;
/// Longer texts are told apart by their digests, since comparing takes up to quadratic time.
const MAX_COMPARED_LINES: usize = 2000;
/// How much a failed `assert_eq!` says before it only counts the other entries that differ.
const MAX_DIFF: usize = 4000;

/// What was added, removed and changed between two [`Tree`]s, as [`Tree::since`] gives it.
///
/// It displays each entry that was added (`+`), removed (`-`) or changed (`~`), with the changed lines.
/// Where the lines around a change also occur elsewhere in the file, it adds a remark such as `at line 4`.
/// It serializes as the list of the lines that it displays.
///
/// The display has the placeholders and filters, but the comparison is of the real contents. So a file
/// whose only change is in a redacted value still counts as changed.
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

impl PartialEq for Tree {
    fn eq(&self, other: &Self) -> bool {
        let is_equal = self.0 == other.0;
        unequal::note(is_equal, self, other, diff);
        is_equal
    }
}

impl Eq for Tree {}

/// For a failed `assert_eq!`. Unlike [`Changes`], it is bounded, and has the real lines of a file of any size.
fn diff(left: &Tree, right: &Tree) -> String {
    let (changes, mut shown) = (right.since(left), String::new());
    let paths = changes.paths();
    for (index, path) in paths.iter().enumerate() {
        if shown.len() > MAX_DIFF {
            return shown + &format!("... and {}", text::count(paths.len() - index, "more path"));
        }
        let entries = [left, right].map(|tree| tree.0.get(*path));
        match entries.map(|entry| entry.map(|entry| entry.shown(path).heading())) {
            [Some(old), Some(new)] if old == new => shown += &format!("~ {new}\n"),
            [old, new] => {
                shown += &old.map_or(String::new(), |old| format!("- {old}\n"));
                shown += &new.map_or(String::new(), |new| format!("+ {new}\n"));
            }
        }
        if let [Some(old), Some(new)] = entries.map(|entry| entry.and_then(Entry::real_text)) {
            for line in text::diff(old, new).lines() {
                shown.extend(["  ", line, "\n"]);
            }
        }
    }
    shown.pop();
    shown
}

impl Changes {
    /// Whether the trees are equal.
    pub fn is_empty(&self) -> bool {
        self.before.0 == self.after.0
    }

    /// The path of each entry that was added, removed or changed, in order.
    pub fn paths(&self) -> Vec<&Path> {
        let (before, after) = (&self.before.0, &self.after.0);
        let mut paths = Vec::new();
        for (path, entry) in before.iter() {
            if after.get(path) != Some(entry) {
                paths.push(path.as_path());
            }
        }
        for (path, _) in after.iter() {
            if !before.contains_key(path) {
                paths.push(path.as_path());
            }
        }
        sort::ascending(&mut paths);
        paths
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
                    if let Some((_, old)) = old {
                        all.push((
                            PathBuf::from(&old.path),
                            0,
                            vec![format!("- {}", old.heading())],
                        ));
                    }
                    if let Some((_, new)) = new {
                        let mut lines = vec![format!("+ {}", new.heading())];
                        lines.append(&mut new.contents());
                        all.push((PathBuf::from(&new.path), 1, lines));
                    }
                }
            }
        }
        sort::ascending(&mut all);
        let mut lines = Vec::new();
        for (_, _, of_path) in &mut all {
            lines.append(of_path);
        }
        lines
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
        if old.1.lines != new.1.lines {
            lines.append(&mut new.1.contents());
        }
        return lines;
    };
    let [old, new] = [&old, &new].map(|lines| Vec::from_iter(lines.iter().map(String::as_str)));
    for (index, hunk) in text::hunks(&old, &new, CONTEXT).iter().enumerate() {
        if index > 0 {
            lines.push("  ...".into());
        }
        if is_place_unclear(hunk, &old) {
            lines.push(format!("  at line {}", hunk.old.start + 1));
        }
        for &(mark, line) in &hunk.lines {
            lines.push(tree::indented(if mark == ' ' { '|' } else { mark }, line));
        }
    }
    lines
}

/// Whether a hunk's lines of the `old` text could as well be elsewhere in it.
fn is_place_unclear(hunk: &Hunk<'_>, old: &[&str]) -> bool {
    // With less context than the usual, it is at an end of the text.
    let is_context = |lines: Option<&[(char, &str); CONTEXT]>| {
        lines.is_some_and(|lines| lines.iter().all(|(mark, _)| *mark == ' '))
    };
    let shown = &old[hunk.old.clone()];
    is_context(hunk.lines.first_chunk())
        && is_context(hunk.lines.last_chunk())
        && old.windows(shown.len()).filter(|lines| *lines == shown).count() > 1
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
