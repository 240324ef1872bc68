//! What fails a test that forgot to look, how a test says that it is meant, and `skip`.

use harness::{ErrorKind, Ready, Result, Scenario, Signal, Verdict};

use crate::{BRIEF, assert_says, case, fails, gone, inner, passes, report, sh, up};

const DEAF: &str = "trap '' TERM; echo up; read x";
const PANIC: &str = r#"printf "thread 'a' panicked at src/a.rs:1:1:\nbad index\n" >&2"#;
const GRUMPY: &str = "trap 'exit 3' TERM; echo up; read x";
const DESERTER: &str = "sleep 100 & trap 'exit 0' TERM; echo up; wait";
const REFUSAL: &str = "echo no such user; exit 4";

/// A server that has listened on a port, and has then exited with 0.
async fn spent_server(s: &Scenario) -> Result<harness::Process> {
    let port = s.port()?;
    let script = r#""$0" serve "$1" & read x; kill $!; wait; exit 0"#;
    let server = sh(s, script).arg(harness::bin!("kv")).arg(port.to_string());
    let server = server.stop_signal(Signal::Kill).ready(Ready::port(port)).start().await?;
    server.write_stdin("quit\n").await?;
    gone(s, &server).await?;
    Ok(server)
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn overlooks(s: Scenario) -> Result {
    match case().as_str() {
        "error" => gone(&s, &sh(&s, "exit 1").start().await?).await?,
        "signal" => gone(&s, &sh(&s, "kill -KILL $$").start().await?).await?,
        "reload" => {
            let server = s.command("cat").start().await?;
            server.signal(Signal::Hup).await?;
        }
        "error-stop" => {
            let server = sh(&s, "exit 1").start().await?;
            gone(&s, &server).await?;
            assert_eq!(server.stop().await?.code(), Some(1));
        }
        "server" => drop(spent_server(&s).await?),
        "server-stop" => assert!(spent_server(&s).await?.stop().await?.status().success()),
        "server-restart" => drop(spent_server(&s).await?.restart(Signal::Kill).await?),
        "deaf" => drop(up(sh(&s, DEAF).grace(BRIEF)).await?),
        "deaf-stop" => drop(up(sh(&s, DEAF).grace(BRIEF)).await?.stop().await?.abandoned()),
        "grumpy" => drop(up(sh(&s, GRUMPY)).await?),
        "grumpy-restart" => {
            drop(up(sh(&s, GRUMPY).stop_signal(Signal::Kill)).await?.restart(Signal::Term).await?)
        }
        "deserter" => drop(up(sh(&s, DESERTER)).await?),
        "deserter-stop" => assert!(up(sh(&s, DESERTER)).await?.stop().await?.status().success()),
        "deserter-restart" => {
            let server = sh(&s, DESERTER).stop_signal(Signal::Kill);
            drop(up(server).await?.restart(Signal::Term).await?)
        }
        "deserter-signalled" | "deserter-told" => {
            let server =
                up(sh(&s, "sleep 100 & trap 'exit 0' TERM; echo up; read x; exit 0")).await?;
            match case().ends_with("told") {
                true => server.write_stdin("quit\n").await?,
                false => server.signal(Signal::Term).await?,
            }
            s.eventually("it has gone", || async { Ok(!e2e::is_alive(server.pid())) }).await?;
        }
        "deserter-unready" => {
            let prompt = sh(&s, "sleep 100 & read x").start().await?;
            prompt.write_stdin("quit\n").await?;
            s.eventually("it has gone", || async { Ok(!e2e::is_alive(prompt.pid())) }).await?;
        }
        "hang" => assert!(s.command("sleep").arg("100").timeout(BRIEF).run().await.is_err()),
        "hang-start" => assert!(up(s.command("cat").timeout(BRIEF)).await.is_err()),
        "missing-below" => assert!(!sh(&s, "no-such-tool").output().await?.status().success()),
        "missing-for-env" => assert!(s.command("env").arg("no-such-tool").run().await.is_err()),
        "thread" => drop(std::thread::spawn(|| panic!("aside")).join()),
        "task" => drop(tokio::spawn(async { panic!("aside") }).await),
        "printed" => println!("{}", s.always("never", || async { Ok(false) }).finish().await),
        "details" => {
            assert!(s.always("never", || async { Ok(false) }).finish().await.details().is_object())
        }
        "output" => drop(sh(&s, REFUSAL).output().await?),
        "streams" => assert_says(sh(&s, REFUSAL).output().await?.stdout(), "no such user"),
        "wait" => assert_says(sh(&s, REFUSAL).start().await?.wait().await?.stdout(), "no such"),
        "last-round" => {
            let said = || async { Ok(!sh(&s, REFUSAL).output().await?.stdout().is_empty()) };
            s.eventually("it answers", said).await?
        }
        "missing" => assert!(s.command("no-such-tool").run().await.is_err()),
        "missing-start" => drop(s.command("no-such-tool").start().await),
        "no-interpreter" => {
            assert!(s.command(s.write("tool", "#!/no/such/shell\n")?).run().await.is_err())
        }
        "no-folder" => assert!(s.command("false").current_dir("nowhere").run().await.is_err()),
        "programs-thread" => drop(up(sh(&s, &format!("{PANIC}; echo up; read x"))).await?),
        "programs-child" => drop(sh(&s, &format!("{PANIC}; exit 0")).run().await?),
        "cut" => {
            let output = sh(&s, "echo ERROR; echo fine").output_limit(5).run().await?;
            assert!(!output.stdout().contains("ERROR"));
        }
        "cut-process" => {
            let server = sh(&s, "echo ERROR; echo up; read x").output_limit(5);
            assert!(!up(server).await?.stdout().contains("ERROR"));
        }
        other => unreachable!("{other}"),
    }
    println!("the body reached its end");
    Ok(())
}

#[harness::e2e]
#[case("error", "`sh` exited with code 1", "`wait()`")]
#[case("signal", "`sh` was killed by SIGKILL", "`wait()`")]
#[case("reload", "`cat` was killed by SIGHUP", "`wait()`")]
#[case("error-stop", "`sh` exited with code 1", "`wait()`")]
#[case("server", "`sh` exited with code 0", "a server must run until it is stopped")]
#[case("server-stop", "`sh` exited with code 0", "`wait()`")]
#[case("server-restart", "`sh` exited with code 0", "`wait()`")]
#[case("deaf", "its grace after SIGTERM had run out", "`status()` from `stop()`")]
#[case("deaf-stop", "its grace after SIGTERM had run out", "`status()` from `stop()`")]
#[case("grumpy", "exited with code 3", "`status()` from `stop()`")]
#[case("grumpy-restart", "exited with code 3", "`status()`")]
#[case("deserter", "leaked    sleep 100", "`abandoned()`")]
#[case("deserter-stop", "leaked 1 process when it was stopped with SIGTERM", "`allow_leaks`")]
#[case("deserter-restart", "leaked 1 process when it was stopped", "`abandoned()`")]
#[case("deserter-told", "leaked 1 process when it exited", "`allow_leaks`")]
#[case("deserter-signalled", "leaked 1 process when it exited", "`allow_leaks`")]
#[case("deserter-unready", "leaked 1 process when it exited", "`allow_leaks`")]
#[case("hang", "did not exit within", "`kind()`")]
#[case("hang-start", "gave up waiting", "`kind()`")]
#[case("missing-below", "which says that a program could not be run", "`fails(code)`")]
#[case("missing-for-env", "no-such-tool", "`kind()`")]
#[case("thread", "a thread or task panicked: aside", "allow_panics")]
#[case("task", "a thread or task panicked: aside", "allow_panics")]
#[case("printed", "the invariant `never` was broken", "`verdict()`")]
#[case("details", "the invariant `never` was broken", "`verdict()`")]
#[case("output", "exited with code 4", "`fails(code)`")]
#[case("streams", "the test never checked that", "`status()` or `code()`")]
#[case("wait", "the test never checked that", "`status()` or `code()`")]
#[case("last-round", "the test never checked that", "`status()` or `code()`")]
#[case("missing", "there is no such program on PATH", "`kind()`")]
#[case("missing-start", "there is no such program on PATH", "`kind()`")]
#[case("no-interpreter", "interpreter", "`kind()`")]
#[case("no-folder", "its working directory", "`kind()`")]
#[case("programs-thread", "`sh` printed a panic, and did not exit with it", "`may_crash()`")]
#[case("programs-child", "`sh` printed a panic, and did not exit with it", "`may_crash()`")]
#[case("cut", "read only the last 5 bytes", "`truncated()`")]
#[case("cut-process", "read only the last 5 bytes", "`truncated()`")]
async fn a_careless_test_fails(
    s: Scenario,
    #[case] case: &str,
    #[case] cause: &str,
    #[case] cure: &str,
) -> Result {
    let printed = fails(inner(&s, "careless::overlooks", case)).await?;
    assert_says(&printed, "the body reached its end");
    let report = report(&printed);
    assert_says(&report, cause);
    assert_says(&report, cure);
    assert!(!report.contains("\nthen "), "{report}");
    Ok(())
}

#[harness::e2e]
async fn a_careful_test_passes(s: Scenario) -> Result {
    assert_eq!(sh(&s, "exit 1").start().await?.wait().await?.code(), Some(1));
    spent_server(&s).await?.wait().await?;
    assert_eq!(up(sh(&s, GRUMPY)).await?.stop().await?.code(), Some(3));
    let mut grumpy = up(sh(&s, GRUMPY).stop_signal(Signal::Kill)).await?;
    assert_eq!(grumpy.restart(Signal::Term).await?.code(), Some(3));
    assert_eq!(up(sh(&s, DESERTER)).await?.stop().await?.abandoned(), ["sleep 100"]);
    assert!(!sh(&s, REFUSAL).output().await?.status().success());
    assert_says(sh(&s, REFUSAL).output().await?, "status: exit 4");
    sh(&s, "no-such-tool").fails(127).await?;
    assert_eq!(sh(&s, "no-such-tool").output().await?.code(), Some(127));
    let missing = s.command("no-such-tool").run().await;
    assert_eq!(missing.unwrap_err().kind(), ErrorKind::NoSuchProgram);
    let report = s.always("never", || async { Ok(false) }).finish().await;
    assert_eq!(report.verdict(), Verdict::Violated);
    let panics = sh(&s, &format!("{PANIC}; exit 101")).may_crash();
    assert_eq!(panics.output().await?.code(), Some(101));
    let cut = sh(&s, "echo 123456").output_limit(5).run().await?;
    assert!(cut.stdout() == "3456\n" && cut.truncated());
    let chatty = up(sh(&s, "echo 123456; echo up; read x").output_limit(5)).await?;
    assert!(chatty.stdout().ends_with("up\n") && chatty.truncated());
    assert!(std::panic::catch_unwind(|| panic!("the test's own to catch")).is_err());
    Ok(())
}

#[harness::e2e]
async fn a_healthy_test_needs_no_ceremony(s: Scenario) -> Result {
    let prompt = up(sh(&s, "echo up; read name")).await?;
    prompt.write_stdin("Ada\n").await?;
    gone(&s, &prompt).await?;

    let client = sh(&s, "echo >> tries; [ $(wc -l < tries) -ge 3 ] && echo PONG");
    s.eventually("it answers", || async {
        Ok(client.clone().output().await?.stdout() == "PONG\n")
    })
    .await?;

    for _ in 0..20 {
        let tidy = sh(&s, "sleep 100 & kill -KILL $!").start().await?;
        assert_eq!(tidy.wait().await?.code(), Some(0));
    }

    // Its helper fails once the program has gone, but has had no signal.
    up(sh(&s, "mkfifo pipe; (read x < pipe; exit 3) & exec 3> pipe; echo up; read x"))
        .await?
        .stop()
        .await?;

    let mut server = up(sh(&s, DESERTER).stop_signal(Signal::Kill)).await?;
    server.restart(Signal::Kill).await?;
    let server = s.command("cat").start().await?;
    server.signal(Signal::Term).await?;
    gone(&s, &server).await
}

mod exact {
    use super::*;

    #[harness::e2e]
    #[ignore = "fails on purpose; another test runs it"]
    async fn has_a_server_with_a_helper(s: Scenario) -> Result {
        let port = s.port()?;
        let script = r#"sleep 100 & "$0" serve "$1" & read x; kill $!; wait $!; exit 0"#;
        let server = sh(&s, script).arg(harness::bin!("kv")).arg(port.to_string());
        let server = server.ready(Ready::port(port)).start().await?;
        server.write_stdin("a request\n").await?;
        Ok(s.eventually("it has gone", || async { Ok(!e2e::is_alive(server.pid())) }).await?)
    }

    #[harness::e2e]
    async fn a_servers_helper_is_not_taken_for_its_daemon(s: Scenario) -> Result {
        let printed = fails(inner(&s, "careless::exact::has_a_server_with_a_helper", "")).await?;
        assert_says(&printed, "a server must run until it is stopped");
        assert_says(&printed, "leaked    sleep 100");
        Ok(())
    }
}

#[harness::e2e]
async fn a_hangup_reaches_the_pager_that_a_program_waits_for(s: Scenario) -> Result {
    let script = "trap 'waited=1' HUP; sh -c 'echo up; exec cat'; exit 0";
    sh(&s, script).ready(Ready::line("up")).terminal().start().await?;
    Ok(())
}

#[harness::e2e]
async fn fails_wants_its_own_code(s: Scenario) -> Result {
    assert_eq!(sh(&s, REFUSAL).fails(4).await?.stdout(), "no such user\n");
    for script in ["exit 0", "exit 3", "kill -KILL $$"] {
        let error = sh(&s, script).fails(4).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Exited);
        assert_says(error, "and not with code 4");
    }
    Ok(())
}

