//! The report of a failed test: its first cause, the later ones, and what to do next.

use std::path::Path;

use harness_base::evidence::{Event, EventKind, Topic, page, seconds};
use harness_base::protocol::Outcome;
use harness_base::{Secrets, Test, text, write_note};

const SHOWN_EVENTS: usize = 10;
const SHOWN_ENDINGS: usize = 5;
const SHOWN_FAILURES: usize = 10;

/// What a failure's help may name, and how a script says the same.
const IN_A_SCRIPT: [(&str, &str); 5] = [
    ("may_crash()", "put `@may_crash` before the command, or `may-crash = true` into a .toml file"),
    ("fails(code)", "give the exit code, as in `? 127`"),
    ("wait()", "add the step `$ @wait`, with the status below it"),
    ("stop()", "add the step `$ @stop`, with the status below it"),
    (
        "allow_leaks",
        "`$ @start` runs a program in the background, and `allow_leaks` is an option of `scripts!`",
    ),
];

pub(crate) fn render(test: &Test, outcome: &Outcome, secrets: &Secrets) -> String {
    let mut out = render_causes(test, outcome, secrets);
    write_note(&mut out, "rerun", &rerun(test, outcome));
    out
}

/// All but how to run it again.
pub(crate) fn render_causes(test: &Test, outcome: &Outcome, secrets: &Secrets) -> String {
    let [mut causes, failures, asides] = outcome.causes(SHOWN_ENDINGS);
    let [all_endings, all_failures, all_asides] = outcome.causes(usize::MAX);
    causes.extend(failures.into_iter().take(SHOWN_FAILURES));
    let all = all_endings.len() + all_failures.len() + all_asides.len();
    let (mut out, more) = (String::new(), all.saturating_sub(causes.len() + asides.len()));
    for (word, list) in [("\nthen ", &causes), ("\nalso ", &asides)] {
        for &cause in list {
            out += if out.is_empty() { "" } else { word };
            out += &cause.clone().at_place(test.place()).to_string();
        }
    }
    if more > 0 {
        out += &format!("\nthen {more} more, listed in evidence.json");
    }
    if test.script.is_some() {
        for (method, step) in IN_A_SCRIPT {
            if causes.iter().any(|cause| cause.note_text("help").contains(method)) {
                write_note(&mut out, "script", step);
            }
        }
    }
    // A panic's message comes cut short, and without the secrets that were known by then.
    let is_shown = |text: &str| {
        let text = secrets.hide(text.trim_end_matches('…'));
        causes.iter().any(|cause| secrets.hide(cause.message()).contains(&*text))
    };
    for panic in &outcome.panics {
        // A panic that became a failure has been shown already.
        if !is_shown(panic.split_once('\n').map_or("", |(_, message)| message)) {
            write_note(&mut out, "panic", panic);
        }
    }
    let quoted = |label: &str| {
        causes.iter().any(|it| it.has_note("command") && it.message().contains(label))
    };
    let last_lines = outcome.last_lines.iter().filter(|(label, _)| !quoted(label));
    write_note(&mut out, "output", &last_lines.map(|(_, lines)| &**lines).collect::<String>());
    write_note(&mut out, "timeline", &timeline(&outcome.timeline, outcome.began));
    write_note(&mut out, "cleanup", outcome.cleanup.as_deref().unwrap_or_default());
    // A secret that is a plain word must not garble the path or the command.
    secrets.hide(&out).into_owned() + &file_notes(test, outcome)
}

/// The notes that name the seed, the evidence folder, its page and a kept scratch folder.
pub(crate) fn file_notes(test: &Test, outcome: &Outcome) -> String {
    let mut out = String::new();
    if let Some(seed) = outcome.seed {
        write_note(&mut out, "seed", &seed.to_string());
    }
    for (label, folder) in [("files", &outcome.files), ("kept", &outcome.kept)] {
        if let Some(folder) = folder {
            write_note(&mut out, label, &test.shown_folder(folder.as_path()));
        }
    }
    if let Some(folder) = &outcome.files {
        write_note(&mut out, "page", &(test.shown_folder(folder.as_path()) + page::FILE));
    }
    out
}

/// A line for each of the last few things that happened. A start shares its line with what came of it.
fn timeline(events: &[Event], began: u64) -> String {
    let is_start = |event: &Event| matches!(event.kind, EventKind::Start(_));
    let came_of_it =
        |event: &Event| matches!(event.topic, Topic::Ready | Topic::Exit | Topic::Death);
    let runs = events.chunk_by(|a, b| a.source == b.source && is_start(a) && came_of_it(b));
    let lines = runs.map(|run| {
        let (Event { source, kind, .. }, at) = (&run[0], seconds(began, run[0].logged));
        let whats: Vec<_> = run.iter().map(|event| text::excerpt(&event.text, 80)).collect();
        let who = match kind {
            EventKind::Start(line) if line.split(' ').next() == Some(source) => format!("`{line}`"),
            EventKind::Start(line) => format!("{source} `{line}`"),
            _ => source.clone(),
        };
        format!("{at:.3} {who}: {}", whats.join(", ")).replace('\n', "\\n")
    });
    let mut lines: Vec<String> = lines.collect();
    if lines.len() > SHOWN_EVENTS {
        lines.splice(..lines.len() - SHOWN_EVENTS, ["…".into()]);
    }
    lines.join("\n")
}

pub(super) fn rerun(test: &Test, outcome: &Outcome) -> String {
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
    let name = test.entry();
    words.extend(["--", "--exact", &name]);
    if std::env::args_os().any(|it| it == "--ignored" || it == "--include-ignored") {
        words.push("--include-ignored");
    }
    let command = words.into_iter().map(text::quote).collect::<Vec<_>>().join(" ");
    match outcome.seed {
        Some(seed) => format!("HARNESS_SEED={seed} {command}"),
        None => command,
    }
}
