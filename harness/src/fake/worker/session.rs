//! Serves one process, as an event loop would.
//!
//! Each answer runs here until it ends or first waits, and only then goes to a task of its own.
//! So answers that do not wait keep the order of their messages under any load.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::answer::{self, INTERNAL_ERROR};
use super::framing::{Decoded, Decoder};
use super::launch::Launch;
use super::message::{Flaw, Kind, MAX_DEPTH, Message};
use super::outbox::{Out, Outbox};
use super::rule::{Answer, Rule, Trigger};
use super::script::Script;
use super::transcript::Place;
use super::{Frame, Protocol, WorkerCall};
use crate::base::error::Error;
use crate::base::runtime::{self, lock};
use crate::base::signal::Signal;
use crate::base::text;
use crate::fake::relay::{Broken, Relay};

/// How many answers may be waiting at once.
const MAX_WAITING: usize = 10_000;

struct Session {
    launch: Arc<Launch>,
    relay: Relay,
    waiting: JoinSet<()>,
}

pub(super) fn begin(script: &Arc<Script>, relay: Relay) {
    let (outbox, writing) = Outbox::new(relay.clone());
    let launch = script.admit(&relay, outbox);
    let mut session = Session { launch: launch.clone(), relay, waiting: JoinSet::new() };
    runtime::fakes().spawn(async move {
        let (relay, writer) = (session.relay.clone(), launch.clone());
        let writing = tokio::spawn(async move {
            tokio::select! {
                Err(Broken::Failed(error)) = writing => {
                    let failure = format!("{} cannot send a frame: {error}", writer.label());
                    writer.script.flag("frame-too-large", Error::unproven(failure));
                    relay.kill().await;
                }
                () = relay.gone() => {}
            }
        });
        if let Some(probing) = launch.script.scenario.probe_behind(launch.process).await {
            launch.probing.get_or_init(|| probing);
        }
        let _ = session.serve().await;
        session.relay.gone().await;
        let _ = writing.await;
        drop(session);
        {
            let mut state = launch.state();
            state.relay = None;
            state.outbox.close();
        }
        launch.script.dismiss(&launch);
    });
}

impl Session {
    /// Returns once there is nothing more to do for the process.
    async fn serve(&mut self) -> Result<(), Broken> {
        let (launch, relay) = (self.launch.clone(), self.relay.clone());
        let signals = launch.script.signals();
        for signal in &signals {
            if let Err(Broken::Failed(error)) = relay.subscribe(signal.number()).await {
                let failure = format!("{} cannot handle {signal}: {error}", launch.label());
                launch.script.scenario.fail(Error::unproven(failure).at(launch.script.caller));
            }
        }
        self.event("launch", Place::Launch, |it| matches!(it, Trigger::Launch)).await;
        launch.script.announce(&launch);
        let mut decoder = Decoder::new(launch.settings.framing, launch.settings.frame_limit);
        while !launch.state().outbox.is_closed() {
            let (reading, leaving) = (self.is_reading(), *launch.leaving.borrow());
            if leaving && self.waiting.is_empty() {
                launch.state().outbox.add(Out::Exit(0));
                break;
            }
            tokio::select! {
                biased;
                Ok(number) = relay.next_signal(), if !signals.is_empty() => {
                    if let Some(signal) = signals.iter().find(|it| it.number() == number) {
                        self.signal(*signal).await;
                    }
                }
                input = Self::read(&launch, &relay), if reading => self.input(&mut decoder, &input?).await,
                Some(_) = self.waiting.join_next() => {}
                () = relay.gone() => break,
            }
        }
        Ok(())
    }

    async fn read(launch: &Launch, relay: &Relay) -> Result<Vec<u8>, Broken> {
        let _ = launch.stalled.subscribe().wait_for(|stalled| !*stalled).await;
        relay.read().await
    }

    fn is_reading(&self) -> bool {
        let state = self.launch.state();
        state.reading && !state.input_ended && !state.outbox.is_closed()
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
        {
            let mut state = self.launch.state();
            state.input_ended = true;
            state.pending.values_mut().for_each(|pending| pending.asker = None);
        }
        self.launch.script.scenario.event(&self.launch.settings.name, "end of input");
        let is_for = |it: &Trigger| matches!(it, Trigger::EndOfInput);
        if !self.event("end of input", Place::EndOfInput, is_for).await {
            self.launch.leaving.send_replace(true);
        }
    }

    async fn signal(&mut self, signal: Signal) {
        let name = signal.to_string();
        self.launch.script.scenario.event(&self.launch.settings.name, &name);
        let is_for = |it: &Trigger| matches!(it, Trigger::Signal(known) if *known == signal);
        self.event(&name, Place::Signal(name.clone()), is_for).await;
    }

    /// Returns whether a rule took the event.
    async fn event(&mut self, name: &str, place: Place, is_for: impl Fn(&Trigger) -> bool) -> bool {
        let launch = self.launch.clone();
        let _turn = launch.turn.lock().await;
        let Some(answer) = launch.script.serve(is_for) else { return false };
        let place = launch.state().transcript.event(place, name);
        self.start(
            &WorkerCall::new(&launch, Message::event(name), place),
            Some(answer),
            Vec::new(),
        )
        .await;
        true
    }

