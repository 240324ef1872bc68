//! The harness's own runtimes, so that a blocking body or a paused clock stalls neither deadlines
//! nor fakes. Every future that the harness returns works on any executor.
//!
//! Tokio compiles a whole task for each type of future that it is given, so every task starts here,
//! boxed. The other generic helpers leave their work to plain functions for the same reason.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use harness_sys::{Channel, Message};
use nix::sys::signal::{SigSet, Signal};
use tokio::io::unix::AsyncFd;
use tokio::runtime::{Builder, EnterGuard};
use tokio::task::{self, JoinError, JoinHandle};
use tokio::time::Sleep;

use super::error::{Error, Failure};
use super::mutex::lock;
use super::on_drop::OnDrop;

pub type BoxFuture<'a, T = ()> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// For a public method's `impl Future`, so that a user's crate neither compiles nor holds our own future.
pub fn boxed<'a, T>(future: impl Future<Output = T> + Send + 'a) -> BoxFuture<'a, T> {
    Box::pin(future)
}

const FAKES_THREAD: &str = "harness-fake";

/// One of the harness's own runtimes: [`core()`] or [`fakes`].
pub struct Runtime(tokio::runtime::Runtime);

impl Runtime {
    fn new(name: &str, workers: usize, on_start: fn()) -> Self {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(workers).thread_name(name).on_thread_start(on_start);
        match builder.enable_all().build() {
            Ok(runtime) => Self(runtime),
            Err(error) => panic!("harness fault: cannot start a runtime: {error}"),
        }
    }

    /// Until the result is dropped, new sockets, timers and [tasks](spawn) belong to this runtime.
    pub fn enter(&self) -> EnterGuard<'_> {
        self.0.enter()
    }

    /// Starts a task.
    pub fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        self.spawn_boxed(Box::pin(future))
    }

    fn spawn_boxed(&self, future: BoxFuture<'static>) -> JoinHandle<()> {
        let _entered = self.enter();
        spawn_boxed(future)
    }

    /// Starts a task whose output is wanted.
    pub fn run<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> Task<T> {
        let output = Arc::new(TaskOutput::default());
        let (kept, future) = (output.clone(), Box::pin(future));
        Task::new(self.spawn(async move { kept.set(Box::new(future.await)) }), output)
    }

    /// Starts `work` on a thread that may block.
    pub fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Task<T> {
        let output = Arc::new(TaskOutput::default());
        let kept = output.clone();
        Task::new(self.spawn_blocking(Box::new(move || kept.set(Box::new(work())))), output)
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) -> JoinHandle<()> {
        self.0.spawn_blocking(work)
    }

    /// Blocks this thread, which must not be a runtime's, until `future` is done.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let mut output = None;
        self.block_on_dyn(pin!(async { output = Some(future.await) }));
        output.expect("the future has ended")
    }

    fn block_on_dyn(&self, future: Pin<&mut dyn Future<Output = ()>>) {
        self.0.block_on(future);
    }
}

/// Starts a task on the runtime that this thread runs or has entered.
pub fn spawn(future: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    spawn_boxed(Box::pin(future))
}

fn spawn_boxed(future: BoxFuture<'static>) -> JoinHandle<()> {
    tokio::spawn(future)
}

/// The output of a task, or the error of one that panicked. Dropping this lets the task go on.
pub struct Task<T> {
    handle: JoinHandle<()>,
    output: Arc<TaskOutput>,
    output_type: std::marker::PhantomData<fn() -> T>,
}

#[derive(Default)]
struct TaskOutput(Mutex<Option<Box<dyn Any + Send>>>);

impl TaskOutput {
    fn set(&self, output: Box<dyn Any + Send>) {
        *lock(&self.0) = Some(output);
    }

    fn take(&self) -> Box<dyn Any + Send> {
        lock(&self.0).take().expect("a task that has ended has an output")
    }
}

impl<T> Task<T> {
    fn new(handle: JoinHandle<()>, output: Arc<TaskOutput>) -> Self {
        Self { handle, output, output_type: std::marker::PhantomData }
    }

    /// Calls the task off when the result is dropped.
    pub fn abort_on_drop(&self) -> OnDrop {
        let task = self.handle.abort_handle();
        OnDrop::new(move || task.abort())
    }
}

impl<T: 'static> Future for Task<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(Pin::new(&mut self.handle).poll(context))?;
        match self.output.take().downcast() {
            Ok(output) => Poll::Ready(Ok(*output)),
            Err(_) => unreachable!("a task gives the type that it was started with"),
        }
    }
}

/// Drains output, keeps time and talks to the wardens. No code of the user's ever runs here.
pub fn core() -> &'static Runtime {
    static CORE: LazyLock<Runtime> = LazyLock::new(|| Runtime::new("harness", 1, block_sigpipe));
    &CORE
}

/// Lets this thread write to a closed pipe, even if the test has given SIGPIPE its default action.
pub fn block_sigpipe() {
    let _ = SigSet::from(Signal::SIGPIPE).thread_block();
}

/// Called on each thread of [`fakes`], since the user's code runs there.
pub static PREPARE_THREAD: OnceLock<fn()> = OnceLock::new();

/// Runs the fakes and their handlers. It starts with the first of them.
pub fn fakes() -> &'static Runtime {
    static FAKES: LazyLock<Runtime> = LazyLock::new(|| {
        Runtime::new(FAKES_THREAD, 4, || PREPARE_THREAD.get().into_iter().for_each(|hook| hook()))
    });
    &FAKES
}

pub(super) fn is_fakes_thread() -> bool {
    std::thread::current().name() == Some(FAKES_THREAD)
}

/// Starts a thread of the harness's own.
pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    spawn_boxed_thread(name, Box::new(work))
}

