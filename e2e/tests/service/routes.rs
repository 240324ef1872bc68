//! Matching, answers, and the duty to be expected and to be used.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use harness::{Blocking, Fault, Gate, Response, Result, Scenario, Verdict, json};

use crate::client::{get, open, post, request, rest, send};
use crate::{assert_has, finding};

#[harness::e2e]
async fn a_route_answers_with_text_json_or_bytes(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/text").reply(200, "héllo");
    service.on("get", "/json").reply(201, json!({ "id": 7 }));
    service.on("GET", "/bytes").reply(200, b"\xff\x00");
    let page =
        Response::new(302, "<p>").header("Location", "/").header("Content-Type", "text/html");
    service.on("GET", "/page").answer(page);
    service.on("GET", "/default");

    let text = get(&service, "/text").await?;
    assert_eq!((text.status(), text.body().as_str()), (200, "héllo"));
    assert_eq!(text.header("content-type").unwrap(), "text/plain; charset=utf-8");
    let json = get(&service, "/json").await?;
    assert_eq!((json.status(), json.json()), (201, json!({ "id": 7 })));
    assert_eq!(json.header("content-type").unwrap(), "application/json");
    assert!(get(&service, "/bytes").await?.0.ends_with(b"\r\n\r\n\xff\x00"));
    let page = get(&service, "/page").await?;
    assert_has(&page.text(), &[" 302 ", "location: /\r\n", "content-type: text/html\r\n"]);
    let default = get(&service, "/default").await?;
    assert_eq!((default.status(), default.body()), (200, String::new()));
    Ok(())
}

