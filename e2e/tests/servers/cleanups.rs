//! Cleanups that run after the processes have stopped, and those that the warden runs.

use e2e::{assert_says, sh};
use harness::{Blocking, ErrorKind, Ready, Result, Scenario, Signal};

use crate::{BRIEF, case, fails, outside, told};

#[harness::e2e]
async fn cleanups_run_before_and_after_the_stop_newest_first(s: Scenario) -> Result {
    let script = "trap 'echo stopped >> order; exit 0' TERM; echo up; read _";
    sh(&s, script).ready(Ready::line("up")).start().await?;
    let note = |word| {
        let append = sh(&s, "echo $1 >> order").arg(word);
        async { Ok(append.run().await.map(drop)?) }
    };
    s.defer_after_stop(note("last"));
    s.defer(note("before"));
    s.defer_after_stop(note("after"));

    s.finish().await?;

    assert_eq!(s.read("order")?, "before\nstopped\nafter\nlast\n");
    Ok(())
}

#[harness::e2e(timeout = "20s")]
#[ignore = "fails on purpose; another test runs it"]
fn ends_somehow(s: Scenario) -> Result {
    let append = |script| sh(&s, script).arg(outside("order"));
    s.write("id", "container\n")?;
    s.defer_command(append(r#"cat id >> "$1""#))?;
    s.defer_command(append(r#"echo newest >> "$1""#))?;
    match case().as_str() {
        "passes" => {}
        "crashes" => std::process::abort(),
        "fails" => s.defer_command(sh(&s, "echo no such container; exit 3"))?,
        "stalls" => s.defer_command(sh(&s, "sleep 600 & sleep 600").timeout(BRIEF))?,
        "leaves a lock" => s.defer_after_stop(async { Err("the lock is still there".into()) }),
        _ => {
            std::fs::write(outside("hanging"), "")?;
            loop {
                std::thread::park();
            }
        }
    }
    Ok(())
}

#[harness::e2e]
#[case("passes", " 1 passed")]
#[case("crashes", "SIGABRT")]
#[case("hangs", "timed out after")]
#[case("fails", "a deferred command: exited with code 3")]
#[case("fails", "output    no such container")]
#[case("stalls", "a deferred command: did not end within")]
#[case("leaves a lock", "the lock is still there")]
async fn deferred_commands_run_however_the_test_ends(
    s: Scenario,
    #[case] case: &str,
    #[case] says: &str,
) -> Result {
    let runner = told(&s, e2e::inner(&s, "cleanups::ends_somehow"), case);
    let output = runner.envs(crate::hurried(case == "hangs")).output().await?;

    assert_eq!(output.status().success(), case == "passes");
    assert_says(output.stdout(), says);
    assert_eq!(s.read("order")?, "newest\ncontainer\n");
    Ok(())
}

#[harness::e2e]
async fn deferred_commands_run_when_the_runner_is_killed(s: Scenario) -> Result {
    let runner = told(&s, e2e::inner(&s, "cleanups::ends_somehow"), "hangs");
    let runner = runner.ready(Ready::file("hanging")).start().await?;

    runner.signal(Signal::Kill).await?;
    runner.wait().await?;

    assert_eq!(s.read("order")?, "newest\ncontainer\n");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn defers_too_late(s: Scenario) -> Result {
    s.finish().blocking()?;
    s.defer_after_stop(async { Ok(()) });
    Ok(())
}

#[harness::e2e]
async fn a_cleanup_that_could_not_work_is_refused(s: Scenario) -> Result {
    s.stub("docker")?;
    let kind = |command| s.defer_command(command).unwrap_err().kind();

    assert_eq!(kind(s.command("docker")), ErrorKind::Refused);
    assert_eq!(kind(s.command("cat").stdin("text")), ErrorKind::Refused);
    assert_eq!(kind(s.command("true").deny_output("error")), ErrorKind::Refused);
    assert_eq!(kind(s.command("no-such-tool")), ErrorKind::NoSuchProgram);
    assert_says(fails(&s, "cleanups::defers_too_late", "").await?, "the scenario has finished");
    Ok(())
}
