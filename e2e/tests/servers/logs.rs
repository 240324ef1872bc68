//! Denied lines, and log files.

use e2e::{assert_says, sh};
use harness::{ErrorKind, Ready, Result, Scenario, Signal, regex};

use crate::{BRIEF, case, fails};

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn guards_a_server(s: Scenario) -> Result {
    let server =
        sh(&s, &case()).log_file("app.log").deny_output("PANIC").deny_output(regex(r"^E\d+ "));
    s.write("app.log", "PANIC from an older run\n")?;
    let server = server.allow_output("drill").output_limit(4096).ready(Ready::line("up"));
    server.start().await?.restart(Signal::Term).await?;
    Ok(())
}

#[harness::e2e]
#[case::stdout("echo PANIC: a", "PANIC: a")]
#[case::stderr("echo PANIC: a >&2", "PANIC: a")]
#[case::regex("echo; echo E42 a", "E42 a")]
#[case::coloured(r"printf '\033[31mE4\033[1m2 a\n'", "E42 a")]
#[case::not_text(r"printf '\377 PANIC: a\n'", "\u{fffd} PANIC: a")]
#[case::beside_an_allowed_line("printf 'PANIC drill\nPANIC: a\n'", "PANIC: a")]
#[case::before_a_return(r"printf 'PANIC: a\rdrill\n'", "PANIC: a")]
#[case::in_another_row(r"printf 'drill\033[2;1HPANIC: a\n'", "PANIC: a")]
#[case::struck_twice(r"printf 'P\bPA\bANIC: a\n'", "PANIC: a")]
#[case::after_a_byte_order_mark(r"printf '\357\273\277E42 a\n' > app.log", "E42 a")]
#[case::in_utf_16(r"printf '\377\376E\0007\0 \0a\0\n\0' > app.log", "E7 a")]
#[case::in_an_earlier_start("[ -e ran ] || echo PANIC: a; : > ran", "PANIC: a")]
#[case::in_the_last_shutdown(
    "[ -e ran ] && trap 'printf PAN; printf IC:a; exit' TERM; : > ran",
    "PANIC:a"
)]
#[case::before_a_flood("echo PANIC: a; dd if=/dev/zero bs=65536 count=256", "PANIC: a")]
#[case::across_the_cut_of_a_long_line(
    "dd if=/dev/zero bs=1048574 count=1 | tr '\\0' x; echo PANIC: a",
    "xPANIC: a"
)]
#[case::logged("echo PANIC: a >> app.log", "PANIC: a")]
#[case::logged_without_a_newline("printf PANIC:a >> app.log", "PANIC:a")]
#[case::logged_and_rotated_twice(
    "mv app.log app.log.2; echo PANIC: a > app.log; mv app.log app.log.1; : > app.log",
    "PANIC: a"
)]
#[case::logged_and_copied_away(
    ": > app.log; echo PANIC: a >> app.log; cp app.log app.log.1; : > app.log",
    "PANIC: a"
)]
#[case::logged_to_a_renamed_file(
    "exec 3>> app.log; mv app.log old; : > app.log; echo PANIC: a >&3",
    "PANIC: a"
)]
async fn a_denied_line_fails_the_test(
    s: Scenario,
    #[case] script: &str,
    #[case] line: &str,
) -> Result {
    let script = format!("{script}; echo up; while read _; do :; done");

    let report = fails(&s, "logs::guards_a_server", &script).await?;

    assert_says(&report, "which is denied\n  line ");
    assert_says(&report, &format!("{line}\n  command"));
    Ok(())
}

#[harness::e2e]
async fn allowed_lines_and_older_ones_pass(s: Scenario) -> Result {
    let script = "echo PANIC drill | tee -a app.log; echo not E42 here; echo up; exec cat";
    crate::told(&s, e2e::inner(&s, "logs::guards_a_server"), script).run().await?;
    Ok(())
}

