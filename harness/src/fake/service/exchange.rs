//! One request, from its head to its answer.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use hyper::body::{Body, Bytes, Incoming};
use hyper::http::request::Parts;

use super::journal::{self, Reception};
use super::outgoing::{self, Outgoing};
use super::response::Answer;
use super::rules::{self, Choice, Handler, Target, Work};
use super::socket::Socket;
use super::{Request, Response, RpcResult, Server, rpc, secrets};
use crate::base::error::{Error, Result};
use crate::base::runtime::{self, lock};
use crate::fake::fault::Fault;
use crate::scenario::{Probing, Scenario};
use crate::sys;

/// How many requests the warden is told of one by one, and how many of a route are named events.
const EARLY: usize = 100;
const NAMED: usize = 1000;
/// How many unexpected requests are worth explaining.
const EXPLAINED: usize = 10;

/// What to send, and the fault that spoils it; or `None`, to hang up.
pub(super) type Outcome<T = Response> = Option<(T, Option<Fault>)>;

/// The service, as one connection has it.
pub(super) struct Exchange {
    pub(super) server: Arc<Server>,
    pub(super) socket: Socket,
}

/// A request that is in the journal.
#[derive(Clone)]
struct Ticket {
    request: Request,
    line: Option<usize>,
    is_early: bool,
}

impl Exchange {
    pub(super) async fn respond(
        &self,
        request: hyper::Request<Incoming>,
    ) -> io::Result<hyper::Response<Outgoing>> {
        let (head, body) = request.into_parts();
        let head = Arc::new(head);
        secrets::conceal_presented(&self.server.scenario, &head);
        let outcome = self.receive(head.clone(), body).await;
        let (response, fault) = outcome.ok_or(io::ErrorKind::ConnectionAborted)?;
        outgoing::prepare(self, response, fault, head)
    }

    async fn receive(&self, head: Arc<Parts>, body: Incoming) -> Outcome {
        let (limit, is_rpc) = {
            let state = lock(&self.server.state);
            let mut methods =
                state.rules.iter().filter(|rule| matches!(rule.target, Target::Rpc(_)));
            let is_rpc = head.method == hyper::Method::POST
                && methods.any(|rule| rule.path.captures(head.uri.path()).is_some());
            (state.body_limit, is_rpc)
        };
        let request = match read(body, limit).await {
            Ok(Some(body)) => Request::new(head, body, None),
            Ok(None) => return self.oversized(Request::new(head, Bytes::new(), None), limit),
            Err(error) => return self.broken(Request::new(head, Bytes::new(), None), &error),
        };
        #[cfg(feature = "mcp")]
        if let Some(endpoint) = super::mcp::endpoint_at(&self.server, request.path()) {
            return Box::pin(super::mcp::serve(self, endpoint, request)).await;
        }
        if is_rpc {
            return Box::pin(rpc::serve(self, request)).await;
        }
        match self.serve(request).await? {
            (Answer::Http(response), fault) => Some((response, fault)),
            _ => unreachable!("only a rule for plain requests takes one"),
        }
    }

    fn oversized(&self, request: Request, limit: usize) -> Outcome {
        let message = format!("the body of `{}` has more than {limit} bytes", request.title());
        let response = Response::new(413, format!("{message}\n")).header("connection", "close");
        let failure = Error::unproven(format!("the service refused a request: {message}"))
            .note("help", "raise the limit with `Service::body_limit`");
        self.server.find("oversized-request", failure);
        self.turn_away(request, "oversized", response)
    }

    /// A body that breaks the protocol is a finding. One that its client gave up on is no request.
    fn broken(&self, request: Request, error: &hyper::Error) -> Outcome {
        let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
        let invalid = |cause: &&io::Error| {
            matches!(cause.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData)
        };
        let Some(cause) = cause.filter(invalid) else {
            self.server.scenario.event("service", &format!("{} incomplete", request.title()));
            return None;
        };
        let message = format!("the body of `{}` is malformed: {cause}", request.title());
        self.server.find("malformed-request", Error::violated(&message));
        self.turn_away(request, "malformed", Response::new(400, message))
    }

    /// Enters a request that gets no further than `response`.
    pub(super) fn turn_away(
        &self,
        request: Request,
        why: &'static str,
        response: Response,
    ) -> Outcome {
        let ticket = self.enter(&mut lock(&self.server.state), request, None, why);
        ticket.close(&self.server, None, (response.status, None));
        Some((response, None))
    }

