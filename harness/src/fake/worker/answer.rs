//! Carries out one rule's answer to one call: its fault, and then its steps.

use std::future::{Future, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use serde_json::Value;

use super::message::Kind;
use super::outbox::Out;
use super::rule::{Answer, Rule, Trigger};
use super::{Frame, WorkerCall};
use crate::base::error::{Error, ErrorKind};
use crate::base::runtime::{self, lock};
use crate::fake::fault::Fault;

/// JSON-RPC's first code for an error of the server's own.
const REFUSED: i64 = -32000;
pub(super) const INTERNAL_ERROR: (i64, &str) = (-32603, "Internal error");

/// Runs `first` and then the rules that follow it, until one is cut short. A rule counts as used
/// only once its turn has come.
pub(super) async fn run(call: WorkerCall, first: Option<Answer>, following: Vec<Arc<Rule>>) {
    let answers = first.into_iter().chain(following.iter().filter_map(Rule::serve));
    for answer in answers {
        if !meet_fault(&call, &answer).await {
            return;
        }
        // Reading begins only once the steps of a stalled launch have run up to their first wait.
        let mut steps = pin!(take_steps(&call, &answer));
        let first = first_poll(steps.as_mut()).await;
        if matches!(answer.rule.trigger, Trigger::Launch) {
            call.0.launch.stalled.send_replace(false);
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

/// Runs `future` until it ends or has to wait.
pub(super) async fn first_poll<F: Future>(mut future: Pin<&mut F>) -> Poll<F::Output> {
    // Tokio's budget would make a wait out of something that is ready.
    tokio::task::unconstrained(poll_fn(|context| Poll::Ready(future.as_mut().poll(context)))).await
}

/// Answers with an error, if the host is waiting for a reply.
pub(super) fn reject(call: &WorkerCall, (code, message): (i64, &str)) {
    if call.0.message.kind == Kind::Request && !lock(&call.0.progress).replied {
        call.0.write(vec![Frame::error(code, message)], Vec::new(), None);
    }
}

/// Returns whether the work is to be done.
async fn meet_fault(call: &WorkerCall, answer: &Answer) -> bool {
    let Some(fault) = &answer.fault else { return true };
    let launch = &call.0.launch;
    if let Some(place) = &call.0.place {
        launch.state().transcript.note(place, "fault", fault.name().into());
        let what = format!("fault {} on {}", fault.name(), call.0.message.label());
        launch.script.scenario.event(&launch.settings.name, &what);
    }
    match fault {
        Fault::Delay(_) | Fault::Hold(_) if matches!(answer.rule.trigger, Trigger::Launch) => {
            launch.stalled.send_replace(true);
            fault.stall().await;
            return true;
        }
        Fault::Delay(_) | Fault::Hold(_) => {
            let mut leaving = launch.leaving.subscribe();
            return tokio::select! {
                biased;
                () = fault.stall() => true,
                _ = leaving.wait_for(|leaving| *leaving) => false,
            };
        }
        Fault::Refuse(message) if call.0.message.kind == Kind::Event => {
            drop(call.stderr(&format!("{message}\n")));
            call.exit(1);
        }
        Fault::Refuse(message) => drop(call.error(REFUSED, message)),
        Fault::Crash => launch.state().outbox.add(Out::Crash),
        Fault::DropReply
        | Fault::Truncate(_)
        | Fault::Pad(_)
        | Fault::Duplicate
        | Fault::Garbage => {
            lock(&call.0.progress).bend = Some((fault.clone(), answer.rule.caller));
            return true;
        }
    }
    false
}

/// Returns whether all of them were taken.
async fn take_steps(call: &WorkerCall, answer: &Answer) -> bool {
    let (launch, rule) = (&call.0.launch, &answer.rule);
    let serves_request =
        call.0.message.kind == Kind::Request && matches!(rule.trigger, Trigger::Message(_));
    if answer.steps.is_empty() && serves_request {
        drop(call.reply(Value::Null));
    }
    for step in &answer.steps {
        let handler = || format!("the handler for {}", rule.label(&launch.settings.name));
        let work = runtime::catch(async { step(call.clone()).await });
        let failure =
            match launch.script.scenario.on_behalf_of(launch.probing.get().cloned(), work).await {
                Ok(Ok(())) => continue,
                // A host may end its worker at any moment.
                Ok(Err(failure))
                    if failure.0.kind() == ErrorKind::Exited
                        && failure.0.message() == launch.cut_off().message() =>
                {
                    return false;
                }
                Ok(Err(failure)) => failure.0.context(&format!("{} failed", handler())),
                Err(panic) => Error::violated(format!("{} panicked: {panic}", handler())),
            };
        let failure = failure.note("message", crate::base::text::excerpt(call.text(), 500));
        launch.script.flag("handler-failed", failure.at(rule.caller));
        lock(&call.0.progress).bend = None;
        reject(call, INTERNAL_ERROR);
        return false;
    }
    let unused = lock(&call.0.progress).bend.take();
    call.0.misfire(unused, "the rule sent no reply");
    true
}
