//! The clock: the test's handle. The test's warden keeps the time.

mod change;
mod delays;
mod log;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use harness_base::evidence::Report;
use harness_base::{BoxFuture, Caller, Error, Result, caller, debug, runtime};
use harness_core::process::command::{OnClock, Process};
use harness_core::scenario::{Calendar, Scenario, Slot};

use crate::unawaited::must_await;
use change::Request;
use log::ClockLog;

/// The test's clock, as `Scenario::clock` gives it. Clones are the same clock.
///
/// [The clock](../manual/clock/index.html) is the guide.
///
/// Its *programs* are the commands that are [`on_clock`](../struct.Command.html#method.on_clock), with
/// their descendants and their restarts. It starts at the real time, and real time runs on beneath
/// whatever the test adds. The test's own code, its deadline and its waits keep real time.
///
/// # Rest
///
/// A program that has not yet begun its wait would miss a jump. So each change first waits until all
/// threads of the programs are asleep or paused, and returns once they are so again. What they have printed
/// has reached the test by then. The fakes and the test's other commands are waited for too, unless they go
/// on for half a second of CPU time. A sleep in the test's own code, such as in a handler, is not waited for.
///
/// A change fails after 30 seconds, or the limit of `s.within(..).clock()`. That happens to a program that
/// never sleeps, such as one that reads the clock in a loop. The test fails if it drops such an error
/// unread. Dropping a change's future ends it where it is.
///
/// # What follows the clock
///
/// - The date and monotonic time, in all their kinds. Monotonic time never goes back.
/// - The timeouts of sleeps, futexes, `poll`, `select`, epoll, signal waits, semaphores and message queues.
/// - `alarm`, `setitimer`, POSIX timers and timerfds. An alarm's signal names the harness as its sender.
/// - A socket's own timeouts, and a terminal's `VTIME` for a read's first byte. They count from the first
///   change that finds the call waiting. On AArch64, such a read of a terminal is a blind spot.
/// - The delays that the test asks for: `Fault::Delay`, a worker's `pause`, an attached command's `delay`, and
///   the delays and throttles of proxies and links. That holds for any client, even one that is not on the
///   clock. In one step, a throttle lets through at most the 256 KiB that its proxy holds.
///
/// These keep real time: CPU time, the processor's counter, the times in `/proc`,
/// TCP's own timers, and the timeouts of io_uring and of `recvmmsg`.
///
/// # The times of files
///
/// `stat` and its relatives show a program what its own clock, with its skew, read when the kernel stamped the
/// file. A time that a program or `Scenario::set_modified` has set reads back as it was set. The files
/// themselves keep real stamps, which is what the test, other commands and an io_uring see.
///
/// Before Linux 6.13, each step waits for the next tick of the clock that stamps files, which takes up to 10 ms.
/// To read the times of a file that was stamped over 250,000 steps ago is a `blind-spot`.
///
/// # The verdict
///
/// The clock is judged when the test's function ends. Its report is `Unproven` in these cases:
///
/// | Reason | When |
/// |---|---|
/// | `nothing-observed` | No command ran on it, or no program read it or waited with a timeout. |
/// | `unseen-jump` | No program had a deadline that a change moved, and none read the time while the change was in force. Or a `jump` or an `advance` came before any program had run. |
/// | `not-on-clock` | A command that is neither `on_clock` nor `off_clock` ran during a change of the whole clock, or was started after one. Or it was only run after one, and its program has run on the clock too. |
/// | `blind-spot` | A program is 32-bit, has no vDSO that can be patched, was waiting in an io_uring at a jump, or had a timerfd with `TFD_TIMER_CANCEL_ON_SET` at a `set` or a `skew`. Or it is hidden from its tracer, as the child of a process that is not dumpable is. |
///
/// Timerfds are moved through `pidfd_getfd`. Docker allows that only with `--cap-add SYS_PTRACE`, and
/// without it they are a blind spot too.
///
/// # Evidence
///
/// The stable entry has each change among its `steps`. The date of a `set` is only in the full entry, since
/// it is often made from the real one. The timeline has each change, which `assert_order` calls
/// `clock.set`, `clock.jump`, `clock.advance` or `clock.skew`.
#[derive(Clone)]
pub struct Clock {
    log: Arc<ClockLog>,
    slot: Slot,
    /// It has the limit for this handle's waits.
    scenario: Scenario,
}

#[derive(Default)]
struct TheClock(OnceLock<(Arc<ClockLog>, Slot)>);

pub fn clock(scenario: &Scenario, caller: Caller) -> Clock {
    let (log, slot) = scenario.extension::<TheClock>().0.get_or_init(|| {
        let log = Arc::new(ClockLog::begin(scenario, caller));
        let slot = scenario.adopt(log.clone(), caller);
        scenario.judge_before_teardown(slot.clone());
        let _ = scenario.calendar().set(log.clone());
        scenario.announce_alarms();
        (log, slot)
    });
    Clock { log: log.clone(), slot: slot.clone(), scenario: scenario.clone() }
}

/// `None` unless its command is on the clock.
#[track_caller]
pub fn clock_of(process: &Process) -> Option<Clock> {
    Some(clock(&process.place_on_clock()?.0, caller()))
}

