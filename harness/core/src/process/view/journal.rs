//! The test's one journal of processes, which every view filters. It only grows.
//!
//! Scans of the tree fill it, and under `trace` so do the tracer's events, which miss nothing.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use harness_base::protocol::trace::Cursor;
use harness_base::{Error, FAST, Result, VecMap, VecSet, lock, poll_until, runtime, scaled, sort};
use harness_sys::{self as sys, Backend, FileId, Id, Pid, Proc, Root, Traced, Tree};

use super::FORK_TO_EXEC;
use super::image::Image;
use crate::scenario::Scenario;

const SAMPLE_EVERY: Duration = Duration::from_millis(25);
const MAX_RECORDS: usize = 250_000;
const MAX_BYTES: usize = 128 << 20;
/// How many changes of title or program the scans keep for one process.
const MAX_IMAGES: usize = 16;

/// One process.
#[derive(Default)]
pub(super) struct Record {
    pub(super) id: Id,
    /// The nearest process that it is known to descend from, wardens and the body aside.
    pub(super) parent: Option<Id>,
    /// The nearest warden above it.
    pub(super) warden: Id,
    /// The tracer saw its birth, so `parent` is certain.
    pub(super) traced: bool,
    pub(super) program: Arc<Image>,
    /// Under `trace`, all that it executed; otherwise, what scans have caught it running.
    pub(super) ran: Vec<Arc<Image>>,
    pub(super) status: Option<i32>,
    /// It has been found missing from the process table.
    pub(super) gone: bool,
}

#[derive(Default)]
pub(super) struct ProcessJournal {
    pub(super) records: Vec<Record>,
    /// The tracer's journal overflowed, so nothing since is exact.
    pub(super) trace_overflowed: bool,
    /// The crashes since then, each with its wait status. Their processes may have no record.
    pub(super) late_crashes: Vec<(Id, i32)>,
    index: HashMap<Id, usize>,
    latest: HashMap<Pid, Id>,
    trees: VecMap<Id, Tree>,
    /// Those that showed no arguments for so long that no scan waits for them again.
    always_blank: VecSet<Id>,
    /// The test's warden.
    test: Id,
    /// What every warden runs, since each is a fork of the test's.
    warden: Option<Image>,
    traced: bool,
    bytes: usize,
    full: bool,
}

/// The journal of the running test. The first call starts the sampling.
pub(super) fn journal(scenario: &Scenario) -> MutexGuard<'_, ProcessJournal> {
    lock(scenario.extension::<OnceLock<Mutex<ProcessJournal>>>().get_or_init(|| {
        let sampler = scenario.clone();
        if !scenario.is_traced() {
            runtime::spawn_thread("sampler", move || sample(&sampler))
                .unwrap_or_else(|it| scenario.fail(it));
        }
        let (test, traced) = (scenario.root().id, scenario.is_traced());
        let warden = test.row().as_ref().and_then(Image::of);
        Mutex::new(ProcessJournal { test, warden, traced, ..ProcessJournal::default() })
    }))
}

fn sample(scenario: &Scenario) {
    let mut cost = Duration::ZERO;
    loop {
        // A large tree is sampled less often, so that this takes a tenth of one core at most.
        std::thread::sleep(SAMPLE_EVERY.max(cost * 9));
        let mut journal = journal(scenario);
        let began = Instant::now();
        journal.trees.retain(&mut |&root, _| root.row().is_some());
        // Only a command's own marker tells the portable back end whose an orphan is.
        let roots: Vec<Root> = match Backend::get() {
            Backend::Exact => Vec::new(),
            Backend::Portable => journal.trees.values().map(Tree::root).collect(),
        };
        for root in roots.into_iter().filter(|root| root.id != scenario.root().id) {
            journal.scan(root);
        }
        journal.scan(scenario.root());
        cost = began.elapsed();
    }
}

