//! `expect_no` and `settle`, where a screen differs from the output.

use std::time::Duration;

use e2e::{assert_says, sh};
use harness::{Result, Scenario};

use crate::start;

/// The time of a watch that is meant to end early.
const LONG: Duration = Duration::from_secs(600);

#[harness::e2e]
#[case::in_place(r"\033[6Dlost")]
#[case::edited(r"\033[6D\033[2P")]
#[case::in_an_open_frame(r"\033[?2026h\033[6Dlost")]
async fn text_that_was_redrawn_counts_until_it_is_skipped(
    s: Scenario,
    #[case] redraw: &str,
) -> Result {
    let script = format!("stty -echo; printf 'link unlost'; read key; printf '{redraw}'; exec cat");
    let terminal = start(&s, &script).await?;
    terminal.expect("unlost").await?;
    terminal.expect_no("link lost", Duration::ZERO).await?;

    terminal.send_keys(["Enter"]).await?;

    let error = terminal.expect_no("link lost", Duration::ZERO).await.unwrap_err();
    assert_says(error, "line      link lost");
    terminal.skip_output();
    Ok(terminal.expect_no("link lost", Duration::ZERO).await?)
}

#[harness::e2e]
#[case::to_stay(r"\033[4Dlost")]
#[case::for_a_moment(r"\033[4Dlost\033[4Dopen")]
async fn text_that_is_redrawn_meanwhile_ends_the_watch(
    s: Scenario,
    #[case] redraw: &str,
) -> Result {
    let script = format!("stty -echo; printf 'link open'; read key; printf '{redraw}'; exec cat");
    let terminal = start(&s, &script).await?;
    terminal.expect("open").await?;

    let (watched, typed) =
        tokio::join!(biased; terminal.expect_no("link lost", LONG), terminal.send_keys(["Enter"]));

    typed?;
    assert_says(watched.unwrap_err(), "line      link lost");
    Ok(())
}

#[harness::e2e]
#[case::with_its_space("Name: ")]
#[case::without("Name")]
async fn a_prompt_that_was_read_does_not_count_again(s: Scenario, #[case] prompt: &str) -> Result {
    let terminal = start(&s, "printf 'Name: '; read name; echo hello; exec cat").await?;
    terminal.expect(prompt).await?;
    terminal.expect_no(prompt, Duration::ZERO).await?;

    terminal.send_text("Ada\n").await?;

    Ok(terminal.expect_no(prompt, Duration::ZERO).await?)
}

#[harness::e2e]
async fn a_piped_stdout_is_searched(s: Scenario) -> Result {
    let program = sh(&s, "echo ERROR; echo up >&2; exec cat");
    let terminal = program.terminal().pipe_stdout().start().await?;
    terminal.expect("up").await?;

    assert_says(terminal.expect_no("ERROR", LONG).await.unwrap_err(), "line      ERROR");

    terminal.skip_output();
    Ok(terminal.expect_no("ERROR", Duration::ZERO).await?)
}

#[harness::e2e]
#[case::a_part_of_it("Password:", "hunter")]
#[case::after_an_unknown_prompt("Kennwort:", "hunter2")]
async fn the_echo_of_a_password_counts(
    s: Scenario,
    #[case] prompt: &str,
    #[case] text: &str,
) -> Result {
    let script = format!("printf {prompt}; read word; echo saved; exec cat");
    let careless = start(&s, &script).await?;
    let careful = start(&s, &format!("stty -echo; {script}")).await?;
    for terminal in [&careless, &careful] {
        terminal.expect(prompt).await?;
        terminal.send_text("hunter2\n").await?;
        terminal.expect("saved").await?;
    }

    careful.expect_no(text, Duration::ZERO).await?;
    assert_says(careless.expect_no(text, LONG).await.unwrap_err(), "lets its terminal echo");
    Ok(())
}

#[cfg(target_os = "linux")]
#[harness::e2e]
async fn silence_proves_nothing_while_the_output_is_stopped(s: Scenario) -> Result {
    let terminal = start(&s, "stty -echo; echo up; read key; echo ERROR; exec cat").await?;
    terminal.expect("up").await?;

    terminal.send_keys(["C-s", "Enter"]).await?;

    assert_eq!(terminal.settle().await.unwrap_err().kind(), harness::ErrorKind::Refused);
    let error = terminal.expect_no("ERROR", Duration::ZERO).await.unwrap_err();
    assert_eq!(error.verdict(), harness::Verdict::Unproven);
    assert_says(error, "output is stopped");
    terminal.send_keys(["C-q"]).await?;
    terminal.settle().await?;
    assert_eq!(terminal.screen(), "up\nERROR");
    Ok(())
}

#[harness::e2e]
async fn settle_shows_a_frame_that_stays_open(s: Scenario) -> Result {
    let terminal = start(&s, r"printf '\033[?2026hERROR'; exec cat").await?;

    terminal.settle().await?;

    assert_eq!(terminal.screen(), "ERROR");
    Ok(())
}
