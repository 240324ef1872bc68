//! Unprivileged commands. Each test holds as root and as any other user.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use e2e::sh;
use harness::{Command, Ready, Result, Scenario};

use crate::{outside, told};

#[harness::e2e(snapshot = "../../../snapshots")]
async fn it_has_the_tests_folders_and_stubs_but_no_privilege(s: Scenario) -> Result {
    s.stub("git")?.on(["version"]).stdout("2.0\n");
    s.write("before/file", "")?;
    let shell = s.command("sh").arg("-e").unprivileged().record_output().start().await?;
    s.write("after/file", "")?;
    s.copy("Cargo.toml", "copied/")?;

    let script = r#"
        [ $(id -u) != 0 ]; for group in $(id -G); do [ $group != 0 ]; done
        for file in before/file after/file after/new copied/Cargo.toml ~/a "$TMPDIR/a" "$XDG_RUNTIME_DIR/a"; do : >> "$file"; done
        chmod 0 before/file; if cat before/file 2> /dev/null; then exit 1; fi
        git version > /dev/stdout
    "#;
    shell.write_stdin(script).await?;
    shell.close_stdin();

    assert!(shell.wait().await?.status().success());
    Ok(())
}

#[harness::e2e]
async fn the_folders_stay_closed_and_what_is_outside_is_not_given_away(s: Scenario) -> Result {
    s.write("foreign/linked", "")?;
    s.write("foreign/hard", "")?;
    let runner = told(&s, e2e::inner(&s, "unprivileged::links_to_the_outside"), "");
    runner.run().await?;

    assert_eq!(s.read("foreign/linked")?, "");
    for path in ["foreign", "foreign/linked", "foreign/hard"] {
        assert_eq!(s.dir().join(path).metadata()?.uid(), nix::unistd::geteuid().as_raw());
    }
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn links_to_the_outside(s: Scenario) -> Result {
    symlink(outside("foreign"), s.dir().join("folder"))?;
    symlink(outside("foreign/linked"), s.dir().join("file"))?;
    // The two can be on different file systems.
    let _ = fs::hard_link(outside("foreign/hard"), s.dir().join("hard"));
    s.command("true").unprivileged().run().await?;
    s.write("file", "through the link")?;

    let mode = |path: &std::path::Path| path.metadata().map(|it| it.mode() & 0o077);
    assert_eq!((mode(s.dir())?, mode(s.home())?), (0, 0));
    assert_eq!(mode(s.dir().parent().ok_or("no parent")?)? & 0o066, 0);
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn runs_a_binary_from_a_closed_home(s: Scenario) -> Result {
    let (peer, ports) = (harness::bin!("peer"), [s.port()?, s.port()?]);
    assert!(peer.starts_with(outside("")));
    let direct = s.command(&peer).arg(ports[0].to_string());
    let handed = sh(&s, r#"echo "$1"; exec "$1" $2"#).arg(&peer).arg(ports[1].to_string());

    let direct = direct.unprivileged().ready(Ready::port(ports[0])).start().await?;
    let handed = handed.unprivileged().ready(Ready::port(ports[1])).start().await?;

    assert_eq!(s.normalize(handed.wait_for_line("peer").await?), "[bin:peer]");
    assert!(direct.usage().await?.descriptors() >= 4);
    direct.pause().await?;
    if !e2e::is_portable() {
        let link = s.proxy(ports[0]).await?;
        let split = s.partition([&direct], [&handed]).await?;
        handed.write_stdin(format!("dial {}\n", link.port())).await?;
        handed.expect("dialled").await?;
        split.finish().await.held()?;
    }
    Ok(())
}

/// Runs that test with a binary of this mode, through a `wrapper`.
async fn from_a_closed_home(s: &Scenario, wrapper: Command, mode: u32) -> Result {
    let peer = s.copy(harness::bin!("peer"), "target/peer")?;
    fs::set_permissions(&peer, Permissions::from_mode(mode))?;
    let runner = e2e::inner_under(s, wrapper, "unprivileged::runs_a_binary_from_a_closed_home");

    told(s, runner, "").env("NEXTEST_BIN_EXE_peer", &peer).run().await?;

    assert_eq!((peer.metadata()?.mode() & 0o777, peer.metadata()?.nlink()), (mode, 1));
    Ok(())
}

#[harness::e2e]
#[case::linked(0o755)]
#[case::copied(0o700)]
async fn a_binary_under_a_closed_home_runs(s: Scenario, #[case] mode: u32) -> Result {
    from_a_closed_home(&s, s.command("env"), mode).await
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "setpriv")]
async fn it_can_be_inspected_with_the_rights_of_root_in_a_container(s: Scenario) -> Result {
    if !nix::unistd::geteuid().is_root() {
        s.skip("it needs root");
    }
    let fewer = ["--bounding-set", "-sys_ptrace,-sys_admin,-dac_read_search"];
    from_a_closed_home(&s, s.command("setpriv").args(fewer), 0o755).await
}

#[harness::e2e]
async fn it_owns_its_terminal(s: Scenario) -> Result {
    let shell = sh(&s, "echo hello > $(/usr/bin/tty)").unprivileged().terminal().start().await?;
    shell.expect("hello").await?;
    assert!(shell.wait().await?.status().success());
    Ok(())
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "git")]
async fn git_trusts_a_repository_from_either_user(s: Scenario) -> Result {
    s.command("git").args(["init", "--quiet"]).run().await?;
    s.command("git").arg("status").unprivileged().run().await?;
    s.command("git").arg("status").run().await?;
    Ok(())
}

#[harness::e2e]
async fn it_can_write_to_a_fresh_denied_target_and_so_be_caught(s: Scenario) -> Result {
    let early = s.deny_writes_fresh("early")?;
    let touch = |path| s.command("touch").arg(path).unprivileged().run();
    touch(early.path()).await?;
    let late = s.deny_writes_fresh("late")?;
    touch(late.path()).await?;

    for target in [&early, &late] {
        assert_eq!(target.finish().await.reasons(), ["created"]);
    }
    Ok(())
}

#[harness::e2e]
async fn giving_it_a_denied_file_is_no_write_if_it_was_described_first(s: Scenario) -> Result {
    s.write("config", "")?;
    let reader = s.command("cat").arg("config").unprivileged();
    let target = s.deny_writes("config")?;

    reader.run().await?;

    assert_ne!(target.finish().await.verdict(), harness::Verdict::Violated);
    Ok(())
}

#[harness::e2e]
async fn it_can_run_an_attached_command_and_read_its_marker(s: Scenario) -> Result {
    let shell = s.command("sh").unprivileged().start().await?;
    let attached = s.attached_command().start().await?;

    let (line, marker) = (attached.shell_command(), attached.marker_path().display());
    shell.write_stdin(format!("{line}; cat '{marker}'; exit\n")).await?;

    assert_eq!(shell.wait().await?.stdout(), attached.marker_contents());
    Ok(())
}

#[harness::shared]
fn settings(s: Scenario) -> Result<std::path::PathBuf> {
    Ok(s.write("etc/settings", "shared")?)
}

#[harness::e2e]
async fn it_reads_a_set_ups_files_and_leaves_them_as_they_are(s: Scenario) -> Result {
    let file = settings(&s)?;
    let access = || {
        let all = file.ancestors().take(4).map(|it| it.metadata().unwrap());
        Vec::from_iter(all.map(|it| (it.uid(), it.gid(), it.mode())))
    };
    let before = access();

    assert_eq!(s.command("cat").arg(&file).unprivileged().run().await?.stdout(), "shared");

    assert_eq!(s.write(&file, "").unwrap_err().kind(), harness::ErrorKind::Refused);
    assert_eq!(access(), before);
    Ok(())
}
