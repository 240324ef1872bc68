//! The test's handle on a service.

#[cfg(feature = "tls")]
pub mod https;
#[cfg(feature = "isolated")]
mod names;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use harness_base::evidence::Report;
use harness_base::evidence::Topic;
use harness_base::{At, BoxFuture, Caller, Error, Result, caller, debug, runtime};
use harness_core::scenario::port::Port;
use harness_core::scenario::{Scenario, Slot};

use super::folder;
use super::journal::RequestEntry;
use super::listener::Listener;
use super::matcher::Target;
#[cfg(feature = "mcp")]
use super::mcp::Mcp;
use super::path::PathPattern;
use super::request::Request;
use super::response::{Answer, Response, RpcResult};
use super::route::Route;
use super::server::Server;

/// A fake HTTP service. Clones are the same service, and it lives on if they are dropped.
///
/// [Fake HTTP services](manual/http/index.html) is the guide.
///
/// When the test ends, the service serves what has already reached it, so a request counts even if its client
/// did not wait for the answer. Then it closes delayed, held, streaming and stalled connections, and gives
/// running handlers 5 seconds.
///
/// # HTTP details
///
/// - If no rule takes a `HEAD`, the rule for `GET` answers it, without the body. That rule's handler runs, but
///   the request is no use of the rule, meets no fault and takes no answer of a sequence.
/// - The service adds a `Date` to every response that has none, by the [test's clock](manual/clock/index.html) if
///   there is one. It reads `[date]` in the stable evidence.
/// - A 204, 205 or 304 has no body, whatever the rule says. A response that HTTP does not allow fails the test
///   (`handler-failed`).
/// - The service is more lenient than RFC 9112 in one way: it takes a request with no `Host`.
/// - If a client stops partway through a request, only the timeline shows that. Requests that are pipelined
///   behind an answer that cannot be delivered are lost with the connection.
///
/// # Evidence
///
/// ```json
/// {
///   "kind": "service",
///   "requests": [
///     { "request": "GET /ready", "status": 200 },
///     { "request": "POST /pay", "body": { "amount": "5" }, "form": true, "fault": "drop-reply", "status": 200 }
///   ],
///   "verdict": "held"
/// }
/// ```
///
/// | Stable field | Holds |
/// |---|---|
/// | `request`, `query` | The method and the path, and the query's fields, decoded. A segment with an encoded slash is in quotes. |
/// | `scheme` | `http` or `https`, for a request to a name of `serve_as`. |
/// | `headers` | Only the headers that the rule matches on. |
/// | `body` | JSON, a form's fields or text, decompressed and without a multipart boundary. A body that is binary or past 64 KiB is a digest. |
/// | `rpc`, `tool`, `resource` or `prompt`, and `params` | What was called, and with what. The JSON-RPC id is left out. |
/// | `form`, `notification` | `true` if the body is a URL-encoded form, or if the call has no id. |
/// | `fault` | The name of the fault that fired. |
/// | `status`, `error` | The status of the answer, even if that was never sent. `error` is a JSON-RPC error's code, or `true` for a tool's error. |
///
/// In JSON, an integer that a parser would round reads `"[number 123…]"`, and a key that comes with different
/// values has `["[repeated]", 9, 1]`. Beside `requests`, `steps` lists each `stop`, `shut down`, `start` and
/// change of certificate.
///
/// Equal requests that were treated alike (served, refused, or hit by the same kind of fault) share a line in
/// three cases. That line has the position of the first request and the answer to the last.
///
/// - Their method is safe to repeat: `GET`, `HEAD`, `OPTIONS`, `TRACE` or `CONNECT`.
/// - Their rule is [`polled`](Route::polled).
/// - They come from the check of a wait, such as `eventually`. The portable back end can tell that only while
///   no other command runs.
///
/// An [`unlisted`](Route::unlisted) rule also leaves out the commands of its handler.
///
/// The full evidence has `port`, `total`, each rule's `calls` and `runs`, and the first 500 `requests` with
/// their times, their headers and the start of their decoded bodies. A body that is binary or longer than that
/// start has a `digest`. The timeline has the first 100 requests and the last 50.
///
/// # Limits
///
/// | What | Limit | Past the limit |
/// |---|---|---|
/// | A request's body | [`body_limit`](Self::body_limit) | The client gets a 413 (`oversized-request`). |
/// | A request's head | 64 KiB and 100 headers | The client gets a 431 (`oversized-request`). |
/// | A body in the journal | 64 KiB | The journal's copy is [truncated](Request::truncated). |
/// | The journal | 10,000 requests or 64 MiB | Routes go on serving and counting. A query or a wait that might miss a request is an error. |
/// | Lines in the stable form | 1,000 | The entry has `"requests": "[too many]"`, and an `omitted_digest` of them all. |
/// | A feed, or one response from a folder | 256 MiB | The test fails. |
#[derive(Clone)]
pub struct Service {
    server: Arc<Server>,
    listener: Arc<Listener>,
    slot: Slot,
}

