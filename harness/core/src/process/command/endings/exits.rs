//! The exits in one start's tree: which of them is the start's ending, and how it reads.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use harness_base::protocol::{Emptied, Exit, ProcessLabel};
use harness_base::{Error, ErrorKind, text};
use harness_sys::Pid;

use super::daemon::Conduct;
use super::verdict::{Ending, Nature, how_it_ended, signal_of};
use crate::process::command::{Endings, Launch, StartKind};

/// All that is known of how one start ends.
#[derive(Clone, Default)]
pub(crate) struct Exits {
    /// The program's exit, those of orphans that failed, and that of the last orphan.
    all: Vec<Known>,
    /// The program's, once it has been judged and may be shown to the test.
    pub(crate) of_program: Option<Exit>,
    /// The orphans that the warden had by then, each with a time when it had them.
    pub(crate) orphans: Vec<(Pid, u64)>,
    pub(crate) conduct: Conduct,
    /// That of the largest process which has exited.
    pub(crate) peak_memory: Option<u64>,
    /// The signals that the test has sent.
    sent: Vec<i32>,
    pub(crate) input_closed: bool,
    /// The harness is ending the tree after an error, which has told the test enough.
    pub(crate) given_up: bool,
    /// The processes that outlived the program when it was stopped.
    pub(crate) abandoned: Vec<ProcessLabel>,
    /// When it was stopped, the program was known to be no daemon's launcher.
    pub(crate) has_no_daemon: bool,
}

#[derive(Clone)]
struct Known {
    exit: Exit,
    is_program: bool,
    nature: Nature,
    taken: Arc<AtomicBool>,
}

impl Exits {
    pub(crate) fn add(&mut self, exit: Exit, is_program: bool) {
        if self.all.iter().all(|known| known.exit.pid != exit.pid) {
            let (nature, taken) = Default::default();
            self.all.push(Known { exit, is_program, nature, taken });
        }
    }

    pub(crate) fn note_sent(&mut self, signal: i32) {
        if !self.sent.contains(&signal) {
            self.sent.push(signal);
        }
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.crash().is_some()
    }

    /// Whether the program itself was still there to be stopped.
    pub(crate) fn was_stopped(&self) -> bool {
        !self.has_no_daemon || self.program().is_some_and(|it| it.exit.stopped_with.is_some())
    }

    /// False once the program has been stopped itself, or is known to be no daemon's launcher.
    fn may_have_daemon(&self) -> bool {
        !self.has_no_daemon && self.program().is_none_or(|known| known.exit.stopped_with.is_none())
    }

    /// Whether the exit of the last orphan, which left the tree `emptied`, is the tree's ending.
    fn is_ended_by(&self, orphan: Exit, emptied: Emptied) -> bool {
        // Helpers that go by themselves after the program, as by SIGPIPE, have had no stop signal.
        let orphans_count = self.may_have_daemon() || !self.abandoned.is_empty() || emptied.killed;
        let has_failed = self.program().is_some_and(|program| program.exit.status != 0);
        orphans_count && (!has_failed || orphan.stopped_with.is_some())
    }

    fn crash(&self) -> Option<&Known> {
        self.all.iter().filter(|known| known.nature.is_crash).min_by_key(|known| known.exit.at)
    }

    fn program(&self) -> Option<&Known> {
        self.all.iter().find(|known| known.is_program)
    }

    /// The status that the test is given, and whether a signal of its own caused that. The program's
    /// own must not hide the failure of a daemon that it left.
    pub(crate) fn status(&self, of_tree: bool) -> Option<(i32, bool)> {
        let known = self.of_tree().filter(|_| of_tree).or(self.program())?;
        Some((known.exit.status, known.nature.by_test))
    }

    /// The exit that says most of how the tree ended.
    fn of_tree(&self) -> Option<&Known> {
        let failed = self.program().filter(|program| program.exit.status != 0);
        let is_odd = |it: &&Known| {
            it.nature.is_unasked || (it.nature.is_unclean && self.abandoned.is_empty())
        };
        self.crash().or(failed).or(self.all.iter().find(is_odd))
    }
}

impl Launch {
    /// Whether the test is shown the ending of the whole tree, and not only that of the program.
    pub(crate) fn shows_tree(&self) -> bool {
        self.kind.is_process() && !self.command.is_tool && self.command.terminal.is_none()
    }

    /// Hands the exits so far to the scenario. More output, or the tree's end, can change what one is.
    pub(crate) fn review_exits(&self, emptied: Option<Emptied>) {
        if let Some(daemon) = emptied.and_then(|emptied| emptied.daemon) {
            self.state().exits.add(daemon, false);
        }
        let exits = self.state().exits.clone();
        for (index, known) in exits.all.iter().enumerate() {
            let Some(nature) = self.review_exit(&exits, known, emptied) else { continue };
            self.state().exits.all[index].nature = nature;
            if nature.is_unasked || (nature.is_crash && nature.fails) {
                self.save_logs();
            }
        }
    }

