//! What a program receives.

use e2e::{assert_says, sh};
use harness::{ErrorKind, Result, Scenario, regex};

use crate::{recorder, start};

#[harness::e2e]
async fn the_program_leads_a_session_whose_terminal_it_is(s: Scenario) -> Result {
    let script =
        r#"[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && echo "$TERM $(stty size)" > /dev/tty; read line"#;
    let terminal = sh(&s, script).terminal().size(100, 30).start().await?;

    terminal.expect("xterm-256color 30 100\n").await?;

    let pid = nix::unistd::Pid::from_raw(terminal.process().pid() as i32);
    assert_eq!(nix::unistd::getsid(Some(pid))?, pid);
    Ok(())
}

#[harness::e2e]
async fn with_piped_stdin_the_terminal_is_still_there(s: Scenario) -> Result {
    let script =
        r#"read data; printf 'Use %s? ' "$data"; read answer < /dev/tty; echo "got $answer""#;
    let terminal = sh(&s, script).stdin("piped\n").terminal().start().await?;

    terminal.expect("Use piped?").await?;
    terminal.send_text("yes\n").await?;

    terminal.expect("got yes").await?;
    assert_says(terminal.process().write_stdin("x").await.unwrap_err(), "its stdin is closed");
    Ok(())
}

#[harness::e2e(timeout = "5m")]
async fn a_password_is_hidden_even_if_the_prompt_comes_before_the_echo_goes(s: Scenario) -> Result {
    for _ in 0..20 {
        let terminal =
            start(&s, r#"printf Password:; stty -echo; read word; echo " ${#word}""#).await?;
        terminal.expect("Password:").await?;
        terminal.send_text("hunter2\n").await?;
        terminal.wait().await?;

        assert_eq!(terminal.screen(), "Password: 7");
    }
    Ok(())
}

#[harness::e2e]
async fn a_password_that_is_echoed_is_seen_even_if_it_is_a_secret_and_wraps(s: Scenario) -> Result {
    s.secret("hunter2");
    let terminal = sh(&s, "printf Password:; read word").terminal().size(12, 5).start().await?;
    terminal.expect("Password:").await?;
    terminal.send_text("hunter2\n").await?;
    terminal.wait().await?;

    assert!(terminal.screen().contains("hunter2"));
    assert_eq!(terminal.screen().to_string(), "Password:[token]");
    Ok(())
}

#[harness::e2e]
#[case::in_a_line("stty -echo; printf Kennwort:", "keys [token]")]
#[case::as_single_keys("stty -icanon -echo; printf 'Your PIN please:'", "keys [token]")]
#[case::no_password("stty -icanon -echo; printf 'Pin which version:'", "keys u n t e r 2")]
async fn keys_that_spell_a_password_are_hidden(
    s: Scenario,
    #[case] prompt: &str,
    #[case] step: &str,
) -> Result {
    let terminal = start(&s, &format!("{prompt}; read word; echo; echo got $word")).await?;
    terminal.expect(":").await?;

    terminal.send_text("h").await?;
    terminal.send_keys(["u", "n", "t", "e", "r", "2"]).await?;
    terminal.send_keys(["Enter"]).await?;

    terminal.wait().await?;
    assert_eq!(terminal.screen().to_string().ends_with("got [token]"), step == "keys [token]");
    assert_says(s.finish().await?.stable(), &format!(r#""text","{step}","keys Enter""#));
    Ok(())
}

#[harness::e2e]
async fn keys_that_spell_a_known_secret_are_hidden_without_a_prompt(s: Scenario) -> Result {
    s.secret("hunter2");

    start(&s, "exec cat").await?.send_keys(["h", "u", "n", "t", "e", "r", "2"]).await?;

    assert_says(s.finish().await?.stable(), "keys [token]");
    Ok(())
}

#[harness::e2e]
async fn the_echo_is_no_answer(s: Scenario) -> Result {
    let (silent, answering) =
        (start(&s, "read a; read b").await?, start(&s, "read a; read b; echo $b").await?);
    for terminal in [&silent, &answering] {
        terminal.send_text("ping\n").await?;
        terminal.send_keys(["p", "o", "n", "g", "Enter"]).await?;
    }

    assert_eq!(answering.expect("pong\n").await?.before(), "\n\n");
    let error = silent.expect(regex("p.ng")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Exited);
    assert_says(error, "screen    ping\n            pong");
    Ok(())
}

#[harness::e2e]
#[case::other_text("ok\n")]
#[case::the_end_of_a_line("7\n")]
#[case::its_start("line\n")]
#[case::corrected("lx\x7fine 1\n")]
async fn typing_into_a_flood_adds_nothing_and_takes_nothing(
    s: Scenario,
    #[case] typed: &str,
) -> Result {
    let script = "until [ -e stop ]; do echo line $((n += 1)); done; echo end $n.";
    let terminal = start(&s, script).await?;

    for _ in 0..2 {
        terminal.send_text(typed).await?;
    }
    s.write("stop", "")?;

    let end = terminal.expect(regex(r"end (\d+)\.")).await?;
    let lines = end.before().lines().filter(|line| !line.is_empty());
    assert!(lines.eq((1..=end[1].parse()?).map(|number: u32| format!("line {number}"))));
    Ok(())
}

#[harness::e2e]
async fn the_echo_is_no_text_to_wait_for(s: Scenario) -> Result {
    let (silent, answering) = (start(&s, "read a").await?, start(&s, "read a; echo $a").await?);
    for terminal in [&silent, &answering] {
        terminal.send_keys(["Up"]).await?;
        terminal.send_text("\x15pé 界\n").await?;
    }

    answering.wait_for_text("pé 界").await?;
    assert_says(silent.wait_for_text("pé 界").await.unwrap_err(), "only the echo");
    assert_eq!(silent.expect("[A").await.unwrap_err().kind(), ErrorKind::Exited);
    assert_eq!(silent.screen(), "pé 界");
    Ok(())
}

#[harness::e2e]
async fn typing_goes_on_while_the_output_is_stopped(s: Scenario) -> Result {
    let terminal = start(&s, "read a; echo got $a").await?;

    terminal.send_keys(["C-s", "x", "Enter", "C-q"]).await?;

    terminal.expect("got x").await?;
    Ok(())
}

#[harness::e2e]
#[case::a_line("stty -echo; printf 'Name: '", "[token]")]
#[case::single_keys("stty -icanon -echo; printf 'API key: '", "[token]")]
#[case::an_editor("stty -icanon -echo; printf 'Name: '", "Xk29-plum-77")]
#[case::echoed("printf 'Name: '", "Xk29-plum-77")]
async fn what_is_typed_unseen_is_a_secret(
    s: Scenario,
    #[case] prompt: &str,
    #[case] reads: &str,
) -> Result {
    let terminal = start(&s, &format!("{prompt}; read word; echo using $word")).await?;
    terminal.expect(": ").await?;

    terminal.send_text("Xk29-plum-7").await?;
    terminal.send_keys(["7", "Enter"]).await?;

    assert_says(terminal.wait().await?, &format!("using {reads}\n"));
    Ok(())
}

#[harness::e2e]
#[case::plain("", "Enter Escape Tab BTab Space BSpace q ;", "\r\x1b\t\x1b[Z \x7fq;")]
#[case::modified("", "C-c C-Space C-] M-x M-C-a M-Enter", "\x03\0\x1d\x1bx\x1b\x01\x1b\r")]
#[case::cursor("", "Up Left Home S-Up C-M-Right", "\x1b[A\x1b[D\x1b[H\x1b[1;2A\x1b[1;7C")]
#[case::application(r"\033[?1h", "Up End C-Up", "\x1bOA\x1bOF\x1b[1;5A")]
#[case::function(
    "",
    "F1 S-F4 F5 F12 Delete C-PageUp",
    "\x1bOP\x1b[1;2S\x1b[15~\x1b[24~\x1b[3~\x1b[5;5~"
)]
#[case::control(
    "",
    "S-Tab C-[ C-@ C-? C-/ C-A C-S-b C-2 C-7 C-BSpace",
    "\x1b[Z\x1b\0\x7f\x1f\x01\x02\0\x1f\x08"
)]
#[case::keypad("", "KP7 KP+ KPEnter", "7+\r")]
#[case::application_keypad(r"\033=", "KP7 KP+ KPEnter", "\x1bOw\x1bOk\x1bOM")]
#[case::other_keys(r"\033[>4;1m", "C-Enter C-1 C-a", "\x1b[27;5;13~\x1b[27;5;49~\x01")]
#[case::all_other_keys(r"\033[>4;2m", "C-a C-@ S-Tab a", "\x1b[27;5;97~\x1b[27;6;64~\x1b[Za")]
#[case::after_a_reset(r"\033[?1h\033[>4;2m\033[!p", "Up C-a", "\x1b[A\x01")]
async fn keys_arrive_as_from_an_xterm(
    s: Scenario,
    #[case] mode: &str,
    #[case] keys: &str,
    #[case] bytes: &str,
) -> Result {
    let terminal = recorder(&s, mode, bytes.len()).await?;

    terminal.send_keys(keys.split(' ')).await?;

    terminal.wait().await?;
    assert_eq!(s.read("typed")?, bytes);
    Ok(())
}

