//! The values that vary from run to run, and the names that stand for them.

use std::cmp::Reverse;
use std::path::Path;

use crate::scratch::Scratch;
use crate::support::Test;
use crate::text;

#[derive(Clone, Debug, Default)]
pub(crate) struct Placeholders {
    rules: Vec<Rule>,
    fields: Vec<String>,
}

#[derive(Clone, Debug)]
struct Rule {
    value: String,
    placeholder: String,
    extent: Extent,
}

/// What may stand next to a value for it to match.
#[derive(Clone, Copy, Debug)]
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
        all.text(&text::lossless(scratch.root().as_os_str()), "scratch");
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
        self.add(value, name, if is_number { Extent::Number } else { Extent::Anywhere });
    }

    /// `path` becomes `[name]` wherever it is a whole path or the start of one.
    pub(crate) fn path(&mut self, path: &Path, name: &str) {
        self.add(&text::lossless(path.as_os_str()), name, Extent::Path);
    }

    /// The values of JSON fields called `key` become numbered placeholders.
    pub(crate) fn field(&mut self, key: &str) {
        self.fields.push(key.into());
    }

    pub(super) fn has_field(&self, key: &str) -> bool {
        self.fields.iter().any(|field| field == key)
    }

    /// The first name given to a value stays.
    fn add(&mut self, value: &str, name: &str, extent: Extent) {
        if !value.is_empty() && !self.rules.iter().any(|rule| rule.value == value) {
            self.rules.push(Rule { value: value.into(), placeholder: format!("[{name}]"), extent });
        }
    }

    /// `text` with every value replaced. Of two that overlap, the earlier and then the longer wins.
    pub(crate) fn apply(&self, text: &str) -> String {
        let mut matches = Vec::new();
        for rule in &self.rules {
            let starts = text.match_indices(&rule.value).map(|(start, _)| start);
            matches.extend(
                starts.filter(|&start| rule.stands_alone(text, start)).map(|start| (start, rule)),
            );
        }
        matches.sort_by_key(|(start, rule)| (*start, Reverse(rule.value.len())));
        let (mut out, mut done) = (String::new(), 0);
        for (start, rule) in matches {
            if start >= done {
                out += &text[done..start];
                out += &rule.placeholder;
                done = start + rule.value.len();
            }
        }
        out + &text[done..]
    }
}

impl Rule {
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
                    || Scratch::around(&Path::new(&self.value).join("_")).is_some())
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
    fn a_path_matches_only_as_a_whole() {
        let mut placeholders = Placeholders::default();
        placeholders.path(Path::new("/src"), "package");
        let replaced = placeholders.apply("/src /src/a -I/src x=/src. /srcs lib/src");
        assert_eq!(replaced, "[package] [package]/a -I[package] x=[package]. /srcs lib/src");
    }
}
