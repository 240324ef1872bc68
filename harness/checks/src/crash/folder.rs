//! Makes the real folder be one state of the model. It writes only what differs from the last.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use harness_base::protocol::observe::Data;
use harness_base::protocol::observe::recording::{ABOVE, Access, Node};
use harness_base::removal::{self, Mounts};
use harness_base::{Stamp, files, secret};
use harness_sys::{self as sys, FileId};
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{Mode, SFlag, futimens, mknod};
use nix::sys::time::TimeSpec;
use walkdir::WalkDir;

use super::model::{Contents, Disk, FileKind};

pub(super) struct Folder {
    path: PathBuf,
    known: Known,
}

/// What each real file is known to hold, for as long as it has that stamp.
struct Known {
    files: HashMap<FileId, (Stamp, Contents)>,
    /// Otherwise a check could change a file unseen, through a memory map, so nothing is known.
    stamps_tell: bool,
}

/// One pass over the folder.
struct Pass<'a> {
    disk: &'a Disk<'a>,
    known: &'a mut Known,
    mount: u64,
    /// Where each folder, and each file that has several names, has been put.
    placed: HashMap<Node, PathBuf>,
    /// The real files with several names that stand for some node already.
    taken: HashSet<FileId>,
    /// Next comes the last. A folder can be too deep for recursion.
    to_do: Vec<Task>,
}

enum Task {
    /// Make the path, which is as the metadata says, be this node.
    Put(PathBuf, Node, Option<Metadata>),
    /// Give a folder its mode, now that it is filled.
    Close(PathBuf, Node),
}