#[harness::e2e]
#[case::cursor_position(r"\033[3;7H\033[6n", "\x1b[3;7R")]
#[case::device_attributes(r"\033[c", "\x1b[?6c")]
#[case::status(r"\033[5n", "\x1b[0n")]
#[case::size(r"\033[18t", "\x1b[8;24;80t")]
#[case::background(r"\033]11;?\007", "\x1b]11;rgb:0000/0000/0000\x07")]
#[case::palette(
    r"\033]4;1;?;208;?\007",
    "\x1b]4;1;rgb:cdcd/0000/0000\x07\x1b]4;208;rgb:ffff/8787/0000\x07"
)]
#[case::changed_colour(
    r"\033]4;1;rgb:12/34/56\007\033]4;1;?\007",
    "\x1b]4;1;rgb:1212/3434/5656\x07"
)]
#[case::reset_colour(
    r"\033]11;#fff\007\033]111\007\033]11;?\007",
    "\x1b]11;rgb:0000/0000/0000\x07"
)]
#[case::within_margins(r"\033[3;9r\033[?6h\033[2;2H\033[6n", "\x1b[2;2R")]
#[case::mode(r"\033[?69h\033[?69$p\033[?77$p", "\x1b[?69;1$y\x1b[?77;0$y")]
#[case::colour_in_a_frame(r"\033[?2026h\033]11;?\033\\", "\x1b]11;rgb:0000/0000/0000\x1b\\")]
#[case::in_a_frame(r"\033[?2026h\033[6n", "\x1b[1;1R")]
async fn queries_are_answered(s: Scenario, #[case] query: &str, #[case] answer: &str) -> Result {
    let script =
        format!("stty raw -echo; printf '{query}'; dd bs=1 count={} of=answer", answer.len());

    start(&s, &script).await?.wait().await?;

    assert_eq!(s.read("answer")?, answer);
    Ok(())
}

