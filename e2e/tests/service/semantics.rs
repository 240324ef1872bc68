//! What RFC 9110 and 9112 have an ordinary client or rule expect.

use harness::{Fault, Response, Result, Scenario, Verdict, json};

use crate::client::{get, open, request, rest, send, until};
use crate::{assert_has, finding};

#[harness::e2e]
async fn a_rule_for_get_answers_head_and_is_not_used_by_it(s: Scenario) -> Result {
    let service = s.service().await?;
    let file = service.on("GET", "/file").times(1).reply(200, "first").then().reply(200, "2nd");
    file.fault(Fault::Pad(1));
    service.on("GET", "/private").bearer("t0ps3cret").optional();
    service.on("GET", "/never");

    let head = send(&service, "HEAD /file", &[], "").await?;

    assert_eq!(
        (head.status(), head.header("content-length"), head.body()),
        (200, Some("5".into()), "".into())
    );
    assert_eq!(file.runs(), 0);
    assert_eq!(get(&service, "/file").await?.body(), "first ");
    assert_eq!(send(&service, "HEAD /private", &[], "").await?.status(), 401);
    assert_eq!(send(&service, "HEAD /never", &[], "").await?.status(), 200);
    assert_has(&finding(&service, Verdict::Violated, "unused-rule").await, &["GET /never"]);
    Ok(())
}

#[harness::e2e]
async fn a_response_has_the_date_and_the_evidence_has_not(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/");
    service.on("GET", "/old").answer(Response::new(200, "").header("Date", "yesterday"));

    let (now, old) = (get(&service, "/").await?, get(&service, "/old").await?);

    let date = now.header("date").ok_or("no date")?;
    assert!(date.len() == 29 && date.ends_with(" GMT"), "{date}");
    assert_eq!(s.normalize(&date), "[date]");
    assert_has(&s.normalize(now.text()), &["date: [date]\r\n"]);
    assert_eq!(old.text().matches("date: ").count(), 1);
    Ok(())
}

#[harness::e2e]
async fn a_status_without_content_has_none(
    s: Scenario,
    #[values(204, 205, 304)] status: u16,
) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").reply(status, "stray");

    let wire = get(&service, "/").await?;

    assert_eq!((wire.status(), wire.body()), (status, String::new()));
    assert_eq!(wire.header("content-length"), (status == 205).then(|| "0".into()));
    Ok(())
}

#[harness::e2e]
#[case::a_member(&["accept: text/html, application/json"], "application/json", 200)]
#[case::on_a_later_line(&["accept: a", "accept: b,c"], "c", 200)]
#[case::the_whole_list(&["accept: a", "accept: b"], "a, b", 200)]
#[case::a_part_of_a_member(&["accept: application/json"], "json", 404)]
#[case::inside_quotes(&["accept: \"a,b\""], "b\"", 404)]
#[case::in_no_list(&["user-agent: a (b, c)"], "c)", 404)]
async fn a_header_that_is_a_list_matches_by_member(
    s: Scenario,
    #[case] lines: &[&str],
    #[case] wanted: &str,
    #[case] status: u16,
) -> Result {
    let (service, name) = (s.service().await?, lines[0].split(':').next().ok_or("no name")?);
    service.on("GET", "/").with_header(name, wanted).optional();

    assert_eq!(send(&service, "GET /", lines, "").await?.status(), status);

    assert_eq!(service.finish().await.reasons().is_empty(), status == 200);
    Ok(())
}

