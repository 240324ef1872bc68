//! What needs Linux, or the exact back end.
#![cfg(target_os = "linux")]

use harness::{Claim, ErrorKind, ProcessState, Ready, Result, Scenario, Select, Signal, Verdict};

use crate::{copy, family, resting, shell};

#[harness::e2e]
async fn an_orphan_under_a_lazy_init_has_exited_at_once_and_is_a_zombie(s: Scenario) -> Result {
    let init = family(&s).args(["lazy-init", "rest"]).ready(Ready::line("adopted"));
    let view = resting(init).await?.processes();
    let orphan = view.find(Select::args(["rest"])).await?;
    assert_eq!(orphan.state(), ProcessState::Running);

    orphan.signal(Signal::Kill).await?;

    assert_eq!(orphan.state(), ProcessState::Zombie);
    assert!(view.tree().await?.contains(&format!("  {orphan} zombie")));
    assert!(!view.live().await?.contains(&orphan));
    assert_eq!(orphan.signal(Signal::Term).await.unwrap_err().kind(), ErrorKind::NoSuchProcess);
    let error = view.verify(Claim::pid(orphan.pid())).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoSuchProcess);
    orphan.processes().all_retired().await.held()?;
    Ok(())
}

#[harness::e2e]
async fn a_process_whose_first_thread_has_exited_is_alive(s: Scenario) -> Result {
    let app = resting(family(&s).arg("headless")).await?;

    let process = app.processes().find("family").await?;

    assert_eq!(process.state(), ProcessState::Running);
    assert_eq!(app.processes().all_retired().await.verdict(), Verdict::Violated);
    process.signal(Signal::Kill).await?;
    app.processes().all_retired().await.held()?;
    Ok(())
}

#[harness::e2e]
async fn all_is_known_of_a_process_whose_first_thread_has_exited(s: Scenario) -> Result {
    let file = s.write("watched", "")?;
    let command = family(&s).arg("headless").arg(&file).ready(harness::Ready::watching(&file));
    let app = resting(command).await?;

    let select = Select::executable(harness::bin!("family")).and(Select::arg("headless"));
    let (process, usage) = (app.processes().find(select).await?, app.usage().await?);

    assert!(usage.memory() > 0 && usage.descriptors() >= 4, "{usage:?}");
    process.signal(Signal::Stop).await?;
    assert_eq!(process.state(), ProcessState::Stopped);
    Ok(process.signal(Signal::Cont).await.map(drop)?)
}

#[harness::e2e]
async fn a_start_by_the_wall_clock_is_that_of_the_boot_plus_the_ticks(s: Scenario) -> Result {
    let process = s.command("cat").start().await?.processes().find("cat").await?;
    let stat = std::fs::read_to_string("/proc/stat")?;
    let boot = stat.lines().find_map(|line| line.strip_prefix("btime ")).ok_or("no boot")?;
    let millis = std::time::Duration::from_millis;
    let time = std::time::UNIX_EPOCH + millis(boot.parse::<u64>()? * 1000 + process.started() * 10);
    let claim =
        |time| s.processes().verify(harness::Claim::pid(process.pid()).started_at(time, millis(0)));

    assert_eq!([process.started_at(), process.started_at()], [time; 2]);
    claim(time).await?;
    e2e::assert_says(claim(time - millis(10)).await.unwrap_err(), "after the claimed time");
    Ok(())
}

#[harness::e2e]
async fn a_launch_by_descriptor_matches_only_the_same_inode(s: Scenario) -> Result {
    let (real, twin) = (copy(&s, "real").await?, copy(&s, "twin").await?);
    // The twin has the same bytes, and says that it is the real one.
    let honest = resting(family(&s).args(["by-fd", "real", "/proc/self/fd/3", "rest"])).await?;
    let liar = resting(family(&s).args(["by-fd", "twin"]).arg(&real).arg("rest")).await?;

    assert_eq!(s.processes().find(Select::executable(&real)).await?.pid(), honest.pid());
    assert_eq!(s.processes().find(Select::executable(&twin)).await?.pid(), liar.pid());

    std::fs::remove_file(&real)?;
    copy(&s, "real").await?;
    assert_eq!(s.processes().find_all(Select::executable(&real)).await?, []);
    Ok(())
}

#[harness::e2e]
async fn a_script_with_a_long_name_is_found_by_it(s: Scenario) -> Result {
    let script = s.write("a-script-with-a-long-name", "#!/bin/sh\necho resting; read _\n")?;
    let app = resting(s.command(script)).await?;

    assert_eq!(app.processes().find("a-script-with-a-long-name").await?.pid(), app.pid());
    assert_eq!(app.processes().find_all("a-script-with-a").await?, []);
    Ok(())
}

