//! A schedule of faults that is drawn from the test's seed, and in force during a workload.
//!
//! | File | Holds |
//! |---|---|
//! | `nodes` | the processes, with their hosts and disks |
//! | `fault` | one fault, and its line |
//! | `options` | what the test has chosen, and which schedules that allows |
//! | `draw` | how a schedule follows from a seed |
//! | `play` | when each fault begins, and how the schedule ends |
//! | `act` | making and undoing one fault |
//! | `clients` | what the nodes' sockets show of their clients |
//! | `proof` | what a schedule must show, and the verdict |
//! | `record` | how far the schedule has got, and its report |

mod act;
mod clients;
mod draw;
mod fault;
mod nodes;
mod options;
mod play;
mod proof;
mod record;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::RangeInclusive;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use harness_base::evidence::{Reason, Report};
use harness_base::{At, BoxFuture, Caller, Error, Result, caller, debug, lock, runtime};
use harness_core::process::command::Process;
use harness_core::rng;
use harness_core::scenario::{Reporter, Scenario, Slot};

use fault::Kind;
use nodes::Nodes;
use options::{Hook, Options, OwnFault};
use record::{Phase, Record};

/// Faults for some nodes, as [`Scenario::chaos`](../struct.Scenario.html#method.chaos) makes it. Choose
/// their kinds, and then run a workload [`during`](Self::during) them. Clones are the same chaos.
///
/// [Chaos](../manual/chaos/index.html) is the guide.
///
/// # The schedule
///
/// It is drawn whole before it starts. It follows from the test's [seed](../struct.Scenario.html#method.rng),
/// the order of the nodes, the options and the time, and is the same in every release. It has rounds:
/// after a [calm](Self::calm) comes a fault, and up to three more may overlap that. Each kind occurs at least once,
/// and goes first to the nodes that have had it least.
///
/// A fault is over when it is undone, which for a kill means that the node is ready again. The rest of the
/// schedule waits for that, so restarts lengthen it, and no fault begins between a restart and its
/// readiness unless it was due before the restart. Faults that are in force end on time. A node
/// therefore has its usual time to get ready after the last fault that could keep it from that.
///
/// If all nodes were killed at once, a history of a `Register` needs a read that finds a value from before
/// that. Until it has one, that fault is repeated after the schedule, up to 30 times within the limit of a wait.
///
/// # The verdict
///
/// A node must answer a client after the last fault is over. The best witness that the test has decides that:
///
/// 1. If the workload records a [history](../manual/histories/index.html), an operation must succeed.
/// 2. Otherwise, if the test has ever called [`note_answer`](Self::note_answer), it must do so again.
/// 3. Otherwise a node must send data to a client over TCP.
///
/// One fault of each kind must also have *touched* something, and in a [replay](Self::replay) one of any kind.
/// A fault of the network has if it [fired](../network/struct.Link.html#when-a-fault-has-fired). A fault
/// of a node has unless that node only listens on TCP, and has had no connection.
///
/// | Reason | When |
/// |---|---|
/// | `crashed` | A node ended by itself, even with `may_crash()`. |
/// | `restart-failed` | A node did not come back after a kill or a power cut. |
/// | `fault-failed` | A fault could not be made or undone. |
/// | `driver-failed` | The workload returned an error. |
/// | `unfinished` | The workload ended before the last fault was due, or `during` was dropped. |
/// | `no-fresh-success` | No node answered a client after the last fault. |
/// | `idle-schedule`, `unfired-fault` | No fault touched anything, or none of one kind did. |
/// | `bypassed` | The sides of a partition were connected by a Unix socket. |
/// | `never-run`, `invalid` | `during` was not awaited, or was refused. |
///
/// # Limits
///
/// TCP is seen only with the Linux back end, and any data counts, even a greeting or an error. One
/// node's answer is enough.
///
/// The kernel does not say who made a connection that is closed. So a node's own brief call passes
/// for a client's if it comes from the test's own host, or from one that has clients too. So does a call
/// through a proxy. A history and `note_answer` have none of these doubts about what an answer is.
///
/// # Evidence
///
/// The stable entry has the `nodes`, and the kinds of `faults` or the lines of a `replay`. It has no drawn
/// schedule, and the nodes and disks get no steps from one, so a snapshot holds for every seed. The full
/// entry adds the `schedule`: for each fault its `line`, the test's time `from` and `to`, and whether it `fired`.
#[derive(Clone)]
#[must_use = "chaos does nothing until `during` is awaited"]
pub struct Chaos {
    record: Arc<Record>,
    slot: Slot,
}

pub fn chaos(scenario: &Scenario, nodes: Vec<Process>, caller: Caller) -> Chaos {
    let record = Arc::new(Record {
        name: scenario.next_name("chaos"),
        reporter: Reporter::new(scenario, caller),
        nodes: Nodes::new(scenario, nodes),
        rng: rng::stream(scenario, "chaos"),
        options: Default::default(),
        progress: Default::default(),
        clients: Default::default(),
    });
    let slot = scenario.adopt(Arc::new(play::Judge(record.clone())), caller);
    scenario.judge_before_teardown(slot.clone());
    Chaos { record, slot }
}

