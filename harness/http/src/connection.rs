//! One connection: reads each request, and sends it the way that its protocol takes.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use harness_base::Error;
use harness_base::evidence::{Reason, Topic};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::DATE;
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;

use super::coding::{self, Undecodable};
use super::exchange::{Delivery, Exchange, Link};
use super::matcher::{RouteMatcher, Target};
use super::outgoing::{self, Outgoing};
use super::request::{Proxied, Request, Scheme};
use super::response::{Answer, Response};
use super::server::Server;
use super::socket::Socket;
use super::{proxying, rpc, secrets};

const MAX_HEAD: usize = 64 << 10;
const MAX_HEADERS: usize = 100;

/// The service, for the requests of a connection or of one tunnel in it.
struct Connection {
    exchange: Exchange,
    socket: Socket,
    /// They come in the clear, where they ought not to.
    lacks_tls: bool,
    /// The target of the tunnel.
    tunnel: Option<String>,
    /// `http` or `https`, if that target is a served name to which the client has connected.
    scheme: Option<&'static str>,
    #[cfg(feature = "tls")]
    certificate: Option<super::authority::Certificate>,
}

/// `served_as` is the host and port that the client has connected to, if those are not the service's own.
/// Such a connection is treated as a tunnel there.
pub(super) async fn converse(server: Arc<Server>, socket: Socket, served_as: Option<String>) {
    let (mut tunnel, mut is_direct) = (served_as, true);
    loop {
        let needs_tls = (is_direct && server.is_https)
            || tunnel.as_ref().is_some_and(|target| target.ends_with(":443"));
        #[cfg(feature = "tls")]
        let Some(certificate) = (match needs_tls || tunnel.is_some() {
            true => {
                Box::pin(server.tls.offer(
                    &socket,
                    tunnel.as_deref(),
                    &server.engine.reporter,
                    |it| server.event(Topic::Fault, it),
                ))
                .await
            }
            false => Some(None),
        }) else {
            break;
        };
        #[cfg(not(feature = "tls"))]
        let certificate = None::<()>;
        let exchange = Exchange { server: server.clone(), link: Link::Socket(socket.clone()) };
        let scheme = if certificate.is_some() { "https" } else { "http" };
        let connection = Connection {
            exchange,
            socket: socket.clone(),
            lacks_tls: needs_tls && certificate.is_none(),
            scheme: (is_direct && tunnel.is_some()).then_some(scheme),
            tunnel,
            #[cfg(feature = "tls")]
            certificate,
        };
        (tunnel, is_direct) = (connection.serve().await, false);
        if tunnel.is_none() {
            break;
        }
    }
    socket.part().await;
}

impl Connection {
    /// Returns the target, if the connection has become a tunnel.
    async fn serve(&self) -> Option<String> {
        let service = service_fn(|request| Box::pin(self.respond(request)));
        // With half-closing allowed, hyper does not drop a request whose client has gone.
        let ended = http1::Builder::new()
            .half_close(true)
            .auto_date_header(false)
            .max_header_size(MAX_HEAD)
            .serve_connection(self.socket.clone(), service)
            .without_shutdown()
            .await;
        let reporter = &self.exchange.server.engine.reporter;
        match ended {
            Ok(rest) => {
                let target = self.socket.wire().tunnel.take()?;
                self.socket.unread(rest.read_buf.into());
                return Some(target);
            }
            Err(error) if error.is_parse_too_large() => {
                let failure = Error::unproven(
                    "the service refused a request whose head is too large",
                )
                .note("limit", format!("{} KiB, and {MAX_HEADERS} headers", MAX_HEAD >> 10));
                reporter.add(Reason::OversizedRequest, failure);
            }
            Err(error) if error.is_parse() => {
                let help = "it speaks HTTP/1.0 and 1.1, without TLS unless it is an `https_service` (feature `tls`)";
                let failure =
                    Error::violated(format!("the service got a malformed request: {error}"));
                reporter.add(Reason::MalformedRequest, failure.note("help", help));
            }
            Err(_) => {}
        }
        None
    }

