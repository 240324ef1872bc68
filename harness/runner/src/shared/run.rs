//! A run: which process it ends with, and the folder in which its runners find its keepers.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::{LazyLock, Mutex, Once, OnceLock};

use harness_base::protocol::Role;
use harness_base::protocol::shared::{Answer, Farewell, KeeperSpec, Offset, ToKeeper};
use harness_base::{Error, Test, files, lock};
use harness_sys::{self as sys, Channel, Id, Pid};

use crate::lineage::{is_nextest, lineage};

/// Between the keys of two set-ups, in the name of a file that says that the first uses the second.
const NEEDS: &str = "-needs-";
/// After a key, in the name of a file that says that the set-up has been ended before the run was.
pub(super) const RETIRED: &str = ".retired";

/// The keepers that this process has started.
static KEEPERS: Mutex<Vec<Child>> = Mutex::new(Vec::new());
static ENVIRONMENT: OnceLock<Vec<(OsString, OsString)>> = OnceLock::new();

#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub(super) owner: Id,
}

/// Keeps the variables for the keepers, before a test that runs in this process changes them.
pub(crate) fn remember_environment() {
    ENVIRONMENT.get_or_init(|| std::env::vars_os().collect());
}

/// What tells a set-up from every other. `test` is any test of this binary.
///
/// Two binaries that compile the same text can make different code of it, so they have the same key
/// only for the set-up of a library. Even that one sees the folder and variables of their package.
pub(super) fn key(test: &Test, set_up: &'static Test) -> String {
    static BINARY: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::current_exe().unwrap_or_default());
    let Test { manifest_dir, file, line, module, function, .. } = set_up;
    files::digest(&if set_up.binary() == test.binary() {
        let place = std::ptr::from_ref(set_up).addr().wrapping_sub((&raw const BINARY).addr());
        format!("{:?} {place}", *BINARY)
    } else {
        format!("{:?} {manifest_dir:?} {file} {line} {module} {function}", test.manifest_dir)
    })
}

/// Whether a file of a run's folder is a keeper's socket.
pub(super) fn is_key(file: &str) -> bool {
    !file.contains(NEEDS) && !file.contains('.')
}

impl Run {
    /// The run of this runner: nextest's, or else its own.
    pub(crate) fn of_runner() -> Self {
        let nextest =
            std::env::var_os("NEXTEST_RUN_ID").and_then(|_| lineage().skip(1).find(is_nextest));
        Self { owner: nextest.map_or(Id::of(std::process::id() as Pid), |row| row.id) }
    }

    /// Whether it ends with this process.
    pub(super) fn is_own(self) -> bool {
        self.owner.pid == std::process::id() as Pid
    }

    pub(super) fn folder(self) -> PathBuf {
        let (user, Id { pid, start }) = (nix::unistd::geteuid(), self.owner);
        let table = sys::identity::table_id();
        files::common_temp().join(format!("harness-run-{user}-{pid}-{start}-{table}"))
    }

    /// Locked while a test ends the set-ups, and shared while a test is introduced to one.
    pub(super) fn door(self) -> io::Result<File> {
        let _entered = self.enter()?;
        File::create(self.folder().join("door.lock"))
    }

