//! `expect` on pipes.

use e2e::{assert_says, sh};
use harness::{Error, ErrorKind, Pattern, Process, Ready, Result, Scenario, regex};

/// Ends the program's input, and with it the program, which must not have printed `pattern` anew.
async fn never(process: &Process, pattern: impl Into<Pattern>) -> Error {
    process.close_stdin();
    let error = process.expect(pattern).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Exited, "{error}");
    error
}

#[harness::e2e]
async fn a_prompt_that_does_not_come_back_fails_and_shows_the_unread_text(s: Scenario) -> Result {
    let script =
        "printf '> '; read a; printf '= 1\n> '; read b; echo stuck; echo 'no memory' >&2; read c";
    let repl = sh(&s, script).start().await?;
    repl.expect("> ").await?;
    repl.write_stdin("a\n").await?;
    assert_eq!(repl.expect("> ").await?.before(), "= 1\n");
    repl.write_stdin("b\n").await?;

    let error = never(&repl, "> ").await;

    assert_says(&error, "before it printed \"> \"");
    assert_says(&error, "unread    [stdout] stuck\n            [stderr] no memory\n");
    assert_says(&error, "it did print that earlier");
    Ok(())
}

#[harness::e2e]
async fn a_wait_gives_up_at_the_commands_timeout(s: Scenario) -> Result {
    let silent = s.command("cat").timeout(crate::BRIEF).start().await?;

    let error = silent.expect("hello").await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert_says(error, "unread    nothing\n  hint      it has printed nothing at all");
    Ok(())
}

#[harness::e2e]
#[case::line(Ready::line("watch"))]
#[case::output(Ready::output(regex(r"ran \d")))]
async fn the_cursor_starts_after_what_made_it_ready(s: Scenario, #[case] ready: Ready) -> Result {
    let watcher = sh(&s, "echo 'ran at first'; echo 'watching, ran 1'; exec cat")
        .ready(ready)
        .start()
        .await?;

    never(&watcher, "ran").await;
    Ok(())
}

#[harness::e2e]
#[case::ready_line("")]
#[case::skipped("skip")]
#[case::expected("expect")]
async fn a_line_that_was_read_is_not_waited_for_again(s: Scenario, #[case] how: &str) -> Result {
    let watcher = sh(&s, "echo built; while read word; do echo $word; done");
    let watcher = watcher.ready(Ready::line("built")).start().await?;
    if !how.is_empty() {
        watcher.write_stdin("built\nidle\n").await?;
        s.eventually("the answer", || async { Ok(watcher.stdout().ends_with("idle\n")) }).await?;
    }
    match how {
        "skip" => watcher.skip_output(),
        "expect" => drop(watcher.expect("idle").await?),
        _ => {}
    }
    watcher.write_stdin("built again\n").await?;
    watcher.close_stdin();

    assert_eq!(watcher.wait_for_line("built").await?, "built again");
    assert_says(watcher.wait_for_line("built").await.unwrap_err(), "share one cursor");
    never(&watcher, "again").await;
    Ok(())
}

#[harness::e2e]
async fn a_line_is_whole_though_its_start_was_read(s: Scenario) -> Result {
    let job = sh(&s, r"printf '> '; read go; printf 'sum \033[1m5\r\n\nlast'").start().await?;
    job.expect("> ").await?;
    job.write_stdin("go\n").await?;

    for (text, line) in [("sum 5", "> sum 5"), ("", ""), ("", "last")] {
        assert_eq!(job.wait_for_line(text).await?, line);
    }
    assert_eq!(job.wait_for_line("").await.unwrap_err().kind(), ErrorKind::Exited);
    Ok(())
}

#[harness::e2e]
async fn text_on_the_other_stream_is_old_once_a_later_match_is_found(s: Scenario) -> Result {
    let job = sh(&s, "echo warning >&2; read go; echo done; exec cat").start().await?;
    job.wait_for_line("warning").await?;
    job.write_stdin("go\n").await?;
    job.expect("done").await?;

    never(&job, "warning").await;
    Ok(())
}

