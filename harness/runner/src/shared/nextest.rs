//! Ending the set-ups of a nextest run while there is still a test to answer for their teardown.
//!
//! nextest runs nothing after its last test, and tells no test that it is the last. So each test's
//! process works that out as it exits. A wrong "yes" only costs time, since a set-up that has ended
//! well starts again when it is needed. After a wrong "no", the keepers end when nextest has gone.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use harness_base::{SLOW, files, scaled};
use harness_sys::{self as sys, Proc};

use super::run::{self, Run};
use crate::lineage::lineage;

/// In the run's folder: a line for each test that is over, with its process, binary and name.
const OVER: &str = "tests.over";
/// How often nextest must be seen asleep with room for a test. That outlasts its wait for a leak.
const IDLE_LOOKS: u32 = 12;
/// How long to wait for that, while tests that know nothing of set-ups fill its other places.
const IDLE_LIMIT: Duration = Duration::from_secs(3);

static THIS_TEST: OnceLock<NextestTest> = OnceLock::new();

struct NextestTest {
    pid: u32,
    name: String,
    binary: OsString,
    /// How many tests nextest is known to run at once.
    threads: usize,
}

/// If nextest has started this process, has it see to the set-ups as it exits. A plain `#[test]` may be the last too.
pub(crate) fn attend() {
    let variable = |name| std::env::var(name).ok();
    let Some(name) = variable("NEXTEST_TEST_NAME") else { return };
    // A group has a limit of its own, which is not told.
    let is_grouped = variable("NEXTEST_TEST_GROUP").is_some_and(|group| group != "@global");
    let threads = variable("NEXTEST_TEST_THREADS").filter(|_| !is_grouped);
    let threads = threads.and_then(|count| count.parse().ok()).unwrap_or(1);
    let binary = std::env::current_exe().unwrap_or_default().into();
    let _ = THIS_TEST.set(NextestTest { pid: std::process::id(), name, binary, threads });
    sys::at_exit(exit);
}

extern "C" fn exit() {
    // What a test forks or starts has its variables too.
    let is_the_test = |test: &&NextestTest| {
        test.pid == std::process::id() && std::env::args_os().any(|word| word == *test.name)
    };
    let Some(test) = THIS_TEST.get().filter(is_the_test) else { return };
    let run = Run::of_runner();
    if run.is_own() || !run.folder().exists() {
        return;
    }
    // A retry of this test must not make the run pass.
    let failed = run.folder().join(format!("{}.failed", files::digest(&test.label(&test.name))));
    let farewell = match fs::read_to_string(&failed) {
        Ok(text) => text,
        Err(_) => {
            let Ok(Some(_closing)) = test.close(run) else { return };
            let farewell = run.end_set_ups();
            if !farewell.has_failed {
                return drop(io::stderr().write_all(farewell.text.as_bytes()));
            }
            let _ = fs::write(&failed, &farewell.text);
            farewell.text
        }
    };
    let why = "this test fails for that because it was the last, and nextest runs nothing later";
    let _ = writeln!(io::stderr(), "{farewell}note: {why}");
    sys::exit_now(101);
}

impl NextestTest {
    fn label(&self, name: &str) -> String {
        format!(" {} {name}\n", self.binary.display())
    }

