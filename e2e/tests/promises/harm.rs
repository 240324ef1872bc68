//! Nothing that a test does not own is removed, copied or changed; and what it owns does not stay.

use std::fs;
use std::path::PathBuf;

use harness::{ErrorKind, Result, Scenario, Signal};

use crate::{assert_says, case, fails, files_of, inner, passes, sh, up};

/// A folder of someone else's, with one file in it.
fn decoy(s: &Scenario) -> Result<PathBuf> {
    s.write("decoy/inner/precious", "mine")?;
    Ok(s.dir().join("decoy"))
}

fn assert_intact(s: &Scenario) {
    assert_eq!(fs::read_to_string(s.dir().join("decoy/inner/precious")).unwrap(), "mine");
}

async fn assert_not_copied(s: &Scenario) -> Result {
    assert_eq!(sh(s, "find artifacts -name precious -type f -size +0").run().await?.stdout(), "");
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn runs_a_script(s: Scenario) -> Result {
    let output =
        sh(&s, &case()).env("DECOY", std::env::var("DECOY").unwrap_or_default()).run().await?;
    println!("{}", output.stdout());
    Ok(())
}

#[harness::e2e]
#[case::work(r#"cd ..; rmdir work; ln -s "$DECOY" work"#)]
#[case::home(r#"rmdir "$HOME"; ln -s "$DECOY" "$HOME""#)]
#[case::sockets(r#"rm -r ../run; ln -s "$DECOY" ../run"#)]
#[case::below(r#"ln -s "$DECOY" link"#)]
#[case::root(
    r#"root=${PWD%/*}; rm -r "$root"; ln -s "$DECOY/.." "$root"; ln -s decoy "$DECOY/../work""#
)]
async fn a_link_is_not_followed(s: Scenario, #[case] script: &str) -> Result {
    let runner = inner(&s, "harm::runs_a_script", format!("{script}; exit 1"));
    fails(runner.env("DECOY", decoy(&s)?).env("TMPDIR", e2e::temp_folder(&s)?)).await?;

    assert_intact(&s);
    assert_not_copied(&s).await?;
    assert_eq!(s.dir().join("t").read_dir()?.count(), 0);
    Ok(())
}

