//! Bearer tokens, and the other credentials that a request may carry.

use hyper::header::AUTHORIZATION;
use hyper::http::request::Parts;

use crate::scenarios::Scenario;
use crate::secret;

/// A shorter token that only a client names could be any word, and would garble the evidence.
const SHORTEST_PRESENTED: usize = 8;
const MAX_PRESENTED: usize = 100;

/// Conceals the token that a request presents, since a wrong one may be right somewhere else.
pub(super) fn conceal_presented(scenario: &Scenario, head: &Parts) {
    if let Some(token) = bearer(head)
        && token.len() >= SHORTEST_PRESENTED
        && secret::known().len() < MAX_PRESENTED
    {
        scenario.conceal(token);
    }
}

/// The bearer token that a request presents.
pub(super) fn bearer(head: &Parts) -> Option<&str> {
    let (scheme, token) = head.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_start())
}

/// Why no client could present `token`, if that is so.
pub(super) fn unusable(token: &str) -> Option<String> {
    (token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()))
        .then(|| "a bearer token is one or more visible ASCII characters, with no space".into())
}

/// A header's value as it may be shown. `name` is in lower case.
pub(super) fn header(name: &str, value: &str) -> String {
    let telltales = ["authorization", "cookie", "token", "secret", "api-key", "apikey", "password"];
    if telltales.iter().any(|word| name.contains(word)) { "[hidden]".into() } else { value.into() }
}
