//! Soaks.

use crate::{Process, Scenario, Soak};

impl Scenario {
    /// Describes a soak of `app`, of 1 to 10,000 rounds.
    ///
    /// Each round gets a handle, restarts `app`, tries that stale handle and then a fresh one. It
    /// checks that the old tree is dead, that the host and its helpers are new processes, that the
    /// stale handle was refused and changed nothing, and that the bystanders were left alone.
    ///
    /// [`Soak`] has the steps of a round and the limits.
    ///
    /// ```no_run
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// # use harness::{Process, Result, SoakAction, Value};
    /// # struct Client;
    /// # impl harness::SoakDriver for Client {
    /// #     type Handle = ();
    /// #     async fn observe(&mut self, _: &Process) -> Result { Ok(()) }
    /// #     async fn act(&mut self, _: &Process, _: ()) -> Result<SoakAction> { Ok(SoakAction::Done) }
    /// #     async fn state(&mut self, _: &Process) -> Result<Value> { Ok(Value::Null) }
    /// # }
    /// let mut app = s.command("./server").start().await?;
    /// s.soak(&mut app, 20).signal(harness::Signal::Kill).run(Client).await.held()?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn soak<'a>(&self, app: &'a mut Process, rounds: usize) -> Soak<'a> {
        harness_checks::soak::soak(&self.0, app, rounds)
    }
}
