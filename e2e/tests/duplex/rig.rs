//! A reference host with one route, on a duplex worker or on a worker that a test scripts.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use fixtures::duplex::{
    Channel, CloseReply, Config, EndReason, Ending, ExitCause, Host, OpenRequest, Outcome,
};
use harness::{Directive, Frame, Result, Scenario, Value, Worker, json};

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The directive that the conformance cases call "A", with these chunks.
pub fn a(chunks: &[&str]) -> Directive {
    chunks.iter().fold(Directive::new().worker_session_id("ws-A"), |all, chunk| all.data(*chunk))
}

pub fn data(worker_id: &str, chunk: &str) -> Frame {
    Frame::notification(
        "duplexChannel.data",
        json!({ "workerSessionId": worker_id, "chunk": chunk }),
    )
}

pub fn exit(worker_id: impl Into<Value>, code: impl Into<Value>) -> Frame {
    let params = json!({ "workerSessionId": worker_id.into(), "exitCode": code.into() });
    Frame::notification("duplexChannel.exit", params)
}

/// The reply that binds a route to `ws-1`.
pub fn bind() -> Frame {
    Frame::reply(json!({ "workerSessionId": "ws-1" }))
}

/// A worker with the rules of `script`, which is well behaved wherever those do not apply.
pub fn scripted(s: &Scenario, script: impl FnOnce(&Worker)) -> Worker {
    s.redact_field("hostRouteId");
    s.redact_field("paperclipInvocation");
    let worker = s.worker();
    script(&worker);
    worker.on("initialize").optional().reply(json!({ "ok": true }));
    worker.on("duplexChannelOpen").optional().send([bind()]);
    worker.on("duplexChannelWrite").optional();
    worker
        .on("duplexChannelClose")
        .optional()
        .handle(|call| async move { Ok(call.reply(call.params().clone()).await?) });
    worker.on("shutdown").optional().reply(json!({})).exit(0);
    worker
}

pub fn config(worker: &Worker, tune: impl FnOnce(&mut Config)) -> Config {
    let mut config = Config::new(worker.path());
    // Under load, a healthy worker can take longer to end than the defaults allow.
    let timeouts = &mut config.timeouts;
    (timeouts.exit_grace, timeouts.kill_grace, timeouts.drain) =
        (ms(15_000), ms(15_000), ms(15_000));
    tune(&mut config);
    config
}

pub struct Rig {
    s: Scenario,
    pub worker: Worker,
    pub host: Host,
    pub channel: Channel,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Rig {
    /// Opens a route on a duplex worker.
    pub async fn open(
        s: &Scenario,
        directive: Directive,
        tune: impl FnOnce(&mut Config),
    ) -> Result<Self> {
        let rig = Self::begin(s, s.duplex_worker()?.worker(), directive, tune).await?;
        rig.channel.wait_open().await?;
        Ok(rig)
    }

    /// Opens a route on a worker that answers the open request with these frames, in one write.
    pub async fn answered(
        s: &Scenario,
        frames: impl IntoIterator<Item = Frame>,
        tune: impl FnOnce(&mut Config),
    ) -> Result<Self> {
        let worker = scripted(s, |worker| drop(worker.on("duplexChannelOpen").send(frames)));
        Self::begin(s, &worker, Directive::new(), tune).await
    }

    /// Sends the open request, and does not wait for the reply.
    pub async fn begin(
        s: &Scenario,
        worker: &Worker,
        directive: Directive,
        tune: impl FnOnce(&mut Config),
    ) -> Result<Self> {
        let host = Host::start(config(worker, tune)).await?;
        let channel = host.begin_open(&OpenRequest::new(directive))?;
        Ok(Self { s: s.clone(), worker: worker.clone(), host, channel, heard: Arc::default() })
    }

    /// Attaches a listener that keeps each chunk, and then panics if it was `boom`.
    pub fn listen(&self) {
        let heard = self.heard.clone();
        self.channel.on_data(move |chunk| {
            heard.lock().unwrap().push(chunk.into());
            assert_ne!(chunk, "boom", "the listener panics on purpose");
        });
    }

    pub fn heard(&self) -> Vec<String> {
        self.heard.lock().unwrap().clone()
    }

    /// Proves that the route is open, and that the host has dealt with all that was sent before.
    pub async fn round_trip(&self) -> Result {
        self.channel.write("");
        let route = self.channel.wait_until(|route| route.pending_requests == 0).await?;
        assert_eq!((route.end_reason, route.failed_requests), (None, 0));
        Ok(())
    }

    /// The route ends of itself for `reason`, and the worker is none the worse for it.
    pub async fn ends(&self, reason: EndReason) -> Result {
        assert_eq!(self.channel.wait().await?, Outcome::Ended(reason.clone()));
        self.conclude(reason).await
    }

    /// The route has not ended, and closes in good order.
    pub async fn closes(&self) -> Result {
        self.channel.close().await;
        self.conclude(EndReason::Closed).await
    }

    /// The worker reports this exit code after exactly these chunks, and the route closes.
    pub async fn exits(&self, code: i64, chunks: &[&str]) -> Result {
        self.listen();
        assert_eq!(self.channel.wait().await?, Outcome::Exited(Some(code)));
        assert_eq!(self.heard(), chunks);
        self.closes().await
    }

    async fn conclude(&self, reason: EndReason) -> Result {
        assert_eq!(self.channel.wait_end().await?, Ending { reason, close: CloseReply::Confirmed });
        let exit = self.host.stop().await?;
        assert_eq!((exit.cause, exit.code), (ExitCause::Stopped, Some(0)));
        self.record();
        Ok(())
    }

    /// Puts the host's side of the story in the evidence.
    pub fn record(&self) {
        let route = self.channel.snapshot();
        let show = |it: Option<&dyn std::fmt::Debug>| it.map(|it| format!("{it:?}"));
        let story = json!({
            "outcome": show(route.outcome.as_ref().map(|it| it as _)),
            "end_reason": show(route.end_reason.as_ref().map(|it| it as _)),
            "close": show(route.close_reply.as_ref().map(|it| it as _)),
            "accepted_frames": route.accepted_frames,
            "protocol_errors": route.protocol_errors,
        });
        self.s.record("route", story);
    }
}

/// The host's clock, which moves only when it is told to. No load can then fire a timer early.
pub struct Clock {
    _thaw: mpsc::Sender<()>,
}

impl Clock {
    pub fn freeze() -> Self {
        tokio::time::pause();
        // While a blocking task runs, tokio does not skip ahead to its next timer.
        let (_thaw, frozen) = mpsc::channel();
        tokio::task::spawn_blocking(move || frozen.recv());
        Self { _thaw }
    }

    /// Moves to one millisecond before a timer of length `limit` is due.
    pub async fn approach(&self, limit: Duration) {
        self.advance(limit - ms(1)).await;
    }

    /// Moves past the timer that was approached. Tokio rounds a deadline up to a millisecond.
    pub async fn pass(&self) {
        self.advance(ms(2)).await;
    }

    async fn advance(&self, time: Duration) {
        // A timer starts when its task first runs, and acts when it next does.
        tokio::task::yield_now().await;
        tokio::time::advance(time).await;
        tokio::task::yield_now().await;
    }
}
