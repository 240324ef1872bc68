//! What `TERM` promises. The screens of the first test were read back from xterm 379.

use std::path::PathBuf;
use std::time::Duration;

use e2e::{assert_says, failure_of, sh};
use harness::{Result, Scenario};

use crate::start;

#[harness::e2e]
#[case::side_margins(r"\033[?69h\033[3;6s\033[1;3Habcdefghij", "  abcd\n  efgh\n  ij")]
#[case::scrolling_between_sides(
    r"123456789\nabcdefghi\033[?69h\033[3;6s\033[S",
    "12cdef789\nab    ghi"
)]
#[case::editing_between_sides(
    r"123456789\nabcdefghi\033[?69h\033[3;6s\033[1;4H\033[P\033[2;4H\033[@",
    "12356 789\nabc deghi"
)]
#[case::rows_between_sides(
    r"123456789\nabcdefghi\033[?69h\033[3;6s\033[1;4H\033[Lx",
    "12x   789\nab3456ghi\n  cdef"
)]
#[case::origin(r"\033[?69h\033[3;6s\033[2;4r\033[?6ha\033[Bb\033[9;9Hc", "\n  a\n   b\n     c")]
#[case::margins_cleared(r"\033[?69h\033[3;6s\033[?69l123456789", "123456789")]
#[case::mode_47(r"main\033[?47h alt\033[?47l!", "main    !")]
#[case::mode_47_keeps_its_text(r"\033[?47hkept\033[?47l\033[?47h", "kept")]
#[case::mode_1047_clears(r"\033[?1047hgone\033[?1047l\033[?47hx", "    x")]
#[case::mode_1048(r"a\033[?1048h\033[3;3Hb\033[?1048lc", "ac\n\n  b")]
#[case::tput_init(
    r"\033[4h\033[?7l\033[2;3rstays\033[!p\033[?3;4l\033[4l\033>\rS\033[5;1H1234567890abcd",
    "Stays\n\n\n\n1234567890ab\ncd"
)]
#[case::memory_lock(r"head\n\033l1\n2\n3\n4\n5\n6", "head\n2\n3\n4\n5\n6")]
#[case::erase_above(r"one\ntwo\033[2D\033[1J", "\n  o")]
#[case::delete_past_the_end(r"1234567890\033[1;9H\033[20P", "12345678")]
#[case::up_stops_at_the_margin(r"\033[3;5r\033[4;1H\033[9Ax", "\n\nx")]
#[case::insert_row_returns(r"abc\033[Lx", "x\nabc")]
#[case::tab_at_the_edge(r"1234567890ab\tx", "1234567890ab\nx")]
#[case::down_at_the_edge(r"1234567890ab\033Dx", "1234567890ab\n           x")]
#[case::back_tab_without_stops(r"\033[3gabcde\033[Zx", "xbcde")]
#[case::repeat(r"ab\033[3b", "abbbb")]
async fn the_screen_is_xterms(s: Scenario, #[case] output: &str, #[case] screen: &str) -> Result {
    let terminal = s.command("printf").arg(output).terminal().size(12, 6).start().await?;

    terminal.wait().await?;

    assert_eq!(terminal.screen(), screen);
    Ok(())
}

#[harness::e2e]
#[case::double_underline(r"\033[1;21ma\033[24mb", "<bold underline>a</><bold>b</>")]
#[case::blink(r"\033[5ma\033[25mb", "<blink>a</>b")]
#[case::colons(r"\033[4:3;38:2::1:2:3;58;5;1ma", "<underline #010203>a</>")]
#[case::soft_reset(r"\033[1;31m\033(0\033[!pq", "q")]
#[case::half_a_wide_character(r"日本語\033[1;2H\033[2X", "    語")]
#[case::inserted_before_wide_ones(r"日本語\r\033[4ha", "a日本")]
#[case::erased_in_colour(r"\033[41m\033[2X", "<on-red>  </>")]
#[case::erasing_after_a_full_row(r"123456\033[K7", "123456\n7")]
async fn styles_and_wide_characters_survive_editing(
    s: Scenario,
    #[case] output: &str,
    #[case] screen: &str,
) -> Result {
    let terminal = s.command("printf").arg(output).terminal().size(6, 3).start().await?;

    terminal.wait().await?;

    assert_eq!(terminal.styled_screen(), screen);
    Ok(())
}

#[harness::e2e]
async fn the_cursor_returns_to_its_text_after_a_resize_on_the_alternate_screen(
    s: Scenario,
) -> Result {
    let script = r"printf '1234567890ab\n\033[?1049hup'; read key; printf '\033[?1049lend'";
    let terminal = sh(&s, script).terminal().size(6, 6).start().await?;
    terminal.expect("up").await?;

    terminal.resize(20, 6).await?;
    terminal.send_keys(["Enter"]).await?;

    terminal.wait().await?;
    assert_eq!(terminal.screen(), "1234567890ab\nend");
    Ok(())
}

