//! Denied lines on a screen, and output that is too much for one.

use e2e::{assert_says, sh};
use harness::{Result, Scenario, Verdict, regex};

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn draws(s: Scenario) -> Result {
    let program = s.command("printf").arg(std::env::var("CASE")?);
    let program = program.deny_output("link lost").deny_output(regex(r"^E\d+\tx"));
    program.allow_output("drill").terminal().size(20, 4).start().await?.wait().await?;
    Ok(())
}

#[harness::e2e]
#[case::redrawn(r"link open\n\033[1;6Hlost")]
#[case::redrawn_and_back(r"link open\033[4Dlost\033[4Dopen")]
#[case::edited(r"link not lost\033[6G\033[4P")]
#[case::erased(r"link lost\033[2K")]
#[case::on_the_alternate_screen(r"\033[?1049hlink\033[Clost\033[?1049l")]
#[case::two_rows(r"drill\033[3;1Hlink lost")]
#[case::around_a_return(r"link lost\r\033[Kdrill\n")]
#[case::wrapped(r"1234567890123456 link lost")]
#[case::scrolled_away(r"\033[?1049hlink lost%01000d")]
#[case::title(r"\033]0;link lost\007")]
#[case::tab(r"E1\tx")]
async fn a_line_is_judged_as_it_is_seen(s: Scenario, #[case] output: &str) -> Result {
    let runner = e2e::inner(&s, "guards::draws").env("CASE", output).fails(101).await?;

    assert_says(runner.stdout(), "which is denied");
    Ok(())
}

#[harness::e2e]
#[case::allowed_later_in_its_row(r"link lost\033[1;14Hdrill")]
#[case::redrawn_in_an_allowed_row(r"drill: ok\n\033[1;8Hlink lost")]
#[case::never_side_by_side(r"link \033[3;1Hlost")]
#[case::left_over_for_a_moment(r"drill link lost\rok    \033[K")]
async fn what_is_never_seen_as_a_denied_line_passes(s: Scenario, #[case] output: &str) -> Result {
    e2e::inner(&s, "guards::draws").env("CASE", output).run().await?;
    Ok(())
}

#[harness::e2e]
#[case::by_the_kernel("")]
#[case::by_a_line_editor("stty -icanon -echo; editor=1")]
async fn the_echo_of_a_denied_text_is_not_the_programs(s: Scenario, #[case] mode: &str) -> Result {
    let script = format!(
        r#"{mode}
        printf '> '; read word; [ -z "$editor" ] || echo "$word"; echo "got ${{#word}}""#
    );
    let prompt = sh(&s, &script).deny_output("ERROR").terminal().start().await?;
    prompt.expect("> ").await?;

    prompt.send_text("ERROR\n").await?;

    prompt.wait().await?;
    assert_eq!(prompt.screen(), "> ERROR\ngot 5");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn answers_with_what_was_typed(s: Scenario) -> Result {
    let prompt = sh(&s, "read word; echo $word").deny_output("ERROR").terminal().start().await?;
    prompt.send_text("ERROR\n").await?;
    Ok(prompt.wait().await.map(drop)?)
}

#[harness::e2e]
async fn an_answer_that_repeats_it_is(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "guards::answers_with_what_was_typed").await?;

    assert_says(report, "line      ERROR");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn repeats_a_character(s: Scenario) -> Result {
    s.write("bomb", format!("x{}end", "\x1b[65535b".repeat(20_000)))?;
    let terminal = s.command("cat").arg("bomb").terminal().start().await?;
    assert_eq!(terminal.wait_for_text("end").await.unwrap_err().verdict(), Verdict::Unproven);
    terminal.expect("end").await?;
    println!("the output was still read");
    Ok(())
}

#[harness::e2e]
async fn output_that_takes_too_long_to_draw_is_refused(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "guards::repeats_a_character").await?;

    assert_says(&report, "the terminal of `cat` cannot keep up");
    assert_says(&report, "the output was still read");
    Ok(())
}
