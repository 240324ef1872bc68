//! Bearer tokens.

use harness::{Fault, Response, Result, Scenario};

use crate::assert_has;
use crate::client::{get, send};

const TOKEN: &str = "right-4f1c9a7be2";
const STALE: &str = "stale-77d0c3aa51";

fn presenting(token: &str) -> String {
    format!("Authorization: Bearer {token}")
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_token_guards_chosen_routes(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/card");
    let ready = service.on("GET", "/ready").bearer(TOKEN).fault(Fault::refuse("starting"));
    service.on("GET", "/ready").bearer("admin-0b5e6f").reply(200, "admin");
    service.on("GET", "/{*any}").optional();
    let ask = async |header: &str| send(&service, "GET /ready", &[header], "").await;

    assert_eq!(get(&service, "/card").await?.status(), 200);
    let refused = get(&service, "/ready").await?;
    assert_eq!(
        (refused.status(), refused.header("www-authenticate")),
        (401, Some("Bearer".into()))
    );
    assert_eq!(ask(&presenting(STALE)).await?.status(), 401);
    assert_eq!(ask(&format!("Authorization: Basic {TOKEN}")).await?.status(), 401);
    assert_eq!(ask(&presenting(TOKEN)).await?.status(), 503);
    assert_eq!(ask(&format!("authorization: bearer {TOKEN}")).await?.status(), 200);
    assert_eq!(ask(&presenting("admin-0b5e6f")).await?.body(), "admin");

    let statuses: Vec<_> =
        ready.requests()?.iter().filter_map(|request| request.status()).collect();
    assert_eq!((statuses, ready.runs()), (vec![401, 401, 401, 503, 200], 1));
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn tokens_everywhere(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("POST", "/echo").bearer(TOKEN).handle(|request| async move {
        let header = request.header("authorization").unwrap_or_default();
        assert!(header.is_empty(), "saw {header} in {request:?}");
        Ok(Response::new(200, ""))
    });

    send(&service, "POST /echo", &[&presenting(TOKEN)], TOKEN).await?;
    send(&service, &format!("POST /other?key={TOKEN}"), &[&presenting(STALE)], STALE).await?;
    s.command("sh").args(["-c", "echo \"$0\" >&2; exit 1", &presenting(TOKEN)]).run().await?;
    Ok(())
}

#[harness::e2e]
async fn a_token_is_in_no_report_and_no_evidence(
    s: Scenario,
    #[values("--show-output", "--nocapture")] mode: &str,
) -> Result {
    let run = e2e::inner(&s, "tokens::tokens_everywhere").arg(mode).fails(101).await?;
    let report = [run.stdout(), run.stderr()].concat();
    let files = "cd artifacts/*/* && cat evidence.json logs/*";
    let files = s.command("sh").args(["-c", files]).run().await?;

    assert_has(&report, &["saw Bearer [token]", "`POST /other?key=[token]`", "exited with code 1"]);
    assert_has(files.stdout(), &["\"authorization\": \"Bearer [token]\"", "Bearer [token]\n"]);
    for text in [&report, files.stdout()] {
        assert!(!text.contains(TOKEN) && !text.contains(STALE), "{text}");
    }
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn guards_too_late(s: Scenario) -> Result {
    let service = s.service().await?;
    let route = service.on("GET", "/");
    get(&service, "/").await?;
    route.bearer(TOKEN);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn guards_after_a_head(s: Scenario) -> Result {
    let service = s.service().await?;
    let route = service.on("GET", "/").optional();
    assert_eq!(send(&service, "HEAD /", &[], "").await?.status(), 200);
    route.bearer(TOKEN);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn guards_after_a_listing(s: Scenario) -> Result {
    let service = s.service().await?;
    let mcp = service.mcp("/mcp");
    let headers = [
        "host: localhost",
        "content-type: application/json",
        "accept: application/json, text/event-stream",
    ];
    let list = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
    assert_eq!(send(&service, "POST /mcp", &headers, list).await?.status(), 200);
    mcp.bearer(TOKEN);
    Ok(())
}

#[harness::e2e]
#[case::head("tokens::guards_after_a_head", "has served a request without this check")]
#[case::listing("tokens::guards_after_a_listing", "has served a call without this guard")]
async fn an_answer_that_uses_no_rule_still_makes_a_guard_too_late(
    s: Scenario,
    #[case] test: &str,
    #[case] says: &str,
) -> Result {
    assert_has(&e2e::failure_of(&s, test).await?, &[says]);
    Ok(())
}

#[harness::e2e]
async fn a_guard_cannot_be_added_to_a_rule_that_has_served_but_can_be_changed(
    s: Scenario,
) -> Result {
    let service = s.service().await?;
    let route = service.on("GET", "/").bearer(STALE);
    send(&service, "GET /", &[&presenting(STALE)], "").await?;

    route.bearer(TOKEN);

    assert_eq!(send(&service, "GET /", &[&presenting(STALE)], "").await?.status(), 401);
    let report = e2e::failure_of(&s, "tokens::guards_too_late").await?;
    assert_has(&report, &["has served a request without this check"]);
    Ok(())
}
