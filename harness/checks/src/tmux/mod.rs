//! A private server of the real tmux, for programs that need a terminal.
//!
//! tmux reads meaning into its arguments: a trailing `;`, formats, key names, flags and targets.
//! So no text of the user's is ever one of them. A command goes through a script, typed text as
//! hexadecimal, a name escaped, and a session is addressed by its pane's number.

mod crashes;
mod echo;
mod ending;
mod pane;
mod remains;
mod scripts;
mod server;
mod session;
mod words;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use harness_base::evidence::{Report, Topic};
use harness_base::{Caller, Error, Result, caller, debug, lock, runtime};
use harness_core::process::command::Command;
use harness_core::scenario::{Scenario, Slot};

use pane::PaneCommand;
use scripts::PaneScripts;
use server::TmuxServer;

pub use session::TmuxSession;

/// Follows the making of one of the test's own sessions, and so applies to it alone. It keeps the
/// last screen of a command that exits.
const OPTIONS: [[&str; 5]; 5] = [
    [";", "set", "-p", "remain-on-exit", "on"],
    [";", "set", "-p", "remain-on-exit-format", ""],
    [";", "set", "-p", "scroll-on-clear", "off"],
    [";", "set", "-w", "automatic-rename", "off"],
    [";", "set", "--", "status", "off"],
];

/// A private tmux server. It lives until the test ends, even if this is dropped.
///
/// [Terminals](manual/terminal/index.html) is the guide.
///
/// The server has its own socket, and reads no user or system configuration. To a program it is a tmux
/// that is already running, whose sessions have the default options and end with their commands. They
/// get your login shell, or `/bin/sh` if you have none.
///
/// It ends after every `Process` has stopped, and takes all that its panes started with it. A process
/// that outlives its terminal is a leak, unless the test has `allow_leaks`. If the server crashes or is
/// killed, its report is `Unproven` with the reason `server-lost`.
///
/// tmux never interprets your text: `;`, `#{..}`, a leading `-`, key names and target syntax are
/// ordinary in names, arguments and typed text.
///
/// # Crashes
///
/// A crash of a pane's command fails the test, unless it [`may_crash`](Self::may_crash). Any other
/// ending of a session that a program has made is that program's business.
///
/// tmux tells no one how such a session ended, so the harness watches the server, and none of its panes,
/// with ptrace. On macOS, or where ptrace is refused, the crash is seen only if the test has taken the
/// [`session`](Self::session) before it. A panic that exits with a plain code always needs that handle.
///
/// # Evidence
///
/// The server has no named events. Its entry lists the sessions by name, each with what the test did
/// to it, less the typed text. The full entry adds the server's `program`, `pid` and `socket`, and each
/// session's `pid` and last captured `screen`.
///
/// ```json
/// {"kind": "tmux", "verdict": "held", "sessions": [
///   {"name": "work", "command": "sh", "steps": ["text", "keys Enter", "resize 100x30", "exit 0", "kill"]}
/// ]}
/// ```
///
/// A failed test prints each session's last screen, with `[tmux NAME]` before each line. After a
/// timeout, or a failure that only the end of the test reveals, that is the last one that the test captured.
#[derive(Clone)]
pub struct Tmux {
    server: Arc<TmuxServer>,
    slot: Slot,
}

/// A tmux session that is yet to be started.
#[derive(Clone, Debug)]
#[must_use = "a session does nothing until `start`"]
pub struct NewTmuxSession {
    tmux: Tmux,
    name: String,
    command: Command,
    size: (u16, u16),
    has_holder: bool,
}

#[track_caller]
pub fn tmux(scenario: &Scenario) -> Tmux {
    let (server, caller) = (Arc::new(TmuxServer::new(scenario, caller())), caller());
    if scenario.ensure_unfinished(caller).is_ok() {
        server.become_default();
        let server = server.clone();
        // Cleanups are the last step at which the server is up and a client can be run.
        scenario.within(2 * session::CAPTURE_LIMIT).defer(async move {
            if server.scenario.has_failed() {
                session::capture_all(&server, caller).await;
            }
            Ok(())
        });
    }
    Tmux { slot: scenario.adopt(Arc::new(ending::TmuxFixture(server.clone())), caller), server }
}

impl Tmux {
    /// Lets the commands of the sessions that programs make on this server crash.
    ///
    /// For a [`new_session`](Self::new_session), declare [`Command::may_crash`] instead.
    pub fn may_crash(self) -> Self {
        self.server.may_crash.store(true, SeqCst);
        self.server.excuse_traced_crashes();
        self
    }

    /// Describes a session whose one pane runs `command`, with its arguments, variables and folder.
    ///
    /// A program finds the session by this name, such as `proj/main` or `my work`. Only `.`, `:` and `\`,
    /// which tmux cannot keep in a name, become octal escapes there.
    ///
    /// `TERM` is `screen-256color` and `SHELL` is `/bin/sh`, unless the command sets them. Its variables
    /// need names that a shell accepts.
    ///
    /// The command may not have `stdin`, `ready` or `record_output`: type into the session, and wait for its text.
    /// Its [`timeout`](Command::timeout) limits each wait of the session, in place of 30 seconds.
    pub fn new_session(&self, name: &str, command: Command) -> NewTmuxSession {
        NewTmuxSession {
            tmux: self.clone(),
            name: name.into(),
            command,
            size: harness_core::terminal::screen_checks::DEFAULT_SIZE,
            has_holder: true,
        }
    }

