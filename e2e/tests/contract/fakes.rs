//! The three fakes behind one interface, each with a real caller.

use std::future::Future;
use std::sync::Arc;

use harness::{
    Error, Evidence, FaultPlan, Process, Protocol, Report, Response, Result, Route, Scenario,
    Service, Stub, StubRule, Worker, WorkerRule,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Stub,
    Worker,
    Service,
}

#[derive(Clone)]
pub struct Fake {
    s: Scenario,
    inner: Any<Stub, Worker, Service>,
}

#[derive(Clone)]
pub struct Rule(Any<StubRule, WorkerRule, Route>);

/// A call that has been made, and may not have been answered.
pub struct Pending(Any<Process, Process, TcpStream>);

#[derive(Clone)]
enum Any<A, B, C> {
    Stub(A),
    Worker(B),
    Service(C),
}

/// The same expression for each kind, so the three must spell it alike.
macro_rules! each {
    ($any:expr, $it:ident => $body:expr) => {
        match $any {
            Any::Stub($it) => $body,
            Any::Worker($it) => $body,
            Any::Service($it) => $body,
        }
    };
}

macro_rules! setters {
    ($($method:ident($($name:ident: $kind:ty),*);)*) => {$(
        #[track_caller]
        pub fn $method(&self, $($name: $kind),*) -> Self {
            each!(&self.0, rule => drop(rule.$method($($name),*)));
            self.clone()
        }
    )*};
}

impl Fake {
    pub async fn new(s: &Scenario, kind: Kind) -> Result<Self> {
        let inner = match kind {
            Kind::Stub => Any::Stub(s.stub("fake")?),
            Kind::Worker => Any::Worker(s.worker().name("fake").protocol(Protocol::Text)),
            Kind::Service => Any::Service(s.service().await?),
        };
        Ok(Self { s: s.clone(), inner })
    }

    /// Has its callers use another scenario, with that one's limit for waits.
    pub fn called_through(self, s: &Scenario) -> Self {
        Self { s: s.clone(), ..self }
    }

    /// The reason code for a call that no rule serves.
    pub fn unexpected(&self) -> &'static str {
        if let Any::Service(_) = self.inner { "unexpected-request" } else { "unexpected-call" }
    }

    #[track_caller]
    pub fn on(&self, word: &str) -> Rule {
        Rule(match &self.inner {
            Any::Stub(stub) => Any::Stub(stub.on([word])),
            Any::Worker(worker) => Any::Worker(worker.on(word)),
            Any::Service(service) => Any::Service(service.on("GET", &format!("/{word}"))),
        })
    }

    #[track_caller]
    pub fn on_any(&self) -> Rule {
        Rule(match &self.inner {
            Any::Stub(stub) => Any::Stub(stub.on_any()),
            Any::Worker(worker) => Any::Worker(worker.on_any()),
            Any::Service(service) => Any::Service(service.on_any()),
        })
    }

    /// Adds a rule for the words that `fits` accepts.
    #[track_caller]
    pub fn on_match(&self, fits: fn(&str) -> bool) -> Rule {
        Rule(match &self.inner {
            Any::Stub(stub) => Any::Stub(stub.on_match("some", move |it| fits(&it.args()[0]))),
            Any::Worker(worker) => {
                Any::Worker(worker.on_match(move |it| it.as_str().is_some_and(fits)))
            }
            Any::Service(service) => {
                Any::Service(service.on_match("some", move |it| fits(&it.path()[1..])))
            }
        })
    }

    pub fn unordered(&self) {
        each!(&self.inner, fake => drop(fake.unordered()));
    }

    /// Returns how many calls there have been by then.
    pub async fn wait_for_calls(&self, count: usize) -> Result<usize, Error> {
        each!(&self.inner, fake => Ok(fake.wait_for_calls(count).await?.len()))
    }

    /// Returns the word of the call that the wait gave.
    pub async fn wait_for_call(&self, word: &str) -> Result<String, Error> {
        Ok(match &self.inner {
            Any::Stub(stub) => stub.wait_for_call([word]).await?.args().concat(),
            Any::Worker(worker) => worker.wait_for_call(word).await?.text().into(),
            Any::Service(service) => {
                service.wait_for_call("GET", &format!("/{word}")).await?.path()[1..].into()
            }
        })
    }

    pub async fn finish(&self) -> Report {
        each!(&self.inner, fake => fake.finish().await)
    }

    /// Makes a call, and returns all that the caller is sent.
    pub async fn call(&self, word: &str) -> Result<String> {
        self.begin(word).await?.rest_after_input().await
    }

    pub async fn calls_of(&self, word: &str, count: usize) -> Result<Vec<String>> {
        let mut replies = Vec::new();
        for _ in 0..count {
            replies.push(self.call(word).await?);
        }
        Ok(replies)
    }

    pub async fn begin(&self, word: &str) -> Result<Pending> {
        Ok(Pending(match &self.inner {
            Any::Stub(_) => Any::Stub(self.s.command("fake").arg(word).start().await?),
            Any::Worker(_) => {
                let process = self.s.command("fake").start().await?;
                process.write_stdin(format!("{word}\n")).await?;
                Any::Worker(process)
            }
            Any::Service(service) => {
                let mut stream = TcpStream::connect(service.port().addr()).await?;
                let request = format!("GET /{word} HTTP/1.1\r\nconnection: close\r\n\r\n");
                stream.write_all(request.as_bytes()).await?;
                Any::Service(stream)
            }
        }))
    }

    /// Makes more calls of `bulk` than the journal holds, and returns how many. It adds their rule.
    pub async fn flood(&self) -> Result<(Rule, usize)> {
        let rule = self.on("bulk").answer("ok");
        let count = match (&self.inner, &rule.0) {
            (_, Any::Stub(rule)) => {
                rule.read_stdin();
                let call = self.s.command("fake").arg("bulk").stdin(vec![b'x'; 1 << 20]);
                for _ in 0..130 {
                    call.clone().run().await?;
                }
                130
            }
            (Any::Worker(_), _) => {
                self.s.command("fake").stdin("bulk\n".repeat(10_001)).run().await?;
                10_001
            }
            _ => self.calls_of("bulk", 10_001).await?.len(),
        };
        Ok((rule, count))
    }

    /// Makes a call that carries `bytes`, which have no line feed. It adds a rule for that.
    pub async fn deliver(&self, bytes: &[u8]) -> Result {
        let command = self.s.command("fake").stdin(bytes);
        match (&self.inner, self.on_any().optional().0) {
            (_, Any::Stub(rule)) => {
                rule.read_stdin();
                command.run().await?;
            }
            (Any::Service(service), _) => {
                let client = reqwest::Client::builder().no_proxy().build()?;
                client.post(service.url()).body(bytes.to_vec()).send().await?.error_for_status()?;
            }
            _ => drop(command.run().await?),
        }
        Ok(())
    }

    /// What the stable evidence shows of each such call.
    pub fn delivered(&self, evidence: &Evidence) -> Vec<String> {
        self.each_listed(evidence, ["/stdin", "/transcript/0/received", "/body"])
    }

    /// Asks for all the calls so far.
    pub fn history(&self) -> usize {
        each!(&self.inner, fake => fake.calls().len())
    }

    /// The calls that the stable evidence lists, in its order.
    pub fn listed(&self, evidence: &Evidence) -> Vec<String> {
        let calls = self.each_listed(evidence, ["/command", "/transcript/0/received", "/request"]);
        calls.iter().filter_map(|call| call.rsplit([' ', '/']).next()).map(String::from).collect()
    }

    fn each_listed(&self, evidence: &Evidence, [stub, worker, service]: [&str; 3]) -> Vec<String> {
        let (list, field) = match self.inner {
            Any::Stub(_) => ("calls", stub),
            Any::Worker(_) => ("launches", worker),
            Any::Service(_) => ("requests", service),
        };
        let calls = evidence.stable()["fixtures"][0][list].as_array().into_iter().flatten();
        calls.filter_map(|call| call.pointer(field)?.as_str()).map(String::from).collect()
    }
}

