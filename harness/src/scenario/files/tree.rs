//! What a folder holds at one moment, in a form that is the same on any machine.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::walk::walk;
use super::{MAX_READ, cannot, nearby, read_bytes};
use crate::base::{At, Error, Result, caller, debug, files, text};
use crate::evidence::DIGEST;
use crate::scenario::Scenario;

const MAX_ENTRIES: usize = 10_000;
/// The longest text that is shown, measured with its placeholders.
const MAX_SHOWN: usize = 8 << 10;
const TOO_LARGE: &str = "leave out what does not matter with `tree_without`";

/// What a folder held when [`Scenario::tree`] read it.
///
/// It displays, and serializes, with the evidence's placeholders. Two trees are equal if their
/// names, kinds, executable bits, link targets and contents are, as they really were.
#[derive(Clone, PartialEq, Eq)]
pub struct Tree(pub(super) Arc<BTreeMap<PathBuf, Entry>>);

#[derive(PartialEq, Eq)]
pub(super) enum Entry {
    Folder,
    Link(PathBuf),
    File {
        contents: Vec<u8>,
        executable: bool,
    },
    /// A socket, a FIFO or a device, by that word.
    Special(&'static str),
}

/// An entry with its placeholders.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Shown {
    pub(super) path: String,
    pub(super) kind: &'static str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    executable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) lines: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
}

impl Scenario {
    /// Reads a folder and all below it, for a snapshot, a record or a [comparison](Tree::since). A
    /// relative `path` is under [`dir`](Self::dir).
    ///
    /// More than 10,000 entries, or 64 MiB in all, are [`Refused`](crate::ErrorKind::Refused).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("sh").args(["-c", "mkdir site; pwd > site/root; ln -s site latest"]).run().await?;
    /// assert_eq!(s.tree(".")?.to_string(), "latest -> site\nsite/\nsite/root\n  | [dir]\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn tree(&self, path: impl AsRef<Path>) -> Result<Tree, Error> {
        self.tree_without(path, [""; 0])
    }

    /// Like [`tree`](Self::tree), without what one of the `globs` matches, and all below that.
    ///
    /// As in `.gitignore`, a glob with a `/` before its end is matched against the path from the top,
    /// and any other against each name. One that ends in `/` matches only folders.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("sh").args(["-c", "mkdir .git src; touch src/main.c src/main.o"]).run().await?;
    /// let tree = s.tree_without(".", [".git", "*.o"])?;
    /// assert_eq!(tree.to_string(), "src/\nsrc/main.c (empty)\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn tree_without(
        &self,
        path: impl AsRef<Path>,
        globs: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Tree, Error> {
        let globs: Result<Vec<_>, _> = globs.into_iter().map(|it| Glob::new(it.as_ref())).collect();
        globs.and_then(|globs| Tree::read(&self.dir().join(path), &globs)).at(caller())
    }
}

struct Glob {
    pattern: glob::Pattern,
    only_folders: bool,
}

impl Glob {
    fn new(source: &str) -> Result<Self, Error> {
        let body = source.trim_end_matches('/');
        let from_top = match body.contains('/') {
            true => body.strip_prefix("./").unwrap_or(body).trim_start_matches('/').into(),
            false => format!("**/{body}"),
        };
        let pattern = glob::Pattern::new(&from_top)
            .map_err(|error| Error::refused(format!("{source:?} is not a glob: {}", error.msg)))?;
        Ok(Self { pattern, only_folders: source.ends_with('/') })
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let options =
            glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        (is_folder || !self.only_folders)
            && self.pattern.matches_with(&path.to_string_lossy(), options)
    }
}

impl Tree {
    fn read(root: &Path, globs: &[Glob]) -> Result<Self, Error> {
        // The walk would find a file to be an empty folder.
        root.read_dir().map_err(|it| cannot("list", root, it).note("nearby", nearby(root)))?;
        let is_left_out =
            |path: &Path, is_folder| globs.iter().any(|it| it.matches(path, is_folder));
        let found =
            walk(root, MAX_ENTRIES, is_left_out).map_err(|it| it.note("help", TOO_LARGE))?;
        let sizes = found.iter().filter(|(_, it)| it.is_file()).map(|(_, it)| it.len());
        if sizes.fold(0, u64::saturating_add) > MAX_READ {
            let message = format!("the files in {} have more than 64 MiB", root.display());
            return Err(Error::refused(message).note("help", TOO_LARGE));
        }
        let entries = found.into_iter().map(|(path, metadata)| {
            let full = root.join(&path);
            Ok((path, Entry::read(&full, &metadata).map_err(|it| cannot("read", &full, it))?))
        });
        Ok(Self(Arc::new(entries.collect::<Result<_, Error>>()?)))
    }

