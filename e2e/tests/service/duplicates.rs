//! Requests that say one thing twice, and requests that a parser would take for each other.

use harness::{Result, Scenario, Verdict, json};

use crate::client::{get, post, send};
use crate::{assert_has, finding};

const FORM: &str = "content-type: application/x-www-form-urlencoded";

#[harness::e2e]
async fn a_second_value_must_be_asked_for(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("POST", "/query").with_query("n", "5");
    service.on("POST", "/both").with_query("n", "5").with_query("n", "6");
    service.on("POST", "/list").with_query("n[]", "5");
    service.on("POST", "/form").with_form("n", "5");
    service.on("POST", "/json").with_json(json!({ "n": 5 }));
    service.on("POST", "/key").with_header("Idempotency-Key", "a");
    service.on("POST", "/tags").with_header("x-tag", "a").with_header("x-tag", "b");

    let cases: [(&str, &[&str], &str, u16); 14] = [
        ("/query?n=5&n=5&m=1&m=2", &[], "", 200),
        ("/query?n=5&n=500", &[], "", 404),
        ("/both?n=6&n=5", &[], "", 200),
        ("/both?n=6&n=5&n=7", &[], "", 404),
        ("/list?n%5B%5D=4&n%5B%5D=5", &[], "", 200),
        ("/form", &[FORM], "n=5", 200),
        ("/form", &[FORM], "n=5&n=500", 404),
        ("/json", &[], r#"{"n":5,"m":1,"m":2}"#, 200),
        ("/json", &[], r#"{"n":500,"n":5}"#, 404),
        ("/key", &["idempotency-key: a", "idempotency-key: a"], "", 200),
        ("/key", &["idempotency-key: a", "idempotency-key: z"], "", 404),
        ("/tags", &["x-tag: b", "x-tag: a"], "", 200),
        ("/tags", &["x-tag: a, b, c"], "", 200),
        ("/tags", &["x-tag: a, b", "x-tag: c"], "", 404),
    ];
    for (path, headers, body, status) in cases {
        let answer = send(&service, &format!("POST {path}"), headers, body).await?;
        assert_eq!(answer.status(), status, "{path} {headers:?} {body}");
    }

    let said = finding(&service, Verdict::Violated, "unexpected-request").await;
    assert_has(&said, &["the request has 5, 500", "ask for each"]);
    Ok(())
}

#[harness::e2e]
async fn a_second_value_does_not_get_past_a_ban(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").with_query("force", "1").times(0);
    service.on("GET", "/").optional();

    assert_eq!(get(&service, "/?force=0&force=1").await?.status(), 404);

    finding(&service, Verdict::Violated, "unexpected-request").await;
    Ok(())
}

#[harness::e2e]
#[case::none(&[], "was missing")]
#[case::scheme(&["authorization: Token right-12345678"], "another scheme than `Bearer`")]
#[case::value(&["authorization: Bearer wrong-12345678"], "another token")]
#[case::two(&["authorization: Bearer right-12345678", "authorization: Bearer wrong-12345678"], "more than once")]
async fn a_rule_that_only_refused_says_why(
    s: Scenario,
    #[case] headers: &[&str],
    #[case] why: &str,
) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").bearer("right-12345678");

    assert_eq!(send(&service, "GET /", headers, "").await?.status(), 401);

    let said = finding(&service, Verdict::Violated, "unused-rule").await;
    assert_has(&said, &["missing or wrong credentials", why]);
    assert!(!said.contains("never used") && !said.contains("12345678"), "{said}");
    Ok(())
}

#[harness::e2e]
async fn a_form_and_a_notification_are_marked_in_the_evidence(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("POST", "/");
    service.on_rpc("/rpc", "m").polled();

    send(&service, "POST /", &[FORM], "n=5").await?;
    send(&service, "POST /", &[FORM], r#"{"n":"5"}"#).await?;
    post(&service, "/rpc", r#"{"jsonrpc":"2.0","method":"m"}"#).await?;
    post(&service, "/rpc", r#"{"jsonrpc":"2.0","method":"m","id":1}"#).await?;

    let expected = json!([
        { "request": "POST /", "body": { "n": "5" }, "form": true, "status": 200 },
        { "request": "POST /", "body": { "n": "5" }, "status": 200 },
        { "request": "POST /rpc", "rpc": "m", "notification": true, "status": 200 },
        { "request": "POST /rpc", "rpc": "m", "status": 200 },
    ]);
    assert_eq!(s.finish().await?.stable()["fixtures"][0]["requests"], expected);
    Ok(())
}

#[harness::e2e]
async fn bodies_that_parse_alike_read_apart(
    s: Scenario,
    #[values(0, 70_000)] padding: usize,
) -> Result {
    let service = s.service().await?;
    service.on("POST", "/");
    let fields = [
        r#""a":1"#,
        r#""a":9,"a":1"#,
        r#""a":123456789012345678901"#,
        r#""a":123456789012345678902"#,
    ];

    for field in fields {
        post(&service, "/", format!("{{{field}}}{}", " ".repeat(padding))).await?;
    }

    let evidence = s.finish().await?;
    let body = |index| evidence.stable()["fixtures"][0]["requests"][index]["body"].to_string();
    assert_eq!(std::collections::HashSet::from([0, 1, 2, 3].map(body)).len(), 4);
    Ok(())
}