#[harness::e2e]
async fn lines_on_both_streams_are_found_in_the_order_of_writing(s: Scenario) -> Result {
    let script = "i=0; while [ $((i += 1)) -le 500 ]; do echo out $i.; echo err $i. >&2; done";
    let job = sh(&s, script).start().await?;

    for number in 1..=500 {
        job.expect(format!("out {number}.")).await?;
        job.expect(format!("err {number}.")).await?;
    }
    never(&job, "out").await;
    Ok(())
}

#[harness::e2e]
async fn what_came_just_before_a_match_on_the_other_stream_is_no_answer_to_an_action(
    s: Scenario,
) -> Result {
    for _ in 0..30 {
        let watcher = sh(&s, "echo ran; echo idle >&2; exec cat").start().await?;
        watcher.expect("idle").await?;
        s.write("source", "changed")?;

        never(&watcher, "ran").await;
    }
    Ok(())
}

#[harness::e2e]
async fn a_match_may_be_interrupted_by_the_other_stream_but_not_span_both(s: Scenario) -> Result {
    let job =
        sh(&s, "printf hel; printf 'lo?' >&2; read go; printf 'lo!'; exec cat").start().await?;
    job.write_stdin("go\n").await?;

    assert_eq!(&job.expect(regex("hello.")).await?[0], "hello!");
    Ok(())
}

#[harness::e2e]
async fn meters_colours_and_titles_read_as_plain_text(s: Scenario) -> Result {
    let script = r"printf '\033]0;99%% title\007 5%%\r\033[K50%%\r'; read go
        printf '\033[1;32mDone\033[0m in 2s\r\nbye\r\n'";
    let job = sh(&s, script).start().await?;

    assert_eq!(&job.expect(regex(r"(\d+)%")).await?[1], "5");
    assert_eq!(&job.expect(regex(r"^(?<share>\d+)%$")).await?["share"], "50");
    job.write_stdin("go\n").await?;
    job.expect("Done in 2s\r\nbye\n").await?;
    Ok(())
}

#[harness::e2e]
async fn a_capture_is_whole_though_it_is_written_in_pieces(s: Scenario) -> Result {
    let script = "while read go; do printf 'id '; for digit in 1 2 3 4 5 6; do printf $digit
        i=0; while [ $((i += 1)) -lt 30 ]; do :; done; done; done";
    let job = sh(&s, script).start().await?;

    for _ in 0..30 {
        job.write_stdin("go\n").await?;
        assert_eq!(&job.expect(regex(r"id (\d+)")).await?[1], "123456");
    }
    Ok(())
}

#[harness::e2e]
async fn skipping_passes_all_that_has_been_written(s: Scenario) -> Result {
    let job = sh(&s, "echo tick; echo tick >&2; : > written; exec cat").start().await?;
    s.wait_for_file("written").await?;

    job.skip_output();

    never(&job, "tick").await;
    Ok(())
}

#[harness::e2e]
async fn two_waits_at_once_take_a_match_each(s: Scenario) -> Result {
    let job = sh(&s, "read go; echo job 1; echo job 2").start().await?;
    let next = || job.expect(regex(r"job (\d)"));

    let (a, b, _) = tokio::try_join!(next(), next(), job.write_stdin("go\n"))?;

    assert_ne!(a[1], b[1]);
    Ok(())
}

#[harness::e2e]
async fn a_match_is_found_after_a_flood_and_the_loss_of_one_is_named(s: Scenario) -> Result {
    let script = "echo first; dd if=/dev/zero bs=1048576 count=20 2> /dev/null; echo last";
    let job = sh(&s, script).output_limit(1000).start().await?;
    job.wait().await?;

    assert_says(never(&job, "first").await, "dropped before it was searched");
    job.expect("last").await?;
    Ok(())
}

#[harness::e2e]
async fn a_pattern_that_cannot_fail_or_cannot_match_is_refused(s: Scenario) -> Result {
    let job = s.command("cat").start().await?;

    for pattern in ["".into(), regex("x*"), Pattern::from("\x1b[31mred")] {
        assert_eq!(job.expect(&pattern).await.unwrap_err().kind(), ErrorKind::Refused);
        let start = s.command("cat").ready(Ready::output(pattern)).start();
        assert_eq!(start.await.unwrap_err().kind(), ErrorKind::Refused);
    }
    Ok(())
}
