//! What a user waits for the compiler: a clean build, and another after an edit.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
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

/// What the default features are compared with.
const USUAL: &str = r#"
tokio = { version = "1", features = ["macros", "rt-multi-thread", "process", "time"] }
rstest = "0"
insta = "1"
assert_cmd = "2"
assert_fs = "1"
wiremock = "0.6"
expectrl = "0.9"
"#;

/// What a build with no features is compared with.
const FEW: &str = r#"
tokio = { version = "1", features = ["macros", "rt"] }
insta = { version = "1", features = ["filters"] }
assert_cmd = "2"
assert_fs = "1"
"#;

const TESTS: usize = 200;
const CLEAN_ROUNDS: usize = 3;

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

    /// Builds the tests, the middle one of which has `word` in one line.
    fn build(&self, word: &str) -> Duration {
        let test = |number: usize| {
            let test = self.test.replace("NAME", &format!("test_{number}"));
            if number == TESTS / 2 { test.replacen("WORD", word, 1) } else { test }
        };
        let tests = String::from_iter((0..TESTS).map(test));
        fs::write(self.dir.join("tests/all.rs"), tests).expect("the tests");
        let mut build = cargo(&self.dir, "test --no-run");
        for setting in ["CARGO_TARGET_DIR", "CARGO_INCREMENTAL", "CARGO_PROFILE_DEV_DEBUG"] {
            build.env_remove(setting);
        }
        run(&mut build).0
    }

    fn build_clean(&self) -> Duration {
        let _ = fs::remove_dir_all(self.dir.join("target"));
        self.build("clean")
    }
}

/// The median time of each of `crates`, which take turns.
fn race(
    crates: &[Downstream; 2],
    rounds: usize,
    build: impl Fn(&Downstream, usize) -> Duration,
) -> [Duration; 2] {
    let rounds =
        Vec::from_iter((0..rounds).map(|round| crates.each_ref().map(|it| build(it, round))));
    [0, 1].map(|index| median(rounds.iter().map(|times| times[index]).collect()))
}

pub(crate) fn measure() {
    let repository = Path::new(HERE).join("../..").canonicalize().expect("the checkout");
    let (_, commit) = run(Command::new("git").args(["rev-parse", "HEAD"]).current_dir(&repository));
    let source = format!(r#"git = "file://{}", rev = "{}""#, repository.display(), commit.trim());
    let usual = "tokio, rstest, insta, assert_cmd, assert_fs, wiremock, expectrl";
    let few = "a small tokio, insta, assert_cmd, assert_fs";
    for (features, has_defaults, others, names, aim) in [
        ("the default features", true, USUAL, usual, "at most 1"),
        ("no features", false, FEW, few, "at most 2"),
    ] {
        let ours = format!("harness = {{ {source}, default-features = {has_defaults} }}");
        let both =
            [Downstream::new("ours", &ours, OURS), Downstream::new("theirs", others, THEIRS)];

        let [ours, theirs] = race(&both, CLEAN_ROUNDS, |it, _| it.build_clean());
        row(&format!("a clean build with {features}"), ours, names, theirs, aim);
        let [ours, theirs] = race(&both, ROUNDS, |it, round| it.build(&round.to_string()));
        row("the same after an edit of one line", ours, "the same", theirs, "at most 1.25");
    }
}