#[harness::e2e]
#[case::removed("rm -f app.log; mkdir -p app.log", "it is not a regular file|directory")]
#[case::compressed(": > app.log.1.gz; echo x >> app.log.1.gz", "app.log.1.gz is compressed")]
async fn a_log_that_cannot_be_judged_is_no_pass(
    s: Scenario,
    #[case] script: &str,
    #[case] why: &str,
) -> Result {
    let report =
        fails(&s, "logs::guards_a_server", &format!("{script}; echo up; exec cat")).await?;

    assert_says(&report, "`deny_output` cannot judge the log of `sh`");
    assert!(why.split('|').any(|why| report.contains(why)), "{report}");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn guards_a_run(s: Scenario) -> Result {
    let tool = sh(&s, "echo PANIC: a").deny_output("PANIC");
    match case().as_str() {
        "misspelt" => drop(s.command("true").deny_output("PANIC").log_file("ap.log").run().await?),
        "stale" | "elsewhere" => {
            s.write("app.log", if case() == "stale" { "old\n" } else { "" })?;
            s.write("sub/.keep", "")?;
            let (log, dir) = if case() == "stale" { ("b.log", ".") } else { ("app.log", "sub") };
            let tool = sh(&s, &format!("echo PANIC > {log}")).current_dir(dir);
            tool.log_file("app.log").deny_output("PANIC").run().await?;
        }
        "upgraded" => drop(
            s.command("cat")
                .deny_output("PANIC")
                .start()
                .await?
                .restart_with(
                    Signal::Term,
                    sh(&s, "echo PANIC: a; exec cat").ready(Ready::line("a")),
                )
                .await?,
        ),
        "terminal" => drop(tool.terminal().start().await?.wait().await?),
        _ => drop(tool.run().await?),
    }
    Ok(())
}

#[harness::e2e]
#[case("run", "line      PANIC: a")]
#[case("terminal", "line      PANIC: a")]
#[case("upgraded", "`sh` (start 2) printed")]
#[case("misspelt", "it never appeared")]
#[case("stale", "it was there before the start, and nothing was written to it")]
#[case("elsewhere", "not under the command's `current_dir`")]
async fn every_way_to_run_is_guarded(
    s: Scenario,
    #[case] case: &str,
    #[case] says: &str,
) -> Result {
    assert_says(fails(&s, "logs::guards_a_run", case).await?, says);
    Ok(())
}

#[harness::e2e]
async fn a_later_start_need_not_write_to_the_log(s: Scenario) -> Result {
    s.write("app.log", "old\n")?;
    let server = sh(&s, "echo fine >> app.log; exec cat").ready(Ready::line("fine"));
    let mut server = server.log_file("app.log").deny_output("PANIC").start().await?;

    server.restart_with(Signal::Term, s.command("cat")).await?;
    server.restart(Signal::Term).await?;
    Ok(())
}

#[harness::e2e]
async fn a_pattern_that_could_never_fail_is_refused(s: Scenario) {
    let tool = || s.command("true");
    for command in [
        tool().deny_output("a\nb"),
        tool().deny_output(regex(r"a\n")),
        tool().deny_output("a").allow_output(""),
    ] {
        assert_eq!(command.run().await.unwrap_err().kind(), ErrorKind::Refused);
    }
}

#[harness::e2e]
async fn a_log_is_followed_from_its_late_start_through_rotations(s: Scenario) -> Result {
    let shell = s.command("sh").log_file("logs/app.log").start().await?;
    let steps = [
        "mkdir logs; echo one > logs/app.log",
        "mv logs/app.log logs/app.log.1; echo two > logs/app.log",
        ": > logs/app.log; echo three, which is longer >> logs/app.log",
        "printf 'fo' >&2; echo between >> logs/app.log",
        "echo ur >&2",
    ];
    for (step, line) in steps.into_iter().zip(["one", "two", "three", "between", "four"]) {
        shell.write_stdin(format!("{step}\n")).await?;
        shell.expect(line).await?;
    }

    assert_eq!(shell.stderr(), "one\ntwo\nthree, which is longer\nbetween\nfour\n");
    Ok(())
}

#[harness::e2e]
async fn an_earlier_starts_lines_do_not_make_the_next_ready(s: Scenario) -> Result {
    let server =
        sh(&s, "[ -e app.log ] || echo up > app.log; touch app.log; exec cat").log_file("app.log");
    server.clone().ready(Ready::line("up")).start().await?.stop().await?;

    let error = server.ready(Ready::line("up")).timeout(BRIEF).start().await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::TimedOut);
    Ok(())
}

