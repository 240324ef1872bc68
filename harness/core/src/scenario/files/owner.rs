//! Whose the test's files are, once it has run a command as another user.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use harness_base::scratch::owner;
use harness_base::{Scratch, files, lock};
use harness_sys::{self as sys, User};

use crate::scenario::Scenario;

#[derive(Default)]
struct Ownership {
    user: Option<User>,
    /// A shared set-up that the test uses has given its own folders away.
    has_borrowed: bool,
    /// What fixtures have made for the subject beside its folders.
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
                "TMPDIR ({}) is closed to other users, and neither /tmp nor /var/tmp will do",
                above.display()
            )));
        }
        ownership.user = Some(user);
        std::mem::take(&mut ownership.shared).iter().try_for_each(|it| give_if_there(it, user))?;
        self.scratch().give_to(user)
    }

    /// Has what a fixture has made at `path` be the subject's too, now or once that is another user.
    pub fn share_with_subject(&self, path: &Path) -> io::Result<()> {
        let Ownership { user, shared, .. } = &mut *lock(self.extension::<Mutex<Ownership>>());
        shared.extend(user.is_none().then(|| path.into()));
        user.map_or(Ok(()), |user| give_if_there(path, user))
    }

    /// Whether the test's commands may meet files of the other user's.
    pub(crate) fn has_given_folders(&self) -> bool {
        let ownership = lock(self.extension::<Mutex<Ownership>>());
        ownership.user.is_some() || ownership.has_borrowed
    }

    /// Notes the folders of a shared set-up. They stay as they are, since other tests use them too.
    pub fn borrow_folders(&self, scratch: Scratch) {
        let is_given = |work: Metadata| work.uid() != nix::unistd::geteuid().as_raw();
        lock(self.extension::<Mutex<Ownership>>()).has_borrowed |=
            scratch.work().metadata().is_ok_and(is_given);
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
