//! Random choices that repeat.

use crate::Scenario;
use crate::rng::SeededRng;

impl Scenario {
    /// Returns random numbers that are the same in each run of this test. Each call gives another stream.
    ///
    /// The seed comes from the test's name, with its module and its case, so renaming the test changes
    /// the numbers, unless it has the option `seed = 7`. `HARNESS_SEED=7` sets the seed for one run,
    /// `HARNESS_SEED=random` takes a new one for each test, and `HARNESS_SEEDS=100` runs each test with
    /// a hundred. The report of a failure shows the seed, and its `rerun` line sets it. The stable evidence
    /// does not have it. A shared set-up always has the seed of its own name.
    ///
    /// Streams are handed out in the order of the calls. So get one for each task before you start the
    /// tasks. Fixtures that make random choices have streams of their own, which your calls do not shift.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let mut rng = s.rng();
    /// let text = rng.pick(&["a", "é", "語"]).repeat(rng.below(100) as usize);
    /// assert_eq!(s.command("printf").args(["%s", &text]).run().await?.stdout(), text);
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn rng(&self) -> SeededRng {
        harness_core::rng::stream(&self.0, "")
    }
}
