//! Variables for every command of a test.

use e2e::{assert_says, failure_of, sh};
use harness::{ErrorKind, Ready, Result, Scenario, Signal, json};

const SHOW: &str = "echo ${MODE-unset}";

#[harness::e2e]
async fn a_commands_own_setting_wins(s: Scenario) -> Result {
    let described_before = sh(&s, SHOW);
    assert_eq!(described_before.clone().run().await?.stdout(), "unset\n");
    let own = sh(&s, SHOW).env("MODE", "own");
    s.env("MODE", "first");
    s.env("MODE", "all");

    let mut from_std = std::process::Command::new("sh");
    for (command, expected) in [
        (described_before, "all\n"),
        (from_std.args(["-c", SHOW]).into(), "all\n"),
        (own, "own\n"),
        (sh(&s, SHOW).env_remove("MODE"), "unset\n"),
        (sh(&s, SHOW).env_clear(), "unset\n"),
    ] {
        assert_eq!(command.run().await?.stdout(), expected);
    }
    assert!(std::env::var_os("MODE").is_none());
    Ok(())
}

#[harness::e2e]
async fn restarts_and_terminals_get_it(s: Scenario) -> Result {
    let server = sh(&s, "echo up ${MODE-unset}; exec cat").ready(Ready::line("up"));
    let mut server = server.start().await?;
    s.env("MODE", "all");
    s.env("TERM", "dumb");

    assert_eq!(server.restart(Signal::Term).await?.stdout(), "up unset\n");
    assert_eq!(server.stdout(), "up all\n");
    sh(&s, "echo $MODE $TERM").terminal().start().await?.expect("all dumb").await?;
    Ok(())
}

#[harness::e2e]
async fn a_credential_in_it_is_hidden(s: Scenario) -> Result {
    s.env("DB_PASSWORD", "tr0ub4dor");
    sh(&s, "echo got $DB_PASSWORD").record_output().run().await?;
    assert_eq!(s.finish().await?.stable()["commands"][0]["stdout"], json!(["got [token]"]));
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn defers_a_command_that_fails(s: Scenario) -> Result {
    s.env("MODE", "all");
    Ok(s.defer_command(sh(&s, "echo mode is $MODE; exit 1"))?)
}

#[harness::e2e]
async fn a_deferred_command_gets_it(s: Scenario) -> Result {
    assert_says(failure_of(&s, "env::defers_a_command_that_fails").await?, "mode is all");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn sets_what_cannot_be_set(s: Scenario) {
    for (name, value) in [("A=B", "1"), ("", "1"), ("C\0", "1"), ("D", "1\0")] {
        s.env(name, value);
    }
    s.env(format!("API_TOKEN=sk-{:x}", 0x4f9a_1c77_u32), "");
}

#[harness::e2e]
async fn a_variable_that_cannot_be_set_fails_at_its_call(s: Scenario) -> Result {
    let report = failure_of(&s, "env::sets_what_cannot_be_set").await?;
    assert_says(&report, "`A=B`: its name has a `=`");
    assert_says(&report, "its name is empty");
    assert_says(&report, r"`C\u{0}`: its name has a NUL byte");
    assert_says(&report, "`D`: its value has a NUL byte");
    assert_says(&report, &format!("{}:", file!()));
    assert!(!report.contains("4f9a1c77"), "{report}");

    let error = s.command("true").env("A=B", "1").run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused);
    assert_says(error, "`A=B`");
    Ok(())
}

#[harness::e2e]
async fn a_crash_tests_program_and_its_check_get_it(s: Scenario) -> Result {
    if e2e::is_portable() {
        return Ok(());
    }
    s.mkdir("data")?;
    let test = s.crash_test("data", sh(&s, r#"test "$MODE" = all && : > data/file"#));
    s.env("MODE", "all");

    let report = test.allow_ruin().check(async |_| {
        assert_eq!(sh(&s, SHOW).run().await?.stdout(), "all\n");
        Ok(())
    });
    Ok(report.await.held()?)
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "tmux")]
async fn a_pane_gets_it_and_the_server_does_not(s: Scenario) -> Result {
    s.env("MODE", "all");
    let tmux = s.tmux();
    let with = tmux.new_session("with", sh(&s, "echo is $MODE; exec cat")).start().await?;
    with.wait_for_text("is all").await?;
    let inherited = s.command("tmux").args(["show-environment", "-g"]).run().await?;
    assert!(!inherited.stdout().contains("MODE="));
    Ok(())
}