impl Pending {
    /// Waits for the reply.
    pub async fn reply(self) -> Result<String> {
        if let Any::Worker(process) = &self.0 {
            process.wait_for_line("").await?;
            process.close_stdin();
        }
        self.rest().await
    }

    /// Leaves without the reply.
    pub async fn abandon(self) -> Result {
        if let Any::Stub(process) | Any::Worker(process) = self.0 {
            let _ = process.stop().await?.status();
        }
        Ok(())
    }

    /// Ends its input, and returns all that the caller is sent.
    pub async fn rest_after_input(self) -> Result<String> {
        if let Any::Stub(process) | Any::Worker(process) = &self.0 {
            process.close_stdin();
        }
        self.rest().await
    }

    async fn rest(self) -> Result<String> {
        match self.0 {
            Any::Stub(process) | Any::Worker(process) => {
                let output = process.wait().await?;
                // A fault decides how it ends, and the cases compare what it said.
                let _ = output.status();
                Ok([output.stdout(), output.stderr()].concat().trim_end_matches('\n').into())
            }
            Any::Service(mut stream) => {
                let mut bytes = Vec::new();
                // A reset is one way to get nothing.
                let _ = stream.read_to_end(&mut bytes).await;
                let text = String::from_utf8_lossy(&bytes);
                Ok(text.split_once("\r\n\r\n").map_or(&*text, |(_, body)| body).into())
            }
        }
    }
}

impl Rule {
    setters! {
        then();
        times(calls: usize);
        repeat(calls: usize);
        optional();
        unlisted();
        name(name: &str);
        fault(plan: impl Into<FaultPlan>);
    }

    pub fn runs(&self) -> usize {
        each!(&self.0, rule => rule.runs())
    }

    pub async fn wait_for_runs(&self, runs: usize) -> Result<(), Error> {
        each!(&self.0, rule => rule.wait_for_runs(runs).await)
    }

    pub fn answer(&self, text: &str) -> Self {
        match &self.0 {
            Any::Stub(rule) => drop(rule.stdout(text)),
            Any::Worker(rule) => drop(rule.reply(text)),
            Any::Service(route) => drop(route.reply(200, text)),
        }
        self.clone()
    }

    /// Answers with the text that `handler` returns.
    pub fn handle<F>(&self, handler: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<&'static str>> + Send + 'static,
    {
        let handler = Arc::new(handler);
        match &self.0 {
            Any::Stub(rule) => drop(rule.handle(move |process| {
                let text = handler();
                async move { Ok(process.write_stdout(text.await?).await?) }
            })),
            Any::Worker(rule) => drop(rule.handle(move |call| {
                let text = handler();
                async move { Ok(call.reply(text.await?).await?) }
            })),
            Any::Service(route) => drop(route.handle(move |_| {
                let text = handler();
                async move { Ok(Response::new(200, text.await?)) }
            })),
        }
        self.clone()
    }
}
