//! The values that vary from run to run, and the names that stand for them.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use harness_sys::message;

use super::Filters;
use crate::scratch::folder;
use crate::secret::{self, Decoded, HIDDEN};
use crate::text::{ceil_boundary, floor_boundary};
use crate::{Pattern, Scratch, Test, VecSet, sort, text};

/// How a digest in a tree of files begins. No pattern for ids of the subject's may hide a change in it.
pub const DIGEST: &str = "[sha256:";

/// A shorter value could be made by decoding text that has nothing to do with it.
const SHORTEST_DECODED: usize = 8;
/// Among so many numbers that could be ports, one may equal a leased port by chance.
const CROWD: usize = 64;

/// Where a text stands.
#[derive(Clone, Copy, Default)]
pub(super) struct Context<'a> {
    /// The field or option whose value it is, or empty.
    pub(super) name: &'a str,
    /// It is in a list that [is a crowd](Placeholders::is_crowd).
    pub(super) in_crowd: bool,
}

/// What makes a text of the stable form, and that text once it has been made.
pub(super) type Later = (Arc<dyn Fn(&Placeholders) -> String + Send + Sync>, OnceLock<String>);

/// The values are in a trie, so that applying them costs the same however many there are.
#[derive(Clone)]
pub struct Placeholders {
    nodes: Vec<Node>,
    /// For each byte, whether some value begins with it.
    starts: [bool; 256],
    fields: HashSet<String>,
    patterns: Vec<(Pattern, String)>,
    /// Every placeholder.
    names: HashSet<String>,
    pub(super) later: Vec<Later>,
    /// They are for a program's own text alone, so no method here applies them.
    pub filters: Filters,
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
        let (fields, patterns, names, later, filters) = Default::default();
        let (nodes, starts) = (vec![Node::default()], [false; 256]);
        Self { nodes, starts, fields, patterns, names, later, filters }
    }
}

#[derive(Clone, Debug)]
pub struct Replacement {
    value: String,
    placeholder: String,
    extent: Extent,
}

message!(Replacement { value, placeholder, extent });

/// What may stand next to a value for it to match.
#[derive(Clone, Copy, Debug)]
enum Extent {
    Anywhere,
    /// A whole run of digits.
    Number,
    /// A path that is not random, so that `/src` leaves `/srcs` and `lib/src` alone.
    Path,
}

message! { enum Extent { Anywhere, Number, Path } }

/// Where a match is in the text as it was written, unless it does not count there.
type Locate<'a> = dyn Fn(&Replacement, Range<usize>) -> Option<Range<usize>> + 'a;

