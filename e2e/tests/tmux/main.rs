//! Against the real tmux.
#![cfg(feature = "programs")]

mod crashes;
mod echo;
mod pane_pid;
mod stock;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use e2e::sh;
use harness::{ErrorKind, Ready, Result, Scenario, Select, Signal, TmuxSession, Verdict};

/// Text that tmux, or a shell, would act on.
const AWKWARD: [&str; 16] = [
    ";",
    "a;",
    r"a\;",
    "#{session_name}",
    "#(touch ran)",
    "$(touch ran)",
    "-t",
    "--",
    "Enter",
    "C-c",
    "a:1.0",
    "=a*",
    "%0",
    "it's ~ \"é\" 日本",
    "{",
    "two\nlines",
];

/// A session that saves the next `count` bytes that it is sent, exactly, as `typed`.
async fn recorder(s: &Scenario, count: usize) -> Result<TmuxSession> {
    let script = format!("stty raw -echo; echo ready; dd bs=1 count={count} of=typed 2>/dev/null");
    let session = s.tmux().new_session("recorder", sh(s, &script)).start().await?;
    session.wait_for_text("ready").await?;
    Ok(session)
}

#[harness::e2e(requires = "tmux", snapshot = "../../../snapshots")]
async fn the_session_lives_on_when_its_agent_is_killed(s: Scenario) -> Result {
    let shell = s
        .command("sh")
        .env("PS1", "$ ")
        .env("WRAPPER", harness::bin!("pane-wrapper"))
        .env("AGENT", harness::bin!("pane-agent"));
    let tmux = s.tmux();
    let session = tmux.new_session("work", shell).start().await?;
    session.wait_for_text("$").await?;
    session.send_text(r#""$WRAPPER" --run-id r7 "$AGENT""#).await?;
    session.send_keys(["Enter"]).await?;
    session.wait_for_text("agent ready").await?;

    let shell = session.process().await?;
    let wrapper = shell.processes().find(Select::arg("r7")).await?;
    let agent = wrapper.processes().find(Select::name("pane-agent")).await?;
    assert_eq!(
        (wrapper.parent_pid(), agent.parent_pid()),
        (Some(shell.pid()), Some(wrapper.pid()))
    );
    agent.signal(Signal::Kill).await?;

    session.wait_for_text("run r7 ended by signal 9\n$").await?;
    let gone = shell.processes().find(Select::name("pane-agent")).await.unwrap_err();
    assert_eq!(gone.kind(), ErrorKind::NoSuchProcess);
    assert_eq!(tmux.session("work").await?.process().await?, shell);
    session.send_text("echo $((6 * 7))\n").await?;
    session.wait_for_text("42\n$").await?;
    s.record("screen", session.screen().await?.lines().collect::<Vec<_>>());
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn text_arrives_byte_for_byte(s: Scenario) -> Result {
    let long = "0123456789\0\x1b\x03\r\t".repeat(200);
    let texts = [&AWKWARD[..], &["", &long]].concat();
    let session = recorder(&s, texts.concat().len()).await?;

    for text in &texts {
        session.send_text(text).await?;
    }

    assert_eq!(session.wait_for_exit().await?, 0);
    assert_eq!(fs::read_to_string(s.dir().join("typed"))?, texts.concat());
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn keys_arrive_as_a_terminal_sends_them_and_other_words_are_refused(s: Scenario) -> Result {
    let named = "Enter Escape Tab Space BSpace BTab Up S-Up C-Left M-Down PageUp Delete Insert F1 \
                 F12 C-a C-Space C-\\ C-] C-^ C-_ M-x M-; M-- C-M-a M-Enter \
                 S-Tab C-[ C-@ C-? C-/ C-A C-BSpace KP7 KP+";
    let mut expected = "\r\x1b\t \x7f\x1b[Z\x1b[A\x1b[1;2A\x1b[1;5D\x1b[1;3B\x1b[5~\x1b[3~\x1b[2~\
                        \x1bOP\x1b[24~\x01\0\x1c\x1d\x1e\x1f\x1bx\x1b;\x1b-\x1b\x01\x1b\r"
        .to_owned();
    expected += "\x1b[Z\x1b\0\x7f\x1f\x01\x087+";
    expected.extend('!'..='~');
    let session = recorder(&s, expected.len()).await?;

    for word in ["Entre", "hello", "", "C-", "C-Enter", "S-a", "C-1", "C-C-a", "é", "0x41"] {
        let error = session.send_keys(["a", word]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused, "{word:?}");
    }
    session.send_keys(named.split(' ')).await?;
    session.send_keys(('!'..='~').map(String::from)).await?;

    session.wait_for_exit().await?;
    assert_eq!(fs::read_to_string(s.dir().join("typed"))?, expected);
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn arguments_variables_and_the_folder_arrive_as_given(s: Scenario) -> Result {
    let long = "x".repeat(40_000);
    let mut arguments = AWKWARD.map(OsStr::new).to_vec();
    arguments.extend(["".as_ref(), long.as_ref(), OsStr::from_bytes(b"\xff\x81'")]);
    let script = "#!/bin/sh\nprintf '%s\\0' \"$VALUE\" \"${TZ-unset}\" \"$TERM\" \"$@\" > got";
    let program = s.write("#{pid} a;/b=c $d;", script)?;
    let command = s.command(program).args(&arguments).current_dir("#{pid} a;");
    let command = command.env("VALUE", AWKWARD.concat()).env_remove("TZ");

    let session = s.tmux().new_session("work", command).start().await?;

    assert_eq!(session.wait_for_exit().await?, 0);
    let value = AWKWARD.concat();
    let expected = [&[&value, "unset", "screen-256color"].map(OsStr::new)[..], &arguments].concat();
    let got = fs::read(s.dir().join("#{pid} a;/got"))?;
    let got: Vec<_> =
        got[..got.len() - 1].split(|&byte| byte == 0).map(OsStr::from_bytes).collect();
    assert_eq!(got, expected);
    Ok(())
}

#[harness::e2e(requires = "tmux", timeout = "5m")]
async fn any_name_means_one_session_and_no_other(s: Scenario) -> Result {
    let tmux = s.tmux();
    let names = [&AWKWARD[..], &["work-1", "a.b", "a_b", "a%2Eb", r"a\056b", "$HOME"]].concat();
    for (number, name) in names.iter().enumerate() {
        tmux.new_session(name, sh(&s, &format!("echo is-{number}; read line"))).start().await?;
    }

    for (number, name) in names.iter().enumerate() {
        let session = tmux.session(name).await?;
        session.wait_for_text("is-").await?;
        assert_eq!(session.screen().await?, format!("is-{number}"), "{name:?}");
    }
    for name in ["work", "work-*", "=work-1", "work-1:", "$0", "%1", "%3B", ""] {
        let error = tmux.session(name).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoSuchSession, "{name:?}");
    }
    assert!(!s.dir().join("ran").exists());
    Ok(())
}

#[harness::e2e(requires = "tmux", snapshot = "../../../snapshots")]
async fn the_program_sees_its_size_and_each_resize(s: Scenario) -> Result {
    let command = sh(&s, "stty size; while [ \"$(stty size)\" = '10 40' ]; do :; done; stty size");
    let session = s.tmux().new_session("size", command).size(40, 10).start().await?;
    session.wait_for_text("10 40").await?;

    session.resize(120, 30).await?;

    session.wait_for_exit().await?;
    assert_eq!(session.screen().await?, "10 40\n30 120");
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn the_screen_is_what_a_terminal_shows(s: Scenario) -> Result {
    let draw =
        r"printf 'old\033[2J\033[3;3H\033[1;31mred\033[0m  \033[1;1H日本\033[4;1H0123456789abc'";
    let session = s.tmux().new_session("draw", sh(&s, draw)).size(10, 6).start().await?;

    session.wait_for_text("0123456789abc").await?;

    assert_eq!(session.wait_for_text("old").await.unwrap_err().kind(), ErrorKind::Exited);
    assert_eq!(session.screen().await?, "日本\n\n  red\n0123456789\nabc");
    Ok(())
}

#[harness::e2e(requires = "tmux", timeout = "5m")]
async fn no_output_is_lost_when_the_command_exits_straight_after_it(s: Scenario) -> Result {
    s.write("lines", (1..=1500).map(|line| format!("line {line}.\n")).collect::<String>())?;
    let tmux = s.tmux();
    for round in 0..10 {
        let command = s.command("cat").arg("lines");
        let session = tmux.new_session(&round.to_string(), command).start().await?;

        assert_eq!(session.wait_for_exit().await?, 0);

        session.wait_for_text("line 1.").await?;
        let screen = session.screen().await?;
        assert!(screen.starts_with("line 1478.") && screen.ends_with("line 1500."), "{screen}");
    }
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn control_c_interrupts_the_command(s: Scenario) -> Result {
    let agent = s.command(harness::bin!("pane-agent"));
    let session = s.tmux().new_session("agent", agent).start().await?;
    assert_eq!(session.process().await?.name(), "pane-agent");
    session.send_text("hello\n").await?;
    session.wait_for_text("agent heard <hello>").await?;

    session.send_keys(["C-c"]).await?;

    assert_eq!(session.wait_for_exit().await?, 130);
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn killing_the_command_hangs_up_on_what_it_started(s: Scenario) -> Result {
    let command = sh(&s, r#""$1"; :"#).arg(harness::bin!("pane-agent"));
    let session = s.tmux().new_session("work", command).start().await?;
    session.wait_for_text("agent ready").await?;
    let shell = session.process().await?;
    let agent = shell.processes().find(Select::name("pane-agent")).await?;

    shell.signal(Signal::Kill).await?;

    agent.wait_for_exit().await?;
    assert_eq!(session.wait_for_exit().await?, 137);
    assert_eq!(session.screen().await?, "agent ready");
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn an_exited_command_and_a_missing_session_are_different_errors(s: Scenario) -> Result {
    let tmux = s.tmux();
    assert_eq!(tmux.session("work").await.unwrap_err().kind(), ErrorKind::NoSuchSession);
    let session = tmux.new_session("work", sh(&s, "echo no config; exit 3")).start().await?;

    let error = session.wait_for_text("ready").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Exited);
    for part in [file!(), "exited with code 3", "no config"] {
        assert!(error.to_string().contains(part), "{error}");
    }
    assert_eq!(session.process().await.unwrap_err().kind(), ErrorKind::NoSuchProcess);
    assert_eq!(session.send_text("x").await.unwrap_err().kind(), ErrorKind::Exited);

    session.kill().await?;
    tmux.new_session("work", sh(&s, "echo ready; read line")).start().await?;
    for error in [
        session.process().await.unwrap_err(),
        session.screen().await.unwrap_err(),
        session.wait_for_text("ready").await.unwrap_err(),
        session.send_keys(["Enter"]).await.unwrap_err(),
        session.resize(10, 10).await.unwrap_err(),
        session.kill().await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::NoSuchSession, "{error}");
        assert!(error.to_string().starts_with(file!()), "{error}");
    }
    Ok(tmux.session("work").await?.wait_for_text("ready").await?)
}

#[harness::e2e(requires = "tmux")]
async fn a_wait_that_times_out_shows_the_screen(s: Scenario) -> Result {
    let tmux = s.tmux();
    let command = sh(&s, "echo Password:; read line").timeout(Duration::from_millis(50));
    let session = tmux.new_session("work", command).start().await?;
    tmux.session("work").await?.wait_for_text("Password:").await?;

    let error = session.wait_for_text("ok").await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(error.to_string().contains("screen    Password:"), "{error}");
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn a_session_that_cannot_be_what_was_asked_is_refused(s: Scenario) -> Result {
    let (tmux, cat) = (s.tmux(), s.command("cat"));
    tmux.new_session("taken", cat.clone()).start().await?;

    for (session, kind) in [
        (tmux.new_session("taken", cat.clone()), ErrorKind::Refused),
        (tmux.new_session("", cat.clone()), ErrorKind::Refused),
        (tmux.new_session("a", cat.clone()).size(0, 24), ErrorKind::Refused),
        (tmux.new_session("a", cat.clone().stdin("x")), ErrorKind::Refused),
        (tmux.new_session("a", cat.clone().ready(Ready::line("x"))), ErrorKind::Refused),
        (tmux.new_session("a", cat.clone().arg("\0")), ErrorKind::Refused),
        (tmux.new_session("a", cat.clone().env("a;b", "c")), ErrorKind::Refused),
        (tmux.new_session("a", s.command("no-such-program")), ErrorKind::NoSuchProgram),
    ] {
        let error = session.start().await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().starts_with(file!()), "{error}");
    }
    tmux.finish().await.held()?;
    assert_eq!(tmux.new_session("late", cat).start().await.unwrap_err().kind(), ErrorKind::Refused);
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn each_server_is_private_and_ignores_user_configuration_and_stubs(s: Scenario) -> Result {
    for file in [".tmux.conf", ".config/tmux/tmux.conf"] {
        s.write(s.home().join(file), "set-environment -g CONFIGURED yes\n")?;
    }
    s.stub("tmux")?;
    let (first, second) = (s.tmux(), s.tmux());
    let command = sh(&s, "echo \"<$CONFIGURED>\"");

    let (a, b) = tokio::join!(
        first.new_session("a", command.clone()).start(),
        first.new_session("b", command.clone()).start()
    );
    second.new_session("a", command).start().await?;

    a?.wait_for_text("<>").await?;
    b?.wait_for_text("<>").await?;
    assert_eq!(second.session("b").await.unwrap_err().kind(), ErrorKind::NoSuchSession);
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn a_session_that_the_subject_made_can_be_driven(s: Scenario) -> Result {
    let tmux = s.tmux();
    tmux.new_session("first", s.command("cat")).start().await?;
    let client = s.command("tmux").arg("-S").arg(tmux.socket_path());
    let agent = harness::bin!("pane-agent");
    client.args(["new-session", "-d", "-s", "its own"]).arg(agent).arg("x").run().await?;

    let session = tmux.session("its own").await?;

    session.wait_for_text("agent ready").await?;
    assert_eq!(session.process().await?.name(), "pane-agent");
    Ok(())
}

#[harness::e2e(allow_leaks, requires = "tmux")]
async fn the_end_of_the_test_ends_the_server_last_and_nothing_leaks(s: Scenario) -> Result {
    let tmux = s.tmux();
    let on_stop =
        r#"trap 'tmux -S "$1" has-session && : > saw-tmux; exit 0' TERM; echo up; read x"#;
    sh(&s, on_stop)
        .grace(std::time::Duration::from_secs(30))
        .arg(tmux.socket_path())
        .ready(Ready::line("up"))
        .start()
        .await?;
    let stubborn = sh(&s, "trap '' HUP; sleep 600 & echo ready; wait");
    tmux.new_session("work", stubborn).start().await?.wait_for_text("ready").await?;
    let all = s.processes();
    let sleeper = all.wait_for(Select::name("sleep")).await?;
    let alive = all.live().await?;

    s.finish().await?;

    assert!(alive.contains(&sleeper));
    assert!(alive.iter().all(|process| !process.state().is_alive()), "{alive:?}");
    assert!(s.dir().join("saw-tmux").exists());
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn a_server_that_is_killed_is_unproven(s: Scenario) -> Result {
    let tmux = s.tmux();
    let session = tmux.new_session("work", s.command("cat")).start().await?;

    s.processes().find(Select::arg("-D")).await?.signal(Signal::Kill).await?;

    assert_eq!(session.screen().await.unwrap_err().kind(), ErrorKind::NoSuchSession);
    let report = tmux.finish().await;
    assert_eq!((report.verdict(), report.reasons()), (Verdict::Unproven, vec!["server-lost"]));
    Ok(())
}

#[harness::e2e(requires = "tmux")]
#[ignore = "fails on purpose; another test runs it"]
fn requires_tmux() {}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn uses_tmux_without_saying_so(s: Scenario) -> Result {
    let tmux = s.tmux();
    assert_eq!(tmux.session("work").await.unwrap_err().kind(), ErrorKind::NoSuchProgram);
    let error = tmux.new_session("work", s.command("/bin/sh")).start().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoSuchProgram);
    Err(error.into())
}

#[harness::e2e]
async fn a_missing_tmux_fails_with_the_reason_and_a_skip_is_opt_in(s: Scenario) -> Result {
    let without_tmux = |test| e2e::inner(&s, test).env("PATH", s.dir());

    for (test, reason) in [
        ("requires_tmux", "requires `tmux`, which is not on PATH"),
        ("uses_tmux_without_saying_so", "tmux is missing"),
    ] {
        let output = without_tmux(test).output().await?;
        assert!(!output.status().success() && output.stdout().contains(reason), "{output:?}");
        assert!(!output.stdout().contains("assertion"), "{output:?}");
    }

    let skipped = without_tmux("requires_tmux").env("HARNESS_SKIP_MISSING", "1").run().await?;
    assert!(skipped.stderr().contains("SKIPPED requires_tmux: `tmux`"), "{skipped:?}");
    Ok(())
}

#[harness::e2e]
async fn a_tmux_that_is_too_old_is_refused(s: Scenario) -> Result {
    s.write("tmux", "#!/bin/sh\necho tmux 3.2a")?;

    let output = e2e::inner(&s, "starts_a_session").env("PATH", s.dir()).fails(101).await?;

    assert!(output.stdout().contains("is tmux 3.2a, and the harness needs 3.3"), "{output:?}");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn starts_a_session(s: Scenario) -> Result {
    s.tmux().new_session("work", s.command("/bin/sh")).start().await?;
    Ok(())
}

#[harness::e2e(requires = "tmux")]
#[ignore = "fails on purpose; another test runs it"]
async fn fails_with_a_screen_that_it_never_read(s: Scenario) -> Result {
    let script = "echo drawn-$((6 * 7)); exec cat";
    let editor = s.tmux().new_session("editor", sh(&s, script)).start().await?;
    editor.process().await?.processes().wait_for("cat").await?;
    Err("its own failure".into())
}

#[harness::e2e(requires = "tmux")]
#[ignore = "fails on purpose; another test runs it"]
async fn fails_after_its_server_has_ended(s: Scenario) -> Result {
    s.stub("tool")?.on_any();
    let editor = s.tmux().new_session("editor", sh(&s, "echo drawn-$((6 * 7))")).start().await?;
    Ok(editor.wait_for_text("drawn-42").await?)
}

#[harness::e2e(requires = "tmux", timeout = "10s")]
#[ignore = "fails on purpose; another test runs it"]
async fn times_out_at_a_screen(s: Scenario) -> Result {
    let script = "echo drawn-$((6 * 7)); exec cat";
    let editor = s.tmux().new_session("editor", sh(&s, script)).start().await?;
    editor.wait_for_text("drawn-42").await?;
    std::future::pending().await
}

#[harness::e2e(requires = "tmux")]
#[case::in_the_body("fails_with_a_screen_that_it_never_read", "its own failure")]
#[case::in_a_verdict("fails_after_its_server_has_ended", "was never called")]
#[case::by_timeout("times_out_at_a_screen", "timed out after")]
async fn a_failed_test_shows_the_last_screen(
    s: Scenario,
    #[case] test: &str,
    #[case] cause: &str,
) -> Result {
    let printed = e2e::failure_of(&s, test).await?;

    assert!(printed.contains(cause), "{printed}");
    assert!(printed.contains("[tmux editor] drawn-42"), "{printed}");
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn a_screen_is_waited_for_by_a_check(s: Scenario) -> Result {
    let meter = sh(&s, r"printf '10%%\r99%%'; read key");
    let session = s.tmux().new_session("meter", meter).start().await?;

    assert_eq!(session.wait_for_screen(|screen| screen.starts_with("99")).await?, "99%");
    session.send_keys(["Enter"]).await?;
    let error = session.wait_for_screen(|screen| screen.starts_with("10")).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Exited);
    Ok(())
}
