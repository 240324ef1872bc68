//! One connection: reads each request, and sends it the way that its protocol takes.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use hyper::body::{Body, Bytes, Incoming};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use super::exchange::{Delivery, Exchange};
use super::matcher::{RouteMatcher, Target};
use super::outgoing::{self, Outgoing};
use super::request::Request;
use super::response::{Answer, Response};
use super::server::Server;
use super::socket::Socket;
use super::{rpc, secrets};
use crate::base::Error;

const MAX_HEAD: usize = 64 << 10;
const MAX_HEADERS: usize = 100;

pub(super) async fn converse(server: Arc<Server>, socket: Socket) {
    let exchange = Exchange { server, socket: socket.clone() };
    let service = service_fn(|request| Box::pin(exchange.respond(request)));
    // With half-closing allowed, hyper does not drop a request whose client has gone.
    let ended = http1::Builder::new()
        .half_close(true)
        .auto_date_header(false)
        .max_header_size(MAX_HEAD)
        .serve_connection(TokioIo::new(socket.clone()), service)
        .await;
    match ended {
        Err(error) if error.is_parse_too_large() => {
            let failure = Error::unproven("the service refused a request whose head is too large")
                .note("limit", format!("{} KiB, and {MAX_HEADERS} headers", MAX_HEAD >> 10));
            exchange.server.engine.reporter.add("oversized-request", failure);
        }
        Err(error) if error.is_parse() => {
            let failure = Error::violated(format!("the service got a malformed request: {error}"))
                .note("help", "it speaks HTTP/1.0 and 1.1, without TLS");
            exchange.server.engine.reporter.add("malformed-request", failure);
        }
        _ => {}
    }
    socket.part().await;
}

impl Exchange {
    async fn respond(
        &self,
        request: hyper::Request<Incoming>,
    ) -> io::Result<hyper::Response<Outgoing>> {
        let (head, body) = request.into_parts();
        let head = Arc::new(head);
        secrets::conceal_presented(self.server.scenario(), &head);
        let outcome = self.receive(head.clone(), body).await;
        let (response, fault) = outcome.ok_or(io::ErrorKind::ConnectionAborted)?;
        outgoing::prepare(&self.socket, response, fault, head)
    }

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
        #[cfg(feature = "mcp")]
        if let Some(endpoint) = self.server.endpoints.find(request.path()) {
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
        self.server.engine.reporter.add("oversized-request", failure);
        self.turn_away(request, "oversized", response)
    }

    /// A body that breaks the protocol is a finding. One that its client gave up on is no request.
    fn broken(&self, request: Request, error: &hyper::Error) -> Delivery {
        let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
        let invalid = |cause: &&io::Error| {
            matches!(cause.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData)
        };
        let Some(cause) = cause.filter(invalid) else {
            self.server.scenario().event("service", &format!("{} incomplete", request.title()));
            return None;
        };
        let message = format!("the body of `{}` is malformed: {cause}", request.title());
        self.server.engine.reporter.add("malformed-request", Error::violated(&message));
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
