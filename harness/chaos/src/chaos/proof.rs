//! What a schedule must show: that its faults touched something, and that a node answered afterwards.

use std::sync::Arc;
use std::time::{Duration, Instant};

use harness_base::evidence::Reason;
use harness_base::{Error, FAST, SLOW, lock, poll_until, runtime, scaled};

use super::fault::{Fault, Kind};
use super::record::{Entry, Phase, Progress, Record};
use crate::recovery::Recovery;

/// How long a workload that has only read gets to begin a write, or the reverse, once it has had an answer.
const GRACE: Duration = Duration::from_secs(1);

/// What can tell that a node has answered. The first that a test has is the one that counts.
#[derive(PartialEq)]
enum Witness {
    History,
    Note,
    Tcp,
}

/// The witness, and for each sort of answer that it can give, whether one has come since the last
/// fault, if one has been asked for. `None` unless there have been faults, and all are over.
fn answers(record: &Record, progress: &Progress) -> Option<(Witness, Vec<Option<bool>>)> {
    let healed = progress.healed()?;
    let successes = Recovery::of(record.scenario()).successes(progress.began, healed);
    Some(match progress.noted {
        _ if !successes.is_empty() => (Witness::History, successes),
        Some(time) => (Witness::Note, vec![Some(time > healed)]),
        None => (Witness::Tcp, vec![Some(progress.has_sent_answer)]),
    })
}

/// Why the faults of a `kind`, or with none all faults, have touched nothing, and the cure.
fn why_idle(progress: &Progress, kind: Option<&Kind>) -> Option<(&'static str, &'static str)> {
    if progress.of_kind(kind).any(|entry| progress.has_touched(entry)) {
        None
    } else if progress.of_kind(kind).any(|entry| entry.fired.get()) {
        let help = "have the clients use every node, or leave out those that nothing uses. A client\n\
            that does not use TCP must call `note_answer()`";
        Some(("no client and no other node used their nodes", help))
    } else if progress.of_kind(kind).any(Entry::was_in_force) {
        let help = "have the nodes reach each other by their hosts' names or addresses, or\n\
            lengthen `lasting`";
        Some(("no traffic between the nodes met them", help))
    } else {
        Some(("none began", "give it a fault, and a workload that lasts to the end"))
    }
}

/// It never ends.
pub(super) async fn watch(record: &Arc<Record>) {
    loop {
        let began = Instant::now();
        look(record, false).await;
        runtime::sleep(began.elapsed().max(SLOW)).await;
    }
}

/// Looks at the nodes' sockets, if they can show something that is still missing.
pub(super) async fn look(record: &Arc<Record>, is_last: bool) {
    // How many steps the faults have taken. During one there may be calls, as by a check of readiness.
    let stage = |progress: &Progress| {
        let is_quiet = !progress.entries.iter().any(Entry::is_changing);
        is_quiet.then(|| progress.entries.iter().map(|entry| entry.times.len()).sum::<usize>())
    };
    let record = record.clone();
    let look = move || {
        let mut clients = lock(&record.clients);
        let before = {
            let progress = record.progress.lock();
            let lacks_answer =
                answers(&record, &progress) == Some((Witness::Tcp, vec![Some(false)]));
            stage(&progress).filter(|_| lacks_answer || !progress.unused.is_empty())
        };
        let Some(before) = before else { return };
        let sight = clients.look(record.scenario(), &record.nodes, before, is_last);
        let mut progress = record.progress.lock();
        if stage(&progress) == Some(before) {
            let held = progress.held();
            let is_watched = |node: &usize| sight.listening.contains(node) || held.contains(node);
            progress.unused.retain(|node| is_watched(node) && !sight.used.contains(node));
            progress.has_sent_answer |= sight.has_answer && progress.healed().is_some();
        }
    };
    let _ = runtime::fakes().run_blocking(look).await;
}