    async fn decoded(&mut self, decoded: Decoded) {
        let launch = self.launch.clone();
        let room = launch.state().outbox.room();
        room.await;
        let _turn = launch.turn.lock().await;
        let (script, protocol) = (&launch.script, launch.settings.protocol);
        match decoded {
            Decoded::Frame(frame)
                if protocol != Protocol::Text && frame.trim_ascii().is_empty() => {}
            Decoded::Frame(frame) => match Message::parse(protocol, frame) {
                (message, Some(flaw)) => self.invalid(message, flaw).await,
                (message, None) if self.is_awaited(&message) => {}
                (message, None) => self.message(message).await,
            },
            Decoded::TooLarge => {
                let (worker, limit) = (launch.label(), launch.settings.frame_limit);
                let failure = format!("{worker} skipped a frame of more than {limit} bytes");
                let help = "if the host is right to send it, raise the worker's `frame_limit`";
                script.flag("frame-too-large", Error::unproven(failure).note("help", help));
            }
            Decoded::Broken(why) => {
                let failure = format!("{} cannot find the next frame: {why}", launch.label());
                script.flag("invalid-frame", Error::violated(failure));
                launch.state().outbox.add(Out::Exit(1));
            }
        }
    }

    /// Hands a response to the request that is waiting for it, if there is one.
    fn is_awaited(&self, message: &Message) -> bool {
        let mut state = self.launch.state();
        let id = message.value["id"].as_u64().filter(|_| message.kind == Kind::Response);
        let Some(pending) = id.and_then(|id| state.pending.remove(&id)) else { return false };
        if let Some((place, index)) = &pending.entry {
            state.transcript.respond(place, *index, message);
        }
        let _ = pending.asker.map(|asker| asker.send(message.value.clone()));
        true
    }

    async fn message(&mut self, message: Message) {
        let launch = self.launch.clone();
        let call = launch.script.receive(&launch, message);
        let message = &call.0.message;
        let choose = async {
            let serving = launch.script.serve(|trigger| match trigger {
                Trigger::Message(pattern) => pattern.fits(message),
                _ => false,
            });
            let following = launch.script.following(message);
            let follows_only = message.kind != Kind::Request && !following.is_empty();
            (serving.is_some() || follows_only).then_some((serving, following))
        };
        match runtime::catch(choose).await {
            Ok(None) => {
                launch.script.flag("unexpected-call", launch.script.unexpected(&call));
                answer::reject(&call, (-32601, "Method not found"));
            }
            Ok(Some((serving, following))) => self.start(&call, serving, following).await,
            Err(panic) => {
                let failure = format!("a rule's closure on {} panicked: {panic}", launch.label());
                launch.script.flag("handler-failed", Error::violated(failure));
                answer::reject(&call, INTERNAL_ERROR);
            }
        }
        lock(&call.0.progress).begun = true;
        launch.script.changed.send_replace(());
    }

    async fn invalid(&mut self, message: Message, flaw: Flaw) {
        let launch = self.launch.clone();
        let call = launch.script.receive(&launch, message);
        let invalid = |why: &str| {
            let failure = format!("{} received an invalid frame: {why}", launch.label());
            ("invalid-frame", Error::violated(failure))
        };
        let ((code, failure), reply) = match &flaw {
            Flaw::NotJson(why) => (invalid(why), Frame::error(-32700, "Parse error")),
            Flaw::NotRpc(why) => (invalid(why), Frame::error(-32600, "Invalid Request")),
            Flaw::TooDeep => {
                let failure = format!("{} takes JSON at most {MAX_DEPTH} deep", launch.label());
                (("frame-too-deep", Error::unproven(failure)), Frame::error(-32700, "Parse error"))
            }
        };
        let is_for =
            |it: &Trigger| matches!(it, Trigger::Invalid) && !matches!(flaw, Flaw::TooDeep);
        if let Some(answer) = launch.script.serve(is_for) {
            return self.start(&call, Some(answer), Vec::new()).await;
        }
        launch.script.flag(code, failure.note("frame", text::excerpt(call.text(), 500)));
        if launch.settings.protocol == Protocol::JsonRpc {
            call.0.write(vec![reply], Vec::new(), None);
        }
    }

    async fn start(&mut self, call: &WorkerCall, first: Option<Answer>, following: Vec<Arc<Rule>>) {
        let mut running = Box::pin(answer::run(call.clone(), first, following));
        if answer::first_poll(running.as_mut()).await.is_ready() {
            return;
        }
        while self.waiting.try_join_next().is_some() {}
        if self.waiting.len() < MAX_WAITING {
            self.waiting.spawn(running);
            return;
        }
        let failure = format!("{} has more than {MAX_WAITING} calls waiting", self.launch.label());
        self.launch.script.flag("too-many-calls", Error::unproven(failure));
        self.launch.state().outbox.add(Out::Exit(1));
    }
}
