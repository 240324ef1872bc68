//! One request, from its rule to its answer.

use std::fmt::Display;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use harness_base::evidence::{EventKind, Reason, Topic};
use harness_base::{Error, Failure, OnDrop, Result, lock, runtime};
use harness_core::process::command::owner;
use harness_core::scenario::Probing;
#[cfg(feature = "mcp")]
use harness_fakes::engine::Gate;
use harness_fakes::engine::{Action, ArmedFault, Choice, Matcher, Served, Stall, jsonrpc};

use super::journal;
use super::matcher::{self, Handler, RouteMatcher, RouteRule, Work};
use super::request::{CallKind, Listing, Request};
use super::response::{Answer, Response, RpcResult};
use super::server::Server;
use super::socket::Socket;

/// How many requests are sent to the warden one by one.
const EARLY: usize = 100;
/// How many unexpected requests are worth explaining.
const EXPLAINED: usize = 10;
/// MCP's code.
const NO_SUCH_RESOURCE: i64 = -32002;
const PEEK: &str = "peek";

/// What to send, and the fault that damages it; or `None`, to hang up.
pub(super) type Delivery<T = Response> = Option<(T, Option<Arc<ArmedFault>>)>;

/// The service, as one client has it.
#[derive(Clone)]
pub(super) struct Exchange {
    pub(super) server: Arc<Server>,
    pub(super) link: Link,
}

#[derive(Clone)]
pub(super) enum Link {
    Socket(Socket),
    /// One message on a worker's stdin. `gone` opens when the client has left, and `waits` when the
    /// next message may overtake this one.
    #[cfg(feature = "mcp")]
    Stdio {
        gone: Gate,
        waits: Gate,
    },
}

impl Link {
    pub(super) fn begin_waiting(&self) {
        #[cfg(feature = "mcp")]
        if let Self::Stdio { waits, .. } = self {
            waits.open();
        }
    }

    /// Ends when a stall is to be given up. A held request outlasts its client, so that a test can
    /// have work land after the client has given up.
    async fn ends(&self, stall: &Stall) {
        match self {
            Self::Socket(socket) => {
                let gone = poll_fn(|context| match stall.is_delay() || socket.tcp.is_closing() {
                    true => socket.poll_gone(context),
                    false => Poll::Pending,
                });
                gone.await;
            }
            #[cfg(feature = "mcp")]
            Self::Stdio { gone, .. } => gone.pass().await,
        }
    }
}

/// A request that is in the journal.
#[derive(Clone)]
struct Ticket {
    request: Request,
    line: Option<usize>,
    is_early: bool,
    /// It is a `HEAD` that a rule for `GET` answers, and no use of that rule.
    is_peek: bool,
}

impl Exchange {
    /// Enters a request that gets no further than `response`.
    pub(super) fn turn_away(
        &self,
        request: Request,
        why: &'static str,
        response: Response,
    ) -> Delivery {
        self.enter(request, None, why).close(&self.server, None, (response.status, None));
        Some((response, None))
    }

    /// Enters a message that is not JSON-RPC, and returns the error for it.
    pub(super) fn reject(&self, request: Request, (code, message): (i64, &str)) -> RpcResult {
        let error = RpcResult::error(code, message);
        self.enter(request, None, "malformed").close(
            &self.server,
            None,
            Answer::Rpc(error.clone()).summary(),
        );
        error
    }

    fn enter(&self, request: Request, rule: Option<&RouteRule>, treatment: &'static str) -> Ticket {
        match (rule, treatment) {
            (Some(rule), PEEK) => {
                let why = "a `HEAD` came, which is no use of a rule for `GET`";
                rule.usage.counts().near_miss = Some(why);
            }
            (Some(rule), "unauthorized") => {
                matcher::note_refusal(rule, &rule.matcher().guards, &request.head)
            }
            _ => {}
        }
        if request.listing == Listing::Implied && treatment.is_empty() {
            return Ticket { request, line: None, is_early: false, is_peek: false };
        }
        let line =
            self.server.journal.add(self.server.scenario(), &request, (rule, treatment), &|| {
                self.is_for_a_check()
            });
        let is_early = self.server.engine.calls.update(|calls| {
            *calls += 1;
            *calls <= EARLY
        });
        Ticket { request, line, is_early, is_peek: treatment == PEEK }
    }

    /// Whether its client is the work of a repeated check.
    fn is_for_a_check(&self) -> bool {
        match &self.link {
            Link::Socket(socket) => socket.tcp.ends().is_some_and(|[client, server]| {
                owner::is_connected_by_a_check(self.server.scenario(), client, server)
            }),
            #[cfg(feature = "mcp")]
            Link::Stdio { .. } => false,
        }
    }

