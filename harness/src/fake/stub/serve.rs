//! Takes one call from its arrival to its end.

use std::sync::Arc;

use super::StubProcess;
use super::journal::Entry;
use super::program::Program;
use super::rule::{Answer, Turn};
use crate::base::error::{Error, Result};
use crate::base::{runtime, text};
use crate::fake::fault::Fault;
use crate::fake::relay::{Relay, Stream};
use crate::sys;

/// The exit code of a call that has failed the test.
const FAILED: u8 = 125;

pub(super) fn begin(program: &Arc<Program>, relay: Relay) {
    let entry = program.journal.open(program, &relay);
    runtime::fakes().spawn(async move {
        serve(&entry, relay).await;
        entry.program.journal.close(&entry);
    });
}

async fn serve(entry: &Arc<Entry>, relay: Relay) {
    let (program, call) = (&entry.program, entry.facts().call.clone());
    let scenario = &program.journal.scenario;
    scenario.moment(&format!("{}.call", program.name), relay.arrived(), sys::now());
    let arguments = text::command_line(call.args_os());
    scenario.event(&program.name, if arguments.is_empty() { "call" } else { &arguments });
    // Even a call that is killed at once counts, and may be unexpected.
    let turn = program.choose(&call).await;
    let probing = scenario.probe_behind(relay.peer()).await;
    {
        let mut facts = entry.facts();
        facts.matched = true;
        facts.unexpected = turn.is_none();
        facts.unlisted = probing.is_some() || turn.as_ref().is_some_and(|turn| turn.unlisted);
        facts.fault = turn.as_ref().and_then(|turn| turn.fault.as_ref().map(Fault::name));
    }
    program.calls.send_modify(|calls| *calls += 1);
    let fault = turn.as_ref().and_then(|turn| turn.fault.clone());
    let process = StubProcess::new(entry.clone(), relay.clone(), call, fault);
    let answer = async {
        match turn {
            Some(turn) => take_turn(&process, turn).await,
            None => give_up(&process, "no rule serves").await,
        }
    };
    tokio::select! {
        biased;
        () = relay.gone() => {}
        () = scenario.on_behalf_of(probing, answer) => {}
    }
}

async fn take_turn(process: &StubProcess, Turn { answer, fault, .. }: Turn) {
    match &fault {
        Some(Fault::Crash) => return process.end(libc::SIGKILL),
        Some(Fault::Refuse(message)) => {
            let line = format!("{}\n", message.trim_end_matches('\n'));
            let _ = process.queue(Stream::Stderr, line.as_bytes()).await;
            return process.end(exited(1));
        }
        Some(fault) => fault.stall().await,
        None => {}
    }
    process.set_exit_code(answer.code);
    let caller = answer.handler.as_ref().map(|(_, caller)| *caller);
    let context = || format!("the handler of `{}`", process.call().line());
    let failure = match runtime::catch(work(process, answer)).await {
        Ok(Ok(())) => return process.conclude().await,
        Ok(Err(failure)) => failure.0.context(&format!("{} failed", context())),
        Err(panic) => Error::violated(format!("{} panicked: {panic}", context())),
    };
    process.program().find("handler-failed", caller.into_iter().fold(failure, Error::at));
    give_up(process, "the test's handler failed on").await;
}

async fn work(process: &StubProcess, answer: Answer) -> Result {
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

/// The raw wait status for an exit code.
pub(super) fn exited(code: u8) -> i32 {
    i32::from(code) << 8
}
