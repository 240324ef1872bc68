//! Filters: where they apply, and what they cannot touch.

use e2e::{assert_says, sh};
use harness::{ErrorKind, Ready, Result, Scenario, Signal, json};

#[harness::e2e]
fn filters_apply_in_order_after_the_placeholders(s: Scenario) -> Result {
    s.filter(r"(\s|\()\d+ms", "$1[TIME]")?;
    s.filter(r"^noise.*\n", "")?;
    s.filter(r"\[dir\]/(?<name>\w+)", "${name}s")?;
    s.filter(r"\[TIME\]\)", "$$ $ [TIME])")?;

    let text = format!("a 3ms\nnoise 1\n{}/file (41ms)\n", s.dir().display());
    assert_eq!(s.normalize(text), "a [TIME]\nfiles ($ $ [TIME])\n");
    Ok(())
}

#[harness::e2e]
fn a_mistake_in_a_filter_is_refused(s: Scenario) -> Result {
    for (regex, replacement, words) in [
        ("(", "", "unclosed group"),
        (r"(\d+)", "$1ms", "write `${1}ms`"),
        (r"(?<n>\d+)", "$n_x", "write `${n}_x`"),
        (r"(\d+)", "${2}", "names a group `2`"),
        (r"/home/\w+", "$HOME", "write `$$`"),
    ] {
        let error = s.filter(regex, replacement).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert_says(&error, words);
        assert_says(&error, "filters.rs:");
    }
    assert_eq!(s.normalize("3"), "3");
    Ok(())
}

#[harness::e2e]
async fn trees_screens_records_and_recorded_output_are_filtered(s: Scenario) -> Result {
    let script =
        r#"mkdir $1; cd $1; echo "in $2ms" | tee log-$2ms; seq 3000 > big; echo "$2ms" >> big"#;
    let output = sh(&s, script).args(["a", "7"]).record_output().run().await?;
    sh(&s, script).args(["b", "41"]).run().await?;
    let terminal = s.command("echo").arg("in 9ms").terminal().start().await?;
    terminal.wait().await?;
    s.record("said", json!({ "lines": [output.stdout()] }));
    assert_ne!(s.tree("a")?.to_string(), s.tree("b")?.to_string());

    s.filter(r"\d+ms", "[TIME]")?;

    assert_eq!(s.tree("a")?.to_string(), s.tree("b")?.to_string());
    assert_says(s.tree("a")?, "log-[TIME]\n  | in [TIME]\n");
    assert_eq!(terminal.screen().to_string(), "in [TIME]");
    let evidence = s.finish().await?;
    assert_eq!(evidence.stable()["commands"][0]["stdout"], json!(["in [TIME]"]));
    assert_eq!(evidence.stable()["records"], json!({ "said": { "lines": ["in [TIME]\n"] } }));
    assert_eq!(evidence.full()["records"], json!({ "said": { "lines": ["in 7ms\n"] } }));
    Ok(())
}

#[harness::e2e]
async fn unordered_records_are_sorted_as_they_are_filtered(s: Scenario) -> Result {
    s.unordered();
    s.filter(r"^\d+ ", "")?;
    s.record("line", "1 b");
    s.record("line", "2 a");
    assert_eq!(s.finish().await?.stable()["records"], json!({ "line": "a", "line#2": "b" }));
    Ok(())
}

#[harness::e2e]
async fn a_filter_leaves_the_harnesss_own_lines(s: Scenario) -> Result {
    s.filter(r"(?s).+", "x")?;
    let output = sh(&s, "seq 100; printf why >&2; exit 3").output_limit(10).output().await?;
    let server = sh(&s, "echo up; exec cat").ready(Ready::line("up")).record_output();
    server.start().await?.restart(Signal::Term).await?;
    s.always("fine", || true);

    insta::assert_snapshot!(output, @r"
    status: exit 3
    ----- stdout -----
    \ the start is missing
    x
    \ no newline at the end
    ----- stderr -----
    x
    \ no newline at the end
    ");
    assert_says(s.command("true").stdout_to("/dev/null").run().await?, r"\ not captured");
    let evidence = s.finish().await?;
    let stable = evidence.stable();
    assert_eq!(stable["commands"][0]["status"], "exit 3");
    assert_eq!(stable["commands"][1]["stdout"][2], r"\ start 2");
    assert_eq!(
        stable["fixtures"][0],
        json!({ "kind": "always", "name": "fine", "verdict": "held" })
    );
    Ok(())
}

#[harness::e2e]
async fn a_filter_sees_no_line_feed_that_the_program_did_not_write(s: Scenario) -> Result {
    s.filter(r"^noise\n", "")?;
    let output = s.command("printf").arg(r"noise\nnoise").run().await?;
    assert_says(output, "stdout -----\nnoise\n\\ no newline at the end\n");
    Ok(())
}

#[harness::e2e]
fn a_filter_reveals_no_secret(s: Scenario) -> Result {
    s.secret("sk-4f9a1c77");
    s.filter("sk-4f", "${0}!")?;
    s.filter("!?~|password=", "")?;
    assert_eq!(
        s.normalize("sk-4f9a1c77 s~k-4f~9a1c77 password=hunter2"),
        "[token] [token] [token]"
    );
    Ok(())
}
