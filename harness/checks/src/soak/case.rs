//! What each round of a soak observed, and the verdict, which depends on nothing else.

use harness_base::evidence::{Finding, Findings, Reason, Report, stable};
use harness_base::protocol::ProcessLabel;
use harness_base::{Caller, Error, VecSet, sort, text};
use harness_core::process::view::Remains;
use harness_sys::Id;
use serde_json::{Value, json};

use super::SoakAction;

/// The processes that make up one start.
#[derive(Clone, Debug)]
pub(super) struct ProcessSet {
    pub(super) host: ProcessLabel,
    pub(super) helpers: Vec<ProcessLabel>,
}

/// One use of a handle.
#[derive(Clone, Debug)]
pub(super) struct Try {
    pub(super) action: SoakAction,
    /// The state before and after, as short text, if the two differ.
    pub(super) change: Option<[String; 2]>,
    /// The state after it is not known.
    pub(super) is_unread: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Bystander {
    pub(super) name: String,
    pub(super) process: ProcessLabel,
    pub(super) alive: bool,
}

/// One round. Its fields are filled in order, so a round that was cut short keeps what it had.
#[derive(Clone, Debug, Default)]
pub(super) struct Case {
    pub(super) old: Option<ProcessSet>,
    /// What the program left for the harness to end, when it had the chance to clean up.
    pub(super) abandoned: Vec<String>,
    pub(super) old_tree: Option<Remains>,
    /// The old host and helpers that are alive after the restart.
    pub(super) survivors: Vec<Id>,
    pub(super) new: Option<ProcessSet>,
    pub(super) stale: Option<Try>,
    pub(super) fresh: Option<Try>,
    pub(super) bystanders: Option<Vec<Bystander>>,
}

#[derive(Clone, Debug)]
pub(super) struct SoakLog {
    name: String,
    pub(super) rounds: usize,
    pub(super) cases: Vec<Case>,
    /// What kept the soak from going on.
    pub(super) obstacle: Option<Finding>,
}

impl ProcessSet {
    pub(super) fn all(&self) -> impl Iterator<Item = &ProcessLabel> {
        std::iter::once(&self.host).chain(&self.helpers)
    }

    fn json(&self, show: fn(&ProcessLabel) -> Value) -> Value {
        let mut entry = json!({ "host": show(&self.host) });
        if !self.helpers.is_empty() {
            entry["helpers"] = self.helpers.iter().map(show).collect();
        }
        entry
    }
}

impl Try {
    fn json(&self, full: bool) -> Value {
        let done = self.action == SoakAction::Done;
        let mut entry = json!({
            "action": if done { "done" } else { "refused" },
            "state": if self.change.is_some() { "changed" } else { "unchanged" },
        });
        if let (true, SoakAction::Refused(why)) = (full, &self.action) {
            entry["reason"] = why.as_str().into();
        }
        if let (true, Some(change)) = (full, &self.change) {
            entry["change"] = json!(change);
        }
        entry
    }
}

impl Case {
    /// What is wrong with this round, given the processes of the rounds before it.
    pub(super) fn judge(&self, earlier: &VecSet<Id>) -> Vec<Finding> {
        let mut all = Vec::new();
        if !self.abandoned.is_empty() {
            let failure = Error::violated("the program exited and left processes behind");
            all.push((Reason::Abandoned, failure.note("abandoned", self.abandoned.join("\n"))));
        }
        all.extend(self.old_tree.iter().flat_map(|remains| remains.judge("the old tree")));
        if let Some(old) = &self.old {
            let known = |id: Id| earlier.contains(&id) || old.all().any(|seen| seen.id == id);
            let lingering = old.all().filter(|seen| self.survivors.contains(&seen.id));
            let reused = self.new.iter().flat_map(ProcessSet::all).filter(|seen| known(seen.id));
            let mut reported = VecSet::new();
            for seen in lingering.chain(reused).filter(|seen| reported.insert(seen.id)) {
                let is_host = self.new.iter().chain([old]).any(|it| it.host.id == seen.id);
                let (code, role) = if is_host {
                    (Reason::HostNotNew, "the host")
                } else {
                    (Reason::HelperNotNew, "a helper")
                };
                let failure = Error::violated(format!("{role} lived through the restart"));
                all.push((code, failure.note("process", seen.line())));
            }
        }
        if let Some(stale) = &self.stale {
            if stale.action == SoakAction::Done {
                let failure = Error::violated("a handle from before the restart was accepted");
                all.push((Reason::StaleAccepted, failure));
            }
            if let Some([before, after]) = &stale.change {
                let failure = Error::violated("a handle from before the restart changed the state");
                let failure = failure.note("before", before).note("after", after);
                all.push((Reason::StaleChangedState, failure));
            }
        }
        if let Some(Try {
            action: SoakAction::Refused(why), change: Some([before, after]), ..
        }) = &self.fresh
        {
            let failure = Error::violated("a fresh action was refused, but changed the state");
            let failure = failure.note("refusal", why).note("before", before).note("after", after);
            let help = "have `state` read only what a successful action changes";
            all.push((Reason::RefusedChangedState, failure.note("help", help)));
        }
        for lost in self.bystanders.iter().flatten().filter(|bystander| !bystander.alive) {
            let failure = Error::violated(format!("the bystander `{}` has exited", lost.name));
            all.push((Reason::BystanderLost, failure.note("process", lost.process.line())));
        }
        all
    }

