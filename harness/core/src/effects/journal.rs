//! The body's side of a journal: reads what the warden has written, and judges it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use harness_base::evidence::{Reason, Report, stable};
use harness_base::protocol::FromBody;
use harness_base::protocol::observe::journal::{Kind, MAX_BYTES, MAX_ENTRIES, Note, Record};
use harness_base::protocol::observe::{SpoolReader, ToObserver};
use harness_base::{BoxFuture, Caller, Error, VecMap, lock, text};
use harness_sys as sys;
use serde_json::{Value, json};

use super::effect::{Chain, Effect};
use super::summary;
use crate::faults::Faults;
use crate::literal;
use crate::scenario::{Fixture, Reporter, Scenario};

/// How many of the latest effects other than reads the full evidence has.
const IN_EVIDENCE: usize = 200;

pub(super) struct Journal {
    pub(super) number: usize,
    pub(super) reporter: Arc<Reporter>,
    pub(super) faults: Arc<Faults>,
    state: Mutex<JournalState>,
}

#[derive(Default)]
pub(super) struct JournalState {
    reader: Option<SpoolReader>,
    pub(super) effects: Vec<Effect>,
    pub(super) rules: Vec<Stated>,
    chains: VecMap<u32, Chain>,
    /// The rule that the next entry breaks, and whether that was prevented.
    breach: Option<(usize, bool)>,
    has_ended: bool,
}

pub(super) struct Stated {
    pub(super) text: String,
    pub(super) caller: Caller,
}

impl Journal {
    pub(super) fn begin(scenario: &Scenario, caller: Caller) -> Self {
        let (number, reporter) =
            (scenario.next_number("observer"), Arc::new(Reporter::new(scenario, caller)));
        let mut state = JournalState::default();
        match SpoolReader::create_in(scenario.scratch().root()) {
            Ok((reader, file)) => {
                scenario.send_with(&FromBody::Observe(number, ToObserver::Journal), vec![file]);
                state.reader = Some(reader);
            }
            Err(error) => reporter.add(
                Reason::HarnessFault,
                Error::internal(format!("cannot make a journal: {error}")),
            ),
        }
        Self { number, faults: Faults::new(reporter.clone()), reporter, state: state.into() }
    }

    pub(super) fn scenario(&self) -> &Scenario {
        &self.reporter.scenario
    }

