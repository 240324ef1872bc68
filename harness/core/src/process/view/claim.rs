//! Checking what the subject says about a process against what the kernel says.

use std::ffi::{OsStr, OsString};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use harness_base::evidence::{Finding, Reason, object, stable};
use harness_base::{At, Error, ErrorKind, FAST, Result, caller, poll_until, runtime, text};
use harness_sys::{self as sys, Pid};
use serde_json::Value;

use super::select::ResolvedSelect;
use super::{OwnedProcess, Processes, Select, check, list};

/// What the subject says about one of its processes, for [`Processes::verify`] to check.
#[derive(Clone, Debug)]
#[must_use = "a claim does nothing until it is verified"]
pub struct Claim {
    pid: i128,
    group: Option<i128>,
    started: Option<u64>,
    /// With how far off it may be.
    started_at: Option<(SystemTime, Duration)>,
    boot_id: Option<String>,
    options: Vec<(OsString, OsString)>,
    select: Option<Select>,
}

impl Claim {
    /// There is a live process with this PID, given as any integer, and it is in the view.
    pub fn pid(pid: impl Into<i128>) -> Self {
        let (group, started, started_at, boot_id, options, select) = Default::default();
        Self { pid: pid.into(), group, started, started_at, boot_id, options, select }
    }

    /// It is in this process group.
    pub fn group(mut self, group: impl Into<i128>) -> Self {
        self.group = Some(group.into());
        self
    }

    /// It started at this time, in the unit of [`OwnedProcess::started`].
    ///
    /// On Linux that is field 22 of `/proc/PID/stat`.
    pub fn started(mut self, time: u64) -> Self {
        self.started = Some(time);
        self
    }

    /// It started no more than `within` before or after this time of the wall clock.
    ///
    /// [`OwnedProcess::started_at`] is always right, as is the true time to within 10 ms. A subject
    /// reads its clock some time after the start, and `ps` prints whole seconds, so for those allow a few.
    pub fn started_at(mut self, time: SystemTime, within: Duration) -> Self {
        self.started_at = Some((time, within));
        self
    }

    /// It started in this boot of the machine.
    pub fn boot_id(mut self, id: &str) -> Self {
        self.boot_id = Some(id.into());
        self
    }

