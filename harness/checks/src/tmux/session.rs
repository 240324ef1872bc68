//! One session: typing into it, reading its screen, and its process.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use harness_base::evidence::Topic;
use harness_base::text::tidy;
use harness_base::{
    At, BoxFuture, Caller, Error, ErrorKind, Pauses, Result, SLOW, caller, debug, lock, poll_until,
    runtime, scaled, text,
};
use harness_core::process::view::OwnedProcess;
use harness_core::scenario::Scenario;
use harness_core::terminal::keys::{self, Key, KeyModes};
use harness_core::terminal::{password, screen_checks};

use super::pane::Pane;
use super::server::{TmuxServer, failed};
use super::words;

pub(super) const CAPTURE_LIMIT: Duration = Duration::from_secs(5);
/// The flags that capture the history too, with wrapped lines joined.
pub(super) const HISTORY: &[&str] = &["-J", "-S", "-"];
/// The format of a capture's first line.
pub(super) const STATE: &str = "#{pane_dead} #{pane_dead_status} #{pane_dead_signal} #{history_size} #{history_limit} #{pane_tty}";
/// How many keys go in one request: tmux takes 1,000 arguments, and 16 KiB.
const BATCH: usize = 900;

/// A tmux session, by its first pane. It runs until it is killed or the test ends.
///
/// When its command exits, a session of the test's own stays with its last screen. One that a program
/// has made ends, as under any tmux, but this handle keeps its last screen and exit code. Once the
/// session has been killed, its methods fail with [`ErrorKind::NoSuchSession`], as they do once the
/// server has ended.
///
/// A wait lasts 30 seconds, or the command's `timeout`, and then fails with [`ErrorKind::TimedOut`] and
/// shows the screen. Other panes and windows can be driven through the server's socket.
#[derive(Clone)]
pub struct TmuxSession {
    server: Arc<TmuxServer>,
    pane: Arc<Pane>,
    /// The `timeout` of its command.
    limit: Option<Duration>,
}

/// One capture.
struct ScreenCapture {
    /// The command has exited, so the text is final.
    is_over: bool,
    text: String,
    /// The history is so full that its oldest lines may be gone.
    has_scrolled: bool,
    terminal: String,
}

/// One call's input.
struct Input {
    /// For `send-keys`.
    flags: &'static [&'static str],
    words: Vec<String>,
    /// What the terminal gets.
    typed: String,
    /// For the evidence.
    step: String,
    /// The step names keys that could spell a password.
    has_text: bool,
}

impl TmuxSession {
    pub(super) fn new(server: Arc<TmuxServer>, pane: Arc<Pane>, limit: Option<Duration>) -> Self {
        Self { server, pane, limit }
    }