    /// Whether the fresh action changed the state, if it was done.
    fn has_effect(&self) -> Option<bool> {
        let done = self.fresh.as_ref().filter(|tried| tried.action == SoakAction::Done)?;
        (!done.is_unread).then_some(done.change.is_some())
    }

    fn is_complete(&self) -> bool {
        let identities = self.old.is_some() && self.old_tree.is_some() && self.new.is_some();
        identities && self.stale.is_some() && self.fresh.is_some() && self.bystanders.is_some()
    }

    fn json(&self, number: usize, findings: &[Finding], full: bool) -> Value {
        let show: fn(&ProcessLabel) -> Value =
            if full { in_full } else { |seen| stable::pid(seen.id) };
        let mut entry = json!({ "round": number });
        let bystanders = self.bystanders.as_ref().filter(|all| !all.is_empty());
        let named = |one: &Bystander| (one.name.clone(), show(&one.process));
        let mut codes: Vec<&str> = findings.iter().map(|(reason, _)| reason.code()).collect();
        sort::ascending(&mut codes);
        codes.dedup();
        let fields = [
            ("from", self.old.as_ref().map(|processes| processes.json(show))),
            ("to", self.new.as_ref().map(|processes| processes.json(show))),
            ("stale", self.stale.as_ref().map(|tried| tried.json(full))),
            ("fresh", self.fresh.as_ref().map(|tried| tried.json(full))),
            ("bystanders", bystanders.map(|all| Value::Object(all.iter().map(named).collect()))),
            ("reasons", (!codes.is_empty()).then(|| json!(codes))),
        ];
        for (name, value) in fields {
            if let Some(value) = value {
                entry[name] = value;
            }
        }
        entry
    }
}

impl SoakLog {
    pub(super) fn new(name: &str, rounds: usize) -> Self {
        Self { name: name.into(), rounds, cases: Vec::new(), obstacle: None }
    }

