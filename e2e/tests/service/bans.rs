//! What `times(0)` forbids, whichever way the request would be served.

use harness::{Result, Scenario, Verdict};

use crate::client::{get, send};
use crate::{assert_has, finding};

const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"m"}"#;

#[harness::e2e]
async fn a_wider_guard_does_not_hide_a_forbidden_request(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("DELETE", "/repo/{id}").times(0);
    service.on("*", "/{*rest}").bearer("token-12345678").optional();
    service.on("DELETE", "/repo/scratch").bearer("other-12345678").optional();

    for (line, status) in
        [("GET /repo/1", 401), ("DELETE /repo/scratch", 401), ("DELETE /repo/1", 404)]
    {
        assert_eq!(send(&service, line, &[], "").await?.status(), status, "{line}");
    }

    assert_has(
        &finding(&service, Verdict::Violated, "unexpected-request").await,
        &["DELETE /repo/1"],
    );
    Ok(())
}

#[harness::e2e]
#[case::its_path("/rpc", None, 404)]
#[case::its_header("/{*rest}", Some("1"), 404)]
#[case::another_header("/{*rest}", Some("2"), 200)]
#[case::all_that_has_no_rule("/{*rest}", None, 200)]
async fn a_plain_rule_forbids_calls(
    s: Scenario,
    #[case] path: &str,
    #[case] header: Option<&str>,
    #[case] status: u16,
) -> Result {
    let service = s.service().await?;
    service.on_rpc("/rpc", "m").optional();
    let ban = service.on("*", path).times(0);
    header.inspect(|value| drop(ban.with_header("x-debug", value)));

    for body in [CALL.into(), format!("[{CALL}]")] {
        assert_eq!(send(&service, "POST /rpc", &["x-debug: 1"], &body).await?.status(), status);
    }

    assert_eq!(service.finish().await.reasons().is_empty(), status == 200);
    Ok(())
}

#[cfg(feature = "programs")]
#[harness::e2e]
async fn a_plain_rule_forbids_what_an_mcp_server_would_answer(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on_any().times(0);
    service.on_any().with_header("x-debug", "1").times(0);
    service.mcp("/mcp").on("click").optional();
    let ping = CALL.replace(r#""m""#, r#""ping""#);
    let headers = [
        "x-debug: 1",
        "host: localhost",
        "content-type: application/json",
        "accept: application/json, text/event-stream",
    ];

    assert_eq!(send(&service, "POST /mcp", &headers[1..], &ping).await?.status(), 200);
    assert_eq!(send(&service, "POST /mcp", &headers, &ping).await?.status(), 404);

    finding(&service, Verdict::Violated, "unexpected-request").await;
    Ok(())
}

#[harness::e2e]
async fn a_forbidden_file_has_no_other_spelling(
    s: Scenario,
    #[values("/f//a/secret", "/f/a/./secret", "/f/a/%2e%2e/a/secret", "/f/a%2Fsecret")] path: &str,
) -> Result {
    s.write("public/a/secret", "x")?;
    s.write("public/a/open", "x")?;
    let service = s.service().await?;
    service.serve_folder("/f", "public");
    service.on("GET", "/f/a/secret").times(0);

    assert_eq!(get(&service, &path.replace("secret", "open")).await?.status(), 200);
    assert_eq!(get(&service, "/f/../public/a/secret").await?.status(), 404);
    assert_eq!(get(&service, path).await?.status(), 404);

    finding(&service, Verdict::Violated, "unexpected-request").await;
    Ok(())
}

#[harness::e2e]
async fn the_rule_for_get_does_not_answer_a_forbidden_head(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/{name}").optional();
    service.on("HEAD", "/a").times(0);
    service.on_any().times(0);

    assert_eq!(send(&service, "HEAD /b", &[], "").await?.status(), 200);
    assert_eq!(send(&service, "HEAD /a", &[], "").await?.status(), 404);

    finding(&service, Verdict::Violated, "unexpected-request").await;
    Ok(())
}
