//! Bearer tokens, and the other credentials that a request may carry.

use std::sync::Mutex;

use harness_base::{VecSet, lock, secret};
use harness_core::scenario::Scenario;
use hyper::http::request::Parts;

use super::request::Request;

/// A shorter password could be any word, and hiding it everywhere would garble the report.
pub(super) const SHORTEST: usize = 8;

/// The headers that `api_key` has named, in lower case.
#[derive(Default)]
struct KeyHeaders(Mutex<VecSet<String>>);

/// Has even a wrong key in this header hidden.
pub(super) fn declare_header(scenario: &Scenario, name: &str) {
    lock(&scenario.extension::<KeyHeaders>().0).insert(name.to_ascii_lowercase());
}

/// Hides a credential that a rule asks for.
pub(super) fn conceal(scenario: &Scenario, token: &str) {
    secret::guard(token);
    scenario.await_warden();
}

/// Hides the value that a rule wants of a header, if that header is a credential.
pub(super) fn hide_wanted(scenario: &Scenario, name: &str, value: &str) {
    secret::notice(name, value.as_bytes());
    scenario.await_warden();
}

/// Hides the credentials that a request presents, since a wrong one may be right somewhere else.
pub(super) fn conceal_presented(scenario: &Scenario, head: &Parts) {
    secret::notice("", head.uri.to_string().as_bytes());
    let declared = lock(&scenario.extension::<KeyHeaders>().0).clone();
    for (name, value) in &head.headers {
        let name = if declared.contains(name.as_str()) { "api-key" } else { name.as_str() };
        secret::notice(name, value.as_bytes());
    }
}

/// The same for its body, before a report decodes a form and so blurs where its values end.
pub(super) fn conceal_body(request: &Request) {
    match request.header("content-type").is_some_and(|kind| kind.contains("urlencoded")) {
        true => secret::notice("", &request.body),
        false => secret::notice_text(&request.body),
    }
}

/// Why no client could present `token`, which is `what`, if that is so.
pub(super) fn unusable(what: &str, token: &str) -> Option<String> {
    (token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()))
        .then(|| format!("{what} is one or more visible ASCII characters, with no space"))
}

/// A header's value as it may be shown.
pub(super) fn header(name: &str, value: &str) -> String {
    secret::hide_under(name, value).into()
}
