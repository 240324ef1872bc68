//! Serves one process, as an event loop would.
//!
//! Each answer runs here until it ends or first waits, and only then goes to a task of its own.
//! So answers that do not wait keep the order of their messages under any load.

use std::future::pending;
use std::sync::Arc;

use harness_base::evidence::{Reason, Topic};
use harness_base::{Error, Signal, lock, runtime, text};
use harness_core::process::command::owner;
use tokio::task::JoinSet;

use super::answer;
use super::batch::{self, Seat};
use super::call::WorkerCall;
use super::frame::Frame;
use super::framing::{Decoded, Decoder};
use super::launch::WorkerLaunch;
use super::message::{Flaw, Kind, MAX_DEPTH, Message, Protocol};
use super::outbox::{Out, Outbox};
use super::rule::Trigger;
use super::script::Script;
use super::transcript::Position;
use crate::engine::jsonrpc::{self, RpcKind};
use crate::engine::{Choice, Matcher, Rule, Served};
use crate::relay::{Broken, Relay, Stream};

/// How many answers may be waiting at once.
const MAX_WAITING: usize = 10_000;

struct Session {
    script: Arc<Script>,
    launch: Arc<WorkerLaunch>,
    relay: Relay,
    waiting: JoinSet<()>,
}

pub(super) fn begin(script: &Arc<Script>, relay: Relay) {
    let (outbox, writing) = Outbox::new(script.engine.scenario().clone(), relay.clone());
    let launch = script.admit(&relay, outbox);
    let task = script.engine.tasks.begin_for(relay.watch());
    let mut session =
        Session { script: script.clone(), launch: launch.clone(), relay, waiting: JoinSet::new() };
    runtime::fakes().spawn(async move {
        let (relay, writer) = (session.relay.clone(), launch.clone());
        let writing = runtime::spawn(async move {
            if let Err(Broken::Failed(error)) = writing.await {
                let failure = format!("{} cannot send a frame: {error}", writer.label());
                writer.reporter.add(Reason::FrameTooLarge, Error::unproven(failure));
                relay.kill().await;
            }
        });
        if let Some(probing) = owner::probe_behind(&launch.reporter.scenario, launch.process).await
        {
            launch.probing.get_or_init(|| probing);
        }
        let _ = session.serve().await;
        session.relay.gone().await;
        let _ = writing.await;
        session.waiting.shutdown().await;
        {
            let mut state = launch.state();
            state.relay = None;
            state.outbox.close();
        }
        session.script.dismiss(&launch);
        drop(task);
    });
}

/// What a session attends to next, the most urgent first.
enum Cue {
    Signal(i32),
    Input(Result<Vec<u8>, Broken>),
    Answered,
    Gone,
}

impl Session {
    /// Returns once there is nothing more to do for the process.
    async fn serve(&mut self) -> Result<(), Broken> {
        let (launch, relay) = (self.launch.clone(), self.relay.clone());
        let mut signals = Vec::new();
        for rule in self.script.engine.rules().iter() {
            if let Trigger::Signal(signal) = *rule.matcher() {
                signals.push(signal);
            }
        }
        for signal in &signals {
            if let Err(Broken::Failed(error)) = relay.subscribe(signal.number()).await {
                let failure = format!("{} cannot handle {signal}: {error}", launch.label());
                launch.reporter.scenario.fail(Error::unproven(failure).at(launch.reporter.caller));
            }
        }
        self.event("launch", Position::Launch, &|it| matches!(it, Trigger::Launch)).await;
        self.script.announce(&launch);
        let mut decoder = Decoder::new(launch.settings.framing, launch.settings.frame_limit);
        while !launch.state().outbox.is_closed() {
            let (reading, leaving) = (self.is_reading(), *launch.leaving.lock());
            if leaving && self.waiting.is_empty() {
                launch.state().outbox.add(Out::Exit(0));
                break;
            }
            let signal = async {
                if !signals.is_empty()
                    && let Ok(number) = relay.next_signal().await
                {
                    return Cue::Signal(number);
                }
                pending().await
            };
            let input = async {
                if reading {
                    Cue::Input(Self::read(&launch, &relay).await)
                } else {
                    pending().await
                }
            };
            let answer = async {
                match self.waiting.join_next().await {
                    Some(_) => Cue::Answered,
                    None => pending().await,
                }
            };
            let gone = async {
                relay.gone().await;
                Cue::Gone
            };
            let cue =
                runtime::race(runtime::race(signal, input), runtime::race(answer, gone)).await;
            match cue {
                Cue::Signal(number) => {
                    if let Some(signal) = signals.iter().find(|it| it.number() == number) {
                        self.signal(*signal).await;
                    }
                }
                Cue::Input(input) => self.input(&mut decoder, &input?).await,
                Cue::Answered => {}
                Cue::Gone => break,
            }
        }
        Ok(())
    }

