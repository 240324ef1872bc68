//! The modules of the library have no cycles. Between its crates, the compiler sees to that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Folders whose parts import each other in no cycle.
const ACYCLIC: &[&str] = &[
    "warden/src",
    "core/src",
    "core/src/process",
    "core/src/process/command/endings",
    "core/src/process/command/logs",
    "core/src/process/command/output",
    "core/src/process/command/setup",
    "core/src/process/command/start",
    "core/src/terminal",
    "runner/src/shared",
    "scripts/src",
    "chaos/src/chaos",
    "fakes/src",
    "fakes/src/attached",
    "fakes/src/engine",
    "fakes/src/stub",
    "fakes/src/worker",
    "http/src",
    "checks/src",
    "checks/src/proxy",
    "checks/src/tmux",
    "network/src",
    "network/src/hosts",
];

fn source(path: &str) -> PathBuf {
    std::path::absolute("../harness").expect("a working directory").join(path)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).expect("a folder").map(|entry| entry.expect("an entry").path()).collect()
}

fn name(path: &Path) -> String {
    match path.file_stem().expect("a name").to_string_lossy() {
        name if name == "lib" => "mod".into(),
        name => name.into(),
    }
}

/// What a file, or each file in a folder, names through `crate::` or `super::`, as paths from the root.
fn imports(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return entries(path).iter().flat_map(|entry| imports(entry)).collect();
    }
    let text = fs::read_to_string(path).expect("a source file");
    let code = text.split("#[cfg(test)]").next().unwrap_or_default();
    let code: Vec<_> = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let module = if name(path) == "mod" { path.parent().expect("a folder") } else { path };
    let root = path.ancestors().find(|folder| folder.ends_with("src"));
    let resolve = |words: &str| {
        let mut target = module.to_owned();
        for word in words.split("::") {
            match word {
                "crate" => target = root.expect("a crate").into(),
                "super" => drop(target.pop()),
                word => target.push(word),
            }
        }
        target
    };
    // A visibility is no import.
    let code =
        code.join("\n").replace("pub(in crate::", "pub(in ").replace("pub(in super::", "pub(in ");
    // `super::{a, b}` is `super::a` and `super::b`.
    let groups = code.split(';').filter_map(|it| it.trim().strip_prefix("use ")?.split_once('{'));
    let grouped = groups
        .flat_map(|(head, rest)| rest.split(',').map(move |it| format!(" {head}{}", it.trim())));
    let code = grouped.collect::<String>() + " " + &code;
    let paths = code.split(|c: char| !c.is_alphanumeric() && !"_:$".contains(c));
    let paths = paths.filter(|it| it.starts_with("crate::") || it.starts_with("super::"));
    paths.filter(|it| !it.ends_with("::")).map(resolve).collect()
}

/// For each part of `folder`, the other parts that it imports. What `mod.rs` or `lib.rs` defines is `mod`.
fn graph(folder: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let parts: Vec<String> = entries(folder).iter().map(|part| name(part)).collect();
    let edges = |part: &PathBuf| {
        let targets = imports(part).into_iter().filter_map(|target| {
            let first = target.strip_prefix(folder).ok()?.iter().next().unwrap_or_default();
            Some(
                parts
                    .iter()
                    .find(|part| first == part.as_str())
                    .map_or("mod", |part| part)
                    .to_owned(),
            )
        });
        let mut targets: BTreeSet<String> = targets.collect();
        if name(part) == "mod" {
            targets.extend(parts.clone());
        }
        targets.remove(&name(part));
        (name(part), targets)
    };
    entries(folder).iter().map(edges).collect()
}

#[test]
fn the_scan_finds_imports() {
    assert!(graph(&source("core/src"))["process"].contains("scenario"));
}

#[test]
fn a_folder_has_no_import_cycle() {
    let mut cycles = Vec::new();
    for folder in ACYCLIC {
        let mut graph = graph(&source(folder));
        while let Some(leaf) =
            graph.iter().find(|(_, imports)| imports.is_empty()).map(|(it, _)| it.clone())
        {
            graph.remove(&leaf);
            graph.values_mut().for_each(|imports| imports.retain(|it| *it != leaf));
        }
        if !graph.is_empty() {
            cycles.push(format!("there is a cycle in `{folder}`, among {graph:?}"));
        }
    }
    assert!(cycles.is_empty(), "{}", cycles.join("\n"));
}
