//! Verifying what the subject says about its processes.

use std::time::{Duration, SystemTime};

use harness::{Claim, ErrorKind, ProcessState, Result, Scenario, Select, Signal};
use sha2::{Digest, Sha256};

use crate::{family, resting};

/// The number on the line that has `word`.
fn number(process: &harness::Process, word: &str) -> Result<u32> {
    let stdout = process.stdout();
    let line = stdout.lines().find(|line| line.contains(word)).unwrap_or_default();
    Ok(line.rsplit(' ').next().unwrap_or_default().parse()?)
}

#[harness::e2e(allow_leaks, snapshot = "../../../snapshots")]
async fn a_true_claim_is_followed_and_each_false_one_refused(s: Scenario) -> Result {
    let app = resting(family(&s).args(["wrap", "runner", "--run-id", "x"])).await?;
    let pid = number(&app, "resting")?;
    let group = number(&app, "group")?;
    let view = app.processes();
    let runner = view.find(Select::args(["runner", "--run-id", "x"])).await?;
    let claim = Claim::pid(pid)
        .group(group)
        .started(runner.started())
        .boot_id(runner.boot_id().ok_or("no boot id")?)
        .option("--run-id", "x")
        .matching("family");

    assert_eq!(view.verify(claim.clone()).await?, runner);

    let lies = [
        claim.clone().group(pid),
        claim.clone().started(runner.started() + 1),
        claim.clone().boot_id("an earlier boot"),
        claim.clone().option("--run-id", "y"),
        claim.matching("agent"),
    ];
    for lie in lies {
        assert_eq!(view.verify(lie).await.unwrap_err().kind(), ErrorKind::Refused);
    }
    let command =
        format!("{}\0runner\0--run-id\0x\0", harness::bin!("family").canonicalize()?.display());
    let digest: String = Sha256::digest(command).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(s.finish().await?.full()["fixtures"][0]["process"]["command_sha256"], digest);
    Ok(())
}

#[harness::e2e]
async fn an_option_given_twice_is_refused(s: Scenario) -> Result {
    let app = resting(family(&s).args(["rest", "--run-id", "x", "--run-id=x"])).await?;

    let claim = Claim::pid(app.pid()).option("--run-id", "x");
    let error = app.processes().verify(claim).await.unwrap_err();

    assert!(error.to_string().contains("it was given `--run-id` 2 times"), "{error}");
    Ok(())
}

#[harness::e2e]
async fn special_pids_and_the_harness_s_own_are_never_targets(s: Scenario) -> Result {
    let app = resting(s.command("sh").args(["-c", "echo resting $PPID; read _"])).await?;
    let command_warden = number(&app, "resting")?;
    let (own, test_warden) = (std::process::id(), std::os::unix::process::parent_id());
    // The last would be the program's PID if it were cut to 32 bits.
    let invalid =
        [0, 1, -1, own.into(), 1 << 31, u32::MAX.into(), (1_i64 << 32) + i64::from(app.pid())];

    for pid in invalid.into_iter().chain([command_warden.into(), test_warden.into()]) {
        let error = s.processes().verify(Claim::pid(pid)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
    }

    let evidence = s.finish().await?;
    let checks = evidence.stable()["fixtures"].as_array().ok_or("no checks")?;
    let reasons: Vec<_> = checks.iter().map(|check| check["reasons"][0].clone()).collect();
    assert_eq!(reasons, [&["invalid-pid"; 7][..], &["not-owned"; 2]].concat());
    Ok(())
}

#[harness::e2e]
async fn a_printed_pid_of_another_command_is_not_adopted(s: Scenario) -> Result {
    let bystander = resting(family(&s).arg("rest")).await?;
    let script = format!("echo resting {}; read _", bystander.pid());
    let liar = resting(s.command("sh").args(["-c", &script])).await?;
    let claim = Claim::pid(number(&liar, "resting")?);

    assert_eq!(
        liar.processes().verify(claim.clone()).await.unwrap_err().kind(),
        ErrorKind::Refused
    );

    bystander.stop().await?;
    let error = bystander.processes().verify(claim).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoSuchProcess);
    Ok(())
}

#[harness::e2e]
async fn a_stale_record_with_a_bystander_s_pid_gets_it_no_signal(s: Scenario) -> Result {
    let bystander = resting(family(&s).arg("rest")).await?;
    let real = bystander.processes().find("family").await?;
    let record = Claim::pid(real.pid()).started(real.started() - 1);

    let cleanup = async { s.processes().verify(record).await?.signal(Signal::Kill).await };

    assert_eq!(cleanup.await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(real.state(), ProcessState::Running);
    let status = bystander.stop().await?.status();
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&status), Some(libc::SIGTERM));
    Ok(())
}

#[harness::e2e]
async fn a_start_can_be_claimed_by_the_wall_clock(s: Scenario) -> Result {
    let (before, hour) = (SystemTime::now(), Duration::from_secs(3600));
    let app = s.command("cat").start().await?;
    let within = before.elapsed()? + Duration::from_millis(20);
    let claim = |time| s.processes().verify(Claim::pid(app.pid()).started_at(time, within));

    claim(before).await?;

    for (lie, said) in [(before - hour, "after the claimed"), (before + hour, "before the claimed")]
    {
        e2e::assert_says(claim(lie).await.unwrap_err(), said);
    }
    Ok(())
}
