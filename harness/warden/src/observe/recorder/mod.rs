//! Records what one run does to a folder. It lets one call at a time touch it, and looks after each.
//!
//! Files are known by their inodes, so it makes no difference by which name or link they are reached.

mod beside;
mod bytes;
mod drafts;
mod nodes;
mod outside;
mod speakers;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use harness_base::protocol::observe::Spool;
use harness_base::protocol::observe::recording::{
    Aside, Cue, DiskError, Node, Request, Step, Subject, Synced,
};
use harness_base::text;
use harness_sys::{self as sys, Call, FileId, Pid, Place, Property, Tracee};

use super::members::Member;
use super::{actions, rules};
use beside::Beside;
use drafts::Drafts;
use nodes::Nodes;
use speakers::Speakers;

pub(super) struct Recorder {
    nodes: Nodes,
    folder: PathBuf,
    /// The links by which the test's name for the folder leads to it.
    links: Vec<PathBuf>,
    subject: Subject,
    speakers: Speakers,
    beside: Beside,
    drafts: Drafts,
    pub(super) stdout: Option<FileId>,
    printed: u64,
    /// The thread whose call is touching the folder.
    turn: Option<Pid>,
    /// The threads that are held until that call has returned, or the clients have reacted.
    pub(super) waiting: Vec<Pid>,
    error: Option<DiskError>,
    /// How many calls have come that it could apply to.
    candidates: usize,
    /// The statuses of the processes that signals have ended.
    deaths: Vec<i32>,
}

impl Recorder {
    pub(super) fn new(spool: Spool, request: &Request) -> Self {
        let nodes = Nodes::of(spool, request.folder.as_path(), request.error.is_some());
        Self {
            nodes,
            folder: request.folder.as_path().into(),
            links: request.links.iter().map(|link| link.as_path().into()).collect(),
            subject: request.subject,
            speakers: Speakers::new(),
            beside: Beside::default(),
            drafts: Drafts::new(request.moved_in.clone()),
            stdout: None,
            printed: 0,
            turn: None,
            waiting: Vec::new(),
            error: request.error,
            candidates: 0,
            deaths: Vec::new(),
        }
    }

    /// The node that the call syncs.
    fn synced(&self, call: &Call) -> Option<Node> {
        match call {
            Call::Sync(place, _) => self.nodes.to_sync(place.id()?),
            Call::SyncMapped(mapping) => self.nodes.to_sync(self.nodes.mapped_file(mapping.inode)?),
            _ => None,
        }
    }

    /// Whether the call may change or sync anything in the folder.
    fn touches(&self, call: &Call) -> bool {
        let is_inside = |place| self.nodes.folder_of(place).is_some();
        match call {
            Call::Create { place, .. }
            | Call::Link { to: place, .. }
            | Call::Bind(_, Some(place)) => place.file.is_none() && is_inside(place),
            Call::Remove(place) => place.file.is_some() && is_inside(place),
            Call::Rename { from, to, .. } => {
                from.file.is_some() && (is_inside(from) || is_inside(to))
            }
            Call::Change(place, _) => self.nodes.at(place).is_some(),
            Call::SyncAll(file) => file.is_none_or(|file| self.nodes.shares_its_disk(file)),
            _ => self.synced(call).or_else(|| self.nodes.at(written_file(call)?)).is_some(),
        }
    }

    /// Whether writes to this pipe, terminal or socket are of interest.
    pub(super) fn hears(&self, channel: FileId) -> bool {
        match self.subject {
            Subject::Command => self.stdout == Some(channel),
            Subject::Workload => true,
            Subject::Recovery => false,
        }
    }

    /// Whether a workload could learn from the call, which leaves the folder alone, how far a program is.
    fn speaks(&self, call: &Call) -> bool {
        let changes_a_file = || {
            let is_open = matches!(call, Call::Open { truncates: false, .. });
            !is_open && rules::changes(call).iter().any(|(place, _)| !actions::is_plumbing(place))
        };
        self.subject == Subject::Workload && (matches!(call, Call::Send(..)) || changes_a_file())
    }

