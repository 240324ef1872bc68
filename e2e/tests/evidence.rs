//! Both forms of the evidence.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use harness::{Result, Scenario, Value, json};

#[harness::e2e(snapshot = "../../snapshots")]
async fn what_the_harness_handed_out_becomes_a_placeholder(s: Scenario) -> Result {
    let (first, second) = (s.port()?, s.port()?);
    s.record("ports", json!({ "number": first, "text": format!("{second}:{first}"), first.to_string(): "as a key" }));
    s.record(
        "paths",
        [
            s.dir().join("a b"),
            s.home().into(),
            s.socket_path("x"),
            std::env::temp_dir(),
            harness::bin!("kv"),
        ],
    );
    s.record("package", std::env::current_dir()?.join("Cargo.toml"));
    let command = s.command("true").arg(format!("--out={}", s.dir().display())).args(["", "it's"]);
    command.arg(std::ffi::OsStr::from_bytes(b"\xff")).run().await?;
    Ok(())
}

#[harness::e2e]
async fn a_port_inside_a_longer_number_is_left_alone(s: Scenario) -> Result {
    let port = s.port()?;
    s.record("n", format!("1{port} {port}0 {port}"));
    assert_eq!(s.finish().await?.stable()["records"]["n"], format!("1{port} {port}0 [port-1]"));
    Ok(())
}

#[harness::e2e(snapshot = "../../snapshots")]
async fn users_redact_their_own_volatile_values(s: Scenario) {
    let (token, first, second): (u64, u64, u64) = rand::random();
    s.record("header", format!("Bearer t{token:x}"));
    s.record("reply", json!([{ "id": first }, { "id": second }, { "id": first }]));
    s.record("reply", "a second value");
    s.redact(format!("t{token:x}"), "token");
    s.redact_field("id");
}

#[harness::e2e]
#[case::one_way(["a", "b"])]
#[case::the_other(["b", "a"])]
async fn calls_that_overlap_are_sorted_and_others_are_not(
    s: Scenario,
    #[case] words: [&str; 2],
) -> Result {
    let [first, second] = words.map(|word| s.command("echo").arg(word));
    s.command("echo").arg("z").run().await?;
    tokio::try_join!(first.run(), second.run())?;

    let evidence = serde_json::to_value(s.finish().await?)?;

    let commands: Vec<_> =
        evidence["commands"].as_array().unwrap().iter().map(|call| &call["command"]).collect();
    assert_eq!(commands, ["echo z", "echo a", "echo b"]);
    Ok(())
}

#[harness::e2e]
async fn finish_gives_the_same_evidence_each_time(s: Scenario) -> Result {
    let port = s.port()?;
    s.record("port", port);
    s.mark("here");

    let (first, second) = (s.finish().await?, s.finish().await?);

    assert_eq!(first.full(), second.full());
    assert_eq!(
        first.stable(),
        &json!({ "schema": "harness.evidence.v1", "records": { "port": "[port-1]" } })
    );
    assert_eq!(first.full()["records"]["port"], port.number());
    assert_eq!(first.full()["timeline"][0]["what"], "here");
    assert_eq!(
        first.full()["containment"],
        if e2e::is_portable() { "sampled" } else { "subreaper" }
    );
    Ok(())
}

#[harness::e2e]
async fn a_path_has_its_placeholder_in_any_disguise(s: Scenario) -> Result {
    let (package, dir) = (std::env::current_dir()?, s.dir().to_str().unwrap());
    let (package, port) = (package.display(), s.port()?);
    let (start, end) = dir.split_at(dir.len() - 2);
    for (disguised, normal) in [
        (format!("\x1b[1m{package}\x1b[0m"), "\x1b[1m[package]\x1b[0m"),
        (format!(r"a\n{package}\t{package}/b"), r"a\n[package]\t[package]/b"),
        (format!(r"\u001b[32m{package} a%20{package}"), r"\u001b[32m[package] a%20[package]"),
        (format!("at%20{port}"), "at%20[port-1]"),
        (format!("?to={}%2Fa", dir.replace('/', "%2F")), "?to=[dir]%2Fa"),
        (dir.replace('/', r"\/"), "[dir]"),
        (format!("{start}\n{end}/a"), "[dir]/a"),
        (format!("{start}\x1b[1m{end}"), "[dir]"),
    ] {
        assert_eq!(s.normalize(&disguised), normal, "{disguised:?}");
    }
    Ok(())
}