    /// If no test is left to do it, the right to end the set-ups. None can be asked for meanwhile.
    fn close(&self, run: Run) -> io::Result<Option<File>> {
        let is_child = |row: &Proc| row.parent == run.owner.pid;
        let Some(me) = lineage().find(is_child) else { return Ok(None) };
        let (log, line) =
            (run.folder().join(OVER), format!("{}{}", me.id.pid, self.label(&self.name)));
        let entered = run.enter()?;
        File::options().create(true).append(true).open(&log)?.write_all(line.as_bytes())?;
        drop(entered);
        // The task passes to any test that is over after this one, or will be.
        let has_heir = || {
            let tests = sys::children_of(run.owner.pid);
            let over = format!("\n{}", fs::read_to_string(&log).unwrap_or_default());
            let is_heir =
                |row: &Proc| !over.contains(&format!("\n{} ", row.id.pid)) && self.attends(row);
            !over.ends_with(&line) || tests.iter().any(is_heir)
        };
        let files = run.files();
        let mut kept = files.iter().filter(|file| run::is_key(file)).peekable();
        if kept.peek().is_none() || has_heir() {
            return Ok(None);
        }
        // Then nextest's rest has misled us before, as it does if a test needs all of its threads.
        let has_restarted = kept.any(|key| files.contains(&format!("{key}{}", run::RETIRED)));
        let (until, mut looks) = (Instant::now() + scaled(IDLE_LIMIT), 0);
        while self.threads > 1 && !has_restarted && looks < IDLE_LOOKS && Instant::now() < until {
            std::thread::sleep(SLOW);
            let is_asleep =
                run.owner.row().is_some_and(|row| sys::with_threads(row).busy.is_none());
            let has_room = sys::children_of(run.owner.pid).len() < self.threads;
            looks = if has_room { looks + u32::from(is_asleep) } else { 0 };
            if has_heir() {
                return Ok(None);
            }
        }
        if looks < IDLE_LOOKS && !self.is_last_of_binary(run, &fs::read_to_string(&log)?)? {
            return Ok(None);
        }
        let closing = run.door()?;
        sys::lock(&closing)?;
        Ok((!has_heir()).then_some(closing))
    }

    /// Whether another of nextest's tests will come by here: it runs this binary, or has a warden.
    fn attends(&self, test: &Proc) -> bool {
        let below = sys::children_of(test.id.pid);
        let has_warden = |row: &Proc| sys::children_of(row.id.pid).iter().any(Proc::is_warden);
        sys::arguments(test.id.pid).contains(&self.binary)
            || below.iter().any(|row| row.is_warden() || has_warden(row))
    }

    /// nextest starts a binary's tests in the order of their names.
    fn is_last_of_binary(&self, run: Run, over: &str) -> io::Result<bool> {
        let list = |flags: &[&str]| {
            let mut list = Command::new(sys::own_executable()?);
            list.args(["--list", "--format", "terse"]).args(flags).stdin(Stdio::null());
            io::Result::Ok(String::from_utf8_lossy(&list.output()?.stdout).into_owned())
        };
        let (all, ignored) = (list(&[])?, list(&["--ignored"])?);
        let is_ignored = |line: &str| ignored.lines().any(|it| it == line);
        let runs_ignored = is_ignored(&format!("{}: test", self.name));
        let filters = name_filters(run);
        let passes = |name: &str| filters.iter().any(|filter| name.contains(filter));
        // Unless this test passes them, they were something else.
        let is_chosen = |name: &str| passes(name) || !passes(&self.name);
        let is_to_come = |line: &str| {
            line.strip_suffix(": test").is_some_and(|name| {
                *name > *self.name
                    && is_chosen(name)
                    && (runs_ignored || !is_ignored(line))
                    && !over.contains(&self.label(name))
            })
        };
        Ok(!all.lines().any(is_to_come))
    }
}

/// The words of nextest's command line that are no option and no option's value, and each `test(word)`.
fn name_filters(run: Run) -> Vec<String> {
    let words = sys::arguments(run.owner.pid);
    let words = words.iter().filter_map(|word| word.to_str());
    let (mut filters, mut is_value) = (Vec::new(), false);
    for word in words.skip_while(|word| !matches!(*word, "run" | "r")).skip(1) {
        filters.extend((!is_value && !word.starts_with('-')).then(|| word.to_owned()));
        let sets = word.split("test(").skip(1).filter_map(|rest| rest.split_once(')'));
        filters.extend(sets.map(|(name, _)| name.trim_start_matches(['=', '~']).to_owned()));
        let has_value = word.contains('=') || (word.len() > 2 && !word.starts_with("--"));
        let is_switch = matches!(word, "--" | "--exact" | "--release" | "--workspace")
            || word.starts_with("--no");
        is_value = word.starts_with('-') && !has_value && !is_switch;
    }
    filters
}