#[harness::e2e]
#[case::with_room(r"top\n12345678", "", "top\n1234\n5678\n!")]
#[case::without_room(r"top\n12345678\n12345678\n", "", "1234\n5678\n1234\n5678\n!")]
#[case::after_a_clear(r"12345678\n\033[H\033[2Jtop\n123456", "", "top\n1234\n56!")]
#[case::below_the_cursor(r"top\n12345678\033[H", "", "!op\n1234\n5678")]
#[case::behind_the_alternate_screen(r"top\n123456\033[?1049h", r"\033[?1049l", "top\n1234\n56!")]
async fn a_narrower_screen_uses_its_empty_rows_before_it_scrolls(
    s: Scenario,
    #[case] before: &str,
    #[case] after: &str,
    #[case] screen: &str,
) -> Result {
    let script = format!("stty -echo; printf '{before}'; read key; printf '{after}!'");
    let terminal = sh(&s, &script).terminal().size(10, 5).start().await?;
    terminal.expect("top").await?;

    terminal.resize(4, 5).await?;
    terminal.send_keys(["Enter"]).await?;

    terminal.wait().await?;
    assert_eq!(terminal.screen(), screen);
    Ok(())
}

#[harness::e2e]
#[case::wide_at_the_new_edge("top日本", 4, "top\n日本\n!")]
#[case::wide_at_the_old_edge("top456789日本", 20, "top456789日本!")]
#[case::below_the_cursor(r"top4567890abcdefgh\nlast\033[2;1H", 12, "top4567890!b\ncdefgh\nlast")]
async fn a_resize_keeps_the_text_and_the_cursors_place_in_it(
    s: Scenario,
    #[case] output: &str,
    #[case] columns: u16,
    #[case] screen: &str,
) -> Result {
    let script = format!("stty -echo; printf '{output}'; read key; printf !");
    let terminal = sh(&s, &script).terminal().size(10, 5).start().await?;
    terminal.expect("top").await?;

    terminal.resize(columns, 5).await?;
    terminal.send_keys(["Enter"]).await?;

    terminal.wait().await?;
    assert_eq!(terminal.screen(), screen);
    Ok(())
}

#[harness::e2e]
async fn a_character_keeps_its_first_64_accents(s: Scenario) -> Result {
    let terminal = start(&s, r"printf 'e\314\201\033[999b!'").await?;

    terminal.wait().await?;

    assert_eq!(terminal.screen(), format!("e{}!", "\u{301}".repeat(64)).as_str());
    Ok(())
}

#[harness::e2e]
async fn a_long_link_is_whole(s: Scenario) -> Result {
    let url = "a;".repeat(1000);
    let terminal = start(&s, &format!(r"printf '\033]8;;{url}\007text\033]8;;\007'")).await?;

    terminal.wait().await?;

    assert_eq!(terminal.links()[0].url(), url);
    Ok(())
}

#[harness::e2e(timeout = "30m")]
#[ignore = "`.ci/xterm` runs it, and compares the screens with those of a real xterm"]
async fn draws_the_cases(s: Scenario) -> Result {
    let (folder, mut screens) = (PathBuf::from(std::env::var("CASES")?), Vec::new());
    for case in std::fs::read_to_string(folder.join("cases"))?.split('\0') {
        let terminal =
            s.command("sh").args(["-c", r#"stty -opost; printf %s "$0""#, case]).terminal();
        let terminal = terminal.size(12, 6).start().await?;
        terminal.wait().await?;
        screens.push(terminal.screen().replace('\n', "|"));
    }
    Ok(std::fs::write(folder.join("ours"), screens.join("\n"))?)
}

#[harness::e2e]
async fn a_synchronised_frame_is_shown_whole_or_not_at_all(s: Scenario) -> Result {
    let script = r"stty -echo; printf 'old\033[?2026h\033[H\033[Jhalf'; read key
        printf ' and half\033[?2026l'; read key";
    let terminal = start(&s, script).await?;
    terminal.expect("half").await?;
    assert_eq!(terminal.screen(), "old");

    terminal.send_keys(["Enter"]).await?;

    assert_eq!(terminal.wait_for_screen(|it| it != "old").await?, "half and half");
    Ok(())
}

#[harness::e2e]
async fn a_wait_says_that_a_frame_has_not_ended(s: Scenario) -> Result {
    let program = sh(&s, r"printf '\033[?2026hhalf'; read key").timeout(Duration::from_secs(1));
    let terminal = program.terminal().start().await?;
    terminal.expect("half").await?;

    let error = terminal.wait_for_text("half").await.unwrap_err();

    assert_says(error, "begun a synchronised frame");
    Ok(())
}

#[harness::e2e]
#[case::rectangle(r"\033[1;1;2;2$z", "editing a rectangle")]
#[case::double_size(r"\033#6", "a line of double size")]
#[case::printer(r"\033[5i", "a printer")]
#[case::columns(r"\033[?40h\033[?3h", "a switch between 80 and 132 columns")]
async fn what_cannot_be_shown_is_named(
    s: Scenario,
    #[case] output: &str,
    #[case] says: &str,
) -> Result {
    let terminal = start(&s, &format!("printf 'text{output} end'")).await?;

    terminal.expect("end").await?;

    assert_says(terminal.wait_for_text("text").await.unwrap_err(), says);
    assert_says(terminal.wait().await?, &format!("\\ the terminal cannot show {says}"));
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn reads_a_doubtful_screen(s: Scenario) -> Result {
    let terminal = start(&s, r"printf 'text\033[1;1;2;2$z'").await?;
    terminal.wait().await?;
    assert_eq!(terminal.screen(), "text");
    Ok(())
}

#[harness::e2e]
async fn reading_a_screen_that_may_be_wrong_fails_the_test(s: Scenario) -> Result {
    let report = failure_of(&s, "xterm::reads_a_doubtful_screen").await?;

    assert_says(report, "`sh` has used editing a rectangle, which its terminal cannot show");
    Ok(())
}
