//! Pausing, upgrading and measuring a whole tree.

use std::time::Duration;

use e2e::{assert_says, sh};
use harness::{Command, ErrorKind, Process, Ready, Result, Scenario, Signal};

use crate::{BRIEF, fails};

async fn states(tree: &Process) -> Result<Vec<char>> {
    let all = tree.processes().live().await?;
    Ok(all.iter().filter_map(|it| e2e::process(it.pid())).map(|(state, _)| state).collect())
}

/// A server behind a script, which waits for it when it is stopped.
fn wrapped(s: &Scenario) -> Command {
    let script = "exec 3<&0; trap 'echo quit > fifo; wait; exit' TERM; mkfifo fifo; \
        (cat <&3 & read _ < fifo; kill $!; echo bye) & echo up; wait";
    sh(s, script).ready(Ready::line("up"))
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_paused_tree_answers_only_once_it_is_resumed(s: Scenario) -> Result {
    let server = wrapped(&s).name("server").start().await?;
    server.write_stdin("first\n").await?;
    server.expect("first").await?;

    server.pause().await?;
    server.write_stdin("second\n").await?;

    assert_eq!(states(&server).await?, ['T'; 3]);
    assert_eq!(server.stdout(), "up\nfirst\n");
    server.resume().await?;
    server.expect("second").await?;
    assert_eq!(server.resume().await.unwrap_err().kind(), ErrorKind::Refused);
    Ok(s.assert_order("server.pause", "server.resume")?)
}

#[harness::e2e]
async fn a_tree_that_keeps_forking_is_frozen_whole(s: Scenario) -> Result {
    let script = "spin() { i=0; while [ $((i += 1)) -lt 20000 ]; do env true; done; }; spin & spin & echo up; wait";
    let storm = sh(&s, script).ready(Ready::line("up")).stop_signal(Signal::Kill).start().await?;
    for _ in 0..20 {
        storm.pause().await?;
        let states = states(&storm).await?;
        assert!(
            states.len() >= 3 && states.iter().all(|state| "TZ".contains(*state)),
            "{states:?}"
        );
        storm.resume().await?;
    }
    Ok(())
}

#[harness::e2e]
async fn a_paused_tree_shuts_down_in_order(s: Scenario) -> Result {
    let server = wrapped(&s).start().await?;
    server.pause().await?;

    let output = server.stop().await?;

    assert_eq!((output.stdout(), output.abandoned()), ("up\nbye\n", &[][..]));
    assert_eq!(server.pause().await.unwrap_err().kind(), ErrorKind::Exited);
    Ok(())
}

#[harness::e2e(allow_leaks)]
async fn a_paused_tree_that_is_killed_takes_no_further_step(s: Scenario) -> Result {
    let mut server = sh(&s, "cat | cat").start().await?;
    server.pause().await?;
    server.write_stdin("queued\n").await?;

    assert_eq!(server.restart(Signal::Kill).await?.stdout(), "");
    server.pause().await?;
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn forgets_to_resume(s: Scenario) -> Result {
    let database = s.command("cat").name("db").start().await?;
    database.pause().await?;
    Ok(s.within(BRIEF).eventually("the API answers", || async { Ok(false) }).await?)
}

#[harness::e2e]
async fn a_paused_tree_is_marked_in_reports(s: Scenario) -> Result {
    assert_says(fails(&s, "control::forgets_to_resume", "").await?, "[db] (paused)");

    let database = s.command("cat").name("db").timeout(5 * BRIEF).start().await?;
    database.pause().await?;
    let error = database.wait().await.unwrap_err();
    assert_says(&error, "`db` (paused) did not end");
    assert_says(&error, ", paused)");
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn an_upgrade_replaces_the_command_for_every_clone(s: Scenario) -> Result {
    let version = |number: &str| {
        sh(&s, "echo v$1 >> versions; echo v$1; exec cat").arg(number).ready(Ready::line("v"))
    };
    let mut server = version("1").start().await?;
    let clone = server.clone();

    assert_eq!(server.restart_with(Signal::Term, version("2")).await?.stdout(), "v1\n");
    server.restart(Signal::Kill).await?;

    assert_eq!(s.read("versions")?, "v1\nv2\nv2\n");
    assert_eq!((clone.pid(), clone.stdout()), (server.pid(), "v2\n".into()));
    Ok(())
}

#[harness::e2e]
async fn usage_shows_what_any_process_of_the_tree_leaks(s: Scenario) -> Result {
    let shell = sh(&s, "sh; true").stop_signal(Signal::Kill).start().await?;
    let after = async |script: &str| {
        shell.write_stdin(format!("{script}; echo done\n")).await?;
        shell.expect("done").await?;
        shell.usage().await
    };
    let before = after("true").await?;

    let files = after("exec 5</dev/null 6</dev/null").await?;
    let memory =
        after("big=x; for _ in 1 2 3 4 5 6 7 8 9 10 11 12; do big=$big$big$big$big; done").await?;
    let work = after("(i=0; while [ $((i += 1)) -lt 100000 ]; do :; done)").await?;

    assert_eq!((before.processes(), before.threads()), (2, 2));
    assert_eq!(files.descriptors(), before.descriptors() + 2);
    assert!(memory.memory() > before.memory() + (15 << 20), "{before:?} {memory:?}");
    assert!(
        work.cpu_time() >= memory.cpu_time() + Duration::from_millis(10),
        "{memory:?} {work:?}"
    );
    shell.stop().await?;
    assert_eq!(shell.usage().await.unwrap_err().kind(), ErrorKind::Exited);
    Ok(())
}

#[harness::e2e]
async fn an_invariant_follows_a_process_through_restarts(s: Scenario) -> Result {
    let mut server = s.command("cat").start().await?;
    let watch = |watched: Process| {
        s.always("one process", move || {
            let usage = watched.usage();
            async { Ok(usage.await?.processes() == 1) }
        })
    };
    let (first, second) = (watch(server.clone()), watch(server.clone()));
    for _ in 0..20 {
        server.restart(Signal::Kill).await?;
    }
    first.finish().await.held()?;

    server.restart_with(Signal::Kill, wrapped(&s)).await?;

    assert_eq!(second.finish().await.reasons(), ["broken"]);
    Ok(())
}

mod exact {
    use super::*;

    #[harness::e2e(trace)]
    async fn a_traced_tree_pauses_too(s: Scenario) -> Result {
        let server = wrapped(&s).start().await?;
        server.pause().await?;
        server.write_stdin("ping\n").await?;
        assert!(states(&server).await?.iter().all(|state| *state == 't'));
        server.resume().await?;
        server.expect("ping").await?;
        Ok(())
    }
}
