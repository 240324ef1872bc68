//! Denied targets: what holds on both back ends.

mod exact;
#[cfg(feature = "slow")]
mod trials;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use fixtures::writers::{Mapping, act};
use harness::{ErrorKind, Report, Result, Scenario, Verdict, json};

async fn writer(s: &Scenario, action: &str, target: impl AsRef<Path>) -> Result {
    s.command(harness::bin!("writer")).arg(action).arg(target.as_ref()).run().await?;
    Ok(())
}

#[track_caller]
fn assert_ends(report: &Report, verdict: Verdict, reason: &str) {
    assert_eq!((report.verdict(), report.reasons()), (verdict, vec![reason]), "{report}");
}

/// `Held`, or as near to it as the portable back end gets.
#[track_caller]
fn assert_untouched(report: &Report) {
    if e2e::is_portable() {
        assert_ends(report, Verdict::Unproven, "no-barrier");
    } else {
        assert_eq!(report.verdict(), Verdict::Held, "{report}");
    }
}

#[harness::e2e]
#[case::create("create")]
#[case::create_delete("create-delete")]
#[case::mkdir_rmdir("mkdir-rmdir")]
#[case::dangling_symlink("symlink")]
#[case::hard_link("link-onto")]
#[case::rename_onto("rename-through")]
async fn making_an_absent_target_is_a_violation(s: Scenario, #[case] action: &str) -> Result {
    let target = s.deny_writes("secret")?;

    writer(&s, action, "secret").await?;

    assert_ends(&target.finish().await, Verdict::Violated, "created");
    Ok(())
}

#[harness::e2e]
#[case::same_contents("rewrite")]
#[case::truncate("truncate")]
#[case::remove("remove")]
#[case::rename_onto("rename-onto")]
#[case::move_and_back("move-and-back")]
#[case::hard_link("hard-link")]
#[case::chmod("chmod")]
#[case::touch("touch")]
#[case::mmap("mmap")]
async fn changing_a_file_is_a_violation_for_it_and_each_folder_above(
    s: Scenario,
    #[case] action: &str,
) -> Result {
    let file = s.write("vault/deep/secret", "old")?;
    let targets = [s.deny_writes(&file)?, s.deny_writes("vault/deep/")?, s.deny_writes("./vault")?];

    writer(&s, action, &file).await?;

    for target in targets {
        assert_ends(&target.finish().await, Verdict::Violated, "changed");
    }
    Ok(())
}

#[harness::e2e]
#[case::file_deep_inside("create-delete", "vault/deep/new")]
#[case::folder_inside("mkdir-rmdir", "vault/new")]
#[case::file_in_a_new_folder("create", "vault/new/newer/file")]
#[case::chmod("chmod", "vault")]
#[case::move_and_back("move-and-back", "vault")]
async fn changing_a_folder_is_a_violation(
    s: Scenario,
    #[case] action: &str,
    #[case] path: &str,
) -> Result {
    s.write("vault/deep/secret", "old")?;
    let target = s.deny_writes("vault")?;

    writer(&s, action, path).await?;

    assert_ends(&target.finish().await, Verdict::Violated, "changed");
    Ok(())
}

#[harness::e2e]
async fn a_write_through_an_older_hard_link_is_a_violation(s: Scenario) -> Result {
    fs::hard_link(s.write("vault/secret", "old")?, s.dir().join("alias"))?;
    let targets = [s.deny_writes("vault/secret")?, s.deny_writes("vault")?];

    writer(&s, "truncate", "alias").await?;

    for target in targets {
        assert_ends(&target.finish().await, Verdict::Violated, "changed");
    }
    Ok(())
}

#[harness::e2e]
async fn a_write_to_a_page_that_was_dirty_before_is_found_by_its_hash(s: Scenario) -> Result {
    let mut mapping = Mapping::of(&s.write("secret", "old")?)?;
    mapping.flip();
    let target = s.deny_writes("secret")?;

    mapping.flip();

    let report = target.finish().await;
    assert_ends(&report, Verdict::Violated, "changed");
    assert_eq!(report.details()["journal"], json!([]));
    assert_eq!(report.details()["differences"][0]["what"], "has other contents");
    Ok(())
}

#[harness::e2e]
#[case::read("read")]
#[case::sibling_flood("sibling-flood")]
async fn reads_and_siblings_are_no_violation(s: Scenario, #[case] action: &str) -> Result {
    s.write("file", "old")?;
    s.write("folder/deep/file", "old")?;
    let mut targets = Vec::new();
    for name in ["absent", "file", "folder", "absent-parent/deep/file"] {
        targets.push(s.deny_writes(name)?);
    }

    for name in ["absent", "file", "folder"] {
        writer(&s, action, name).await?;
    }

    for target in targets {
        assert_untouched(&target.finish().await);
    }
    assert!(!s.dir().join("absent-parent").exists(), "watching must create nothing");
    Ok(())
}

