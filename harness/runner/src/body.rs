//! Runs one test's own code, in the process that its warden has started for it, and then the end of the test.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::ffi::OsString;
use std::io::{self, Write};
use std::panic;
use std::sync::Mutex;
use std::time::Duration;

use harness_base::protocol::{FromBody, Setup};
use harness_base::test::{Ended, TestBody};
use harness_base::{Error, Test, backtrace, echo, lock, runtime, text};
use harness_core::process::{command, view};
use harness_core::scenario::Scenario;
use harness_core::teardown;
use harness_sys::{self as sys, Channel};
use tokio::runtime::{Builder, Runtime};

use super::snapshot;

/// Where and when the test's own thread last panicked.
static PANICKED: Mutex<Option<(String, u64)>> = Mutex::new(None);

/// What would lead a tool that the body starts to the user's own tmux, screen or repository. git
/// sets its variables for a hook, from which tests are often run.
const WITHHELD: [&str; 10] = [
    "TMUX",
    "TMUX_PANE",
    "STY",
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_CONFIG",
    "GIT_CONFIG_GLOBAL",
];

/// Points tools at the scratch folder, and puts the stubs first on `PATH`.
pub(crate) fn adopt_environment(Setup { scratch, spec, .. }: &Setup) {
    let rest = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let path = [OsString::from(scratch.bin()), rest].join(":".as_ref());
    let mut changes = vec![("PATH", Some(path))];
    for (name, value) in scratch.variables_for_body() {
        changes.push((name, Some(value)));
    }
    for (name, value) in &spec.env {
        changes.push((name, Some(value.to_os())));
    }
    for name in WITHHELD {
        changes.push((name, None));
    }
    sys::change_env(&changes);
}

pub(crate) fn run_and_exit(test: &'static Test, link: Channel, setup: Setup) -> ! {
    run(test, link, setup);
    let _ = io::stdout().flush();
    // The ordinary way out, so that coverage profiles are written.
    std::process::exit(0)
}

pub(crate) fn run(test: &'static Test, link: Channel, setup: Setup) {
    snapshot::begin(test);
    let scenario = Scenario::begin(test, link, setup, teardown::hand_over_late);
    report_panics(test, scenario.clone());
    let end_body = |ended| {
        judge(test, &scenario, ended);
        // For good, since none of the test's own code is left to run.
        std::mem::forget(teardown::begin(&scenario));
    };
    let prepared = test.isolated.map_or(Ok(()), |prepare| prepare());
    match test.body {
        _ if prepared.is_err() => end_body(Ok(prepared)),
        TestBody::Sync(body) => {
            end_body(runtime::catch_now(body));
            if scenario.has_cleanups() {
                runtime::fakes().block_on(teardown::clean_up_wholly(&scenario));
            }
        }
        TestBody::Async(body) => match build_runtime(test) {
            Ok(runtime) => {
                end_body(runtime.block_on(runtime::catch(body())));
                runtime.block_on(teardown::clean_up_wholly(&scenario));
                // Before the leak check, so that tasks drop the children they hold.
                let _ = runtime::catch_now(|| runtime.shutdown_timeout(Duration::from_millis(100)));
            }
            Err(error) => end_body(Ok(Err(Error::internal(format!(
                "cannot start the test's runtime: {error}"
            ))))),
        },
    }
    runtime::core().block_on(teardown::conclude(&scenario));
    runtime::core().block_on(view::judge_traced_crashes(&scenario));
    scenario.judge_late_checks();
    command::judge_unread(&scenario);
    if test.snapshot.is_some()
        && !scenario.has_failed()
        && scenario.skipped_at().is_none()
        && let Err(mismatch) = snapshot::compare(test, teardown::evidence(&scenario))
    {
        scenario.fail(mismatch);
    }
    if scenario.has_failed() {
        teardown::print_diagnostics(&scenario);
    }
    if scenario.has_failed() || harness_base::settings::keep() {
        teardown::hand_over(&scenario, teardown::evidence(&scenario).full().clone());
    }
    echo::flush();
    scenario.send_done();
}