    /// Whether `thread` must wait for its turn.
    pub(super) fn holds_back(&mut self, thread: Pid, member: &Member, call: &Call) -> bool {
        let must_wait = match self.touches(call) {
            true => self.turn.is_some(),
            false => self.speaks(call) && self.speakers.holds_back(member),
        };
        self.waiting.extend(must_wait.then_some(thread));
        must_wait
    }

    /// Returns the threads that may now try again.
    pub(super) fn cue(&mut self, cue: Cue) -> Vec<Pid> {
        if matches!(cue, Cue::AtRest) {
            self.speakers.note_rest();
        } else {
            let said = self.speakers.date_note().filter(|_| matches!(cue, Cue::Acknowledged));
            self.nodes.read_mapped();
            self.nodes.push(Step::Aside(Aside::Noted(said)));
        }
        std::mem::take(&mut self.waiting)
    }

    /// Tells the speakers of a workload's call.
    fn listen(&mut self, member: &Member, call: &Call) {
        let opens_inside =
            matches!(call, Call::Open { place, .. } if self.nodes.at(place).is_some());
        if matches!(call, Call::Bind(..)) {
            self.speakers.note_bind(member);
        }
        if self.touches(call) {
            self.speakers.note_use(member);
            self.speakers.note_news();
        } else if opens_inside {
            self.speakers.note_use(member);
        } else if self.speaks(call) {
            let channel = if let Call::Send(channel, _) = call { Some(*channel) } else { None };
            self.speakers.note_words(member, channel);
            self.nodes.read_mapped();
            self.nodes.push(Step::Aside(Aside::Said));
        }
        if let Call::Remove(place) | Call::Rename { from: place, .. } = call
            && self.touches(call)
            && self.nodes.folder_of(place).is_some()
            && self.nodes.at(place).is_none()
        {
            self.note_blind(format!("none of its commands has made {}", place.path.display()));
        }
    }

    /// Returns the `errno` if the call is to fail.
    pub(super) fn before(
        &mut self,
        thread: Pid,
        member: &Member,
        tracee: &mut Tracee,
        call: &Call,
    ) -> Option<i32> {
        if self.subject == Subject::Workload {
            self.listen(member, call);
        }
        if !self.touches(call) {
            let from = |size| match call {
                Call::Write(_, writing) => {
                    tracee.written(*writing, 0, size).map_or(0, |it| it.offset)
                }
                Call::Allocate { keeps_data: true, .. } => size,
                _ => 0,
            };
            let mapped = if let Call::Map { place, .. } = call { Some(place) } else { None };
            if let Some(place) = mapped.or(written_file(call)) {
                self.nodes.before_outside_write(place, from);
            }
            return if self.drafts.follow(call) { self.harm_draft(tracee, call) } else { None };
        } else if matches!(call, Call::Reflink(_)) {
            // As on most file systems, so that the states are the same on all.
            return Some(libc::EOPNOTSUPP);
        }
        self.nodes.read_mapped();
        self.nodes.push(Step::Point { call: describe(call), syncs: self.synced(call) });
        let errno = self.error_for(call);
        if errno.is_some() || self.cuts_short(tracee, call) {
            self.nodes.push(Step::Failed);
        }
        if errno.is_none() && !matches!(call, Call::Write(_, writing) if writing.may_block) {
            self.turn = Some(thread);
        }
        errno
    }

    /// A call on a file that is yet to be moved in has a point only if the error hits it.
    fn harm_draft(&mut self, tracee: &mut Tracee, call: &Call) -> Option<i32> {
        let errno = self.error_for(call);
        if errno.is_some() || self.cuts_short(tracee, call) {
            self.nodes.push(Step::Point { call: describe(call), syncs: None });
            self.nodes.push(Step::Failed);
        }
        errno
    }

    fn error_for(&mut self, call: &Call) -> Option<i32> {
        let needs_space = !matches!(
            call,
            Call::Remove(_) | Call::Change(..) | Call::Resize(_) | Call::Open { .. }
        );
        let is_sync = matches!(call, Call::Sync(..) | Call::SyncMapped(_) | Call::SyncAll(_));
        let index = self.candidates;
        let (counts, errno) = match self.error? {
            // `sync` cannot fail, though `syncfs` can.
            _ if matches!(call, Call::SyncAll(None)) => (false, None),
            DiskError::Full(chosen) => (needs_space, (index == chosen).then_some(libc::ENOSPC)),
            DiskError::Broken(first) => (true, (index >= first).then_some(libc::EIO)),
            DiskError::FailedSync(chosen) => (is_sync, (index == chosen).then_some(libc::EIO)),
            DiskError::ShortWrite(_) | DiskError::FillsUp(_) => (false, None),
        };
        self.candidates += usize::from(counts);
        errno.filter(|_| counts)
    }

