//! Describing a program to run, and running it to its exit.
//!
//! | Part | Holds |
//! |---|---|
//! | here | `Command`, with `run` and `output` |
//! | `setup/` | what is settled before a start |
//! | `start/` | one start: its warden, its streams and its signals |
//! | `ready/` | when a start counts as ready |
//! | `output/`, `logs/`, `tty/` | what it writes to its streams, its log files and its terminal |
//! | `endings/` | how it ends, and whether that fails the test |
//! | `process` | `Process`: a started command, across restarts |
//! | `history`, `group` | all the commands of a scenario, and those of one piece of work |
//! | `stopping` | ending them all, for the teardown |

mod endings;
pub mod group;
mod history;
mod logs;
#[cfg(feature = "chaos")]
mod node;
mod output;
mod process;
mod ready;
mod setup;
mod start;
pub mod stopping;
#[cfg_attr(not(feature = "terminal"), allow(dead_code))]
pub(crate) mod tty;

use std::ffi::{OsStr, OsString};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::time::Duration;

use harness_base::protocol::watch::Watch;
use harness_base::{At, Caller, Error, Read, Result, Signal, caller, debug, runtime, scaled, text};
use harness_sys::{Limits, User};

use crate::scenario::{Probing, Scenario};
use history::CommandEntry;
use start::input::Input;
use start::launch::{Launch, StartKind};
use start::stdout::Stdout;

pub use endings::unread::judge_unread;
pub use endings::verdict::{Ending, Endings, MAY_CRASH, how_it_ended};
pub use history::Commands;
pub use output::capture::Capture;
pub use output::value::Output;
pub use process::Process;
pub use process::Until;
pub use ready::Ready;
pub use setup::unprivileged::note_binary;
#[cfg(feature = "clock")]
pub use start::clock::OnClock;
pub use start::owner::{self, OwningCommand};
#[cfg(feature = "disk")]
pub use start::power::{OnDisk, Outage};
pub use start::usage::Usage;

const OUTPUT_LIMIT: usize = 8 << 20;

/// Is told the exit and the name of each child of a program that fails, where ptrace can show that.
type OnFailedChild = std::sync::Arc<dyn Fn(harness_base::protocol::Exit, &str) + Send + Sync>;

