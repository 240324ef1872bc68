//! What a journal comes to: the net change to each path, and who was contacted.
//!
//! Temporary files have random names, so a file counts under the name that it ends up with.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use harness_base::protocol::observe::journal::{Kind, Remark};
use harness_base::{VecMap, VecSet};
use harness_sys::Lease;

use super::effect::Effect;
use super::shown;
use crate::scenario::Scenario;

#[derive(Default)]
struct Files {
    /// What has been touched and is still there, by its present path.
    present: BTreeMap<PathBuf, Touched>,
    /// The first paths of what was there at the start, and is gone.
    removed: Vec<PathBuf>,
    /// The paths of what was made and has been removed again, and of all that was made.
    passing: Vec<PathBuf>,
    made: Vec<PathBuf>,
    /// What was done through new hard links, by the first path of the file.
    through_links: Vec<(PathBuf, Kind)>,
}

#[derive(Default)]
struct Touched {
    /// Its path at the start, if it was there.
    origin: Option<PathBuf>,
    changes: VecSet<Kind>,
    /// If it is a new hard link to a file that was there at the start, that file's path then.
    same_as: Option<PathBuf>,
}

/// The lines, with real values, and in no order.
pub(super) fn of(effects: &[Effect], scenario: &Scenario) -> Vec<String> {
    let (mut files, mut lines) = (Files::default(), Vec::new());
    let tmp = scenario.scratch().tmp();
    for effect in effects {
        let (kind, action) = (effect.kind(), &effect.entry.action);
        let object = || match (effect.address(), effect.path()) {
            (Some(it), _) if kind == Kind::Connect && is_name_server(it) => "[dns]:53".into(),
            (Some(it), _) => address(it, scenario),
            (_, Some(path)) if !effect.is_forbidden => name(path, &tmp),
            _ => without_pid(effect.object()),
        };
        match kind {
            _ if effect.is_forbidden => lines.push(format!("forbidden {kind} {}", object())),
            Kind::Read | Kind::Sync => {}
            _ if action.remark == Remark::Noise => {}
            Kind::Connect => lines.push(format!("connect {}", object())),
            _ if !effect.may_have_worked() => {}
            Kind::Bind => {
                lines.push(format!("bind {}", object()));
                if let Some(path) = effect.path() {
                    files.apply(Kind::Create, path, Path::new(""), Remark::None);
                }
            }
            _ => files.apply(kind, action.target.as_ref(), action.source.as_ref(), action.remark),
        }
    }
    let mut lines = VecSet::from(lines).into_vec();
    lines.append(&mut files.lines(&tmp));
    lines
}

/// Programs choose names in `TMPDIR` at random.
fn name(path: &Path, tmp: &Path) -> String {
    without_pid(shown(&if path.starts_with(tmp) && path != tmp {
        tmp.join("*")
    } else {
        path.into()
    }))
}

fn without_pid(path: String) -> String {
    let Some(below) = path.strip_prefix("/proc/") else { return path };
    let parts = below.split('/').map(|part| part.parse::<u32>().map_or(part, |_| "[pid]"));
    format!("/proc/{}", Vec::from_iter(parts).join("/"))
}

/// Whether it is one of this machine's own choice.
fn is_name_server(address: SocketAddr) -> bool {
    let is_listed = |all: String| all.split_whitespace().any(|it| it.parse() == Ok(address.ip()));
    address.port() == 53 && std::fs::read_to_string("/etc/resolv.conf").is_ok_and(is_listed)
}

/// Without what differs between machines: which loopback address, and a port that the kernel chose.
pub(super) fn address(address: SocketAddr, scenario: &Scenario) -> String {
    let ((low, high), mut port) = (Lease::ephemeral_ports(), address.port().to_string());
    if address.port() == 0
        || ((low..=high).contains(&address.port()) && scenario.with_placeholders(&port) == port)
    {
        port = "[port]".into();
    }
    match address.ip() {
        host if host.is_loopback() => format!("localhost:{port}"),
        host if host.is_unspecified() => format!("*:{port}"),
        host if host.is_ipv6() => format!("[{host}]:{port}"),
        host => format!("{host}:{port}"),
    }
}

