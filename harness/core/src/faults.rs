//! The disk faults of one fixture, as the test describes them, and the verdict on them.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use harness_base::evidence::Reason;
use harness_base::protocol::observe::fault_names::{call_named, errno_named};
use harness_base::protocol::observe::faults::{ALWAYS, FaultSpec, Harm, Note, Order};
use harness_base::protocol::observe::{SpoolReader, ToObserver};
use harness_base::protocol::watch::Watch;
use harness_base::protocol::{FromBody, ToBody};
use harness_base::{BoxFuture, Caller, Error, FAST, debug, lock, poll_until, runtime, text};
use harness_sys::Pid;

use crate::literal;
use crate::scenario::{Reporter, Scenario};

pub use harness_base::protocol::observe::fault_names::{Errno, Named};
pub use harness_base::protocol::observe::faults::Call;

const MAX_FAULTS: usize = 1000;

pub struct Faults {
    pub number: usize,
    reporter: Arc<Reporter>,
    /// A fault that fires during the teardown has fired.
    counts_teardown: bool,
    state: Mutex<FaultsState>,
}

#[derive(Default)]
struct FaultsState {
    /// There is one from the first fault on.
    reader: Option<SpoolReader>,
    planned: Vec<Planned>,
    has_ended: bool,
}

struct Planned {
    spec: FaultSpec,
    caller: Caller,
    is_sent: bool,
    is_healed: bool,
    fired: usize,
    /// It has fired during a teardown that does not count.
    was_late: bool,
}

/// What the faults of all the test's fixtures need.
#[derive(Default)]
struct Needs {
    /// Some call may be slow or hung.
    has_holds: AtomicBool,
    /// The warden must be told when the teardown begins.
    awaits_teardown: AtomicBool,
}

/// A failed, short, slow or hung call. Unless told otherwise, it applies to the next call that it fits.
///
/// It is in force at the end of the statement that describes it, for running programs too. So do not
/// keep it in a variable. If it never fires, the test fails with the reason `unfired-fault`.
///
/// A failed or short call stays in force while the teardown stops the programs. A firing then counts for
/// `Effects`, but not for a `Disk`.
pub struct DiskFault {
    faults: Arc<Faults>,
    /// `None` if it was refused.
    number: Option<usize>,
}

/// Lets every slow or hung call of the test go on, so that its programs can stop. The teardown
/// begins with this.
pub(crate) fn release_held_calls(scenario: &Scenario) {
    if scenario.extension::<Needs>().awaits_teardown.swap(false, SeqCst) {
        scenario.send(&FromBody::Observe(0, ToObserver::Faults(Order::Release)));
        scenario.await_warden();
    }
}

/// The processes that sleep in a slow call.
pub(crate) async fn delayed(scenario: &Scenario) -> Vec<Pid> {
    if scenario.extension::<Needs>().has_holds.load(SeqCst)
        && let Ok(ToBody::Delayed(processes)) = scenario.ask(&FromBody::Delayed).await
    {
        return processes;
    }
    Vec::new()
}

impl Faults {
    /// Its findings go to the fixture's `reporter`.
    pub fn new(reporter: Arc<Reporter>) -> Arc<Self> {
        Self::make(reporter, true)
    }

    /// The same, for faults that must fire before the teardown.
    pub fn due_before_teardown(reporter: Arc<Reporter>) -> Arc<Self> {
        reporter.scenario.extension::<Needs>().awaits_teardown.store(true, SeqCst);
        Self::make(reporter, false)
    }

    fn make(reporter: Arc<Reporter>, counts_teardown: bool) -> Arc<Self> {
        let number = reporter.scenario.next_number("faults");
        Arc::new(Self { number, reporter, counts_teardown, state: Mutex::default() })
    }

    /// Has the command with that `watch` observed, and under these faults.
    pub fn apply_to(&self, watch: &mut Watch) {
        self.send_planned();
        watch.faults.push(self.number);
    }

    pub fn fail(
        self: &Arc<Self>,
        call: &str,
        path: &Path,
        errno: &str,
        caller: Caller,
    ) -> DiskFault {
        self.plan(call, path, errno_named(errno).map(Harm::Errno), caller)
    }

    pub fn write_short(self: &Arc<Self>, path: &Path, bytes: u64, caller: Caller) -> DiskFault {
        let harm = match bytes {
            0 => Err("a short write has at least one byte".into()),
            _ => Ok(Harm::Short(bytes)),
        };
        self.plan("write", path, harm, caller)
    }

    pub fn delay(
        self: &Arc<Self>,
        call: &str,
        path: &Path,
        time: Duration,
        caller: Caller,
    ) -> DiskFault {
        self.plan(call, path, Ok(Harm::Delay(time)), caller)
    }

