//! The same behaviour gives the same evidence, however a race or a poll goes.
//!
//! Each inner test is told which way its race goes, so that every run here meets both.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use harness::{Result, Scenario, Service, Value, json};

use crate::{assert_says, case, fails, inner, passes, sh};

/// Stores a snapshot for the first case, and runs the second against it.
async fn against(s: &Scenario, test: &str, cases: [&str; 2]) -> Result<harness::Command> {
    let runner = |case| inner(s, test, case).env("INSTA_WORKSPACE_ROOT", s.dir());
    passes(runner(cases[0]).env("INSTA_UPDATE", "always")).await?;
    Ok(runner(cases[1]).env("INSTA_UPDATE", "no"))
}

fn request(service: &Service, path: &str, body: &Value) -> Result {
    let mut stream = std::net::TcpStream::connect(service.port().addr())?;
    let body = body.to_string();
    write!(stream, "POST {path} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
    stream.read_to_end(&mut Vec::new())?;
    Ok(())
}

#[harness::e2e(snapshot)]
#[ignore = "needs variables; another test runs it"]
async fn has_two_helpers(s: Scenario) -> Result {
    if case().contains("unordered") {
        s.unordered();
    }
    for name in case().split(' ').take(2) {
        let port = s.port()?.to_string();
        s.always(name, || async { Ok(true) });
        s.command("true").args(["init", name, &port]).run().await?;
        s.command("true").args(["serve", &port]).run().await?;
        s.record("served", [name, &port]);
    }
    Ok(())
}

#[harness::e2e]
async fn a_test_can_say_that_its_order_means_nothing(s: Scenario) -> Result {
    let test = "sameness::has_two_helpers";
    assert_says(fails(against(&s, test, ["a b", "b a"]).await?).await?, "`s.unordered()`");
    passes(against(&s, test, ["a b unordered", "b a unordered"]).await?).await?;
    let changed = fails(against(&s, test, ["a b unordered", "a c unordered"]).await?).await?;
    assert!(!changed.contains("unordered()"), "{changed}");
    Ok(())
}

#[harness::e2e(snapshot)]
#[ignore = "needs variables; another test runs it"]
async fn polls(s: Scenario) -> Result {
    let (what, rounds) = (std::env::var("WHAT")?, AtomicUsize::new(case().parse()?));
    let (worker, scenario) = (s.worker(), s.clone());
    s.stub("outer")?.on_any().optional().handle(move |_| {
        let command = scenario.command("true");
        async { Ok(command.run().await.map(drop)?) }
    });
    s.stub("plain")?.on_any().optional();
    let check = || async {
        let s = s.clone();
        match what.as_str() {
            "worker" => drop(s.command(worker.path()).run().await?),
            "handler" => drop(s.command("outer").run().await?),
            "std" => drop(std::process::Command::new("plain").status()?),
            "tokio" => drop(tokio::process::Command::new("plain").status().await?),
            "task" => drop(tokio::spawn(async move { s.command("true").run().await }).await??),
            "thread" => std::thread::spawn(move || s.record("seen", 1)).join().unwrap(),
            _ => s.record("left", rounds.load(SeqCst)),
        }
        Ok(rounds.fetch_sub(1, SeqCst) == 1)
    };
    Ok(s.eventually("the last round", check).await?)
}

#[harness::e2e]
async fn the_number_of_polls_does_not_show_through_a(
    s: Scenario,
    #[values("worker", "handler", "std", "tokio", "task", "thread", "record")] what: &str,
) -> Result {
    let runner = |rounds| {
        inner(&s, "sameness::polls", rounds).env("INSTA_WORKSPACE_ROOT", s.dir()).env("WHAT", what)
    };
    passes(runner("1").env("INSTA_UPDATE", "always")).await?;
    passes(runner("4").env("INSTA_UPDATE", "no")).await.map(drop)
}

#[harness::e2e]
async fn what_the_test_does_around_a_poll_still_shows(s: Scenario) -> Result {
    s.stub("git")?.on_any();
    let mut early = std::process::Command::new("sh");
    let mut early =
        early.args(["-c", "read x; git early"]).stdin(std::process::Stdio::piped()).spawn()?;
    let mut finish = || early.wait().map(|_| Some(s.clone()));
    let escaped =
        s.eventually("a clone", || std::future::ready(finish().map_err(Into::into))).await?;
    sh(&escaped, "git late").run().await?;

    let evidence = s.finish().await?;
    for shown in ["\"git early\"", "\"git late\"", "sh -c 'git late'"] {
        assert_says(&evidence, shown);
    }
    Ok(())
}

/// Two clients each create something under a random id, and then use it in a way of their own.
#[harness::e2e(snapshot)]
#[ignore = "needs variables; another test runs it"]
async fn has_two_clients(s: Scenario) -> Result {
    let service = s.service().await?.unordered();
    service.on("POST", "/{any}");
    s.redact_field("id");
    let ids: [u64; 2] = rand::random();
    for step in case().split(' ') {
        let (path, client) = step.split_at(1);
        request(&service, &format!("/{path}"), &json!({ "id": ids[client.parse::<usize>()?] }))?;
    }
    Ok(())
}

#[harness::e2e]
#[case::told_apart_later(["a0 a1 b0 c1", "a1 a0 b0 c1"])]
#[case::the_other_way(["a1 a0 b0 c1", "a0 a1 b0 c1"])]
#[case::alike_throughout(["a0 a1 b0 b1", "a0 a1 b1 b0"])]
async fn racing_clients_get_the_same_numbers(s: Scenario, #[case] orders: [&str; 2]) -> Result {
    passes(against(&s, "sameness::has_two_clients", orders).await?).await.map(drop)
}

#[harness::e2e(snapshot)]
#[ignore = "needs variables; another test runs it"]
async fn is_watched(s: Scenario) -> Result {
    let service = s.service().await?;
    let health = service.on("POST", "/health");
    service.on("POST", "/work");
    if case().contains("unlisted") {
        health.unlisted();
    }
    if case().starts_with("work") {
        request(&service, "/work", &json!({}))?;
    }
    let watched = service.clone();
    s.always("healthy", move || {
        std::future::ready(request(&watched, "/health", &json!({})).map(|()| true))
    });
    health.wait_for_runs(1).await?;
    if case().starts_with("work") { Ok(()) } else { request(&service, "/work", &json!({})) }
}

#[harness::e2e]
async fn a_mismatch_from_an_invariants_requests_names_the_way_out(s: Scenario) -> Result {
    let test = "sameness::is_watched";
    assert_says(fails(against(&s, test, ["work", "health"]).await?).await?, "`unlisted()`");
    passes(against(&s, test, ["work unlisted", "health unlisted"]).await?).await.map(drop)
}
