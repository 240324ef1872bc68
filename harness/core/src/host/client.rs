//! The test's own code on a host.
//!
//! A socket belongs to the network of the thread that made it. So the thread that polls a future
//! enters the host for each poll, and the tasks that it spawns go to threads which stay there.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Context;

use harness_base::{caller, runtime};
use tokio::runtime::{Builder, Runtime};

use super::Host;
use super::visit::Visit;

impl Host {
    /// Runs `future` on this host: every socket that it opens is there, whichever library opens it.
    /// So are the tokio tasks and the threads that it starts, for as long as they run.
    ///
    /// ```
    /// #[harness::e2e(isolated)]
    /// async fn a_client_sits_on_a_host(s: harness::Scenario) -> harness::Result {
    ///     use tokio::net::{TcpListener, TcpStream};
    ///
    ///     let (server, client) = (s.host("server")?, s.host("client")?);
    ///     let listener = server.run(TcpListener::bind("0.0.0.0:80")).await?;
    ///     let _stream = client.run(TcpStream::connect("server:80")).await?;
    ///     assert_eq!(listener.accept().await?.1.ip(), client.address());
    ///     Ok(())
    /// }
    /// ```
    ///
    /// A socket stays on the host where it was opened, wherever you use it afterwards. So give each
    /// host a client of its own, if clients keep a pool of connections or a thread, and make it
    /// inside `run`.
    ///
    /// The test fails with the reason `bypassed` if a `run` has no socket on this host, and reaches a
    /// host by a connection from elsewhere. It may send on that itself, or be woken by a tokio task that
    /// has sent on it, as with a client's pool. What other tasks send meanwhile does not count.
    ///
    /// That check misses datagrams from an unconnected socket, and a client which hands its work to another
    /// thread and blocks. It is left out while the test has any socket on this host. To see who sends, a test binary with the feature
    /// `isolated` has its own `send` and `writev`, which are the calls that Rust's sockets make.
    ///
    /// Commands are not moved by this; they have [`on_host`](crate::process::command::Command::on_host).
    #[track_caller]
    pub fn run<F: IntoFuture>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        let (host, caller) = (self.clone(), caller());
        async move {
            let visit = Visit::begin(&host, caller);
            let mut future = pin!(visit.step(|| future.into_future()));
            let polled = poll_fn(|context| {
                let waker = visit.waker(context.waker());
                visit.step(|| future.as_mut().poll(&mut Context::from_waker(&waker)))
            });
            let output = polled.await;
            visit.end();
            output
        }
    }

    /// Like [`run`](Self::run), for code that blocks. It calls `work` on this thread.
    ///
    /// ```
    /// #[harness::e2e(isolated)]
    /// fn each_host_has_its_own_ports(s: harness::Scenario) -> harness::Result {
    ///     let bind = || std::net::TcpListener::bind("0.0.0.0:80");
    ///     let _first = s.host("a")?.run_blocking(bind)?;
    ///     let _second = s.host("b")?.run_blocking(bind)?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// A closure that returns a future does not compile, since the future would do its work later, off
    /// the host. The compiler then says that it cannot infer `UseRunForAFuture`; use [`run`](Self::run) instead.
    ///
    /// ```compile_fail
    /// # async fn example(host: harness::network::Host) {
    /// host.run_blocking(|| tokio::net::TcpStream::connect("db:80")).await;
    /// # }
    /// ```
    #[track_caller]
    pub fn run_blocking<T: NoFuture<UseRunForAFuture>, UseRunForAFuture>(
        &self,
        work: impl FnOnce() -> T,
    ) -> T {
        let visit = Visit::begin(self, caller());
        let output = visit.step(work);
        visit.end();
        output
    }

    pub(super) fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        let _tasks = self.runtime().enter();
        self.enter(work)
    }

    fn runtime(&self) -> &'static Runtime {
        self.0.runtime.get_or_init(|| {
            // If the code on the host were the first to need these threads, they would stay there.
            runtime::fakes();
            let (host, mut builder) = (self.clone(), Builder::new_multi_thread());
            builder.worker_threads(2).thread_name(format!("host-{}", self.name())).enable_all();
            builder.on_thread_start(move || {
                host.network().join().expect("a thread can enter a host");
                runtime::PREPARE_THREAD.get().into_iter().for_each(|prepare| prepare());
            });
            match builder.build() {
                Ok(runtime) => Box::leak(Box::new(runtime)),
                Err(error) => panic!("harness fault: cannot start a runtime: {error}"),
            }
        })
    }
}

/// Every type has this once, but a future has it twice, so the compiler refuses to choose for one.
pub trait NoFuture<Marker> {}

impl<T> NoFuture<()> for T {}

impl<T: IntoFuture> NoFuture<bool> for T {}
