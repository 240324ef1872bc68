//! Carries out one rule's answer to one call: its fault, and then its steps.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use harness_base::evidence::{Reason, Topic};
use harness_base::{ErrorKind, OnDrop, lock, runtime, text};
use harness_core::scenario::Probing;
use serde_json::Value;

use super::call::WorkerCall;
use super::frame::Frame;
use super::message::Kind;
use super::outbox::Out;
use super::rule::{Step, Trigger};
use super::script::Script;
use crate::engine::{Action, Rule, Served, jsonrpc};

/// Runs `first` and then the rules that follow it, until one is cut short. A rule counts as used
/// only once its turn has come.
pub(super) async fn run(
    script: Arc<Script>,
    call: WorkerCall,
    mut first: Option<Served<Trigger>>,
    following: Vec<Arc<Rule<Trigger>>>,
) {
    let mut later = following.iter();
    while let Some(served) = first.take().or_else(|| later.find_map(Rule::serve)) {
        let steps = served.action.does_work().then(|| served.rule.next_answer());
        let is_launch = matches!(*served.rule.matcher(), Trigger::Launch);
        if let Action::Refuse(_, fault) = &served.action
            && call.0.message.kind == Kind::Rpc(jsonrpc::RpcKind::Notification)
            && following.iter().all(|rule| Arc::ptr_eq(rule, &served.rule))
            && served.rule.peek_answer().iter().all(|step| step.is_reply)
        {
            fault.report_no_effect(&call.0.message.label(), jsonrpc::NO_REPLY);
        }
        if !meet_fault(&call, &served, is_launch).await {
            return;
        }
        // Reading begins only once the steps of a stalled launch have run up to their first wait.
        let mut steps = pin!(take_steps(&script, &call, served, steps.unwrap_or_default()));
        let first = runtime::first_poll(steps.as_mut()).await;
        if is_launch {
            call.0.launch.stalled.set(false);
        }
        let done = match first {
            Poll::Ready(done) => done,
            Poll::Pending => steps.await,
        };
        if !done || call.0.launch.state().outbox.is_closed() {
            return;
        }
    }
}

/// Answers with an error, if the host is waiting for a reply.
pub(super) fn reject(call: &WorkerCall, (code, message): (i64, &str)) {
    if call.0.message.is_request() && !lock(&call.0.progress).replied {
        call.0.write(vec![Frame::error(code, message)], Vec::new(), None);
    }
}

/// Returns whether the work is to be done.
async fn meet_fault(call: &WorkerCall, served: &Served<Trigger>, is_launch: bool) -> bool {
    let launch = &call.0.launch;
    if let Some((fault, position)) = served.fault.zip(call.0.position.as_ref()) {
        launch.state().transcript.note(position, "fault", fault.into());
        launch.event(Topic::Fault, &format!("fault {fault} on {}", call.0.message.label()));
    }
    if let Some(stall) = &served.stall {
        if is_launch {
            launch.stalled.set(true);
            stall.wait().await;
        } else if !runtime::ends_first(stall.wait(), launch.leaving.until_it_is(true)).await {
            return false;
        }
    }
    match &served.action {
        Action::Work(_) => {}
        Action::Refuse(message, _) if call.0.message.kind == Kind::Event => {
            drop(call.stderr(&format!("{message}\n")));
            call.exit(1);
        }
        Action::Refuse(message, _) => drop(call.error(jsonrpc::REFUSED, message)),
        Action::Crash => launch.state().outbox.add(Out::Crash),
    }
    served.action.does_work()
}

/// Returns whether all of them were taken.
async fn take_steps(
    script: &Script,
    call: &WorkerCall,
    served: Served<Trigger>,
    steps: Vec<Step>,
) -> bool {
    let (launch, Served { rule, action, .. }) = (&call.0.launch, served);
    lock(&call.0.progress).answering = Some((rule.usage.clone(), action.reply_fault()));
    // An answer that is cancelled lets go of its fault, so that the fault can be judged.
    let cancelled = call.clone();
    let _guard = OnDrop::new(move || lock(&cancelled.0.progress).answering = None);
    let mut is_cut_short = false;
    let work = async {
        if steps.is_empty()
            && call.0.message.is_request()
            && matches!(*rule.matcher(), Trigger::Message(_))
        {
            drop(call.reply(Value::Null));
        }
        for step in steps {
            match (step.run)(call.clone()).await {
                // A host may end its worker at any moment.
                Err(failure)
                    if failure.0.kind() == ErrorKind::Exited
                        && failure.0.message() == launch.cut_off().message() =>
                {
                    is_cut_short = true;
                    break;
                }
                ended => ended?,
            }
        }
        Ok(())
    };
    let (relay, unlisted) = (launch.state().relay.clone(), rule.usage.counts().unlisted);
    let probing = launch.probing.get().cloned().or(unlisted.then(Probing::default));
    let context = (relay.map(|relay| relay.watch()), probing);
    let name = || format!("the handler for {}", rule.describe());
    let ended = script.engine.run_handler(&rule, context, &name, Box::pin(work)).await;
    let unsent = lock(&call.0.progress).answering.take_if(|_| !is_cut_short);
    let fault = unsent.inspect(|(usage, _)| usage.count_run()).and_then(|(_, fault)| fault);
    match ended {
        Ok(()) => {
            fault.inspect(|it| {
                it.report_no_effect(&call.0.message.label(), "the rule sent no reply")
            });
            !is_cut_short
        }
        Err(failure) => {
            let failure = failure.note("message", text::excerpt(call.text(), 500));
            launch.reporter.add(Reason::HandlerFailed, failure.at(rule.usage.caller));
            fault.inspect(|it| it.settle());
            reject(call, jsonrpc::INTERNAL_ERROR);
            false
        }
    }
}
