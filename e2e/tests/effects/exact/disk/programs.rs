//! What a power cut does to the programs, and disks together with other features.

use e2e::{assert_says, is_alive, sh};
use harness::disk::{Call, Errno};
use harness::{ErrorKind, Ready, Result, Scenario, Signal};

use super::{FURNISHED, calls, furnish, listing};

#[harness::e2e(snapshot = "../../../../../snapshots")]
async fn a_program_comes_back_after_each_cut(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    let script = "open log wca; write s 1; fsync; write u 1; print up; wait";
    let mut server = calls(&s, &disk, script).ready(Ready::line("up")).start().await?;

    for starts in 1..=3 {
        disk.power_cut().await?;
        assert!(!server.is_running());
        assert_eq!(s.read("data/log")?, "s".repeat(starts));
        server.restart(Signal::Term).await?;
    }
    server.restart(Signal::Kill).await?;
    assert_eq!(s.read("data/log")?, "ssssusu", "a kill loses nothing");
    disk.capacity(1 << 20);
    disk.power_cut().await?;
    s.assert_order("calls.ready#1", "disk.cut#1")?;
    s.assert_order("disk.cut#1", "calls.start#2")?;
    Ok(())
}

/// Each `cat` would exit with 0, and each shell print, on seeing the process before it die.
#[harness::e2e]
async fn no_process_sees_another_die(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    let chain = " | (cat; echo saw >> seen)".repeat(8);
    let script = format!("echo > data/file; (echo up; exec sleep 600){chain}; echo saw >> seen");
    sh(&s, "mkfifo pipe").run().await?;
    for _ in 0..5 {
        let first = sh(&s, &script).on_disk(&disk).ready(Ready::line("up")).start().await?;
        let writer = sh(&s, "exec sleep 600 > pipe").on_disk(&disk).start().await?;
        let reader = sh(&s, "exec < pipe; echo up; exec cat").on_disk(&disk);
        let reader = reader.ready(Ready::line("up")).start().await?;

        disk.power_cut().await?;

        for process in [&first, &writer, &reader] {
            assert_eq!(process.wait().await?.status().code(), None);
        }
        assert!(!s.dir().join("seen").exists());
    }
    Ok(())
}

#[harness::e2e]
async fn all_that_was_acknowledged_survives_a_cut_under_load(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    let writer = r#"while "$1" "open data/$2 wca" "write x 1" fdatasync "print $2"; do :; done"#;
    let script = format!("for name in a b c; do sh -c '{writer}' sh \"$1\" $name & done; wait");
    for _ in 0..5 {
        s.remove("data")?;
        s.mkdir("data")?;
        let load = sh(&s, &script).arg(harness::bin!("calls")).on_disk(&disk).start().await?;
        s.eventually("it is busy", || async { Ok(load.stdout().len() > 12) }).await?;

        disk.power_cut().await?;

        for name in ["a", "b", "c"] {
            let acknowledged = load.stdout().matches(name).count();
            let kept = std::fs::read(disk.path().join(name)).unwrap_or_default().len();
            assert!(kept == acknowledged || kept == acknowledged + 1, "{kept} of {acknowledged}");
        }
    }
    Ok(())
}

#[harness::e2e]
#[case::plain(false)]
#[case::unprivileged(true)]
async fn daemons_and_paused_trees_die_and_others_live(
    s: Scenario,
    #[case] is_unprivileged: bool,
) -> Result {
    let (disk, other) = (s.disk("data")?, s.disk("other")?);
    furnish(&s, "data")?;
    let command =
        |script| if is_unprivileged { sh(&s, script).unprivileged() } else { sh(&s, script) };
    let daemon = command("rm data/old; (sh -c 'echo $$; exec sleep 600' &)").on_disk(&disk);
    let mut daemon = daemon.ready(Ready::output("\n")).start().await?;
    let paused = command("echo x >> data/sub/in; echo up; cat | cat").on_disk(&disk);
    let mut paused = paused.ready(Ready::line("up")).start().await?;
    paused.pause().await?;
    let bystander = command("echo x > other/file; echo up; exec cat").on_disk(&other);
    let bystander = bystander.ready(Ready::line("up")).start().await?;

    disk.power_cut().await?;

    assert!(!is_alive(daemon.stdout().trim().parse()?) && !paused.is_running());
    assert_eq!(listing(disk.path())?, FURNISHED);
    assert!(bystander.is_running() && s.read("other/file")? == "x\n");
    daemon.restart(Signal::Term).await?;
    paused.restart(Signal::Kill).await?;
    disk.power_cut().await?;
    Ok(())
}

#[harness::e2e(trace)]
async fn it_works_with_trace_and_a_journal(s: Scenario) -> Result {
    let (disk, effects) = (s.disk("data")?, s.effects());
    furnish(&s, "data")?;
    effects.writes_only(["data"]).fail(Call::Write, "data/refused", Errno::EIO).always();
    let script = "open old wa; unlink old; write x 1; open refused wc; -write x 1; print up; wait";
    let command = calls(&s, &disk, script).observed_by(&effects).ready(Ready::line("up"));
    let mut server = command.start().await?;

    disk.power_cut().await?;

    assert_eq!(listing(disk.path())?, FURNISHED);
    assert_says(effects.summary().join("\n"), "remove [dir]/data/old");
    let upgrade = sh(&s, "rm data/sub/in; echo up; exec cat").observed_by(&effects);
    server.restart_with(Signal::Kill, upgrade.ready(Ready::line("up"))).await?;
    disk.power_cut().await?;
    assert_eq!((server.is_running(), listing(disk.path())?.as_str()), (false, FURNISHED));
    Ok(())
}

#[harness::e2e]
async fn a_run_that_is_cut_short_is_an_error(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    let run = sh(&s, "echo 1 > data/file; exec sleep 600").on_disk(&disk).run();
    let cut = async {
        s.wait_for_json("data/file").await?;
        disk.power_cut().await
    };

    let (run, cut) = tokio::join!(run, cut);

    assert_eq!(run.unwrap_err().kind(), ErrorKind::Exited);
    assert_eq!(cut?.lines(), ["the unsynced `create [dir]/data/file`"]);
    Ok(())
}

#[harness::e2e]
async fn a_start_during_a_cut_comes_wholly_before_it_or_after_it(s: Scenario) -> Result {
    let disk = s.disk("data")?;
    for _ in 0..10 {
        let start = sh(&s, "echo >> data/file; exec cat").on_disk(&disk).start();
        let (process, first, second) = tokio::join!(start, disk.power_cut(), disk.power_cut());
        first.and(second)?;
        process?.stop().await?;
    }
    sh(&s, "echo >> data/file").on_disk(&disk).run().await?;
    Ok(())
}
