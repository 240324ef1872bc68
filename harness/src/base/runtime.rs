//! The harness's own runtimes, so that a blocking body or a paused clock stalls neither deadlines
//! nor fakes. Every future that the harness returns works on any executor.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::{LazyLock, OnceLock};
use std::task::Poll;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use serde::de::DeserializeOwned;
use tokio::io::unix::AsyncFd;
use tokio::runtime::{Builder, Runtime};
use tokio::task;

use super::error::{Error, Failure};
use crate::sys::Channel;

pub(crate) type BoxFuture<'a, T = ()> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

const FAKES_THREAD: &str = "harness-fake";

fn build(name: &str, workers: usize, on_start: fn()) -> Runtime {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(workers).thread_name(name).on_thread_start(on_start);
    builder
        .enable_all()
        .build()
        .unwrap_or_else(|error| panic!("harness fault: cannot start a runtime: {error}"))
}

/// Drains output, keeps time and talks to the wardens. No code of the user's ever runs here.
pub(crate) fn core() -> &'static Runtime {
    static CORE: LazyLock<Runtime> = LazyLock::new(|| build("harness", 1, block_sigpipe));
    &CORE
}

/// Lets this thread write to a closed pipe, even if the test has given SIGPIPE its default action.
pub(crate) fn block_sigpipe() {
    let _ = SigSet::from(Signal::SIGPIPE).thread_block();
}

/// Called on each thread of [`fakes`], since the user's code runs there.
pub(crate) static PREPARE_THREAD: OnceLock<fn()> = OnceLock::new();

/// Runs the fakes and their handlers. It starts with the first of them.
pub(crate) fn fakes() -> &'static Runtime {
    static FAKES: LazyLock<Runtime> = LazyLock::new(|| {
        build(FAKES_THREAD, 4, || PREPARE_THREAD.get().into_iter().for_each(|hook| hook()))
    });
    &FAKES
}

pub(super) fn is_fakes_thread() -> bool {
    std::thread::current().name() == Some(FAKES_THREAD)
}

/// Starts a thread of the harness's own.
pub(crate) fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let spawned = std::thread::Builder::new().name(format!("harness-{name}")).spawn(work);
    spawned.map(drop).map_err(|error| Error::internal(format!("cannot start a thread: {error}")))
}

/// Sleeps in real time, whichever runtime polls it.
pub(crate) fn sleep(time: Duration) -> tokio::time::Sleep {
    let _core = core().enter();
    tokio::time::sleep(time)
}

/// The output of `future`, or `None` if `limit` passes first, in real time.
pub(crate) async fn timeout<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        output = future => Some(output),
        () = sleep(limit) => None,
    }
}

/// The output of `future`, or the message of its panic.
pub(crate) async fn catch<T>(future: impl Future<Output = T>) -> Result<T, String> {
    let mut future = pin!(future);
    poll_fn(|context| match catch_now(|| future.as_mut().poll(context)) {
        Ok(poll) => poll.map(Ok),
        Err(message) => Poll::Ready(Err(message)),
    })
    .await
}

/// The same, for code whose panic is an answer. That is not printed, and becomes an error with its place.
pub(crate) async fn catch_quietly<T>(future: impl Future<Output = T>) -> Result<T, Error> {
    let mut future = pin!(catch(future));
    poll_fn(|context| {
        let outer = QUIET.replace(Some(String::new()));
        let poll = future.as_mut().poll(context);
        let place = QUIET.replace(outer).filter(|place| !place.is_empty());
        poll.map_err(|message| place.into_iter().fold(Error::violated(message), Error::at_place))
    })
    .await
}

/// For the panic hook: whether a panic at `place` is [caught quietly](catch_quietly).
pub(crate) fn is_quiet(place: &str) -> bool {
    is_catching()
        && QUIET.with_borrow_mut(|quiet| quiet.as_mut().map(|it| *it = place.into()).is_some())
}

/// Runs `future` until it ends or has to wait.
pub(crate) async fn first_poll<F: Future>(mut future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
    // Tokio's budget would make a wait out of something that is ready.
    tokio::task::unconstrained(poll_fn(|context| Poll::Ready(future.as_mut().poll(context)))).await
}

/// Runs the test's own `code`, and turns its error or panic into an error that names it as `what`.
pub(crate) async fn run_user_code<T>(
    what: impl FnOnce() -> String,
    code: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Error> {
    match catch(code).await {
        Ok(ended) => ended.map_err(|failure| failure.0.context(&format!("{} failed", what()))),
        Err(panic) => Err(Error::violated(format!("{} panicked: {panic}", what()))),
    }
}

thread_local! {
    /// While the harness stands ready to catch a panic on this thread: in which task, if any.
    static CATCHING: Cell<Option<Option<task::Id>>> = const { Cell::new(None) };
    /// While it does so quietly: the place of the last panic.
    static QUIET: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// What `work` returns, or the message of its panic.
pub(crate) fn catch_now<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let outer = CATCHING.replace(Some(task::try_id()));
    let caught = catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    caught.map_err(|payload| panic_message(&*payload))
}

/// Whether a panic here and now would reach the harness, and not end some thread or task unseen.
pub(crate) fn is_catching() -> bool {
    CATCHING.get() == Some(task::try_id())
}

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message").into()
}

/// The next message on `channel`, or `None` at its end. Dropping the future loses nothing.
pub(crate) async fn receive<T: DeserializeOwned>(channel: &mut AsyncFd<Channel>) -> Option<T> {
    loop {
        let message = channel.get_mut().try_receive();
        if message.is_some() || channel.get_ref().is_closed() {
            return message;
        }
        channel.readable().await.ok()?.clear_ready();
    }
}
