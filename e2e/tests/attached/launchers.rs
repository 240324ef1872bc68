//! The command works whoever launches it.

use harness::{Blocking, Result, Scenario};

use crate::{instant, sh};

#[harness::e2e]
#[case::as_the_whole_program(r#"eval "exec $0""#)]
#[case::in_the_background_and_waited_for(r#"eval "$0" & wait"#)]
#[case::in_a_pipeline_with_no_environment(r#"env -i /bin/sh -c "$0" | cat"#)]
async fn a_shell(s: Scenario, #[case] script: &str) -> Result {
    let attached = instant(&s).await?;

    sh(&s, script).arg(attached.shell_command()).run().await?;

    Ok(attached.finish().await.held()?)
}

#[harness::e2e]
fn library_code(s: Scenario) -> Result {
    let attached = instant(&s).blocking()?;

    let status =
        std::process::Command::new("sh").args(["-c", attached.shell_command()]).status()?;
    s.mark("returned");

    assert!(status.success());
    Ok(s.assert_order("attached.client-exit", "returned")?)
}

/// A `TMPDIR` with an awkward name is used only where the usual folders cannot be.
#[cfg(all(target_os = "linux", feature = "programs"))]
mod awkward {
    use super::*;

    #[harness::e2e]
    #[ignore = "another test runs it"]
    async fn launches(s: Scenario) -> Result {
        let attached = instant(&s).await?;
        assert!(attached.shell_command().contains("tëst"), "{}", attached.shell_command());
        sh(&s, attached.shell_command()).run().await?;
        Ok(())
    }

    #[harness::e2e(requires = ["unshare", "mount"])]
    async fn a_path_with_spaces_and_quotes(s: Scenario) -> Result {
        let unshare = s.command("unshare").arg("-Urm");
        if !unshare.clone().arg("true").output().await?.status().success() {
            s.skip("this machine gives no namespaces to an unprivileged user");
        }
        let script = r#"set -e; mount -t tmpfs none /dev/shm; mkdir "$TMPDIR"
            for temp in /tmp /var/tmp; do mount --bind -o ro $temp $temp; done; exec "$0" "$@""#;
        let wrapper = unshare.args(["sh", "-c", script]);

        let runner = e2e::inner_under(&s, wrapper, "launchers::awkward::launches");
        let output = runner.env("TMPDIR", "/dev/shm/it's $a \"tëst\"").run().await?;

        e2e::assert_says(output.stdout(), " 1 passed; 0 failed;");
        Ok(())
    }
}

#[cfg(feature = "programs")]
mod programs {
    use harness::Verdict::Violated;

    use super::*;
    use crate::{expect, gated};

    #[harness::e2e(requires = ["node", "python3"])]
    #[case::node("node", "-e", "require('child_process').exec(process.argv[1])")]
    #[case::python(
        "python3",
        "-c",
        "import subprocess, sys; subprocess.run(sys.argv[1], shell=True)"
    )]
    async fn waits(
        s: Scenario,
        #[case] program: &str,
        #[case] flag: &str,
        #[case] script: &str,
    ) -> Result {
        let attached = instant(&s).await?;

        s.command(program).args([flag, script, attached.shell_command()]).run().await?;

        Ok(attached.finish().await.held()?)
    }

    #[harness::e2e(requires = ["node", "python3"])]
    #[case::node(
        "node",
        "-e",
        "require('child_process').spawn(process.argv[1], {shell: true, stdio: 'ignore'}).unref()"
    )]
    #[case::python(
        "python3",
        "-c",
        "import subprocess, sys; subprocess.Popen(sys.argv[1], shell=True)"
    )]
    async fn detaches(
        s: Scenario,
        #[case] program: &str,
        #[case] flag: &str,
        #[case] script: &str,
    ) -> Result {
        let attached = gated(&s).await?;

        s.command(program).args([flag, script, attached.shell_command()]).run().await?;
        attached.wait_for_start().await?;

        expect(&attached, Violated, &["launcher-exited"]).await;
        Ok(())
    }
}
