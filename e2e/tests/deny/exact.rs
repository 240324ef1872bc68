//! Denied targets: what needs inotify.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use fixtures::writers::{Mapping, act};
use harness::{Blocking, Result, Scenario, Verdict};

use crate::{assert_ends, writer};

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_program_that_only_reads_passes(s: Scenario) -> Result {
    s.write(".env", "TOKEN=1")?;
    s.write("vault/key", "old")?;
    for path in [".env", "vault", "absent/too"] {
        s.deny_writes(path)?;
        writer(&s, "read", path).await?;
    }
    s.deny_writes_fresh("proof.txt")?;
    Ok(())
}

#[harness::e2e]
async fn a_brief_file_at_the_end_of_a_dangling_link_is_caught(s: Scenario) -> Result {
    e2e::sh(&s, "mkdir vault; ln -s ../outside vault/link").run().await?;
    let target = s.deny_writes("vault")?;

    e2e::sh(&s, "echo > vault/link; rm outside").run().await?;

    assert_ends(&target.finish().await, Verdict::Violated, "changed");
    Ok(())
}

#[harness::e2e]
async fn a_store_that_is_undone_under_a_lasting_map_is_unproven(s: Scenario) -> Result {
    let mut mapping = Mapping::of(&s.write("secret", "old")?)?;
    mapping.flip();
    let target = s.deny_writes("secret")?;

    mapping.flip();
    mapping.flip();

    // If the page was written back in between, the file's times tell.
    let reasons = target.finish().await.reasons().join(" ");
    assert!(matches!(&*reasons, "opened-for-writing" | "changed"), "{reasons:?}");
    Ok(())
}