#[harness::e2e]
async fn the_first_open_rule_that_matches_serves(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("POST", "/x").with_query("q", "a b&c").reply(200, "query");
    service.on("POST", "/x").with_header("X-Mode", "fast").reply(200, "header");
    service.on("POST", "/x").with_json(json!({ "a": { "b": 1 }, "c": [1] })).reply(200, "json");
    service.on("POST", "/x").times(1).reply(200, "once");
    service.on("*", "/x").reply(200, "any");

    let cases = [
        ("POST /x?z=1&q=a+b%26c", "x-mode: fast", "", "query"),
        ("POST /x?q=a", "x-mode: fast", "", "header"),
        ("POST /x", "x-mode: slow", r#"{"a":{"b":1.0,"z":0},"c":[1],"d":2}"#, "json"),
        ("POST /x", "x-mode: slow", r#"{"a":{"b":1},"c":[1,2]}"#, "once"),
        ("POST /x", "x-mode: slow", r#"{"a":{"b":2},"c":[1]}"#, "any"),
        ("PUT /x", "x-mode: fast", "", "any"),
    ];
    for (line, header, body, served_by) in cases {
        assert_eq!(send(&service, line, &[header], body).await?.body(), served_by, "{line} {body}");
    }
    Ok(())
}

#[harness::e2e]
async fn a_path_captures_segments(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/users/{id}/files/{*path}").handle(|request| async move {
        Ok(Response::new(200, json!([request.capture("id"), request.capture("path")])))
    });
    service.on("GET", "/café").reply(200, "literal");
    service.on("GET", "/{*rest}").reply(404, "other");

    assert_eq!(get(&service, "/users/a%2Fb/files/x/y%20z").await?.json(), json!(["a/b", "x/y z"]));
    assert_eq!(get(&service, "/caf%C3%A9").await?.body(), "literal");
    for path in ["/users//files/x", "/users/1/files", "/users/1/2/files/x", "/%zz%"] {
        assert_eq!(get(&service, path).await?.body(), "other", "{path}");
    }
    Ok(())
}

#[harness::e2e]
#[case::ready(200)]
#[case::failed_for_good(500)]
async fn the_last_answer_of_a_sequence_repeats(s: Scenario, #[case] last: u16) -> Result {
    let service = s.service().await?;
    let ready = service.on("GET", "/ready");
    ready.reply(503, "").repeat(2).then().reply(202, "").then().reply(last, "");

    for status in [503, 503, 202, last, last] {
        assert_eq!(get(&service, "/ready").await?.status(), status);
    }
    Ok(())
}

#[harness::e2e]
async fn a_handler_keeps_state_and_runs_commands(s: Scenario) -> Result {
    let service = s.service().await?;
    let (total, scenario) = (Arc::new(AtomicU64::new(0)), s.clone());
    service.on("POST", "/add").handle(move |request| {
        let (total, s) = (total.clone(), scenario.clone());
        async move {
            let amount = request.json()?["amount"].as_u64().ok_or("no amount")?;
            let sum = total.fetch_add(amount, SeqCst) + amount;
            Ok(Response::new(200, s.command("echo").arg(sum.to_string()).run().await?.stdout()))
        }
    });

    assert_eq!(post(&service, "/add", json!({ "amount": 2 })).await?.body(), "2\n");
    assert_eq!(post(&service, "/add", json!({ "amount": 3 })).await?.body(), "5\n");
    Ok(())
}

#[harness::e2e]
fn a_service_outlives_its_handle_and_serves_a_test_that_blocks(s: Scenario) -> Result {
    let port = {
        let service = s.service().blocking()?;
        service.on("GET", "/").reply(200, "still here");
        service.port()
    };

    let mut stream = std::net::TcpStream::connect(port.addr())?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    stream.shutdown(std::net::Shutdown::Write)?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;

    assert!(answer.ends_with("still here"), "{answer}");
    Ok(())
}

#[harness::e2e]
async fn an_unexpected_request_shows_the_nearest_rule(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/health").optional();
    service.on("POST", "/payments").optional();
    service.on("PUT", "/item").with_query("v", "2").with_json(json!({ "n": 1 })).optional();
    service.on("DELETE", "/item").times(1);

    assert_eq!(post(&service, "/payment", "5 EUR").await?.status(), 404);
    send(&service, "PUT /item?v=1", &[], r#"{"n":2}"#).await?;
    assert_eq!(send(&service, "DELETE /item", &[], "").await?.status(), 200);
    assert_eq!(send(&service, "DELETE /item", &[], "").await?.status(), 404);

    let report = finding(&service, Verdict::Violated, "unexpected-request").await;
    assert_has(
        &report,
        &[
            "did not expect `POST /payment`\n  sent      5 EUR\n  nearest   `POST /payments` (e2e/",
            "it wants the query v=2, and the request has 1",
            r#"it wants JSON that includes {"n":1}"#,
            "it has served the 1 call that `times` allows",
        ],
    );
    Ok(())
}

#[harness::e2e]
async fn a_rule_must_be_used_and_a_fault_must_fire(s: Scenario) -> Result {
    let (unused, short, unfired) = (s.service().await?, s.service().await?, s.service().await?);
    unused.on("GET", "/");
    short.on("GET", "/").times(2);
    unfired.on("GET", "/").fault(Fault::DropReply.after(1));

    get(&short, "/").await?;
    get(&unfired, "/").await?;

    assert_has(&finding(&unused, Verdict::Violated, "unused-rule").await, &["`GET /` was never"]);
    assert_has(&finding(&short, Verdict::Violated, "unused-rule").await, &["1 call, not 2"]);
    assert_has(&finding(&unfired, Verdict::Unproven, "unfired-fault").await, &["`drop-reply`"]);
    Ok(())
}

#[harness::e2e]
async fn a_failed_handler_is_not_hidden_by_a_fault(s: Scenario) -> Result {
    let service = s.service().await?;
    let panics = service.on("GET", "/panic").fault(Fault::DropReply);
    panics.handle(|_| async { panic!("the books do not balance") });
    service
        .on("POST", "/err")
        .handle(|request| async move { Ok(Response::new(200, request.json()?)) });
    let split = || Response::new(200, "").header("x", "1\r\ny: 2");
    service.on("GET", "/header").handle(move |_| async move { Ok(split()) });

    assert_eq!(get(&service, "/panic").await?.text(), "");
    assert_eq!(post(&service, "/err", "{").await?.status(), 500);
    assert_eq!(get(&service, "/header").await?.status(), 500);

    let report = finding(&service, Verdict::Violated, "handler-failed").await;
    assert_has(
        &report,
        &["panicked: the books do not balance", "is not JSON", "control character"],
    );
    Ok(())
}

#[harness::e2e]
async fn a_handler_that_never_ends_is_unproven(s: Scenario) -> Result {
    let service = s.within(std::time::Duration::from_millis(20)).service().await?;
    let never_opened = Gate::new();
    let gate = never_opened.clone();
    service.on("GET", "/").handle(move |_| {
        let gate = gate.clone();
        async move {
            gate.pass().await;
            Ok(Response::new(200, ""))
        }
    });
    let client = open(&service, request("GET /", &[], "")).await?;
    never_opened.wait_for_call().await?;

    assert_has(&finding(&service, Verdict::Unproven, "handler-hung").await, &["`GET /` did not"]);
    assert_eq!(rest(client).await?.text(), "");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn assertion_in_a_handler(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("POST", "/pay").handle(|request| async move {
        assert_eq!(request.text(), "5 EUR", "the wrong amount");
        Ok(Response::new(200, "ok"))
    });
    let _ignored = post(&service, "/pay", "50 EUR").await;
    Ok(())
}

#[harness::e2e]
async fn a_handlers_assertion_fails_the_test_though_the_client_ignores_it(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "routes::assertion_in_a_handler").await?;
    assert_has(
        &report,
        &["routes.rs:", "the handler for `POST /pay` panicked", "the wrong amount"],
    );
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn request_after_finish(s: Scenario) -> Result {
    let service = s.service().await?;
    service.finish().await.held()?;
    get(&service, "/late").await?;
    Ok(())
}

#[harness::e2e]
async fn an_unexpected_request_after_finish_fails_the_test(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "routes::request_after_finish").await?;
    assert_has(&report, &["did not expect `GET /late`"]);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn mistaken_rules(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "x").optional();
    service.on("GET", "/x?y=1").optional();
    service.on("GET", "/x").optional().reply(200, "a").reply(200, "b");
    service.on("GET", "/x").optional().reply(20, "");
    service.on("GET", "/x").optional().answer(Response::new(200, "").header("Content-Length", "9"));
    service.on("GET", "/x").optional().bearer("");
    let feed = harness::Feed::new();
    feed.end();
    feed.send("late");
    service.finish().await.held()?;
    service.on("GET", "/x").fault(Fault::Crash);
    Ok(())
}

#[harness::e2e]
async fn a_mistaken_rule_fails_the_test_at_its_line(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "routes::mistaken_rules").await?;
    let mistakes = [
        "begin with",
        "with_query",
        "`then`",
        "20 is not",
        "Truncate",
        "visible ASCII",
        "has ended",
        "no new rule",
        "no new fault",
    ];
    for mistake in mistakes {
        let line = report.lines().find(|line| line.contains(mistake));
        assert!(line.is_some_and(|line| line.contains("routes.rs:")), "{mistake}:\n{report}");
    }
    Ok(())
}

#[harness::e2e]
async fn an_encoded_slash_is_reported_as_it_was_sent(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/@me/pad");

    get(&service, "/@me%2fpad").await?;

    let report = service.finish().await;
    assert_eq!(report.reasons(), ["unexpected-request", "unused-rule"]);
    let report = report.to_string();
    assert_has(&report, &["`GET /@me%2fpad`", "`GET /@me/pad`", "does not separate segments"]);
    assert!(!report.contains(".optional()"), "{report}");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn forgets_the_slash(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("get", "pad");
    service.on("get", "unused");
    get(&service, "/pad").await?;
    Ok(())
}

#[harness::e2e]
async fn a_path_without_its_slash_is_one_error(s: Scenario) -> Result {
    let printed = e2e::failure_of(&s, "routes::forgets_the_slash").await?;

    assert_has(&printed, &[r#"the path "pad" does not begin with `/`"#]);
    assert!(!printed.contains("never used") && !printed.contains("did not expect"), "{printed}");
    Ok(())
}
