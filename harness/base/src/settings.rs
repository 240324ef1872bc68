//! The `HARNESS_*` variables.

use std::env::var_os;
use std::sync::OnceLock;
use std::time::Duration;

/// Longer than any test, and short enough to add to an `Instant`.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

fn flag(name: &str) -> bool {
    var_os(name).is_some_and(|value| !["", "0", "false"].iter().any(|off| value == *off))
}

pub fn keep() -> bool {
    flag("HARNESS_KEEP")
}

pub fn skip_missing() -> bool {
    flag("HARNESS_SKIP_MISSING")
}

pub fn update() -> bool {
    flag("HARNESS_UPDATE")
}

pub fn in_process() -> bool {
    flag("HARNESS_IN_PROCESS")
}

/// Where a test's seed comes from.
pub enum Seed {
    FromName,
    Given(u64),
    Random,
}

/// `None` for a value that means nothing.
pub fn seed() -> Option<Seed> {
    match var_os("HARNESS_SEED").unwrap_or_default().to_str()? {
        "" => Some(Seed::FromName),
        "random" => Some(Seed::Random),
        number => Some(Seed::Given(number.parse().ok()?)),
    }
}

fn time_scale() -> Option<f64> {
    static SCALE: OnceLock<Option<f64>> = OnceLock::new();
    *SCALE.get_or_init(|| match var_os("HARNESS_TIME_SCALE").filter(|value| !value.is_empty()) {
        None => Some(1.0),
        Some(value) => {
            value.to_str()?.parse().ok().filter(|scale: &f64| scale.is_finite() && *scale > 0.0)
        }
    })
}

/// A deadline, stretched by `HARNESS_TIME_SCALE`.
pub fn scaled(time: Duration) -> Duration {
    let seconds = time.as_secs_f64() * time_scale().unwrap_or(1.0);
    Duration::try_from_secs_f64(seconds).map_or(FOREVER, |time| time.min(FOREVER))
}

/// Refuses a value that would otherwise be ignored in silence.
pub fn check() -> Result<(), &'static str> {
    if time_scale().is_none() {
        return Err("HARNESS_TIME_SCALE must be a positive number, such as 3 or 1.5");
    }
    if seed().is_none() {
        return Err("HARNESS_SEED must be `random`, or a whole number from 0 that fits 64 bits");
    }
    if var_os("HARNESS_BACKEND").is_some_and(|name| !name.is_empty() && name != "portable") {
        return Err("HARNESS_BACKEND must be `portable`, or unset");
    }
    Ok(())
}
