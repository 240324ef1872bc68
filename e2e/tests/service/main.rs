//! The fake HTTP service.

mod bans;
mod bodies;
mod client;
mod duplicates;
mod faults;
mod folders;
#[cfg(feature = "programs")]
mod https;
mod journal;
mod limits;
#[cfg(feature = "programs")]
mod other_clients;
mod routes;
mod rpc;
mod semantics;
mod stopping;
mod streams;
mod tokens;
#[cfg(feature = "slow")]
mod trials;

use harness::{Service, Verdict};

/// Finishes a service that must have exactly this finding, and returns its explanation.
async fn finding(service: &Service, verdict: Verdict, reason: &str) -> String {
    let report = service.finish().await;
    assert_eq!((report.verdict(), report.reasons()), (verdict, vec![reason]), "{report}");
    report.to_string()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
