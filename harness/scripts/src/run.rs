//! Reads a script, and carries out its steps.

use std::path::Path;

use harness_base::protocol::FromBody;
use harness_base::{Blocking, Error, Result, settings, test};
use harness_core::process::command::judge_unread;
use harness_core::scenario::Scenario;

use crate::checks::Checks;
use crate::commands::Binaries;
use crate::folder::{Folder, real_folder};
use crate::script::{Action, Script, Status, Step};
use crate::source::Source;
use crate::started::Background;
use crate::{markdown, out, toml};

const FENCE: &str =
    "steps stand in a block that opens with just ```console, at the start of a line";

/// Runs the script at `name`, which is a path from `workspace`.
pub fn run(
    scenario: &Scenario,
    workspace: &Path,
    name: &'static str,
    binaries: &Binaries,
) -> Result<(), Error> {
    test::enter_script(name);
    let source = Source::read(&workspace.join(name), workspace)?;
    let script =
        if source.is_toml() { toml::parse(&source, workspace)? } else { markdown::parse(&source)? };
    if !has_command_to_run(scenario, &source, &script)? {
        return Ok(());
    }

    let mut checks = Checks {
        scenario: scenario.clone(),
        folder: Folder::prepare(scenario, workspace, &source, &script)?,
        has_words: script.has_words(),
        source,
        workspace: workspace.into(),
        ports: Vec::new(),
        changed_texts: Vec::new(),
        changed_data: Vec::new(),
    };
    let mut background = Background::default();
    for (index, step) in script.steps.iter().enumerate() {
        test::at(step.line, step.line);
        if step.status != Some(Status::Skipped) {
            carry_out(&script.steps[index..], &mut checks, binaries, &mut background)?;
        }
    }

    let expected_files = checks.source.beside("out").map(real_folder).transpose()?;
    if expected_files.is_some() || settings::update() {
        // Every program has stopped after this, and every crash and leak is known.
        scenario.finish().blocking()?;
        judge_unread(scenario);
    }
    if let Some(expected_files) = expected_files {
        out::compare(&mut checks, &expected_files)?;
    }
    if scenario.has_failed() { Ok(()) } else { checks.save() }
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

/// Carries out the first of `steps`.
fn carry_out(
    steps: &[Step],
    checks: &mut Checks,
    binaries: &Binaries,
    background: &mut Background,
) -> Result<(), Error> {
    let (step, scenario, cwd) = (&steps[0], checks.scenario.clone(), checks.folder.cwd.clone());
    match &step.action {
        Action::Run(invocation) => {
            let ran = binaries.run(checks, step, invocation);
            ran.map_err(|failure| binaries.explain(checks, failure, invocation))
        }
        Action::Start(invocation) => {
            let command = binaries.command(checks, invocation)?;
            let started = background.start(checks, command, invocation.has_terminal, steps);
            started.map_err(|failure| binaries.explain(checks, failure, invocation))
        }
        Action::Ready(_) => Ok(()),
        Action::Write(path) => {
            scenario.write(&cwd.join(path), checks.input_below(step)?.as_bytes()).map(drop)
        }
        Action::Stub(words) => stub(checks, step, words),
        Action::Tree(path) => {
            let tree = scenario.tree_without(&cwd.join(path), &[])?.to_string();
            checks.compare_lines(&format!("the tree of `{path}`"), step, &tree)
        }
        _ => background.act(checks, step),
    }
}

#[cfg(feature = "stub")]
fn stub(checks: &mut Checks, step: &Step, words: &[String]) -> Result<(), Error> {
    let stub = harness_fakes::stub::stub(&checks.scenario, &words[0])?;
    let mut arguments = Vec::new();
    for word in &words[1..] {
        arguments.push(checks.filled(word)?);
    }
    let rule = match arguments.pop_if(|last| last == "...") {
        Some(_) => stub.on_prefix(arguments),
        None => stub.on(arguments),
    };
    rule.stdout(checks.input_below(step)?);
    if let Some(Status::Code(code)) = step.status {
        rule.exit(code as u8);
    }
    Ok(())
}

#[cfg(not(feature = "stub"))]
fn stub(_: &mut Checks, _: &Step, _: &[String]) -> Result<(), Error> {
    Err(Error::internal("a stub was accepted while its feature is off"))
}
