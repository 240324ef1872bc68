//! Runs of the real program behind a stub, which only the trace shows.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use harness_base::protocol::trace::{self, Cursor};
use harness_base::{Error, text};
use harness_core::scenario::Scenario;
use harness_sys::{self as sys, Id, Traced};

use crate::relay::is_fake;

/// The kernel cuts a process's name to this many bytes.
const NAME_BYTES: usize = 15;

/// Whose doing it is if a process executes the real program. Its children start out the same.
#[derive(Clone, Copy)]
enum Standing {
    /// It has executed nothing yet, so the test has chosen what it will.
    Fresh,
    Subject,
    /// It is another fake. Its children are its handler's, but a program that it passes its call
    /// through to works for the subject.
    OtherFake,
    /// It comes from this stub, from a fake's handler, or from the real program that the test has run.
    Excused,
}

pub(super) struct Bypasses {
    /// When the stub was made.
    since: u64,
    cursor: Cursor,
    standings: HashMap<Id, Standing>,
    has_overflowed: bool,
}

impl Bypasses {
    pub(super) fn new() -> Self {
        let (cursor, standings, has_overflowed) = Default::default();
        Self { since: sys::now(), cursor, standings, has_overflowed }
    }

    /// The first sign since the last call that the subject has run the real `stub`, or may have.
    pub(super) async fn find(&mut self, scenario: &Scenario, stub: &str) -> Option<Error> {
        let trace = match scenario.trace_since(&mut self.cursor).await {
            Ok(trace) => trace,
            Err(failure) => return Some(failure),
        };
        let mut found = None;
        for (at, id, event) in trace.events {
            match (event, self.standings.get(&id)) {
                (Traced::Fork { parent }, _) => {
                    let standing = match self.standings.get(&parent) {
                        Some(Standing::OtherFake) => Standing::Excused,
                        standing => standing.copied().unwrap_or(Standing::Fresh),
                    };
                    self.standings.insert(id, standing);
                }
                (Traced::Exec { name, executable, arguments }, Some(&standing)) => {
                    let file = executable.map(|(path, _)| path.to_os()).unwrap_or_default();
                    let arguments = Vec::from_iter(arguments.iter().map(|word| word.to_os()));
                    let (is_ours, file) = (is_fake(file.as_ref()), Path::new(&file));
                    let is_real =
                        !is_ours && is_real(scenario, stub, &name.to_os(), file, &arguments);
                    if is_real && at >= self.since && matches!(standing, Standing::Subject) {
                        found.get_or_insert_with(|| bypass(stub, &arguments));
                    }
                    let standing = match standing {
                        Standing::Excused => Standing::Excused,
                        _ if is_real || (is_ours && file.ends_with(stub)) => Standing::Excused,
                        _ if is_ours => Standing::OtherFake,
                        _ => Standing::Subject,
                    };
                    self.standings.insert(id, standing);
                }
                _ => {}
            }
        }
        let context = format!("the stub `{stub}` may have missed calls");
        let doubt = (trace.dropped > 0 && !self.has_overflowed)
            .then(|| trace::overflow().context(&context));
        self.has_overflowed |= doubt.is_some();
        found.or(doubt)
    }
}

/// Whether a process that was executed as `name` runs a program called `stub` from outside the test's folders.
fn is_real(
    scenario: &Scenario,
    stub: &str,
    name: &OsStr,
    file: &Path,
    arguments: &[OsString],
) -> bool {
    // A script's path comes after its interpreter, and perhaps one option for that.
    let mut scripts = arguments.iter().skip(1).take(2).map(Path::new);
    let is_its_name = |path: &Path| path.file_name().is_some_and(|it| it == stub);
    let is_interpreted = arguments.first().is_some_and(|first| !is_its_name(first.as_ref()));
    let program = scripts.find(|path| is_interpreted && is_its_name(path));
    let is_own = |path: &Path| {
        [scenario.scratch().root(), scenario.scratch().side()].iter().any(|it| path.starts_with(it))
    };
    name.as_bytes() == &stub.as_bytes()[..stub.len().min(NAME_BYTES)]
        && program.map_or(!is_own(file), |script| script.is_absolute() && !is_own(script))
}

fn bypass(stub: &str, arguments: &[OsString]) -> Error {
    let help = "a login shell, a new PATH or an absolute path gets past a stub. If that is meant, give\n\
        the stub a rule with `pass_through()`, or run the program by its path as a command of the test's";
    Error::violated(format!("the subject ran the real `{stub}`, and not its stub"))
        .note("ran", text::excerpt(&text::command_line(arguments), 500))
        .note("help", help)
}