#[harness::e2e]
async fn a_missing_log_is_named_when_a_wait_gives_up(s: Scenario) {
    let server = s.command("cat").log_file("app.log").ready(Ready::line("up")).timeout(BRIEF);
    assert_says(server.start().await.unwrap_err(), "app.log does not exist");
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_log_is_recorded_as_stderr(s: Scenario) -> Result {
    let tool = sh(&s, "echo out; echo err >&2; pwd > tool.log").merge_stderr();
    tool.log_file("tool.log").record_output().run().await?;
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn takes_steps(s: Scenario) -> Result {
    let shell = s.command("sh").log_file("logs/app.log").deny_output("PANIC").deny_output("échec");
    let case = case();
    let (before, steps) = case.split_once(" THEN ").unwrap_or(("", &case));
    sh(&s, before).run().await?;
    let shell = shell.merge_stderr().start().await?;
    for step in steps.split(" THEN ") {
        let put =
            "put() { echo \"$2\" | dd of=logs/app.log bs=1 seek=$1 conv=notrunc 2> /dev/null; }";
        shell.write_stdin(format!("{put}; {step}; echo done\n")).await?;
        shell.expect("done").await?;
        // This has the log read.
        shell.skip_output();
    }
    Ok(())
}

const SIZED: &str = "mkdir logs; dd if=/dev/null of=logs/app.log bs=1048576 seek=100000";
const ZEROED: &str = "mkdir logs; dd if=/dev/zero of=logs/app.log bs=1024 count=1024";

#[harness::e2e]
#[case::sized_first(format!("{SIZED} THEN put 0 fine THEN put 5 PANIC"), "is denied")]
#[case::zeroed_first(format!(" THEN {ZEROED} THEN put 0 PANIC"), "is denied")]
#[case::filled_out_of_order(format!("{ZEROED} THEN put 9000 fine THEN put 0 PANIC"), "is denied")]
#[case::far_beyond_the_rest(format!("{ZEROED} THEN put 0 fine THEN put 900000 PANIC"), "is denied")]
#[case::changed_in_place("mkdir logs THEN put 0 $(printf %0400d 0) THEN put 0 PANIC", "is denied")]
#[case::not_utf_8(r"mkdir logs THEN printf '\351chec\n' > logs/app.log", "it is not all UTF-8")]
#[case::emptied_beside_another_log(
    "mkdir logs; : > logs/app.log THEN put 0 a THEN : > logs/app.log THEN echo b > logs/app-2.log",
    "lines may have been lost"
)]
async fn no_way_to_write_a_log_hides_a_line(
    s: Scenario,
    #[case] steps: impl AsRef<str>,
    #[case] says: &str,
) -> Result {
    assert_says(fails(&s, "logs::takes_steps", steps.as_ref()).await?, says);
    Ok(())
}

#[harness::e2e]
#[case::sparse(format!(" THEN {SIZED} THEN put 0 fine"))]
#[case::sized_by_an_earlier_start(format!(
    "{SIZED}; echo PANIC | dd of=logs/app.log conv=notrunc THEN put 6 fine"
))]
#[case::older_lines_in_a_copy(
    "mkdir logs; echo PANIC > logs/app.log THEN cp logs/app.log logs/app.log.1; : > logs/app.log"
)]
#[case::copied_under_another_name(
    "mkdir logs THEN put 0 fine THEN cp logs/app.log logs/app.1.log; : > logs/app.log"
)]
#[case::in_a_folder_made_anew("mkdir logs THEN rmdir logs; mkdir logs THEN put 0 fine")]
#[case::in_a_new_folder("mkdir logs; put 0 fine; echo fine > logs/other")]
async fn a_log_without_a_denied_line_passes(s: Scenario, #[case] steps: impl AsRef<str>) -> Result {
    crate::told(&s, e2e::inner(&s, "logs::takes_steps"), steps.as_ref()).run().await?;
    Ok(())
}

