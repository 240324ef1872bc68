//! What observed commands do to files and whom they contact: the test's handle, and its rules.

mod effect;
mod faults;
mod journal;
mod summary;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_base::evidence::{Reason, Report, stable};
use harness_base::protocol::observe::{Allowed, Rule, ToObserver};
use harness_base::{Caller, Error, caller, debug, runtime, text};
use harness_sys::OsText;

use crate::process::command::Command;
use crate::scenario::port::Port;
use crate::scenario::{Scenario, Slot};
use journal::{Journal, Stated};

pub use effect::Effect;

const MAX_RULES: usize = 1000;

/// A journal of what some commands do, with rules for what they may. Clones are the same journal.
///
/// [Files and disks](../manual/files/index.html) is the guide.
///
/// The journal covers each command that is [`observed_by`](Command::observed_by) it, with its
/// descendants, its daemons, its restarts and its shutdown. Other commands run at full speed. It is
/// judged once every process has ended, unless you call [`finish`](Self::finish).
///
/// # Rules
///
/// A rule is in force when its method returns, for running programs too. A forbidden call fails
/// with EACCES. The attempt is the violation, so reading or removing a file that does not exist
/// counts too. Each rule stands alone: with two of `writes_only`, a path must be in both.
///
/// A relative path is under the test's `dir()`, `~` is its `home()`, and a path need not exist. A
/// glob, a `$VARIABLE` or a `~user` fails the test as `invalid`, unless a file has that very name.
///
/// Rules go by the file that a call reaches. So they hold through `..`, symbolic links, hard links,
/// a folder's descriptor and `/proc/self/fd`, and they follow a denied file that is moved.
///
/// - A denied folder includes what its symbolic links lead to, except for a folder above the link
///   and the kernel's files, such as `/dev/null`.
/// - An allowed path leads wherever the test links it to, before or after the rule. A link that an
///   observed program puts there allows nothing more.
/// - A file cannot be changed while it has a hard link in a place where writes are forbidden. Only
///   its times can be set to the present, as git does in a local clone.
///
/// Both rules on writes always allow pipes, terminals, writing to `/dev/null` and its like, a
/// process's own files in `/proc`, POSIX semaphores, files with no name, and the profiles of
/// `cargo llvm-cov`.
///
/// # Blind spots
///
/// The observer catches accidents, and is no sandbox. When one of these occurs, something may have
/// happened unseen, so the report is `Unproven` with the reason `blind-spot`:
///
/// - A process is not dumpable, as with `ssh-agent` or one that has given up root, and the test
///   lacks `CAP_SYS_PTRACE`.
/// - A program makes a system call of a foreign architecture, as a 32-bit program does.
/// - A program uses an io_uring that was handed to it, or the kernel's older asynchronous I/O.
/// - A program mounts something, enters a namespace, opens a file by its handle, takes another
///   process's descriptor, or installs a seccomp listener.
/// - A file was open for reading, or mapped, before the rule against that was made.
/// - A denied folder has more than 200,000 entries to search for links. Or the allowed folders have
///   as many, and a file has several hard links.
///
/// Two more things go unseen, with no report. A call that the program's own seccomp filter refuses
/// is not in the journal. And what another process does at the program's request is not the
/// program's doing, which includes sending it a descriptor to read from.
///
/// # Side effects
///
/// A seccomp filter stops each call that concerns files or addresses, and the harness looks at it
/// through ptrace. So an observed command has [the side effects of
/// `trace`](crate::process::view::Processes#side-effects), and is refused where `trace` is. It also
/// has these:
///
/// - Each such call takes some tens of microseconds longer, every `write` and `send` included.
/// - `io_uring_setup` fails with ENOSYS, so that programs fall back on calls that can be seen.
/// - No program gains privileges, so `sudo` does not work.
///
/// Observing works together with `trace`, stubs, terminals and `unprivileged()`, but not in a tmux
/// session or for a deferred command. The code for AArch64 is type-checked, but **has not run**.
///
/// # Behind a proxy
///
/// A command that has the variables of a service's `proxy_env()` is observed too, with no journal
/// and no entry in the evidence. It and its descendants reach only loopback and Unix sockets. A
/// connection or a datagram to any other address, or a look-up by DNS, fails with EACCES and fails
/// the test. To allow that, call `.env_remove("HARNESS_LOOPBACK_ONLY")` on the command.
///
/// Where ptrace is refused, in a tmux session and as a deferred command, such a command does not
/// start unless that variable is removed. A process whose addresses cannot be read, such as one
/// that is not dumpable, cannot connect and fails the test. On macOS and on the portable back end
/// nothing can observe a command, so a program that ignores its proxy contacts the real host.
///
/// # Evidence
///
/// The stable entry has the `rules`, the `faults`, and under `effects` the lines of
/// [`summary`](Self::summary). The full entry adds the number of `entries`, and the `latest` 200
/// that are not plain reads.
#[derive(Clone)]
pub struct Effects {
    journal: Arc<Journal>,
    slot: Slot,
}

