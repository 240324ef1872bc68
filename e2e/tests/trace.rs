//! The exact journal. All of it needs ptrace, but for the refusal.

use harness::{Result, Scenario};

#[harness::e2e(trace)]
#[ignore = "fails on purpose; another test runs it"]
fn needs_a_tracer_of_its_own() {}

#[harness::e2e]
async fn the_portable_back_end_says_that_it_cannot_trace(s: Scenario) -> Result {
    let inner = e2e::inner(&s, "needs_a_tracer_of_its_own").env("HARNESS_BACKEND", "portable");

    let output = inner.output().await?;

    assert!(output.stdout().contains("`trace` needs ptrace, which is refused here"), "{output:?}");
    assert!(!output.status().success());
    Ok(())
}

#[cfg(target_os = "linux")]
mod exact {
    use std::collections::BTreeMap;
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::process::ExitStatusExt;

    use harness::{Command, ProcessState, Ready, Select, Signal, Value, Verdict, json};

    use super::*;

    fn family(s: &Scenario) -> Command {
        s.command(harness::bin!("family"))
    }

    /// A shell that runs `script`, with the path of `family` as `$0`.
    fn shell(s: &Scenario, script: &str) -> Command {
        s.command("sh").args(["-c", script]).arg(harness::bin!("family"))
    }

    /// Each process of the full evidence, in order of birth, as its events: `fork`, the arguments
    /// of each exec, and its status.
    async fn lives(s: &Scenario) -> Result<Vec<Value>> {
        let evidence = s.finish().await?;
        assert_eq!(evidence.full()["observation"], "traced");
        assert_eq!(evidence.full()["trace"]["dropped"], 0);
        let (mut places, mut lives) = (BTreeMap::new(), Vec::<Vec<Value>>::new());
        for event in evidence.full()["trace"]["events"].as_array().ok_or("no trace")? {
            let identity = (event["pid"].as_u64(), event["start"].as_u64());
            let place = *places.entry(identity).or_insert(lives.len());
            lives.resize(lives.len().max(place + 1), Vec::new());
            lives[place].push(match event["event"].as_str() {
                Some("exec") => event["arguments"].as_array().ok_or("no arguments")?[1..].into(),
                Some("exit") => event["status"].clone(),
                _ => event["event"].clone(),
            });
        }
        Ok(lives.into_iter().map(Value::from).collect())
    }