    /// Makes the call a short write, if it is the one to be.
    fn cuts_short(&mut self, tracee: &mut Tracee, call: &Call) -> bool {
        let (Some(DiskError::ShortWrite(chosen) | DiskError::FillsUp(chosen)), Call::Write(..)) =
            (self.error, call)
        else {
            return false;
        };
        self.candidates += 1;
        let is_cut = self.candidates > chosen && tracee.shorten(1);
        if is_cut {
            let fills_up = matches!(self.error, Some(DiskError::FillsUp(_)));
            self.error = fills_up.then_some(DiskError::Full(self.candidates));
        }
        is_cut
    }

    /// Returns the threads that may now try again.
    pub(super) fn after(
        &mut self,
        thread: Pid,
        tracee: &Tracee,
        call: &Call,
        result: Option<Result<u64, i32>>,
    ) -> Vec<Pid> {
        if !matches!(result, Some(Err(_)))
            && let Err(error) = self.look(tracee, call, result.and_then(Result::ok))
        {
            self.nodes.cannot(&format!("follow `{}`", describe(call)), &error);
        }
        if self.turn.take_if(|turn| *turn == thread).is_some() {
            self.speakers.note_news();
            std::mem::take(&mut self.waiting)
        } else {
            Vec::new()
        }
    }