    pub fn hang(self: &Arc<Self>, call: &str, path: &Path, caller: Caller) -> DiskFault {
        self.plan(call, path, Ok(Harm::Hang), caller)
    }

    pub fn heal(&self) {
        self.send_planned();
        for planned in &mut self.state().planned {
            planned.is_healed = true;
        }
        self.send(Order::Heal);
        self.scenario().await_warden();
    }

    /// Waits until each fault that is not healed has fired as often as it must.
    pub fn wait(self: &Arc<Self>, caller: Caller) -> BoxFuture<'static, Result<(), Error>> {
        let faults = self.clone();
        runtime::boxed(async move {
            faults.send_planned();
            if faults.state().planned.iter().all(|planned| planned.is_healed) {
                return Err(Error::refused("there is no fault to wait for").at(caller));
            }
            let all_fired = poll_until!(FAST, faults.awaited().is_empty().then_some(()));
            let waited =
                faults.scenario().bounded("the disk faults to fire", caller, all_fired).await;
            waited.map_err(|timeout| timeout.note("faults", faults.awaited().join("\n")))
        })
    }

    /// Ends the faults, and judges them. Call it before the reporter is closed.
    pub async fn finish(&self) {
        if self.state().reader.is_none() {
            return;
        }
        self.send(Order::Finish);
        self.scenario().warden_is_done().await;
        let state = self.caught_up();
        if !state.has_ended {
            let failure = Error::internal("the record of the faults breaks off; is the disk full?");
            return self.reporter.add(Reason::HarnessFault, failure);
        }
        for planned in &state.planned {
            if let Some(shortfall) = planned.shortfall(self.scenario()) {
                let help = match planned.fired {
                    _ if planned.was_late => {
                        "a call met it only while the teardown stopped the program; if that is the \
                         one you mean, `stop()` the program in the test"
                    }
                    0 if planned.spec.call == Call::Sync => {
                        "a program that opens its file with O_SYNC or O_DSYNC makes no sync; \
                         use `Call::Write` for it"
                    }
                    0 => "",
                    _ => "if that is fine, give `times` a smaller number, or use `always()`",
                };
                let failure = Error::unproven(shortfall).note("help", help);
                self.reporter.add(Reason::UnfiredFault, failure.at(planned.caller));
            }
        }
    }

    /// A line for each fault, for the evidence.
    pub fn texts(&self) -> Vec<String> {
        self.caught_up().planned.iter().map(Planned::text).collect()
    }

    /// For a failed test: the hung calls that it has not healed, which may be why a wait gave up.
    pub fn diagnostics(&self) -> String {
        let mut lines = String::new();
        for planned in &self.caught_up().planned {
            if matches!(planned.spec.harm, Harm::Hang) && planned.fired > 0 && !planned.is_healed {
                let fault = self.scenario().with_placeholders(&planned.text());
                lines +=
                    &format!("[faults] a call hung at `{fault}`, and `heal()` was not called\n");
            }
        }
        lines
    }

    fn scenario(&self) -> &Scenario {
        &self.reporter.scenario
    }

    fn state(&self) -> MutexGuard<'_, FaultsState> {
        lock(&self.state)
    }

    fn send(&self, order: Order) {
        self.scenario().send(&FromBody::Observe(self.number, ToObserver::Faults(order)));
    }

    fn plan(
        self: &Arc<Self>,
        call: &str,
        path: &Path,
        harm: Result<Harm, String>,
        caller: Caller,
    ) -> DiskFault {
        let number = self.add(call, path, harm, caller);
        if let Err((reason, failure)) = &number {
            self.reporter.add(*reason, failure.clone().at(caller));
        }
        DiskFault { faults: self.clone(), number: number.ok() }
    }

    /// Returns the new fault's number.
    fn add(
        &self,
        call: &str,
        path: &Path,
        harm: Result<Harm, String>,
        caller: Caller,
    ) -> Result<usize, (Reason, Error)> {
        let invalid = |why| (Reason::Invalid, Error::refused(why));
        let mut state = self.state();
        if state.planned.len() >= MAX_FAULTS || self.reporter.is_closed() {
            return Err(invalid(format!(
                "the fault came after `finish()`, or after {MAX_FAULTS} others"
            )));
        }
        let (call, harm) = (call_named(call).map_err(invalid)?, harm.map_err(invalid)?);
        if state.reader.is_none() {
            let (reader, file) =
                SpoolReader::create_in(self.scenario().scratch().root()).map_err(|error| {
                    (
                        Reason::HarnessFault,
                        Error::internal(format!("cannot make a record of the faults: {error}")),
                    )
                })?;
            let begin = FromBody::Observe(self.number, ToObserver::Faults(Order::Begin));
            self.scenario().send_with(&begin, vec![file]);
            state.reader = Some(reader);
        }
        if harm.is_hold() {
            let needs = self.scenario().extension::<Needs>();
            needs.has_holds.store(true, SeqCst);
            needs.awaits_teardown.store(true, SeqCst);
        }
        let path = literal::full_path(&self.reporter, path, caller).into();
        let spec = FaultSpec { call, path, harm, skip: 0, calls: 1 };
        state.planned.push(Planned {
            spec,
            caller,
            is_sent: false,
            is_healed: false,
            fired: 0,
            was_late: false,
        });
        Ok(state.planned.len() - 1)
    }

    /// Returns once every fault is in force.
    fn send_planned(&self) {
        let mut has_sent = false;
        for (number, planned) in self.state().planned.iter_mut().enumerate() {
            if !std::mem::replace(&mut planned.is_sent, true) {
                self.send(Order::Set(number, planned.spec.clone()));
                has_sent = true;
            }
        }
        if has_sent {
            self.scenario().await_warden();
        }
    }

    /// The state, with all that the warden has written by now.
    fn caught_up(&self) -> MutexGuard<'_, FaultsState> {
        let mut state = self.state();
        while let Some(note) = state.reader.as_mut().and_then(Note::read) {
            match note {
                Note::FiredLate(number) if !self.counts_teardown => {
                    state.planned[number].was_late = true
                }
                Note::Fired(number) | Note::FiredLate(number) => state.planned[number].fired += 1,
                Note::Blind(number, why) => {
                    let planned = &state.planned[number];
                    let message =
                        format!("some reads get past the fault `{}`: {why}", planned.text());
                    let failure = Error::unproven(self.scenario().with_placeholders(&message));
                    self.reporter.add(Reason::BlindSpot, failure.at(planned.caller));
                }
                Note::End => state.has_ended = true,
            }
        }
        state
    }

    /// A line for each fault in force that has yet to fire.
    fn awaited(&self) -> Vec<String> {
        let state = self.caught_up();
        let in_force = state.planned.iter().filter(|planned| !planned.is_healed);
        in_force.filter_map(|planned| planned.shortfall(self.scenario())).collect()
    }
}