#[harness::e2e]
async fn an_unnamed_file_counts_only_once_it_is_linked(s: Scenario) -> Result {
    fs::create_dir(s.dir().join("vault"))?;
    let arm = || Ok::<_, harness::Error>([s.deny_writes("vault/secret")?, s.deny_writes("vault")?]);

    let targets = arm()?;
    writer(&s, "unnamed-file", "vault/secret").await?;
    for target in targets {
        target.finish().await.held()?;
    }

    let targets = arm()?;
    writer(&s, "link-unnamed-file", "vault/secret").await?;
    for (target, reason) in targets.iter().zip(["created", "changed"]) {
        assert_ends(&target.finish().await, Verdict::Violated, reason);
    }
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_write_behind_a_replaced_folder_is_unproven(s: Scenario) -> Result {
    for action in ["swap-parent", "swap-ancestor", "recreate-parent", "replace-parent"] {
        fs::create_dir_all(s.dir().join(action).join("parent"))?;
        let target = s.deny_writes(format!("{action}/parent/secret"))?;

        writer(&s, action, target.path()).await?;

        assert_ends(&target.finish().await, Verdict::Unproven, "parent-replaced");
    }
    Ok(())
}

#[harness::e2e]
async fn a_parent_removed_while_it_is_open_is_found_by_its_identity(s: Scenario) -> Result {
    fs::create_dir(s.dir().join("parent"))?;
    let _open = fs::File::open(s.dir().join("parent"))?;
    let target = s.deny_writes("parent/secret")?;

    writer(&s, "recreate-parent", target.path()).await?;

    let report = target.finish().await;
    assert_ends(&report, Verdict::Unproven, "parent-replaced");
    assert_ne!(report.details()["parent_before"], report.details()["parent_after"]);
    Ok(())
}

#[harness::e2e]
async fn an_ancestor_that_may_not_be_listed_is_watched_too(s: Scenario) -> Result {
    fs::create_dir_all(s.dir().join("closed/parent"))?;
    fs::set_permissions(s.dir().join("closed"), fs::Permissions::from_mode(0o300))?;
    s.deny_writes("closed/parent/secret")?.finish().await.held()?;
    let target = s.deny_writes("closed/parent/secret")?;

    writer(&s, "swap-ancestor", target.path()).await?;

    assert_ends(&target.finish().await, Verdict::Unproven, "parent-replaced");
    Ok(())
}

#[harness::e2e]
async fn the_same_name_in_a_parent_that_was_moved_away_is_no_violation(s: Scenario) -> Result {
    fs::create_dir(s.dir().join("parent"))?;
    let target = s.deny_writes("parent/secret")?;

    fs::rename(s.dir().join("parent"), s.dir().join("elsewhere"))?;
    s.write("elsewhere/secret", "new")?;

    assert_ends(&target.finish().await, Verdict::Unproven, "parent-replaced");
    Ok(())
}

#[harness::e2e]
async fn a_parent_that_comes_and_goes_is_unproven(s: Scenario) -> Result {
    let target = s.deny_writes("a/b/secret")?;

    writer(&s, "create", target.path()).await?;
    fs::remove_dir_all(s.dir().join("a"))?;

    let report = target.finish().await;
    assert_ends(&report, Verdict::Unproven, "parent-created");
    assert!(report.to_string().contains("create it before `deny_writes`"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn opening_for_writing_is_unproven(s: Scenario) -> Result {
    let target = s.deny_writes(s.write("secret", "old")?)?;

    writer(&s, "open-for-writing", "secret").await?;

    assert_ends(&target.finish().await, Verdict::Unproven, "opened-for-writing");
    Ok(())
}

#[harness::e2e]
async fn a_write_lost_to_a_full_queue_is_unproven_and_later_targets_are_not(s: Scenario) -> Result {
    let target = s.deny_writes("secret")?;

    let mut writer = std::process::Command::new(harness::bin!("writer"));
    assert!(writer.arg("overflow").arg(target.path()).status()?.success());

    let later = s.deny_writes("secret")?;
    assert_ends(&target.finish().await, Verdict::Unproven, "overflow");
    Ok(later.finish().await.held()?)
}

#[harness::e2e]
fn more_sibling_events_than_the_queue_holds_are_read_while_the_test_blocks(s: Scenario) -> Result {
    let target = s.deny_writes("secret")?;

    act("sibling-renames", target.path())?;

    Ok(target.finish().blocking().held()?)
}

#[harness::e2e]
async fn all_targets_share_one_instance_and_give_their_watches_back(s: Scenario) -> Result {
    let watches_of_each_instance = || -> Result<Vec<usize>> {
        let all = fs::read_dir("/proc/self/fdinfo")?.flatten();
        let all = all.filter_map(|fd| fs::read_to_string(fd.path()).ok());
        Ok(all.map(|info| info.matches("inotify wd:").count()).filter(|&n| n > 0).collect())
    };
    let first = s.deny_writes("secret")?;
    let [alone] = watches_of_each_instance()?[..] else { panic!("not one instance") };

    let mut targets = vec![first];
    for number in 0..300 {
        targets.push(s.deny_writes(s.write(number.to_string(), "old")?)?);
    }
    assert_eq!(watches_of_each_instance()?, [alone + 300]);

    for target in targets {
        target.finish().await.held()?;
    }
    s.deny_writes("secret")?;
    assert_eq!(watches_of_each_instance()?, [alone]);
    Ok(())
}

/// Each runs in a user namespace of its own, so that no other process meets what it does there.
#[cfg(feature = "programs")]
mod namespaced {
    use super::*;

    /// What an inner test printed under `unshare --user`, with these further arguments.
    async fn unshared(s: &Scenario, arguments: &[&str], test: &str) -> Result<String> {
        let output = s
            .command("unshare")
            .arg("--user")
            .args(arguments)
            .arg(std::env::current_exe()?)
            .args(["--ignored", "--exact", &format!("exact::namespaced::{test}")])
            .env("HARNESS_ARTIFACTS", s.dir())
            .output()
            .await?;
        assert_eq!(output.status().success(), output.stdout().contains(" 1 passed;"));
        Ok(format!("{}{}", output.stdout(), output.stderr()))
    }

    #[harness::e2e]
    #[ignore = "fails on purpose; another test runs it"]
    fn denies(s: Scenario) -> Result {
        s.deny_writes("secret")?;
        Ok(())
    }

    #[harness::e2e(requires = "unshare")]
    #[case::instances("instances")]
    #[case::watches("watches")]
    async fn running_out_names_the_limit(s: Scenario, #[case] what: &str) -> Result {
        let script = format!(r#"echo 0 > /proc/sys/user/max_inotify_{what} && exec "$@""#);

        let printed =
            unshared(&s, &["--map-root-user", "sh", "-c", &script, "sh"], "denies").await?;

        assert!(printed.contains(" 0 passed; 1 failed;"), "{printed}");
        assert!(printed.contains(&format!("(fs.inotify.max_user_{what})")), "{printed}");
        Ok(())
    }

    #[harness::e2e]
    #[ignore = "needs a namespace; another test runs it"]
    async fn unmounts(s: Scenario) -> Result {
        fs::create_dir(s.dir().join("disk"))?;
        s.command("mount").args(["-t", "tmpfs", "none", "disk"]).run().await?;
        let target = s.deny_writes("disk/secret")?;

        s.command("umount").arg("disk").run().await?;

        let report = target.finish().await;
        assert_eq!(report.verdict(), Verdict::Unproven, "{report}");
        assert!(report.reasons().contains(&"watch-lost"), "{report}");
        Ok(())
    }

    #[harness::e2e]
    #[ignore = "needs a namespace; another test runs it"]
    async fn closes_the_parent(s: Scenario) -> Result {
        let target = s.deny_writes(s.write("vault/key", "old")?)?;

        fs::set_permissions(s.dir().join("vault"), fs::Permissions::from_mode(0o000))?;

        assert_ends(&target.finish().await, Verdict::Unproven, "unreadable");
        Ok(())
    }

    #[harness::e2e(requires = "unshare")]
    #[case::unmounted(&["--map-root-user", "--mount"], "unmounts")]
    #[case::unreadable(&["--map-user=1000"], "closes_the_parent")]
    async fn a_target_that_goes_out_of_sight_is_unproven(
        s: Scenario,
        #[case] arguments: &[&str],
        #[case] test: &str,
    ) -> Result {
        let printed = unshared(&s, arguments, test).await?;

        assert!(printed.contains(" 1 passed;"), "{printed}");
        Ok(())
    }
}