    /// The session with exactly this name, which a program may have made through the
    /// [`socket`](Self::socket_path). If there is none, the error is [`NoSuchSession`](harness_base::ErrorKind::NoSuchSession).
    ///
    /// To keep the end of a program's session, this gives its pane a `pane-died` hook, which leaves two
    /// paste buffers named `harness-*`. It does not if the program has set `remain-on-exit` or a
    /// `pane-exited` hook.
    #[track_caller]
    pub fn session(
        &self,
        name: &str,
    ) -> impl Future<Output = Result<TmuxSession, Error>> + Send + use<> {
        let (server, name, caller) = (self.server.clone(), name.to_owned(), caller());
        runtime::boxed(async move {
            let rows = server.list(caller).await?;
            let known = server.panes();
            let ours = rows.iter().find_map(|row| {
                known.iter().find(|pane| pane.number == row.number && pane.name == name).cloned()
            });
            // For one of the test's own, this would be the escaped form of its name.
            let is_theirs = |row: &&server::Row| {
                known.iter().all(|pane| pane.number != row.number || pane.started.is_none())
            };
            let pane = match (ours, rows.iter().find(|row| row.session == name).filter(is_theirs)) {
                (Some(pane), _) => pane,
                (None, Some(row)) => {
                    let program = server.child(row.pid);
                    server.keep_remains(row.number, caller).await?;
                    server.keep(&name, row.number, program, None)
                }
                (None, None) => return Err(server.no_session(&name, &rows).at(caller)),
            };
            Ok(TmuxSession::new(server, pane, None))
        })
    }

    /// The server's socket, for `tmux -S`. The test's first server listens at once, and any other
    /// from its first session on.
    pub fn socket_path(&self) -> &Path {
        &self.server.socket
    }

    /// Ends the server and all in its panes, and hands the report to the test to judge.
    #[track_caller]
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        let (Self { server, slot }, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            session::capture_all(&server, caller).await;
            slot.finish().await
        })
    }
}

impl NewTmuxSession {
    /// Sets the size of the terminal, in place of 80 columns and 24 rows. Each side may be 2 to 1,000.
    pub fn size(mut self, columns: u16, rows: u16) -> Self {
        self.size = (columns, rows);
        self
    }

    /// Makes the command itself the process that tmux calls `pane_pid`, as plain `tmux new-session`
    /// does. That is where a program looks for its agent with `pgrep -P`.
    ///
    /// Otherwise that process is a small `/bin/sh` script, the command's parent. Without the script, tmux
    /// may drop what the command prints just before it exits.
    pub fn as_pane_pid(mut self) -> Self {
        self.has_holder = false;
        self
    }

    /// Starts the session, and returns once its command has been executed.
    ///
    /// The error is [`NoSuchProgram`](harness_base::ErrorKind::NoSuchProgram) if tmux is not on `PATH`,
    /// where stubs do not count, or if the command is missing. It is
    /// [`Refused`](harness_base::ErrorKind::Refused) for a bad size, or a name that is empty or taken.
    #[track_caller]
    pub fn start(self) -> impl Future<Output = Result<TmuxSession, Error>> + Send + use<> {
        let caller = caller();
        runtime::boxed(async move {
            let context = format!("cannot start the tmux session `{}`", self.name);
            self.launch(caller).await.map_err(|failure| failure.context(&context).at(caller))
        })
    }

    async fn launch(self, caller: Caller) -> Result<TmuxSession, Error> {
        let Self { tmux: Tmux { server, .. }, name, command, size, has_holder } = self;
        server.scenario.ensure_unfinished(caller)?;
        let (escaped, [columns, rows]) = (words::session_name(&name)?, words::size(size)?);
        let running = server.start(caller).await?;
        let scripts = PaneScripts {
            holder: server.fresh_path(),
            has_holder,
            tmux: running.program.clone(),
            socket: server.socket.clone(),
        };
        let scripts = scripts.write(&command, &server.client(running)).await?;
        lock(&server.excused).extend(command.may_crash.then(|| scripts.clone()));
        let request = server
            .client(running)
            .args(["new-session", "-d", "-P", "-F", server::ROW, "-s", &escaped])
            .args(["-x", &columns, "-y", &rows, "--"])
            .args(scripts.arguments())
            .args(OPTIONS.as_flattened());
        let answer = server.send(request, caller).await?;
        let Some(row) = answer.as_deref().ok().and_then(server::Row::parse) else {
            let complaint = answer.unwrap_or_else(|complaint| complaint);
            return Err(match complaint.starts_with("duplicate session") {
                true => Error::refused("there is one of that name already"),
                false => server::failed(&complaint),
            });
        };
        let executed = scripts.executed(server.child(row.pid));
        let what = format!("the tmux session `{name}` to execute its command");
        let program = server.scenario.bounded(&what, caller, executed).await?;
        let may_crash = command.may_crash;
        let started = PaneCommand { words: command.words(), scripts, may_crash, caller };
        let pane = server.keep(&name, row.number, program, Some(started));
        server.scenario.event(&name, Topic::Start, "start");
        Ok(TmuxSession::new(server, pane, command.timeout))
    }
}

debug!(Tmux, |it| [("socket", it.socket_path())]);
