//! Proving that a program never ran, which only the exact journal can do.

use harness_base::evidence::{Finding, Reason, Report, object};
use harness_base::protocol::trace;
use harness_base::{Caller, Error, Result, caller, runtime};

use super::journal::journal;
use super::{LISTED, Processes, Select, check};

/// All that the verdict on "never ran" depends on.
#[derive(Clone, Debug, Default)]
struct History {
    traced: bool,
    overflowed: bool,
    /// The runs that the selector describes.
    matches: Vec<String>,
    /// The runs of which too little could be seen to tell.
    unclear: Vec<String>,
}

impl History {
    fn judge(&self, select: &Select) -> Vec<Finding> {
        if !self.matches.is_empty() {
            let failure = Error::violated(format!("a process with {select} ran"));
            return vec![(Reason::Ran, failure.note("ran", self.matches.join("\n")))];
        }
        let context = format!("cannot prove that no process with {select} ran");
        if !self.traced {
            let failure = Error::unproven("sampling misses short processes")
                .note("help", "declare `#[harness::e2e(trace)]`");
            return vec![(Reason::NotTraced, failure.context(&context))];
        }
        let mut all = Vec::new();
        if self.overflowed {
            all.push((Reason::JournalFull, trace::overflow().context(&context)));
        }
        if !self.unclear.is_empty() {
            let failure = Error::unproven("a program was hidden, or its file has been replaced");
            all.push((
                Reason::Unclear,
                failure.note("ran", self.unclear.join("\n")).context(&context),
            ));
        }
        all
    }
}

impl Processes {
    /// Checks that nothing in the view has so far executed a program that `select` describes, and
    /// hands the report to the test to judge. It can be `Held` only under `trace`.
    ///
    /// It covers every successful exec up to this call, so stop the program first to cover its
    /// shutdown too. A shell's built-in command, a failed exec, and a script that is run as
    /// `sh script` execute no program of that name.
    ///
    /// A selector gives `invalid-selector` if it could never match, as with a missing executable.
    /// So does [`Select::name`] with whitespace in it: for `rm -f`, write
    /// `Select::name("rm").and(Select::arg("-f"))`. So does [`Select::executable`] for a stub whose
    /// real program is a script, since a script runs as its interpreter.
    ///
    /// A report that the test never reads must be `Held`. Inside `eventually` or `always`, only the
    /// closure's result counts.
    #[track_caller]
    pub fn never_ran<S: Into<Select>>(
        &self,
        select: S,
    ) -> impl Future<Output = Report> + Send + use<S> {
        self.never_ran_at(select.into(), caller())
    }

    fn never_ran_at(
        &self,
        select: Select,
        caller: Caller,
    ) -> impl Future<Output = Report> + Send + use<> {
        let view = self.clone();
        runtime::boxed(async move {
            let mut details =
                object(&mut [("select", select.to_string().into()), ("of", (&*view.label).into())]);
            let found = match view.history(&select).await {
                Ok(history) => {
                    details["matches"] = history.matches.clone().into();
                    history.judge(&select)
                }
                Err(failure) => vec![failure],
            };
            let forms = [object(&mut [("select", select.stable())]), details];
            check::keep(&view.scenario, "never_ran", found, forms, caller).await
        })
    }

    async fn history(&self, select: &Select) -> Result<History, Finding> {
        let matcher =
            select.resolve(&self.scenario).map_err(|why| (Reason::InvalidSelector, why))?;
        self.refresh().await.map_err(|why| (Reason::JournalFull, why))?;
        let journal = journal(&self.scenario);
        let traced = self.scenario.is_traced() && self.is_covered();
        let overflowed = journal.trace_overflowed;
        let mut history = History { traced, overflowed, ..History::default() };
        for record in self.members(&journal).into_iter().map(|index| &journal.records[index]) {
            for program in &record.ran {
                let runs = match matcher.test(program) {
                    Some(false) => continue,
                    Some(true) => &mut history.matches,
                    None => &mut history.unclear,
                };
                if runs.len() < LISTED {
                    runs.push(format!("{} (pid {})", program.line(), record.id.pid));
                }
            }
        }
        match matcher.doubt {
            Some(why) if history.matches.is_empty() => Err((Reason::InvalidSelector, why)),
            _ => Ok(history),
        }
    }
}

#[cfg(test)]
mod tests {
    use harness_base::Verdict;

    use super::*;

    #[test]
    fn changing_one_field_at_a_time_never_holds() {
        let judge = |mutate: fn(&mut History)| {
            let mut history = History { traced: true, ..History::default() };
            mutate(&mut history);
            let findings = history.judge(&"rm".into()).into_iter();
            findings.map(|(reason, failure)| (reason.code(), failure.verdict())).collect::<Vec<_>>()
        };

        assert_eq!(judge(|_| {}), []);
        assert_eq!(judge(|it| it.matches.push("rm".into())), [("ran", Verdict::Violated)]);
        assert_eq!(judge(|it| it.traced = false), [("not-traced", Verdict::Unproven)]);
        assert_eq!(judge(|it| it.overflowed = true), [("journal-full", Verdict::Unproven)]);
        assert_eq!(judge(|it| it.unclear.push("x".into())), [("unclear", Verdict::Unproven)]);
    }
}
