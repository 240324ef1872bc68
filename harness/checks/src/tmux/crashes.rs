//! How the commands of panes end, and the crashes of the server's other children.
//!
//! Only the server collects the statuses of those, and with its default options it tells no hook or client.
//! So its warden reads them at each SIGCHLD that the server gets, which changes nothing in a pane.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use harness_base::protocol::Exit;
use harness_base::{Error, ErrorKind, lock, runtime, scaled, text};
use harness_core::process::command::{Capture, Ending, Endings, how_it_ended};
use harness_sys as sys;

use super::pane::Pane;
use super::server::{ServerProcess, TmuxServer, have_reaped};
use super::session::CAPTURE_LIMIT;

const WHERE_TO_DECLARE: &str =
    "for a session that a program makes, `may_crash()` goes on `s.tmux()`";

impl Pane {
    pub(super) fn may_crash(&self, server: &TmuxServer) -> bool {
        self.started.as_ref().map_or(server.may_crash.load(SeqCst), |it| it.may_crash)
    }

    /// Hands its command's ending, if there is one, to the scenario. `text` is all that it showed.
    pub(super) fn note_ending(&self, server: &TmuxServer, text: &str) {
        let Some((code, (serial, pid))) = self.code().zip(self.key()) else { return };
        if self.is_noted.swap(true, SeqCst) {
            return;
        }
        let (status, is_interrupted) = (code << 8, self.is_interrupted.load(SeqCst));
        let (scenario, started) = (&server.scenario, self.started.as_ref());
        let may_crash = self.may_crash(server);
        if may_crash {
            Endings::of(scenario).allow_crashes_under(pid);
        }
        let mut screen = Capture::of_screen(text);
        let ending = Ending {
            serial,
            exit: Exit { pid, status, at: sys::now(), stopped_with: None },
            shows_crash: screen.shows_crash(status),
            sent: &[],
            stop_signal: libc::SIGHUP,
            input_closed: false,
            killed: false,
            may_crash,
            is_server: false,
            // How its own session ends is otherwise for the program to judge.
            only_crash: is_interrupted || started.is_none(),
            is_awaited: false,
            taken: &self.taken,
        };
        Endings::of(scenario).note(&ending, &mut |context| {
            let message = format!(
                "the command of the tmux session `{}` {}{context}",
                self.name,
                how_it_ended(status)
            );
            let command = started.map(|it| text::excerpt(&text::line_of(&it.words), 500));
            Error::violated(message)
                .note("command", command.unwrap_or_default())
                .note("screen", screen.summary(6))
                .note("hint", if started.is_none() { WHERE_TO_DECLARE } else { "" })
                .of_kind(ErrorKind::Exited)
                .at(started.map_or(server.caller, |it| it.caller))
        });
    }
}

impl TmuxServer {
    /// A pane that the test has a handle on says more later, in place of this.
    pub(super) fn note_failed_child(&self, exit: Exit, name: &str) {
        let is_noted =
            |pane: &Arc<Pane>| pane.key() == Some((0, exit.pid)) && pane.is_noted.load(SeqCst);
        if self.panes().iter().any(is_noted) {
            return;
        }
        let is_excused = lock(&self.excused).iter().any(|it| it.pid() == Some(exit.pid));
        let ending = Ending {
            serial: 0,
            exit,
            shows_crash: false,
            sent: &[],
            stop_signal: libc::SIGHUP,
            input_closed: false,
            killed: false,
            may_crash: is_excused || self.may_crash.load(SeqCst),
            is_server: false,
            only_crash: true,
            is_awaited: false,
            taken: &Arc::default(),
        };
        Endings::of(&self.scenario).note(&ending, &mut |context| {
            let who = if name.is_empty() {
                "a command".into()
            } else {
                format!("`{}`", text::printable(name))
            };
            let (pid, how) = (exit.pid, how_it_ended(exit.status));
            Error::violated(format!("{who} (pid {pid}), which tmux ran, {how}{context}"))
                .note("hint", WHERE_TO_DECLARE)
                .of_kind(ErrorKind::Exited)
                .at(self.caller)
        });
    }

    /// Call it before the server ends, since its children are then judged as its orphans.
    pub(super) async fn settle_children(&self, running: &ServerProcess) {
        let Some((_, server)) = running.process.started() else { return };
        let panes = self.panes();
        for child in sys::children_of(server.pid) {
            let is_known = panes.iter().any(|pane| pane.program == Some(child.id));
            if !is_known && self.may_crash.load(SeqCst) {
                Endings::of(&self.scenario).allow_crashes_under(child.id.pid);
            }
            if !child.is_alive() && server.is_alive() {
                runtime::timeout(scaled(CAPTURE_LIMIT), have_reaped(server, child.id)).await;
            }
        }
    }

    /// Tells the trace, which sees these crashes for itself, if they are meant.
    pub(super) fn excuse_traced_crashes(&self) {
        if let Some(running) = self.running().filter(|_| self.may_crash.load(SeqCst)) {
            Endings::of(&self.scenario).allow_crashes_under(running.process.pid() as _);
        }
    }
}
