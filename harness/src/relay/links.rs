//! Where fake executables live, and how each comes to be the test binary.
//!
//! A fake is a hard link: a symbolic one would lose its name when resolved, and a fresh copy costs
//! time and can meet `ETXTBSY`. Across file systems the hard link is made in an annex beside the
//! test binary, which is named and laid out as a scratch folder is. Copying is the last resort.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};

use crate::scenarios::Scenario;
use crate::scratch::Scratch;
use crate::{files, sys};

const ON_PATH: &str = "bin";
const OFF_PATH: &str = "fakes";

/// How launchers find a fake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// By name, first on `PATH`. There can be one of each name.
    OnPath,
    /// By its path alone, in a folder of its own.
    OffPath,
}

/// Where the body listens for relays.
pub(super) fn socket(scratch: &Scratch) -> PathBuf {
    scratch.run().join(".relay")
}

/// Whether this path below a scratch folder is that of a test binary built or unpacked there.
pub(super) fn is_test_binary(path: &Path) -> bool {
    let hash = path.file_name().and_then(|name| Some(name.to_str()?.rsplit_once('-')?.1));
    hash.is_some_and(|hash| hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
        && !path.starts_with(ON_PATH)
        && !path.starts_with(OFF_PATH)
}

/// Makes a scenario's fake executables.
#[derive(Default)]
pub(super) struct Links {
    annex: Option<Scratch>,
    copy: Option<PathBuf>,
    off_path: usize,
}

impl Links {
    /// The path for a new fake, below the scratch folder.
    pub(super) fn place(&mut self, name: &str, place: Place) -> PathBuf {
        if place == Place::OnPath {
            return Path::new(ON_PATH).join(name);
        }
        self.off_path += 1;
        Path::new(OFF_PATH).join(self.off_path.to_string()).join(name)
    }

    /// Makes the executable at `fake`, below the scratch folder, and returns its full path.
    pub(super) fn make(&mut self, scenario: &Scenario, fake: &Path) -> io::Result<PathBuf> {
        let path = scenario.scratch().root().join(fake);
        path.parent().map_or(Ok(()), files::create_private_dir)?;
        match link_self(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Err(error),
            Err(error) if self.copy.is_none() && error.kind() == io::ErrorKind::CrossesDevices => {
                self.link_in_annex(scenario, fake, &path).or_else(|_| self.copy_to(&path))?
            }
            Err(_) => self.copy_to(&path)?,
            Ok(()) => {}
        }
        Ok(path)
    }

    fn link_in_annex(&mut self, scenario: &Scenario, fake: &Path, path: &Path) -> io::Result<()> {
        let annex = match &self.annex {
            Some(annex) => annex,
            None => {
                let binary = std::env::current_exe()?;
                let root = Scratch::fresh_folder(binary.parent().unwrap_or(&binary))?;
                scenario.remove_at_end(&root);
                let annex = Scratch::at(root);
                symlink(scenario.scratch().run(), annex.run())?;
                // A launcher that resolves the link must leave the same evidence as with no annex.
                scenario.placeholders().path(annex.root(), "scratch");
                scenario.placeholders().path(&annex.bin(), "stubs");
                self.annex.insert(annex)
            }
        };
        let link = annex.root().join(fake);
        link.parent().map_or(Ok(()), files::create_private_dir)?;
        link_self(&link)?;
        symlink(link, path)
    }

    fn copy_to(&mut self, path: &Path) -> io::Result<()> {
        if self.copy.as_ref().is_some_and(|copy| fs::hard_link(copy, path).is_ok()) {
            return Ok(());
        }
        let mut copy = File::options().write(true).create_new(true).mode(0o700).open(path)?;
        io::copy(&mut File::open(sys::own_executable()?)?, &mut copy)?;
        // A child that another thread has just forked holds the file open for writing, which
        // would refuse a launch. It holds this lock for exactly as long.
        if copy.lock().is_ok() {
            drop(copy);
            File::open(path)?.lock_shared()?;
        }
        self.copy = Some(path.into());
        Ok(())
    }
}

/// Links the binary that is running, never one that has been built in its place since.
fn link_self(path: &Path) -> io::Result<()> {
    let binary = sys::own_executable()?;
    Ok(nix::unistd::linkat(AT_FDCWD, &binary, AT_FDCWD, path, AtFlags::AT_SYMLINK_FOLLOW)?)
}
