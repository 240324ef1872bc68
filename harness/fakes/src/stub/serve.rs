//! Takes one call from its arrival to its end.

use std::sync::Arc;

use harness_base::evidence::{Event, Reason, Topic};
use harness_base::{Result, runtime, text};
use harness_core::process::command::owner;
use harness_core::scenario::Probing;

use super::journal::Treatment;
use super::process::{StubProcess, exited};
use super::program::StubProgram;
use super::rule::{ArgsPattern, StubAnswer};
use crate::engine::{Action, IsGone, Served};
use crate::relay::{Relay, Stream};

/// The exit code of a call that has failed the test.
const FAILED: u8 = 125;

pub(super) fn begin(program: &Arc<StubProgram>, relay: Relay) {
    let (program, journal) = (program.clone(), program.journal.clone());
    let entry = journal.open(&program.name, &program.appearance, &relay);
    let (task, matching) = (
        program.engine.tasks.begin_for(relay.watch()),
        (program.engine.tasks.begin(), journal.unmatched.begin()),
    );
    runtime::fakes().spawn(async move {
        let (engine, scenario) = (&program.engine, program.engine.scenario());
        let process =
            StubProcess::new(scenario.clone(), journal.clone(), entry.clone(), relay.clone());
        let arguments = text::command_line(process.call().args_os());
        let event =
            Event::new(&program.name, if arguments.is_empty() { "call" } else { &arguments });
        scenario.log(event.about(Topic::Call).named("call").since(relay.arrived()));
        // Even a call that is killed at once counts, and may be unexpected.
        let served = program.choose(process.call());
        if let Some(fault) = served.as_ref().and_then(|it| it.fault) {
            scenario.event(&program.name, Topic::Fault, &format!("fault {fault}"));
        }
        let next =
            served.as_ref().filter(|it| it.action.does_work()).map(|it| it.rule.next_answer());
        let probing = owner::probe_behind(scenario, relay.peer()).await;
        entry.progress().treatment = Some(Treatment {
            fault: served.as_ref().and_then(|it| it.fault),
            unexpected: served.is_none(),
            unlisted: probing.is_some()
                || served.as_ref().is_some_and(|it| it.rule.usage.counts().unlisted),
        });
        drop(matching);
        engine.calls.update(|calls| *calls += 1);
        journal.calls.calls.notify();
        let has_handler = next.as_ref().is_some_and(|it| it.handler.is_some());
        let handled = served.as_ref().filter(|_| has_handler).map(|it| it.rule.usage.clone());
        let context = (Some(relay.watch()), probing);
        let answering = answer(&program, &process, served, next.unwrap_or_default(), context);
        runtime::race(relay.gone(), answering).await;
        if let Some(usage) = handled.filter(|_| process.has_unseen_input()) {
            usage.counts().has_unseen_input = true;
        }
        process.swap_fault(None);
        journal.close(&entry);
        drop(task);
    });
}

async fn answer(
    program: &StubProgram,
    process: &StubProcess,
    served: Option<Served<ArgsPattern>>,
    answer: StubAnswer,
    context: (Option<IsGone>, Option<Probing>),
) {
    let Some(Served { rule, stall, action, .. }) = served else {
        return give_up(process, "no rule serves").await;
    };
    if let Some(stall) = stall {
        stall.wait().await;
    }
    match action {
        Action::Crash => return process.end(libc::SIGKILL),
        Action::Refuse(message, _) => {
            let line = format!("{}\n", message.trim_end_matches('\n'));
            let _ = process.queue(Stream::Stderr, line.as_bytes()).await;
            return process.end(exited(1));
        }
        Action::Work(fault) => drop(process.swap_fault(fault)),
    }
    let engine = &program.engine;
    if let Some(caller) = answer.pass_through {
        let count_run = || rule.usage.count_run();
        if let Err(failure) = process.pass_through(&program.depths, &count_run).await {
            engine.reporter.add(Reason::PassThroughFailed, failure.at(caller));
            give_up(process, "no real program can take").await;
        }
        return;
    }
    let caller = answer.handler.as_ref().map_or(rule.usage.caller, |(_, caller)| *caller);
    let name = || format!("the handler of `{}`", process.call().line());
    let ended = engine.run_handler(&rule, context, &name, Box::pin(work(process, answer))).await;
    rule.usage.count_run();
    let Err(failure) = ended else { return process.conclude().await };
    engine.reporter.add(Reason::HandlerFailed, failure.at(caller));
    process.swap_fault(None).inspect(|fault| fault.settle());
    give_up(process, "the test's handler failed on").await;
}

async fn work(process: &StubProcess, answer: StubAnswer) -> Result {
    process.set_exit_code(answer.code);
    while answer.read_stdin && process.read_chunk().await?.is_some() {}
    // Fixed output is not waited for, so that a caller which leaves as soon as it has read it
    // cannot get in before the exit.
    process.reply(Stream::Stdout, &answer.stdout).await?;
    process.reply(Stream::Stderr, &answer.stderr).await?;
    match answer.handler {
        Some((handler, _)) => handler(process.clone()).await,
        None => Ok(()),
    }
}

async fn give_up(process: &StubProcess, why: &str) {
    let message = format!("harness: {why} `{}`\n", text::printable(&process.call().line()));
    let _ = process.queue(Stream::Stderr, message.as_bytes()).await;
    process.end(exited(FAILED));
}
