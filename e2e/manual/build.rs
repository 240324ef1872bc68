//! Gathers the Rust examples of the README, the docs and the crate's front page into one test file,
//! so that each is compiled and run as written.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    let root = Path::new("../..");
    let mut pages = vec![root.join("README.md"), root.join("harness/src/lib.rs")];
    pages.extend(
        fs::read_dir(root.join("docs")).expect("docs/").map(|page| page.expect("a page").path()),
    );
    pages.sort();
    println!("cargo::rerun-if-changed=../../docs");
    let mut examples = String::new();
    for page in pages {
        println!("cargo::rerun-if-changed={}", page.display());
        let name = page
            .file_stem()
            .expect("a name")
            .to_string_lossy()
            .to_lowercase()
            .replace(['-', '.'], "_");
        let text = fs::read_to_string(&page).expect("a readable page");
        let mut lines = text
            .lines()
            .map(|line| line.strip_prefix("//! ").or(line.strip_prefix("//!")).unwrap_or(line));
        for number in 1.. {
            let Some(tags) = lines.find_map(|line| line.strip_prefix("```rust")) else { break };
            let code: Vec<&str> = lines.by_ref().take_while(|line| *line != "```").collect();
            for feature in tags.split(',').filter(|tag| ["programs", "mcp"].contains(tag)) {
                writeln!(examples, "#[cfg(feature = \"{feature}\")]").expect("a string grows");
            }
            // As in the suites, a module called `exact` needs the Linux back end.
            let module = if tags.contains("exact") { "exact" } else { "example" };
            writeln!(
                examples,
                "mod {name}_{number} {{ mod {module} {{\n{}\n}} }}",
                code.join("\n")
            )
            .expect("a string grows");
        }
    }
    // Their evidence is not stored here: the suites have the snapshots.
    let examples = examples.replace(", snapshot)]", ")]").replace("(snapshot)]", "]");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("examples.rs"), examples).expect("OUT_DIR is writable");
}