impl DiskFault {
    /// Applies to `calls` calls in a row. The test fails if fewer come.
    pub fn times(self, calls: usize) -> Self {
        self.change(|spec| spec.calls = calls)
    }

    /// Applies to every call from its first on, until `heal()`.
    pub fn always(self) -> Self {
        self.times(ALWAYS)
    }

    /// Lets `calls` calls through first, so `after(2)` hits the third.
    pub fn after(self, calls: usize) -> Self {
        self.change(|spec| spec.skip = calls)
    }

    fn change(self, change: impl FnOnce(&mut FaultSpec)) -> Self {
        if let Some(number) = self.number {
            let planned = &mut self.faults.state().planned[number];
            change(&mut planned.spec);
            planned.is_sent = false;
        }
        self
    }
}

/// Not before, or a running server could meet a fault that is half described.
impl Drop for DiskFault {
    fn drop(&mut self) {
        self.faults.send_planned();
    }
}

debug!(
    DiskFault,
    |it| "DiskFault({})",
    it.number.map(|at| it.faults.state().planned[at].text()).unwrap_or_default()
);

impl Planned {
    /// What is amiss, if it has not fired as often as it was to.
    fn shortfall(&self, scenario: &Scenario) -> Option<String> {
        let calls = self.spec.calls;
        let how_often = match self.fired {
            0 => "never fired".into(),
            fired if fired < calls && calls != ALWAYS => format!("fired {fired} of {calls} times"),
            _ => return None,
        };
        Some(format!("the fault `{}` {how_often}", scenario.with_placeholders(&self.text())))
    }

    /// `write /a/log: ENOSPC, after 2, always`.
    fn text(&self) -> String {
        let FaultSpec { call, path, harm, skip, calls } = &self.spec;
        let harm = match harm {
            Harm::Errno(errno) => format!("{:?}", nix::errno::Errno::from_raw(*errno)),
            Harm::Short(bytes) => format!("short, at {bytes}"),
            Harm::Delay(time) => format!("delay {}", text::duration(*time)),
            Harm::Hang => "hang".into(),
        };
        let after = if *skip > 0 { format!(", after {skip}") } else { String::new() };
        let times = match *calls {
            1 => String::new(),
            ALWAYS => ", always".into(),
            calls => format!(", {calls} times"),
        };
        format!("{} {}: {harm}{after}{times}", call.name(), text::lossless(&path.to_os()))
    }
}
