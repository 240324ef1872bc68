//! The test's seed, and the streams of numbers that come from it.
//!
//! Users keep seeds, so no release may change how a number follows from one.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use harness_base::protocol::FromBody;
use harness_base::settings::{self, Seed};
use harness_base::{VecMap, lock};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng, TryRng};
use sha2::{Digest, Sha256};

use crate::scenario::Scenario;

/// A stream of random numbers, from [`Scenario::rng`](../struct.Scenario.html#method.rng).
///
/// For one seed, its own methods give the same results on every machine and in every release. It also
/// implements `Rng` of the crate `rand` 0.10, so that crate's distributions and `shuffle` work with it. A
/// clone gives the same numbers as the original. They are not fit for keys.
#[derive(Clone, Debug)]
pub struct SeededRng(Xoshiro256PlusPlus);

#[derive(Default)]
struct Streams {
    seed: Option<u64>,
    /// How many have been handed out under each name.
    counts: VecMap<String, u64>,
}

/// The next stream of this `name`. The test's own have the empty name.
pub fn stream(scenario: &Scenario, name: &str) -> SeededRng {
    let mut streams = lock(scenario.extension::<Mutex<Streams>>());
    let seed = *streams.seed.get_or_insert_with(|| choose_seed(scenario));
    let count = streams.counts.or_default(name.into());
    *count += 1;
    SeededRng(Xoshiro256PlusPlus::from_seed(digest(&format!("{seed} {count} {name}"))))
}

fn choose_seed(scenario: &Scenario) -> u64 {
    // A set-up serves tests with many seeds, and the `rerun` of each must find it as it was.
    let setting = settings::seed().filter(|_| !scenario.is_shared());
    let seed = match (setting, scenario.test().seed) {
        (Some(Seed::Given(seed)), _) => seed,
        (Some(Seed::Random), _) => RandomState::new().hash_one(harness_sys::now()),
        (Some(Seed::FromName) | None, Some(seed)) => seed,
        (Some(Seed::FromName) | None, None) => {
            let [a, b, c, d, ..] = digest(&scenario.test().name());
            u32::from_le_bytes([a, b, c, d]).into()
        }
    };
    scenario.send(&FromBody::Seed(seed));
    seed
}

fn digest(text: &str) -> [u8; 32] {
    Sha256::digest(text).into()
}

impl SeededRng {
    /// A number from 0 up to `limit`, which is left out.
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn below(&mut self, limit: u64) -> u64 {
        assert!(limit > 0, "there is nothing to choose from");
        // Without these few, each remainder is as likely as the next.
        let surplus = limit.wrapping_neg() % limit;
        loop {
            let number = self.0.next_u64();
            if number >= surplus {
                return number % limit;
            }
        }
    }

    /// True with this `probability`, such as 0.25 for one time in four.
    ///
    /// # Panics
    ///
    /// If `probability` is not from 0 to 1.
    #[track_caller]
    pub fn chance(&mut self, probability: f64) -> bool {
        const STEPS: u64 = 1 << f64::MANTISSA_DIGITS;
        assert!((0.0..=1.0).contains(&probability), "{probability} is no probability from 0 to 1");
        (self.below(STEPS) as f64) < probability * STEPS as f64
    }

    /// One of `items`.
    ///
    /// # Panics
    ///
    /// If there are none.
    #[track_caller]
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len() as u64) as usize]
    }
}

impl TryRng for SeededRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.0.try_next_u32()
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.0.try_next_u64()
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.try_fill_bytes(bytes)
    }
}
