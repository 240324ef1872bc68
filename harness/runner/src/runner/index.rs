//! `index.html`, which lists the failures of the latest run, and below them those of earlier runs.
//!
//! Each failure leaves an entry in its own folder, which goes with that folder. Whichever process
//! finds the index out of date writes it anew from the entries, under a lock on the root folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use harness_base::evidence::{Artifacts, page};
use harness_base::protocol::Outcome;
use harness_base::{Secrets, Test, files, scaled, scratch, secret, sort, text};
use harness_sys::{self as sys, Pid};

use crate::lineage::{is_nextest, lineage};

/// The second is for a folder in which the first is the user's own.
const NAMES: [&str; 2] = ["index.html", "harness-index.html"];
/// How an index of ours begins. The latest run's id follows.
const MARK: &str = "<!doctype html><!-- harness: the failures up to the run ";
/// An entry has three lines: its run's id, that run's name, and its item in the list.
const ENTRY: &str = ".entry";
/// The same, once its page says that it is stale.
const STALE_ENTRY: &str = ".entry-stale";
const STALE: &str =
    "<p id=\"stale\">This page is from an earlier run. A later one has begun since.</p>\n";
/// After this long, the index is written without the lock. It is still replaced in one step.
const LOCK_LIMIT: Duration = Duration::from_secs(10);

/// All that one `cargo test` or nextest starts; without either, this process.
pub(super) struct Run {
    id: String,
    /// Its command line and its process.
    pub(super) name: String,
}

pub(super) static RUN: LazyLock<Run> = LazyLock::new(Run::find);
/// How the end of this process names the index, if a test has failed.
static NAMED: OnceLock<String> = OnceLock::new();

impl Run {
    fn find() -> Self {
        let starter = lineage().find(|row| row.name == b"cargo" || is_nextest(row));
        let owner = starter.map_or_else(|| sys::Id::of(std::process::id() as Pid), |row| row.id);
        let mut words = sys::arguments(owner.pid);
        if let Some(program) = words.first_mut() {
            *program = Path::new(program).file_name().unwrap_or_default().into();
        }
        let line = text::excerpt(&text::command_line(&words), 200);
        let id = format!("{}-{}", owner.pid, owner.start);
        Self { id, name: format!("{} (process {})", one_line(&line), owner.pid) }
    }
}

/// Takes a test off the index, and has the index say which run is the latest. Makes none.
pub(super) fn note_test(test: &Test) {
    let Some((_, index)) = find_index().filter(|(_, index)| !index.is_empty()) else { return };
    if !index.starts_with(&heading()) || index.contains(&label(test)) {
        let _ = rewrite(test);
    }
}

/// Lists a test that has failed. That failure is reported anyway, so nothing here is an error.
pub(super) fn note_failure(test: &Test, outcome: &Outcome, secrets: &Secrets) {
    let artifacts = Artifacts::of(test);
    let folder = match &outcome.files {
        Some(folder) => folder.as_path(),
        None => {
            artifacts.clear();
            let Ok(folder) = artifacts.claim() else { return };
            folder
        }
    };
    let mut name = label(test);
    if outcome.files.is_some()
        && let Ok(below) = folder.strip_prefix(Artifacts::root())
    {
        // Our folders' names need no escapes.
        name = format!("<a href=\"./{}/{}\">{name}</a>", below.display(), page::FILE);
    }
    let [endings, failures, _] = outcome.causes(1);
    let Some(cause) = endings.first().or(failures.first()) else { return };
    let place = cause.blamed().map_or(test.place(), |(file, line)| format!("{file}:{line}"));
    let message = text::html(&one_line(&text::excerpt(&secrets.hide(cause.message()), 300)));
    let (place, date) = (text::html(&one_line(&place)), text::date(SystemTime::now()));
    let item =
        format!("<li>{name} <small>{place}, <time>{date}</time></small><p>{message}</p></li>");
    let entry = format!("{}\n{}\n{item}\n", RUN.id, text::html(&secrets.hide(&RUN.name)));
    if files::write_private(&folder.join(ENTRY), entry.as_bytes()).is_ok()
        && let Ok(index) = rewrite(test)
        && NAMED.set(test.shown_folder(&index).trim_end_matches('/').into()).is_ok()
    {
        sys::at_exit(name_index);
    }
}

