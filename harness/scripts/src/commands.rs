//! Makes a step's command, and judges one that runs to its exit.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use harness_base::{Blocking, Error, ErrorKind, Result, Signal, files, scaled, text};
use harness_core::process::command::{Command, Output};
use harness_core::scenario::Scenario;

use crate::checks::Checks;
use crate::script::{Invocation, Program, Status, Step};

/// What a shell would have acted on.
const OPERATORS: [&str; 9] = ["|", "||", "&", "&&", ";", "<", ">", ">>", "2>&1"];

/// The package's binaries, each with its name.
pub struct Binaries(pub Vec<(&'static str, PathBuf)>);

impl Binaries {
    /// Puts them on the `PATH` of all commands, after the stubs, so that a shell finds them too.
    pub fn offer(&self, scenario: &Scenario) -> Result<(), Error> {
        if self.0.is_empty() {
            return Ok(());
        }
        let folder = scenario.scratch().run().join("package");
        for (name, path) in &self.0 {
            scenario.symlink(path, &folder.join(name))?;
        }
        let folders = [scenario.scratch().bin().into(), folder.into(), scenario.original_path()];
        scenario.env("PATH".as_ref(), &folders.join(&OsString::from(":")));
        Ok(())
    }

    pub(crate) fn run(
        &self,
        checks: &mut Checks,
        step: &Step,
        invocation: &Invocation,
    ) -> Result<(), Error> {
        let command = self.command(checks, invocation)?;
        let name = format!("`{}`", text::excerpt(&text::line_of(&command.words()), 200));
        let output = match invocation.timeout {
            Some(limit) if step.status == Some(Status::Interrupted) => {
                interrupted(command.timeout(limit))?
            }
            Some(limit) => command.timeout(limit).output().blocking()?,
            None => command.output().blocking()?,
        };
        let mut failures = Vec::new();
        failures.extend(checks.compare_status(&name, step, &output).err());
        let stdout = if invocation.merges_stderr { "output" } else { "stdout" };
        for (stream, expected) in [(stdout, &step.text), ("stderr", &step.stderr)] {
            let Some(expected) = expected else { continue };
            let what = format!("the {stream} of {name}");
            let actual =
                if stream == stdout { output.stdout_bytes() } else { output.stderr_bytes() };
            failures.extend(match invocation.is_binary {
                true => checks.compare_data(&what, expected, actual).err(),
                false => checks.compare(&what, expected, actual).err(),
            });
        }
        let last = failures.pop();
        for failure in failures {
            checks.scenario.fail(failure.at(harness_base::caller()));
        }
        last.map_or(Ok(()), Err)
    }

    pub(crate) fn command(
        &self,
        checks: &mut Checks,
        invocation: &Invocation,
    ) -> Result<Command, Error> {
        let scenario = checks.scenario.clone();
        let program = self.program(&scenario, &invocation.program)?;
        // `test -f src/main.rs` asks what the program under test has made, and must not find a copy.
        if checks.source.is_toml() || !is_standard_tool(&scenario, &program) {
            checks.folder.provide_for(invocation)?;
        }
        let mut command = scenario.command(&program).current_dir(&checks.folder.cwd);
        for argument in &invocation.arguments {
            command = command.arg(checks.filled(argument)?);
        }
        if invocation.clears_env {
            command = command.env_clear();
        }
        for (name, value) in &invocation.env {
            command = match value {
                Some(value) => command.env(name, checks.filled(value)?),
                None => command.env_remove(name),
            };
        }
        if let Some(input) = &invocation.stdin {
            command = command.stdin(input);
        }
        if invocation.merges_stderr && !invocation.has_terminal {
            command = command.merge_stderr();
        }
        if let Some(limit) = invocation.timeout {
            scenario.extend_deadline(scaled(limit));
        }
        command.may_crash = invocation.may_crash;
        Ok(command)
    }

    fn program(&self, scenario: &Scenario, program: &Program) -> Result<PathBuf, Error> {
        let binary = |name: &str| self.0.iter().find(|(known, _)| *known == name);
        match (program, &self.0[..]) {
            (Program::Named(name), _) => {
                Ok(binary(name).map_or(name.into(), |(_, path)| path.clone()))
            }
            (Program::At(path), _) => Ok(scenario.package_dir().join(path)),
            (Program::Usual, [(_, only)]) => Ok(only.clone()),
            (Program::Usual, _) => match scenario.test().package.and_then(binary) {
                Some((_, path)) => Ok(path.clone()),
                None => Err(Error::unproven("this script names no program; add `bin.name`")),
            },
        }
    }

    /// Adds what may be the cause, where a script does not work as its author would guess.
    pub(crate) fn explain(
        &self,
        checks: &Checks,
        mut failure: Error,
        invocation: &Invocation,
    ) -> Error {
        if failure.is(ErrorKind::NoSuchProgram) {
            let names: Vec<&str> = self.0.iter().map(|(name, _)| *name).collect();
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            failure = failure.note("hint", format!("the package's own binaries are: {names}"));
        }
        if let Some(operator) =
            invocation.arguments.iter().find(|it| OPERATORS.contains(&it.as_str()))
        {
            let hint = format!(
                "no shell runs a command, so `{operator}` was an argument; use `sh -c '..'`"
            );
            failure = failure.note("hint", hint);
        }
        for word in checks.folder.not_provided(invocation) {
            let hint = format!(
                "the script has a private folder, without the package's `{word}`; put it into a `.in` folder"
            );
            failure = failure.note("hint", hint);
        }
        failure
    }
}

fn is_standard_tool(scenario: &Scenario, program: &Path) -> bool {
    program.parent() == Some("".as_ref())
        && files::which(program.as_os_str(), &scenario.original_path()).is_some()
}

/// Runs a command that is meant to be killed if it passes its timeout.
fn interrupted(command: Command) -> Result<Output, Error> {
    let process = command.stop_signal(Signal::Kill).start().blocking()?;
    process.close_stdin();
    match process.wait().blocking() {
        Err(failure) if failure.kind() == ErrorKind::TimedOut => process.stop().blocking(),
        ended => ended,
    }
}
