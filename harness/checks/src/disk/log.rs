//! The body's side of a disk: reads what the warden has noted, and judges it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use harness_base::evidence::stable::Steps;
use harness_base::evidence::{Event, Reason, Report, Topic};
use harness_base::protocol::FromBody;
use harness_base::protocol::observe::disk::{DiskNote, ToDisk};
use harness_base::protocol::observe::{SpoolReader, ToObserver};
use harness_base::{BoxFuture, Caller, Error, Result, lock, text};
use harness_core::faults::Faults;
use harness_core::scenario::{Fixture, Reporter, Scenario};
use harness_sys as sys;
use serde_json::json;

use super::{Folders, Losses};

/// Of how many cuts the losses are kept, and how many of those a failure's report shows.
const KEPT_CUTS: usize = 20;
const SHOWN_CUTS: usize = 3;
const SHOWN_LOSSES: usize = 10;

pub(super) struct DiskLog {
    pub(super) number: usize,
    pub(super) folder: PathBuf,
    pub(super) reporter: Arc<Reporter>,
    pub(super) faults: Arc<Faults>,
    /// Held throughout a power cut.
    pub(super) turn: tokio::sync::Mutex<()>,
    state: Mutex<DiskState>,
}

#[derive(Default)]
struct DiskState {
    reader: Option<SpoolReader>,
    steps: Steps,
    was_cut: bool,
    /// How many cuts were carried out, and what the latest have lost.
    cuts: usize,
    losses: VecDeque<Losses>,
    /// What the cut that is under way has lost.
    new_losses: Option<Losses>,
    capacities: usize,
    /// The capacities of 0 that no call has met, each with its number.
    unmet: Vec<(usize, Caller)>,
    /// Why the warden has lost track.
    doubt: Option<Error>,
    was_used: bool,
    was_touched: bool,
    has_ended: bool,
}

impl DiskLog {
    pub(super) fn begin(
        scenario: &Scenario,
        folder: PathBuf,
        caller: Caller,
    ) -> Result<Self, Error> {
        let (reader, file) = SpoolReader::create_in(scenario.scratch().root())
            .map_err(|error| Error::internal(format!("cannot make a disk: {error}")).at(caller))?;
        let reporter = Arc::new(Reporter::new(scenario, caller));
        let (faults, turn) = (Faults::due_before_teardown(reporter.clone()), Default::default());
        let number = faults.number;
        let begin = ToObserver::Disk(ToDisk::Begin(folder.clone().into()));
        scenario.send_with(&FromBody::Observe(number, begin), vec![file]);
        let state = Mutex::new(DiskState { reader: Some(reader), ..DiskState::default() });
        Ok(Self { number, folder, reporter, faults, turn, state })
    }

    pub(super) fn scenario(&self) -> &Scenario {
        &self.reporter.scenario
    }

    pub(super) fn shown_folder(&self) -> String {
        self.scenario().with_placeholders(&text::lossless(self.folder.as_os_str()))
    }

    pub(super) fn send(&self, message: ToDisk) {
        self.scenario().send(&FromBody::Observe(self.number, ToObserver::Disk(message)));
    }

    pub(super) fn note_cut(&self, keeps_some: bool) {
        let mut state = lock(&self.state);
        state.was_cut = true;
        if self.scenario().probing().is_none() {
            state
                .steps
                .push(if keeps_some { "power cut, keeping some" } else { "power cut" }.into());
        }
    }

    pub(super) fn set_capacity(&self, bytes: u64, caller: Caller) {
        if self.reporter.is_closed() {
            let failure = Error::refused("`capacity` came after `finish()`");
            return self.reporter.add(Reason::Invalid, failure.at(caller));
        }
        let step =
            if bytes == u64::MAX { "no capacity".into() } else { format!("capacity {bytes}") };
        let event = Event::new("disk", &format!("{}: {step}", self.shown_folder()));
        {
            let mut state = lock(&self.state);
            let number = state.capacities;
            state.capacities += 1;
            state.unmet.extend((bytes == 0).then_some((number, caller)));
            state.steps.push(step);
            self.send(ToDisk::Capacity(bytes));
        }
        self.scenario().await_warden();
        self.scenario().log(event.of_instance(self.number).about(Topic::Fault));
    }

    /// What the cut that has just ended has lost.
    pub(super) fn take_losses(&self) -> Result<Losses, Error> {
        let mut state = self.caught_up();
        let doubt = state.doubt.clone().map(|doubt| doubt.context("the power cut dropped nothing"));
        let failure =
            || doubt.unwrap_or_else(|| Error::internal("a power cut was not carried out"));
        state.new_losses.take().ok_or_else(failure)
    }

