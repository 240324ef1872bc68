//! Views of owned processes: listing, selecting and waiting.

mod claims;
mod exact;
mod faults;
mod reuse;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use harness::{
    Command, ErrorKind, OwnedProcess, Process, ProcessState, Ready, Result, Scenario, Select,
    Signal, Verdict,
};

fn family(s: &Scenario) -> Command {
    s.command(harness::bin!("family"))
}

async fn resting(command: Command) -> Result<Process> {
    Ok(command.ready(Ready::line("resting")).start().await?)
}

/// A shell that runs `script`, with the path of `family` as `$0`.
fn shell(s: &Scenario, script: &str) -> Command {
    s.command("sh").args(["-c", script]).arg(harness::bin!("family"))
}

/// A copy of `family`, written by another process so that no descriptor of ours makes it busy.
async fn copy(s: &Scenario, name: &str) -> Result<PathBuf> {
    s.command("cp").arg(harness::bin!("family")).arg(name).run().await?;
    Ok(s.dir().join(name))
}

fn pids(all: &[OwnedProcess]) -> Vec<u32> {
    all.iter().map(OwnedProcess::pid).collect()
}

#[harness::e2e]
async fn a_view_holds_its_own_tree_and_none_of_the_harness(s: Scenario) -> Result {
    assert_eq!(s.processes().live().await?, []);
    let first = resting(family(&s).args(["rest", "first"])).await?;
    let second = resting(family(&s).args(["rest", "second"])).await?;

    assert_eq!(pids(&first.processes().live().await?), [first.pid()]);
    assert_eq!(pids(&second.processes().live().await?), [second.pid()]);
    assert_eq!(pids(&s.processes().journal().await?), [first.pid(), second.pid()]);
    let error = first.processes().find(Select::arg("second")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoSuchProcess);
    Ok(())
}

#[harness::e2e]
async fn the_test_s_own_children_are_in_its_view(s: Scenario) -> Result {
    let mut child = std::process::Command::new(harness::bin!("family")).arg("rest").spawn()?;

    let found = s.processes().wait_for(Select::args(["rest"])).await?;
    found.signal(Signal::Kill).await?;

    assert_eq!((found.pid(), found.state()), (child.id(), ProcessState::Zombie));
    child.wait()?;
    assert_eq!(found.state(), ProcessState::Gone);
    Ok(())
}

#[harness::e2e(allow_leaks)]
async fn the_tree_shows_each_process_under_its_parent(s: Scenario) -> Result {
    let app = resting(family(&s).args(["wrap", "wrap", "rest", "two words"])).await?;
    let view = app.processes();
    view.find(Select::args(["rest", "two words"])).await?.signal(Signal::Stop).await?;

    let tree = view.tree().await?;

    let live = view.live().await?;
    let expected = format!(
        "{} wrap wrap rest 'two words'\n  {} wrap rest 'two words'\n    {} rest 'two words' stopped",
        live[0].pid(),
        live[1].pid(),
        live[2].pid()
    );
    let line = |line: &str| {
        let (start, (command, end)) =
            (line.len() - line.trim_start().len(), line.rsplit_once(" (pid ")?);
        let (words, (pid, state)) = (command.rsplit_once("family")?.1, end.split_once(')')?);
        Some(format!("{}{pid}{}{state}", &line[..start], words.trim_start_matches('\'')))
    };
    assert_eq!(tree.lines().filter_map(line).collect::<Vec<_>>().join("\n"), expected, "{tree}");
    assert_eq!(live[2].parent_pid(), Some(live[1].pid()));
    assert_eq!(live[0].parent_pid(), None);
    Ok(())
}

#[harness::e2e(allow_leaks)]
async fn the_journal_only_grows_and_a_view_stays_with_its_start(s: Scenario) -> Result {
    let mut app = resting(family(&s).args(["wrap", "rest"])).await?;
    let old = app.processes();
    let before = s.processes().journal().await?;

    app.restart(Signal::Kill).await?;

    let after = s.processes().journal().await?;
    assert_eq!((before.len(), after.len()), (2, 4));
    assert_eq!(after[..2], before);
    assert_eq!(after[1].args(), ["rest"]);
    assert_eq!((old.journal().await?, old.live().await?), (before, vec![]));
    assert_eq!(app.processes().live().await?, after[2..]);
    Ok(())
}

