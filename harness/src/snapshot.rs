//! Makes insta work with a process a test.
//!
//! Its name counter restarts in each process and its settings belong to a thread, so each rstest
//! case gets a suffix, bound on every thread that the harness starts.

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, OnceLock};

use insta::{Comparator, DefaultComparator, Snapshot};

use crate::error::Error;
use crate::evidence::Evidence;
use crate::support::Test;
use crate::warden::protocol::Word;
use crate::{runtime, sys};

static TEST: OnceLock<&'static Test> = OnceLock::new();

/// The variables that insta needs in the body.
pub(crate) fn environment(test: &Test) -> Vec<(String, Word)> {
    // insta keeps only the pending inline snapshots of the last run, and would take each body for
    // a run of its own.
    static RUN: LazyLock<String> =
        LazyLock::new(|| format!("harness-{}-{}", std::process::id(), sys::now()));
    let wanted = [
        ("INSTA_WORKSPACE_ROOT", test.workspace().map(Word::from)),
        ("NEXTEST_RUN_ID", Some(Word::from(&*RUN))),
    ];
    let unset = wanted.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    unset.filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

/// Sets up this process for the user's own snapshots.
pub(crate) fn begin(test: &'static Test) {
    let _ = TEST.set(test);
    bind_thread();
}

/// Applies the test's settings to this thread, for good.
pub(crate) fn bind_thread() {
    let Some(test) =
        TEST.get().filter(|test| test.case_of.is_some() || test.snapshot_folder.is_some())
    else {
        return;
    };
    let mut settings = insta::Settings::clone_current();
    if let Some(folder) = test.snapshot_folder {
        settings.set_snapshot_path(folder);
    }
    if let Some(parent) = test.case_of {
        let name = test.name();
        let mut case: Vec<&str> = name.rsplit("::").take_while(|part| *part != parent).collect();
        case.reverse();
        settings.set_snapshot_suffix(crate::text::file_name(&case.join("__")));
    }
    std::mem::forget(settings.bind_to_scope());
}

/// Compares the stable evidence with its snapshot, if the test asked for one.
pub(crate) fn compare(test: &Test, evidence: &Evidence) -> Result<(), Error> {
    let Some(assert) = test.snapshot else { return Ok(()) };
    // The case is in the module path already. The suffix keeps clear of the user's own snapshots.
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_suffix("evidence");
    let found = Found::default();
    settings.set_comparator(Box::new(found.clone()));
    let (name, text) = (test.function.trim_start_matches("r#"), evidence.to_string());
    // insta prints the difference itself; its panic would only add a backtrace.
    std::panic::set_hook(Box::new(|_| {}));
    settings.bind(|| catch_unwind(|| assert(name, &text))).map_err(|payload| {
        let panic = runtime::panic_message(&*payload);
        if !panic.starts_with("snapshot assertion") {
            return Error::unproven(format!(
                "cannot compare the evidence with its snapshot: {panic}"
            ));
        }
        let (what, help) = match found.0.load(SeqCst) {
            true => ("the evidence differs from its snapshot, as shown above", "the change"),
            false => ("the evidence, shown above, has no snapshot yet", "it"),
        };
        Error::violated(what)
            .note("help", format!("if {help} is right, accept it with `cargo insta review`"))
    })
}

/// insta's own comparison, which it makes only if it has found a snapshot.
#[derive(Clone, Default)]
struct Found(Arc<AtomicBool>);

impl Comparator for Found {
    fn matches(&self, stored: &Snapshot, new: &Snapshot) -> bool {
        self.0.store(true, SeqCst);
        DefaultComparator.matches(stored, new)
    }

    fn matches_fully(&self, stored: &Snapshot, new: &Snapshot) -> bool {
        self.0.store(true, SeqCst);
        DefaultComparator.matches_fully(stored, new)
    }

    fn dyn_clone(&self) -> Box<dyn Comparator> {
        Box::new(self.clone())
    }
}