    /// Turns away a request for JSON-RPC or MCP, if a plain rule forbids it.
    pub(super) fn forbid(&self, request: &Request) -> Delivery {
        let ban = matcher::plain_ban(&self.server.engine, request)?;
        self.report_unexpected(&mut lock(&self.server.admission), request, Some(ban));
        let Answer::Http(response) = not_found(request) else { return None };
        self.turn_away(request.clone(), "unexpected", response)
    }

    fn report_unexpected(&self, count: &mut usize, request: &Request, used_up: Option<RouteRule>) {
        let engine = &self.server.engine;
        *count += 1;
        if *count <= EXPLAINED {
            engine
                .reporter
                .add(Reason::UnexpectedRequest, matcher::unexpected(engine, request, used_up));
        }
    }

    /// Finds the request's rule, meets its fault and does its work.
    pub(super) async fn serve(&self, request: Request) -> Delivery<Answer> {
        let server = &self.server;
        let (ticket, Served { rule, stall, action, .. }) = match self.admit(request) {
            Ok(admitted) => admitted,
            Err(refusal) => return Some((*refusal, None)),
        };
        if let Some(stall) = stall {
            ticket.announce(server);
            self.link.begin_waiting();
            Box::pin(self.stall(&ticket, &stall)).await?;
        }
        match &action {
            // A handler runs to its end whatever the client does, so the reply will be made.
            Action::Work(fault) => fault.iter().for_each(|fault| fault.settle()),
            Action::Refuse(message, fault) => {
                if ticket.request.call.as_ref().is_some_and(|call| call.id.is_none())
                    && !matches!(rule.peek_answer(), Some(Work::Handler(_)))
                {
                    fault.report_no_effect(&ticket.request.title(), jsonrpc::NO_REPLY);
                }
                let answer = refusal(&ticket.request, message);
                ticket.close(server, None, answer.summary());
                return Some((answer, None));
            }
            Action::Crash => {
                lock(&ticket.request.progress).has_crashed = true;
                match &self.link {
                    Link::Socket(socket) => socket.wire().reset = true,
                    #[cfg(feature = "mcp")]
                    Link::Stdio { .. } => {}
                }
                ticket.announce(server);
                return None;
            }
        }
        let work = if ticket.is_peek { rule.peek_answer() } else { rule.next_answer() };
        let answer = match work.unwrap_or_else(|| Work::Fixed(rule.matcher().default.clone())) {
            Work::Fixed(answer) => {
                ticket.close(server, Some(&rule), answer.summary());
                answer
            }
            Work::Handler(handler) => {
                let task = server.engine.tasks.begin();
                server.journal.requests.calls.notify();
                self.link.begin_waiting();
                // In a task of its own, so that nothing that befalls the connection can stop it.
                runtime::fakes()
                    .run(ticket.run(server.clone(), rule, handler, task))
                    .await
                    .ok()??
            }
        };
        Some((answer, action.reply_fault()))
    }

    /// Enters the request, and gives it its rule and fault; or else its refusal.
    fn admit(&self, mut request: Request) -> Result<(Ticket, Served<RouteMatcher>), Box<Answer>> {
        let (engine, mut unexpected) = (&self.server.engine, lock(&self.server.admission));
        let (answer, rule, why) = match matcher::choose(engine, &request) {
            (Choice::Served(served), _) => {
                request.captures = served.rule.matcher().captures(&request).unwrap_or_default();
                lock(&request.progress).fault = served.fault;
                return Ok((
                    self.enter(request, Some(&served.rule), served.fault.unwrap_or("")),
                    served,
                ));
            }
            (Choice::Failed, _) => (handler_failed(), None, "failed"),
            (_, Some((refuser, refusal))) => (Answer::Http(refusal), Some(refuser), "unauthorized"),
            (Choice::Unexpected(used_up), None) => {
                match rule_for_get(&self.server, &mut request, used_up.as_ref()) {
                    Some((rule, Some(refusal))) => {
                        (Answer::Http(refusal), Some(rule), "unauthorized")
                    }
                    Some((rule, None)) => {
                        let ticket = self.enter(request, Some(&rule), PEEK);
                        return Ok((
                            ticket,
                            Served { rule, stall: None, action: Action::Work(None), fault: None },
                        ));
                    }
                    None => {
                        self.report_unexpected(&mut unexpected, &request, used_up);
                        (not_found(&request), None, "unexpected")
                    }
                }
            }
        };
        self.enter(request, rule.as_ref(), why).close(&self.server, None, answer.summary());
        Err(Box::new(answer))
    }

