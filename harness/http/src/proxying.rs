//! The service as a proxy: requests that come without a tunnel, and which host may have a credential.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use harness_base::evidence::Reason;
use harness_base::{Error, VecMap, lock};
use hyper::Method;
use hyper::body::Bytes;
use hyper::http::request::Parts;

use super::exchange::{Delivery, Exchange};
use super::guard::Guard;
use super::matcher;
use super::request::{Listing, Proxied, Request, host_of};
use super::response::{Answer, Response};
use super::server::Server;

/// The host and port that a request in the clear asks a proxy for.
pub(super) fn target(server: &Server, head: &Parts) -> Option<String> {
    let host = head.uri.scheme().and(head.uri.host()).filter(|_| server.is_proxy.load(SeqCst))?;
    let usual = if head.uri.scheme_str() == Some("https") { 443 } else { 80 };
    let port = head.uri.port_u16().unwrap_or(usual);
    (port != server.port.number()).then(|| format!("{host}:{port}"))
}

impl Exchange {
    /// Has a request in the clear meet the rule for a tunnel to its `target`, as its `CONNECT` would have.
    /// Returns what it gets if it is to go no further.
    pub(super) async fn ask_proxy(&self, head: &Arc<Parts>, target: &str) -> Option<Delivery> {
        let mut connect = (**head).clone();
        (connect.method, connect.uri) = (Method::CONNECT, target.parse().unwrap_or_default());
        let mut connect = Request::new(connect.into(), Bytes::new(), None);
        connect.listing = Listing::Implied;
        if matcher::fitting(&self.server.engine, &connect).is_empty() {
            return Some(self.misdirected(Request::new(head.clone(), Bytes::new(), None), target));
        }
        match self.serve(connect).await {
            Some((Answer::Http(response), fault)) => {
                (response.status >= 300 || fault.is_some()).then_some(Some((response, fault)))
            }
            _ => Some(None),
        }
    }

    fn misdirected(&self, request: Request, target: &str) -> Delivery {
        let message =
            format!("the proxy did not expect `{}` for {target}, without TLS", request.title());
        let failure =
            Error::violated(&message).note("help", format!("`proxy_for({target:?})` allows that"));
        self.server.engine.reporter.add(Reason::UnexpectedRequest, failure);
        self.turn_away(request, "unexpected", Response::new(404, message + "\n"))
    }
}

impl Server {
    /// Reports a guard's credential in a request for a host that it does not belong to. It belongs to the
    /// hosts that its rules name, or else to the first that it is sent to.
    pub(super) fn check_recipient(&self, request: &Request) {
        let Some(Proxied(target)) = request.head.extensions.get() else { return };
        let host = host_of(target).to_ascii_lowercase();
        let mut carried = self.credentials_in(request);
        while let Some((credential, mut hosts)) = carried.pop_first() {
            if hosts.is_empty() {
                hosts.push(lock(&self.recipients).or_insert(credential, host.clone()).clone());
            }
            self.check_owners(request, &host, &hosts);
        }
        #[cfg(feature = "isolated")]
        self.check_others_credentials(request, &host);
    }

    /// The credentials of its guards that `request` carries, each with the hosts that its rules name.
    pub(super) fn credentials_in(&self, request: &Request) -> VecMap<String, Vec<String>> {
        let mut carried = VecMap::<String, Vec<String>>::new();
        let mut note = |guards: &[Guard], named: Option<&str>| {
            for guard in guards.iter().filter(|guard| guard.is_carried_by(request)) {
                let hosts = carried.or_default(guard.credential().into());
                hosts.extend(named.map(str::to_ascii_lowercase));
            }
        };
        for rule in self.engine.rules().iter().map(|rule| rule.matcher()) {
            if !rule.is_for_tunnels() {
                note(rule.guards.all(), rule.named_host());
            }
        }
        #[cfg(feature = "mcp")]
        self.endpoints.0.lock().iter().for_each(|endpoint| note(endpoint.guards.all(), None));
        carried
    }

    /// Reports `request` unless `host` is among the `owners` of a credential that it carries.
    pub(super) fn check_owners(&self, request: &Request, host: &str, owners: &[String]) {
        if !owners.iter().any(|owner| owner == host) {
            let (title, owner) = (request.title(), &owners[0]);
            let message = format!("`{title}` took a credential for {owner} to {host}");
            let help = "if both may have it, give each a rule with that guard and `.with_header(\"host\", name)`";
            let failure = Error::violated(message).note("help", help);
            self.engine.reporter.add(Reason::MisdirectedCredential, failure);
        }
    }
}