#[harness::e2e(allow_leaks)]
async fn a_daemon_is_found_by_each_kind_of_selector(s: Scenario) -> Result {
    let agent = copy(&s, "agent").await?;
    let app = resting(shell(&s, r#""$0" wrap exit 0; ./agent daemon rest --now; read _"#)).await?;
    let view = app.processes();

    let found = view.wait_for("agent").await?;

    assert_eq!(found.executable(), Some(&*agent.canonicalize()?));
    assert_eq!(view.find(Select::executable("./agent")).await?, found);
    assert_eq!(view.find(Select::args(["rest", "--now"])).await?, found);
    assert_eq!(view.find(Select::name("agent").and(Select::arg("--now"))).await?, found);
    let misses = [
        Select::name("agen"),
        Select::arg("--no"),
        Select::args(["rest"]),
        Select::executable(harness::bin!("family")),
        Select::name("agent").and(Select::arg("--later")),
    ];
    for miss in misses {
        assert_eq!(view.find_all(miss).await?, []);
    }
    Ok(())
}

#[harness::e2e]
async fn long_names_that_share_15_bytes_stay_apart(s: Scenario) -> Result {
    // The kernel's cut falls in the middle of the `é`.
    let names =
        ["a-long-program-é-one", "a-long-program-é-two", "fourteen-bytesé", "a-long-program-"];
    let mut started = Vec::new();
    for name in names {
        started.push(resting(s.command(copy(&s, name).await?).arg("rest")).await?.pid());
    }

    for (name, pid) in names.into_iter().zip(started) {
        let found = s.processes().find(name).await?;
        assert_eq!((found.pid(), found.name()), (pid, OsStr::new(name)));
    }
    Ok(())
}

#[harness::e2e]
async fn empty_and_non_utf8_arguments_are_exact(s: Scenario) -> Result {
    let word = OsStr::from_bytes;
    let lists = [
        vec![word(b"rest")],
        vec![word(b"rest"), word(b"")],
        vec![word(b"rest"), word(b""), word(b"")],
        vec![word(b"rest"), word(b""), word(b"\xff")],
        vec![word(b"rest"), word(b""), word(b"\xfe")],
    ];
    let mut started = Vec::new();
    for list in &lists {
        started.push(resting(family(&s).args(list)).await?.pid());
    }

    for (list, pid) in lists.iter().zip(started) {
        let found = s.processes().find(Select::args(list)).await?;
        assert_eq!(found.pid(), pid);
        assert_eq!(found.args(), list);
    }
    Ok(())
}

#[harness::e2e]
async fn no_match_and_two_matches_differ_and_list_the_candidates(s: Scenario) -> Result {
    let one = resting(family(&s).args(["rest", "one"])).await?;
    let two = resting(family(&s).args(["rest", "two"])).await?;

    let none = s.processes().find("agent").await.unwrap_err();
    let both = s.processes().find("family").await.unwrap_err();
    let waited = s.processes().wait_for("family").await.unwrap_err();

    assert_eq!(none.kind(), ErrorKind::NoSuchProcess);
    assert_eq!([both.kind(), waited.kind()], [ErrorKind::Ambiguous; 2]);
    for error in [none.to_string(), both.to_string()] {
        assert!(error.starts_with("e2e/tests/processes/main.rs:"), "{error}");
        assert!(error.contains(&format!("rest one (pid {})", one.pid())), "{error}");
        assert!(error.contains(&format!("rest two (pid {})", two.pid())), "{error}");
    }
    Ok(())
}

#[harness::e2e]
async fn a_selector_that_could_never_match_is_refused(s: Scenario) -> Result {
    let script = s.write("deploy", "#!/bin/sh\n")?;

    for select in
        [Select::executable(script), Select::executable("./absent"), "bin/sh".into(), "".into()]
    {
        let error = s.processes().find_all(select.clone()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert_eq!(s.processes().never_ran(select).await.reasons(), ["invalid-selector"]);
    }
    Ok(())
}

#[harness::e2e]
async fn waits_end_when_a_process_appears_and_when_its_family_is_gone(s: Scenario) -> Result {
    let app = shell(&s, r#"read _; "$0" wrap rest; read _"#).start().await?;
    let wrapper = tokio::spawn(app.processes().wait_for(Select::args(["wrap", "rest"])));
    app.write_stdin("go\n").await?;
    let wrapper = wrapper.await??;
    let child = wrapper.processes().wait_for(Select::args(["rest"])).await?;
    let gone = tokio::spawn(wrapper.processes().wait_gone());

    wrapper.signal(Signal::Kill).await?;
    assert_eq!(wrapper.processes().live().await?, std::slice::from_ref(&child));
    assert!(!gone.is_finished());
    child.signal(Signal::Term).await?;

    gone.await??;
    assert!(!child.state().is_alive() && app.is_running());
    Ok(())
}

#[harness::e2e]
async fn waits_that_cannot_end_say_what_is_alive(s: Scenario) -> Result {
    let app = resting(family(&s).arg("rest")).await?;
    let view = s.within(Duration::from_millis(50)).processes();

    let errors = [
        view.wait_for("agent").await.unwrap_err(),
        view.wait_gone().await.unwrap_err(),
        view.find("family").await?.wait_for_exit().await.unwrap_err(),
    ];

    for error in errors {
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert!(error.to_string().contains(&format!("rest (pid {})", app.pid())), "{error}");
    }
    app.stop().await?;
    let error = app.processes().wait_for("agent").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoSuchProcess);
    Ok(())
}

#[harness::e2e]
async fn hundreds_of_selected_processes_hold_few_descriptors(s: Scenario) -> Result {
    let _app = resting(family(&s).arg("rest")).await?;
    let open = || std::fs::read_dir("/dev/fd").map(Iterator::count);
    let (before, mut held) = (open()?, Vec::new());

    for _ in 0..if e2e::is_portable() { 50 } else { 300 } {
        held.push(s.processes().find("family").await?);
    }

    assert!(open()? <= before + 40);
    held.pop().ok_or("nothing was found")?.signal(Signal::Kill).await?;
    held[0].wait_for_exit().await?;
    Ok(())
}

#[harness::e2e]
async fn retirement_is_violated_by_a_daemon_and_held_only_by_the_exact_back_end(
    s: Scenario,
) -> Result {
    let app = resting(family(&s).args(["daemon", "rest"])).await?;

    for view in [app.processes(), s.processes()] {
        let report = view.all_retired().await;
        assert_eq!((report.verdict(), report.reasons()), (Verdict::Violated, vec!["still-alive"]));
    }
    app.processes().wait_for(Select::args(["rest"])).await?.signal(Signal::Kill).await?;

    for view in [app.processes(), s.processes()] {
        view.wait_gone().await?;
        let report = view.all_retired().await;
        let expected = match e2e::is_portable() {
            true => (Verdict::Unproven, vec!["sampled"]),
            false => (Verdict::Held, vec![]),
        };
        assert_eq!((report.verdict(), report.reasons()), expected, "{report}");
    }
    Ok(())
}

#[harness::e2e]
async fn without_trace_never_ran_is_never_held(s: Scenario) -> Result {
    let _app = resting(family(&s).arg("rest")).await?;

    let (absent, seen) =
        (s.processes().never_ran("rm").await, s.processes().never_ran("family").await);

    assert_eq!((absent.verdict(), absent.reasons()), (Verdict::Unproven, vec!["not-traced"]));
    assert_eq!((seen.verdict(), seen.reasons()), (Verdict::Violated, vec!["ran"]));
    Ok(())
}

mod trials {
    use super::*;

    #[harness::e2e(timeout = "300s")]
    async fn a_program_is_in_view_as_soon_as_it_has_started_and_a_warden_never_is(
        s: Scenario,
    ) -> Result {
        let (all, mut started) = (s.processes(), Vec::new());
        let watched = all.clone();
        s.always("no warden is listed", move || {
            let live = watched.live();
            async { Ok(live.await?.iter().all(|process| process.name() != "harness-warden")) }
        });

        for _ in 0..300 {
            let cat = s.command("cat").arg("-u").start().await?;
            assert_eq!(pids(&all.find_all(Select::args(["-u"])).await?), [cat.pid()]);
            started.push(cat.pid());
            cat.stop().await?;
        }

        assert_eq!(pids(&all.journal().await?), started);
        Ok(())
    }

    #[harness::e2e(allow_leaks)]
    async fn two_thousand_processes_are_listed_without_a_descriptor_each(s: Scenario) -> Result {
        let app = resting(family(&s).args(["crowd", "2000"])).await?;

        let live = app.processes().live().await?;

        assert_eq!(live.len(), 2001);
        assert!(std::fs::read_dir("/dev/fd")?.count() < 100);
        let gone = app.processes().wait_gone();
        app.stop().await?;
        gone.await?;
        assert!(live.iter().all(|process| !process.state().is_alive()));
        Ok(())
    }
}