    /// It was given this option exactly once, as `name value` or `name=value`.
    pub fn option(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.options.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// `select` describes it.
    pub fn matching(mut self, select: impl Into<Select>) -> Self {
        self.select = Some(match self.select {
            Some(earlier) => earlier.and(select),
            None => select.into(),
        });
        self
    }

    /// The PID, unless it is one that means something else to `kill`, or is the test itself.
    fn target(&self) -> Option<Pid> {
        Pid::try_from(self.pid).ok().filter(|&pid| pid > 1 && pid as u32 != std::process::id())
    }

    /// Each way in which `seen` contradicts the claim.
    fn contradictions(&self, seen: &Actual<'_>) -> Vec<(Reason, String)> {
        let mut all = Vec::new();
        if let Some(group) = self.group.filter(|&group| group != seen.group.into()) {
            all.push((Reason::WrongGroup, format!("its group is {}, not {group}", seen.group)));
        }
        if let Some(time) = self.started.filter(|&time| time != seen.started) {
            all.push((Reason::WrongStart, format!("it started at {}, not {time}", seen.started)));
        }
        if let Some((time, within)) = self.started_at {
            let [listed, measured] = seen.started_at.map(|at| match at.duration_since(time) {
                Ok(gap) => (gap, "after"),
                Err(earlier) => (earlier.duration(), "before"),
            });
            let (gap, side) = listed.min(measured);
            if gap > within {
                let [gap, within] = [gap, within].map(text::duration);
                let why = format!("it started {gap} {side} the claimed time, not within {within}");
                all.push((Reason::WrongStart, why));
            }
        }
        if let Some(id) = self.boot_id.as_deref().filter(|&id| Some(id) != seen.boot_id) {
            let now = seen.boot_id.unwrap_or("unknown");
            all.push((Reason::WrongBoot, format!("this boot is {now}, not {id}")));
        }
        for (name, value) in &self.options {
            let values = values_of(name, seen.args);
            if values != [Some(value.as_encoded_bytes())] {
                let (name, value) = (text::lossless(name), text::lossless(value));
                all.push(match values.len() {
                    1 => (Reason::WrongOption, format!("its `{name}` is not `{value}`")),
                    0 => (Reason::WrongOption, format!("it was not given `{name}`")),
                    times => {
                        (Reason::RepeatedOption, format!("it was given `{name}` {times} times"))
                    }
                });
            }
        }
        if let Some(select) = self.select.as_ref().filter(|_| !seen.selected) {
            all.push((Reason::WrongProgram, format!("it does not have {select}")));
        }
        all
    }

    /// What was claimed, without the values that vary.
    fn stable(&self) -> Value {
        let parts = [
            Some("pid".into()),
            self.group.map(|_| "group".into()),
            self.started.map(|_| "started".into()),
            self.started_at.map(|_| "started_at".into()),
            self.boot_id.as_ref().map(|_| "boot_id".into()),
        ];
        let options = self.options.iter().map(|(name, _)| text::lossless(name));
        let claimed: Vec<String> = parts.into_iter().flatten().chain(options).collect();
        let mut entry = object(&mut [("claimed", claimed.into())]);
        if let Some(select) = &self.select {
            entry["select"] = select.stable();
        }
        entry
    }

    fn details(&self) -> Value {
        let mut options = Vec::new();
        for (name, value) in &self.options {
            options.push(Value::Array(vec![
                text::lossless(name).into(),
                text::lossless(value).into(),
            ]));
        }
        let started_at = self.started_at.and_then(|(time, _)| time.duration_since(UNIX_EPOCH).ok());
        object(&mut [
            ("pid", self.pid.to_string().into()),
            ("group", self.group.map(|group| group.to_string()).into()),
            ("started", self.started.into()),
            ("started_at", started_at.map(|time| time.as_secs_f64()).into()),
            ("boot_id", self.boot_id.clone().into()),
            ("options", Value::Array(options)),
            ("select", self.select.as_ref().map(ToString::to_string).into()),
        ])
    }
}

/// What the kernel says about the claimed process.
struct Actual<'a> {
    group: Pid,
    started: u64,
    /// As `ps` has it, and as the clock does.
    started_at: [SystemTime; 2],
    boot_id: Option<&'a str>,
    args: &'a [OsString],
    selected: bool,
}

/// The value of each use of the option `name`; `None` where it is the last word.
fn values_of<'a>(name: &OsStr, args: &'a [OsString]) -> Vec<Option<&'a [u8]>> {
    let value = |(index, word): (usize, &'a OsString)| match word
        .as_encoded_bytes()
        .strip_prefix(name.as_encoded_bytes())?
    {
        [] => Some(args.get(index + 1).map(|next| next.as_encoded_bytes())),
        [b'=', value @ ..] => Some(Some(value)),
        _ => None,
    };
    args.iter().enumerate().filter_map(value).collect()
}