#[harness::e2e]
async fn among_many_numbers_one_is_a_port_only_if_it_is_called_so(s: Scenario) -> Result {
    let port = s.port()?;
    let numbers = Vec::from_iter(port.number() - 70..=port.number().saturating_add(70));
    let text = format!("{numbers:?}");
    s.record("numbers", &numbers);

    assert_eq!(
        s.normalize(format!("{text} localhost:{port} port = {port}")),
        format!("{text} localhost:[port-1] port = [port-1]")
    );
    assert_eq!(s.finish().await?.stable()["records"]["numbers"], json!(numbers));
    Ok(())
}

#[harness::e2e]
async fn different_records_of_one_type_read_differently(s: Scenario) -> Result {
    s.redact_field("id");
    s.record("options", [None, Some(None), Some(Some(None)), Some(Some(Some(1)))]);
    s.record("ids", json!([{ "id": null }, { "id": "" }, { "id": 7 }]));
    s.record("keys", json!({ "\0lines": "a" }));

    let expected = json!({
        "options": [null, { "Some": null }, { "Some": { "Some": null } }, 1],
        "ids": [{ "id": null }, { "id": "" }, { "id": "[id-1]" }],
        "keys": { "\0lines": "a" },
    });
    assert_eq!(s.finish().await?.stable()["records"], expected);
    Ok(())
}

mod endings {
    use super::*;

    #[harness::e2e]
    #[case::passes("")]
    #[case::panics("panic")]
    #[case::errs("err")]
    #[ignore = "fails on purpose; another test runs it"]
    async fn leaves_files(s: Scenario, #[case] ending: &str) -> Result {
        s.command("sh")
            .args(["-c", "echo kept > note; mkfifo pipe; ln -s / root; echo said >&2"])
            .run()
            .await?;
        std::fs::File::create(s.dir().join("huge"))?.set_len(1 << 30)?;
        assert_ne!(ending, "panic");
        if ending == "err" { Err("on purpose".into()) } else { Ok(()) }
    }
}

fn leaves_files(s: &Scenario) -> Result<harness::Command> {
    Ok(e2e::runner(s).arg("leaves_files").env("TMPDIR", e2e::temp_folder(s)?))
}

#[harness::e2e]
async fn scratch_folders_go_and_only_failures_leave_a_bounded_copy(s: Scenario) -> Result {
    let artifacts = s.dir().join("artifacts/evidence");

    let output = leaves_files(&s)?.fails(101).await?;

    assert!(output.stdout().contains("1 passed; 2 failed"), "{}", output.stdout());
    assert_eq!(s.dir().join("t").read_dir()?.count(), 0);
    assert_eq!(artifacts.read_dir()?.count(), 2);
    for case in ["case_2_panics", "case_3_errs"] {
        let folder = artifacts.join(format!("endings.leaves_files.{case}"));
        let read = |file| std::fs::read_to_string(folder.join(file));
        assert!(output.stdout().contains(&format!("files     {}/", folder.display())));
        assert_eq!((&*read("work/note")?, &*read("logs/001-sh.stderr")?), ("kept\n", "said\n"));
        assert!(
            folder.join("work/root").is_symlink()
                && folder.join("work/huge").metadata()?.len() == 4 << 20
        );
        assert_eq!(read("work-omitted.txt")?.lines().count(), 2);
        assert_eq!(folder.join("evidence.json").metadata()?.permissions().mode() & 0o777, 0o600);
        let evidence: Value = serde_json::from_str(&read("evidence.json")?)?;
        assert_eq!(
            (&evidence["verdict"], &evidence["commands"][0]["status"]),
            (&json!("violated"), &json!("exit 0"))
        );
    }
    Ok(())
}

#[harness::e2e]
async fn harness_keep_keeps_the_scratch_folder_and_evidence_of_a_pass(s: Scenario) -> Result {
    let output = leaves_files(&s)?
        .args(["--skip", "panics", "--skip", "errs"])
        .env("HARNESS_KEEP", "1")
        .run()
        .await?;

    let temp = s.dir().join("t").canonicalize()?;
    let scratch = temp.read_dir()?.next().ok_or("no scratch folder")??.path();
    assert!(output.stderr().contains(&format!("kept      {}/", scratch.display())), "{output:?}");
    assert!(scratch.join("work/note").exists());
    let evidence = s
        .wait_for_json("artifacts/evidence/endings.leaves_files.case_1_passes/evidence.json")
        .await?;
    assert_eq!(evidence["verdict"], "held");
    assert!(!scratch.join("run").is_symlink(), "an empty folder of sockets was kept elsewhere");
    Ok(())
}
