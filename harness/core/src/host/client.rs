//! The test's own code on a host.
//!
//! A socket belongs to the network of the thread that made it. So the thread that polls a future
//! enters the host for each poll, and the tasks that it spawns go to threads which stay there.

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;

use harness_base::evidence::Reason;
use harness_base::{Caller, Error, caller, runtime};
use harness_sys::{self as sys, OwnSocket};
use tokio::runtime::{Builder, Runtime};

use super::Host;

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
    /// The test fails with the reason `bypassed` if a `run` opens no socket, the test has none on this
    /// host, and meanwhile it sends to a host by a TCP connection from elsewhere. That catches a client
    /// whose pool was filled on another side, but not one which also opens connections here.
    ///
    /// Commands are not moved by this; they have [`on_host`](crate::process::command::Command::on_host).
    #[track_caller]
    pub fn run<F: IntoFuture>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        let (host, caller) = (self.clone(), caller());
        async move {
            let visit = Visit::begin(&host, caller);
            let mut future = pin!(host.within(|| future.into_future()));
            let output = poll_fn(|context| host.within(|| future.as_mut().poll(context))).await;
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
    #[track_caller]
    pub fn run_blocking<T>(&self, work: impl FnOnce() -> T) -> T {
        let visit = Visit::begin(self, caller());
        let output = self.within(work);
        visit.end();
        output
    }

    fn within<T>(&self, work: impl FnOnce() -> T) -> T {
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

/// One `run`, with how things stood before it.
struct Visit<'a> {
    host: &'a Host,
    caller: Caller,
    sockets: Vec<OwnSocket>,
    calls: u64,
}

impl<'a> Visit<'a> {
    fn begin(host: &'a Host, caller: Caller) -> Self {
        Self { host, caller, sockets: sys::own_sockets(), calls: host.enter(sys::calls_made) }
    }

    /// Reports a visit whose traffic has all come from elsewhere.
    fn end(self) {
        let (host, reporter) = (self.host, &self.host.0.reporter);
        let is_here = |socket: &OwnSocket| socket.network == host.network().id();
        if self.sockets.iter().any(is_here) || host.enter(sys::calls_made) != self.calls {
            return;
        }
        let sockets = sys::own_sockets();
        if sockets.iter().any(is_here) {
            return;
        }
        let hosts = Host::all(&reporter.scenario);
        let host_at = |address: IpAddr| hosts.iter().find(|it| it.address() == address);
        for socket in sockets.iter().filter(|it| self.has_sent(it) && !is_accepted(it, &sockets)) {
            let Some(remote) = socket.remote else { continue };
            let Some(server) = host_at(remote.ip()) else { continue };
            let origin = match host_at(socket.local.ip()) {
                Some(origin) => format!("`{}`", origin.name()),
                None => "the test's own host".into(),
            };
            let message = format!(
                "code that was to run on `{}` has reached `{}` from {origin}",
                host.name(),
                server.name(),
            );
            let help = "a connection stays on the host where it was opened; give each host a\n\
                client of its own, and make it inside `run`";
            let failure = Error::unproven(message).note("help", help).at(self.caller);
            return reporter.add(Reason::Bypassed, failure);
        }
    }

    fn has_sent(&self, socket: &OwnSocket) -> bool {
        let is_same = |old: &&OwnSocket| (old.local, old.remote) == (socket.local, socket.remote);
        socket.segments_sent > self.sockets.iter().find(is_same).map_or(0, |it| it.segments_sent)
    }
}

/// Whether it is the end that a server in the test's own code has.
fn is_accepted(socket: &OwnSocket, all: &[OwnSocket]) -> bool {
    let place = |it: &OwnSocket| (it.network, it.local.port());
    all.iter().any(|listener| listener.remote.is_none() && place(listener) == place(socket))
}