#[harness::e2e]
async fn each_form_of_target_can_be_matched(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("OPTIONS", "*").reply(204, "");
    service.on("GET", "/inside").reply(200, "in").times(2);
    service.on("CONNECT", "api.invalid:80");

    assert_eq!(send(&service, "OPTIONS *", &[], "").await?.status(), 204);
    assert_eq!(get(&service, "http://api.invalid/inside").await?.body(), "in");
    // The client does not even wait for its tunnel.
    let both =
        format!("CONNECT api.invalid:80 HTTP/1.1\r\n\r\n{}", request("GET /inside", &[], ""));
    let mut tunnel = open(&service, both).await?;
    until(&mut tunnel, "\r\n\r\n").await?;
    assert_eq!(rest(tunnel).await?.body(), "in");
    assert_eq!(send(&service, "CONNECT other.invalid:443", &[], "").await?.status(), 404);

    assert_eq!(service.wait_for_call("CONNECT", "{any}").await?.path(), "api.invalid:80");
    let said = ["did not expect `CONNECT other.invalid:443`", "`CONNECT api.invalid:80`"];
    assert_has(&finding(&service, Verdict::Violated, "unexpected-request").await, &said);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn each_kind_of_guard_refuses_with_its_challenge_and_hides_its_secret(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/basic").basic("me", "open-sesame");
    service
        .on("GET", "/key")
        .api_key("X-Key", "k-52c1f9")
        .unauthorized_body(json!({ "error": "bad key" }));
    let ask = |path: &'static str, header: &'static str| {
        let service = service.clone();
        async move { send(&service, &format!("GET {path}"), &[header], "").await }
    };

    let refused = ask("/basic", "authorization: Basic bWU6b3RoZXI=").await?;
    assert_eq!(refused.status(), 401);
    assert!(refused.header("www-authenticate").is_some_and(|it| it.starts_with("Basic realm=")));
    assert_eq!(ask("/basic", "authorization: basic bWU6b3Blbi1zZXNhbWU=").await?.status(), 200);
    let refused = ask("/key", "x-key: k-other").await?;
    assert_eq!((refused.status(), refused.json()), (401, json!({ "error": "bad key" })));
    assert_eq!(ask("/key", "x-key: k-52c1f9").await?.status(), 200);

    assert_eq!(s.normalize("me:open-sesame k-52c1f9"), "me:[token] [token]");
    let full = s.finish().await?.full().to_string();
    assert!(!full.contains("k-52c1f9") && !full.contains("bWU6b3Blbi1zZXNhbWU"));
    Ok(())
}

#[harness::e2e]
async fn a_closure_sees_what_the_path_has_captured(s: Scenario) -> Result {
    let service = s.service().await?;
    service
        .on("GET", "/users/{id}")
        .matching("not the admin", |it| it.capture("id") != Some("admin"));
    service.on("GET", "/users/admin").reply(403, "");

    for (path, status) in [("/users/7", 200), ("/users/admin", 403)] {
        assert_eq!(send(&service, &format!("GET {path}"), &[], "").await?.status(), status);
    }
    Ok(())
}

#[harness::e2e]
async fn a_wrong_key_is_hidden_and_explains_the_unused_rule(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").api_key("X-Key", "right-key-1");

    assert_eq!(send(&service, "GET /", &["x-key: wrong-key-2"], "").await?.status(), 401);

    let said = finding(&service, Verdict::Violated, "unused-rule").await;
    assert!(said.contains("missing or wrong credentials"), "{said}");
    assert!(!s.finish().await?.full().to_string().contains("wrong-key-2"));
    Ok(())
}

#[harness::e2e]
async fn a_refusal_whose_delay_never_ends_has_not_fired(s: Scenario) -> Result {
    let service = s.service().await?;
    let wait = Fault::Delay(std::time::Duration::from_secs(3600));
    service.on("GET", "/").fault(wait.followed_by(Fault::refuse("busy")));
    let mut client = std::net::TcpStream::connect(service.port().addr())?;

    std::io::Write::write_all(&mut client, b"GET / HTTP/1.0\r\n\r\n")?;
    service.wait_for_calls(1).await?;
    drop(client);
    service.wait_for_request("cancelled", |it| it.cancelled()).await?;

    let said = finding(&service, Verdict::Unproven, "unfired-fault").await;
    assert!(said.contains("it follows a wait"), "{said}");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn two_faults_and_no_wait(s: Scenario) -> Result {
    let faults = Fault::DropReply.followed_by(Fault::Crash);
    s.service().await?.on("GET", "/").optional().fault(faults);
    Ok(())
}

#[harness::e2e]
async fn only_a_wait_can_be_followed(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "semantics::two_faults_and_no_wait").await?;
    e2e::assert_says(report, "`drop-reply` cannot be followed by `crash`");
    Ok(())
}
