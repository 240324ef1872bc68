//! Real stores under chaos, whose answers are known.

mod redis;
#[cfg(feature = "slow")]
mod trials;

#[test]
fn the_manual_has_the_trial_of_etcd() {
    let manual = include_str!("../../../../docs/chaos.md");
    assert!(manual.contains(include_str!("trials/etcd.rs")));
}
