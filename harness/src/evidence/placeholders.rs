//! The values that vary from run to run, and the names that stand for them.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::scratch::folder;
use crate::base::{Pattern, Scratch, Test, text};

/// How a digest in a tree of files begins. No pattern for ids of the subject's may hide a change in it.
pub(crate) const DIGEST: &str = "[sha256:";

/// The values are in a trie, so that applying them costs the same however many there are.
#[derive(Clone, Debug)]
pub(crate) struct Placeholders {
    nodes: Vec<Node>,
    /// For each byte, whether some value begins with it.
    starts: [bool; 256],
    fields: HashSet<String>,
    patterns: Vec<(Pattern, String)>,
    /// Every placeholder.
    names: HashSet<String>,
}

#[derive(Clone, Debug, Default)]
struct Node {
    next: Vec<(u8, usize)>,
    rule: Option<Box<Replacement>>,
}

impl Node {
    fn after(&self, byte: u8) -> Option<usize> {
        self.next.iter().find(|(known, _)| *known == byte).map(|(_, node)| *node)
    }
}

impl Default for Placeholders {
    fn default() -> Self {
        let (fields, patterns, names) = Default::default();
        Self { nodes: vec![Node::default()], starts: [false; 256], fields, patterns, names }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Replacement {
    value: String,
    placeholder: String,
    extent: Extent,
}

/// What may stand next to a value for it to match.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Extent {
    Anywhere,
    /// A whole run of digits.
    Number,
    /// A path that is not random, so that `/src` leaves `/srcs` and `lib/src` alone.
    Path,
}

impl Placeholders {
    /// The folders that every test has.
    pub(crate) fn of(test: &Test, scratch: &Scratch) -> Self {
        let mut all = Self::default();
        for folder in [scratch.root(), scratch.side()] {
            all.text(&text::lossless(folder.as_os_str()), "scratch");
        }
        let folders = [
            (scratch.work(), "dir"),
            (scratch.home(), "home"),
            (scratch.tmp(), "tmp"),
            (scratch.run(), "sockets"),
            (scratch.bin(), "stubs"),
        ];
        for (folder, name) in folders {
            all.path(&folder, name);
        }
        for (folder, name) in [(test.manifest_dir(), "package"), (test.workspace(), "workspace")] {
            if let Some(folder) = folder.filter(|folder| folder.parent().is_some()) {
                all.path(&folder, name);
            }
        }
        all
    }

    /// `value` becomes `[name]` anywhere; or, if it is all digits, wherever it is a whole number.
    pub(crate) fn text(&mut self, value: &str, name: &str) {
        let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
        let extent = if is_number { Extent::Number } else { Extent::Anywhere };
        self.add(value, format!("[{name}]"), extent);
    }

    /// `value` becomes `replacement`, whatever stands beside it.
    pub(crate) fn anywhere(&mut self, value: &str, replacement: &str) {
        self.add(value, replacement.into(), Extent::Anywhere);
    }

    /// `path` becomes `[name]` wherever it is a whole path or the start of one.
    pub(crate) fn path(&mut self, path: &Path, name: &str) {
        self.add(&text::lossless(path.as_os_str()), format!("[{name}]"), Extent::Path);
    }

    /// The path `alias` reads as `path` does now.
    pub(crate) fn alias(&mut self, alias: &Path, path: &Path) {
        let [alias, path] = [alias, path].map(|it| text::lossless(it.as_os_str()));
        self.add(&alias, self.replace_values(&path), Extent::Path);
    }

    /// Each match of `pattern` becomes `[name]`.
    pub(crate) fn pattern(&mut self, pattern: Pattern, name: &str) {
        self.names.insert(format!("[{name}]"));
        self.patterns.push((pattern, format!("[{name}]")));
    }

    /// The values of JSON fields called `key` become numbered placeholders.
    pub(crate) fn field(&mut self, key: &str) {
        self.fields.insert(key.into());
    }

