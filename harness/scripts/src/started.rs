//! The steps that start a program in the background or in a terminal, and those that act on it.

use harness_base::{Blocking, Error, Pattern, Result, regex};
use harness_core::process::command::{Command, Output, Process, Ready};
#[cfg(feature = "terminal")]
use harness_core::terminal::Terminal;

use crate::elisions::{ANY_TEXT, is_any_lines};
use crate::run::Run;
use crate::script::{Action, Invocation, Readiness, Step};

pub(crate) struct Started {
    name: String,
    handle: Handle,
    has_ended: bool,
}

#[derive(Clone)]
enum Handle {
    Piped(Process),
    #[cfg(feature = "terminal")]
    Terminal(std::rc::Rc<Terminal>),
}

impl Handle {
    #[cfg_attr(not(feature = "terminal"), allow(unused_variables))]
    fn start(command: Command, has_terminal: bool) -> Result<Self, Error> {
        #[cfg(feature = "terminal")]
        if has_terminal {
            return Ok(Self::Terminal(command.terminal().start().blocking()?.into()));
        }
        command.start().blocking().map(Self::Piped)
    }

    fn process(&self) -> &Process {
        match self {
            Self::Piped(process) => process,
            #[cfg(feature = "terminal")]
            Self::Terminal(terminal) => terminal.process(),
        }
    }
}

