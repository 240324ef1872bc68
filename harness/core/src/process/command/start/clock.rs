//! Which commands are on the test's clock, and which seem to have been forgotten.

use std::ffi::OsString;
use std::sync::MutexGuard;

use harness_base::protocol::watch::Clocked;
use harness_base::{OnDrop, lock};
use harness_sys::Pty;

use super::launch::Launch;
use crate::process::command::{Command, Commands, Process};
use crate::scenario::Scenario;

/// Of the commands that are said to be neither on nor off the clock, these may have been meant for it.
#[derive(Default)]
struct Forgotten {
    has_moved: bool,
    is_moving: bool,
    /// The names of those that ran while it moved, and of those that were started afterwards.
    names: Vec<String>,
    /// The names and programs of those that were only run afterwards.
    later_runs: Vec<(String, OsString)>,
    /// The programs of the commands that have been on it.
    programs: Vec<OsString>,
}

fn forgotten(scenario: &Scenario) -> MutexGuard<'_, Forgotten> {
    lock(scenario.extension())
}

fn add_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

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
    /// `Unproven`, since it may be the one whose timeout the test is about. So does a command that is
    /// `run` while the clock changes, or afterwards if its program has run on the clock too.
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
        let (command, all) = (&self.command, &mut *forgotten(&self.command.scenario));
        let (name, program) = (command.name.clone(), command.program.clone());
        match command.watch.clock {
            Clocked::On(_) => add_once(&mut all.programs, program),
            Clocked::Unsaid if all.has_moved && !command.is_tool => {
                match all.is_moving || self.kind.is_process() {
                    true => add_once(&mut all.names, name),
                    false => add_once(&mut all.later_runs, (name, program)),
                }
            }
            _ => {}
        }
    }
}

impl Scenario {
    /// The whole clock is being changed, until the result is dropped.
    pub fn while_clock_moves(&self) -> OnDrop {
        {
            let mut all = forgotten(self);
            (all.has_moved, all.is_moving) = (true, true);
        }
        let (live, scenario) = (Commands::of(self).live(), self.clone());
        for launch in live {
            // A `run` returns when its program exits, a moment before its tree is known to be empty.
            let has_exited = launch.state().exits.of_program.is_some();
            if !has_exited || !launch.members().is_empty() {
                launch.note_if_forgotten();
            }
        }
        OnDrop::new(move || forgotten(&scenario).is_moving = false)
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
        let all = forgotten(self);
        let mut names = all.names.clone();
        for (name, _) in all.later_runs.iter().filter(|run| all.programs.contains(&run.1)) {
            add_once(&mut names, name.clone());
        }
        names
    }
}
