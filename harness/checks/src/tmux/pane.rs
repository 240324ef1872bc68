//! What is known of one session's pane: its command, what the test did to it, and how it ended.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use harness_base::evidence::stable;
use harness_base::protocol::EndingKey;
use harness_base::{Caller, lock, text};
use harness_core::process::command::Endings;
use harness_core::scenario::Scenario;
use harness_sys::Id;
use serde_json::{Value, json};

use super::echo::Echoes;
use super::scripts::PaneScripts;

#[derive(Default)]
pub(super) struct Pane {
    pub(super) name: String,
    pub(super) number: u32,
    /// `None` if it was gone before it could be identified.
    pub(super) program: Option<Id>,
    /// `None` if another program made the session.
    pub(super) started: Option<PaneCommand>,
    /// The exit code of its first process, once a capture has shown that.
    pub(super) first_code: OnceLock<i32>,
    pub(super) steps: Mutex<stable::Steps>,
    /// The latest capture, for the full evidence.
    pub(super) screen: Mutex<Option<String>>,
    pub(super) echoes: Mutex<Echoes>,
    /// Held while one call's input is sent, so that another's does not come in between.
    pub(super) keyboard: tokio::sync::Mutex<()>,
    /// The test has typed a key that ends programs, such as `C-c`, or has killed the session.
    pub(super) is_interrupted: AtomicBool,
    pub(super) is_noted: AtomicBool,
    pub(super) taken: Arc<AtomicBool>,
}

/// A command that the test has started in a pane.
pub(super) struct PaneCommand {
    pub(super) words: Vec<String>,
    pub(super) scripts: PaneScripts,
    pub(super) may_crash: bool,
    pub(super) caller: Caller,
}

impl Pane {
    pub(super) fn code(&self) -> Option<i32> {
        self.holder().map_or(self.first_code.get().copied(), PaneScripts::code)
    }

    /// `None` if its command is its first process.
    pub(super) fn holder(&self) -> Option<&PaneScripts> {
        self.started.as_ref().map(|it| &it.scripts).filter(|it| it.has_holder)
    }

    pub(super) fn has_exited(&self) -> bool {
        let is_gone = || !self.program.is_some_and(Id::is_alive);
        self.holder().map_or_else(is_gone, |holder| holder.code().is_some())
    }

    /// No start of a command has the serial number 0.
    pub(super) fn key(&self) -> Option<EndingKey> {
        let first = self.program.map(|id| id.pid);
        Some((0, self.started.as_ref().map_or(first, |it| it.scripts.pid())?))
    }

    /// Whether its command has exited, and the scenario does not know yet.
    pub(super) fn has_unreported_exit(&self) -> bool {
        !self.is_noted.load(SeqCst) && self.has_exited()
    }

    /// The test has seen how its command ended.
    pub(super) fn take_ending(&self, scenario: &Scenario) {
        self.key().and_then(|key| Endings::of(scenario).take(key, &self.taken));
    }

    /// Its latest capture, each line labelled with its name.
    pub(super) fn last_screen(&self) -> String {
        let screen = lock(&self.screen).clone().unwrap_or_else(|| "(never captured)".into());
        let lines = ["last screen:"].into_iter().chain(screen.lines());
        let shown: String = lines.map(|line| format!("[tmux {}] {line}\n", self.name)).collect();
        text::printable(&harness_base::secret::hide(&shown))
    }

    /// Its entries in the stable and the full evidence.
    pub(super) fn forms(&self) -> (Value, Value) {
        let mut common = json!({ "name": self.name });
        lock(&self.steps).write_to(&mut common);
        let mut full = common.clone();
        full["pid"] = json!(self.program.map(|id| id.pid));
        full["screen"] = json!(*lock(&self.screen));
        if let Some(PaneCommand { words, .. }) = &self.started {
            common["command"] = stable::line(words.clone());
            full["command"] = json!(words);
        }
        (common, full)
    }
}
