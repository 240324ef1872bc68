//! What a program changes in its terminal, and whether it undoes that.

use e2e::assert_says;
use harness::terminal::Mode;
use harness::{Result, Scenario, Signal, Verdict};

use crate::start;

#[harness::e2e]
#[case::raw("stty -icanon", "stty icanon", Mode::Raw, "stty -icanon")]
#[case::echo("stty -echo", "stty echo", Mode::NoEcho, "stty -echo")]
#[case::signals("stty -isig", "stty isig", Mode::OtherSettings, "stty -isig")]
#[case::key("stty intr ^A", "stty intr ^C", Mode::OtherSettings, "stty intr 0x01")]
#[case::size("stty rows 3", "stty rows 24", Mode::OtherSettings, "stty rows 3 cols 80")]
#[case::screen("csi ?47h", "csi ?47l", Mode::AlternateScreen, "the alternate screen")]
#[case::cursor("csi ?25l", "csi ?25h", Mode::HiddenCursor, "the cursor hidden")]
#[case::shape("csi '6 q'", "csi '2 q'", Mode::CursorShape, "the cursor's shape")]
#[case::mouse("csi ?1003h", "csi ?1003l", Mode::Mouse, "the mouse")]
#[case::focus("csi ?1004h", "csi ?1004l", Mode::Focus, "the focus")]
#[case::paste("csi ?2004h", "csi ?2004l", Mode::BracketedPaste, "bracketed paste")]
#[case::keys("csi ?1h", "csi !p", Mode::ApplicationKeys, "application keys")]
#[case::other_keys("csi '>4;2m'", "csi '>4m'", Mode::ModifiedKeys, "codes for keys")]
#[case::keyboard("csi 2h", "csi 2l", Mode::LockedKeyboard, "the keyboard locked")]
#[case::style("csi 31m", "csi 39m", Mode::Style, "a colour")]
#[case::link("osc '8;;x:y'", "osc '8;;'", Mode::Link, "link")]
#[case::lines(r"printf '\033(0'", r"printf '\033(B'", Mode::LineDrawing, "line drawing")]
#[case::insert("csi 4h", "csi 4l", Mode::Insert, "insert mode")]
#[case::wrap("csi ?7l", "csi ?7h", Mode::NoWrap, "do not wrap")]
#[case::margins("csi '2;9r'", "csi r", Mode::Margins, "margins")]
#[case::memory(r"printf '\033l'", r"printf '\033m'", Mode::Margins, "memory lock")]
#[case::tabs(
    "csi 3g",
    r"printf '        \033H%.0s' 1 2 3 4 5 6 7 8 9",
    Mode::TabStops,
    "tab stops"
)]
#[case::sequence(r"printf '\033]0;title'", r"printf '\007'", Mode::OpenSequence, "has not ended")]
#[case::palette("osc '4;1;blue'", "osc 104", Mode::Palette, "own colours")]
#[case::frame("csi ?2026h", "csi ?2026l", Mode::OpenFrame, "frame")]
async fn what_a_program_leaves_behind_is_named(
    s: Scenario,
    #[case] change: &str,
    #[case] undo: &str,
    #[case] mode: Mode,
    #[case] says: &str,
) -> Result {
    let tools = r#"set -f; csi() { printf '\033[%s' "$1"; }; osc() { printf '\033]%s\007' "$1"; }"#;
    let tidy = start(&s, &format!("{tools}; {change}; {undo}")).await?;
    let careless = start(&s, &format!("{tools}; {change}")).await?;

    tidy.assert_restored().await?;
    let error = careless.assert_restored().await.unwrap_err();

    assert_says(&error, "`sh` did not leave its terminal as it found it");
    assert_says(&error, says);
    assert_eq!((tidy.modes(), careless.modes()), (vec![], vec![mode]));
    Ok(())
}

