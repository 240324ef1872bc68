//! A command's warden: starts one program, and serves it for exactly as long as its tree lives.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use harness_base::protocol::{
    Emptied, Exit, FromCommand, GRACE, ProcessLabel, ProgramSpec, Started, Stop, ToCommand,
};
use harness_base::{Scratch, VecMap, scaled};
use harness_sys::{self as sys, BeforeMain, Channel, Id, Level, Pid, Proc};

use super::reaper::{ALIKE, Reaper};

/// How long a program's children may outlast it before they count as abandoned, given a core.
const ABANDON_GRACE: Duration = Duration::from_millis(200);

struct CommandWarden {
    reaper: Reaper,
    control: Channel,
    program: Pid,
    stop_signal: i32,
    exits: SentExits,
    /// The signal with which we have begun to end the tree.
    stopping: Option<i32>,
}

#[derive(Default)]
struct SentExits {
    program: bool,
    /// For each status, how many orphans have ended with it.
    alike: VecMap<i32, usize>,
    /// The orphans that had been signalled when the program exited, as by the program itself.
    signalled: HashSet<Pid>,
    /// The last orphan to exit, unless it died of such a signal.
    daemon: Option<Exit>,
}

/// Serves the command whose control socket and standard streams these are.
pub(super) fn serve(early: BeforeMain, fds: [OwnedFd; 4], scratch: Scratch) {
    let [control, stdin, stdout, stderr] = fds;
    let mut control = Channel::new(control);
    let mut reaper = match Reaper::new(early, Level::Command, false) {
        Ok(reaper) => reaper,
        Err(error) => return refuse(&control, &error),
    };
    reaper.scratch = Some(scratch);
    match start(&mut reaper, &mut control, [stdin, stdout, stderr]) {
        Ok((program, stop_signal)) => {
            let (exits, stopping) = Default::default();
            CommandWarden { reaper, control, program, stop_signal, exits, stopping }.run();
        }
        Err(error) => refuse(&control, &error),
    }
}

pub(super) fn refuse(control: &Channel, error: &io::Error) {
    let _ = control.send(&FromCommand::Refused(error.raw_os_error(), error.to_string()));
}

fn start(
    reaper: &mut Reaper,
    control: &mut Channel,
    streams: [OwnedFd; 3],
) -> io::Result<(Pid, i32)> {
    let program: ProgramSpec = control.receive(None).ok_or(io::ErrorKind::UnexpectedEof)?;
    #[cfg(feature = "isolated")]
    if let Some(host) = &program.host {
        let moved = sys::move_to_host(host.network.as_path(), &host.name);
        let explain = |error| format!("cannot enter the host `{}`: {error}", host.name);
        moved.map_err(|error| io::Error::other(explain(error)))?;
    }
    let at = sys::now();
    let pid = program.spawn(streams)?;
    reaper.watch(pid);
    if program.reports_children {
        reaper.watch_children_of(pid);
    }
    let id = Id::of(pid);
    let _ = control.send(&FromCommand::Started(Started { root: reaper.root(), program: id, at }));
    Ok((pid, program.stop_signal))
}

impl CommandWarden {
    fn run(mut self) {
        let survivors = loop {
            if self.reaper.is_empty(None) {
                break Vec::new();
            }
            self.send_exits();
            match self.control.try_receive() {
                Some(ToCommand::Signal { signal, group }) => {
                    let reached = self.signal(signal, group);
                    let _ = self.control.send(&FromCommand::Signalled(reached));
                }
                Some(ToCommand::Stop(stop)) => break self.stop(stop),
                None if !self.control.is_closed() && !self.reaper.interrupted() => {
                    self.reaper.wait(&[self.control.as_fd()], None);
                }
                Some(ToCommand::Sweep) | None => {
                    self.stopping = Some(self.stop_signal);
                    break self.reaper.sweep(None, self.stop_signal, scaled(GRACE));
                }
            }
        };
        self.send_exits();
        let (ended, killed) = (self.reaper.ended(None), self.reaper.grace_expired);
        let program = self.reaper.status(self.program);
        let daemon = self.exits.daemon.filter(|it| program.is_some_and(|(_, at)| at <= it.at));
        let over = FromCommand::Over(Emptied {
            ended,
            daemon,
            killed,
            stopped_with: self.stopping,
            peak_memory: sys::reaped_peak_memory(),
        });
        let _ = self.control.send(&if survivors.is_empty() {
            over
        } else {
            FromCommand::Survived(survivors)
        });
    }

