//! Reads a script, and carries out its steps.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use harness_base::protocol::FromBody;
use harness_base::{Blocking, Error, ErrorKind, Result, Signal, scaled, settings, test, text};
use harness_core::process::command::{Command, Output, judge_unread};
use harness_core::scenario::Scenario;

use crate::checks::Checks;
use crate::folder::{Folder, real_folder};
use crate::script::{Action, Invocation, Program, Script, Status, Step};
use crate::source::Source;
use crate::started::Started;
use crate::{markdown, out, toml};

/// What a shell would have acted on.
const OPERATORS: [&str; 9] = ["|", "||", "&", "&&", ";", "<", ">", ">>", "2>&1"];

const FENCE: &str =
    "steps stand in a block that opens with just ```console, at the start of a line";

/// A binary of the package: its name and its path.
pub type Binary = (&'static str, PathBuf);

pub(crate) struct Run<'a> {
    pub(crate) checks: Checks,
    binaries: &'a [Binary],
    pub(crate) started: Vec<Started>,
}

/// Puts the package's binaries on the `PATH` of all commands, after the stubs, so that a shell finds them too.
pub fn offer_binaries(scenario: &Scenario, binaries: &[Binary]) -> Result<(), Error> {
    if binaries.is_empty() {
        return Ok(());
    }
    let folder = scenario.scratch().run().join("package");
    for (name, path) in binaries {
        scenario.symlink(path, &folder.join(name))?;
    }
    let folders = [scenario.scratch().bin().into(), folder.into(), scenario.original_path()];
    scenario.env("PATH".as_ref(), &folders.join(&OsString::from(":")));
    Ok(())
}

/// Runs the script at `name`, which is a path from `workspace`.
pub fn run(
    scenario: &Scenario,
    workspace: &Path,
    name: &'static str,
    binaries: &[Binary],
) -> Result<(), Error> {
    test::enter_script(name);
    let source = Source::read(&workspace.join(name), workspace)?;
    let script =
        if source.is_toml() { toml::parse(&source, workspace)? } else { markdown::parse(&source)? };
    if !has_command_to_run(scenario, &source, &script)? {
        return Ok(());
    }

    let checks = Checks {
        scenario: scenario.clone(),
        folder: Folder::prepare(scenario, workspace, &source, &script)?,
        has_words: script.has_words(),
        source,
        workspace: workspace.into(),
        ports: Vec::new(),
        changed_texts: Vec::new(),
        changed_data: Vec::new(),
    };
    let mut run = Run { checks, binaries, started: Vec::new() };
    for (index, step) in script.steps.iter().enumerate() {
        test::at(step.line, step.line);
        if step.status != Some(Status::Skipped) {
            run.step(step, &script.steps[index + 1..])?;
        }
    }

    let expected_files = run.checks.source.beside("out").map(real_folder).transpose()?;
    if expected_files.is_some() || settings::update() {
        // Every program has stopped after this, and every crash and leak is known.
        scenario.finish().blocking()?;
        judge_unread(scenario);
    }
    if let Some(expected_files) = expected_files {
        out::compare(&mut run.checks, &expected_files)?;
    }
    if scenario.has_failed() { Ok(()) } else { run.checks.save() }
}

/// What trycmd would skip in silence is skipped with a notice.
fn has_command_to_run(
    scenario: &Scenario,
    source: &Source,
    script: &Script,
) -> Result<bool, Error> {
    let is_command = |step: &&Step| matches!(step.action, Action::Run(_) | Action::Start(_));
    let mut commands = script.steps.iter().filter(is_command).peekable();
    if let Some(line) = script.passed_over {
        if script.has_words() || commands.peek().is_none() {
            return Err(source.mistake(line, "this block would not be run").note("help", FENCE));
        }
        scenario.send(&FromBody::Skipped(format!("the block at {}; {FENCE}", source.place(line))));
    }
    if commands.peek().is_none() {
        let help = if source.is_toml() { "give it `bin.name` or `args`" } else { FENCE };
        return Err(Error::unproven("this script has no command").note("help", help));
    }
    let has_one = commands.any(|step| step.status != Some(Status::Skipped));
    if !has_one {
        scenario.send(&FromBody::Skipped("its script says so".into()));
    }
    Ok(has_one)
}