#[harness::e2e]
async fn folders_of_any_depth_are_removed_with_few_descriptors(s: Scenario) -> Result {
    let wrapper = sh(&s, r#"ulimit -n 256; exec "$0" "$@""#);
    passes(e2e::inner_under(&s, wrapper, "harm::digs").env("TMPDIR", e2e::temp_folder(&s)?))
        .await?;
    assert_eq!(s.dir().join("t").read_dir()?.count(), 0);
    Ok(())
}

#[harness::e2e]
#[ignore = "another test runs it"]
fn digs(s: Scenario) -> Result {
    std::env::set_current_dir(s.dir())?;
    (0..3000).try_for_each(|_| {
        fs::create_dir("deep").and_then(|()| std::env::set_current_dir("deep"))
    })?;
    Ok(())
}

#[harness::e2e]
async fn a_folder_of_the_users_at_the_place_of_the_failure_files_stays(s: Scenario) -> Result {
    s.write("artifacts/Cargo.toml", "")?;
    let theirs = s.write(files_of(&s, "harm::runs_a_script").join("notes"), "mine")?;

    let printed = fails(inner(&s, "harm::runs_a_script", "exit 1")).await?;

    assert_eq!(fs::read_to_string(theirs)?, "mine");
    assert_says(printed, "harm.runs_a_script-e2e-");
    Ok(())
}

#[harness::e2e]
async fn a_test_of_the_same_name_in_another_package_keeps_its_failure_files(s: Scenario) -> Result {
    let (test, usual) = ("harm::runs_a_script", files_of(&s, "harm::runs_a_script"));
    fails(inner(&s, test, "exit 1")).await?;
    fs::remove_file(usual.join(".owner"))?;
    std::os::unix::fs::symlink("another package's", usual.join(".owner"))?;
    let folders = || usual.parent().unwrap().read_dir().unwrap().count();

    fails(inner(&s, test, "exit 1")).await?;
    assert_eq!(folders(), 2);
    passes(inner(&s, test, "true")).await?;

    assert_eq!(folders(), 1);
    assert!(usual.join("evidence.json").exists());
    Ok(())
}

#[harness::e2e]
async fn the_runners_mask_and_descriptors_do_not_reach_a_command(s: Scenario) -> Result {
    let wrapper = sh(&s, r#"umask 077; exec "$0" "$@" 7> inherited"#);
    let runner = e2e::inner_under(&s, wrapper, "harm::runs_a_script").arg("--show-output");

    let printed =
        passes(runner.env("CASE", "umask; (echo scribble >&7) 2> /dev/null; true")).await?;

    assert_says(printed, "0022");
    assert_eq!(fs::read_to_string(s.dir().join("inherited"))?, "");
    Ok(())
}

#[harness::e2e]
async fn cargo_installs_into_the_private_home(s: Scenario) -> Result {
    let root = sh(&s, "echo $CARGO_INSTALL_ROOT").run().await?;
    assert!(root.stdout().starts_with(s.home().to_str().unwrap()));

    let chosen = sh(&s, "echo $CARGO_INSTALL_ROOT").env("CARGO_HOME", s.dir()).run().await?;
    assert_eq!(chosen.stdout(), "\n");
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn uses_its_home(s: Scenario) -> Result {
    let script = r#"echo "$HOME ${XDG_CONFIG_HOME:-$HOME/.config} $CARGO_INSTALL_ROOT $TMPDIR $TMUX_TMPDIR $RUSTUP_HOME""#;
    let own = |script| std::process::Command::new("sh").args(["-c", script]).output();
    let usual = sh(&s, script).run().await?;

    assert!(
        s.normalize(usual.stdout())
            .starts_with("[home] [home]/.config [home]/.cargo [tmp] [scratch]")
    );
    assert!(usual.stdout().ends_with(&format!(" {}/.rustup\n", case())));
    assert_eq!(sh(&s, script).env_clear().run().await?.stdout(), usual.stdout());
    assert_eq!(own(script)?.stdout, usual.stdout_bytes());
    assert_eq!(own("shimmed")?.stdout, b"installed");

    assert_eq!(sh(&s, "printf %s $HOME").pass_env(["HOME"]).run().await?.stdout(), case());
    let bare = s.command("env").env_clear().env_remove("HOME").run().await?;
    assert!(!bare.stdout().contains("\nHOME="));
    Ok(())
}

#[harness::e2e]
async fn no_child_gets_the_users_home_but_installed_tools_are_found(s: Scenario) -> Result {
    let home = s.dir().join("user");
    s.write("user/.rustup/settings.toml", "")?;
    s.write("user/.pyenv/version", "installed")?;
    s.write("user/.pyenv/shims/shimmed", "#!/bin/sh\ncat \"${PYENV_ROOT:-$HOME/.pyenv}/version\"")?;
    let path = format!("{}/.pyenv/shims:{}", home.display(), std::env::var("PATH")?);

    let runner =
        inner(&s, "harm::uses_its_home", &home).env_remove("RUSTUP_HOME").env("PATH", path);
    passes(runner.env("HOME", &home).env("XDG_CONFIG_HOME", home.join("config"))).await.map(drop)
}

#[harness::e2e]
async fn no_write_leaves_the_test(s: Scenario) -> Result {
    let outside = e2e::temp_folder(&s)?;
    let script = r#"mkdir -p source/t; echo new | tee source/file source/t/file; echo mine > t/file; chmod 600 t/file
        ln -s "$PWD/t/file" soft; ln -s t/missing dangling; ln t/file hard || : > hard"#;
    sh(&s, script).run().await?;
    let (before, time) = (s.tree(&outside)?, outside.join("file").metadata()?.modified()?);
    let upwards = PathBuf::from("../..").join(outside.file_name().unwrap());

    for folder in ["t".into(), "t/new/er".into(), "new/../t".into(), upwards, outside.clone()] {
        let (file, source) = (folder.join("file"), s.dir().join("source"));
        let copies = [s.copy(source.join("file"), &file), s.copy(source, &folder)];
        for refused in copies.into_iter().chain([s.write(file, "#!")]) {
            assert_eq!(refused.as_ref().unwrap_err().kind(), ErrorKind::Refused);
            assert_says(refused.unwrap_err(), "If that is meant, use `std::fs`");
        }
    }
    for link in ["soft", "dangling", "hard"] {
        assert_eq!(s.read(s.write(link, "#!")?)?, "#!");
    }
    s.copy(s.dir().join("source"), ".")?;

    assert_eq!((s.tree(&outside)?, outside.join("file").metadata()?.modified()?), (before, time));
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn needs_files_of_the_harness(s: Scenario) -> Result {
    sh(&s, &case()).env("DECOY", std::env::var("DECOY")?).run().await?;
    let _ = s.stub("git");
    let _ = s.command("true").current_dir("/").unprivileged().run().await;
    let failing = sh(&s, "echo last words; exit 1").current_dir("/").start().await?;
    crate::gone(&s, &failing).await?;
    Err("on purpose".into())
}

#[harness::e2e]
#[case::its_folders(r#"for name in bin logs programs; do ln -s "$DECOY" ../$name; done"#)]
#[case::its_root(r#"root=${PWD%/*}; rm -r "$root"; ln -s "$DECOY" "$root""#)]
async fn the_harness_puts_no_file_of_its_own_behind_a_link(
    s: Scenario,
    #[case] script: &str,
) -> Result {
    let runner = inner(&s, "harm::needs_files_of_the_harness", script).env("DECOY", decoy(&s)?);
    let before = s.tree_without(".", ["artifacts", "t"])?;

    fails(runner.env("TMPDIR", e2e::temp_folder(&s)?)).await?;

    assert_eq!(s.tree_without(".", ["artifacts", "t"])?, before);
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn stays(s: Scenario) -> Result {
    println!("up {}", nix::unistd::getppid());
    s.wait_for_json(case()).await?;
    Ok(())
}

#[harness::e2e]
async fn a_later_run_removes_only_an_abandoned_scratch_folder(s: Scenario) -> Result {
    let temp = e2e::temp_folder(&s)?;
    let stays =
        inner(&s, "harm::stays", s.dir().join("go")).arg("--nocapture").env("TMPDIR", &temp);
    let later = inner(&s, "harm::runs_a_script", "true").env("TMPDIR", &temp);
    let (killed, living) = (stays.clone().start().await?, up(stays).await?);
    let warden = killed.wait_for_line("up").await?.rsplit(' ').next().unwrap().parse()?;
    passes(later.clone().env("HARNESS_KEEP", "1")).await?;
    fs::create_dir(temp.join("harness.worktree"))?;
    fs::write(temp.join("harness.worktree/notes"), "mine")?;

    killed.signal(Signal::Stop).await?;
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(warden), nix::sys::signal::SIGKILL)?;
    killed.signal(Signal::Kill).await?;
    killed.wait().await?;
    assert_eq!(temp.read_dir()?.count(), 4);
    passes(later).await?;

    assert_eq!(temp.read_dir()?.count(), 3);
    s.write("go", "true")?;
    assert!(living.wait().await?.status().success());
    assert_eq!(temp.read_dir()?.count(), 2);
    Ok(())
}

#[cfg(target_os = "linux")]
#[harness::e2e]
#[ignore = "another test runs it"]
async fn kills_a_server_with_shared_memory(s: Scenario) -> Result {
    let mut server = up(s.command(harness::bin!("crasher")).arg("--segment")).await?;
    let first = server.stdout().trim().to_owned();
    server.restart(Signal::Kill).await?;
    assert!(has_segment(&first), "a server may want it after a restart");
    println!("{first}\n{}", server.stdout().trim());
    Ok(())
}

#[cfg(target_os = "linux")]
fn has_segment(line: &str) -> bool {
    let table = fs::read_to_string("/proc/sysvipc/shm").unwrap();
    table.lines().any(|row| row.split_whitespace().nth(1) == line.strip_prefix("up "))
}

#[cfg(target_os = "linux")]
#[harness::e2e]
async fn only_the_tests_own_shared_memory_is_removed(s: Scenario) -> Result {
    let bystander = up(s.command(harness::bin!("crasher")).arg("--segment")).await?;

    let printed =
        passes(inner(&s, "harm::kills_a_server_with_shared_memory", "").arg("--show-output"))
            .await?;

    let left: Vec<_> =
        printed.lines().filter(|line| line.starts_with("up ")).map(has_segment).collect();
    assert_eq!(left, [false, false]);
    assert!(has_segment(bystander.stdout().trim()));
    Ok(())
}

#[cfg(feature = "programs")]
mod git {
    use super::*;

    #[harness::e2e]
    #[ignore = "needs variables; another test runs it"]
    async fn configures(s: Scenario) -> Result {
        sh(&s, "git config user.name x; env -i PATH=\"$PATH\" git config user.name x")
            .fails(128)
            .await?;
        std::process::Command::new("git")
            .args(["config", "user.name", "x"])
            .current_dir(s.dir())
            .status()?;
        Ok(())
    }

    #[harness::e2e(requires = "git")]
    #[case::around_tmpdir("TMPDIR", "t")]
    #[case::of_a_hook("GIT_DIR", ".git")]
    async fn git_does_not_reach_a_checkout(
        s: Scenario,
        #[case] variable: &str,
        #[case] path: &str,
    ) -> Result {
        // Short, so that only the checkout can be a reason to pass it over.
        let checkout = e2e::temp_folder(&s)?;
        sh(&s, "git init -q . && mkdir t").current_dir(&checkout).run().await?;
        let before = fs::read(checkout.join(".git/config"))?;

        passes(inner(&s, "harm::git::configures", "").env(variable, checkout.join(path))).await?;

        assert_eq!(fs::read(checkout.join(".git/config"))?, before);
        Ok(())
    }
}

#[cfg(all(target_os = "linux", feature = "programs"))]
mod mounts {
    use super::*;
    use crate::unshared;

    #[harness::e2e]
    #[ignore = "needs variables; another test runs it"]
    async fn writes_into_mounts(s: Scenario) -> Result {
        let script =
            r#"mkdir m; : > f; mount --bind "$DECOY" m; mount --bind "$DECOY/inner/precious" f"#;
        sh(&s, script).pass_env(["DECOY"]).run().await?;
        for path in ["f", "m/inner/precious", "m/new/file"] {
            assert_eq!(s.write(path, "").unwrap_err().kind(), ErrorKind::Refused);
            assert_eq!(s.symlink("x", path).unwrap_err().kind(), ErrorKind::Refused);
        }
        for path in ["f", "m", "m/inner/precious"] {
            assert_eq!(s.remove(path).unwrap_err().kind(), ErrorKind::Refused);
            let dated = s.set_modified(path, std::time::UNIX_EPOCH);
            assert_eq!(dated.unwrap_err().kind(), ErrorKind::Refused);
        }
        assert_eq!(s.mkdir("m/new").unwrap_err().kind(), ErrorKind::Refused);
        sh(&s, "umount m f").run().await?;
        Ok(())
    }

    #[harness::e2e(requires = ["unshare", "mount"])]
    async fn a_write_enters_no_mount(s: Scenario) -> Result {
        let runner =
            e2e::inner_under(&s, unshared(&s, "-m").await?, "harm::mounts::writes_into_mounts");
        passes(runner.env("DECOY", decoy(&s)?)).await?;
        assert_eq!(
            s.tree("decoy")?.to_string(),
            "inner/\ninner/precious\n  | mine\n  | \\ no newline at the end\n"
        );
        Ok(())
    }

    #[harness::e2e(requires = ["unshare", "mount"])]
    #[case::folder(r#"mkdir m; mount --bind "$DECOY" m"#, "work/m")]
    #[case::file(r#": > precious; mount --bind "$DECOY/inner/precious" precious"#, "work/precious")]
    #[case::twice(r#"mkdir m; mount --bind "$DECOY" m; mount --bind "$DECOY/inner" m"#, "work/m")]
    #[case::over_home(r#"mount --bind "$DECOY" "$HOME""#, "home")]
    async fn a_mount_is_detached_and_named_but_not_entered(
        s: Scenario,
        #[case] script: &str,
        #[case] place: &str,
        #[values("true", "false")] ending: &str,
    ) -> Result {
        let runner = e2e::inner_under(&s, unshared(&s, "-m").await?, "harm::runs_a_script");
        let runner = runner.env("CASE", format!("{script}; {ending}")).env("DECOY", decoy(&s)?);

        let printed = fails(runner.env("TMPDIR", e2e::temp_folder(&s)?)).await?;

        assert_intact(&s);
        assert_not_copied(&s).await?;
        assert_says(printed, &format!("/{place}\n  mount     it was detached"));
        assert_eq!(s.dir().join("t").read_dir()?.count(), 0);
        Ok(())
    }

    #[harness::e2e(requires = ["unshare", "mount"])]
    async fn detaching_a_shared_mount_spares_the_mounts_of_its_source(s: Scenario) -> Result {
        let script = r#"mount --bind "$DECOY" "$DECOY" && mount --make-shared "$DECOY" &&
            mount -t tmpfs none "$DECOY/inner" && echo mounted > "$DECOY/inner/file" && "$0" "$@"; cat "$DECOY/inner/file""#;
        let wrapper = unshared(&s, "-m").await?.args(["sh", "-c", script]);
        let runner = e2e::inner_under(&s, wrapper, "harm::runs_a_script").env("DECOY", decoy(&s)?);

        assert_says(
            fails(runner.env("CASE", r#"mkdir m; mount --rbind "$DECOY" m"#)).await?,
            "\nmounted\n",
        );
        Ok(())
    }

    #[harness::e2e(requires = ["unshare", "mount"])]
    async fn a_mount_that_cannot_be_detached_is_left_whole(s: Scenario) -> Result {
        // The runner is in a further namespace, in which the mount above is locked.
        let script = r#"mkdir -p t/harness.AAAAAAAA/m && mount --bind "$DECOY" t/harness.AAAAAAAA/m && : > t/harness.AAAAAAAA/own &&
            ln -s "$(cat /proc/sys/kernel/random/boot_id)" t/harness.AAAAAAAA/.harness && exec unshare -Urm "$0" "$@""#;
        let wrapper = unshared(&s, "-m").await?.args(["sh", "-c", script]);
        let runner = e2e::inner_under(&s, wrapper, "harm::runs_a_script").env("DECOY", decoy(&s)?);

        passes(runner.env("CASE", "true").env("TMPDIR", e2e::temp_folder(&s)?)).await?;

        assert_intact(&s);
        assert!(!s.dir().join("t/harness.AAAAAAAA/own").exists());
        Ok(())
    }
}
