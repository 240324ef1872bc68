//! Shrinking: reruns a failed test with fewer of its faults, and prints the fewest that still fail it.
//!
//! `search` chooses the faults of each rerun, and `likeness` says whether it failed in the same way.
//! The first failure has been reported by then, and the reruns write only to folders of their own.

mod likeness;
mod search;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use harness_base::evidence::{Artifacts, page};
use harness_base::protocol::{Outcome, Schedule};
use harness_base::settings::{self, Seed};
use harness_base::{Error, Secrets, Test, files, scaled, scratch, text, write_note};

use super::attempt::{self, Attempt};
use super::progress::{self, Progress};
use super::{report, seeds, test_output};
use likeness::Likeness;
use search::{SAMPLE, Smallest};

const MAX_RUNS: u32 = 200;
const USUAL_TIME: Duration = Duration::from_secs(20 * 60);

/// In the folder of the first failure: that of the rerun under way, and that of the smallest so far.
const RERUN: &str = "rerun";
const SHRUNK: &str = "shrunk";
/// In the latter, so that an interrupt loses nothing.
const REPLAY: &str = "replay.txt";

/// What `HARNESS_SHRINK` says.
enum Wish {
    Unsaid,
    Never,
    Within(Duration),
}

/// `None` for a value that means nothing.
fn wish() -> Option<Wish> {
    Some(match std::env::var_os("HARNESS_SHRINK").unwrap_or_default().to_str()? {
        "" => Wish::Unsaid,
        "0" => Wish::Never,
        "1" => Wish::Within(scaled(USUAL_TIME)),
        time => {
            let (number, unit) = time.split_at(time.find(char::is_alphabetic)?);
            let (_, millis) = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)]
                .into_iter()
                .find(|(name, _)| *name == unit)?;
            let number: u32 = number.parse().ok().filter(|number| *number > 0)?;
            Wish::Within(Duration::from_millis(millis) * number)
        }
    })
}

pub(super) fn check() -> Result<(), Error> {
    Err(Error::unproven(match wish() {
        None => "HARNESS_SHRINK must be 1, 0, or a limit on its time, such as 90s or 45m",
        Some(Wish::Within(_)) if settings::in_process() => {
            "HARNESS_IN_PROCESS=1 runs a test once, so it cannot go with HARNESS_SHRINK"
        }
        Some(_) => return Ok(()),
    }))
}

/// If the user has asked to shrink a given seed: the first of a few runs that fails, or else the last.
pub(super) fn provoke(test: &'static Test) -> Option<Attempt> {
    let (Some(Wish::Within(_)), Some(Seed::Given(seed))) = (wish(), settings::seed()) else {
        return None;
    };
    let mut progress = Progress::new(test);
    let mut last = Attempt::run(test, &attempt::spec(test, false));
    for passes in 1..=SAMPLE {
        let Outcome { failures, skipped, schedules, .. } = &last.outcome;
        if !failures.is_empty() || skipped.is_some() || schedules.is_empty() {
            break;
        }
        progress
            .tell(&format!("nothing to shrink: seed {seed} has passed {passes} of {SAMPLE} runs"));
        if passes < SAMPLE {
            last.discard();
            last = Attempt::run(test, &attempt::repeated_spec(test, None));
        }
    }
    Some(last)
}

/// Adds to the report of a failure under faults: the fewest that cause it, or how to find those.
pub(super) fn follow_up(test: &'static Test, first: &Outcome, secrets: &Secrets) {
    let count = first.schedules.iter().map(|schedule| schedule.faults.len()).sum();
    let Some(likeness) = Likeness::to_shrink(first).filter(|_| count > 0) else { return };
    let limit = match wish() {
        Some(Wish::Within(limit)) => limit,
        Some(Wish::Unsaid) if seeds::are_many(test) => scaled(USUAL_TIME),
        _ => {
            return print(&[(
                "shrink",
                format!("HARNESS_SHRINK=1 {}", report::rerun(test, first)),
            )]);
        }
    };
    if test_output::is_captured() {
        progress::show(&format!(
            "{} failed:\n{}",
            test.name(),
            report::render(test, first, secrets)
        ));
    }
    let (artifacts, mut progress) = (Artifacts::of(test), Progress::new(test));
    let folder = first.files.as_ref().map_or(artifacts.usual_folder(), |it| it.as_path()).into();
    progress.tell(&format!(
        "shrinking {}, for at most {MAX_RUNS} reruns or {}",
        text::count(count, "fault"),
        text::duration(limit)
    ));
    let mut reruns = Reruns {
        test,
        first,
        secrets,
        likeness,
        count,
        limit,
        folder,
        progress,
        runs: 0,
        fewest: count,
        is_interrupted: false,
    };
    let smallest = search::smallest(count, &mut |faults, spare| reruns.fails(faults, spare));
    scratch::remove(&reruns.folder.join(RERUN));
    print(&reruns.notes(&smallest));
}

