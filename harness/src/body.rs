//! Runs one test's own code, in the process that its warden forked, and then the end of the test.

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, place};
use crate::runtime::{self, lock};
use crate::scenarios::Scenario;
use crate::scratch::Scratch;
use crate::support::{Body, Ended, Test};
use crate::sys::{self, Channel};
use crate::warden::protocol::{FromBody, Welcome};
use crate::{role, snapshot, text};

/// Where and when the test's own thread last panicked.
static PANICKED: Mutex<Option<(String, u64)>> = Mutex::new(None);

/// Points `TMPDIR` at the scratch folder, and puts the stubs first on `PATH`.
pub(crate) fn adopt_environment(welcome: &Welcome) {
    let scratch = Scratch::at(welcome.scratch.to_os().into());
    let mut path = scratch.bin().into_os_string();
    path.push(":");
    path.push(std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()));
    sys::set_env("PATH", path);
    sys::set_env("TMPDIR", scratch.tmp());
    for (name, value) in &welcome.env {
        sys::set_env(name, value.to_os());
    }
}

pub(crate) fn run_and_exit(test: &'static Test, given: role::Body) -> ! {
    run(test, given.link, given.welcome);
    let _ = io::stdout().flush();
    // The ordinary way out, so that coverage profiles are written.
    std::process::exit(0)
}

pub(crate) fn run(test: &'static Test, link: Channel, welcome: Welcome) {
    snapshot::begin(test);
    let scenario = Scenario::begin(test, link, welcome);
    report_panics(scenario.clone());
    match test.body {
        Body::Sync(body) => {
            judge(
                test,
                &scenario,
                panic::catch_unwind(body).map_err(|payload| runtime::panic_message(&*payload)),
            );
            if scenario.has_cleanups() {
                runtime::fakes().block_on(scenario.clean_up());
            }
        }
        Body::Async(body) => match build_runtime(test) {
            Ok(runtime) => {
                judge(test, &scenario, runtime.block_on(runtime::catch(body())));
                runtime.block_on(scenario.clean_up());
                // Before the leak check, so that tasks drop the children they hold.
                let stop =
                    AssertUnwindSafe(|| runtime.shutdown_timeout(Duration::from_millis(100)));
                let _ = panic::catch_unwind(stop);
            }
            Err(error) => {
                scenario.fail(Error::fault(format!("cannot start the test's runtime: {error}")))
            }
        },
    }
    let evidence = runtime::core().block_on(scenario.conclude());
    scenario.judge_late_checks();
    if !scenario.has_failed()
        && let Err(mismatch) = snapshot::compare(test, &evidence)
    {
        scenario.fail(mismatch);
    }
    if scenario.has_failed() {
        scenario.show_scene();
    }
    if scenario.has_failed() || crate::settings::keep() {
        scenario.hand_over(evidence.full().clone());
    }
    scenario.tell(&FromBody::Done);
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
fn report_panics(scenario: Scenario) {
    let (usual, test_thread) = (panic::take_hook(), std::thread::current().id());
    panic::set_hook(Box::new(move |info| {
        let thread = std::thread::current();
        let place = info.location().map(place).unwrap_or_default();
        if thread.id() == test_thread {
            *lock(&PANICKED) = Some((place.clone(), sys::now()));
        }
        let whole = runtime::panic_message(info.payload());
        let message = text::excerpt(&whole, 2000);
        let name = thread.name().unwrap_or("<unnamed>");
        scenario.tell(&FromBody::Panic(format!("thread '{name}' at {place}:\n{message}")));
        match crate::secret::hide(&whole) {
            hidden if hidden == whole => usual(info),
            hidden => {
                drop(writeln!(io::stderr(), "thread '{name}' panicked at {place}:\n{hidden}"))
            }
        }
    }));
}

fn judge(test: &Test, scenario: &Scenario, ended: Result<Ended, String>) {
    let failure = match (ended, test.should_panic) {
        (Ok(Ok(())), None) => return,
        (Err(message), Some(expected)) if message.contains(expected) => return,
        (Ok(Ok(())), Some(_)) => {
            Error::violated("the test did not panic, though it is marked `should_panic`")
        }
        (Ok(Err(error)), _) => error,
        (Err(message), expected) => {
            let wanted = expected.map(|expected| format!("a panic that contains {expected:?}"));
            let failure = Error::violated(message).note("expected", wanted.unwrap_or_default());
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
    scenario.fail(failure);
}
