//! The credentials that a rule or an MCP server asks for, and its 401.

use base64::Engine;
use harness_base::{Error, caller};
use harness_core::scenario::Scenario;
use hyper::header::{AUTHORIZATION, PROXY_AUTHORIZATION};
use hyper::http::request::Parts;

use super::request::Request;
use super::response::{Body, Response};
use super::secrets;

#[derive(Clone)]
pub(super) enum Guard {
    Bearer(String),
    /// As the header has it.
    Basic(String),
    ApiKey(String, String),
}

/// A request must pass them all.
#[derive(Clone, Default)]
pub(super) struct Guards {
    all: Vec<Guard>,
    pub(super) body: Option<Body>,
}

/// Marks a request that has come by a way on which there are no credentials.
#[derive(Clone)]
pub(super) struct Trusted;

#[track_caller]
fn ensure(scenario: &Scenario, mistake: Option<String>) {
    if let Some(mistake) = mistake {
        scenario.fail(Error::unproven(mistake).at(caller()));
    }
}

impl Guard {
    #[track_caller]
    pub(super) fn bearer(scenario: &Scenario, token: &str) -> Self {
        ensure(scenario, secrets::unusable("a bearer token", token));
        secrets::conceal(scenario, token);
        Self::Bearer(token.into())
    }

    #[track_caller]
    pub(super) fn basic(scenario: &Scenario, user: &str, password: &str) -> Self {
        ensure(
            scenario,
            user.contains(':').then(|| "the user of `basic` cannot have a colon".into()),
        );
        let pair = format!("{user}:{password}");
        let encoded = base64::engine::general_purpose::STANDARD.encode(&pair);
        secrets::conceal(scenario, &encoded);
        secrets::conceal(
            scenario,
            if password.len() >= secrets::SHORTEST { password } else { &pair },
        );
        Self::Basic(encoded)
    }

    #[track_caller]
    pub(super) fn api_key(scenario: &Scenario, header: &str, key: &str) -> Self {
        let is_name = hyper::header::HeaderName::try_from(header).is_ok();
        ensure(scenario, (!is_name).then(|| format!("{header:?} is not a header's name")));
        ensure(scenario, secrets::unusable("an API key", key));
        secrets::conceal(scenario, key);
        secrets::declare_header(scenario, header);
        Self::ApiKey(header.to_ascii_lowercase(), key.into())
    }

    fn header(&self) -> &str {
        if let Self::ApiKey(header, _) = self { header } else { AUTHORIZATION.as_str() }
    }

    pub(super) fn credential(&self) -> &str {
        let (Self::Bearer(credential) | Self::Basic(credential) | Self::ApiKey(_, credential)) =
            self;
        credential
    }

    /// Whether `request` has its credential in any header that is not for the proxy, or in its query.
    pub(super) fn is_carried_by(&self, request: &Request) -> bool {
        let headers = request.head.headers.iter().filter(|(name, _)| *name != PROXY_AUTHORIZATION);
        let mut lines = headers.filter_map(|(_, line)| line.to_str().ok());
        lines.any(|line| line.rsplit(' ').next() == Some(self.credential()))
            || request.query_pairs().iter().any(|(_, value)| value == self.credential())
    }

    /// What is wrong with a request's credential, if anything is. It repeats nothing that was sent.
    fn complaint(&self, head: &Parts) -> Option<String> {
        let (scheme, what) = match self {
            Self::Bearer(_) => (Some("Bearer"), "token"),
            Self::Basic(_) => (Some("Basic"), "user or password"),
            Self::ApiKey(..) => (None, "key"),
        };
        let is_for_proxy = scheme.is_some() && head.method == hyper::Method::CONNECT;
        let header = if is_for_proxy { "proxy-authorization" } else { self.header() };
        let mut lines = head.headers.get_all(header).into_iter();
        let Some(first) = lines.next() else {
            return Some(format!("the header `{header}` was missing"));
        };
        let mut sent = first.to_str().unwrap_or_default();
        if lines.any(|line| line != first) {
            return Some(format!(
                "the header `{header}` came more than once, with different values"
            ));
        } else if let Some(scheme) = scheme {
            let (used, rest) = sent.split_once(' ').unwrap_or((sent, ""));
            if !used.eq_ignore_ascii_case(scheme) {
                return Some(format!("the header `{header}` had another scheme than `{scheme}`"));
            }
            sent = rest.trim_start();
        }
        (sent != self.credential()).then(|| format!("the header `{header}` had another {what}"))
    }
}

impl Guards {
    /// It takes the place of one for the same header.
    pub(super) fn add(&mut self, guard: Guard) {
        self.all.retain(|known| known.header() != guard.header());
        self.all.push(guard);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn all(&self) -> &[Guard] {
        &self.all
    }

    /// Why they refuse a request, if they do.
    pub(super) fn complaint(&self, head: &Parts) -> Option<String> {
        self.all.iter().find_map(|guard| guard.complaint(head))
    }

    /// `None` if the request may pass.
    pub(super) fn refusal(&self, head: &Parts) -> Option<Response> {
        let refuser = self.all.iter().find(|guard| guard.complaint(head).is_some());
        let (needed, challenge) =
            match refuser.filter(|_| head.extensions.get::<Trusted>().is_none())? {
                Guard::Bearer(_) => ("a bearer token", "Bearer".into()),
                Guard::Basic(_) => {
                    ("a user and a password", r#"Basic realm="service", charset="UTF-8""#.into())
                }
                Guard::ApiKey(header, _) => ("an API key", format!(r#"ApiKey header="{header}""#)),
            };
        let body = self.body.clone().unwrap_or_else(|| format!("this needs {needed}\n").into());
        let (status, header) = match head.method {
            hyper::Method::CONNECT => (407, "proxy-authenticate"),
            _ => (401, "www-authenticate"),
        };
        Some(Response::new(status, body).header(header, &challenge))
    }
}

/// The public methods that set guards, for a type with a field `server` and a method `guard`.
macro_rules! guard_methods {
    () => {
        /// Refuses with a 401 unless the request has `Authorization: Bearer <token>`.
        ///
        /// A refusal is in the journal, but is no use of a rule and no failure. Several rules for one path may
        /// have different tokens, and a refused request never falls through to a rule with no guard. On an MCP
        /// server, a guard covers every request, the handshake included. On a tool, it covers only that tool's
        /// calls.
        ///
        /// In evidence and reports, the token reads `[token]`. So does any value under a credential's name in a
        /// request or a response.
        #[track_caller]
        pub fn bearer(&self, token: &str) -> Self {
            let guard = Guard::bearer(self.server.scenario(), token);
            self.guard(&|guards| guards.add(guard.clone()))
        }

        /// Like [`bearer`](Self::bearer), for Basic authentication with this user and password.
        #[track_caller]
        pub fn basic(&self, user: &str, password: &str) -> Self {
            let guard = Guard::basic(self.server.scenario(), user, password);
            self.guard(&|guards| guards.add(guard.clone()))
        }

        /// Like [`bearer`](Self::bearer), for a key in a header such as `X-Api-Key`. A wrong key in that header
        /// is hidden too.
        #[track_caller]
        pub fn api_key(&self, header: &str, key: &str) -> Self {
            let guard = Guard::api_key(self.server.scenario(), header, key);
            self.guard(&|guards| guards.add(guard.clone()))
        }

        /// Gives its 401 this body, such as the JSON error that an SDK expects.
        pub fn unauthorized_body(&self, body: impl Into<Body>) -> Self {
            let body = body.into();
            self.guard(&|guards| guards.body = Some(body.clone()))
        }
    };
}
pub(super) use guard_methods;
