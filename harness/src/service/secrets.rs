//! Keeps credentials out of whatever the service says.

use std::sync::Mutex;

use hyper::header::AUTHORIZATION;
use hyper::http::request::Parts;

use crate::runtime::lock;
use crate::scenarios::Scenario;

/// A shorter token that only a client names could be any word, and would garble the evidence.
const SHORTEST_PRESENTED: usize = 8;
const MAX_PRESENTED: usize = 100;

/// Longest first, so that one which begins with another is hidden whole.
static TOKENS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Has `token` read `[token]` from now on.
pub(super) fn conceal(scenario: &Scenario, token: &str) {
    let mut tokens = lock(&TOKENS);
    if !token.is_empty() && !tokens.iter().any(|known| known == token) {
        let place = tokens.partition_point(|known| known.len() > token.len());
        tokens.insert(place, token.into());
        scenario.placeholders().text(token, "token");
    }
}

/// Conceals the token that a request presents, since a wrong one may be right somewhere else.
pub(super) fn conceal_presented(scenario: &Scenario, head: &Parts) {
    if let Some(token) = bearer(head)
        && token.len() >= SHORTEST_PRESENTED
        && lock(&TOKENS).len() < MAX_PRESENTED
    {
        conceal(scenario, token);
    }
}

/// `text` without any token. Apply it before cutting a text short.
pub(super) fn scrub(text: &str) -> String {
    lock(&TOKENS).iter().fold(text.to_owned(), |text, token| text.replace(token, "[token]"))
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
    let secret = ["authorization", "cookie", "token", "secret", "api-key", "apikey", "password"];
    if secret.iter().any(|word| name.contains(word)) { "[hidden]".into() } else { scrub(value) }
}
