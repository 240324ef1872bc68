//! A test's private folders, which its warden makes and removes.

pub mod folder;
pub mod inside;
pub mod owner;
pub mod variables;

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use harness_sys::{self as sys, Id, OsText, Segment, User, message, runs_programs};

use crate::error::Error;
use crate::files;
use crate::removal::{self, Mounts};
use folder::Lock;

/// Where a test's folders go when `TMPDIR` will not do.
const FALLBACK_TEMPS: [&str; 2] = ["/tmp", "/var/tmp"];
/// What tools look for in the folders above their own, and then read or change.
const PROJECT_FILES: [&str; 8] =
    [".git", ".hg", ".jj", ".svn", "Cargo.toml", "package.json", "pyproject.toml", "go.mod"];
/// The longest `run` folder that leaves room for a name within a socket path's 103 bytes.
const SHORT_ENOUGH: usize = 60;
const SEGMENTS: &str = "segments";

#[derive(Clone, Debug)]
pub struct Scratch {
    root: OsText,
    /// Holds the sockets and the fakes. It is `root`, unless they would not work there.
    side: OsText,
}

message!(Scratch { root, side });

impl Scratch {
    /// Makes the folders, in `temp` if that suits. They count as abandoned once the locks are dropped.
    pub fn create(temp: &Path) -> Result<(Self, Vec<Lock>), Error> {
        let internal = |error| {
            Error::internal(format!("cannot make a scratch folder in {}: {error}", temp.display()))
                .note("help", "free some space there, or point TMPDIR somewhere else")
        };
        // Canonical, so that programs report the very paths that were handed to them.
        let parent = temp.canonicalize().map_err(internal)?;
        let elsewhere = (!suits_tests(&parent)).then(|| {
            create_in_fallback(|it| suits_tests(it) && runs_programs(it)).or_else(|| {
                is_in_project(&parent).then(|| create_in_fallback(|it| !is_in_project(it)))?
            })
        });
        let (root, lock) =
            elsewhere.flatten().map_or_else(|| folder::create(&parent), Ok).map_err(internal)?;
        let side = (!suits_sockets_and_fakes(&root))
            .then(|| create_in_fallback(runs_programs).or_else(|| create_in_fallback(|_| true)));
        let (side, side_lock) = side.flatten().unzip();
        let scratch = Self { side: side.as_ref().unwrap_or(&root).into(), root: root.into() };
        scratch.furnish().map_err(|error| {
            scratch.remove();
            internal(error)
        })?;
        Ok((scratch, side_lock.into_iter().chain([lock]).collect()))
    }

    fn furnish(&self) -> io::Result<()> {
        let private = |folder| DirBuilder::new().mode(0o700).create(folder);
        self.private().into_iter().try_for_each(private)?;
        if self.side() != self.root() {
            symlink(self.run(), self.root().join("run"))?;
        }
        Ok(())
    }

    /// The folders that are the subject's.
    pub fn private(&self) -> [PathBuf; 4] {
        [self.work(), self.home(), self.tmp(), self.run()]
    }

    /// Makes those `user`'s. Others may then pass through the folder above, and see nothing there.
    pub fn give_to(&self, user: User) -> io::Result<()> {
        self.private().iter().try_for_each(|folder| owner::give(folder, user))?;
        self.let_others_pass()
    }

    /// Lets the unprivileged commands of any test read the folders of a shared set-up, which is yet
    /// to run. No test then has to change them under the others.
    pub fn lend(&self) -> io::Result<()> {
        let group = User::unprivileged().map(|user| user.gid);
        for folder in self.private() {
            fs::set_permissions(&folder, fs::Permissions::from_mode(0o750))?;
            // A user namespace may lack that group, and then has no unprivileged commands either.
            let _ = chown(folder, None, group);
        }
        group.map_or(Ok(()), |_| self.let_others_pass())
    }

    fn let_others_pass(&self) -> io::Result<()> {
        let open = |folder| fs::set_permissions(folder, fs::Permissions::from_mode(0o711));
        [self.root(), self.side()].into_iter().try_for_each(open)
    }

    /// Which of the two folders the `real` path is in.
    pub fn top_of(&self, real: &Path) -> Option<&Path> {
        [self.root(), self.side()].into_iter().find(|top| real.starts_with(top))
    }

    pub fn root(&self) -> &Path {
        self.root.as_path()
    }

    pub fn side(&self) -> &Path {
        self.side.as_path()
    }

    pub fn work(&self) -> PathBuf {
        self.root().join("work")
    }

