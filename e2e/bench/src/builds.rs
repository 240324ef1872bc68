//! What a user waits for the compiler: a clean build, and another after an edit.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bench::{median, row};

use crate::{HERE, ROUNDS, cargo, run};

const OURS: &str = r#"
#[harness::e2e]
async fn NAME(s: harness::Scenario) -> harness::Result {
    let output = s.command("echo").arg("WORD").run().await?;
    assert_eq!(output.stdout(), "WORD\n");
    Ok(())
}"#;

const THEIRS: &str = r#"
#[tokio::test]
async fn NAME() {
    let output = assert_cmd::Command::new("echo").arg("WORD").assert().success();
    output.stdout("WORD\n");
}"#;

const OTHERS: &str = r#"
tokio = { version = "1", features = ["macros", "rt-multi-thread", "process", "time"] }
rstest = "0"
insta = "1"
assert_cmd = "2"
assert_fs = "1"
tempfile = "3"
wiremock = "0.6"
expectrl = "0.9"
"#;

/// A crate outside any workspace, with one file of tests.
struct Downstream {
    dir: PathBuf,
    test: &'static str,
}

impl Downstream {
    fn new(name: &str, dependencies: &str, test: &'static str) -> Self {
        let dir = Path::new(HERE).join("target/downstream").join(name);
        let _ = fs::remove_dir_all(&dir);
        fs::create_dir_all(dir.join("tests")).expect("a folder");
        let package = format!(
            "[workspace]\n[package]\nname = \"{name}\"\nedition = \"2024\"\n[dev-dependencies]\n"
        );
        fs::write(dir.join("Cargo.toml"), package + dependencies).expect("a manifest");
        fs::write(dir.join("tests/all.rs"), "").expect("a test");
        run(&mut cargo(&dir, "fetch"));
        Self { dir, test }
    }

    /// Builds `count` tests, the middle one of which has `word` in one line.
    fn build(&self, count: usize, word: &str) -> Duration {
        let test = |number: usize| {
            let test = self.test.replace("NAME", &format!("test_{number}"));
            if number == count / 2 { test.replacen("WORD", word, 1) } else { test }
        };
        let tests = String::from_iter((0..count).map(test));
        fs::write(self.dir.join("tests/all.rs"), tests).expect("the tests");
        let mut build = cargo(&self.dir, "test --no-run");
        for setting in ["CARGO_TARGET_DIR", "CARGO_INCREMENTAL", "CARGO_PROFILE_DEV_DEBUG"] {
            build.env_remove(setting);
        }
        run(&mut build).0
    }
}

pub(crate) fn measure() {
    let both = [
        Downstream::new("ours", r#"harness = { path = "../../../../../harness" }"#, OURS),
        Downstream::new("theirs", OTHERS, THEIRS),
    ];
    let build = |count, word: &str| both.each_ref().map(|it| it.build(count, word));
    let [ours, theirs] = build(1, "a");
    let others = "tokio, rstest, insta, assert_cmd, assert_fs, tempfile, wiremock, expectrl";
    row("a clean build of a downstream test", ours, others, theirs, "at most 1");

    build(200, "a");
    let rounds = Vec::from_iter((0..ROUNDS).map(|round| build(200, &round.to_string())));
    let [ours, theirs] = [0, 1].map(|index| median(rounds.iter().map(|it| it[index]).collect()));
    let work = "a build after an edit of one line, in a file of 200 tests";
    row(work, ours, "`#[tokio::test]` and assert_cmd", theirs, "at most 1.25");
}
