//! A test's private folder, which its warden makes and removes.

use std::fs::{DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::files;

const PREFIX: &str = "harness.";
const RANDOM: usize = 8;
/// The longest `run` folder that leaves room for a name within a socket path's 103 bytes.
const SHORT_ENOUGH: usize = 60;

#[derive(Clone, Debug)]
pub(crate) struct Scratch {
    root: PathBuf,
}

impl Scratch {
    pub(crate) fn create() -> Result<Self, Error> {
        let temp = std::env::temp_dir();
        let fault = |error| {
            Error::fault(format!("cannot make a scratch folder in {}: {error}", temp.display()))
                .note("help", "free some space there, or point TMPDIR somewhere else")
        };
        // Canonical, so that programs report the very paths that were handed to them.
        let root = temp.canonicalize().and_then(|temp| Self::fresh_folder(&temp)).map_err(fault)?;
        let scratch = Self { root };
        scratch.furnish().map_err(|error| {
            let _ = scratch.remove();
            fault(error)
        })?;
        Ok(scratch)
    }

    /// A new private folder in `parent`, named as scratch folders are.
    pub(crate) fn fresh_folder(parent: &Path) -> io::Result<PathBuf> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).rand_bytes(RANDOM).permissions(Permissions::from_mode(0o700));
        Ok(builder.tempdir_in(parent)?.keep())
    }

    pub(crate) fn at(root: PathBuf) -> Self {
        Self { root }
    }

    /// The nearest folder above `path` that is named as scratch folders are.
    pub(crate) fn around(path: &Path) -> Option<Self> {
        let is_scratch = |folder: &&Path| {
            let random = folder.file_name().and_then(|name| name.to_str()?.strip_prefix(PREFIX));
            random.is_some_and(|random| {
                random.len() == RANDOM && random.bytes().all(|byte| byte.is_ascii_alphanumeric())
            })
        };
        path.ancestors().skip(1).find(is_scratch).map(|root| Self::at(root.into()))
    }

    fn furnish(&self) -> io::Result<()> {
        let private = |folder| DirBuilder::new().mode(0o700).create(folder);
        [self.work(), self.home(), self.tmp()].into_iter().try_for_each(private)?;
        let run = self.root.join("run");
        if run.as_os_str().len() <= SHORT_ENOUGH {
            return private(run);
        }
        let short = Self::fresh_folder(&Path::new("/tmp").canonicalize()?)?;
        std::os::unix::fs::symlink(&short, run).inspect_err(|_| drop(std::fs::remove_dir(&short)))
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn work(&self) -> PathBuf {
        self.root.join("work")
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub(crate) fn tmp(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// First on `PATH`. It is made with the first stub.
    pub(crate) fn bin(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// Holds sockets, so its path is short: under a long `TMPDIR` it is a link into `/tmp`.
    pub(crate) fn run(&self) -> PathBuf {
        let run = self.root.join("run");
        run.read_link().unwrap_or(run)
    }

    pub(crate) fn remove(&self) -> io::Result<()> {
        let run = self.run();
        // The subject can rewrite the link, so only a folder of our own kind is removed through it.
        if Self::around(&run.join("socket")).is_some_and(|short| short.root == run) {
            files::remove_tree(&run)?;
        }
        // Most of them are empty, and then this is much the quickest way.
        let folders = [self.work(), self.home(), self.tmp(), self.root.join("run")];
        folders.iter().for_each(|folder| drop(std::fs::remove_dir(folder)));
        std::fs::remove_dir(&self.root).or_else(|_| files::remove_tree(&self.root))
    }
}
