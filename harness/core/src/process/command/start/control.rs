//! Signalling a started command, and freezing its whole tree.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use harness_base::evidence::{Span, SpanKind, Topic};
use harness_base::protocol::{Stop, ToCommand};
use harness_base::{
    At, BoxFuture, Caller, Error, FAST, Result, Signal, VecSet, caller, poll_until, runtime, scaled,
};
use harness_sys::{self as sys, Id};

use crate::process::command::process::STOP_GRACE;
use crate::process::command::{Launch, Process};

impl Process {
    /// Sends a signal to the program if it lives, and otherwise to the orphans that it left.
    ///
    /// With no process to receive it, the error's kind is [`Exited`](harness_base::ErrorKind::Exited).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let script = "trap 'echo reloaded' HUP; echo up; while :; do read line; done";
    /// let server = s.command("sh").args(["-c", script]).ready(harness::Ready::line("up")).start().await?;
    /// server.signal(harness::Signal::Hup).await?;
    /// server.wait_for_line("reloaded").await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn signal(&self, signal: Signal) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.send(signal, false, caller())
    }

    /// Sends a signal to the program's whole process group. With [`Signal::Int`], this is Ctrl-C.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let pipeline = s.command("sh").args(["-c", "cat | cat"]).start().await?;
    /// pipeline.write_stdin("flowing\n").await?;
    /// pipeline.wait_for_line("flowing").await?;
    /// pipeline.signal_group(harness::Signal::Int).await?;
    /// assert!(!pipeline.wait().await?.status().success());
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn signal_group(
        &self,
        signal: Signal,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.send(signal, true, caller())
    }

    fn send(
        &self,
        signal: Signal,
        group: bool,
        caller: Caller,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let launch = self.launch();
        runtime::boxed(async move {
            let what = format!("{signal}{}", if group { " to the group" } else { "" });
            launch.event(Topic::Signal, &what);
            launch.command.scenario.note_action();
            if launch.signal(signal.number(), group).await == 0 {
                return Err(launch.gone(&format!("sent {signal}")).await.at(caller));
            }
            launch.entry.step(format!("signal {what}"));
            Ok(())
        })
    }

    /// Freezes the whole tree with SIGSTOP, and returns once no thread of it runs.
    ///
    /// To others it is a server that hangs: its sockets stay open, and nothing answers. A paused
    /// tree is marked so in reports, and is resumed before any stop signal but SIGKILL. If the tree
    /// has ended, the error's kind is [`Exited`](harness_base::ErrorKind::Exited).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let echo = s.command("cat").start().await?;
    /// echo.pause().await?;
    /// echo.write_stdin("ping\n").await?;
    /// assert_eq!(echo.stdout(), "");
    /// echo.resume().await?;
    /// echo.expect("ping").await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn pause(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.pause_for(caller())
    }

    #[doc(hidden)]
    pub fn pause_for(&self, caller: Caller) -> BoxFuture<'static, Result<(), Error>> {
        let launch = self.launch();
        runtime::boxed(async move {
            let (what, began) = (format!("{} to pause", launch.label()), sys::now());
            // First, so that a pause which is cut short is undone too.
            launch.is_paused.store(true, SeqCst);
            launch.state().pauses += 1;
            let frozen = launch.command.scenario.bounded(&what, caller, launch.freeze()).await;
            let frozen = frozen.map_err(|timeout| timeout.note("alive", launch.list_alive()));
            if !frozen.at(caller)?.at(caller)? {
                return Err(launch.gone("paused").await.at(caller));
            }
            launch.read_now();
            launch.begin_fault("pause", "paused", began);
            launch.note_step("pause", began);
            Ok(())
        })
    }

    /// Lets every process of a [paused](Self::pause) tree go on.
    ///
    /// If it is not paused, the error's kind is [`Refused`](harness_base::ErrorKind::Refused).
    #[track_caller]
    pub fn resume(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (launch, caller) = (self.launch(), caller());
        runtime::boxed(async move {
            let began = sys::now();
            if launch.members().is_empty() {
                return Err(launch.gone("resumed").await.at(caller));
            } else if !launch.thaw() {
                return Err(Error::refused(format!("{} is not paused", launch.label())).at(caller));
            }
            launch.note_step("resume", began);
            Ok(())
        })
    }
}

impl Launch {
    pub(crate) fn is_paused(&self) -> bool {
        self.is_paused.load(SeqCst)
    }

