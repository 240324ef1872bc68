//! How the target, and the folders above it, stand at one moment.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use harness_base::{Error, Result, VecMap, files};
use harness_sys::{self as sys, FileId};

use super::log::Sign;

const MAX_ENTRIES: usize = 50_000;
const MAX_BYTES: u64 = 256 << 20;

/// All that a change could alter. Reading alters none of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct FileEntry {
    pub(super) identity: FileId,
    pub(super) mode: u32,
    pub(super) owner: (u32, u32),
    pub(super) links: u64,
    pub(super) size: u64,
    /// The times of the last modification and of the last change, in seconds and nanoseconds.
    pub(super) times: [i64; 4],
    /// Of a regular file's contents.
    pub(super) digest: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Scan {
    /// Every folder above the target, from the root down; `None` where there is nothing.
    pub(super) parents: Vec<(PathBuf, Option<FileId>)>,
    /// The target, all below it, and all that links there lead to; empty if it is absent.
    pub(super) entries: VecMap<PathBuf, FileEntry>,
    /// What a second scan could not read, and why.
    pub(super) unreadable: VecMap<PathBuf, String>,
}

/// Something that the first scan has met, and that must be watched before the scan goes on.
#[derive(Clone, Copy)]
pub(super) enum Met {
    Parent,
    /// The topmost part of a path that does not exist, with what it means if that appears.
    Absent(Sign),
    Folder,
    File,
}

type Watch<'a> = dyn FnMut(&Path, Met) -> Result<(), Error> + 'a;

impl Scan {
    /// The scan at the start. Each thing is watched before it is read, so no change falls in between.
    pub(super) fn first(target: &Path, watch: &mut Watch<'_>) -> Result<Self, Error> {
        let mut scan = Self::default();
        let mut parents: Vec<&Path> = target.ancestors().skip(1).collect();
        parents.reverse();
        let mut absent = None;
        for parent in parents {
            let found = inspect(parent).map_err(|error| cannot_read(parent, &error))?;
            match &found {
                Some(found) if found.is_symlink() => return Err(linked(parent, target)),
                Some(found) if !found.is_dir() => {
                    return Err(Error::refused(format!("{} is not a folder", parent.display())));
                }
                Some(_) => watch(parent, Met::Parent)?,
                None => absent = absent.or(Some(parent)),
            }
            scan.parents.push((parent.into(), found.as_ref().map(FileId::of)));
        }
        match (absent, inspect(target).map_err(|error| cannot_read(target, &error))?) {
            (None, Some(found)) if found.is_symlink() => return Err(linked(target, target)),
            (None, Some(_)) => scan.entries = Self::walk(target, watch)?,
            _ => watch_absent(absent.unwrap_or(target), target, watch)?,
        }
        Ok(scan)
    }

    /// Whether `path` was a regular file in this scan, and nothing about it has changed.
    #[cfg(any(feature = "notify", test))]
    pub(super) fn has_unchanged(&self, path: &Path) -> bool {
        let now =
            path.symlink_metadata().ok().filter(Metadata::is_file).map(|it| FileEntry::of(&it));
        now.zip(self.entries.get(path))
            .is_some_and(|(now, then)| FileEntry { digest: then.digest.clone(), ..now } == *then)
    }

    fn walk(target: &Path, watch: &mut Watch<'_>) -> Result<VecMap<PathBuf, FileEntry>, Error> {
        let too_large = |limit: String| {
            Error::refused(format!("it has more than {limit}"))
                .note("help", "deny the parts of it that matter, each on its own")
        };
        let (mut pending, mut files, mut bytes) = (vec![target.to_owned()], Vec::new(), 0_u64);
        let (mut entries, mut visited) = (Vec::new(), HashSet::new());
        while let Some(path) = pending.pop() {
            if !visited.insert(path.clone()) {
                continue;
            }
            let failed = |error| cannot_read(&path, &error);
            let found = path.symlink_metadata().map_err(failed)?;
            watch(&path, if found.is_dir() { Met::Folder } else { Met::File })?;
            if found.is_dir() {
                for below in fs::read_dir(&path).map_err(failed)?.take(MAX_ENTRIES) {
                    pending.push(below.map_err(failed)?.path());
                }
            } else if found.is_file() {
                bytes = bytes.saturating_add(found.len());
                files.push(entries.len());
            } else if let Some(end) = found.is_symlink().then(|| way_out(&path, target)).flatten() {
                match end.ancestors().take_while(|it| it.symlink_metadata().is_err()).last() {
                    Some(absent) => watch_absent(absent, &end, watch)?,
                    None => pending.push(end),
                }
            }
            entries.push((path, FileEntry::of(&found)));
            if entries.len() + pending.len() > MAX_ENTRIES {
                return Err(too_large(format!("{MAX_ENTRIES} entries")));
            } else if bytes > MAX_BYTES {
                return Err(too_large(format!("{} MiB to hash", MAX_BYTES >> 20)));
            }
        }
        for index in files {
            let (path, entry) = &mut entries[index];
            entry.hash(path).map_err(|error| cannot_read(path, &error))?;
        }
        Ok(entries.into())
    }

