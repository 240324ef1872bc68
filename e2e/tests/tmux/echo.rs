//! The terminal's echo of what was typed is never taken for an answer.

use e2e::{assert_says, sh};
use harness::{ErrorKind, Result, Scenario, TmuxSession};

async fn started(s: &Scenario, script: &str) -> Result<TmuxSession> {
    let session = s.tmux().new_session("work", sh(s, script)).start().await?;
    session.wait_for_text("name:").await?;
    Ok(session)
}

#[harness::e2e(requires = "tmux")]
#[case::in_silence("printf 'name: '; read x")]
#[case::amid_other_output("(read x < /dev/tty; : > stop) & until [ -e stop ]; do echo name:; done")]
#[case::below_a_line_that_is_redrawn(r"printf '1%%\nname: '; read x; printf '\033[H100%%'")]
#[case::in_a_full_history(
    "i=0; while [ $((i += 1)) -lt 2500 ]; do echo $i; done; echo name:; read x"
)]
async fn a_program_that_does_not_answer_fails(s: Scenario, #[case] script: &str) -> Result {
    let session = started(&s, script).await?;

    session.send_text("bo").await?;
    session.send_keys(["x", "BSpace", "b", "Enter"]).await?;

    for text in ["bob", "bo", "name: bob"] {
        assert_eq!(
            session.wait_for_text(text).await.unwrap_err().kind(),
            ErrorKind::Exited,
            "{text}"
        );
    }
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn the_error_says_that_it_is_the_echo(s: Scenario) -> Result {
    let session = started(&s, "echo name:; read x; read y").await?;

    session.send_text("bob\n").await?;
    session.send_text("bob\n").await?;

    assert_says(session.wait_for_text("bob").await.unwrap_err(), "only the terminal's echo");
    session.wait_for_screen(|screen| screen == "name:\nbob\nbob").await?;
    Ok(())
}

#[harness::e2e(requires = "tmux")]
#[case::after_the_echo("printf 'name: '; read x; echo $x", "bob")]
#[case::together_with_the_echo("printf 'name: '; read x; echo hello", "name: bob\nhello")]
#[case::on_a_new_screen(
    r"printf 'name: '; read x; printf '\033[H\033[Jhello %s\n' $x",
    "hello bob"
)]
#[case::with_the_echo_off("stty -echo -icanon; printf 'name: '; read x; echo $x", "bob")]
async fn an_answer_with_the_same_text_counts(
    s: Scenario,
    #[case] script: &str,
    #[case] text: &str,
) -> Result {
    let session = started(&s, script).await?;

    session.send_text("bob\n").await?;

    Ok(session.wait_for_text(text).await?)
}

#[harness::e2e(requires = "tmux")]
async fn a_line_that_is_typed_with_the_echo_off_is_a_secret(s: Scenario) -> Result {
    let session = started(&s, "echo name:; stty -echo; read x; echo refused $x").await?;

    session.send_text("Tr0ub4").await?;
    session.send_text("dor&3\n").await?;

    session.wait_for_exit().await?;
    s.record("screen", session.screen().await?);
    assert_eq!(s.finish().await?.stable()["records"]["screen"], "name:\nrefused [token]");
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn keys_that_spell_a_password_are_hidden(s: Scenario) -> Result {
    let session = started(&s, "stty -echo; echo name:; read x").await?;

    session.send_keys(["h", "u", "n", "t", "e", "r", "2", "Enter"]).await?;

    session.wait_for_exit().await?;
    assert_says(s.finish().await?.stable(), "keys [token]");
    Ok(())
}

#[harness::e2e(requires = "tmux")]
async fn a_line_that_the_kernel_would_cut_is_refused(s: Scenario) -> Result {
    let session = started(&s, "echo name:; read x; echo got ${#x}").await?;
    session.send_text(&"x".repeat(1000)).await?;

    let error = session.send_text(&"x".repeat(3100)).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Refused);
    session.send_keys(["Enter"]).await?;
    Ok(session.wait_for_text("got 1000").await?)
}
