//! A bounded copy of what a failed test wrote, which prefers what is likeliest to explain it.
//!
//! Each folder shares its part of the allowance among its subfolders, so a tree of thousands of
//! files cannot crowd out a small one beside it. Within a folder, logs and the newest files come
//! first. Links are copied as links, mounts are not entered, and only regular files are opened.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ffi::OsStr;
use std::fmt::Display;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use harness_sys as sys;
use nix::fcntl::AT_FDCWD;

use crate::{Scratch, files, secret, sort, text};

const MAX_ENTRIES: usize = 1000;
const MAX_FILE: u64 = 4 << 20;
const MAX_TOTAL: u64 = 32 << 20;
const MAX_DEPTH: usize = 32;
/// How many entries of one folder are considered, and of all.
const MAX_LISTED: usize = 20_000;
const MAX_CONSIDERED: usize = 200_000;
/// How much sooner a log's turn comes.
const LOG_BONUS: u64 = 16;

struct Selection<'a> {
    root: &'a Path,
    /// The mount that the root ought to be on.
    mount: u64,
    /// What may yet be chosen, cheapest first, by its path below the root.
    waiting: BinaryHeap<Reverse<(u64, PathBuf)>>,
    considered: usize,
    /// The files and links, each with its size.
    files: Vec<(u64, PathBuf)>,
    folders: Vec<PathBuf>,
    omitted: Vec<String>,
}

/// Copies `work`, `home` and `tmp` into `to`, and lists what did not fit.
pub(super) fn copy(scratch: &Scratch, to: &Path) -> io::Result<()> {
    let root = scratch.root();
    let mount = sys::mount_of(AT_FDCWD, root.parent().unwrap_or(root))?;
    let (waiting, files, folders, omitted) = Default::default();
    let mut selection = Selection { root, mount, waiting, considered: 0, files, folders, omitted };
    if !root.is_symlink() {
        selection.choose();
    }
    selection.write(to);
    if selection.omitted.is_empty() {
        return Ok(());
    }
    let list = selection.omitted.join("\n") + "\n";
    files::write_private(&to.join("work-omitted.txt"), secret::hide(&list).as_bytes())
}

impl Selection<'_> {
    fn choose(&mut self) {
        for &(cost, name) in &[(1, "work"), (2, "home"), (2, "tmp")] {
            if self.root.join(name).symlink_metadata().is_ok() {
                self.waiting.push(Reverse((cost * LOG_BONUS, name.into())));
            }
        }
        while self.files.len() + self.folders.len() < MAX_ENTRIES
            && let Some(Reverse((cost, path))) = self.waiting.pop()
        {
            if let Err(error) = self.take(&path, cost) {
                self.omit(&path, error);
            }
        }
        let mut folders = Vec::new();
        for Reverse((_, path)) in std::mem::take(&mut self.waiting).as_slice() {
            folders.push(path.parent().unwrap_or(path).to_owned());
        }
        sort::ascending(&mut folders);
        for same in folders.chunk_by(|a, b| a == b) {
            self.omit(&same[0], format!("{} more, past the limit on entries", same.len()));
        }
    }

    fn take(&mut self, path: &Path, cost: u64) -> io::Result<()> {
        let from = self.root.join(path);
        if sys::mount_of(AT_FDCWD, &from)? != self.mount {
            return Err(io::Error::other("a mount"));
        }
        let metadata = from.symlink_metadata()?;
        if metadata.is_file() || metadata.is_symlink() {
            self.files.push((metadata.len(), path.into()));
            return Ok(());
        } else if !metadata.is_dir() {
            return Err(io::Error::other("not a regular file"));
        } else if path.components().count() > MAX_DEPTH || self.considered >= MAX_CONSIDERED {
            return Err(io::Error::other("past the limit on depth or entries"));
        }
        let (mut folders, mut files) = (Vec::new(), Vec::new());
        for entry in fs::read_dir(from)? {
            let Ok(entry) = entry else { continue };
            if folders.len() + files.len() == MAX_LISTED {
                break;
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(path.join(entry.file_name()));
            } else {
                let modified = entry.metadata().and_then(|file| file.modified()).ok();
                files.push((modified, path.join(entry.file_name())));
            }
        }
        self.considered += folders.len() + files.len();
        if path.components().count() > 1
            || path == Path::new("work")
            || folders.len() + files.len() > 0
        {
            self.folders.push(path.into());
        }
        sort::by(&mut files, &|a, b| b.0.cmp(&a.0));
        for (index, (_, file)) in files.iter().enumerate() {
            self.offer(file, cost.saturating_mul(index as u64 + 1));
        }
        for folder in &folders {
            self.offer(folder, cost.saturating_mul(folders.len() as u64 + 1));
        }
        Ok(())
    }

    fn offer(&mut self, path: &Path, cost: u64) {
        let bonus = if path.file_name().is_some_and(is_log) { LOG_BONUS } else { 1 };
        self.waiting.push(Reverse(((cost / bonus).max(1), path.into())));
    }

    /// The smallest files go first, and the rest share what is left equally.
    fn write(&mut self, to: &Path) {
        let place = |path: &Path| {
            to.join(OsStr::from_bytes(&secret::hide_bytes(path.as_os_str().as_bytes())))
        };
        for folder in &self.folders {
            let _ = files::create_private_dir(&place(folder));
        }
        let (mut files, mut left) = (std::mem::take(&mut self.files), MAX_TOTAL);
        sort::ascending(&mut files);
        for (index, (size, path)) in files.iter().enumerate() {
            let kept = MAX_FILE.min(left / (files.len() - index) as u64).min(*size);
            left -= kept;
            match copy_end(&self.root.join(path), &place(path), size - kept, kept) {
                Ok(()) if kept == *size => {}
                Ok(()) => self.omit(path, format!("only the last {kept} of {size} bytes")),
                Err(error) => self.omit(path, error),
            }
        }
    }

    fn omit(&mut self, path: &Path, why: impl Display) {
        self.omitted.push(format!("{}: {why}", text::printable(&text::lossless(path.as_os_str()))));
    }
}

fn is_log(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    name.split(|c: char| !c.is_alphabetic())
        .any(|word| ["log", "logs", "logfile", "stderr", "stdout"].contains(&word))
}

/// Never replaces a file.
fn copy_end(from: &Path, to: &Path, skipped: u64, kept: u64) -> io::Result<()> {
    if to.symlink_metadata().is_ok() {
        return Ok(());
    } else if let Ok(target) = from.read_link() {
        return symlink(OsStr::from_bytes(&secret::hide_bytes(target.as_os_str().as_bytes())), to);
    }
    let contents = files::read_part(from, skipped, kept)?;
    files::write_private(to, &secret::hide_in_end(&contents, skipped > 0))
}
