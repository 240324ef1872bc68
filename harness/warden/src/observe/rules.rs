//! Whether a call breaks a rule.

use std::path::Path;

use harness_base::Scratch;
use harness_base::protocol::observe::journal::{Action, Kind};
use harness_base::protocol::observe::{self, Allowed};
use harness_sys::{Call, Made, Peer, Place, Property};

use super::actions;
use super::denied::Denied;
use super::region::{TooLarge, real};
use super::writable::Writable;

pub(super) enum Rule {
    DenyReads(Denied),
    DenyWrites(Denied),
    WritesOnly(Writable),
    ConnectsOnly(Vec<Allowed>),
}

/// What a call changes: one name, or a file under all its names.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Name,
    File,
}

pub(super) fn changes(call: &Call) -> Vec<(&Place, Part)> {
    match call {
        // git does this to the objects that a clone shares with its source, to keep them from pruning.
        Call::Change(place, Property::Times { to_now: true }) => vec![(place, Part::Name)],
        Call::Open { place, writes: true, .. }
        | Call::Write(place, _)
        | Call::Resize(place)
        | Call::Allocate { place, .. }
        | Call::Reflink(place)
        | Call::Map { place, .. }
        | Call::Change(place, _) => vec![(place, Part::File)],
        // `mkdir -p` makes each folder on its way, to learn that it is there.
        Call::Create { place, .. } | Call::Link { to: place, .. } | Call::Bind(_, Some(place))
            if place.file.is_none() =>
        {
            vec![(place, Part::Name)]
        }
        Call::Remove(place) => vec![(place, Part::Name)],
        Call::Rename { from, to, .. } => vec![(from, Part::Name), (to, Part::Name)],
        _ => Vec::new(),
    }
}

/// Whether the call's change to `place` leaves nothing behind. Using a device does not, but
/// replacing or locking it does.
pub(super) fn is_harmless(call: &Call, place: &Place) -> bool {
    let lasts = matches!(
        call,
        Call::Remove(_) | Call::Rename { .. } | Call::Change(_, Property::Mode | Property::Owner)
    );
    actions::is_plumbing(place) && !(lasts && actions::is_common_device(place))
}

/// Where the call may put a symbolic link, or a folder that has some.
pub(super) fn new_links(call: &Call) -> Vec<&Path> {
    match call {
        Call::Create { place, made: Made::Other } => vec![&place.path],
        Call::Rename { from, to, swaps: true } => vec![&from.path, &to.path],
        Call::Rename { from, to, .. } | Call::Link { from, to } if !from.is_file() => {
            vec![&to.path]
        }
        _ => Vec::new(),
    }
}

/// Whom the call sends something to.
pub(super) fn contacts(call: &Call) -> &[Peer] {
    match call {
        Call::Connect(peer, None) => std::slice::from_ref(peer),
        Call::Send(_, peers) => peers,
        _ => &[],
    }
}

impl Rule {
    pub(super) fn new(rule: observe::Rule, scratch: &Scratch) -> Self {
        match rule {
            observe::Rule::DenyReads(path) => Self::DenyReads(Denied::new(path.as_path().into())),
            observe::Rule::DenyWrites(path) => Self::DenyWrites(Denied::new(path.as_path().into())),
            observe::Rule::WritesOnly(paths) => {
                let paths = paths.iter().map(|path| path.as_path().into()).collect();
                Self::WritesOnly(Writable::new(paths, scratch))
            }
            observe::Rule::ConnectsOnly(allowed) => Self::ConnectsOnly(allowed),
        }
    }

    /// Takes in what the test itself may have done to the files.
    pub(super) fn refresh(&mut self) {
        match self {
            Self::DenyReads(denied) | Self::DenyWrites(denied) => denied.refresh(),
            Self::WritesOnly(writable) => {
                writable.relocate();
                writable.region.forget_names();
            }
            Self::ConnectsOnly(_) => {}
        }
    }

    /// What about `call` is forbidden.
    pub(super) fn breach(&mut self, call: &Call) -> Result<Option<Action>, TooLarge> {
        let mut is_forbidden = false;
        match (self, call) {
            (Self::DenyReads(denied), Call::Open { place, reads: true, .. }) => {
                return Ok(denied
                    .covers(place, Part::File)?
                    .then(|| actions::on_file(Kind::Read, place)));
            }
            (Self::DenyReads(_), _) => {}
            (Self::DenyWrites(denied), _) => {
                for (place, part) in changes(call) {
                    let counts = !is_harmless(call, place) || place.path == denied.given;
                    is_forbidden |= counts && denied.covers(place, part)?;
                }
                if let Call::Rename { from, to, .. } = call {
                    is_forbidden |= denied.is_moved(&from.path, &to.path);
                }
            }
            (Self::WritesOnly(writable), _) => is_forbidden = !writable.allows(call)?,
            (Self::ConnectsOnly(allowed), _) => {
                let is_allowed = |peer| {
                    actions::is_plumbing_peer(peer) || allowed.iter().any(|it| allows(it, peer))
                };
                return Ok(contacts(call)
                    .iter()
                    .find(|peer| !is_allowed(peer))
                    .map(|it| actions::on_peer(Kind::Connect, it)));
            }
        }
        Ok(is_forbidden.then(|| actions::of(call, true).pop()).flatten())
    }

    /// Follows a call that has succeeded.
    pub(super) fn follow(&mut self, call: &Call) {
        match self {
            Self::DenyReads(denied) => denied.follow(call, true),
            // Its files cannot lose their names, so those always tell a link to one.
            Self::DenyWrites(denied) => denied.follow(call, false),
            Self::WritesOnly(writable) => writable.region.follow(call, false),
            Self::ConnectsOnly(_) => {}
        }
    }
}

fn allows(allowed: &Allowed, peer: &Peer) -> bool {
    match (allowed, peer) {
        (Allowed::Port(port), Peer::Internet(address)) => {
            address.port() == *port && (address.ip().is_loopback() || address.ip().is_unspecified())
        }
        (Allowed::Internet(allowed), Peer::Internet(address)) => {
            (allowed.ip().to_canonical(), allowed.port()) == (address.ip(), address.port())
        }
        (Allowed::Path(folder), Peer::Unix(path)) => path.starts_with(real(folder.as_path())),
        _ => false,
    }
}