#[harness::e2e]
async fn a_log_that_is_sized_first_is_followed(s: Scenario) -> Result {
    let script = format!("{SIZED}; read go; echo up | dd of=logs/app.log conv=notrunc; exec cat");
    let server = sh(&s, &script).merge_stderr().log_file("logs/app.log").start().await?;
    s.wait_for_file("logs/app.log").await?;
    server.skip_output();

    server.write_stdin("go\n").await?;

    assert_eq!(server.wait_for_line("up").await?, "up");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn destroys_its_log(s: Scenario) -> Result {
    let shell = s.command("sh").log_file("app.log").deny_output("PANIC").start().await?;
    shell.write_stdin("echo up >> app.log\n").await?;
    shell.expect("up").await?;
    shell.write_stdin(format!("{}; echo fine >> app.log\n", case())).await?;
    Ok(shell.expect("fine").await.map(drop)?)
}

/// The line itself is found only if a look happens to fall on it.
async fn assert_no_pass(s: &Scenario, script: &str) -> Result {
    let report = fails(s, "logs::destroys_its_log", script).await?;
    assert!(
        report.contains("lines may have been lost") || report.contains("is denied"),
        "{report}"
    );
    Ok(())
}

#[harness::e2e]
async fn emptying_a_log_hides_nothing(s: Scenario) -> Result {
    assert_no_pass(&s, "echo PANIC >> app.log; : > app.log").await
}

#[harness::e2e]
async fn rotations_that_keep_every_line_pass(s: Scenario) -> Result {
    let script = "for n in 1 2 3 4 5 6 7 8; do mv app.log app.log.$n; echo $n > app.log; done; cp app.log app.log.9; : > app.log";
    crate::told(&s, e2e::inner(&s, "logs::destroys_its_log"), script).run().await?;
    Ok(())
}

mod exact {
    use super::*;

    #[harness::e2e]
    async fn another_programs_log_is_not_judged(s: Scenario) -> Result {
        let steps =
            "mkdir logs THEN put 0 fine; echo PANIC | tee logs/app-21001.log > logs/app.2.log";
        crate::told(&s, e2e::inner(&s, "logs::takes_steps"), steps).run().await?;
        Ok(())
    }

    #[harness::e2e]
    #[case::moved("mv logs old")]
    #[case::removed("rmdir logs")]
    async fn a_folder_that_is_made_anew_is_watched(s: Scenario, #[case] away: &str) -> Result {
        let rotation = "put 0 PANIC; rm logs/app.log; put 0 fine";
        let steps = format!("mkdir logs THEN {away}; mkdir logs THEN {rotation}");
        let report = fails(&s, "logs::takes_steps", &steps).await?;
        assert!(report.contains("may have been lost") || report.contains("is denied"), "{report}");
        Ok(())
    }

    #[harness::e2e]
    async fn a_log_that_is_rotated_at_once_in_a_new_folder_is_no_pass(s: Scenario) -> Result {
        let steps = "mkdir -p new/old; echo PANIC > new/old/a; : > new/app.log; mv new logs";
        let report = fails(&s, "logs::takes_steps", steps).await?;
        assert_says(report, "old/a has a denied line, and may have been the log");
        Ok(())
    }

    #[harness::e2e]
    async fn a_log_is_known_under_any_new_name(s: Scenario) -> Result {
        let steps = "mkdir logs THEN cd logs; echo PANIC > a; mv a app.log; mv app.log b; mv b c; : > app.log";
        assert_says(fails(&s, "logs::takes_steps", steps).await?, "is denied");
        Ok(())
    }

    #[harness::e2e]
    async fn removing_a_log_hides_nothing(s: Scenario) -> Result {
        assert_no_pass(&s, "rm app.log; echo PANIC > app.log; rm app.log").await
    }

    #[harness::e2e]
    async fn a_log_that_is_written_anew_with_the_same_lines_counts(s: Scenario) -> Result {
        let server = sh(&s, "echo up > app.log; exec cat").log_file("app.log");
        let mut server = server.ready(Ready::line("up")).start().await?;
        server.restart(Signal::Term).await?;
        assert_eq!(server.stderr(), "up\n");
        Ok(())
    }
}

mod trials {
    use super::*;

    #[harness::e2e(timeout = "5m")]
    async fn a_denied_line_outlasts_a_gigabyte(s: Scenario) -> Result {
        let flood =
            "[ -e ran ] || { echo PANIC: a; dd if=/dev/zero bs=65536 count=16384; }; : > ran";
        let report =
            fails(&s, "logs::guards_a_server", &format!("{flood}; echo up; exec cat")).await?;
        assert_says(&report, "line      PANIC: a");
        assert!(!report.contains("gave up"), "{report}");
        Ok(())
    }
}
