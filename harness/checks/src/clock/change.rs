//! One change of the clock: whether it can be made, and what is said of it.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use harness_base::evidence::{Event, Span, SpanKind, Topic};
use harness_base::protocol::observe::clock::{Care, Change, Outcome};
use harness_base::{At, BoxFuture, Caller, Error, Read, Result, runtime, text};
use harness_core::process::command::Process;
use harness_core::scenario::{Calendar, Scenario};
use harness_sys as sys;

use super::log::ClockLog;

const FINEST_STEP: Duration = Duration::from_millis(1);
const YEAR: u64 = 31_556_952;
/// With the greatest skew on top, nanoseconds still fit into the kernel's 63 bits.
const LAST_DATE: Duration = Duration::from_secs(231 * YEAR);
const MAX_SKEW: f64 = (50 * YEAR) as f64;

pub(super) enum Request {
    Set(SystemTime),
    Jump(Duration),
    /// With the shortest step, if the test has named one.
    Advance(Duration, Option<Duration>),
    Skew(Process, f64),
}

impl Request {
    pub(super) fn method(&self) -> &'static str {
        match self {
            Self::Set(_) => "set",
            Self::Jump(_) => "jump",
            Self::Advance(..) => "advance",
            Self::Skew(..) => "skew",
        }
    }

    /// How the stable evidence has it, and how all else does.
    fn words(&self) -> [String; 2] {
        let words = match self {
            Self::Set(date) => return ["set".into(), format!("set to {}", text::date(*date))],
            Self::Jump(time) => format!("jump {}", text::duration(*time)),
            Self::Advance(time, None) => format!("advance {}", text::duration(*time)),
            Self::Advance(time, Some(step)) => {
                format!("advance {} in steps of {}", text::duration(*time), text::duration(*step))
            }
            Self::Skew(process, seconds) => format!("skew {} by {seconds}s", process.name()),
        };
        [words.clone(), words]
    }

    fn check(&self, log: &ClockLog) -> Result<Change, Error> {
        let refuse =
            |why: &str| Error::refused(format!("cannot {} the clock: {why}", self.method()));
        let out_of_range = || refuse("it goes from 1970 to 2200");
        if let Some(why) = sys::cannot_observe() {
            return Err(refuse(why));
        } else if log.reporter.is_closed() {
            return Err(refuse("it has been judged already"));
        }
        let (time, step) = match *self {
            Self::Set(date) => {
                let date = date.duration_since(UNIX_EPOCH).ok().filter(|it| *it < LAST_DATE);
                return Ok(Change::Set(date.ok_or_else(out_of_range)?.as_nanos() as i64));
            }
            Self::Skew(ref process, seconds) => {
                let Some((_, command)) = process.place_on_clock() else {
                    let refusal = refuse(&format!("`{}` is not on it", process.name()));
                    return Err(refusal.note("help", "give its command `.on_clock(&clock)`"));
                };
                return match seconds.abs() <= MAX_SKEW {
                    true => Ok(Change::Skew(command, (seconds * 1e9) as i64)),
                    false => Err(refuse("a skew is at most 50 years")),
                };
            }
            Self::Jump(time) => (time, time),
            Self::Advance(time, step) => (time, step.unwrap_or_default().max(FINEST_STEP)),
        };
        let date = log.now().duration_since(UNIX_EPOCH).unwrap_or_default();
        if date.max(log.passed()).saturating_add(time) >= LAST_DATE {
            return Err(out_of_range());
        }
        Ok(Change::Pass { time: time.as_nanos() as i64, step: step.min(time).as_nanos() as i64 })
    }

    pub(super) fn jolt(self, log: Arc<ClockLog>) -> BoxFuture<'static, Result<(), Error>> {
        runtime::boxed(async move { log.ask(self.check(&log)?, None).await.map(drop) })
    }

    /// An error is all that tells a test that time has not passed, so it must be read.
    pub(super) async fn make(
        self,
        log: Arc<ClockLog>,
        scenario: Scenario,
        caller: Caller,
    ) -> Result<(), Error> {
        self.try_make(&log, &scenario, caller).await.at(caller).inspect_err(|error| {
            let failure =
                error.clone().note("help", "the test dropped this error; pass it on with `?`");
            scenario.require(error.reading(), &[Read::Kind, Read::Message], failure);
        })
    }

    async fn try_make(
        &self,
        log: &ClockLog,
        scenario: &Scenario,
        caller: Caller,
    ) -> Result<(), Error> {
        let words = self.words();
        let _waiting = scenario.waiting(&format!("the clock's {}", words[1]), caller);
        let _turn = log.turn.lock().await;
        let change = self.check(log)?;
        let _moving = (!matches!(self, Self::Skew(..))).then(|| scenario.while_clock_moves());
        scenario.note_action();
        self.announce(change, &words[1], scenario);
        let (number, limit) = (log.note_step(words, caller), scenario.wait_limit());
        let care = Care { number, limit, body: std::process::id() as sys::Pid };
        scenario.catch_up_with_programs();
        let outcome = log.ask(change, Some(care)).await?;
        scenario.catch_up_with_programs();
        self.judge(outcome, limit).inspect_err(|_| log.excuse(number))
    }

    /// Puts it on the timeline. All but an `advance` are faults, which a history's report names.
    fn announce(&self, change: Change, words: &str, scenario: &Scenario) {
        let (event, span) =
            (Event::new("clock", words), Span::new(SpanKind::Fault, "clock", words));
        let is_fault = !matches!(self, Self::Advance(..));
        let topic = if is_fault { Topic::Fault } else { Topic::Other };
        scenario.log(event.about(topic).named(self.method()));
        match change {
            Change::Skew(command, 0) => scenario.end_span(&format!("clock/{command}")),
            Change::Skew(command, _) => scenario.begin_span(&format!("clock/{command}"), span),
            _ if is_fault => scenario.begin_span("clock/jump", span.until(sys::now())),
            _ => {}
        }
    }

    fn judge(&self, outcome: Outcome, limit: Duration) -> Result<(), Error> {
        let (method, limit) = (self.method(), text::duration(limit));
        let length = |nanoseconds: i64| text::duration(Duration::from_nanos(nanoseconds as u64));
        let (message, help) = match outcome {
            Outcome::Done => return Ok(()),
            Outcome::Restless(program, passed) => {
                let state = match (passed, self) {
                    (None, _) => format!("so `{method}` has not changed the clock"),
                    (Some(passed), Self::Advance(time, _)) => {
                        let time = text::duration(*time);
                        format!("after `advance` had let {} of {time} pass", length(passed))
                    }
                    (Some(_), _) => format!("after `{method}` had changed the clock"),
                };
                let help = "a change waits until every thread is asleep. End any load on the program \
                            first; one that polls without sleeping never rests. For long work, \
                            take the clock from `s.within(..)`";
                (format!("`{program}` did not come to rest within {limit}, {state}"), help.into())
            }
            Outcome::Slow { program, steps, passed } => {
                let pacer = match program.is_empty() {
                    true => "a delayed fake, proxy or link".into(),
                    false => format!("`{program}`"),
                };
                let help = format!(
                    "it stops at each deadline, and {pacer} has one about every {}. Use \
                     `advance_in_steps` with a longer step, or `jump`, or take the clock from \
                     `s.within(..)`",
                    length(passed / steps)
                );
                let [words, _] = self.words();
                (format!("`{words}` had let only {} pass after {limit}", length(passed)), help)
            }
        };
        Err(Error::timed_out(message).note("help", help))
    }
}