    /// What is wrong with a soak whose rounds are each in order.
    fn judge_whole(&self) -> Option<Finding> {
        let complete = self.cases.iter().filter(|case| case.is_complete()).count();
        if complete < self.rounds.max(1) {
            let message = format!("{complete} of {} ran", text::count(self.rounds, "round"));
            return Some((Reason::Unfinished, Error::unproven(message)));
        }
        let fresh = || self.cases.iter().filter_map(|case| case.fresh.as_ref());
        let mut done = fresh().filter(|tried| tried.action == SoakAction::Done).peekable();
        if done.peek().is_none() {
            let failure =
                Error::unproven("no fresh handle ever worked, so the refusals prove nothing");
            let last = match fresh().next_back().map(|tried| &tried.action) {
                Some(SoakAction::Refused(why)) => why.as_str(),
                _ => "",
            };
            return Some((Reason::NoFreshSuccess, failure.note("refusal", last)));
        }
        done.all(|tried| tried.change.is_none()).then(|| {
            let failure =
                Error::unproven("no fresh action changed the state that the driver reads");
            let help = "have `state` read what an action changes, or it cannot see a stale one";
            (Reason::StateBlind, failure.note("help", help))
        })
    }

    pub(super) fn report(&self, caller: Caller) -> Report {
        let (mut findings, mut earlier) = (Findings::default(), VecSet::new());
        let (mut stable, mut full, mut sampled) = (Vec::new(), Vec::new(), None);
        let mut add = |(code, failure): Finding, round: Option<usize>| {
            let round = round.map_or(String::new(), |number| format!(", round {number}"));
            findings
                .add(code, failure.context(&format!("soak of `{}`{round}", self.name)).at(caller));
        };
        let mut in_order = true;
        // Otherwise it may be the driver that is blind.
        let shows_effects = self.cases.iter().any(|case| case.has_effect() == Some(true));
        for (case, number) in self.cases.iter().zip(1..) {
            let mut found = case.judge(&earlier);
            if shows_effects && case.has_effect() == Some(false) {
                let failure = Error::violated("a fresh action was done, but changed nothing");
                let help = "have `state` read something that every action changes, such as a count";
                found.push((Reason::DoneChangedNothing, failure.note("help", help)));
            }
            // It is the back end's doubt and not the round's, so the soak has it once.
            sampled = found.extract_if(.., |(code, _)| *code == Reason::Sampled).next().or(sampled);
            let sets = case.old.iter().chain(&case.new);
            for one in sets.flat_map(ProcessSet::all) {
                earlier.insert(one.id);
            }
            stable.push(case.json(number, &found, false));
            full.push(case.json(number, &found, true));
            in_order &= found.is_empty();
            found.into_iter().for_each(|finding| add(finding, Some(number)));
        }
        if let Some((code, failure)) = self.obstacle.clone() {
            let round = Some(self.cases.len()).filter(|&number| number > 0);
            add((code, failure.seen_at(harness_sys::now())), round);
        } else if let Some(finding) = self.judge_whole().filter(|_| in_order) {
            add(finding, None);
        }
        if let Some((code, failure)) = sampled {
            add((code, failure.seen_at(harness_sys::now())), None);
        }
        let entry = |cases: Vec<Value>| {
            let mut entry = json!({ "name": self.name, "rounds": self.rounds });
            if !cases.is_empty() {
                entry["cases"] = cases.into();
            }
            entry
        };
        findings.report(entry(stable), entry(full))
    }
}

fn in_full(ProcessLabel { id, command, is_paused }: &ProcessLabel) -> Value {
    json!({ "id": { "pid": id.pid, "start": id.start }, "command": command, "is_paused": is_paused })
}

#[cfg(test)]
mod tests {
    use harness_base::Verdict::{self, Held, Unproven, Violated};

    use super::*;

    fn seen(pid: i32) -> ProcessLabel {
        ProcessLabel { id: Id { pid, start: 1 }, command: "app".into(), is_paused: false }
    }

    fn change() -> Option<[String; 2]> {
        Some(["0".into(), "1".into()])
    }

