//! The names that a test's services are served under, and what a request for one of them must not do.
//!
//! They are kept for the whole test, since a client may go from one service to another.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use harness_base::evidence::Reason;
use harness_base::{Error, VecMap, lock};
use harness_core::scenario::Scenario;

use super::request::{Request, host_of};
use super::server::Server;

/// One port of a served name.
pub(super) struct Site {
    /// `name:port`.
    pub(super) target: String,
    pub(super) address: Ipv4Addr,
    pub(super) server: Weak<Server>,
    /// It is a port 80 that has come with 443, so the test has not asked for plain HTTP.
    pub(super) is_beside_https: bool,
}

pub(super) fn sites(scenario: &Scenario) -> MutexGuard<'_, Vec<Site>> {
    lock(scenario.extension::<Mutex<Vec<Site>>>())
}

/// Each service that has a name.
fn servers(scenario: &Scenario) -> Vec<Arc<Server>> {
    let mut servers = Vec::new();
    for server in sites(scenario).iter().filter_map(|site| site.server.upgrade()) {
        if !servers.iter().any(|known| Arc::ptr_eq(known, &server)) {
            servers.push(server);
        }
    }
    servers
}

#[cfg(feature = "tls")]
fn has_shown_bad_certificate(scenario: &Scenario, site: &Site) -> bool {
    super::tls::badly_certified(scenario).contains(&site.target)
}

#[cfg(not(feature = "tls"))]
fn has_shown_bad_certificate(_: &Scenario, _: &Site) -> bool {
    false
}

impl Site {
    fn is_of(&self, server: &Server) -> bool {
        std::ptr::eq(self.server.as_ptr(), server)
    }
}

impl Server {
    #[cfg(feature = "tls")]
    pub(super) fn forget_bad_certificate(&self) {
        for site in sites(self.scenario()).iter().filter(|site| site.is_of(self)) {
            super::tls::badly_certified(self.scenario()).remove(&site.target);
        }
    }

    /// Completes a sentence about a request that has come to `target`, if it asks for another host.
    pub(super) fn wrong_host(&self, request: &Request, target: &str) -> Option<String> {
        let asked = request.head.uri.host().or_else(|| request.header("host").map(host_of))?;
        let is_asked = |host: &str| asked.trim_end_matches('.').eq_ignore_ascii_case(host);
        let name = host_of(target);
        let has_address =
            |site: &Site| site.target == target && is_asked(&site.address.to_string());
        if is_asked(name) || sites(self.scenario()).iter().any(has_address) {
            return None;
        }
        let rules = self.engine.rules();
        if rules.iter().any(|rule| rule.matcher().named_host().is_some_and(is_asked)) {
            return None;
        }
        Some(format!(
            "came to {name}, but asked for the host {asked:?}; \
            if that is meant, give its rule `.with_header(\"host\", ..)`"
        ))
    }

    /// Reports a request that has come to `target` without TLS, if it should have had it.
    pub(super) fn check_plain_request(&self, request: &Request, target: &str) {
        let (name, title) = (host_of(target), request.title());
        let (mut is_downgrade, mut is_beside_https) = (false, false);
        for site in sites(self.scenario()).iter() {
            is_downgrade |=
                host_of(&site.target) == name && has_shown_bad_certificate(self.scenario(), site);
            is_beside_https |= site.is_beside_https && site.target == target;
        }
        let has_guard = |server: &Arc<Server>| !server.credentials_in(request).is_empty();
        let failure = if is_downgrade {
            Error::violated(format!(
                "a client sent `{title}` to {name} without TLS, after that name had shown a bad certificate"
            ))
        } else if is_beside_https && servers(self.scenario()).iter().any(has_guard) {
            let help = format!(
                "if that is meant, call `serve_as({target:?})` in place of `serve_as({name:?})`,\n\
                and `serve_as(\"{name}:443\")` too if the name needs both"
            );
            Error::violated(format!("`{title}` took a credential to {name} without TLS"))
                .note("help", help)
        } else {
            return;
        };
        self.engine.reporter.add(Reason::InsecureRequest, failure);
    }

    /// Reports each credential in a request for `host` that only other services with names ask for.
    pub(super) fn check_others_credentials(&self, request: &Request, host: &str) {
        let own = self.credentials_in(request);
        let mut foreign = VecMap::<String, Vec<String>>::new();
        for server in servers(self.scenario()) {
            let mut carried = server.credentials_in(request);
            while let Some((credential, mut hosts)) = carried.pop_first() {
                if own.contains_key(&credential) {
                    continue;
                }
                if hosts.is_empty() {
                    hosts = server.owners_of(&credential);
                }
                foreign.or_default(credential).append(&mut hosts);
            }
        }
        while let Some((_, owners)) = foreign.pop_first() {
            self.check_owners(request, host, &owners);
        }
    }

    /// The hosts that may have a credential whose rules name none.
    fn owners_of(&self, credential: &String) -> Vec<String> {
        if let Some(first) = lock(&self.recipients).get(credential) {
            return vec![first.clone()];
        }
        let sites = sites(self.scenario());
        let own = sites.iter().filter(|site| site.is_of(self));
        own.map(|site| host_of(&site.target).into()).collect()
    }
}
