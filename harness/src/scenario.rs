//! The handle that a test is given.

use std::fmt;

/// Everything that one test owns: its folders, ports, processes, fixtures and evidence.
///
/// A test gets it as a parameter. It is cheap to clone, and all clones are the same scenario.
///
/// [How a test runs](crate::manual::tests) explains waits, verdicts and the end of a test.
///
/// ```rust
/// use harness::{Result, Scenario};
///
/// #[harness::e2e]
/// async fn sort_orders_a_file(s: Scenario) -> Result {
///     s.write("fruit", "pear\napple\n")?;
///     let sorted = s.command("sort").arg("fruit").run().await?;
///     assert_eq!(sorted.stdout(), "apple\npear\n");
///     Ok(())
/// }
/// ```
///
/// # The test's own environment
///
/// The test's own code keeps cargo's working directory and variables, with three changes:
///
/// - Its `HOME`, `XDG_` folders and `TMPDIR` are private. cargo, rustup, pyenv, rbenv, asdf, mise and
///   Volta are told where they are installed.
/// - Stubs come first on its `PATH`.
/// - Variables that would lead to your own tmux, screen or git repository, such as `TMUX` and
///   `GIT_DIR`, are removed.
#[derive(Clone)]
pub struct Scenario(pub(crate) harness_core::scenario::Scenario);

impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The running test's scenario, under the name by which rstest asks for a fixture.
#[track_caller]
pub fn default() -> Scenario {
    Scenario(harness_core::scenario::default())
}
