//! The starts that are on a disk, and their end by a power cut. The test's warden does the killing.

use harness_base::evidence::Topic;
use harness_base::protocol::{Emptied, FromCommand};
use harness_base::{Error, Result};
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::process::command::{Command, Commands, Launch};
use crate::scenario::Scenario;

/// Keeps starts and power cuts apart. Cuts share it, so that several disks can lose power at once.
#[derive(Default)]
struct Mains(RwLock<()>);

/// While this lasts, no command starts on a disk.
pub struct Outage<'a> {
    _mains: RwLockReadGuard<'a, ()>,
    launches: Vec<std::sync::Arc<Launch>>,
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
    pub(crate) async fn between_cuts(&self) -> Result<Option<RwLockWriteGuard<'_, ()>>, Error> {
        if self.watch.disk.is_none() {
            return Ok(None);
        } else if self.watch.recording.is_some() {
            return Err(Error::refused(format!(
                "`{}` cannot be both on a disk and in a crash test",
                self.name
            )));
        }
        Ok(Some(self.scenario.extension::<Mains>().0.write().await))
    }
}

impl<'a> Outage<'a> {
    /// The programs on that `disk` are about to be killed, which the test has asked for.
    pub async fn begin(scenario: &'a Scenario, disk: usize) -> Self {
        let mains = scenario.extension::<Mains>().0.read().await;
        let mut launches = Commands::of(scenario).live();
        launches.retain(|it| it.command.watch.disk == Some(disk) && it.state().over.is_none());
        for launch in &launches {
            launch.state().has_lost_power = true;
            launch.note_addressed(Some(libc::SIGKILL));
            launch.note_signal(libc::SIGKILL);
            if launch.kind.is_process() {
                launch.entry.step("power cut".into());
                launch.event(Topic::Signal, "power cut");
            }
        }
        Self { _mains: mains, launches }
    }

    /// Waits until all their trees are gone.
    pub async fn until_dark(&self) -> Result<(), Error> {
        for launch in &self.launches {
            launch.until_over().await?;
            launch.is_paused.store(false, std::sync::atomic::Ordering::SeqCst);
        }
        Ok(())
    }
}

impl Launch {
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