    fn case(round: i32) -> Case {
        let processes = |start| {
            Some(ProcessSet { host: seen(10 * start), helpers: vec![seen(10 * start + 1)] })
        };
        Case {
            old: processes(round),
            abandoned: Vec::new(),
            old_tree: Some(Remains { root_captured: true, ..Remains::default() }),
            survivors: Vec::new(),
            new: processes(round + 1),
            stale: Some(Try {
                action: SoakAction::Refused("stale".into()),
                change: None,
                is_unread: false,
            }),
            fresh: Some(Try { action: SoakAction::Done, change: change(), is_unread: false }),
            bystanders: Some(vec![Bystander { name: "db".into(), process: seen(5), alive: true }]),
        }
    }

    /// Judges two rounds, after changing the last `count` of them.
    fn judge(count: usize, mutate: fn(&mut Case) -> Option<()>) -> (Verdict, String) {
        let mut log = SoakLog { cases: vec![case(1), case(2)], ..SoakLog::new("app", 2) };
        log.cases.iter_mut().rev().take(count).for_each(|case| mutate(case).unwrap());
        let report = log.report(harness_base::caller());
        (report.verdict(), report.reasons().join(" "))
    }

    #[test]
    #[allow(clippy::unit_arg)]
    fn changing_one_field_at_a_time_gives_that_field_s_reason() {
        type Row = (fn(&mut Case) -> Option<()>, Verdict, &'static str);
        let rows: [Row; 18] = [
            (|_| Some(()), Held, ""),
            (|it| Some(it.abandoned.push("helper".into())), Violated, "abandoned"),
            (|it| Some(it.old_tree.as_mut()?.alive.push("app".into())), Violated, "still-alive"),
            (|it| Some(it.old_tree.as_mut()?.lost.push("?".into())), Unproven, "identity-lost"),
            (|it| Some(it.old_tree.as_mut()?.sampled = true), Unproven, "sampled"),
            (|it| Some(it.survivors.push(seen(20).id)), Violated, "host-not-new"),
            (|it| Some(it.survivors.push(seen(21).id)), Violated, "helper-not-new"),
            (|it| Some(it.new.as_mut()?.host = seen(20)), Violated, "host-not-new"),
            (|it| Some(it.new.as_mut()?.helpers[0] = seen(11)), Violated, "helper-not-new"),
            (|it| Some(it.stale.as_mut()?.action = SoakAction::Done), Violated, "stale-accepted"),
            (|it| Some(it.stale.as_mut()?.change = change()), Violated, "stale-changed-state"),
            (|it| Some(it.bystanders.as_mut()?[0].alive = false), Violated, "bystander-lost"),
            (|it| it.old.take().map(drop), Unproven, "unfinished"),
            (|it| it.old_tree.take().map(drop), Unproven, "unfinished"),
            (|it| it.new.take().map(drop), Unproven, "unfinished"),
            (|it| it.stale.take().map(drop), Unproven, "unfinished"),
            (|it| it.fresh.take().map(drop), Unproven, "unfinished"),
            (|it| it.bystanders.take().map(drop), Unproven, "unfinished"),
        ];
        for (mutate, verdict, reason) in rows {
            assert_eq!(judge(1, mutate), (verdict, reason.into()));
        }
    }

    #[test]
    #[allow(clippy::unit_arg)]
    fn one_fresh_action_must_work_and_show_in_the_state() {
        let refuse_late =
            |it: &mut Case| Some(it.fresh.as_mut()?.action = SoakAction::Refused("no".into()));
        let blind = |it: &mut Case| Some(it.fresh.as_mut()?.change = None);
        let refuse = |it: &mut Case| Some(it.fresh = it.stale.clone());

        assert_eq!(judge(1, refuse).0, Held);
        assert_eq!(judge(1, refuse_late), (Violated, "refused-changed-state".into()));
        assert_eq!(judge(1, blind), (Violated, "done-changed-nothing".into()));
        assert_eq!(judge(2, refuse), (Unproven, "no-fresh-success".into()));
        assert_eq!(judge(2, blind), (Unproven, "state-blind".into()));
    }
}