    async fn read(launch: &WorkerLaunch, relay: &Relay) -> Result<Vec<u8>, Broken> {
        launch.stalled.until_it_is(false).await;
        relay.read().await
    }

    fn is_reading(&self) -> bool {
        self.launch.state().is_reading()
    }

    async fn input(&mut self, decoder: &mut Decoder, mut bytes: &[u8]) {
        let is_end = bytes.is_empty();
        while self.is_reading() {
            let Some(decoded) = decoder.next(&mut bytes) else { break };
            self.decoded(decoded).await;
        }
        if is_end && self.is_reading() {
            if let Some(decoded) = decoder.end() {
                self.decoded(decoded).await;
            }
            self.end_of_input().await;
        }
    }

    async fn end_of_input(&mut self) {
        if !self.is_reading() {
            return;
        }
        let _task = self.script.engine.tasks.begin();
        {
            let mut state = self.launch.state();
            state.input_ended = true;
            for pending in state.pending.values_mut() {
                pending.asker = None;
            }
        }
        self.launch.event(Topic::Other, "end of input");
        let is_for = |it: &Trigger| matches!(it, Trigger::EndOfInput);
        if !self.event("end of input", Position::EndOfInput, &is_for).await {
            self.launch.leaving.set(true);
        }
    }

    async fn signal(&mut self, signal: Signal) {
        let name = signal.to_string();
        self.launch.event(Topic::Signal, &name);
        let is_for = |it: &Trigger| matches!(it, Trigger::Signal(known) if *known == signal);
        self.event(&name, Position::Signal(name.clone()), &is_for).await;
    }

    /// Returns whether a rule took the event.
    async fn event(
        &mut self,
        name: &str,
        position: Position,
        is_for: &(dyn Fn(&Trigger) -> bool + Sync),
    ) -> bool {
        let launch = self.launch.clone();
        let _task = self.script.engine.tasks.begin();
        let Choice::Served(answer) =
            self.script.engine.choose(&String::new, &mut |_, it| is_for(it), is_for)
        else {
            return false;
        };
        let position = match answer.rule.usage.counts().unlisted {
            true => launch.state().transcript.skip(),
            false => launch.state().transcript.event(position, name),
        };
        let call = WorkerCall::new(&launch, Message::event(name), position);
        self.start(&call, Some(answer), Vec::new()).await;
        true
    }

    async fn decoded(&mut self, decoded: Decoded) {
        let launch = self.launch.clone();
        let room = launch.state().outbox.room();
        room.await;
        let _task = self.script.engine.tasks.begin();
        let protocol = launch.settings.protocol;
        match decoded {
            Decoded::Frame(frame)
                if protocol != Protocol::Text && frame.trim_ascii().is_empty() => {}
            Decoded::Frame(frame) => {
                let parsed = Message::parse(protocol, frame);
                let members = parsed.0.members();
                if members.is_empty() {
                    return self.take(parsed, None).await;
                }
                let awaits_reply = |(message, flaw): &(Message, Option<Flaw>)| {
                    message.is_request() || flaw.is_some()
                };
                let count = members.iter().filter(|it| awaits_reply(it)).count();
                let mut seats = batch::seats(count, launch.settings.framing);
                for member in members {
                    let seat = awaits_reply(&member).then(|| seats.next()).flatten();
                    self.take(member, seat).await;
                }
            }
            Decoded::TooLarge => {
                let (worker, limit) = (launch.label(), launch.settings.frame_limit);
                let failure = format!("{worker} skipped a frame of more than {limit} bytes");
                let help = "if the host is right to send it, raise the worker's `frame_limit`";
                launch
                    .reporter
                    .add(Reason::FrameTooLarge, Error::unproven(failure).note("help", help));
            }
            Decoded::Broken(why) => {
                let failure = format!("{} cannot find the next frame: {why}", launch.label());
                launch.reporter.add(Reason::InvalidFrame, Error::violated(failure));
                launch.state().outbox.add(Out::Exit(1));
            }
        }
    }

    async fn take(&mut self, parsed: (Message, Option<Flaw>), seat: Option<Seat>) {
        match parsed {
            (message, Some(flaw)) => self.invalid(message, flaw, seat).await,
            (message, None) if self.is_awaited(&message) => {}
            (message, None) => self.message(message, seat).await,
        }
    }

    /// Hands a response to the request that is waiting for it, if there is one.
    fn is_awaited(&self, message: &Message) -> bool {
        let mut state = self.launch.state();
        let id =
            message.value["id"].as_u64().filter(|_| message.kind == Kind::Rpc(RpcKind::Response));
        let Some(pending) = id.and_then(|id| state.pending.remove(&id)) else { return false };
        if let Some((position, index)) = &pending.entry {
            state.transcript.respond(position, *index, message);
        }
        let _ = pending.asker.map(|asker| asker.send(message.value.clone()));
        true
    }

