//! Neither a secret nor a terminal's control sequence gets out.

use std::io::{Read, Write};

use harness::{Result, Scenario, Service, Signal, json};

use crate::{assert_says, case, fails, files_of, inner, passes, report, sh};

const KEY: &str = "Zq9Xk7-s3cr3t-Wv2Yp4";

fn send(service: &Service, header: &str) -> Result {
    request(service, "GET /", header, "")
}

fn request(service: &Service, target: &str, header: &str, body: &str) -> Result {
    let (mut stream, length) = (std::net::TcpStream::connect(service.port().addr())?, body.len());
    write!(stream, "{target} HTTP/1.0\r\n{header}\r\ncontent-length: {length}\r\n\r\n{body}")?;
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
async fn a_wanted_credential_is_hidden_in_both_forms(s: Scenario) -> Result {
    s.service().await?.on("GET", "/").with_header("X-Api-Key", KEY).optional();
    s.command("true").arg(KEY).run().await?;
    let evidence = s.finish().await?;
    assert_eq!(evidence.stable()["commands"][0]["command"], "true [token]");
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

/// The key stands under a credential's name once, and otherwise alone.
#[harness::e2e(snapshot, record_output)]
#[ignore = "fails on purpose; another test runs it"]
async fn never_declares(s: Scenario) -> Result {
    let case = case().replace('§', KEY);
    let (how, what) = case.split_once(' ').unwrap();
    let service = s.service().await?;
    service.on("POST", "/").optional();
    s.stub("tool")?.on_any().read_stdin().optional();
    s.worker().name("plugin").on("login").optional();
    s.record("before", KEY);
    let form = "content-type: application/x-www-form-urlencoded";
    let mut command = sh(&s, &format!("echo {KEY} | tee {KEY}; echo {KEY} >&2"));
    match how {
        "args" => command = command.args(what.split('|')),
        "env" => command = command.env(what, KEY),
        "pass_env" => command = command.pass_env([what]),
        "script" => {
            s.write("script", what.replace(KEY, "$1"))?;
            command = sh(&s, ". ./script").args(["sh", KEY]);
        }
        "file" => drop(s.write("config", what)?),
        "stdin" => command = command.stdin(what),
        "header" => request(&service, "POST /", what, "")?,
        "query" => request(&service, &format!("POST /?{what}"), form, "")?,
        "form" => request(&service, "POST /", form, what)?,
        "json" => request(&service, "POST /", "content-type: application/json", what)?,
        _ => s.record("reply", serde_json::from_str::<harness::Value>(what)?),
    }
    command.run().await?;
    println!("the test prints {KEY}");
    Ok(())
}

#[harness::e2e]
#[case::option("args tool|--password|§")]
#[case::glued_option("args --client-secret=§")]
#[case::header_option("args -H|Authorization: Bearer §")]
#[case::url("args postgres://bob:§@db/app")]
#[case::curl("args curl|-u|bob:§")]
#[case::variable("env DB_PASSWORD")]
#[case::inherited("pass_env GITHUB_TOKEN")]
#[case::stub("script tool --api-key §")]
#[case::stubs_input("script echo password=§ | tool get")]
#[case::worker(
    r#"script printf '{"jsonrpc":"2.0","method":"login","params":{"password":"%s"}}\n' § | plugin"#
)]
#[case::stubs_password("script echo § | tool login --password-stdin")]
#[case::printed("script echo 'Set-Cookie:' id=§\\; Path=/")]
#[case::file(r#"file password = "§""#)]
#[case::stdin(r#"stdin {"password":"§"}"#)]
#[case::header("header X-Auth-Key: §")]
#[case::cookie("header Cookie: theme=dark; id=§")]
#[case::basic("header Authorization: Basic Ym9iOlpxOVhrNy1zM2NyM3QtV3YyWXA0")]
#[case::query("query a=1&api_key=§")]
#[case::form("form client_secret=§&a=1")]
#[case::json(r#"json {"user":{"password":"§"}}"#)]
#[case::record(r#"record {"accessToken":"§"}"#)]
async fn a_value_under_a_credentials_name_shows_nowhere(s: Scenario, #[case] how: &str) -> Result {
    // It fails for lack of a snapshot, and leaves the new one among its files.
    let runner = inner(&s, "secrets::never_declares", how).env("GITHUB_TOKEN", KEY);
    let runner = runner.env("INSTA_WORKSPACE_ROOT", s.dir().join("artifacts"));
    let printed = fails(runner.env("INSTA_UPDATE", "new")).await?;
    assert_says(&printed, "has no snapshot yet");
    assert_says(&printed, "the test prints [token]");
    assert_hidden(&s, &printed).await
}