    /// The path of each entry, from the top of the tree, in order.
    pub fn paths(&self) -> Vec<&Path> {
        self.0.keys().map(PathBuf::as_path).collect()
    }

    /// Sorted by how they read, since a real name may vary.
    fn shown(&self) -> Vec<Shown> {
        let mut all: Vec<_> = self.0.iter().map(|(path, entry)| entry.shown(path)).collect();
        all.sort_by(|a, b| Path::new(&a.path).cmp(Path::new(&b.path)).then(a.cmp(b)));
        all
    }
}

impl Entry {
    fn read(path: &Path, metadata: &Metadata) -> io::Result<Self> {
        Ok(match metadata.file_type() {
            kind if kind.is_dir() => Self::Folder,
            kind if kind.is_symlink() => Self::Link(path.read_link()?),
            kind if kind.is_file() => {
                Self::File { contents: read_bytes(path)?, executable: metadata.mode() & 0o100 != 0 }
            }
            kind if kind.is_socket() => Self::Special("socket"),
            kind if kind.is_fifo() => Self::Special("fifo"),
            _ => Self::Special("device"),
        })
    }

    pub(super) fn shown(&self, path: &Path) -> Shown {
        let name = |path: &Path| {
            let normal = Scenario::normalize_current(&text::lossless(path.as_os_str()));
            text::printable(&normal).replace('\n', "\\n")
        };
        let shown = Shown { path: name(path), ..Shown::default() };
        match self {
            Self::Folder => Shown { kind: "folder", ..shown },
            Self::Link(target) => Shown { kind: "link", target: Some(name(target)), ..shown },
            Self::Special(kind) => Shown { kind, ..shown },
            Self::File { contents, executable } => {
                let shown = Shown { kind: "file", executable: *executable, ..shown };
                let normal = self.text();
                if let Some(small) = normal.as_ref().filter(|it| it.len() <= MAX_SHOWN) {
                    return Shown { lines: Some(lines(small)), ..shown };
                }
                let hash = files::sha256(normal.as_ref().map_or(&contents[..], String::as_bytes));
                Shown {
                    digest: Some(format!("{DIGEST}{:.16}]", hash.unwrap_or_default())),
                    ..shown
                }
            }
        }
    }

    /// The contents of a text file, with their placeholders.
    pub(super) fn text(&self) -> Option<String> {
        let Self::File { contents, .. } = self else { return None };
        let text = str::from_utf8(contents).ok().filter(|text| !text.contains('\0'));
        text.map(Scenario::normalize_current)
    }
}

pub(super) fn lines(contents: &str) -> Vec<String> {
    text::printable(&text::whole_lines(contents.as_bytes(), false))
        .lines()
        .map(Into::into)
        .collect()
}

impl Shown {
    /// Its name, and all about it but its lines.
    pub(super) fn heading(&self) -> String {
        let Self { path, kind, executable, target, lines, digest } = self;
        let remarks = [
            executable.then_some("executable"),
            lines.as_ref().is_some_and(Vec::is_empty).then_some("empty"),
            digest.as_deref(),
        ];
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join(", ");
        match (*kind, target) {
            (_, Some(target)) => format!("{path} -> {target}"),
            ("folder", _) => format!("{path}/"),
            ("file", _) if remarks.is_empty() => path.clone(),
            ("file", _) => format!("{path} ({remarks})"),
            _ => format!("{path} ({kind})"),
        }
    }

    pub(super) fn contents(&self) -> impl Iterator<Item = String> {
        self.lines.iter().flatten().map(|line| indented('|', line))
    }
}

/// A line of a file. Spaces at its end are spelled out, since editors and insta drop them.
pub(super) fn indented(mark: char, line: &str) -> String {
    match line.chars().next_back() {
        None => format!("  {mark}"),
        Some(last) if last.is_whitespace() => {
            format!("  {mark} {}{}", &line[..line.len() - last.len_utf8()], last.escape_unicode())
        }
        Some(_) => format!("  {mark} {line}"),
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return writeln!(f, "(no files)");
        }
        self.shown().iter().try_for_each(|entry| {
            let mut lines = std::iter::once(entry.heading()).chain(entry.contents());
            lines.try_for_each(|line| writeln!(f, "{line}"))
        })
    }
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.shown().serialize(serializer)
    }
}

debug!(Tree, |it| "{}", it);