    /// The values of a shared set-up, for the tests that use it: its `[dir]` becomes `[name:dir]`.
    pub(crate) fn export(&self, name: &str) -> Vec<Replacement> {
        let rules = self.nodes.iter().filter_map(|node| node.rule.as_deref().cloned());
        let rename = |mut rule: Replacement| {
            let is_own = rule.placeholder != "[token]";
            if is_own && rule.placeholder.starts_with('[') && !rule.placeholder.contains(':') {
                rule.placeholder.insert_str(1, &format!("{name}:"));
            }
            rule
        };
        let is_everyones = |rule: &Replacement| {
            ["[package]", "[workspace]"].iter().any(|it| rule.placeholder.starts_with(it))
        };
        rules.filter(|rule| !is_everyones(rule)).map(rename).collect()
    }

    pub(crate) fn import(&mut self, rules: Vec<Replacement>) {
        rules.into_iter().for_each(|rule| self.add(&rule.value, rule.placeholder, rule.extent));
    }

    pub(super) fn has_field(&self, key: &str) -> bool {
        self.fields.contains(key)
    }

    /// The first name given to a value stays.
    fn add(&mut self, value: &str, placeholder: String, extent: Extent) {
        let Some(&first) = value.as_bytes().first() else { return };
        self.starts[usize::from(first)] = true;
        self.names.insert(placeholder.clone());
        let mut at = 0;
        for byte in value.bytes() {
            at = self.nodes[at].after(byte).unwrap_or_else(|| {
                let new = self.nodes.len();
                self.nodes.push(Node::default());
                self.nodes[at].next.push((byte, new));
                new
            });
        }
        let rule = || Box::new(Replacement { value: value.into(), placeholder, extent });
        self.nodes[at].rule.get_or_insert_with(rule);
    }

    /// `text` with every value replaced, and then the matches of each pattern in turn.
    pub(crate) fn apply(&self, text: &str) -> String {
        let patterns = self.patterns.iter();
        patterns.fold(self.replace_values(text), |text, (pattern, placeholder)| {
            self.replace_matches(&text, pattern, placeholder)
        })
    }

    /// A match may contain placeholders, but never a part of one, as `\d+` would of `[port-1]`.
    fn replace_matches(&self, text: &str, pattern: &Pattern, placeholder: &str) -> String {
        let spans = self.placeholders_in(text);
        let around = |offset: usize| {
            spans.get(spans.partition_point(|it| it.end <= offset)).filter(|it| it.start < offset)
        };
        let (mut out, mut done, mut at) = (String::new(), 0, 0);
        while at < text.len()
            && let Some(mut found) = pattern.find(text, at)
        {
            if let Some(span) = around(found.start) {
                at = span.end;
                continue;
            } else if let Some(span) = around(found.end) {
                let shorter = pattern.find(&text[..span.start], found.start);
                found = shorter
                    .filter(|it| around(it.start).or(around(it.end)).is_none())
                    .unwrap_or(span.start..span.start);
            }
            if found.is_empty() {
                at = text.ceil_char_boundary(found.end + 1);
            } else {
                out += &text[done..found.start];
                out += placeholder;
                (done, at) = (found.end, found.end);
            }
        }
        out + &text[done..]
    }

    fn placeholders_in(&self, text: &str) -> Vec<Range<usize>> {
        let span = |(start, _)| {
            let end = start + 1 + text.get(start + 1..)?.find(['[', ']'])? + 1;
            let name = &text[start..end];
            (self.names.contains(name) || name.starts_with(DIGEST)).then_some(start..end)
        };
        text.match_indices('[').filter_map(span).collect()
    }

    /// Of two values that overlap, the earlier and then the longer wins.
    fn replace_values(&self, text: &str) -> String {
        let (bytes, mut out, mut done, mut at) = (text.as_bytes(), String::new(), 0, 0);
        while at < bytes.len() {
            if self.starts[bytes[at] as usize]
                && let Some(rule) = self.longest_at(text, at)
            {
                out += &text[done..at];
                out += &rule.placeholder;
                at += rule.value.len();
                done = at;
            } else {
                at += 1;
            }
        }
        out + &text[done..]
    }