    /// What one of the `exits` is, unless that is not for this start to say, or not yet.
    fn review_exit(
        &self,
        exits: &Exits,
        known: &Known,
        emptied: Option<Emptied>,
    ) -> Option<Nature> {
        let (command, is_program, mut exit) = (&self.command, known.is_program, known.exit);
        // The tree's end, if this exit was its last.
        let last =
            emptied.filter(|it| it.daemon.map_or(is_program, |daemon| daemon.pid == exit.pid));
        let has_terminal = command.terminal.is_some();
        // A fixture judges its own tool.
        if is_program && command.is_tool {
            return None;
        }
        // A daemon's launcher succeeds and goes, so such an exit counts only if nothing outlives it.
        if is_program && exit.status == 0 && !has_terminal && exits.may_have_daemon() {
            exit.stopped_with = exit.stopped_with.or(last?.stopped_with);
        }
        let is_ending = match is_program {
            true => self.shows_tree() || has_terminal,
            false => self.shows_tree() && last.is_some_and(|last| exits.is_ended_by(exit, last)),
        };
        let shows_crash = self.state().output.shows_crash(exit.status);
        let ending = Ending {
            serial: self.serial,
            exit,
            shows_crash,
            sent: &exits.sent,
            stop_signal: command.signal_to_stop().number(),
            input_closed: exits.input_closed,
            killed: last.is_some_and(|last| last.killed),
            may_crash: command.may_crash,
            is_server: command.is_server(),
            only_crash: !is_ending || exits.given_up || command.terms().may_fail,
            is_awaited: is_program && self.kind == StartKind::Run,
            taken: &known.taken,
        };
        let mut describe = |context: &str| {
            // Briefly, since several programs may have to share the screen.
            let ending = self.explain_in(3, self.describe(exit, is_program, context));
            ending.at(self.caller).note("from", self.started_from.as_deref().unwrap_or_default())
        };
        Some(Endings::of(&command.scenario).note(&ending, &mut describe))
    }

    /// The test has been shown how the tree ended, or only how the program did. Returns the
    /// failure of an unclean stop. A stop `was_asked` for, so it excuses no exit before it.
    pub(crate) fn take_exits(&self, was_asked: bool) -> Option<Error> {
        let all = self.state().exits.all.clone();
        let mut unclean = None;
        for known in all.iter().filter(|known| self.shows_tree() || known.is_program) {
            if was_asked && known.nature.is_unasked && known.nature.fails {
                continue;
            }
            let failure = Endings::of(&self.command.scenario)
                .take((self.serial, known.exit.pid), &known.taken);
            unclean = unclean.or(failure.filter(|_| known.nature.is_unclean));
        }
        if !all.iter().any(|it| it.nature.fails && (was_asked || it.nature.is_crash)) {
            self.release_logs(all.iter().all(|known| known.exit.status == 0));
        }
        unclean
    }

    /// Says how and when the program ended, followed by `context`. That takes the ending.
    pub(crate) fn exit_failure(&self, context: &str) -> Error {
        self.take_exits(false);
        self.describe_ending(context)
    }

    pub(crate) fn describe_ending(&self, context: &str) -> Error {
        let known = {
            let exits = &self.state().exits;
            exits.of_tree().filter(|_| self.shows_tree()).or(exits.program()).cloned()
        };
        let Some(Known { exit, is_program, .. }) = known else {
            return Error::unproven(format!("{} was lost{context}", self.label()));
        };
        self.describe(exit, is_program, context)
    }

    fn describe(&self, exit: Exit, is_program: bool, context: &str) -> Error {
        let (began, program) = {
            let state = self.state();
            (state.started.map(|it| it.at), state.exits.program().map(|it| it.exit.status))
        };
        let after =
            text::duration(Duration::from_nanos(exit.at.saturating_sub(began.unwrap_or(0))));
        let who = match is_program {
            true => self.label(),
            false if self.command.is_tool => {
                format!("a process under {} (pid {})", self.label(), exit.pid)
            }
            false => format!("a process that {} left (pid {})", self.label(), exit.pid),
        };
        let launcher = program.filter(|_| !is_program && !self.command.is_tool).map(text::ending);
        let met_limit = self.command.limits.file_size.is_some()
            && signal_of(exit.status) == Some(libc::SIGXFSZ);
        let why = if met_limit {
            "it wrote past its `file_size_limit`, and does not handle SIGXFSZ"
        } else {
            ""
        };
        Error::violated(format!("{who} {} after {after}{context}", how_it_ended(exit.status)))
            .note("why", why)
            .note("launcher", launcher.unwrap_or_default())
            .of_kind(ErrorKind::Exited)
    }
}