impl Files {
    fn apply(&mut self, kind: Kind, path: &Path, source: &Path, remark: Remark) {
        match (kind, remark) {
            (Kind::Create, _) => {
                self.made.push(path.into());
                let same_as = Some(source).filter(|it| it.is_absolute()).and_then(|source| {
                    let linked = self.touch(source);
                    linked.same_as.clone().or(linked.origin.clone())
                });
                self.present.insert(path.into(), Touched { same_as, ..Touched::default() });
            }
            (Kind::Remove, _) => match self.take(path).swap_remove(0).1.origin {
                Some(origin) => self.removed.push(origin),
                None => self.passing.push(path.into()),
            },
            (Kind::Rename, _) => {
                let (moved, other) = (self.take(source), self.take(path));
                match remark {
                    Remark::Swaps => self.put(source, other),
                    Remark::Replaces => {
                        self.removed.extend(other.into_iter().next().and_then(|it| it.1.origin))
                    }
                    _ => {}
                }
                self.put(path, moved);
            }
            _ => match self.touch(path).same_as.clone() {
                Some(origin) => self.through_links.push((origin, kind)),
                None => _ = self.touch(path).changes.insert(kind),
            },
        }
    }

    /// Where an untouched file at `path` was at the start: it has moved with its folders.
    fn implied_origin(&self, path: &Path) -> Option<PathBuf> {
        match path.ancestors().skip(1).find_map(|folder| Some((folder, self.present.get(folder)?)))
        {
            Some((folder, touched)) => {
                Some(touched.origin.as_ref()?.join(path.strip_prefix(folder).ok()?))
            }
            None => Some(path.into()),
        }
    }

    fn touch(&mut self, path: &Path) -> &mut Touched {
        let origin = if self.present.contains_key(path) { None } else { self.implied_origin(path) };
        self.present.entry(path.into()).or_insert(Touched { origin, ..Touched::default() })
    }

    /// Takes out what is at `path` and then all below it, each by the way from there.
    fn take(&mut self, path: &Path) -> Vec<(PathBuf, Touched)> {
        self.touch(path);
        let below = self.present.range(path.to_owned()..).map(|(known, _)| known.clone());
        let below = Vec::from_iter(below.take_while(|known| known.starts_with(path)));
        let take = |known: PathBuf| {
            Some((known.strip_prefix(path).ok()?.into(), self.present.remove(&known)?))
        };
        below.into_iter().filter_map(take).collect()
    }

    fn put(&mut self, path: &Path, all: Vec<(PathBuf, Touched)>) {
        let place = |way: PathBuf| path.components().chain(way.components()).collect();
        self.present.extend(all.into_iter().map(|(way, touched)| (place(way), touched)));
    }

    fn lines(mut self, tmp: &Path) -> Vec<String> {
        let [removed, passing, made] = [&mut self.removed, &mut self.passing, &mut self.made]
            .map(|paths| VecSet::from(std::mem::take(paths)));
        let (mut lines, mut through_links) = (Vec::new(), VecMap::<_, Vec<_>>::new());
        for (origin, kind) in VecSet::from(std::mem::take(&mut self.through_links)) {
            through_links.or_default(origin).push(kind);
        }
        for (path, Touched { origin, changes, .. }) in &self.present {
            let (name, named) = (name(path, tmp), |path| name(path, tmp));
            if removed.contains(path) {
                lines.push(format!("replace {name}"));
            } else if origin.is_none() {
                lines.push(format!("create {name}"));
            }
            let Some(origin) = origin else { continue };
            if Some(origin) != self.implied_origin(path).as_ref() {
                lines.push(format!("rename {} -> {name}", named(origin)));
            }
            let mut kinds = through_links.get_mut(origin).map(std::mem::take).unwrap_or_default();
            kinds.extend_from_slice(changes);
            lines.extend(VecSet::from(kinds).iter().map(|kind| format!("{kind} {name}")));
        }
        let is_lasting =
            |folder: &&Path| !made.contains(*folder) || self.present.contains_key(*folder);
        let passing = passing.iter().filter(|path| !path.starts_with(tmp));
        let folders = passing.filter_map(|path| path.ancestors().skip(1).find(is_lasting));
        lines.extend(folders.map(|folder| format!("temporary {}", shown(&folder.join("*")))));
        let gone = removed.iter().filter(|path| !self.present.contains_key(*path));
        lines.extend(gone.map(|path| format!("remove {}", name(path, tmp))));
        lines
    }
}
