//! How a check ends, and the report that says why.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::Value;

use super::Reason;
use crate::{Error, Result, Verdict, debug, sort};

/// A reason code, and what it stands for.
pub type Finding = (Reason, Error);

/// What a fixture has found wrong so far. Nothing removes a finding, which makes doubt sticky.
#[derive(Clone, Debug, Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    const EACH_CODE: usize = 5;

    pub fn add(&mut self, code: Reason, error: Error) {
        let alike =
            |(known, other): &&Finding| *known == code && other.verdict() == error.verdict();
        if self.0.iter().filter(alike).count() < Self::EACH_CODE {
            self.0.push((code, error));
        }
    }

    pub fn verdict(&self) -> Verdict {
        if self.errors().any(|error| error.verdict() == Verdict::Violated) {
            Verdict::Violated
        } else if self.0.is_empty() {
            Verdict::Held
        } else {
            Verdict::Unproven
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn codes(&self) -> impl Iterator<Item = Reason> {
        self.0.iter().map(|(code, _)| *code)
    }

    pub fn errors(&self) -> impl Iterator<Item = &Error> {
        self.0.iter().map(|(_, error)| error)
    }

    /// The report, with the fields that this fixture adds to each form of the evidence.
    pub fn report(mut self, stable: Value, details: Value) -> Report {
        sort::by(&mut self.0, &|a, b| a.1.time().cmp(&b.1.time()));
        Report { findings: self, stable, details, remarks: String::new(), read: Arc::default() }
    }
}

impl IntoIterator for Findings {
    type Item = Finding;
    type IntoIter = std::vec::IntoIter<Finding>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// A fixture's verdict, with its reasons and observations.
///
/// A test that takes a report with a fixture's `finish()` judges it itself: that is how it expects
/// a violation. The harness requires every other verdict to be [`Verdict::Held`], and that includes
/// a report that the test took and had not read by its end. Reading means [`verdict`](Self::verdict),
/// [`reasons`](Self::reasons), [`held`](Self::held) or `==`; printing it or its details does not count.
/// Reading a clone counts too. `Scenario::finish` ends the test, so read a report before that.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// let git = s.stub("git")?;
/// s.command("sh").args(["-c", "git push || true"]).run().await?;
///
/// let report = git.finish().await;
/// assert_eq!(report.verdict(), harness::Verdict::Violated);
/// assert_eq!(report.reasons(), ["unexpected-call"]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "check its verdict; a report that the test never looks at must be `Held`"]
pub struct Report {
    #[doc(hidden)]
    pub findings: Findings,
    #[doc(hidden)]
    pub stable: Value,
    details: Value,
    /// What it displays after the findings, though it is none.
    #[doc(hidden)]
    pub remarks: String,
    /// Whether this or a clone has been read.
    read: Arc<AtomicBool>,
}

impl Report {
    /// A copy for the test, which sets `read` when it is read. Reading `self` does not.
    #[doc(hidden)]
    pub fn for_test(&self, read: &Arc<AtomicBool>) -> Self {
        Self { read: read.clone(), ..self.clone() }
    }

    fn mark_read(&self) -> &Self {
        self.read.store(true, SeqCst);
        self
    }

    /// How the check ended.
    pub fn verdict(&self) -> Verdict {
        self.mark_read().findings.verdict()
    }

    /// A short code for each kind of thing that went wrong, earliest first; empty when it held.
    ///
    /// [Reason codes](manual/reasons/index.html) says what each means.
    /// The report's `Display` form has the explanations.
    pub fn reasons(&self) -> Vec<&str> {
        let mut codes = Vec::new();
        for code in self.mark_read().findings.codes().map(Reason::code) {
            if !codes.contains(&code) {
                codes.push(code);
            }
        }
        codes
    }

    /// What the fixture observed, as the full evidence has it.
    pub fn details(&self) -> &Value {
        &self.details
    }

    /// `Ok` if the verdict is [`Verdict::Held`], and otherwise the first finding.
    pub fn held(&self) -> Result<(), Error> {
        self.mark_read().findings.errors().next().cloned().map_or(Ok(()), Err)
    }
}

impl PartialEq for Report {
    fn eq(&self, other: &Self) -> bool {
        self.mark_read().details == other.mark_read().details
            && self.to_string() == other.to_string()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.findings.verdict())?;
        self.findings.0.iter().try_for_each(|(code, error)| write!(f, "\n[{code}] {error}"))?;
        f.write_str(&self.remarks)
    }
}

debug!(Report, |it| "{}", it);
