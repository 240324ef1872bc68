//! Disks: power cuts for running programs, and a capacity.

mod capacity;
mod losses;
mod model;
mod programs;
#[cfg(feature = "programs")]
mod trials;
mod verdicts;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use harness::disk::Disk;
use harness::{Command, Result, Scenario};

/// Makes the calls of `script` in the disk's folder.
fn calls(s: &Scenario, disk: &Disk, script: &str) -> Command {
    super::calls(s, script).current_dir(disk.path()).on_disk(disk)
}

/// Everything in `folder`, as in `a=x*3 d/ d/b= l->a`. A mode is shown unless it is the usual one.
fn listing(folder: &Path) -> Result<String> {
    let mut words = Vec::new();
    list(folder, "", &mut words)?;
    Ok(words.join(" "))
}

fn list(folder: &Path, prefix: &str, words: &mut Vec<String>) -> Result {
    let mut paths = fs::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let file = path.symlink_metadata()?;
        let name = format!("{prefix}{}", path.file_name().unwrap_or_default().display());
        let mode = match file.mode() & 0o777 {
            0o644 | 0o755 | 0o777 => String::new(),
            mode => format!("({mode:o})"),
        };
        if file.is_dir() {
            words.push(format!("{name}{mode}/"));
            list(&path, &format!("{name}/"), words)?;
        } else if file.is_symlink() {
            words.push(format!("{name}->{}", fs::read_link(&path)?.display()));
        } else if file.is_file() {
            words.push(format!("{name}{mode}={}", runs(&fs::read(&path)?)));
        } else {
            words.push(format!("{name}|"));
        }
    }
    Ok(())
}

/// With `_` for a zero, and a count for more than two of a kind.
fn runs(bytes: &[u8]) -> String {
    let runs = bytes.chunk_by(|a, b| a == b).map(|run| {
        let letter = if run[0] == 0 { "_".into() } else { run[0].escape_ascii().to_string() };
        if run.len() > 2 { format!("{letter}*{}", run.len()) } else { letter.repeat(run.len()) }
    });
    runs.collect()
}

/// Fills `folder` as `old=old sub/ sub/in=in`, whatever the test's umask.
fn furnish(s: &Scenario, folder: &str) -> Result {
    s.write(format!("{folder}/old"), "old")?;
    s.write(format!("{folder}/sub/in"), "in")?;
    for (name, mode) in [("old", 0o644), ("sub", 0o755), ("sub/in", 0o644)] {
        let mode = std::os::unix::fs::PermissionsExt::from_mode(mode);
        fs::set_permissions(s.dir().join(folder).join(name), mode)?;
    }
    Ok(())
}

const FURNISHED: &str = "old=old sub/ sub/in=in";
