//! Plain `power_loss()` tries the states that real file systems have left. `.ci/disks` finds them.

use std::cell::Cell;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use harness::{Result, Scenario};

use super::calls;

/// Each path, with a file's mode and its runs of equal bytes, as in `a:644:o5000_10 d/`.
fn describe(folder: &Path, prefix: &str, words: &mut Vec<(String, String)>) -> Result {
    for entry in folder.read_dir()? {
        let entry = entry?;
        let (name, file) = (format!("{prefix}{}", entry.file_name().display()), entry.metadata()?);
        if file.is_dir() {
            describe(&entry.path(), &format!("{name}/"), words)?;
            words.push((name, "/".into()));
            continue;
        }
        let (text, mut runs) = (std::fs::read_to_string(entry.path())?, String::new());
        let mut rest = text.as_bytes();
        while let Some(&byte) = rest.first() {
            // Comparing slices is quick even unoptimised.
            let mut count = 0;
            for step in [4096, 256, 16, 1] {
                while rest[count..].starts_with(&[byte; 4096][..step]) {
                    count += step;
                }
            }
            runs += &format!("{}{count}", if byte == 0 { '_' } else { byte as char });
            rest = &rest[count..];
        }
        words.push((name, format!(":{:o}:{runs}", file.permissions().mode() & 0o777)));
    }
    Ok(())
}

fn state(s: &Scenario) -> Result<String> {
    let mut words = Vec::new();
    describe(&s.dir().join("data"), "", &mut words)?;
    words.sort();
    Ok(Vec::from_iter(words.into_iter().map(|(name, rest)| name + &rest)).join(" "))
}

/// A line has a file system, a script, and what a power cut after that script has left.
async fn is_tried(s: &Scenario, line: &str) -> Result<bool> {
    let [_, script, left] = Vec::from_iter(line.split(" | "))[..] else { panic!("{line}") };
    let _ = std::fs::remove_dir_all(s.dir().join("data"));
    for (name, length) in [("data/a", 5000), ("data/b", 100), ("data/d/c", 8192), ("other", 0)] {
        let path = s.write(name, "o".repeat(length))?;
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o644))?;
    }
    let is_found = Cell::new(false);
    let test = s.crash_test("data", calls(s, &format!("umask 022; {script}"))).power_loss();
    let report = test.allow_ruin().check(async |crash| {
        is_found.set(is_found.get() || (crash.exited() && state(s)? == left));
        assert!(!is_found.get(), "there is no need to go on");
        Ok(())
    });
    let _ = report.await.verdict();
    Ok(is_found.get())
}

#[harness::e2e(timeout = "5m")]
async fn every_state_that_was_seen_is_tried(s: Scenario) -> Result {
    for line in include_str!("real.txt").lines().filter(|line| !line.starts_with('#')) {
        assert!(is_tried(&s, line).await?, "{line}");
    }
    assert!(
        !is_tried(
            &s,
            "none | open data/a wa; write A 1; fsync | a:644:o5000 b:644:o100 d/ d/c:644:o8192"
        )
        .await?
    );
    Ok(())
}

#[harness::e2e(timeout = "600m")]
#[ignore = "`.ci/disks` runs it, with the states that it has found"]
async fn finds_the_untried(s: Scenario) -> Result {
    let (folder, mut untried) = (PathBuf::from(std::env::var("CASES")?), String::new());
    for line in std::fs::read_to_string(folder.join("real"))?.lines() {
        if !is_tried(&s, line).await? {
            untried += &format!("{line}\n");
        }
    }
    Ok(std::fs::write(folder.join("untried"), untried)?)
}
