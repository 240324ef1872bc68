//! A fault that is never awaited is never set, and the test would pass without it.

use harness_base::{BoxFuture, Caller, Error, OnDrop, runtime};
use harness_core::scenario::Scenario;

/// `future`, which fails the test if it is dropped before its first poll. `method` has made it.
pub fn must_await<T: 'static>(
    scenario: &Scenario,
    method: &'static str,
    caller: Caller,
    future: BoxFuture<'static, T>,
) -> BoxFuture<'static, T> {
    let unawaited = fail_if_dropped(scenario, method, caller);
    runtime::boxed(async move {
        unawaited.cancel();
        future.await
    })
}

/// For a future to cancel at its first poll.
pub(crate) fn fail_if_dropped(scenario: &Scenario, method: &'static str, caller: Caller) -> OnDrop {
    let scenario = scenario.clone();
    OnDrop::new(move || {
        if !std::thread::panicking() {
            let message = format!("`{method}` was never awaited, so it has done nothing");
            let help = "add `.await?`, or `.blocking()?` in a test that is not `async`";
            scenario.fail(Error::unproven(message).note("help", help).at(caller));
        }
    })
}