    async fn respond(
        &self,
        request: hyper::Request<Incoming>,
    ) -> io::Result<hyper::Response<Outgoing>> {
        let (mut head, body) = request.into_parts();
        let server = &self.exchange.server;
        let is_direct = self.tunnel.is_none() || self.scheme.is_some();
        let target = is_direct.then(|| proxying::target(server, &head)).flatten();
        if let Some(target) = target.as_ref().or(self.tunnel.as_ref()) {
            head.extensions.insert(Proxied(target.clone()));
        }
        // A proxy may have a served name too, but what it is asked to pass on is not for that name.
        let is_for_proxy = target.is_some() || head.method == hyper::Method::CONNECT;
        if let Some(scheme) = self.scheme.filter(|_| !is_for_proxy) {
            head.extensions.insert(Scheme(scheme));
        }
        let head = Arc::new(head);
        secrets::conceal_presented(server.scenario(), &head);
        let bare = || Request::new(head.clone(), Bytes::new(), None);
        #[cfg(feature = "tls")]
        if let Some(certificate) = self.certificate {
            server.tls.note_request(certificate, || bare().title(), &server.engine.reporter);
        }
        server.check_recipient(&bare());
        let is_for_tls =
            |target: &String| target.ends_with(":443") || head.uri.scheme_str() == Some("https");
        let outcome = if target.as_ref().is_some_and(is_for_tls)
            || (self.lacks_tls && head.method != hyper::Method::CONNECT)
        {
            self.exchange.malformed(bare(), "came without TLS")
        } else if let Some(flaw) = self.check_served(&bare()) {
            self.exchange.malformed(bare(), &flaw)
        } else if let Some(target) = &target
            && let Some(outcome) = Box::pin(self.exchange.ask_proxy(&head, target)).await
        {
            outcome
        } else {
            self.exchange.receive(head.clone(), body).await
        };
        let (mut response, fault) = outcome.ok_or(io::ErrorKind::ConnectionAborted)?;
        if !response.headers.contains_key(DATE) {
            response = response.header(DATE.as_str(), &server.date());
        }
        outgoing::prepare(&self.socket, response, fault, head)
    }

    /// Judges a request for a served name, and returns the flaw for which it must be refused.
    #[cfg(feature = "isolated")]
    fn check_served(&self, request: &Request) -> Option<String> {
        let (server, target) = (&self.exchange.server, self.tunnel.as_ref()?);
        if request.scheme()? == "http" {
            server.check_plain_request(request, target);
        }
        server.wrong_host(request, target)
    }

    #[cfg(not(feature = "isolated"))]
    fn check_served(&self, _: &Request) -> Option<String> {
        None
    }
}

impl Exchange {
    async fn receive(&self, head: Arc<Parts>, body: Incoming) -> Delivery {
        let limit = self.server.body_limit.load(SeqCst);
        let takes_rpc = |matcher: Arc<RouteMatcher>| {
            matches!(matcher.target, Target::Rpc(_))
                && matcher.path.captures(head.uri.path()).is_some()
        };
        let is_rpc = head.method == hyper::Method::POST
            && self.server.engine.rules().iter().any(|rule| takes_rpc(rule.matcher()));
        let request = match read(body, limit).await {
            Ok(Some(body)) => Request::new(head, body, None),
            Ok(None) => return self.oversized(Request::new(head, Bytes::new(), None), limit),
            Err(error) => return self.broken(Request::new(head, Bytes::new(), None), &error),
        };
        let request = match coding::decode(&request.head.headers, &request.body, limit) {
            Ok(Some(body)) => request.decoded(body),
            Ok(None) => request,
            Err(Undecodable::TooLarge) => return self.oversized(request, limit),
            Err(Undecodable::Corrupt(why)) => {
                return self.malformed(request, &format!("has a bad body: {why}"));
            }
        };
        secrets::conceal_body(&request);
        #[cfg(feature = "mcp")]
        if let Some(endpoint) = self.server.endpoints.find(request.path()) {
            if let Some(refusal) = self.forbid(&request) {
                return Some(refusal);
            }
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

    fn oversized(&self, request: Request, limit: usize) -> Delivery {
        let message = format!("the body of `{}` has more than {limit} bytes", request.title());
        let response = Response::new(413, format!("{message}\n")).header("connection", "close");
        let failure = Error::unproven(format!("the service refused a request: {message}"))
            .note("help", "raise the limit with `Service::body_limit`");
        self.server.engine.reporter.add(Reason::OversizedRequest, failure);
        self.turn_away(request, "oversized", response)
    }

    /// A body that breaks the protocol is a finding. One that its client gave up on is no request.
    fn broken(&self, request: Request, error: &hyper::Error) -> Delivery {
        let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
        let invalid = |cause: &&io::Error| {
            matches!(cause.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData)
        };
        let Some(cause) = cause.filter(invalid) else {
            self.server.event(Topic::Call, &format!("{} incomplete", request.title()));
            return None;
        };
        let message = format!("the body of `{}` is malformed: {cause}", request.title());
        self.refuse_as_malformed(request, message)
    }

    /// `flaw` completes a sentence about the request.
    fn malformed(&self, request: Request, flaw: &str) -> Delivery {
        let message = format!("`{}` {flaw}", request.title());
        self.refuse_as_malformed(request, message)
    }

    fn refuse_as_malformed(&self, request: Request, message: String) -> Delivery {
        self.server.engine.reporter.add(Reason::MalformedRequest, Error::violated(&message));
        self.turn_away(request, "malformed", Response::new(400, message))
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