/// A program to run, as [`Scenario::command`](struct.Scenario.html#method.command) describes it.
///
/// The harness keeps track of each command's *tree*: the program and every process that descends from it,
/// daemons included. The guides are [Command-line programs](manual/cli/index.html) and
/// [Servers](manual/servers/index.html).
///
/// Output is read as it comes, even while the test blocks. The first 64 KiB of each stream is echoed into
/// the test's own output.
///
/// # The environment
///
/// The program starts in a process group of its own, with default signal handling and umask 022. It has no
/// terminal unless you give it one. It gets only these variables, so add any other with [`env`](Self::env)
/// or [`pass_env`](Self::pass_env).
///
/// | Variables | Value |
/// |---|---|
/// | `HOME`, `TMPDIR`, `XDG_{CONFIG,CACHE,DATA,STATE}_HOME`, `XDG_RUNTIME_DIR`, `TMUX_TMPDIR`, `SCREENDIR` | folders that are private to the test |
/// | `GIT_CEILING_DIRECTORIES`, `GIT_CONFIG_NOSYSTEM` | set so that git stays in the test's folders and reads no system configuration |
/// | `CARGO_INSTALL_ROOT` | under the private home, unless the command is given a `CARGO_HOME` of its own |
/// | `PATH` | the test's, with stubs first |
/// | `LANG`, `LC_ALL` | `C.UTF-8`, or `en_US.UTF-8` before macOS 15 |
/// | `TZ` | `UTC` |
/// | `LLVM_PROFILE_FILE`, `GCOV_*`, `GOCOVERDIR`, `NODE_V8_COVERAGE`, `COVERAGE_PROCESS_START`, `COVERAGE_FILE` | the test's, for coverage |
/// | `ASAN_*`, `LSAN_*`, `MSAN_*`, `TSAN_*`, `UBSAN_*`, `RUST_BACKTRACE`, `RUST_LIB_BACKTRACE` | the test's; `UBSAN_OPTIONS` defaults to `print_summary=1` |
/// | `LD_LIBRARY_PATH`, `LD_PRELOAD`, `DYLD_*`, `CARGO`, `CARGO_HOME`, `RUSTUP_HOME`, `RUSTUP_TOOLCHAIN` | the test's |
///
/// [`env_clear`](Self::env_clear) leaves `HOME`, `TMPDIR`, `TMUX_TMPDIR`, `SCREENDIR`,
/// `GIT_CEILING_DIRECTORIES`, `CARGO_INSTALL_ROOT` and `RUSTUP_HOME`.
///
/// # Errors
///
/// | [`kind()`](Error::kind) | When |
/// |---|---|
/// | `NoSuchProgram` | The program or its interpreter is missing or not executable, or CRLF or a byte order mark spoils its `#!` line. A test that expects this must ask for the kind. |
/// | `Refused` | The executable does not have the given `sha256`, a pattern would match any text, or two settings conflict. |
/// | `Exited` | The program of a `run` was unsuccessful, or a program ended before it was ready, printed the text or got the signal. |
/// | `TimedOut` | A wait reached its limit. |
///
/// # Crashes
///
/// A program, or a daemon that it left, has crashed if it:
///
/// - ends by a SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS or SIGTRAP that the test did not send, even
///   if a wrapper shell passes that on as exit code 128 + n;
/// - prints a Rust panic or a sanitizer's report on stderr, even if it lives on, or prints one on stdout
///   and ends with it;
/// - exits with 1 right after Python or Node has reported an uncaught exception, or loses a thread to one
///   in Python or Java; or
/// - exits with 2 after listing its goroutines, as a Go program does after a panic.
///
/// A crash fails the test whenever it happens: in `run` or `output`, in a wait's check, or at the test's
/// end. Only [`may_crash`](Self::may_crash) excuses it. A runner of Rust tests, whose stdout ends in
/// `test result:`, may print their panics. If a process's own parent collects its crash, only the option
/// [`trace`](manual/processes/index.html) can see that.
///
/// # Exits
///
/// A started program that exits with an error or by a signal fails the test, unless the test
/// [waits](Process::wait) for it or has asked it to end. The test asks with the command's stop signal,
/// SIGTERM, SIGINT, SIGQUIT, SIGABRT or SIGKILL. A `stop` or `restart` after the exit does not excuse it.
///
/// Exit code 0 is fine, except from a *server*, which is a program that was [ready](Ready) by a port or a
/// socket of its own. A server may exit with 0 once the test has asked it to end or has closed its stdin.
/// If you tell it to quit in any other way, wait for it.
///
/// For a program that daemonises, these rules apply to the daemon. What a program leaves running counts
/// as its daemon, with two exceptions in which it is a leak: the program exited only after the test gave
/// it a signal or input, or it is a server and nothing listens any more.
///
/// # Stopping
///
/// 1. The program alone gets its [stop signal](Self::stop_signal).
/// 2. If it has not exited after its [grace period](Self::grace), it gets SIGKILL.
/// 3. Processes that outlive it by 200 ms are listed in [`Output::abandoned`]. They get the signal and a
///    grace period of their own, so that a server behind a start script can shut down properly.
///
/// A program that needs SIGKILL or exits with an error fails the test, unless the test checks the
/// `status()` from `stop` or `restart`. Dying of the stop signal is no error. Abandoned processes are a
/// leak, unless the test checks `abandoned()` or has the option `allow_leaks`. A program that the test
/// stops with SIGKILL cannot end its children, so those are no leak.
///
/// A loaded machine does not cut a shutdown short. When a grace period ends, a process may use another
/// 100 ms of CPU time if it has a runnable thread, or waits only for the harness to observe or trace it.
/// The harness waits up to 20 seconds for it to get that time. The check for leaks makes the same allowance.
#[derive(Clone)]
#[must_use = "a command does nothing until `run`, `output` or `start`"]
pub struct Command(Box<Settings>);

/// The fields of a [`Command`]. They are boxed, since a test moves its command at each call.
#[doc(hidden)]
#[derive(Clone)]
pub struct Settings {
    scenario: Scenario,
    program: OsString,
    pub name: String,
    arg0: Option<OsString>,
    arguments: Vec<OsString>,
    env: Vec<(OsString, Option<OsString>)>,
    env_cleared: bool,
    dir: PathBuf,
    stdin: Input,
    stdout: Stdout,
    merges_stderr: bool,
    records_output: bool,
    output_rules: output::guard::OutputRules,
    log_files: Vec<PathBuf>,
    terminal: Option<tty::TerminalSpec>,
    /// Whom it runs as, if not as we do.
    user: Option<User>,
    is_unprivileged: bool,
    limits: Limits,
    #[cfg(feature = "isolated")]
    host: Option<crate::host::Host>,
    pub watch: Watch,
    /// Why it must not be run.
    pub(crate) refusal: Option<Error>,
    pub timeout: Option<Duration>,
    ready: Vec<Ready>,
    sha256: Option<String>,
    output_limit: usize,
    stop_signal: Option<Signal>,
    grace: Option<Duration>,
    pub may_crash: bool,
    pub on_failed_child: Option<OnFailedChild>,
    /// One of the harness's own tools, whose runs are not the test's behaviour.
    is_tool: bool,
    /// The repeated check that has run it.
    probe: Option<Probing>,
}

