//! Delta debugging, for a failure that may not come each time.
//!
//! One failure proves that a set of faults is enough, while a pass proves little. So the search first
//! drops what it can with one run for each set. Then it sees how often the rest fails, and tries each
//! smaller set as often as that calls for.

use harness_base::VecMap;

/// How many new runs tell how often the smallest set fails.
pub(super) const SAMPLE: u32 = 5;
/// How often to try a set, by how many of the sample failed. A set that fails as often is then seldom missed.
const TRIES: [u32; SAMPLE as usize + 1] = [10, 10, 6, 4, 3, 2];

/// Runs the test with the faults of these numbers, and says whether it failed. It gives `None`, with no
/// run, if the budget would not last for as many more as the second argument says.
pub(super) type Trial<'a> = &'a mut dyn FnMut(&[usize], u32) -> Option<bool>;

/// The smallest set that was seen to fail.
pub(super) struct Smallest {
    pub(super) faults: Vec<usize>,
    /// The runs of it after the one that made it the smallest, and how many of those failed.
    pub(super) runs: u32,
    pub(super) failures: u32,
    /// Whether the search came to its end within the budget.
    pub(super) is_final: bool,
}

struct Search<'a> {
    trial: Trial<'a>,
    smallest: Smallest,
    /// How often each set has passed.
    passes: VecMap<Vec<usize>, u32>,
}

/// Looks among `count` faults, which have failed together once.
pub(super) fn smallest(count: usize, trial: Trial<'_>) -> Smallest {
    let smallest = Smallest { faults: (0..count).collect(), runs: 0, failures: 0, is_final: false };
    let mut search = Search { trial, smallest, passes: VecMap::default() };
    search.smallest.is_final = search.run().is_some();
    search.sample();
    search.smallest
}

/// Each method gives `None` once the budget is spent.
impl Search<'_> {
    fn run(&mut self) -> Option<()> {
        if !self.try_set(Vec::new(), 1)? {
            while self.smallest.failures == 0 {
                if self.smallest.runs == TRIES[0] {
                    return Some(());
                }
                self.repeat(SAMPLE)?;
            }
            self.reduce(1)?;
        }
        loop {
            self.sample()?;
            let Smallest { runs, failures, .. } = self.smallest;
            if !self.reduce(TRIES[(failures * SAMPLE / runs) as usize])? {
                return Some(());
            }
        }
    }

    /// Tries to do without each half, then each quarter, and at last each fault. Says whether any could go.
    fn reduce(&mut self, tries: u32) -> Option<bool> {
        let before = self.smallest.faults.len();
        let mut size = before;
        while size > 0 {
            size = size.min(self.smallest.faults.len()).div_ceil(2);
            // From the end, since whatever follows the failure is not needed.
            let mut end = self.smallest.faults.len();
            while end > 0 {
                let (start, mut rest) = (end.saturating_sub(size), self.smallest.faults.clone());
                rest.drain(start..end);
                self.try_set(rest, tries)?;
                end = start;
            }
            if size == 1 {
                break;
            }
        }
        Some(self.smallest.faults.len() < before)
    }

    /// Runs `faults` until they fail, which makes them the smallest, or have passed `tries` times in all.
    fn try_set(&mut self, faults: Vec<usize>, tries: u32) -> Option<bool> {
        let passes = self.passes.or_default(faults.clone());
        while *passes < tries {
            if (self.trial)(&faults, SAMPLE)? {
                self.smallest = Smallest { faults, runs: 0, failures: 0, is_final: false };
                return Some(true);
            }
            *passes += 1;
        }
        Some(false)
    }

    fn sample(&mut self) -> Option<()> {
        while self.smallest.runs < SAMPLE {
            self.repeat(0)?;
        }
        Some(())
    }

    fn repeat(&mut self, spare: u32) -> Option<()> {
        self.smallest.failures += u32::from((self.trial)(&self.smallest.faults, spare)?);
        self.smallest.runs += 1;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Searches 20 faults, of which `needed` fail in `percent` of the runs. Also gives the number of runs.
    fn search(needed: &[usize], percent: u64, seed: u64, budget: u32) -> (Smallest, u32) {
        let (mut state, mut runs) = (seed, 0);
        let found = smallest(20, &mut |faults, spare| {
            (runs + spare < budget).then(|| {
                runs += 1;
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                needed.iter().all(|it| faults.contains(it)) && (state >> 33) % 100 < percent
            })
        });
        (found, runs)
    }

    #[test]
    fn any_two_faults_are_found_in_few_runs() {
        for second in 0..20 {
            for first in 0..second {
                let (found, runs) = search(&[first, second], 100, 0, 200);
                assert_eq!(found.faults, [first, second]);
                assert_eq!((found.failures, found.runs, found.is_final), (5, 5, true));
                assert!(runs <= 30, "{runs} runs for {first} and {second}");
            }
        }
    }

    #[test]
    fn a_flaky_failure_keeps_its_faults_and_mostly_no_others() {
        let all = Vec::from_iter((0..200).map(|seed| search(&[3, 14], 50, seed, 200).0.faults));

        assert!(all.iter().all(|faults| faults.contains(&3) && faults.contains(&14)));
        let exact = all.iter().filter(|faults| faults.len() == 2).count();
        assert!(exact >= 180, "{exact}");
    }

    #[test]
    fn a_short_budget_still_pays_for_the_sample() {
        let (found, runs) = search(&[3, 14], 100, 0, 12);

        assert!(found.faults.len() < 20 && !found.is_final);
        assert_eq!((found.failures, found.runs, runs), (5, 5, 12));
    }
}
