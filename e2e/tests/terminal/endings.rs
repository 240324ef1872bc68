//! How a program in a terminal ends, and what a failure shows.

use std::os::unix::process::ExitStatusExt;

use e2e::{assert_says, failure_of};
use harness::{ErrorKind, Result, Scenario, Signal};

use crate::start;

#[harness::e2e]
async fn ctrl_c_and_ctrl_d_are_endings_that_the_test_asked_for(s: Scenario) -> Result {
    let [interrupted, ended] = [start(&s, "exec cat").await?, start(&s, "exec cat").await?];

    interrupted.send_keys(["C-c"]).await?;
    ended.send_keys(["C-d"]).await?;

    assert_eq!(interrupted.wait().await?.status().signal(), Some(Signal::Int.number()));
    s.eventually("cat has exited", || async { Ok(!ended.process().is_running()) }).await?;
    assert_eq!(ended.send_text("late").await.unwrap_err().kind(), ErrorKind::Exited);
    Ok(())
}

#[harness::e2e]
async fn a_helper_that_the_hangup_ends_is_no_fault_of_the_program(s: Scenario) -> Result {
    let terminal = start(&s, "sleep 600 &").await?;

    assert!(terminal.wait().await?.status().success());
    Ok(())
}

#[harness::e2e]
async fn an_interactive_shell_is_hung_up_on_at_the_end(s: Scenario) -> Result {
    let shell = s.command("sh").env("PS1", "ready> ").terminal().start().await?;

    shell.expect("ready>").await?;

    let ended = s.finish().await?.full()["timeline"].to_string();
    assert_says(ended, "teardown SIGHUP");
    Ok(())
}

#[harness::e2e(timeout = "5m")]
async fn the_last_output_before_an_exit_is_never_lost(s: Scenario) -> Result {
    let file = s.write("long", "a line of some length\n".repeat(1500) + "the end")?;
    for _ in 0..30 {
        let terminal = s.command("cat").arg(&file).terminal().start().await?;

        let output = terminal.wait().await?;

        assert_eq!(output.stdout().replace('\r', ""), s.read(&file)?);
        assert!(terminal.screen().ends_with("length\nthe end"));
    }
    Ok(())
}

#[harness::e2e]
async fn a_terminal_that_has_ended_holds_no_descriptor(s: Scenario) -> Result {
    let open = || std::fs::read_dir("/dev/fd").unwrap().count();
    let mut kept = vec![start(&s, "").await?];
    kept[0].process().wait().await?;
    let before = open();

    for _ in 0..20 {
        kept.push(start(&s, "").await?);
    }

    s.eventually("they are closed", || async { Ok(open() <= before) }).await?;
    Ok(())
}

#[harness::e2e(timeout = "10s")]
#[ignore = "fails on purpose; another test runs it"]
async fn fails(s: Scenario, #[values("panic", "crash", "leak", "hang")] how: &str) -> Result {
    s.secret("hunter2");
    let menu = r"trap 'printf \\033c; exit' HUP; printf '%077dhunter2\n\033[1mMain\033[m menu\n'; read key";
    let then = match how {
        "crash" => "ulimit -c 0; kill -SEGV $$",
        "leak" => "trap '' HUP; sleep 600 &",
        _ => "read key",
    };
    let terminal = start(&s, &format!("{menu}; {then}")).await?;
    terminal.expect("menu").await?;
    terminal.send_keys(["Enter"]).await?;
    match how {
        "panic" => panic!("the menu is wrong"),
        "crash" => Ok(()),
        _ => Ok(terminal.wait().await.map(drop)?),
    }
}

#[harness::e2e]
#[case::panic("how_1___panic__", "the menu is wrong")]
#[case::crash("how_2___crash__", "`sh` was killed by SIGSEGV")]
#[case::leak("how_3___leak__", "sleep 600")]
#[case::hang("how_4___hang__", "timed out after 10s")]
async fn a_failed_test_shows_the_screen(
    s: Scenario,
    #[case] how: &str,
    #[case] cause: &str,
) -> Result {
    let report = failure_of(&s, &format!("endings::fails::{how}")).await?;

    assert_says(&report, cause);
    assert_says(&report, "0[token]\n[screen sh] Main menu\n");
    assert!(!report.contains("ter2"), "{report}");
    Ok(())
}
