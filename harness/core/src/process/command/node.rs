//! What chaos needs of a process.

use std::time::Duration;

use harness_base::{BoxFuture, Caller, Error, Result, Signal};

use super::{Commands, Process};

impl Process {
    /// Kills the whole tree, and returns once it is gone.
    #[doc(hidden)]
    pub fn kill_for(&self, caller: Caller) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            let _turn = self.between_restarts().await;
            self.current().stop("kill", Signal::Kill, caller).await.map(drop)
        })
    }

    /// Restarts it, with `patience` more than the usual time for each condition of readiness.
    #[doc(hidden)]
    pub fn revive(&self, patience: Duration, caller: Caller) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move { self.replace(Signal::Kill, None, patience, caller).await.map(drop) })
    }

    /// How it has ended, unless it is running or being restarted. The caller must fail the test for that.
    #[doc(hidden)]
    pub fn ending(&self) -> Option<Error> {
        let (_turn, launch) = (self.unless_restarting()?, self.launch());
        let exit = {
            let state = launch.state();
            let has_failed = state.exits.of_program.is_some_and(|exit| exit.status != 0);
            (has_failed || state.over.is_some()).then_some(state.exits.of_program)?
        };
        let failure = launch.explain(launch.exit_failure(""));
        Some(exit.into_iter().fold(failure, |failure, exit| failure.seen_at(exit.at)))
    }

    /// Whether its command has a condition of readiness.
    #[doc(hidden)]
    pub fn can_be_ready(&self) -> bool {
        !self.launch().command.ready.is_empty()
    }

    /// Lets it go on if the test has paused it or sent it SIGSTOP, and says whether that was so.
    #[doc(hidden)]
    pub fn wake(&self) -> BoxFuture<'_, bool> {
        Box::pin(async move {
            let (launch, now) = (self.launch(), harness_sys::now());
            let is_stopped = self.scenario().faults_between(now, now).iter().any(|span| {
                (&span.lane, span.instance) == (&launch.command.name, launch.instance())
                    && span.text.starts_with("paused")
            });
            launch.thaw() || is_stopped && launch.signal(libc::SIGCONT, true).await > 0
        })
    }

    /// The label of a running process that shares its disk, and is none of `known`.
    #[doc(hidden)]
    pub fn other_on_its_disk(&self, known: &[Self]) -> Option<String> {
        let (disk, live) = (self.disk_number(), Commands::of(&self.scenario()).live());
        let other = live.iter().find(|launch| {
            launch.kind.is_process()
                && launch.command.watch.disk == disk
                && known.iter().all(|it| it.launch().entry.process != launch.entry.process)
        });
        Some(other?.label())
    }
}
