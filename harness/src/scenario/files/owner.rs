//! Whose the test's files are, once it has run a command as another user.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use crate::base::scratch::owner;
use crate::base::{Scratch, files, lock};
use crate::scenario::Scenario;
use crate::sys::{self, User};

#[derive(Default)]
struct Ownership {
    user: Option<User>,
    /// Those of the shared set-ups that the test uses.
    borrowed: Vec<Scratch>,
    /// What fixtures have made for the subject beside those.
    shared: Vec<PathBuf>,
}

impl Scenario {
    /// Gives `user` all that root has made in the test's folders so far.
    pub(crate) fn give_folders(&self, user: User) -> io::Result<()> {
        let ownership = &mut *lock(self.extension::<Mutex<Ownership>>());
        if let Some(above) =
            self.scratch().root().parent().filter(|it| !files::is_open_to_others(it))
        {
            return Err(io::Error::other(format!(
                "TMPDIR ({}) is closed to other users; point it at a folder such as /tmp",
                above.display()
            )));
        }
        ownership.user = Some(user);
        std::mem::take(&mut ownership.shared).iter().try_for_each(|it| give_if_there(it, user))?;
        ownership.borrowed.iter().chain([self.scratch()]).try_for_each(|it| it.give_to(user))
    }

    /// Has what a fixture has made at `path` be the subject's too, now or once that is another user.
    pub(crate) fn share_with_subject(&self, path: &Path) -> io::Result<()> {
        let Ownership { user, shared, .. } = &mut *lock(self.extension::<Mutex<Ownership>>());
        shared.extend(user.is_none().then(|| path.into()));
        user.map_or(Ok(()), |user| give_if_there(path, user))
    }

    pub(crate) fn has_given_folders(&self) -> bool {
        lock(self.extension::<Mutex<Ownership>>()).user.is_some()
    }

    /// Has the test's unprivileged commands given these folders too.
    pub(crate) fn borrow_folders(&self, scratch: Scratch) {
        lock(self.extension::<Mutex<Ownership>>()).borrowed.push(scratch);
    }

    /// Makes `folder` if need be, and returns its real path. It must be inside the test's own.
    pub(crate) fn make_own_folder(&self, folder: &Path) -> io::Result<PathBuf> {
        let existing = folder.ancestors().find(|it| it.exists()).unwrap_or(folder);
        let (real, rest) =
            (existing.canonicalize()?, folder.strip_prefix(existing).unwrap_or(folder));
        let is_ours = self.scratch().private().iter().any(|ours| real.starts_with(ours));
        if !is_ours || rest.components().any(|part| part == Component::ParentDir) {
            return Err(io::Error::other("it is not inside the test's own folders"));
        }
        let folder: PathBuf = real.components().chain(rest.components()).collect();
        std::fs::create_dir_all(&folder)?;
        self.give_file(&folder).map(|()| folder)
    }

    /// Gives what the test has just made at `path`, with its new parents, to the owner of its folders.
    pub(super) fn give_file(&self, path: &Path) -> io::Result<()> {
        let Some(user) = lock(self.extension::<Mutex<Ownership>>()).user else { return Ok(()) };
        let (path, ours) = (path.canonicalize()?, self.scratch().private());
        let Some(folder) = ours.iter().find(|folder| path.starts_with(folder)) else {
            return Ok(());
        };
        let mount = |path: &Path| sys::mount_of(nix::fcntl::AT_FDCWD, path).ok();
        let is_new =
            |it: &&Path| it.starts_with(folder) && it.metadata().is_ok_and(|it| it.uid() == 0);
        let top = path.ancestors().take_while(is_new).last().unwrap_or(&path);
        if mount(top) == mount(folder) { owner::give(top, user) } else { Ok(()) }
    }
}

fn give_if_there(path: &Path, user: User) -> io::Result<()> {
    match owner::give(path, user) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        given => given,
    }
}
