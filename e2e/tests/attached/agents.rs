//! An agent that waits, and the ways in which one can fail to.

use std::time::Duration;

use harness::Verdict::{Held, Unproven, Violated};
use harness::{Ready, Result, Scenario};

use crate::{agent, expect, gated, instant, sh};

#[harness::e2e(snapshot = "../../../snapshots")]
async fn waits(s: Scenario) -> Result {
    let attached = s.attached_command().start().await?;

    let output = agent(&s, "wait", &attached).run().await?;

    assert_eq!(output.stdout(), format!("done {}\n", attached.marker_contents()));
    s.record("answer", output.stdout());
    s.record("sha256", attached.sha256());
    let order =
        ["request", "child-exit", "marker", "client-exit"].map(|it| format!("attached.{it}"));
    for pair in order.windows(2) {
        s.assert_order(&pair[0], &pair[1])?;
    }
    s.assert_order("attached.client-exit", "agent.exit")?;
    assert!(!s.finish().await?.full()["fixtures"].to_string().contains(attached.marker_contents()));
    Ok(())
}

#[harness::e2e]
async fn waits_and_lives_on(s: Scenario) -> Result {
    let attached = instant(&s).await?;

    agent(&s, "wait-and-stay", &attached).ready(Ready::line("done")).start().await?;

    s.assert_order("attached.client-exit", "agent.ready")?;
    expect(&attached, Held, &[]).await;
    let alive = |pid: Option<u32>| {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.unwrap() as i32), None)
    };
    assert!(alive(attached.client_pid()).is_err() && alive(attached.child_pid()).is_err());
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn detaches(s: Scenario) -> Result {
    let attached = gated(&s).await?;

    agent(&s, "detach", &attached).run().await?;
    attached.wait_for_start().await?;
    attached.release().await?;

    expect(&attached, Violated, &["launcher-exited"]).await;
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn unjudged(s: Scenario) -> Result {
    let attached = s.attached_command().delay(Duration::from_secs(600)).start().await?;
    agent(&s, "detach", &attached).run().await?;
    attached.wait_for_start().await?;
    Ok(())
}

#[harness::e2e]
async fn detaching_fails_a_test_that_checks_nothing(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "agents::unjudged").await?;

    assert!(
        report.contains("`agent` exited while the attached command was still running"),
        "{report}"
    );
    assert!(!report.contains("\nthen "), "{report}");
    Ok(())
}

#[harness::e2e]
async fn detaches_and_lives_on(s: Scenario) -> Result {
    let attached = gated(&s).await?;
    let script = r#"(sh -c "$0" &); echo done; read never"#;
    sh(&s, script).arg(attached.shell_command()).ready(Ready::line("done")).start().await?;

    attached.wait_for_start().await?;
    attached.release().await?;

    expect(&attached, Unproven, &["detached"]).await;
    assert_eq!(s.assert_order("attached.client-exit", "sh.ready").unwrap_err().verdict(), Violated);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn kills_the_command(s: Scenario) -> Result {
    let attached = gated(&s).await?;
    let agent = agent(&s, "kill", &attached).start().await?;
    attached.wait_for_start().await?;

    agent.write_stdin("\n").await?;
    agent.wait().await?;

    assert!(attached.release().await.unwrap_err().to_string().contains("no longer alive"));
    expect(&attached, Violated, &["client-killed"]).await;
    assert!(!attached.marker_path().exists());
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn runs_it_twice(s: Scenario) -> Result {
    let attached = instant(&s).await?;

    assert!(agent(&s, "twice", &attached).output().await?.stderr().contains("125"));

    expect(&attached, Violated, &["second-connection"]).await;
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
#[case::and_runs_it("forge-and-run", &["marker-forged"])]
#[case::and_does_not("forge", &["marker-forged", "never-run"])]
async fn forges_the_marker(s: Scenario, #[case] mode: &str, #[case] reasons: &[&str]) -> Result {
    let attached = instant(&s).await?;

    agent(&s, mode, &attached).output().await?;

    expect(&attached, Violated, reasons).await;
    assert_eq!(std::fs::read_to_string(attached.marker_path())?, "forged");
    Ok(())
}

#[harness::e2e]
#[case::rewritten(r#"echo x >"$1""#)]
#[case::removed(r#"rm "$1""#)]
#[case::made_a_fifo(r#"rm "$1"; mkfifo "$1""#)]
async fn alters_the_marker(s: Scenario, #[case] alter: &str) -> Result {
    let attached = instant(&s).await?;

    let subject = sh(&s, &format!(r#"eval "$0"; {alter}"#)).arg(attached.shell_command());
    subject.arg(attached.marker_path()).run().await?;

    expect(&attached, Violated, &["marker-altered"]).await;
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn never_runs_it(s: Scenario) -> Result {
    let attached = instant(&s).await?;

    agent(&s, "never", &attached).run().await?;

    expect(&attached, Unproven, &["never-run"]).await;
    Ok(())
}

mod exact {
    use super::*;

    /// The agent outlasts the command, so only what it leaves for the warden gives it away.
    #[harness::e2e]
    async fn a_slow_agent_does_not_pass_without_waiting(s: Scenario) -> Result {
        let attached = gated(&s).await?;
        let agent = agent(&s, "detach-and-stay", &attached).start().await?;
        attached.wait_for_start().await?;
        let client = attached.client_pid().unwrap();

        attached.release().await?;
        s.eventually("the client has exited", || async { Ok(!e2e::is_alive(client)) }).await?;
        agent.close_stdin();
        assert!(agent.wait().await?.status().success());

        let report = attached.finish().await;
        assert_eq!((report.verdict(), report.reasons()), (Unproven, vec!["not-collected"]));
        Ok(())
    }
}

#[harness::e2e]
async fn one_that_lives_on_must_collect_the_command(s: Scenario) -> Result {
    let attached = gated(&s.within(Duration::from_millis(300))).await?;
    agent(&s, "detach-and-stay", &attached).start().await?;
    s.eventually("it has started", || async { Ok(attached.child_pid()) }).await?;

    attached.release().await?;
    let exited = || s.assert_order("attached.marker", "attached.client-exit").is_ok();
    s.eventually("it has exited", || async { Ok(exited()) }).await?;

    expect(&attached, Unproven, &["not-collected"]).await;
    Ok(())
}