fn print(notes: &[(&str, String)]) {
    let mut out = String::new();
    for (label, fact) in notes {
        write_note(&mut out, label, fact);
    }
    eprintln!("{}", out.trim_start_matches('\n'));
}

struct Reruns<'a> {
    test: &'static Test,
    first: &'a Outcome,
    secrets: &'a Secrets,
    likeness: Likeness,
    /// How many faults the first run had. They are numbered through all its schedules.
    count: usize,
    limit: Duration,
    folder: PathBuf,
    progress: Progress,
    runs: u32,
    fewest: usize,
    is_interrupted: bool,
}

impl Reruns<'_> {
    /// The search's [`Trial`](search::Trial).
    fn fails(&mut self, faults: &[usize], spare: u32) -> Option<bool> {
        let elapsed = self.progress.elapsed();
        let reserve = (elapsed / self.runs.max(1) * spare).min(self.limit / 4);
        if self.is_interrupted || self.runs + spare >= MAX_RUNS || elapsed + reserve >= self.limit {
            return None;
        }
        let (rerun, shrunk) = (self.folder.join(RERUN), self.folder.join(SHRUNK));
        let mut spec = attempt::repeated_spec(self.test, self.first.seed);
        spec.artifacts = spec.artifacts.elsewhere(&rerun);
        spec.trial = Some(self.schedules(faults));
        let outcome = Attempt::run(self.test, &spec).discard();
        self.runs += 1;
        self.is_interrupted = likeness::was_interrupted(&outcome);
        let has_failed = self.likeness.is_in(&outcome);
        if has_failed {
            self.fewest = faults.len();
            scratch::remove(&shrunk);
            // The report is whole without these.
            let _ = fs::rename(&rerun, &shrunk);
            let _ = files::write_private(&shrunk.join(REPLAY), self.replay(faults).as_bytes());
        }
        let Self { runs, fewest, count, .. } = self;
        self.progress.update(&format!("down to {fewest} of {count} faults after rerun {runs}"));
        (!self.is_interrupted).then_some(has_failed)
    }

    /// The first run's schedules, with only these faults.
    fn schedules(&self, faults: &[usize]) -> Vec<Schedule> {
        let (mut schedules, mut number) = (self.first.schedules.clone(), 0);
        for schedule in &mut schedules {
            schedule.faults.retain(|_| {
                number += 1;
                faults.contains(&(number - 1))
            });
        }
        schedules
    }

    /// What to write into a test, for it to have these faults.
    fn replay(&self, faults: &[usize]) -> String {
        let mut out = String::new();
        if let Some(seed) = self.first.seed {
            out += &format!("// in a test with the option `seed = {seed}`\n");
        }
        for Schedule { place, faults } in self.schedules(faults) {
            out += &format!("// for the chaos of {place}\n.replay(&[\n");
            for fault in faults {
                out += &format!("    {:?},\n", self.secrets.hide(&fault));
            }
            out += "])\n";
        }
        out
    }

    fn notes(&self, smallest: &Smallest) -> Vec<(&'static str, String)> {
        let Smallest { faults, runs, failures, is_final } = smallest;
        let all = text::count(self.count, "fault");
        let is_shrunk = faults.len() < self.count;
        let mut found = match faults.len() {
            0 => "the test fails in the same way with no faults at all".into(),
            left if is_shrunk => format!("to {left} of {all}"),
            _ if *failures == 0 => {
                format!("not at all, since no rerun of its {all} failed in the same way")
            }
            _ => format!(
                "not at all, since no rerun with fewer than its {all} failed in the same way"
            ),
        };
        if *runs > 0 {
            found += &format!(
                "\nthat failed again in {failures} of {}",
                text::count(*runs as usize, "run")
            );
        }
        let spent = text::count(self.runs as usize, "rerun");
        found += &format!("\n{spent} took {}", text::duration(self.progress.elapsed()));
        found += match is_final {
            true => "",
            false if self.is_interrupted => "; the last was interrupted, so fewer faults may do",
            false if self.runs + SAMPLE >= MAX_RUNS => {
                "; that is the limit, so fewer faults may do"
            }
            false => {
                "; time ran out, so fewer faults may do. Allow more, as with HARNESS_SHRINK=2h"
            }
        };
        let mut notes = vec![("shrunk", found)];
        if !faults.is_empty() {
            notes.push(("replay", self.replay(faults)));
        }
        let folder = self.folder.join(SHRUNK);
        if folder.exists() {
            notes.push(("its page", self.test.shown_folder(&folder) + page::FILE));
        }
        notes
    }
}
