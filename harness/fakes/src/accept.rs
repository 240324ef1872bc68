//! The accept loop of every fake that listens on a socket.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use harness_base::{Error, SLOW, lock, poll_until, runtime};
use harness_sys as sys;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

pub struct Acceptor {
    /// Accepts one connection and hands it over. It is locked meanwhile, so that none is in between.
    accept: Mutex<Box<dyn FnMut() -> io::Result<()> + Send>>,
    report: Box<dyn Fn(Error) + Send + Sync>,
    task: Mutex<Option<tokio::task::JoinHandle<()>>>,
}

impl Acceptor {
    /// Calls `accept` within [`runtime::fakes`] whenever a connection may be waiting. It must not
    /// block. Its errors go to `report`, and it is tried again.
    pub fn start<L: sys::OwnsOneFd + AsFd + Send + Sync + 'static>(
        listener: L,
        mut accept: impl FnMut(&L) -> io::Result<()> + Send + 'static,
        report: impl Fn(Error) + Send + Sync + 'static,
    ) -> io::Result<Arc<Self>> {
        let _fakes = runtime::fakes().enter();
        fcntl(&listener, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let listener = Arc::new(sys::readable(listener)?);
        let shared = listener.clone();
        let accept = Mutex::new(Box::new(move || accept(shared.get_ref())) as _);
        let acceptor = Arc::new(Self { accept, report: Box::new(report), task: Mutex::default() });
        let accepting = acceptor.clone();
        *lock(&acceptor.task) = Some(runtime::spawn(async move {
            while let Ok(mut ready) = listener.readable().await {
                poll_until!(SLOW, accepting.accept_waiting().then_some(())).await;
                ready.clear_ready();
            }
        }));
        Ok(acceptor)
    }

    /// Accepts what is waiting, and closes the socket.
    pub async fn close(&self) {
        let task = lock(&self.task).take();
        if let Some(task) = task {
            task.abort();
            let _ = task.await;
        }
        self.accept_waiting();
        *lock(&self.accept) = Box::new(|| Err(io::ErrorKind::WouldBlock.into()));
    }

    /// Accepts every connection that has been made by now, and says whether it could.
    pub fn accept_waiting(&self) -> bool {
        let _fakes = runtime::fakes().enter();
        loop {
            match lock(&self.accept)() {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return true,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    let failure = Error::unproven(format!("cannot accept a connection: {error}"));
                    (self.report)(
                        failure.note("help", "each takes a file descriptor; see `ulimit -n`"),
                    );
                    return false;
                }
            }
        }
    }
}