fn spawn_boxed_thread(name: &str, work: Box<dyn FnOnce() + Send>) -> Result<(), Error> {
    let spawned = std::thread::Builder::new().name(format!("harness-{name}")).spawn(work);
    spawned.map(drop).map_err(|error| Error::internal(format!("cannot start a thread: {error}")))
}

/// Sleeps in real time, whichever runtime polls it.
pub fn sleep(time: Duration) -> Sleep {
    let _core = core().enter();
    tokio::time::sleep(time)
}

/// A limit in real time, counted from when it is made. It needs a timer only once it is polled.
pub struct Timer {
    began: Instant,
    limit: Duration,
    sleep: Option<Pin<Box<Sleep>>>,
}

impl Timer {
    pub fn new(limit: Duration) -> Self {
        Self { began: Instant::now(), limit, sleep: None }
    }

    /// Whether the limit has passed. If not, the task is woken when it does.
    pub fn has_run_out(&mut self, context: &mut Context<'_>) -> bool {
        let start = || Box::pin(sleep(self.limit.saturating_sub(self.began.elapsed())));
        self.sleep.get_or_insert_with(start).as_mut().poll(context).is_ready()
    }
}

/// The output of `future`, or `None` if `limit` passes first, in real time and counted from this call.
pub fn timeout<'a, T>(
    limit: Duration,
    future: impl Future<Output = T> + Send + 'a,
) -> Timeout<'a, T> {
    Timeout { future: Box::pin(future), timer: Timer::new(limit) }
}

#[must_use = "a future does nothing until it is awaited"]
pub struct Timeout<'a, T> {
    future: BoxFuture<'a, T>,
    timer: Timer,
}

impl<T> Future for Timeout<'_, T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        let this = &mut *self;
        match this.future.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending if this.timer.has_run_out(context) => Poll::Ready(None),
            Poll::Pending => Poll::Pending,
        }
    }
}

/// The output of whichever ends first, and that of `preferred` if both can. The other is dropped with this.
pub fn race<'a, T>(
    preferred: impl Future<Output = T> + Send + 'a,
    other: impl Future<Output = T> + Send + 'a,
) -> Race<'a, T> {
    Race { preferred: Box::pin(preferred), other: Box::pin(other) }
}

/// Whether `wanted` ends before `other`, or with it.
pub fn ends_first<'a>(
    wanted: impl Future<Output = ()> + Send + 'a,
    other: impl Future<Output = ()> + Send + 'a,
) -> Race<'a, bool> {
    let ending = |future: BoxFuture<'a>, is_wanted| async move {
        future.await;
        is_wanted
    };
    race(ending(Box::pin(wanted), true), ending(Box::pin(other), false))
}

#[must_use = "a future does nothing until it is awaited"]
pub struct Race<'a, T> {
    preferred: BoxFuture<'a, T>,
    other: BoxFuture<'a, T>,
}

impl<T> Future for Race<'_, T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        match self.preferred.as_mut().poll(context) {
            Poll::Pending => self.other.as_mut().poll(context),
            ready => ready,
        }
    }
}

/// The output of `future`, or the message of its panic.
pub fn catch<F: Future>(future: F) -> Catch<F> {
    Catch(Box::pin(future))
}

#[must_use = "a future does nothing until it is awaited"]
pub struct Catch<F>(Pin<Box<F>>);

impl<F: Future> Future for Catch<F> {
    type Output = Result<F::Output, String>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut poll = Poll::Pending;
        match catch_dyn(&mut || poll = self.0.as_mut().poll(context)) {
            Some(message) => Poll::Ready(Err(message)),
            None => Poll::Ready(Ok(ready!(poll))),
        }
    }
}

/// The same, for code whose panic is an answer. That is not printed, and becomes an error with its place.
pub async fn catch_quietly<T>(future: impl Future<Output = T>) -> Result<T, Error> {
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
pub fn is_quiet(place: &str) -> bool {
    is_catching()
        && QUIET.with_borrow_mut(|quiet| quiet.as_mut().map(|it| *it = place.into()).is_some())
}

/// Runs `future` until it ends or has to wait.
pub async fn first_poll<F: Future + ?Sized>(mut future: Pin<&mut F>) -> Poll<F::Output> {
    // Tokio's budget would make a wait out of something that is ready.
    tokio::task::unconstrained(poll_fn(|context| Poll::Ready(future.as_mut().poll(context)))).await
}

/// Runs the test's own `code`, and turns its error or panic into an error that names it as `what`.
pub async fn run_user_code<T>(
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
pub fn catch_now<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let (mut work, mut output) = (Some(work), None);
    match catch_dyn(&mut || output = work.take().map(|work| work())) {
        Some(message) => Err(message),
        None => Ok(output.expect("the work has returned")),
    }
}

/// Runs `work` once, and returns the message of its panic, if any.
fn catch_dyn(work: &mut dyn FnMut()) -> Option<String> {
    let outer = CATCHING.replace(Some(task::try_id()));
    let caught = catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    caught.err().map(|payload| panic_message(&*payload))
}

/// Whether a panic here and now would reach the harness, and not end some thread or task unseen.
pub fn is_catching() -> bool {
    CATCHING.get() == Some(task::try_id())
}

pub fn panic_message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text =
        text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message");
    crate::unequal::with_diff(text).unwrap_or_else(|| text.into())
}

/// The next message on `channel`, or `None` at its end. Dropping the future loses nothing.
pub async fn receive<T: Message>(channel: &mut AsyncFd<Channel>) -> Option<T> {
    loop {
        let message = channel.get_mut().try_receive();
        if message.is_some() || channel.get_ref().is_closed() {
            return message;
        }
        channel.readable().await.ok()?.clear_ready();
    }
}
