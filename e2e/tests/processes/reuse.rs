//! Real reuse of a PID, forced in a PID namespace of the test's own.
#![cfg(all(target_os = "linux", feature = "programs"))]

use std::process::{Child, Command, Stdio};

use harness::{ErrorKind, OwnedProcess, ProcessState, Result, Scenario, Signal};

const PRIVATE: &str = "IN_A_PRIVATE_PID_NAMESPACE";

fn cat() -> Result<Child> {
    Ok(Command::new("cat").stdin(Stdio::piped()).spawn()?)
}

/// Gives the PID of `old` to a new process with the same arguments, and tries to kill `old`.
async fn assert_spared(old: &OwnedProcess) -> Result {
    std::fs::write("/proc/sys/kernel/ns_last_pid", (old.pid() - 1).to_string())?;
    let mut heir = cat()?;
    assert_eq!(heir.id(), old.pid());

    assert_eq!(old.signal(Signal::Kill).await.unwrap_err().kind(), ErrorKind::NoSuchProcess);

    assert_eq!(old.state(), ProcessState::Gone);
    assert!(heir.wait()?.success());
    Ok(())
}

#[harness::e2e]
#[ignore = "needs a PID namespace; another test runs it"]
async fn hands_pids_on(s: Scenario) -> Result {
    std::env::var(PRIVATE)?;
    let uptime = || {
        std::fs::read_to_string("/proc/uptime").map(|both| both.split(' ').next().map(String::from))
    };
    for _ in 0..20 {
        let mut first = cat()?;
        let selected = s.processes().wait_for("cat").await?;
        let listed = s.processes().live().await?.remove(0);
        first.wait()?;

        // A selected process is held by a pidfd, which tells even within one tick of the clock.
        assert_spared(&selected).await?;
        let before = uptime()?;
        s.eventually("the next tick", || async { Ok(uptime()? != before) }).await?;
        assert_spared(&listed).await?;
    }
    Ok(())
}

mod exact {
    use super::*;

    #[harness::e2e(requires = "unshare")]
    async fn a_reused_pid_is_never_signalled(s: Scenario) -> Result {
        let unshare = s.command("unshare").args(["-Urpf", "--mount-proc", "--kill-child"]);
        let allowed = unshare.clone().args(["test", "-w", "/proc/sys/kernel/ns_last_pid"]);
        if !allowed.output().await?.status().success() {
            s.skip("this machine gives no PID namespace to an unprivileged user");
        }

        let inner = unshare.arg(std::env::current_exe()?).env(PRIVATE, "1");
        let inner = inner.env("HARNESS_ARTIFACTS", s.dir());
        let output = inner.args(["--ignored", "--exact", "reuse::hands_pids_on"]).run().await?;

        assert!(output.stdout().contains(" 1 passed;"), "{output:?}");
        Ok(())
    }
}
