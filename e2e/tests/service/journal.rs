//! What a test can ask of the journal, and what goes into the stable evidence.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use harness::{ErrorKind, Fault, Response, Result, Scenario, Verdict, json};
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::assert_has;
use crate::client::{get, open, post, request, rest, send};

#[harness::e2e]
async fn one_journal_has_every_request_in_order(s: Scenario) -> Result {
    let service = s.service().await?;
    let items = service.on("PUT", "/items/{id}").reply(201, "");
    service.on_rpc("/rpc", "sync");

    send(&service, "PUT /items/7?tag=a%20b", &["X-Trace: t1"], r#"{"n":1}"#).await?;
    post(&service, "/rpc", json!({ "jsonrpc": "2.0", "id": 1, "method": "sync", "params": [2] }))
        .await?;
    send(&service, "PUT /items/8", &[], "").await?;

    let all = service.requests()?;
    let paths: Vec<_> = all.iter().map(|request| request.path()).collect();
    assert_eq!(paths, ["/items/7", "/rpc", "/items/8"]);
    assert_eq!((all[0].method(), all[0].capture("id")), ("PUT", Some("7")));
    assert_eq!((all[0].query("tag"), all[0].header("x-TRACE")), (Some("a b".into()), Some("t1")));
    assert_eq!((all[0].json()?, all[0].status()), (json!({ "n": 1 }), Some(201)));
    assert_eq!((all[1].name(), all[1].params()), (Some("sync"), &json!([2])));
    assert_eq!(items.requests()?.len(), 2);
    Ok(())
}

#[harness::e2e]
async fn a_handler_gets_the_body_that_the_journal_caps(s: Scenario) -> Result {
    let service = s.service().await?;
    let upload = service
        .on("POST", "/")
        .handle(|request| async move { Ok(Response::new(200, request.body().len().to_string())) });

    assert_eq!(post(&service, "/", "1".repeat(200_000)).await?.body(), "200000");

    let kept = &upload.requests()?[0];
    assert_eq!((kept.body().len(), kept.truncated()), (64 << 10, true));
    assert_eq!(kept.json().unwrap_err().verdict(), Verdict::Unproven);
    Ok(())
}

#[harness::e2e]
async fn a_wait_that_gives_up_shows_what_did_come(s: Scenario) -> Result {
    let service = s.within(Duration::from_millis(10)).service().await?;
    let health = service.on("GET", "/health");
    get(&service, "/health").await?;

    let never = service.wait_for_request("payment", |request| request.path() == "/pay").await;
    let short = health.wait_for_runs(2).await.unwrap_err();

    let never = never.unwrap_err();
    assert_eq!((never.kind(), short.kind()), (ErrorKind::TimedOut, ErrorKind::TimedOut));
    assert_has(&never.to_string(), &["journal.rs:", "the request `payment`", "GET /health 200"]);
    assert_has(&short.to_string(), &["2 runs of `GET /health`", "runs      1"]);
    Ok(())
}

/// Whatever is random here must not show in the snapshot.
#[harness::e2e(snapshot = "../../../snapshots")]
async fn the_stable_form_has_no_polls_retries_or_incidental_headers(s: Scenario) -> Result {
    let random = |limit: usize| rand::rng().random_range(0..limit);
    let service = s.service().await?;
    let unready = Arc::new(AtomicUsize::new(random(3)));
    service.on("GET", "/ready").handle(move |_| {
        let waiting = unready.fetch_update(SeqCst, SeqCst, |polls| polls.checked_sub(1));
        async move { Ok(Response::new(if waiting.is_ok() { 503 } else { 200 }, "")) }
    });
    let scenario = s.clone();
    service.on("GET", "/beat").unlisted().optional().handle(move |_| {
        let beat = scenario.command("true");
        async move { Ok(Response::new(200, beat.run().await?.stdout())) }
    });
    service.on("POST", "/pay").with_header("x-version", "2").fault(Fault::DropReply.always());
    service.on("POST", "/ship").times(2);
    service.on("POST", "/form");
    s.redact_field("request_id");

    while get(&service, "/ready").await?.status() == 503 {}
    let payment =
        json!({ "request_id": random(1 << 30), "callback": service.url(), "in": s.dir() });
    let agent = format!("user-agent: client/{}", random(1000));
    send(&service, "POST /pay?a=1&a=2", &["x-version: 2", &agent], &payment.to_string()).await?;
    for _ in 0..random(3) {
        get(&service, &format!("/beat?at={}", random(1000))).await?;
    }
    post(&service, "/ship", "parcel").await?;
    post(&service, "/ship", "parcel").await?;
    let form = "content-type: application/x-www-form-urlencoded";
    send(&service, "POST /form", &[form], &format!("to=host%3A{}", service.port())).await?;
    let boundary = format!("b{}", random(1000));
    let multipart = format!("content-type: multipart/form-data; boundary={boundary}");
    send(&service, "POST /form", &[&multipart], &format!("--{boundary}|x|--{boundary}--")).await?;
    post(&service, "/form", "x".repeat(70_000) + &service.url()).await?;
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn racing_clients_give_one_snapshot_when_unordered(s: Scenario) -> Result {
    let service = s.service().await?;
    service.unordered().on("GET", "/{name}");

    let mut paths = ["/a", "/b", "/c", "/d"];
    paths.shuffle(&mut rand::rng());
    let mut clients = Vec::new();
    for path in paths {
        clients.push(open(&service, request(&format!("GET {path}"), &[], "")).await?);
    }
    for client in clients {
        assert_eq!(rest(client).await?.status(), 200);
    }
    Ok(())
}

#[harness::e2e]
async fn a_request_counts_though_its_client_did_not_wait(s: Scenario) -> Result {
    let service = s.service().await?;
    let notify = service.on("POST", "/notify").handle(|_| async { Ok(Response::new(200, "")) });

    for _ in 0..20 {
        drop(open(&service, request("POST /notify", &[], "bye")).await?);
    }
    s.finish().await?;

    assert_eq!(notify.runs(), 20);
    Ok(())
}

/// The lines of the first service in the stable evidence.
async fn lines(s: &Scenario) -> Result<Vec<harness::Value>> {
    let evidence = s.finish().await?;
    Ok(evidence.stable()["fixtures"][0]["requests"].as_array().ok_or("no requests")?.clone())
}

#[harness::e2e]
async fn only_requests_that_are_safe_to_repeat_share_a_line(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on_any();
    service.on_rpc("/rpc", "pay");

    for line in ["GET /", "HEAD /", "POST /", "PUT /", "PATCH /", "DELETE /"].repeat(2) {
        send(&service, line, &[], "").await?;
    }
    for id in [1, 2] {
        post(&service, "/rpc", json!({ "jsonrpc": "2.0", "id": id, "method": "pay" })).await?;
    }

    assert_eq!(lines(&s).await?.len(), 2 + 2 * 5);
    Ok(())
}

#[harness::e2e]
async fn the_polls_of_a_repeated_check_share_a_line_whatever_their_method(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("POST", "/state").reply(503, "").repeat(3).then().reply(200, "");

    let is_up = || async { Ok(post(&service, "/state", "").await?.status() == 200) };
    s.eventually("it is up", is_up).await?;

    assert_eq!(lines(&s).await?, [json!({ "request": "POST /state", "status": 200 })]);
    Ok(())
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "curl")]
async fn what_the_subject_sends_during_a_repeated_check_is_no_poll(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("POST", "/pay");
    let script = r#"read go; curl -sd x "$1" "$1""#;
    let subject = e2e::sh(&s, script).arg(service.url() + "/pay").start().await?;

    let has_paid = || async {
        subject.write_stdin("go\n").await?;
        Ok(subject.wait().await?.status().success())
    };
    s.eventually("it has paid", has_paid).await?;

    assert_eq!(lines(&s).await?.len(), 2);
    Ok(())
}

#[harness::e2e]
async fn different_requests_never_read_alike(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on_any();
    let mut rng = <rand::rngs::StdRng as rand::SeedableRng>::seed_from_u64(1);
    let pieces = ["/", "%2F", "'", "a", "%ff", "%fe", "%5Cxff", "%5C", "%EF%BF%BD"];
    let mut words = std::collections::HashSet::new();
    while words.len() < 150 {
        let count = rng.random_range(1..5);
        words.insert(String::from_iter((0..count).map(|_| pieces[rng.random_range(0..9)])));
    }

    for word in &words {
        get(&service, &format!("/{word}")).await?;
        get(&service, &format!("/?q={}", word.replace('/', "b"))).await?;
    }
    for body in ["", "{}", "[]", "null"] {
        post(&service, "/", body).await?;
    }

    let shown = std::collections::HashSet::<_>::from_iter(lines(&s).await?);
    assert_eq!(shown.len(), 2 * words.len() + 4);
    Ok(())
}

#[harness::e2e]
async fn logs_that_are_too_long_to_list_have_a_digest(s: Scenario) -> Result {
    for last in ["a", "b", "a"] {
        let service = s.service().await?;
        service.on_any();
        let all = "POST / HTTP/1.1\r\n\r\n".repeat(1000) + &request("POST /", &[], last);
        rest(open(&service, all).await?).await?;
    }

    let evidence = s.finish().await?;
    let [a, b, c] = [0, 1, 2].map(|index| &evidence.stable()["fixtures"][index]);
    assert!(a["requests"] == "[too many]" && a != b && a == c, "{evidence}");
    Ok(())
}