    async fn message(&mut self, message: Message, seat: Option<Seat>) {
        let (script, launch) = (self.script.clone(), self.launch.clone());
        let fits = |trigger: &Trigger| matches!(trigger, Trigger::Message(it) if it.fits(&message));
        let may_fit = |trigger: &Trigger| trigger.has_closure() || fits(trigger);
        let choice = script.engine.choose(&|| message.label(), &mut |_, it| fits(it), &may_fit);
        let mut following = Vec::new();
        for rule in script.engine.rules().iter() {
            if matches!(&*rule.matcher(), Trigger::After(it) if it.fits(&message))
                && rule.usage.counts().is_open()
            {
                following.push(rule.clone());
            }
        }
        let taker = match &choice {
            Choice::Served(served) => Some(&served.rule),
            Choice::Unexpected(_) => following.first().filter(|_| !message.is_request()),
            Choice::Failed => None,
        };
        let unlisted = taker.map(|rule| rule.usage.counts().unlisted);
        let call = script.receive(&launch, message, unlisted == Some(true));
        lock(&call.0.progress).seat = seat;
        match choice {
            Choice::Served(served) => self.start(&call, Some(served), following).await,
            Choice::Unexpected(_) if unlisted.is_some() => self.start(&call, None, following).await,
            Choice::Unexpected(used_up) => {
                launch.reporter.add(Reason::UnexpectedCall, script.unexpected(&call, used_up));
                answer::reject(&call, jsonrpc::METHOD_NOT_FOUND);
            }
            Choice::Failed => answer::reject(&call, jsonrpc::INTERNAL_ERROR),
        }
        self.publish(&call);
    }

    /// Lets waits have a call whose answer has begun.
    fn publish(&self, call: &WorkerCall) {
        lock(&call.0.progress).begun = true;
        self.script.engine.calls.update(|calls| *calls += 1);
        self.script.journal.calls.notify();
    }

    async fn invalid(&mut self, message: Message, flaw: Flaw, seat: Option<Seat>) {
        let (script, launch) = (self.script.clone(), self.launch.clone());
        let invalid = |why: &str| {
            let failure = format!("{} received an invalid frame: {why}", launch.label());
            (Reason::InvalidFrame, Error::violated(failure))
        };
        let ((code, failure), reply) = match &flaw {
            Flaw::NotJson(why) => (invalid(why), jsonrpc::PARSE_ERROR),
            Flaw::NotRpc(why) => (invalid(why), jsonrpc::INVALID_REQUEST),
            Flaw::TooDeep => {
                let failure = format!("{} takes JSON at most {MAX_DEPTH} deep", launch.label());
                ((Reason::FrameTooDeep, Error::unproven(failure)), jsonrpc::PARSE_ERROR)
            }
        };
        let fits = |it: &Trigger| matches!(it, Trigger::Invalid) && !matches!(flaw, Flaw::TooDeep);
        let choice = script.engine.choose(&String::new, &mut |_, it| fits(it), &fits);
        let unlisted = matches!(&choice, Choice::Served(it) if it.rule.usage.counts().unlisted);
        let call = script.receive(&launch, message, unlisted);
        lock(&call.0.progress).seat = seat;
        if launch.settings.forbids_invalid || !matches!(choice, Choice::Served(_)) {
            launch.reporter.add(code, failure.note("frame", text::excerpt(call.text(), 500)));
        }
        if let Choice::Served(served) = choice {
            self.start(&call, Some(served), Vec::new()).await;
            // Its batch does not wait for a reply that may never come.
            let seat = lock(&call.0.progress).seat.take();
            if let Some(frame) = seat.map(|seat| seat.fill(None, None)).filter(|it| !it.is_empty())
            {
                launch.state().outbox.add(Out::Write(Stream::Stdout, frame));
            }
        } else if launch.settings.protocol == Protocol::JsonRpc {
            call.0.write(vec![Frame::error(reply.0, reply.1)], Vec::new(), None);
        }
        self.publish(&call);
    }

    async fn start(
        &mut self,
        call: &WorkerCall,
        first: Option<Served<Trigger>>,
        following: Vec<Arc<Rule<Trigger>>>,
    ) {
        let mut running: runtime::BoxFuture<'static> =
            Box::pin(answer::run(self.script.clone(), call.clone(), first, following));
        if runtime::first_poll(running.as_mut()).await.is_ready() {
            return;
        }
        while self.waiting.try_join_next().is_some() {}
        if self.waiting.len() < MAX_WAITING {
            self.waiting.spawn(running);
            return;
        }
        let failure = format!("{} has more than {MAX_WAITING} calls waiting", self.launch.label());
        self.launch.reporter.add(Reason::TooManyCalls, Error::unproven(failure));
        self.launch.state().outbox.add(Out::Exit(1));
    }
}