impl Folder {
    pub(super) fn new(path: PathBuf) -> Self {
        let sample = tempfile::tempfile_in(path.parent().unwrap_or(&path));
        let stamps_tell = sample.and_then(|it| sys::stores_change_times(&it)).unwrap_or(false);
        Self { path, known: Known { files: HashMap::new(), stamps_tell } }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    fn above(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(super) fn put(&mut self, disk: &Disk<'_>) -> io::Result<()> {
        if self.above().canonicalize()? != self.above() {
            return Err(io::Error::other("a folder above it has become a link"));
        }
        let Some(&(_, top)) = disk.entries(ABOVE).first() else { return remove(&self.path) };
        let (mount, (placed, taken)) = (sys::mount_of(AT_FDCWD, self.above())?, Default::default());
        let to_do = vec![Task::Put(self.path.clone(), top, self.path.symlink_metadata().ok())];
        let mut pass = Pass { disk, known: &mut self.known, mount, placed, taken, to_do };
        while let Some(task) = pass.to_do.pop() {
            match task {
                Task::Put(path, node, found) => pass.put(&path, node, found)?,
                Task::Close(path, node) => {
                    set_access(&path, &path.symlink_metadata()?, disk.access(node))?;
                }
            }
        }
        Ok(())
    }

    /// A path at which the folder is not as `disk` has it.
    pub(super) fn first_difference(&mut self, disk: &Disk<'_>) -> io::Result<Option<PathBuf>> {
        let mut expected = disk.paths(self.above()).into_iter();
        let walk =
            WalkDir::new(&self.path).follow_root_links(false).sort_by_file_name().into_iter();
        for entry in walk.take_while(|_| self.path.symlink_metadata().is_ok()) {
            let entry = entry?;
            let (path, file) = (entry.path(), entry.metadata()?);
            let node = match expected.next() {
                Some((wanted, node)) if wanted == path => node,
                other => return Ok(other.map(|it| it.0).into_iter().chain([path.into()]).min()),
            };
            let contents = disk.contents(node);
            let is_same = match disk.kind(node) {
                _ if disk.access(node).mode != file.mode() => false,
                FileKind::File if self.known.holds(&file).is_some_and(|it| it.is(contents)) => true,
                FileKind::File => {
                    file.size() == contents.length() as u64
                        && contents.equals(&Data::read(&File::open(path)?)?)
                }
                FileKind::Link => fs::read_link(path)?.as_os_str().as_bytes() == contents.to_vec(),
                _ => true,
            };
            if !is_same {
                return Ok(Some(path.into()));
            } else if file.is_file() {
                self.known.remember(&file, contents);
            }
        }
        Ok(expected.next().map(|(path, _)| path))
    }
}

impl Known {
    fn holds(&self, file: &Metadata) -> Option<&Contents> {
        let (stamp, contents) = self.files.get(&FileId::of(file))?;
        (*stamp == Stamp::of_metadata(file)
            && contents.modified == (file.mtime(), file.mtime_nsec()))
            .then_some(contents)
    }

    fn remember(&mut self, file: &Metadata, contents: &Contents) {
        // A write shows in the file's time only once the file system's clock has moved on from that.
        let tick = Duration::from_millis(if file.mtime_nsec() == 0 { 2000 } else { 20 });
        let age = file
            .modified()
            .map(|time| SystemTime::now().duration_since(time).unwrap_or_else(|it| it.duration()));
        match self.stamps_tell && age.is_ok_and(|age| age > tick) {
            true => {
                self.files.insert(FileId::of(file), (Stamp::of_metadata(file), contents.clone()))
            }
            false => self.files.remove(&FileId::of(file)),
        };
    }
}

fn remove(path: &Path) -> io::Result<()> {
    let obstacles = removal::remove(path, Mounts::Leave);
    let mount = obstacles.mounts.first().map(|(path, _)| format!("{} is a mount", path.display()));
    let stuck =
        obstacles.stuck.map(|(path, error)| format!("cannot remove {}: {error}", path.display()));
    mount.or(stuck).map_or(Ok(()), |why| Err(io::Error::other(why)))
}

impl Pass<'_> {
    /// Makes `path`, which is as `found` says, be `node`.
    fn put(&mut self, path: &Path, node: Node, found: Option<Metadata>) -> io::Result<()> {
        let (kind, access) = (self.disk.kind(node), self.disk.access(node));
        let is_kind = |file: &&Metadata| FileKind::of(file.mode()) == kind;
        let usable = found.as_ref().filter(is_kind);
        let clear = || if found.is_some() { remove(path) } else { Ok(()) };
        let file = match (kind, self.placed.get(&node)) {
            // It has two names, since only one half of its move has reached the disk.
            (FileKind::Folder, Some(_)) => return clear(),
            (FileKind::Folder, None) => {
                if usable.is_none() {
                    clear().and_then(|()| fs::create_dir(path))?;
                }
                self.placed.insert(node, path.into());
                self.to_do.push(Task::Close(path.into(), node));
                return self.fill(path, node, usable);
            }
            (_, Some(first)) => {
                if usable.map(FileId::of) != Some(FileId::of(&first.symlink_metadata()?)) {
                    clear().and_then(|()| fs::hard_link(first, path))?;
                }
                return Ok(());
            }
            (FileKind::File, None) => {
                match usable.map(|file| self.update(path, node, file)).transpose()?.flatten() {
                    Some(file) => file,
                    None => clear().and_then(|()| self.create(path, node))?,
                }
            }
            (FileKind::Link, None) => {
                let target = PathBuf::from(OsStr::from_bytes(&self.disk.contents(node).to_vec()));
                if usable.is_none() || fs::read_link(path)? != target {
                    clear().and_then(|()| symlink(target, path))?;
                }
                path.symlink_metadata()?
            }
            (FileKind::Other, None) => {
                clear()?;
                mknod(path, SFlag::from_bits_truncate(access.mode as _), Mode::S_IRWXU, 0)?;
                path.symlink_metadata()?
            }
        };
        if self.disk.may_have_links(node) {
            self.placed.insert(node, path.into());
        }
        if set_access(path, &file, access)? && kind == FileKind::File {
            self.known.remember(&path.symlink_metadata()?, self.disk.contents(node));
        }
        Ok(())
    }

    fn fill(&mut self, path: &Path, folder: Node, found: Option<&Metadata>) -> io::Result<()> {
        if sys::mount_of(AT_FDCWD, path)? != self.mount {
            return Err(io::Error::other(format!("{} is a mount", path.display())));
        } else if found.is_some_and(|it| it.mode() & 0o700 != 0o700) {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
        }
        let wanted = self.disk.entries(folder);
        let mut there = vec![None; wanted.len()];
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let name = entry.file_name();
            match wanted.binary_search_by(|(known, _)| known.cmp(&name.as_os_str())) {
                Ok(index) => there[index] = Some(entry.metadata()?),
                Err(_) => remove(&entry.path())?,
            }
        }
        for ((name, node), found) in wanted.into_iter().zip(there).rev() {
            self.to_do.push(Task::Put(path.join(name), node, found));
        }
        Ok(())
    }

