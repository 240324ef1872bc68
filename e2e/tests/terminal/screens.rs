//! What a program shows.

use std::collections::HashSet;

use e2e::{assert_says, sh};
use harness::{ErrorKind, Result, Scenario, json};

use crate::start;

#[harness::e2e]
#[case::overwritten(r"10%%\r99%%\n\ttab\bX", "99%\n        taX")]
#[case::moved(r"a\033[3;3Hb\033[1;2Hc", "ac\n\n  b")]
#[case::wide(r"日本語e\314\201\033[1;8H|", "日本語e\u{301}|")]
#[case::wide_at_the_edge("12345678901日", "12345678901\n日")]
#[case::box_drawing(r"\033(0lqk\033(B", "┌─┐")]
#[case::no_wrapping(r"\033[?7l1234567890abcd", "1234567890ad")]
#[case::unfinished_frame(r"\033[?2026hhalf", "half")]
async fn the_screen_is_what_a_terminal_would_show(
    s: Scenario,
    #[case] output: &str,
    #[case] screen: &str,
) -> Result {
    let terminal = s.command("printf").arg(output).terminal().size(12, 4).start().await?;

    terminal.wait().await?;

    assert_eq!(terminal.screen(), screen);
    Ok(())
}

#[harness::e2e]
async fn styles_read_the_same_however_they_were_written(s: Scenario) -> Result {
    let script = r#"printf '\033[31m\033[1mer\033[0;1;38;5;1mror\033[m: \033[4;94m%s\033[m\n' "$PWD"
        printf '\033[7;38;5;208;48;2;0;16;255m x \033[m \033[2;3;9mold\n'"#;
    let terminal = sh(&s, script).terminal().size(20, 24).start().await?;

    terminal.wait().await?;

    insta::assert_snapshot!(terminal.styled_screen(), @r"
    <bold red>error</>: <underline bright-blue>[dir]</>
    <inverse color-208 on-#0010ff> x </> <dim italic strike>old</>
    ");
    assert_eq!(terminal.screen().cursor().0, 0);
    Ok(())
}

#[harness::e2e]
async fn a_path_has_its_placeholder_even_if_it_has_partly_scrolled_off(s: Scenario) -> Result {
    let terminal = sh(&s, "pwd; printf 1234567").terminal().size(5, 3).start().await?;
    terminal.wait().await?;

    s.record("screen", terminal.screen());

    assert_eq!(s.finish().await?.stable()["records"]["screen"], json!(["[dir]", "12345", "67"]));
    Ok(())
}

#[harness::e2e]
async fn the_alternate_screen_comes_and_goes(s: Scenario) -> Result {
    let terminal =
        start(&s, r"echo shell; printf '\033[?1049h\033[Heditor'; read key; printf '\033[?1049l'")
            .await?;

    assert_eq!(terminal.wait_for_screen(|screen| screen.contains("editor")).await?, "editor");
    terminal.send_keys(["Enter"]).await?;
    terminal.wait().await?;

    assert_eq!(terminal.screen(), "shell");
    let error = terminal.wait_for_screen(|screen| screen.contains("editor")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Exited);
    assert_says(error, "screen    shell");
    Ok(())
}

#[harness::e2e]
async fn the_scrollback_keeps_the_last_2000_rows(s: Scenario) -> Result {
    let terminal =
        start(&s, "i=0; while [ $((i += 1)) -le 3000 ]; do echo row $i.; done; read key").await?;

    terminal.wait_for_text("row 3000.").await?;
    terminal.wait_for_text("row 978.").await?;

    assert_eq!(terminal.screen().lines().next(), Some("row 2978."));
    assert_eq!(terminal.scrollback().lines().next(), Some("row 978."));
    terminal.expect("row 1.").await?;
    Ok(())
}

#[harness::e2e]
async fn a_screen_that_is_waited_for_is_drawn_to_its_end(s: Scenario) -> Result {
    let script = r"stty -echo; while read title; do printf '\033[2J\033[H%s\n' $title; for item in a b c; do
        i=0; while [ $((i += 1)) -lt 50 ]; do :; done; echo $item; done; done";
    let terminal = start(&s, script).await?;

    for title in (0..20).map(|number| format!("menu-{number}\n")) {
        terminal.send_text(&title).await?;
        let screen = terminal.wait_for_screen(|screen| screen.starts_with(title.trim())).await?;
        assert_eq!(screen, title + "a\nb\nc");
    }
    Ok(())
}

#[harness::e2e]
async fn resizing_signals_the_program_and_changes_the_screen(s: Scenario) -> Result {
    let terminal =
        start(&s, "trap 'stty size; echo 1234567890ab' WINCH; echo up; while :; do read key; done")
            .await?;
    terminal.expect("up").await?;

    terminal.resize(10, 5).await?;

    terminal.expect("5 10\n1234567890ab").await?;
    assert_eq!(terminal.screen(), "up\n5 10\n1234567890\nab");
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots", record_output)]
async fn the_evidence_has_the_steps_and_the_screen(s: Scenario) -> Result {
    let terminal = start(&s, "printf 'Name: '; read name; echo $name in $PWD").await?;
    terminal.expect("Name:").await?;
    terminal.resize(30, 10).await?;
    terminal.send_text("Ada").await?;
    terminal.send_keys(["Enter"]).await?;

    insta::assert_snapshot!(terminal.wait().await?, @r"
    status: exit 0
    ----- screen -----
    Name: Ada
    Ada in [dir]
    ");
    Ok(())
}

#[harness::e2e]
async fn the_screen_has_the_answer_to_the_last_key(s: Scenario) -> Result {
    let script = r"stty -echo; echo up; while read _; do i=0; while [ $((i += 1)) -lt 500 ]; do :; done; printf '\r%s' $((n += 1)); done";
    let counter = sh(&s, script).terminal().start().await?;
    counter.expect("up").await?;
    for count in 1..=20 {
        counter.send_keys(["Enter"]).await?;
        assert_eq!(counter.screen(), format!("up\n{count}").as_str());
    }
    Ok(())
}

#[harness::e2e]
async fn different_styled_lines_never_read_alike(s: Scenario) -> Result {
    let pieces = ["", "x", "\\", "<bold>", "</>", "\x1b[1mx\x1b[m"];
    let lines = (0..pieces.len().pow(4)).map(|number| {
        let piece = |place| pieces[number / pieces.len().pow(place) % pieces.len()];
        (0..4).map(piece).collect::<String>().replace("\x1b[m\x1b[1m", "") + ".\n"
    });
    let lines = HashSet::<String>::from_iter(lines.chain(["a <hidden> <b>\n".into()]));
    s.write("lines", String::from_iter(lines.clone()))?;
    let terminal = s.command("cat").arg("lines").terminal().size(50, 1000).start().await?;
    terminal.wait().await?;

    let screen = terminal.styled_screen().to_string();

    assert_eq!(HashSet::<&str>::from_iter(screen.lines()).len(), lines.len());
    assert_says(screen, "a <hidden> <b>");
    Ok(())
}

#[harness::e2e]
#[case::all_kept(2003, "----- screen -----\n1\n")]
#[case::one_lost(2004, "----- screen -----\n\\ the start is missing\n3\n")]
async fn output_that_has_scrolled_away_says_so(
    s: Scenario,
    #[case] rows: usize,
    #[case] says: &str,
) -> Result {
    s.write("rows", String::from_iter((1..=rows).map(|row| format!("{row}\n"))))?;
    let terminal = s.command("cat").arg("rows").terminal().size(10, 4).start().await?;

    assert_says(terminal.wait().await?, says);
    Ok(())
}
