//! No pass without proof: ways in which a broken subject, or a careless test, could get by.

use std::time::{Duration, Instant};

use harness::{Result, Scenario, Verdict, json};

use crate::{BRIEF, assert_says, case, fails, inner, report, sh};

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn forbids_touch(s: Scenario) -> Result {
    s.stub("touch")?;
    sh(&s, &case()).output().await?;
    Ok(())
}

const CAUGHT: &str = "unexpected call `touch /dev/null`";

#[harness::e2e]
#[case::a_colon_in_tmpdir("a:b", "touch /dev/null", CAUGHT)]
#[case::an_emptied_runtime_folder(
    "t",
    r#"find "$XDG_RUNTIME_DIR" -mindepth 1 -delete; touch /dev/null"#,
    CAUGHT
)]
#[case::a_removed_stub(
    "t",
    r#"rm "${PATH%%:*}/touch"; touch /dev/null"#,
    "its executable was removed"
)]
#[case::a_removed_socket(
    "t",
    r#"rm "${PATH%%:*}/../.relay"; touch /dev/null"#,
    "its socket was removed"
)]
async fn a_forbidden_program_does_not_get_by(
    s: Scenario,
    #[case] temp: &str,
    #[case] script: &str,
    #[case] says: &str,
) -> Result {
    // Short, so that only its name can be a reason to pass it over.
    let temp = e2e::temp_folder(&s)?.join(temp);
    std::fs::create_dir(&temp)?;
    assert_says(fails(inner(&s, "proof::forbids_touch", script).env("TMPDIR", temp)).await?, says);
    Ok(())
}

#[harness::e2e]
async fn a_path_of_the_tests_own_cannot_leave_a_forbidding_stub_held(s: Scenario) -> Result {
    let (silent, barred, used) = (s.stub("touch")?, s.stub("rm")?, s.stub("git")?);
    barred.on_prefix(["-r"]).times(0);
    used.on(["status"]);
    sh(&s, "git status").run().await?;

    sh(&s, "touch real").env("PATH", "/usr/bin:/bin").run().await?;

    assert!(s.dir().join("real").exists());
    for report in [silent.finish().await, barred.finish().await] {
        assert_eq!((report.verdict(), report.reasons()), (Verdict::Unproven, vec!["bypassed"]));
    }
    Ok(used.finish().await.held()?)
}

#[harness::e2e]
async fn a_path_that_still_leads_to_the_stub_is_no_gap(s: Scenario) -> Result {
    sh(&s, "true").env_remove("PATH").run().await?;
    let touch = s.stub("touch")?;
    sh(&s, "true").env("PATH", format!("/nowhere:{}", std::env::var("PATH")?)).run().await?;
    Ok(touch.finish().await.held()?)
}

#[cfg(all(target_os = "linux", feature = "programs"))]
mod machines {
    use super::*;
    use crate::unshared;

    #[harness::e2e(requires = ["unshare", "mount"])]
    async fn a_stub_works_with_a_noexec_tmpdir_and_a_read_only_target(s: Scenario) -> Result {
        let script = r#"mount -t tmpfs -o noexec none "$TMPDIR" && mount --bind -o ro "${0%/*}" "${0%/*}" && exec "$0" "$@""#;
        let wrapper = unshared(&s, "-m").await?.args(["sh", "-c", script]);
        // Short and open, so that nothing else moves the stubs out of it.
        let runner =
            e2e::inner_under(&s, wrapper, "proof::forbids_touch").env("TMPDIR", "/dev/shm");
        assert_says(fails(runner.env("CASE", "touch /dev/null")).await?, CAUGHT);
        Ok(())
    }

    #[harness::e2e(requires = "setpriv")]
    #[case::in_a_closed_folder(false)]
    #[case::on_another_file_system(true)]
    async fn a_stub_works_for_a_subject_that_gives_up_root(
        s: Scenario,
        #[case] elsewhere: bool,
    ) -> Result {
        if !nix::unistd::geteuid().is_root() {
            s.skip("only root can become another user");
        }
        // In this test's own folder, which is closed to other users.
        let suite = s.dir().join("promises-0123456789abcdef");
        s.command("cp").arg(std::env::current_exe()?).arg(&suite).run().await?;
        let script = r#"setpriv --reuid=65534 --regid=65534 --clear-groups sh -c 'touch /dev/null; ls "$HOME" && touch home'"#;
        let runner = s
            .command(suite)
            .args(["--ignored", "--exact", "proof::forbids_touch"])
            .env("CASE", script);

        let printed =
            fails(if elsewhere { runner.env("TMPDIR", "/dev/shm") } else { runner }).await?;

        assert_says(&printed, CAUGHT);
        assert!(!printed.contains("`touch home`"), "{printed}");
        Ok(())
    }
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn gives_up_on_finish(s: Scenario) -> Result {
    let (release, released) = tokio::sync::oneshot::channel::<()>();
    match case().as_str() {
        "cleanup" => {
            s.defer(async { Err(format!("the cleanup ran on: {:?}", released.await).into()) })
        }
        _ => drop(sh(&s, "sleep 600 &").run().await?),
    }
    assert!(tokio::time::timeout(BRIEF, s.finish()).await.is_err());
    drop(release);
    Ok(())
}

#[harness::e2e]
#[case("cleanup", "the cleanup ran on")]
#[case("leak", "the test leaked")]
async fn a_finish_that_is_cut_short_loses_nothing(
    s: Scenario,
    #[case] case: &str,
    #[case] says: &str,
) -> Result {
    assert_says(report(&fails(inner(&s, "proof::gives_up_on_finish", case)).await?), says);
    Ok(())
}

#[harness::e2e(timeout = "3s")]
#[ignore = "fails on purpose; another test runs it"]
async fn outstays_a_finish(s: Scenario) -> Result {
    match case().as_str() {
        "stub" => s.stub("git")?.finish().await.held()?,
        "worker" => s.worker().finish().await.held()?,
        "always" => s.always("true", || async { Ok(true) }).finish().await.held()?,
        _ => drop(s.finish().await?),
    }
    // Longer than the timeout, and shorter than what a step of the teardown is allowed.
    tokio::time::sleep(Duration::from_secs(30)).await;
    Ok(())
}

#[harness::e2e]
async fn the_deadline_holds_after_the_finish_of(
    s: Scenario,
    #[values("stub", "worker", "always", "scenario")] what: &str,
) -> Result {
    assert_says(fails(inner(&s, "proof::outstays_a_finish", what)).await?, "timed out after 3s");
    Ok(())
}

#[harness::e2e]
async fn a_gated_commands_delay_follows_its_release(
    s: Scenario,
    #[values(true, false)] gate_first: bool,
) -> Result {
    let command = s.attached_command();
    let command =
        if gate_first { command.gated().delay(BRIEF) } else { command.delay(BRIEF).gated() };
    let attached = command.start().await?;
    let subject = sh(&s, &format!("{}; true", attached.shell_command())).start().await?;
    attached.wait_for_start().await?;

    let released = Instant::now();
    attached.release().await?;
    subject.wait().await?;

    assert!(released.elapsed() >= BRIEF);
    Ok(())
}

#[harness::e2e]
async fn numbers_that_json_lacks_stay_apart(s: Scenario) -> Result {
    s.record("numbers", (f64::NAN, [f32::INFINITY], Some(f64::NEG_INFINITY), None::<f64>, 1.5));
    assert_eq!(
        s.finish().await?.stable()["records"]["numbers"],
        json!(["NaN", ["inf"], "-inf", null, 1.5])
    );
    Ok(())
}
