//! Histories.

use harness_base::caller;

use crate::Scenario;
use crate::history::{Checkable, History};

impl Scenario {
    /// Begins a history of what a store's clients ask and are told, which must fit `model`.
    ///
    /// The model is [`Register`](crate::history::Register), [`Set`](crate::history::Set), or a
    /// [`Model`](crate::history::Model) of your own. The history is checked at the end of the test.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// use harness::history::Register;
    ///
    /// let history = s.history(Register);
    ///
    /// let write = history.begin("writer", Register::write("file", "hello\n"));
    /// s.command("sh").args(["-c", "echo hello > file"]).run().await?;
    /// write.ok(());
    ///
    /// let read = history.begin("reader", Register::read("file"));
    /// read.ok(s.command("cat").arg("file").run().await?.stdout());
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn history<M: Checkable>(&self, model: M) -> History<M> {
        harness_chaos::history::history(&self.0, model, caller())
    }
}
