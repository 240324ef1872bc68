//! The end of a session that a program has made.
//!
//! It must vanish with its command, as under any tmux, and yet the test may want its exit code and
//! last screen. So the pane stays only for a hook, which copies those into buffers and removes it.
//! tmux runs the hook before it serves any client.

use harness_base::{Caller, Error, Result};

use super::server::TmuxServer;
use super::session::{HISTORY, STATE};

impl TmuxServer {
    /// It does nothing to a pane whose program has its own plans for its end.
    pub(super) async fn keep_remains(&self, pane: u32, caller: Caller) -> Result<(), Error> {
        let (history, set) = (HISTORY.join(" "), format!("set -p -t %{pane}"));
        let arrange = format!(
            "{set} remain-on-exit on; {set} remain-on-exit-format ''; set-hook -p -t %{pane} pane-died {{ \
                capture-pane -t %{pane} -b harness-{pane}-screen; \
                capture-pane -t %{pane} -b harness-{pane}-history {history}; \
                set -gF -t %{pane} @harness-{pane} '{STATE}'; \
                {set} -u remain-on-exit; \
                if -F -t %{pane} '#{{==:#{{remain-on-exit}},off}}' 'kill-pane -t %{pane}' \
            }}"
        );
        let has_no_plans = "#{==:#{remain-on-exit}#{pane-exited[0]},off}";
        self.ask(&["if", "-F", "-t", &format!("%{pane}"), has_no_plans, &arrange], caller)
            .await
            .map(drop)
    }

    /// What a capture of that pane would have given as it ended.
    pub(super) async fn remains(
        &self,
        pane: u32,
        has_history: bool,
        caller: Caller,
    ) -> Option<String> {
        let buffer = format!("harness-{pane}-{}", if has_history { "history" } else { "screen" });
        let state =
            self.ask(&["show", "-gv", &format!("@harness-{pane}")], caller).await.ok()?.ok()?;
        Some(state + &self.ask(&["show-buffer", "-b", &buffer], caller).await.ok()?.ok()?)
    }
}
