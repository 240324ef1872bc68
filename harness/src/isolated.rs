//! What the body of an isolated test does before the test's own code.

use harness_base::test::Ended;

/// The namespaces are ready by now, and the scenario has begun. An error fails the test.
pub fn prepare_isolated() -> Ended {
    harness_network::set_up(&crate::scenario().0)
}