impl Chaos {
    /// Splits the nodes' hosts: into halves, or one from the rest, or one from the rest in one direction
    /// only, or into two sides that both still reach a third. Every node must be [on a host](../struct.Command.html#method.on_host).
    ///
    /// The test's own clients reach all nodes. One that is on a node's host shares that node's fate.
    pub fn partitions(self) -> Self {
        self.with(Kind::Partitions)
    }

    /// Delays, loses, duplicates or refuses the packets between one node's host and those of the other
    /// nodes. It leaves alone a [link](../network/struct.Link.html) on which the test has a fault of its own.
    pub fn packet_faults(self) -> Self {
        self.with(Kind::PacketFaults)
    }

    /// [Pauses](../struct.Process.html#method.pause) nodes, and resumes them.
    pub fn pauses(self) -> Self {
        self.with(Kind::Pauses)
    }

    /// Kills nodes with SIGKILL, and restarts them. Every node must have a condition of
    /// [readiness](../struct.Command.html#method.ready), which tells that it has come back.
    pub fn kills(self) -> Self {
        self.with(Kind::Kills)
    }

    /// [Cuts the power](../disk/struct.Disk.html#method.power_cut) of nodes' disks, and restarts the nodes.
    /// Every node must be on a disk and have a condition of readiness, and every process on those disks must be a node.
    pub fn power_cuts(self) -> Self {
        self.with(Kind::PowerCuts)
    }

    /// The same with cuts that [keep some](../disk/struct.PowerCut.html#method.keep_some) of what is unsynced.
    pub fn partial_power_cuts(self) -> Self {
        self.with(Kind::PartialPowerCuts)
    }

    /// Has the test's clock leap forward, by 200 ms to an hour. Every node must be on that clock.
    pub fn clock_jumps(self) -> Self {
        self.with(Kind::ClockJumps)
    }

    /// Sets one node's date forward or back for a while, by 200 ms to an hour. Every node must be on the test's clock.
    pub fn clock_skews(self) -> Self {
        self.with(Kind::ClockSkews)
    }

    /// Adds a fault of your own, whose `name` is one word. `start` gets a node, and `undo` later gets the
    /// same one, even if `start` has failed.
    ///
    /// The node counts as down in between. It may end, but must be running and not paused after `undo`. Both run
    /// on other threads than the test's, and an error or a panic in either fails the test.
    ///
    /// ```
    /// # #[allow(unused)] fn choose(s: harness::Scenario, nodes: Vec<harness::Process>) {
    /// use harness::{Process, Result, Signal};
    ///
    /// async fn stop(node: Process) -> Result {
    ///     node.stop().await?;
    ///     Ok(())
    /// }
    /// async fn start(mut node: Process) -> Result {
    ///     node.restart(Signal::Term).await?;
    ///     Ok(())
    /// }
    /// let chaos = s.chaos(&nodes).fault("shutdown", stop, start);
    /// # }
    /// ```
    pub fn fault<S, U>(
        self,
        name: &str,
        start: impl Fn(Process) -> S + Send + Sync + 'static,
        undo: impl Fn(Process) -> U + Send + Sync + 'static,
    ) -> Self
    where
        S: Future<Output = Result> + Send + 'static,
        U: Future<Output = Result> + Send + 'static,
    {
        let start: Hook = Arc::new(move |node| Box::pin(start(node)));
        self.add_own(name, start, Arc::new(move |node| Box::pin(undo(node))))
    }

    fn add_own(self, name: &str, start: Hook, undo: Hook) -> Self {
        let own = OwnFault { name: name.into(), start, undo };
        self.set(&|options| options.own.push(own.clone())).with(Kind::Own(name.into()))
    }

    /// How many nodes may be down at once: paused, killed, without power, restarting, or under a fault
    /// of your own. A node that is only cut off does not count.
    ///
    /// The default is the largest minority, and at least one.
    pub fn at_most_down(self, nodes: usize) -> Self {
        self.set(&|options| options.most_down = Some(nodes))
    }

    /// How long each fault lasts, in steps of 10 ms. The default is 1 to 3 seconds, and less if `during`
    /// has under 3.5 seconds for each kind. To provoke an election, it must exceed the nodes' timeout.
    pub fn lasting(self, range: RangeInclusive<Duration>) -> Self {
        self.set(&|options| options.lasting = Some(range.clone()))
    }

    /// How long all is well before each round of faults, and at least after the last. The default is
    /// 0.5 to 1.5 seconds, and shrinks as that of [`lasting`](Self::lasting) does.
    pub fn calm(self, range: RangeInclusive<Duration>) -> Self {
        self.set(&|options| options.calm = Some(range.clone()))
    }

