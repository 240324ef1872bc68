//! What a failing test says, and what libtest's options do, seen from outside.

use std::time::Duration;

use harness::{Blocking, Ready, Result, Scenario, Signal};

/// Tests that fail, or that need a particular runner.
mod inner {
    use super::*;

    #[harness::e2e]
    #[ignore = "fails on purpose; another test runs it"]
    async fn restart_fails(s: Scenario) -> Result {
        let port = s.port()?;
        let api = s.command(harness::bin!("kv")).name("api").args(["serve", &port.to_string()]);
        let mut api = api.ready(Ready::port(port)).start().await?;
        s.write("data.db", "torn")?;
        api.restart(Signal::Kill).await?;
        Ok(())
    }

    #[harness::e2e(timeout = "5s")]
    #[ignore = "fails on purpose; another test runs it"]
    async fn times_out(s: Scenario) -> Result {
        s.command("cat").start().await?.wait_for_line("never").await?;
        Ok(())
    }

    #[harness::e2e(timeout = "5s")]
    #[ignore = "fails on purpose; another test runs it"]
    fn stops_itself() -> Result {
        Ok(nix::sys::signal::raise(nix::sys::signal::SIGSTOP)?)
    }

    #[harness::e2e]
    #[ignore = "fails on purpose; another test runs it"]
    async fn assertion_then_cleanups(s: Scenario) -> Result {
        s.command("cat").start().await?;
        s.defer(async { Err("the oldest ran too".into()) });
        s.within(Duration::from_millis(50)).defer(std::future::pending());
        s.defer(async { panic!("the newest panicked") });
        assert_eq!(s.dir().read_dir()?.count(), 1, "the first cause");
        Ok(())
    }

    #[harness::e2e(allow_panics)]
    #[ignore = "fails on purpose; another test runs it"]
    async fn error_after_other_panics() -> Result {
        let thread =
            std::thread::Builder::new().name("helper".into()).spawn(|| panic!("in a thread"))?;
        let _ = (thread.join(), tokio::spawn(async { panic!("in a task") }).await);
        Err(anyhow::anyhow!("the root").context("the context"))?
    }

    #[harness::e2e]
    #[ignore = "fails on purpose; another test runs it"]
    async fn leaks(s: Scenario) -> Result {
        s.command("sh").args(["-c", "sleep 600 &"]).run().await?;
        Ok(())
    }

    #[harness::e2e(requires = ["sh", "no-such-tool"])]
    #[ignore = "fails on purpose; another test runs it"]
    fn lacks_a_tool() {
        unreachable!();
    }

    #[harness::e2e(snapshot)]
    #[ignore = "needs variables; another test runs it"]
    fn records_a_word(s: Scenario) {
        s.record("word", std::env::var("WORD").unwrap());
    }

    #[harness::e2e(timeout = "5s")]
    #[case::returns("return")]
    #[case::says_something_else("other")]
    #[case::aborts("abort")]
    #[case::times_out("block")]
    #[case::leaks("leak")]
    #[should_panic(expected = "wanted")]
    #[ignore = "fails on purpose; another test runs it"]
    fn should_panic(s: Scenario, #[case] how: &str) {
        match how {
            "other" => panic!("another"),
            "abort" => nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap(),
            "block" => loop {
                std::thread::park();
            },
            "leak" => {
                s.command("sh").args(["-c", "sleep 600 &"]).run().blocking().unwrap();
                panic!("wanted");
            }
            _ => {}
        }
    }

    #[harness::e2e]
    #[case::quiet("passing")]
    #[case::loud("failing")]
    #[ignore = "fails on purpose; another test runs it"]
    async fn noisy(s: Scenario, #[case] word: &str) -> Result {
        println!("{word} body");
        std::process::Command::new("echo").args([word, "plain child"]).status()?;
        s.command("printf").name("noise").arg(format!("{word} child\\033[2J")).run().await?;
        if word == "failing" { Err("on purpose".into()) } else { Ok(()) }
    }

    #[harness::e2e]
    #[ignore = "needs variables; another test runs it"]
    async fn talks_then_waits(s: Scenario) -> Result {
        println!("from the body");
        s.command("echo").arg("from a child").run().await?;
        s.wait_for_json(std::env::var("GO")?).await?;
        Ok(())
    }

