//! Copies checked-in files into a test's folders.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use harness_base::scratch::inside;
use harness_base::{At, Error, Result, caller, file_clock, files, sort};
use harness_sys::FileId;
use nix::fcntl::OFlag;

use super::place::cannot_write;
use super::walk::walk;
use super::{cannot, nearby};
use crate::scenario::Scenario;

const MAX_ENTRIES: usize = 100_000;

/// One call of [`Scenario::copy`].
struct Copying<'a> {
    scenario: &'a Scenario,
    /// The mode that git has given a plain file, if the source is in the checkout.
    checkout_mode: Option<u32>,
    /// The folders that it has made, each with its source.
    folders: Vec<(PathBuf, Metadata)>,
    /// The files that have taken another's place, each after its source's time.
    rewritten: Vec<(SystemTime, PathBuf)>,
}

impl Scenario {
    #[track_caller]
    pub fn copy(&self, from: &Path, to: &Path) -> Result<PathBuf, Error> {
        self.copy_without(&self.package_dir().join(from), &self.dir().join(to), &|_, _| false)
            .at(caller())
    }

    /// Both paths are absolute. `is_left_out` is given a path from `from`, and whether it is a folder.
    pub fn copy_without(
        &self,
        from: &Path,
        to: &Path,
        is_left_out: &dyn Fn(&Path, bool) -> bool,
    ) -> Result<PathBuf, Error> {
        let mut to = to.to_owned();
        self.note_action();
        let failed = |from: &Path, to: &Path, error| {
            cannot_write("copy", from, error).note("to", to.display().to_string())
        };
        let top =
            from.metadata().map_err(|it| cannot("copy", from, it).note("nearby", nearby(from)))?;
        let mut entries = Vec::new();
        if top.is_dir() {
            entries = walk(from, MAX_ENTRIES, is_left_out)?;
        } else if to.is_dir() || to.as_os_str().as_encoded_bytes().ends_with(b"/") {
            to.extend(from.file_name());
        }
        let mut copying = Copying {
            scenario: self,
            checkout_mode: self.checkout_mode(from),
            folders: Vec::new(),
            rewritten: Vec::new(),
        };
        let real = copying.begin(from, top, &to).map_err(|error| failed(from, &to, error))?;
        for (path, source) in entries {
            let (from, to) = (from.join(&path), real.join(path));
            copying.entry(&from, source, &to).map_err(|error| failed(&from, &to, error))?;
        }
        let finished = copying.finish().and_then(|()| self.give_file(&real));
        finished.map_err(|error| failed(from, &to, error))?;
        Ok(if to.exists() { to.components().collect() } else { real })
    }

    fn checkout_mode(&self, source: &Path) -> Option<u32> {
        let checkout = self.shared.test.workspace().unwrap_or_else(|| self.package_dir());
        let is_checked_in = source.starts_with(checkout) && self.scratch().top_of(source).is_none();
        let manifest = self.package_dir().join("Cargo.toml").metadata().ok();
        manifest.filter(|_| is_checked_in).map(|manifest| manifest.mode() & 0o666)
    }
}

impl Copying<'_> {
    /// Copies the file or makes the folder at the top, and returns its real path.
    fn begin(&mut self, from: &Path, source: Metadata, to: &Path) -> io::Result<PathBuf> {
        if !source.is_dir() {
            return self.entry(from, source, to);
        }
        let real = inside::resolve(to)?;
        self.folder(source, &real).map(|()| real)
    }

    /// A folder that is there already, such as `dir()`, keeps its mode.
    fn folder(&mut self, source: Metadata, real: &Path) -> io::Result<()> {
        if !real.exists() {
            self.folders.push((real.into(), source));
        }
        self.scenario.open_own_folder(real).map(drop)
    }

    /// Returns the real path of the copy.
    fn entry(&mut self, from: &Path, source: Metadata, to: &Path) -> io::Result<PathBuf> {
        if !(source.is_file() || source.is_dir() || source.is_symlink()) {
            return Err(io::Error::other("it is not a file, a folder or a link"));
        }
        let place = self.scenario.place(to)?;
        if let Some(old) = place.found()?.filter(|old| !(old.is_dir() && source.is_dir())) {
            if [&from.symlink_metadata()?, &source].map(FileId::of).contains(&FileId::of(&old)) {
                return Err(io::Error::other("both are the same file"));
            }
            place.remove()?;
            if source.is_file() {
                self.rewritten.push((source.modified()?, place.path.clone()));
            }
        }
        if source.is_dir() {
            return self.folder(source, &place.path).map(|()| place.path);
        } else if source.is_symlink() {
            place.link_to(&from.read_link()?)?;
        } else {
            let mut original = File::open(from)?;
            let mut copy = place.open(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL, 0o600)?;
            io::copy(&mut original, &mut copy)?;
            copy.set_permissions(self.permissions(&source))?;
            drop(copy);
            if source.mode() & 0o111 != 0 {
                files::await_executable(&place.path);
            }
        }
        place.set_modified(source.modified()?).map(|()| place.path)
    }

    /// Those of `source`, less what the umask of whoever checked it out has done to them.
    fn permissions(&self, source: &Metadata) -> Permissions {
        let mode = source.mode() & 0o777;
        match self.checkout_mode {
            Some(plain) if mode == plain => Permissions::from_mode(0o644),
            Some(plain) if mode == plain | (plain & 0o444) >> 2 => Permissions::from_mode(0o755),
            _ => source.permissions(),
        }
    }

    fn finish(mut self) -> io::Result<()> {
        self.date_rewritten()?;
        // Last, since a folder may be read-only, and each new entry changes its time.
        for (folder, source) in self.folders.iter().rev() {
            let folder = self.scenario.place(folder)?.open(OFlag::O_DIRECTORY, 0)?;
            folder.set_modified(source.modified()?)?;
            folder.set_permissions(self.permissions(source))?;
        }
        Ok(())
    }

    /// A file that replaces another is an edit, so it is newer than all before it. Among themselves,
    /// such files keep the order of their sources.
    fn date_rewritten(&mut self) -> io::Result<()> {
        if self.rewritten.is_empty() {
            return Ok(());
        }
        sort::ascending(&mut self.rewritten);
        let mut time = file_clock::let_pass(self.scenario.scratch().root(), SystemTime::now())?;
        for of_one_age in self.rewritten.chunk_by(|a, b| a.0 == b.0) {
            time += Duration::from_micros(1);
            for (_, path) in of_one_age {
                self.scenario.place(path)?.set_modified(time)?;
            }
        }
        file_clock::let_pass(self.scenario.scratch().root(), time).map(drop)
    }
}
