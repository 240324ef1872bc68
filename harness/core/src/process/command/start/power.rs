//! The starts that are on a disk, and their end by a power cut. The test's warden does the killing.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use harness_base::evidence::Topic;
use harness_base::protocol::observe::ToObserver;
use harness_base::protocol::observe::disk::{Bystander, ToDisk};
use harness_base::protocol::{Emptied, FromBody, FromCommand};
use harness_base::{Error, Result};
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::launch::StartKind;
use crate::process::command::{Command, Commands, Launch, Process};
use crate::scenario::Scenario;

/// Keeps starts and power cuts apart. Cuts share it, so that several disks can lose power at once.
#[derive(Default)]
struct Mains(RwLock<()>);

/// Whether any command of the test has been on a disk.
#[derive(Default)]
struct HasUsedDisks(AtomicBool);

/// While this lasts, no command starts on a disk.
pub struct Outage<'a> {
    _mains: RwLockReadGuard<'a, ()>,
    launches: Vec<std::sync::Arc<Launch>>,
    others: Vec<std::sync::Arc<Launch>>,
}

/// What [`Command::on_disk`] takes, which is a `Disk`.
pub trait OnDisk {
    #[doc(hidden)]
    fn take(&self, command: Command) -> Command;
}

impl<T: OnDisk> OnDisk for &T {
    fn take(&self, command: Command) -> Command {
        T::take(self, command)
    }
}

impl Command {
    /// Makes the program, with all its descendants, one of that [`Disk`](disk/struct.Disk.html)'s.
    ///
    /// The disk follows what they do to its folder, and its power cuts kill them. A command is on one
    /// disk at most, and [`restart_with`](crate::process::command::Process::restart_with) keeps a process on it.
    ///
    /// Where calls cannot be observed, as on macOS or in a tmux session, starting the command is
    /// [`Refused`](harness_base::ErrorKind::Refused).
    pub fn on_disk(self, disk: &impl OnDisk) -> Self {
        disk.take(self)
    }

    /// Puts it on the disk with this number, which may have a reason to refuse it.
    #[doc(hidden)]
    pub fn on_disk_number(mut self, disk: usize, refusal: Option<&str>) -> Self {
        let is_on_another = self.watch.disk.replace(disk).is_some_and(|other| other != disk);
        if let Some(why) = refusal.or(is_on_another.then_some("it is on another already")) {
            let refusal = format!("cannot put `{}` on the disk: {why}", self.name);
            self.refusal = Some(Error::refused(refusal));
        }
        self
    }

    /// If it is on a disk: waits for the end of any power cut, and keeps the next one waiting.
    pub(crate) async fn between_cuts(
        &self,
        kind: StartKind,
    ) -> Result<Option<RwLockWriteGuard<'_, ()>>, Error> {
        let has_used_disks = &self.scenario.extension::<HasUsedDisks>().0;
        if self.watch.disk.is_none() {
            let is_first_suspect = kind == StartKind::First
                && has_used_disks.load(SeqCst)
                && !live(&self.scenario).iter().any(|it| it.is_suspect());
            if is_first_suspect {
                self.scenario.send(&FromBody::Observe(0, ToObserver::Disk(ToDisk::Accept)));
            }
            return Ok(None);
        } else if self.watch.recording.is_some() {
            return Err(Error::refused(format!(
                "`{}` cannot be both on a disk and in a crash test",
                self.name
            )));
        }
        has_used_disks.store(true, SeqCst);
        Ok(Some(self.scenario.extension::<Mains>().0.write().await))
    }
}

impl Process {
    #[doc(hidden)]
    pub fn disk_number(&self) -> Option<usize> {
        self.launch().command.watch.disk
    }
}

impl Scenario {
    /// So that no disk takes the change at this real path for the work of a server that is not on it.
    pub(crate) fn tell_disks_of_write(&self, path: &Path) {
        if self.extension::<HasUsedDisks>().0.load(SeqCst) {
            let write = ToDisk::OwnWrite(path.to_owned().into());
            self.send(&FromBody::Observe(0, ToObserver::Disk(write)));
        }
    }
}

fn live(scenario: &Scenario) -> Vec<std::sync::Arc<Launch>> {
    let mut launches = Commands::of(scenario).live();
    launches.retain(|it| it.state().over.is_none());
    launches
}

impl<'a> Outage<'a> {
    /// The programs on that `disk` are about to be killed, which the test has asked for.
    pub async fn begin(scenario: &'a Scenario, disk: usize) -> Self {
        let mains = scenario.extension::<Mains>().0.read().await;
        let (launches, others): (Vec<_>, _) =
            live(scenario).into_iter().partition(|it| it.command.watch.disk == Some(disk));
        for launch in &launches {
            launch.state().has_lost_power = true;
            launch.note_addressed(Some(libc::SIGKILL));
            launch.note_signal(libc::SIGKILL);
            if launch.kind.is_process() {
                launch.entry.step("power cut".into());
                launch.event(Topic::Signal, "power cut");
            }
        }
        Self { _mains: mains, launches, others }
    }

    /// The commands that go on running.
    pub fn bystanders(&self) -> Vec<Bystander> {
        let mut bystanders = Vec::new();
        for launch in &self.others {
            let processes = Vec::from_iter(launch.members().iter().map(|row| row.id.pid));
            if !processes.is_empty() {
                let (label, is_suspect) = (launch.label(), launch.is_suspect());
                bystanders.push(Bystander { label, processes, is_suspect });
            }
        }
        bystanders
    }

    /// Waits until all their trees are gone.
    pub async fn until_dark(&self) -> Result<(), Error> {
        for launch in &self.launches {
            launch.until_over().await?;
            launch.is_paused.store(false, SeqCst);
        }
        Ok(())
    }
}

impl Launch {
    /// Whether it could be a server that was meant to be on a disk.
    fn is_suspect(&self) -> bool {
        self.kind.is_process() && self.command.watch.disk.is_none()
    }

    /// A message of its warden, as it reads for a start that may be on a disk.
    pub(crate) async fn heard_on_disk(
        &self,
        mut message: Option<FromCommand>,
    ) -> Option<FromCommand> {
        let exit = match &mut message {
            _ if self.command.watch.disk.is_none() => return message,
            Some(FromCommand::Exited(exit, ..) | FromCommand::OrphanExited(exit)) => Some(exit),
            Some(FromCommand::Over(Emptied { daemon, .. })) => daemon.as_mut(),
            _ => return message,
        };
        // Any other ending came before the cut, and is the program's own.
        if let Some(exit) =
            exit.filter(|it| it.status == libc::SIGKILL && self.state().has_lost_power)
        {
            exit.stopped_with = Some(libc::SIGKILL);
        }
        // The disk notes how its last program has left the folder, before the test can change that.
        self.command.scenario.warden_is_done().await;
        message
    }
}