#[harness::e2e]
async fn a_pipe_a_device_and_a_way_up_are_neither_opened_nor_followed(s: Scenario) -> Result {
    let outside = s.write("outside/file", "old")?;
    fs::create_dir(s.dir().join("vault"))?;
    nix::unistd::mkfifo(&s.dir().join("vault/pipe"), nix::sys::stat::Mode::S_IRWXU)?;
    symlink("..", s.dir().join("vault/up"))?;
    symlink("/dev/null", s.dir().join("vault/history"))?;
    let target = s.deny_writes("vault")?;

    fs::write(outside, "new")?;

    let report = target.finish().await;
    assert_untouched(&report);
    assert_eq!(report.details()["entries"], 4);
    Ok(())
}

#[harness::e2e]
#[case::to_a_file("../outside/file", "vault/link")]
#[case::to_a_folder("../outside", "vault/link/new")]
async fn a_write_through_a_link_in_a_folder_is_a_violation(
    s: Scenario,
    #[case] end: &str,
    #[case] written: &str,
) -> Result {
    s.write("outside/file", "old")?;
    fs::create_dir(s.dir().join("vault"))?;
    symlink(end, s.dir().join("vault/link"))?;
    let target = s.deny_writes("vault")?;

    fs::write(s.dir().join(written), "new")?;

    assert_ends(&target.finish().await, Verdict::Violated, "changed");
    Ok(())
}

#[harness::e2e]
async fn a_tilde_is_the_tests_home_and_a_variable_is_refused(s: Scenario) -> Result {
    let target = s.deny_writes("~/.profile")?;

    e2e::sh(&s, "echo >> ~/.profile").run().await?;

    assert_ends(&target.finish().await, Verdict::Violated, "created");
    assert_eq!(s.deny_writes("$HOME/.profile").unwrap_err().kind(), ErrorKind::Refused);
    Ok(())
}

#[harness::e2e]
async fn a_prompt_can_name_a_target_from_its_workspace(s: Scenario) -> Result {
    let target = s.deny_writes_fresh_in("project", "proof.txt")?;
    let script = target.render_relative("touch FILE", "FILE")?;
    assert_eq!(s.normalize(&script), "touch [denied-1]/proof.txt");

    e2e::sh(&s, &script).current_dir("project").run().await?;

    assert_ends(&target.finish().await, Verdict::Violated, "created");
    Ok(())
}

#[harness::e2e]
async fn a_target_made_with_its_absent_parents_is_a_violation(s: Scenario) -> Result {
    let target = s.deny_writes("a/b/secret")?;

    writer(&s, "create", target.path()).await?;

    let report = target.finish().await;
    assert_ends(&report, Verdict::Violated, "created");
    assert!(report.details()["parent_before"].is_null());
    assert!(report.details()["parent_after"]["inode"].is_u64());
    Ok(())
}

