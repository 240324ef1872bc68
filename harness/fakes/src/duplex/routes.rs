//! The duplex worker's answer to each line, and the routes that it remembers.

use std::sync::Mutex;
use std::time::Duration;

use harness_base::{Result, VecMap, lock};
use serde_json::{Value, json};

use super::directive::RouteScript;
use super::{CloseMode, OpenMode};
use crate::worker::{Frame, WorkerCall};

const OPEN: &str = "duplexChannelOpen";
const WRITE: &str = "duplexChannelWrite";
const STOP: &str = "duplexChannelStop";
const CLOSE: &str = "duplexChannelClose";
const DATA: &str = "duplexChannel.data";
pub(super) const METHODS: [&str; 6] = ["initialize", OPEN, WRITE, STOP, CLOSE, "shutdown"];

/// The baseline host gives other results when one read holds the open reply and the frames.
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone)]
struct OpenRoute {
    id: Value,
    worker_id: Value,
    mode: OpenMode,
    close_mode: CloseMode,
    echo: bool,
}

/// The routes of each launch, oldest first.
#[derive(Default)]
pub(super) struct Routes(Mutex<VecMap<usize, Vec<OpenRoute>>>);

impl Routes {
    pub(super) async fn serve(&self, call: &WorkerCall) -> Result {
        if call.message().is_null() && call.text().trim() != "null" {
            call.stderr("the duplex worker read a line that is not JSON\n").await?;
            call.exit(1);
            return Ok(());
        }
        match call.message()["method"].as_str() {
            Some("initialize") => {
                let methods = [OPEN, WRITE, STOP, CLOSE];
                call.reply(json!({ "ok": true, "supportedMethods": methods })).await?;
            }
            Some(OPEN) => self.open(call).await?,
            Some(WRITE) => self.write(call).await?,
            Some(STOP) => call.reply(Value::Null).await?,
            Some(CLOSE) => self.close(call).await?,
            Some("shutdown") => {
                call.reply(json!({})).await?;
                call.exit(0);
            }
            _ => call.error(-32601, "Method not found").await?,
        }
        Ok(())
    }

    async fn open(&self, call: &WorkerCall) -> Result {
        let RouteScript { mode, close_mode, worker_id, echo, batch, data, exit } =
            RouteScript::read(&call.params()["providerLeaseId"]);
        let reply = Frame::reply(json!({ "workerSessionId": worker_id }));
        let id = call.params()["hostRouteId"].clone();
        let route = OpenRoute { id, worker_id, mode, close_mode, echo };
        self.of(call, |routes| match routes.iter_mut().find(|known| known.id == route.id) {
            Some(known) => *known = route,
            None => routes.push(route),
        });

        let mut frames = Vec::new();
        for params in data {
            frames.push(Frame::notification(DATA, params));
        }
        if let Some(params) = exit {
            frames.push(Frame::notification("duplexChannel.exit", params));
        }
        match mode {
            OpenMode::NoOpenReply => {}
            OpenMode::MalformedOpen => call.reply(json!({})).await?,
            _ if batch => {
                frames.insert(0, reply);
                call.send(frames).await?;
            }
            _ => {
                for _ in 0..if mode == OpenMode::DuplicateOpenReply { 2 } else { 1 } {
                    call.send(vec![reply.clone()]).await?;
                }
                if !frames.is_empty() {
                    call.pause(PAUSE);
                    call.send(frames).await?;
                }
            }
        }
        Ok(())
    }

    async fn write(&self, call: &WorkerCall) -> Result {
        let (worker_id, data) = (&call.params()["workerSessionId"], &call.params()["data"]);
        match self.of(call, |all| all.iter().find(|route| route.worker_id == *worker_id).cloned()) {
            Some(OpenRoute { mode: OpenMode::NoWriteReply, .. }) => return Ok(()),
            Some(OpenRoute { echo: true, .. }) => {
                let chunk = data
                    .as_str()
                    .map_or_else(|| format!("echo:{data}"), |data| format!("echo:{data}"));
                call.notify(DATA, json!({ "workerSessionId": worker_id, "chunk": chunk })).await?;
            }
            _ => {}
        }
        Ok(call.reply(Value::Null).await?)
    }

    async fn close(&self, call: &WorkerCall) -> Result {
        let id = &call.params()["hostRouteId"];
        let route = self.of(call, |all| all.extract_if(.., |route| route.id == *id).next());
        match route.map(|route| route.close_mode).unwrap_or_default() {
            CloseMode::Ack => call.reply(json!({ "hostRouteId": id })).await?,
            CloseMode::BadAck => call.reply(json!({ "hostRouteId": "mismatched-route" })).await?,
            CloseMode::NoAck => {}
        }
        Ok(())
    }

    fn of<T>(&self, call: &WorkerCall, work: impl FnOnce(&mut Vec<OpenRoute>) -> T) -> T {
        work(lock(&self.0).or_default(call.launch()))
    }
}
