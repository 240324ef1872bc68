//! Seeded scripts: whatever a disk leaves of one is among the states that a crash test tries.

use std::collections::BTreeSet;
use std::sync::Mutex;

use harness::disk::Disk;
use harness::rng::SeededRng;
use harness::{Result, Scenario};

use super::{calls, furnish, listing};

const SCRIPTS: usize = if cfg!(feature = "slow") { 150 } else { 8 };
const FILES: [&str; 5] = ["old", "old", "new", "sub/in", "dir/new"];
const FOLDERS: [&str; 3] = [".", "sub", "dir"];

/// A step that only adds something.
fn growth(rng: &mut SeededRng, letter: char) -> String {
    let (file, other) = (*rng.pick(&FILES), *rng.pick(&FILES));
    match rng.below(6) {
        0 => "-mkdir dir".into(),
        1 => format!("-link {file} {other}"),
        2 => format!("-open {file} wca"),
        _ => format!("-open {file} wca; -write {letter} 2"),
    }
}

fn change(rng: &mut SeededRng, letter: char) -> String {
    let (file, other, at) = (*rng.pick(&FILES), *rng.pick(&FILES), rng.below(6));
    match rng.below(16) {
        0 | 1 => format!("-rename {file} {other}"),
        2 => format!("-unlink {file}"),
        3 => format!("-open {file} wct; -write {letter} 2"),
        4 => format!("-open {file} w; -pwrite {at} {letter} 2"),
        5 => format!("-open {file} w; -truncate {at}"),
        6 => (*rng.pick(&[
            "-rename sub dir",
            "-rmdir dir",
            "-swap sub old",
            "-unlink sub/in; -rmdir sub",
        ]))
        .into(),
        7 => format!("-chmod {file} 700"),
        8 => format!("-swap {file} {other}"),
        9 => format!("-open ../{letter} wc; -write {letter} 2; -rename ../{letter} {file}"),
        10 => format!("-rename {file} ../gone-{letter}"),
        11 => format!("-write {letter} 1"),
        _ => growth(rng, letter),
    }
}

fn sync(rng: &mut SeededRng, letter: char) -> String {
    let (file, folder) = (*rng.pick(&FILES), *rng.pick(&FOLDERS));
    match rng.below(6) {
        0 => "-fsync".into(),
        1 => "-fdatasync".into(),
        2 => format!("-fsync {file}"),
        3 => format!("-open {file} wcas; -write {letter} 1"),
        _ => format!("-fsync {folder}"),
    }
}

type Step = fn(&mut SeededRng, char) -> String;

/// Each step has a letter of its own.
fn script(rng: &mut SeededRng, letters: &str, step: Step, syncs: f64) -> String {
    let steps =
        letters.chars().map(|it| if rng.chance(syncs) { sync(rng, it) } else { step(rng, it) });
    format!("open old wa; {}", Vec::from_iter(steps).join("; "))
}

/// A disk follows those, and a crash test does not.
fn without_writes_to_removed_files(script: &str) -> String {
    let calls = script.split("; ").map(|call| match call.split(' ').next() {
        Some("-unlink" | "-rename") => format!("{call}; open ../spare wc"),
        _ => call.into(),
    });
    Vec::from_iter(calls).join("; ")
}

fn reset(s: &Scenario) -> Result {
    s.remove("top")?;
    s.write("top/data/untouched", "u")?;
    furnish(s, "top/data")
}

/// What a crash test shows its check once the script has exited.
async fn states_at_the_end(s: &Scenario, script: &str) -> Result<BTreeSet<String>> {
    reset(s)?;
    let (folder, states) = (s.dir().join("top/data"), Mutex::new(BTreeSet::new()));
    let command = super::super::calls(s, script).current_dir(&folder);
    let report = s.crash_test(&folder, command).power_loss().check(async |state| {
        // A crash test also tries its check on a ruined folder.
        if s.read("top/data/untouched")? != "u" {
            return Err("it is ruined".into());
        }
        let listing = listing(&folder)?;
        if state.exited() {
            states.lock().expect("no panic").insert(listing);
        }
        Ok(())
    });
    report.await.held()?;
    Ok(states.into_inner()?)
}

async fn left(s: &Scenario, disk: &Disk, script: &str, keeps_some: bool) -> Result<String> {
    reset(s)?;
    calls(s, disk, script).run().await?;
    if keeps_some { disk.power_cut().keep_some() } else { disk.power_cut() }.await?;
    listing(disk.path())
}

#[harness::e2e(timeout = "20m")]
async fn every_cut_leaves_a_state_of_the_model(s: Scenario) -> Result {
    let (disk, mut rng, mut distinct) = (s.disk("top/data")?, s.rng(), BTreeSet::new());
    let appends = "open old wa; write a 4000; write b 4000; write c 400".to_owned();
    let overwrites =
        "open old wa; write a 9000; fsync; open old w; pwrite 8000 b 2000; pwrite 0 c 5000";
    let scripts =
        (0..SCRIPTS).map(|_| format!("mkdir made; {}", script(&mut rng, "abcde", change, 0.25)));
    for script in scripts.chain([appends, overwrites.into(), overwrites.into()]) {
        let script = without_writes_to_removed_files(&script);
        let states = states_at_the_end(&s, &script).await?;
        for keeps_some in [false, true, true, true] {
            let left = left(&s, &disk, &script, keeps_some).await?;
            assert!(states.contains(&left), "`{script}` left `{left}`, and not one of {states:#?}");
            distinct.insert(left);
        }
    }
    assert!(distinct.len() > SCRIPTS, "only {} states were left", distinct.len());
    Ok(())
}

#[harness::e2e(timeout = "20m")]
async fn of_a_script_that_only_adds_the_plain_cut_leaves_the_least_state(s: Scenario) -> Result {
    let (disk, mut rng) = (s.disk("top/data")?, s.rng());
    let size = |state: &&String| state.chars().filter(|it| *it != '_').count();
    for _ in 0..SCRIPTS / 2 {
        let script = format!("mkdir made; {}", script(&mut rng, "abcef", growth, 0.4));
        let states = states_at_the_end(&s, &script).await?;
        let least = states.iter().min_by_key(|state| (size(state), state.len()));
        assert_eq!(Some(&left(&s, &disk, &script, false).await?), least, "after `{script}`");
    }
    Ok(())
}

#[harness::e2e(timeout = "20m")]
async fn the_plain_cut_undoes_any_long_script_back_to_its_last_sync(s: Scenario) -> Result {
    let (disk, mut rng) = (s.disk("top/data")?, s.rng());
    for _ in 0..SCRIPTS {
        let first = script(&mut rng, "abcdefghij", change, 0.2);
        let second = script(&mut rng, "ABCDEFGHIJKLMNOPQRSTUVWXYZ", change, 0.0);
        let second = second.trim_start_matches("open old wa; ");
        reset(&s)?;
        super::super::calls(&s, &first).current_dir(disk.path()).run().await?;
        let synced = listing(disk.path())?;

        let script = format!("{first}; syncfs .; open ../spare wc; -open old wa; {second}");
        assert_eq!(left(&s, &disk, &script, false).await?, synced, "after `{script}`");
    }
    Ok(())
}
