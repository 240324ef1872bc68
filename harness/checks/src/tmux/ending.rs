//! The end of a server, and its verdict.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use harness_base::evidence::{Reason, Report};
use harness_base::protocol::ProcessLabel;
use harness_base::{BoxFuture, Error, lock, sort, text};
use harness_core::process::command::Endings;
use harness_core::scenario::Fixture;
use serde_json::json;

use super::server::{Row, TmuxServer};
use super::session::TmuxSession;

impl TmuxServer {
    /// The server hangs up on its panes as it goes, and its warden ends whatever outlives that.
    async fn end(self: &Arc<Self>) {
        let mut ended = self.ended.lock().await;
        let Some(running) = self.running().filter(|_| !*ended) else { return *ended = true };
        running.process.until_at_rest().await;
        let panes = self.panes();
        let open = self.list(self.caller).await.unwrap_or_default();
        for pane in &panes {
            TmuxSession::new(self.clone(), pane.clone(), None).note_ending(self.caller).await;
            pane.is_interrupted.store(true, SeqCst);
            // From here on its crash would be seen as that of an orphan of the server's.
            if let Some(program) = pane.program.filter(|it| pane.may_crash(self) && it.is_alive()) {
                Endings::of(&self.scenario).allow_crashes_under(program.pid);
            }
        }
        self.settle_children(running).await;
        let failure = match running.process.stop().await {
            Ok(output) if output.status().success() => None,
            Ok(output) => Some(
                Error::unproven(format!("the tmux server was lost ({})", output.status()))
                    .note("stderr", output.stderr()),
            ),
            Err(failure) => Some(failure),
        };
        failure
            .into_iter()
            .for_each(|failure| lock(&self.findings).add(Reason::ServerLost, failure));
        let mut leaks = running.process.abandoned();
        // A command that had its pane until now may take the hangup for something else, as servers do.
        leaks.retain(|leak| {
            let pane = panes.iter().find(|pane| pane.program == Some(leak.id));
            let is_its =
                |row: &Row| pane.map_or(row.pid == leak.id.pid, |it| it.number == row.number);
            !open.iter().any(is_its)
        });
        if !self.scenario.allows_leaks() && !leaks.is_empty() {
            let count = text::count(leaks.len(), "process");
            let failure =
                Error::violated(format!("a tmux pane leaked {count}, which outlived its terminal"));
            let failure = failure.note("leaked", ProcessLabel::list(&leaks));
            let help = "if that is meant, give the test `allow_leaks`";
            self.scenario.fail(failure.note("help", help).at(self.caller));
        }
        *ended = true;
    }
}

/// The server, as the end of the test sees it.
pub(super) struct TmuxFixture(pub(super) Arc<TmuxServer>);

impl Fixture for TmuxFixture {
    fn kind(&self) -> &'static str {
        "tmux"
    }

    fn quiesce(&self) -> BoxFuture<'_> {
        Box::pin(self.0.end())
    }

    fn diagnostics(&self) -> String {
        self.0.panes().iter().map(|pane| pane.last_screen()).collect()
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            self.0.end().await;
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let mut panes = self.0.panes();
        for pane in panes.iter().filter(|pane| pane.has_unreported_exit()) {
            let screen = lock(&pane.screen).clone().unwrap_or_default();
            pane.note_ending(&self.0, &screen);
        }
        // Sessions that are started together come up in any order.
        sort::by(&mut panes, &|a, b| a.name.cmp(&b.name));
        let (stable, full): (Vec<_>, Vec<_>) = panes.iter().map(|pane| pane.forms()).unzip();
        let stable = if stable.is_empty() { json!({}) } else { json!({ "sessions": stable }) };
        let details = json!({
            "socket": text::lossless(self.0.socket.as_os_str()),
            "program": self.0.running().map(|running| text::lossless(running.program.as_os_str())),
            "pid": self.0.running().map(|running| running.process.pid()),
            "sessions": full,
        });
        lock(&self.0.findings).clone().report(stable, details)
    }
}
