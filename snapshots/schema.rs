//! Checks the stored evidence, and fresh full evidence, against the published schema.
//!
//! This file lives here because `cargo insta` looks in the folders of targets' source files.

use harness::{Result, Scenario, Value, json};

fn check(document: &Value) -> Result<(), String> {
    static SCHEMA: std::sync::LazyLock<(boon::Schemas, boon::SchemaIndex)> =
        std::sync::LazyLock::new(|| {
            let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
            let schema =
                serde_json::from_str(include_str!("../docs/evidence.schema.json")).unwrap();
            compiler.add_resource("urn:harness:evidence", schema).unwrap();
            let index = compiler.compile("urn:harness:evidence", &mut schemas).unwrap();
            (schemas, index)
        });
    SCHEMA.0.validate(document, SCHEMA.1).map_err(|error| format!("{error:#}"))
}

#[test]
fn every_stored_snapshot_follows_the_schema() -> Result {
    let mut checked = 0;
    for file in std::fs::read_dir("../snapshots")? {
        let path = file?.path();
        if path.to_string_lossy().ends_with("@evidence.snap") {
            let snapshot = std::fs::read_to_string(&path)?;
            let (_, json) = snapshot.split_once("\n---\n").ok_or("no header")?;
            check(&serde_json::from_str(json)?)
                .map_err(|error| format!("{}: {error}", path.display()))?;
            checked += 1;
        }
    }
    assert!(checked > 50, "only {checked} snapshots were found");
    Ok(())
}

/// Each file in `released` is the `evidence.json` that a release wrote for a failed test.
#[test]
fn the_evidence_file_of_each_release_follows_the_schema() -> Result {
    for release in include_str!("../.ci/releases").lines().filter(|line| !line.starts_with('#')) {
        let file = std::fs::read(format!("../snapshots/released/{release}.json"))?;
        check(&serde_json::from_slice(&file)?).map_err(|error| format!("{release}: {error}"))?;
    }
    Ok(())
}

#[test]
fn the_schema_refuses_what_is_not_evidence() {
    let good = json!({
        "schema": "harness.evidence.v1",
        "commands": [{ "command": "true", "status": "exit 0" }],
        "fixtures": [{ "kind": "always", "name": "up", "verdict": "held" }],
    });
    assert_eq!(check(&good), Ok(()));
    let spoilers = [
        ("/schema", json!("harness.evidence.v0")),
        ("/commands", json!([])),
        ("/commands/0", json!({ "command": "true", "status": "exit 0", "pid": 7 })),
        ("/commands/0/status", json!("fine")),
        ("/fixtures/0/kind", json!("unknown")),
        ("/fixtures/0/verdict", json!("violated")),
        ("/fixtures/0", json!({ "kind": "always", "name": "up", "verdict": "held", "checks": 3 })),
    ];
    for (field, value) in spoilers {
        let mut spoiled = good.clone();
        *spoiled.pointer_mut(field).unwrap() = value;
        assert!(check(&spoiled).is_err(), "{spoiled}");
    }
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn ends_badly(s: Scenario, #[values(false, true)] crashes: bool) -> Result {
    s.always("true", || async { Ok(true) });
    s.record("port", s.port()?);
    s.command("cat").start().await?;
    if crashes { std::process::exit(3) } else { Err("on purpose".into()) }
}

#[harness::e2e]
async fn the_full_form_follows_the_schema(s: Scenario) -> Result {
    assert!(!e2e::runner(&s).arg("ends_badly").output().await?.status().success());

    let folders: Vec<_> = s.dir().join("artifacts/schema").read_dir()?.collect::<Result<_, _>>()?;

    assert_eq!(folders.len(), 2);
    for folder in folders {
        check(&s.wait_for_json(folder.path().join("evidence.json")).await?)?;
    }
    Ok(check(s.finish().await?.full())?)
}
