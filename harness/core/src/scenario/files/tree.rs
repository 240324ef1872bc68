//! What a folder holds at one moment, in a form that is the same on any machine.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_base::evidence::DIGEST;
use harness_base::{At, Error, Result, VecMap, caller, debug, files, sort, text};
use serde_core::ser::SerializeStruct;
use serde_core::{Serialize, Serializer};

use super::globs::Globs;
use super::walk::walk;
use super::{MAX_READ, cannot, nearby, read_bytes};
use crate::scenario::Scenario;

const MAX_ENTRIES: usize = 10_000;
/// The longest text that is shown, measured with its placeholders.
const MAX_SHOWN: usize = 8 << 10;
/// How the remarks begin that may follow a name, in brackets.
const REMARKS: [&str; 7] = ["executable", "mode ", "empty", DIGEST, "socket", "fifo", "device"];
const TOO_LARGE: &str = "leave out what does not matter with `tree_without`";

/// What a folder held when [`Scenario::tree`](../struct.Scenario.html#method.tree) read it.
///
/// Two trees are equal if their names, kinds, modes, link targets and contents are, as they really
/// were: no placeholder or filter applies. A failed `assert_eq!` shows the entries and lines that differ.
///
/// # Display
///
/// A tree displays sorted by name, with the placeholders and filters, and without times or owners. So
/// it reads the same on any machine. It shows a mode only if that is not the usual 644 or 755.
///
/// ```text
/// bin/
/// bin/run (executable)
///   | #!/bin/sh
///   | exec [dir]/tool
/// key (mode 600)
///   | secret
/// latest -> bin/run
/// lock (empty)
/// logo.png ([sha256:b413f47d13ee2fe6])
/// server.sock (socket)
/// ```
///
/// Text of up to 8 KiB is shown, with a space at the end of a line as `\u{20}`. Larger text and all other
/// files have the first 16 digits of their SHA-256. Placeholders and filters apply before a file is
/// measured or digested. In a name, what would read as an arrow or a remark is spelled out, as in
/// `a -\u{3e} b`.
///
/// # In a record
///
/// A tree serializes as a list of objects, each with its `path` and its `kind`: `file`, `folder`,
/// `link`, `socket`, `fifo` or `device`. A link has its `target`. A file has its `lines` or its `digest`,
/// and `executable` if it is. An unusual `mode` is there in octal, as a string.
#[derive(Clone)]
pub struct Tree(pub(super) Arc<VecMap<PathBuf, Entry>>);

#[derive(PartialEq, Eq)]
pub(super) struct Entry {
    kind: Kind,
    /// The permission bits. Those of a link mean nothing, and vary with the system.
    mode: Option<u32>,
}

#[derive(PartialEq, Eq)]
enum Kind {
    Folder,
    Link(OsString),
    File(Vec<u8>),
    /// A socket, a FIFO or a device, by that word.
    Special(&'static str),
}

/// An entry with its placeholders.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shown {
    pub(super) path: String,
    pub(super) kind: &'static str,
    executable: bool,
    /// In octal, unless it is what such an entry usually gets.
    mode: Option<String>,
    target: Option<String>,
    pub(super) lines: Option<Vec<String>>,
    digest: Option<String>,
}

/// It leaves out the fields that do not apply.
impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { path, kind, executable, mode, target, lines, digest } = self;
        let present =
            [*executable, mode.is_some(), target.is_some(), lines.is_some(), digest.is_some()];
        let count = 2 + present.iter().filter(|is_present| **is_present).count();
        let mut fields = serializer.serialize_struct("Shown", count)?;
        fields.serialize_field("path", path)?;
        fields.serialize_field("kind", kind)?;
        if *executable {
            fields.serialize_field("executable", executable)?;
        }
        if mode.is_some() {
            fields.serialize_field("mode", mode)?;
        }
        if target.is_some() {
            fields.serialize_field("target", target)?;
        }
        if lines.is_some() {
            fields.serialize_field("lines", lines)?;
        }
        if digest.is_some() {
            fields.serialize_field("digest", digest)?;
        }
        fields.end()
    }
}

impl Scenario {
    #[track_caller]
    pub fn tree_without(&self, path: &Path, globs: &[String]) -> Result<Tree, Error> {
        Globs::new(globs).and_then(|globs| Tree::read(&self.dir().join(path), &globs)).at(caller())
    }
}

impl Tree {
    fn read(root: &Path, globs: &Globs) -> Result<Self, Error> {
        // The walk would find a file to be an empty folder.
        root.read_dir().map_err(|it| cannot("list", root, it).note("nearby", nearby(root)))?;
        let found = walk(root, MAX_ENTRIES, &|path, is_folder| globs.leave_out(path, is_folder));
        let found = found.map_err(|it| it.note("help", TOO_LARGE))?;
        let sizes = found.iter().filter(|(_, it)| it.is_file()).map(|(_, it)| it.len());
        if sizes.fold(0, u64::saturating_add) > MAX_READ {
            let message = format!("the files in {} have more than 64 MiB", root.display());
            return Err(Error::refused(message).note("help", TOO_LARGE));
        }
        let mut entries = VecMap::new();
        for (path, metadata) in found {
            let full = root.join(&path);
            let entry =
                Entry::read(&full, &metadata).map_err(|error| cannot("read", &full, error))?;
            entries.insert(path, entry);
        }
        Ok(Self(Arc::new(entries)))
    }

    /// The path of each entry, from the top of the tree, in order.
    pub fn paths(&self) -> Vec<&Path> {
        self.0.keys().map(PathBuf::as_path).collect()
    }