    /// Checks that the journal and the evidence each have `exit 0` to `exit COUNT-1` exactly once.
    async fn assert_all_seen(s: &Scenario, count: usize) -> Result {
        let journal = s.processes().journal().await?;
        let mut seen = Vec::new();
        for process in &journal[1..] {
            assert_eq!(process.parent_pid(), Some(journal[0].pid()));
            let number: usize = process.args()[1].to_string_lossy().parse()?;
            seen.push((number, process.status().and_then(|status| status.code())));
        }
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter((0..count).map(|n| (n, Some(n as i32 % 256)))));
        let mut lives: Vec<String> = lives(s).await?[1..].iter().map(Value::to_string).collect();
        let life = |n| json!(["fork", ["exit", format!("{n}")], format!("exit {}", n % 256)]);
        let mut expected: Vec<String> = (0..count).map(|n| life(n).to_string()).collect();
        lives.sort_unstable();
        expected.sort_unstable();
        assert_eq!(lives, expected);
        Ok(())
    }

    async fn shell_loop(s: &Scenario, count: usize, then: &str) -> Result {
        let script = format!(
            r#"n=0; while [ $n -lt {count} ]; do "$0" exit $n {then} n=$((n + 1)); done; wait"#
        );
        shell(s, &script).run().await?;
        assert_all_seen(s, count).await
    }

    #[harness::e2e(trace)]
    #[case::one_by_one(";")]
    #[case::all_at_once("&")]
    async fn a_shell_s_children_are_all_seen(s: Scenario, #[case] then: &str) -> Result {
        shell_loop(&s, 50, then).await
    }

    #[harness::e2e(trace)]
    async fn vforks_from_eight_threads_are_all_seen_and_threads_are_not(s: Scenario) -> Result {
        family(&s).args(["storm", "64", "8"]).run().await?;
        assert_all_seen(&s, 64).await
    }

    #[harness::e2e(trace)]
    async fn an_exec_from_a_thread_stays_one_process(s: Scenario) -> Result {
        let output = family(&s).args(["thread-exec", "exit", "7"]).output().await?;

        assert_eq!(output.status().code(), Some(7));
        let life = json!(["fork", ["thread-exec", "exit", "7"], ["exit", "7"], "exit 7"]);
        assert_eq!(lives(&s).await?, [life]);
        Ok(())
    }

    #[harness::e2e(trace)]
    async fn odd_arguments_failed_execs_and_real_time_deaths_are_exact(s: Scenario) -> Result {
        let odd = [OsStr::new(""), OsStr::from_bytes(b"\xff\n"), OsStr::new("")];
        family(&s).args(["exit", "0"]).args(odd).run().await?;
        let script = "(exec ./absent); :";
        s.command("sh").args(["-c", script]).run().await?;
        assert_eq!(family(&s).arg("real-time").output().await?.status().signal(), Some(40));

        assert_eq!(s.processes().journal().await?[0].args()[2..], odd);
        let expected = [
            json!(["fork", ["exit", "0", "", "\\xff\n", ""], "exit 0"]),
            json!(["fork", ["-c", script], "exit 0"]),
            json!(["fork", "exit 127"]),
            json!(["fork", ["real-time"], "signal 40"]),
        ];
        assert_eq!(lives(&s).await?, expected);
        Ok(())
    }

    #[harness::e2e(trace)]
    async fn job_control_and_sigkill_work(s: Scenario) -> Result {
        let app = s.command("cat").start().await?;
        let cat = app.processes().find("cat").await?;

        cat.signal(Signal::Stop).await?;
        app.write_stdin("held\n").await?;
        // A whole command's worth of events, none of which may wake it.
        family(&s).args(["exit", "0"]).run().await?;
        assert_eq!((cat.state(), app.stdout()), (ProcessState::Stopped, String::new()));
        cat.signal(Signal::Cont).await?;
        app.wait_for_line("held").await?;
        cat.signal(Signal::Stop).await?;
        cat.signal(Signal::Kill).await?;

        assert_eq!(lives(&s).await?[0], json!(["fork", [], "SIGKILL"]));
        Ok(())
    }

    #[harness::e2e(trace)]
    async fn a_parent_sees_its_child_stop_and_handlers_run(s: Scenario) -> Result {
        use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
        let mut sh = std::process::Command::new("sh");
        let mut child =
            sh.args(["-c", "trap 'exit 5' USR1; kill -STOP $$; kill -USR1 $$"]).spawn()?;
        let pid = nix::unistd::Pid::from_raw(child.id().try_into()?);

        assert!(matches!(waitpid(pid, Some(WaitPidFlag::WUNTRACED))?, WaitStatus::Stopped(..)));
        s.processes().find("sh").await?.signal(Signal::Cont).await?;

        assert_eq!(child.wait()?.code(), Some(5));
        Ok(())
    }

    #[harness::e2e(trace, snapshot = "../../snapshots")]
    async fn never_ran_is_held_until_it_runs_however_briefly(s: Scenario) -> Result {
        let app = shell(&s, r#"echo idle; read _; "$0" daemon exit 0"#);
        let app = app.ready(Ready::line("idle")).start().await?;
        let selectors = [
            Select::name("family"),
            Select::executable(harness::bin!("family")),
            Select::args(["exit", "0"]),
        ];
        for select in selectors.clone() {
            s.processes().never_ran(select).await.held()?;
        }
        let other = s.command("cat").start().await?;

        app.write_stdin("go\n").await?;
        app.wait().await?;

        for select in selectors {
            assert_eq!(app.processes().never_ran(select.clone()).await.reasons(), ["ran"]);
            other.processes().never_ran(select).await.held()?;
        }
        Ok(())
    }

    #[harness::e2e(trace)]
    #[case::real("/bin/rm -f x")]
    #[case::stub("rm -f x")]
    async fn a_bare_name_is_both_the_stub_and_the_real_program(
        s: Scenario,
        #[case] script: &str,
    ) -> Result {
        let stub = s.stub("rm")?;
        stub.on_any().optional();
        s.processes().never_ran(Select::executable("rm")).await.held()?;

        shell(&s, script).run().await?;

        assert_eq!(s.processes().never_ran(Select::executable("rm")).await.reasons(), ["ran"]);
        assert_eq!(stub.finish().await.reasons() == ["bypassed"], script.starts_with('/'));
        Ok(())
    }

    #[harness::e2e(trace)]
    async fn one_fake_is_not_taken_for_another(s: Scenario) -> Result {
        let (ran, idle) = (s.stub("fake-cc")?, s.stub("fake-ld")?);
        ran.on_any();

        shell(&s, "fake-cc").run().await?;

        s.processes().never_ran(Select::executable("fake-ld")).await.held()?;
        s.processes().never_ran(Select::executable(idle.path())).await.held()?;
        assert_eq!(
            s.processes().never_ran(Select::executable(ran.path())).await.reasons(),
            ["ran"]
        );
        Ok(())
    }

    #[harness::e2e(trace)]
    async fn a_command_line_given_as_a_name_never_holds(s: Scenario) -> Result {
        shell(&s, r#"rm -f x; cp "$0" 'a b'"#).run().await?;
        let _app = s.command("./a b").arg("rest").ready(Ready::line("resting")).start().await?;

        let report = s.processes().never_ran("rm -f").await;

        assert_eq!(report.reasons(), ["invalid-selector"]);
        assert!(report.to_string().contains(".and(Select::arg("), "{report}");
        assert_eq!(s.processes().never_ran("a b").await.reasons(), ["ran"]);
        s.processes().find("a b").await?;
        Ok(())
    }

    #[harness::e2e(trace)]
    #[ignore = "fails on purpose; another test runs it"]
    async fn drops_a_report_unread(s: Scenario) -> Result {
        shell(&s, "rm -f x").run().await?;
        drop(s.processes().never_ran("rm").await);
        Ok(())
    }

    #[harness::e2e(trace)]
    #[ignore = "fails on purpose; another test runs it"]
    async fn drops_a_late_report_unread(s: Scenario) -> Result {
        shell(&s, "rm -f x").run().await?;
        s.finish().await?;
        drop(s.processes().never_ran("rm").await);
        Ok(())
    }

    #[harness::e2e]
    async fn a_report_that_is_dropped_unread_is_judged(
        s: Scenario,
        #[values("drops_a_report_unread", "drops_a_late_report_unread")] test: &str,
    ) -> Result {
        let printed = e2e::failure_of(&s, &format!("exact::{test}")).await?;

        assert!(printed.contains("a process with the name `rm` ran"), "{printed}");
        Ok(())
    }

    #[harness::e2e(trace)]
    async fn scripts_and_replaced_programs_do_not_slip_past_never_ran(s: Scenario) -> Result {
        s.write("a-script-with-a-long-name", "#!/usr/bin/env sh\n")?;
        let script =
            r#"./a-script-with-a-long-name; cp "$0" tool; ./tool exit 0; cp tool new; mv new tool"#;
        shell(&s, script).run().await?;

        assert_eq!(s.processes().never_ran("a-script-with-a-long-name").await.reasons(), ["ran"]);
        let report = s.processes().never_ran(Select::executable("./tool")).await;
        assert_eq!((report.verdict(), report.reasons()), (Verdict::Unproven, vec!["unclear"]));
        Ok(())
    }

    #[harness::e2e(trace)]
    async fn a_family_keeps_its_daemons_and_retires_beside_a_younger_sibling(
        s: Scenario,
    ) -> Result {
        let script = r#""$0" daemon rest first; "$0" daemon rest second; echo launched"#;
        let app = shell(&s, script).ready(Ready::line("launched")).start().await?;
        let first = app.processes().wait_for(Select::args(["rest", "first"])).await?;
        let journal = app.processes().journal().await?;
        let launcher = journal.iter().find(|one| Some(one.pid()) == first.parent_pid());
        let family = launcher.ok_or("no launcher")?.processes();

        assert_eq!(family.live().await?, std::slice::from_ref(&first));
        first.signal(Signal::Kill).await?;

        family.all_retired().await.held()?;
        assert_eq!(app.processes().all_retired().await.verdict(), Verdict::Violated);
        Ok(())
    }

    #[harness::e2e(trace)]
    async fn a_program_with_a_warden_s_name_is_traced(s: Scenario) -> Result {
        let mut launcher = std::process::Command::new(harness::bin!("family"));
        launcher.args(["impostor", "harness-warden"]).status()?;
        let impostor = s.processes().wait_for("harness-warden").await?;

        impostor.signal(Signal::Stop).await?;
        impostor.signal(Signal::Kill).await?;

        let launcher = json!(["fork", ["impostor", "harness-warden"], "exit 0"]);
        assert_eq!(lives(&s).await?, [launcher, json!(["fork", "SIGKILL"])]);
        Ok(())
    }

    #[harness::e2e(trace)]
    async fn a_traced_test_inside_a_traced_test_says_that_ptrace_is_refused(s: Scenario) -> Result {
        let report = e2e::failure_of(&s, "needs_a_tracer_of_its_own").await?;

        assert!(report.contains("`trace` needs ptrace, which is refused here"), "{report}");
        assert!(report.contains("another traced test"), "{report}");
        Ok(())
    }

    #[harness::e2e(trace)]
    #[ignore = "fails on purpose; another test runs it"]
    async fn dies_with_a_daemon_running(s: Scenario) -> Result {
        family(&s).args(["daemon", "rest"]).ready(Ready::line("resting")).start().await?;
        Ok(nix::sys::signal::raise(nix::sys::signal::SIGKILL)?)
    }

    #[harness::e2e]
    async fn a_crashed_test_leaves_its_trace_down_to_the_sweep(s: Scenario) -> Result {
        e2e::failure_of(&s, "exact::dies_with_a_daemon_running").await?;

        let folder =
            std::fs::read_dir(s.dir().join("artifacts/trace"))?.next().ok_or("no files")??;
        let evidence = s.wait_for_json(folder.path().join("evidence.json")).await?;
        let events = evidence["trace"]["events"].as_array().ok_or("no trace")?;
        assert_eq!(events.len(), 6, "{events:#?}");
        assert!(events.iter().any(|event| event["status"] == "SIGTERM"), "{events:#?}");
        Ok(())
    }

    mod trials {
        use super::*;

        #[harness::e2e(trace, timeout = "300s")]
        #[case::one_by_one(";")]
        #[case::all_at_once("&")]
        async fn a_thousand_of_a_thousand_from_a_shell(s: Scenario, #[case] then: &str) -> Result {
            shell_loop(&s, 1000, then).await
        }

        #[harness::e2e(trace, timeout = "300s")]
        async fn a_thousand_of_a_thousand_from_eight_threads(s: Scenario) -> Result {
            family(&s).args(["storm", "1000", "8"]).run().await?;
            assert_all_seen(&s, 1000).await
        }

        #[harness::e2e(trace, timeout = "300s")]
        async fn every_process_of_a_storm_that_is_killed_has_a_birth_and_an_end(
            s: Scenario,
        ) -> Result {
            for _ in 0..20 {
                let mut storm = family(&s).args(["storm", "5000", "8"]).start().await?;
                let view = storm.processes();
                s.eventually("a storm", || async { Ok(view.journal().await?.len() > 20) }).await?;
                storm.restart(Signal::Kill).await?;
                storm.stop().await?;
                view.all_retired().await.held()?;
            }

            assert!(s.processes().journal().await?.iter().all(|one| one.status().is_some()));
            assert!(lives(&s).await?.iter().all(|life| life[0] == "fork"));
            Ok(())
        }

        #[harness::e2e(trace, timeout = "300s")]
        async fn a_full_journal_keeps_its_start_and_proves_nothing(s: Scenario) -> Result {
            let script = r#"n=0; while [ $n -lt 300 ]; do "$0" exit 0 "$1"; n=$((n + 1)); done"#;
            shell(&s, script).arg("x".repeat(120_000)).run().await?;
            let _late = s.command("cat").start().await?;

            let report = s.processes().never_ran("cat").await;

            assert_eq!(
                (report.verdict(), report.reasons()),
                (Verdict::Unproven, vec!["journal-full"])
            );
            assert_eq!(s.processes().never_ran("family").await.reasons(), ["ran"]);
            assert!(s.processes().journal().await.is_err());
            s.processes().find("cat").await?;
            let evidence = s.finish().await?;
            assert!(evidence.full()["trace"]["dropped"].as_u64() > Some(0));
            assert_eq!(evidence.full()["trace"]["events"][1]["arguments"][1], "-c");
            Ok(())
        }
    }
}
