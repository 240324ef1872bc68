//! What `strict` adds, and `skip`.

use harness::{Result, Scenario, Signal};

use crate::{BRIEF, assert_says, case, fails, gone, inner, passes, report, sh, up};

const DEAF: &str = "trap '' TERM; echo up; read x";
const PANIC: &str = r#"printf "thread 'a' panicked at src/a.rs:1:1:\nbad index\n" >&2"#;
const GRUMPY: &str = "trap 'exit 3' TERM; echo up; read x";

async fn be_careless(s: Scenario) -> Result {
    match case().as_str() {
        "exit" => gone(&s, &sh(&s, "exit 0").start().await?).await?,
        "deaf" => drop(up(sh(&s, DEAF).grace(BRIEF)).await?),
        "deaf-stop" => drop(up(sh(&s, DEAF).grace(BRIEF)).await?.stop().await?.stdout()),
        "grumpy" => drop(up(sh(&s, GRUMPY)).await?),
        "grumpy-restart" => {
            drop(up(sh(&s, GRUMPY).stop_signal(Signal::Kill)).await?.restart(Signal::Term).await?)
        }
        "thread" => drop(std::thread::spawn(|| panic!("aside")).join()),
        "task" => drop(tokio::spawn(async { panic!("aside") }).await),
        "printed" => println!("{}", s.always("never", || async { Ok(false) }).finish().await),
        "output" => drop(sh(&s, "exit 4").output().await?),
        "programs-thread" => drop(up(sh(&s, &format!("{PANIC}; echo up; read x"))).await?),
        "panic-for-a-refusal" => {
            assert!(!sh(&s, &format!("{PANIC}; exit 101")).output().await?.status().success());
        }
        "panic-on-stdout" => {
            let script = format!("exec 2>&1; {PANIC}; exit 101");
            assert!(!sh(&s, &script).output().await?.status().success());
        }
        "wait" => drop(sh(&s, "exit 4").start().await?.wait().await?),
        "cut" => assert!(
            !sh(&s, "echo ERROR; echo fine")
                .output_limit(5)
                .run()
                .await?
                .stdout()
                .contains("ERROR")
        ),
        "cut-process" => {
            let server = sh(&s, "echo ERROR; echo up; read x").output_limit(5);
            assert!(!up(server).await?.stdout().contains("ERROR"));
        }
        other => unreachable!("{other}"),
    }
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn careless(s: Scenario) -> Result {
    be_careless(s).await
}

#[harness::e2e(strict)]
#[ignore = "fails on purpose; another test runs it"]
async fn careless_and_strict(s: Scenario) -> Result {
    be_careless(s).await
}

#[harness::e2e(strict)]
#[case("exit", "`sh` exited with code 0")]
#[case("deaf", "its grace after SIGTERM had run out")]
#[case("deaf-stop", "its grace after SIGTERM had run out")]
#[case("grumpy", "exited with code 3")]
#[case("grumpy-restart", "exited with code 3")]
#[case("thread", "a thread or task panicked: aside")]
#[case("task", "a thread or task panicked: aside")]
#[case("programs-thread", "`sh` printed a panic, and did not exit with it")]
#[case("panic-for-a-refusal", "which is a crash")]
#[case("panic-on-stdout", "which is a crash")]
#[case("printed", "the invariant `never` was broken")]
#[case("output", "never looked at its output")]
#[case("wait", "never looked at its output")]
#[case("cut", "read only the last 5 bytes")]
#[case("cut-process", "read only the last 5 bytes")]
async fn only_strict_fails(s: Scenario, #[case] case: &str, #[case] says: &str) -> Result {
    let lenient = inner(&s, "strict::careless", case);
    passes(lenient.clone()).await?;
    assert_says(fails(lenient.env("HARNESS_STRICT", "1")).await?, says);
    assert_says(fails(inner(&s, "strict::careless_and_strict", case)).await?, says);
    Ok(())
}

#[harness::e2e(strict)]
async fn a_careful_test_passes_under_strict(s: Scenario) -> Result {
    sh(&s, "exit 0").start().await?.wait().await?;
    assert_eq!(up(sh(&s, GRUMPY)).await?.stop().await?.status().code(), Some(3));
    assert!(!sh(&s, "exit 4").output().await?.status().success());
    let panics = sh(&s, &format!("{PANIC}; exit 101")).may_crash();
    assert_eq!(panics.output().await?.status().code(), Some(101));
    let cut = sh(&s, "echo 123456").output_limit(5).run().await?;
    assert!(cut.stdout() == "3456\n" && cut.truncated());
    let chatty = up(sh(&s, "echo 123456; echo up; read x").output_limit(5)).await?;
    assert!(chatty.stdout().ends_with("up\n") && chatty.truncated());
    assert!(std::panic::catch_unwind(|| panic!("the test's own to catch")).is_err());

    let filter = s.command("cat").start().await?;
    filter.close_stdin();
    gone(&s, &filter).await?;
    let mut server = s.command("cat").start().await?;
    server.restart(Signal::Kill).await?;
    server.signal(Signal::Term).await?;
    gone(&s, &server).await
}

#[harness::e2e]
#[should_panic]
#[ignore = "needs variables; another test runs it"]
async fn unwraps_a_timeout(s: Scenario) {
    s.within(BRIEF).wait_for_json("never").await.unwrap();
}

#[harness::e2e(strict)]
async fn under_strict_should_panic_needs_a_message(s: Scenario) -> Result {
    let runner = inner(&s, "strict::unwraps_a_timeout", "");
    passes(runner.clone()).await?;
    assert_says(fails(runner.env("HARNESS_STRICT", "1")).await?, "`should_panic` needs `expected");
    Ok(())
}

#[harness::e2e(strict)]
#[should_panic(expected = "wanted")]
fn under_strict_an_expected_panic_passes() {
    panic!("wanted");
}

#[harness::e2e(strict, snapshot)]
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

#[harness::e2e(strict)]
async fn a_skip_follows_the_rules_of_requires(s: Scenario) -> Result {
    let refused = report(&fails(inner(&s, "strict::skips", "")).await?);
    assert_says(&refused, "this test cannot run here: no GPU");
    assert!(!refused.contains("then "), "{refused}");

    let allowed = |case| inner(&s, "strict::skips", case).env("HARNESS_SKIP_MISSING", "1");
    let printed = passes(allowed("").arg("--show-output")).await?;
    assert_says(&printed, "SKIPPED strict::skips: no GPU\n");
    assert_says(&printed, "cleaned up");
    assert_says(fails(allowed("after a fault")).await?, "unexpected call `git push`");
    Ok(())
}