    /// Waits out a delay or a gate, unless the call is dropped first.
    async fn stall(&self, ticket: &Ticket, stall: &Stall) -> Option<()> {
        #[cfg(feature = "mcp")]
        let cancelled = self.server.endpoints.cancelled(&ticket.request);
        #[cfg(not(feature = "mcp"))]
        let cancelled = std::future::pending::<()>();
        let cancelled =
            async { if stall.is_delay() { cancelled.await } else { std::future::pending().await } };
        let dropped = runtime::race(self.link.ends(stall), cancelled);
        if runtime::ends_first(stall.wait(), dropped).await {
            return Some(());
        }
        if !self.server.scenario().is_closing() {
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
        rule: RouteRule,
        handler: Handler,
        _task: OnDrop,
    ) -> Option<Answer> {
        let give_up = server.give_up.changed();
        // Whatever a handler fails with, the service has seen a request that it could not serve.
        let violated = |why: &dyn Display| Failure(Error::violated(why.to_string()));
        let mut made = None;
        let work = async {
            let answer =
                handler(self.request.clone()).await.map_err(|failure| violated(&failure))?;
            if let Some(mistake) = answer.mistake() {
                return Err(violated(&mistake));
            }
            made = Some(answer);
            Ok(())
        };
        let work = Box::pin(server.commands.gather(work));
        let probing = rule.usage.counts().unlisted.then(Probing::default);
        let name = || format!("the handler for `{}`", self.request.title());
        let handling =
            async { Some(server.engine.run_handler(&rule, (None, probing), &name, work).await) };
        let given_up = async {
            give_up.await;
            None
        };
        let ended = runtime::race(handling, given_up).await?;
        if let Err(failure) = ended {
            let failure = failure.note("sent", self.request.excerpt(500));
            server.engine.reporter.add(Reason::HandlerFailed, failure.at(rule.usage.caller));
        }
        let answer = made.unwrap_or_else(handler_failed);
        self.close(&server, Some(&rule), answer.summary());
        Some(answer)
    }

    /// Records the answer, before it is sent. `ran` is the rule whose work was done for it.
    fn close(
        &self,
        server: &Server,
        ran: Option<&RouteRule>,
        answer: (u16, Option<serde_json::Value>),
    ) {
        let ran = ran.filter(|_| !self.is_peek);
        self.line.inspect(|&line| server.journal.answered(line, answer.clone()));
        // Locked until the run is counted, so that a test which sees either sees both.
        let mut progress = lock(&self.request.progress);
        (progress.status, progress.error, progress.ran) = (Some(answer.0), answer.1, ran.is_some());
        ran.inspect(|rule| rule.usage.count_run());
        drop(progress);
        self.announce(server);
    }

    /// Logs how the request stands, and wakes those who wait for it.
    fn announce(&self, server: &Server) {
        let kind = if self.is_early { EventKind::Plain } else { EventKind::Routine };
        let has_fault = lock(&self.request.progress).fault.is_some();
        let topic = if has_fault { Topic::Fault } else { Topic::Call };
        server
            .scenario()
            .log(server.new_event(topic, &journal::outline(&self.request)).of_kind(kind));
        server.journal.requests.calls.notify();
    }
}

/// For a `HEAD`, the rule that would take it as a `GET`, and that rule's refusal if it has one.
fn rule_for_get(
    server: &Server,
    request: &mut Request,
    used_up: Option<&RouteRule>,
) -> Option<(RouteRule, Option<Response>)> {
    let mut head = (request.method() == "HEAD").then(|| (*request.head).clone())?;
    head.method = hyper::Method::GET;
    let get = Request::new(head.into(), request.body.clone(), None);
    let rules = matcher::fitting(&server.engine, &get);
    let mut rule = rules.first()?;
    let mut refusal = rule.matcher().guards.refusal(&get.head);
    // Past a guard that refuses, only a guarded rule can answer.
    for later in &rules[1..] {
        let guards = &later.matcher().guards;
        if refusal.is_some() && !guards.is_empty() && guards.refusal(&get.head).is_none() {
            (rule, refusal) = (later, None);
        }
    }
    if used_up.is_some_and(|it| it.is_ban() && !it.matcher().covers(&rule.matcher())) {
        return None;
    }
    request.captures = rule.matcher().captures(&get)?;
    Some((rule.clone(), refusal))
}

/// A 500, which no fault ever sends.
fn handler_failed() -> Answer {
    Answer::Http(Response::new(500, "the fake's handler failed, and so has the test\n"))
}

fn refusal(request: &Request, message: &str) -> Answer {
    match &request.call {
        None => Answer::Http(Response::new(503, message)),
        #[cfg(feature = "mcp")]
        Some(call) if call.kind == CallKind::Tool => {
            super::content::ToolResult::error(message).into_answer()
        }
        Some(_) => Answer::Rpc(RpcResult::error(jsonrpc::REFUSED, message)),
    }
}

fn not_found(request: &Request) -> Answer {
    let message = format!("the fake service did not expect `{}`", request.title());
    match &request.call {
        None => Answer::Http(Response::new(404, message + "\n")),
        Some(call) => {
            let code = match call.kind {
                CallKind::Rpc => jsonrpc::METHOD_NOT_FOUND.0,
                CallKind::Tool | CallKind::Prompt => jsonrpc::INVALID_PARAMS.0,
                CallKind::Resource => NO_SUCH_RESOURCE,
            };
            Answer::Rpc(RpcResult::error(code, &message))
        }
    }
}
