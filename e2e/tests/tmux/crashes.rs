//! Crashes in the sessions that a program makes.

use e2e::{assert_says, sh};
use harness::{Result, Scenario};

/// It ends as its argument says, once the test has made the file `go`.
const AGENT: &str =
    "#!/bin/sh\necho $$ > pid; echo up; until [ -e go ]; do sleep 0.01; done; eval \"$1\"\n";

async fn run_agent(s: &Scenario) -> Result {
    let (end, with) = (std::env::var("END")?, std::env::var("WITH")?);
    let tmux = if with.contains("may_crash") { s.tmux().may_crash() } else { s.tmux() };
    s.write("agent", AGENT)?;
    sh(s, r#"chmod +x agent; tmux new-session -d -s app ./agent "$1""#).arg(&end).run().await?;
    s.eventually("it has a pid", || async {
        Ok(std::fs::read_to_string(s.dir().join("pid")).is_ok_and(|it| it.ends_with('\n')))
    })
    .await?;
    let pid = s.read("pid")?.trim().parse()?;
    let session = if with.contains("handle") { Some(tmux.session("app").await?) } else { None };

    s.write("go", "")?;

    match session.filter(|_| with.contains("wait")) {
        Some(session) => assert_eq!(session.wait_for_exit().await?, 139),
        None => s.eventually("it is gone", || async { Ok(!e2e::is_alive(pid)) }).await?,
    }
    Ok(())
}

#[harness::e2e(requires = "tmux")]
#[ignore = "needs variables; another test runs it"]
async fn ends(s: Scenario) -> Result {
    run_agent(&s).await
}

fn runner(s: &Scenario, test: &str, end: &str, with: &str) -> harness::Command {
    e2e::inner(s, test).env("END", end).env("WITH", with)
}

const SEGV: &str = "kill -SEGV $$";

#[harness::e2e(requires = "tmux")]
#[case::held("handle")]
#[case::waited_for("handle wait")]
async fn a_crash_that_a_handle_sees_fails_the_test(s: Scenario, #[case] with: &str) -> Result {
    let output = runner(&s, "crashes::ends", SEGV, with).fails(101).await?;

    for part in ["the command of the tmux session `app`", "SIGSEGV", "goes on `s.tmux()`"] {
        assert_says(output.stdout(), part);
    }
    Ok(())
}

#[harness::e2e(requires = "tmux")]
#[case::declared(SEGV, "may_crash")]
#[case::declared_and_waited_for(SEGV, "may_crash handle wait")]
#[case::an_error("exit 3", "")]
#[case::an_error_with_a_handle("exit 3", "handle")]
#[case::another_signal("kill $$", "")]
async fn other_endings_are_for_the_program_to_judge(
    s: Scenario,
    #[case] end: &str,
    #[case] with: &str,
) -> Result {
    assert_says(runner(&s, "crashes::ends", end, with).run().await?.stdout(), " 1 passed;");
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn the_tests_own_command_may_crash_at_once(s: Scenario) -> Result {
    let session = s.tmux().new_session("own", sh(&s, SEGV).may_crash()).as_pane_pid();
    assert_eq!(session.start().await?.wait_for_exit().await?, 139);
    Ok(())
}

#[cfg(target_os = "linux")]
mod exact {
    use super::*;

    #[harness::e2e(requires = "tmux")]
    #[case::by_a_signal(SEGV)]
    #[case::as_a_shell_passes_it_on("sh -c 'kill -SEGV $$'; exit $?")]
    async fn a_crash_fails_a_test_that_never_looked(s: Scenario, #[case] end: &str) -> Result {
        let output = runner(&s, "crashes::ends", end, "").fails(101).await?;

        for part in ["`agent` (pid ", "which tmux ran", "SIGSEGV", "goes on `s.tmux()`"] {
            assert_says(output.stdout(), part);
        }
        assert!(!output.stdout().contains("a process under `tmux`"), "{output}");
        Ok(())
    }

    #[harness::e2e(requires = "tmux")]
    async fn a_pane_is_not_traced_for_that(s: Scenario) -> Result {
        s.tmux();
        let script = "tmux new-session -d 'grep TracerPid /proc/$$/status > a; mv a status'";
        sh(&s, script).run().await?;

        s.wait_for_file("status").await?;
        assert_eq!(s.read("status")?, "TracerPid:\t0\n");
        Ok(())
    }

    #[harness::e2e(requires = "tmux", trace)]
    #[ignore = "needs variables; another test runs it"]
    async fn ends_under_trace(s: Scenario) -> Result {
        run_agent(&s).await
    }

    #[harness::e2e(requires = "tmux")]
    async fn the_verdicts_are_the_same_under_trace(s: Scenario) -> Result {
        let runner = |with| runner(&s, "crashes::exact::ends_under_trace", SEGV, with);

        assert_says(runner("").fails(101).await?.stdout(), "SIGSEGV");
        assert_says(runner("may_crash").run().await?.stdout(), " 1 passed;");
        Ok(())
    }
}
