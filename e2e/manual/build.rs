//! Gathers the Rust examples and the scripts of the README, the manual and the API docs into one test
//! file, so that each is compiled and run as written. rustdoc only compiles the former.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn files(path: &Path) -> Vec<PathBuf> {
    // `harness/docs` is a link to the manual.
    if path.is_symlink() {
        return Vec::new();
    }
    let Ok(entries) = fs::read_dir(path) else { return vec![path.into()] };
    entries.flat_map(|entry| files(&entry.expect("an entry").path())).collect()
}

/// The Markdown in a page, or in the doc comments of a source file.
fn markdown<'a>(file: &Path, text: &'a str) -> Vec<&'a str> {
    if file.extension().is_some_and(|it| it != "rs") {
        return text.lines().collect();
    }
    let comment = |line: &'a str| line.strip_prefix("///").or(line.strip_prefix("//!"));
    let comments = text.lines().filter_map(|line| comment(line.trim_start()));
    comments.map(|line| line.strip_prefix(' ').unwrap_or(line)).collect()
}

/// Shows a line that rustdoc hides, and makes a test of the function that wraps a method's example.
fn reveal(line: &str) -> String {
    match line.strip_prefix("# ") {
        Some(head) if head.contains("fn example(") => format!("#[harness::e2e] {head}"),
        hidden => hidden.unwrap_or(line).into(),
    }
}

/// The tags and the lines of each fenced block. A longer fence may enclose a shorter one.
fn blocks<'a>(lines: &[&'a str]) -> Vec<(&'a str, Vec<&'a str>)> {
    let mut blocks = Vec::new();
    let mut lines = lines.iter().copied();
    while let Some(opening) = lines.find(|line| line.starts_with("```")) {
        let tags = opening.trim_start_matches('`');
        let fence = &opening[..opening.len() - tags.len()];
        blocks.push((tags, lines.by_ref().take_while(|line| *line != fence).collect()));
    }
    blocks
}

/// Has an example's `scripts!` run `script`, in place of the reader's folder.
fn with_scripts(code: &str, script: &Path) -> String {
    let Some((before, rest)) = code.split_once("scripts!(\"") else { return code.into() };
    let (_, after) = rest.split_once('"').expect("a whole string");
    format!("{before}scripts!({script:?}{after}")
}

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let (scripts, stand_in) = (out.join("scripts"), out.join("stand_in.md"));
    if scripts.exists() {
        fs::remove_dir_all(&scripts).expect("OUT_DIR is writable");
    }
    fs::create_dir(&scripts).expect("OUT_DIR is writable");
    fs::write(&stand_in, "```console\n$ hello\n...\n```\n").expect("OUT_DIR is writable");

    let mut pages = Vec::new();
    for source in ["../../README.md", "../../docs", "../../harness"] {
        println!("cargo::rerun-if-changed={source}");
        pages.extend(files(Path::new(source)));
    }
    pages.retain(|page| page.extension().is_some_and(|it| it == "md" || it == "rs"));
    pages.sort();
    let mut examples = format!("harness::scripts!({scripts:?});\n");
    for page in pages {
        let name = page.with_extension("").to_string_lossy().to_lowercase();
        let name = name.replace("../", "").replace("harness/", "").replace(['-', '.', '/'], "_");
        let text = fs::read_to_string(&page).expect("a readable page");
        for (number, (tags, lines)) in (1..).zip(blocks(&markdown(&page, &text))) {
            if tags == "markdown" {
                fs::write(scripts.join(format!("{name}_{number}.md")), lines.join("\n") + "\n")
                    .expect("OUT_DIR is writable");
            }
            if !tags.is_empty() && !tags.starts_with("rust") {
                continue;
            }
            if tags.contains("programs") {
                examples += "#[cfg(feature = \"programs\")]\n";
            }
            // As in the suites, a module called `exact` needs the Linux back end.
            let module = if tags.contains("exact") { "exact" } else { "example" };
            let code = Vec::from_iter(lines.into_iter().map(reveal)).join("\n");
            let mut code = with_scripts(&code, &stand_in);
            if tags.contains("no_run") {
                code = code
                    .replace("#[harness::e2e", "#[ignore = \"the suites run it\"] #[harness::e2e");
            }
            writeln!(examples, "mod {name}_{number} {{ mod {module} {{\n{code}\n}} }}")
                .expect("a string grows");
        }
    }
    // Their evidence is not stored here: the suites have the snapshots.
    let examples = examples.replace(", snapshot)]", ")]").replace("(snapshot)]", "]");
    fs::write(out.join("examples.rs"), examples).expect("OUT_DIR is writable");
}
