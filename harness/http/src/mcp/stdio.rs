//! MCP over stdio: a worker that hands each message to the server as if it had been posted.
//!
//! Messages are served in order, and the next begins when one is over or has to wait.

use std::sync::Arc;

use base64::Engine;
use harness_base::{OnDrop, lock, runtime};
use harness_fakes::engine::Gate;
use harness_fakes::worker::{Frame, Worker, WorkerCall};
use hyper::header::HeaderValue;
use tokio::sync::mpsc;

use super::call::{self, Turn, VERSION};
use crate::endpoints::SESSION;
use crate::exchange::{Exchange, Link};
use crate::guard::Trusted;
use crate::request::{Listing, Request};
use crate::server::Server;

struct Arrival {
    call: WorkerCall,
    gone: Gate,
    /// Lets the worker's handler end. The server's report waits for it too.
    _tasks: [OnDrop; 2],
}

#[track_caller]
pub(super) fn worker(server: &Arc<Server>, endpoint: usize, path: &str) -> Worker {
    // The worker bounds how many of its handlers wait, and so this queue.
    let (queue, mut arrivals) = mpsc::unbounded_channel::<Arrival>();
    let (shared, path) = (server.clone(), path.to_owned());
    runtime::fakes().spawn(async move {
        while let Some(arrival) = arrivals.recv().await {
            let (waits, request) = (Gate::new(), request(&arrival.call, &path));
            let link = Link::Stdio { gone: arrival.gone.clone(), waits: waits.clone() };
            let serving = runtime::spawn(serve(
                Exchange { server: shared.clone(), link },
                endpoint,
                request,
                arrival,
            ));
            tokio::select! {
                _ = serving => {}
                () = waits.pass() => {}
            }
        }
    });
    let (worker, server) = (harness_fakes::worker::worker(server.scenario()), server.clone());
    worker.on_any().optional().unlisted().handle(move |call| {
        let (gone, over) = (Gate::new(), Gate::new());
        let [when_gone, when_over] =
            [gone.clone(), over.clone()].map(|gate| OnDrop::new(move || gate.open()));
        let _ = queue.send(Arrival {
            call: call.clone(),
            gone,
            _tasks: [when_over, server.engine.tasks.begin()],
        });
        async move {
            tokio::select! {
                // Its handler may go on, when the client makes the call again.
                () = over.pass() => when_gone.cancel(),
                () = call.until_leaving() => drop(when_gone),
            }
            over.pass().await;
            Ok(())
        }
    });
    worker
}

async fn serve(exchange: Exchange, endpoint: usize, request: Request, arrival: Arrival) {
    let (call, progress) = (&arrival.call, request.progress.clone());
    let mut turn = call::begin(exchange, endpoint, request).await;
    loop {
        match turn {
            Turn::Said(message, rest) => {
                let _ = call.send([Frame::text(message)]).await;
                turn = rest.next().await;
            }
            Turn::Over(Some(reply), id) => {
                let line = call::framed(reply, id.as_deref(), |message| [message, b"\n"].concat());
                return drop(call.send([Frame::raw(line)]));
            }
            Turn::Over(None, _) if lock(&progress).has_crashed => return call.crash(),
            Turn::Over(None, _) => return,
        }
    }
}

/// With the headers that a client would have sent.
fn request(call: &WorkerCall, path: &str) -> Request {
    let (mut head, ()) = hyper::Request::new(()).into_parts();
    (head.method, head.uri) = (hyper::Method::POST, path.parse().unwrap_or_default());
    head.extensions.insert(Trusted);
    let (params, version) = (call.params(), call.params()["_meta"][VERSION].as_str());
    let name = params["name"].as_str().or(params["uri"].as_str());
    let name = name
        .map(|it| format!("=?base64?{}?=", base64::engine::general_purpose::STANDARD.encode(it)));
    let session = format!("stdio-{}", call.pid());
    let headers = [
        ("host", Some("localhost")),
        ("accept", Some("application/json, text/event-stream")),
        ("content-type", Some("application/json")),
        (SESSION, Some(&session)),
        ("mcp-protocol-version", version),
        ("mcp-method", version.and(call.method())),
        ("mcp-name", version.and(name.as_deref())),
    ];
    for (name, value) in headers {
        if let Some(Ok(value)) = value.map(HeaderValue::from_str) {
            head.headers.insert(name, value);
        }
    }
    let text = if call.is_in_batch() { format!("[{}]", call.text()) } else { call.text().into() };
    let mut request = Request::new(head.into(), text.into(), None);
    if call.is_for_a_check() {
        request.listing = Listing::Merged;
    }
    request
}