impl Placeholders {
    /// The folders that every test has.
    pub fn of(test: &Test, scratch: &Scratch) -> Self {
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
    pub fn text(&mut self, value: &str, name: &str) {
        let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
        let extent = if is_number { Extent::Number } else { Extent::Anywhere };
        self.add(value, format!("[{name}]"), extent);
    }

    /// `address` becomes `[name]` wherever no other digit stands next to it.
    pub fn address(&mut self, address: std::net::Ipv4Addr, name: &str) {
        self.add(&address.to_string(), format!("[{name}]"), Extent::Number);
    }

    /// `path` becomes `[name]` wherever it is a whole path or the start of one.
    pub fn path(&mut self, path: &Path, name: &str) {
        self.add(&text::lossless(path.as_os_str()), format!("[{name}]"), Extent::Path);
    }

    /// The path `alias` reads as `path` does now.
    pub fn alias(&mut self, alias: &Path, path: &Path) {
        let [alias, path] = [alias, path].map(|it| text::lossless(it.as_os_str()));
        self.add(&alias, self.replace(&path, Context::default(), &[]), Extent::Path);
    }

    /// Each match of `pattern` becomes `[name]`.
    pub fn pattern(&mut self, pattern: Pattern, name: &str) {
        self.names.insert(format!("[{name}]"));
        self.patterns.push((pattern, format!("[{name}]")));
    }

    /// The values of JSON fields called `key` become numbered placeholders.
    pub fn field(&mut self, key: &str) {
        self.fields.insert(key.into());
    }

    /// The values of a shared set-up, for the tests that use it: its `[dir]` becomes `[name:dir]`.
    pub fn export(&self, name: &str) -> Vec<Replacement> {
        let mut exported = Vec::new();
        for node in &self.nodes {
            let Some(rule) = &node.rule else { continue };
            let mut rule = Replacement::clone(rule);
            let placeholder = &mut rule.placeholder;
            if placeholder.starts_with("[package]") || placeholder.starts_with("[workspace]") {
                continue;
            }
            if placeholder != HIDDEN && placeholder.starts_with('[') && !placeholder.contains(':') {
                placeholder.insert_str(1, &format!("{name}:"));
            }
            exported.push(rule);
        }
        exported
    }

    pub fn import(&mut self, rules: Vec<Replacement>) {
        for rule in &rules {
            self.add(&rule.value, rule.placeholder.clone(), rule.extent);
        }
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

    /// `text` with every value and secret replaced, and then the matches of each pattern in turn.
    pub fn apply(&self, text: &str) -> String {
        self.apply_in(text, Context::default())
    }

    pub(super) fn apply_in(&self, text: &str, context: Context<'_>) -> String {
        let mut secrets = secret::spans(context.name, text.as_bytes());
        // The name that the test gives to a credential says more than `[token]`.
        let count = secrets.len();
        let matches = if secrets.is_empty() { Vec::new() } else { self.matches(text) };
        secrets.retain(|span| {
            let covers = |it: &Range<usize>| it.start <= span.start && span.end <= it.end;
            !matches.iter().any(covers) || text.get(span.clone()).is_some_and(secret::is_declared)
        });
        let replaced = self.replace_patterns(self.replace(text, context, &secrets));
        if secrets.len() < count { secret::hide(&replaced).into() } else { replaced }
    }

    /// What to digest in place of `bytes`. Patterns apply only to text.
    pub fn for_digest(&self, bytes: &[u8]) -> Vec<u8> {
        let replace = |text: &str| {
            self.replace(text, Context::default(), &secret::spans_for_digest(text.as_bytes()))
        };
        if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) {
            return self.replace_patterns(replace(text)).into();
        }
        let mut normal = Vec::new();
        for chunk in bytes.utf8_chunks() {
            // Most runs of text in a binary file are too short to hold a port.
            match chunk.valid() {
                short if short.len() < 5 => normal.extend_from_slice(short.as_bytes()),
                text => normal.extend_from_slice(replace(text).as_bytes()),
            }
            normal.extend_from_slice(chunk.invalid());
        }
        normal
    }

    fn matches(&self, text: &str) -> Vec<Range<usize>> {
        let mut matches = Vec::new();
        for (pattern, _) in &self.patterns {
            let mut at = 0;
            while let Some(found) = (at < text.len()).then(|| pattern.find(text, at)).flatten() {
                at = ceil_boundary(text, found.end.max(found.start + 1));
                matches.push(found);
            }
        }
        matches
    }

    fn replace_patterns(&self, mut text: String) -> String {
        for (pattern, placeholder) in &self.patterns {
            text = self.replace_matches(&text, pattern, placeholder);
        }
        text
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
                at = ceil_boundary(text, found.end + 1);
            } else {
                out += &text[done..found.start];
                out += placeholder;
                (done, at) = (found.end, found.end);
            }
        }
        out + &text[done..]
    }

    fn placeholders_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        for (start, _) in text.match_indices('[') {
            let Some(inside) = text[start + 1..].find(['[', ']']) else { break };
            let span = start..start + inside + 2;
            let name = &text[span.clone()];
            if self.names.contains(name) || name == HIDDEN || name.starts_with(DIGEST) {
                spans.push(span);
            }
        }
        spans
    }

    /// Of two values that overlap, the earlier and then the longer wins. No part of the `secrets` stays.
    fn replace(&self, text: &str, context: Context<'_>, secrets: &[Range<usize>]) -> String {
        let (mut all, mut is_crowd) = (Vec::new(), None);
        for (place, rule) in self.values_in(text) {
            let is_by_chance = rule.is_port()
                && !is_said_to_be_a_port(context.name, &text[..place.start])
                && (context.in_crowd || *is_crowd.get_or_insert_with(|| self.is_crowd(text)));
            if !is_by_chance {
                all.push((place, Some(rule)));
            }
        }
        for span in secrets {
            all.push((span.clone(), None));
        }
        sort::by(&mut all, &|(a, _), (b, _)| a.start.cmp(&b.start).then(b.end.cmp(&a.end)));
        let (mut out, mut done) = (String::new(), 0);
        for (place, rule) in all {
            if place.start >= done || (rule.is_none() && place.end > done) {
                out += &text[done..floor_boundary(text, place.start).max(done)];
                match rule {
                    // It has a host's name, a part of which may since have become a secret.
                    Some(rule) if rule.is_address() => out += &secret::hide(&rule.placeholder),
                    _ => out += rule.map_or(HIDDEN, |rule| &rule.placeholder),
                }
                done = ceil_boundary(text, place.end);
            }
        }
        out + &text[done..]
    }

    /// The values in `text` as they are, and those that are encoded, coloured or wrapped.
    fn values_in(&self, text: &str) -> Vec<(Range<usize>, &Replacement)> {
        let (decoded, mut found) = (Decoded::new(text.as_bytes()), Vec::new());
        let stands_alone = |rule: &Replacement, place: &Range<usize>| {
            let before = text.get(decoded.plain_from(place.start)..place.start);
            before.zip(text.get(place.end..)).is_some_and(|it| rule.stands_between(it.0, it.1))
        };
        self.search(text.as_bytes(), &mut found, &|rule, place| {
            stands_alone(rule, &place).then_some(place)
        });
        if decoded.differs() {
            self.search(&decoded.bytes, &mut found, &|rule, place| {
                let place = decoded.origin(place);
                let is_disguised = place.len() > rule.value.len();
                (is_disguised && rule.value.len() >= SHORTEST_DECODED && stands_alone(rule, &place))
                    .then_some(place)
            });
        }
        found
    }

    /// Adds the longest value at each place in `bytes`, of those to which `locate` gives a place.
    fn search<'a>(
        &'a self,
        bytes: &[u8],
        found: &mut Vec<(Range<usize>, &'a Replacement)>,
        locate: &Locate<'_>,
    ) {
        let mut at = 0;
        while at < bytes.len() {
            let mut length = 1;
            if self.starts[bytes[at] as usize] {
                let mut rules = self.beginning(&bytes[at..]);
                while let Some(rule) = rules.pop() {
                    if let Some(place) = locate(rule, at..at + rule.value.len()) {
                        length = rule.value.len();
                        found.push((place, rule));
                        break;
                    }
                }
            }
            at += length;
        }
    }

    /// The values with which `bytes` begin, the shortest first.
    fn beginning(&self, bytes: &[u8]) -> Vec<&Replacement> {
        let (mut rules, mut node) = (Vec::new(), &self.nodes[0]);
        for &byte in bytes {
            let Some(next) = node.after(byte) else { break };
            node = &self.nodes[next];
            if let Some(rule) = &node.rule {
                rules.push(&**rule);
            }
        }
        rules
    }

    /// Whether `text` has many numbers that could have been leased as ports, and were not.
    pub(super) fn is_crowd(&self, text: &str) -> bool {
        let mut others = VecSet::new();
        for digits in text.split(|c: char| !c.is_ascii_digit()) {
            if digits.len() == 5
                && let Ok(number @ 10_000..) = digits.parse::<u16>()
                && !self.beginning(digits.as_bytes()).iter().any(|rule| rule.is_port())
                && others.insert(number)
                && others.len() >= CROWD
            {
                return true;
            }
        }
        false
    }

    /// Whether a list of so many items can be a crowd that matters.
    pub(super) fn may_be_crowd(&self, count: usize) -> bool {
        count >= CROWD && self.names.iter().any(|name| name.contains("port-"))
    }
}

/// Whether a number follows a host and a colon, or a word such as `port`, or is the value of such a name.
fn is_said_to_be_a_port(name: &str, before: &str) -> bool {
    let host = before.strip_suffix(':').and_then(|host| host.chars().next_back());
    let says_so = |text: &str| {
        let near = text[ceil_boundary(text, text.len().saturating_sub(12))..].to_lowercase();
        let word = near.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '\n');
        ["port", "ports", "listen", "-p"].iter().any(|end| word.ends_with(end))
    };
    host.is_some_and(|c| c.is_alphanumeric() || "]*".contains(c))
        || says_so(before)
        || says_so(name)
}

impl Replacement {
    fn is_address(&self) -> bool {
        matches!(self.extent, Extent::Number) && self.value.contains('.')
    }

    fn is_port(&self) -> bool {
        matches!(self.extent, Extent::Number)
            && !self.is_address()
            && self.placeholder.contains("port-")
    }

    fn stands_between(&self, before: &str, after: &str) -> bool {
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
            placeholders.pattern(crate::regex(source), "x");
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