impl Clock {
    /// The date on the clock, without any program's skew.
    pub fn now(&self) -> SystemTime {
        self.log.now()
    }

    /// Sets the date, forwards or back, as an administrator would. Monotonic time stays as it is.
    ///
    /// So a wait for a date may end, and a wait for a length of time goes on. It works before any program
    /// has started too. A date before 1970 or after 2200 is [`Refused`](harness_base::ErrorKind::Refused).
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// use std::time::{Duration, UNIX_EPOCH};
    ///
    /// let clock = s.clock();
    /// clock.set(UNIX_EPOCH + Duration::from_secs(2_208_988_800)).await?;
    /// let year = s.command("date").args(["-u", "+%Y"]).on_clock(&clock).run().await?;
    /// assert_eq!(year.stdout(), "2040\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn set(&self, date: SystemTime) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.change(Request::Set(date), caller())
    }

    /// Lets `time` pass in one leap, as it does for a machine that was suspended.
    ///
    /// Every wait that is due by then ends at once. A timer that repeats fires once, however many of its
    /// turns it has missed.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// use std::time::Duration;
    ///
    /// let clock = s.clock();
    /// let sleeper = s.command("sleep").arg("3600").on_clock(&clock).start().await?;
    /// clock.jump(Duration::from_secs(59 * 60)).await?;
    /// assert!(sleeper.is_running());
    /// clock.jump(Duration::from_secs(60)).await?;
    /// assert!(!sleeper.is_running());
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn jump(&self, time: Duration) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.change(Request::Jump(time), caller())
    }

    /// Lets `time` pass from one deadline to the next, with a [rest](Self#rest) after each.
    ///
    /// So a timer that repeats fires each time, and an idle hour is one step. No step is shorter than a
    /// millisecond. The real time that this takes counts towards `time`.
    ///
    /// A loop of sleeps falls behind by the real time of each turn, as it always does. So that this does not
    /// cost it its last turn, the clock goes on to such a deadline if it is less than a tenth of a sleep away.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let clock = s.clock();
    /// let ticker = s.command("sh").args(["-c", "for hour in 1 2 3; do sleep 3600; echo $hour; done"]);
    /// let ticker = ticker.on_clock(&clock).start().await?;
    /// clock.advance(std::time::Duration::from_secs(3 * 3600)).await?;
    /// assert_eq!(ticker.stdout(), "1\n2\n3\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn advance(
        &self,
        time: Duration,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.change(Request::Advance(time, None), caller())
    }

    /// Like [`advance`](Self::advance), but no step is shorter than `step`, apart from the last.
    ///
    /// It is for programs with fast timers, which then fire once a step. Choose a step that is well below
    /// the shortest timeout that is not meant to run out.
    #[track_caller]
    pub fn advance_in_steps(
        &self,
        time: Duration,
        step: Duration,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.change(Request::Advance(time, Some(step)), caller())
    }

    /// Puts the date of one process, with its whole tree, so many seconds ahead of the clock's.
    ///
    /// A negative number puts it behind, and 0 ends the skew. It takes the place of an earlier skew, and
    /// lasts over restarts. Monotonic time stays as it is. It is
    /// [`Refused`](harness_base::ErrorKind::Refused) for a process that is not on the clock, and beyond 50 years.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// use std::time::{Duration, UNIX_EPOCH};
    ///
    /// let clock = s.clock();
    /// clock.set(UNIX_EPOCH + Duration::from_secs(2_208_988_800)).await?;
    /// let node = s.command("sh").args(["-c", "while read line; do date -u +%F; done"]);
    /// let node = node.on_clock(&clock).start().await?;
    ///
    /// clock.skew(&node, -300).await?;
    /// node.write_stdin("\n").await?;
    /// node.expect("2039-12-31").await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn skew<S: Into<f64>>(
        &self,
        process: &Process,
        seconds: S,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<S> {
        self.change(Request::Skew(process.clone(), seconds.into()), caller())
    }

    /// Hands the report to the test to judge. The programs keep their time, but it cannot be changed any more.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        runtime::boxed(self.slot.clone().finish())
    }

    /// A jump that waits for no rest, and is neither judged nor recorded.
    #[doc(hidden)]
    pub fn jolt(&self, time: Duration) -> BoxFuture<'static, Result<(), Error>> {
        Request::Jump(time).jolt(self.log.clone())
    }

    /// The same for a skew.
    #[doc(hidden)]
    pub fn jolt_skew(
        &self,
        process: &Process,
        seconds: f64,
    ) -> BoxFuture<'static, Result<(), Error>> {
        Request::Skew(process.clone(), seconds).jolt(self.log.clone())
    }

    #[doc(hidden)]
    pub fn skew_of(&self, process: &Process) -> f64 {
        process.place_on_clock().map_or(0.0, |(_, command)| self.log.skew_of(command))
    }

    fn change(&self, request: Request, caller: Caller) -> BoxFuture<'static, Result<(), Error>> {
        let method = request.method();
        let change = request.make(self.log.clone(), self.scenario.clone(), caller);
        must_await(&self.scenario, method, caller, runtime::boxed(change))
    }
}

impl OnClock for Clock {}

debug!(Clock, |it| [("now", it.now())]);