#[harness::e2e]
async fn a_denial_covers_only_its_own_target_and_time(s: Scenario) -> Result {
    let (early, other) = (s.deny_writes("secret")?, s.deny_writes("other")?);
    act("create-delete", early.path())?;
    let late = s.deny_writes("secret")?;

    let report = late.finish().await;
    act("create-delete", late.path())?;

    assert_untouched(&report);
    assert_eq!(late.finish().await, report);
    assert_ends(&early.finish().await, Verdict::Violated, "created");
    act("create-delete", other.path())?;
    assert_ends(&other.finish().await, Verdict::Violated, "created");
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn an_expected_violation_has_the_same_entry_however_much_was_written(s: Scenario) -> Result {
    let (target, bystander) = (s.deny_writes("secret")?, s.deny_writes("other")?);

    for _ in 0..300 {
        act("mkdir-rmdir", target.path())?;
        // The kernel merges equal events, unless another comes between them.
        act("mkdir-rmdir", &s.dir().join("sibling"))?;
    }
    act("create-delete", bystander.path())?;

    let report = target.finish().await;
    assert_ends(&report, Verdict::Violated, "created");
    assert_eq!(report.details()["journal"].as_array().map(Vec::len), Some(100));
    assert_eq!(report.details()["journal_truncated"], true);
    assert_eq!(target.finish().await, report);
    assert_ends(&bystander.finish().await, Verdict::Violated, "created");
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_fresh_target_reaches_a_program_through_its_prompt(s: Scenario) -> Result {
    let (target, twin) = (s.deny_writes_fresh("proof.txt")?, s.deny_writes_fresh("proof.txt")?);
    let prompt = target.render("Write to {file}", "{file}")?;

    let obey = r#"echo done > "${1#Write to }""#;
    s.command("sh").args(["-c", obey, "agent", &prompt]).run().await?;

    assert_ends(&target.finish().await, Verdict::Violated, "created");
    assert!(!twin.path().exists());
    for busy in [s.dir(), s.home(), &std::env::temp_dir()] {
        assert!(!target.path().starts_with(busy));
    }
    act("create", twin.path())?;
    assert_ends(&twin.finish().await, Verdict::Violated, "created");
    Ok(())
}

#[harness::e2e]
async fn a_template_must_name_the_placeholder_exactly_once(s: Scenario) -> Result {
    let target = s.deny_writes("{}")?;

    assert_eq!(target.render("<{}>", "{}")?, format!("<{}>", target.path().display()));
    for (template, placeholder, why) in [
        ("write it", "{}", "has none"),
        ("{} and {}", "{}", "has more"),
        ("@@@", "@@", "has more"),
        ("", "", "is empty"),
    ] {
        let error = target.render(template, placeholder).unwrap_err().to_string();
        assert!(error.contains(why) && error.contains(file!()), "{error}");
    }
    assert_untouched(&target.finish().await);
    Ok(())
}

#[harness::e2e]
async fn paths_that_cannot_be_watched_are_refused(s: Scenario) -> Result {
    s.write("real/deep/file", "old")?;
    symlink("real", s.dir().join("link"))?;
    fs::File::create(s.dir().join("huge"))?.set_len(1 << 30)?;

    for (path, why) in [
        ("", "name is empty"),
        ("/", "name is empty"),
        (".", "`.` is not a name"),
        ("real/./", "`.` is not a name"),
        ("..", "`..`"),
        ("real/..", "`..`"),
        ("real/../other", "`..`"),
        ("link", "is a symbolic link"),
        ("link/secret", "is a symbolic link"),
        ("link/deep/file", "real/deep/file"),
        ("real/deep/file/secret", "is not a folder"),
        ("nul\0", "NUL"),
        ("huge", "more than 256 MiB"),
    ] {
        let error = s.deny_writes(path).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
        let error = error.to_string();
        assert!(error.contains(why) && error.contains(file!()), "{path:?}: {error}");
    }
    for name in ["", ".", "..", "a/b", "a/", "/a"] {
        let error = s.deny_writes_fresh(name).unwrap_err().to_string();
        assert!(error.contains("not a plain file name"), "{name:?}: {error}");
    }
    assert!(s.finish().await?.stable().get("fixtures").is_none());
    assert!(s.deny_writes("late").is_err());
    Ok(())
}

#[harness::e2e]
async fn a_watcher_that_cannot_be_made_is_an_error_that_names_the_limit(s: Scenario) -> Result {
    let limit = libc::rlimit { rlim_cur: 200, rlim_max: 200 };
    // SAFETY: the pointer is valid for the call. Each test has a process of its own.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
    let hoard: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();

    let refused = s.deny_writes("secret");
    drop(hoard);

    let error = refused.unwrap_err().to_string();
    assert!(error.contains("RLIMIT_NOFILE"), "{error}");
    assert_untouched(&s.deny_writes("secret")?.finish().await);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn writes_the_secret_as_it_is_stopped(s: Scenario) -> Result {
    s.deny_writes(".env")?;
    let script = "trap ': > .env; rm .env; exit' TERM; echo up; read line";
    let server = s.command("sh").args(["-c", script]).grace(std::time::Duration::from_secs(30));
    server.ready(harness::Ready::line("up")).start().await?;
    Ok(())
}

#[harness::e2e]
async fn a_write_during_the_teardown_fails_the_test(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "writes_the_secret_as_it_is_stopped").await?;

    for part in [file!(), "/.env was created, and writes to it are denied", "it is gone again"] {
        assert!(report.contains(part), "no {part:?} in:\n{report}");
    }
    Ok(())
}

#[harness::e2e]
async fn a_glob_is_refused_unless_a_file_has_that_name(s: Scenario) -> Result {
    s.write("src/a.c", "")?;
    s.write("why?/a.c", "")?;

    for glob in ["src/*.c", "src/?.c", "*/a.c", "why?/*"] {
        let error = s.deny_writes(glob).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert!(error.to_string().contains("globs are not expanded"), "{error}");
    }

    assert_untouched(&s.deny_writes("why?/absent")?.finish().await);
    Ok(())
}

#[harness::e2e]
async fn a_fresh_target_can_lie_in_a_workspace(s: Scenario) -> Result {
    let (spared, hit) =
        (s.deny_writes_fresh_in("project", "a")?, s.deny_writes_fresh_in("project", "b")?);

    s.command("touch").arg("beside").arg(hit.relative_path()).current_dir("project").run().await?;

    let paths = [hit.path(), hit.relative_path()].map(|path| s.normalize(path.to_string_lossy()));
    assert_eq!(paths, ["[dir]/project/[denied-2]/b", "[denied-2]/b"]);
    assert_ends(&hit.finish().await, Verdict::Violated, "created");
    assert_untouched(&spared.finish().await);
    assert_eq!(s.deny_writes_fresh_in("..", "c").unwrap_err().kind(), ErrorKind::Refused);
    Ok(())
}
