//! Every state has passed. These make sure that some state could have failed.

use std::fs;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use harness_base::evidence::{Finding, Reason};
use harness_base::protocol::observe::recording::Step;
use harness_base::removal::{self, Mounts};
use harness_base::{Error, text};

use super::State;
use super::beside::Leftovers;
use super::model::{Losses, Model, Promise};
use super::run::Run;
use super::user::User;

/// How many of the folder's paths are removed, each by itself.
const MAX_REMOVALS: usize = 16;
/// At how many points, and with how many promises, the check is tried to see whether promises matter to it.
const SAMPLES: usize = 8;
/// A write to stdout of so many bytes is likely to be that of a full buffer.
const FULL_BUFFER: usize = 4000;

pub(super) async fn all(
    user: &mut User<'_>,
    run: &Run,
    end: &Model<'_>,
    leftovers: Leftovers,
) -> Result<(), Finding> {
    ensure_a_promise(user, run)?;
    let words = if run.notes.is_some() { &user.interest.promises } else { &user.interest.stdout };
    let asks_for_words = words.load(Relaxed);
    ensure_no_buffering(user, run, end).await?;
    leftovers.ensure_no_rescue(user, run, end).await?;
    let has_failed = !user.plan.log.progress().faults.groups.is_empty();
    if user.plan.allows_ruin {
        return Ok(());
    } else if !has_failed {
        Box::pin(ensure_ruin_fails(user, run, end)).await?;
    }
    if asks_for_words {
        Box::pin(ensure_promises_matter(user, run, end)).await?;
    }
    Ok(())
}

/// The promises that the check asks for must be of a kind that the run makes.
fn ensure_a_promise(user: &User<'_>, run: &Run) -> Result<(), Finding> {
    let interest = &user.interest;
    let [asks_stdout, asks_promises, asks_exit] =
        [&interest.stdout, &interest.promises, &interest.exited].map(|it| it.load(Relaxed));
    let subject = user.plan.subject();
    let (message, help) = match &run.notes {
        _ if asks_exit => return Ok(()),
        Some(notes) if notes.is_empty() => (
            "the workload noted no promise, so no state could break one".into(),
            "call `note` after each acknowledgement, or have the check ask `exited()`",
        ),
        Some(_) if !asks_promises => (
            "the check never asks what the workload was promised".into(),
            "compare the data with the state's `promises()`",
        ),
        None if asks_stdout && run.stdout.is_empty() => (
            format!("the check asks for the stdout of {subject}, which printed nothing there"),
            "have it print each acknowledgement to stdout, and flush it",
        ),
        None if asks_promises && !asks_stdout => (
            format!(
                "the check asks for `promises()`, which only a workload has, and not {subject}"
            ),
            "use the state's `stdout()` and `exited()`, or `crash_test_with`",
        ),
        _ => return Ok(()),
    };
    Err((Reason::NothingPromised, Error::unproven(message).note("help", help)))
}

/// What was printed or noted must change the check's answer somewhere. Most checks show that at once, since
/// the folder at the start breaks the last promise. The other trials are for work that undoes itself, and the like.
async fn ensure_promises_matter(
    user: &mut User<'_>,
    run: &Run,
    end: &Model<'_>,
) -> Result<(), Finding> {
    let (all, last_point) = (end.promise().printed, end.points() + 1);
    let earlier = end.promises().iter().step_by(end.promises().len().div_ceil(SAMPLES));
    let earlier = earlier.map(|it| it.printed).filter(|printed| *printed < all);
    let mut trials = vec![Trial { point: Some(1), printed: all, exited: false }];
    trials.extend(earlier.map(|printed| Trial { printed, ..trials[0] }).collect::<Vec<_>>());
    let points = (2..=last_point).rev().step_by(last_point.div_ceil(SAMPLES));
    trials.extend(points.map(Some).chain([None]).map(|point| Trial {
        point,
        printed: all,
        exited: false,
    }));
    trials.extend([1, last_point].map(|it| Trial { point: Some(it), printed: all, exited: true }));
    for trial in trials.into_iter().filter(|trial| trial.printed > 0) {
        let without = Trial { printed: 0, ..trial };
        if trial.passes(user, run, end).await? != without.passes(user, run, end).await? {
            return Ok(());
        }
    }
    let (words, help) = match &run.notes {
        Some(_) => {
            ("the workload has noted".into(), "compare the notes with what the check looks for")
        }
        None => (
            format!("{} has printed to its stdout", user.plan.subject()),
            "compare its stdout with what the check looks for, or have the check ask only `exited()`",
        ),
    };
    let failure = Error::unproven(format!(
        "the check passes on {} as it was at the start, even with all that {words}",
        user.plan.shown_folder()
    ));
    let (stdout, notes) = run.promised(end.promise());
    let last = notes.last().map(String::as_str).or(stdout.split_inclusive('\n').next_back());
    let last = last.map_or("nothing".into(), |last| format!("{last:?}"));
    Err((Reason::NothingPromised, failure.note("last said", last).note("help", help)))
}

