//! Gated mode, and the ends of a run that the subject is not to blame for.

use std::time::Duration;

use harness::Verdict::{Held, Unproven};
use harness::{ErrorKind, Result, Scenario};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::{agent, expect, gated, instant};

#[harness::e2e(snapshot = "../../../snapshots")]
async fn release_works_once_and_only_on_a_live_child(s: Scenario) -> Result {
    let attached = gated(&s).await?;
    assert!(attached.release().await.unwrap_err().to_string().contains("it has not started"));
    let agent = agent(&s, "wait", &attached).start().await?;
    attached.wait_for_start().await?;
    assert!(agent.is_running() && !attached.marker_path().exists());

    s.mark("release");
    attached.release().await?;

    assert_eq!(attached.release().await.unwrap_err().kind(), ErrorKind::Refused);
    assert!(agent.wait().await?.status().success());
    s.assert_order("release", "attached.release")?;
    s.assert_order("attached.request", "attached.release")?;
    s.assert_order("attached.release", "attached.child-exit")?;
    expect(&attached, Held, &[]).await;
    Ok(())
}

#[harness::e2e]
async fn what_cannot_work_is_refused(s: Scenario) -> Result {
    let endless = s.attached_command().delay(Duration::MAX).start().await;
    assert_eq!(endless.unwrap_err().kind(), ErrorKind::Refused);

    let attached = instant(&s).await?;
    assert!(attached.release().await.unwrap_err().to_string().contains("it is not gated"));
    expect(&attached, Unproven, &["never-run"]).await;
    Ok(())
}

#[harness::e2e]
async fn a_child_that_is_killed_leaves_no_marker(s: Scenario) -> Result {
    let attached = gated(&s).await?;
    let agent = agent(&s, "wait", &attached).start().await?;
    attached.wait_for_start().await?;

    kill(Pid::from_raw(attached.child_pid().unwrap() as i32), Signal::SIGKILL)?;

    assert!(!agent.wait().await?.status().success());
    assert!(attached.release().await.is_err() && !attached.marker_path().exists());
    expect(&attached, Unproven, &["child-failed"]).await;
    assert_eq!(attached.finish().await.details()["child"], "SIGKILL");
    Ok(())
}

#[harness::e2e]
async fn finish_ends_a_run_that_is_still_gated(s: Scenario) -> Result {
    let attached = gated(&s).await?;
    let agent = agent(&s, "wait", &attached).start().await?;
    attached.wait_for_start().await?;

    expect(&attached, Unproven, &["unfinished"]).await;

    let output = agent.wait().await?;
    assert!(output.code() == Some(1) && output.stderr().contains("125"));
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn unreleased(s: Scenario) -> Result {
    let attached = gated(&s).await?;
    agent(&s, "wait", &attached).start().await?;
    Ok(attached.wait_for_start().await?)
}

#[harness::e2e]
async fn the_teardown_is_not_blamed_on_the_subject(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "gate::unreleased").await?;

    assert!(report.contains("had not ended when it was judged"), "{report}");
    assert!(report.contains("call `release()`") && !report.contains("\nthen "), "{report}");
    Ok(())
}