#[harness::e2e]
async fn a_program_with_a_warden_s_name_cannot_hide(s: Scenario) -> Result {
    // Started by the test itself, it becomes a child of the test's warden, as real wardens are.
    let mut launcher = std::process::Command::new(harness::bin!("family"));
    launcher.args(["impostor", "harness-warden"]).status()?;
    let _app = resting(family(&s).arg("rest")).await?;

    let impostor = s.processes().wait_for("harness-warden").await?;

    assert_eq!(impostor.args(), ["impostor", "harness-warden"]);
    impostor.signal(Signal::Kill).await?;
    Ok(())
}

#[cfg(feature = "programs")]
#[harness::e2e]
async fn a_process_that_may_not_be_signalled_is_alive(s: Scenario) -> Result {
    use nix::unistd::{Uid, geteuid, setresuid};

    let app = resting(family(&s).arg("rest")).await?;
    let process = app.processes().find("family").await?;
    let (root, nobody) = (Uid::from_raw(0), Uid::from_raw(65_534));
    if !geteuid().is_root() || setresuid(nobody, nobody, root).is_err() {
        s.skip("only root can become a user whom the kernel refuses");
    }

    let (sent, state) = (process.signal(Signal::Kill).await, process.state());
    let report = app.processes().all_retired().await;
    setresuid(root, root, root)?;

    assert!(sent.unwrap_err().to_string().contains("it is alive, but the kernel says"));
    assert_eq!((state, report.verdict()), (ProcessState::Running, Verdict::Violated));
    Ok(())
}

#[harness::e2e(allow_leaks, snapshot = "../../../snapshots")]
async fn a_family_retires_while_an_older_sibling_lives(s: Scenario) -> Result {
    let app = resting(shell(&s, r#""$0" rest older & "$0" wrap rest; read _"#)).await?;
    let older = app.processes().wait_for(Select::arg("older")).await?;
    let wrapper = app.processes().wait_for(Select::args(["wrap", "rest"])).await?;
    let child = wrapper.processes().wait_for(Select::args(["rest"])).await?;

    wrapper.signal(Signal::Kill).await?;
    assert_eq!(wrapper.processes().all_retired().await.reasons(), ["still-alive"]);
    child.signal(Signal::Kill).await?;

    wrapper.processes().all_retired().await.held()?;
    assert!(older.state().is_alive());
    Ok(())
}

#[harness::e2e(allow_leaks)]
async fn a_daemon_that_left_its_family_unseen_is_a_lost_identity(s: Scenario) -> Result {
    // No view exists until the launcher has gone, so the daemon's parent cannot have been seen.
    let script = r#"sh -c '"$0" daemon rest; echo launched; read _' "$0" inner; read _"#;
    let app = resting(shell(&s, script).ready(Ready::line("launched"))).await?;
    let inner = app.processes().find(Select::arg("inner")).await?;
    inner.signal(Signal::Kill).await?;

    let report = inner.processes().all_retired().await;

    assert_eq!((report.verdict(), report.reasons()), (Verdict::Unproven, vec!["identity-lost"]));
    assert!(report.to_string().contains(" rest (pid "), "{report}");
    Ok(())
}

#[harness::e2e]
async fn an_orphan_belongs_to_the_family_of_its_session_s_leader(s: Scenario) -> Result {
    let script = r#""$0" rest older & exec "$0" daemon by-fd /bin/sh sh -c '("$0" rest orphan &); echo left; exec "$0" rest leader' "$0""#;
    let app = shell(&s, script).ready(Ready::line("left")).start().await?;

    let leader = app.processes().wait_for(Select::args(["rest", "leader"])).await?;
    let orphan = app.processes().wait_for(Select::args(["rest", "orphan"])).await?;

    let live = leader.processes().live().await?;
    assert!(live.len() == 2 && live.contains(&leader) && live.contains(&orphan), "{live:?}");
    Ok(())
}

#[harness::e2e(allow_leaks)]
async fn a_process_that_keeps_changing_its_pid_never_counts_as_retired(s: Scenario) -> Result {
    let app = family(&s).arg("hop").ready(Ready::line("hopping")).start().await?;

    for view in [app.processes(), s.processes()] {
        for _ in 0..5 {
            assert_ne!(view.all_retired().await.verdict(), Verdict::Held);
        }
    }

    app.stop().await?;
    s.processes().all_retired().await.held()?;
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn kills_its_command_s_warden(s: Scenario) -> Result {
    let app = s.command("sh").args(["-c", "read _; kill -9 $PPID; read _"]).start().await?;
    app.write_stdin("go\n").await?;
    app.processes().wait_gone().await?;
    let report = app.processes().all_retired().await;
    Err(format!("retired: {:?} {:?}", report.verdict(), report.reasons()).into())
}

#[harness::e2e]
async fn a_tree_whose_warden_was_killed_is_not_proven_retired(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "exact::kills_its_command_s_warden").await?;

    assert!(report.contains(r#"retired: Unproven ["identity-lost"]"#), "{report}");
    Ok(())
}
