//! A sweep: one test with many seeds, each under a new warden, up to the first that fails.

mod range;
pub(crate) mod shards;

use std::ops::Range;

use harness_base::evidence::Artifacts;
use harness_base::protocol::Outcome;
use harness_base::settings::{self, Seed};
use harness_base::{Error, Test, text};

use super::attempt::{self, Attempt};
use super::progress::Progress;

/// Whether `test` is to run with many seeds.
#[cfg(feature = "chaos")]
pub(super) fn are_many(test: &Test) -> bool {
    shards::part_of(test).is_some() || matches!(range::wanted(), Ok(Some(_)))
}

/// If the settings ask for a sweep: the run that failed, or else the last.
pub(super) fn sweep(test: &'static Test) -> Result<Option<Attempt>, Error> {
    let part = shards::part_of(test);
    let Some(seeds) = part.clone().or(range::wanted()?) else { return Ok(None) };
    if settings::in_process() {
        return Err(Error::unproven(
            "HARNESS_IN_PROCESS=1 runs a test once, so it cannot go with HARNESS_SEEDS",
        )
        .note("help", "choose one seed with HARNESS_SEED"));
    }
    if let Some(Seed::Given(seed)) = settings::seed() {
        return Err(Error::unproven(format!(
            "HARNESS_SEED={seed} asks for one seed, and HARNESS_SEEDS for others"
        ))
        .note("help", "unset one of them"));
    }
    // Two parts may run side by side, and each would clear the other's files.
    let function = match part {
        Some(part) => shards::name(test.function, &part).leak(),
        None => test.function,
    };
    Ok(Some(run_each(test, seeds, &Artifacts::of(&Test { function, ..*test }))))
}

fn run_each(test: &'static Test, seeds: Range<u64>, artifacts: &Artifacts) -> Attempt {
    let is_random = matches!(settings::seed(), Some(Seed::Random));
    let (total, mut progress) = (seeds.end - seeds.start, Progress::new(test));
    let (mut passed, mut skipped, mut last) = (0, 0, Attempt::default());
    for seed in seeds.clone() {
        last.discard();
        let mut spec = attempt::repeated_spec(test, (!is_random).then_some(seed));
        spec.artifacts = artifacts.clone();
        last = Attempt::run(test, &spec);
        let outcome = &mut last.outcome;
        if !outcome.failures.is_empty() {
            explain_snapshots(outcome);
            if let Some(seed) = outcome.seed {
                progress.tell(&format!("seed {seed} failed, after {passed} of {total} had passed"));
            }
            return last;
        }
        if seed == seeds.start && outcome.seed.is_none() {
            if outcome.skipped.is_none() {
                progress.tell("ran once, since it draws nothing from its seed");
            }
            return last;
        }
        match outcome.skipped {
            Some(_) => skipped += 1,
            None => passed += 1,
        }
        let mut news = format!("{passed} of {} passed", text::count(total as usize, "seed"));
        if skipped > 0 {
            news += &format!(", {skipped} skipped");
        }
        match passed + skipped == total {
            true => progress.tell(&news),
            false => progress.update(&news),
        }
    }
    if passed > 0 {
        last.outcome.skipped = None;
    }
    last
}

/// The failure's own help would send the user to review a snapshot that has not been written.
fn explain_snapshots(outcome: &mut Outcome) {
    const WHY: &str =
        "HARNESS_SEEDS compares each seed with the one stored snapshot, and writes no new one";
    for failure in &mut outcome.failures {
        if ["its snapshot", "no snapshot", "snapshot assertion"]
            .iter()
            .any(|it| failure.message().contains(it))
        {
            *failure = failure.clone().note("seeds", WHY);
        }
    }
}