#[track_caller]
pub fn service(scenario: &Scenario) -> impl Future<Output = Result<Service, Error>> + Send + use<> {
    start_service(scenario, false, caller())
}

#[track_caller]
fn start_service(
    scenario: &Scenario,
    is_https: bool,
    caller: Caller,
) -> impl Future<Output = Result<Service, Error>> + Send + use<> {
    let (scenario, port) = (scenario.clone(), scenario.port());
    runtime::boxed(async move {
        scenario.ensure_unfinished(caller)?;
        let server = Arc::new(Server::new(&scenario, port?, is_https, caller));
        scenario.serve_on_every_host(server.port.number()).at(caller)?;
        let listener = Arc::new(Listener::new(&server));
        listener.start().await.at(caller)?;
        Ok(Service { slot: scenario.adopt(listener.clone(), caller), server, listener })
    })
}

impl Service {
    /// `http://127.0.0.1:<port>`, or the same with `https`, with no slash at the end.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The port, which is leased like any other of the test's.
    pub fn port(&self) -> Port {
        self.server.port
    }

    /// Expects requests with this method and path. Unless told otherwise, it answers an empty 200.
    ///
    /// The method `*` stands for any. In the path, `{name}` stands for one segment and a final `{*name}` for
    /// all the rest; [`Request::capture`] has what they matched.
    ///
    /// A path is split at each `/`, and then each segment is percent-decoded, in the rule and the request
    /// alike. So `/%40me` matches `/@me`. An encoded slash does not separate segments, so `/@me%2fpad` matches
    /// the rule `/@me%2Fpad` or `/{name}`, and not `/@me/pad`. A report shows an unexpected request's path as
    /// it was sent.
    ///
    /// A path that does not begin with `/` fails the test, except in `on("OPTIONS", "*")` and `on("CONNECT",
    /// "example.com:443")`. After a 2xx to a `CONNECT`, the service itself answers in the tunnel.
    #[track_caller]
    pub fn on(&self, method: &str, path: &str) -> Route {
        let target = Target::Http(method.to_ascii_uppercase());
        Route::declare(&self.server, target, path, Answer::Http, Response::new(200, ""))
    }

    /// Expects requests with any method and path. JSON-RPC and tool calls need rules of their own.
    #[track_caller]
    pub fn on_any(&self) -> Route {
        self.on("*", "/{*path}")
    }

    /// Expects the requests that `matches` accepts, of those that [`on_any`](Self::on_any) would
    /// take. `label` names the rule in reports.
    #[track_caller]
    pub fn on_match(
        &self,
        label: &str,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
    ) -> Route {
        // It takes nothing until it has its closure.
        let route = self.on("", "/{*path}");
        let matches = Arc::new(matches);
        route.edit(&mut |matcher| {
            matcher.target = Target::Http("*".into());
            matcher.predicate = Some((label.into(), matches.clone()));
        })
    }