/// Where [`Effects::connects_only`] lets a program connect to.
///
/// It is made from a [`Port`] or a `u16`, which stands for that port on any loopback address; from
/// a `SocketAddr`; or from the path of a Unix socket, or of a folder of them.
#[derive(Clone, Debug)]
pub struct Address(Allowed);

#[track_caller]
pub fn effects(scenario: &Scenario) -> Effects {
    let journal = Arc::new(Journal::begin(scenario, caller()));
    Effects { slot: scenario.adopt(journal.clone(), caller()), journal }
}

impl Command {
    /// Puts all that the program and its descendants do into that journal, and under its rules.
    ///
    /// Where that cannot be done, as on macOS, starting it is [`Refused`](harness_base::ErrorKind::Refused).
    pub fn observed_by(mut self, effects: &Effects) -> Self {
        if effects.journal.reporter.is_closed() {
            let why = format!("cannot observe `{}`: those effects have been finished", self.name);
            self.refusal = Some(Error::refused(why));
        }
        self.watch.journals.push(effects.journal.number);
        effects.journal.faults.apply_to(&mut self.watch);
        self
    }
}

impl Effects {
    /// Forbids opening this file, or this folder or anything in it, for reading. It need not exist.
    ///
    /// `stat`, `readlink` and executing a binary do not count as reads.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let effects = s.effects();
    /// effects.deny_reads(s.home().join(".ssh"));
    /// s.command("sh").args(["-c", "cat ~/.ssh/id || true"]).observed_by(&effects).run().await?;
    /// assert_eq!(effects.finish().await.reasons(), ["forbidden-read"]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn deny_reads(&self, path: impl AsRef<Path>) -> Self {
        self.deny("deny_reads", path.as_ref(), Rule::DenyReads, caller())
    }

    /// Forbids creating, opening for writing, changing, moving or removing this file, or this
    /// folder or anything in it. Moving a folder above it is forbidden too.
    #[track_caller]
    pub fn deny_writes(&self, path: impl AsRef<Path>) -> Self {
        self.deny("deny_writes", path.as_ref(), Rule::DenyWrites, caller())
    }

    fn deny(&self, name: &str, path: &Path, rule: fn(OsText) -> Rule, caller: Caller) -> Self {
        let path = self.journal.path(path, caller);
        self.add(name, &[shown(&path)], rule(path.into()), caller)
    }

    /// Forbids every change but to these files and folders.
    ///
    /// Besides [what every rule allows](Self#rules), a program may still write in `TMPDIR`, make
    /// sockets in `XDG_RUNTIME_DIR`, and make the folders above an allowed path.
    ///
    /// `HOME` is not allowed, nor is any other place where a program can leave files behind. So
    /// name `/dev/shm` for PostgreSQL or Python's shared memory, and `/tmp/hsperfdata_USER` for
    /// Java. Python writes a `__pycache__` beside a module unless `PYTHONDONTWRITEBYTECODE` is set,
    /// and SQLite opens a database for writing unless it is told otherwise.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let effects = s.effects();
    /// effects.writes_only(["out"]);
    /// let script = "mkdir out && date > out/stamp 2> /dev/null";
    /// s.command("sh").args(["-c", script]).observed_by(&effects).run().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn writes_only(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut all = Vec::new();
        for path in paths {
            all.push(path.as_ref().to_owned());
        }
        self.allow_writes(&all, caller())
    }

    fn allow_writes(&self, paths: &[PathBuf], caller: Caller) -> Self {
        let (mut all, mut words) = (Vec::new(), Vec::new());
        for path in paths {
            let path = self.journal.path(path, caller);
            words.push(shown(&path));
            all.push(path.into());
        }
        self.add("writes_only", &words, Rule::WritesOnly(all), caller)
    }

    /// Forbids connecting, or sending a datagram, to any address but these.
    ///
    /// A port stands for that port on any loopback address. To mix ports and Unix sockets in one
    /// list, make each an [`Address`].
    ///
    /// A program may still call stubs and workers, and the sockets on which the C library looks up
    /// users (SSSD, systemd). It may also connect a UDP socket that then sends nothing.
    ///
    /// The journal has addresses and no host names, so a look-up by DNS shows as a datagram to port
    /// 53. Under this rule it does so on every machine: the program finds no nscd, systemd-resolved
    /// or Avahi to ask, and needs no route to its name server. A query for the machine's own name,
    /// or for `localhost`, fails and breaks no rule.
    #[track_caller]
    pub fn connects_only(&self, addresses: impl IntoIterator<Item = impl Into<Address>>) -> Self {
        let mut all = Vec::new();
        for address in addresses {
            all.push(address.into().0);
        }
        self.allow_connects(all, caller())
    }

    fn allow_connects(&self, mut all: Vec<Allowed>, caller: Caller) -> Self {
        let mut words = Vec::new();
        for allowed in &mut all {
            words.push(match allowed {
                Allowed::Port(port) => {
                    summary::address(([127, 0, 0, 1], *port).into(), self.journal.scenario())
                }
                Allowed::Internet(address) => summary::address(*address, self.journal.scenario()),
                Allowed::Path(path) => {
                    *path = self.journal.path(path.as_path(), caller).into();
                    shown(path.as_path())
                }
            });
        }
        self.add("connects_only", &words, Rule::ConnectsOnly(all), caller)
    }

    /// Forbids connecting, or sending a datagram, to any address at all. This is
    /// [`connects_only`](Self::connects_only) with an empty list.
    #[track_caller]
    pub fn deny_connects(&self) -> Self {
        self.add("deny_connects", &[], Rule::ConnectsOnly(Vec::new()), caller())
    }

    fn add(&self, name: &str, words: &[String], rule: Rule, caller: Caller) -> Self {
        let text = [&[name.to_owned()], words].concat().join(" ");
        let mut state = self.journal.state();
        if state.rules.len() >= MAX_RULES || self.journal.reporter.is_closed() {
            let why = format!("`{name}` came after `finish()`, or after {MAX_RULES} other rules");
            self.journal.reporter.add(Reason::Invalid, Error::refused(why).at(caller));
            return self.clone();
        }
        state.rules.push(Stated { text, caller });
        self.journal.send(ToObserver::Rule(rule));
        drop(state);
        self.journal.scenario().await_warden();
        self.clone()
    }

    /// Every effect so far, in the order in which the calls returned.
    ///
    /// It has each read, write, creation, rename, removal, change of mode or attributes, sync,
    /// connect and bind, failed ones included. A read is an open for reading. If a process repeats
    /// an effect, that stands once until some file is created, renamed or removed. A journal that
    /// is full keeps its beginning.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// # use harness::effects::Kind;
    /// let effects = s.effects();
    /// s.command("sh").args(["-c", "rmdir missing || true"]).observed_by(&effects).run().await?;
    ///
    /// let journal = effects.journal();
    /// let removal = journal.iter().find(|it| it.kind() == Kind::Remove).unwrap();
    /// assert_eq!((removal.program(), removal.error()), ("rmdir", Some("ENOENT".into())));
    /// # Ok(()) }
    /// ```
    pub fn journal(&self) -> Vec<Effect> {
        self.journal.scenario().await_warden();
        self.journal.caught_up().effects.clone()
    }

    /// What has changed and what was contacted so far, as a sorted set of lines.
    ///
    /// The lines give the net change, so a file that is written under a random name and then
    /// renamed counts under its final name. They have no reads, counts or order.
    ///
    /// | Line | Meaning |
    /// |---|---|
    /// | `create P`, `remove P` | P is new, or is gone. |
    /// | `write P` | P was changed in place. |
    /// | `replace P` | P is another file than it was. |
    /// | `rename P -> Q` | What was at P is at Q. If Q was there before, there is a `replace Q` too. |
    /// | `mode P` | Its permissions were set. |
    /// | `attributes P` | Its owner, times or extended attributes were set. |
    /// | `temporary D/*` | Something was made in the folder D and removed again. `TMPDIR` is left out. |
    /// | `connect A`, `bind A` | A was contacted, successfully or not, or was bound. |
    /// | `forbidden read P`, and so on | A call broke a rule. |
    ///
    /// Any loopback address reads `localhost`, the machine's name server `[dns]`, and a port that
    /// the kernel chose `[port]`. Any path in `TMPDIR` reads `[tmp]/*`, and a process's folder
    /// `/proc/[pid]`. If the program gives other lasting files random names, use
    /// `Scenario::redact_pattern`. Lines that then read alike stand once.
    pub fn summary(&self) -> Vec<String> {
        let scenario = self.journal.scenario();
        scenario.await_warden();
        let lines = summary::of(&self.journal.caught_up().effects, scenario);
        stable::sorted_once(lines.iter().map(|line| scenario.with_placeholders(line)))
    }

    /// Ends the journal, its rules and its faults, and hands the report to the test to judge.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        runtime::boxed(self.slot.clone().finish())
    }
}

debug!(Effects, |it| [(
    "rules",
    Vec::from_iter(it.journal.state().rules.iter().map(|it| &it.text))
)]);

fn shown(path: &Path) -> String {
    text::lossless(path.as_os_str())
}

impl From<Port> for Address {
    fn from(port: Port) -> Self {
        port.number().into()
    }
}

impl From<u16> for Address {
    fn from(port: u16) -> Self {
        Self(Allowed::Port(port))
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self(Allowed::Internet(address))
    }
}

impl From<PathBuf> for Address {
    fn from(path: PathBuf) -> Self {
        Self(Allowed::Path(path.into()))
    }
}

impl From<&PathBuf> for Address {
    fn from(path: &PathBuf) -> Self {
        path.clone().into()
    }
}

impl From<&Path> for Address {
    fn from(path: &Path) -> Self {
        path.to_owned().into()
    }
}
