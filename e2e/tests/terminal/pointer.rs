//! The mouse, and pasting. The bytes are those that xterm 379 sends.

use e2e::assert_says;
use harness::{ErrorKind, Result, Scenario};

use crate::{recorder, start};

#[harness::e2e]
#[case::presses("9", "click", "\x1b[M %#")]
#[case::clicks("1000", "click", "\x1b[M %#\x1b[M#%#")]
#[case::sgr("1000;1006", "right", "\x1b[<2;5;3M\x1b[<2;5;3m")]
#[case::urxvt("1000;1015", "click", "\x1b[32;5;3M\x1b[35;5;3M")]
#[case::pixels("1000;1016", "click", "\x1b[<0;36;40M\x1b[<0;36;40m")]
#[case::ends_of_a_drag("1000", "drag", "\x1b[M %#\x1b[M#'#")]
#[case::drag("1002;1006", "drag", "\x1b[<0;5;3M\x1b[<32;6;3M\x1b[<32;7;3M\x1b[<0;7;3m")]
#[case::hover("1003", "hover", "\x1b[MC%#")]
#[case::wheel("1000;1006", "wheel", "\x1b[<64;5;3M\x1b[<65;5;3M")]
#[case::wheel_as_keys(
    "1049;1007",
    "wheel",
    "\x1b[A\x1b[A\x1b[A\x1b[A\x1b[A\x1b[B\x1b[B\x1b[B\x1b[B\x1b[B"
)]
async fn the_mouse_is_reported_as_the_program_has_asked(
    s: Scenario,
    #[case] modes: &str,
    #[case] gesture: &str,
    #[case] bytes: &str,
) -> Result {
    let terminal = recorder(&s, &format!(r"\033[?{modes}h"), bytes.len()).await?;

    match gesture {
        "click" => terminal.click(4, 2).await?,
        "right" => terminal.right_click(4, 2).await?,
        "drag" => terminal.drag((4, 2), (6, 2)).await?,
        "hover" => terminal.hover(4, 2).await?,
        _ => {
            terminal.wheel_up(4, 2).await?;
            terminal.wheel_down(4, 2).await?;
        }
    }

    terminal.wait().await?;
    assert_eq!(s.read("typed")?, bytes);
    Ok(())
}

#[harness::e2e]
async fn a_gesture_that_no_terminal_would_report_is_an_error(s: Scenario) -> Result {
    let deaf = recorder(&s, r"\033[?1002h\033[?1000l\033[?1006h", 1).await?;
    let clicks = recorder(&s, r"\033[?1000h", 1).await?;
    clicks.resize(300, 24).await?;

    assert_says(deaf.click(0, 0).await.unwrap_err(), "has not turned on the mouse");
    assert_says(clicks.hover(0, 0).await.unwrap_err(), "in mode 1000");
    assert_says(clicks.click(223, 0).await.unwrap_err(), "ends at column and row 222");
    assert_says(clicks.drag((0, 0), (0, 24)).await.unwrap_err(), "outside a screen of 300x24");
    Ok(())
}

#[harness::e2e]
#[case::plain("", "é\t1\r2")]
#[case::bracketed(r"\033[?2004h", "\x1b[200~é\t1\r2\x1b[201~")]
async fn a_paste_is_marked_if_the_program_has_asked(
    s: Scenario,
    #[case] mode: &str,
    #[case] bytes: &str,
) -> Result {
    let terminal = recorder(&s, mode, bytes.len()).await?;

    assert_eq!(terminal.paste("a\x1b[201~").await.unwrap_err().kind(), ErrorKind::Refused);
    terminal.paste("é\t1\n2").await?;

    terminal.wait().await?;
    assert_eq!(s.read("typed")?, bytes);
    Ok(())
}

#[harness::e2e]
async fn a_pasted_password_is_a_secret(s: Scenario) -> Result {
    let script = r"stty -icanon -echo; printf '\033[?2004hToken: '; read word; echo using $word";
    let terminal = start(&s, script).await?;
    terminal.expect("Token:").await?;

    terminal.paste("Xk29-plum-77").await?;
    terminal.send_keys(["Enter"]).await?;

    assert_says(terminal.wait().await?, "using [token]\n");
    Ok(())
}