#[doc(hidden)]
impl Deref for Command {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.0
    }
}

#[doc(hidden)]
impl DerefMut for Command {
    fn deref_mut(&mut self) -> &mut Settings {
        &mut self.0
    }
}

impl Scenario {
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.new_command(program.as_ref())
    }

    fn new_command(&self, program: &OsStr) -> Command {
        Command(Box::new(Settings {
            scenario: self.clone(),
            program: program.into(),
            name: text::lossless(Path::new(program).file_name().unwrap_or(program)),
            arg0: None,
            arguments: Vec::new(),
            env: Vec::new(),
            dir: self.dir().into(),
            env_cleared: false,
            stdin: None,
            stdout: Stdout::Usual,
            merges_stderr: false,
            records_output: self.records_output(),
            output_rules: Default::default(),
            log_files: Vec::new(),
            terminal: None,
            user: None,
            is_unprivileged: false,
            limits: Limits::default(),
            #[cfg(feature = "isolated")]
            host: None,
            watch: Watch::default(),
            refusal: None,
            timeout: None,
            ready: Vec::new(),
            sha256: None,
            output_limit: OUTPUT_LIMIT,
            stop_signal: None,
            grace: None,
            may_crash: false,
            on_failed_child: None,
            is_tool: false,
            probe: None,
        }))
    }
}

