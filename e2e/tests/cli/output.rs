//! Output for snapshots and for the evidence.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use e2e::{assert_says, sh};
use harness::{ErrorKind, Ready, Result, Scenario, Signal, json, regex};

#[harness::e2e]
async fn output_displays_line_by_line_with_placeholders(s: Scenario) -> Result {
    let port = s.port()?;
    s.secret("first-line-of-key\nsecond-line-of-key");
    let script = r#"echo "$PWD:$1 in 41ms"; printf 'first-line-of-key\nsecond-line-of-key\n'
        printf '\033[31mred\033[0m \377\r\n' >&2; printf 'Retry?' >&2; exit 3"#;

    let output = sh(&s, script).arg(port.to_string()).output().await?;
    s.redact_pattern(r"\d+ms", "time")?;

    insta::assert_snapshot!(output, @r"
    status: exit 3
    ----- stdout -----
    [dir]:[port-1] in [time]
    [token]
    ----- stderr -----
    \u{1b}[31mred\u{1b}[0m \xff\r
    Retry?
    \ no newline at the end
    ");
    Ok(())
}

#[harness::e2e(timeout = "5m")]
async fn different_outputs_differ_even_once_insta_has_trimmed_them(s: Scenario) -> Result {
    let heading = "----- stderr -----\n";
    let texts = ["", "a", "a\n", "a\n\n", "a \n", "a\r\n", "\n", heading, "\\----- stderr -----\n"];
    let mut seen = HashSet::new();
    for (stdout, stderr) in texts.iter().flat_map(|a| texts.map(|b| (*a, b))) {
        let output =
            sh(&s, r#"printf %s "$1"; printf %s "$2" >&2"#).args([stdout, stderr]).run().await?;
        let shown = output.to_string().trim_end().replace("\r\n", "\n");
        assert!(seen.insert(shown), "{stdout:?} and {stderr:?} read like another output");
    }
    Ok(())
}

#[harness::e2e(timeout = "5m")]
async fn bytes_and_their_spellings_differ_in_every_display(s: Scenario) -> Result {
    let pairs: [[&[u8]; 2]; 6] = [
        [b"\r", br"\r"],
        [b"\x1b", br"\u{1b}"],
        [b"\xff", br"\xff"],
        [b"\xfe", "\u{fffd}".as_bytes()],
        [b"a", b"a\n\\ no newline at the end\n"],
        [b"\\", b"\n"],
    ];
    let (pieces, mut seed) = (pairs.concat(), 14_u32);
    let mut piece = || {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        pieces[(seed >> 16) as usize % pieces.len()]
    };
    let mixed = Vec::from_iter((0..60).map(|_| [piece(), piece()].concat()));
    let texts = BTreeSet::from_iter(pieces.iter().map(|it| it.to_vec()).chain(mixed));

    let mut seen = HashSet::new();
    for text in &texts {
        let printf = s.command("printf").arg("%s").arg(OsStr::from_bytes(text));
        let output = printf.record_output().run().await?;
        seen.extend([output.to_string(), format!("{output:?}")]);
    }
    for entry in s.finish().await?.stable()["commands"].as_array().unwrap() {
        seen.extend([entry["command"].to_string(), entry["stdout"].to_string()]);
    }

    assert_eq!(seen.len(), 4 * texts.len());
    Ok(())
}

#[harness::e2e]
async fn output_that_was_cut_says_so_and_shows_no_part_of_a_line(s: Scenario) -> Result {
    let output = sh(&s, "echo one; pwd; echo three").output_limit(12).run().await?;

    assert_says(output, "----- stdout -----\n\\ the start is missing\nthree\n");
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots", record_output)]
async fn recorded_output_stands_beside_its_command(s: Scenario) -> Result {
    sh(&s, "pwd; printf 'took 12ms' >&2").run().await?;
    s.eventually("polling stays out", || async { Ok(sh(&s, "echo $$").run().await.is_ok()) })
        .await?;
    let server = sh(&s, "trap 'echo bye; exit 0' TERM; echo up; read line");
    server.ready(Ready::line("up")).start().await?.restart(Signal::Kill).await?;
    s.redact_pattern(r"\d+ms", "time")?;
    s.record("files", s.write("config", "port = 1\n").and_then(|_| s.tree("."))?);
    Ok(())
}

#[harness::e2e]
async fn only_the_commands_that_ask_are_recorded(s: Scenario) -> Result {
    s.command("echo").arg("a").run().await?;
    s.command("echo").arg("b").record_output().run().await?;

    let evidence = s.finish().await?;
    let expected = json!([
        { "command": "echo a", "status": "exit 0" },
        { "command": "echo b", "status": "exit 0", "stdout": ["b"], "stderr": [] },
    ]);
    assert_eq!(evidence.stable()["commands"], expected);
    assert_eq!(evidence.full()["commands"][1]["stdout"], json!(["b"]));
    Ok(())
}

#[harness::e2e(record_output)]
#[ignore = "fails on purpose; another test runs it"]
async fn records_too_much(s: Scenario) -> Result {
    sh(&s, "dd if=/dev/zero bs=1024 count=1025 2> /dev/null").run().await?;
    Ok(())
}

#[harness::e2e]
async fn output_that_cannot_be_recorded_whole_fails_the_test(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "output::records_too_much").await?;

    assert_says(report, "cannot record the stdout of `sh`: it has more than 1048576 bytes");
    Ok(())
}

#[harness::e2e]
async fn a_pattern_applies_wherever_a_value_does(s: Scenario) -> Result {
    s.stub("tool")?.on(["job-71"]).stdout("");
    s.command("tool").arg("job-71").run().await?;
    s.record("reply", json!({ "job-72": ["job-73"], "stamp": 1790000000, "port": s.port()? }));
    s.redact_pattern(regex(r"job-\d+"), "job")?;
    s.redact_pattern(r"\d+", "number")?;

    let evidence = s.finish().await?;
    let expected = json!({ "[job]": ["[job]"], "stamp": "[number]", "port": "[port-1]" });
    assert_eq!(evidence.stable()["records"]["reply"], expected);
    assert!(!evidence.to_string().contains("job-7"), "{evidence}");
    Ok(())
}

#[harness::e2e]
fn a_pattern_that_is_invalid_or_matches_nothing_at_all_is_refused(s: Scenario) {
    for (source, why) in [("(", "unclosed group"), (r"\d*", "even where there is no text")] {
        let error = s.redact_pattern(source, "x").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert_says(error, why);
    }
}
