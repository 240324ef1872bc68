//! Calls that a stub hands on to the real program.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use e2e::{assert_says, failure_of};
use harness::{Command, Fault, Gate, Ready, Result, Scenario, Verdict, json};

use crate::sh;

fn program(s: &Scenario, path: &str, text: &str) -> Result {
    Ok(set_permissions(s.write(path, text)?, Permissions::from_mode(0o755))?)
}

/// A shell that has the folder `real` at the end of its `PATH`.
fn with_real(s: &Scenario, script: &str) -> Command {
    sh(s, &format!(r#"PATH="$PATH:$PWD/real"; {script}"#))
}

#[harness::e2e]
async fn some_calls_are_faked_and_the_rest_are_real(s: Scenario) -> Result {
    let cat = s.stub("cat")?;
    cat.on(["remote"]).stdout("fake\n");
    let real = cat.on_any().pass_through().times(2);

    let output = sh(&s, "echo real | cat; cat remote; cat missing").fails(1).await?;

    assert_eq!((output.stdout(), real.runs()), ("real\nfake\n", 2));
    assert!(output.stderr().starts_with("cat: missing: "), "{output:?}");
    let calls = cat.calls();
    assert_eq!((calls[0].passed_through(), calls[0].status()), (true, None));
    assert!(!calls[1].passed_through());
    let evidence = s.finish().await?.stable().clone();
    let dir = &evidence["fixtures"][0]["calls"][1]["dir"];
    assert_eq!(
        evidence["fixtures"][0]["calls"],
        json!([
            { "command": "cat", "dir": dir, "passed_through": true },
            { "command": "cat remote", "dir": dir, "status": "exit 0" },
            { "command": "cat missing", "dir": dir, "passed_through": true },
        ])
    );
    Ok(())
}

#[harness::e2e]
#[case::used_up(1, &["-f"])]
#[case::forbidden(0, &["-f"])]
#[case::all_forbidden(0, &[])]
async fn a_call_that_fits_a_used_up_rule_is_never_real(
    s: Scenario,
    #[case] times: usize,
    #[case] prefix: &[&str],
) -> Result {
    let (rm, file) = (s.stub("rm")?, s.write("file", "")?);
    rm.on_prefix(prefix).times(times);
    rm.on_prefix(["-f"]).pass_through().optional();
    rm.on_any().pass_through().optional();

    sh(&s, "rm -f file; rm -f file").fails(125).await?;

    assert!(file.exists());
    let report = rm.finish().await;
    assert_eq!(report.reasons(), ["unexpected-call"]);
    assert_says(report, ".then().pass_through()");
    Ok(())
}

#[harness::e2e]
#[case::none(0, "real\nreal\n")]
#[case::one(1, "fake\nreal\n")]
async fn a_sequence_makes_the_later_calls_real(
    s: Scenario,
    #[case] faked: usize,
    #[case] expected: &str,
) -> Result {
    s.write("file", "real\n")?;
    s.stub("cat")?.on(["file"]).stdout("fake\n").repeat(faked).then().pass_through();

    assert_eq!(sh(&s, "cat file; cat file").run().await?.stdout(), expected);
    Ok(())
}

#[harness::e2e]
async fn the_real_program_gets_the_variables_of_every_command(s: Scenario) -> Result {
    s.stub("tool")?.on_any().pass_through();
    program(&s, "real/tool", "#!/bin/sh\necho $MODE")?;
    s.env("MODE", "all");
    s.env("PATH", format!("{}:{}/real", std::env::var("PATH")?, s.dir().display()));

    assert_eq!(sh(&s, "tool").run().await?.stdout(), "all\n");
    assert!(s.stub_calls()[0].passed_through());
    Ok(())
}

#[harness::e2e]
async fn the_real_program_starts_as_it_would_with_no_stub(s: Scenario) -> Result {
    let probe = r#"#!/bin/sh
        test $$ = "$1" && echo same process; shift; printf '<%s>' "$@"; pwd
        env | grep -v '^CALLER=' | sort; ls /dev/fd
        true 2>/dev/null 3<&0 || echo no stdin; kill -PIPE $$; exit 7"#;
    program(&s, "real/tool", probe)?;
    let script = r#"cd real; trap '' PIPE; exec tool $$ '' 'a b' <&-"#;
    let alone = with_real(&s, script).fails(7).await?;

    s.stub("tool")?.on_any().pass_through();
    let stubbed = with_real(&s, script).fails(7).await?;

    assert!(alone.stdout().starts_with("same process\n<><a b>"), "{alone:?}");
    assert_eq!((stubbed.stdout(), stubbed.stderr()), (alone.stdout(), alone.stderr()));
    Ok(())
}

#[harness::e2e]
async fn the_real_program_gets_the_signals(s: Scenario) -> Result {
    s.stub("cat")?.on_any().pass_through();
    let cat = s.command("cat").start().await?;
    cat.write_stdin("up\n").await?;
    cat.wait_for_line("up").await?;

    assert_eq!(s.stub_calls()[0].pid(), cat.pid());
    assert_eq!(cat.stop().await?.status().signal(), Some(15));
    Ok(())
}

#[harness::e2e]
async fn a_call_by_path_with_no_environment_finds_the_real_program(s: Scenario) -> Result {
    let shell = s.stub("sh")?;
    shell.on_any().pass_through();

    let output = s.command("env").arg("-i").arg(shell.path()).args(["-c", "echo $0"]).run().await?;

    let name = std::path::Path::new(output.stdout().trim_end());
    assert!(name.is_absolute() && name != shell.path(), "{output:?}");
    Ok(())
}

#[harness::e2e]
async fn wrappers_before_the_stub_and_copies_of_it_are_passed_over(s: Scenario) -> Result {
    let tool = s.stub("tool")?;
    tool.on(["wrapped"]).pass_through().times(1);
    program(&s, "first/tool", &format!("#!/bin/sh\nexec '{}' wrapped", tool.path().display()))?;
    program(&s, "real/tool", "#!/bin/sh\necho real $1")?;

    let script = r#"mkdir copy link; cp "$0" copy; ln -s "$0" link
        PATH="first:$PATH:copy:link:${0%/*}:real" tool"#;

    assert_eq!(sh(&s, script).arg(tool.path()).run().await?.stdout(), "real wrapped\n");
    Ok(())
}

#[harness::e2e]
async fn sequences_and_faults_come_before_the_real_program(s: Scenario) -> Result {
    let (gate, rule) = (Gate::new(), s.stub("cat")?.on(["file"]));
    rule.pass_through().then().stdout("fake\n");
    rule.fault(Fault::refuse("busy")).fault(Fault::Hold(gate.clone()));
    let script = sh(&s, "cat file; cat file; cat file").ready(Ready::line("busy")).start().await?;

    gate.wait_for_call().await?;
    s.write("file", "real\n")?;
    gate.open();

    assert_eq!((script.wait().await?.stdout(), rule.runs()), ("real\nfake\n", 2));
    Ok(())
}

#[harness::e2e]
async fn a_fault_on_the_reply_has_no_effect(s: Scenario) -> Result {
    let cat = s.stub("cat")?;
    cat.on_any().pass_through().fault(Fault::Truncate(1));

    sh(&s, "echo real | cat").run().await?;

    let report = cat.finish().await;
    assert_eq!(report.reasons(), ["unfired-fault"]);
    assert_says(report, "the real program's output cannot be changed");
    Ok(())
}

#[harness::e2e]
async fn the_rules_get_the_real_programs_calls_of_its_own_name(s: Scenario) -> Result {
    let tool = s.stub("tool")?;
    tool.on(["push"]).stdout("fake\n").times(40);
    tool.on(["release"]).pass_through();
    program(&s, "real/tool", "#!/bin/sh\ntool push")?;

    let output = with_real(&s, "for n in $(seq 40); do tool release; done").run().await?;

    assert_eq!(output.stdout(), "fake\n".repeat(40));
    Ok(())
}

#[harness::e2e]
#[case::missing(None, "there is no real program of that name")]
#[case::broken(Some("#!/no/such/interpreter"), "cannot be executed")]
#[case::executing_itself(Some("#!/bin/sh\nexec tool -v \"$@\""), "its own name 32 times")]
#[case::starting_itself(Some("#!/bin/sh\ntool; exit $?"), "its own name 32 times")]
async fn with_no_usable_real_program_the_call_fails(
    s: Scenario,
    #[case] real: Option<&str>,
    #[case] says: &str,
) -> Result {
    let tool = s.stub("tool")?;
    tool.on_any().pass_through();
    if let Some(real) = real {
        program(&s, "real/tool", real)?;
    }

    with_real(&s, "tool").fails(125).await?;

    let last = tool.calls().pop().unwrap();
    assert_eq!((last.passed_through(), last.status().unwrap().code()), (false, Some(125)));
    let report = tool.finish().await;
    assert_eq!(
        (report.verdict(), report.reasons()),
        (Verdict::Unproven, vec!["pass-through-failed"])
    );
    assert_says(report, says);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn careless(s: Scenario) -> Result {
    s.stub("cat")?.on_any().optional().exit(0).pass_through();
    s.stub("made-up-tool")?.on_any().pass_through();
    s.stub("sh")?.on_any().pass_through();
    sh(&s, "made-up-tool || true").run().await?;
    sh(&s, "ulimit -c 0; kill -SEGV $$").output().await?.status();
    Ok(())
}

#[harness::e2e]
async fn a_mixed_answer_a_missing_program_and_a_crash_each_fail_the_test(s: Scenario) -> Result {
    let report = failure_of(&s, "pass_through::careless").await?;

    assert_says(&report, "both passes a call through and answers it");
    assert_says(&report, "cannot pass `made-up-tool` through");
    assert_says(&report, "SIGSEGV");
    Ok(())
}

#[cfg(target_os = "linux")]
mod exact {
    use super::*;

    #[harness::e2e(trace)]
    async fn only_a_run_that_gets_past_the_stub_is_a_bypass(s: Scenario) -> Result {
        let (cat, ls) = (s.stub("cat")?, s.stub("ls")?);
        cat.on_any().pass_through().times(2);
        s.stub("tool")?.on_any().pass_through();
        program(&s, "real/tool", "#!/bin/sh\n/bin/ls; true")?;

        let script = r#"cat </dev/null; cp "$0" .; ./cat </dev/null; tool"#;
        with_real(&s, script).arg(cat.path()).run().await?;

        assert_eq!(ls.finish().await.reasons(), ["bypassed"]);
        Ok(cat.finish().await.held()?)
    }
}
