//! What a started command's tree uses of the machine.

use std::io;
use std::time::Duration;

use harness_base::{At, Error, Result, caller, runtime};
use harness_sys::{self as sys, Tree};

use crate::process::command::Process;

/// What all the processes of a tree use together, as [`Process::usage`] found it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    processes: usize,
    threads: usize,
    descriptors: usize,
    memory: u64,
    cpu_time: Duration,
}

impl Usage {
    /// How many processes there are. One that has exited counts until its parent collects it.
    pub fn processes(&self) -> usize {
        self.processes
    }

    /// How many threads they have.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// How many files, sockets and pipes they have open.
    pub fn descriptors(&self) -> usize {
        self.descriptors
    }

    /// Their resident memory, in bytes. A page that they share counts once for each.
    pub fn memory(&self) -> u64 {
        self.memory
    }

    /// The user and system time of this start, with that of its processes which have exited.
    pub fn cpu_time(&self) -> Duration {
        self.cpu_time
    }
}

impl Process {
    /// Measures the whole tree, for a check of leaks.
    ///
    /// During a restart, it waits for the new start, so an [invariant](struct.Scenario.html#method.always) can
    /// call it at any time. A tree that has ended is an error of the kind
    /// [`Exited`](harness_base::ErrorKind::Exited), and never a usage of nothing.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let mut server = s.command("cat").start().await?;
    /// let watched = server.clone();
    /// s.always("no descriptors leak", move || {
    ///     let usage = watched.usage();
    ///     async { Ok(usage.await?.descriptors() < 20) }
    /// });
    /// server.restart(harness::Signal::Term).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn usage(&self) -> impl Future<Output = Result<Usage, Error>> + Send + use<> {
        let (process, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let _turn = process.between_restarts().await;
            let (launch, root) = (process.launch(), process.started().map(|(root, _)| root));
            // One scan can miss a process whose siblings are being reaped.
            let measured = (0..3).find_map(|_| measure(root?).transpose());
            match measured {
                Some(usage) => usage.map_err(|error| {
                    Error::unproven(format!("cannot measure {}: {error}", launch.label()))
                }),
                None => Err(launch.gone("measured").await),
            }
            .at(caller)
        })
    }
}

/// `None` if nothing is alive under the warden.
fn measure(root: sys::Root) -> io::Result<Option<Usage>> {
    let (processes, threads, descriptors, memory) = Default::default();
    // Parents first, so that a child which is reaped meanwhile is not counted twice.
    let cpu_time = sys::resources(root.id.pid).unwrap_or_default().reaped_cpu;
    let mut usage = Usage { processes, threads, descriptors, memory, cpu_time };
    let members = Tree::new(root).members();
    for row in &members {
        let used = match sys::resources(row.id.pid) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            used => used?,
        };
        usage.processes += 1;
        usage.threads += used.threads;
        usage.descriptors += used.descriptors;
        usage.memory += used.memory;
        usage.cpu_time += used.cpu + used.reaped_cpu;
    }
    Ok((members.iter().any(sys::Proc::is_alive) && usage.memory > 0).then_some(usage))
}
