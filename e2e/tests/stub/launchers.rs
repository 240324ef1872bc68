//! A stub works whoever launches it.

use harness::{Result, Scenario};

use crate::sh;

#[harness::e2e]
fn library_code_in_a_test_that_blocks(s: Scenario) -> Result {
    s.stub("git")?.on(["--version"]).stdout("fake");

    let output = std::process::Command::new("git").arg("--version").output()?;

    assert_eq!(output.stdout, b"fake");
    Ok(())
}

#[harness::e2e]
async fn library_code_under_a_paused_clock(s: Scenario) -> Result {
    let delay = harness::Fault::Delay(std::time::Duration::from_millis(1));
    s.stub("git")?.on_any().stdout("fake").fault(delay);
    tokio::time::pause();

    assert_eq!(tokio::process::Command::new("git").output().await?.stdout, b"fake");
    Ok(())
}

#[harness::e2e]
async fn a_cleared_environment(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on_any().stdout("fake");

    assert_eq!(s.command("env").arg("-i").arg(git.path()).run().await?.stdout(), "fake");
    assert_eq!(git.calls()[0].env("PATH"), None);
    Ok(())
}

#[harness::e2e]
async fn a_shell_with_closed_streams_and_no_directory(s: Scenario) -> Result {
    s.stub("tool")?.on_any().read_stdin().stdout("out").stderr("err").exit(9);

    let output = sh(&s, "mkdir d; cd d; rmdir ../d; tool <&- >&-; echo $?").run().await?;

    assert_eq!((output.stdout(), output.stderr()), ("9\n", "err"));
    Ok(())
}

#[harness::e2e]
async fn a_script_whose_interpreter_is_a_stub(s: Scenario) -> Result {
    let script = s.write("build", "#!/usr/bin/env ruby\n")?;
    s.stub("ruby")?.on([&script]).stdout("fake");

    assert_eq!(s.command(&script).run().await?.stdout(), "fake");
    Ok(())
}

#[cfg(feature = "programs")]
mod programs {
    use super::*;

    #[harness::e2e(requires = "node")]
    async fn node(s: Scenario) -> Result {
        s.stub("git")?.on(["apply"]).read_stdin().stdout("x".repeat(1 << 20));
        let script = "const git = require('child_process').execFile('git', ['apply'], \
                      {maxBuffer: 1 << 21}, (error, out) => console.log(error, out.length)); \
                      git.stdin.end('patch')";

        assert_eq!(s.command("node").args(["-e", script]).run().await?.stdout(), "null 1048576\n");
        assert_eq!(s.stub_calls()[0].stdin(), b"patch");
        Ok(())
    }

    #[harness::e2e(requires = "python3")]
    async fn python(s: Scenario) -> Result {
        s.stub("git")?.on(["apply"]).read_stdin().stdout("fake").exit(2);
        let script = "import subprocess as p; \
                      r = p.run(['git', 'apply'], input=b'patch', stdout=p.PIPE); \
                      print(r.returncode, r.stdout)";

        assert_eq!(s.command("python3").args(["-c", script]).run().await?.stdout(), "2 b'fake'\n");
        assert_eq!(s.stub_calls()[0].stdin(), b"patch");
        Ok(())
    }

    /// Python closes every descriptor, so the portable back end knows the orphan only by its session.
    #[harness::e2e(requires = "python3", timeout = "5m")]
    async fn an_orphan_whose_launcher_has_gone(s: Scenario) -> Result {
        s.stub("git")?.on(["gc"]).stdout("collected\n");
        let script = "import subprocess as p; \
                      p.Popen('read go; git gc', shell=True)";
        let launcher = s.command("python3").args(["-c", script]).start().await?;
        let pid = launcher.pid();
        let patient = s.within(std::time::Duration::from_secs(240));
        patient.eventually("python is gone", || async { Ok(!e2e::is_alive(pid)) }).await?;

        launcher.write_stdin("go\n").await?;

        assert_eq!(launcher.wait().await?.stdout(), "collected\n");
        Ok(())
    }

    #[harness::e2e(requires = "git")]
    async fn a_stub_shadows_the_real_git(s: Scenario) -> Result {
        assert!(sh(&s, "git --version").run().await?.stdout().starts_with("git version "));

        s.stub("git")?.on(["--version"]).stdout("fake");

        assert_eq!(sh(&s, "git --version").run().await?.stdout(), "fake");
        Ok(())
    }

    /// Whether a login shell keeps `PATH` is up to the machine's profile.
    #[harness::e2e(requires = "bash")]
    #[case::as_the_machine_has_it("")]
    #[case::with_path_reset("PATH=/usr/bin:/bin")]
    async fn through_a_login_shell_the_stub_wins_or_the_test_fails(
        s: Scenario,
        #[case] profile: &str,
    ) -> Result {
        let git = s.stub("git")?;
        git.on(["--version"]).stdout("fake");
        s.write(s.home().join(".bash_profile"), profile)?;

        let output = s.command("bash").args(["-lc", "git --version"]).output().await?;

        let (won, report) = (output.stdout().ends_with("fake"), git.finish().await);
        assert_eq!(report.reasons(), if won { &[][..] } else { &["never-called", "unused-rule"] });
        assert!(!won || profile.is_empty());
        Ok(())
    }
}

#[cfg(target_os = "linux")]
mod exact {
    use harness::Verdict;

    use super::*;

    #[harness::e2e(trace)]
    #[case::by_its_path("/bin/cat </dev/null")]
    #[case::by_a_new_path("PATH=/bin:/usr/bin; exec cat </dev/null")]
    #[case::through_a_link("ln -s /bin/cat cat; ./cat </dev/null")]
    async fn a_run_of_the_real_program_is_a_violation(s: Scenario, #[case] script: &str) -> Result {
        let cat = s.stub("cat")?;
        cat.on_any();

        sh(&s, &format!("cat; {script}")).run().await?;

        let report = cat.finish().await;
        assert_eq!((report.verdict(), report.reasons()), (Verdict::Violated, vec!["bypassed"]));
        e2e::assert_says(report, "ran the real `cat`");
        Ok(())
    }

    #[harness::e2e(trace)]
    async fn the_test_and_its_handlers_may_run_the_real_program(s: Scenario) -> Result {
        sh(&s, "/bin/cat </dev/null").run().await?;
        s.stub("cat")?.on_any().handle(|cat| async move {
            cat.spawn(["sh", "-c", "/bin/cat </dev/null; true"]).await?.wait().await?;
            Ok(())
        });
        s.write("own/cat", "#!/bin/sh\nexec cat\n")?;

        sh(&s, "cat; own/cat; \"$PWD/own/cat\"").run().await?;
        s.command("/bin/cat").run().await?;
        Ok(())
    }
}
