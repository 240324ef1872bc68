//! Random choices that repeat.

use e2e::{assert_says, inner};
use harness::{Result, Scenario};
use rand::seq::SliceRandom;

const DRAWS: &str = "rng::draws_and_fails";

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn draws_and_fails(s: Scenario) {
    let (mut first, mut second) = (s.rng(), s.rng());
    let numbers = [first.below(u64::MAX), first.below(1000), second.below(1000)];
    let heads = (0..1000).filter(|_| first.chance(0.25)).count();
    panic!("drew {numbers:?}, {heads}, {}.", second.pick(&['a', 'b', 'c']));
}

/// What was drawn under this `HARNESS_SEED`, and the seed that `rerun` gives.
async fn draw(s: &Scenario, seed: &str) -> Result<(String, String)> {
    let output = inner(s, DRAWS).env("HARNESS_SEED", seed).fails(101).await?;
    let between = |start: &str, end: &str| {
        let found = output.stdout().split_once(start).and_then(|(_, rest)| rest.split_once(end));
        found.unwrap_or_else(|| panic!("no {start:?} in {output}")).0.to_owned()
    };
    let seed = between("HARNESS_SEED=", " cargo test");
    assert_eq!(between("  seed  ", "\n").trim(), seed);
    Ok((between("drew ", "."), seed))
}

/// Users keep seeds, so these numbers may never change.
#[harness::e2e]
#[case::from_the_name("", "[9420661828732380143, 692, 229], 246, a", "3105585388")]
#[case::given("7", "[5795676836682894564, 523, 858], 239, c", "7")]
async fn the_numbers_are_the_same_everywhere(
    s: Scenario,
    #[case] given: &str,
    #[case] drawn: &str,
    #[case] seed: &str,
) -> Result {
    assert_eq!(draw(&s, given).await?, (drawn.into(), seed.into()));
    Ok(())
}

#[harness::e2e]
async fn a_random_seed_explores_and_its_rerun_repeats(s: Scenario) -> Result {
    let (one, other) = (draw(&s, "random").await?, draw(&s, "random").await?);

    assert_ne!(one.0, other.0);
    assert_eq!(draw(&s, &one.1).await?, one);
    Ok(())
}

#[harness::e2e]
async fn a_bad_seed_is_refused(
    s: Scenario,
    #[values("-1", "0x10", "Random")] seed: &str,
) -> Result {
    let output = inner(&s, DRAWS).env("HARNESS_SEED", seed).fails(101).await?;

    assert_says(output.stdout(), "HARNESS_SEED must be `random`, or a whole number");
    Ok(())
}

#[harness::e2e]
async fn it_serves_rand_and_leaves_the_evidence_alone(s: Scenario) -> Result {
    let mut numbers = Vec::from_iter(0..100);
    numbers.shuffle(&mut s.rng());

    assert!(!numbers.is_sorted());
    assert!(!s.finish().await?.stable().to_string().contains("seed"));
    Ok(())
}