    /// Records what the call has done. Without what it has `returned`, it was cut short.
    fn look(&mut self, tracee: &Tracee, call: &Call, returned: Option<u64>) -> io::Result<()> {
        let changed = rules::changes(call).into_iter().map(|(place, _)| place);
        let changed = changed.filter(|place| !actions::is_plumbing(place));
        if let Some(link) = changed
            .filter(|_| !matches!(call, Call::Open { truncates: false, .. }))
            .find_map(|place| self.nodes.link_to(place))
        {
            let why = format!(
                "`{}` is outside the folder, where the link {} leads",
                describe(call),
                link.display()
            );
            self.note_blind(why);
        }
        self.guard_the_way(call);
        self.beside.follow(call, &self.folder);
        if let Call::Rename { from, to, .. } | Call::Link { from, to } = call
            && to.path.starts_with(&self.folder)
            && (from.is_unnamed || !from.path.starts_with(&self.folder))
        {
            for number in self.drafts.take(from) {
                self.nodes.push(Step::Aside(Aside::MovedIn(number)));
            }
        }
        match call {
            Call::Create { place, .. } | Call::Bind(_, Some(place)) => self.nodes.created(place),
            Call::Link { to, .. } => self.nodes.renamed(&[to]),
            Call::Remove(place) => self.nodes.renamed(&[place]),
            Call::Rename { from, to, .. } => self.nodes.renamed(&[to, from]),
            Call::Write(place, writing) => {
                let size = sys::relocate(place)?.file.map_or(0, |file| file.size());
                match returned.map(|count| (count, tracee.written(*writing, count, size))) {
                    Some((count, Ok(written))) => self.nodes.wrote(place, written, count),
                    _ => self.nodes.read_whole(place),
                }
            }
            Call::Open { place, truncates: true, .. }
            | Call::Resize(place)
            | Call::Allocate { place, keeps_data: true } => self.nodes.resized(place),
            Call::Allocate { place, .. } | Call::Reflink(place) => self.nodes.read_whole(place),
            Call::Map { place, .. } => self.nodes.map(place),
            Call::Change(place, Property::Extended) if self.nodes.at(place).is_some() => {
                self.note_blind(format!(
                    "`{}` changed an extended attribute, which no state has",
                    describe(call)
                ));
                Ok(())
            }
            Call::Change(place, property) => {
                self.nodes.changed(place, matches!(property, Property::Times { .. }))
            }
            Call::Sync(place, is_fsync) => {
                if let Some(id) = place.id().filter(|_| returned.is_some()) {
                    self.nodes.synced(id, if *is_fsync { Synced::All } else { Synced::Data });
                }
                Ok(())
            }
            Call::SyncMapped(mapping) => {
                let file = self.nodes.mapped_file(mapping.inode).filter(|_| returned.is_some());
                file.into_iter().for_each(|id| {
                    self.nodes.synced(id, Synced::Bytes(mapping.bytes.start, mapping.bytes.end))
                });
                Ok(())
            }
            Call::SyncAll(_) if returned.is_some() && self.touches(call) => {
                self.nodes.synced_all();
                Ok(())
            }
            Call::Send(channel, _) if self.subject == Subject::Command && self.hears(*channel) => {
                self.printed += returned.unwrap_or(0);
                self.nodes.read_mapped();
                self.nodes.push(if returned.is_some() {
                    Step::Printed(self.printed)
                } else {
                    Step::PrintCut
                });
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// No state has the links and folders by which the folder is reached, so they must stay.
    fn guard_the_way(&mut self, call: &Call) {
        let places = match call {
            Call::Remove(place) => [place, place],
            Call::Rename { from, to, .. } => [from, to],
            _ => return,
        };
        let is_on_the_way = |place: &&Place| {
            let leads_on = |path: &PathBuf| path.starts_with(&place.path);
            let is_above = leads_on(&self.folder) || self.links.iter().any(leads_on);
            is_above && !place.path.starts_with(&self.folder)
        };
        if let Some(place) = places.into_iter().find(is_on_the_way) {
            let (call, path) = (describe(call), place.path.display());
            self.note_blind(format!(
                "`{call}` changed {path}, by which the folder is reached; crash-test the folder that holds it"
            ));
        }
    }

    pub(super) fn exited(&mut self, member: &Member, status: i32) {
        if self.subject == Subject::Workload && self.speakers.note_exit(member) {
            self.nodes.read_mapped();
            self.nodes.push(Step::Aside(Aside::Said));
        }
        if member.is_program && self.subject != Subject::Command {
            // The body knows how it has ended, and whether the test had asked for that.
            return;
        }
        if member.is_program && status == 0 {
            self.nodes.read_mapped();
            self.nodes.push(Step::Exited);
        } else if libc::WIFSIGNALED(status) && !member.is_fake && !self.deaths.contains(&status) {
            self.deaths.push(status);
            self.nodes.push(Step::Died { pid: member.pid, name: member.name.to_string(), status });
        }
    }

    pub(super) fn note_blind(&mut self, what: String) {
        self.nodes.stop(Step::Blind(what));
    }

    /// Returns the threads that were held back.
    pub(super) fn finish(mut self) -> Vec<Pid> {
        for (path, is_synced) in std::mem::take(&mut self.beside).into_sorted() {
            // The link may have been made only after the write.
            let place = Place { path, ..Place::default() };
            if let Some(link) = self.nodes.link_to(&place) {
                let (path, link) = (place.path.display(), link.display());
                self.note_blind(format!(
                    "it wrote {path} outside the folder, where the link {link} leads; crash-test a folder that holds both"
                ));
            }
            self.nodes.push(Step::Aside(Aside::Beside { path: place.path.into(), is_synced }));
        }
        self.nodes.finish();
        self.waiting
    }
}

/// The file whose contents the call changes.
pub(super) fn written_file(call: &Call) -> Option<&Place> {
    match call {
        Call::Open { place, truncates: true, .. }
        | Call::Write(place, _)
        | Call::Resize(place)
        | Call::Allocate { place, .. }
        | Call::Reflink(place) => Some(place),
        _ => None,
    }
}

/// `rename /a -> /b`.
pub(super) fn describe(call: &Call) -> String {
    let Some(action) = actions::of(call, false).pop() else { return String::new() };
    let (target, source) = (text::lossless(&action.target), text::lossless(&action.source));
    match call {
        Call::Open { .. } | Call::Resize(_) => format!("truncate {target}"),
        Call::Rename { .. } => format!("rename {source} -> {target}"),
        _ => format!("{} {target}", action.kind),
    }
}
