//! Making folders and links, dating files and removing them.

use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use e2e::{assert_says, sh};
use harness::{ErrorKind, Result, Scenario};

#[harness::e2e]
fn folders_and_links_are_made_with_their_parents(s: Scenario) -> Result {
    assert_eq!(s.mkdir("a/b/")?, s.dir().join("a/b"));
    s.mkdir("a")?;
    s.write("links/was-a-file", "")?;
    assert_eq!(s.symlink("../a", "links/was-a-file")?, s.dir().join("links/was-a-file"));
    s.symlink("a", "again")?;
    s.symlink("nowhere", "again")?;
    s.mkdir("links/was-a-file/c")?;

    insta::assert_snapshot!(s.tree(".")?, @r"
    a/
    a/b/
    a/c/
    again -> nowhere
    links/
    links/was-a-file -> ../a
    ");
    assert_says(s.symlink("x", "a").unwrap_err(), "is a directory");
    assert_says(s.mkdir(s.write("file", "")?).unwrap_err(), "Not a directory");
    Ok(())
}

#[harness::e2e]
async fn remove_takes_a_folder_whole_and_a_link_alone(s: Scenario) -> Result {
    let script = "mkdir -p kept gone/locked; touch file kept/f gone/locked/f; chmod 500 gone/locked
        ln -s ../kept gone/link; ln -s kept link; ln -s nowhere dangling";
    sh(&s, script).run().await?;

    for path in ["file", "gone", "link/", "dangling"] {
        s.remove(path)?;
    }

    assert_says(s.remove("kpet/f").unwrap_err(), "has kept");
    assert_says(s.set_modified("kpet/f", UNIX_EPOCH).unwrap_err(), "has kept");
    assert_eq!(s.tree(".")?.to_string(), "kept/\nkept/f (empty)\n");
    Ok(())
}

#[harness::e2e]
fn a_time_is_set_exactly(s: Scenario) -> Result {
    let file = s.write("file", "")?;
    s.symlink("file", "link")?;
    let span = Duration::new(1_000_000_000, 500_000_000);

    for (path, dated, time) in [
        ("file", &*file, UNIX_EPOCH + span),
        ("link", &*file, UNIX_EPOCH - span),
        (".", s.dir(), UNIX_EPOCH + span),
    ] {
        s.set_modified(path, time)?;
        assert_eq!(dated.metadata()?.modified()?, time);
    }
    Ok(())
}

#[harness::e2e]
fn nothing_outside_the_tests_folders_changes(s: Scenario) -> Result {
    let outside = tempfile::tempdir_in(s.dir().ancestors().nth(2).unwrap())?;
    let precious = outside.path().join("precious");
    fs::write(&precious, "mine")?;
    let (before, time) = (s.tree(&outside)?, precious.metadata()?.modified()?);
    s.symlink(&outside, "out")?;
    s.symlink(&precious, "soft")?;
    fs::hard_link(&precious, s.dir().join("hard"))?;
    let by_dots = Path::new("../..").join(outside.path().file_name().unwrap());

    let mut refusals = Vec::new();
    for folder in [outside.path(), "out".as_ref(), &by_dots] {
        refusals.push(s.mkdir(folder.join("new")).map(drop));
        refusals.push(s.symlink("x", folder.join("precious")).map(drop));
        refusals.push(s.remove(folder.join("precious")));
        refusals.push(s.set_modified(folder.join("precious"), UNIX_EPOCH));
    }
    refusals.extend(["out", "soft", "hard"].map(|path| s.set_modified(path, UNIX_EPOCH)));
    refusals.extend([".", "", "..", "missing/.."].map(|path| s.remove(path)));
    refusals.push(s.remove(s.home()));
    for (index, refusal) in refusals.into_iter().enumerate() {
        assert_eq!(refusal.map_err(|it| it.kind()), Err(ErrorKind::Refused), "case {index}");
    }
    s.symlink("x", "soft")?;
    s.remove("out")?;
    s.remove("hard")?;

    assert_eq!(s.tree(&outside)?, before);
    assert_eq!(precious.metadata()?.modified()?, time);
    Ok(())
}

#[harness::e2e]
async fn an_unprivileged_command_may_use_the_new_folders(s: Scenario) -> Result {
    let shell = s.command("sh").arg("-e").unprivileged().start().await?;
    s.mkdir("made/deep")?;
    s.symlink("nowhere", "linked/dangling")?;

    shell.write_stdin("touch made/deep/file; rm linked/dangling; exit\n").await?;
    assert!(shell.wait().await?.status().success());
    Ok(())
}
