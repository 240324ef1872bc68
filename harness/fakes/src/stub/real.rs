//! The real program behind a stub, and the calls that are handed on to it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use harness_base::{Error, files, text};
use harness_core::scenario::Scenario;
use harness_sys::{FileId, Id};

use super::call::StubCall;
use crate::relay;

/// How many calls that were handed on may lie one within another.
const MAX_DEPTH: usize = 32;

/// Whether the test's own `PATH` has a real program called `name`.
pub(super) fn exists(scenario: &Scenario, name: &str) -> bool {
    let candidates = files::candidates(name.as_ref(), &scenario.original_path(), "".as_ref());
    candidates.iter().any(|file| files::is_executable(file) && !relay::is_fake(file))
}

/// The files that may be the real program for `call`, in the order in which to try them.
///
/// What comes before the stub on `PATH` is left out, since that is a wrapper which has called it.
pub(super) fn find(scenario: &Scenario, call: &StubCall) -> Result<Vec<PathBuf>, Error> {
    let path = call.env_os("PATH").map_or_else(|| scenario.original_path(), OsStr::to_owned);
    let identity = |file: &PathBuf| file.metadata().ok().as_ref().map(FileId::of);
    let stub = identity(&scenario.scratch().bin().join(call.program()));
    let (mut found, mut is_past_stub) = (Vec::new(), false);
    for file in files::candidates(call.program().as_ref(), &path, call.dir()) {
        if !files::is_executable(&file) {
            continue;
        } else if !is_past_stub && identity(&file) == stub {
            is_past_stub = true;
            found.clear();
        } else if file.canonicalize().is_ok_and(|file| !relay::is_fake(&file)) {
            found.push(file);
        }
    }
    if found.is_empty() {
        let help =
            format!("to check for it first, give the test `requires = {:?}`", call.program());
        return Err(cannot(call, "there is no real program of that name after the stub on PATH")
            .note("PATH", text::excerpt(&text::lossless(&path), 500))
            .note("help", help));
    }
    Ok(found)
}

pub(super) fn cannot(call: &StubCall, why: &str) -> Error {
    Error::unproven(format!("cannot pass `{}` through: {why}", call.line()))
}

/// For each process that has become one stub's real program, how many such calls it lies within.
#[derive(Default)]
pub(super) struct Depths(HashMap<Id, usize>);

impl Depths {
    /// Notes that `process` is to become the real program, unless that would feed a loop.
    pub(super) fn enter(
        &mut self,
        scenario: &Scenario,
        process: Id,
        call: &StubCall,
    ) -> Result<(), Error> {
        let mut depth = 1;
        for row in scenario.lineage(process).unwrap_or_default() {
            depth = depth.max(self.0.get(&row.id).map_or(0, |outer| outer + 1));
        }
        if depth > MAX_DEPTH {
            let why = format!("the real program has called its own name {MAX_DEPTH} times over");
            let help = "it may be a wrapper that looks for the real program on PATH, and finds the stub;\n\
                take the wrapper's folder off the command's PATH";
            return Err(cannot(call, &why).note("help", help));
        }
        if self.0.len() >= 64 && self.0.len().is_power_of_two() {
            self.0.retain(|id, _| id.is_alive());
        }
        self.0.insert(process, depth);
        Ok(())
    }
}