fn build_runtime(test: &Test) -> io::Result<Runtime> {
    let mut builder =
        if test.multi_thread { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    if let Some(threads) = test.worker_threads {
        builder.worker_threads(threads);
    }
    builder.on_thread_start(snapshot::bind_thread).enable_all().build()
}

/// Tells the warden of each panic as it happens, so that it is known even if an abort follows.
fn report_panics(test: &'static Test, scenario: Scenario) {
    let (usual, test_thread) = (panic::take_hook(), std::thread::current().id());
    panic::set_hook(Box::new(move |info| {
        let thread = std::thread::current();
        let place =
            info.location().map_or(String::new(), |at| format!("{}:{}", at.file(), at.line()));
        if runtime::is_quiet(&place) {
            return;
        } else if thread.id() == test_thread {
            *lock(&PANICKED) = Some((place.clone(), sys::now()));
        }
        let whole = backtrace::trim(&runtime::panic_message(info.payload()));
        let message = text::excerpt(&whole, 2000);
        let name = thread.name().unwrap_or("<unnamed>");
        scenario.send(&FromBody::Panic(format!("thread '{name}' at {place}:\n{message}")));
        let wanted = std::env::var("RUST_BACKTRACE").unwrap_or_default();
        if matches!(wanted.as_str(), "" | "0" | "full")
            && harness_base::secret::hide(&whole) == whole
            && !harness_base::unequal::has_diff(&whole)
        {
            usual(info);
        } else {
            let frames =
                Some(Backtrace::capture()).filter(|it| it.status() == BacktraceStatus::Captured);
            let frames =
                frames.map_or(String::new(), |frames| format!("stack backtrace:\n{frames}"));
            let at = info.location().map(ToString::to_string).unwrap_or_default();
            let text = format!("\nthread '{name}' panicked at {at}:\n{whole}\n{frames}");
            let _ = io::stderr()
                .write_all(harness_base::secret::hide(&backtrace::trim(&text)).as_bytes());
        }
        if !test.allow_panics && !runtime::is_catching() && scenario.skipped_at().is_none() {
            let failure = Error::violated(format!("a thread or task panicked: {message}"));
            let help = "if that is meant, declare `#[harness::e2e(allow_panics)]`";
            scenario.fail(failure.note("thread", name).note("help", help).at_place(place));
        }
    }));
}

fn judge(test: &Test, scenario: &Scenario, ended: Result<Ended, String>) {
    let failure = match (ended, test.should_panic) {
        _ if scenario.skipped_at().is_some() => return,
        (ended, Some("")) => {
            let failure = Error::unproven("`should_panic` needs `expected = \"..\"`")
                .note("why", "any panic would satisfy it, even that of a wait that gave up");
            let failure = failure.note("panicked", ended.err().unwrap_or_default());
            return scenario.fail(failure);
        }
        (Ok(Ok(())), None) => return,
        (Err(message), Some(expected)) if message.contains(expected) => return,
        (Ok(Ok(())), Some(_)) => {
            let failure = "the test did not panic, though it is marked `should_panic`";
            return scenario.fail(Error::violated(failure));
        }
        (Ok(Err(error)), _) => error,
        (Err(message), expected) => {
            let wanted = expected.map(|expected| format!("a panic that contains {expected:?}"));
            let failure = Error::violated(backtrace::trim(&message))
                .note("expected", wanted.unwrap_or_default());
            match lock(&PANICKED).take() {
                // A dependency's files have absolute paths. The report leads with the test's own.
                Some((place, time)) if place.starts_with('/') && !place.starts_with(test.file) => {
                    failure.note("panicked", place).seen_at(time)
                }
                Some((place, time)) => failure.at_place(place).seen_at(time),
                None => failure,
            }
        }
    };
    scenario.fail(test.locate(failure));
}
