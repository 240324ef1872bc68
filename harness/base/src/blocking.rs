//! Waiting for a future in code that is not `async`.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::Duration;

use super::runtime;

/// Inside a task, `yield_now` leaves its wake-up to the scheduler whose thread is being blocked.
const POLL_ANYWAY: Duration = Duration::from_millis(10);

/// Gives every future the method [`blocking`](Self::blocking), which stands in for `.await`.
///
/// ```
/// use harness::{Blocking, Result, Scenario};
///
/// fn greeting(s: &Scenario) -> Result<String> {
///     Ok(s.command("echo").arg("hello").run().blocking()?.stdout().into())
/// }
///
/// #[harness::e2e]
/// fn in_a_sync_test(s: Scenario) -> Result {
///     assert_eq!(greeting(&s)?, "hello\n");
///     Ok(())
/// }
///
/// #[harness::e2e]
/// async fn in_an_async_test(s: Scenario) -> Result {
///     assert_eq!(greeting(&s)?, "hello\n");
///     Ok(())
/// }
/// ```
pub trait Blocking: Future + Sized {
    /// Blocks this thread until the future is done, and returns its output.
    ///
    /// It works on any thread, and in async code too. Programs, fakes and deadlines go on meanwhile.
    /// Tasks that an async test has spawned on its own single thread do not.
    fn blocking(self) -> Self::Output {
        let (mut future, mut output) = (pin!(self), None);
        block(&mut |context| {
            output = Some(ready!(future.as_mut().poll(context)));
            Poll::Ready(())
        });
        output.expect("the future has ended")
    }
}

/// Blocks this thread until `poll` is ready.
fn block(poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) {
    let wait = || {
        let _timers_and_sockets = runtime::fakes().enter();
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        // A task's budget is renewed only when it returns to its scheduler.
        let mut future = pin!(tokio::task::coop::unconstrained(poll_fn(poll)));
        while future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            thread::park_timeout(POLL_ANYWAY);
        }
    };
    // A handler hands its worker on, since the fakes that it waits for may need it.
    if runtime::is_fakes_thread() { tokio::task::block_in_place(wait) } else { wait() }
}

impl<F: Future> Blocking for F {}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