#[harness::e2e(allow_leaks, allow_panics)]
async fn options_allow_leaks_and_panics(s: Scenario) -> Result {
    assert!(std::thread::spawn(|| panic!("aside")).join().is_err());
    assert_eq!(up(sh(&s, DESERTER)).await?.stop().await?.code(), Some(0));
    Ok(())
}

#[harness::e2e]
#[should_panic]
#[ignore = "fails on purpose; another test runs it"]
async fn unwraps_a_timeout(s: Scenario) {
    s.within(BRIEF).wait_for_json("never").await.unwrap();
}

#[harness::e2e]
async fn should_panic_needs_a_message(s: Scenario) -> Result {
    let printed = fails(inner(&s, "careless::unwraps_a_timeout", "")).await?;
    assert_says(printed, "`should_panic` needs `expected");
    Ok(())
}

#[harness::e2e]
#[should_panic(expected = "wanted")]
fn an_expected_panic_passes() {
    panic!("wanted");
}

#[harness::e2e(snapshot)]
#[ignore = "needs variables; another test runs it"]
async fn skips(s: Scenario) -> Result {
    s.stub("git")?.on(["status"]);
    s.defer(async {
        println!("cleaned up");
        Ok(())
    });
    if case() == "after a fault" {
        sh(&s, "git push || true").run().await?;
    }
    s.skip("no GPU");
}

#[harness::e2e]
async fn a_skip_follows_the_rules_of_requires(s: Scenario) -> Result {
    let refused = report(&fails(inner(&s, "careless::skips", "")).await?);
    assert_says(&refused, "this test cannot run here: no GPU");
    assert!(!refused.contains("then "), "{refused}");

    let allowed = |case| inner(&s, "careless::skips", case).env("HARNESS_SKIP_MISSING", "1");
    let printed = passes(allowed("").arg("--show-output")).await?;
    assert_says(&printed, "SKIPPED careless::skips: no GPU\n");
    assert_says(&printed, "cleaned up");
    assert_says(fails(allowed("after a fault")).await?, "unexpected call `git push`");
    Ok(())
}
