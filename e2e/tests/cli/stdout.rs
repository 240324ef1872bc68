//! A stdout that goes elsewhere, and `arg0`.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;

use e2e::{assert_says, failure_of, sh};
use harness::{ErrorKind, Ready, Result, Scenario, Signal, json};

#[harness::e2e]
async fn a_file_gets_stdout_and_each_view_says_so(s: Scenario) -> Result {
    s.write("out/file", "what was there before\n")?;
    let script = sh(&s, "test -f /dev/stdout && echo new; echo done >&2").record_output();

    let output = script.stdout_to("out/file").run().await?;

    assert_eq!(s.read("out/file")?, "new\n");
    insta::assert_snapshot!(output, @r"
    status: exit 0
    ----- stdout -----
    \ not captured: sent to [dir]/out/file
    ----- stderr -----
    done
    ");
    let recorded = json!([r"\ not captured: sent to [dir]/out/file"]);
    assert_eq!(s.finish().await?.stable()["commands"][0]["stdout"], recorded);
    Ok(())
}

#[harness::e2e]
async fn each_start_empties_the_file_which_can_be_a_log(s: Scenario) -> Result {
    let server = sh(&s, "echo up; exec cat").stdout_to("log").log_file("log").deny_output("ERROR");
    let mut server = server.ready(Ready::line("up")).start().await?;

    server.restart(Signal::Term).await?;

    assert_eq!(s.read("log")?, "up\n");
    Ok(())
}

#[cfg(target_os = "linux")]
#[harness::e2e]
async fn a_full_device_fails_each_write(s: Scenario) -> Result {
    let cat = s.command("cat").stdin("data").stdout_to("/dev/full").deny_output("panic");

    assert_says(cat.fails(1).await?.stderr(), "No space left on device");
    Ok(())
}

#[harness::e2e]
async fn an_unprivileged_command_is_given_its_file_and_no_device(s: Scenario) -> Result {
    let (echo, owner) = (sh(&s, "echo a; echo b >> out").unprivileged(), "/dev/null");
    let before = std::fs::metadata(owner)?.uid();

    echo.clone().stdout_to("out").run().await?;
    echo.stdout_to("/dev/null").run().await?;

    assert_eq!(s.read("out")?, "a\nb\nb\n");
    assert_eq!(std::fs::metadata(owner)?.uid(), before);
    Ok(())
}

#[harness::e2e]
async fn a_file_outside_the_test_is_left_alone(s: Scenario) -> Result {
    let outside = tempfile::tempdir_in("/tmp")?;
    let theirs = outside.path().join("theirs");
    std::fs::write(&theirs, "kept")?;
    std::os::unix::fs::symlink(&theirs, s.dir().join("link"))?;

    let error = s.command("echo").stdout_to(&theirs).run().await.unwrap_err();
    s.command("echo").stdout_to("link").run().await?;

    assert_eq!(error.kind(), ErrorKind::Refused);
    assert_says(&error, &format!("{}:", file!()));
    assert_eq!((std::fs::read_to_string(theirs)?, s.read("link")?), ("kept".into(), "\n".into()));
    Ok(())
}

#[harness::e2e]
async fn a_broken_pipe_raises_sigpipe_or_fails_the_write(s: Scenario) -> Result {
    let yes = s.command("yes").stdout_to_broken_pipe();
    let deaf = sh(&s, "trap '' PIPE; exec cat").stdin("data").stdout_to_broken_pipe();

    assert_eq!(yes.clone().output().await?.stderr(), "");
    assert_eq!(yes.clone().output().await?.status().signal(), Some(13));
    assert_says(yes.run().await.unwrap_err(), "stdout    not captured: sent to a broken pipe");
    assert_says(deaf.fails(1).await?.stderr(), "Broken pipe");
    Ok(())
}

#[harness::e2e]
async fn a_closed_stdout_is_no_descriptor(s: Scenario) -> Result {
    let probe = sh(&s, "true 3>&1");

    probe.clone().run().await?;
    assert!(!probe.stdout_closed().output().await?.status().success());
    Ok(())
}

#[harness::e2e]
async fn what_would_miss_output_is_refused(s: Scenario) -> Result {
    s.command("mkfifo").arg("fifo").run().await?;
    let cat = s.command("cat").stdout_to("/dev/null");
    let started = cat.clone().start().await?;

    for error in [
        cat.clone().deny_output("ERROR").run().await.unwrap_err(),
        cat.clone().merge_stderr().run().await.unwrap_err(),
        cat.clone().stdout_to("fifo").run().await.unwrap_err(),
        started.expect_no("ERROR", crate::BRIEF).await.unwrap_err(),
        s.defer_command(cat).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
    }
    Ok(())
}

#[harness::e2e]
async fn a_wait_says_where_stdout_went(s: Scenario) -> Result {
    let echo = s.command("echo").arg("up").stdout_to("/dev/null");

    let unready = echo.clone().ready(Ready::line("up")).start().await.unwrap_err();
    let unexpected = echo.start().await?.expect("up").await.unwrap_err();

    assert_says(unready, "stdout    not captured: sent to /dev/null");
    assert_says(unexpected, "stdout    not captured: sent to /dev/null");
    Ok(())
}

#[harness::e2e]
async fn a_terminal_stays_stdin_and_stderr(s: Scenario) -> Result {
    let script =
        r#"test -t 0 -a -t 2 -a ! -t 1 && printf 'Name: ' >/dev/tty; read it; echo "$it!""#;
    let asker = sh(&s, script).stdout_to("out").terminal().start().await?;

    asker.expect("Name: ").await?;
    asker.send_text("Ada\n").await?;

    insta::assert_snapshot!(asker.wait().await?, @r"
    status: exit 0
    ----- stdout -----
    \ not captured: sent to [dir]/out
    ----- screen -----
    Name: Ada
    ");
    assert_eq!(s.read("out")?, "Ada!\n");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn reads_output(s: Scenario) -> Result {
    assert_eq!(s.command("echo").stdout_to("/dev/null").run().await?.stdout(), "");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn reads_process(s: Scenario) -> Result {
    assert_eq!(s.command("sleep").arg("600").stdout_closed().start().await?.stdout(), "");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn panics_on_epipe(s: Scenario) -> Result {
    let panic = "thread 'main' panicked at stdio.rs:1:1:";
    let script = sh(&s, r#"trap '' PIPE; echo data || { echo "$1" >&2; exit 101; }"#).arg(panic);
    assert!(!script.stdout_to_broken_pipe().output().await?.status().success());
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn dies_unawaited(s: Scenario) -> Result {
    s.command("yes").stdout_to_broken_pipe().start().await?.settle().await?;
    Ok(())
}

#[harness::e2e]
#[case::output("reads_output", "stdout was not captured: sent to /dev/null")]
#[case::process("reads_process", "the stdout of `sleep` was not captured: closed")]
#[case::panic("panics_on_epipe", "that is a crash")]
#[case::unawaited("dies_unawaited", "the test did not ask it to end")]
async fn nothing_passes_for_want_of_stdout(
    s: Scenario,
    #[case] test: &str,
    #[case] reason: &str,
) -> Result {
    assert_says(failure_of(&s, &format!("stdout::{test}")).await?, reason);
    Ok(())
}

#[harness::e2e]
async fn arg0_reaches_the_program_however_it_starts(s: Scenario) -> Result {
    let named = |script| s.command("sh").arg0("alias").args(["-c", script]);
    let mut server = named("echo $0; exec cat").ready(Ready::line("alias")).start().await?;

    server.restart(Signal::Term).await?;
    named("test $0 = alias").unprivileged().run().await?;
    named("echo $0").terminal().start().await?.expect("alias").await?;
    s.defer_command(named("test $0 = alias"))?;

    assert_says(named("false").run().await.unwrap_err(), "sh -c false (called as alias)");
    assert_eq!(s.finish().await?.stable()["commands"][0]["arg0"], "alias");
    Ok(())
}

#[harness::e2e]
async fn arg0_is_refused_for_a_script(s: Scenario) -> Result {
    sh(&s, r"printf '#!/bin/sh\necho ${0##*/}' > tool; chmod +x tool").run().await?;
    s.symlink("tool", "alias")?;

    let error = s.command("./tool").arg0("alias").run().await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Refused);
    assert_says(error, "tool, a `#!` script");
    assert_eq!(s.command("./alias").run().await?.stdout(), "alias\n");
    Ok(())
}

#[harness::e2e]
async fn an_observer_sees_writes_to_the_file_and_a_crash_test_refuses(s: Scenario) -> Result {
    if e2e::is_portable() {
        return Ok(());
    }
    let (effects, echo) = (s.effects(), sh(&s, "echo $0").stdout_to("data/out"));
    let named = s.command("sh").arg0("alias").args(["-c", "echo $0"]).stdout_to("data/out");

    named.observed_by(&effects).run().await?;
    assert_eq!(s.read("data/out")?, "alias\n");
    effects.deny_writes("data/out");
    echo.clone().observed_by(&effects).output().await?.status();
    let crashes = s.crash_test("data", echo).check(async |_| Ok(())).await;

    assert_eq!(effects.finish().await.reasons(), ["forbidden-write"]);
    assert_eq!(crashes.reasons(), ["run-failed"]);
    assert_says(crashes, "a crash test needs its stdout");
    Ok(())
}
