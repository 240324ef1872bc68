//! Denied targets: 10,000 trials each way. The actions run in this process and the report is taken
//! straight after, which leaves the watcher the least time.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fixtures::writers::act;
use harness::{Blocking, Result, Scenario, Verdict};

const TRIALS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    Absent,
    File,
    /// The folder above an absent file.
    Folder,
    FolderWithFile,
}

use Target::{Absent, File, Folder, FolderWithFile};

/// Sets the scene in `parent`, and returns the path to deny and the path to act on.
fn prepare(parent: &Path, target: Target) -> Result<(PathBuf, PathBuf)> {
    let file = parent.join("secret");
    fs::create_dir_all(parent)?;
    let _ = fs::remove_file(&file);
    if matches!(target, File | FolderWithFile) {
        fs::write(&file, "old")?;
    }
    Ok((if matches!(target, Absent | File) { file.clone() } else { parent.into() }, file))
}

mod exact {
    use super::*;

    #[harness::e2e(timeout = "300s")]
    fn no_change_is_ever_held(s: Scenario) -> Result {
        use Verdict::{Unproven, Violated};
        let kinds = [
            ("create-delete", Absent, Some(Violated)),
            ("create-delete", Folder, Some(Violated)),
            ("mkdir-rmdir", Absent, Some(Violated)),
            ("symlink", Absent, Some(Violated)),
            ("link-onto", Absent, Some(Violated)),
            ("link-unnamed-file", Absent, Some(Violated)),
            ("rename-through", Absent, Some(Violated)),
            ("rewrite", File, Some(Violated)),
            ("rename-onto", File, Some(Violated)),
            ("move-and-back", File, Some(Violated)),
            ("hard-link", File, Some(Violated)),
            ("chmod", FolderWithFile, Some(Violated)),
            ("chmod", File, Some(Violated)),
            ("mmap", File, Some(Violated)),
            // Whether this moves the timestamps is up to the file system.
            ("mmap-undone", File, None),
            ("swap-parent", Absent, Some(Unproven)),
            ("swap-parent", File, Some(Unproven)),
            ("swap-ancestor", Absent, Some(Unproven)),
            ("recreate-parent", Absent, Some(Unproven)),
            ("replace-parent", Absent, Some(Unproven)),
        ];
        let mut counts = BTreeMap::<_, usize>::new();
        for (action, target, expected) in kinds.into_iter().cycle().take(TRIALS) {
            let (denied, file) = prepare(&s.dir().join("ancestor/parent"), target)?;
            let denial = s.deny_writes(denied)?;

            act(action, &file)?;

            let report = denial.finish().blocking();
            assert_ne!(report.verdict(), Verdict::Held, "{action} on {target:?}");
            assert!(expected.is_none_or(|it| it == report.verdict()), "{action}: {report}");
            *counts.entry(format!("{:?}", report.verdict())).or_default() += 1;
        }
        println!("{counts:?}");
        Ok(())
    }

    #[harness::e2e(timeout = "300s")]
    fn a_file_made_and_removed_just_before_the_end_is_always_seen(s: Scenario) -> Result {
        for _ in 0..TRIALS {
            let denial = s.deny_writes("secret")?;

            act("create-delete", denial.path())?;

            crate::assert_ends(&denial.finish().blocking(), Verdict::Violated, "created");
        }
        Ok(())
    }

    #[harness::e2e(timeout = "300s")]
    fn reads_and_busy_siblings_never_raise_an_alarm(s: Scenario) -> Result {
        s.write("file", "old")?;
        s.write("folder/deep/file", "old")?;
        let done = AtomicBool::new(false);
        let trials = || -> Result {
            for name in ["absent", "file", "folder"].into_iter().cycle().take(TRIALS) {
                let denial = s.deny_writes(name)?;

                act("read", denial.path())?;
                act("siblings", denial.path())?;

                denial.finish().blocking().held()?;
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let neighbour = scope.spawn(|| {
                let mut rounds = 0;
                while !done.load(SeqCst) {
                    act("siblings", &s.dir().join("neighbour")).expect("the neighbour can write");
                    rounds += 1;
                }
                rounds
            });
            let outcome = trials();
            done.store(true, SeqCst);
            println!("the neighbour made {} files meanwhile", 2 * neighbour.join().unwrap());
            outcome
        })
    }
}
