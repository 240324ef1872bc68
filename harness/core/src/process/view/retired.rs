//! Proving that nothing in a view is alive.
//!
//! A scan races with forks and exits, so an empty one proves nothing. For a command, its warden's
//! `ECHILD` is the proof. Elsewhere it is this: the topmost survivor of a dead family must be a
//! child of a process above the family, so those lists of children are read until they stand still.

use std::time::{Duration, Instant};

use harness_base::evidence::{Finding, Reason, Report, object};
use harness_base::{
    At, Caller, Error, FAST, Result, caller, poll_until, runtime, scaled, settings,
};
use harness_sys::{self as sys, Backend, Id, Pid, Proc, Tree};

use super::image::Image;
use super::journal::{ProcessJournal, journal};
use super::{LISTED, OwnedProcess, Processes, Scope, check, list};
use crate::process::command::Commands;

/// How long a view in which nothing is seen alive has to prove itself empty.
const PROOF_LIMIT: Duration = Duration::from_secs(5);

/// All that the verdict on "all retired" depends on.
#[derive(Clone, Debug, Default)]
pub struct Remains {
    /// The view has a warden above all that it should cover.
    pub root_captured: bool,
    /// The members that are alive.
    pub alive: Vec<String>,
    /// Each way in which a member may have slipped out of sight.
    pub lost: Vec<String>,
    /// The back end can miss an orphan.
    pub sampled: bool,
}

impl Remains {
    /// What is wrong with the claim that nothing in `label` is alive.
    pub fn judge(&self, label: &str) -> Vec<Finding> {
        let doubt =
            |why: &str| Error::unproven(format!("cannot prove that {label} is empty: {why}"));
        let lines = |all: &[String]| all[..all.len().min(LISTED)].join("\n");
        if !self.alive.is_empty() {
            let failure = Error::violated(format!("not all of {label} has retired"));
            return vec![(Reason::StillAlive, failure.note("alive", lines(&self.alive)))];
        }
        let mut all = Vec::new();
        if !self.root_captured {
            all.push((Reason::RootNotCaptured, doubt("no warden is above all of it")));
        }
        if !self.lost.is_empty() {
            let failure = doubt("a process may have slipped out of sight");
            all.push((Reason::IdentityLost, failure.note("cause", lines(&self.lost))));
        }
        if self.sampled {
            all.push((Reason::Sampled, doubt("the portable back end can miss an orphan")));
        }
        all
    }
}

impl Processes {
    /// Checks that nothing in the view is alive now, and hands the report to the test to judge.
    ///
    /// It is `Held` if every process has exited (zombies count), and none can have been missed.
    /// This does not wait for anything to exit; [`wait_gone`](Self::wait_gone) does.
    ///
    /// When a process exits, an ancestor adopts its children. Without `trace`, the harness cannot
    /// tell such an orphan from the ancestor's own child. So the view of one
    /// [`OwnedProcess`] is `Unproven` while an ancestor has a live child that
    /// started after that process, such as a worker's replacement. Use `trace` or `wait_gone`
    /// there.
    ///
    /// A report that the test never reads must be `Held`. Inside `eventually` or `always`, only the
    /// closure's result counts.
    #[track_caller]
    pub fn all_retired(&self) -> impl Future<Output = Report> + Send + use<> {
        let (view, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let remains = view.remains().await;
            let findings = remains.judge(&view.label);
            let details = object(&mut [
                ("of", (&*view.label).into()),
                ("root_captured", remains.root_captured.into()),
                ("alive", remains.alive.into()),
                ("lost", remains.lost.into()),
            ]);
            check::keep(&view.scenario, "all_retired", findings, [object(&mut []), details], caller)
                .await
        })
    }

    /// Waits until no process that is known to be in the view is alive, for at most 30 seconds.
    ///
    /// [`all_retired`](Self::all_retired) also proves that there is none unknown.
    #[track_caller]
    pub fn wait_gone(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        runtime::boxed(self.clone().gone(caller()))
    }

    async fn gone(self, caller: Caller) -> Result<(), Error> {
        let mut alive = Vec::new();
        let wait = poll_until!(FAST, {
            let scan = async {
                alive = self.living().await?;
                for process in &alive {
                    process.exit().await;
                }
                let is_empty = self.settled().is_some() && self.living().await?.is_empty();
                Ok::<_, Error>(is_empty.then_some(()))
            };
            scan.await.transpose()
        });
        match self.scenario.bounded(&format!("{} to be gone", self.label), caller, wait).await {
            Ok(done) => done.at(caller),
            Err(timeout) => Err(timeout.note("alive", list(&self.living().await.unwrap_or(alive)))),
        }
    }

    #[doc(hidden)]
    pub async fn remains(&self) -> Remains {
        let mut remains = Remains {
            root_captured: self.is_covered() && self.scenario.root().id.row().is_some(),
            sampled: Backend::get() == Backend::Portable,
            ..Remains::default()
        };
        let until = Instant::now() + scaled(PROOF_LIMIT);
        remains.lost = poll_until!(FAST, {
            match self.living().await {
                Ok(alive) => remains.alive = alive.iter().map(OwnedProcess::to_string).collect(),
                Err(failure) => return Some(vec![failure.message().into()]),
            }
            let too_fast = || vec!["processes come and go faster than they can be seen".into()];
            match remains.alive.is_empty() {
                true => self.settled().or_else(|| (Instant::now() >= until).then(too_fast)),
                false => Some(Vec::new()),
            }
        })
        .await;
        remains
    }

    /// After a scan that found nothing alive, what may have been lost; `None` to scan again.
    fn settled(&self) -> Option<Vec<String>> {
        match &self.scope {
            Scope::Command(end) => {
                Some(end()?.err().map(|failure| failure.message().into()).into_iter().collect())
            }
            Scope::Test => {
                let body = std::process::id() as Pid;
                let was_quiet = Commands::of(&self.scenario).is_quiet();
                let holders = [body, self.root.id.pid];
                let children = live_children(&holders[usize::from(settings::in_process())..])?;
                // With no command under way, each warden is idle.
                let is_idle = |row: &Proc| {
                    row.is_warden() && was_quiet && Commands::of(&self.scenario).is_quiet()
                };
                children.iter().all(|row| row.id.pid == body || is_idle(row)).then(Vec::new)
            }
            Scope::Family(top) => self.strays(&journal(&self.scenario), *top),
        }
    }

    /// The live processes that may descend from `top` through a parent that was never seen.
    fn strays(&self, journal: &ProcessJournal, top: Id) -> Option<Vec<String>> {
        let mut above = journal.ancestors(top);
        above.extend(journal.get(top).map(|record| record.warden));
        above.retain(|&id| id.row().is_some());
        let family = journal.family(top);
        let mut strays = Vec::new();
        for row in live_children(&above.iter().map(|id| id.pid).collect::<Vec<_>>())? {
            if above.contains(&row.id) || is_older(row.id, top) {
                continue;
            }
            let program = Image::of(&row)?;
            if journal.is_plumbing(&row, &program) {
                continue;
            }
            let exact = self.scenario.is_traced() && !journal.trace_overflowed;
            let record = journal.get(row.id).filter(|record| record.traced || !exact)?;
            if family.iter().any(|&index| journal.records[index].id == row.id) {
                return None;
            }
            // A late child of a command's warden lost its parent in the middle of the fork.
            if !record.traced
                || (record.parent.is_none() && record.warden != self.scenario.root().id)
            {
                let stray = OwnedProcess::new(self, record);
                strays
                    .push(format!("{stray} started later and may be its orphan; `trace` can tell"));
            }
        }
        Some(strays)
    }
}