#[harness::e2e]
async fn a_long_paste_arrives_whole(s: Scenario) -> Result {
    let (terminal, text) = (start(&s, "cat > pasted").await?, "a line, é\n".repeat(10_000));

    terminal.process().write_stdin(&text).await?;
    terminal.process().close_stdin();

    terminal.wait().await?;
    assert!(s.read("pasted")? == text);
    Ok(())
}

#[harness::e2e]
async fn what_cannot_be_typed_is_refused(s: Scenario) -> Result {
    let terminal = start(&s, "read line").await?;

    let refusals = [
        terminal.send_keys(["a", "Return"]).await,
        terminal.send_keys(["a", "C-Enter"]).await,
        terminal.send_text(&"x".repeat(5000)).await,
        terminal.send_text(&"x\n".repeat(1 << 20)).await,
        terminal.resize(1, 24).await,
        s.command("cat").terminal().size(80, 1001).start().await.map(drop),
    ];

    assert_eq!(refusals.map(|it| it.unwrap_err().kind()), [ErrorKind::Refused; 6]);
    assert_eq!(terminal.screen(), "");
    Ok(())
}

#[harness::e2e]
#[case::nothing_between("", "", false)]
#[case::one_erased("", "\x7f", false)]
#[case::ended("", "\n", true)]
#[case::entered("", "\r", true)]
#[case::sent_on("", "\x04", true)]
#[case::cleared("", "\x15", true)]
#[case::word_erased("", "\x17", true)]
#[case::a_quoted_end("", "\x16\n", false)]
#[case::no_end_of_a_line("-icrnl", "\r", false)]
#[case::single_keys("-icanon", "", true)]
async fn a_line_that_the_kernel_would_cut_is_refused_across_calls(
    s: Scenario,
    #[case] setting: &str,
    #[case] between: &str,
    #[case] fits: bool,
) -> Result {
    let terminal = start(&s, &format!("stty -echo {setting}; echo up; exec cat > typed")).await?;
    terminal.expect("up").await?;
    let most = "x".repeat(if cfg!(target_os = "macos") { 750 } else { 3000 });

    terminal.send_text(&most).await?;
    terminal.send_text(between).await?;
    let second = terminal.send_text(&most).await;

    assert_eq!(second.err().map(|it| it.kind()), (!fits).then_some(ErrorKind::Refused));
    Ok(())
}

