//! The test as libtest sees it: starts a warden, shows the output, and passes on the verdict.

use std::fs::File;
use std::io::{self, PipeReader, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::error::Error;
use crate::nursery::Warden;
use crate::scratch::Scratch;
use crate::settings::{self, scaled};
use crate::support::Test;
use crate::sys::{self, Channel, Root};
use crate::tail::Tail;
use crate::warden::protocol::{Brief, Outcome, ToBody, ToRunner};
use crate::{body, files, report, role, snapshot, text, warden};

/// How much of a test's own output is kept for its report.
const OUTPUT_LIMIT: usize = 1 << 20;

pub(crate) fn run(test: &'static Test) {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let missing = test.requires.iter().find(|tool| files::which(tool.as_ref(), &path).is_none());
    let outcome = match missing {
        Some(tool) if settings::skip_missing() => {
            // Past libtest's capture, which would hide it from a passing test.
            let _ = writeln!(io::stderr(), "SKIPPED {}: `{tool}` is not on PATH", test.name());
            return;
        }
        Some(tool) => {
            Err(Error::unproven(format!("this test requires `{tool}`, which is not on PATH"))
                .note("help", "install it, or set HARNESS_SKIP_MISSING=1 to skip such tests"))
        }
        None => supervise(test),
    };
    let outcome =
        outcome.unwrap_or_else(|failure| Outcome { failures: vec![failure], ..Outcome::default() });
    if outcome.failures.is_empty() {
        if outcome.kept.is_some() {
            let _ = writeln!(
                io::stderr(),
                "{} passed{}",
                test.name(),
                report::where_to_look(test, &outcome)
            );
        }
        return;
    }
    eprintln!("{}", report::render(test, &outcome));
    // Unlike `panic!`, this fails the test without adding a message and a backtrace of ours.
    std::panic::resume_unwind(Box::new(outcome.failures[0].message().to_owned()));
}

/// Whether libtest shows output as it comes.
pub(crate) fn streams_output() -> bool {
    static STREAMS: LazyLock<bool> = LazyLock::new(|| {
        std::env::args_os().any(|argument| argument == "--nocapture" || argument == "--no-capture")
            || std::env::var_os("RUST_TEST_NOCAPTURE").is_some_and(|value| value != "0")
    });
    *STREAMS
}

fn supervise(test: &'static Test) -> Result<Outcome, Error> {
    static RAN_IN_PROCESS: AtomicBool = AtomicBool::new(false);
    settings::check().map_err(Error::unproven)?;
    if std::env::var_os(role::WARDEN).is_some() {
        return Err(Error::fault(
            "its constructor did not run before `main`; did the linker drop it?",
        ));
    }
    let in_process = settings::in_process();
    if in_process && RAN_IN_PROCESS.swap(true, Ordering::SeqCst) {
        return Err(Error::unproven(
            "HARNESS_IN_PROCESS=1 runs one test; choose it with `--exact`",
        ));
    }
    let fault = |error| Error::fault(format!("cannot start the test's warden: {error}"));
    let brief = Brief {
        test: format!("{}::{}", test.binary(), test.name()),
        timeout: scaled(test.timeout),
        serial: test.serial.map(String::from),
        trace: test.trace && !in_process,
        in_process,
        artifacts: artifacts(test).into(),
        env: snapshot::environment(test),
    };
    let (warden, link, output) = spawn(test, !in_process && !streams_output()).map_err(fault)?;
    // A warden that cannot be briefed has died, which `collect` reports.
    if in_process {
        let (mut ours, theirs) = Channel::pair().map_err(fault)?;
        let _ = link.send_with(&brief, &[theirs.as_raw_fd()]);
        drop(theirs);
        if let Some(ToBody::Welcome(welcome)) = ours.receive(None) {
            body::adopt_environment(&welcome);
            body::run(test, ours, welcome);
        }
    } else {
        let _ = link.send(&brief);
    }
    Ok(collect(warden, link, output))
}

fn spawn(test: &Test, capture: bool) -> io::Result<(Warden, Channel, Option<PipeReader>)> {
    let (link, theirs) = Channel::pair()?;
    let (output, their_output) = capture.then(io::pipe).transpose()?.unzip();
    Ok((Warden::start(test.name(), theirs, their_output)?, link, output))
}

/// Waits for the warden's last word, never for the end of its output, which a survivor could hold.
fn collect(warden: Warden, mut link: Channel, mut output: Option<PipeReader>) -> Outcome {
    let mut shown = Tail::new(OUTPUT_LIMIT);
    let mut scratch = None;
    let outcome = loop {
        match link.try_receive() {
            Some(ToRunner::Scratch(root)) => scratch = Some(Scratch::at(root.to_os().into())),
            Some(ToRunner::Outcome(outcome)) => break Some(outcome),
            None if link.is_closed() => break None,
            None => {
                let fds: Vec<_> =
                    [link.as_fd()].into_iter().chain(output.as_ref().map(AsFd::as_fd)).collect();
                if sys::wait_readable(&fds, None) & 2 != 0 && matches!(shown.read(fds[1]), Ok(0)) {
                    output = None;
                }
            }
        }
    };
    if outcome.is_none() {
        end_remains(&warden, scratch);
    }
    warden.release();
    if let Some(pipe) = output {
        // A pipe holds at most sixteen of these reads, so this ends even if something still writes.
        for _ in 0..16 {
            if sys::wait_readable(&[pipe.as_fd()], Some(Instant::now())) == 0
                || !matches!(shown.read(pipe.as_fd()), Ok(1..))
            {
                break;
            }
        }
    }
    if shown.is_truncated() {
        println!(
            "[harness: only the last {} of {} bytes of output]",
            shown.bytes().len(),
            shown.total()
        );
    }
    let secrets = outcome.as_ref().map_or(&[][..], |outcome| &outcome.secrets);
    print!("{}", crate::secret::hide_these(secrets, &String::from_utf8_lossy(shown.bytes())));
    outcome.unwrap_or_else(|| {
        let failure = Error::unproven("the test's warden was killed").note(
            "cleanup",
            "its session was ended; a process that had left the session may remain",
        );
        Outcome { failures: vec![failure], ..Outcome::default() }
    })
}

/// Ends what a dead warden left in its session. It is not reaped yet, so that id is still its own.
fn end_remains(warden: &Warden, scratch: Option<Scratch>) {
    let deadline = Instant::now() + scaled(warden::KILL_LIMIT);
    loop {
        let remains = Root::remains(warden.pid());
        if remains.is_empty() || Instant::now() >= deadline {
            break;
        }
        for row in remains {
            let _ = sys::signal(row.id, &[libc::SIGKILL]);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    if let Some(scratch) = scratch {
        let _ = scratch.remove();
    }
}

/// `target/harness/<binary>/<test>`.
fn artifacts(test: &Test) -> PathBuf {
    static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(folder) =
            std::env::var_os("HARNESS_ARTIFACTS").filter(|folder| !folder.is_empty())
        {
            return std::path::absolute(&folder).unwrap_or(folder.into());
        }
        let exe = std::env::current_exe().unwrap_or_default();
        let tagged = exe
            .ancestors()
            .skip(1)
            .take(6)
            .find(|folder| File::open(folder.join("CACHEDIR.TAG")).is_ok());
        let by_layout = exe
            .parent()
            .filter(|deps| deps.ends_with("deps"))
            .and_then(|deps| deps.ancestors().nth(2));
        tagged.or(by_layout).or(exe.parent()).unwrap_or(Path::new(".")).join("harness")
    });
    ROOT.join(test.binary()).join(text::file_name(&test.name().replace("::", ".")))
}
