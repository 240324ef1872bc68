//! What a started command's tree uses of the machine.

use std::io;
use std::time::Duration;

use harness_base::{At, Error, Result, caller, runtime};
use harness_sys::{self as sys, Tree};

use crate::process::command::{Output, Process};

/// What all the processes of a tree use together, as [`Process::usage`] found it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    processes: usize,
    threads: usize,
    descriptors: usize,
    memory: u64,
    peak_memory: u64,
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

    /// The most resident memory that each of them has had since it executed its program, added up, in bytes.
    ///
    /// A process that has exited does not count. For those, see [`Output::peak_memory`].
    pub fn peak_memory(&self) -> u64 {
        self.peak_memory
    }

    /// The user and system time of this start, with that of its processes which have exited.
    pub fn cpu_time(&self) -> Duration {
        self.cpu_time
    }
}

impl Output {
    /// The most resident memory that the program had, in bytes, as `/usr/bin/time` measures it.
    ///
    /// If the program started others, this is the peak of the largest one process that had exited by then.
    /// The system also counts the process that starts it, so a program that takes less than that one's
    /// 8 MiB or so reads as that much. [`Usage::peak_memory`] has no such floor. The figure is not displayed
    /// or compared with the rest of the output, and the evidence does not have it.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("wc").arg("-l").stdin("line\n".repeat(1000)).run().await?;
    /// assert!(output.peak_memory() < 50 << 20);
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// If the harness's own process had over 12 MiB when it started the program, and the program did not
    /// clearly take more. That can happen in a test whose fixtures have recorded many writes.
    #[track_caller]
    pub fn peak_memory(&self) -> u64 {
        self.peak_memory
            .expect("the program's peak memory is hidden by that of the process which started it")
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
    let (processes, threads, descriptors, memory, peak_memory) = Default::default();
    // Parents first, so that a child which is reaped meanwhile is not counted twice.
    let cpu_time = sys::resources(root.id.pid).unwrap_or_default().reaped_cpu;
    let mut usage = Usage { processes, threads, descriptors, memory, peak_memory, cpu_time };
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
        usage.peak_memory += used.peak_memory.max(used.memory);
        usage.cpu_time += used.cpu + used.reaped_cpu;
    }
    Ok((members.iter().any(sys::Proc::is_alive) && usage.memory > 0).then_some(usage))
}
