//! Look-ups of host names, by a program whose contacts are limited.
//!
//! Machines differ in their resolvers, their routes and their `/etc/hosts`. On each, a look-up of
//! another host must come to a datagram that can be judged, and one of this machine to nothing.

use std::fs;

use harness_sys::{Call, Peer, Tracee};

use super::rules;

const PORT: u16 = 53;
/// The daemons that look hosts up for the C library, which does it itself if they are not there.
const RESOLVERS: [&str; 4] =
    ["/run/nscd", "/var/run/nscd", "/run/systemd/resolve", "/run/avahi-daemon"];
/// What the names of loopback addresses, and of the unspecified ones, end with.
const OWN_ADDRESSES: [&str; 3] =
    [".127.in-addr.arpa", "0.0.0.0.in-addr.arpa", ".0.0.0.0.0.0.0.0.ip6.arpa"];

pub(super) fn is_name_server(peer: &Peer) -> bool {
    matches!(peer, Peer::Internet(address) if address.port() == PORT)
}

/// The name that the call asks a name server about.
pub(super) fn question(tracee: &Tracee, call: &Call) -> Option<String> {
    let is_query = matches!(call, Call::Send(_, peers) if peers.iter().any(is_name_server));
    let query = is_query.then(|| tracee.datagram().ok()).flatten()?;
    let (mut rest, mut labels) = (query.get(12..)?, Vec::new());
    while let (&length @ 1.., after) = rest.split_first()? {
        let (label, after) = after.split_at_checked(length.into())?;
        labels.push(label.to_ascii_lowercase().escape_ascii().to_string());
        rest = after;
    }
    (!labels.is_empty()).then(|| labels.join("."))
}

/// Whether the call is to fail without being held against the program.
pub(super) fn goes_unanswered(tracee: &Tracee, call: &Call) -> bool {
    match rules::contacts(call) {
        [Peer::Unix(path)] => RESOLVERS.iter().any(|folder| path.starts_with(folder)),
        _ => question(tracee, call).is_some_and(|name| is_this_machine(&name)),
    }
}

/// git and Python's servers ask for its full name, whatever they are doing.
fn is_this_machine(name: &str) -> bool {
    let [host, settings] = ["/proc/sys/kernel/hostname", "/etc/resolv.conf"]
        .map(|file| fs::read_to_string(file).unwrap_or_default().to_ascii_lowercase());
    let is_searched =
        |domain| settings.split_whitespace().any(|word| word.trim_end_matches('.') == domain);
    let is_own = |own| match name.strip_prefix(own) {
        Some(rest) => rest.is_empty() || rest.strip_prefix('.').is_some_and(is_searched),
        None => false,
    };
    is_own(host.trim()) || is_own("localhost") || OWN_ADDRESSES.iter().any(|it| name.ends_with(it))
}