#[cfg(target_os = "linux")]
#[harness::e2e]
async fn a_terminal_that_no_longer_blocks_is_not_restored(s: Scenario) -> Result {
    let terminal = start(&s, "dd iflag=nonblock count=0").await?;

    assert_says(terminal.assert_restored().await.unwrap_err(), "O_NONBLOCK");
    Ok(())
}

#[cfg(all(target_os = "linux", feature = "programs"))]
#[harness::e2e(requires = "python3")]
async fn a_terminal_whose_output_is_stopped_is_not_restored(s: Scenario) -> Result {
    let script = "import termios; termios.tcflow(1, termios.TCOOFF)";
    let terminal = s.command("python3").args(["-c", script]).terminal().start().await?;

    assert_says(terminal.assert_restored().await.unwrap_err(), "the output stopped");
    Ok(())
}

#[harness::e2e]
async fn a_terminal_that_cannot_show_a_mode_cannot_say_that_it_is_undone(s: Scenario) -> Result {
    let error = start(&s, r"printf '\033[?2l'").await?.assert_restored().await.unwrap_err();

    assert_eq!(error.verdict(), Verdict::Unproven);
    assert_says(error, "the mode of a VT52");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn hides_the_cursor(s: Scenario) -> Result {
    Ok(start(&s, r"printf '\033[?25l'").await?.assert_restored().await?)
}

#[harness::e2e]
async fn the_report_has_what_was_left_and_does_not_blame_the_exit(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "modes::hides_the_cursor").await?;

    assert_says(&report, "the cursor hidden");
    assert!(!report.contains("exited with code 0"), "{report}");
    Ok(())
}

#[harness::e2e]
#[case::interrupted(Signal::Int, "did not leave its terminal as it found it")]
#[case::killed(Signal::Kill, "SIGKILL gave `sh` no chance")]
async fn only_sigkill_excuses_a_program(
    s: Scenario,
    #[case] signal: Signal,
    #[case] says: &str,
) -> Result {
    let terminal = start(&s, r"stty -echo; printf '\033[?1049h\033[?25lup'; exec cat").await?;
    terminal.expect("up").await?;
    assert_eq!(terminal.modes(), [Mode::NoEcho, Mode::AlternateScreen, Mode::HiddenCursor]);

    terminal.process().signal(signal).await?;

    let error = terminal.assert_restored().await.unwrap_err();
    assert_says(error, says);
    Ok(())
}

#[harness::e2e]
async fn the_title_comes_and_goes(s: Scenario) -> Result {
    let script = r"printf '\033[22;0;0t\033]0;a; b\007up'; read key; printf '\033[23;0;0t'";
    let terminal = start(&s, script).await?;
    terminal.expect("up").await?;
    assert_eq!(terminal.title().as_deref(), Some("a; b"));

    terminal.send_keys(["Enter"]).await?;

    terminal.wait().await?;
    assert_eq!(terminal.title(), None);
    Ok(())
}

#[harness::e2e]
async fn a_link_is_whole_even_if_it_is_wrapped_or_styled(s: Scenario) -> Result {
    let text =
        r"a \033]8;id=1;x:1;2\033\\long \033[1mname\033[m\033]8;;x:3\007b\033]8;;\007 c\n\n\n";
    let terminal = s.command("printf").arg(text).terminal().size(8, 2).start().await?;
    terminal.wait().await?;

    let links = terminal.links();

    let pairs: Vec<_> = links.iter().map(|link| (link.text(), link.url())).collect();
    assert_eq!(pairs, [("long name", "x:1;2"), ("b", "x:3")]);
    Ok(())
}

#[harness::e2e]
async fn a_title_and_a_link_can_have_many_semicolons(s: Scenario) -> Result {
    let text = "a;".repeat(40);
    let terminal = start(&s, &format!(r"printf '\033]2;{text}\007\033]8;;{text}\033\\x'")).await?;

    terminal.wait().await?;

    assert_eq!(terminal.links()[0].url(), text);
    assert_eq!(terminal.title(), Some(text));
    Ok(())
}