    #[harness::e2e]
    #[ignore = "needs variables; another test runs it"]
    async fn has_its_own_static(s: Scenario, #[values(1, 2)] _copy: u8) -> Result {
        static DAEMON: std::sync::OnceLock<harness::Process> = std::sync::OnceLock::new();
        assert!(
            DAEMON.set(s.command("cat").start().await?).is_ok(),
            "another test's static is visible"
        );
        Ok(())
    }

    #[harness::e2e(serial = "e2e-reports", timeout = "20s")]
    #[ignore = "needs variables; another test runs it"]
    async fn takes_turns(s: Scenario, #[values(1, 2, 3, 4)] _copy: u8) -> Result {
        let turn = std::env::var("TURN")?;
        s.command("sh")
            .args(["-c", r#"mkdir "$0" && sleep 0.05 && rmdir "$0""#, &turn])
            .run()
            .await?;
        Ok(())
    }

    #[harness::e2e]
    #[ignore = "needs variables; another test runs it"]
    async fn says_where_it_runs(s: Scenario, #[values(1, 2)] _copy: u8) -> Result {
        s.command("cat").start().await?;
        println!("pid {}.", std::process::id());
        Ok(())
    }
}

/// The report alone, with `N` for each number that varies: times, lines, ports and PIDs.
fn steady(printed: &str, s: &Scenario) -> String {
    let printed = printed.replace(s.dir().to_str().unwrap(), "[dir]");
    let lines = printed.lines().skip_while(|line| !line.starts_with(file!()));
    let report = lines.take_while(|line| *line != "failures:").collect::<Vec<_>>().join("\n");
    let (mut out, mut rest) = (String::new(), report.as_str());
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        out += &rest[..start];
        let after = rest[start..].trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = &rest[start..rest.len() - after.len()];
        let is_time = out.ends_with("after ") || out.ends_with("within ");
        let is_fixed = number.len() == 1 || out.ends_with("sleep ");
        out += if is_fixed && !is_time && !out.ends_with("pid ") { number } else { "N" };
        rest = if is_time { after.trim_start_matches(['m', 's']) } else { after };
    }
    out + rest
}

#[harness::e2e]
#[case::restart("restart_fails")]
#[case::timeout("times_out")]
#[case::cleanups("assertion_then_cleanups")]
#[case::other_panics("error_after_other_panics")]
#[case::leak("leaks")]
#[case::missing_tool("lacks_a_tool")]
#[case::stopped("stops_itself")]
async fn the_report_leads_with_the_first_cause(s: Scenario, #[case] test: &str) -> Result {
    let printed = e2e::failure_of(&s, &format!("inner::{test}")).await?;
    insta::with_settings!({ snapshot_path => "../../snapshots" }, {
        insta::assert_snapshot!("report", steady(&printed, &s));
    });
    Ok(())
}

#[harness::e2e]
async fn a_missing_snapshot_is_told_from_one_that_differs(s: Scenario) -> Result {
    let inner = e2e::inner(&s, "inner::records_a_word").env("INSTA_WORKSPACE_ROOT", s.dir());
    let run = |word, update| inner.clone().env("WORD", word).env("INSTA_UPDATE", update).output();

    let missing = run("one", "no").await?;
    assert!(run("one", "always").await?.status().success());
    assert!(run("one", "no").await?.status().success());
    let changed = run("two", "no").await?;

    for (output, says) in [(missing, "has no snapshot yet"), (changed, "differs from its snapshot")]
    {
        let printed = output.stdout();
        assert!(!output.status().success() && printed.contains(says), "{printed}");
        assert!(printed.contains("`cargo insta review`"), "{printed}");
    }
    Ok(())
}

#[harness::e2e]
async fn only_a_matching_panic_with_a_clean_end_satisfies_should_panic(s: Scenario) -> Result {
    let output =
        e2e::runner(&s).args(["inner::should_panic", "--test-threads=5"]).fails(101).await?;

    for says in [
        "0 passed; 5 failed",
        "did not panic",
        "a panic that contains \"wanted\"",
        "SIGKILL",
        "timed out",
        "leaked",
    ] {
        assert!(output.stdout().contains(says), "{says:?} is not in:\n{}", output.stdout());
    }
    Ok(())
}

#[harness::e2e]
async fn only_the_failing_tests_output_is_shown_and_it_is_labelled(s: Scenario) -> Result {
    let output = e2e::runner(&s).args(["inner::noisy", "--test-threads=2"]).fails(101).await?;

    for says in [
        "1 passed; 1 failed",
        "failing body\n",
        "failing plain child\n",
        r"[noise] failing child\u{1b}[2J",
    ] {
        assert!(output.stdout().contains(says), "{says:?} is not in:\n{}", output.stdout());
    }
    assert!(!output.stdout().contains("passing") && !output.stdout().contains('\x1b'));
    assert_eq!(output.stdout().matches("running ").count(), 1);
    // It names the index.
    assert_eq!(output.stderr().lines().count(), 1);
    Ok(())
}

#[harness::e2e]
async fn nocapture_streams_while_the_test_runs(s: Scenario) -> Result {
    let inner = e2e::inner(&s, "inner::talks_then_waits").arg("--nocapture");
    let runner = inner.env("GO", s.dir().join("go")).start().await?;

    runner.wait_for_line("from the body").await?;
    runner.wait_for_line("[echo] from a child").await?;

    s.write("go", "true")?;
    assert!(runner.wait().await?.status().success());
    Ok(())
}

#[harness::e2e]
async fn listing_and_filtering_work_as_usual(s: Scenario) -> Result {
    let listed = e2e::runner(&s).args(["--list", "noisy"]).run().await?;
    assert!(listed.stdout().starts_with(
        "inner::noisy::case_1_quiet: test\ninner::noisy::case_2_loud: test\n\n2 tests"
    ));

    let ignored = s.command(std::env::current_exe()?).arg("inner::noisy").run().await?;
    assert!(ignored.stdout().contains("0 passed; 0 failed; 2 ignored"));
    Ok(())
}

#[harness::e2e]
async fn skipping_for_a_missing_tool_is_opt_in_and_visible(s: Scenario) -> Result {
    let output =
        e2e::inner(&s, "inner::lacks_a_tool").env("HARNESS_SKIP_MISSING", "1").run().await?;
    assert_eq!(output.stderr(), "SKIPPED inner::lacks_a_tool: `no-such-tool` is not on PATH\n");
    Ok(())
}

#[harness::e2e]
async fn statics_are_per_test(s: Scenario) -> Result {
    let output = e2e::runner(&s).args(["has_its_own_static", "--test-threads=1"]).run().await?;
    assert!(output.stdout().contains("2 passed"));
    Ok(())
}

#[harness::e2e]
async fn serial_tests_take_turns_across_runners(s: Scenario) -> Result {
    let runner =
        e2e::runner(&s).args(["takes_turns", "--test-threads=4"]).env("TURN", s.dir().join("turn"));
    let (first, second) = tokio::try_join!(runner.clone().run(), runner.run())?;
    assert!(first.stdout().contains("4 passed") && second.stdout().contains("4 passed"));
    Ok(())
}

#[harness::e2e]
async fn in_process_runs_one_test_in_the_runner_itself(s: Scenario) -> Result {
    let runner = e2e::runner(&s).args(["says_where_it_runs", "--nocapture", "--test-threads=1"]);
    let runner = runner.env("HARNESS_IN_PROCESS", "1").start().await?;

    let output = runner.wait().await?;
    assert_eq!(output.code(), Some(101));

    assert!(
        output.stdout().contains(&format!("pid {}.", runner.pid()))
            && output.stdout().contains("1 passed; 1 failed")
    );
    assert!(output.stderr().contains("runs one test"), "{output:?}");
    Ok(())
}

#[harness::e2e]
async fn the_time_scale_stretches_deadlines_and_is_checked(s: Scenario) -> Result {
    let inner = e2e::inner(&s, "inner::times_out");
    for (scale, says) in [("0.1", "timed out after 500ms"), ("fast", "must be a positive number")] {
        let output = inner.clone().env("HARNESS_TIME_SCALE", scale).fails(101).await?;
        assert!(output.stdout().contains(says), "{}", output.stdout());
    }
    Ok(())
}

#[harness::e2e]
async fn an_unusable_temp_folder_is_a_clear_error(s: Scenario) -> Result {
    let output =
        e2e::inner(&s, "inner::leaks").env("TMPDIR", s.dir().join("absent")).fails(101).await?;
    assert!(
        output.stdout().contains("harness fault: cannot ") && output.stdout().contains("absent"),
        "{}",
        output.stdout()
    );
    Ok(())
}
