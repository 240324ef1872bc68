//! The steps that start a program in the background or in a terminal, and those that act on it.

use harness_base::{Blocking, Error, Pattern, Result, regex};
use harness_core::process::command::{Command, Output, Process, Ready};
#[cfg(feature = "terminal")]
use harness_core::terminal::Terminal;

use crate::checks::Checks;
use crate::elisions::{ANY_TEXT, is_any_lines};
use crate::script::{Action, Readiness, Step};

#[derive(Default)]
pub(crate) struct Background(Vec<Started>);

struct Started {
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

impl Background {
    /// Carries out the first of `steps`, with the `@ready` steps that follow it.
    pub(crate) fn start(
        &mut self,
        checks: &mut Checks,
        mut command: Command,
        has_terminal: bool,
        steps: &[Step],
    ) -> Result<(), Error> {
        for Step { action, line, .. } in &steps[1..] {
            let Action::Ready(readiness) = action else { break };
            command = command.ready(match readiness {
                Readiness::Port(port) => match checks.filled(port)?.parse::<u16>() {
                    Ok(port) => Ready::port(port),
                    Err(_) => {
                        return Err(checks.source.mistake(*line, "expected `[PORT]` or a number"));
                    }
                },
                Readiness::Socket(path) => Ready::socket(checks.folder.cwd.join(path)),
                Readiness::File(path) => Ready::file(checks.folder.cwd.join(path)),
            });
        }
        let name = command.name.clone();
        let handle = Handle::start(command, has_terminal)?;
        self.0.push(Started { name, handle: handle.clone(), has_ended: false });
        expect_lines(checks, handle.process(), &steps[0])
    }

    pub(crate) fn act(&mut self, checks: &mut Checks, step: &Step) -> Result<(), Error> {
        let started = self.target(step)?;
        started.has_ended |= matches!(step.action, Action::Wait | Action::Stop);
        let (name, handle) = (format!("`{}`", started.name), started.handle.clone());
        let process = handle.process();
        match (&step.action, &handle) {
            (Action::Expect(Some(text)), _) => {
                process.expect(regex(expression(checks, text)?)).blocking().map(drop)
            }
            (Action::Expect(None), _) => expect_lines(checks, process, step),
            (Action::SendText(text), _) => {
                let text = match text {
                    Some(text) => checks.filled(text)?,
                    None => checks.input_below(step)?,
                };
                match &handle {
                    Handle::Piped(process) => process.write_stdin(text).blocking(),
                    #[cfg(feature = "terminal")]
                    Handle::Terminal(terminal) => terminal.send_text(&text).blocking(),
                }
            }
            (Action::Signal(signal), _) => process.signal(*signal).blocking(),
            (Action::Stop, _) => {
                judge_end(checks, &name, step, &handle, &process.stop().blocking()?)
            }
            (Action::Wait, Handle::Piped(_)) => {
                judge_end(checks, &name, step, &handle, &process.wait().blocking()?)
            }
            (Action::CloseStdin, Handle::Piped(_)) => {
                process.close_stdin();
                Ok(())
            }
            #[cfg(feature = "terminal")]
            (action, Handle::Terminal(terminal)) => match action {
                Action::Wait => {
                    judge_end(checks, &name, step, &handle, &terminal.wait().blocking()?)
                }
                Action::SendKeys(keys) => terminal.send_keys(keys).blocking(),
                Action::Screen => compare_screen(checks, &name, step, terminal),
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
        match (self.0.iter().rposition(is_meant), &step.target) {
            (Some(index), _) => Ok(&mut self.0[index]),
            (None, Some(name)) => Err(Error::refused(format!("no program `{name}` is running"))),
            (None, None) => Err(Error::refused("every program that the script started has ended")),
        }
    }
}

/// Waits for each line below the step in turn. Others may come between them.
fn expect_lines(checks: &mut Checks, process: &Process, step: &Step) -> Result<(), Error> {
    for line in checks.lines_below(step).lines() {
        if !line.trim().is_empty() && !is_any_lines(line) {
            let whole: Pattern = regex(format!(r"^{} *\n", expression(checks, line.trim_end())?));
            process.expect(whole).blocking()?;
        }
    }
    Ok(())
}

/// A regular expression for a text with elisions.
fn expression(checks: &mut Checks, text: &str) -> Result<String, Error> {
    let text = checks.filled(text)?.replace("[EXE]", std::env::consts::EXE_SUFFIX);
    Ok(regex::escape(&text).replace(&regex::escape(ANY_TEXT), ".*?"))
}

/// With no status, `@stop` is judged as in any test. With no text, the output is not looked at.
fn judge_end(
    checks: &mut Checks,
    name: &str,
    step: &Step,
    handle: &Handle,
    output: &Output,
) -> Result<(), Error> {
    if step.status.is_some() || matches!(step.action, Action::Wait) {
        checks.compare_status(name, step, output)?;
    }
    let Some(expected) = step.text.as_ref().filter(|_| !checks.lines_below(step).is_empty()) else {
        return Ok(());
    };
    let what = format!("the output of {name}");
    match handle {
        // An update would leave no text, and so no check.
        _ if output.stdout().trim().is_empty() && !checks.fits(&checks.lines_below(step), "") => {
            Err(Error::violated(format!("{name} printed nothing")))
        }
        Handle::Piped(_) => checks.compare(&what, expected, output.stdout_bytes()),
        #[cfg(feature = "terminal")]
        Handle::Terminal(terminal) => checks.compare_lines(&what, step, &terminal.scrollback()),
    }
}

#[cfg(feature = "terminal")]
fn compare_screen(
    checks: &mut Checks,
    name: &str,
    step: &Step,
    terminal: &Terminal,
) -> Result<(), Error> {
    use harness_base::{runtime, scaled, settings};

    /// How long an update waits for the old screen, before it takes the one that there is.
    const OLD_SCREEN_LIMIT: std::time::Duration = std::time::Duration::from_secs(3);

    let expected = checks.lines_below(step);
    let fits = |screen: &str| checks.fits(&expected, &crate::checks::whole_lines(screen));
    let what = format!("the screen of {name}");
    if expected.is_empty() || settings::update() {
        // Every screen is empty at first, so an empty one proves nothing until the program rests.
        let waiting = terminal.wait_for_screen(|screen| !expected.is_empty() && fits(screen));
        if !matches!(runtime::timeout(scaled(OLD_SCREEN_LIMIT), waiting).blocking(), Some(Ok(_))) {
            terminal.process().settle().blocking()?;
        }
        return checks.compare_lines(&what, step, &terminal.screen());
    }
    match terminal.wait_for_screen(fits).blocking() {
        Ok(_) => Ok(()),
        Err(failure) => checks.compare_lines(&what, step, &terminal.screen()).and(Err(failure)),
    }
}