/// Brings the journal up to date for the tree under `root`.
pub(super) async fn refresh(scenario: &Scenario, root: Root) -> Result<(), Error> {
    if scenario.is_traced() {
        let mut read = scenario.extension::<tokio::sync::Mutex<Cursor>>().lock().await;
        let trace = scenario.trace_since(&mut read).await?;
        let mut journal = journal(scenario);
        journal.trace_overflowed = trace.dropped > 0;
        journal.late_crashes = trace.late_crashes;
        trace.events.into_iter().for_each(|(_, id, event)| journal.add_traced(id, event));
    }
    // A starter learns that `exec` has succeeded a moment before the new arguments are in place.
    let mut blank = journal(scenario).scan(root);
    if !blank.is_empty() {
        let filled = poll_until!(FAST, {
            blank.retain(|&id| is_blank(id));
            blank.is_empty().then_some(())
        });
        runtime::timeout(scaled(FORK_TO_EXEC), filled).await;
        let mut journal = journal(scenario);
        for id in blank {
            journal.always_blank.insert(id);
        }
        journal.scan(root);
    }
    if journal(scenario).full {
        return Err(Error::unproven(format!(
            "the journal of processes is full: it holds {MAX_RECORDS} of them, or {} MiB of arguments",
            MAX_BYTES >> 20
        )));
    }
    Ok(())
}

fn file(program: &Image) -> Option<FileId> {
    program.executable.as_ref().map(|(_, file)| *file)
}

/// Whether a process is in the middle of `exec` or `exit`, where it shows no arguments.
fn is_blank(id: Id) -> bool {
    sys::arguments(id.pid).is_empty() && id.row().is_some_and(|row| row.is_alive())
}

impl ProcessJournal {
    pub(super) fn get(&self, id: Id) -> Option<&Record> {
        self.index.get(&id).map(|&index| &self.records[index])
    }

    /// Whether this is the body, a warden, or a warden's fork that has yet to execute its program.
    ///
    /// Any program can take a warden's name, so the rest must agree too, as far as it can be seen.
    pub(super) fn is_plumbing(&self, row: &Proc, program: &Image) -> bool {
        let agrees = |warden: &Image| {
            let blank = program.arguments.is_empty() && row.threads <= 1;
            program.name == warden.name
                && (blank || program.arguments == warden.arguments)
                && (program.executable.is_none() || file(program) == file(warden))
        };
        row.id.pid == std::process::id() as Pid || self.warden.as_ref().is_some_and(agrees)
    }

    /// Scans the tree under `root` once, and returns those that it caught with no arguments.
    pub(super) fn scan(&mut self, root: Root) -> Vec<Id> {
        let (mut blank, mut sessions) = (Vec::new(), Vec::new());
        let rows = self.trees.or_insert(root.id, Tree::new(root)).members();
        // For each PID, the parent and the warden that its children get.
        let mut above: VecMap<Pid, (Option<Id>, Id)> = VecMap::new();
        for row in rows {
            let (parent, warden) = above.get(&row.parent).copied().unwrap_or((None, root.id));
            let program = Image::of(&row).unwrap_or(Image::new(&row.name, None, Vec::new()));
            if program.arguments.is_empty() && row.is_alive() && row.threads <= 1 {
                blank.extend((!self.always_blank.contains(&row.id)).then_some(row.id));
            }
            if self.is_plumbing(&row, &program) {
                let is_command =
                    row.parent == self.test.pid && row.id.pid != std::process::id() as Pid;
                above.insert(row.id.pid, (None, if is_command { row.id } else { warden }));
                continue;
            }
            if let Some(index) = self.enter(row.id, parent, warden) {
                self.update(index, warden, program);
                sessions.push((index, row.session));
            }
            above.insert(row.id.pid, (Some(row.id), warden));
        }
        // Last, since a scan can list an orphan before its leader.
        sessions.into_iter().for_each(|(index, session)| self.attribute(index, session));
        blank
    }