    pub fn home(&self) -> PathBuf {
        self.root().join("home")
    }

    pub fn tmp(&self) -> PathBuf {
        self.root().join("tmp")
    }

    /// First on `PATH`. It is made with the first stub.
    pub fn bin(&self) -> PathBuf {
        self.side().join("bin")
    }

    /// Holds sockets, so its path is short.
    pub fn run(&self) -> PathBuf {
        self.side().join("run")
    }

    /// Has the shared memory that `members` made removed with the folders, since a process that is
    /// killed cannot remove it. Only while they exist is it certain that it is theirs.
    pub fn adopt_segments(&self, members: impl FnOnce() -> Vec<Id>) {
        for segment in Segment::made_by(members) {
            let note = self.root().join(SEGMENTS).join(segment.number.to_string());
            let _ = files::write_private(&note, &sys::encode(&segment));
        }
    }

    /// Removes the folders, and returns what that found wrong.
    pub fn remove(&self) -> Vec<Error> {
        let side = Some(self.side()).filter(|side| *side != self.root());
        side.into_iter().chain([self.root()]).flat_map(remove).collect()
    }

    /// Leaves the folders for the user, less a side folder that has nothing of the subject's.
    pub fn keep(&self) {
        folder::keep(self.root());
        if self.side() != self.root() && fs::remove_dir(self.run()).is_ok() {
            let _ = fs::remove_file(self.root().join("run"));
            remove(self.side());
        }
        folder::keep(self.side());
    }

    /// Removes the folders beside these whose wardens were killed along with their runners.
    pub fn remove_abandoned(&self) {
        let temp = std::env::temp_dir();
        let mut parents = vec![Some(&*temp), self.root().parent(), self.side().parent()];
        parents.dedup();
        for (folder, _lock) in parents.into_iter().flatten().flat_map(folder::abandoned) {
            remove(&folder);
        }
    }
}

/// Removes one of our folders, and returns what that found wrong.
pub fn remove(folder: &Path) -> Vec<Error> {
    let notes = fs::read_dir(folder.join(SEGMENTS)).into_iter().flatten().flatten();
    let segments = notes.filter_map(|note| sys::decode(&fs::read(note.path()).ok()?));
    segments.for_each(Segment::remove);
    let obstacles = removal::remove(folder, Mounts::Detach);
    let stays = obstacles.mounts.iter().any(|(_, detached)| detached.is_err());
    let mounts = obstacles.mounts.iter().take(10).map(|(path, detached)| {
        let outcome = match detached {
            Ok(()) => "it was detached".into(),
            Err(error) => format!("it cannot be detached ({error}), so its folder stays"),
        };
        Error::violated(format!("the test left a mount at {}", path.display()))
            .note("mount", format!("{outcome}; nothing in it was touched"))
            .note("help", "unmount it before the test ends, as in `s.defer(..)`")
    });
    let stuck = obstacles.stuck.iter().filter(|_| !stays);
    let stuck = stuck
        .map(|(path, error)| Error::unproven(format!("cannot remove {}: {error}", path.display())));
    mounts.chain(stuck).collect()
}

/// Whether a test in this temporary folder goes as it would in any other. Programs quote or escape
/// an odd path, search above it for a project, and may give up root.
fn suits_tests(temp: &Path) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-".contains(byte);
    folder::padding(temp).is_some()
        && temp.as_os_str().as_encoded_bytes().iter().all(is_plain)
        && !is_in_project(temp)
        && (!nix::unistd::geteuid().is_root() || files::is_open_to_others(temp))
}

fn is_in_project(folder: &Path) -> bool {
    folder.ancestors().any(|above| PROJECT_FILES.iter().any(|name| above.join(name).exists()))
}

/// A socket's path must be short, `PATH` cannot hold a colon, fakes must run, and a subject may give up root.
fn suits_sockets_and_fakes(root: &Path) -> bool {
    root.join("run").as_os_str().len() <= SHORT_ENOUGH
        && !root.as_os_str().as_encoded_bytes().contains(&b':')
        && runs_programs(root)
        && (!nix::unistd::geteuid().is_root()
            || root.parent().is_some_and(files::is_open_to_others))
}

fn create_in_fallback(suits: impl Fn(&Path) -> bool) -> Option<(PathBuf, Lock)> {
    let temps = FALLBACK_TEMPS.iter().filter_map(|temp| Path::new(temp).canonicalize().ok());
    temps.filter(|temp| suits(temp)).find_map(|temp| folder::create(&temp).ok())
}