impl Run<'_> {
    fn step(&mut self, step: &Step, later: &[Step]) -> Result<(), Error> {
        let (scenario, cwd) = (self.checks.scenario.clone(), self.checks.folder.cwd.clone());
        match &step.action {
            Action::Run(invocation) => {
                self.run(step, invocation).map_err(|failure| self.explain(failure, invocation))
            }
            Action::Start(invocation) => self
                .start(step, invocation, later)
                .map_err(|failure| self.explain(failure, invocation)),
            Action::Ready(_) => Ok(()),
            Action::Write(path) => {
                let contents = self.input_below(step)?;
                scenario.write(&cwd.join(path), contents.as_bytes()).map(drop)
            }
            Action::Stub(words) => self.stub(step, words),
            Action::Tree(path) => {
                let tree = scenario.tree_without(&cwd.join(path), &[])?.to_string();
                self.checks.compare_lines(&format!("the tree of `{path}`"), step, &tree)
            }
            _ => self.act_on_started(step),
        }
    }

    pub(crate) fn input_below(&mut self, step: &Step) -> Result<String, Error> {
        self.checks.filled(&self.checks.lines_below(step))
    }

    fn run(&mut self, step: &Step, invocation: &Invocation) -> Result<(), Error> {
        let command = self.command(invocation)?;
        let name = format!("`{}`", text::excerpt(&text::line_of(&command.words()), 200));
        let output = match invocation.timeout {
            Some(limit) if step.status == Some(Status::Interrupted) => {
                interrupted(command.timeout(limit))?
            }
            Some(limit) => command.timeout(limit).output().blocking()?,
            None => command.output().blocking()?,
        };
        let mut failures = Vec::new();
        failures.extend(self.compare_status(&name, step, &output).err());
        let stdout = if invocation.merges_stderr { "output" } else { "stdout" };
        for (stream, expected) in [(stdout, &step.text), ("stderr", &step.stderr)] {
            let Some(expected) = expected else { continue };
            let what = format!("the {stream} of {name}");
            let actual =
                if stream == stdout { output.stdout_bytes() } else { output.stderr_bytes() };
            failures.extend(match invocation.is_binary {
                true => self.checks.compare_data(&what, expected, actual).err(),
                false => self.checks.compare(&what, expected, actual).err(),
            });
        }
        let last = failures.pop();
        for failure in failures {
            self.checks.scenario.fail(failure.at(harness_base::caller()));
        }
        last.map_or(Ok(()), Err)
    }

    pub(crate) fn compare_status(
        &mut self,
        name: &str,
        step: &Step,
        output: &Output,
    ) -> Result<(), Error> {
        // Only the very code excuses a 126 or 127, by which a shell says that it found no program.
        if matches!(step.status, Some(Status::Code(code)) if Some(code) == output.status().code()) {
            output.code();
        }
        self.checks.compare_status(name, step, output.status())
    }

    pub(crate) fn command(&mut self, invocation: &Invocation) -> Result<Command, Error> {
        let scenario = self.checks.scenario.clone();
        self.checks.folder.provide_for(invocation)?;
        let program = self.program(&invocation.program)?;
        let mut command = scenario.command(&program).current_dir(&self.checks.folder.cwd);
        for argument in &invocation.arguments {
            command = command.arg(self.checks.filled(argument)?);
        }
        if invocation.clears_env {
            command = command.env_clear();
        }
        for (name, value) in &invocation.env {
            command = match value {
                Some(value) => command.env(name, self.checks.filled(value)?),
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

    fn program(&self, program: &Program) -> Result<PathBuf, Error> {
        let binary = |name: &str| self.binaries.iter().find(|(known, _)| *known == name);
        match (program, self.binaries) {
            (Program::Named(name), _) => {
                Ok(binary(name).map_or(name.into(), |(_, path)| path.clone()))
            }
            (Program::At(path), _) => Ok(self.checks.scenario.package_dir().join(path)),
            (Program::Usual, [(_, only)]) => Ok(only.clone()),
            (Program::Usual, _) => match self.checks.scenario.test().package.and_then(binary) {
                Some((_, path)) => Ok(path.clone()),
                None => Err(Error::unproven("this script names no program; add `bin.name`")),
            },
        }
    }

    /// Adds what may be the cause, where a script does not work as its author would guess.
    fn explain(&self, mut failure: Error, invocation: &Invocation) -> Error {
        if failure.is(ErrorKind::NoSuchProgram) {
            let names: Vec<&str> = self.binaries.iter().map(|(name, _)| *name).collect();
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
        for word in self.checks.folder.not_provided(invocation) {
            let hint = format!(
                "the script has a private folder; write `./{word}` for a copy of the package's"
            );
            failure = failure.note("hint", hint);
        }
        failure
    }

    #[cfg(feature = "stub")]
    fn stub(&mut self, step: &Step, words: &[String]) -> Result<(), Error> {
        let stub = harness_fakes::stub::stub(&self.checks.scenario, &words[0])?;
        let mut arguments = Vec::new();
        for word in &words[1..] {
            arguments.push(self.checks.filled(word)?);
        }
        let rule = match arguments.pop_if(|last| last == "...") {
            Some(_) => stub.on_prefix(arguments),
            None => stub.on(arguments),
        };
        rule.stdout(self.input_below(step)?);
        if let Some(Status::Code(code)) = step.status {
            rule.exit(code as u8);
        }
        Ok(())
    }

    #[cfg(not(feature = "stub"))]
    fn stub(&mut self, _: &Step, _: &[String]) -> Result<(), Error> {
        Err(Error::internal("a stub was accepted while its feature is off"))
    }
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