    /// Reports a fault that met a call and could not spoil it, which would let a test pass wrongly.
    pub(super) fn no_effect(&self, fault: &Fault, request: &Request, why: &str) {
        let (fault, title) = (fault.name(), request.title());
        let message = format!("the fault `{fault}` had no effect on `{title}`: {why}");
        self.server.find("unfired-fault", Error::unproven(message));
    }

    fn enter(
        &self,
        state: &mut super::state::State,
        request: Request,
        rule: Option<usize>,
        treatment: &'static str,
    ) -> Ticket {
        let how = Reception { rule, treatment, at: sys::now() };
        let line = state.journal.add(&request, how, &state.rules);
        Ticket { request, line, is_early: state.journal.total <= EARLY }
    }

    /// Finds the request's rule, meets its fault and does its work.
    pub(super) async fn serve(&self, request: Request) -> Outcome<Answer> {
        let server = &self.server;
        let (ticket, rule, fault) = match self.admit(request) {
            Ok(admitted) => admitted,
            Err(refusal) => return Some((*refusal, None)),
        };
        let spoiler = match fault {
            None => None,
            Some(Fault::Refuse(message)) => {
                let answer = refusal(&ticket.request, &message);
                ticket.close(server, None, answer.summary());
                return Some((answer, None));
            }
            Some(Fault::Crash) => {
                self.socket.wire().reset = true;
                ticket.announce(server);
                return None;
            }
            Some(fault @ (Fault::Delay(_) | Fault::Hold(_))) => {
                ticket.announce(server);
                Box::pin(self.stall(&ticket, &fault)).await?;
                None
            }
            spoiler => spoiler,
        };
        let (work, unlisted) = {
            let mut state = lock(&server.state);
            let work = state.rules[rule].begin_work();
            if let Work::Handler(_) = work {
                state.running.push(rule);
            }
            (work, state.rules[rule].unlisted)
        };
        let answer = match work {
            Work::Fixed(answer) => {
                ticket.close(server, Some(rule), answer.summary());
                answer
            }
            Work::Handler(handler) => {
                server.changed.notify_waiters();
                // In a task of its own, so that nothing that befalls the connection can stop it.
                tokio::spawn(ticket.run(server.clone(), rule, handler, unlisted)).await.ok()??
            }
        };
        Some((answer, spoiler))
    }

    /// Enters the request, and gives it its rule and fault; or else its refusal.
    fn admit(&self, mut request: Request) -> Result<(Ticket, usize, Option<Fault>), Box<Answer>> {
        let mut state = lock(&self.server.state);
        let (ticket, answer, finding) = match rules::choose(&state.rules, &request) {
            Choice::Serve(index) => {
                let rule = &mut state.rules[index];
                let fault = rule.usage.serve();
                let name = rule.name.clone().filter(|_| rule.usage.served() <= NAMED);
                let treatment = fault.as_ref().map(Fault::name);
                request.captures = rule.path.captures(request.path()).unwrap_or_default();
                lock(&request.progress).fault = treatment;
                // Named first, so that a test which sees the request can order it.
                self.server.name_moment(name, "request");
                let ticket = self.enter(&mut state, request, Some(index), treatment.unwrap_or(""));
                return Ok((ticket, index, fault));
            }
            Choice::Unauthorized(rule) => {
                let ticket = self.enter(&mut state, request, Some(rule), "unauthorized");
                (ticket, Answer::Http(Response::unauthorized()), None)
            }
            Choice::Unexpected => {
                state.unexpected += 1;
                let explain = || rules::unexpected(&state.rules, &request);
                let finding = (state.unexpected <= EXPLAINED).then(explain);
                let answer = not_found(&request);
                (self.enter(&mut state, request, None, "unexpected"), answer, finding)
            }
        };
        if let Some(finding) = finding {
            self.server.add_finding(&mut state, "unexpected-request", finding);
        }
        drop(state);
        ticket.close(&self.server, None, answer.summary());
        Err(Box::new(answer))
    }

    /// Waits out a delay or a gate, unless the call is dropped first. A held call outlasts its
    /// client, so that a test can have work land after the client has given up.
    async fn stall(&self, ticket: &Ticket, fault: &Fault) -> Option<()> {
        let is_delay = matches!(fault, Fault::Delay(_));
        let gone = poll_fn(|context| match is_delay {
            true => self.socket.poll_gone(context),
            false if self.socket.wire().closing => Poll::Ready(()),
            false => Poll::Pending,
        });
        #[cfg(feature = "mcp")]
        let withdrawn = super::mcp::withdrawal(&self.server, &ticket.request);
        #[cfg(not(feature = "mcp"))]
        let withdrawn = std::future::pending::<()>();
        tokio::select! {
            biased;
            () = fault.stall() => return Some(()),
            () = gone => {}
            () = withdrawn, if is_delay => {}
        }
        if !self.socket.wire().closing {
            lock(&ticket.request.progress).cancelled = true;
            ticket.announce(&self.server);
        }
        None
    }
}