    /// Makes the folder if need be. Until the result is dropped, no other process changes it.
    pub(super) fn enter(self) -> io::Result<nix::fcntl::Flock<File>> {
        let folder = self.folder();
        loop {
            let made = DirBuilder::new().mode(0o700).create(&folder);
            let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
            let opened = match File::options().read(true).custom_flags(flags).open(&folder) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => match made {
                    Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                        return Err(error);
                    }
                    _ => continue,
                },
                opened => opened?,
            };
            let metadata = opened.metadata()?;
            if metadata.uid() != nix::unistd::geteuid().as_raw() {
                return Err(io::Error::other(format!("{} is another user's", folder.display())));
            }
            let locked = nix::fcntl::Flock::lock(opened, nix::fcntl::FlockArg::LockExclusive);
            let locked = locked.map_err(|(_, error)| error)?;
            // The last keeper to leave removes it.
            if sys::FileId::at(&folder) == Some(sys::FileId::of(&metadata)) {
                return Ok(locked);
            }
        }
    }

    /// Hands `channel` to the keeper of a set-up, which is started if there is none. If that cannot
    /// be done, the reason goes into the channel. The set-up lasts at least until the result is dropped.
    ///
    /// `test` is the one that libtest is running, and `asker` the set-up that wants this, if one does.
    pub(crate) fn introduce(
        self,
        test: &'static Test,
        asker: Option<&'static Test>,
        wanted: Offset,
        channel: OwnedFd,
    ) -> Option<Channel> {
        let set_up = crate::role::set_up_at(wanted);
        let introduce = || {
            let door = self.door()?;
            // A set-up may need another in the teardown that the door's holder waits for.
            if asker.is_none() {
                sys::lock_shared(&door)?;
            }
            let _entered = self.enter()?;
            asker.map_or(Ok(()), |asker| self.note_need(test, asker, set_up))?;
            let socket = self.folder().join(key(test, set_up));
            if socket.symlink_metadata().is_err() {
                self.start_keeper(test, wanted, UnixListener::bind(&socket)?)?;
            }
            let keeper = UnixStream::connect(&socket).map_err(|_| io::Error::other(KILLED))?;
            let keeper = Channel::new(keeper);
            keeper.send_with(&ToKeeper::Introduce, &[channel.as_raw_fd()]).map(|()| keeper)
        };
        let refusal = |error| Answer::Failed(unusable(set_up, error), String::new());
        introduce().map_err(|error| Channel::new(channel).send(&refusal(error))).ok()
    }

    /// Refuses a need that would close a cycle, whichever tests have started its members.
    fn note_need(self, test: &Test, asker: &'static Test, wanted: &'static Test) -> io::Result<()> {
        let (from, to, files) = (key(test, asker), key(test, wanted), self.files());
        let mut paths =
            vec![(to.as_str(), format!("`{}` needs `{}`", asker.function, wanted.function))];
        while let Some((last, path)) = paths.pop() {
            if last == from {
                return Err(io::Error::other(format!("that would be a cycle, since {path}")));
            }
            for (file, (_, next)) in files
                .iter()
                .filter_map(|it| Some((it, it.split_once(NEEDS).filter(|it| it.0 == last)?)))
            {
                let name = fs::read_to_string(self.folder().join(file))?;
                paths.push((next, format!("{path}, which needs `{name}`")));
            }
        }
        fs::write(self.folder().join(format!("{from}{NEEDS}{to}")), wanted.function)
    }

    pub(super) fn files(self) -> Vec<String> {
        let entries = self.folder().read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    fn start_keeper(self, test: &Test, set_up: Offset, listener: UnixListener) -> io::Result<()> {
        static REGISTERED: Once = Once::new();
        let role = Role::Keeper(KeeperSpec { set_up, owner: self.owner });
        let mut keeper = sys::helper_command(&role, &test.entry(), listener.into())?;
        if let Some(variables) = ENVIRONMENT.get() {
            sys::replace_helper_env(&mut keeper, variables);
        }
        // nextest would call a process that holds a test's output a leak.
        lock(&KEEPERS).push(keeper.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        if self.is_own() {
            REGISTERED.call_once(|| sys::at_exit(end));
        }
        Ok(())
    }

    /// Makes way for a new keeper of the same set-up.
    pub(super) fn retire(self, key: &str) {
        let _entered = self.enter();
        let _ = fs::rename(self.folder().join(key), self.folder().join(format!("{key}{RETIRED}")));
    }

    /// Has every set-up ended, and returns what they have to say. Their wardens bound the wait.
    pub(super) fn end_set_ups(self) -> Farewell {
        let (mut all, mut has_news) = (Farewell::default(), true);
        // The cleanups of one can start another.
        while std::mem::take(&mut has_news) {
            let mut keepers: Vec<Channel> = self.connect_to_all().into_iter().flatten().collect();
            keepers.retain(|keeper| keeper.send(&ToKeeper::End).is_ok());
            for mut keeper in keepers {
                let text = format!("a shared set-up was lost: {KILLED}\n");
                let killed = Farewell { text, has_failed: true };
                if let Some(farewell) = keeper.receive(None).unwrap_or(Some(killed)) {
                    all.text += &farewell.text;
                    all.has_failed |= farewell.has_failed;
                    has_news = true;
                }
                keeper.receive::<()>(None);
            }
        }
        all
    }

    /// Removes a keeper's socket, and the folder if no other keeper is left.
    pub(super) fn leave(self, key: Option<&str>) {
        let Ok(_entered) = self.enter() else { return };
        key.inspect(|key| drop(fs::remove_file(self.folder().join(key))));
        if self.connect_to_all().iter().all(Option::is_none) {
            self.files().iter().for_each(|file| drop(fs::remove_file(self.folder().join(file))));
            let _ = fs::remove_dir(self.folder());
        }
    }

    /// `None` for a keeper that was killed.
    fn connect_to_all(self) -> Vec<Option<Channel>> {
        let sockets = self.files().into_iter().filter(|file| is_key(file));
        sockets
            .map(|it| UnixStream::connect(self.folder().join(it)).ok().map(Channel::new))
            .collect()
    }
}

pub(super) const KILLED: &str = "the process that kept it was killed";

pub(super) fn unusable(set_up: &Test, why: impl std::fmt::Display) -> Error {
    Error::unproven(format!("cannot use the shared set-up `{}`: {why}", set_up.function))
}

/// Ends the set-ups of a runner whose tests are over, and fails it if one of them has.
extern "C" fn end() {
    let run = Run::of_runner();
    let farewell = run.end_set_ups();
    let _ = io::stderr().write_all(farewell.text.as_bytes());
    run.leave(None);
    lock(&KEEPERS).iter_mut().for_each(|keeper| drop(keeper.wait()));
    if farewell.has_failed {
        sys::exit_now(101);
    }
}