    /// Runs these [lines](../manual/chaos/index.html#replay-a-schedule) in place of a drawn schedule. The chosen
    /// kinds and the pace then play no part, but [`at_most_down`](Self::at_most_down) does.
    ///
    /// Any of a schedule's lines can be left out. What follows a `#` is ignored. `during` refuses a line
    /// that it cannot read or carry out, and says why.
    pub fn replay(self, lines: &[&str]) -> Self {
        self.set(&|options| options.replay = Some(lines.iter().map(|&it| it.into()).collect()))
    }

    /// The lines of the schedule that [`during`](Self::during) would run for that `time`.
    #[track_caller]
    pub fn schedule(&self, time: Duration) -> Result<Vec<String>, Error> {
        let options = lock(&self.record.options).clone();
        let faults = play::plan(&self.record, &options, time).at(caller())?;
        Ok(faults.iter().map(|fault| fault.line(&self.record.nodes)).collect())
    }

    /// Runs `workload` under the faults for `time`, and for as much longer as the restarts take. It
    /// returns with every fault healed, and every node running and ready.
    ///
    /// | The workload | What happens |
    /// |---|---|
    /// | loops for ever, as is usual | It is dropped when the time is over and a node has [answered](Self#the-verdict) since the last fault. It gets up to the limit of a wait for that. Tasks and threads that it has started go on. |
    /// | returns `Ok` | The schedule ends. That is an error unless its last fault was due by then, and an answer must still follow that fault. |
    /// | returns an error | The schedule ends, and this returns that error, with the faults that were in force. |
    /// | panics, or is dropped with this future | The faults are healed in the background, and the test fails. |
    ///
    /// It also fails, and drops the workload, if a node ends by itself or does not come back. Each of its
    /// errors is in the [report](Self::finish) too, so to ignore one does not pass the test.
    ///
    /// These are [`Refused`](../enum.ErrorKind.html#variant.Refused) at once: no nodes, no kinds, a kind that a
    /// node cannot have, a `time` that is too short for each kind or too long for the test's timeout, and a second call.
    pub fn during<W: Future<Output = Result>>(
        &self,
        time: Duration,
        workload: W,
    ) -> impl Future<Output = Result<(), Error>> + use<W> {
        let chaos = self.clone();
        async move {
            let _abandon = play::begin(&chaos.record, time)?;
            let outcome = {
                let (mut workload, mut over) = (pin!(workload), chaos.until_over());
                poll_fn(|context| match workload.as_mut().poll(context) {
                    Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
                    Poll::Pending => over.as_mut().poll(context).map(|()| None),
                })
                .await
            };
            chaos.end(outcome).await
        }
    }

    /// Like [`during`](Self::during), with several clients that run side by side. The first error ends them all.
    ///
    /// They share one task, so none of them may block.
    pub fn during_all<C: IntoIterator<Item = W>, W: Future<Output = Result>>(
        &self,
        time: Duration,
        clients: C,
    ) -> impl Future<Output = Result<(), Error>> + use<C, W> {
        let mut clients = VecDeque::from_iter(clients.into_iter().map(Box::pin));
        let workload = poll_fn(move |context| {
            for _ in 0..clients.len() {
                let Some(mut client) = clients.pop_front() else { break };
                if client.as_mut().poll(context)?.is_pending() {
                    clients.push_back(client);
                }
            }
            // Or the first could use up tokio's budget for the task each time.
            clients.rotate_left(clients.len().min(1));
            if clients.is_empty() { Poll::Ready(Ok(())) } else { Poll::Pending }
        });
        self.during(time, workload)
    }

    /// Whether the schedule has ended. A workload that blocks cannot be dropped, so it must loop on this.
    /// The faults go on while it blocks.
    pub fn is_over(&self) -> bool {
        self.record.progress.lock().phase > Phase::Running
    }

    /// Says that a node has just given a client a good answer. Once it is called, data on a TCP connection
    /// no longer counts as one. A client that uses UDP, a Unix socket or the node's stdin [needs it](Self#limits).
    pub fn note_answer(&self) {
        let mut progress = self.record.progress.lock();
        (progress.noted, progress.unused) = (Some(harness_sys::now()), Vec::new());
    }

    /// Ends the chaos, and hands the report to the test to judge.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        runtime::boxed(self.slot.clone().finish())
    }

    fn until_over(&self) -> BoxFuture<'_> {
        Box::pin(self.record.until(Phase::Healing))
    }

    fn end(&self, outcome: Option<Result>) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(play::end(&self.record, outcome))
    }

    fn with(self, kind: Kind) -> Self {
        self.set(&|options| options.add(kind.clone()))
    }

    fn set(self, change: &dyn Fn(&mut Options)) -> Self {
        if self.record.progress.lock().phase == Phase::New {
            change(&mut lock(&self.record.options));
        } else {
            let refusal = Error::refused("an option of the chaos came after `during`");
            self.record.reporter.add(Reason::Invalid, refusal);
        }
        self
    }
}

debug!(Chaos, |it| "Chaos({})", it.record.nodes.list(&it.record.nodes.all()));
