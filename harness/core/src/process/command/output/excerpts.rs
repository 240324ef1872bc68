//! What a failure shows of a command's output.

use std::io;
use std::path::Path;

use harness_base::evidence::page::{Exhibits, LastScreen};
use harness_base::{Error, secret, sort, text};

use super::state::OutputState;
use crate::process::command::{Capture, Commands, Launch, StartKind};
use crate::scenario::ProbedCommand;

/// How many running programs a report quotes.
const QUOTED_PROGRAMS: usize = 5;

impl Launch {
    /// Adds the command line and the end of each stream, or the screen.
    pub(crate) fn explain(&self, failure: Error) -> Error {
        self.explain_in(8, failure)
    }

    /// The same with this many lines of each stream.
    pub(crate) fn explain_in(&self, lines: usize, failure: Error) -> Error {
        let status = self.state().exits.of_program.map(|exit| exit.status);
        let [stdout, stderr] = self.state().output.streams.each_mut().map(|it| it.summary(lines));
        let failure = failure.of_process(self.instance()).note("command", self.command.line(500));
        let failure = failure.note("limits", self.command.limits_text());
        let failure = failure.note("log file", self.unread_log_files());
        let stdout = self.command.stdout_remark().unwrap_or(stdout);
        let failure = match self.screen_note() {
            screen if self.command.has_stdout_beside_terminal() => {
                failure.note("stdout", stdout).note("screen", screen)
            }
            screen if screen.is_empty() => failure.note("stdout", stdout).note("stderr", stderr),
            screen => failure.note("screen", screen),
        };
        let found_nothing = status
            .is_some_and(|it| libc::WIFEXITED(it) && matches!(libc::WEXITSTATUS(it), 126 | 127));
        match found_nothing && !self.command.sets("HOME") {
            true => failure.note("hint", SHIM),
            false => failure,
        }
    }

    pub(crate) fn silence_hint(&self) -> &'static str {
        let state = self.state();
        let is_silent = state.output.streams.iter().all(|it| it.tail.total() == 0);
        match is_silent
            && state.output.log_files.is_empty()
            && self.command.stdout_remark().is_none()
            && state.over.is_none()
            && state.output.tty.is_none()
            && !self.is_paused()
        {
            true => {
                "it has printed nothing at all. Many programs buffer their output when it goes to a pipe:\n\
                 have it flush, as with `python -u` or `stdbuf -oL`"
            }
            false => "",
        }
    }

    /// Its name in messages, and its last lines with that name before each.
    fn quote(&self) -> (String, String) {
        let mut lines = match &self.state().output {
            OutputState { tty: Some(tty), .. } => Capture::of_screen(&tty.screen()).last_lines(2).0,
            OutputState { streams: [stdout, stderr], .. } => {
                let mut lines = stdout.last_lines(2).0;
                lines.append(&mut stderr.last_lines(2).0);
                lines
            }
        };
        if self.is_paused() {
            lines.push("(paused)".into());
        }
        let mut quote = String::new();
        for line in &lines {
            quote += &format!("[{}] {}\n", self.command.name, text::excerpt(line, 160));
        }
        (self.label(), quote)
    }
}

impl ProbedCommand for Launch {
    fn has_exited(&self) -> bool {
        let state = self.state();
        state.exits.of_program.is_some() && !state.exits.given_up
    }

    fn outline(&self) -> String {
        let status = self.state().exits.of_program.map(|exit| text::ending(exit.status));
        let how = status.filter(|_| self.has_exited()).unwrap_or("had not exited".into());
        let mut outline = format!("`{}`, which {how}", self.command.line(300));
        for stream in &mut self.state().output.streams {
            for line in stream.summary(4).lines() {
                outline += &format!("\n  {line}");
            }
        }
        outline
    }
}

const SHIM: &str = "126 and 127 mean that something could not be found or run. Commands have a private HOME, in which\n\
    a version manager's shim finds nothing: run the real program, or give it yours with `pass_env([\"HOME\"])`";

impl Commands {
    /// The screens of the latest terminals.
    fn last_screens(&self) -> Vec<LastScreen> {
        let mut terminals = self.launches();
        terminals.retain(|launch| launch.command.terminal.is_some());
        sort::by_key(&mut terminals, &|launch| launch.serial);
        let mut screens = Vec::new();
        for launch in &terminals[terminals.len().saturating_sub(QUOTED_PROGRAMS)..] {
            if let Some(tty) = &launch.state().output.tty {
                let name = launch.command.name.clone();
                screens.push(LastScreen { name, columns: tty.columns(), text: tty.coloured() });
            }
        }
        screens
    }

    /// The same as text, with its command's name before each line.
    pub(crate) fn screens(&self) -> String {
        let mut labelled = String::new();
        for LastScreen { name, text, .. } in self.last_screens() {
            let screen = text::tidy(&text::without_colour(&text));
            for line in secret::hide(&screen).lines() {
                labelled += &format!("[screen {name}] {line}\n");
            }
        }
        text::printable(&labelled)
    }

    /// Writes the logs into `folder`, and adds their times and the screens to `exhibits`.
    pub(crate) fn exhibit(&self, folder: &Path, exhibits: &mut Exhibits) -> io::Result<()> {
        let (launches, mut terminals) = (self.launches(), 0);
        for launch in &launches {
            terminals += usize::from(launch.command.terminal.is_some());
        }
        exhibits.screens = self.last_screens();
        exhibits.omitted.push(("screen".into(), terminals - exhibits.screens.len()));
        exhibits.omitted.push(("log".into(), self.dropped_logs));
        for launch in &launches {
            launch.write_logs(folder, &mut exhibits.logs)?;
        }
        Ok(())
    }

    /// The last lines of the programs that are running, and of the last command that was run.
    pub fn last_lines(&self) -> Vec<(String, String)> {
        let (mut quoted, mut last_run) = (Vec::new(), None::<&Launch>);
        for launch in self.launches() {
            if !launch.command.is_listed() {
                continue;
            } else if launch.kind == StartKind::Run {
                if last_run.is_none_or(|last| last.serial < launch.serial) {
                    last_run = Some(launch);
                }
            } else if launch.state().over.is_none() {
                quoted.push(&**launch);
            }
        }
        sort::by_key(&mut quoted, &|launch| !launch.is_paused());
        quoted.truncate(QUOTED_PROGRAMS);
        if let Some(last_run) = last_run {
            quoted.push(last_run);
        }
        quoted.iter().map(|launch| launch.quote()).collect()
    }
}