    pub(super) fn state(&self) -> MutexGuard<'_, JournalState> {
        lock(&self.state)
    }

    pub(super) fn path(&self, given: &Path, caller: Caller) -> PathBuf {
        literal::full_path(&self.reporter, given, caller)
    }

    pub(super) fn send(&self, message: ToObserver) {
        self.scenario().send(&FromBody::Observe(self.number, message));
    }

    /// The state, with all that the warden has written by now.
    pub(super) fn caught_up(&self) -> MutexGuard<'_, JournalState> {
        let mut state = self.state();
        while let Some(record) = state.reader.as_mut().and_then(SpoolReader::next_record) {
            match record {
                Record::Note(note) => self.take_note(&mut state, note),
                Record::Entry(entry) => {
                    let (chain, breach) = (state.chain(entry.image), state.breach.take());
                    let effect = Effect { entry, chain, is_forbidden: breach.is_some() };
                    if let Some((rule, was_prevented)) = breach {
                        self.report_breach(&effect, &state.rules[rule], was_prevented);
                    }
                    state.effects.push(effect);
                }
            }
        }
        state
    }

    fn take_note(&self, state: &mut JournalState, note: Note) {
        match note {
            Note::Image(image) => {
                _ = state.chains.insert(image.number, state.chain(image.parent).then(image))
            }
            Note::Forbidden { rule, was_prevented } => state.breach = Some((rule, was_prevented)),
            Note::Blind(image, what) => {
                let message = format!("some effects cannot be seen: {} {what}", state.chain(image));
                self.reporter.add(
                    Reason::BlindSpot,
                    Error::unproven(self.scenario().with_placeholders(&message)),
                );
            }
            Note::Full => {
                let limit = format!("it holds {MAX_ENTRIES} entries, or {} MiB", MAX_BYTES >> 20);
                self.reporter.add(
                    Reason::JournalFull,
                    Error::unproven(format!("the journal of effects is full: {limit}")),
                );
            }
            Note::End => state.has_ended = true,
        }
    }

    fn report_breach(&self, effect: &Effect, rule: &Stated, was_prevented: bool) {
        let code = match effect.kind() {
            Kind::Read => Reason::ForbiddenRead,
            Kind::Connect => Reason::ForbiddenConnect,
            _ => Reason::ForbiddenWrite,
        };
        let [attempt, stated] =
            [&effect.attempt(), &rule.text].map(|it| self.scenario().with_placeholders(it));
        let outcome = match was_prevented {
            true => "the call failed with EACCES",
            false => "not prevented, since the path changed during the call",
        };
        let failure = Error::violated(format!("{} tried to {attempt}", effect.chain));
        let failure = failure.note("rule", stated).note("outcome", outcome);
        self.reporter.add(code, failure.at(rule.caller).seen_at(effect.entry.at));
    }

    fn judge_ending(&self) {
        let state = self.caught_up();
        if let Some(why) = sys::cannot_observe() {
            self.reporter.add(
                Reason::Unsupported,
                Error::unproven(format!("effects cannot be observed here: {why}")),
            );
        } else if !state.has_ended {
            self.reporter.add(
                Reason::HarnessFault,
                Error::internal("the journal breaks off; is the disk full?"),
            );
        } else if state.chains.is_empty() {
            let failure = Error::unproven("these effects have observed no command");
            self.reporter.add(
                Reason::NothingObserved,
                failure.note("help", "give a command `.observed_by(&effects)`"),
            );
        }
    }
}

impl JournalState {
    fn chain(&self, image: u32) -> Chain {
        self.chains.get(&image).cloned().unwrap_or_default()
    }
}

impl Fixture for Journal {
    fn kind(&self) -> &'static str {
        "effects"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            self.send(ToObserver::Finish);
            self.scenario().warden_is_done().await;
            self.judge_ending();
            self.faults.finish().await;
            self.reporter.close();
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let state = self.caught_up();
        let mut common = json!({});
        let rules = Vec::from_iter(state.rules.iter().map(|rule| rule.text.clone()));
        for (name, list) in [("rules", rules), ("faults", self.faults.texts())] {
            if !list.is_empty() {
                common[name] = list.into();
            }
        }
        let (mut details, lines) = (common.clone(), summary::of(&state.effects, self.scenario()));
        let notable =
            state.effects.iter().rev().filter(|it| it.kind() != Kind::Read || it.is_forbidden);
        let latest = Vec::from_iter(notable.take(IN_EVIDENCE).map(|effect| {
            json!({ "at": self.scenario().seconds(effect.entry.at), "pid": effect.pid(), "effect": effect.to_string() })
        }));
        details["latest"] = latest.into_iter().rev().collect::<Value>();
        details["entries"] = state.effects.len().into();
        details["effects"] = stable::sorted_once(lines.iter().cloned()).into();
        common["effects"] = stable::set(lines);
        self.reporter.findings().report(common, details)
    }

    fn diagnostics(&self) -> String {
        let state = self.caught_up();
        let forbidden = Vec::from_iter(state.effects.iter().filter(|it| it.is_forbidden));
        let more = forbidden.len().saturating_sub(5);
        let lines = forbidden
            .iter()
            .skip(5)
            .take(20)
            .map(|it| format!("\n  {}", self.scenario().with_placeholders(&it.to_string())));
        let further = match more {
            0 => String::new(),
            _ => format!(
                "[effects] {}:{}\n",
                text::count(more, "further forbidden call"),
                String::from_iter(lines)
            ),
        };
        further + &self.faults.diagnostics()
    }
}