/// The live children of `holders`, lowest holder first; `None` unless the lists stood still.
fn live_children(holders: &[Pid]) -> Option<Vec<Proc>> {
    let read = || {
        let mut children = Vec::new();
        for &holder in holders {
            children.append(&mut Tree::children(holder, 0));
        }
        children
    };
    let (listed, mut alive) = (read(), Vec::new());
    for &pid in &listed {
        let row = sys::inspect(pid)?;
        if row.is_alive() {
            alive.push(row);
        }
    }
    // A process hands its children up before it becomes a zombie, so the second reading has them.
    (read() == listed).then_some(alive)
}

/// Whether `a` started before `b`. Within one tick of the clock PIDs tell, though they wrap around.
fn is_older(a: Id, b: Id) -> bool {
    const MORE_THAN_A_TICK_USES: u32 = 10_000;
    let wrapped = a.pid.abs_diff(b.pid) > MORE_THAN_A_TICK_USES;
    a.start < b.start || (a.start == b.start && a != b && (a.pid < b.pid) != wrapped)
}

#[cfg(test)]
mod tests {
    use harness_base::Verdict;

    use super::*;

    #[test]
    fn changing_one_field_at_a_time_never_holds() {
        let judge = |mutate: fn(&mut Remains)| {
            let mut remains = Remains { root_captured: true, ..Remains::default() };
            mutate(&mut remains);
            let findings = remains.judge("the test").into_iter();
            findings.map(|(reason, failure)| (reason.code(), failure.verdict())).collect::<Vec<_>>()
        };

        assert_eq!(judge(|_| {}), []);
        assert_eq!(judge(|it| it.alive.push("cat".into())), [("still-alive", Verdict::Violated)]);
        assert_eq!(
            judge(|it| it.root_captured = false),
            [("root-not-captured", Verdict::Unproven)]
        );
        assert_eq!(judge(|it| it.lost.push("cat".into())), [("identity-lost", Verdict::Unproven)]);
        assert_eq!(judge(|it| it.sampled = true), [("sampled", Verdict::Unproven)]);
    }

    #[test]
    fn pids_order_the_processes_of_one_tick_across_a_wrap() {
        let id = |pid, start| Id { pid, start };

        assert!(is_older(id(900, 4), id(800, 5)) && is_older(id(800, 5), id(801, 5)));
        assert!(is_older(id(32_767, 5), id(300, 5)) && !is_older(id(300, 5), id(32_767, 5)));
        assert!(!is_older(id(800, 5), id(800, 5)) && !is_older(id(801, 5), id(800, 5)));
    }
}