impl Command {
    /// Adds an argument. No shell sees it.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.with_argument(argument.as_ref())
    }

    fn with_argument(mut self, argument: &OsStr) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// Adds several arguments.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("printf").args(["%s|", "two words", "$HOME"]).run().await?;
    /// assert_eq!(output.stdout(), "two words|$HOME|");
    /// # Ok(()) }
    /// ```
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        for argument in arguments {
            self = self.with_argument(argument.as_ref());
        }
        self
    }

    /// Sets the name that the program is called by, its `argv[0]`, as for a binary with several names.
    ///
    /// It is refused for a `#!` script, since the kernel gives the interpreter the script's path in its
    /// place. A tmux session refuses it too.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("sh").arg0("shell").args(["-c", "echo $0"]).run().await?;
    /// assert_eq!(output.stdout(), "shell\n");
    /// # Ok(()) }
    /// ```
    pub fn arg0(mut self, name: impl AsRef<OsStr>) -> Self {
        self.arg0 = Some(name.as_ref().into());
        self
    }

    /// Sets the folder to start in. A relative path is under [`Scenario::dir`](struct.Scenario.html#method.dir).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("project/notes", "")?;
    /// assert_eq!(s.command("ls").current_dir("project").run().await?.stdout(), "notes\n");
    /// # Ok(()) }
    /// ```
    pub fn current_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.dir = self.scenario.dir().join(dir.as_ref());
        self
    }

    /// Limits `run` and `output`, or each wait of a started [`Process`], readiness included.
    ///
    /// A `run`, `output` or `start` that passes its limit has its whole tree ended.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let slow = s.command("sleep").arg("600").timeout(std::time::Duration::from_millis(50));
    /// assert_eq!(slow.run().await.unwrap_err().kind(), harness::ErrorKind::TimedOut);
    /// # Ok(()) }
    /// ```
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self.scenario = self.scenario.within(limit);
        self
    }

    /// Makes `start` and `restart` wait for a condition. Given several, they wait for all.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let server = s.command("sh").args(["-c", "echo listening; exec cat"]);
    /// let server = server.ready(harness::Ready::line("listening")).start().await?;
    /// assert_eq!(server.stdout(), "listening\n");
    /// # Ok(()) }
    /// ```
    pub fn ready(mut self, ready: Ready) -> Self {
        self.ready.push(ready);
        self
    }

    /// Names the command in reports, logs and events, in place of the program's file name.
    pub fn name(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// Refuses to run any executable but the one with this SHA-256, given in hexadecimal.
    ///
    /// Each start checks it anew. For a script, it covers the script and not its interpreter.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let refused = s.command("true").sha256(&"0".repeat(64)).run().await;
    /// assert_eq!(refused.unwrap_err().kind(), harness::ErrorKind::Refused);
    /// # Ok(()) }
    /// ```
    pub fn sha256(mut self, digest: &str) -> Self {
        self.sha256 = Some(digest.to_ascii_lowercase());
        self
    }

    /// Keeps the last `bytes` of each stream, in place of the last 8 MiB.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("printf").arg("0123456789").output_limit(4).run().await?;
    /// assert!(output.truncated());
    /// assert_eq!(output.stdout(), "6789");
    /// # Ok(()) }
    /// ```
    pub fn output_limit(mut self, bytes: usize) -> Self {
        self.output_limit = bytes;
        self
    }

    /// Sends stderr to the same pipe as stdout, as `2>&1` does, which keeps their exact order.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let script = s.command("sh").args(["-c", "echo a; echo b >&2; echo c"]);
    /// assert_eq!(script.merge_stderr().run().await?.stdout(), "a\nb\nc\n");
    /// # Ok(()) }
    /// ```
    pub fn merge_stderr(mut self) -> Self {
        self.merges_stderr = true;
        self
    }

    /// Puts the lines of stdout and stderr into this command's entry in the evidence, so that the
    /// snapshot changes when they do. `#[harness::e2e(record_output)]` does that for every command.
    ///
    /// The lines read as they do in an [`Output`]. A started program is recorded up to its end, including
    /// what it prints while it is stopped, and `\ start 2` marks where the lines after a restart begin.
    /// Commands inside a repeated check or in a tmux session are not recorded.
    ///
    /// The test fails if a recorded stream has more than 1 MiB, or all together more than 16 MiB.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("pwd").record_output().run().await?;
    /// assert_eq!(s.finish().await?.stable()["commands"][0]["stdout"], harness::json!(["[dir]"]));
    /// # Ok(()) }
    /// ```
    pub fn record_output(mut self) -> Self {
        self.records_output = true;
        self
    }

    /// Sets the signal that asks the program to stop, in place of [`Signal::Term`], or of
    /// [`Signal::Hup`] in a terminal.
    pub fn stop_signal(mut self, signal: Signal) -> Self {
        self.stop_signal = Some(signal);
        self
    }

    /// Sets how long a started program has to exit before SIGKILL.
    ///
    /// The default is 5 seconds for `stop` and `restart`, and 1 second at the end of the test.
    /// [Stopping](Command#stopping) has the whole sequence.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// # use std::os::unix::process::ExitStatusExt;
    /// let deaf = s.command("sh").args(["-c", "trap '' TERM; echo up; exec cat"]);
    /// let deaf = deaf.ready(harness::Ready::line("up")).grace(std::time::Duration::from_millis(50));
    /// let output = deaf.start().await?.stop().await?;
    /// assert_eq!(output.status().signal(), Some(harness::Signal::Kill.number()));
    /// # Ok(()) }
    /// ```
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = Some(grace);
        self
    }

    /// Lets the program, or a daemon that it leaves, [crash](Command#crashes) without failing the test.
    ///
    /// Nothing else does: a test that only expects a failure would take a crash for a refusal.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let plugin = s.command("sh").args(["-c", "ulimit -c 0; kill -SEGV $$"]).may_crash().start().await?;
    /// s.eventually("the plugin is gone", || async { Ok(!plugin.is_running()) }).await?;
    /// # Ok(()) }
    /// ```
    pub fn may_crash(mut self) -> Self {
        self.may_crash = true;
        self
    }

    /// For the harness's own tools, whose runs are not the test's behaviour.
    #[doc(hidden)]
    pub fn unlisted(mut self) -> Self {
        self.is_tool = true;
        self
    }

    /// Whether it is in the timeline, the named events and the stable evidence.
    fn is_listed(&self) -> bool {
        !self.is_tool && self.probe.is_none()
    }

    fn host_name(&self) -> Option<&str> {
        #[cfg(feature = "isolated")]
        if let Some(host) = &self.host {
            return Some(host.name());
        }
        None
    }

    /// Whether it is ready once it listens.
    fn is_server(&self) -> bool {
        self.ready.iter().any(Ready::is_listening)
    }

    /// Whether the test has asked for something that takes reading its output.
    fn needs_pipes(&self) -> bool {
        let is_recorded = self.records_output && !self.scenario.records_output();
        is_recorded
            || !(self.ready.is_empty() && self.output_rules.is_empty() && self.log_files.is_empty())
    }

    /// An interactive shell ignores SIGTERM. What ends one is that its terminal hangs up.
    fn signal_to_stop(&self) -> Signal {
        self.stop_signal.unwrap_or(if self.terminal.is_some() { Signal::Hup } else { Signal::Term })
    }

    /// At most `limit` characters of the command line.
    fn line(&self, limit: usize) -> String {
        let mut line = text::line_of(&self.words());
        if let Some(name) = &self.arg0 {
            line += &format!(" (called as {})", text::line_of(&[text::lossless(name)]));
        }
        text::excerpt(&line, limit)
    }

    /// Runs the program to its exit, which must be successful.
    ///
    /// This returns when the program itself exits, even if a child still holds its pipes. Whatever it
    /// leaves running stays alive, and is a leak if it is still there when the test ends. Dropping the
    /// future ends the whole tree.
    ///
    /// An unsuccessful exit is an error of the kind [`Exited`](harness_base::ErrorKind::Exited), which shows
    /// the program's last lines. [Errors](Command#errors) has the other kinds.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// assert_eq!(s.command("echo").arg("hi").run().await?.stdout(), "hi\n");
    /// assert_eq!(s.command("false").run().await.unwrap_err().kind(), harness::ErrorKind::Exited);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn run(self) -> impl Future<Output = Result<Output, Error>> + Send {
        self.complete(Some(0), Until::ProgramExits, caller())
    }

    /// Like [`run`](Self::run), but an unsuccessful exit is no error. The test must then check
    /// the [`status`](Output::status).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("sh").args(["-c", "echo no such user >&2; exit 3"]).output().await?;
    /// assert_eq!((output.status().code(), output.stderr()), (Some(3), "no such user\n"));
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn output(self) -> impl Future<Output = Result<Output, Error>> + Send {
        self.complete(None, Until::ProgramExits, caller())
    }

    /// Like [`run`](Self::run), for a program that must exit with this code and no other.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("sh").args(["-c", "echo no such user >&2; exit 3"]).fails(3).await?;
    /// assert_eq!(output.stderr(), "no such user\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn fails(self, code: i32) -> impl Future<Output = Result<Output, Error>> + Send {
        self.complete(Some(code), Until::ProgramExits, caller())
    }

    /// Runs the program to its exit, which must be with `code` if that is given.
    #[doc(hidden)]
    pub fn complete(
        self,
        code: Option<i32>,
        until: Until,
        caller: Caller,
    ) -> impl Future<Output = Result<Output, Error>> + Send {
        let (command, input, entry) = CommandEntry::open(self);
        runtime::boxed(async move {
            let _overlap = entry.overlap();
            if !command.ready.is_empty() {
                let misuse = "`ready` has no effect on `run` or `output`; use `start`";
                return Err(Error::unproven(misuse).at(caller));
            }
            if command.is_listed() {
                command.scenario.note_action();
            }
            let launch = Launch::start(&command, input, &entry, StartKind::Run, caller).await?;
            let guard = launch.sweep_on_drop();
            let _waiting = command.scenario.waiting(&format!("{} to exit", launch.label()), caller);
            let limit = scaled(command.timeout.unwrap_or(Duration::MAX));
            let Some(output) = runtime::timeout(limit, launch.output_at_exit()).await else {
                let failure = launch.overdue("exit", limit);
                entry.set_status("timed out".into());
                launch.sweep().await;
                let failure = launch.explain(failure).at(caller);
                command.require_reading_of(&failure);
                return Err(failure);
            };
            if matches!(until, Until::TreeIsGone) {
                // A script that has failed is not going to stop its server.
                if !output.as_ref().is_ok_and(Output::is_success) {
                    launch.stop(Signal::Kill, Duration::ZERO);
                }
                let what = format!("all that {} has started to exit", launch.label());
                let ended = command.scenario.bounded(&what, caller, launch.output_at_end()).await;
                let ended = ended.map_err(|timeout| timeout.note("alive", launch.list_alive()));
                ended.at(caller)?.at(caller)?;
            }
            guard.cancel();
            let output = output.at(caller)?;
            entry.set_status(output.status_text());
            if let Some(code) = code.filter(|&code| output.exit_code() != Some(code)) {
                let wanted =
                    if code == 0 { String::new() } else { format!(", and not with code {code}") };
                let failure = launch.explain(launch.exit_failure(&wanted)).at(caller);
                if output.found_no_program() {
                    command.require_reading_of(&failure);
                }
                return Err(failure);
            } else if code.is_some() {
                launch.reading.note(Read::Ending);
                launch.reading.note(Read::Code);
            }
            launch.hand_out(&output, false, caller);
            Ok(output)
        })
    }

    /// The command's name and arguments.
    #[doc(hidden)]
    pub fn words(&self) -> Vec<String> {
        let program = Path::new(&self.program).file_name().unwrap_or(&self.program);
        let mut words = vec![text::lossless(program)];
        for argument in &self.arguments {
            words.push(text::lossless(argument));
        }
        words
    }
}

debug!(Command, |it| "Command({})", it.line(usize::MAX));
