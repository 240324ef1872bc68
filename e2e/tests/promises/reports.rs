//! A report leads with the cause, and its last screenful is enough.

use harness::{Blocking, Process, Result, Scenario};

use crate::{BRIEF, assert_says, case, fails, files_of, gone, inner, report, sh, up};

async fn node(s: &Scenario, number: u8) -> Result<Process> {
    let script = format!(
        "i=0; while [ $i -lt 600 ]; do echo gossip $i >&2; i=$((i + 1)); done; echo term 7 on {number} >&2
         echo up; read order; eval \"$order\""
    );
    up(sh(s, &script).name(&format!("node-{number}"))).await
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn has_three_nodes(s: Scenario) -> Result {
    let nodes = [node(&s, 1).await?, node(&s, 2).await?, node(&s, 3).await?];
    if case() == "healthy" {
        let leader = s.command("echo").arg("leader 3").run().await?;
        assert_eq!(leader.stdout(), "leader 1\n");
    }
    for (node, order) in nodes[1..].iter().zip(["echo bad flag >&2; exit 2", "kill -SEGV $$"]) {
        node.write_stdin(format!("{order}\n")).await?;
        gone(&s, node).await?;
    }
    for _ in 0..60 {
        s.command("echo").arg("filler").run().await?;
    }
    match case().as_str() {
        "abort" => std::process::exit(9),
        _ => Ok(s.within(BRIEF).eventually("a quorum", || async { Ok(false) }).await?),
    }
}

#[harness::e2e]
#[case("wait", "gave up waiting for `a quorum`")]
#[case("abort", "before the test reached its end")]
async fn programs_that_ended_unasked_come_first_and_keep_their_logs(
    s: Scenario,
    #[case] case: &str,
    #[case] last: &str,
) -> Result {
    let report = report(&fails(inner(&s, "reports::has_three_nodes", case)).await?);

    let order = [
        "`node-2` exited with code 2",
        "bad flag",
        "`node-3` was killed by SIGSEGV",
        "term 7 on 3",
        last,
    ];
    let places = order.map(|part| report.find(part));
    assert!(places[0].is_some() && places.is_sorted(), "{report}");
    assert_says(report.lines().next().unwrap(), order[0]);
    let log = files_of(&s, "reports::has_three_nodes").join("logs/002-node-2.stderr");
    assert!(std::fs::read_to_string(log)?.ends_with("bad flag\n"));
    Ok(())
}

#[harness::e2e]
async fn the_last_screenful_explains_a_wrong_assertion(s: Scenario) -> Result {
    let printed =
        fails(inner(&s, "reports::has_three_nodes", "healthy").env("RUST_BACKTRACE", "1")).await?;

    let screen = printed.lines().rev().take(40).collect::<Vec<_>>().join("\n");
    for part in [
        r#"right: "leader 1\n""#,
        "[node-1] term 7 on 1",
        "[node-3] term 7 on 3",
        "`echo 'leader 3'`: start, exit 0",
    ] {
        assert_says(&screen, part);
    }
    let frames = printed.split("stack backtrace:").nth(1).unwrap().split("\ne2e/").next().unwrap();
    assert!(
        !frames.contains("tokio") && !frames.contains("harness::") && frames.lines().count() < 10,
        "{frames}"
    );
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn has_a_server_that_panics(s: Scenario) -> Result {
    let server =
        s.command(harness::bin!("crasher")).env("RUST_BACKTRACE", "full").output_limit(70_000);
    let server = up(server).await?;
    server.write_stdin(case()).await?;
    server.close_stdin();
    gone(&s, &server).await
}

#[harness::e2e]
#[case::after_a_flood("flood\npanic\n", "the ledger does not balance")]
#[case::before_a_flood("panic-in-thread\nflood\nflood\n", "the index is torn")]
async fn a_panics_message_is_in_the_report(
    s: Scenario,
    #[case] orders: &str,
    #[case] says: &str,
) -> Result {
    let report = report(&fails(inner(&s, "reports::has_a_server_that_panics", orders)).await?);
    assert_says(&report, says);
    assert!(!report.contains("std::rt::"), "{report}");
    Ok(())
}

async fn helper(s: &Scenario, script: &str) -> Result {
    assert!(!sh(s, script).run().await?.stdout().contains("wrong"));
    if script == "hang() { :; }" {
        std::future::pending::<()>().await;
    }
    Ok(())
}

const CALL: u32 = line!() + 6;
#[harness::e2e(timeout = "5s")]
#[ignore = "fails on purpose; another test runs it"]
async fn uses_a_helper(s: Scenario) -> Result {
    helper(&s, "true").await?;
    for _ in 0..1 {
        helper(&s, &case()).await?;
    }
    Ok(())
}

#[harness::e2e]
async fn a_failure_in_a_helper_names_the_tests_own_line(
    s: Scenario,
    #[values("false", "echo wrong", "hang() { :; }")] script: &str,
) -> Result {
    assert_says(
        report(&fails(inner(&s, "reports::uses_a_helper", script)).await?),
        &format!("{}:{CALL}", file!()),
    );
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn runs_long(s: Scenario) -> Result {
    match case().as_str() {
        "requests" => {
            let service = s.service().await?;
            service.on("GET", "/{number}");
            for number in 0..150 {
                let mut stream = std::net::TcpStream::connect(service.port().addr())?;
                std::io::Write::write_all(
                    &mut stream,
                    format!("GET /{number} HTTP/1.0\r\n\r\n").as_bytes(),
                )?;
                std::io::read_to_string(stream)?;
            }
        }
        "marks" => (0..12_000).for_each(|number| s.mark(&format!("step {number}"))),
        _ => {
            for number in 0..10 {
                s.command("echo").args(["step", &number.to_string()]).run().await?;
            }
        }
    }
    Err("on purpose")?
}

#[harness::e2e]
#[case("commands", "`echo step 9`: start, exit 0")]
#[case("marks", "mark: step 11999")]
#[case("requests", "service: GET /149 200")]
async fn the_timeline_has_the_last_things_that_happened(
    s: Scenario,
    #[case] case: &str,
    #[case] last: &str,
) -> Result {
    assert_says(
        report(&fails(inner(&s, "reports::runs_long", case)).await?),
        &format!("{last}\n  cleanup"),
    );
    let evidence =
        s.wait_for_json(files_of(&s, "reports::runs_long").join("evidence.json")).await?;
    assert!(
        ["start", "step 0", "GET /0 200"]
            .iter()
            .any(|first| evidence["timeline"][0]["what"] == *first)
    );
    assert_eq!(evidence["timeline_dropped"], if case == "marks" { 2000 } else { 0 });
    Ok(())
}

#[harness::e2e]
async fn a_poll_that_gives_up_shows_its_last_command(s: Scenario) -> Result {
    let (polled, mut first) = (sh(&s, "echo no leader yet >&2; exit 3"), true);
    let check = || {
        // The limit is not looked at while this blocks, so the first round always ends.
        if std::mem::take(&mut first) {
            let output = std::thread::scope(|it| {
                let run = polled.clone().output();
                it.spawn(move || run.blocking()).join().unwrap()
            });
            assert!(!output.unwrap().status().success());
        }
        async { Ok(false) }
    };

    let error = s.within(BRIEF).eventually("a leader", check).await.unwrap_err();

    assert_says(error, "which exited with code 3\n              no leader yet");
    Ok(())
}

#[harness::e2e]
#[case::no_newline("printf 'Password: '; read x", "no newline has followed it")]
#[case::used("echo Password:; read x", "an earlier wait has used")]
#[case::silent("read x", "buffer their output")]
async fn a_wait_for_a_line_says_why_it_gave_up(
    s: Scenario,
    #[case] script: &str,
    #[case] says: &str,
) -> Result {
    let server = sh(&s, script).timeout(BRIEF).start().await?;
    s.eventually("its output", || async { Ok(script == "read x" || !server.stdout().is_empty()) })
        .await?;
    let _ = server.wait_for_line("Password:").await;
    assert_says(server.wait_for_line("Password:").await.unwrap_err(), says);
    Ok(())
}

#[harness::e2e]
async fn code_127_mentions_the_private_home(s: Scenario) {
    assert_says(sh(&s, "exit 127").run().await.unwrap_err(), "private HOME");
    let with_home = sh(&s, "exit 127").env("HOME", "/").run().await.unwrap_err();
    assert!(!with_home.to_string().contains("HOME"));
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn leaks(s: Scenario) -> Result {
    sh(&s, "true").run().await?;
    sh(&s, "sleep 600 &").name("culprit").run().await?;
    Ok(())
}

#[harness::e2e]
async fn a_leak_names_the_command_that_left_it(s: Scenario) -> Result {
    assert_says(
        fails(inner(&s, "reports::leaks", "")).await?,
        "left by   `culprit` (e2e/tests/promises/reports.rs:",
    );
    Ok(())
}

mod exact {
    use harness::Ready;

    use super::*;

    #[harness::e2e]
    async fn a_wait_for_a_port_says_that_it_is_bound_for_udp(s: Scenario) -> Result {
        let port = s.port()?;
        let server = s.command(harness::bin!("calls"));
        let server = server.args([&format!("udp {}", port.addr()), "print up", "wait"]);
        let server = server.ready(Ready::line("up")).ready(Ready::port(port));
        assert_says(
            server.timeout(std::time::Duration::from_secs(5)).start().await.unwrap_err(),
            "bound that port for UDP",
        );
        Ok(())
    }
}