#[cfg(target_os = "linux")]
#[harness::e2e]
async fn the_longest_line_arrives_whole_and_no_key_is_added_to_it(s: Scenario) -> Result {
    let (terminal, line) = (start(&s, "head -n 1 > typed").await?, "x".repeat(4095));

    terminal.send_text(&line).await?;
    assert_says(terminal.send_keys(["y"]).await.unwrap_err(), "cuts each at 4095 bytes");
    terminal.send_keys(["Enter"]).await?;

    terminal.wait().await?;
    assert_eq!(s.read("typed")?, line + "\n");
    Ok(())
}

#[harness::e2e]
async fn a_program_that_reads_single_keys_gets_a_line_of_any_length(s: Scenario) -> Result {
    let terminal = start(&s, "stty raw -echo; echo up; head -c 50000 > typed").await?;
    terminal.expect("up").await?;

    terminal.send_text(&"x".repeat(50_000)).await?;

    terminal.wait().await?;
    assert_eq!(s.read("typed")?.len(), 50_000);
    Ok(())
}

#[harness::e2e]
async fn with_piped_stdout_only_the_result_is_in_the_pipe(s: Scenario) -> Result {
    let script = r#"[ -t 0 ] && [ ! -t 1 ] && [ -t 2 ] && printf 'Pick: ' >&2; read it; echo "chose $it"
        echo done > /dev/tty"#;
    let terminal = sh(&s, script).terminal().pipe_stdout().start().await?;

    terminal.expect("Pick:").await?;
    terminal.send_text("pear\n").await?;

    let output = terminal.wait().await?;
    assert_eq!(output.stdout(), "chose pear\n");
    insta::assert_snapshot!(output, @r"
    status: exit 0
    ----- stdout -----
    chose pear
    ----- screen -----
    Pick: pear
    done
    ");
    Ok(())
}

#[harness::e2e]
async fn a_prompt_that_goes_into_the_pipe_is_not_seen(s: Scenario) -> Result {
    let terminal = sh(&s, "echo Pick:").terminal().pipe_stdout().start().await?;

    assert_eq!(terminal.expect("Pick:").await.unwrap_err().kind(), ErrorKind::Exited);
    assert_eq!(terminal.wait_for_text("Pick:").await.unwrap_err().kind(), ErrorKind::Exited);
    Ok(())
}
