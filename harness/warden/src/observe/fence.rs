//! Keeps a command that has a fake for its proxy to loopback, and fails the test if it tries to leave.

use std::collections::HashSet;

use harness_base::Error;
use harness_base::protocol::watch::{Fence, LOOPBACK_ONLY};
use harness_sys::{Call, Peer, Tracee};

use super::members::Member;
use super::{lookups, rules};

const MAX_FAILURES: usize = 20;

/// The failures of all the test's fences: the first of each.
#[derive(Default)]
pub(super) struct Fences {
    pub(super) failures: Vec<Error>,
    failed: HashSet<Fence>,
}

fn is_outside(peer: &Peer) -> bool {
    match peer {
        // One on loopback, as with systemd or Docker, passes the question on.
        _ if lookups::is_name_server(peer) => true,
        Peer::Internet(address) => !(address.ip().is_loopback() || address.ip().is_unspecified()),
        Peer::Unix(_) => false,
        Peer::Other(words) => !words.starts_with('@'),
    }
}

impl Fences {
    pub(super) fn forbids(&mut self, member: &Member, tracee: &Tracee, call: &Call) -> bool {
        let outside = rules::contacts(call).iter().find(|peer| is_outside(peer));
        let (Some(fence), Some(peer)) = (&member.watch.fence, outside) else { return false };
        let attempt = match lookups::question(tracee, call) {
            Some(name) => format!("look up {name}"),
            None => format!("connect to {peer}"),
        };
        let failure = Error::violated(format!(
            "{} tried to {attempt}, although `proxy_env()` gave it a proxy",
            who(fence, member)
        ));
        let help = "have it use HTTPS_PROXY (Node's `fetch` does from 22.21 and 24 on), or give it \
                    the service's `url()`";
        self.add(fence, failure.note("outcome", "the call failed with EACCES").note("help", help));
        true
    }

    /// `what` says why a call that may name an address cannot be read.
    pub(super) fn note_blind(&mut self, member: &Member, what: &str) {
        if let Some(fence) = &member.watch.fence {
            let failure = Error::unproven(format!(
                "cannot tell whether {} keeps to the proxy of `proxy_env()`: it {what}",
                who(fence, member)
            ));
            self.add(fence, failure);
        }
    }

    fn add(&mut self, fence: &Fence, failure: Error) {
        if self.failed.len() < MAX_FAILURES && self.failed.insert(fence.clone()) {
            let waiver = format!("`.env_remove(\"{LOOPBACK_ONLY}\")` lets it reach other hosts");
            self.failures.push(failure.note("if meant", waiver).at_place(fence.place.clone()));
        }
    }
}

/// `` `agent` > `curl` ``.
fn who(fence: &Fence, member: &Member) -> String {
    match *member.name == fence.command {
        true => format!("`{}`", fence.command),
        false => format!("`{}` > `{}`", fence.command, member.name),
    }
}
