//! Shards of the real nextest. It is told of this binary as of a build that it may reuse, so it needs no cargo.

use e2e::assert_says;
use harness::{Command, Result, Scenario};
use serde_json::json;

use super::{take_log, take_seeds};

const PLANNED: &str = "subjects::follows_the_plan";

fn nextest(s: &Scenario, seeds: &str) -> Result<Command> {
    let (dir, id) = (s.dir(), format!("path+file://{}#suite@0.1.0", s.dir().display()));
    let target = json!({
        "kind": ["test"], "crate_types": ["bin"], "name": "chaos", "src_path": dir.join("chaos.rs"),
    });
    let package = json!({
        "name": "suite", "version": "0.1.0", "id": id, "dependencies": [], "targets": [target],
        "features": {}, "manifest_path": s.write("Cargo.toml", "")?,
    });
    let workspace = json!({
        "packages": [package], "workspace_members": [id], "version": 1,
        "workspace_root": dir, "target_directory": dir.join("target"),
    });
    let binary = json!({
        "binary-id": "suite::chaos", "binary-name": "chaos", "package-id": id, "kind": "test",
        "binary-path": std::env::current_exe()?, "build-platform": "target",
    });
    let build = json!({
        "target-directory": dir.join("target"), "base-output-directories": [],
        "non-test-binaries": {}, "linked-paths": [],
    });
    let binaries = json!({ "rust-build-meta": build, "rust-binaries": { "suite::chaos": binary } });
    let mut nextest = s.command("cargo-nextest").args(["nextest", "run", "--run-ignored", "only"]);
    for (name, metadata) in [("cargo-metadata", workspace), ("binaries-metadata", binaries)] {
        nextest = nextest.arg(format!("--{name}")).arg(s.write(name, metadata.to_string())?);
    }
    for name in ["HARNESS_BACKEND", "HARNESS_TIME_SCALE"] {
        nextest = nextest.env(name, std::env::var_os(name).unwrap_or_default());
    }
    let nextest = nextest.env("HARNESS_ARTIFACTS", dir.join("artifacts"));
    Ok(nextest.env("LOG", dir.join("log")).env("HARNESS_SEEDS", seeds))
}

#[harness::e2e(requires = "cargo-nextest")]
#[case::count("count", 3, 3)]
#[case::slice("slice", 2, 5)]
#[case::hash("hash", 2, 1)]
async fn each_seed_runs_in_one_shard(
    s: Scenario,
    #[case] kind: &str,
    #[case] shards: u8,
    #[case] least: usize,
) -> Result {
    let mut all = Vec::new();
    for shard in 1..=shards {
        let partition = format!("{kind}:{shard}/{shards}");
        nextest(&s, "10..21")?.args([PLANNED, "--partition", &partition]).run().await?;
        let seeds = take_seeds(&s)?;
        assert!(seeds.len() >= least, "{partition} has only {seeds:?}");
        all.extend(seeds);
    }

    all.sort();
    assert_eq!(all, Vec::from_iter((10..21).map(|seed| seed.to_string())));
    Ok(())
}

#[harness::e2e(requires = "cargo-nextest")]
async fn the_shard_with_a_failing_seed_fails_and_names_the_whole_test(s: Scenario) -> Result {
    let shard = nextest(&s, "6")?.args([PLANNED, "--partition=count:2/2"]).env("PLAN", "fail 4");

    let output = shard.fails(100).await?;

    assert_eq!(take_seeds(&s)?, ["3", "4"]);
    assert_says(output.stderr(), "HARNESS_SEED=4 cargo test");
    assert_says(output.stderr(), &format!("--exact seeds::{PLANNED} "));
    assert!(
        s.dir()
            .join("artifacts/chaos/seeds.subjects.follows_the_plan.seeds_3..6/report.html")
            .exists()
    );

    nextest(&s, "6")?.arg(PLANNED).run().await?;
    assert!(!s.dir().join("artifacts/index.html").exists());
    Ok(())
}

#[harness::e2e(requires = "cargo-nextest")]
async fn a_test_without_a_seed_runs_once_in_a_shard(s: Scenario) -> Result {
    let tests = ["subjects::draws_nothing", "subjects::is_plain"];
    nextest(&s, "100")?.args(tests).args(["-j1", "--partition", "slice:2/2"]).run().await?;

    assert_eq!(take_log(&s)?, ["once", "plain"]);
    Ok(())
}

#[harness::e2e(requires = "cargo-nextest")]
#[case::exact("test(=seeds::subjects::follows_the_plan)")]
#[case::regex("test(/follows_the_plan$/)")]
#[case::glob("test(#*follows_the_plan)")]
async fn a_filter_on_whole_names_misses_no_seed(
    s: Scenario,
    #[case] filter: &str,
    #[values(false, true)] is_in_settings: bool,
) -> Result {
    let (mut run, filter) = (nextest(&s, "3")?, format!("{filter} | test(is_plain)"));
    if is_in_settings {
        s.write(".config/nextest.toml", format!("[profile.default]\ndefault-filter = '{filter}'"))?;
    } else {
        run = run.args(["-E", &filter]);
    }

    for shard in ["slice:1/2", "slice:2/2"] {
        run.clone().args(["--partition", shard]).run().await?;
    }

    assert_eq!(take_seeds(&s)?, ["0", "1", "2", "plain"]);
    Ok(())
}

#[harness::e2e(requires = "cargo-nextest")]
async fn no_seeds_are_a_failure_in_a_shard_too(s: Scenario) -> Result {
    let output = nextest(&s, "0")?.args([PLANNED, "--partition", "count:1/2"]).fails(100).await?;

    assert_says(output.stderr(), "HARNESS_SEEDS=0 gives no seeds");
    Ok(())
}