extern "C" fn name_index() {
    if let Some(index) = NAMED.get() {
        let _ = writeln!(io::stderr(), "The failures of this run are listed in {index}");
    }
}

/// The address of the index from a test's folder.
pub(super) fn address() -> Option<String> {
    Some(format!("../../{}", find_index()?.0.file_name()?.display()))
}

fn label(test: &Test) -> String {
    format!("<b>{}</b>", text::html(&one_line(&super::full_name(test))))
}

fn one_line(text: &str) -> String {
    text::printable(&secret::hide(text)).replace('\n', " ")
}

fn heading() -> String {
    format!("{MARK}{} -->\n", RUN.id)
}

/// Where the index is and what it has, which is nothing if it does not exist yet.
fn find_index() -> Option<(PathBuf, String)> {
    let mut free = None;
    for name in &NAMES {
        let path = Artifacts::root().join(name);
        if path.symlink_metadata().is_err() {
            free = free.or(Some((path, String::new())));
        } else if let Ok(index) = fs::read_to_string(&path)
            && index.starts_with(MARK)
        {
            return Some((path, index));
        }
    }
    free
}

/// Writes the index, or removes it if no failure is left. `test` is the one that runs now.
fn rewrite(test: &Test) -> io::Result<PathBuf> {
    let (root, deadline) = (File::open(Artifacts::root())?, Instant::now() + scaled(LOCK_LIMIT));
    while sys::try_lock(&root).is_ok_and(|is_ours| !is_ours) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
    let (path, _) = find_index().ok_or(io::ErrorKind::AlreadyExists)?;
    let mut entries = Vec::new();
    for binary in &folders_in(Artifacts::root()) {
        for folder in &folders_in(binary) {
            let Some(entry) = read_entry(folder) else { continue };
            // A test clears its own folder, but not those that shards gave to parts of its seeds.
            let is_part =
                folder.file_name().unwrap_or_default().to_string_lossy().contains(".seeds_");
            if is_part && entry.contains(&label(test)) && !entry.starts_with(&RUN.id) {
                scratch::remove(folder);
            } else {
                entries.push(entry);
            }
        }
    }
    if entries.is_empty() {
        return fs::remove_file(&path).map(|()| path);
    }
    sort::ascending(&mut entries);
    let (mut latest, mut count, mut earlier, mut last_run) = (String::new(), 0, String::new(), "");
    for entry in &entries {
        let Some((id, rest)) = entry.split_once('\n') else { continue };
        let Some((name, item)) = rest.split_once('\n') else { continue };
        if id == RUN.id {
            latest += item;
            count += 1;
            continue;
        } else if id != last_run {
            earlier += &format!("</ol><h3>{name}</h3><ol>");
            last_run = id;
        }
        earlier += item;
    }
    let (title, date) = (text::count(count, "failure"), text::date(SystemTime::now()));
    let parts = [&title, &title, &text::html(&RUN.name), &date, &latest, &earlier];
    let index = heading() + &page::fill(include_str!("index.html"), &parts.map(String::as_str));
    files::write_private(&path, index.as_bytes()).map(|()| path)
}

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    let Ok(entries) = fs::read_dir(folder) else { return folders };
    for entry in entries {
        if let Ok(entry) = entry
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
        {
            folders.push(entry.path());
        }
    }
    folders
}

/// If the entry is another run's, this also has its page say so.
fn read_entry(folder: &Path) -> Option<String> {
    if !Artifacts::is_marked(folder) {
        return None;
    }
    let Ok(entry) = fs::read_to_string(folder.join(ENTRY)) else {
        return fs::read_to_string(folder.join(STALE_ENTRY)).ok();
    };
    if !entry.starts_with(&format!("{}\n", RUN.id))
        && fs::rename(folder.join(ENTRY), folder.join(STALE_ENTRY)).is_ok()
        && let Ok(mut page) = File::options().append(true).open(folder.join(page::FILE))
        && let Ok(written) = page.metadata().and_then(|page| page.modified())
    {
        let _ = page.write_all(STALE.as_bytes());
        let _ = page.set_modified(written);
    }
    Some(entry)
}
