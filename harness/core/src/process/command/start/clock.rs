//! Which commands are on the test's clock, and which seem to have been forgotten.

use std::sync::Mutex;

use harness_base::lock;
use harness_base::protocol::watch::Clocked;
use harness_sys::Pty;

use super::launch::Launch;
use crate::process::command::{Command, Commands, Process};
use crate::scenario::Scenario;

/// The names of the started programs that are not said to be on or off the clock. `None` until it is moved.
#[derive(Default)]
struct Forgotten(Mutex<Option<Vec<String>>>);

/// What [`Command::on_clock`] takes, which is a `Clock`.
pub trait OnClock {}

impl<T: OnClock> OnClock for &T {}

impl Command {
    /// Has the program, with all its descendants, go by the test's [`Clock`](clock/struct.Clock.html).
    ///
    /// It stays on the clock over restarts, also with
    /// [`restart_with`](crate::process::command::Process::restart_with). It is traced, so a debugger
    /// cannot attach to it, and setuid has no effect in it.
    ///
    /// Where programs cannot be traced, as on macOS or in a tmux session, starting the command is
    /// [`Refused`](harness_base::ErrorKind::Refused).
    pub fn on_clock(mut self, _clock: &impl OnClock) -> Self {
        self.watch.clock = Clocked::On(0);
        self
    }

    /// Says that the program is meant to keep real time, though the test moves its clock.
    ///
    /// Otherwise a started program that is not [`on_clock`](Self::on_clock) makes the clock's report
    /// `Unproven`, since it may be the one whose timeout the test is about. A command that is `run` to its
    /// end needs neither.
    pub fn off_clock(mut self) -> Self {
        self.watch.clock = Clocked::Off;
        self
    }
}

impl Process {
    /// If it is on the clock: its test, and the number that it has there.
    #[doc(hidden)]
    pub fn place_on_clock(&self) -> Option<(Scenario, usize)> {
        let launch = self.launch();
        launch.command.watch.clock.number()?;
        Some((self.scenario(), launch.entry.process))
    }
}

impl Launch {
    pub(super) fn note_if_forgotten(&self) {
        let command = &self.command;
        if self.kind.is_process()
            && !command.is_tool
            && command.watch.clock == Clocked::Unsaid
            && let Some(names) = &mut *lock(&command.scenario.extension::<Forgotten>().0)
            && !names.contains(&command.name)
        {
            names.push(command.name.clone());
        }
    }
}

impl Scenario {
    /// From now on it matters whether a started program is on the clock.
    pub fn note_clock_moved(&self) {
        lock(&self.extension::<Forgotten>().0).get_or_insert_default();
        let live = Commands::of(self).live();
        live.iter().for_each(|launch| launch.note_if_forgotten());
    }

    /// Passes on what is on its way to or from the programs though no process is at work: the kernel
    /// delivers a terminal's bytes in a thread of its own, and log files are polled.
    pub fn catch_up_with_programs(&self) {
        let live = Commands::of(self).live();
        for launch in live {
            let _ =
                launch.state().output.terminal().and_then(|it| it.pty().map(Pty::deliver_input));
            launch.read_now();
        }
    }

    pub fn forgotten_by_clock(&self) -> Vec<String> {
        lock(&self.extension::<Forgotten>().0).clone().unwrap_or_default()
    }
}
