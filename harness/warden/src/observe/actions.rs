//! What a call means to a reader, and what is only plumbing.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use harness_base::protocol::observe::journal::{Action, Kind, Remark};
use harness_base::protocol::wire::RELAY_SOCKET;
use harness_sys::{Call, Peer, Place, Property};

const DEVICES: [&str; 7] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx"];
/// Where the C library asks about users and hosts.
const NAME_SERVICES: [&str; 4] =
    ["/run/nscd", "/var/run/nscd", "/run/systemd/userdb", "/var/lib/sss/pipes"];

pub(super) fn is_common_device(place: &Place) -> bool {
    let device = place.path.as_os_str().as_encoded_bytes().strip_prefix(b"/dev/");
    DEVICES.iter().any(|name| device == Some(name.as_bytes()))
}

/// Whether writing there leaves nothing behind, or is the doing of the C library or a coverage tool.
pub(super) fn is_plumbing(place: &Place) -> bool {
    let path = place.path.as_os_str().as_encoded_bytes();
    if let Some(device) = path.strip_prefix(b"/dev/") {
        return is_common_device(place)
            || device.starts_with(b"pts/")
            || device.starts_with(b"shm/sem.");
    }
    !path.starts_with(b"/")
        || path.starts_with(b"/proc/self/")
        || (place.is_unnamed && place.file.as_ref().is_none_or(|file| file.nlink() == 0))
        || (path.ends_with(b".profraw") && std::env::var_os("LLVM_PROFILE_FILE").is_some())
}

pub(super) fn is_plumbing_peer(peer: &Peer) -> bool {
    let is_service = |path: &Path| NAME_SERVICES.iter().any(|folder| path.starts_with(folder));
    matches!(peer, Peer::Unix(path) if is_service(path) || path.ends_with(RELAY_SOCKET))
}

pub(super) fn on_file(kind: Kind, place: &Place) -> Action {
    let is_noise = kind != Kind::Read && (place.is_unnamed || is_plumbing(place));
    let remark = if is_noise { Remark::Noise } else { Remark::None };
    Action { kind, target: name_of(place), source: OsString::new(), remark }
}

/// The kernel calls a file that was made without a name after its inode.
pub(super) fn never_had_a_name(place: &Place) -> bool {
    place.is_unnamed && place.id().is_some_and(|id| place.path.ends_with(format!("#{}", id.inode)))
}

fn name_of(place: &Place) -> OsString {
    match never_had_a_name(place) {
        true => place.path.with_file_name("[unnamed]").into(),
        false => place.path.clone().into(),
    }
}

pub(super) fn on_peer(kind: Kind, peer: &Peer) -> Action {
    let target =
        if let Peer::Unix(path) = peer { path.clone().into() } else { peer.to_string().into() };
    let remark = if is_plumbing_peer(peer) { Remark::Noise } else { Remark::None };
    Action { kind, target, source: OsString::new(), remark }
}

/// What the call does if it succeeds, or what it has tried if it `has_failed`. The main thing is last.
pub(super) fn of(call: &Call, has_failed: bool) -> Vec<Action> {
    let from =
        |action: Action, place: &Place| Action { source: place.path.clone().into(), ..action };
    let action = match call {
        Call::Open { place, reads, writes, truncates } => {
            // Writes to a FIFO or a device are not followed, so opening one stands for them.
            let is_write =
                *writes && (has_failed || *truncates || !(place.is_file() || is_plumbing(place)));
            let kinds = [(*reads && !(has_failed && *writes), Kind::Read), (is_write, Kind::Write)];
            return kinds
                .iter()
                .filter(|(is, _)| *is)
                .map(|(_, kind)| on_file(*kind, place))
                .collect();
        }
        Call::Create { place, .. } => on_file(Kind::Create, place),
        Call::Link { from: old, to } if old.is_unnamed => on_file(Kind::Create, to),
        Call::Link { from: old, to } => from(on_file(Kind::Create, to), old),
        Call::Rename { from: old, to, swaps } => {
            let remark = match (swaps, &to.file) {
                _ if is_plumbing(to) || (to.file.is_some() && to.id() == old.id()) => Remark::Noise,
                (true, _) => Remark::Swaps,
                (_, Some(_)) => Remark::Replaces,
                (_, None) => Remark::None,
            };
            Action { remark, ..from(on_file(Kind::Rename, to), old) }
        }
        Call::Remove(place) => on_file(Kind::Remove, place),
        Call::Write(place, _)
        | Call::Resize(place)
        | Call::Allocate { place, .. }
        | Call::Reflink(place)
        | Call::Map { place, .. } => on_file(Kind::Write, place),
        Call::Change(place, Property::Mode | Property::Access) => on_file(Kind::Mode, place),
        Call::Change(place, _) => on_file(Kind::Attributes, place),
        Call::Sync(place, _) => on_file(Kind::Sync, place),
        Call::SyncMapped(mapping) => on_file(Kind::Sync, &mapping.place),
        Call::SyncAll(_) => Action {
            kind: Kind::Sync,
            target: "/".into(),
            source: OsString::new(),
            remark: Remark::None,
        },
        Call::Connect(peer, None) => on_peer(Kind::Connect, peer),
        Call::Connect(peer, Some(_)) => {
            Action { remark: Remark::Noise, ..on_peer(Kind::Connect, peer) }
        }
        Call::Send(_, peers) => {
            return peers.iter().map(|peer| on_peer(Kind::Connect, peer)).collect();
        }
        Call::Bind(peer, _) => on_peer(Kind::Bind, peer),
        Call::Unprotect(_) | Call::Space(_) | Call::Unseen(_) => return Vec::new(),
    };
    vec![action]
}