impl Run<'_> {
    /// The `@ready` steps at the head of `later` are its own.
    pub(crate) fn start(
        &mut self,
        step: &Step,
        invocation: &Invocation,
        later: &[Step],
    ) -> Result<(), Error> {
        let mut command = self.command(invocation)?;
        for Step { action, line, .. } in later {
            let Action::Ready(readiness) = action else { break };
            command = command.ready(match readiness {
                Readiness::Port(port) => match self.checks.filled(port)?.parse::<u16>() {
                    Ok(port) => Ready::port(port),
                    Err(_) => {
                        return Err(self
                            .checks
                            .source
                            .mistake(*line, "expected `[PORT]` or a number"));
                    }
                },
                Readiness::Socket(path) => Ready::socket(self.checks.folder.cwd.join(path)),
                Readiness::File(path) => Ready::file(self.checks.folder.cwd.join(path)),
            });
        }
        let name = command.name.clone();
        let handle = Handle::start(command, invocation.has_terminal)?;
        self.started.push(Started { name, handle: handle.clone(), has_ended: false });
        self.expect_lines(handle.process(), step)
    }

    pub(crate) fn act_on_started(&mut self, step: &Step) -> Result<(), Error> {
        let started = self.target(step)?;
        started.has_ended |= matches!(step.action, Action::Wait | Action::Stop);
        let (name, handle) = (format!("`{}`", started.name), started.handle.clone());
        let process = handle.process();
        match (&step.action, &handle) {
            (Action::Expect(Some(text)), _) => {
                process.expect(regex(self.expression(text)?)).blocking().map(drop)
            }
            (Action::Expect(None), _) => self.expect_lines(process, step),
            (Action::SendText(text), _) => {
                let text = match text {
                    Some(text) => self.checks.filled(text)?,
                    None => self.input_below(step)?,
                };
                match &handle {
                    Handle::Piped(process) => process.write_stdin(text).blocking(),
                    #[cfg(feature = "terminal")]
                    Handle::Terminal(terminal) => terminal.send_text(&text).blocking(),
                }
            }
            (Action::Signal(signal), _) => process.signal(*signal).blocking(),
            (Action::Stop, _) => self.judge_end(&name, step, &handle, &process.stop().blocking()?),
            (Action::Wait, Handle::Piped(_)) => {
                self.judge_end(&name, step, &handle, &process.wait().blocking()?)
            }
            (Action::CloseStdin, Handle::Piped(_)) => {
                process.close_stdin();
                Ok(())
            }
            #[cfg(feature = "terminal")]
            (action, Handle::Terminal(terminal)) => match action {
                Action::Wait => self.judge_end(&name, step, &handle, &terminal.wait().blocking()?),
                Action::SendKeys(keys) => terminal.send_keys(keys).blocking(),
                Action::Screen => self.compare_screen(&name, step, terminal),
                _ => Err(Error::refused("a terminal is not closed; use `@send_keys C-d`")),
            },
            _ => Err(Error::refused(format!("{name} has no terminal; start it with `@terminal`"))),
        }
    }

    /// The latest program of the step's choice that the script has not seen end. A screen outlasts its program.
    fn target(&mut self, step: &Step) -> Result<&mut Started, Error> {
        let is_named = |it: &Started| step.target.as_ref().is_none_or(|name| *name == it.name);
        let is_meant = |it: &Started| match (&step.action, &it.handle) {
            #[cfg(feature = "terminal")]
            (Action::Screen, Handle::Terminal(_)) => is_named(it),
            _ => is_named(it) && !it.has_ended,
        };
        match (self.started.iter().rposition(is_meant), &step.target) {
            (Some(index), _) => Ok(&mut self.started[index]),
            (None, Some(name)) => Err(Error::refused(format!("no program `{name}` is running"))),
            (None, None) => Err(Error::refused("every program that the script started has ended")),
        }
    }

    /// Waits for each line below the step in turn. Others may come between them.
    fn expect_lines(&mut self, process: &Process, step: &Step) -> Result<(), Error> {
        for line in self.checks.lines_below(step).lines() {
            if !line.trim().is_empty() && !is_any_lines(line) {
                let whole: Pattern = regex(format!(r"^{} *\n", self.expression(line.trim_end())?));
                process.expect(whole).blocking()?;
            }
        }
        Ok(())
    }

    /// A regular expression for a text with elisions.
    fn expression(&mut self, text: &str) -> Result<String, Error> {
        let text = self.checks.filled(text)?.replace("[EXE]", std::env::consts::EXE_SUFFIX);
        Ok(regex::escape(&text).replace(&regex::escape(ANY_TEXT), ".*?"))
    }

    /// With no status, `@stop` is judged as in any test. With no text, the output is not looked at.
    fn judge_end(
        &mut self,
        name: &str,
        step: &Step,
        handle: &Handle,
        output: &Output,
    ) -> Result<(), Error> {
        if step.status.is_some() || matches!(step.action, Action::Wait) {
            self.compare_status(name, step, output)?;
        }
        let Some(expected) =
            step.text.as_ref().filter(|_| !self.checks.lines_below(step).is_empty())
        else {
            return Ok(());
        };
        let what = format!("the output of {name}");
        match handle {
            // An update would leave no text, and so no check.
            _ if output.stdout().trim().is_empty()
                && !self.checks.fits(&self.checks.lines_below(step), "") =>
            {
                Err(Error::violated(format!("{name} printed nothing")))
            }
            Handle::Piped(_) => self.checks.compare(&what, expected, output.stdout_bytes()),
            #[cfg(feature = "terminal")]
            Handle::Terminal(terminal) => {
                self.checks.compare_lines(&what, step, &terminal.scrollback())
            }
        }
    }

    #[cfg(feature = "terminal")]
    fn compare_screen(
        &mut self,
        name: &str,
        step: &Step,
        terminal: &Terminal,
    ) -> Result<(), Error> {
        use harness_base::{runtime, scaled, settings};

        /// How long an update waits for the old screen, before it takes the one that there is.
        const OLD_SCREEN_LIMIT: std::time::Duration = std::time::Duration::from_secs(3);

        let expected = self.checks.lines_below(step);
        let fits = |screen: &str| self.checks.fits(&expected, &crate::checks::whole_lines(screen));
        let what = format!("the screen of {name}");
        if expected.is_empty() || settings::update() {
            // Every screen is empty at first, so an empty one proves nothing until the program rests.
            let waiting = terminal.wait_for_screen(|screen| !expected.is_empty() && fits(screen));
            if !matches!(
                runtime::timeout(scaled(OLD_SCREEN_LIMIT), waiting).blocking(),
                Some(Ok(_))
            ) {
                terminal.process().settle().blocking()?;
            }
            return self.checks.compare_lines(&what, step, &terminal.screen());
        }
        match terminal.wait_for_screen(fits).blocking() {
            Ok(_) => Ok(()),
            Err(failure) => {
                self.checks.compare_lines(&what, step, &terminal.screen()).and(Err(failure))
            }
        }
    }
}