impl Ticket {
    /// Runs the handler. There is no answer if the test gives up on it.
    async fn run(
        self,
        server: Arc<Server>,
        rule: usize,
        handler: Handler,
        unlisted: bool,
    ) -> Option<Answer> {
        let give_up = pin!(server.give_up.notified());
        let work = runtime::catch(async { handler(self.request.clone()).await });
        let work = server.scenario.on_behalf_of(unlisted.then(Probing::default), work);
        let ended = tokio::select! {
            biased;
            ended = work => Some(ended),
            () = give_up => None,
        };
        let answer = ended.map(|ended| {
            let answer = self.vet(&server, rule, ended);
            self.close(&server, Some(rule), answer.summary());
            answer
        });
        let mut state = lock(&server.state);
        if let Some(place) = state.running.iter().position(|&running| running == rule) {
            state.running.swap_remove(place);
        }
        server.changed.notify_waiters();
        answer
    }

    /// The handler's answer; or if it failed, a finding and a 500, which no fault ever sends.
    fn vet(&self, server: &Server, rule: usize, ended: Result<Result<Answer>, String>) -> Answer {
        let what = match ended {
            Ok(Ok(answer)) => match answer.mistake() {
                Some(mistake) => format!("failed: {mistake}"),
                None => return answer,
            },
            Ok(Err(failure)) => format!("failed: {failure}"),
            Err(panic) => format!("panicked: {panic}"),
        };
        let message = format!("the handler for `{}` {what}", self.request.title());
        let caller = lock(&server.state).rules[rule].usage.caller();
        let finding = Error::violated(message).note("sent", self.request.excerpt(500));
        server.find("handler-failed", finding.at(caller));
        Answer::Http(Response::new(500, "the fake's handler failed, and so has the test\n"))
    }

    /// Records the answer, before it is sent. `ran` is the rule whose work was done for it.
    fn close(&self, server: &Server, ran: Option<usize>, answer: (u16, Option<serde_json::Value>)) {
        let mut state = lock(&server.state);
        if let Some(rule) = ran.map(|index| &mut state.rules[index]) {
            rule.runs += 1;
            server.name_moment(rule.name.clone().filter(|_| rule.runs <= NAMED), "done");
        }
        let mut progress = lock(&self.request.progress);
        (progress.status, progress.error) = (Some(answer.0), answer.1.clone());
        progress.ran = ran.is_some();
        if let Some(line) = self.line {
            state.journal.answered(line, answer, sys::now());
        }
        drop((progress, state));
        self.announce(server);
    }

    /// Tells the timeline, and those who wait, how the request stands.
    fn announce(&self, server: &Server) {
        let event = if self.is_early { Scenario::event } else { Scenario::bulk_event };
        event(&server.scenario, "service", &journal::outline(&self.request));
        server.changed.notify_waiters();
    }
}

/// The whole body, or `None` as soon as it is known to have more than `limit` bytes.
async fn read(mut body: Incoming, limit: usize) -> hyper::Result<Option<Bytes>> {
    let mut bytes = Vec::new();
    while !body.is_end_stream() {
        if (bytes.len() as u64).saturating_add(body.size_hint().lower()) > limit as u64 {
            return Ok(None);
        }
        let frame = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await;
        let Some(frame) = frame.transpose()? else { break };
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
    Ok((bytes.len() <= limit).then(|| bytes.into()))
}

fn refusal(request: &Request, message: &str) -> Answer {
    match &request.call {
        None => Answer::Http(Response::new(503, message)),
        #[cfg(feature = "mcp")]
        Some(call) if call.is_tool => Answer::Tool(super::ToolResult::error(message)),
        Some(_) => Answer::Rpc(RpcResult::error(-32000, message)),
    }
}

fn not_found(request: &Request) -> Answer {
    let message = format!("the fake service did not expect `{}`", request.title());
    match &request.call {
        None => Answer::Http(Response::new(404, message + "\n")),
        Some(call) => {
            Answer::Rpc(RpcResult::error(if call.is_tool { -32602 } else { -32601 }, &message))
        }
    }
}