    /// Sorted by how they read, since a real name may vary.
    fn shown(&self) -> Vec<Shown> {
        let mut all: Vec<_> = self.0.iter().map(|(path, entry)| entry.shown(path)).collect();
        sort::by(&mut all, &|a, b| Path::new(&a.path).cmp(Path::new(&b.path)).then(a.cmp(b)));
        all
    }
}

impl Entry {
    fn read(path: &Path, metadata: &Metadata) -> io::Result<Self> {
        let kind = match metadata.file_type() {
            kind if kind.is_dir() => Kind::Folder,
            kind if kind.is_symlink() => Kind::Link(path.read_link()?.into()),
            kind if kind.is_file() => Kind::File(read_bytes(path)?),
            kind if kind.is_socket() => Kind::Special("socket"),
            kind if kind.is_fifo() => Kind::Special("fifo"),
            _ => Kind::Special("device"),
        };
        Ok(Self { kind, mode: (!metadata.is_symlink()).then(|| metadata.mode() & 0o7777) })
    }

    pub(super) fn shown(&self, path: &Path) -> Shown {
        let executable =
            matches!(self.kind, Kind::File(_)) && self.mode.is_some_and(|it| it & 0o100 != 0);
        let has_x = executable || matches!(self.kind, Kind::Folder | Kind::Special("socket"));
        let mode = self.mode.filter(|mode| *mode != if has_x { 0o755 } else { 0o644 });
        let mode = mode.map(|mode| format!("{mode:03o}"));
        let shown = Shown { path: name(path.as_os_str()), executable, mode, ..Shown::default() };
        match &self.kind {
            Kind::Folder => Shown { kind: "folder", ..shown },
            Kind::Link(target) => Shown { kind: "link", target: Some(name(target)), ..shown },
            Kind::Special(kind) => Shown { kind, ..shown },
            Kind::File(contents) => {
                let shown = Shown { kind: "file", ..shown };
                if let Some(small) = self.text().filter(|it| it.len() <= MAX_SHOWN) {
                    return Shown { lines: Some(lines(&small)), ..shown };
                }
                let hash = files::sha256(&Scenario::normalize_for_digest(contents)[..]);
                Shown {
                    digest: Some(format!("{DIGEST}{:.16}]", hash.unwrap_or_default())),
                    ..shown
                }
            }
        }
    }

    /// The contents of a text file, with their placeholders.
    pub(super) fn text(&self) -> Option<String> {
        self.real_text().map(Scenario::normalize_current)
    }

    pub(super) fn real_text(&self) -> Option<&str> {
        let Kind::File(contents) = &self.kind else { return None };
        str::from_utf8(contents).ok().filter(|text| !text.contains('\0'))
    }
}

fn name(name: &OsStr) -> String {
    text::escaped_line(&Scenario::normalize_current(&text::lossless(name)))
}

pub(super) fn lines(contents: &str) -> Vec<String> {
    text::escaped(&text::whole_lines(contents.as_bytes(), false)).lines().map(Into::into).collect()
}

impl Shown {
    /// Its name, and all about it but its lines.
    pub(super) fn heading(&self) -> String {
        let Self { path, kind, executable, mode, target, lines, digest } = self;
        let path = without_marks(path);
        if let Some(target) = target {
            return format!("{path} -> {}", text::with_visible_end(target));
        }
        let mode = mode.as_ref().map(|mode| format!("mode {mode}"));
        let remarks = [
            Some(*kind).filter(|kind| !["file", "folder"].contains(kind)),
            executable.then_some("executable"),
            mode.as_deref(),
            lines.as_ref().is_some_and(Vec::is_empty).then_some("empty"),
            digest.as_deref(),
        ];
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let path = if *kind == "folder" { path + "/" } else { path };
        if remarks.is_empty() {
            text::with_visible_end(&path)
        } else {
            format!("{path} ({remarks})")
        }
    }

    pub(super) fn contents(&self) -> Vec<String> {
        let lines = self.lines.as_deref().unwrap_or_default();
        lines.iter().map(|line| indented('|', line)).collect()
    }
}

/// A path, with what would read as an arrow, a remark or an indented line spelled out.
fn without_marks(path: &str) -> String {
    let is_mark = |(at, mark): &(usize, &str)| match *mark {
        " " | "\t" => *at == 0,
        ">" => path[..*at].ends_with(" -"),
        _ => path[..*at].ends_with(' ') && REMARKS.iter().any(|it| path[at + 1..].starts_with(it)),
    };
    let is_lookalike =
        |part: &str| ["u{9}", "u{20}", "u{3e}", "u{28}"].iter().any(|it| part.starts_with(it));
    let (mut shown, mut done) = (String::new(), 0);
    for (at, mark) in path.match_indices(['\t', ' ', '>', '(']).filter(is_mark) {
        text::push_doubled(&mut shown, &path[done..at], &is_lookalike);
        text::double_last_backslashes(&mut shown);
        shown.extend(mark.escape_unicode());
        done = at + 1;
    }
    text::push_doubled(&mut shown, &path[done..], &is_lookalike);
    shown
}

/// A line of a file.
pub(super) fn indented(mark: char, line: &str) -> String {
    if line.is_empty() {
        format!("  {mark}")
    } else {
        format!("  {mark} {}", text::with_visible_end(line))
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return writeln!(f, "(no files)");
        }
        for entry in self.shown() {
            writeln!(f, "{}", entry.heading())?;
            for line in entry.contents() {
                writeln!(f, "{line}")?;
            }
        }
        Ok(())
    }
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.shown().serialize(serializer)
    }
}

debug!(Tree, |it| "{}", it);
