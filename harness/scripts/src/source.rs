//! A text file, read as if it had no BOM and only line feeds, and changed without disturbing either.

use std::ops::Range;
use std::path::{Path, PathBuf};

use harness_base::{Error, Result, secret, sort};
use harness_core::scenario::files::read_bytes;

const BOM: char = '\u{feff}';

pub(crate) struct Source {
    pub(crate) path: PathBuf,
    /// The path as reports show it.
    pub(crate) name: String,
    saved: String,
    /// The bytes of its BOM, if that is not in the text.
    bom: usize,
    pub(crate) text: String,
    edits: Vec<(Range<usize>, String)>,
}

impl Source {
    /// `root` is the folder from which reports name it.
    pub(crate) fn read(path: &Path, root: &Path) -> Result<Self, Error> {
        let name = shown(path, root);
        let saved = String::from_utf8(read(path, root)?).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
            Error::unproven("this file is not UTF-8; save it in that encoding")
                .at_place(format!("{name}:{line}"))
        })?;
        let (bom, text) =
            (saved.len() - without_bom(&saved).len(), with_line_feeds(without_bom(&saved)));
        Ok(Self { path: path.into(), name, saved, bom, text, edits: Vec::new() })
    }

    /// Has any BOM count as text.
    pub(crate) fn keep_bom(&mut self) {
        self.text.insert_str(0, &self.saved[..std::mem::take(&mut self.bom)]);
    }

    pub(crate) fn is_toml(&self) -> bool {
        self.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"))
    }

    /// Its namesake with this extension. A broken link counts, so that it cannot turn a check off.
    pub(crate) fn beside(&self, extension: &str) -> Option<PathBuf> {
        Some(self.path.with_extension(extension)).filter(|it| it.symlink_metadata().is_ok())
    }

    /// The number of the line that has this byte of the text.
    pub(crate) fn line_at(&self, offset: usize) -> u32 {
        let before = &self.text.as_bytes()[..offset.min(self.text.len())];
        1 + before.iter().filter(|&&byte| byte == b'\n').count() as u32
    }

    pub(crate) fn place(&self, line: u32) -> String {
        format!("{}:{line}", self.name)
    }

    pub(crate) fn mistake(&self, line: u32, message: &str) -> Error {
        Error::unproven(message).at_place(self.place(line))
    }

    /// Notes a change of the text, for [`save`](Self::save). The lines that stay at either end are not touched.
    pub(crate) fn replace(&mut self, mut range: Range<usize>, new: String) {
        let (mut old, mut new) = (&self.text[range.clone()], new.as_str());
        while let Some(line) =
            old.split_inclusive('\n').next().filter(|it| it.ends_with('\n') && new.starts_with(it))
        {
            (old, new, range.start) =
                (&old[line.len()..], &new[line.len()..], range.start + line.len());
        }
        while let Some(line) = old
            .split_inclusive('\n')
            .next_back()
            .filter(|it| new.split_inclusive('\n').next_back() == Some(it))
        {
            (old, new, range.end) = (
                &old[..old.len() - line.len()],
                &new[..new.len() - line.len()],
                range.end - line.len(),
            );
        }
        self.edits.push((range, new.into()));
    }

    /// Makes sure that a new line can begin at `offset`, which may be the end of a file with no last line feed.
    pub(crate) fn end_last_line(&mut self, offset: usize) {
        let is_replaced = self.edits.iter().any(|(range, _)| range.end == offset);
        if !self.text[..offset].ends_with('\n') && !is_replaced {
            self.edits.push((offset..offset, "\n".into()));
        }
    }

    pub(crate) fn has_bom(&self) -> bool {
        self.bom > 0
    }

    /// Writes the changes. New lines get the first line's ending.
    pub(crate) fn save(mut self) -> Result<(), Error> {
        if self.edits.is_empty() {
            return Ok(());
        }
        sort::by(&mut self.edits, &|a, b| (a.0.start, a.0.end).cmp(&(b.0.start, b.0.end)));
        let ending = match self.saved.split_once('\n') {
            Some((first, _)) if first.ends_with('\r') => "\r\n",
            None if self.saved.contains('\r') => "\r",
            _ => "\n",
        };
        let (mut updated, mut done) = (String::new(), 0);
        for (range, new) in &self.edits {
            updated += &self.saved[done..self.saved_offset(range.start)];
            // A later step may have shown that something in it is a secret.
            updated += &secret::hide(new).replace('\n', ending);
            done = self.saved_offset(range.end);
        }
        updated += &self.saved[done..];
        if !std::fs::read(&self.path).is_ok_and(|now| now == self.saved.as_bytes()) {
            let message = format!("cannot update {}: it has changed while the test ran", self.name);
            return Err(Error::unproven(message));
        }
        write(&self.path, updated.as_bytes())
    }

    /// Where a byte of the text is in the file.
    fn saved_offset(&self, offset: usize) -> usize {
        let mut at = offset + self.bom;
        for (pair, _) in self.saved.match_indices("\r\n") {
            if pair >= at {
                break;
            }
            at += 1;
        }
        at
    }
}

pub(crate) fn shown(path: &Path, root: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).display().to_string()
}

pub(crate) fn read(path: &Path, root: &Path) -> Result<Vec<u8>, Error> {
    read_bytes(path)
        .map_err(|error| Error::unproven(format!("cannot read {}: {error}", shown(path, root))))
}

pub(crate) fn write(path: &Path, contents: &[u8]) -> Result<(), Error> {
    std::fs::write(path, contents)
        .map_err(|error| Error::unproven(format!("cannot update {}: {error}", path.display())))
}

pub(crate) fn without_bom(text: &str) -> &str {
    text.strip_prefix(BOM).unwrap_or(text)
}

pub(crate) fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
