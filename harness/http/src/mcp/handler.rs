//! What the handler of an MCP call can say to its client before it answers.

use harness_base::{Caller, Error, Result, caller};
use harness_core::scenario::Scenario;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::client::{Client, LEVELS, Said};
use crate::request::Request;

/// For the handler of a call to an [`Mcp`](crate::Mcp) server. On any other request, these fail the test.
///
/// Over HTTP, the reply to a call whose handler uses them comes in an event stream.
impl Request {
    /// Tells the client how far the work has got, if its call has asked for progress.
    #[track_caller]
    pub fn send_progress(&self, done: f64, total: Option<f64>) {
        let Some(client) = self.client(caller()).filter(|it| !it.progress_token.is_null()) else {
            return;
        };
        let mut params = json!({ "progressToken": client.progress_token, "progress": done });
        total.inspect(|total| params["total"] = json!(total));
        self.notify("notifications/progress", params);
    }

    /// Sends a log message, if the client wants those of this `level`, such as `"info"` or `"error"`.
    #[track_caller]
    pub fn send_log(&self, level: &str, data: impl Into<Value>) {
        let Some(client) = self.client(caller()) else { return };
        match LEVELS.iter().position(|known| *known == level) {
            Some(index) if index < client.level => {}
            Some(_) => {
                self.notify("notifications/message", json!({ "level": level, "data": data.into() }))
            }
            None => {
                let why =
                    format!("{level:?} is no level of logging; those are {}", LEVELS.join(", "));
                client.scenario.fail(Error::unproven(why).at(caller()));
            }
        }
    }

    /// Sends any notification, such as `notifications/tools/list_changed`. Null `params` are left out.
    #[track_caller]
    pub fn notify(&self, method: &str, params: impl Into<Value>) {
        if let Some(client) = self.client(caller()) {
            client
                .say(Said { method: method.into(), params: params.into(), asker: None }, caller());
        }
    }

    /// Makes a request of the client, such as `elicitation/create` or `sampling/createMessage`, and gives
    /// its result. It is an error if the client answers with one, or not within 30 seconds.
    ///
    /// A client of 2026-07-28 is told that input is required, and makes its call again. The handler just goes
    /// on, and that counts as one call.
    #[track_caller]
    pub fn ask<V: Into<Value>>(
        &self,
        method: &str,
        params: V,
    ) -> impl Future<Output = Result<Value, Error>> + Send + use<V> {
        let (caller, method, (asker, answer)) = (caller(), method.to_owned(), oneshot::channel());
        let said = Said { method: method.clone(), params: params.into(), asker: Some(asker) };
        self.client(caller)
            .into_iter()
            .zip([said])
            .for_each(|(client, said)| client.say(said, caller));
        let client = self.client.clone();
        async move {
            let client = client.ok_or_else(|| no_client(caller))?;
            let answered = async {
                tokio::select! {
                    biased;
                    answer = answer => answer.ok(),
                    () = client.gone.pass() => None,
                }
            };
            let what = format!("the client to answer `{method}`");
            let why = match client.scenario.bounded(&what, caller, answered).await? {
                Some(Ok(result)) => return Ok(result),
                Some(Err(error)) => {
                    format!("the client answered `{method}` with the error {error}")
                }
                None => format!("the client never answered `{method}`"),
            };
            Err(Error::violated(why).at(caller))
        }
    }

    fn client(&self, caller: Caller) -> Option<&Client> {
        if self.client.is_none() {
            Scenario::current().inspect(|scenario| scenario.fail(no_client(caller)));
        }
        self.client.as_deref()
    }
}

fn no_client(caller: Caller) -> Error {
    Error::unproven("only the handler of an MCP call can send to its client").at(caller)
}