/// A folder with a promise that was not made there.
#[derive(Clone, Copy)]
struct Trial {
    /// The folder is as a kill there leaves it. Without one, it is as at the end with every file empty.
    point: Option<usize>,
    printed: usize,
    exited: bool,
}

impl Trial {
    async fn passes(
        self,
        user: &mut User<'_>,
        run: &Run,
        end: &Model<'_>,
    ) -> Result<bool, Finding> {
        let Self { point, printed, exited } = self;
        kill_at(user, run, point.unwrap_or(usize::MAX), printed)?;
        if point.is_none() {
            let top = user.folder.path();
            Ruin::Overwritten(b"").apply(top, &paths_of(top, end));
        }
        let crash = "a change of the promises, to see whether the check heeds them";
        Ok(user.passes_quickly(user.state(run, Promise { printed, exited }, crash)).await)
    }
}

/// A write to stdout that may have come out of a buffer.
struct Lump {
    /// Its bytes of the run's stdout.
    bytes: Range<usize>,
    /// How many points came before it.
    points: usize,
}

/// The only write to stdout since the first point, or else the first that is as long as a buffer.
fn lump(run: &Run) -> Option<Lump> {
    let (mut lumps, mut points, mut printed) = (Vec::new(), 0, 0);
    for step in &run.steps {
        match step {
            Step::Point { .. } => points += 1,
            Step::Printed(end) if *end as usize > printed => {
                let bytes = std::mem::replace(&mut printed, *end as usize)..printed;
                lumps.extend((points > 0).then_some(Lump { bytes, points }));
            }
            _ => {}
        }
    }
    let is_alone = lumps.len() == 1;
    lumps.into_iter().find(|lump| is_alone || lump.bytes.len() >= FULL_BUFFER)
}

/// Lines that were written at once may acknowledge work that was done step by step. That shows where a
/// state keeps the promise of the first lines, which the start does not, and breaks that of all. Work that one
/// sync makes safe is one step.
async fn ensure_no_buffering(
    user: &mut User<'_>,
    run: &Run,
    end: &Model<'_>,
) -> Result<(), Finding> {
    let is_read = run.notes.is_none() && user.interest.stdout.load(Relaxed);
    let Some(Lump { bytes, points }) = lump(run).filter(|_| is_read) else { return Ok(()) };
    let ends = Vec::from_iter(bytes.clone().filter(|at| run.stdout[*at] == b'\n').map(|at| at + 1));
    let Some((&all, earlier)) = ends.split_last().filter(|(_, earlier)| !earlier.is_empty()) else {
        return Ok(());
    };
    let mut parts = vec![earlier[0], earlier[earlier.len() / 2], earlier[earlier.len() - 1]];
    parts.dedup();
    for part in parts {
        // The state at `passing` keeps the promise of this part, and that at `failing` does not.
        let (mut failing, mut passing) = (1, points.min(end.points()) + 1);
        let state = kill_at(user, run, failing, part)?;
        if user.passes_quickly(state).await {
            continue;
        }
        while passing - failing > 1 {
            let middle = failing.midpoint(passing);
            let state = kill_at(user, run, middle, part)?;
            match user.passes_quickly(state).await {
                true => passing = middle,
                false => failing = middle,
            }
        }
        let commit = next_sync(run, passing).filter(|sync| *sync <= points);
        let state = kill_at(user, run, commit.unwrap_or(passing), all)?;
        if !user.passes_trial(state).await {
            let failure = Error::unproven(format!(
                "{} wrote {} to its stdout at once, long after the work that the first of them acknowledge",
                user.plan.subject(),
                text::count(ends.len(), "line")
            ));
            let help = "have it flush each line, as with `python3 -u` or `stdbuf -oL`\n\
                        if it is meant to report only at its end, have the check ask `exited()` and not `stdout()`";
            return Err((Reason::BufferedPromises, failure.note("help", help)));
        }
    }
    Ok(())
}

