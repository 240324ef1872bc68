//! Where fake executables live, and how one is made.
//!
//! Each is a file of its own that holds the relay, so what a subject does to one changes nothing else.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use harness_base::protocol::fake_paths::{self, OFF_PATH, ON_PATH};
use harness_base::protocol::wire::RELAY_SOCKET;
use harness_base::{Scratch, files};
use harness_core::scenario::Scenario;

use super::messages::socket;

static RELAY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/harness-client"));
/// Why the build script could not compile the relay, if that is empty.
const BUILD_FAILURE: &str = include_str!(concat!(env!("OUT_DIR"), "/failure"));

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
        symlink(&socket, scratch.root().join(RELAY_SOCKET))?;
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

/// Makes the executable at `fake`, below the side folder, and returns its full path.
pub(super) fn make(scratch: &Scratch, fake: &Path) -> io::Result<PathBuf> {
    if RELAY.is_empty() {
        let failure = "the program behind every fake could not be compiled with these tests";
        return Err(io::Error::other(format!("{failure}: {}", BUILD_FAILURE.trim_end())));
    }
    let path = scratch.side().join(fake);
    path.parent().map_or(Ok(()), files::create_private_dir)?;
    for folder in path.ancestors().skip(1).take(fake.iter().count()) {
        admit_others(folder, 0o711)?;
    }
    let mut file = File::create_new(&path)?;
    file.write_all(RELAY)?;
    file.set_permissions(Permissions::from_mode(0o755))?;
    drop(file);
    files::await_executable(&path);
    // A search of `PATH` would pass over it, and run the real program.
    if !files::is_executable(&path) {
        let _ = fs::remove_file(&path);
        let failure = "no temporary folder lets programs run; are they mounted noexec?";
        return Err(io::Error::other(failure));
    }
    Ok(path)
}

/// Whether the real `path` is that of a fake executable of any test, or of a copy.
pub(crate) fn is_fake(path: &Path) -> bool {
    fake_paths::is_fake(path) || is_copy(path)
}

fn is_copy(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() == RELAY.len() as u64)
        && fs::read(path).is_ok_and(|contents| contents == RELAY)
}