    fn longest_at(&self, text: &str, start: usize) -> Option<&Replacement> {
        let path = text.as_bytes()[start..].iter().scan(&self.nodes[0], |node, &byte| {
            *node = &self.nodes[node.after(byte)?];
            Some(node.rule.as_deref())
        });
        path.flatten().filter(|rule| rule.stands_alone(text, start)).last()
    }
}

impl Replacement {
    fn stands_alone(&self, text: &str, start: usize) -> bool {
        let (before, after) = (&text[..start], &text[start + self.value.len()..]);
        let digit = |c: char| c.is_ascii_digit();
        let in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        match self.extent {
            Extent::Anywhere => true,
            Extent::Number => !before.ends_with(digit) && !after.starts_with(digit),
            Extent::Path => {
                // A flag may be glued on, as in `-I/src`; another path may not, as in `lib/src`.
                let word = &before[before.trim_end_matches(in_name).len()..];
                (word.is_empty()
                    || word.starts_with('-')
                    || Path::new(&self.value).ancestors().any(folder::has_our_name))
                    && !after.starts_with(in_name)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// What one run on one machine handed out, by name.
    fn run(rng: &mut StdRng) -> (Placeholders, Vec<(&'static str, String)>) {
        let temp = ["/tmp", "/var/t é", "/x/21233"].choose(rng).unwrap();
        let root = format!("{temp}/harness.{:08x}", rng.random::<u32>());
        let port = rng.random_range(10_000..30_000);
        let values = vec![
            ("scratch", root.clone()),
            ("dir", format!("{root}/work")),
            ("port-1", port.to_string()),
            ("port-2", (port + 1).to_string()),
            ("nonce", format!("x{port}x{:x}", rng.random::<u64>())),
        ];
        let mut placeholders = Placeholders::default();
        for (name, value) in &values {
            match *name {
                "dir" => placeholders.path(Path::new(value), name),
                _ => placeholders.text(value, name),
            }
        }
        (placeholders, values)
    }

    #[test]
    fn any_text_made_of_handed_out_values_reads_the_same_in_every_run() {
        let mut rng = StdRng::seed_from_u64(7);
        for _ in 0..2000 {
            let (placeholders, values) = run(&mut rng);
            let (mut text, mut expected) = (String::new(), String::new());
            for _ in 0..rng.random_range(0..6) {
                let (name, value) = values.choose(&mut rng).unwrap();
                let glue = [" ", ":", "/é ", "=", "'", " 7 -I", "\n"].choose(&mut rng).unwrap();
                text += &format!("{glue}{value}");
                expected += &format!("{glue}[{name}]");
            }
            assert_eq!(placeholders.apply(&text), expected);
            assert_eq!(placeholders.apply(&expected), expected, "applying twice changes nothing");
        }
    }

    #[test]
    fn a_pattern_takes_a_placeholder_whole_or_not_at_all() {
        for (source, expected) in [
            (r"\d+", "took [x] at [port-1] é [x]"),
            (r"at \S+", "took 12 [x] é 3"),
            (r"at .{0,3}", "took 12 [x][port-1] é 3"),
            (r"\b", "took 12 at [port-1] é 3"),
        ] {
            let mut placeholders = Placeholders::default();
            placeholders.pattern(crate::base::regex(source), "x");
            placeholders.text("21233", "port-1");
            assert_eq!(placeholders.apply("took 12 at 21233 é 3"), expected, "{source}");
        }
    }

    #[test]
    fn a_path_matches_only_as_a_whole() {
        let mut placeholders = Placeholders::default();
        placeholders.path(Path::new("/src"), "package");
        let replaced = placeholders.apply("/src /src/a -I/src x=/src. /srcs lib/src");
        assert_eq!(replaced, "[package] [package]/a -I[package] x=[package]. /srcs lib/src");
    }
}