/// The first point from this one on whose call is a sync.
fn next_sync(run: &Run, from: usize) -> Option<usize> {
    let mut model = Model::new(&run.steps, Losses::default());
    while model.advance() {
        if model.points() >= from && model.next_call()?.starts_with("sync ") {
            return Some(model.points());
        }
    }
    None
}

/// Puts the folder as a kill at this point leaves it. The state has so many bytes of stdout.
fn kill_at(user: &mut User<'_>, run: &Run, point: usize, printed: usize) -> Result<State, Finding> {
    let mut model = Model::new(&run.steps, Losses::default());
    while model.points() < point && model.advance() {}
    user.put(&model.intact())?;
    let promise = Promise { printed, ..Promise::default() };
    Ok(user.state(run, promise, "a kill, with its stdout flushed"))
}

/// A way to harm the folder as the run has left it.
enum Ruin {
    /// It has nothing in it, or is gone if it is a file.
    Emptied,
    /// Each file has these bytes in place of its own.
    Overwritten(&'static [u8]),
    Without(PathBuf),
    /// It has a stray file, and each one that it had at the start.
    Littered(Vec<PathBuf>),
}

/// With the last promise, the check must fail on the folder as it was at the start, or on some ruin of it.
async fn ensure_ruin_fails(user: &mut User<'_>, run: &Run, end: &Model<'_>) -> Result<(), Finding> {
    let top = user.folder.path().to_owned();
    let start = Model::new(&run.steps, Losses::default());
    let paths = paths_of(&top, end);
    let ruins = [
        Ruin::Emptied,
        Ruin::Overwritten(b"\xff\xfe ruined on purpose, to see whether the check can fail \xff"),
        Ruin::Overwritten(b""),
        Ruin::Littered(paths_of(&top, &start)),
    ];
    let removals = paths.iter().take(MAX_REMOVALS).map(|path| Ruin::Without(path.clone()));
    let state =
        user.state(run, end.promise(), "the ruin of the folder, to see whether the check can fail");
    for ruin in ruins.into_iter().chain(removals) {
        user.put(&end.intact())?;
        ruin.apply(&top, &paths);
        if !user.passes_quickly(state.clone()).await {
            return Ok(());
        }
    }
    user.put(&start.intact())?;
    if !user.passes_quickly(state).await {
        return Ok(());
    }
    let failure = Error::unproven(format!(
        "the check passes even when {} is emptied or overwritten, so it cannot tell a bad state",
        user.plan.shown_folder()
    ));
    let help = "have it read the data and compare that with what was promised\n\
                if a copy elsewhere restores the data, crash-test a folder that holds both\n\
                if the program is meant to start afresh, as with a cache, add `allow_ruin()`";
    Err((Reason::CheckBlind, failure.note("help", help)))
}

/// All that the folder at `top` has.
fn paths_of(top: &Path, model: &Model<'_>) -> Vec<PathBuf> {
    let paths = model.intact().paths(top.parent().unwrap_or(top));
    paths.into_iter().map(|(path, _)| path).collect()
}

impl Ruin {
    /// `paths` are all that the folder at `top` has. What cannot be harmed is left as it is.
    fn apply(&self, top: &Path, paths: &[PathBuf]) {
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_dir());
        // The folder itself stays, since it may be some process's working directory.
        let remove = |path: &PathBuf| {
            if path != top || !is_folder(top) {
                removal::remove(path, Mounts::Leave);
            }
        };
        match self {
            Self::Emptied => {
                paths.iter().filter(|it| *it == top || it.parent() == Some(top)).for_each(remove)
            }
            Self::Without(path) => remove(path),
            Self::Overwritten(bytes) => {
                for path in
                    paths.iter().filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_file()))
                {
                    // A new file, since the old one may have another name outside the folder.
                    let _ = fs::remove_file(path).and_then(|()| create(path, bytes));
                }
            }
            Self::Littered(earlier) => {
                let is_in_a_folder = |path: &&PathBuf| {
                    path.ancestors().skip(1).take_while(|it| it.starts_with(top)).all(is_folder)
                };
                for path in earlier.iter().chain([&top.join("stray.tmp")]).filter(is_in_a_folder) {
                    let _ = create(path, b"stray");
                }
            }
        }
    }
}

fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::File::create_new(path)?.write_all(bytes)
}