    /// The scan at the end. It covers what this one did and one newcomer a folder, so it is bounded too.
    pub(super) fn again(&self, target: &Path) -> Self {
        let (mut after, mut entries) = (Self::default(), Vec::new());
        for (parent, was) in &self.parents {
            let now = inspect(parent).map(|found| found.as_ref().map(FileId::of));
            let now = now.unwrap_or_else(|error| {
                after.unreadable.insert(parent.clone(), error.to_string());
                *was
            });
            after.parents.push((parent.clone(), now));
        }
        let below = self.entries.keys().map(PathBuf::as_path).filter(|path| *path != target);
        for path in std::iter::once(target).chain(below) {
            if let Err(error) = self.revisit(path, &mut entries) {
                after.unreadable.insert(path.into(), error.to_string());
            }
        }
        Self { entries: entries.into(), ..after }
    }

    fn revisit(&self, path: &Path, entries: &mut Vec<(PathBuf, FileEntry)>) -> io::Result<()> {
        let Some(found) = inspect(path)? else { return Ok(()) };
        let index = entries.len();
        entries.push((path.into(), FileEntry::of(&found)));
        let Some(was) = self.entries.get(path) else { return Ok(()) };
        if found.is_file() && was.size == found.len() {
            entries[index].1.hash(path)?;
        } else if found.is_dir() {
            for below in fs::read_dir(path)? {
                let below = below?;
                if !self.entries.contains_key(&below.path()) {
                    entries.push((below.path(), FileEntry::of(&below.metadata()?)));
                    break;
                }
            }
        }
        Ok(())
    }
}

impl FileEntry {
    fn of(found: &Metadata) -> Self {
        Self {
            identity: FileId::of(found),
            mode: found.mode(),
            owner: (found.uid(), found.gid()),
            links: found.nlink(),
            size: found.len(),
            times: [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()],
            digest: None,
        }
    }

    /// It neither blocks nor reads on, even if the file has just become a pipe or is growing.
    fn hash(&mut self, path: &Path) -> io::Result<()> {
        let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW | libc::O_NOCTTY;
        let file = fs::File::options().read(true).custom_flags(flags).open(path)?;
        self.digest = Some(files::sha256(file.take(self.size))?);
        Ok(())
    }
}

/// Where a link in `target` leads, if writing there changes what the target has.
fn way_out(link: &Path, target: &Path) -> Option<PathBuf> {
    let end = link.canonicalize().or_else(|_| sys::locate(link, true).map(|it| it.path)).ok()?;
    Some(end).filter(|end| !end.starts_with(target) && sys::is_kept_by(target, link, end))
}

fn watch_absent(topmost: &Path, denied: &Path, watch: &mut Watch<'_>) -> Result<(), Error> {
    watch(topmost, Met::Absent(if topmost == denied { Sign::Changed } else { Sign::ParentCreated }))
}

/// What is at `path`, without following a link there.
pub(super) fn inspect(path: &Path) -> io::Result<Option<Metadata>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

fn cannot_read(path: &Path, error: &io::Error) -> Error {
    Error::unproven(format!("cannot read {}: {error}", path.display()))
}

fn linked(link: &Path, target: &Path) -> Error {
    let real = link.canonicalize().ok().zip(target.strip_prefix(link).ok());
    let real = real.map(|(real, rest)| real.join(rest).components().collect::<PathBuf>());
    let help = real.map_or("deny the path that it points to".into(), |real| {
        format!("deny the real path, {}", real.display())
    });
    Error::refused(format!("{} is a symbolic link", link.display())).note("help", help)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copying_a_file_leaves_it_unchanged_and_writing_does_not() {
        let folder = tempfile::tempdir().unwrap();
        let [file, copy] =
            ["file", "copy"].map(|it| folder.path().canonicalize().unwrap().join(it));
        fs::write(&file, "one").unwrap();
        let scan = Scan::first(&file, &mut |_, _| Ok(())).unwrap();

        fs::copy(&file, &copy).unwrap();
        assert!(scan.has_unchanged(&file) && !scan.has_unchanged(&copy));

        fs::write(&file, "three").unwrap();
        assert!(!scan.has_unchanged(&file));
    }
}
