//! The server's life, and the clients through which it is asked things.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use harness_base::evidence::Findings;
use harness_base::{
    At, Blocking, Caller, Error, ErrorKind, Result, SLOW, files, lock, poll_until, runtime, text,
};
use harness_core::process::command::{Command, Process, Ready};
use harness_core::scenario::Scenario;
use harness_sys::{self as sys, Id, Pid};
use nix::unistd::{User, geteuid};

use super::pane::{Pane, PaneCommand};
use super::scripts::PaneScripts;

/// The format that [`Row::parse`] reads.
pub(super) const ROW: &str = "#{pane_id} #{pane_pid} #{session_name}";

/// One pane, as tmux lists it.
pub(super) struct Row {
    pub(super) number: u32,
    pub(super) pid: Pid,
    pub(super) session: String,
}

/// What a client printed, or its complaint.
pub(super) type ClientOutput = std::result::Result<String, String>;

pub(super) struct TmuxServer {
    pub(super) scenario: Scenario,
    pub(super) socket: PathBuf,
    pub(super) caller: Caller,
    folder: PathBuf,
    running: OnceLock<ServerProcess>,
    /// Whether it has been ended. Held while it starts and while it ends.
    pub(super) ended: tokio::sync::Mutex<bool>,
    panes: Mutex<Vec<Arc<Pane>>>,
    /// The commands of the sessions that programs make may crash.
    pub(super) may_crash: AtomicBool,
    /// The test's own commands that may, from before they start.
    pub(super) excused: Mutex<Vec<PaneScripts>>,
    pub(super) findings: Mutex<Findings>,
}

pub(super) struct ServerProcess {
    pub(super) program: PathBuf,
    pub(super) process: Process,
}

impl Row {
    pub(super) fn parse(line: &str) -> Option<Self> {
        let mut fields = line.trim_end_matches('\n').strip_prefix('%')?.splitn(3, ' ');
        let (number, pid) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self { number, pid, session: fields.next()?.into() })
    }
}

impl TmuxServer {
    pub(super) fn new(scenario: &Scenario, caller: Caller) -> Self {
        let name = format!("harness-tmux-{}", scenario.next_number("tmux"));
        Self {
            scenario: scenario.clone(),
            socket: scenario.socket_path(&name),
            caller,
            folder: scenario.scratch().root().join(name),
            running: OnceLock::new(),
            ended: tokio::sync::Mutex::new(false),
            panes: Mutex::default(),
            may_crash: AtomicBool::new(false),
            excused: Mutex::default(),
            findings: Mutex::default(),
        }
    }

    /// Makes the test's first server the one that plain `tmux` finds through `TMUX_TMPDIR`, and
    /// starts it. Otherwise the first `tmux new-session` would start a server of its own.
    pub(super) fn become_default(self: &Arc<Self>) {
        let folder = self.scenario.scratch().side().join(format!("tmux-{}", nix::unistd::getuid()));
        let link = || std::os::unix::fs::symlink(&self.socket, folder.join("default"));
        if files::create_private_dir(&folder).and_then(|()| link()).is_ok() {
            // If it cannot start, the first use of it says why.
            let _ = self.start(self.caller).blocking();
        }
    }

    /// Starts the server, unless it has been started.
    pub(super) async fn start(self: &Arc<Self>, caller: Caller) -> Result<&ServerProcess, Error> {
        let ended = self.ended.lock().await;
        if *ended {
            return Err(Error::refused("its server has finished"));
        } else if let Some(running) = self.running.get() {
            return Ok(running);
        }
        let program = self.locate()?;
        self.check_version(&program, caller).await?;
        // `-D` keeps it in the foreground, so that its exit status is known. It has no option of
        // ours, since those would apply to the sessions that a program makes.
        let command = self.scenario.command(&program).unlisted().args(["-D", "-u", "-f"]);
        let mut command = command.args(["/dev/null", "-S"]).arg(&self.socket);
        // tmux runs each command through the login shell, which a service account lacks.
        let user = User::from_uid(geteuid()).ok().flatten();
        if user.is_some_and(|it| it.shell.ends_with("nologin") || it.shell.ends_with("false")) {
            command = command.env("SHELL", "/bin/sh");
        }
        let server = Arc::downgrade(self);
        command.on_failed_child = Some(Arc::new(move |exit, name| {
            server.upgrade().inspect(|server| server.note_failed_child(exit, name));
        }));
        let process = command.ready(Ready::socket(&self.socket)).start_for(caller).await?;
        let running = self.running.get_or_init(|| ServerProcess { program, process });
        self.excuse_traced_crashes();
        Ok(running)
    }

    fn locate(&self) -> Result<PathBuf, Error> {
        let found = files::which("tmux".as_ref(), &self.scenario.original_path());
        found.and_then(|found| std::path::absolute(found).ok()).ok_or_else(|| {
            Error::unproven("tmux is missing: there is no such program on PATH")
                .note("help", "install it; `requires = \"tmux\"` lets the test be skipped")
                .of_kind(ErrorKind::NoSuchProgram)
        })
    }