    /// Brings a file up to date where it lies. `None` if that cannot be done.
    fn update(&mut self, path: &Path, node: Node, file: &Metadata) -> io::Result<Option<Metadata>> {
        let (wanted, Some(present)) = (self.disk.contents(node), self.known.holds(file)) else {
            return Ok(None);
        };
        let is_linked = file.nlink() > 1;
        let has_access =
            self.disk.access(node) == Access { mode: file.mode(), owner: (file.uid(), file.gid()) };
        if present.is(wanted) && present.modified == wanted.modified && has_access {
            return Ok((!is_linked || self.taken.insert(FileId::of(file))).then(|| file.clone()));
        } else if is_linked || file.mode() & 0o200 == 0 || !present.has_base_of(wanted) {
            // Its other name may be outside the folder, and is not ours to change.
            return Ok(None);
        }
        let pages = wanted.pages_unlike(present);
        self.write(&File::options().write(true).open(path)?, wanted, pages).map(Some)
    }

    fn create(&mut self, path: &Path, node: Node) -> io::Result<Metadata> {
        let (file, contents) = (File::create_new(path)?, self.disk.contents(node));
        for (offset, bytes) in contents.base().parts {
            file.write_all_at(&bytes, offset)?;
        }
        self.write(&file, contents, contents.changed_pages())
    }

    fn write(
        &mut self,
        file: &File,
        contents: &Contents,
        pages: Vec<usize>,
    ) -> io::Result<Metadata> {
        file.set_len(contents.length() as u64)?;
        for (offset, bytes) in pages.into_iter().map(|index| contents.used_part(index)) {
            file.write_all_at(&bytes, offset)?;
        }
        futimens(
            file,
            &TimeSpec::UTIME_OMIT,
            &TimeSpec::new(contents.modified.0, contents.modified.1),
        )?;
        let written = file.metadata()?;
        self.known.remember(&written, contents);
        Ok(written)
    }
}

/// Whether anything had to be changed.
fn set_access(path: &Path, file: &Metadata, Access { mode, owner }: Access) -> io::Result<bool> {
    let is_given = (file.uid(), file.gid()) != owner;
    if is_given {
        lchown(path, Some(owner.0), Some(owner.1))?;
    }
    let is_changed = !file.is_symlink() && (is_given || file.mode() != mode);
    if is_changed {
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    Ok(is_changed)
}

/// Writes a copy of `disk` into the new folder `to`, for the user to look at.
pub(super) fn keep(disk: &Disk<'_>, to: &Path) -> io::Result<()> {
    files::create_private_dir(to)?;
    for (path, node) in disk.paths(Path::new("")) {
        let path = to.join(OsStr::from_bytes(&secret::hide_bytes(path.as_os_str().as_bytes())));
        let contents = disk.contents(node);
        match disk.kind(node) {
            FileKind::Folder => fs::create_dir(path)?,
            FileKind::Link => {
                symlink(OsStr::from_bytes(&secret::hide_bytes(&contents.to_vec())), path)?
            }
            FileKind::File => {
                keep_file(contents, &path)?;
                fs::set_permissions(path, Permissions::from_mode(disk.access(node).mode & 0o777))?;
            }
            FileKind::Other => {}
        }
    }
    Ok(())
}

fn keep_file(contents: &Contents, path: &Path) -> io::Result<()> {
    // Hiding a secret can change the length, and so move all that comes after it.
    let (file, mut moved) = (File::create_new(path)?, 0);
    for (offset, bytes) in contents.stretches() {
        let shown = secret::hide_bytes(&bytes);
        file.write_all_at(&shown, offset.saturating_add_signed(moved))?;
        moved += shown.len() as i64 - bytes.len() as i64;
    }
    file.set_len((contents.length() as u64).saturating_add_signed(moved))
}