#[harness::e2e]
async fn a_secret_is_recognised_in_disguise(s: Scenario) {
    s.secret("Zq/9+X=k7 ~?>W");
    for (disguised, hidden) in [
        ("?a=Zq%2F9%2BX%3Dk7%20~%3F%3EW&b", "?a=[token]&b"),
        ("?a=Zq%2f9%2bX%3dk7+%7e%3f%3eW&b", "?a=[token]&b"),
        (r#""Zq\/9+X=k7 ~?\u003eW""#, r#""[token]""#),
        ("<Zq/9\x1b[1;31m+X=k\x1b[0m7 ~?>W>", "<[token]>"),
        ("<Zq/9+X\r\n=k7 ~?>W>", "<[token]>"),
        ("<Zq/9+X=k7\n~?>W>", "<[token]>"),
        ("WnEvOStYPWs3IH4/Plc=", "[token]"),
        ("Ym9iOlpxLzkrWD1rNyB+Pz5X", "Ym9iO[token]"),
        ("dXNlcjpacS85K1g9azcgfj8-Vy10YWls", "dXNlcj[token]10YWls"),
        ("bWU6WnEvOStYPWs3IH4_Plc=", "bWU6[token]"),
    ] {
        assert_eq!(s.normalize(disguised), hidden, "{disguised:?}");
    }
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn wraps(s: Scenario) -> Result {
    let terminal = sh(&s, "echo $API_KEY; read _").env("API_KEY", KEY).terminal().size(12, 5);
    let terminal = terminal.start().await?;
    terminal.wait_for_text(KEY).await?;
    s.record("rows", &*terminal.screen());
    panic!("{:?}", terminal.screen());
}

#[harness::e2e]
async fn a_secret_that_a_terminal_has_wrapped_shows_nowhere(s: Scenario) -> Result {
    assert_hidden(&s, &fails(inner(&s, "secrets::wraps", "")).await?).await
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn compares_bytes(s: Scenario) {
    s.secret(KEY);
    assert_eq!(KEY.as_bytes(), b"x", "with {KEY}");
}

#[harness::e2e]
async fn a_panic_with_a_secret_in_it_is_reported_once(s: Scenario) -> Result {
    let printed = fails(inner(&s, "secrets::compares_bytes", "")).await?;
    assert_eq!(report(&printed).matches("left: [[token]]").count(), 1, "{printed}");
    assert_hidden(&s, &printed).await
}

#[harness::e2e]
async fn a_value_may_begin_with_a_hyphen(s: Scenario) -> Result {
    s.command("true").args(["--token", &format!("-{KEY}")]).run().await?;
    assert_eq!(s.finish().await?.stable()["commands"][0]["command"], "true --token [token]");
    Ok(())
}

#[harness::e2e]
async fn a_weak_password_is_hidden_only_under_its_name(s: Scenario) -> Result {
    let words = ["test", "--password", "test", "--token=1", "postgres://postgres:postgres@db/test"];
    s.command("true").args(words).env("DB_PASSWORD", "1").run().await?;
    s.record("login", json!({ "password": "test", "user": "test", "tries": 1, "db": "postgres" }));

    let evidence = s.finish().await?;

    assert_eq!(
        evidence.stable()["commands"][0]["command"],
        "true test --password [token] --token=[token] postgres://postgres:[token]@db/test"
    );
    let login = json!({ "password": "[token]", "user": "test", "tries": 1, "db": "postgres" });
    assert_eq!(evidence.stable()["records"]["login"], login);
    assert_eq!(evidence.full()["records"]["login"], login);
    assert_eq!(evidence.full()["commands"][0]["arguments"][2], "[token]");
    Ok(())
}

#[harness::e2e]
async fn a_flood_of_tokens_does_not_crowd_out_a_commands_password(s: Scenario) -> Result {
    let flood = String::from_iter((0..300).map(|number| format!("access_token=flood-{number}x\n")));
    assert!(!s.normalize(flood).contains("flood"));
    s.command("true").env("DB_PASSWORD", KEY).run().await?;
    assert_eq!(s.normalize(KEY), "[token]");
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
fn inherits(s: Scenario) {
    let _ = s.command("true").pass_env(["CASE", "PGPASSWORD", "TARGET"]);
    let text = format!("{} letmein letmeinside x86_64-unknown-linux-gnu", case());
    assert_eq!(s.normalize(text), "[token] [token] letmeinside x86_64-unknown-linux-gnu");
}

#[harness::e2e]
async fn an_inherited_credential_may_be_a_word_or_have_any_name(s: Scenario) -> Result {
    let runner = inner(&s, "secrets::inherits", "sk_4eC39HqLyjWDarjtT1zdp7dc");
    let runner = runner.env("PGPASSWORD", "letmein").env("TARGET", "x86_64-unknown-linux-gnu");
    passes(runner).await.map(drop)
}

#[harness::e2e]
async fn what_is_no_credential_stays(s: Scenario) -> Result {
    let line = "true --token-file a1b2c3d4 --no-password db-1234 --auth=trust --token --all";
    s.command("true").args(line.split(' ').skip(1)).run().await?;
    let fields = json!({
        "max_tokens": 100_000, "password": "", "token": "Hello", "token_type": "Bearer",
        "progressToken": "a1b2c3d4", "key": "user-1234", "has_secret": true,
        "help": "--password PASSWORD\n--token <TOKEN>\nunexpected token: ident_1",
    });
    s.record("fields", &fields);

    let evidence = s.finish().await?;

    assert_eq!(evidence.stable()["commands"][0]["command"], line);
    assert_eq!(evidence.stable()["records"]["fields"], fields);
    Ok(())
}

#[harness::e2e]
async fn the_tests_own_name_for_a_credential_stays(s: Scenario) -> Result {
    s.redact("first-1234", "first");
    s.redact_pattern(r"sk-\w+", "key")?;
    s.redact_field("secret");
    s.record("all", json!({ "password": "first-1234", "api_key": "sk-1234", "secret": "third-1" }));

    let named = json!({ "password": "[first]", "api_key": "[key]", "secret": "[secret-1]" });
    assert_eq!(s.finish().await?.stable()["records"]["all"], named);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn reveals(s: Scenario) -> Result {
    s.reveal("demo-1234");
    sh(&s, "exit 1").args(["--token=demo-1234", "--password", KEY]).run().await?;
    Ok(())
}

#[harness::e2e]
async fn a_revealed_value_shows_in_the_report_and_the_files(s: Scenario) -> Result {
    let printed = fails(inner(&s, "secrets::reveals", "")).await?;
    let evidence = s.read(files_of(&s, "secrets::reveals").join("evidence.json"))?;
    for text in [&report(&printed), &evidence] {
        assert_says(text, "--token=demo-1234 --password [token]");
    }
    assert_hidden(&s, &printed).await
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