/// After the last fault: lets the workload go on until it has given all the proof that it can.
pub(super) async fn linger(record: &Record) {
    let mut grace_ends = None;
    let mut is_done = || {
        let progress = record.progress.lock();
        let answers = answers(record, &progress).filter(|_| progress.phase == Phase::Running);
        let Some((_, answers)) = answers else { return true };
        let lacks_use = |kind| {
            progress.of_kind(kind).any(|it| it.fired.get()) && why_idle(&progress, kind).is_some()
        };
        let mut kinds = progress.owed.iter().map(Some).chain([None]);
        if answers.contains(&Some(false)) || !progress.is_shrunk && kinds.any(lacks_use) {
            return false;
        }
        let grace_ends = *grace_ends.get_or_insert(Instant::now() + scaled(GRACE));
        !answers.contains(&None) || grace_ends < Instant::now()
    };
    let what = "the nodes to answer their clients after the last fault";
    let _waiting = record.scenario().waiting(what, record.reporter.caller);
    let done = poll_until!(FAST, is_done().then_some(()));
    runtime::timeout(record.scenario().wait_limit(), done).await;
}

/// When kills and power cuts had all nodes down, each with the fault that began then.
fn blackouts<'a>(record: &Record, progress: &'a Progress) -> Vec<(u64, &'a Fault)> {
    let is_deadly = |entry: &&Entry| entry.fired.get() && entry.fault.kind().is_deadly();
    let deadly = progress.entries.iter().filter(is_deadly);
    let has_all_down = |(time, _): &(u64, _)| {
        let in_force = deadly.clone().filter(|it| (it.times[1]..=it.times[2]).contains(time));
        in_force.map(|entry| entry.fault.nodes.len()).sum::<usize>() == record.nodes.0.len()
    };
    deadly.clone().map(|entry| (entry.times[1], &entry.fault)).filter(has_all_down).collect()
}

/// After the last fault: one that took all nodes down, if the workload answers and no read has shown
/// yet what survives that. Whether a read or a write comes first after it is often a matter of chance.
pub(super) fn unproven_blackout(record: &Record) -> Option<Fault> {
    let (times, fault) = {
        let progress = record.progress.lock();
        let (_, answers) = answers(record, &progress)?;
        let (times, faults): (Vec<_>, Vec<_>) = blackouts(record, &progress).into_iter().unzip();
        (times, faults.last().copied().filter(|_| !answers.contains(&Some(false)))?.clone())
    };
    let checks = Recovery::of(record.scenario()).loss_checks.clone();
    checks.iter().any(|could_hide_loss| could_hide_loss(&times)).then_some(fault)
}

/// Tells the histories of a schedule that has run its course.
pub(super) fn tell_histories(record: &Record) {
    let progress = record.progress.lock();
    let Some(healed) = progress.healed().filter(|_| progress.failure.is_none()) else { return };
    let mut recovery = Recovery::of(record.scenario());
    recovery.healed = recovery.healed.max(healed);
    recovery.blackouts.extend(blackouts(record, &progress).into_iter().map(|(time, _)| time));
}

pub(super) fn judge(record: &Record) {
    let progress = record.progress.lock();
    let add = |reason, failure: Error, help| {
        record.reporter.add(reason, failure.note("help", record.reporter.help_unless_failed(help)));
    };
    let add_idle = |reason, what: &str, (why, help)| {
        add(reason, Error::unproven(format!("{what} touched nothing: {why}")), help);
    };
    if progress.failure.is_some() {
        return;
    }
    if let Some((witness, answers)) = answers(record, &progress)
        && !answers.contains(&Some(true))
    {
        let why = match witness {
            Witness::History => "no operation of a history has succeeded since",
            Witness::Note => "`note_answer()` has not been called since",
            Witness::Tcp => {
                "none has been seen to send data to one since. Only TCP is seen, and only on\n\
                Linux: any other client must call `note_answer()`"
            }
        };
        let help = "the nodes may hang, or fail every request. If they do not, keep the clients at them\n\
            until `during` ends, give each request a timeout, and connect again after an error";
        let failure = Error::unproven("no node answered a client after the last fault");
        return add(Reason::NoFreshSuccess, progress.explain(failure.note("why", why), None), help);
    } else if progress.is_shrunk {
        return;
    }
    if let Some(idle) = why_idle(&progress, None) {
        add_idle(Reason::IdleSchedule, "the faults of the schedule", idle);
    } else {
        for kind in &progress.owed {
            if let Some(idle) = why_idle(&progress, Some(kind)) {
                add_idle(Reason::UnfiredFault, &format!("the faults `{}`", kind.name()), idle);
            }
        }
    }
}
