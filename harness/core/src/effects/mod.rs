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
use harness_base::{Caller, Error, caller, debug, text};

use crate::process::command::Command;
use crate::scenario::port::Port;
use crate::scenario::{Scenario, Slot};
use journal::{Journal, Stated};

pub use effect::Effect;
pub use faults::DiskFault;

const MAX_RULES: usize = 1000;

/// A journal of what some commands do, with rules for what they may. Clones are the same journal.
///
/// [Files and disks](../manual/files/index.html) is the guide.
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
        effects.journal.send_faults();
        if effects.journal.reporter.is_closed() {
            let why = format!("cannot observe `{}`: those effects have been finished", self.name);
            self.refusal = Some(Error::refused(why));
        }
        self.watch.journals.push(effects.journal.number);
        self
    }
}

impl Effects {
    /// Forbids opening this file, or this folder or anything in it, for reading. It need not exist.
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
        let path = self.journal.path(path.as_ref(), caller());
        self.add("deny_reads", [shown(&path)], Rule::DenyReads(path.into()), caller())
    }

    /// Forbids creating, changing, moving or removing this file, or this folder or anything in it.
    #[track_caller]
    pub fn deny_writes(&self, path: impl AsRef<Path>) -> Self {
        let path = self.journal.path(path.as_ref(), caller());
        self.add("deny_writes", [shown(&path)], Rule::DenyWrites(path.into()), caller())
    }

    /// Forbids every change but to these files and folders, and to [what all programs need](Self#rules).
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
        let caller = caller();
        let paths =
            Vec::from_iter(paths.into_iter().map(|it| self.journal.path(it.as_ref(), caller)));
        let rule = Rule::WritesOnly(paths.iter().map(Into::into).collect());
        self.add("writes_only", paths.iter().map(|path| shown(path)), rule, caller)
    }

    /// Forbids connecting, or sending a datagram, to any address but these.
    #[track_caller]
    pub fn connects_only(&self, addresses: impl IntoIterator<Item = impl Into<Address>>) -> Self {
        let (mut all, mut words) = (Vec::new(), Vec::new());
        for Address(mut allowed) in addresses.into_iter().map(Into::into) {
            words.push(match &mut allowed {
                Allowed::Port(port) => {
                    summary::address(([127, 0, 0, 1], *port).into(), self.journal.scenario())
                }
                Allowed::Internet(address) => summary::address(*address, self.journal.scenario()),
                Allowed::Path(path) => {
                    *path = self.journal.path(path.as_path(), caller()).into();
                    shown(path.as_path())
                }
            });
            all.push(allowed);
        }
        self.add("connects_only", words, Rule::ConnectsOnly(all), caller())
    }

    /// Forbids connecting, or sending a datagram, to any address at all.
    #[track_caller]
    pub fn deny_connects(&self) -> Self {
        self.add("deny_connects", [], Rule::ConnectsOnly(Vec::new()), caller())
    }

    fn add(
        &self,
        name: &str,
        words: impl IntoIterator<Item = String>,
        rule: Rule,
        caller: Caller,
    ) -> Self {
        let text = Vec::from_iter([name.to_owned()].into_iter().chain(words)).join(" ");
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

    /// What has changed and what was contacted so far, as [the stable evidence](Self#the-evidence) lists it.
    pub fn summary(&self) -> Vec<String> {
        let scenario = self.journal.scenario();
        scenario.await_warden();
        let lines = summary::of(&self.journal.caught_up().effects, scenario);
        stable::sorted_once(lines.iter().map(|line| scenario.with_placeholders(line)))
    }

    /// Ends the journal, its rules and its faults, and hands the report to the test to judge.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        self.slot.clone().finish()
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
