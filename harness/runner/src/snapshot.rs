//! Makes insta work with a process a test.
//!
//! Its name counter restarts in each process and its settings belong to a thread, so each rstest
//! case gets a suffix, bound on every thread that the harness starts.

use std::panic::catch_unwind;
use std::sync::{Arc, LazyLock, OnceLock};

use harness_base::evidence::Evidence;
use harness_base::text::floor_boundary;
use harness_base::{Error, Test, VecSet, files, runtime};
use harness_sys::{self as sys, OsText};
use insta::{Comparator, DefaultComparator, Snapshot};

static TEST: OnceLock<&'static Test> = OnceLock::new();
static CASE: OnceLock<Option<(String, bool)>> = OnceLock::new();

const EVIDENCE: &str = "evidence";
const LONGEST_FILE_NAME: usize = 255;

/// The variables that insta needs in the body.
pub(crate) fn environment(test: &Test) -> Vec<(String, OsText)> {
    // insta keeps only the pending inline snapshots of the last run, and would take each body for
    // a run of its own.
    static RUN: LazyLock<String> =
        LazyLock::new(|| format!("harness-{}-{}", std::process::id(), sys::now()));
    let wanted = [
        ("INSTA_WORKSPACE_ROOT", test.workspace().map(OsText::from)),
        ("NEXTEST_RUN_ID", Some(OsText::from(&*RUN))),
    ];
    let unset = wanted.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    unset.filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

/// Sets up this process for the user's own snapshots.
pub(crate) fn begin(test: &'static Test) {
    let _ = TEST.set(test);
    let _ = runtime::PREPARE_THREAD.set(bind_thread);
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
    if let Some((suffix, is_shortened)) = CASE.get_or_init(|| case_suffix(test)) {
        settings.set_snapshot_suffix(suffix);
        settings.set_prepend_module_to_snapshot(!is_shortened);
    }
    std::mem::forget(settings.bind_to_scope());
}

/// What tells a case's own snapshots from those of the others, and whether it must stand in for
/// the module path too.
fn case_suffix(test: &Test) -> Option<(String, bool)> {
    let (parent, name) = (test.case_of?, test.name());
    let mut case: Vec<&str> = name.rsplit("::").take_while(|part| *part != parent).collect();
    case.reverse();
    let suffix = files::file_name(&case.join("__"));
    Some(match fits(test, parent, &suffix) {
        true => (suffix, false),
        false => (shortened(test), true),
    })
}

/// Whether insta's usual file name can be made. It writes a pending snapshot under a longer name first.
fn fits(test: &Test, name: &str, suffix: &str) -> bool {
    format!("{}__{name}@{suffix}.snap.new", test.module).len() <= LONGEST_FILE_NAME
}

/// The start of the test's whole name, and a digest of it.
fn shortened(test: &Test) -> String {
    let whole = format!("{}::{}", test.module, test.function).replace("::", "__");
    format!("{}-{}", &whole[..floor_boundary(&whole, 100)], files::digest(&whole))
}

/// Compares the stable evidence with its snapshot, if the test asked for one.
pub(crate) fn compare(test: &Test, evidence: &Evidence) -> Result<(), Error> {
    let Some(assert) = test.snapshot else { return Ok(()) };
    // The case is in the module path already. The suffix keeps clear of the user's own snapshots.
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_suffix(EVIDENCE);
    let comparison = Comparison::default();
    settings.set_comparator(Box::new(comparison.clone()));
    let (name, text) = (test.function.trim_start_matches("r#"), evidence.to_string());
    let fits = fits(test, name, EVIDENCE);
    settings.set_prepend_module_to_snapshot(fits);
    let name = &if fits { name.into() } else { shortened(test) };
    // insta prints the difference itself; its panic would only add a backtrace.
    std::panic::set_hook(Box::new(|_| {}));
    settings.bind(|| catch_unwind(|| assert(name, &text))).map_err(|payload| {
        let panic = runtime::panic_message(&*payload);
        if !panic.starts_with("snapshot assertion") {
            return Error::unproven(format!(
                "cannot compare the evidence with its snapshot: {panic}"
            ));
        }
        let (what, help) = match comparison.stored.get() {
            Some(_) => ("the evidence differs from its snapshot, as shown above", "the change"),
            None => ("the evidence, shown above, has no snapshot yet", "it"),
        };
        let is_reordered =
            comparison.stored.get().is_some_and(|stored| lines(stored) == lines(&text));
        Error::violated(what)
            .note("hint", if is_reordered { REORDERED } else { "" })
            .note("help", format!("if {help} is right, accept it with `cargo insta review`"))
    })
}

const REORDERED: &str = "only the order or the number of entries differs. If that is left to chance, call\n\
    `s.unordered()`, or `unordered()` on one stub or service, or mark a polled rule `unlisted()`";

/// The different lines of a document, less all that depends on their order.
fn lines(document: &str) -> VecSet<String> {
    let unnumbered = |line: &str| {
        let pieces = line.trim_end_matches(',').split_inclusive(']');
        let pieces = pieces.map(|piece| {
            // Another number for a redacted field says that its value has changed.
            let start = piece.trim_end_matches(']').trim_end_matches(char::is_numeric);
            if ["port-", "[pid-"].iter().any(|it| start.ends_with(it)) { start } else { piece }
        });
        pieces.collect()
    };
    document.lines().map(unnumbered).collect()
}

/// insta's own comparison, which it makes only if it has found a snapshot. This keeps that one's text.
#[derive(Clone, Default)]
struct Comparison {
    stored: Arc<OnceLock<String>>,
}

impl Comparison {
    fn keep(&self, stored: &Snapshot) {
        self.stored.get_or_init(|| stored.as_text().map(ToString::to_string).unwrap_or_default());
    }
}

impl Comparator for Comparison {
    fn matches(&self, stored: &Snapshot, new: &Snapshot) -> bool {
        self.keep(stored);
        DefaultComparator.matches(stored, new)
    }

    fn matches_fully(&self, stored: &Snapshot, new: &Snapshot) -> bool {
        self.keep(stored);
        DefaultComparator.matches_fully(stored, new)
    }

    fn dyn_clone(&self) -> Box<dyn Comparator> {
        Box::new(self.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_port_may_be_a_matter_of_order_and_another_id_is_not() {
        assert_eq!(lines("a [port-1],\nb [db:port-2]"), lines("b [db:port-1],\na [port-2]"));
        assert_ne!(lines("[id-1],\n[id-1]"), lines("[id-1],\n[id-2]"));
    }
}
