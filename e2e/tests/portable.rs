//! The ways in which macOS differs, each imposed on Linux.
#![cfg(target_os = "linux")]

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::task::{Context, Waker};

use e2e::{assert_says, inner, inner_under, sh};
use harness::{Command, Ready, Result, Scenario, Select};

async fn passes(runner: Command) -> Result {
    assert_says(runner.env("HARNESS_BACKEND", "portable").run().await?.stdout(), " 1 passed");
    Ok(())
}

fn open_sockets() -> Result<usize> {
    let targets =
        std::fs::read_dir("/proc/self/fd")?.flatten().flat_map(|it| it.path().read_link());
    Ok(targets.filter(|it| it.to_string_lossy().starts_with("socket:")).count())
}

#[harness::e2e]
#[ignore = "another test runs it"]
async fn launches_with_a_stopped_warden(s: Scenario) -> Result {
    let warden = std::os::unix::process::parent_id();
    // SAFETY: `kill` takes no pointers, and our parent lives for as long as we do.
    let signal = |signal| unsafe { libc::kill(warden as i32, signal) };
    let before = open_sockets()?;
    signal(libc::SIGSTOP);
    s.eventually("it stops", || async { Ok(e2e::process(warden).is_some_and(|it| it.0 == 'T')) })
        .await?;

    let mut run = Box::pin(s.command("true").run());
    assert!(run.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    let in_flight = open_sockets()?;
    signal(libc::SIGCONT);
    run.await?;

    assert_eq!(in_flight, before + 2, "both ends of the control socket are open");
    Ok(s.eventually("both are closed", || async { Ok(open_sockets()? == before) }).await?)
}

#[harness::e2e]
async fn a_socket_stays_open_while_it_is_in_flight(s: Scenario) -> Result {
    passes(inner(&s, "launches_with_a_stopped_warden")).await
}

#[harness::e2e]
#[ignore = "another test runs it"]
async fn binds_in_its_own_folders(s: Scenario) -> Result {
    for folder in [s.home(), &std::env::temp_dir()] {
        std::os::unix::net::UnixListener::bind(folder.join("pymp-12345678-listener-12345678"))?;
    }
    s.command("true").run().await?;
    Ok(())
}

#[harness::e2e]
async fn a_long_temp_folder_leaves_room_for_sockets(s: Scenario) -> Result {
    let temp = s.dir().join("a-temp-folder-as-long-as-that-of-macos");
    std::fs::create_dir(&temp)?;
    passes(inner(&s, "binds_in_its_own_folders").env("TMPDIR", temp)).await
}

#[harness::e2e]
#[ignore = "another test runs it"]
async fn looks_for_a_script(s: Scenario) -> Result {
    let script = s.dir().join("deploy.sh");
    s.write(&script, "#!/bin/sh\necho up; read _\n")?;
    s.command("tail").arg("-f").arg(&script).ready(Ready::line("echo up")).start().await?;
    // As the kernel of macOS would have started it.
    let deploy = s.command("sh").arg(&script).ready(Ready::line("up")).start().await?;

    assert_eq!(s.processes().find(Select::name("deploy.sh")).await?.pid(), deploy.pid());
    Ok(())
}

#[harness::e2e]
async fn a_script_is_found_under_its_interpreters_name(s: Scenario) -> Result {
    passes(inner(&s, "looks_for_a_script")).await
}

#[harness::e2e]
#[ignore = "another test runs it"]
fn has_no_stray_pipe() {
    let target = std::fs::read_link("/proc/self/fd/9").unwrap_or_default();
    assert_ne!(target.into_os_string(), std::env::var_os("PIPE").unwrap());
}

#[harness::e2e]
async fn a_pipe_that_has_leaked_into_a_warden_is_closed(s: Scenario) -> Result {
    let pipe = r#"PIPE=$(ls -l /proc/self/fd/0 | sed 's/.* //') && echo "$PIPE" | grep pipe:"#;
    let wrapper =
        sh(&s, &format!(r#"exec 9<&0; {pipe} && export PIPE && exec "$@""#)).stdin("text");
    passes(inner_under(&s, wrapper, "has_no_stray_pipe")).await
}

/// The process in which the early thread was last seen to run.
static TICKED_IN: AtomicU32 = AtomicU32::new(0);

/// It comes before the harness's own, as any may on macOS.
#[used]
#[unsafe(link_section = ".init_array.00100")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn start() {
        if std::env::var_os("EARLY_THREAD").is_some() {
            std::thread::spawn(|| {
                TICKED_IN.store(std::process::id(), SeqCst);
                loop {
                    std::thread::park();
                }
            });
        }
    }
    start
};

#[harness::e2e]
#[case::first(1)]
#[case::later(2)]
#[ignore = "another test runs it"]
async fn needs_the_early_thread(s: Scenario, #[case] _turn: u8) -> Result {
    s.command("true").run().await?;
    Ok(s.eventually("the thread", || async { Ok(TICKED_IN.load(SeqCst) == std::process::id()) })
        .await?)
}

#[harness::e2e]
async fn an_earlier_constructors_thread_runs_in_the_test(
    s: Scenario,
    #[values("", "portable")] backend: &str,
) -> Result {
    let runner = e2e::runner(&s).args(["needs_the_early_thread", "--test-threads=1"]);
    let output = runner.env("EARLY_THREAD", "1").env("HARNESS_BACKEND", backend).run().await?;
    assert_says(output.stdout(), " 2 passed");
    Ok(())
}

#[harness::e2e]
#[ignore = "another test runs it"]
async fn stops_a_hidden_program(s: Scenario) -> Result {
    let hidden = s.command(std::env::var("HIDDEN")?).arg("600").start().await?;
    s.eventually("it is hidden", || async { Ok(e2e::process(hidden.pid()).is_none()) }).await?;

    let status = hidden.stop().await?.status();

    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&status), Some(libc::SIGTERM));
    Ok(())
}

#[cfg(feature = "programs")]
mod exact {
    use super::*;

    #[harness::e2e(requires = ["unshare", "mount", "setpriv"])]
    async fn a_program_that_cannot_be_inspected_is_stopped(s: Scenario) -> Result {
        // A program that may not be read is closed to all who have no capabilities.
        sh(&s, "cp $(command -v sleep) sleep && chmod 111 sleep").run().await?;
        let hide = "mount -t proc -o hidepid=ptraceable proc /proc";
        let unshare = s.command("unshare").args(["-Urmpf", "sh", "-c"]);
        if !unshare.clone().arg(hide).output().await?.status().success() {
            s.skip("this machine lets no unprivileged user mount a /proc that hides processes");
        }
        let script = format!(r#"{hide} && setpriv --bounding-set -all --inh-caps -all "$@""#);
        let runner = inner_under(&s, unshare.args([&script, "sh"]), "stops_a_hidden_program");
        passes(runner.env("HIDDEN", s.dir().join("sleep"))).await
    }

    #[harness::e2e(requires = "strace")]
    async fn a_send_that_finds_no_room_is_tried_again(s: Scenario) -> Result {
        let strace =
            s.command("strace").args(["--seccomp-bpf", "-fo", "calls", "-e", "trace=sendmsg"]);
        let strace = strace.args(["-e", "inject=sendmsg:error=EMSGSIZE:when=1+2"]);
        passes(inner_under(&s, strace, "binds_in_its_own_folders")).await?;
        assert_says(s.read("calls")?, "EMSGSIZE");
        Ok(())
    }
}
