//! The verdict on a target, as a pure function of what was observed.

use std::path::{Path, PathBuf};

use harness_base::evidence::{Findings, Reason, object};
use harness_base::{Error, sort, text};
use serde_json::Value;

use super::log::{Observed, Sign};
use super::scan::{FileEntry, Scan};

const MAX_DIFFERENCES: usize = 100;
const SHOWN: usize = 8;
const OTHER_OWNER: &str = "has another owner";

/// Each sign short of a change, with its reason code and what to do about it.
const DOUBTS: [(Sign, Reason, &str); 5] = [
    (
        Sign::ParentCreated,
        Reason::ParentCreated,
        "a new folder cannot be watched from its first moment; create it before `deny_writes`",
    ),
    (
        Sign::ParentReplaced,
        Reason::ParentReplaced,
        "the path led somewhere unwatched meanwhile; keep the folders above the target in place",
    ),
    (
        Sign::OpenedForWriting,
        Reason::OpenedForWriting,
        "a write through a memory map makes no event; have the program open the file read-only",
    ),
    (
        Sign::Overflow,
        Reason::Overflow,
        "raise fs.inotify.max_queued_events, or use `deny_writes_fresh`, which has no siblings",
    ),
    (Sign::WatchLost, Reason::WatchLost, "keep the target's file system mounted"),
];

#[derive(Clone)]
pub(super) struct Observations<'a> {
    pub(super) target: &'a Path,
    pub(super) before: &'a Scan,
    pub(super) seen: Observed,
    /// `None` while the watch goes on.
    pub(super) end: Option<End>,
}

#[derive(Clone)]
pub(super) struct End {
    pub(super) at: u64,
    pub(super) after: Scan,
    /// Every event up to the end is known to have been read.
    pub(super) barrier: bool,
}

