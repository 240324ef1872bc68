//! Waiting for a file to hold one whole JSON value.

use std::path::Path;

use harness_base::{At, BoxFuture, Error, Result, caller, text};
use serde_json::Value;

use super::{cannot, read_bytes};
use crate::scenario::eventually::Attempt;
use crate::scenario::{Scenario, rest};

impl Scenario {
    #[track_caller]
    pub fn wait_for_json(&self, path: &Path) -> BoxFuture<'static, Result<Value, Error>> {
        let (scenario, label, caller) =
            (self.clone(), format!("JSON in {}", path.display()), caller());
        let path = self.dir().join(path);
        Box::pin(async move {
            let mut last_seen = String::new();
            let repeat = async {
                let value = until_json(&scenario, &path, &mut last_seen).await?;
                if !value.is_number() {
                    return Ok(value);
                }
                // The start of a number is a number too.
                rest::after_brief_work(|| scenario.possible_writers(&path)).await;
                until_json(&scenario, &path, &mut last_seen).await
            };
            let waited = scenario.bounded(&label, caller, repeat).await;
            waited.map_err(|timeout| timeout.note("last seen", &last_seen))?.at(caller)
        })
    }
}

async fn until_json(
    scenario: &Scenario,
    path: &Path,
    last_seen: &mut String,
) -> Result<Value, Error> {
    let mut outcome = None;
    let mut is_done = || {
        match read_json(path) {
            Ok(Attempt::NotYet(seen)) => *last_seen = seen,
            Ok(Attempt::Done(value)) => outcome = Some(Ok(value)),
            Err(failure) => outcome = Some(Err(failure)),
        }
        outcome.is_some()
    };
    scenario.until_file(path, &mut is_done).await;
    outcome.expect("the wait ends only with an outcome")
}

fn read_json(path: &Path) -> Result<Attempt<Value>, Error> {
    let bytes = match read_bytes(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            return Ok(Attempt::not_yet("no such file"));
        }
        read => read.map_err(|error| cannot("read", path, error))?,
    };
    // No JSON begins so, and waiting would not help.
    if let [0xff, 0xfe, ..]
    | [0xfe, 0xff, ..]
    | [1..=127, 0, 1..=127, 0, ..]
    | [0, 1..=127, 0, 1..=127, ..] = bytes[..]
    {
        return Err(cannot("read", path, "it begins as UTF-16 does, and JSON must be UTF-8"));
    }
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    Ok(serde_json::from_slice(json).map_or_else(
        |error| {
            let start = String::from_utf8_lossy(&json[..json.len().min(400)]);
            Attempt::not_yet(format!("{error}, in {:?}", text::excerpt(&start, 100)))
        },
        Attempt::Done,
    ))
}
