//! A set-up's value arrives exactly, or not at all.

use e2e::{assert_says, sh};
use harness::{Result, Scenario};

use crate::{case, fails};

type Numbers = (Vec<(f64, f32)>, u128, Option<Option<u8>>);

fn numbers() -> Numbers {
    let seeded = std::iter::successors(Some(1_u64), |it| {
        Some(it.wrapping_mul(6364136223846793005).wrapping_add(1))
    });
    let floats = seeded.map(|bits| (f64::from_bits(bits), f32::from_bits((bits >> 32) as u32)));
    (
        floats.filter(|it| it.0.is_finite() && it.1.is_finite()).take(999).collect(),
        u128::MAX,
        Some(Some(0)),
    )
}

#[harness::shared]
fn awkward() -> Result<Numbers> {
    Ok(numbers())
}

#[harness::e2e]
fn every_number_arrives_as_it_was(s: Scenario) -> Result {
    assert!(awkward(&s)? == numbers());
    Ok(())
}

#[harness::shared]
fn lossy() -> Result<Vec<Option<Option<f64>>>> {
    Ok(vec![Some(case().parse().ok())])
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn takes_it(s: Scenario) -> Result {
    Ok(lossy(&s).map(drop)?)
}

#[harness::e2e]
#[case::infinity("inf", "JSON has no number for inf")]
#[case::not_a_number("NaN", "JSON has no number for NaN")]
#[case::some_of_nothing("", "would arrive as `None`")]
async fn a_value_that_would_change_is_an_error(
    s: Scenario,
    #[case] case: &str,
    #[case] says: &str,
) -> Result {
    assert_says(fails(&s, "shared::values::takes_it", case).await?, says);
    Ok(())
}

#[harness::shared]
async fn careless(s: Scenario) -> Result<String> {
    Ok(sh(&s, "echo half; exit 3").output().await?.stdout().into())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn takes_half(s: Scenario) -> Result {
    Ok(careless(&s).await.map(drop)?)
}

#[harness::e2e]
async fn a_value_from_an_overlooked_failure_is_not_handed_out(s: Scenario) -> Result {
    assert_says(fails(&s, "shared::values::takes_half", "").await?, "set-up `careless` failed:");
    Ok(())
}