impl Observations<'_> {
    /// A violation stands alone. Which doubts come with it can depend on load and on the back end,
    /// and the reasons go into snapshots; the journal has them all.
    pub(super) fn judge(&self) -> Findings {
        let mut findings = Findings::default();
        if let Some(violation) = self.violation() {
            let code =
                if self.before.entries.is_empty() { Reason::Created } else { Reason::Changed };
            findings.add(code, violation);
            return findings;
        }
        let doubt = |why: String, help: &str, at: u64| {
            let target = self.target.display();
            Error::unproven(format!("cannot prove that {target} was never written: {why}"))
                .note("help", help)
                .seen_at(at)
        };
        for (sign, code, help) in DOUBTS {
            let event = self.seen.first(sign).map(|seen| (&seen.path, seen.what, seen.at));
            if let Some((path, what, at)) = event.or_else(|| self.parent_difference(sign)) {
                findings.add(code, doubt(self.sentence(path, what), help, at));
            }
        }
        let Some(End { at, after, barrier }) = &self.end else { return findings };
        if let Some((path, error)) = after.unreadable.as_slice().first() {
            let why = self.sentence(path, &format!("cannot be read: {error}"));
            findings
                .add(Reason::Unreadable, doubt(why, "leave it readable until the test ends", *at));
        }
        if !barrier {
            let why = "no change was seen, but this system's watcher may miss one".into();
            let help = "run the test on Linux, or take the report with `finish()` and accept this";
            findings.add(Reason::NoBarrier, doubt(why, help, *at));
        }
        findings
    }

    fn violation(&self) -> Option<Error> {
        let (event, differences) = (self.seen.first(Sign::Changed), self.differences());
        let at = event.map(|event| event.at);
        let at = at.or(self.end.as_ref().filter(|_| !differences.is_empty()).map(|end| end.at))?;
        let (mut events, mut outcome) = (Vec::new(), Vec::new());
        for seen in &self.seen.journal {
            events.push(self.sentence(&seen.path, seen.what));
        }
        events.dedup();
        for (path, what) in &differences {
            outcome.push(self.sentence(path, what));
        }
        if outcome.is_empty() && self.end.is_some() && self.before.entries.is_empty() {
            outcome.push("it is gone again".into());
        }
        let verb = if self.before.entries.is_empty() { "created" } else { "changed" };
        let message = format!("{} was {verb}, and writes to it are denied", self.target.display());
        let violation = Error::violated(message).note("seen", list(events));
        let help = match differences.iter().any(|(_, what)| *what == OTHER_OWNER) {
            true => {
                "under root, `unprivileged()` gives the test's files away; call it before `deny_writes`"
            }
            false => "",
        };
        Some(violation.note("now", list(outcome)).note("help", help).seen_at(at))
    }

    /// How the target differs at the end, each as the rest of a sentence about a path.
    fn differences(&self) -> Vec<(&PathBuf, &'static str)> {
        let Some(End { after, .. }) = &self.end else { return Vec::new() };
        let mut differences = Vec::new();
        for (path, was) in &self.before.entries {
            let what = match after.entries.get(path) {
                Some(now) => difference(was, now),
                None => (!after.unreadable.contains_key(path)).then_some("is gone"),
            };
            if let Some(what) = what {
                differences.push((path, what));
            }
        }
        for (path, _) in &after.entries {
            if !self.before.entries.contains_key(path) {
                differences.push((path, "exists"));
            }
        }
        sort::by(&mut differences, &|a, b| a.0.cmp(b.0));
        differences.truncate(MAX_DIFFERENCES);
        differences
    }

    /// A folder above the target that shows `sign` at the end. A removed folder makes no event
    /// while a process still has it open.
    fn parent_difference(&self, sign: Sign) -> Option<(&PathBuf, &'static str, u64)> {
        let end = self.end.as_ref()?;
        let mut pairs = self.before.parents.iter().zip(&end.after.parents);
        let ((path, was), _) = pairs.find(|(before, after)| before != after)?;
        match (sign, was) {
            (Sign::ParentCreated, None) => Some((path, "was created", end.at)),
            (Sign::ParentReplaced, Some(_)) => Some((path, "was removed or replaced", end.at)),
            _ => None,
        }
    }

    fn sentence(&self, path: &Path, what: &str) -> String {
        match path.strip_prefix(self.target) {
            Ok(below) if below.as_os_str().is_empty() => format!("it {what}"),
            below => format!("{} {what}", below.unwrap_or(path).display()),
        }
    }

    /// The fields of the full evidence.
    pub(super) fn details(&self, seconds: &dyn Fn(u64) -> f64) -> Value {
        let shown = |path: &Path| Value::from(text::lossless(path.as_os_str()));
        let parent = |scan: Option<&Scan>| match scan.and_then(|scan| scan.parents.last()?.1) {
            Some(file) => {
                object(&mut [("device", file.device.into()), ("inode", file.inode.into())])
            }
            None => Value::Null,
        };
        let (mut journal, mut differences) = (Vec::new(), Vec::new());
        for seen in &self.seen.journal {
            let (at, path) = (seconds(seen.at).into(), shown(&seen.path));
            journal.push(object(&mut [("at", at), ("path", path), ("what", seen.what.into())]));
        }
        for (path, what) in self.differences() {
            differences.push(object(&mut [("path", shown(path)), ("what", what.into())]));
        }
        object(&mut [
            ("path", shown(self.target)),
            ("entries", self.before.entries.len().into()),
            ("finished", self.end.is_some().into()),
            ("barrier", self.end.as_ref().is_some_and(|end| end.barrier).into()),
            ("parent_before", parent(Some(self.before))),
            ("parent_after", parent(self.end.as_ref().map(|end| &end.after))),
            ("journal", Value::Array(journal)),
            ("journal_truncated", self.seen.truncated.into()),
            ("differences", Value::Array(differences)),
        ])
    }
}

fn difference(was: &FileEntry, now: &FileEntry) -> Option<&'static str> {
    // A digest is missing where the file could not be read, which is a doubt of its own.
    let digests_differ = was.digest.as_ref().zip(now.digest.as_ref()).is_some_and(|(a, b)| a != b);
    let checks = [
        (was.identity != now.identity, "is another file"),
        (was.size != now.size || digests_differ, "has other contents"),
        (was.mode != now.mode, "has other permissions"),
        (was.owner != now.owner, OTHER_OWNER),
        (was.links != now.links, "has another number of links"),
        (was.times != now.times, "has other timestamps"),
    ];
    checks.into_iter().find_map(|(differs, what)| differs.then_some(what))
}