    /// Expects `GET` requests for `path` and all below it, and answers from the files of `folder`, as they are
    /// at that moment. A relative `folder` is under [`dir`](struct.Scenario.html#method.dir).
    ///
    /// - A request for a folder gets its `index.html`, or else a page of links. That is enough for `pip
    ///   install` from an index, and for `git clone` after `git update-server-info`.
    /// - A missing file gets a 404, which does not fail the test. So does anything outside the folder that `..`
    ///   or a link would reach.
    /// - It serves one range of bytes, and answers `If-None-Match`, `If-Range` and their like. A request for
    ///   several ranges gets the whole file.
    /// - A file's `ETag` and `Last-Modified` read `[etag]` and `[date]` in the stable evidence.
    /// - In a test with a [clock](manual/clock/index.html), a file that was written during the test has the date at
    ///   which it was first served. Any other has its own date, or the clock's if that is earlier.
    /// - A rule with `times(0)` for a path in the folder also forbids other spellings of it, such as
    ///   `/files//secret`.
    ///
    /// ```rust,programs
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("public/notes.txt", "0123456789")?;
    /// let service = s.service().await?;
    /// service.serve_folder("/files", "public");
    /// let curl = s.command("curl").args(["--range", "2-4"]).arg(service.url() + "/files/notes.txt");
    /// assert_eq!(curl.run().await?.stdout(), "234");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn serve_folder(&self, path: &str, folder: impl AsRef<Path>) -> Route {
        self.serve_files(path, folder.as_ref())
    }

    #[track_caller]
    fn serve_files(&self, path: &str, folder: &Path) -> Route {
        let folder: Arc<Path> = self.server.scenario().dir().join(folder).into();
        self.server.misuse(
            (!folder.is_dir()).then(|| format!("{} is no folder to serve", folder.display())),
        );
        let server = Arc::downgrade(&self.server);
        let route = self.on("GET", path).handle(move |request| {
            let (folder, server) = (folder.clone(), server.upgrade());
            let answer = move || {
                let name = request.capture("path").unwrap_or_default();
                let date_of = |time| server.as_ref().map_or(time, |it| it.file_date(time));
                let response = folder::answer(&folder, name, &request, &date_of)?;
                server.inspect(|server| server.redact_validators(&response));
                std::io::Result::Ok(response)
            };
            async move { Ok(runtime::fakes().run_blocking(answer).await??) }
        });
        route.edit(&mut |matcher| matcher.path = PathPattern::tree(&matcher.path.text))
    }

    /// Closes its port and its connections, so that clients are refused until [`start`](Self::start).
    ///
    /// Requests that have arrived still count, and running handlers run to their end. Delayed and held requests
    /// are cancelled. It is an error if the service is stopped already.
    ///
    /// ```rust,programs
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let service = s.service().await?;
    /// service.on("GET", "/");
    /// service.stop().await?;
    /// assert_eq!(s.command("curl").arg(service.url()).output().await?.status().code(), Some(7));
    /// service.start().await?;
    /// s.command("curl").arg(service.url()).run().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn stop(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (Self { server, listener, .. }, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            server
                .scenario()
                .bounded("the service to stop", caller, listener.stop())
                .await?
                .at(caller)?;
            server.step(Topic::Outage, "stop");
            Ok(())
        })
    }

    /// [Stops](Self::stop) it as a machine stops: running handlers are cancelled, and every program that
    /// a handler has started with [`Scenario::command`](struct.Scenario.html#method.command) is ended, with all that it has left behind.
    ///
    /// It also works on a service that is stopped. What a handler's own tasks or threads start is not ended.
    ///
    /// To have this happen when the test ends, call it in `s.defer`.
    ///
    /// ```rust,programs
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let (service, launch) = (s.service().await?, s.command("sh").args(["-c", "sleep 600 &"]));
    /// service.on("POST", "/launch").handle(move |_| {
    ///     let launch = launch.clone();
    ///     async move { Ok(harness::Response::new(200, launch.run().await?.stdout())) }
    /// });
    /// s.command("curl").args(["-d", ""]).arg(service.url() + "/launch").run().await?;
    /// service.shut_down().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn shut_down(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (Self { server, listener, .. }, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let what = "the service to shut down";
            server.scenario().bounded(what, caller, listener.shut_down()).await?.at(caller)?;
            server.step(Topic::Outage, "shut down");
            Ok(())
        })
    }

    /// Listens on its port again after a [`stop`](Self::stop), with the same rules and journal.
    ///
    /// It is an error if the service is running.
    #[track_caller]
    pub fn start(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (Self { server, listener, .. }, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            listener.start().await.at(caller)?;
            server.step(Topic::Recovery, "start");
            Ok(())
        })
    }

    /// The MCP server at `path`, such as `/mcp`, which takes every request for that path.
    #[cfg(feature = "mcp")]
    #[track_caller]
    pub fn mcp(&self, path: &str) -> Mcp {
        Mcp::new(&self.server, path)
    }

    /// Expects JSON-RPC 2.0 calls of `method`, posted to `path` singly or in batches. Unless told
    /// otherwise, the result is `null`.
    ///
    /// An id comes back exactly as it was sent, and a notification gets a 204. `params` may be any value,
    /// though the specification allows only objects and arrays. A call that no rule serves gets error -32601.
    ///
    /// A body with no call in it goes to a plain rule, if one matches. Anything else that is posted to `path`
    /// gets error -32700 or -32600, and fails the test (`malformed-request`). One bad member does not cost its
    /// batch the other replies.
    #[track_caller]
    pub fn on_rpc(&self, path: &str, method: &str) -> Route<RpcResult> {
        let default = RpcResult::ok(serde_json::Value::Null);
        Route::declare(&self.server, Target::Rpc(method.into()), path, Answer::Rpc, default)
    }

    /// Refuses request bodies of more than `bytes`, in place of 16 MiB.
    ///
    /// The limit applies to the decoded size too. A request that declares a greater length is refused at once.
    pub fn body_limit(&self, bytes: usize) -> Self {
        self.server.body_limit.store(bytes, SeqCst);
        self.clone()
    }

    /// Sorts the requests in the stable evidence, for clients that race each other.
    pub fn unordered(&self) -> Self {
        self.server.engine.unordered.store(true, SeqCst);
        self.clone()
    }

    /// Every request so far, across routes and tools, in order of arrival. Refused requests are included.
    ///
    /// A request is there before its work begins, and its outcome is there before the client can see it. It is
    /// an error if the journal is full and has missed some; [`Route::runs`] still counts.
    #[track_caller]
    pub fn requests(&self) -> Result<Vec<Request>, Error> {
        let caller = caller();
        self.server.journal.requests(None).at(caller)
    }

    /// The same as [`requests`](Self::requests), under the name that stubs and workers use. If the
    /// journal is full, asking fails the test.
    #[track_caller]
    pub fn calls(&self) -> Vec<Request> {
        self.requests().map_err(|full| self.server.scenario().fail(full)).unwrap_or_default()
    }

    /// Waits until at least `count` requests have come, and returns the requests so far.
    #[track_caller]
    pub fn wait_for_calls(
        &self,
        count: usize,
    ) -> impl Future<Output = Result<Vec<Request>, Error>> + Send + use<> {
        let (server, caller) = (self.server.clone(), caller());
        runtime::boxed(async move {
            server.engine.wait_for_calls(server.scenario(), count, caller).await?;
            server.journal.requests(None).at(caller)
        })
    }

    /// Waits for a request with this method and path, written as for [`on`](Self::on), and returns it.
    ///
    /// One that has come already counts. Waiting for the same again waits for the next.
    #[track_caller]
    pub fn wait_for_call(
        &self,
        method: &str,
        path: &str,
    ) -> impl Future<Output = Result<Request, Error>> + Send + use<> {
        let (server, caller) = (self.server.clone(), caller());
        let method = method.to_ascii_uppercase();
        let (path, mistake) = PathPattern::for_method(&method, path);
        runtime::boxed(async move {
            mistake.map_or(Ok(()), |mistake| Err(Error::unproven(mistake).at(caller)))?;
            let what = format!("the request `{method} {}`", path.text);
            let fits = |RequestEntry { request, .. }: &RequestEntry| {
                ["*", request.method()].contains(&&*method)
                    && path.captures(request.path()).is_some()
            };
            let journal = &server.journal.requests;
            Ok(journal.wait_for(server.scenario(), (&what, &what), &fits, caller).await?.request)
        })
    }

    /// Waits for a request that is `wanted`, and returns the first. One that has come already counts.
    ///
    /// A request is checked again as it progresses, so this can wait for its answer too.
    #[track_caller]
    pub fn wait_for_request<F: FnMut(&Request) -> bool + Send>(
        &self,
        label: &str,
        mut wanted: F,
    ) -> impl Future<Output = Result<Request, Error>> + Send + use<F> {
        let (service, what) = (self.clone(), format!("the request `{label}`"));
        let caller = caller();
        async move { service.search(&what, &mut wanted, caller).await }
    }

    fn search<'a>(
        &'a self,
        what: &'a str,
        wanted: &'a mut (dyn FnMut(&Request) -> bool + Send),
        caller: Caller,
    ) -> BoxFuture<'a, Result<Request, Error>> {
        let server = &self.server;
        Box::pin(async move {
            // Each request is checked until it has had its answer, and then no more.
            let (journal, mut seen, mut open) = (&server.journal.requests, 0, Vec::new());
            let search = async {
                loop {
                    let (changed, whole) = (journal.calls.changed(), journal.ensure_whole());
                    for (position, entry) in journal.calls.lock().kept.since(seen) {
                        seen = position + 1;
                        open.push(entry.request.clone());
                    }
                    for request in std::mem::take(&mut open) {
                        if !request.is_over() {
                            open.push(request.clone());
                        }
                        if wanted(&request) {
                            return Ok(request);
                        }
                    }
                    whole.at(caller)?;
                    changed.await;
                }
            };
            let waited = server.scenario().bounded(what, caller, search).await;
            waited.map_err(|timeout| timeout.note("last seen", journal.recent().join("\n")))?
        })
    }

    /// Hands the report to the test to judge, once what clients have sent is taken in and the handlers that are running have ended.
    ///
    /// The service goes on serving, and whatever goes wrong from then on fails the test.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        self.slot.clone().finish()
    }
}

debug!(Service, |it| [("url", it.url())]);
