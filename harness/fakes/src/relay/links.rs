//! Where fake executables live, and how each comes to be the test binary.
//!
//! A fake is a hard link: a symbolic one would lose its name when resolved, and a copy costs time.
//! Where the scratch folder cannot hold a link that runs, the fake is made in an annex, which is
//! named and laid out as a scratch folder is. Copying is the last resort, except on macOS, where a
//! fake is always a clone.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};

use crate::base::scratch::FALLBACK_TEMPS;
use crate::base::scratch::folder::{self, Lock};
use crate::base::{Scratch, files};
use crate::protocol::fake_paths::{OFF_PATH, ON_PATH, SOCKET, socket};
use crate::scenario::Scenario;
use crate::sys;

/// How launchers find a fake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Visibility {
    /// By name, first on `PATH`. There can be one of each name.
    OnPath,
    /// By its path alone, in a folder of its own.
    OffPath,
}

impl Visibility {
    /// The path for a new fake, below the side folder.
    pub(super) fn path(self, scenario: &Scenario, name: &str) -> PathBuf {
        match self {
            Self::OnPath => Path::new(ON_PATH).join(name),
            Self::OffPath => format!("{OFF_PATH}/{}/{name}", scenario.next_number("fake")).into(),
        }
    }
}

/// Lets relays find the socket that the body has just bound in the side folder.
pub(super) fn publish_socket(scratch: &Scratch) -> io::Result<()> {
    let socket = socket(scratch.side());
    if scratch.root() != scratch.side() {
        symlink(&socket, scratch.root().join(SOCKET))?;
    }
    admit_others(&socket, 0o666)
}

/// Under root, a subject may become another user, and must still reach the fakes. That opens only
/// the way to them: the test's other folders stay closed.
fn admit_others(path: &Path, mode: u32) -> io::Result<()> {
    if nix::unistd::geteuid().is_root() && !path.is_symlink() {
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    Ok(())
}

/// Makes the folders from `top` down to the one that will hold `fake`, and returns its full path.
fn prepare(top: &Path, fake: &Path) -> io::Result<PathBuf> {
    let path = top.join(fake);
    path.parent().map_or(Ok(()), files::create_private_dir)?;
    let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    folders.try_for_each(|folder| admit_others(folder, 0o711))?;
    Ok(path)
}

/// Makes a scenario's fake executables.
#[derive(Default)]
pub(super) struct Links {
    annex: Option<(PathBuf, Lock)>,
    copy: Option<PathBuf>,
}

impl Links {
    /// Makes the executable at `fake`, below the side folder, and returns its full path.
    pub(super) fn make(&mut self, scenario: &Scenario, fake: &Path) -> io::Result<PathBuf> {
        let scratch = scenario.scratch();
        let path = prepare(scratch.side(), fake)?;
        match link_self(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Err(error),
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                let binary = std::env::current_exe()?;
                let beside = binary.parent().unwrap_or(&binary);
                self.make_in_annex(scenario, beside, fake).or_else(|_| self.copy_to(&path))?
            }
            Err(_) => self.copy_to(&path)?,
            Ok(()) => {}
        }
        // A search of `PATH` would pass over it, and run the real program.
        let mut temps = FALLBACK_TEMPS.iter();
        while !files::is_executable(&path) {
            let _ = fs::remove_file(&path);
            let temp = temps.next().ok_or_else(|| {
                io::Error::other("no temporary folder lets programs run; are they mounted noexec?")
            })?;
            self.annex = None;
            let _ = self.make_in_annex(scenario, temp.as_ref(), fake);
        }
        if let Some(fallback) = scratch.fallback_bin().filter(|_| fake.starts_with(ON_PATH)) {
            self.copy_to(&prepare(&fallback, fake.file_name().unwrap_or_default().as_ref())?)?;
        }
        Ok(path)
    }

    /// Makes the fake in the annex, which is made in `parent` if there is none, and links to it.
    fn make_in_annex(&mut self, scenario: &Scenario, parent: &Path, fake: &Path) -> io::Result<()> {
        let side = scenario.scratch().side();
        let (annex, _) = match &self.annex {
            Some(annex) => annex,
            None => {
                let (annex, lock) = folder::create(parent)?;
                scenario.remove_at_end(&annex);
                symlink(side.join(SOCKET), annex.join(SOCKET))?;
                // A launcher that resolves the link must leave the same evidence as with no annex.
                scenario.placeholders().path(&annex, "scratch");
                scenario.placeholders().path(&annex.join(ON_PATH), "stubs");
                self.annex.insert((annex, lock))
            }
        };
        let target = prepare(annex, fake)?;
        link_self(&target).or_else(|error| match annex.parent() {
            Some(parent) if FALLBACK_TEMPS.iter().any(|temp| parent == *temp) => copy_self(&target),
            _ => Err(error),
        })?;
        symlink(target, side.join(fake))
    }

    fn copy_to(&mut self, path: &Path) -> io::Result<()> {
        if self
            .copy
            .as_ref()
            .filter(|_| sys::LINKS_RUN)
            .is_none_or(|copy| fs::hard_link(copy, path).is_err())
        {
            copy_self(path)?;
            self.copy = Some(path.into());
        }
        Ok(())
    }
}

/// Links the binary that is running, never one that has been built in its place since.
fn link_self(path: &Path) -> io::Result<()> {
    let binary = sys::own_executable()?;
    if !sys::LINKS_RUN {
        return Err(io::ErrorKind::Unsupported.into());
    } else if nix::unistd::geteuid().is_root() && binary.metadata()?.mode() & 0o001 == 0 {
        // A link has the mode of the user's file, which is not ours to change.
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok(nix::unistd::linkat(AT_FDCWD, &binary, AT_FDCWD, path, AtFlags::AT_SYMLINK_FOLLOW)?)
}

fn copy_self(path: &Path) -> io::Result<()> {
    if sys::clone_file(&sys::own_executable()?, path).is_ok() {
        return fs::set_permissions(path, Permissions::from_mode(0o755));
    }
    let mut copy = File::options().write(true).create_new(true).mode(0o755).open(path)?;
    io::copy(&mut File::open(sys::own_executable()?)?, &mut copy)?;
    drop(copy);
    files::await_executable(path);
    Ok(())
}