    /// The state, with all that the warden has written by now.
    fn caught_up(&self) -> MutexGuard<'_, DiskState> {
        let mut state = lock(&self.state);
        while let Some(note) = state.reader.as_mut().and_then(SpoolReader::next_disk_note) {
            match note {
                DiskNote::Used => state.was_used = true,
                DiskNote::Touched => state.was_touched = true,
                DiskNote::Full(number) => state.unmet.retain(|unmet| unmet.0 != number),
                DiskNote::Lost(lines, more) => self.note_losses(&mut state, &lines, more),
                DiskNote::Blind(why) => state.doubt = Some(self.doubt(Reason::BlindSpot, &why)),
                DiskNote::TooLarge(why) => state.doubt = Some(self.doubt(Reason::TooLarge, &why)),
                DiskNote::End => state.has_ended = true,
            }
        }
        state
    }

    fn note_losses(&self, state: &mut DiskState, lines: &[String], more: usize) {
        let mut lines =
            Vec::from_iter(lines.iter().map(|it| self.scenario().with_placeholders(it)));
        lines.extend((more > 0).then(|| format!("and {more} more")));
        state.cuts += 1;
        state.losses.push_back(Losses(lines.clone()));
        state.new_losses = Some(Losses(lines));
        if state.losses.len() > KEPT_CUTS {
            state.losses.pop_front();
        }
    }

    fn doubt(&self, reason: Reason, why: &str) -> Error {
        let why = self.scenario().with_placeholders(why);
        let failure =
            Error::unproven(format!("the disk {} has lost track: {why}", self.shown_folder()));
        self.reporter.add(reason, failure.clone());
        failure
    }

    fn judge_ending(&self) {
        let (state, folder) = (self.caught_up(), self.shown_folder());
        let add = |reason, message: String, help| {
            let help = self.reporter.help_unless_failed(help);
            self.reporter.add(reason, Error::unproven(message).note("help", help));
        };
        if let Some(why) = sys::cannot_observe() {
            let failure = Error::unproven(format!("a disk cannot work here: {why}"));
            return self.reporter.add(Reason::Unsupported, failure);
        } else if !state.has_ended {
            let failure = Error::internal("the record of a disk breaks off; is the real one full?");
            return self.reporter.add(Reason::HarnessFault, failure);
        } else if state.doubt.is_some() {
            return;
        } else if !state.was_used {
            let message = format!("no command has run on the disk {folder}");
            add(Reason::NothingObserved, message, "give a command `.on_disk(&disk)`");
        } else if !state.was_touched && (state.was_cut || self.faults.texts().is_empty()) {
            let message = format!("the programs on the disk {folder} never tried to change it");
            add(Reason::ChangedNothing, message, "see that they keep their data in that folder");
        }
        for (_, caller) in &state.unmet {
            let failure =
                Error::unproven(format!("no call met the capacity of 0 of the disk {folder}"));
            self.reporter.add(Reason::UnfiredFault, failure.at(*caller));
        }
    }
}

impl Fixture for DiskLog {
    fn kind(&self) -> &'static str {
        "disk"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            let _turn = self.turn.lock().await;
            self.send(ToDisk::Finish);
            self.scenario().warden_is_done().await;
            self.judge_ending();
            self.faults.finish().await;
            self.reporter.close();
            lock(&self.scenario().extension::<Folders>().0).retain(|it| *it != self.folder);
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let (faults, state) = (self.faults.texts(), self.caught_up());
        let mut common = json!({ "folder": text::lossless(self.folder.as_os_str()) });
        state.steps.write_to(&mut common);
        if !faults.is_empty() {
            common["faults"] = faults.into();
        }
        let mut details = common.clone();
        details["lost"] = state.losses.iter().map(|losses| losses.0.clone()).collect();
        self.reporter.findings().report(common, details)
    }

    fn diagnostics(&self) -> String {
        let (state, folder, mut lines) = (self.caught_up(), self.shown_folder(), String::new());
        let first = state.cuts + 1 - state.losses.len();
        let hidden = state.losses.len().saturating_sub(SHOWN_CUTS);
        for (index, Losses(losses)) in state.losses.iter().enumerate().skip(hidden) {
            let what = if losses.is_empty() { " nothing" } else { ":" };
            lines += &format!("[disk] power cut {} of {folder} lost{what}\n", first + index);
            for loss in losses.iter().take(SHOWN_LOSSES) {
                lines += &format!("  {loss}\n");
            }
            if losses.len() > SHOWN_LOSSES {
                lines += "  and more, which the evidence has\n";
            }
        }
        lines + &self.faults.diagnostics()
    }
}
