//! Makes folders and links in a test's folders, dates what is there, and removes it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use harness_base::removal::{self, Mounts};
use harness_base::scratch::inside::{self, LEADS_OUT};
use harness_base::{Caller, Error, Result, caller};

use super::nearby;
use super::place::cannot_write;
use crate::scenario::Scenario;

impl Scenario {
    #[track_caller]
    pub fn mkdir(&self, path: &Path) -> Result<PathBuf, Error> {
        self.arrange("make the folder", path, caller(), &|path| {
            let real = self.make_own_folder(path)?;
            Ok(if path.exists() { path.components().collect() } else { real })
        })
    }

    #[track_caller]
    pub fn symlink(&self, target: &Path, path: &Path) -> Result<PathBuf, Error> {
        self.arrange("make the link", path, caller(), &|path| {
            let place = self.place(&self.below_own_folder(path)?)?;
            match place.found()? {
                Some(old) if old.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
                Some(_) => place.remove()?,
                None => {}
            }
            place.link_to(target)?;
            // Giving the link itself would give away what it leads to.
            self.give_file(place.path.parent().unwrap_or(self.dir()))?;
            Ok(if path.is_symlink() { path.into() } else { place.path })
        })
    }

    #[track_caller]
    pub fn remove(&self, path: &Path) -> Result<(), Error> {
        let removed = self.arrange("remove", path, caller(), &|path| {
            let real = self.below_own_folder(path)?;
            // First, since a place makes its missing folders.
            real.symlink_metadata()?;
            self.place(&real)?.found()?;
            let obstacles = removal::remove(&real, Mounts::Leave);
            if let Some((mount, _)) = obstacles.mounts.first() {
                let why = format!("{} is a mount, whose files may be anyone's", mount.display());
                return Err(io::Error::new(LEADS_OUT, why));
            } else if let Some((stuck, error)) = obstacles.stuck {
                return Err(io::Error::other(format!("{}: {error}", stuck.display())));
            }
            Ok(real)
        });
        removed.map(drop)
    }

    #[track_caller]
    pub fn set_modified(&self, path: &Path, time: SystemTime) -> Result<(), Error> {
        let dated = self.arrange("set the time of", path, caller(), &|path| {
            let real = inside::resolve(path)?;
            if !self.scratch().private().iter().any(|ours| real.starts_with(ours)) {
                return Err(outside(&real));
            } else if self.reaches_out(&real.symlink_metadata()?) {
                let why = "it is a device, or has another name outside the test's own folders";
                return Err(io::Error::new(LEADS_OUT, why));
            }
            let place = self.place(&real)?;
            place.found()?;
            self.calendar().get().inspect(|calendar| _ = calendar.file_date(time, true));
            place.set_modified(time).map(|()| real)
        });
        dated.map(drop)
    }

    /// Has `change` act on the full path, and words its failure.
    fn arrange(
        &self,
        verb: &str,
        path: &Path,
        caller: Caller,
        change: &dyn Fn(&Path) -> io::Result<PathBuf>,
    ) -> Result<PathBuf, Error> {
        let path = self.dir().join(path);
        self.note_action();
        change(&path).map_err(|error| {
            let is_missing = error.kind() == io::ErrorKind::NotFound;
            let nearby = if is_missing { nearby(&path) } else { String::new() };
            cannot_write(verb, &path, error).note("nearby", nearby).at(caller)
        })
    }

    /// `path` with each link resolved but its last name. It must be in one of the subject's folders.
    fn below_own_folder(&self, path: &Path) -> io::Result<PathBuf> {
        let real = match path.parent().zip(path.file_name()) {
            Some((parent, name)) => inside::resolve(parent)?.join(name),
            None => inside::resolve(path)?,
        };
        match self.scratch().private().iter().find(|ours| real.starts_with(ours)) {
            Some(ours) if *ours == real => {
                Err(io::Error::new(LEADS_OUT, "the test needs that folder until it ends"))
            }
            Some(_) => Ok(real),
            None => Err(outside(&real)),
        }
    }
}

fn outside(real: &Path) -> io::Error {
    io::Error::new(LEADS_OUT, format!("{} is not inside the test's own folders", real.display()))
}