    /// A session is only ever inherited, so an orphan descends from its session's leader.
    fn attribute(&mut self, index: usize, session: Pid) {
        let Record { id, parent: None, traced: false, warden, .. } = self.records[index] else {
            return;
        };
        self.records[index].parent = self.latest.get(&session).copied().filter(|&leader| {
            leader != id
                && leader.start <= id.start
                && self.get(leader).is_some_and(|leader| leader.warden == warden)
        });
    }

    fn enter(&mut self, id: Id, parent: Option<Id>, warden: Id) -> Option<usize> {
        if let Some(&index) = self.index.get(&id) {
            return Some(index);
        }
        self.full |= self.records.len() >= MAX_RECORDS || self.bytes > MAX_BYTES;
        if self.full {
            return None;
        }
        let program = parent.and_then(|id| self.get(id)).map(|parent| parent.program.clone());
        self.index.insert(id, self.records.len());
        self.latest.insert(id.pid, id);
        let program = program.filter(|_| self.traced).unwrap_or_default();
        self.records.push(Record { id, parent, warden, program, ..Record::default() });
        Some(self.records.len() - 1)
    }

    fn update(&mut self, index: usize, warden: Id, program: Image) {
        let record = &mut self.records[index];
        if warden != self.test {
            record.warden = warden;
        }
        // A dying process shows less than it did, and what it did show is worth keeping.
        let fading = program.arguments.is_empty()
            || (program.executable.is_none() && program.arguments == record.program.arguments);
        if *record.program == program || (fading && !record.program.arguments.is_empty()) {
            return;
        }
        record.program = Arc::new(program);
        if !self.traced && record.ran.len() < MAX_IMAGES {
            self.bytes += record.program.size();
            record.ran.push(record.program.clone());
        }
    }

    fn add_traced(&mut self, id: Id, event: Traced) {
        let known = self.index.get(&id).copied();
        match (event, known) {
            (Traced::Fork { parent }, _) => {
                let (parent, warden) = match self.get(parent) {
                    Some(record) => (Some(parent), record.warden),
                    None if parent.pid == std::process::id() as Pid => (None, self.test),
                    None => (None, parent),
                };
                if let Some(index) = self.enter(id, parent, warden) {
                    let record = &mut self.records[index];
                    (record.parent, record.traced) = (parent, true);
                }
            }
            (Traced::Exec { name, executable, arguments }, Some(index)) => {
                let program = Arc::new(Image::new(
                    name.to_os().as_bytes(),
                    executable.map(|(path, file)| (path.to_os().into(), file)),
                    arguments.iter().map(|word| word.to_os()).collect(),
                ));
                self.records[index].ran.push(program.clone());
                self.records[index].program = program;
            }
            (Traced::Exit { status }, Some(index)) => self.records[index].status = Some(status),
            (_, None) => {}
        }
    }

    /// The places in the journal of `top` and of all that is known to descend from it.
    pub(super) fn family(&self, top: Id) -> Vec<usize> {
        let mut children = vec![Vec::new(); self.records.len()];
        for (index, record) in self.records.iter().enumerate() {
            if let Some(&parent) = record.parent.and_then(|parent| self.index.get(&parent)) {
                children[parent].push(index);
            }
        }
        let mut found: Vec<usize> = self.index.get(&top).copied().into_iter().collect();
        let mut next = 0;
        while let Some(&index) = found.get(next) {
            found.append(&mut children[index]);
            next += 1;
        }
        sort::ascending(&mut found);
        found.dedup();
        found
    }

    /// What `id` is known to descend from, nearest first.
    pub(super) fn ancestors(&self, id: Id) -> Vec<Id> {
        // With each one's distance from `id`. Sampled parents can form a cycle.
        let mut seen: HashMap<Id, usize> = HashMap::new();
        let (mut line, mut last) = (Vec::new(), id);
        seen.insert(id, 0);
        while let Some(parent) = self.get(last).and_then(|record| record.parent)
            && seen.insert(parent, line.len() + 1).is_none()
        {
            line.push(parent);
            last = parent;
        }
        line
    }
}
