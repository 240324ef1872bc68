//! Crashes of the server's own children, above all the commands of sessions that programs make.
//!
//! Only the server collects their statuses, and with its default options it tells no hook or client.
//! So its warden reads them at each SIGCHLD that the server gets, which changes nothing in a pane.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::pane::Pane;
use super::server::{ServerProcess, TmuxServer, have_reaped};
use super::session::CAPTURE_LIMIT;
use crate::base::{Error, ErrorKind, lock, runtime, scaled, text};
use crate::process::command::{Ending, how_it_ended};
use crate::protocol::Exit;
use crate::sys;

pub(super) const WHERE_TO_DECLARE: &str =
    "for a session that a program makes, `may_crash()` goes on `s.tmux()`";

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
        self.scenario.note_ending(&ending, |context| {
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
                self.scenario.allow_crashes_under(child.id.pid);
            }
            if !child.is_alive() && server.is_alive() {
                runtime::timeout(scaled(CAPTURE_LIMIT), have_reaped(server, child.id)).await;
            }
        }
    }

    /// Tells the trace, which sees these crashes for itself, if they are meant.
    pub(super) fn excuse_traced_crashes(&self) {
        if let Some(running) = self.running().filter(|_| self.may_crash.load(SeqCst)) {
            self.scenario.allow_crashes_under(running.process.pid() as _);
        }
    }
}