    /// Begins a span on its lane. The next start of its `Process` ends one whose `key` is `down`.
    fn begin_fault(&self, key: &str, text: &str, began: u64) {
        let text = &match self.command.host_name() {
            Some(host) if host != self.command.name => format!("{text} on {host}"),
            _ => text.into(),
        };
        let span = Span::new(SpanKind::Fault, &self.command.name, text).since(began);
        if self.kind.is_process() && self.command.is_listed() {
            let key = format!("process/{}/{key}", self.instance());
            self.command.scenario.begin_span(&key, span.of_instance(self.instance()));
        }
    }

    pub(super) fn end_fault(&self, key: &str) {
        self.command.scenario.end_span(&format!("process/{}/{key}", self.instance()));
    }

    /// Begins or ends the fault that a `signal` is about to make, if it is one of those.
    pub(super) fn note_fault(&self, signal: i32) {
        let (is_over, has_lost_power) = {
            let state = self.state();
            (state.over.is_some(), state.has_lost_power)
        };
        match signal {
            _ if is_over || self.command.scenario.is_closing() => {}
            libc::SIGKILL if has_lost_power => self.begin_fault("down", "power cut", sys::now()),
            libc::SIGKILL => self.begin_fault("down", "killed", sys::now()),
            libc::SIGSTOP => self.begin_fault("pause", "paused", sys::now()),
            libc::SIGCONT => self.end_fault("pause"),
            _ => {}
        }
    }

    fn note_step(&self, step: &str, began: u64) {
        self.command.scenario.note_action();
        self.entry.step(step.into());
        let topic = if self.is_paused() { Topic::Outage } else { Topic::Recovery };
        self.log(step, |event| event.about(topic).named(step).since(began));
    }

    /// The failure of something that could not be `done`, since the tree has ended.
    pub(crate) async fn gone(&self, done: &str) -> Error {
        self.is_paused.store(false, SeqCst);
        runtime::timeout(scaled(STOP_GRACE), self.output_at_exit()).await;
        self.explain(self.exit_failure(&format!(", before it could be {done}")))
    }

    /// Stops processes until two scans in a row find the same ones, all stopped. False if there are none.
    ///
    /// A child is stopped only after its parent, which therefore does not see that, and is not left
    /// waiting in `vfork`.
    async fn freeze(&self) -> Result<bool, Error> {
        let (mut sent, mut last) = (VecSet::new(), None);
        poll_until!(FAST, {
            let (members, mut running) = (self.members(), VecSet::new());
            for row in &members {
                if running.contains(&row.parent) {
                    running.insert(row.id.pid);
                } else if sent.insert(row.id) || !sys::is_stopped(row) {
                    running.insert(row.id.pid);
                    if let Err(error) = sys::signal(row.id, &[libc::SIGSTOP]) {
                        let failure = format!(
                            "cannot pause process {} of {}: {error}",
                            row.id.pid,
                            self.label()
                        );
                        return Some(Err(Error::unproven(failure)));
                    }
                }
            }
            let frozen =
                running.is_empty().then(|| Vec::<Id>::from_iter(members.iter().map(|row| row.id)));
            let before = std::mem::replace(&mut last, frozen);
            (last.is_some() && last == before).then_some(Ok(!members.is_empty()))
        })
        .await
    }

    /// Continues the children before their parents. False if the tree was not paused.
    pub(crate) fn thaw(&self) -> bool {
        let was_paused = self.is_paused.swap(false, SeqCst);
        if was_paused {
            self.members().iter().rev().for_each(|row| drop(sys::signal(row.id, &[libc::SIGCONT])));
            self.end_fault("pause");
        }
        was_paused
    }

    /// Has the warden stop the tree. One that is paused takes no further step before a SIGKILL.
    pub(crate) fn stop(&self, signal: Signal, grace: Duration) {
        if signal != Signal::Kill {
            self.thaw();
        }
        self.is_paused.store(false, SeqCst);
        self.note_signal(signal.number());
        let may_have_daemon = self.may_have_daemon();
        self.state().exits.has_no_daemon = !may_have_daemon;
        let hangs_up = signal == Signal::Hup && self.command.terminal.is_some();
        self.request(&ToCommand::Stop(Stop {
            signal: signal.number(),
            grace,
            may_have_daemon,
            hangs_up,
        }));
    }
}