impl Processes {
    /// Checks a claim against the kernel, keeps the check as evidence, and returns the process.
    ///
    /// This is the only way from a PID to a process. A PID with no live process is
    /// [`ErrorKind::NoSuchProcess`]. A process outside this view, or one that differs from the
    /// claim, is [`ErrorKind::Refused`]; so are 0, 1, negative numbers, the test's own PID and
    /// anything above `i32::MAX`.
    #[track_caller]
    pub fn verify(
        &self,
        claim: Claim,
    ) -> impl Future<Output = Result<OwnedProcess, Error>> + Send + use<> {
        let (view, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let matcher = claim.select.as_ref().map(|select| select.resolve(&view.scenario));
            let matcher = matcher.transpose().at(caller)?;
            let (mut stable, mut details) =
                (claim.stable(), object(&mut [("claim", claim.details())]));
            let found = view.locate(&claim).await;
            let refusals = match &found {
                Ok((process, group)) => {
                    stable["process"] = stable::pid(process.id);
                    details["process"] = process.details();
                    compare(&claim, matcher.as_ref(), process, *group)
                }
                Err(refusal) => vec![refusal.clone()],
            };
            let context = format!("the claim about PID {} is refused", claim.pid);
            let findings =
                refusals.into_iter().map(|(code, it)| (code, it.context(&context))).collect();
            let report = check::keep(&view.scenario, "claim", findings, [stable, details], caller);
            report.await.held()?;
            found.map(|(process, _)| process).map_err(|(_, failure)| failure)
        })
    }

    /// The live member with the claimed PID, and its group.
    async fn locate(&self, claim: &Claim) -> Result<(OwnedProcess, Pid), Finding> {
        let Some(pid) = claim.target() else {
            let failure = Error::violated("no process that a test starts can have that PID");
            return Err((Reason::InvalidPid, failure.of_kind(ErrorKind::Refused)));
        };
        let gone = || {
            let failure = Error::violated("no such process is alive");
            (Reason::NotRunning, failure.of_kind(ErrorKind::NoSuchProcess))
        };
        // One scan can miss a process whose siblings are being reaped.
        let mut retries = 1..3;
        poll_until!(FAST, {
            let alive = match self.living().await {
                Ok(alive) => alive,
                Err(failure) => return Some(Err((Reason::JournalFull, failure))),
            };
            if let Some(process) = alive.iter().find(|process| process.id.pid == pid) {
                let process = process.clone().pinned();
                let row = process.id.row().filter(|row| row.is_alive());
                return Some(row.map(|row| (process, row.group)).ok_or_else(gone));
            } else if sys::inspect(pid).map_or_else(|| !sys::pid_exists(pid), |row| !row.is_alive())
            {
                return Some(Err(gone()));
            }
            let failure =
                Error::violated(format!("that process is alive, but not in {}", self.label));
            let failure = failure.note("in view", list(&alive)).of_kind(ErrorKind::Refused);
            retries.next().is_none().then_some(Err((Reason::NotOwned, failure)))
        })
        .await
    }
}

fn compare(
    claim: &Claim,
    matcher: Option<&ResolvedSelect>,
    process: &OwnedProcess,
    group: Pid,
) -> Vec<Finding> {
    let seen = Actual {
        group,
        started: process.started(),
        started_at: [process.started_at(), sys::identity::start_time(process.id)],
        boot_id: process.boot_id(),
        args: process.args(),
        selected: matcher.is_some_and(|matcher| matcher.test(&process.program) == Some(true)),
    };
    let refusal =
        |why| Error::violated(why).note("process", process.to_string()).of_kind(ErrorKind::Refused);
    let refuse = |(code, why)| (code, refusal(why));
    claim.contradictions(&seen).into_iter().map(refuse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changing_one_field_at_a_time_gives_that_field_s_reason() {
        let claim =
            Claim::pid(7).group(7).started(90).boot_id("b").option("--id", "x").matching("runner");
        let reasons = |words: &[&str], mutate: fn(&mut Actual<'_>)| {
            let args: Vec<OsString> = words.iter().map(Into::into).collect();
            let mut seen = Actual {
                group: 7,
                started: 90,
                started_at: [UNIX_EPOCH; 2],
                boot_id: Some("b"),
                args: &args,
                selected: true,
            };
            mutate(&mut seen);
            claim
                .contradictions(&seen)
                .into_iter()
                .map(|(reason, _)| reason.code())
                .collect::<Vec<_>>()
        };
        let given = ["--id", "x"];

        assert!(reasons(&given, |_| {}).is_empty());
        assert!(reasons(&["--id=x", "--identity"], |_| {}).is_empty());
        assert_eq!(reasons(&given, |seen| seen.group = 8), ["wrong-group"]);
        assert_eq!(reasons(&given, |seen| seen.started = 91), ["wrong-start"]);
        assert_eq!(reasons(&given, |seen| seen.boot_id = Some("c")), ["wrong-boot"]);
        assert_eq!(reasons(&given, |seen| seen.boot_id = None), ["wrong-boot"]);
        assert_eq!(reasons(&given, |seen| seen.selected = false), ["wrong-program"]);
        for words in [&["--id", "xy"][..], &["x", "--id"], &["--id x"], &[]] {
            assert_eq!(reasons(words, |_| {}), ["wrong-option"], "{words:?}");
        }
        assert_eq!(reasons(&["--id", "x", "--id=x"], |_| {}), ["repeated-option"]);
    }
}