    fn send_exits(&mut self) {
        let stopped_with = self.stopping;
        for (pid, status, name) in std::mem::take(&mut self.reaper.failed_children) {
            let exit = Exit { pid, status, at: sys::now(), stopped_with };
            let _ = self.control.send(&FromCommand::ChildFailed(exit, name));
        }
        if let Some((status, at)) = self.reaper.status(self.program)
            && !std::mem::replace(&mut self.exits.program, true)
        {
            let exit = Exit { pid: self.program, status, at, stopped_with };
            let orphans = self.reaper.orphans();
            let pids = orphans.iter().map(|&(pid, _)| pid);
            self.exits.signalled = pids.filter(|&pid| sys::is_signalled_or_gone(pid)).collect();
            let _ =
                self.control.send(&FromCommand::Exited(exit, orphans, sys::reaped_peak_memory()));
        }
        for (pid, status, at) in std::mem::take(&mut self.reaper.exits) {
            let exit = Exit { pid, status, at, stopped_with };
            if !(libc::WIFSIGNALED(status) && self.exits.signalled.contains(&pid)) {
                self.exits.daemon = Some(exit);
            }
            let alike = self.exits.alike.or_default(status);
            *alike += 1;
            if status != 0 && *alike <= ALIKE {
                let _ = self.control.send(&FromCommand::OrphanExited(exit));
            }
        }
    }

    /// How many processes, or groups, the signal reached.
    fn signal(&mut self, signal: i32, group: bool) -> usize {
        self.reaper.adopt_segments();
        if group && self.reaper.status(self.program).is_none() {
            // All at once, as a terminal does. The group's id is that of our unreaped child.
            sys::kill_group(self.program, signal);
            return 1;
        }
        let mut targets = if group { self.reaper.subjects(None) } else { self.leaders() };
        targets.retain(|row| !group || row.group == self.program);
        targets.iter().filter(|row| self.reaper.send(row, &[signal])).count()
    }

    /// The program while it lives, and after that the orphans it left.
    fn leaders(&mut self) -> Vec<Proc> {
        if self.reaper.status(self.program).is_none()
            && let Some(program) = sys::inspect(self.program).filter(Proc::is_alive)
        {
            return vec![program];
        }
        let mut members = self.reaper.members(None);
        members.retain(Proc::is_alive);
        let pids: HashSet<Pid> = members.iter().map(|row| row.id.pid).collect();
        members.retain(|row| !pids.contains(&row.parent));
        members
    }

    /// Signals the leaders alone, so that what they fail to end can be told from what they ended.
    fn stop(
        &mut self,
        Stop { signal, grace, may_have_daemon, hangs_up }: Stop,
    ) -> Vec<ProcessLabel> {
        self.stopping = Some(signal);
        let mut deadline = Instant::now() + grace;
        if sys::Backend::get() == sys::Backend::Portable {
            // A young child in a session of its own is known only by its parent, who is about to go.
            self.reaper.members(None);
        }
        self.reaper.adopt_segments();
        let mut leaders = self.leaders();
        leaders.retain(|row| may_have_daemon || row.id.pid == self.program);
        if hangs_up && !leaders.is_empty() {
            let mut group = self.reaper.subjects(None);
            group.retain(|row| row.group == self.program && row.id.pid != self.program);
            self.reaper.ask_to_end(&group, signal);
        }
        self.reaper.ask_to_end(&leaders, signal);
        let mut overdue = false;
        loop {
            if self.reaper.is_empty(None) {
                return Vec::new();
            }
            leaders.retain(|row| self.reaper.is_unreaped(row.id.pid) || row.id.is_alive());
            if leaders.is_empty() {
                break;
            }
            if self.reaper.interrupted() {
                deadline = deadline.min(Instant::now() + scaled(GRACE));
            }
            if overdue {
                self.reaper.grace_expired = signal != libc::SIGKILL;
                return self.reaper.sweep(None, libc::SIGKILL, Duration::ZERO);
            } else if !self.reaper.pause(deadline) {
                self.reaper.wait_until_empty(None, Duration::ZERO);
                overdue = true;
            }
        }
        if signal != libc::SIGKILL {
            self.reaper.wait_until_empty(None, ABANDON_GRACE);
        }
        let abandoned = ProcessLabel::all(&self.reaper.subjects(None));
        if !abandoned.is_empty() {
            let _ = self.control.send(&FromCommand::Abandoned(abandoned));
        }
        // The real server may be among them, behind a script that did not pass the signal on.
        self.reaper.sweep(None, signal, grace)
    }
}
