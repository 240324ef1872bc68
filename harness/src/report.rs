//! The report of a failed test: its first cause, the later ones, and what to do next.

use std::path::{Path, PathBuf};

use crate::error::write_note;
use crate::support::Test;
use crate::text;
use crate::warden::protocol::{Event, Outcome};

const SHOWN_EVENTS: usize = 12;
const SHOWN_FAILURES: usize = 10;

pub(crate) fn render(test: &Test, outcome: &Outcome) -> String {
    let mut out = String::new();
    for (index, failure) in outcome.failures.iter().take(SHOWN_FAILURES).enumerate() {
        let lead = if index == 0 { "" } else { "\nthen " };
        out += &format!("{lead}{}", failure.clone().at_place(test.place()));
    }
    if let more @ 1.. = outcome.failures.len().saturating_sub(SHOWN_FAILURES) {
        out += &format!("\nthen {more} more, listed in evidence.json");
    }
    for panic in &outcome.panics {
        // A panic that became a failure has been shown already.
        let message = panic.split_once('\n').map_or("", |(_, message)| message);
        if !outcome.failures.iter().any(|failure| failure.message().contains(message)) {
            write_note(&mut out, "panic", panic);
        }
    }
    write_note(&mut out, "timeline", &timeline(&outcome.timeline));
    write_note(&mut out, "cleanup", outcome.cleanup.as_deref().unwrap_or_default());
    out += &where_to_look(test, outcome);
    write_note(&mut out, "rerun", &rerun(test));
    out
}

/// The notes that name the evidence folder and a kept scratch folder.
pub(crate) fn where_to_look(test: &Test, outcome: &Outcome) -> String {
    let mut out = String::new();
    let workspace = test.workspace().unwrap_or_default();
    for (label, folder) in [("files", &outcome.files), ("kept", &outcome.kept)] {
        if let Some(folder) = folder.as_ref().map(|folder| PathBuf::from(folder.to_os())) {
            write_note(
                &mut out,
                label,
                &format!("{}/", folder.strip_prefix(&workspace).unwrap_or(&folder).display()),
            );
        }
    }
    out
}

fn timeline(events: &[Event]) -> String {
    let shown = &events[events.len().saturating_sub(SHOWN_EVENTS)..];
    let one_source = shown.iter().all(|event| event.source == shown[0].source);
    let mut out = String::from(if shown.len() < events.len() { "…" } else { "" });
    for (index, Event { at, source, what }) in shown.iter().enumerate() {
        if !out.is_empty() {
            out += if index > 0 && index % 6 == 0 { "\n" } else { " · " };
        }
        let source = if one_source { String::new() } else { format!("{source} ") };
        out += &format!("{at:.3} {source}{}", text::excerpt(what, 60));
    }
    out
}

fn rerun(test: &Test) -> String {
    let mut words = vec!["cargo", "test"];
    words.extend(test.package.into_iter().flat_map(|package| ["-p", package]));
    // A crate's name has underscores where its target's may have hyphens; the path has the truth.
    let stems =
        Path::new(test.file).iter().filter_map(|part| Path::new(part).file_stem()?.to_str());
    let target = stems.into_iter().rfind(|stem| stem.replace('-', "_") == test.binary());
    match test.bin_name {
        _ if test.integration => words.extend(["--test", target.unwrap_or(test.binary())]),
        Some(bin) => words.extend(["--bin", bin]),
        None => words.push("--lib"),
    }
    let name = test.name();
    words.extend(["--", "--exact", &name]);
    if std::env::args_os()
        .any(|argument| argument == "--ignored" || argument == "--include-ignored")
    {
        words.push("--include-ignored");
    }
    words.into_iter().map(text::quote).collect::<Vec<_>>().join(" ")
}
