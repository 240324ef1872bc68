//! A run: which process it ends with, and the folder in which its runners find its keepers.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::{Mutex, Once, OnceLock};

use crate::base::{Error, Test, files, lock};
use crate::entry::role;
use crate::protocol;
use crate::protocol::shared::{Answer, Charge, Farewell, Offset, ToKeeper};
use crate::sys::{self, Channel, Id, Pid};

/// Between the keys of two set-ups, in the name of a file that says that the first uses the second.
const NEEDS: &str = "-needs-";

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

/// What tells a set-up from every other, and is the same in each test binary that includes its file.
pub(super) fn key(set_up: &Test) -> String {
    let file = set_up.workspace().unwrap_or_default().join(set_up.file);
    let file = file.canonicalize().unwrap_or(file);
    files::digest(&format!("{} {} {}", file.display(), set_up.line, set_up.name()))
}

impl Run {
    /// The run of this runner: nextest's, or else its own.
    pub(crate) fn of_runner() -> Self {
        let me = std::process::id() as Pid;
        let line = std::iter::successors(sys::inspect(me), |row| sys::inspect(row.parent));
        // Past a warden is the run of another test, of which this whole run is a part.
        let mut above = line.skip(1).take(16).take_while(|row| !row.is_warden());
        let nextest = std::env::var_os("NEXTEST_RUN_ID")
            .and_then(|_| above.find(|row| sys::find(&row.name, b"nextest").is_some()));
        Self { owner: nextest.map_or(Id::of(me), |row| row.id) }
    }

    fn folder(self) -> PathBuf {
        let (user, Id { pid, start }) = (nix::unistd::geteuid(), self.owner);
        files::common_temp().join(format!("harness-run-{user}-{pid}-{start}"))
    }

    /// Makes the folder if need be. Until the result is dropped, no other process changes it.
    fn enter(self) -> io::Result<nix::fcntl::Flock<File>> {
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
        asker: Option<&Test>,
        wanted: Offset,
        channel: OwnedFd,
    ) -> Option<Channel> {
        let set_up = sys::at_distance(test, wanted);
        let introduce = || {
            let _entered = self.enter()?;
            asker.map_or(Ok(()), |asker| self.note_need(asker, set_up))?;
            let socket = self.folder().join(key(set_up));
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
    fn note_need(self, asker: &Test, wanted: &Test) -> io::Result<()> {
        let (from, to, files) = (key(asker), key(wanted), self.files());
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

    fn files(self) -> Vec<String> {
        let entries = self.folder().read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    fn start_keeper(self, test: &Test, set_up: Offset, listener: UnixListener) -> io::Result<()> {
        static REGISTERED: Once = Once::new();
        let charge = serde_json::to_string(&Charge { set_up, owner: self.owner })?;
        let part = format!("{}{charge}", protocol::KEEPER);
        let mut keeper = role::this_binary(&part, &test.name(), listener.into())?;
        if let Some(variables) = ENVIRONMENT.get() {
            keeper.env_clear().envs(variables.iter().cloned()).env(protocol::ROLE, part);
        }
        // nextest would call a process that holds a test's output a leak.
        lock(&KEEPERS).push(keeper.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        if self.owner.pid == std::process::id() as Pid {
            REGISTERED.call_once(|| sys::at_exit(end));
        }
        Ok(())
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
        let sockets = self.files().into_iter().filter(|file| !file.contains(NEEDS));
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
    let (run, mut has_failed) = (Run::of_runner(), false);
    // The cleanups of one can start another.
    loop {
        let mut keepers: Vec<Channel> = run.connect_to_all().into_iter().flatten().collect();
        keepers.retain(|keeper| keeper.send(&ToKeeper::End).is_ok());
        if keepers.is_empty() {
            break;
        }
        for mut keeper in keepers {
            // The wait is bounded by the set-up's warden.
            let killed = || Farewell {
                text: format!("a shared set-up was lost: {KILLED}\n"),
                has_failed: true,
            };
            let farewell: Farewell = keeper.receive(None).unwrap_or_else(killed);
            let _ = io::stderr().write_all(farewell.text.as_bytes());
            has_failed |= farewell.has_failed;
            keeper.receive::<()>(None);
        }
    }
    run.leave(None);
    lock(&KEEPERS).iter_mut().for_each(|keeper| drop(keeper.wait()));
    if has_failed {
        sys::exit_now(101);
    }
}