    /// Before 3.3, tmux ignores a new session's size and writes the time onto a dead pane.
    async fn check_version(&self, program: &Path, caller: Caller) -> Result<(), Error> {
        let answer = self.send(self.scenario.command(program).unlisted().arg("-V"), caller).await?;
        let version = answer.map_err(|complaint| failed(&complaint))?;
        let mut numbers = version.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u32>);
        if numbers.next().zip(numbers.next()).is_some_and(|found| found < (3, 3)) {
            let found = format!("{} is {}", program.display(), version.trim_end());
            return Err(Error::unproven(format!("{found}, and the harness needs 3.3 or later")));
        }
        Ok(())
    }

    pub(super) fn running(&self) -> Option<&ServerProcess> {
        self.running.get()
    }

    pub(super) fn fresh_path(&self) -> PathBuf {
        self.folder.join(format!("pane-{}", self.scenario.next_number("pane")))
    }

    /// The process that tmux named, if the kernel agrees that it is the server's child.
    pub(super) fn child(&self, pid: Pid) -> Option<Id> {
        let server = self.running()?.process.pid() as Pid;
        sys::inspect(pid).filter(|row| row.parent == server).map(|row| row.id)
    }

    /// A client that never starts a server of its own.
    pub(super) fn client(&self, running: &ServerProcess) -> Command {
        let client = self.scenario.command(&running.program).unlisted();
        client.args(["-N", "-u", "-S"]).arg(&self.socket)
    }

    pub(super) async fn send(
        &self,
        client: Command,
        caller: Caller,
    ) -> Result<ClientOutput, Error> {
        let output = self.scenario.bounded("tmux to answer", caller, client.output()).await?;
        let output = output.map_err(|failure| failure.blame(caller))?;
        Ok(match output.status().success() {
            true => Ok(output.stdout().into()),
            false => Err(output.stderr().into()),
        })
    }

    /// Runs a tmux command, none of whose words may be the user's text.
    pub(super) async fn ask(&self, words: &[&str], caller: Caller) -> Result<ClientOutput, Error> {
        match self.running() {
            Some(running) if running.process.is_running() => {
                self.send(self.client(running).args(words), caller).await
            }
            Some(_) => Ok(Err("the server has ended".into())),
            None => Ok(Err("no session has been started".into())),
        }
    }

    /// Every pane. tmux makes it an error to have none.
    pub(super) async fn list(&self, caller: Caller) -> Result<Vec<Row>, Error> {
        if self.running().is_none() {
            self.locate().at(caller)?;
        }
        let answer = self.ask(&["list-panes", "-a", "-F", ROW], caller).await?;
        Ok(answer.unwrap_or_default().lines().filter_map(Row::parse).collect())
    }

    pub(super) fn no_session(&self, name: &str, rows: &[Row]) -> Error {
        let known = self.panes();
        let name_of = |row: &Row| {
            let pane = known.iter().find(|pane| pane.number == row.number);
            text::display_word(pane.map_or(&row.session, |pane| &pane.name))
        };
        let mut names: Vec<String> = rows.iter().map(name_of).collect();
        names.dedup();
        let server = self.running().and_then(|running| running.process.started());
        let sessions = match server {
            _ if !names.is_empty() => names.join(", "),
            Some((_, id)) if !id.is_alive() => "none; the server has ended".into(),
            _ => "none".into(),
        };
        Error::violated(format!("tmux has no session `{name}`"))
            .note("sessions", sessions)
            .of_kind(ErrorKind::NoSuchSession)
    }

    pub(super) fn panes(&self) -> Vec<Arc<Pane>> {
        lock(&self.panes).clone()
    }

    pub(super) fn keep(
        &self,
        name: &str,
        number: u32,
        program: Option<Id>,
        started: Option<PaneCommand>,
    ) -> Arc<Pane> {
        let pane =
            Arc::new(Pane { name: name.into(), number, program, started, ..Pane::default() });
        lock(&self.panes).push(pane.clone());
        let server = self.running().and_then(|running| running.process.started());
        // A command that exits at once is gone before it has a `program`.
        let first = pane.key().and_then(|(_, pid)| self.child(pid));
        if let Some(((_, server), first)) = server.zip(first).filter(|_| pane.holder().is_none()) {
            runtime::core().spawn(have_reaped(server, first));
        }
        pane
    }
}

/// tmux loses the SIGCHLD of a pane's first process if that comes while it updates `utmp`. It then
/// never has the status, and keeps the pane, so this sends it another.
pub(super) async fn have_reaped(server: Id, first: Id) {
    poll_until!(SLOW, {
        let Some(row) = first.row().filter(|row| row.parent == server.pid) else { return Some(()) };
        if !row.is_alive() {
            let _ = sys::signal(server, &[libc::SIGCHLD]);
        }
        None
    })
    .await
}

/// tmux refused something that it should have done.
pub(super) fn failed(complaint: &str) -> Error {
    Error::unproven(format!("tmux failed: {}", complaint.trim_end()))
}
