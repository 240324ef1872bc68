//! Neither a secret nor a terminal's control sequence gets out.

use std::io::{Read, Write};

use harness::{Result, Scenario, Service, Signal, json};

use crate::{assert_says, case, fails, files_of, inner, report, sh};

const KEY: &str = "Zq9Xk7-s3cr3t-Wv2Yp4";

fn send(service: &Service, header: &str) -> Result {
    let mut stream = std::net::TcpStream::connect(service.port().addr())?;
    write!(stream, "GET / HTTP/1.0\r\n{header}\r\n\r\n")?;
    stream.read_to_end(&mut Vec::new())?;
    Ok(())
}

/// Fails if either end of the key is in what was printed, or in any failure file or its name.
async fn assert_hidden(s: &Scenario, printed: &str) -> Result {
    let files = sh(s, "find artifacts; find artifacts -type f -exec cat {} +").run().await?;
    for text in [printed, files.stdout()] {
        assert_says(text, "[token]");
        assert!(!text.contains(&KEY[..5]) && !text.contains(&KEY[KEY.len() - 5..]), "{text}");
    }
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn spills(s: Scenario) -> Result {
    let is_late = case() == "late";
    if !is_late {
        s.secret(KEY);
    }
    println!("the test prints {KEY}");
    s.record("as a key", json!({ KEY: KEY }));
    s.write(format!("{KEY}.env"), format!("KEY={KEY}"))?;
    s.mark(KEY);
    // Across the echo's cut of a long line, across that of a quoted line, and across two writes.
    let script = r#"printf '%04086d%s\n%0290d%s\n' 0 "$0" 0 "$0"; printf %s "${0%-*}" >&2; echo "-${0##*-}" >&2"#;
    let failure = sh(&s, &format!("{script}; exit 1")).arg(KEY).name(KEY).run().await.unwrap_err();
    sh(&s, r#"echo "$0""#).arg(KEY).output_limit(10).run().await?;
    std::process::Command::new("sh").args(["-c", script, KEY]).status()?;
    if is_late {
        s.secret(KEY);
    }
    s.defer(async { panic!("with {KEY:?}") });
    Err(failure)?
}

#[harness::e2e]
#[case::captured("early", &[], "CARGO_TEST")]
#[case::captured_late("late", &[], "CARGO_TEST")]
#[case::live("early", &["--nocapture"], "CARGO_TEST")]
#[case::nextest("early", &["--nocapture"], "NEXTEST")]
#[case::nextest_late("late", &["--nocapture"], "NEXTEST")]
async fn a_secret_shows_nowhere(
    s: Scenario,
    #[case] when: &str,
    #[case] flags: &[&str],
    #[case] runner: &str,
) -> Result {
    let printed = fails(inner(&s, "secrets::spills", when).args(flags).env(runner, "1")).await?;
    assert_says(&printed, "the test prints [token]");
    assert_hidden(&s, &printed).await
}

#[harness::e2e]
async fn a_secret_is_hidden_in_the_stable_evidence_however_it_is_written(s: Scenario) -> Result {
    let secret = "first \"line\" of it\nit's the second";
    s.secret(secret);
    s.secret(4711);
    s.record("forms", json!([secret, format!("{secret:?}"), "> it's the second", 4711, "x47110"]));

    let evidence = s.finish().await?;

    let hidden = json!(["[token]", "\"[token]\"", "> [token]", "[token]", "x[token]0"]);
    assert_eq!(
        [&evidence.stable()["records"]["forms"], &evidence.full()["records"]["forms"]],
        [&hidden; 2]
    );
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn wants_a_header(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").with_header("X-Api-Key", KEY);
    sh(&s, "exit 1").args(["-H", &format!("X-Api-Key: {KEY}")]).run().await?;
    Ok(())
}

#[harness::e2e]
async fn a_credential_that_a_rule_wants_is_hidden_in_reports(s: Scenario) -> Result {
    assert_hidden(&s, &fails(inner(&s, "secrets::wants_a_header", "")).await?).await
}

#[harness::e2e]
async fn a_wanted_credential_leaves_the_stable_evidence_as_it_was(s: Scenario) -> Result {
    s.service().await?.on("GET", "/").with_header("X-Api-Key", KEY).optional();
    s.command("true").arg(KEY).run().await?;
    let evidence = s.finish().await?;
    assert_says(&evidence, KEY);
    assert!(!evidence.full().to_string().contains(KEY));
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn is_sent_a_word(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").bearer(KEY).optional();
    send(&service, &format!("Authorization: Bearer {}", case()))?;
    Err(format!("the user is {}", case()))?
}

#[harness::e2e]
async fn a_word_that_a_client_sends_for_a_token_stays_readable(
    s: Scenario,
    #[values("undefined", "anonymous")] word: &str,
) -> Result {
    assert_says(
        report(&fails(inner(&s, "secrets::is_sent_a_word", word)).await?),
        &format!("the user is {word}"),
    );
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn prints_controls(s: Scenario) -> Result {
    let format = r"\033]0;title\007\033[2J\033[31mred\033[0m\302\233\r.";
    std::process::Command::new("printf").arg(format).status()?;
    panic!("{}", s.command("printf").arg(format).run().await?.stdout());
}

#[harness::e2e]
async fn only_colours_reach_the_terminal(s: Scenario, #[values(false, true)] live: bool) -> Result {
    let printed =
        fails(inner(&s, "secrets::prints_controls", "").args(live.then_some("--nocapture")))
            .await?;

    assert_says(&printed, "\\u{1b}[2J\x1b[31mred\x1b[0m");
    let uncoloured = printed.replace("\x1b[31m", "").replace("\x1b[0m", "");
    assert!(!uncoloured.contains(['\x1b', '\x07', '\u{9b}', '\r']), "{printed:?}");
    assert!(files_of(&s, "secrets::prints_controls").exists());
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn prints_and_hangs(_s: Scenario) -> Result {
    println!("before the hang");
    std::fs::write(case(), "true")?;
    std::future::pending().await
}

#[harness::e2e]
async fn held_output_is_shown_when_nextest_ends_the_test(s: Scenario) -> Result {
    let runner = inner(&s, "secrets::prints_and_hangs", s.dir().join("printed")).arg("--nocapture");
    let runner = runner.env("NEXTEST", "1").start().await?;
    s.wait_for_json("printed").await?;

    runner.signal(Signal::Term).await?;

    assert_says(runner.wait().await?.stdout(), "before the hang");
    Ok(())
}
