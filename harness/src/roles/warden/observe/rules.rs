//! Whether a call breaks a rule.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::deeds;
use super::region::{Region, TooLarge, real};
use crate::base::Scratch;
use crate::protocol::observe::journal::{Deed, Kind};
use crate::protocol::observe::{self, Allowed};
use crate::sys::{self, Call, Peer, Place};

pub(super) enum Rule {
    DenyReads(Denied),
    DenyWrites(Denied),
    /// With the folder in which sockets may be made too.
    WritesOnly(Region, PathBuf),
    ConnectsOnly(Vec<Allowed>),
}

/// A path, and every place that what was there has been moved or linked to.
pub(super) struct Denied {
    given: PathBuf,
    region: Region,
    /// What is at the path, by which it is found after a move that was not observed.
    pin: Option<Place>,
}

/// What a call changes.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Name,
    File,
}

fn changes(call: &Call) -> Vec<(&Place, Part)> {
    match call {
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

pub(super) fn changed_places(call: &Call) -> impl Iterator<Item = &Place> {
    changes(call).into_iter().map(|(place, _)| place)
}

/// The file at `place`, if it has a name besides that one.
fn linked(place: &Place) -> Option<&Metadata> {
    place.file.as_ref().filter(|file| file.is_file() && file.nlink() > u64::from(!place.is_unnamed))
}

impl Rule {
    pub(super) fn new(rule: observe::Rule, scratch: &Scratch) -> Self {
        let denied = |path: sys::OsText| {
            let mut denied =
                Denied { given: path.to_os().into(), region: Region::default(), pin: None };
            denied.refresh();
            denied
        };
        match rule {
            observe::Rule::DenyReads(path) => Self::DenyReads(denied(path)),
            observe::Rule::DenyWrites(path) => Self::DenyWrites(denied(path)),
            observe::Rule::WritesOnly(paths) => {
                let mut region = Region::default();
                paths
                    .iter()
                    .map(|it| real(it.as_path()))
                    .chain([scratch.tmp()])
                    .for_each(|it| region.add(it));
                Self::WritesOnly(region, scratch.run())
            }
            observe::Rule::ConnectsOnly(mut all) => {
                for allowed in &mut all {
                    if let Allowed::Path(path) = allowed {
                        *path = real(path.as_path()).into();
                    }
                }
                Self::ConnectsOnly(all)
            }
        }
    }

    /// Takes in what the test itself may have done to the files.
    pub(super) fn refresh(&mut self) {
        match self {
            Self::DenyReads(denied) | Self::DenyWrites(denied) => denied.refresh(),
            Self::WritesOnly(region, _) => region.forget_names(),
            Self::ConnectsOnly(_) => {}
        }
    }

    /// What about `call` is forbidden.
    pub(super) fn breach(&mut self, call: &Call) -> Result<Option<Deed>, TooLarge> {
        let mut is_forbidden = false;
        match (self, call) {
            (Self::DenyReads(denied), Call::Open { place, reads: true, .. }) => {
                return Ok(denied
                    .covers(place, Part::File)?
                    .then(|| deeds::on_file(Kind::Read, place)));
            }
            (Self::DenyReads(_), _) => {}
            (Self::DenyWrites(denied), _) => {
                for (place, part) in changes(call) {
                    let counts = !deeds::is_plumbing(place) || place.path == denied.given;
                    is_forbidden |= counts && denied.covers(place, part)?;
                }
                if let Call::Rename { from, to, .. } = call {
                    is_forbidden |= denied.is_moved(&from.path, &to.path);
                }
            }
            (
                Self::WritesOnly(_, sockets),
                Call::Bind(_, Some(place)) | Call::Remove(place) | Call::Change(place, _),
            ) if place.path.starts_with(&sockets) && !place.is_file() => {}
            (Self::WritesOnly(region, _), Call::Create { place, opens: false })
                if region.below(&place.path).next().is_some() => {}
            (Self::WritesOnly(region, _), _) => {
                for (place, part) in
                    changes(call).into_iter().filter(|it| !deeds::is_plumbing(it.0))
                {
                    is_forbidden |= match linked(place).filter(|_| part == Part::File) {
                        _ if !region.has(&place.path) && !place.is_unnamed => true,
                        Some(file) => region.names_of(file)? < file.nlink(),
                        None => false,
                    };
                }
            }
            (Self::ConnectsOnly(allowed), _) => {
                let peers = match call {
                    Call::Connect(peer, None) => std::slice::from_ref(peer),
                    Call::Send(_, peers) => peers,
                    _ => &[],
                };
                let is_allowed = |peer| {
                    deeds::is_plumbing_peer(peer) || allowed.iter().any(|it| allows(it, peer))
                };
                return Ok(peers
                    .iter()
                    .find(|peer| !is_allowed(peer))
                    .map(|it| deeds::on_peer(Kind::Connect, it)));
            }
        }
        Ok(is_forbidden.then(|| deeds::of(call, true).pop()).flatten())
    }

    /// Follows a call that has succeeded.
    pub(super) fn follow(&mut self, call: &Call) {
        let (from, to, swaps) = match call {
            Call::Rename { from, to, swaps } => (from, to, *swaps),
            Call::Link { from, to } => (from, to, false),
            _ => return,
        };
        if let Self::DenyReads(denied) | Self::DenyWrites(denied) = self {
            denied.follow(&from.path, &to.path);
            if swaps {
                denied.follow(&to.path, &from.path);
            }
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
        (Allowed::Path(folder), Peer::Unix(path)) => path.starts_with(folder.as_path()),
        _ => false,
    }
}

impl Denied {
    fn refresh(&mut self) {
        self.catch_up();
        self.region.forget_names();
        // If it is a link, both that and what it leads to.
        for follow in [false, true] {
            self.pin = sys::locate(&self.given, follow).ok();
            self.region.add(self.pin.as_ref().map_or(&self.given, |pin| &pin.path).clone());
        }
    }

    fn catch_up(&mut self) {
        if let Some(Ok(now)) = self.pin.as_ref().map(sys::relocate) {
            self.region.add(now.path);
        }
    }

    fn covers(&mut self, place: &Place, part: Part) -> Result<bool, TooLarge> {
        self.catch_up();
        if place.via.iter().chain([&place.path]).any(|path| self.region.has(path)) {
            return Ok(true);
        }
        linked(place)
            .filter(|_| part == Part::File)
            .map_or(Ok(false), |file| Ok(self.region.names_of(file)? > 0))
    }

    /// Whether renaming a folder above it takes something away from here, or puts something here.
    fn is_moved(&self, from: &Path, to: &Path) -> bool {
        let mut ways = self.region.below(from).chain(self.region.below(to));
        ways.any(|way| [from, to].iter().any(|folder| folder.join(way).symlink_metadata().is_ok()))
    }

    fn follow(&mut self, from: &Path, to: &Path) {
        let moved = match self.region.has(from) {
            true => vec![to.to_owned()],
            false => self.region.below(from).map(|way| to.join(way)).collect(),
        };
        moved.into_iter().for_each(|path| self.region.add(path));
        if self.region.has(to) || self.region.below(to).next().is_some() {
            self.region.forget_names();
        }
    }
}
