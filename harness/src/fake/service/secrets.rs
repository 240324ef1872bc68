//! Bearer tokens, and the other credentials that a request may carry.

use std::collections::HashSet;
use std::sync::Mutex;

use hyper::header::{AUTHORIZATION, PROXY_AUTHORIZATION};
use hyper::http::request::Parts;

use crate::base::lock;
use crate::scenario::Scenario;

/// A shorter value could be any word, and hiding it everywhere would garble the report.
pub(super) const SHORTEST: usize = 8;
const MAX_PRESENTED: usize = 100;

/// The credentials that clients have sent. Bearer tokens are apart, since they alone reach the stable evidence.
#[derive(Default)]
struct Presented(Mutex<[HashSet<String>; 2]>);

/// The headers that `api_key` has named, in lower case.
#[derive(Default)]
struct KeyHeaders(Mutex<HashSet<String>>);

/// Has even a wrong key in this header hidden.
pub(super) fn declare_header(scenario: &Scenario, name: &str) {
    lock(&scenario.extension::<KeyHeaders>().0).insert(name.to_ascii_lowercase());
}

/// Conceals a token that the test has declared, in the stable evidence too.
pub(super) fn conceal(scenario: &Scenario, token: &str) {
    scenario.placeholders().text(token, "token");
    scenario.hide_in_reports(token);
    scenario.await_warden();
}

/// Hides the value that a rule wants of a header, if that header is a credential.
pub(super) fn hide_wanted(scenario: &Scenario, name: &str, value: &str) {
    if is_credential(&name.to_ascii_lowercase()) {
        hide_header(scenario, name, value, |value| value.len() >= SHORTEST);
        scenario.await_warden();
    }
}

/// Hides the credentials that a request presents, since a wrong one may be right somewhere else.
pub(super) fn conceal_presented(scenario: &Scenario, head: &Parts) {
    let declared = lock(&scenario.extension::<KeyHeaders>().0).clone();
    let is_secret =
        |name: &str| declared.contains(name) || name.contains("api_key") || is_credential(name);
    for (name, value) in head.headers.iter().filter(|(name, _)| is_secret(name.as_str())) {
        let Ok(value) = value.to_str() else { continue };
        let token = presented(head, "bearer")
            .filter(|token| name == AUTHORIZATION && token.len() >= SHORTEST);
        let known = &mut lock(&scenario.extension::<Presented>().0)[usize::from(token.is_some())];
        if known.len() >= MAX_PRESENTED || !known.insert(format!("{name}: {value}")) {
            continue;
        }
        // A client that lacks its token tends to send a word, which the report may need.
        let is_word = |value: &str| value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
        hide_header(scenario, name.as_str(), value, |it| it.len() >= SHORTEST && !is_word(it));
        match token {
            Some("undefined") => {
                scenario.placeholders().anywhere(value, &value.replace("undefined", "[token]"))
            }
            Some(token) => scenario.placeholders().text(token, "token"),
            None => {}
        }
    }
}

/// Hides the credential in `value`: anywhere if it `is_distinct`, and otherwise only in its header.
fn hide_header(scenario: &Scenario, name: &str, value: &str, is_distinct: impl Fn(&str) -> bool) {
    let after_scheme =
        value.split_once(' ').filter(|_| name.to_lowercase().contains("authorization"));
    let credential = after_scheme.map_or(value, |(_, credential)| credential.trim_start());
    if is_distinct(credential) {
        return scenario.hide_in_reports(credential);
    } else if after_scheme.is_some() {
        return scenario.hide_in_reports(value);
    }
    let capital =
        |word: &str| word.get(..1).map_or(String::new(), |it| it.to_uppercase() + &word[1..]);
    let capitalised = name.split('-').map(capital).collect::<Vec<_>>().join("-");
    for name in [name, &capitalised].into_iter().filter(|_| !value.is_empty()) {
        scenario.hide_in_reports(&format!("{name}: {value}"));
    }
}

/// The credential that a request presents in this scheme.
pub(super) fn presented<'a>(head: &'a Parts, scheme: &str) -> Option<&'a str> {
    let header =
        if head.method == hyper::Method::CONNECT { PROXY_AUTHORIZATION } else { AUTHORIZATION };
    let (used, token) = head.headers.get(header)?.to_str().ok()?.split_once(' ')?;
    used.eq_ignore_ascii_case(scheme).then(|| token.trim_start())
}

/// Why no client could present `token`, which is `what`, if that is so.
pub(super) fn unusable(what: &str, token: &str) -> Option<String> {
    (token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()))
        .then(|| format!("{what} is one or more visible ASCII characters, with no space"))
}

/// A header's value as it may be shown. `name` is in lower case.
pub(super) fn header(name: &str, value: &str) -> String {
    if is_credential(name) { "[hidden]".into() } else { value.into() }
}

fn is_credential(name: &str) -> bool {
    let telltales = ["authorization", "cookie", "token", "secret", "api-key", "apikey", "password"];
    telltales.iter().any(|word| name.contains(word))
}