    /// Types `text` byte for byte, up to 1 MiB. A `\n` ends a line; nothing else has a meaning.
    ///
    /// While the program reads whole lines, the kernel takes at most 4,095 bytes of each (1,023 on macOS),
    /// and a call that would make one longer is [`ErrorKind::Refused`]. A line that the program reads with
    /// the echo off becomes a secret. If the command has exited, the error is [`ErrorKind::Exited`].
    #[track_caller]
    pub fn send_text(&self, text: &str) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let input = keys::check_length(text.len()).map(|()| {
            let words = text.bytes().map(|byte| format!("{byte:02x}")).collect();
            Input {
                flags: &["-H"],
                words,
                typed: text.into(),
                step: "text".into(),
                has_text: false,
            }
        });
        runtime::boxed(self.clone().type_in(input, caller()))
    }

    /// Presses keys, by tmux's names for them: `Enter`, `Escape`, `Up`, `F1`, `C-c`, `M-x`, `q`.
    ///
    /// They are the [keys of a terminal](terminal/struct.Terminal.html#method.send_keys), less those that
    /// need `modifyOtherKeys`.
    /// If one is not a key, none is sent, and the error is [`ErrorKind::Refused`].
    #[track_caller]
    pub fn send_keys<K: IntoIterator<Item: AsRef<str>>>(
        &self,
        keys: K,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<K> {
        self.press(keys::parse_all(keys), caller())
    }

    fn press(
        &self,
        parsed: Result<(Vec<Key>, String), Error>,
        caller: Caller,
    ) -> BoxFuture<'static, Result<(), Error>> {
        let input = parsed.and_then(|(keys, step)| {
            let (mut words, mut typed, mut has_text) = (Vec::new(), String::new(), false);
            for key in &keys {
                let sequence = key.sequence(KeyModes::default())?;
                has_text |= password::is_text(&sequence);
                typed += &sequence;
                words.push(words::key(key));
            }
            Ok(Input { flags: &[], words, typed, step, has_text })
        });
        runtime::boxed(self.clone().type_in(input, caller))
    }

    async fn type_in(self, input: Result<Input, Error>, caller: Caller) -> Result<(), Error> {
        let Input { flags, words, typed, mut step, has_text } = input.at(caller)?;
        let _keyboard = self.pane.keyboard.lock().await;
        // A program may turn the echo off just after it has shown its prompt.
        if let Some(running) = self.server.running() {
            running.process.until_at_rest().await;
        }
        let capture = self.capture(HISTORY, caller).await?;
        if capture.is_over {
            return Err(self.exited("before it could be typed into", &capture).at(caller));
        }
        let added = lock(&self.pane.echoes).add(&capture.terminal, &capture.text, &typed);
        if added.at(caller)? && has_text {
            password::hide(&mut step);
        }
        if typed.contains(['\x03', '\x04', '\x1c']) {
            self.pane.is_interrupted.store(true, SeqCst);
        }
        for batch in words.chunks(BATCH) {
            let keys = batch.iter().map(String::as_str);
            let words: Vec<_> = flags.iter().copied().chain(["--"]).chain(keys).collect();
            self.ask("send-keys", &words, caller).await?;
        }
        self.step(step);
        Ok(())
    }

    /// Resizes the terminal. The program gets SIGWINCH soon after, so wait for what it then draws.
    /// Each side may be 2 to 1,000.
    #[track_caller]
    pub fn resize(
        &self,
        columns: u16,
        rows: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (session, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let [x, y] = words::size((columns, rows)).at(caller)?;
            session.ask("resize-window", &["-x", &x, "-y", &y], caller).await?;
            session.step(format!("resize {x}x{y}"));
            Ok(())
        })
    }

    /// The visible screen as plain text, without trailing spaces or trailing empty lines. It has no
    /// colours or attributes. Pass it to `s.record` to get placeholders in a snapshot.
    #[track_caller]
    pub fn screen(&self) -> impl Future<Output = Result<String, Error>> + Send + use<> {
        let (session, caller) = (self.clone(), caller());
        runtime::boxed(async move { Ok(tidy(&session.capture(&[], caller).await?.text)) })
    }

    /// Waits until `text` is on the screen or in the 2,000 lines that have scrolled off it.
    ///
    /// A line that the terminal wrapped counts as one. The terminal's echo of what was typed does not count.
    /// Old text does until it is cleared, and so does typed text that the program draws itself.
    /// If the command exits without showing it, the error is [`ErrorKind::Exited`] at once.
    #[track_caller]
    pub fn wait_for_text(
        &self,
        text: &str,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (session, text, caller) = (self.clone(), text.to_owned(), caller());
        runtime::boxed(async move {
            let shows = screen_checks::shows(&text).at(caller)?;
            let what = format!("show {text:?}");
            let mut is_echoed = false;
            let mut answers = |it: &ScreenCapture| {
                is_echoed = shows(&it.text);
                is_echoed && lock(&session.pane.echoes).is_answer(&text, &it.text, it.has_scrolled)
            };
            let failure = match session.until(&what, HISTORY, &mut answers, caller).await {
                Ok(capture) if answers(&capture) => return Ok(()),
                Ok(capture) => {
                    session.exited(&format!("before it showed {text:?}"), &capture).at(caller)
                }
                Err(failure) => failure,
            };
            let help = "that text is only the terminal's echo of what was typed; `wait_for_screen` sees it";
            Err(failure.note("help", if is_echoed { help } else { "" }))
        })
    }

    /// Waits until the [`screen`](Self::screen) passes `check`, and returns it. It fails as
    /// [`wait_for_text`](Self::wait_for_text) does.
    #[track_caller]
    pub fn wait_for_screen<C: FnMut(&str) -> bool>(
        &self,
        mut check: C,
    ) -> impl Future<Output = Result<String, Error>> + use<C> {
        let (session, caller) = (self.clone(), caller());
        async move {
            // Only this loop is compiled for each `check`.
            let repeat = async {
                let mut pauses = Pauses::up_to(SLOW);
                loop {
                    let capture = session.capture(&[], caller).await?;
                    let screen = tidy(&capture.text);
                    if check(&screen) {
                        return Ok(screen);
                    } else if capture.is_over {
                        return Err(session
                            .exited("before its screen passed the check", &capture)
                            .at(caller));
                    }
                    pauses.pause().await;
                }
            };
            let (scenario, what) = session.limit_of(screen_checks::PASS_THE_CHECK);
            match scenario.bounded_local(&what, caller, repeat).await {
                Ok(screen) => screen,
                Err(timeout) => Err(session.with_last_screen(timeout, caller).await),
            }
        }
    }

    /// Waits until the command has exited and its last output is on the screen, for at most 30
    /// seconds. Returns its exit code as a shell gives it: 128 plus the number of a fatal signal.
    ///
    /// From then on the code is the test's to check, so compare it. Only a crash still fails the test.
    #[track_caller]
    pub fn wait_for_exit(&self) -> impl Future<Output = Result<i32, Error>> + Send + use<> {
        let (session, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let capture = session.until("exit", HISTORY, &mut |_| false, caller).await?;
            let code = session.pane.code();
            let unknown = || session.exited("and tmux does not say how", &capture).at(caller);
            let code = code.ok_or_else(unknown)?;
            session.pane.take_ending(&session.server.scenario);
            session.step(format!("exit {code}"));
            Ok(code)
        })
    }

    /// The process that the session's command became. Its `processes()` are all that runs below it.
    ///
    /// If it has exited, the error is [`ErrorKind::NoSuchProcess`].
    #[track_caller]
    pub fn process(&self) -> impl Future<Output = Result<OwnedProcess, Error>> + Send + use<> {
        let (session, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let capture = session.capture(&[], caller).await?;
            let view = session.server.running().map(|running| running.process.processes());
            // One scan of the tree can miss a process whose siblings are being reaped.
            let search = poll_until!(SLOW, {
                let program = session.pane.program.filter(|id| id.is_alive());
                let Some((view, id)) = view.as_ref().zip(program) else {
                    let name = &session.pane.name;
                    let message = format!("the process of the tmux session `{name}` has exited");
                    let failure =
                        Error::violated(message).note("screen", last_lines(&capture.text));
                    return Some(Err(failure.of_kind(ErrorKind::NoSuchProcess)));
                };
                let is_it =
                    |it: &OwnedProcess| (it.pid(), it.started()) == (id.pid as u32, id.start);
                let found = view.living().await.map(|alive| alive.into_iter().find(is_it));
                found.map(|found| found.map(OwnedProcess::pinned)).transpose()
            });
            let found = session.server.scenario.bounded("the pane's process", caller, search).await;
            found?.at(caller)
        })
    }

    /// Kills the session, which hangs up its terminal. What ignores that runs on until the server ends.
    #[track_caller]
    pub fn kill(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (session, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            session.pane.is_interrupted.fetch_or(!session.pane.has_exited(), SeqCst);
            session.note_ending(caller).await;
            session.ask("kill-session", &[], caller).await?;
            session.step("kill".into());
            Ok(())
        })
    }

    /// Captures until `is_enough` or the command's end. `what` completes the words "the session to".
    async fn until(
        &self,
        what: &str,
        flags: &'static [&'static str],
        is_enough: &mut (dyn FnMut(&ScreenCapture) -> bool + Send),
        caller: Caller,
    ) -> Result<ScreenCapture, Error> {
        let repeat = poll_until!(SLOW, {
            let capture = self.capture(flags, caller).await;
            capture.map(|it| (is_enough(&it) || it.is_over).then_some(it)).transpose()
        });
        let (scenario, what) = self.limit_of(what);
        match scenario.bounded(&what, caller, repeat).await {
            Ok(capture) => capture,
            Err(timeout) => Err(self.with_last_screen(timeout, caller).await),
        }
    }

    /// The scenario that limits a wait for the session to do `what`, and the name of that wait.
    fn limit_of(&self, what: &str) -> (Scenario, String) {
        let scenario = &self.server.scenario;
        let scenario = self.limit.map_or_else(|| scenario.clone(), |limit| scenario.within(limit));
        (scenario, format!("the tmux session `{}` to {what}", self.pane.name))
    }

    fn with_last_screen(&self, timeout: Error, caller: Caller) -> BoxFuture<'_, Error> {
        runtime::boxed(async move {
            // If tmux itself hangs, the capture before this one has to do.
            runtime::timeout(scaled(CAPTURE_LIMIT), self.capture(&[], caller)).await;
            timeout.note("screen", lock(&self.pane.screen).as_deref().unwrap_or_default())
        })
    }

    /// If the command has exited, hands its ending to the scenario, with all that it showed.
    pub(super) async fn note_ending(&self, caller: Caller) {
        if self.pane.has_unreported_exit() {
            // A program may have given its pane another command since.
            let mut is_enough = |_: &ScreenCapture| self.pane.started.is_none();
            let exit = self.until("exit", HISTORY, &mut is_enough, caller);
            let last = runtime::timeout(scaled(CAPTURE_LIMIT), exit).await;
            let text = last.and_then(Result::ok).map(|capture| tidy(&capture.text));
            self.pane.note_ending(&self.server, &text.unwrap_or_default());
        }
    }

    fn capture(
        &self,
        flags: &'static [&'static str],
        caller: Caller,
    ) -> BoxFuture<'_, Result<ScreenCapture, Error>> {
        runtime::boxed(self.capture_now(flags, caller))
    }

    /// tmux runs both commands in one go, so the state and the text belong together.
    async fn capture_now(&self, flags: &[&str], caller: Caller) -> Result<ScreenCapture, Error> {
        let target = self.target();
        let words = [&["-p", STATE, ";", "capture-pane", "-p", "-t", &target], flags].concat();
        let answer = match self.ask("display-message", &words, caller).await {
            Err(gone) if gone.kind() == ErrorKind::NoSuchSession && self.pane.started.is_none() => {
                self.server
                    .remains(self.pane.number, !flags.is_empty(), caller)
                    .await
                    .ok_or(gone)?
            }
            answer => answer?,
        };
        let (state, text) = answer.split_once('\n').unwrap_or_default();
        let mut fields = state.splitn(6, ' ');
        let [dead, status, signal, history, room] =
            [(); 5].map(|()| fields.next()?.parse::<i32>().ok());
        let code = status.or(signal.map(|signal| 128 + signal));
        code.inspect(|code| _ = self.pane.first_code.set(*code));
        *lock(&self.pane.screen) = Some(last_lines(text));
        // tmux can see the terminal close before it has the status.
        let is_over = dead == Some(1) && (code.is_some() || self.pane.holder().is_some());
        // tmux drops a tenth of a full history at a time.
        let has_scrolled = history >= room.map(|room| room - room / 10);
        Ok(ScreenCapture { is_over, text: text.into(), has_scrolled, terminal: fields.collect() })
    }

    async fn ask(&self, command: &str, words: &[&str], caller: Caller) -> Result<String, Error> {
        let target = self.target();
        let words = [&[command, "-t", &target], words].concat();
        let complaint = match self.server.ask(&words, caller).await? {
            Ok(answer) => return Ok(answer),
            Err(complaint) => complaint,
        };
        let rows = self.server.list(caller).await?;
        Err(match rows.iter().any(|row| row.number == self.pane.number) {
            true => failed(&complaint).at(caller),
            false => self.server.no_session(&self.pane.name, &rows).at(caller),
        })
    }

    /// A server never gives a pane's number out again.
    fn target(&self) -> String {
        format!("%{}", self.pane.number)
    }

    fn exited(&self, context: &str, capture: &ScreenCapture) -> Error {
        let how = self.pane.code().map_or(String::new(), |code| format!(" with code {code}"));
        let name = &self.pane.name;
        self.pane.take_ending(&self.server.scenario);
        Error::violated(format!("the command of the tmux session `{name}` exited{how}, {context}"))
            .note("screen", last_lines(&capture.text))
            .of_kind(ErrorKind::Exited)
    }

    fn step(&self, step: String) {
        if self.server.scenario.probing().is_some() {
            return;
        }
        let topic =
            if step == "kill" || step.starts_with("exit ") { Topic::Exit } else { Topic::Other };
        self.server.scenario.event(&self.pane.name, topic, &step);
        lock(&self.pane.steps).push(step);
    }
}

/// Captures every pane that is still there, as far as tmux answers in time.
pub(super) async fn capture_all(server: &Arc<TmuxServer>, caller: Caller) {
    if server.scenario.is_closing() {
        return;
    }
    let capture = async {
        for pane in server.panes() {
            let _ = TmuxSession::new(server.clone(), pane, None).capture(&[], caller).await;
        }
    };
    runtime::timeout(scaled(CAPTURE_LIMIT), capture).await;
}

debug!(TmuxSession, |it| [("name", it.pane.name)]);

/// The end of a capture, for a report.
fn last_lines(capture: &str) -> String {
    text::end_of_screen(&tidy(capture))
}
