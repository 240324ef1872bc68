//! What a test's own process always has: its scenario, its commands and its views of processes.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

#[cfg(feature = "effects")]
pub mod effects;
#[cfg(feature = "faults")]
pub mod faults;
#[cfg(feature = "isolated")]
pub mod host;
pub mod invariant;
pub mod lists;
pub mod literal;
pub mod process;
#[cfg(feature = "rng")]
pub mod rng;
pub mod scenario;
#[cfg(feature = "chaos")]
pub mod schedule;
pub mod teardown;
#[cfg(feature = "screens")]
pub mod terminal;

harness_base::without_feature!(
    "clock",
    "this needs harness's feature `clock`",
    process::command::Command,
    [on_clock(clock), off_clock()]
);

harness_base::without_feature!(
    "disk",
    "this needs harness's feature `disk`",
    process::command::Command,
    [on_disk(disk)]
);

harness_base::without_feature!(
    "effects",
    "this needs harness's feature `effects`",
    process::command::Command,
    [observed_by(effects)]
);

harness_base::without_feature!(
    "isolated",
    "this needs harness's feature `isolated`",
    process::command::Command,
    [on_host(host)]
);

harness_base::without_feature!(
    "terminal",
    "this needs harness's feature `terminal`",
    process::command::Command,
    [terminal()]
);
