//! Divides a test's seeds between the shards of `cargo nextest run --partition`.
//!
//! nextest deals out whole tests, by name. So its list gets `test::seeds_0..50` and `test::seeds_50..100`
//! in place of `test`. It runs each of those parts exactly once, however it deals.

use std::ffi::OsString;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use harness_base::Test;
use harness_sys as sys;

use super::range;
use crate::lineage::{is_nextest, lineage};

/// Between the name of a test and the seeds of a part. No function has dots in its name.
const MARK: &str = "::seeds_";
/// `count` and `slice` deal in turn, so one part for each shard is enough. `hash` deals by chance.
const PARTS_FOR_HASH: u64 = 8;

/// Before `main`: lists the parts if nextest asks for the tests, or leads libtest to the test of a part.
pub(crate) fn answer_nextest() {
    let words = arguments();
    let result = match words.iter().find_map(|word| split(word)) {
        Some((test, _)) if !words.iter().any(|word| word == test) => enter(test),
        None if words.iter().any(|word| word == "--list") => list(),
        _ => Ok(()),
    };
    if let Err(error) = result {
        eprintln!("harness: cannot divide the seeds between shards: {error}");
        sys::exit_now(101);
    }
}

/// The seeds of the part of `test` that this process is to run, if it is to run one.
pub(super) fn part_of(test: &Test) -> Option<Range<u64>> {
    let words = arguments();
    let mut parts = words.iter().filter_map(|word| split(word));
    parts.find(|(name, _)| *name == test.entry()).map(|(_, seeds)| seeds)
}

pub(super) fn name(test: &str, seeds: &Range<u64>) -> String {
    format!("{test}{MARK}{seeds:?}")
}

fn split(part: &str) -> Option<(&str, Range<u64>)> {
    let (test, seeds) = part.rsplit_once(MARK).filter(|(_, seeds)| seeds.contains(".."))?;
    Some((test, range::parse(seeds).filter(|seeds| !seeds.is_empty())?))
}

fn arguments() -> Vec<String> {
    texts(std::env::args_os().collect())
}

fn texts(words: Vec<OsString>) -> Vec<String> {
    words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// This program, with the same arguments.
fn again() -> io::Result<Command> {
    let mut command = Command::new(sys::own_executable()?);
    command.arg0(std::env::current_exe()?).args(std::env::args_os().skip(1));
    Ok(command)
}

/// libtest runs a test that any of its filters names, and the part's name stays for [`part_of`].
fn enter(test: &str) -> io::Result<()> {
    Err(again()?.arg(test).exec())
}

/// Returns if the list is to be libtest's own. Then a test runs all its seeds, or reports a bad setting.
fn list() -> io::Result<()> {
    let Ok(Some(seeds)) = range::wanted() else { return Ok(()) };
    let Some(nextest) = lineage().skip(1).find(is_nextest) else { return Ok(()) };
    let words = texts(sys::arguments(nextest.id.pid));
    let Some(count) = count_parts(&words).filter(|_| !may_need_whole_names(&words)) else {
        return Ok(());
    };
    let listed = again()?.env_remove(range::VARIABLE).stderr(Stdio::inherit()).output()?;
    if !listed.status.success() {
        return Err(io::Error::other(format!("listing the tests ended with {}", listed.status)));
    }
    let mut stdout = io::stdout().lock();
    for line in String::from_utf8_lossy(&listed.stdout).lines() {
        let Some(test) = line.strip_suffix(": test") else {
            writeln!(stdout, "{line}")?;
            continue;
        };
        for part in divide(&seeds, count) {
            writeln!(stdout, "{}: test", name(test, &part))?;
        }
    }
    stdout.flush()?;
    sys::exit_now(0)
}

/// How many parts suit nextest's command line, which alone tells of the shards.
fn count_parts(words: &[String]) -> Option<u64> {
    let mut rest = words.iter().skip_while(|word| !word.starts_with("--partition"));
    let option = rest.next()?;
    let value = option.strip_prefix("--partition=").or(rest.next().map(String::as_str))?;
    let shards: u64 = value.rsplit_once('/')?.1.parse().ok().filter(|shards| *shards > 1)?;
    Some(if value.starts_with("hash:") { shards.saturating_mul(PARTS_FOR_HASH) } else { shards })
}

/// Whether nextest's command line or settings have a filter that could match a test and miss its parts.
/// Settings in a file of another name may have one.
fn may_need_whole_names(words: &[String]) -> bool {
    let here = std::env::current_dir().unwrap_or_default();
    let mut text = words.concat();
    for folder in here.ancestors() {
        text += &std::fs::read_to_string(folder.join(".config/nextest.toml")).unwrap_or_default();
    }
    text.retain(|letter| !letter.is_whitespace());
    ["--exact", "config-file", "test(=", "test(/", "test(#"]
        .iter()
        .any(|filter| text.contains(filter))
}

/// At most `count` parts of about one size, none of them empty.
fn divide(seeds: &Range<u64>, count: u64) -> Vec<Range<u64>> {
    let length = seeds.end - seeds.start;
    let count = count.min(length);
    let bound = |index: u64| seeds.start + index * (length / count) + index.min(length % count);
    (0..count).map(|index| bound(index)..bound(index + 1)).collect()
}