fn list(mut lines: Vec<String>) -> String {
    if lines.len() > SHOWN {
        lines.truncate(SHOWN);
        lines.push("and more, listed in evidence.json".into());
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use harness_base::Verdict::{self, Held, Unproven, Violated};
    use harness_sys::FileId;
    use serde_json::json;

    use super::super::log::FileEvent;
    use super::*;

    const TARGET: &str = "/work/secret";

    fn identity(inode: u64) -> FileId {
        FileId { device: 1, inode }
    }

    fn entry() -> FileEntry {
        FileEntry {
            identity: identity(3),
            mode: 0o100_600,
            owner: (1, 1),
            links: 1,
            size: 5,
            times: [1, 2, 3, 4],
            digest: Some("aa".into()),
        }
    }

    fn absent() -> Scan {
        let parents = vec![("/".into(), Some(identity(1))), ("/work".into(), Some(identity(2)))];
        Scan { parents, ..Scan::default() }
    }

    fn existing() -> Scan {
        Scan { entries: vec![(TARGET.into(), entry())].into(), ..absent() }
    }

    /// Judges clean facts about `before`, after `mutate` has had them.
    fn judged(before: &Scan, mutate: impl FnOnce(&mut Observed, &mut End)) -> (Verdict, String) {
        let mut seen = Observed::default();
        let mut end = End { at: 9, after: before.clone(), barrier: true };
        mutate(&mut seen, &mut end);
        let observations = Observations { target: TARGET.as_ref(), before, seen, end: Some(end) };
        let report = observations.judge().report(json!({}), json!({}));
        (report.verdict(), report.reasons().join(" "))
    }

    fn event(sign: Sign) -> FileEvent {
        FileEvent { at: 5, sign, path: TARGET.into(), what: "did something" }
    }

    #[test]
    fn clean_facts_hold() {
        for before in [absent(), existing()] {
            assert_eq!(judged(&before, |_, _| {}), (Held, String::new()));
        }
    }

    #[test]
    fn each_changed_field_of_an_entry_is_a_violation() {
        let mutations: [fn(&mut FileEntry); 12] = [
            |entry| entry.identity.device += 1,
            |entry| entry.identity.inode += 1,
            |entry| entry.mode += 1,
            |entry| entry.owner.0 += 1,
            |entry| entry.owner.1 += 1,
            |entry| entry.links += 1,
            |entry| entry.size += 1,
            |entry| entry.times[0] += 1,
            |entry| entry.times[1] += 1,
            |entry| entry.times[2] += 1,
            |entry| entry.times[3] += 1,
            |entry| entry.digest = Some("ab".into()),
        ];
        for (index, mutate) in mutations.into_iter().enumerate() {
            let outcome =
                judged(&existing(), |_, end| end.after.entries.values_mut().for_each(mutate));
            assert_eq!(outcome, (Violated, "changed".into()), "spoiler {index}");
        }
    }

    #[test]
    fn an_entry_more_or_less_is_a_violation() {
        let add = |path: &'static str| {
            move |_: &mut Observed, end: &mut End| {
                drop(end.after.entries.insert(path.into(), entry()))
            }
        };
        assert_eq!(judged(&absent(), add(TARGET)), (Violated, "created".into()));
        assert_eq!(judged(&existing(), add("/work/secret/new")), (Violated, "changed".into()));
        let gone = judged(&existing(), |_, end| end.after.entries.clear());
        assert_eq!(gone, (Violated, "changed".into()));
    }

    #[test]
    fn each_sign_alone_prevents_held() {
        let changed = judged(&absent(), |seen, _| seen.journal.push(event(Sign::Changed)));
        assert_eq!(changed, (Violated, "created".into()));
        for (sign, code, _) in DOUBTS {
            let outcome = judged(&existing(), |seen, _| seen.journal.push(event(sign)));
            assert_eq!(outcome, (Unproven, code.to_string()));
        }
    }

    #[test]
    fn each_gap_at_the_end_is_unproven() {
        let no_barrier = judged(&absent(), |_, end| end.barrier = false);
        assert_eq!(no_barrier, (Unproven, "no-barrier".into()));
        for (index, now) in [(0, Some(identity(7))), (1, Some(identity(7))), (1, None)] {
            let outcome = judged(&absent(), |_, end| end.after.parents[index].1 = now);
            assert_eq!(outcome, (Unproven, "parent-replaced".into()));
        }
        let mut orphan = absent();
        orphan.parents[1].1 = None;
        let outcome = judged(&orphan, |_, end| end.after = absent());
        assert_eq!(outcome, (Unproven, "parent-created".into()));
        let unreadable = judged(&existing(), |_, end| {
            end.after.entries.clear();
            end.after.unreadable.insert(TARGET.into(), "Permission denied".into());
        });
        assert_eq!(unreadable, (Unproven, "unreadable".into()));
    }

    #[test]
    fn no_doubt_alters_the_reasons_of_a_violation() {
        let outcome = judged(&existing(), |seen, end| {
            seen.journal.extend(DOUBTS.map(|(sign, ..)| event(sign)));
            seen.journal.push(event(Sign::Changed));
            end.barrier = false;
        });
        assert_eq!(outcome, (Violated, "changed".into()));
    }
}
